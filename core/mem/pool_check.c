/* SPDX-License-Identifier: BSD-3-Clause */
/* The checked build's record of where each buffer is. */
#include "base/error.h"
#include "base/sanitizer.h"
#include "pool.h"

enum { IN_POOL, OUT, BEING_SENT };

/* NULL if it is no buffer. It goes by the address alone, as a stray pointer's fields mean nothing.
 */
static const struct spw_pool *pool_of(const struct spw_packet *packet)
{
    for (size_t id = 0; id < MAX_REGIONS; id++) {
        const struct spw_pool *pool = __atomic_load_n(&pools[id], __ATOMIC_ACQUIRE);
        size_t offset = pool ? (uintptr_t)packet - (uintptr_t)pool->region.memory : 0;

        if (pool && offset < pool->region.size)
            return pool_is_foreign(pool) || !(offset % pool->stride) ? pool : NULL;
    }
    return NULL;
}

/* Its allocator's other users take and free such a buffer unseen, so it cannot be followed. */
static bool is_foreign(const struct spw_packet *packet)
{
    const struct spw_pool *pool = pool_of(packet);

    return pool && pool_is_foreign(pool);
}

static atomic_uchar *state_of(const struct spw_packet *packet)
{
    const struct spw_pool *pool = pool_of(packet);

    return pool ? &pool->states[pool_number(pool, (uintptr_t)packet)] : NULL;
}

static atomic_uchar *check_packet(const struct spw_packet *packet)
{
    atomic_uchar *state = state_of(packet);

    if (!state)
        misuse("%p is not a packet of any pool", (const void *)packet);
    if (atomic_load_explicit(state, memory_order_relaxed) == IN_POOL)
        misuse("packet %p was freed already", (const void *)packet);
    if (atomic_load_explicit(state, memory_order_relaxed) == BEING_SENT)
        misuse(
            "packet %p is a transmit queue's; only those that a burst did not take are the app's",
            (const void *)packet);
    return state;
}

void pool_check_packet(const struct spw_packet *packet)
{
    if (!is_foreign(packet))
        check_packet(packet);
}

void pool_check_get(struct spw_packet *const *buffers, size_t n)
{
    for (size_t i = 0; i < n && !is_foreign(buffers[i]); i++) {
        atomic_uchar *state = state_of(buffers[i]);

        if (!state || atomic_exchange_explicit(state, OUT, memory_order_relaxed) != IN_POOL)
            misuse("a pool's free list is damaged: some packet was written to after it was freed");
        const struct spw_pool *pool = pool_of(buffers[i]);

        unpoison(buffers[i], pool->user_offset + pool->user_room);
    }
}

/* A shared packet has other holders, who may free it meanwhile. */
void pool_check_sending(struct spw_packet *const *packets, size_t n, bool sending)
{
    for (size_t i = 0; i < n; i++)
        if (!(packets[i]->flags_ & SPW_SHARED_) && !is_foreign(packets[i]))
            atomic_store_explicit(sending ? check_packet(packets[i]) : state_of(packets[i]),
                                  sending ? BEING_SENT : OUT, memory_order_relaxed);
}

void pool_check_put(struct spw_packet *const *buffers, size_t n)
{
    for (size_t i = 0; i < n && !is_foreign(buffers[i]); i++) {
        atomic_store_explicit(check_packet(buffers[i]), IN_POOL, memory_order_relaxed);
        poison(buffers[i], pool_of(buffers[i])->stride);
    }
}

/* It leaves alone the segments with any of the flags `spared`. */
static void mark_tailroom(struct spw_packet *const *packets, size_t n, uint16_t spared,
                          void (*mark)(const void *start, size_t size))
{
    for (size_t i = 0; __asan_poison_memory_region && i < n; i++) {
        for (const struct spw_packet *at = packets[i]; at; at = spw_packet_next(at)) {
            if (!(at->flags_ & spared) && !pool_is_foreign(pools[at->pool_]))
                mark(spw_packet_data(at) + at->len_,
                     pools[at->pool_]->user_offset - (size_t)at->offset_ - at->len_);
        }
    }
}

/* A driver may have a shared packet at the same time, and read whole words of it. */
void packets_poison_tailroom(struct spw_packet *const *packets, size_t n)
{
    mark_tailroom(packets, n, SPW_EXTERNAL_ | SPW_SHARED_, poison);
}

void packets_unpoison_tailroom(struct spw_packet *const *packets, size_t n)
{
    mark_tailroom(packets, n, SPW_EXTERNAL_, unpoison);
}

void spw_packet_unpoison_(const uint8_t *bytes, uint32_t len)
{
    unpoison(bytes, len);
}
