/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Forwards between ports 0 and 1 with the features that its arguments name, and with `print` shows
 * each packet's metadata as JSON.
 *     relay [RUNTIME OPTIONS] -- [print] [strip] [time] [chains] [symmetric] [checksums] [inner]
 *                                [vlan=TCI] [tso=MSS] [mtu=N] [queues=N] [fields=MASK]
 *                                [rss-inner] [tunnels]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <spinwire/spinwire.h>

static char **arguments;
static struct spw_rss rss = {.size = sizeof(rss)};

/* 0 if it is absent, and 1 if it has no value. */
static unsigned option(const char *name)
{
    for (char **word = arguments; *word; word++)
        if (!strncmp(*word, name, strlen(name)))
            return (*word)[strlen(name)] ? strtoul(*word + strlen(name) + 1, NULL, 0) : 1;
    return 0;
}

static void print(const struct spw_packet *packet, unsigned queue)
{
    static const char *const l3[] = {"", "ipv6", "ipv4"},
                             *const l4[] = {"", "tcp", "udp", "fragment"},
                             *const sums[] = {"", "good", "bad"};

    printf("{\"queue\": %u, \"len\": %u, \"first_len\": %u, \"hash\": %u, \"software_hash\": %u, "
           "\"l3\": \"%s\", \"l4\": \"%s\", \"l3_checksum\": \"%s\", \"l4_checksum\": \"%s\", "
           "\"vlan\": %d, \"time\": %" PRIu64 "}\n",
           queue, spw_packet_total_len(packet), spw_packet_len(packet), spw_packet_hash(packet),
           spw_rss_hash(&rss, spw_packet_data(packet), spw_packet_len(packet)),
           l3[spw_packet_l3(packet)], l4[spw_packet_l4(packet)],
           sums[spw_packet_l3_checksum(packet)], sums[spw_packet_l4_checksum(packet)],
           spw_packet_vlan(packet),
           spw_port_time(spw_packet_port(packet), spw_packet_timestamp(packet)));
}

/* For IPv4 in VXLAN in IPv4, with no options. Linux gives the tunnel a UDP checksum. */
static void offload_inner(struct spw_packet *packet)
{
    enum { OUTER_LEN = 50 };
    uint8_t *inner = spw_packet_data(packet) + OUTER_LEN;

    if (spw_packet_len(packet) < OUTER_LEN || spw_packet_l4(packet) != SPW_L4_UDP ||
        spw_parse(inner, spw_packet_len(packet) - OUTER_LEN).l4 != SPW_L4_TCP)
        return;
    memset(inner + 14 + 10, 0x5a, 2);
    memset(inner + 14 + 20 + 16, 0x5a, 2);
    spw_packet_offload_inner(packet);
    spw_packet_offload_tso(packet, option("tso"));
}

/* The checksums are spoiled first, so that only the port can have made them right. No IP options.
 */
static void offload(struct spw_packet *packet)
{
    const bool four = spw_packet_l3(packet) == SPW_L3_IPV4,
               tcp = spw_packet_l4(packet) == SPW_L4_TCP;
    uint8_t *ip = spw_packet_data(packet) + 14;

    if (option("vlan"))
        spw_packet_offload_vlan(packet, option("vlan"));
    if (option("tunnels")) {
        spw_packet_offload_inner(packet);
        spw_packet_offload_checksums(packet, SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM);
        if (option("tso"))
            spw_packet_offload_tso(packet, option("tso"));
    }
    if (!option("checksums") || (!tcp && spw_packet_l4(packet) != SPW_L4_UDP))
        return;
    if (four)
        memset(ip + 10, 0x5a, 2);
    memset(ip + (four ? 20 : 40) + (tcp ? 16 : 6), 0x5a, 2);
    spw_packet_offload_checksums(packet, SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM);
    if (tcp && option("tso"))
        spw_packet_offload_tso(packet, option("tso"));
}

static unsigned relay(void *arg)
{
    unsigned port = (uintptr_t)arg % 2, queue = (uintptr_t)arg / 2;
    struct spw_packet *packets[32];
    unsigned n = spw_rx_burst(spw_port_rxq(port, queue), packets, 32);

    for (unsigned i = 0; i < n; i++) {
        if (option("print"))
            print(packets[i], queue);
        offload(packets[i]);
        if (option("inner"))
            offload_inner(packets[i]);
    }
    return spw_tx_burst_or_drop(spw_port_txq(!port, queue), packets, n);
}

static int run(void)
{
    const struct spw_port_config config = {
        .size = sizeof(config),
        .promiscuous = true,
        .strip_vlan = option("strip"),
        .rx_chains = option("chains"),
        .rx_metadata = option("time") ? SPW_RX_TIMESTAMP : 0,
        .mtu = option("mtu"),
        .rx_queues = option("queues"),
    };

    rss.symmetric = option("symmetric");
    rss.inner = option("rss-inner");
    rss.fields = option("fields");
    for (unsigned port = 0; port < 2; port++)
        if (spw_port_open(port, &config) ||
            ((rss.symmetric || rss.fields || rss.inner) && spw_port_set_rss(port, &rss)))
            return -1;
    for (uintptr_t path = 0; path < 2 * (option("queues") ? option("queues") : 1); path++)
        spw_poller_add(0, relay, (void *)path);
    if (spw_start())
        return -1;
    if (!option("print"))
        puts("started");
    fflush(stdout);
    return spw_wait(-1);
}

int main(int argc, char **argv)
{
    bool failed = spw_init(&argc, &argv, NULL);

    arguments = argv + 1;
    failed = failed || run();
    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
