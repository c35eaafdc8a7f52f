/* SPDX-License-Identifier: BSD-3-Clause */
#include <rte_eal.h>
#include <rte_mbuf.h>

typedef struct rte_mbuf packet_t;
static struct rte_mempool *pool;

#define take(packets) (rte_pktmbuf_alloc_bulk(pool, packets, BURST) == 0)
#define use(packet) (!rte_pktmbuf_pkt_len(packet) && rte_pktmbuf_append(packet, 60))
#define give_back(packets) rte_pktmbuf_free_bulk(packets, BURST)

#include "alloc_work.h"

int main(int argc, char **argv)
{
    if (rte_eal_init(argc, argv) < 0)
        return 1;
    pool = rte_pktmbuf_pool_create("bench", POOL_SIZE, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    return !pool || measure() || !rte_mempool_full(pool) || rte_eal_cleanup();
}
