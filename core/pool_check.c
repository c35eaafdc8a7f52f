/* SPDX-License-Identifier: BSD-3-Clause */
/* The checked build's record of which buffers are out. */
#include "error.h"
#include "pool.h"

/* The buffer's flag, or NULL. It goes by the address alone, as a stray pointer's fields mean
 * nothing. */
static atomic_bool *flag_of(const struct spw_packet *packet)
{
    for (size_t id = 0; id < MAX_REGIONS; id++) {
        const struct spw_pool *pool = __atomic_load_n(&pools[id], __ATOMIC_ACQUIRE);
        size_t offset = pool ? (uintptr_t)packet - (uintptr_t)pool->region.memory : 0;

        if (pool && offset < pool->region.size)
            return offset % pool->stride ? NULL : &pool->out[offset / pool->stride];
    }
    return NULL;
}

static atomic_bool *check_packet(const struct spw_packet *packet)
{
    atomic_bool *out = flag_of(packet);

    if (!out)
        misuse("%p is not a packet of any pool", (const void *)packet);
    if (!atomic_load_explicit(out, memory_order_relaxed))
        misuse("packet %p was freed already", (const void *)packet);
    return out;
}

void pool_check_packet(const struct spw_packet *packet)
{
    check_packet(packet);
}

void pool_check_get(struct spw_packet *const *buffers, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        atomic_bool *out = flag_of(buffers[i]);

        if (!out || atomic_exchange_explicit(out, true, memory_order_relaxed))
            misuse("a pool's free list is damaged: some packet was written to after it was freed");
    }
}

void pool_check_put(struct spw_packet *const *buffers, size_t n)
{
    for (size_t i = 0; i < n; i++)
        atomic_store_explicit(check_packet(buffers[i]), false, memory_order_relaxed);
}
