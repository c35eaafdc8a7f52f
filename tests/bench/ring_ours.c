/* SPDX-License-Identifier: BSD-3-Clause */
/* The ring benchmark on Spinwire's ring. */
#include <spinwire/ring.h>

#include "ring_work.h"

static void *ring_make(enum work work)
{
    struct spw_ring *ring;
    struct spw_ring_config config = {
        .size = sizeof(config),
        .capacity = CAPACITY,
        .single_producer = work != MPMC_BURST,
        .single_consumer = work != MPMC_BURST,
    };

    if (spw_ring_create(&ring, &config))
        errx(1, "%s", spw_error());
    return ring;
}

SPECIALIZED unsigned ring_push(void *ring, enum work work, void **objects, unsigned n)
{
    if (work == SPSC_SINGLE)
        return spw_ring_push(ring, objects);
    return spw_ring_push_burst(ring, objects, n);
}

SPECIALIZED unsigned ring_pop(void *ring, enum work work, void **objects, unsigned n)
{
    if (work == SPSC_SINGLE)
        return spw_ring_pop(ring, objects);
    return spw_ring_pop_burst(ring, objects, n);
}

int main(int argc, char **argv)
{
    return run_work(argc, argv);
}
