/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a chain does when it runs out of groups or tables. Rules are placed one at a time, with no
 * knowledge of those to come, so they may lie in far more blocks than their order needs.
 */
#include "rules.h"

#include "base/log.h"

static void free_blocks(struct block *blocks)
{
    for (struct block *block; (block = blocks);) {
        blocks = block->next;
        free(block);
    }
}

/* The furthest block with room that the rule can reach without passing a rival, or else `list`. */
static struct block **find_home(struct block **list, const struct rule *rule, uint32_t largest)
{
    struct block **home = list;

    for (struct block **link = list; *link && (*link)->rank == rule->key.rank;
         link = &(*link)->next) {
        if (same_kind(*link, &rule->key))
            home = (*link)->used < largest ? link : home;
        else if (mlx5_find_rival(rule, *link))
            break;
    }
    return home;
}

/* These blocks are not in the card yet, so a full one can be exchanged for a larger one. */
static int pack_rule(struct chain *packed, struct rule *rule, uint32_t largest)
{
    struct block **home = find_home(&packed->blocks, rule, largest), *old = *home;

    if (old && (!same_kind(old, &rule->key) || old->used == largest))
        old = NULL;
    if (!old || old->used == old->size) {
        struct block *block =
            mlx5_new_block(packed, rule, old ? min_u32(2 * old->size, largest) : SMALLEST_BLOCK);

        if (!block)
            return fail_no_memory();
        for (uint32_t i = 0; old && i < old->size; i++)
            mlx5_fill_slot(block, old->slots[i].rule);
        block->next = old ? old->next : *home;
        packed->block_count += !old;
        *home = block;
        free(old);
    }
    mlx5_fill_slot(*home, rule);
    return 0;
}

/* Moves each rule as near to the start of the list as it may go, and turns the list round. */
static int pack(const struct device *device, const struct block *blocks, struct chain *packed)
{
    const uint32_t largest = mlx5_next_block_size(device, packed, LARGEST_BLOCK);
    int err = 0;

    for (const struct block *block = blocks; !err && block; block = block->next)
        for (uint32_t i = 0; !err && i < block->size; i++)
            if (block->slots[i].rule && !(err = mlx5_check_time(device)))
                err = pack_rule(packed, block->slots[i].rule, largest);
    return err;
}

static void return_rules(struct block *blocks)
{
    for (struct block *block = blocks; block; block = block->next) {
        for (uint32_t i = 0; i < block->size; i++) {
            if (block->slots[i].rule) {
                block->slots[i].rule->block = block;
                block->slots[i].rule->slot = i;
            }
        }
    }
}

/* A small gain is not taken, or the whole chain would be written again after every few rules. */
static int repack(struct device *device, struct chain *chain, bool loose_counts)
{
    struct chain backwards = {.type = chain->type, .loose_counts = loose_counts};
    struct chain packed = backwards;
    int err = pack(device, chain->blocks, &backwards);

    if (!err)
        err = pack(device, backwards.blocks, &packed);
    free_blocks(backwards.blocks);
    if (!err && packed.block_count < chain->block_count - chain->block_count / 32 &&
        !(err = mlx5_exchange_blocks(device, chain, &packed.blocks))) {
        chain->block_count = packed.block_count;
        chain->loose_counts = loose_counts;
    }
    free_blocks(packed.blocks);
    return_rules(chain->blocks);
    return err;
}

int mlx5_regroup(struct device *device, struct chain *chain)
{
    int err = repack(device, chain, chain->loose_counts);

    if (err || chain->block_count < MAX_BLOCKS || chain->loose_counts)
        return err;
    err = repack(device, chain, true);
    if (chain->loose_counts)
        log_warning("port %u has too few groups to keep its counting rules in order, so a frame "
                    "that matches several with the same actions is counted by any one of them; put "
                    "the rules that have the same masks next to each other",
                    device->port->id);
    return err;
}
