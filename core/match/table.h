/* SPDX-License-Identifier: BSD-3-Clause */
/* The hash table of the rules that have one mask. */
#ifndef CORE_MATCH_TABLE_H
#define CORE_MATCH_TABLE_H

#include "key.h"
#include "matcher.h"

/*
 * A group's tags are one word, with seven bits of each value's hash; 0 is a free slot. The top byte
 * says that some value found the group full, and went on to the next. Most lookups find nothing,
 * and read only that word, so the words lie together, apart from the slots.
 */
enum { GROUP_SLOTS = 7 };
#define GROUP_OVERFLOWED (UINT64_C(1) << 63)

struct buckets {
    struct spw_rcu_head rcu;
    size_t last_group; /* a power of two, less one */
    size_t fills;      /* since it was made. It is replaced before half its slots have had one */
    _Atomic(struct match *) *slots; /* each leads to the rules with one value */
    _Atomic uint64_t tags[];
};

/* The words of a key that a mask reads. */
struct mask {
    unsigned count;
    uint8_t at[KEY_WORDS];
    uint64_t bits[KEY_WORDS];
};

struct mask_table {
    struct mask mask;
    _Atomic(struct mask_table *) next;
    _Atomic(struct buckets *) buckets;
    bool is_deep;
    struct matcher *matcher;
    struct mask_table *previous;
    size_t values;
    struct spw_rcu_head rcu;
};

static inline uint64_t mix_in(uint64_t hash, uint64_t word)
{
    const __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* It takes the mask's count of words apart, so that a caller can make it a constant. */
static inline uint64_t mask_hash(const struct mask *mask, size_t words, const union key *key)
{
    uint64_t hash = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < words; i++)
        hash = mix_in(hash, key->words[mask->at[i]] & mask->bits[i]);
    return hash;
}

static inline uint64_t tag_of(uint64_t hash)
{
    return hash >> 57 | 0x80;
}

/* The top bit of each byte that is the hash's tag, and now and then of one that is not. */
static inline uint64_t slots_with_tag(uint64_t tags, uint64_t hash)
{
    const uint64_t ones = UINT64_C(0x01010101010101), differences = tags ^ ones * tag_of(hash);

    return (differences - ones) & ~differences & ones << 7;
}

static inline bool has_value(const struct mask *mask, const struct match *match,
                             const union key *key)
{
    uint64_t differences = 0;

    for (size_t i = 0; i < mask->count; i++)
        differences |= (key->words[mask->at[i]] & mask->bits[i]) ^ match->value[i];
    return !differences;
}

/* The first of the rules whose value the key has, or NULL. If so, *slot is where. */
static inline struct match *buckets_find(const struct buckets *buckets, const struct mask *mask,
                                         const union key *key, uint64_t hash, size_t *slot)
{
    for (size_t group = hash & buckets->last_group;; group = (group + 1) & buckets->last_group) {
        const uint64_t tags = atomic_load_explicit(&buckets->tags[group], memory_order_acquire);

        for (uint64_t bits = slots_with_tag(tags, hash); bits; bits &= bits - 1) {
            *slot = group * GROUP_SLOTS + (size_t)__builtin_ctzll(bits) / 8;
            struct match *match =
                atomic_load_explicit(&buckets->slots[*slot], memory_order_acquire);

            if (match && has_value(mask, match, key))
                return match;
        }
        if (!(tags & GROUP_OVERFLOWED))
            return NULL;
    }
}

/* The rest is for the writer. */

struct match *table_find(const struct mask_table *table, const union key *key);

/* The first makes sure that the second has room. Only the second changes what a reader finds. */
int table_make_room(struct mask_table *table);
void table_add(struct mask_table *table, struct match *match);
void table_remove(struct mask_table *table, const struct match *match);

void table_visit(const struct mask_table *table, void (*fn)(struct match *match));

/* A key that the rule matches. */
union key match_key(const struct match *match);

#endif
