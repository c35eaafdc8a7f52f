/* SPDX-License-Identifier: BSD-3-Clause */
/* offload_ours --vdev net_null0 --vdev net_ring0 -- LENGTH. The second port is for the check. */
#include <spinwire/spinwire.h>
#include <spinwire/testing.h>

#include "offload_work.h"

static struct spw_pool *pool;
static struct spw_txq *queues[2];
static int status = 1;

static bool send_burst(bool checked)
{
    const uint32_t len = packet_len, n = burst_size;
    struct spw_packet *packets[BURST];
    uint8_t frame[MAX_FRAME];

    if (!spw_packet_alloc_bulk(pool, packets, n))
        return false;
    for (uint32_t i = 0; i < n; i++) {
        spw_packet_append(packets[i], len);
        spw_packet_offload_checksums(packets[i], SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM);
    }
    if (len > MAX_FRAME)
        spw_packet_offload_tso(packets[0], MSS);
    const unsigned taken = spw_tx_burst(queues[checked], packets, n);

    for (int sent; checked && (sent = spw_test_take(1, frame, sizeof(frame))) > 0;)
        check_frame(frame, (uint32_t)sent);
    return taken == n;
}

/* The worker's cache gives these same buffers again and again. */
static void work(void *unused)
{
    struct spw_packet *all[BURST];
    unsigned count = 0;

    (void)unused;
    for (; count < BURST && (all[count] = spw_packet_alloc(pool)); count++)
        write_packet(spw_packet_append(all[count], packet_len));
    spw_packet_free_bulk(all, count);
    queues[0] = spw_port_txq(0, 0);
    queues[1] = spw_port_txq(1, 0);
    status = measure();
    spw_stop();
}

static int run(const char *len)
{
    struct spw_pool_config config = {.size = sizeof(config), .packets = POOL_SIZE};
    struct spw_port_stats stats = {.size = sizeof(stats)};

    choose_work(len);
    config.data_room = packet_len > MAX_FRAME ? packet_len : 0;
    if (spw_pool_create(&pool, &config) || spw_port_open(0, NULL) || spw_port_open(1, NULL) ||
        spw_worker_set_loop(0, work, NULL) || spw_run() || spw_port_stats(0, &stats))
        return -1;
    status |= stats.dropped != 0;
    return spw_pool_destroy(pool);
}

int main(int argc, char **argv)
{
    if (spw_init(&argc, &argv, NULL) || argc != 2 || run(argv[1]) || spw_cleanup()) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return status;
}
