/* SPDX-License-Identifier: BSD-3-Clause */
/* Making pools, counting where their buffers are, and destroying them. */
#include "pool.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lasting.h"
#include "base/log.h"
#include "base/sanitizer.h"
#include "host/memory.h"
#include "host/pages.h"
#include "sched/control.h"

enum { DEFAULT_PACKETS = 8192 };
#define QUIET_NS (10 * NS_PER_SECOND)

/* Nothing waits for a stalled worker under a lock. */
enum patience { WAIT_FOR_WORKERS, GIVE_UP_IF_STALLED };

struct spw_pool *pools[MAX_REGIONS];
struct lock pools_lock;
static struct lost_buffers lost;
static uint32_t next_serial;

/*
 * A poller may still ask a closed port's own pool for a packet, and a pool of zeros gives none.
 * These have no buffers either, but a worker that was late may yet read their links.
 */
static struct spw_pool *husks;

/* The caches together hold at most a quarter of a pool. */
static uint32_t cached_at_most(uint64_t packets)
{
    return (uint32_t)min_u64(packets / 4, (uint64_t)spw_worker_count() * POOL_CACHE_MAX);
}

/* A pool that is too small to give every worker a batch may do with no caches. */
uint32_t pool_cached_at_least(uint64_t packets)
{
    const uint32_t each = spw_worker_count() ? cached_at_most(packets) / spw_worker_count() : 0;

    return each < POOL_BATCH ? 0 : each * spw_worker_count();
}

void pool_limit_caches(struct spw_pool *pool, uint64_t buffers)
{
    const uint32_t excess = pool->for_caches - (uint32_t)min_u64(pool->for_caches, buffers);
    uint32_t left = pool->left_for_caches;

    pool->for_caches -= excess;
    while (!atomic_compare_exchange_weak(&pool->left_for_caches, &left,
                                         left - min_u32(left, excess))) {
    }
}

static void publish(size_t id, struct spw_pool *pool)
{
    lock_take(&pools_lock);
    __atomic_store_n(&pools[id], pool, __ATOMIC_RELEASE);
    lock_release(&pools_lock);
}

/* An odd number of cache lines, so that the headers of a burst fall in different cache sets. */
static uint32_t stride_for(uint32_t data_room, uint32_t user_room)
{
    size_t buffer = round_up(SPW_HEADROOM + data_room, CACHE_LINE) + user_room;
    size_t batch_list = POOL_BATCH * sizeof(void *);
    size_t size = sizeof(struct spw_packet) + (buffer < batch_list ? batch_list : buffer);

    return (uint32_t)(round_up(size, CACHE_LINE) | CACHE_LINE);
}

static void fill(struct spw_pool *pool)
{
    struct spw_packet *batch[POOL_BATCH];
    size_t count = 0;

    for (size_t i = pool->packets; i--;) {
        struct spw_packet *packet = pool_buffer(pool, i);

        *packet = pool->fresh;
        if (SPW_CHECKED)
            poison(packet, pool->stride);
        batch[count++] = packet;
        if (count == POOL_BATCH || i == 0) {
            pool_store(pool, batch, count);
            count = 0;
        }
    }
}

static void free_buffers(struct spw_pool *pool)
{
    lost.abandoned += pool->abandoned;
    if (pools[pool->region.id] == pool)
        publish(pool->region.id, NULL);
    if (SPW_CHECKED && pool->region.memory && !pool_is_foreign(pool))
        unpoison(pool->region.memory, pool->region.size);
    if (region_remove(&pool->region) && !pool_is_foreign(pool))
        memory_free(pool->region.memory);
    free((void *)pool->states);
}

static void free_husk(struct spw_pool *pool)
{
    free((void *)pool->links);
    lasting_retire(pool);
}

static void discard(struct spw_pool *pool)
{
    free_buffers(pool);
    free_husk(pool);
}

static int read_config(struct spw_pool_config *config, const struct spw_pool_config *given)
{
    int err = sized_in(config, sizeof(*config), given, "spw_pool_config");

    if (err)
        return err;
    config->packets = config->packets ? config->packets : DEFAULT_PACKETS;
    config->data_room = config->data_room ? config->data_room : POOL_DEFAULT_ROOM;
    if (config->packets > POOL_MAX_PACKETS)
        return fail(EINVAL, "a pool of %u packets is too large; ask for at most %d",
                    config->packets, POOL_MAX_PACKETS);
    if (config->data_room > POOL_MAX_ROOM)
        return fail(EINVAL, "a data room of %u bytes is too large; ask for at most %d, and chain",
                    config->data_room, POOL_MAX_ROOM);
    if (config->user_room > POOL_MAX_USER_ROOM)
        return fail(EINVAL, "a user room of %u bytes is too large; ask for at most %d",
                    config->user_room, POOL_MAX_USER_ROOM);
    if (config->reserved2)
        return fail(EINVAL, "spw_pool_config's reserved2 field is set; leave it 0");
    const int node = config_node(config->numa_node);
    if (node < 0)
        return node;
    config->numa_node = SPW_NODE(node);
    return 0;
}

struct spw_pool *pool_describe(uint32_t packets, uint32_t headroom, uint32_t data_room)
{
    struct spw_pool *pool =
        lasting_alloc(sizeof(*pool) + spw_worker_count() * sizeof(struct pool_cache));

    if (!pool)
        return NULL;
    pool->packets = packets;
    pool->data_room = data_room;
    pool->fresh = (struct spw_packet){
        .offset_ = (int64_t)sizeof(struct spw_packet) + headroom,
        .port_ = SPW_NO_PORT,
        .buffer_size_ = (uint16_t)(headroom + data_room),
    };
    return pool;
}

static void lay_out(struct spw_pool *pool, uint32_t user_room)
{
    pool->user_offset = (uint32_t)round_up(PACKET_DATA_OFFSET + pool->data_room, CACHE_LINE);
    pool->user_room = user_room;
    pool->stride = stride_for(pool->data_room, user_room);
    pool->per_stride = UINT64_MAX / pool->stride + 1;
    pool->region.size = (size_t)pool->packets * pool->stride;
    pool->for_caches = pool->left_for_caches = cached_at_most(pool->packets);
}

int pool_add(struct spw_pool *pool, const char *name)
{
    const int err = region_add(&pool->region);

    if (err) {
        discard(pool);
        return err;
    }
    pool->serial = next_serial++;
    if (name)
        snprintf(pool->name, sizeof(pool->name), "%s", name);
    else
        snprintf(pool->name, sizeof(pool->name), "pool %u", pool->serial);
    pool->fresh.pool_ = pool->region.id;
    if (!pool_is_foreign(pool))
        fill(pool);
    publish(pool->region.id, pool);
    return 0;
}

int pool_create(struct spw_pool **result, const struct spw_pool_config *given)
{
    struct spw_pool_config config;
    void *memory = NULL;

    int err = read_config(&config, given);
    if (err)
        return err;
    struct spw_pool *pool = pool_describe(config.packets, SPW_HEADROOM, config.data_room);
    if (!pool)
        return fail_no_memory();

    lay_out(pool, config.user_room);
    pool->links = calloc(pool->packets, sizeof(*pool->links));
    pool->states = SPW_CHECKED ? calloc(pool->packets, sizeof(*pool->states)) : NULL;
    err = pool->links && (pool->states || !SPW_CHECKED)
              ? memory_alloc(&memory, pool->region.size, (int)config.numa_node - 1)
              : fail_no_memory();
    pool->region.memory = memory;
    if (err)
        discard(pool);
    else if (!(err = pool_add(pool, config.name)))
        *result = pool;
    return err;
}

int spw_pool_create(struct spw_pool **result, const struct spw_pool_config *config)
{
    SETUP_LOCK_OR_RETURN();
    return pool_create(result, config);
}

struct census {
    const struct spw_pool *pool;
    struct spw_pool_stats stats;
};

static int count_on_worker(struct worker *worker, void *arg)
{
    struct census *census = arg;

    census->stats.cached += (uint32_t)census->pool->caches[worker->index].count;
    device_hooks->count_held(worker, census->pool, &census->stats);
    return 0;
}

void pool_finish_census(const struct spw_pool *pool, int64_t stored, struct spw_pool_stats *stats)
{
    stats->in_rx += pool->abandoned;
    stats->available = stored < 0 ? 0 : (uint32_t)stored;
    uint32_t found = stats->available + stats->cached + stats->in_rx + stats->in_tx;
    stats->packets = pool->packets;
    stats->in_app = found < pool->packets ? pool->packets - found : 0;
    stats->empty_events = atomic_load(&pool->empty_events);
}

/* Returns whether each did it. */
static bool ask_workers(worker_job_fn *fn, void *arg, enum patience patience)
{
    bool all = true;

    for (unsigned i = 0; i < spw_worker_count(); i++)
        all &= patience == WAIT_FOR_WORKERS ? !worker_call(worker_get(i), fn, arg, __func__)
                                            : worker_try_call(worker_get(i), fn, arg);
    return all;
}

/* Returns whether everything was counted. */
static bool take_census(const struct spw_pool *pool, enum patience patience,
                        struct spw_pool_stats *stats)
{
    struct census census = {.pool = pool};
    bool whole = ask_workers(count_on_worker, &census, patience);

    whole &= device_hooks->count_held(NULL, pool, &census.stats);
    pool_finish_census(pool, atomic_load(&pool->stored), &census.stats);
    *stats = census.stats;
    return whole;
}

static int give_up_cache(struct worker *worker, void *pool)
{
    pool_give_up_cache(pool, worker);
    return 0;
}

/*
 * Whether every buffer is back. A census counts twice what moves meanwhile, so it serves only for a
 * foreign pool, of which nothing else is known.
 */
static bool is_unused(struct spw_pool *pool, enum patience patience)
{
    struct spw_pool_stats stats;

    if (pool_is_foreign(pool))
        return take_census(pool, patience, &stats) && stats.in_rx + stats.in_tx == pool->abandoned;
    ask_workers(give_up_cache, pool, patience);
    return pool->stored + pool->abandoned == pool->packets;
}

int spw_pool_stats(struct spw_pool *pool, struct spw_pool_stats *stats)
{
    MAY_BLOCK_OR_RETURN();
    struct spw_pool_stats ours;

    take_census(pool, WAIT_FOR_WORKERS, &ours);
    return sized_out(stats, &ours, sizeof(ours), "spw_pool_stats");
}

static bool has_user(const struct spw_pool *pool)
{
    const char *name;

    return device_hooks->find_user(pool, &name) >= 0;
}

int spw_pool_destroy(struct spw_pool *pool)
{
    struct spw_pool_stats stats = {0};
    const char *name;
    int err = may_block(__func__);

    if (err || !pool || !pool->packets)
        return err;
    const bool is_whole = is_unused(pool, WAIT_FOR_WORKERS);

    if (!is_whole)
        take_census(pool, WAIT_FOR_WORKERS, &stats);
    SETUP_LOCK_OR_RETURN();
    const int user = device_hooks->find_user(pool, &name);

    if (user >= 0)
        return fail(EBUSY, "%s is in use by port %d (%s); close that port first", pool->name, user,
                    name);
    if (!is_whole && pool_is_foreign(pool))
        return fail(EBUSY, "%s has %u packets in transmit queues; let them be sent first",
                    pool->name, stats.in_tx);
    if (!is_whole)
        return fail(EBUSY,
                    "%s has %u packets in the app's hands and %u in transmit queues; free them, or "
                    "let them be sent, first",
                    pool->name, stats.in_app, stats.in_tx);
    discard(pool);
    return 0;
}

/* Packets may still borrow from a buffer that was abandoned, so such a pool stays to the end. */
static void discard_if_unused(struct spw_pool *pool)
{
    if (pool->abandoned || has_user(pool) || !is_unused(pool, GIVE_UP_IF_STALLED) ||
        !pool_take_all(pool))
        return;
    free_buffers(pool);
    if (ask_workers(worker_pass, NULL, GIVE_UP_IF_STALLED)) {
        free_husk(pool);
        return;
    }
    pool->packets = 0;
    pool->stored = 0;
    pool->next_husk = husks;
    husks = pool;
}

void pool_orphan(struct spw_pool *pool)
{
    pool->orphan = true;
    discard_if_unused(pool);
}

static void warn_of_exhaustion(struct spw_pool *pool)
{
    struct spw_pool_stats stats;

    pool->empty_reported = atomic_load(&pool->empty_events);
    if (!take_census(pool, GIVE_UP_IF_STALLED, &stats)) {
        log_warning("%s ran out of buffers while a worker was not turning; look for a poller or "
                    "timer that blocks",
                    pool->name);
        return;
    }
    log_warning(
        "%s ran out of buffers: of its %u, %u are in the app's hands, %u in transmit queues "
        "and %u in receive queues; free what the app has done with, or make the pool larger",
        pool->name, stats.packets, stats.in_app, stats.in_tx, stats.in_rx);
}

/* The worker may have woken since, and then it is the one that runs this. */
static int give_up_caches_if_parked(struct worker *worker, void *unused)
{
    (void)unused;
    for (size_t id = 0; !this_worker && id < MAX_REGIONS; id++)
        if (pools[id] && pools[id]->caches[worker->index].limit)
            pool_give_up_cache(pools[id], worker);
    return 0;
}

void pools_tend(void)
{
    uint64_t now = now_ns();

    if (!lock_try(&setup_lock, 1))
        return;
    for (unsigned i = 0; i < spw_worker_count(); i++)
        if (!worker_get(i)->running && atomic_exchange(&worker_get(i)->has_ended, false))
            worker_try_call(worker_get(i), give_up_caches_if_parked, NULL);
    for (size_t id = 0; id < MAX_REGIONS; id++) {
        struct spw_pool *pool = pools[id];

        if (!pool || now < pool->quiet_until_ns)
            continue;
        if (pool->orphan && !has_user(pool)) {
            pool->quiet_until_ns = now + NS_PER_SECOND;
            discard_if_unused(pool);
        } else if (!pool->quiet && atomic_load(&pool->empty_events) != pool->empty_reported) {
            pool->quiet_until_ns = now + QUIET_NS;
            warn_of_exhaustion(pool);
        }
    }
    lock_release(&setup_lock);
}

struct lost_buffers pools_finish(void)
{
    for (size_t id = 0; id < MAX_REGIONS; id++) {
        if (!pools[id])
            continue;
        struct spw_pool_stats stats;
        take_census(pools[id], WAIT_FOR_WORKERS, &stats);
        uint32_t out = stats.in_rx - pools[id]->abandoned + stats.in_tx +
                       (pool_is_foreign(pools[id]) ? 0 : stats.in_app);
        if (out)
            log_warning("%u buffers of %s leaked; the app must send or free every packet that it "
                        "receives or allocates",
                        out, pools[id]->name);
        lost.leaked += out;
        discard(pools[id]);
    }
    for (struct spw_pool *next; husks; husks = next) {
        next = husks->next_husk;
        free_husk(husks);
    }
    const struct lost_buffers total = lost;
    lost = (struct lost_buffers){0};
    next_serial = 0;
    return total;
}
