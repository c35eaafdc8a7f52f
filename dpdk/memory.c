/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Giving DPDK's memory to the cards: each mempool as a foreign pool, and as regions whatever else
 * is sent from. Both are made when first met, and go when DPDK says that their memory does.
 */
#include <pthread.h>

#include <rte_memory.h>
#include <rte_rwlock.h>

#include "datapath.h"

enum { MAX_POOLS = 96, MAX_RANGES = 96, PUT_CHUNK = 128, POINTER_ROOM = 64 };

/* DPDK's heap is pinned in windows of this size, which overlap by the longest segment. */
#define WINDOW ((uintptr_t)256 << 20)
#define EVENT_NAME "net_spinwire"

struct range {
    uintptr_t start, end;      /* both 0 once its memory has gone */
    struct spw_region *region; /* NULL if it could not be registered */
};

struct known_pool no_pool = {.obstacle = "the driver has too many mempools; use fewer"};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_pool pools[MAX_POOLS];

/* The first lock is held over registering. The second, which bursts share, is never held long. */
static pthread_mutex_t changing_ranges = PTHREAD_MUTEX_INITIALIZER;
static rte_rwlock_t ranges_lock = RTE_RWLOCK_INITIALIZER;
static struct range ranges[MAX_RANGES];
static atomic_uint losses; /* of memory */

static _Thread_local bool is_forgetting __attribute__((tls_model("initial-exec")));

void packets_forget(struct spw_packet *const *packets, unsigned n)
{
    is_forgetting = true;
    spw_packet_free_bulk(packets, n);
    is_forgetting = false;
}

/* Mempools. */

/* Copies pointers, and adds to each. The two arrays may be one. */
static inline void shift(void *to, const void *from, size_t n, uintptr_t offset)
{
    typedef uintptr_t __attribute__((vector_size(16), aligned(8), may_alias)) pair;
    typedef uintptr_t __attribute__((may_alias)) single;
    size_t i = 0;

    for (; i + 8 <= n; i += 8)
        for (size_t j = 0; j < 8; j += 2)
            *(pair *)((single *)to + i + j) =
                *(const pair *)((const single *)from + i + j) + offset;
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
    if (rte_mempool_get_bulk(mempool, (void **)buffers, n))
        return false;
    shift(buffers, buffers, n, offset);
    return true;
}

static bool get(void *arg, struct spw_packet **buffers, unsigned n)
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

static void put(void *arg, struct spw_packet *const *buffers, unsigned n)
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

static void widen(struct rte_mempool *mempool, void *arg, struct rte_mempool_memhdr *chunk,
                  unsigned index)
{
    struct range *span = arg;

    (void)mempool;
    span->start = index ? RTE_MIN(span->start, (uintptr_t)chunk->addr) : (uintptr_t)chunk->addr;
    span->end = RTE_MAX(span->end, (uintptr_t)chunk->addr + chunk->len);
}

/* Returns NULL, or why not. */
static const char *make_foreign(struct known_pool *known, struct rte_mempool *mempool)
{
    const uint32_t buffer = (uint32_t)sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(mempool);
    const uint32_t room = rte_pktmbuf_data_room_size(mempool), align = sizeof(struct spw_packet);
    struct range span = {0};

    known->packet_offset = RTE_ALIGN_CEIL(buffer, align);
    known->packet_end = (uint16_t)(known->packet_offset + align - buffer);
    if (rte_pktmbuf_priv_flags(mempool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF)
        return "its buffers are external; use rte_pktmbuf_pool_create()";
    if (mempool->flags & ONE_THREAD_FLAGS)
        return "only one thread may use it; leave out RTE_MEMPOOL_F_SP_PUT and SC_GET";
    if (mempool->flags & RTE_MEMPOOL_F_NO_CACHE_ALIGN)
        return "its mbufs are not aligned; leave out RTE_MEMPOOL_F_NO_CACHE_ALIGN";
    if (known->packet_end > RTE_PKTMBUF_HEADROOM || room <= RTE_PKTMBUF_HEADROOM)
        return "its mbufs have too little room; give them 128 bytes of headroom, and data room";
    rte_mempool_mem_iter(mempool, widen, &span);

    const struct spw_foreign_config config = {
        .size = sizeof(config),
        .name = mempool->name,
        .memory = (void *)span.start,
        .memory_size = span.end - span.start,
        .packets = mempool->size,
        .headroom = (uint32_t)(RTE_PKTMBUF_HEADROOM - known->packet_end),
        .data_room = room - RTE_PKTMBUF_HEADROOM,
        .get = get,
        .put = put,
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

/* Regions. */

static const struct range *find_range(uintptr_t start, uintptr_t end)
{
    for (const struct range *range = ranges; range < ranges + MAX_RANGES; range++)
        if (range->start <= start && end <= range->end)
            return range;
    return NULL;
}

/* With the write lock. Its region stays until a sweep finds that no packet points into it. */
static void close_range(struct range *range)
{
    range->start = range->end = 0;
}

static void sweep(void)
{
    for (struct range *range = ranges; range < ranges + MAX_RANGES; range++) {
        rte_rwlock_read_lock(&ranges_lock);
        const bool is_closed = !range->end;

        rte_rwlock_read_unlock(&ranges_lock);
        if (is_closed && range->region && !spw_region_unregister(range->region))
            range->region = NULL;
    }
}

/*
 * It takes the place of those inside it. One that cannot be registered is listed all the same, so
 * that it is tried only once. It is void if memory has gone since the caller read `losses`.
 */
static int open_range(struct range wanted, unsigned seen_losses)
{
    struct range *place = NULL;

    sweep();
    rte_rwlock_write_lock(&ranges_lock);
    for (struct range *range = ranges; range < ranges + MAX_RANGES; range++) {
        if (wanted.start <= range->start && range->end <= wanted.end)
            close_range(range);
        if (!place && !range->end && !range->region)
            place = range;
    }
    rte_rwlock_write_unlock(&ranges_lock);
    if (!place)
        return -ENOSPC;
    const int err =
        spw_region_register(&wanted.region, (void *)wanted.start, wanted.end - wanted.start);

    if (err)
        QUEUE_LOG(WARNING, "mbufs in the memory at %p will be copied: %s", (void *)wanted.start,
                  spw_error());
    rte_rwlock_write_lock(&ranges_lock);
    *place = wanted;
    if (losses != seen_losses)
        close_range(place);
    rte_rwlock_write_unlock(&ranges_lock);
    return err;
}

static bool is_page(const struct rte_memseg_list *list, uintptr_t address)
{
    const uintptr_t offset = address - (uintptr_t)list->base_va;

    return offset < list->len && rte_fbarray_is_used((struct rte_fbarray *)&list->memseg_arr,
                                                     (unsigned)(offset / list->page_sz)) == 1;
}

/*
 * The pages of a heap around an address. Nothing tells when other memory goes, and the cards would
 * then send what it used to hold, so the app must map that itself.
 */
static struct range heap_around(uintptr_t address)
{
    const struct rte_memseg_list *list = rte_mem_virt2memseg_list((void *)address);

    if (!list || (list->external && !list->heap) || !is_page(list, address))
        return (struct range){0};
    const uintptr_t page = list->page_sz, window = RTE_ALIGN_FLOOR(address, WINDOW);
    struct range range = {.start = RTE_ALIGN_FLOOR(address, page)};

    range.end = range.start + page;
    while (range.start > window && is_page(list, range.start - page))
        range.start -= page;
    while (range.end < window + WINDOW + UINT16_MAX && is_page(list, range.end))
        range.end += page;
    return range;
}

static void release(void *segment)
{
    if (!is_forgetting)
        rte_pktmbuf_free_seg(segment);
}

/* Returns -ENOENT if the data is in no range. */
static int attach(struct spw_packet *packet, struct rte_mbuf *segment, uintptr_t data)
{
    rte_rwlock_read_lock(&ranges_lock);
    const struct range *range = find_range(data, data + segment->data_len);
    const int err = !range           ? -ENOENT
                    : !range->region ? -EFAULT
                                     : spw_packet_attach(packet, range->region, (void *)data,
                                                         segment->data_len, release, segment);

    rte_rwlock_read_unlock(&ranges_lock);
    return err;
}

bool packet_attach_segment(struct spw_packet *packet, struct rte_mbuf *segment)
{
    const uintptr_t data = rte_pktmbuf_mtod(segment, uintptr_t), end = data + segment->data_len;
    int err = attach(packet, segment, data);

    if (likely(err != -ENOENT))
        return !err;
    const unsigned seen_losses = losses;
    const struct range heap = heap_around(data);

    if (end > heap.end)
        return false;
    pthread_mutex_lock(&changing_ranges);
    if ((err = attach(packet, segment, data)) == -ENOENT && !open_range(heap, seen_losses))
        err = attach(packet, segment, data);
    pthread_mutex_unlock(&changing_ranges);
    return !err;
}

static void sweep_alone(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&changing_ranges);
    sweep();
    pthread_mutex_unlock(&changing_ranges);
}

/* It waits for nothing, as freeing an mbuf inside the library may be what frees the memory. */
static bool close_overlapping(uintptr_t start, size_t size)
{
    bool any = false;

    rte_rwlock_write_lock(&ranges_lock);
    losses++;
    for (struct range *range = ranges; range < ranges + MAX_RANGES; range++) {
        if (start < range->end && range->start < start + size) {
            close_range(range);
            any = true;
        }
    }
    rte_rwlock_write_unlock(&ranges_lock);
    return any;
}

int queues_dma_map(struct rte_vdev_device *device, void *address, uint64_t iova, size_t size)
{
    const struct range range = {.start = (uintptr_t)address, .end = (uintptr_t)address + size};

    (void)device, (void)iova;
    pthread_mutex_lock(&changing_ranges);
    const int err = open_range(range, losses);

    pthread_mutex_unlock(&changing_ranges);
    if (err)
        rte_errno = -err;
    return err ? -1 : 0;
}

int queues_dma_unmap(struct rte_vdev_device *device, void *address, uint64_t iova, size_t size)
{
    (void)device, (void)iova;
    close_overlapping((uintptr_t)address, size);
    sweep_alone(NULL);
    return 0;
}

/* What DPDK tells of its memory. */

static void on_heap_event(enum rte_mem_event event, const void *address, size_t size, void *unused)
{
    (void)unused;
    if (event == RTE_MEM_EVENT_FREE && close_overlapping((uintptr_t)address, size))
        spw_control_call(sweep_alone, NULL);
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

/* With --no-huge or --legacy-mem the heap never shrinks, and DPDK offers no events of it. */
int queues_init(void)
{
    if (!rte_mempool_event_callback_register(on_mempool_event, NULL) &&
        (!rte_mem_event_callback_register(EVENT_NAME, on_heap_event, NULL) || rte_errno == ENOTSUP))
        return 0;
    const int err = -rte_errno;

    QUEUE_LOG(ERR, "DPDK will not tell of its memory: %s", rte_strerror(-err));
    rte_mempool_event_callback_unregister(on_mempool_event, NULL);
    return err;
}

void queues_finish(void)
{
    rte_mem_event_callback_unregister(EVENT_NAME, NULL);
    rte_mempool_event_callback_unregister(on_mempool_event, NULL);
    for (struct known_pool *known = pools; known < pools + MAX_POOLS; known++) {
        forget_pool(known);
        known->pool = NULL;
    }
    close_overlapping(0, SIZE_MAX);
    pthread_mutex_lock(&changing_ranges);
    sweep();
    memset(ranges, 0, sizeof(ranges));
    pthread_mutex_unlock(&changing_ranges);
}
