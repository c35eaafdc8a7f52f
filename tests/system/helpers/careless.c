/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: careless RUNTIME-OPTIONS -- MISTAKE. It takes packets of port 0 in every right way, and
 * then makes that mistake with one, or "none".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <spinwire/spinwire.h>

static volatile unsigned sink;

static void read_all(const struct spw_packet *segment)
{
    for (; segment; segment = spw_packet_next(segment))
        for (uint32_t i = 0; i < spw_packet_len(segment); i++)
            sink += spw_packet_data(segment)[i];
}

static struct spw_packet *receive(void)
{
    struct spw_packet *packet;

    while (!spw_rx_burst(spw_port_rxq(0, 0), &packet, 1)) {
    }
    read_all(packet);
    return packet;
}

static void use_rightly(struct spw_packet *packet)
{
    struct spw_packet *copy = spw_packet_copy(packet, NULL);
    uint8_t *more = spw_packet_append(packet, 3);

    if (more)
        memset(more, 0, 3);
    spw_packet_trim_back(copy, 5);
    memset(spw_packet_append(copy, 2), 0, 2);
    memset(spw_packet_prepend(copy, 4), 0, 4);
    struct spw_packet *all[] = {copy, spw_packet_clone(packet, NULL, 14), packet};

    for (size_t i = 0; i < 3; i++)
        read_all(all[i]);
    spw_tx_burst_or_drop(spw_port_txq(0, 0), all, 3);
}

static void make_mistake(const char *mistake, struct spw_packet *packet)
{
    struct spw_packet *copy = spw_packet_copy(packet, NULL);
    const uint8_t *data = spw_packet_data(packet);
    const uint32_t len = spw_packet_len(packet);

    if (!strcmp(mistake, "read-past-received"))
        sink = data[len];
    if (!strcmp(mistake, "write-past-appended"))
        spw_packet_append(copy, 1)[1] = 0;
    if (!strcmp(mistake, "read-trimmed") && spw_packet_trim_back(packet, 1))
        sink = data[len - 1];
    spw_packet_free(copy);
    spw_packet_free(packet);
    if (!strcmp(mistake, "read-freed-data"))
        sink = data[0];
    if (!strcmp(mistake, "read-freed-length"))
        sink = spw_packet_len(packet);
    if (!strcmp(mistake, "free-twice"))
        spw_packet_free(packet);
}

int main(int argc, char **argv)
{
    const struct spw_port_config config = {.size = sizeof(config),
                                           .promiscuous = true,
                                           .rx_chains = true,
                                           .mtu = getenv("JUMBO") ? 9000 : 0,
                                           .rx_descriptors = 64,
                                           .tx_descriptors = 1024};

    if (spw_init(&argc, &argv, NULL) || spw_port_open(0, &config) || spw_start()) {
        fprintf(stderr, "%s\n", spw_error());
        return 2;
    }
    for (int i = 0; i < 100; i++)
        use_rightly(receive());
    make_mistake(argv[1], receive());
    return spw_cleanup() ? 2 : 0;
}
