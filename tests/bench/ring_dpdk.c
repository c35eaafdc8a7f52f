/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ring benchmark on rte_ring, through the inline calls that name their mode, its fastest. The
 * ring lies in ordinary memory as ours does, so the EAL is never started.
 */
#include <rte_ring.h>

#include "ring_work.h"

static void *ring_make(enum work work)
{
    unsigned flags = work == MPMC_BURST ? 0 : RING_F_SP_ENQ | RING_F_SC_DEQ;
    /* To hold exactly a power of two, it takes twice the slots. */
    size_t bytes = (size_t)rte_ring_get_memsize(2 * CAPACITY);
    struct rte_ring *ring = aligned_alloc(RTE_CACHE_LINE_SIZE, bytes);

    if (!ring || rte_ring_init(ring, "bench", CAPACITY, flags | RING_F_EXACT_SZ))
        errx(1, "cannot make an rte_ring");
    return ring;
}

SPECIALIZED unsigned ring_push(void *ring, enum work work, void **objects, unsigned n)
{
    if (work == SPSC_SINGLE)
        return rte_ring_sp_enqueue(ring, objects[0]) == 0;
    if (work == SPSC_BURST)
        return rte_ring_sp_enqueue_burst(ring, objects, n, NULL);
    return rte_ring_mp_enqueue_burst(ring, objects, n, NULL);
}

SPECIALIZED unsigned ring_pop(void *ring, enum work work, void **objects, unsigned n)
{
    if (work == SPSC_SINGLE)
        return rte_ring_sc_dequeue(ring, objects) == 0;
    if (work == SPSC_BURST)
        return rte_ring_sc_dequeue_burst(ring, objects, n, NULL);
    return rte_ring_mc_dequeue_burst(ring, objects, n, NULL);
}

int main(int argc, char **argv)
{
    return run_work(argc, argv);
}
