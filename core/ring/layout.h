/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A ring in memory. A position counts the elements that have passed, modulo 2^64, and its low bits
 * choose a slot. Fields are grouped by who writes them, a group to a pair of cache lines, because
 * CPUs fetch lines in pairs.
 */
#ifndef CORE_RING_LAYOUT_H
#define CORE_RING_LAYOUT_H

#include <stdalign.h>
#include <stdatomic.h>

#include <spinwire/ring.h>

enum { RING_ALIGN = 128, RING_NAME_MAX = 32 };

enum ring_role { PRODUCER, CONSUMER };

struct ring_side {
    /* Kept among this side's threads. */
    alignas(RING_ALIGN) _Atomic uint64_t head; /* the first position not yet reserved */
    _Atomic uint64_t limit;                    /* how far head may go, when last looked up */
    _Atomic int owner;                         /* checked build: a single side's thread, or 0 */
    unsigned lent;                             /* checked build: slots that may be committed */

    /* Read by the other side. */
    alignas(RING_ALIGN) _Atomic uint64_t tail; /* every run before this position is finished */
};

struct spw_ring {
    uint32_t capacity;
    uint32_t mask; /* the number of slots, a power of two, less one */
    uint32_t element_size;
    /*
     * By role; NULL for a single side. A run that finishes ahead of its turn leaves its end
     * position here, at the index of its first slot.
     */
    _Atomic uint64_t *notes[2];
    char name[RING_NAME_MAX];

    struct ring_side sides[2];
    alignas(RING_ALIGN) unsigned char slots[];
};

/* Empties a ring that nobody is using, and makes `position` the next to be pushed. */
void ring_reset(struct spw_ring *ring, uint64_t position);

#endif
