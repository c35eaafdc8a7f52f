/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A pool's insides, and the calls with which drivers move raw buffers in and out of it.
 * A raw buffer's first 32 bytes are stale: whoever hands it to the app writes them.
 */
#ifndef CORE_MEM_POOL_H
#define CORE_MEM_POOL_H

#include <spinwire/foreign.h>
#include <spinwire/packet.h>
#include <spinwire/pool.h>

#include "region.h"
#include "sched/worker.h"

enum {
    POOL_BATCH = 64,      /* buffers that move between a cache and the store in one step */
    POOL_CACHE_MAX = 512, /* buffers that a worker keeps */
    POOL_DEFAULT_ROOM = 2048,
    POOL_MAX_ROOM = 65280,
    POOL_MAX_USER_ROOM = 65536,
    POOL_MAX_PACKETS = 1 << 28,
    PACKET_DATA_OFFSET = sizeof(struct spw_packet) + SPW_HEADROOM,
};

/* Flags that make freeing more than putting the buffer back. */
#define PACKET_NOT_PLAIN (SPW_CHAINED_ | SPW_SHARED_ | SPW_EXTERNAL_)

struct pool_cache {
    _Alignas(CACHE_LINE) size_t count;
    size_t limit; /* 0 until the worker has used the pool, and if there was no share left for it */
    struct spw_packet *buffers[POOL_CACHE_MAX + POOL_BATCH];
};

/* Where a foreign pool's buffers come from. All zeros in any other. */
struct allocator {
    bool (*get)(void *arg, struct spw_packet **buffers, unsigned n);
    void (*put)(void *arg, struct spw_packet *const *buffers, unsigned n);
    void *arg;
    bool skips_rx_tailroom;
};

struct spw_pool {
    struct spw_packet fresh; /* the first half of a packet that has just been allocated */
    uint32_t packets;
    uint32_t data_room;
    uint32_t stride;
    uint64_t per_stride; /* 2^64 / stride, rounded up, to divide by multiplying */
    struct spw_region region;
    atomic_uchar *states;    /* by buffer, in the checked build */
    _Atomic uint32_t *links; /* by buffer: the batch below it in the store */
    char name[48];
    uint32_t user_offset, user_room; /* the app's bytes come after the data room */
    struct allocator foreign;

    /* The control side's. */
    uint32_t serial;            /* its id in reports, which no later pool gets */
    bool orphan;                /* its port has closed; it goes once nothing uses it */
    bool quiet;                 /* running empty is part of its job */
    _Atomic uint32_t abandoned; /* buffers left with a failed card */
    uint64_t empty_reported, quiet_until_ns;
    struct spw_pool *next_husk;

    /* The store: a stack of batches. A count of changes above, the top batch's number below. */
    _Alignas(CACHE_LINE) _Atomic uint64_t top;
    _Atomic int64_t stored;
    _Atomic uint64_t empty_events;
    _Atomic uint32_t for_caches, left_for_caches; /* buffers that they may hold between them */

    struct pool_cache caches[]; /* by worker */
};

/* By their regions' ids. Whoever walks it holds the set-up lock, or the shorter one here. */
extern struct spw_pool *pools[MAX_REGIONS];
extern struct lock pools_lock;

/* Such a pool has no stride, store or caches, and its own headroom. */
static inline bool pool_is_foreign(const struct spw_pool *pool)
{
    return pool->foreign.get;
}

/* Where a driver puts a frame in a raw buffer. */
static inline uint8_t *pool_data(const struct spw_pool *pool, struct spw_packet *buffer)
{
    return (uint8_t *)buffer + pool->fresh.offset_;
}

/* Buffers are numbered from 0, in the order of their addresses. */
static inline struct spw_packet *pool_buffer(const struct spw_pool *pool, size_t number)
{
    return (struct spw_packet *)(pool->region.memory + number * pool->stride);
}

/* That of the buffer which holds this address. */
static inline uint32_t pool_number(const struct spw_pool *pool, uintptr_t address)
{
    return (uint32_t)((__uint128_t)(address - (uintptr_t)pool->region.memory) * pool->per_stride >>
                      64);
}

/* The buffer of a packet's data. The byte before is in it, even if all the data was trimmed off. */
static inline struct spw_packet *pool_lender(const struct spw_pool *pool, const uint8_t *data)
{
    return pool_buffer(pool, pool_number(pool, (uintptr_t)data - 1));
}

/* From pool_store.c: the slow halves of the three calls below. */
bool pool_take_slow(struct spw_pool *pool, struct spw_packet **buffers, size_t n);
bool pool_get_slow(struct spw_pool *pool, struct spw_packet **buffers, size_t n);
void pool_put_slow(struct spw_pool *pool, struct spw_packet *const *buffers, size_t n);
void pool_store(struct spw_pool *pool, struct spw_packet *const *buffers, size_t n);

/* From foreign.c: the first two of those, for a foreign pool. */
bool foreign_get(struct spw_pool *pool, struct spw_packet **buffers, size_t n, bool sets_size);

/* On that worker, or in its stead. It takes a new share when it next uses the pool. */
void pool_give_up_cache(struct spw_pool *pool, const struct worker *worker);

/* Empties the store for good, but only if every buffer is in it. */
bool pool_take_all(struct spw_pool *pool);

/* The checked build follows each buffer, and stops at one that is free, being sent, or no buffer.
 */
void pool_check_packet(const struct spw_packet *packet);
void pool_check_get(struct spw_packet *const *buffers, size_t n);
void pool_check_sending(struct spw_packet *const *packets, size_t n, bool sending);
void pool_check_put(struct spw_packet *const *buffers, size_t n);

/*
 * For AddressSanitizer it also poisons a buffer while that is free, and a packet's tailroom while
 * the app has the packet. These two are for when packets go to the app, and to a driver.
 */
void packets_poison_tailroom(struct spw_packet *const *packets, size_t n);
void packets_unpoison_tailroom(struct spw_packet *const *packets, size_t n);

/*
 * Takes n raw buffers to receive into and returns the list of them, or takes none and returns NULL.
 * The list is in `room`, or else in the worker's cache, where it lasts until the pool's next use.
 */
static inline struct spw_packet *const *pool_take(struct spw_pool *pool, struct spw_packet **room,
                                                  size_t n)
{
    const struct worker *worker = this_worker;
    struct pool_cache *cache = likely(worker) ? &pool->caches[worker->index] : NULL;
    struct spw_packet *const *list = room;

    if (likely(cache && cache->count >= n)) {
        cache->count -= n;
        list = &cache->buffers[cache->count];
    } else if (!pool_take_slow(pool, room, n)) {
        return NULL;
    }
    if (SPW_CHECKED)
        pool_check_get(list, n);
    return list;
}

/* Takes n raw buffers, or none. */
static inline bool pool_get(struct spw_pool *pool, struct spw_packet **buffers, size_t n)
{
    const struct worker *worker = this_worker;
    struct pool_cache *cache = likely(worker) ? &pool->caches[worker->index] : NULL;

    if (likely(cache && cache->count >= n)) {
        cache->count -= n;
        memcpy(buffers, &cache->buffers[cache->count], n * sizeof(*buffers));
    } else if (!pool_get_slow(pool, buffers, n)) {
        return false;
    }
    if (SPW_CHECKED)
        pool_check_get(buffers, n);
    return true;
}

/* Gives back buffers of this pool that nothing else refers to. It cannot fail. */
static inline void pool_put(struct spw_pool *pool, struct spw_packet *const *buffers, size_t n)
{
    const struct worker *worker = this_worker;
    struct pool_cache *cache = likely(worker) ? &pool->caches[worker->index] : NULL;

    if (SPW_CHECKED)
        pool_check_put(buffers, n);
    if (likely(cache && cache->count + n <= cache->limit)) {
        struct spw_packet **end = &cache->buffers[cache->count];

        cache->count += n;
        memcpy(end, buffers, n * sizeof(*buffers));
    } else {
        pool_put_slow(pool, buffers, n);
    }
}

/* Fills in the rest, once the store, the caches and the queues have been counted. Any thread. */
void pool_finish_census(const struct spw_pool *pool, int64_t stored, struct spw_pool_stats *stats);

/* Warns of pools that ran empty, and destroys orphans. It takes the set-up lock if that is free. */
void pools_tend(void);

/* The rest is under the set-up lock. */

int pool_create(struct spw_pool **pool, const struct spw_pool_config *config);

/* Its two halves. The first may give NULL; the second needs the memory, and frees all if it fails.
 */
struct spw_pool *pool_describe(uint32_t packets, uint32_t headroom, uint32_t data_room);
int pool_add(struct spw_pool *pool, const char *name);

/* The least that a pool of this size must spare for the workers' caches; and a limit on them. */
uint32_t pool_cached_at_least(uint64_t packets);
void pool_limit_caches(struct spw_pool *pool, uint64_t buffers);

/* Lets go of a port's own pool, now or when no port uses it and its last packet is back. */
void pool_orphan(struct spw_pool *pool);

/* Buffers that never came back, since spw_init(). */
struct lost_buffers {
    uint64_t leaked;    /* by the app */
    uint64_t abandoned; /* to a failed card, which may still write to them */
};

/* Destroys every pool. */
struct lost_buffers pools_finish(void);

#endif
