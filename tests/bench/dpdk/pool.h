/* SPDX-License-Identifier: BSD-3-Clause */
/* The mempool that either driver receives into. */
#ifndef BENCH_DPDK_POOL_H
#define BENCH_DPDK_POOL_H

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "../turns.h"

enum { POOL_CACHE = 512 };

/* Packed as in hugepages. DPDK would otherwise start each buffer on a 4 KiB page of its own. */
static inline struct rte_mempool *make_pool(unsigned packets, unsigned flags)
{
    struct rte_mempool *pool = rte_mempool_create(
        "packets", packets, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, POOL_CACHE,
        sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, NULL, rte_pktmbuf_init,
        NULL, 0, RTE_MEMPOOL_F_NO_IOVA_CONTIG | flags);

    if (!pool)
        give_up("no pool: %s", rte_strerror(rte_errno));
    pool->flags &= ~(unsigned)RTE_MEMPOOL_F_NON_IO; /* mlx5 uses virtual addresses */
    return pool;
}

#endif
