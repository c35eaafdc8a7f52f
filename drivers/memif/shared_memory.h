/* SPDX-License-Identifier: BSD-3-Clause */
/* The regions that two peers share, and surviving one that the peer takes away. */
#ifndef MEMIF_SHARED_MEMORY_H
#define MEMIF_SHARED_MEMORY_H

#include <stdbool.h>

#include "protocol.h"

struct shared_memory {
    atomic_bool lost; /* a region has been replaced with zeros */
    uint32_t count;
    uint64_t small_page_bytes;
    struct shared_region {
        uint8_t *start;
        uint64_t size; /* 0 beyond the count */
    } regions[MEMIF_MAX_REGIONS];
    size_t mapped[MEMIF_MAX_REGIONS]; /* in whole pages */
};

/* Makes a sealed region, and returns its descriptor, which is the caller's. */
int memif_memory_create(struct shared_memory *memory, uint64_t size);

/* Maps a peer's region. The descriptor stays the caller's. */
int memif_memory_adopt(struct shared_memory *memory, int fd, uint64_t size);
void memif_memory_unmap(struct shared_memory *memory);

/* NULL unless all of the bytes are in that region. */
static inline uint8_t *memory_find(const struct shared_memory *memory, uint32_t region,
                                   uint32_t offset, uint32_t len)
{
    if (region >= memory->count || (uint64_t)offset + len > memory->regions[region].size)
        return NULL;
    return memory->regions[region].start + offset;
}

extern _Thread_local _Atomic(struct shared_memory *) memif_memory_in_use
    __attribute__((tls_model("initial-exec")));

/* Every access lies between these two. The second returns false if zeros may have been read. */
static inline void memory_enter(struct shared_memory *memory)
{
    atomic_store_explicit(&memif_memory_in_use, memory, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline bool memory_leave(const struct shared_memory *memory)
{
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&memif_memory_in_use, NULL, memory_order_relaxed);
    return !atomic_load(&memory->lost);
}

#endif
