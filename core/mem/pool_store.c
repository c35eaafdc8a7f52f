/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The buffers that no cache holds: a lock-free stack of batches. A batch's first buffer lists the
 * others in its own data room, so giving back needs no space and cannot fail or wait, whatever
 * other threads are doing. (A ring would fill up behind a consumer that was pre-empted.)
 */
#include <assert.h>

#include "base/error.h"
#include "base/sanitizer.h"
#include "pool.h"

struct batch {
    size_t count;
    struct spw_packet *buffers[POOL_BATCH - 1];
} __attribute__((may_alias));

static_assert(sizeof(struct batch) == POOL_BATCH * sizeof(void *), "pool.c makes room for this");

/* The list is in a free buffer, and so is poisoned but while the store uses it. */
static struct batch *open_batch(struct spw_packet *leader)
{
    if (SPW_CHECKED)
        unpoison(leader + 1, sizeof(struct batch));
    return (struct batch *)(leader + 1);
}

static void close_batch(const struct batch *batch)
{
    if (SPW_CHECKED)
        poison(batch, sizeof(*batch));
}

/* Counting changes keeps a pop from being fooled by a batch that left and came back. */
static uint64_t next_top(uint64_t top, uint32_t number)
{
    return ((top >> 32) + 1) << 32 | number;
}

/* Batches are known by their leader's number, counted from 1. */
static struct spw_packet *leader_of(const struct spw_pool *pool, uint32_t number)
{
    return pool_buffer(pool, number - 1);
}

/* The release pairs with pop()'s acquire: it covers the list and all use of the buffers. */
static inline void stack(struct spw_pool *pool, uint32_t number)
{
    uint64_t top = atomic_load_explicit(&pool->top, memory_order_relaxed);

    do
        atomic_store_explicit(&pool->links[number - 1], (uint32_t)top, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&pool->top, &top, next_top(top, number),
                                                  memory_order_release, memory_order_relaxed));
}

static void push(struct spw_pool *pool, struct spw_packet *const *buffers, size_t n)
{
    struct spw_packet *leader = buffers[n - 1];
    struct batch *batch = open_batch(leader);

    batch->count = n - 1;
    memcpy(batch->buffers, buffers, (n - 1) * sizeof(*buffers));
    close_batch(batch);
    stack(pool, pool_number(pool, (uintptr_t)leader) + 1);
    atomic_fetch_add_explicit(&pool->stored, (int64_t)n, memory_order_relaxed);
}

/* Writes up to POOL_BATCH buffers, and returns how many. */
static size_t pop(struct spw_pool *pool, struct spw_packet **buffers)
{
    uint64_t top = atomic_load_explicit(&pool->top, memory_order_acquire);
    uint32_t number, below;

    do {
        number = (uint32_t)top;
        if (!number)
            return 0;
        below = atomic_load_explicit(&pool->links[number - 1], memory_order_relaxed);
    } while (!atomic_compare_exchange_weak_explicit(&pool->top, &top, next_top(top, below),
                                                    memory_order_acquire, memory_order_acquire));

    struct spw_packet *leader = leader_of(pool, number);
    const struct batch *batch = open_batch(leader);
    size_t others = batch->count;

    check_use(others < POOL_BATCH, "packet %p was written to after it was freed", (void *)leader);
    memcpy(buffers, batch->buffers, others * sizeof(*buffers));
    close_batch(batch);
    buffers[others] = leader;
    atomic_fetch_sub_explicit(&pool->stored, (int64_t)others + 1, memory_order_relaxed);
    return others + 1;
}

void pool_store(struct spw_pool *pool, struct spw_packet *const *buffers, size_t n)
{
    for (size_t done = 0; done < n; done += POOL_BATCH)
        push(pool, buffers + done, min_u64(n - done, POOL_BATCH));
}

/* Workers that are parked get no share. Places for the app's threads do, as those come and go. */
static uint32_t take_share(struct spw_pool *pool)
{
    uint32_t left = pool->left_for_caches, sharers = 0;

    for (unsigned i = 0; i < spw_worker_count(); i++)
        sharers += worker_is_awake(worker_get(i)) || worker_get(i)->is_registered;
    const uint32_t even = min_u32(pool->for_caches / (sharers ? sharers : 1), POOL_CACHE_MAX);
    uint32_t share;

    do
        share = left < POOL_BATCH ? 0 : min_u32(even < POOL_BATCH ? POOL_BATCH : even, left);
    while (share && !atomic_compare_exchange_weak(&pool->left_for_caches, &left, left - share));
    return share;
}

void pool_give_up_cache(struct spw_pool *pool, const struct worker *worker)
{
    struct pool_cache *cache = &pool->caches[worker->index];

    pool_store(pool, cache->buffers, cache->count);
    pool->left_for_caches += (uint32_t)cache->limit;
    cache->count = cache->limit = 0;
}

bool pool_take_all(struct spw_pool *pool)
{
    uint64_t top = pool->top;
    size_t count = 0;

    while (!atomic_compare_exchange_weak(&pool->top, &top, next_top(top, 0))) {
    }
    for (uint32_t number = (uint32_t)top; number; number = pool->links[number - 1]) {
        const struct batch *batch = open_batch(leader_of(pool, number));

        count += batch->count + 1;
        close_batch(batch);
    }
    for (uint32_t number = (uint32_t)top, below; count != pool->packets && number; number = below) {
        below = pool->links[number - 1];
        stack(pool, number);
    }
    return count == pool->packets;
}

static inline struct pool_cache *own_cache(struct spw_pool *pool)
{
    struct pool_cache *cache = this_worker ? &pool->caches[this_worker->index] : NULL;

    if (!cache || cache->limit)
        return cache;
    if (pool->left_for_caches < POOL_BATCH)
        return NULL;
    cache->limit = take_share(pool);
    return cache->limit ? cache : NULL;
}

__attribute__((noinline)) static bool get_stored(struct spw_pool *pool, struct spw_packet **buffers,
                                                 size_t n)
{
    struct pool_cache *cache = own_cache(pool);
    struct spw_packet *scratch[POOL_BATCH], **spare = cache ? cache->buffers : scratch;
    size_t spare_count = cache ? cache->count : 0, got = 0;

    do {
        size_t taken = min_u64(spare_count, n - got);

        spare_count -= taken;
        memcpy(buffers + got, spare + spare_count, taken * sizeof(*buffers));
        got += taken;
    } while (got < n && (spare_count = pop(pool, spare)));

    if (cache)
        cache->count = spare_count;
    else
        pool_store(pool, spare, spare_count);
    if (got == n)
        return true;
    pool_store(pool, buffers, got);
    atomic_fetch_add_explicit(&pool->empty_events, 1, memory_order_relaxed);
    return false;
}

__attribute__((noinline)) static void put_stored(struct spw_pool *pool,
                                                 struct spw_packet *const *buffers, size_t n)
{
    struct pool_cache *cache = own_cache(pool);

    if (!cache || n >= POOL_BATCH) {
        pool_store(pool, buffers, n);
        return;
    }
    /* Whole batches go to the store, so that a thread that only frees makes few trips. */
    memcpy(&cache->buffers[cache->count], buffers, n * sizeof(*buffers));
    cache->count += n;
    if (cache->count <= cache->limit)
        return;
    cache->count -= POOL_BATCH;
    push(pool, &cache->buffers[cache->count], POOL_BATCH);
}

bool pool_take_slow(struct spw_pool *pool, struct spw_packet **buffers, size_t n)
{
    return pool_is_foreign(pool) ? foreign_get(pool, buffers, n, !pool->foreign.skips_rx_tailroom)
                                 : get_stored(pool, buffers, n);
}

bool pool_get_slow(struct spw_pool *pool, struct spw_packet **buffers, size_t n)
{
    return pool_is_foreign(pool) ? foreign_get(pool, buffers, n, true)
                                 : get_stored(pool, buffers, n);
}

void pool_put_slow(struct spw_pool *pool, struct spw_packet *const *buffers, size_t n)
{
    if (!pool_is_foreign(pool))
        put_stored(pool, buffers, n);
    else if (n)
        pool->foreign.put(pool->foreign.arg, buffers, (unsigned)n);
}
