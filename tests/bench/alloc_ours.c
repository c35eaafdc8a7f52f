/* SPDX-License-Identifier: BSD-3-Clause */
#include <spinwire/spinwire.h>

typedef struct spw_packet packet_t;
static struct spw_pool *pool;
static int status = 1;

#define take(packets) spw_packet_alloc_bulk(pool, packets, BURST)
#define use(packet) (!spw_packet_len(packet) && spw_packet_append(packet, 60))
#define give_back(packets) spw_packet_free_bulk(packets, BURST)

#include "alloc_work.h"

static void work(void *unused)
{
    (void)unused;
    status = measure();
    spw_stop();
}

int main(int argc, char **argv)
{
    const struct spw_pool_config config = {.size = sizeof(config), .packets = POOL_SIZE};

    if (spw_init(&argc, &argv, NULL) || spw_pool_create(&pool, &config) ||
        spw_worker_set_loop(0, work, NULL) || spw_run() || spw_pool_destroy(pool) ||
        spw_cleanup()) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return status;
}
