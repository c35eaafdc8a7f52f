/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a chain's blocks lie in the card's tables: in order of rank, with gaps for new ones. A
 * block that copies must end its table, as the frame goes on to the next.
 *
 * Neither tables nor groups can grow or move. When no gap will do, the whole chain is built again
 * beside the old one, with the same counters, and one command switches the traffic over.
 */
#include "rules.h"

/* Two of the sizes that firmware keeps pools of. */
enum { SMALL_TABLE = 128, LOG_LARGE_TABLE = 16 };
_Static_assert((1 << LOG_LARGE_TABLE) / 4 == LARGEST_BLOCK,
               "a block is up to a quarter of a table");

static uint32_t largest_table(const struct device *device, enum table_type type)
{
    return 1U << min_u32(table_cap(device, type, log_max_ft_size), LOG_LARGE_TABLE);
}

uint32_t mlx5_next_block_size(const struct device *device, const struct chain *chain,
                              uint32_t run_size)
{
    uint32_t size = min_u32(run_size, largest_table(device, chain->type) / 4);

    return size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size;
}

static bool may_share_table(const struct block *block, const struct block *next)
{
    return !block->copies || same_kind(block, next);
}

int mlx5_write_entry(struct device *device, const struct layout *layout, struct place *place,
                     const struct rule *rule)
{
    struct actions actions = rule->actions;

    if (rule->copies)
        actions.to[1] = layout->stages[place->stage].miss;
    return mlx5_create_entry(device, &place->group, rule->slot, &rule->key.value, &actions,
                             &place->entries[rule->slot]);
}

/* The place has its stage and its first index. */
static int fill_place(struct device *device, const struct layout *layout, const struct block *block,
                      struct place *place)
{
    struct flow_group next = layout->stages[place->stage].start;

    next.first = place->group.first;
    place->entries = calloc(block->size, sizeof(*place->entries));
    if (!place->entries)
        return fail_no_memory();
    int err =
        mlx5_create_group(device, &next, block->size, &block->mask, &place->group, &place->object);
    for (uint32_t i = 0; !err && i < block->size; i++)
        if (block->slots[i].rule && !(err = mlx5_check_time(device)))
            err = mlx5_write_entry(device, layout, place, block->slots[i].rule);
    return err;
}

void mlx5_clear_place(struct device *device, const struct block *block, struct place *place)
{
    for (uint32_t i = 0; place->entries && i < block->size; i++) {
        if (place->entries[i])
            mlx5_leave_objects_if_late(device);
        mlx5_discard(device, &place->entries[i]);
    }
    mlx5_discard(device, &place->object);
    free(place->entries);
    place->entries = NULL;
}

/* Puts the block in the stage if it fits between its neighbours there, which may be NULL. */
static bool fit(const struct chain *chain, unsigned stage, const struct block *before,
                struct block *block, const struct block *after)
{
    uint32_t start = before ? before->place.group.first + before->size : 0;
    uint32_t end = after ? after->place.group.first : chain->layout.stages[stage].size;

    if ((before && !may_share_table(before, block)) || (after && !may_share_table(block, after)) ||
        end - start < block->size)
        return false;
    /* Most of the gap is left on the side that has more ranks to fill. */
    uint32_t spare = end - start - block->size, margin = spare / (8 + chain->block_count / 4);
    if (before && same_kind(before, block))
        margin = 0;
    else if (after && (!before || after->rank - block->rank < block->rank - before->rank))
        margin = spare - margin;
    block->place.stage = stage;
    block->place.group.first = start + margin;
    return true;
}

static bool find_gap(const struct chain *chain, const struct block *before, struct block *block)
{
    const struct block *after = block->next;
    unsigned end = after ? after->place.stage + 1 : chain->layout.count;

    for (unsigned stage = before ? before->place.stage : 0; stage < end; stage++)
        if (fit(chain, stage, before && before->place.stage == stage ? before : NULL, block,
                after && after->place.stage == stage ? after : NULL))
            return true;
    return false;
}

/* A run is blocks of one kind that lie next to each other. */
static bool ends_run(const struct block *block)
{
    return !block->next || !same_kind(block->next, block);
}

static bool run_holds(const struct block *block, const struct block *wanted)
{
    while (block != wanted && !ends_run(block))
        block = block->next;
    return block == wanted;
}

/* A block, and the room that is kept behind it. */
static uint32_t room_for(const struct block *block)
{
    return block->size + block->growth;
}

/* Each run can then double once. Without that, a list with many masks is rebuilt over and over. */
static void reserve_growth(const struct device *device, const struct chain *chain)
{
    uint32_t run_size = 0;

    for (struct block *block = chain->blocks; block; block = block->next) {
        run_size += block->size;
        block->growth = ends_run(block) ? mlx5_next_block_size(device, chain, run_size) : 0;
        run_size = block->growth ? 0 : run_size;
    }
}

/*
 * Of the spare room, an eighth lies at each end and on each side of the newest block's run. The
 * rest follows each run, for it to grow further: half shared out evenly, and half by size.
 */
static void space_out(struct block *first, const struct block *end, const struct block *newest,
                      unsigned stage, uint32_t size)
{
    uint32_t used = 0, runs = 0, run_size = 0, around = 0;

    for (const struct block *block = first; block != end; block = block->next) {
        used += room_for(block);
        runs += block->next == end || ends_run(block);
    }
    uint32_t eighth = size > used ? (size - used) / 8 : 0, at = eighth;
    for (struct block *block = first; block != end; block = block->next) {
        if (!run_size) {
            around = run_holds(block, newest) ? eighth : 0;
            at += around;
        }
        block->other_place = (struct place){.stage = stage, .group.first = at};
        at += room_for(block);
        run_size += room_for(block);
        if (ends_run(block)) {
            at += around + 2 * (eighth / runs + eighth * run_size / used);
            run_size = 0;
        }
    }
}

/* Plans a table for as many blocks as may share it, and returns the first that is left. */
static struct block *plan_stage(struct layout *layout, struct block *first,
                                const struct block *newest, uint32_t largest)
{
    struct block *last = first;
    uint32_t used = room_for(first);

    while (last->next && may_share_table(last, last->next) &&
           used + room_for(last->next) <= largest / 2) {
        last = last->next;
        used += room_for(last);
    }
    uint32_t size = min_u32(used <= SMALL_TABLE / 2 ? SMALL_TABLE : largest, largest);

    space_out(first, last->next, newest, layout->count, size);
    layout->stages[layout->count++].size = size;
    return last->next;
}

static int plan(const struct device *device, const struct chain *chain, const struct block *newest,
                struct layout *layout)
{
    uint32_t most = mlx5_last_level(device, chain->type) - 2;

    reserve_growth(device, chain);
    for (struct block *block = chain->blocks; block;) {
        if (layout->count == most)
            return fail(ENOSPC,
                        "port %u's rules need more than %u tables, and each pair of a priority and "
                        "a set of masks in dont-trap rules takes one or more; use fewer kinds of "
                        "them, and put those of one kind next to each other",
                        device->port->id, most);
        block = plan_stage(layout, block, newest, largest_table(device, chain->type));
    }
    return 0;
}

/* Where a frame goes that has passed all the rules. On TX that is the wire, which needs no name. */
static struct destination way_out(const struct device *device, const struct chain *chain)
{
    if (chain->type == TABLE_TX)
        return (struct destination){0};
    return (struct destination){TO_TABLE, device->steering->by_address.table};
}

/* From the end, since a table names the one that it misses to. Returns the way in, in *next. */
static int build(struct device *device, struct chain *chain, struct layout *layout,
                 struct destination *next)
{
    int err = 0;

    for (unsigned i = layout->count; !err && i--;) {
        struct stage *stage = &layout->stages[i];
        const struct table_plan table = {chain->type, i + 1, stage->size, *next, true};

        stage->miss = *next;
        err = mlx5_create_table(device, &table, &stage->start, &stage->object);
        *next = (struct destination){TO_TABLE, stage->start.table};
    }
    for (struct block *block = chain->blocks; !err && block; block = block->next)
        err = fill_place(device, layout, block, &block->other_place);
    return err;
}

/* A gate that is shut learns the way when it opens. */
static int switch_to(struct device *device, struct chain *chain, struct destination to)
{
    struct lone_rule *root = &chain->root;

    if (chain->type == TABLE_RX)
        return device->steering->gate_rule ? mlx5_redirect_rule(device, &device->steering->gate, to)
                                           : 0;
    if (!to.type)
        return mlx5_destroy(device, &root->entry);
    if (root->entry)
        return mlx5_redirect_rule(device, &root->group, to);
    return mlx5_create_rule(device, &root->group, 0, NULL, to, &root->entry);
}

static void discard_tables(struct device *device, struct layout *layout)
{
    for (unsigned i = 0; i < layout->count; i++)
        mlx5_discard(device, &layout->stages[i].object);
    layout->count = 0;
}

#define SWAP(a, b)               \
    do {                         \
        __typeof__(a) was = (a); \
        (a) = (b);               \
        (b) = was;               \
    } while (0)

/* `retired` are blocks that have left the chain, and lie in its old tables. */
static int move_chain(struct device *device, struct chain *chain, const struct block *newest,
                      struct block *retired)
{
    struct destination way_in = way_out(device, chain);
    struct layout other = {0};
    int err = plan(device, chain, newest, &other);

    if (!err)
        err = build(device, chain, &other, &way_in);
    if (!err)
        err = switch_to(device, chain, way_in);
    if (!err)
        SWAP(chain->layout, other);
    for (struct block *block = chain->blocks; block; block = block->next) {
        if (!err)
            SWAP(block->place, block->other_place);
        mlx5_clear_place(device, block, &block->other_place);
    }
    for (struct block *block = retired; !err && block; block = block->next)
        mlx5_clear_place(device, block, &block->place);
    discard_tables(device, &other);
    return err;
}

int mlx5_exchange_blocks(struct device *device, struct chain *chain, struct block **blocks)
{
    SWAP(chain->blocks, *blocks);
    int err = move_chain(device, chain, NULL, *blocks);

    if (err)
        SWAP(chain->blocks, *blocks);
    return err;
}

int mlx5_place_block(struct device *device, struct chain *chain, const struct block *before,
                     struct block *block)
{
    if (find_gap(chain, before, block))
        return fill_place(device, &chain->layout, block, &block->place);
    return move_chain(device, chain, block, NULL);
}

/* Tables that the traffic cannot be led away from stay, empty, and do no harm. */
void mlx5_drop_layout(struct device *device, struct chain *chain)
{
    int err = 0;

    if (chain->layout.count)
        KEEPING_ERROR(err = switch_to(device, chain, way_out(device, chain)));
    if (!err)
        discard_tables(device, &chain->layout);
}
