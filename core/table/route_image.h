/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What lookups read: the answers of a route tree, laid out in one block of hugepages.
 *
 * The first 16 bits of an address pick an entry of the top. An entry is a stored value, or refers
 * to a node, in which the address's next bits pick a cell:
 *   - An inner node has an entry for each slot.
 *   - A leaf has only values, as narrow as the image's largest allows. Where neighbouring slots all
 *     agree in twos, fours and so on, they share a cell, and the entry says by how much to shift.
 *
 * A change stores into the cells that it affects, so an address goes from its old answer to its new
 * one in one store. A node that cannot hold the change is replaced by one from the block's free
 * end. Nothing in a block is used twice. When it is full, a new image is made, and RCU frees the
 * old one.
 */
#ifndef CORE_TABLE_ROUTE_IMAGE_H
#define CORE_TABLE_ROUTE_IMAGE_H

#include <spinwire/rcu.h>

#include "route_tree.h"

#define ENTRY_NODE 0x80000000U
#define ENTRY_INNER 0x40000000U
#define ENTRY_OFFSET 0x3ffffff8U /* in bytes, from the top */
#define ENTRY_SHIFT 0x00000007U

enum { TOP_BITS = 16, MAX_IMAGE_BYTES = 1 << 30 };

struct route_image {
    unsigned width; /* log2 of the bytes in a leaf's cell */
    size_t size;    /* of the whole block */
    struct spw_rcu_head rcu;
    uint32_t top[1 << TOP_BITS] __attribute__((aligned(64)));
    /* The nodes follow. */
};

static inline uint32_t load_cell(const void *cell, unsigned width)
{
    if (width == 0)
        return __atomic_load_n((const uint8_t *)cell, __ATOMIC_ACQUIRE);
    if (width == 1)
        return __atomic_load_n((const uint16_t *)cell, __ATOMIC_ACQUIRE);
    return __atomic_load_n((const uint32_t *)cell, __ATOMIC_ACQUIRE);
}

static inline unsigned cell_width(unsigned width, uint32_t entry)
{
    return entry & ENTRY_INNER ? 2 : width;
}

/* The cell for that slot, in the node that the entry refers to. */
static inline const uint8_t *cell_at(const void *top, unsigned width, uint32_t entry, unsigned slot)
{
    return (const uint8_t *)top + (entry & ENTRY_OFFSET) +
           (slot >> (entry & ENTRY_SHIFT) << cell_width(width, entry));
}

static inline uint32_t follow(const void *top, unsigned width, uint32_t entry, unsigned slot)
{
    return load_cell(cell_at(top, width, entry, slot), cell_width(width, entry));
}

/* The writer's side of an image. Zeros will do, but for `numa_node`. */
struct route_writer {
    struct route_image *image;
    size_t used; /* bytes from the top on */
    size_t routes_at_build;
    int numa_node;
    bool doubts_covers; /* a plan that came to nothing has left its own in the tree */

    /* The plan: stores into the image, or else a new image. */
    struct route_store *stores;
    size_t store_count, store_room, planned_used;
    struct route_image *successor;
};

/* Fetches what changes of these prefixes will read, so that their waits for memory overlap. */
enum { PREFETCH_MAX = 32 };
void route_image_prefetch(const struct route_writer *writer, const struct route_tree *tree,
                          const struct spw_route *prefixes, size_t count);

/*
 * Works out how to bring the image up to date with the tree, and takes all the memory for that,
 * but changes nothing that readers see. With `afresh` it plans a new image even if there is room.
 * Fails with -ENOSPC, and no message, if the image would need more than `limit` bytes.
 */
int route_image_plan(struct route_writer *writer, struct route_tree *tree, bool afresh,
                     size_t limit);

/* One of these follows each plan. Neither can fail, and with no plan they do nothing. */
void route_image_commit(struct route_writer *writer, const struct route_tree *tree,
                        struct route_image **published);
void route_image_abandon(struct route_writer *writer);

/* The bytes of ordinary memory that the writer keeps. */
size_t route_writer_bytes(const struct route_writer *writer);
void route_writer_finish(struct route_writer *writer);

#endif
