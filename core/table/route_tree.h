/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The routes of one IP version as they were given, in a trie that only writers see. A node takes
 * the next few bits of an address, which pick one of its slots. It holds the routes that end in
 * those bits, and a child for each slot that has longer ones.
 */
#ifndef CORE_TABLE_ROUTE_TREE_H
#define CORE_TABLE_ROUTE_TREE_H

#include <spinwire/routes.h>

enum { MAX_SLOTS = 256, WIDE_STRIDES_END = 48 };

/* A node's depth is how many bits come before its own. Long prefixes are sparse, so nodes shrink.
 */
static inline unsigned stride_at(unsigned depth)
{
    return depth < WIDE_STRIDES_END ? 8 : 4;
}

static inline unsigned slot_at(const uint8_t *address, unsigned depth)
{
    const unsigned byte = address[depth / 8];

    return depth < WIDE_STRIDES_END ? byte : byte >> (~depth & 4) & 15;
}

static inline bool has_bit(const uint64_t *bits, unsigned bit)
{
    return bits[bit / 64] >> bit % 64 & 1;
}

/* The first bit in [from, end) that is as wanted, or else `end`. */
static inline unsigned next_bit(const uint64_t *bits, unsigned from, unsigned end, bool wanted)
{
    for (; from < end; from = (from | 63) + 1) {
        const uint64_t word = (wanted ? bits[from / 64] : ~bits[from / 64]) >> from % 64;

        if (word) {
            from += (unsigned)__builtin_ctzll(word);
            break;
        }
    }
    return from < end ? from : end;
}

static inline void fill_slots(uint32_t *slots, size_t from, size_t end, uint32_t value)
{
    for (; from + 4 <= end; from += 4)
        slots[from] = slots[from + 1] = slots[from + 2] = slots[from + 3] = value;
    for (; from < end; from++)
        slots[from] = value;
}

/* An array of 512 places that stores only those in use. */
struct sparse {
    void *items;
    uint16_t count, room;
    uint16_t before[8]; /* how many bits the earlier words have */
    uint64_t used[8];
};

static inline unsigned sparse_index(const struct sparse *array, unsigned place)
{
    uint64_t bits = array->used[place / 64] & (((uint64_t)1 << place % 64) - 1);

    /* For a CPU that may lack the instruction, __builtin_popcountll() is a call. */
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    bits = (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f;
    return array->before[place / 64] + (unsigned)(bits * 0x0101010101010101 >> 56);
}

struct route_node {
    struct sparse children;         /* the nodes themselves, by slot */
    uint64_t stale[MAX_SLOTS / 64]; /* the slots whose answers may have changed */
    bool has_changed;               /* in its own routes, and not only below */
    bool all_stale;                 /* as it is new, or its cover is */
    uint32_t cover;                 /* the value of the longest route above it */
    struct sparse values;           /* a route with n bits here is at 1 << n | those bits */
};

/* Of a slot that has one. */
static inline struct route_node *child_at(const struct route_node *node, unsigned slot)
{
    return (struct route_node *)node->children.items + sparse_index(&node->children, slot);
}

static inline struct route_node *route_node_child(const struct route_node *node, unsigned slot)
{
    return has_bit(node->children.used, slot) ? child_at(node, slot) : NULL;
}

/* Zeros make an empty one. */
struct route_tree {
    struct route_node root;
    size_t routes, nodes, bytes;
    size_t routes_by_width[3]; /* by width_of() their values */
};

/* Trees and images store a value plus one, so that 0 is no route. This is log2 of its bytes. */
static inline unsigned width_of(uint32_t stored)
{
    return (unsigned)(stored > UINT8_MAX) + (stored > UINT16_MAX);
}

/*
 * Swaps *stored with what the prefix has, and marks what goes stale. Removing frees nothing, so
 * swapping back cannot fail. False if there is no memory.
 */
bool route_tree_swap(struct route_tree *tree, const struct spw_route *prefix, uint32_t *stored);

/* Frees the nodes that lead to no route; with `all`, every one. */
void route_tree_prune(struct route_tree *tree, bool all);

/* As spw_routes_match() and spw_routes_next(). With `first`, the route itself may be the next. */
bool route_tree_match(const struct route_tree *tree, struct spw_route *route);
bool route_tree_next(const struct route_tree *tree, struct spw_route *route, bool first);

/* Gives each slot in [from, end) its longest route of this node, or else the node's cover. */
void route_node_paint(const struct route_node *node, unsigned stride, unsigned from, unsigned end,
                      uint32_t *slots);

#endif
