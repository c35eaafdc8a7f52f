/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rivals: two rules whose order matters, because some frame matches both and they do different
 * things.
 *
 * Two rules overlap if their values agree on the bits that both masks have. A block keeps its
 * values turned on their side, with a row for each bit of its mask and a bit in that row for each
 * slot, so that one operation compares 64 rules.
 */
#include "rules.h"

#include <search.h>

enum { MATCH_WORDS = sizeof(struct match) / sizeof(uint64_t) };

/* Rules that do the same share one, so they compare by its address. */
struct effect {
    const char *text;
    uint32_t users;
};

static int compare_effects(const void *a, const void *b)
{
    return strcmp(((const struct effect *)a)->text, ((const struct effect *)b)->text);
}

int mlx5_take_effect(struct rules *rules, const struct spw_flow_rule *wanted, struct rule *rule)
{
    char text[SPW_FLOW_TEXT_SIZE];

    rule->counts_first = !flow_effect(wanted, text);
    struct effect **found = tfind(&(struct effect){.text = text}, &rules->effects, compare_effects);
    if (!found) {
        size_t size = strlen(text) + 1;
        struct effect *effect = malloc(sizeof(*effect) + size);

        if (!effect)
            return fail_no_memory();
        *effect = (struct effect){.text = memcpy(effect + 1, text, size)};
        found = tsearch(effect, &rules->effects, compare_effects);
        if (!found) {
            free(effect);
            return fail_no_memory();
        }
    }
    rule->effect = *found;
    rule->effect->users++;
    return 0;
}

void mlx5_release_effect(struct rules *rules, struct rule *rule)
{
    if (rule->effect && !--rule->effect->users) {
        tdelete(rule->effect, &rules->effects, compare_effects);
        free(rule->effect);
    }
    rule->effect = NULL;
}

/* In network order, so that a word's lowest bits are those in which rules differ the most. */
static uint64_t word_of(const struct match *match, unsigned word)
{
    return load_be64(match->bytes + word * sizeof(uint64_t));
}

static size_t row_words(uint32_t slots)
{
    return (slots + 63) / 64;
}

size_t mlx5_rows_size(const struct match *mask, uint32_t slots)
{
    size_t rows = 0;

    for (unsigned word = 0; word < MATCH_WORDS; word++)
        rows += (size_t)__builtin_popcountll(word_of(mask, word));
    return rows * row_words(slots) * sizeof(uint64_t);
}

/* NULL if the rule is unlike any other. */
static const struct effect *effect_in(const struct block *block, const struct rule *rule)
{
    return rule->counts_first && !block->loose_counts ? NULL : rule->effect;
}

void mlx5_note_rule(struct block *block, const struct rule *rule)
{
    const uint64_t slot_bit = UINT64_C(1) << rule->slot % 64;
    const struct effect *effect = effect_in(block, rule);
    size_t at = rule->slot / 64;

    block->slots[rule->slot].effect = effect;
    block->effect = !block->used || block->effect == effect ? effect : NULL;
    for (unsigned word = MATCH_WORDS; word--;) {
        const uint64_t value = word_of(&rule->key.value, word);

        for (uint64_t bits = word_of(&block->mask, word); bits; bits &= bits - 1) {
            block->rows[at] &= ~slot_bit;
            block->rows[at] |= value & bits & -bits ? slot_bit : 0;
            at += row_words(block->size);
        }
    }
}

/* Keeps the slots whose bit in the row is this one. Returns whether any is left. */
static bool narrow(uint64_t *restrict slots, const uint64_t *row, size_t words, bool bit)
{
    const uint64_t flip = bit ? 0 : UINT64_MAX;
    uint64_t any = 0;

    for (size_t i = 0; i < words; i++)
        any |= slots[i] &= row[i] ^ flip;
    return any;
}

/* Sets a bit for each slot that overlaps, and perhaps for free ones. False if there is none. */
static bool find_overlaps(const struct block *block, const struct rule_key *key, uint64_t *slots)
{
    const size_t words = row_words(block->size);
    const uint64_t *row = block->rows;

    memset(slots, 0xff, words * sizeof(*slots));
    if (block->size % 64)
        slots[words - 1] >>= 64 - block->size % 64;
    for (unsigned word = MATCH_WORDS; word--;) {
        for (uint64_t bits = word_of(&block->mask, word); bits; bits &= bits - 1, row += words) {
            const uint64_t bit = bits & -bits;

            if (word_of(&key->mask, word) & bit &&
                !narrow(slots, row, words, word_of(&key->value, word) & bit))
                return false;
        }
    }
    return true;
}

static bool are_alike(const struct effect *effect, const struct effect *other)
{
    return effect && effect == other;
}

struct rule *mlx5_find_rival(const struct rule *rule, const struct block *block)
{
    const struct effect *effect = effect_in(block, rule);
    uint64_t slots[LARGEST_BLOCK / 64];

    if (are_alike(effect, block->effect) || !find_overlaps(block, &rule->key, slots))
        return NULL;
    for (size_t i = 0; i < row_words(block->size); i++) {
        for (uint64_t left = slots[i]; left; left &= left - 1) {
            const struct slot *slot = &block->slots[64 * i + (size_t)__builtin_ctzll(left)];

            if (slot->rule && !are_alike(effect, slot->effect))
                return slot->rule;
        }
    }
    return NULL;
}

static bool is_within(const struct match *mask, const struct match *other)
{
    for (unsigned word = 0; word < MATCH_WORDS; word++)
        if (word_of(mask, word) & ~word_of(other, word))
            return false;
    return true;
}

/* A rival that looks at no other bits than the rule does takes every one of its frames. */
struct rule *mlx5_find_hider(const struct chain *chain, const struct rule *rule)
{
    struct rule *hider = NULL;

    for (const struct block *block = chain->blocks; !hider && block != rule->block;
         block = block->next)
        if (!block->copies && !same_kind(block, &rule->key) &&
            is_within(&block->mask, &rule->key.mask))
            hider = mlx5_find_rival(rule, block);
    return hider;
}
