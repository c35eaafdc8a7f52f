/* SPDX-License-Identifier: BSD-3-Clause */
/* The checked build's record of which buffers are out. */
#include "error.h"
#include "pool.h"

enum { STATE_FREE, STATE_OUT };

/* Goes by the address alone, as a stray pointer's fields mean nothing. */
static bool is_buffer(const struct spw_packet *packet)
{
    for (size_t id = 0; id < MAX_REGIONS; id++) {
        const struct spw_pool *pool = __atomic_load_n(&pools[id], __ATOMIC_ACQUIRE);
        size_t offset = pool ? (uintptr_t)packet - (uintptr_t)pool->region.memory : 0;

        if (pool && offset < pool->region.size)
            return offset % pool->stride == 0;
    }
    return false;
}

void pool_check_packet(const struct spw_packet *packet)
{
    if (!is_buffer(packet))
        misuse("%p is not a packet of any pool", (const void *)packet);
    if (__atomic_load_n(&packet->state_, __ATOMIC_RELAXED) != STATE_OUT)
        misuse("packet %p was freed already", (const void *)packet);
}

void pool_check_get(struct spw_packet *const *buffers, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!is_buffer(buffers[i]) ||
            __atomic_exchange_n(&buffers[i]->state_, STATE_OUT, __ATOMIC_RELAXED) != STATE_FREE)
            misuse("a pool's free list is damaged: some packet was written to after it was freed");
}

void pool_check_put(struct spw_packet *const *buffers, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        pool_check_packet(buffers[i]);
        __atomic_store_n(&buffers[i]->state_, STATE_FREE, __ATOMIC_RELAXED);
    }
}
