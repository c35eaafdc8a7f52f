/* SPDX-License-Identifier: BSD-3-Clause */
/* Each mempool as a foreign pool. It is made when first met, and goes when the mempool does. */
#include <pthread.h>

#include "vector.h"

enum { MAX_POOLS = 96, PUT_CHUNK = 128, POINTER_ROOM = 64 };

struct known_pool no_pool = {.obstacle = "the driver has too many mempools; use fewer"};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_pool pools[MAX_POOLS];

_Thread_local bool is_forgetting __attribute__((tls_model("initial-exec")));
_Thread_local uint32_t mbufs_lacked __attribute__((tls_model("initial-exec")));

void packets_forget(struct spw_packet *const *packets, unsigned n)
{
    is_forgetting = true;
    spw_packet_free_bulk(packets, n);
    is_forgetting = false;
}

/* Copies pointers, and adds to each. The two arrays may be one. */
static __rte_always_inline void shift(void *to, const void *from, size_t n, uintptr_t offset)
{
    typedef uintptr_t __attribute__((vector_size(32), aligned(8), may_alias)) four;
    typedef uintptr_t __attribute__((may_alias)) single;
    size_t i = 0;

    for (; i != n / 16 * 16; i += 16)
        for (size_t j = i; j < i + 16; j += 4)
            *(four *)((single *)to + j) = *(const four *)((const single *)from + j) + offset;
    for (; i < n; i++)
        ((single *)to)[i] = ((const single *)from)[i] + offset;
}

/* Going straight to it saves a copy of the pointers. NULL if there is none, or DPDK must count. */
static inline struct rte_mempool_cache *cache_of(struct rte_mempool *mempool)
{
#if defined(RTE_LIBRTE_MEMPOOL_DEBUG) || defined(RTE_LIBRTE_MEMPOOL_STATS)
    (void)mempool;
    return NULL;
#else
    return rte_mempool_default_cache(mempool, rte_lcore_id());
#endif
}

static __rte_noinline bool get_slowly(struct rte_mempool *mempool, struct spw_packet **buffers,
                                      unsigned n, size_t offset)
{
    if (rte_mempool_get_bulk(mempool, (void **)buffers, n)) {
        mbufs_lacked += n;
        return false;
    }
    shift(buffers, buffers, n, offset);
    return true;
}

static __rte_always_inline bool get(void *arg, struct spw_packet **buffers, unsigned n)
{
    const struct known_pool *known = arg;
    struct rte_mempool *mempool = atomic_load_explicit(&known->mempool, memory_order_relaxed);
    struct rte_mempool_cache *cache = likely(mempool) ? cache_of(mempool) : NULL;

    if (unlikely(!cache || cache->len < n))
        return mempool && get_slowly(mempool, buffers, n, known->packet_offset);
    cache->len -= n;
    shift(buffers, &cache->objs[cache->len], n, known->packet_offset);
    return true;
}

static __rte_noinline void put_slowly(struct rte_mempool *mempool,
                                      struct spw_packet *const *buffers, unsigned n, size_t offset)
{
    void *mbufs[PUT_CHUNK];

    for (unsigned count; n; n -= count, buffers += count) {
        count = RTE_MIN(n, (unsigned)PUT_CHUNK);
        shift(mbufs, buffers, count, -offset);
        rte_mempool_put_bulk(mempool, mbufs, count);
    }
}

static __rte_always_inline void put(void *arg, struct spw_packet *const *buffers, unsigned n)
{
    const struct known_pool *known = arg;
    struct rte_mempool *mempool = atomic_load_explicit(&known->mempool, memory_order_relaxed);
    const size_t offset = known->packet_offset;

    if (unlikely(is_forgetting || !mempool))
        return;
    if (unlikely(atomic_load_explicit(&known->has_chains, memory_order_relaxed))) {
        for (size_t i = 0; i < n; i++) {
            mbuf_of(buffers[i], offset)->next = NULL;
            mbuf_of(buffers[i], offset)->nb_segs = 1;
        }
    }
    struct rte_mempool_cache *cache = cache_of(mempool);

    if (unlikely(!cache || cache->len + n > cache->flushthresh)) {
        put_slowly(mempool, buffers, n, offset);
        return;
    }
    cache->len += n;
    shift(&cache->objs[cache->len - n], buffers, n, -offset);
}

VECTOR static bool get_quickly(void *arg, struct spw_packet **buffers, unsigned n)
{
    return get(arg, buffers, n);
}

VECTOR static void put_quickly(void *arg, struct spw_packet *const *buffers, unsigned n)
{
    put(arg, buffers, n);
}

struct span {
    uintptr_t start, end;
};

static void widen(struct rte_mempool *mempool, void *arg, struct rte_mempool_memhdr *chunk,
                  unsigned index)
{
    struct span *span = arg;

    (void)mempool;
    span->start = index ? RTE_MIN(span->start, (uintptr_t)chunk->addr) : (uintptr_t)chunk->addr;
    span->end = RTE_MAX(span->end, (uintptr_t)chunk->addr + chunk->len);
}

/* A ring for one producer or consumer is asked for by a flag, or by its name. */
static bool is_for_any_thread(const struct rte_mempool *mempool)
{
    const char *kind = rte_mempool_get_ops(mempool->ops_index)->name;

    return !(mempool->flags & (RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET)) &&
           !strstr(kind, "ring_sp_") && strcmp(kind, "ring_mp_sc") != 0;
}

/* Returns NULL, or why not. */
static const char *make_foreign(struct known_pool *known, struct rte_mempool *mempool)
{
    const uint32_t buffer = (uint32_t)sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(mempool);
    const uint32_t room = rte_pktmbuf_data_room_size(mempool), align = sizeof(struct spw_packet);
    struct span span = {0};

    known->packet_offset = RTE_ALIGN_CEIL(buffer, align);
    known->packet_end = (uint16_t)(known->packet_offset + align - buffer);
    known->is_for_any_thread = is_for_any_thread(mempool);
    if (rte_pktmbuf_priv_flags(mempool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF)
        return "its buffers are external; use rte_pktmbuf_pool_create()";
    if (!known->is_for_any_thread)
        return "only one thread may use it; make it with ring_mp_mc, which is DPDK's default";
    if (mempool->flags & RTE_MEMPOOL_F_NO_CACHE_ALIGN)
        return "its mbufs are not aligned; leave out RTE_MEMPOOL_F_NO_CACHE_ALIGN";
    if (known->packet_end > RTE_PKTMBUF_HEADROOM || room <= RTE_PKTMBUF_HEADROOM)
        return "its mbufs have too little room; give them 128 bytes of headroom, and data room";
    rte_mempool_mem_iter(mempool, widen, &span);
    if (memory_has_gap(span.start, span.end))
        return "its memory is in pieces with gaps between; give each queue a smaller mempool";

    const struct spw_foreign_config config = {
        .size = sizeof(config),
        .name = mempool->name,
        .memory = (void *)span.start,
        .memory_size = span.end - span.start,
        .packets = mempool->size,
        .headroom = (uint32_t)(RTE_PKTMBUF_HEADROOM - known->packet_end),
        .data_room = room - RTE_PKTMBUF_HEADROOM,
        .skip_rx_tailroom = true,
        .get = vector_is_usable() ? get_quickly : get,
        .put = vector_is_usable() ? put_quickly : put,
        .arg = known,
    };
    if (spw_pool_create_foreign(&known->pool, &config))
        return spw_error();
    known->blank = spw_pool_blank(known->pool);
    spw_packet_adopt(&known->model, known->blank,
                     (void *)((uintptr_t)&known->model + buffer - known->packet_offset), 0);
    known->usual[0] = known->packet_end;
    known->usual[1] = known->usual[2] = 1;
    return NULL;
}

static struct known_pool *find_pool(const struct rte_mempool *mempool)
{
    for (struct known_pool *known = pools; known < pools + MAX_POOLS; known++)
        if (known->mempool == mempool && (mempool || !known->pool))
            return known;
    return NULL;
}

struct known_pool *pool_know(struct rte_mempool *mempool)
{
    struct known_pool *known = find_pool(mempool);

    if (known)
        return known;
    pthread_mutex_lock(&pools_lock);
    if (!(known = find_pool(mempool)) && (known = find_pool(NULL))) {
        const char *obstacle = make_foreign(known, mempool);

        snprintf(known->obstacle, sizeof(known->obstacle), "%s", obstacle ? obstacle : "");
        known->has_chains = false;
        known->mempool = mempool;
    }
    pthread_mutex_unlock(&pools_lock);
    return known ? known : &no_pool;
}

/* If a queue still has some of its mbufs, the pool stays, and those go nowhere. */
static void forget_pool(struct known_pool *known)
{
    if (!known->pool || !spw_pool_destroy(known->pool))
        known->pool = NULL;
    else
        QUEUE_LOG(ERR, "a mempool was freed too soon: %s", spw_error());
    known->mempool = NULL;
}

struct spw_pool *pool_of_pointers(struct port_pools *port)
{
    struct spw_pool *pool = port->pointers;

    if (likely(pool))
        return pool;
    const struct spw_pool_config config = {.size = sizeof(config),
                                           .name = "the pool for shared mbufs",
                                           .packets = port->pointer_count,
                                           .data_room = POINTER_ROOM};

    pthread_mutex_lock(&pools_lock);
    if (!port->has_tried && spw_pool_create(&pool, &config))
        QUEUE_LOG(WARNING, "shared mbufs will be copied: %s", spw_error());
    else if (!port->has_tried)
        port->pointers = pool;
    port->has_tried = true;
    pthread_mutex_unlock(&pools_lock);
    return port->pointers;
}

static void on_mempool_event(enum rte_mempool_event event, struct rte_mempool *mempool,
                             void *unused)
{
    (void)unused;
    pthread_mutex_lock(&pools_lock);
    struct known_pool *known = event == RTE_MEMPOOL_EVENT_DESTROY ? find_pool(mempool) : NULL;

    if (known)
        forget_pool(known);
    pthread_mutex_unlock(&pools_lock);
}

int mempools_follow(void)
{
    return rte_mempool_event_callback_register(on_mempool_event, NULL);
}

void mempools_finish(void)
{
    rte_mempool_event_callback_unregister(on_mempool_event, NULL);
    for (struct known_pool *known = pools; known < pools + MAX_POOLS; known++) {
        forget_pool(known);
        known->pool = NULL;
    }
}
