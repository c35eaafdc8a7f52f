/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Rings, which are bounded first-in, first-out queues between threads.
 *
 * A ring needs no spw_init() and no port. Elements are copied in and out, so in a ring of pointers,
 * `element` is the address of a pointer. Whatever a thread wrote before a push is visible to the
 * thread that pops that element. The elements of one call stay together. A full or empty ring is
 * not an error, and leaves no message for spw_error().
 *
 * **Threads.** A ring has two sides, one for producers and one for consumers. A side is shared by
 * default, and any thread may use it. A single side is faster, and belongs to the first thread that
 * uses it.
 *
 * **Progress.** No push or pop waits for another thread, takes a lock, allocates or enters the
 * kernel. Each reserves a run of slots, copies, and finishes.
 * - A call on a single side is wait-free: its steps are bounded whatever other threads do. If it
 *   moves one element, close behind the other side, it may spin for under a microsecond.
 * - A call on a shared side is lock-free: it retries only when another has just reserved slots.
 * - A producer that is suspended in a call hides the elements pushed after its own until it
 *   resumes. Earlier elements can still be popped, and other producers can still fill the ring.
 * - A consumer that is suspended in a call keeps its slots reserved until it resumes, and those
 *   popped after them too. Other consumers can still pop, and producers can fill every other slot.
 *
 * So "full" means that `capacity` slots are filled or reserved. "Empty" means that the next element
 * in order has not been pushed, or is still being copied in.
 */
#ifndef SPINWIRE_RING_H
#define SPINWIRE_RING_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * @struct spw_ring
 * A ring, from spw_ring_create().
 */
struct spw_ring;

/** The options of spw_ring_create(). */
struct spw_ring_config {
    size_t size;           /**< The size of this struct, which the caller sets. */
    uint32_t capacity;     /**< Exactly how many elements fit, up to 2^30. The default is 1024. */
    uint32_t element_size; /**< The bytes in each, up to 2^20. The default fits a pointer. */
    bool single_producer;  /**< Only one thread pushes. */
    bool single_consumer;  /**< Only one thread pops. */
    const char *name;      /**< Its name in messages. The first 31 bytes are copied. */
};

/**
 * Makes an empty ring.
 * @param ring Receives the ring, or NULL after a failure.
 * @param config The options, or NULL for the defaults.
 * @return 0, or a negative errno.
 * @retval -EINVAL An option is out of range, or `ring` is NULL.
 * @retval -ENOMEM There is too little memory.
 * @threads Any thread.
 */
int spw_ring_create(struct spw_ring **ring, const struct spw_ring_config *config);

/**
 * Frees a ring. It forgets any elements that are left, and does not free what they point to.
 * @param ring The ring. NULL does nothing.
 * @threads Any thread, once no other uses the ring.
 */
void spw_ring_destroy(struct spw_ring *ring);

/**
 * Pushes one element. This function is inline, so from another language use a burst of one.
 * @param ring The ring.
 * @param element The address of the element to copy in.
 * @return False if the ring is full.
 * @threads A producer.
 */
static inline bool spw_ring_push(struct spw_ring *ring, const void *element);

/**
 * Pops one element. This function is inline, so from another language use a burst of one.
 * @param ring The ring.
 * @param element Receives the element.
 * @return False if the ring is empty.
 * @threads A consumer.
 */
static inline bool spw_ring_pop(struct spw_ring *ring, void *element);

/**
 * Pushes as many elements as fit.
 * @param ring The ring.
 * @param elements An array of elements.
 * @param n How many there are.
 * @return How many it pushed, from the start of the array.
 * @threads A producer.
 */
unsigned spw_ring_push_burst(struct spw_ring *ring, const void *elements, unsigned n);

/**
 * Pops as many elements as are ready, up to `n`.
 * @param ring The ring.
 * @param elements Receives the elements.
 * @param n The most to pop.
 * @return How many it popped.
 * @threads A consumer.
 */
unsigned spw_ring_pop_burst(struct spw_ring *ring, void *elements, unsigned n);

/**
 * Pushes all of the elements, or none.
 * @param ring The ring.
 * @param elements An array of elements.
 * @param n How many there are.
 * @return False if they do not all fit.
 * @threads A producer.
 */
bool spw_ring_push_bulk(struct spw_ring *ring, const void *elements, unsigned n);

/**
 * Pops exactly `n` elements, or none.
 * @param ring The ring.
 * @param elements Receives the elements.
 * @param n How many to pop.
 * @return False if fewer are ready.
 * @threads A consumer.
 */
bool spw_ring_pop_bulk(struct spw_ring *ring, void *elements, unsigned n);

/**
 * Lends free slots, so that elements can be written in place with no copy. The slots stop where the
 * ring's storage wraps, so a second round may give more. They are aligned for any type of the
 * element's size, up to 64 bytes. A commit ends the loan, and so does any other push or reserve.
 * @param ring The ring.
 * @param slots Receives the address of an array of slots.
 * @param n The most slots to lend.
 * @return How many it lent, or -ENOTSUP if the producers' side is shared.
 * @threads The single producer.
 */
int spw_ring_push_reserve(struct spw_ring *ring, void **slots, unsigned n);

/**
 * Pushes the first slots that spw_ring_push_reserve() lent. The others stay free.
 * @param ring The ring.
 * @param n How many to push, which is at most as many as were lent.
 * @threads The single producer.
 */
void spw_ring_push_commit(struct spw_ring *ring, unsigned n);

/**
 * Lends filled slots, so that elements can be read in place. They wrap and are aligned as in
 * spw_ring_push_reserve(). A commit ends the loan, and so does any other pop or reserve.
 * @param ring The ring.
 * @param slots Receives the address of an array of slots.
 * @param n The most slots to lend.
 * @return How many it lent, or -ENOTSUP if the consumers' side is shared.
 * @threads The single consumer.
 */
int spw_ring_pop_reserve(struct spw_ring *ring, void **slots, unsigned n);

/**
 * Pops the first slots that spw_ring_pop_reserve() lent. The others stay filled.
 * @param ring The ring.
 * @param n How many to pop, which is at most as many as were lent.
 * @threads The single consumer.
 */
void spw_ring_pop_commit(struct spw_ring *ring, unsigned n);

/**
 * Lets other threads take over a ring's single sides, for example to drain it after its consumer
 * has stopped. The app must order the old thread's last call before this one, and this one before
 * the new thread's first, as a join or a lock does. A side that keeps its thread may stay in use.
 * The checked library stops the program if a single side changes thread in any other way.
 * @param ring The ring.
 * @threads Any thread.
 */
void spw_ring_hand_over(struct spw_ring *ring);

/**
 * Counts the elements that are ready to pop.
 * @param ring The ring.
 * @return The count, which is an estimate while other threads push or pop.
 * @threads Any thread.
 */
unsigned spw_ring_count(const struct spw_ring *ring);

/**
 * Tells how many elements fit in a ring.
 * @param ring The ring.
 * @return The capacity that it was made with.
 * @threads Any thread.
 */
unsigned spw_ring_capacity(const struct spw_ring *ring);

/** @cond PRIVATE */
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
/** @endcond */

SPW_END_DECLS
#endif
