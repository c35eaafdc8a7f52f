/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The blocks of one direction's rules. A group cannot grow, so rules of one rank and mask get
 * another block, as large as all that they have, whenever those are full.
 */
#include "rules.h"

/* A frame that matches nothing is looked up in every one. */
enum { MAX_BLOCKS = 1024, SMALLEST_BLOCK = 4 };

static struct block *new_block(const struct rule *rule, uint32_t size)
{
    struct block *block = calloc(1, sizeof(*block) + size * sizeof(struct slot));

    if (!block)
        return NULL;
    block->rank = rule->key.rank;
    block->copies = rule->copies;
    block->mask = rule->key.mask;
    block->size = size;
    for (uint32_t i = 0; i < size; i++)
        block->slots[i].next_free = i + 1;
    return block;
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
    if (!--chain->block_count)
        mlx5_drop_layout(device, chain);
}

static int add_block(struct device *device, struct chain *chain, struct block *before,
                     struct rule *rule, uint32_t size)
{
    struct block **link = before ? &before->next : &chain->blocks;

    if (chain->block_count == MAX_BLOCKS)
        return fail(ENOSPC,
                    "port %u's rules fill %d groups, the limit, and each pair of a priority and a "
                    "set of masks takes one or more; let more rules share a priority",
                    device->port->id, MAX_BLOCKS);
    struct block *block = new_block(rule, size);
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

/* Sets rule->block to one with a free slot. Blocks of one kind stay next to each other. */
static int find_room(struct device *device, struct chain *chain, struct rule *rule)
{
    struct block *before = NULL;
    uint32_t size = 0;

    for (struct block *block = chain->blocks; block && block->rank <= rule->key.rank;
         before = block, block = block->next) {
        if (!same_kind(block, rule->key.rank, &rule->key.mask)) {
            if (size)
                break;
        } else if (block->used < block->size) {
            rule->block = block;
            return 0;
        } else {
            size += block->size;
        }
    }
    size = min_u32(size, mlx5_largest_table(device, chain->type) / 4);
    return add_block(device, chain, before, rule, size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size);
}

int mlx5_chain_add(struct device *device, struct chain *chain, struct rule *rule)
{
    int err = find_room(device, chain, rule);

    if (err)
        return err;
    struct block *block = rule->block;
    rule->slot = block->first_free;
    err = mlx5_write_entry(device, &chain->layout, &block->place, rule);
    if (err) {
        drop_if_empty(device, chain, block);
        return err;
    }
    block->first_free = block->slots[rule->slot].next_free;
    block->slots[rule->slot].rule = rule;
    block->used++;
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
