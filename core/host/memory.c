/* SPDX-License-Identifier: BSD-3-Clause */
/* Carves pages into blocks, so that small rings share a page and a 1 GiB page serves many pools. */
#include "memory.h"

#include <pthread.h>
#include <stdatomic.h>

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "base/util.h"
#include "cgroup.h"
#include "pages.h"

struct block {
    struct block *next; /* by rising offset */
    size_t offset;
    size_t size;
};

struct chunk {
    struct chunk *next;
    struct pages pages;
    int node;
    struct block *blocks;
};

static struct {
    struct memory_options options;
    struct chunk *chunks;
    bool warned;
    atomic_size_t mapped, mapped_huge;
} memory;

/* Any port may rebuild a queue at any time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void memory_default_options(struct memory_options *options)
{
    *options = (struct memory_options){.limit = SIZE_MAX};
    for (size_t node = 0; node < MAX_NODES; node++)
        options->node_limit[node] = SIZE_MAX;
}

void memory_init(const struct memory_options *options)
{
    memory.options = *options;
    memory.warned = false;
}

/* Bytes in blocks: on one node, or on all if that is negative. */
static size_t bytes_in_use(int node)
{
    size_t total = 0;

    for (const struct chunk *chunk = memory.chunks; chunk; chunk = chunk->next)
        for (const struct block *block = chunk->blocks; block; block = block->next)
            total += node < 0 || chunk->node == node ? block->size : 0;
    return total;
}

static int check_limit(size_t size, int node, size_t limit, const char *option)
{
    size_t need = bytes_in_use(node) + size;

    if (need <= limit)
        return 0;
    return fail(ENOMEM,
                "pools, queues and tables need at least %zu MiB, but %s allows %zu; raise it",
                (need + MIB - 1) / MIB, option, limit / MIB);
}

static int usable_node(int wanted)
{
    if (wanted < 0 || wanted >= MAX_NODES)
        wanted = 0;
    if (memory.options.node_limit[wanted])
        return wanted;
    for (int node = 0; node < MAX_NODES; node++)
        if (memory.options.node_limit[node] && memory.options.node_limit[node] != SIZE_MAX)
            return node;
    return wanted;
}

/* Past its cgroup's limit the process would be killed, with no word of why. */
static int check_ordinary_memory(size_t more)
{
    size_t total = round_up(more, SMALL_HUGEPAGE);

    for (const struct chunk *chunk = memory.chunks; chunk; chunk = chunk->next)
        total += chunk->pages.huge ? 0 : chunk->pages.size;
    return cgroup_check_memory(total);
}

static int map_pages(struct pages *pages, size_t size, int node)
{
    if (!memory.options.no_huge) {
        int err = pages_map_huge(pages, size, node);

        if (!err || memory.options.require_huge)
            return err;
        if (!memory.warned)
            log_warning("going on with transparent huge pages, as %s", spw_error());
        memory.warned = true;
    }
    int err = check_ordinary_memory(size);
    return err ? err : pages_map_transparent(pages, size, node);
}

/* Puts the block in the first gap that holds it. */
static bool place(struct chunk *chunk, struct block *block)
{
    struct block **link = &chunk->blocks;

    for (block->offset = 0; *link; link = &(*link)->next) {
        if ((*link)->offset - block->offset >= block->size)
            break;
        block->offset = (*link)->offset + (*link)->size;
    }
    if (chunk->pages.size - block->offset < block->size)
        return false;
    block->next = *link;
    *link = block;
    return true;
}

static int place_anywhere(struct block *block, int node, void **address)
{
    struct chunk *chunk;

    for (chunk = memory.chunks; chunk; chunk = chunk->next) {
        if (chunk->node == node && place(chunk, block)) {
            *address = memset(chunk->pages.base + block->offset, 0, block->size);
            return 0;
        }
    }
    chunk = malloc(sizeof(*chunk));
    if (!chunk)
        return fail_no_memory();
    *chunk = (struct chunk){.next = memory.chunks, .node = node, .blocks = block};
    int err = map_pages(&chunk->pages, block->size, node);
    if (err) {
        free(chunk);
        return err;
    }
    block->offset = 0;
    memory.chunks = chunk;
    memory.mapped += chunk->pages.size;
    memory.mapped_huge += chunk->pages.huge ? chunk->pages.size : 0;
    *address = chunk->pages.base;
    return 0;
}

static int take_block(void **address, size_t size, int node)
{
    size = round_up(size, MEMORY_ALIGN);
    node = usable_node(node);

    int err = check_limit(size, -1, memory.options.limit, "-m");
    if (!err)
        err = check_limit(size, node, memory.options.node_limit[node],
                          "--socket-limit or --socket-mem");
    if (err)
        return err;

    struct block *block = calloc(1, sizeof(*block));
    if (!block)
        return fail_no_memory();
    block->size = size;
    err = place_anywhere(block, node, address);
    if (err)
        free(block);
    return err;
}

static void return_block(void *address)
{
    for (struct chunk **link = &memory.chunks; *link; link = &(*link)->next) {
        struct chunk *chunk = *link;

        for (struct block **at = &chunk->blocks; *at; at = &(*at)->next) {
            struct block *block = *at;

            if (chunk->pages.base + block->offset != address)
                continue;
            *at = block->next;
            free(block);
            if (!chunk->blocks) {
                *link = chunk->next;
                memory.mapped -= chunk->pages.size;
                memory.mapped_huge -= chunk->pages.huge ? chunk->pages.size : 0;
                pages_unmap(&chunk->pages);
                free(chunk);
            }
            return;
        }
    }
}

int memory_alloc(void **address, size_t size, int node)
{
    pthread_mutex_lock(&lock);
    const int err = take_block(address, size, node);
    pthread_mutex_unlock(&lock);
    return err;
}

void memory_free(void *address)
{
    pthread_mutex_lock(&lock);
    return_block(address);
    pthread_mutex_unlock(&lock);
}

size_t memory_mapped(void)
{
    return memory.mapped;
}

bool memory_all_huge(void)
{
    return memory.mapped && memory.mapped_huge == memory.mapped;
}
