/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A NAT for TCP and UDP over IPv4, in the wire between two routers. What comes in on port 0 leaves
 * port 1 from a public address. Workers share nothing: each gives a flow a public port for which
 * RSS brings the replies to that same worker.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <spinwire/spinwire.h>

enum { INSIDE, OUTSIDE };
enum { BURST = 64, FIRST_PORT = 1024, PORTS = 65536 - FIRST_PORT, SWEEPS_A_SECOND = 100 };

/* What a flow's source becomes on its way out, or its destination on the way back. */
struct endpoint {
    uint32_t address;
    uint16_t port; /* 0 until one is chosen */
};

static struct nat {
    struct spw_rxq *in[2];
    struct spw_table *flows[2]; /* by the side that their packets come from */
    struct spw_timer timer;
    unsigned next_port;
    struct spw_tx_buffer out;
} nats[1024]; /* as many as there may be workers */

static uint32_t public_address, idle_seconds = 300, capacity = 65536;
static struct spw_rss rss = {.size = sizeof(rss)};
static enum spw_drop_reason untranslatable, table_full, no_free_port, no_mapping;

static struct spw_tuple reply_to(struct spw_tuple flow, uint16_t public_port)
{
    flow.src = flow.dst, flow.src_port = flow.dst_port;
    flow.dst.ipv4 = public_address, flow.dst_port = public_port;
    return flow;
}

static bool choose_port(struct nat *nat, const struct spw_tuple *flow, struct endpoint *to)
{
    for (unsigned tries = 32 * spw_worker_count(); tries && !to->port; tries--) {
        const uint16_t port = htons((uint16_t)(FIRST_PORT + nat->next_port++ % PORTS));
        const struct spw_tuple reply = reply_to(*flow, port);
        void *back;
        bool is_new;

        if (nat == &nats[spw_rss_queue(&rss, &reply)] &&
            spw_table_insert(nat->flows[OUTSIDE], &reply, 1, 0, &back, &is_new) && is_new) {
            *(struct endpoint *)back = (struct endpoint){flow->src.ipv4, flow->src_port};
            *to = (struct endpoint){public_address, port};
        }
    }
    return to->port;
}

/* A checksum that came wrong stays wrong, so the receiver still finds the damage. */
static struct spw_packet *rewrite(struct spw_packet *packet, const struct spw_headers *at,
                                  unsigned side, const struct endpoint *to)
{
    struct spw_ipv4 *ip = (void *)(spw_packet_data(packet) + at->l3_offset);
    struct spw_tcp *tcp = (void *)(spw_packet_data(packet) + at->l4_offset);
    struct spw_udp *udp = (void *)tcp; /* the ports of the two lie alike */
    const uint32_t address = side == INSIDE ? ip->src : ip->dst;
    uint16_t sum = at->l4 == SPW_L4_TCP ? tcp->checksum : udp->checksum;

    sum = spw_checksum_change(sum, address, to->address);
    sum = spw_checksum_change(sum, side == INSIDE ? udp->src_port : udp->dst_port, to->port);
    if (at->l4 == SPW_L4_TCP)
        tcp->checksum = sum;
    else if (udp->checksum)
        udp->checksum = sum ? sum : 0xffff;
    ip->checksum = spw_checksum_change(ip->checksum, address, to->address);
    if (side == INSIDE)
        ip->src = to->address, udp->src_port = to->port;
    else
        ip->dst = to->address, udp->dst_port = to->port;
    return packet;
}

static unsigned translate(struct nat *nat, unsigned side)
{
    struct spw_packet *packets[BURST];
    struct spw_headers at[BURST];
    struct spw_tuple flows[BURST];
    void *to[BURST];
    const unsigned n = spw_rx_burst(nat->in[side], packets, BURST);
    const uint64_t now = spw_cycles();

    spw_parse_burst(packets, n, at, flows);
    spw_table_lookup(nat->flows[side], flows, n, now, to);
    for (unsigned i = 0; i < n; i++) {
        if (at[i].eth_type == SPW_ETH_ARP)
            spw_tx_buffer_add(&nat->out, !side, packets[i]);
        else if (at[i].l3 != SPW_L3_IPV4 || !at[i].is_whole ||
                 (at[i].l4 != SPW_L4_TCP && at[i].l4 != SPW_L4_UDP))
            spw_drop(side, untranslatable, &packets[i], 1);
        else if (!to[i] && side == OUTSIDE)
            spw_drop(side, no_mapping, &packets[i], 1);
        else if (!to[i] && !spw_table_insert(nat->flows[INSIDE], &flows[i], 1, now, &to[i], NULL))
            spw_drop(side, table_full, &packets[i], 1);
        else if (side == INSIDE && !choose_port(nat, &flows[i], to[i]))
            spw_drop(side, no_free_port, &packets[i], 1);
        else
            spw_tx_buffer_add(&nat->out, !side, rewrite(packets[i], &at[i], side, to[i]));
    }
    return n;
}

static unsigned poll_both(void *nat)
{
    return translate(nat, INSIDE) + translate(nat, OUTSIDE);
}

/* Only packets from the inside keep a flow alive, and its way back ends with it. */
static bool forget(const void *flow, void *to, uint64_t idle, void *replies)
{
    const struct spw_tuple reply =
        reply_to(*(const struct spw_tuple *)flow, ((struct endpoint *)to)->port);

    (void)idle;
    spw_table_remove(replies, &reply, 1);
    return true;
}

static void age(void *arg)
{
    struct nat *nat = arg;

    spw_table_expire(nat->flows[INSIDE], spw_cycles(), idle_seconds * spw_cycles_per_second(),
                     capacity / SWEEPS_A_SECOND + 1, forget, nat->flows[OUTSIDE]);
}

static int start_worker(struct nat *nat, unsigned worker)
{
    const struct spw_table_config table = {
        .size = sizeof(table), .capacity = capacity, .value_size = sizeof(struct endpoint)};

    for (unsigned side = INSIDE; side <= OUTSIDE; side++)
        if (!(nat->in[side] = spw_port_rxq(side, worker)) ||
            spw_table_create(&nat->flows[side], &table) ||
            spw_tx_buffer_set_output(&nat->out, side, spw_port_txq(side, worker)))
            return -1;
    return spw_poller_add(worker, poll_both, nat) ||
           spw_timer_start(&nat->timer, worker, 0, 1000000000 / SWEEPS_A_SECOND, age, nat);
}

/* Returns NULL, or what went wrong. */
static const char *run(unsigned workers)
{
    const struct spw_port_config port = {
        .size = sizeof(port), .promiscuous = true, .rx_queues = workers};
    struct spw_port_info info = {.size = sizeof(info)};
    bool failed = spw_port_open(INSIDE, &port) || spw_port_open(OUTSIDE, &port) ||
                  spw_port_get_rss(OUTSIDE, &rss) || spw_port_info(OUTSIDE, &info) ||
                  spw_drop_reason_add("untranslatable", &untranslatable) ||
                  spw_drop_reason_add("table_full", &table_full) ||
                  spw_drop_reason_add("no_free_port", &no_free_port) ||
                  spw_drop_reason_add("no_mapping", &no_mapping);

    if (!failed && workers > 1 && !((info.in_device | info.in_software) & SPW_FEATURE_QUEUE_CHOICE))
        return "port 1 cannot bring replies to a chosen worker; give the NAT one, as with -l 1";
    for (unsigned worker = 0; !failed && worker < workers; worker++)
        failed = start_worker(&nats[worker], worker);
    return failed || spw_run() ? spw_error() : NULL;
}

static bool read_number(const char *text, uint32_t *number)
{
    return !text[strspn(text, "0123456789")] && strlen(text) < 10 &&
           (*number = (uint32_t)strtoul(text, NULL, 10));
}

int main(int argc, char **argv)
{
    int err = spw_init(&argc, &argv, NULL);

    if (err == -ECANCELED) /* --help or --version */
        return puts(spw_error()) == EOF;
    const bool is_valid = argc > 1 && argc < 5 && inet_pton(AF_INET, argv[1], &public_address) &&
                          (argc < 3 || read_number(argv[2], &idle_seconds)) &&
                          (argc < 4 || read_number(argv[3], &capacity));
    const char *usage = "bad arguments; end with -- PUBLIC_IPV4_ADDRESS [IDLE_SECONDS [FLOWS]]";
    const char *trouble = err ? spw_error() : is_valid ? run(spw_worker_count()) : usage;

    if (!spw_cleanup() && !trouble)
        return 0;
    fprintf(stderr, "%s\n", trouble ? trouble : spw_error());
    return 1;
}
