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
    STORES_KEPT = 4096,
};

struct route_store {
    uint32_t offset, width;
    uint64_t value;
};

/* One walk over the stale parts of a tree. */
struct pass {
    uint8_t *top;
    unsigned width;
    size_t used, room;
    struct route_writer *writer; /* NULL in a draft, which no reader sees and which can grow */
    size_t limit;                /* of a draft's room */
    bool repaints_all;           /* and not only what is stale */
    int err;
};

/* A cell, or with a width of 3 all the cells of a word. */
static void store_cells(void *cells, unsigned width, uint64_t value)
{
    /* Pairs with load_cell(): a node is filled before any entry refers to it. */
    if (width == 0)
        __atomic_store_n((uint8_t *)cells, (uint8_t)value, __ATOMIC_RELEASE);
    else if (width == 1)
        __atomic_store_n((uint16_t *)cells, (uint16_t)value, __ATOMIC_RELEASE);
    else if (width == 2)
        __atomic_store_n((uint32_t *)cells, (uint32_t)value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)cells, value, __ATOMIC_RELEASE);
}

/* Writes every 2^shift-th slot as a cell, to memory that no reader sees. */
static void pack(void *restrict cells, unsigned width, const uint32_t *restrict slots,
                 unsigned shift, size_t count)
{
    size_t cell = 0;

    if (shift == 0 && width == 2) {
        memcpy(cells, slots, count * sizeof(*slots));
        return;
    }
    /* The commonest leaf, in pieces that the compiler makes vectors of. */
    for (; shift == 0 && width == 0 && cell + 16 <= count; cell += 16)
        for (size_t i = 0; i < 16; i++)
            ((uint8_t *)cells + cell)[i] = (uint8_t)(slots + cell)[i];
    for (; cell < count; cell++) {
        if (width == 0)
            ((uint8_t *)cells)[cell] = (uint8_t)slots[cell << shift];
        else if (width == 1)
            ((uint16_t *)cells)[cell] = (uint16_t)slots[cell << shift];
        else
            ((uint32_t *)cells)[cell] = slots[cell << shift];
    }
}

/* Makes room in the plan for all the cells of a node. */
static bool reserve_stores(struct route_writer *writer)
{
    if (writer->store_count + MAX_SLOTS <= writer->store_room)
        return true;
    const size_t room = writer->store_room ? 2 * writer->store_room : STORES_KEPT;
    struct route_store *stores = realloc(writer->stores, room * sizeof(*stores));

    if (stores) {
        writer->stores = stores;
        writer->store_room = room;
    }
    return stores;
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
    pack(pass->top + offset, width, slots, shift, count >> shift);
    return ENTRY_NODE | (inner ? ENTRY_INNER : 0) | (uint32_t)offset | shift;
}

/* Plans the stores that give the cells in [from, end) of the entry's node their slots' values. */
static void patch_cells(struct pass *pass, uint32_t entry, const uint32_t *slots, unsigned from,
                        unsigned end)
{
    const unsigned shift = entry & ENTRY_SHIFT, width = cell_width(pass->width, entry);
    const uint32_t start = (entry & ENTRY_OFFSET) + (from << width), size = (end - from) << width;
    uint8_t *const cells = pass->top + start;
    struct route_writer *writer = pass->writer;

    if (!writer) {
        pack(cells, width, slots + (from << shift), shift, end - from);
        return;
    }
    if (!reserve_stores(writer)) {
        pass->err = -ENOMEM;
        return;
    }
    struct route_store *store = writer->stores + writer->store_count;

    /* Values may go a word at a time. An entry that publishes a node has a store of its own. */
    if (entry & ENTRY_INNER || (start | size) % sizeof(uint64_t)) {
        for (uint32_t i = 0; i < end - from; i++) {
            *store = (struct route_store){start + (i << width), width, slots[(from + i) << shift]};
            store += store->value != load_cell(cells + (i << width), width);
        }
    } else {
        uint32_t packed[MAX_SLOTS];
        const uint8_t *fresh = (const uint8_t *)packed;

        pack(packed, width, slots + (from << shift), shift, end - from);
        for (uint32_t i = 0; i < size; i += sizeof(uint64_t)) {
            *store = (struct route_store){.offset = start + i, .width = 3};
            memcpy(&store->value, fresh + i, sizeof(uint64_t));
            store += memcmp(fresh + i, cells + i, sizeof(uint64_t)) != 0;
        }
    }
    writer->store_count = (size_t)(store - writer->stores);
}

static uint32_t present(const struct pass *pass, uint32_t entry, unsigned slot)
{
    return entry & ENTRY_NODE ? follow(pass->top, pass->width, entry, slot) : entry;
}

static bool all_are(const uint32_t *slots, size_t count, uint32_t value)
{
    return slots[0] == value &&
           (count == 1 || !memcmp(slots, slots + 1, (count - 1) * sizeof(*slots)));
}

/* Plans to put slots [from, end) where the entry leads. False if that cannot hold them. */
static bool patch_node(struct pass *pass, uint32_t entry, const uint32_t *slots, unsigned from,
                       unsigned end)
{
    if (!(entry & ENTRY_NODE))
        return all_are(slots + from, end - from, entry);

    /* Slots that share a cell must agree, and only all of them together can change it. */
    const unsigned shift = entry & ENTRY_SHIFT, span = 1U << shift;
    for (unsigned slot = from, count; shift && slot < end; slot += count) {
        count = min_u32(span - slot % span, end - slot);
        if (!all_are(slots + slot, count, count == span ? slots[slot] : present(pass, entry, slot)))
            return false;
    }
    if ((from + span - 1) >> shift < end >> shift)
        patch_cells(pass, entry, slots, (from + span - 1) >> shift, end >> shift);
    return true;
}

static uint32_t update(struct pass *pass, struct route_node *node, unsigned depth, uint32_t entry);

/* Tells a child its cover. False if nothing has changed in or above it. */
static bool hand_down(const struct pass *pass, struct route_node *child, uint32_t cover)
{
    child->all_stale |= pass->repaints_all || child->cover != cover;
    child->cover = cover;
    return child->all_stale || next_bit(child->stale, 0, MAX_SLOTS, true) < MAX_SLOTS;
}

/* Works out slots [from, end), and returns the bits that any child's entry has. */
static uint32_t update_slots(struct pass *pass, struct route_node *node, unsigned depth,
                             uint32_t entry, unsigned from, unsigned end, uint32_t *slots)
{
    const unsigned stride = stride_at(depth);
    unsigned slot = next_bit(node->children.used, from, end, true);
    struct route_node *child = slot < end ? child_at(node, slot) : NULL;
    uint32_t bits = 0;

    if (child && end == from + 1 && !node->has_changed && !node->all_stale && !child->all_stale)
        return slots[from] = update(pass, child, depth + stride, present(pass, entry, from));

    route_node_paint(node, stride, from, end, slots);
    for (; child && slot < end && !pass->err; child++) {
        const uint32_t old = present(pass, entry, slot);

        slots[slot] =
            hand_down(pass, child, slots[slot]) ? update(pass, child, depth + stride, old) : old;
        bits |= slots[slot];
        slot = next_bit(node->children.used, slot + 1, end, true);
    }
    return bits;
}

static void mark_fresh(struct route_node *node)
{
    memset(node->stale, 0, sizeof(node->stale));
    node->has_changed = node->all_stale = false;
}

/*
 * Brings what `entry` leads to up to date with a node of the tree, and returns the entry to use
 * from then on.
 */
static uint32_t update(struct pass *pass, struct route_node *node, unsigned depth, uint32_t entry)
{
    const unsigned count = 1U << stride_at(depth);
    uint32_t slots[MAX_SLOTS];
    bool fits = true;

    if (node->all_stale) {
        memset(node->stale, 0xff, sizeof(node->stale));
        for (unsigned slot = 0; entry & ENTRY_NODE && slot < count; slot += 16)
            __builtin_prefetch(cell_at(pass->top, pass->width, entry, slot));
    }
    for (unsigned from = 0, end; (from = next_bit(node->stale, from, count, true)) < count;
         from = end) {
        end = next_bit(node->stale, from, count, false);
        if (update_slots(pass, node, depth, entry, from, end, slots) & ENTRY_NODE)
            fits = fits && entry & ENTRY_INNER;
        fits = fits && patch_node(pass, entry, slots, from, end);
    }
    if (!fits) {
        for (unsigned slot = 0; !node->all_stale && slot < count; slot++)
            if (!has_bit(node->stale, slot))
                slots[slot] = present(pass, entry, slot);
        entry = make_node(pass, slots, count);
    }
    mark_fresh(node);
    return entry;
}

/* The top is the inner nodes of the root's 256 slots, side by side. */
static uint32_t top_node(unsigned slot)
{
    return ENTRY_NODE | ENTRY_INNER | slot * (TOP_BYTES / MAX_SLOTS);
}

static void update_top(struct pass *pass, struct route_node *root)
{
    uint32_t covers[MAX_SLOTS];

    if (pass->repaints_all) {
        memset(root->stale, 0xff, sizeof(root->stale));
        root->has_changed = true;
    }
    for (unsigned slot = 0;
         !pass->err && (slot = next_bit(root->stale, slot, MAX_SLOTS, true)) < MAX_SLOTS; slot++) {
        struct route_node *child = route_node_child(root, slot);
        const bool repaints = !child || root->has_changed || child->all_stale;

        if (repaints)
            route_node_paint(root, stride_at(0), slot, slot + 1, covers);
        if (!child)
            update(pass, &(struct route_node){.all_stale = true, .cover = covers[slot]},
                   stride_at(0), top_node(slot));
        else if (!repaints || hand_down(pass, child, covers[slot]))
            update(pass, child, stride_at(0), top_node(slot));
    }
    mark_fresh(root);
}

/*
 * The free end pays for the next new image, so it grows with the table. It is larger once one has
 * filled, and larger still if the table hardly grew meanwhile, which means that it churns.
 */
static size_t size_for(const struct route_writer *writer, const struct route_tree *tree,
                       size_t used, bool filled)
{
    const bool churns = tree->routes <= writer->routes_at_build * 17 / 16;
    const size_t share = churns ? 2 : 4, spare = used / (filled ? share : 16) + 2 * tree->nodes;
    const size_t size = HEADER_BYTES + used + spare;

    return round_up(size, size > SMALL_HUGEPAGE / 2 ? SMALL_HUGEPAGE : MEMORY_ALIGN);
}

static int plan_successor(struct route_writer *writer, struct route_tree *tree, unsigned width,
                          bool filled, size_t limit)
{
    struct pass draft = {.top = calloc(1, TOP_BYTES),
                         .width = width,
                         .used = TOP_BYTES,
                         .room = TOP_BYTES,
                         .limit = limit / 17 * 16,
                         .repaints_all = true};
    void *block;

    if (!draft.top)
        return fail_no_memory();
    update_top(&draft, &tree->root);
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

static void prefetch_bytes(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const uint8_t *)start + offset);
    __builtin_prefetch((const uint8_t *)start + size - 1);
}

void route_image_prefetch(const struct route_writer *writer, const struct route_tree *tree,
                          const struct spw_route *prefixes, size_t count)
{
    const struct route_image *image = writer->image;
    const struct route_node *nodes[PREFETCH_MAX];
    uint32_t entries[PREFETCH_MAX];
    bool goes_on = image;

    for (size_t i = 0; i < count; i++) {
        nodes[i] = route_node_child(&tree->root, prefixes[i].address[0]);
        entries[i] = top_node(prefixes[i].address[0]);
    }
    for (unsigned depth = stride_at(0), next; goes_on; depth = next) {
        next = depth + stride_at(depth);
        goes_on = false;
        for (size_t i = 0; i < count; i++) {
            const struct route_node *node = nodes[i];
            const uint8_t *address = prefixes[i].address;

            if (!node)
                continue;
            if (prefixes[i].length <= next) {
                if (node->values.count)
                    prefetch_bytes(node->values.items, node->values.count * sizeof(uint32_t));
                nodes[i] = NULL;
            } else if ((nodes[i] = route_node_child(node, slot_at(address, depth)))) {
                prefetch_bytes(nodes[i], sizeof(*node));
                entries[i] = entries[i] & ENTRY_INNER
                                 ? follow(image->top, 2, entries[i], slot_at(address, depth))
                                 : 0;
                if (entries[i] & ENTRY_NODE)
                    __builtin_prefetch(
                        cell_at(image->top, image->width, entries[i], slot_at(address, next)));
                goes_on = true;
            }
        }
    }
}

int route_image_plan(struct route_writer *writer, struct route_tree *tree, bool afresh,
                     size_t limit)
{
    const unsigned width = tree->routes_by_width[2] ? 2 : tree->routes_by_width[1] ? 1 : 0;
    const bool patches = !afresh && writer->image && width <= writer->image->width;
    const bool doubts_covers = writer->doubts_covers;

    if (!writer->image && !tree->routes)
        return 0;
    writer->doubts_covers = true; /* until it is committed */
    if (patches) {
        struct pass pass = {.top = (uint8_t *)writer->image + HEADER_BYTES,
                            .width = writer->image->width,
                            .used = writer->used,
                            .room = writer->image->size - HEADER_BYTES,
                            .writer = writer,
                            .repaints_all = doubts_covers};

        update_top(&pass, &tree->root);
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

        store_cells((uint8_t *)old + HEADER_BYTES + store->offset, store->width, store->value);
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
    writer->doubts_covers = false;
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
