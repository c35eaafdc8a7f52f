/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of port 0, as testpmd's txonly or rxonly: memif_ends [runtime options] -- send|receive
 * The receiver checks each frame's length and number, and prints its rate over one second.
 */
#include <stdio.h>
#include <string.h>

#include <spinwire/spinwire.h>

enum { BURST = 32, FRAME_LEN = 64, NUMBER_AT = 56 };

/* UDP from 198.18.0.1 to 198.18.0.2 */
static const uint8_t frame[FRAME_LEN] = {2,    0, 0,   0,  0, 0, 2, 0, 0,  0,  0,    1,    8,   0,
                                         0x45, 0, 0,   50, 0, 0, 0, 0, 64, 17, 0xee, 0x93, 198, 18,
                                         0,    1, 198, 18, 0, 2, 0, 9, 0,  9,  0,    30};

static struct spw_pool *pool;
static uint64_t count, wrong;
static uint64_t marks[3], mark_count, count_at_start; /* the first frame; the start; the end */

static unsigned send_burst(void *queue)
{
    struct spw_packet *packets[BURST];
    unsigned n = spw_packet_alloc_bulk(pool, packets, BURST);

    for (uint64_t i = 0, number = count; i < n; i++, number++) {
        uint8_t *data = spw_packet_append(packets[i], FRAME_LEN);

        memcpy(data, frame, NUMBER_AT);
        memcpy(data + NUMBER_AT, &number, sizeof(number));
    }
    count += spw_tx_burst_or_drop(queue, packets, n);
    return n;
}

/* A quarter of a second to warm up, and then one to measure. */
static void keep_time(void)
{
    const uint64_t now = spw_cycles(), second = spw_cycles_per_second();

    if (mark_count && now - marks[mark_count - 1] < (mark_count == 1 ? second / 4 : second))
        return;
    marks[mark_count++] = now;
    if (mark_count == 2)
        count_at_start = count;
    if (mark_count == 3)
        spw_stop();
}

static unsigned receive_burst(void *queue)
{
    struct spw_packet *packets[BURST];
    unsigned n = spw_rx_burst(queue, packets, BURST);
    uint64_t differences = 0;

    if (!n)
        return 0;
    for (uint64_t i = 0, expected = count, number; i < n; i++, expected++) {
        memcpy(&number, spw_packet_data(packets[i]) + NUMBER_AT, sizeof(number));
        differences |= (number ^ expected) | (spw_packet_len(packets[i]) ^ FRAME_LEN);
    }
    wrong |= differences;
    count += n;
    spw_packet_free_bulk(packets, n);
    if (count / 4096 != (count - n) / 4096 && mark_count < 3)
        keep_time();
    return n;
}

static int run(bool sending)
{
    struct spw_port_info info = {.size = sizeof(info)};

    if (spw_port_open(0, NULL) || spw_port_info(0, &info))
        return -1;
    pool = info.pool;
    if (sending ? spw_poller_add(0, send_burst, spw_port_txq(0, 0))
                : spw_poller_add(0, receive_burst, spw_port_rxq(0, 0)))
        return -1;
    return spw_run();
}

int main(int argc, char **argv)
{
    const bool sending = !strcmp(argv[argc - 1], "send");
    const bool failed = spw_init(&argc, &argv, NULL) || run(sending);
    const double seconds = (double)(marks[2] - marks[1]) / (double)spw_cycles_per_second();

    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    if (sending)
        return 0;
    if (wrong || mark_count < 3) {
        fprintf(stderr, "frames were lost or damaged, or stopped coming\n");
        return 1;
    }
    printf("%f\n", (double)(count - count_at_start) / seconds);
    return 0;
}
