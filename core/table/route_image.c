/* SPDX-License-Identifier: BSD-3-Clause */
#include "route_image.h"

#include "base/error.h"
#include "base/util.h"
#include "host/memory.h"
#include "host/pages.h"

enum {
    HEADER_BYTES = offsetof(struct route_image, top),
    TOP_BYTES = sizeof(uint32_t) << TOP_BITS,
    NODE_ALIGN = 8,
    STORES_KEPT = 1024,
};

struct route_store {
    uint32_t offset, width, value;
};

/* One walk over the stale parts of a tree. */
struct pass {
    uint8_t *top;
    unsigned width;
    size_t used, room;
    struct route_writer *writer; /* NULL in a draft, which no reader sees and which can grow */
    size_t limit;                /* of a draft's room */
    int err;
};

static void store_cell(void *cell, unsigned width, uint32_t value)
{
    /* Pairs with load_cell(): a node is filled before any entry refers to it. */
    if (width == 0)
        __atomic_store_n((uint8_t *)cell, (uint8_t)value, __ATOMIC_RELEASE);
    else if (width == 1)
        __atomic_store_n((uint16_t *)cell, (uint16_t)value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint32_t *)cell, value, __ATOMIC_RELEASE);
}

static void plan_store(struct pass *pass, uint32_t offset, unsigned width, uint32_t value)
{
    struct route_writer *writer = pass->writer;

    if (!writer) {
        store_cell(pass->top + offset, width, value);
        return;
    }
    if (writer->store_count == writer->store_room) {
        const size_t room = writer->store_room ? 2 * writer->store_room : STORES_KEPT;
        struct route_store *stores = realloc(writer->stores, room * sizeof(*stores));

        if (!stores) {
            pass->err = -ENOMEM;
            return;
        }
        writer->stores = stores;
        writer->store_room = room;
    }
    writer->stores[writer->store_count++] = (struct route_store){offset, width, value};
}

static bool make_room(struct pass *pass, size_t size)
{
    if (pass->used + size <= pass->room)
        return true;
    const size_t room = min_u64(2 * pass->room, pass->limit);
    if (pass->writer || pass->used + size > room) {
        pass->err = -ENOSPC;
        return false;
    }
    uint8_t *top = realloc(pass->top, room);
    if (!top) {
        pass->err = -ENOMEM;
        return false;
    }
    pass->top = top;
    pass->room = room;
    return true;
}

/* Returns the entry for the smallest node that holds these slots, or their value if all agree. */
static uint32_t make_node(struct pass *pass, const uint32_t *slots, unsigned count)
{
    uint32_t all = slots[0], edges = 0;

    for (unsigned slot = 1; slot < count; slot++) {
        all |= slots[slot];
        edges |= slots[slot] != slots[slot - 1] ? slot : 0;
    }
    if (!edges)
        return slots[0];
    const bool inner = all & ENTRY_NODE;
    const unsigned shift = (unsigned)__builtin_ctz(edges), width = inner ? 2 : pass->width;
    const size_t size = round_up((size_t)count >> shift << width, NODE_ALIGN), offset = pass->used;

    if (!make_room(pass, size))
        return 0;
    pass->used += size;
    uint8_t *cells = pass->top + offset;
    for (size_t cell = 0; cell < count >> shift; cell++)
        store_cell(cells + (cell << width), width, slots[cell << shift]);
    return ENTRY_NODE | (inner ? ENTRY_INNER : 0) | (uint32_t)offset | shift;
}

/* Plans to put slots [from, end) into the entry's node. False if that cannot hold them. */
static bool patch_node(struct pass *pass, uint32_t entry, const uint32_t *slots, unsigned from,
                       unsigned end)
{
    const unsigned shift = entry & ENTRY_SHIFT, width = entry & ENTRY_INNER ? 2 : pass->width;

    for (unsigned slot = from; slot < end;) {
        const unsigned cell = slot >> shift, first = slot, stop = min_u32((cell + 1) << shift, end);
        const uint32_t value = slots[first];

        while (++slot < stop)
            if (slots[slot] != value)
                return false;
        if (value == follow(pass->top, pass->width, entry, first))
            continue;
        if (stop - first != 1U << shift || (value & ENTRY_NODE && !(entry & ENTRY_INNER)))
            return false;
        plan_store(pass, (entry & ENTRY_OFFSET) + (cell << width), width, value);
    }
    return true;
}

static uint32_t present(const struct pass *pass, uint32_t entry, unsigned slot)
{
    return entry & ENTRY_NODE ? follow(pass->top, pass->width, entry, slot) : entry;
}

/*
 * Brings what `entry` leads to up to date with a node of the tree, and returns the entry to use
 * from then on. `cover` is the value of the longest route above the node.
 */
static uint32_t update(struct pass *pass, struct route_node *node, unsigned depth, uint32_t entry,
                       uint32_t cover, bool all_stale)
{
    const unsigned stride = stride_at(depth), count = 1U << stride;
    uint32_t slots[MAX_SLOTS];
    bool fits = entry & ENTRY_NODE;

    all_stale |= node->all_stale;
    if (all_stale)
        memset(node->stale, 0xff, sizeof(node->stale));
    for (unsigned from = 0, end; (from = next_bit(node->stale, from, count, true)) < count;
         from = end) {
        end = next_bit(node->stale, from, count, false);
        route_node_paint(node, stride, from, end, cover, slots);
        for (unsigned slot = from; node->children.count && !pass->err &&
                                   (slot = next_bit(node->children.used, slot, end, true)) < end;
             slot++)
            slots[slot] = update(pass, route_node_child(node, slot), depth + stride,
                                 present(pass, entry, slot), slots[slot], all_stale);
        fits = fits && patch_node(pass, entry, slots, from, end);
    }
    if (!fits) {
        for (unsigned slot = 0; !all_stale && slot < count; slot++)
            if (!has_bit(node->stale, slot))
                slots[slot] = present(pass, entry, slot);
        entry = make_node(pass, slots, count);
    }
    memset(node->stale, 0, sizeof(node->stale));
    node->all_stale = false;
    return entry;
}

/* The top is the inner nodes of the root's 256 slots, side by side. */
static void update_top(struct pass *pass, struct route_node *root, bool all_stale)
{
    uint32_t covers[MAX_SLOTS];

    if (all_stale)
        memset(root->stale, 0xff, sizeof(root->stale));
    for (unsigned slot = 0;
         !pass->err && (slot = next_bit(root->stale, slot, MAX_SLOTS, true)) < MAX_SLOTS; slot++) {
        const uint32_t entry = ENTRY_NODE | ENTRY_INNER | slot * (TOP_BYTES / MAX_SLOTS);
        struct route_node *child = route_node_child(root, slot);

        route_node_paint(root, stride_at(0), slot, slot + 1, 0, covers);
        if (child)
            update(pass, child, stride_at(0), entry, covers[slot], all_stale);
        else
            update(pass, &(struct route_node){0}, stride_at(0), entry, covers[slot], true);
    }
    memset(root->stale, 0, sizeof(root->stale));
}

/*
 * The free end pays for the next new image, so it grows with the table. One that filled while the
 * table hardly grew is under churn, and gets more.
 */
static size_t size_for(const struct route_writer *writer, const struct route_tree *tree,
                       size_t used, bool filled)
{
    const bool churns = filled && tree->routes <= writer->routes_at_build * 17 / 16;
    const size_t size = HEADER_BYTES + used + (churns ? used : used / 16) + 2 * tree->nodes;

    return round_up(size, size > SMALL_HUGEPAGE / 2 ? SMALL_HUGEPAGE : MEMORY_ALIGN);
}

static int plan_successor(struct route_writer *writer, struct route_tree *tree, unsigned width,
                          bool filled, size_t limit)
{
    struct pass draft = {.top = calloc(1, TOP_BYTES),
                         .width = width,
                         .used = TOP_BYTES,
                         .room = TOP_BYTES,
                         .limit = limit / 17 * 16};
    void *block;

    if (!draft.top)
        return fail_no_memory();
    update_top(&draft, &tree->root, true);
    const size_t size = min_u64(size_for(writer, tree, draft.used, filled), limit);
    int err = draft.used > draft.limit ? -ENOSPC : draft.err;

    if (err == -ENOMEM)
        error_set_no_memory();
    if (!err && !(err = memory_alloc(&block, size, writer->numa_node))) {
        writer->successor = block;
        writer->successor->width = width;
        writer->successor->size = size;
        writer->planned_used = draft.used;
        memcpy((uint8_t *)block + HEADER_BYTES, draft.top, draft.used);
    }
    free(draft.top);
    return err;
}

int route_image_plan(struct route_writer *writer, struct route_tree *tree, bool afresh,
                     size_t limit)
{
    const unsigned width = tree->routes_by_width[2] ? 2 : tree->routes_by_width[1] ? 1 : 0;
    const bool patches = !afresh && writer->image && width <= writer->image->width;

    if (!writer->image && !tree->routes)
        return 0;
    if (patches) {
        struct pass pass = {.top = (uint8_t *)writer->image + HEADER_BYTES,
                            .width = writer->image->width,
                            .used = writer->used,
                            .room = writer->image->size - HEADER_BYTES,
                            .writer = writer};

        update_top(&pass, &tree->root, false);
        writer->planned_used = pass.used;
        if (!pass.err)
            return 0;
        route_image_abandon(writer);
    }
    return plan_successor(writer, tree, width, patches, min_u64(limit, MAX_IMAGE_BYTES));
}

void route_image_commit(struct route_writer *writer, const struct route_tree *tree,
                        struct route_image **published)
{
    struct route_image *old = writer->image;

    for (size_t i = 0; i < writer->store_count; i++) {
        const struct route_store *store = &writer->stores[i];

        store_cell((uint8_t *)old + HEADER_BYTES + store->offset, store->width, store->value);
    }
    if (writer->successor) {
        writer->image = writer->successor;
        writer->successor = NULL;
        writer->routes_at_build = tree->routes;
        __atomic_store_n(published, writer->image, __ATOMIC_RELEASE);
        if (old)
            spw_rcu_retire(&old->rcu, memory_free, old);
    }
    writer->used = writer->planned_used;
    route_image_abandon(writer);
}

void route_image_abandon(struct route_writer *writer)
{
    if (writer->successor)
        memory_free(writer->successor);
    writer->successor = NULL;
    writer->planned_used = writer->used;
    writer->store_count = 0;
    if (writer->store_room > STORES_KEPT) {
        free(writer->stores);
        writer->stores = NULL;
        writer->store_room = 0;
    }
}

size_t route_writer_bytes(const struct route_writer *writer)
{
    return writer->store_room * sizeof(*writer->stores);
}

void route_writer_finish(struct route_writer *writer)
{
    if (writer->image)
        memory_free(writer->image);
    free(writer->stores);
}
