/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The blocks of one direction's rules. A group cannot grow, so rules of one rank and mask get
 * another block, as large as all that they have, whenever those are full.
 *
 * Within a rank the earlier rule wins, so a new one goes behind every block that holds a rival. If
 * no block of its mask lies there, it starts one at the end of the rank. Rules of one mask that are
 * added together therefore never start more than one run of blocks.
 */
#include "rules.h"

struct block *mlx5_new_block(const struct chain *chain, const struct rule *rule, uint32_t size)
{
    struct block *block = calloc(1, sizeof(*block) + size * sizeof(struct slot) +
                                        mlx5_rows_size(&rule->key.mask, size));

    if (!block)
        return NULL;
    block->rank = rule->key.rank;
    block->origin = rule->key.origin;
    block->copies = rule->copies;
    block->loose_counts = chain->loose_counts;
    block->mask = rule->key.mask;
    block->size = size;
    block->rows = (uint64_t *)&block->slots[size];
    for (uint32_t i = 0; i < size; i++)
        block->slots[i].next_free = i + 1;
    return block;
}

void mlx5_fill_slot(struct block *block, struct rule *rule)
{
    rule->block = block;
    rule->slot = block->first_free;
    block->first_free = block->slots[rule->slot].next_free;
    block->slots[rule->slot].rule = rule;
    mlx5_note_rule(block, rule);
    block->used++;
}

static void drop_if_empty(struct device *device, struct chain *chain, struct block *block)
{
    struct block **link = &chain->blocks;

    if (block->used)
        return;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    mlx5_clear_place(device, block, &block->place);
    free(block);
    if (--chain->block_count)
        return;
    mlx5_drop_layout(device, chain);
    chain->loose_counts = false;
}

/* Whether the order of rules has put some rank and mask in more than one place. */
static bool has_split_kind(const struct chain *chain)
{
    for (const struct block *block = chain->blocks; block; block = block->next) {
        bool left = false;

        for (const struct block *later = block->next; later; later = later->next) {
            if (!same_kind(later, block))
                left = true;
            else if (left)
                return true;
        }
    }
    return false;
}

static int fail_no_group(const struct device *device, const struct chain *chain)
{
    if (has_split_kind(chain))
        return fail(ENOSPC,
                    "port %u's rules fill %d groups, the limit, because overlapping rules with "
                    "different masks take turns and each turn needs a group; put the rules that "
                    "have the same masks next to each other",
                    device->port->id, MAX_BLOCKS);
    return fail(ENOSPC,
                "port %u's rules fill %d groups, the limit, and each pair of a priority and a set "
                "of masks takes one or more; let more rules share a priority and masks",
                device->port->id, MAX_BLOCKS);
}

static int add_block(struct device *device, struct chain *chain, struct block *before,
                     struct rule *rule, uint32_t size)
{
    struct block **link = before ? &before->next : &chain->blocks;

    if (chain->block_count == MAX_BLOCKS)
        return fail_no_group(device, chain);
    struct block *block = mlx5_new_block(chain, rule, size);
    if (!block)
        return fail_no_memory();
    block->next = *link;
    *link = block;
    chain->block_count++;
    int err = mlx5_place_block(device, chain, before, block);
    if (err) {
        drop_if_empty(device, chain, block);
        return err;
    }
    rule->block = block;
    return 0;
}

/* The first block of the rule's kind that is late enough for it, or else the last before it. */
static struct block *find_place(const struct chain *chain, const struct rule *rule)
{
    struct block *found = NULL, *last = NULL;

    for (struct block *block = chain->blocks; block && block->rank <= rule->key.rank;
         last = block, block = block->next) {
        if (same_kind(block, &rule->key))
            found = found ? found : block;
        else if (found && mlx5_find_rival(rule, block))
            found = NULL;
    }
    return found ? found : last;
}

/* Sets rule->block to one with a free slot. A run of blocks of one kind grows at its end. */
static int find_room(struct device *device, struct chain *chain, struct rule *rule)
{
    struct block *before = find_place(chain, rule);
    uint32_t size = 0;

    for (struct block *block = before; block && same_kind(block, &rule->key);
         before = block, block = block->next) {
        if (block->used < block->size) {
            rule->block = block;
            return 0;
        }
        size += block->size;
    }
    return add_block(device, chain, before, rule, mlx5_next_block_size(device, chain, size));
}

int mlx5_chain_add(struct device *device, struct chain *chain, struct rule *rule)
{
    int err = find_room(device, chain, rule);

    if (err == -ENOSPC && !(err = mlx5_regroup(device, chain)))
        err = find_room(device, chain, rule);
    if (err)
        return err;
    struct block *block = rule->block;
    rule->slot = block->first_free;
    err = mlx5_write_entry(device, &chain->layout, &block->place, rule);
    if (err) {
        drop_if_empty(device, chain, block);
        return err;
    }
    mlx5_fill_slot(block, rule);
    return 0;
}

int mlx5_chain_remove(struct device *device, struct chain *chain, struct rule *rule)
{
    struct block *block = rule->block;
    int err = mlx5_destroy(device, &block->place.entries[rule->slot]);

    if (err)
        return err;
    block->slots[rule->slot] = (struct slot){.next_free = block->first_free};
    block->first_free = rule->slot;
    block->used--;
    drop_if_empty(device, chain, block);
    return 0;
}
