/* SPDX-License-Identifier: BSD-3-Clause */
#include "route_tree.h"

#include "base/util.h"

/* What malloc() adds to a block, near enough. */
enum { BLOCK_OVERHEAD = 16 };

static size_t sparse_bytes(const struct sparse *array, size_t item_size)
{
    return array->room ? array->room * item_size + BLOCK_OVERHEAD : 0;
}

static void flip(struct sparse *array, unsigned place, int change)
{
    array->used[place / 64] ^= (uint64_t)1 << place % 64;
    array->count = (uint16_t)(array->count + change);
    for (unsigned word = 0; word < ARRAY_SIZE(array->before); word++)
        array->before[word] = (uint16_t)(array->before[word] + (word > place / 64 ? change : 0));
}

static bool sparse_insert(struct route_tree *tree, struct sparse *array, unsigned place,
                          const void *item, size_t size)
{
    if (array->count == array->room) {
        const size_t room = array->room + array->room / 4U + 1 + 16 / size;
        void *items = realloc(array->items, room * size);

        if (!items)
            return false;
        tree->bytes -= sparse_bytes(array, size);
        array->items = items;
        array->room = (uint16_t)room;
        tree->bytes += sparse_bytes(array, size);
    }
    const size_t index = sparse_index(array, place);
    uint8_t *at = (uint8_t *)array->items + index * size;

    memmove(at + size, at, (array->count - index) * size);
    memcpy(at, item, size);
    flip(array, place, 1);
    return true;
}

static void sparse_remove(struct sparse *array, unsigned place, size_t size)
{
    const size_t index = sparse_index(array, place);
    uint8_t *at = (uint8_t *)array->items + index * size;

    flip(array, place, -1);
    memmove(at, at + size, (array->count - index) * size);
}

static uint32_t *value_at(const struct route_node *node, unsigned place)
{
    return (uint32_t *)node->values.items + sparse_index(&node->values, place);
}

static bool add_child(struct route_tree *tree, struct route_node *node, unsigned slot)
{
    const struct route_node child = {.all_stale = true};

    if (!sparse_insert(tree, &node->children, slot, &child, sizeof(child)))
        return false;
    tree->nodes++;
    return true;
}

/* Of the route that has the first `bits` of this slot. */
static unsigned place_of(unsigned slot, unsigned stride, unsigned bits)
{
    return (1U << stride | slot) >> (stride - bits);
}

/* `count` is a power of two, and `first` a multiple of it. */
static void mark_stale(struct route_node *node, unsigned first, unsigned count)
{
    for (unsigned slot = first; slot < first + count; slot += 64)
        node->stale[slot / 64] |= UINT64_MAX >> (64 - min_u32(count, 64)) << slot % 64;
    node->has_changed = true;
}

static void count_route(struct route_tree *tree, uint32_t stored, int change)
{
    if (stored) {
        tree->routes += (size_t)change;
        tree->routes_by_width[width_of(stored)] += (size_t)change;
    }
}

bool route_tree_swap(struct route_tree *tree, const struct spw_route *prefix, uint32_t *stored)
{
    struct route_node *node = &tree->root;
    unsigned depth = 0;

    for (; prefix->length > depth + stride_at(depth); depth += stride_at(depth)) {
        const unsigned slot = slot_at(prefix->address, depth);
        const bool is_new = !has_bit(node->children.used, slot);

        if (is_new && !*stored)
            return true;
        if (is_new && !add_child(tree, node, slot))
            return false;
        node->stale[slot / 64] |= (uint64_t)1 << slot % 64;
        node = child_at(node, slot);
    }
    const unsigned stride = stride_at(depth), bits = prefix->length - depth;
    const unsigned slot = slot_at(prefix->address, depth), place = place_of(slot, stride, bits);
    const uint32_t old = has_bit(node->values.used, place) ? *value_at(node, place) : 0;

    if (old == *stored)
        return true;
    if (!*stored)
        sparse_remove(&node->values, place, sizeof(*stored));
    else if (old)
        *value_at(node, place) = *stored;
    else if (!sparse_insert(tree, &node->values, place, stored, sizeof(*stored)))
        return false;
    count_route(tree, old, -1);
    count_route(tree, *stored, 1);
    mark_stale(node, slot, 1U << (stride - bits));
    *stored = old;
    return true;
}

static void release_if_unused(struct route_tree *tree, struct sparse *array, size_t size, bool all)
{
    if (array->count && !all)
        return;
    tree->bytes -= sparse_bytes(array, size);
    free(array->items);
    *array = (struct sparse){0};
}

static void prune(struct route_tree *tree, struct route_node *node, bool all)
{
    const uint64_t *used = node->children.used;

    for (unsigned slot = 0; (slot = next_bit(used, slot, MAX_SLOTS, true)) < MAX_SLOTS; slot++) {
        struct route_node *child = child_at(node, slot);

        prune(tree, child, all);
        if (child->values.count || child->children.count)
            continue;
        sparse_remove(&node->children, slot, sizeof(*node));
        tree->nodes--;
    }
    release_if_unused(tree, &node->values, sizeof(uint32_t), all);
    release_if_unused(tree, &node->children, sizeof(*node), all);
}

void route_tree_prune(struct route_tree *tree, bool all)
{
    prune(tree, &tree->root, all);
}

void route_node_paint(const struct route_node *node, unsigned stride, unsigned from, unsigned end,
                      uint32_t *slots)
{
    const uint64_t *used = node->values.used;
    /* Routes with no more bits than the slots share cover them all, so the longest is enough. */
    const unsigned shared = stride - log2_up((from ^ (end - 1)) + 1);
    unsigned place = place_of(from, stride, shared);

    while (place && !has_bit(used, place))
        place /= 2;
    fill_slots(slots, from, end, place ? *value_at(node, place) : node->cover);

    for (unsigned bits = shared + 1; bits <= stride; bits++) {
        const unsigned stop = place_of(end - 1, stride, bits) + 1, span = 1U << (stride - bits);

        place = next_bit(used, place_of(from, stride, bits), stop, true);
        if (place == stop)
            continue;
        for (const uint32_t *value = value_at(node, place); place < stop; value++) {
            const unsigned first = place * span - (1U << stride), last = min_u32(first + span, end);

            fill_slots(slots, first < from ? from : first, last, *value);
            place = next_bit(used, place + 1, stop, true);
        }
    }
}

static void cut_to(struct spw_route *route, unsigned length)
{
    route->length = (uint8_t)length;
    for (unsigned byte = length / 8; byte < sizeof(route->address); byte++)
        route->address[byte] &= (uint8_t)(byte == length / 8 ? 0xff00 >> length % 8 : 0);
}

bool route_tree_match(const struct route_tree *tree, struct spw_route *route)
{
    const struct route_node *node = &tree->root;
    unsigned length = 0;
    uint32_t stored = 0;

    for (unsigned depth = 0; node; depth += stride_at(depth)) {
        const unsigned stride = stride_at(depth), slot = slot_at(route->address, depth);

        for (unsigned bits = 0; bits <= stride && depth + bits <= route->length; bits++) {
            if (has_bit(node->values.used, place_of(slot, stride, bits))) {
                stored = *value_at(node, place_of(slot, stride, bits));
                length = depth + bits;
            }
        }
        node = route_node_child(node, slot);
    }
    if (stored) {
        cut_to(route, length);
        route->value = stored - 1;
    }
    return stored;
}

static bool comes_after(const struct spw_route *route, const struct spw_route *other)
{
    const int order = memcmp(route->address, other->address, sizeof(route->address));

    return order ? order > 0 : route->length > other->length;
}

/* *found comes with the bits that lead to the node. With no `after`, any route will do. */
static bool find_next(const struct route_node *node, unsigned depth, const struct spw_route *after,
                      struct spw_route *found)
{
    const unsigned stride = stride_at(depth), start = after ? slot_at(after->address, depth) : 0;

    for (unsigned slot = start; slot < 1U << stride; slot++, after = NULL) {
        const struct route_node *child = route_node_child(node, slot);

        cut_to(found, depth);
        found->address[depth / 8] |= (uint8_t)(slot << (8 - stride - depth % 8));
        for (unsigned bits = slot ? stride - (unsigned)__builtin_ctz(slot) : 0; bits <= stride;
             bits++) {
            const unsigned place = place_of(slot, stride, bits);

            found->length = (uint8_t)(depth + bits);
            if (has_bit(node->values.used, place) && (!after || comes_after(found, after))) {
                found->value = *value_at(node, place) - 1;
                return true;
            }
        }
        if (child && find_next(child, depth + stride, after, found))
            return true;
    }
    return false;
}

bool route_tree_next(const struct route_tree *tree, struct spw_route *route, bool first)
{
    struct spw_route found = {.version = route->version};

    if (!find_next(&tree->root, 0, first ? NULL : route, &found))
        return false;
    *route = found;
    return true;
}
