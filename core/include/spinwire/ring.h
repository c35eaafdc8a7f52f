/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rings: bounded first-in, first-out queues between threads. They need no spw_init() and no port.
 *
 * Elements are copied in and out, so in a ring of pointers `element` is the address of a pointer.
 * What a thread wrote before a push is visible to the thread that pops that element. The elements
 * of one call stay together, and a full or empty ring is not an error: no message is left.
 *
 * Threads. A ring has two sides, the producers' and the consumers'. Any thread may use a shared
 * side (the default). A single side is faster, and belongs to the first thread that uses it.
 *
 * Progress. No push or pop waits for another thread, takes a lock, allocates or enters the kernel.
 * Each reserves a run of slots, copies, and finishes.
 *   - A call on a single side is wait-free: its steps are bounded whatever other threads do.
 *     One that moves one element, close behind the other side, may rest for under a microsecond.
 *   - A call on a shared side is lock-free: it retries only when another has just reserved slots.
 *   - A producer frozen in mid-call hides the elements pushed after its own until it resumes.
 *     Earlier elements still drain, and other producers still fill the rest of the capacity.
 *   - A consumer frozen in mid-call keeps its slots, and those popped after them, reserved until it
 *     resumes. Other consumers still drain the ring, and producers still fill every other slot.
 * So "full" means that `capacity` slots are filled or reserved, and "empty" that the next element
 * in order has not been pushed or is still being copied in.
 */
#ifndef SPINWIRE_RING_H
#define SPINWIRE_RING_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_ring;

struct spw_ring_config {
    size_t size;
    uint32_t capacity;     /* exactly how many elements fit, from 1 to 2^30; default 1024 */
    uint32_t element_size; /* in bytes, up to 2^20; default: that of a pointer */
    bool single_producer;
    bool single_consumer;
    const char *name; /* for messages; the first 31 bytes are copied */
};

/* Returns 0, -EINVAL, -E2BIG or -ENOMEM, and leaves *ring NULL on failure. Any thread. */
int spw_ring_create(struct spw_ring **ring, const struct spw_ring_config *config);

/* Drops the elements that are left; NULL is fine. Any thread, once no other uses the ring. */
void spw_ring_destroy(struct spw_ring *ring);

/* Move one element, or return false. From another language, use a burst of one. */
static inline bool spw_ring_push(struct spw_ring *ring, const void *element);
static inline bool spw_ring_pop(struct spw_ring *ring, void *element);

/* Move as many as possible of an array of n, from its start, and return how many. */
unsigned spw_ring_push_burst(struct spw_ring *ring, const void *elements, unsigned n);
unsigned spw_ring_pop_burst(struct spw_ring *ring, void *elements, unsigned n);

/* Move all n, or move none and return false. */
bool spw_ring_push_bulk(struct spw_ring *ring, const void *elements, unsigned n);
bool spw_ring_pop_bulk(struct spw_ring *ring, void *elements, unsigned n);

/*
 * Zero copy, for a single side. Reserve points *slots at an array of up to n slots in the ring, to
 * be written (push) or read (pop) in place, and returns its length, or -ENOTSUP on a shared side.
 * The array stops where the ring's storage wraps, so a second round may give more. Slots are
 * aligned for any type of the element's size, up to 64 bytes.
 *
 * Commit pushes or pops the first n of them. It ends the reservation, as does any other push, pop
 * or reserve on that side; slots that were not committed stay as they were, free or filled.
 */
int spw_ring_push_reserve(struct spw_ring *ring, void **slots, unsigned n);
void spw_ring_push_commit(struct spw_ring *ring, unsigned n);
int spw_ring_pop_reserve(struct spw_ring *ring, void **slots, unsigned n);
void spw_ring_pop_commit(struct spw_ring *ring, unsigned n);

/*
 * Lets other threads take over the single sides, say to drain the ring after its consumer has
 * stopped. The app must order the old thread's last call before this one, and this one before the
 * new thread's first, as a join or a lock does. A side that keeps its thread may stay in use. The
 * checked build stops at any other change of thread. Any thread.
 */
void spw_ring_hand_over(struct spw_ring *ring);

/* How many elements are ready to pop; an estimate while others push or pop. Any thread. */
unsigned spw_ring_count(const struct spw_ring *ring);

/* The capacity that was asked for. Any thread. */
unsigned spw_ring_capacity(const struct spw_ring *ring);

/*
 * The rest is not for apps. A call into a shared library costs several times what moving a pointer
 * does, so a single side moves one inline. A ring starts with two lanes, producer then consumer,
 * and these are all of its layout that the ABI fixes.
 */
struct __attribute__((aligned(128))) spw_ring_lane {
    uint64_t head, stop; /* the positions that this side may use without asking the library */
    uint64_t mask;
    uint64_t *slots; /* NULL if every call must go to the library */
    uint64_t *tail;  /* where the other side learns of `head` */
};

/* The size test only keeps the compiler from warning of a path that short elements never take. */
static inline bool spw_ring_lane_open(const struct spw_ring_lane *lane, const void *element)
{
    return __builtin_object_size(element, 0) >= sizeof(*lane->slots) &&
           __builtin_expect(lane->slots && lane->head != lane->stop, 1);
}

static inline bool spw_ring_push(struct spw_ring *ring, const void *element)
{
    struct spw_ring_lane *lane = (struct spw_ring_lane *)ring;

    if (!spw_ring_lane_open(lane, element))
        return spw_ring_push_burst(ring, element, 1) != 0;
    uint64_t position = lane->head++;
    __builtin_memcpy(&lane->slots[position & lane->mask], element, sizeof(*lane->slots));
    /* Pairs with the consumer's acquire of the tail. The builtin serves both C and C++. */
    __atomic_store_n(lane->tail, position + 1, __ATOMIC_RELEASE);
    return true;
}

static inline bool spw_ring_pop(struct spw_ring *ring, void *element)
{
    struct spw_ring_lane *lane = (struct spw_ring_lane *)ring + 1;

    if (!spw_ring_lane_open(lane, element))
        return spw_ring_pop_burst(ring, element, 1) != 0;
    uint64_t position = lane->head++;
    __builtin_memcpy(element, &lane->slots[position & lane->mask], sizeof(*lane->slots));
    /* Pairs with the producer's acquire of the tail. */
    __atomic_store_n(lane->tail, position + 1, __ATOMIC_RELEASE);
    return true;
}

SPW_END_DECLS
#endif
