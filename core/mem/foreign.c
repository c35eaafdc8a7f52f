/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Pools whose buffers are another allocator's. They have no store and give workers no cache, so
 * every request takes a pool's slow way, which ends here. Other pools pay nothing for them.
 */
#include "pool.h"

#include "base/error.h"

enum { LEAST_ROOM = 256 };

static int check(const struct spw_foreign_config *config)
{
    if (!config->get || !config->put)
        return fail(EINVAL, "a foreign pool has no get() or no put(); give it both");
    if (!config->memory || !config->memory_size || !config->packets)
        return fail(EINVAL, "a foreign pool cannot be empty; give its memory, memory_size and "
                            "packets");
    if (config->data_room < LEAST_ROOM)
        return fail(EINVAL, "a data room of %u bytes is too small; use buffers with at least %d",
                    config->data_room, LEAST_ROOM);
    if ((uint64_t)config->headroom + config->data_room > UINT16_MAX)
        return fail(EINVAL,
                    "a headroom of %u bytes and a data room of %u are too large; give at most %d "
                    "together",
                    config->headroom, config->data_room, UINT16_MAX);
    if (config->reserved[0] || config->reserved[1] || config->reserved[2])
        return fail(EINVAL, "spw_foreign_config's reserved field is set; leave it 0");
    return 0;
}

int spw_pool_create_foreign(struct spw_pool **result, const struct spw_foreign_config *given)
{
    SETUP_LOCK_OR_RETURN();
    struct spw_foreign_config config;
    int err = sized_in(&config, sizeof(config), given, "spw_foreign_config");

    if (err || (err = check(&config)))
        return err;
    struct spw_pool *pool = pool_describe(config.packets, config.headroom, config.data_room);

    if (!pool)
        return fail_no_memory();
    pool->foreign = (struct allocator){config.get, config.put, config.arg, config.skip_rx_tailroom};
    pool->region.memory = config.memory;
    pool->region.size = config.memory_size;
    if ((err = pool_add(pool, config.name)))
        return err;
    *result = pool;
    return 0;
}

const struct spw_packet *spw_pool_blank(const struct spw_pool *pool)
{
    return &pool->fresh;
}

/* A raw buffer's second half has its size. The allocator's other users may have overwritten it. */
bool foreign_get(struct spw_pool *pool, struct spw_packet **buffers, size_t n, bool sets_size)
{
    const uint16_t size = pool->fresh.buffer_size_;

    if (unlikely(n && !pool->foreign.get(pool->foreign.arg, buffers, (unsigned)n))) {
        atomic_fetch_add_explicit(&pool->empty_events, 1, memory_order_relaxed);
        return false;
    }
    if (!sets_size)
        return true;
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++)
        buffers[i]->buffer_size_ = size;
    return true;
}
