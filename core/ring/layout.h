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

/* Inlined so that the role and other constants of each caller fold away. */
#define RING_INLINE static inline __attribute__((always_inline))

enum { RING_ALIGN = 128, RING_NAME_MAX = 32 };

enum ring_role { PRODUCER, CONSUMER };

struct ring_side {
    /* Kept among a shared side's threads. */
    alignas(RING_ALIGN) _Atomic uint64_t head; /* the first position not yet reserved */
    _Atomic uint64_t limit;                    /* how far head may go, when last looked up */
    _Atomic uint64_t known_tail;               /* a place that the tail has reached */

    /* Kept by a single side's thread, whose head is in its lane. */
    struct single_side {
        uint64_t limit;    /* as above; the lane stops here or sooner */
        int short_looks;   /* how many looks in a row found little; negative while not pacing */
        unsigned unpaced;  /* what the last look without a pause found */
        _Atomic int owner; /* checked build: the thread, or 0 */
        unsigned lent;     /* checked build: how many slots may be committed */
    } single;

    /* Read by the other side. */
    alignas(RING_ALIGN) _Atomic uint64_t tail; /* every run before this position is finished */
};

struct spw_ring {
    struct spw_ring_lane lanes[2];

    /* Never changed. */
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

_Static_assert(offsetof(struct spw_ring, lanes) == 0 && sizeof(struct spw_ring_lane) == RING_ALIGN,
               "apps have the lanes' places compiled in");

/* Consecutive positions, reserved by one call. */
struct run {
    uint64_t start;
    unsigned length;
};

RING_INLINE bool is_shared(const struct spw_ring *ring, enum ring_role role)
{
    return ring->notes[role] != NULL;
}

RING_INLINE unsigned char *slot_at(struct spw_ring *ring, uint64_t position)
{
    return ring->slots + (position & ring->mask) * ring->element_size;
}

/* Empties a ring that nobody is using, and makes `position` the next to be pushed. */
void ring_reset(struct spw_ring *ring, uint64_t position);

#endif
