/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of a wire, doing the work of testpmd's txonly or rxonly mode on port 0.
 *     veth_ends RUNTIME-OPTIONS -- send     until it is stopped
 *     veth_ends RUNTIME-OPTIONS -- receive  prints its rate over a second, once frames come
 */
#include <stdio.h>
#include <string.h>

#include <spinwire/spinwire.h>

enum { BURST = 32, FRAME_LEN = 64 };

static const uint8_t headers[] = {
    2,    0, 0, 0,  0, 0,  2, 0, 0,  0,  0,    1,    0x08, 0x00,                      /* Ethernet */
    0x45, 0, 0, 50, 0, 0,  0, 0, 64, 17, 0xee, 0x93, 198,  18,   0, 1, 198, 18, 0, 2, /* IPv4 */
    0,    9, 0, 9,  0, 30, 0, 0,                                                      /* UDP */
};
static struct spw_port_info port = {.size = sizeof(port)};
static bool saw_wrong_frame;

static unsigned send_burst(void *queue)
{
    struct spw_packet *packets[BURST];
    unsigned n = spw_packet_alloc_bulk(port.pool, packets, BURST);

    for (unsigned i = 0; i < n; i++)
        memcpy(spw_packet_append(packets[i], FRAME_LEN), headers, sizeof(headers));
    return spw_tx_burst_or_drop(queue, packets, n);
}

static unsigned receive_burst(void *queue)
{
    struct spw_packet *packets[BURST];
    unsigned n = spw_rx_burst(queue, packets, BURST);

    if (!n)
        return 0;
    saw_wrong_frame |= spw_packet_len(packets[0]) != FRAME_LEN ||
                       memcmp(spw_packet_data(packets[0]), headers, sizeof(headers)) != 0;
    spw_packet_free_bulk(packets, n);
    return n;
}

static uint64_t received_after(int ms)
{
    struct spw_port_stats stats = {.size = sizeof(stats)};

    spw_wait(ms);
    spw_port_stats(0, &stats);
    return stats.rx_packets;
}

static int measure(void)
{
    if (spw_poller_add(0, receive_burst, spw_port_rxq(0, 0)) || spw_start())
        return -1;
    while (!received_after(50) && !spw_stopping()) {
    }
    uint64_t before = received_after(200), start = spw_cycles();
    uint64_t count = received_after(1000) - before;
    printf("%.0f\n",
           (double)count * (double)spw_cycles_per_second() / (double)(spw_cycles() - start));
    return 0;
}

static int run(bool sends)
{
    /* testpmd's port has rings of this size, and gives neither types nor hashes. */
    const struct spw_port_config config = {.size = sizeof(config),
                                           .promiscuous = true,
                                           .rx_descriptors = 2048,
                                           .tx_descriptors = 2048,
                                           .rx_metadata = SPW_RX_NOTHING};

    if (spw_port_open(0, &config) || spw_port_info(0, &port))
        return -1;
    return sends ? spw_poller_add(0, send_burst, spw_port_txq(0, 0)) || spw_run() : measure();
}

int main(int argc, char **argv)
{
    bool failed = spw_init(&argc, &argv, NULL) || run(argc > 1 && !strcmp(argv[1], "send"));

    if (spw_cleanup() || failed || saw_wrong_frame) {
        fprintf(stderr, "%s\n", saw_wrong_frame ? "a frame was not the one sent" : spw_error());
        return 1;
    }
    return 0;
}
