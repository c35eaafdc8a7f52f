/* SPDX-License-Identifier: BSD-3-Clause */
#include "table.h"

#include "base/error.h"
#include "base/util.h"

union key match_key(const struct match *match)
{
    const struct mask *mask = &match->table->mask;
    union key key = {.words = {0}};

    for (size_t i = 0; i < mask->count; i++)
        key.words[mask->at[i]] = match->value[i];
    return key;
}

static struct match *find(const struct mask_table *table, const union key *key, size_t *slot)
{
    return buckets_find(table->buckets, &table->mask, key,
                        mask_hash(&table->mask, table->mask.count, key), slot);
}

struct match *table_find(const struct mask_table *table, const union key *key)
{
    return find(table, key, &(size_t){0});
}

static size_t slot_count(const struct buckets *buckets)
{
    return buckets ? (buckets->last_group + 1) * GROUP_SLOTS : 0;
}

static void fill_slot(struct buckets *buckets, struct match *match)
{
    const union key key = match_key(match);
    const struct mask *mask = &match->table->mask;
    const uint64_t hash = mask_hash(mask, mask->count, &key);

    buckets->fills++;
    for (size_t group = hash & buckets->last_group;; group = (group + 1) & buckets->last_group) {
        for (size_t i = 0; i < GROUP_SLOTS; i++) {
            if (!buckets->slots[group * GROUP_SLOTS + i]) {
                buckets->slots[group * GROUP_SLOTS + i] = match;
                buckets->tags[group] |= tag_of(hash) << 8 * i;
                return;
            }
        }
        buckets->tags[group] |= GROUP_OVERFLOWED;
    }
}

/* New buckets are at most a quarter full, so copying them costs each addition a constant. */
int table_make_room(struct mask_table *table)
{
    struct buckets *old = table->buckets;

    if (old && old->fills < slot_count(old) / 2)
        return 0;
    const size_t groups =
        (size_t)1 << log2_up((uint32_t)((4 * table->values + GROUP_SLOTS - 1) / GROUP_SLOTS));
    struct buckets *buckets = calloc(
        1, sizeof(*buckets) + groups * (sizeof(uint64_t) + GROUP_SLOTS * sizeof(struct match *)));

    if (!buckets)
        return fail_no_memory();
    buckets->last_group = groups - 1;
    buckets->slots = (void *)&buckets->tags[groups];
    for (size_t i = 0; i < slot_count(old); i++)
        if (old->slots[i])
            fill_slot(buckets, old->slots[i]);
    table->buckets = buckets;
    if (old)
        spw_rcu_retire(&old->rcu, free, old);
    return 0;
}

/* The link that leads, or would lead, to the rule; NULL if no rule has its value. */
static _Atomic(struct match *) *link_to(const struct mask_table *table, const struct match *match,
                                        size_t *slot)
{
    const union key key = match_key(match);

    if (!find(table, &key, slot))
        return NULL;
    _Atomic(struct match *) *link = &table->buckets->slots[*slot];

    while (*link && (*link)->rank < match->rank)
        link = &(*link)->next;
    return link;
}

void table_add(struct mask_table *table, struct match *match)
{
    _Atomic(struct match *) *link = link_to(table, match, &(size_t){0});

    if (link) {
        match->next = *link;
        *link = match;
    } else {
        fill_slot(table->buckets, match);
        table->values++;
    }
}

void table_remove(struct mask_table *table, const struct match *match)
{
    struct buckets *buckets = table->buckets;
    size_t slot = 0;
    _Atomic(struct match *) *link = link_to(table, match, &slot);

    if (link)
        *link = match->next;
    if (link && !buckets->slots[slot]) {
        buckets->tags[slot / GROUP_SLOTS] &= ~((uint64_t)UINT8_MAX << 8 * (slot % GROUP_SLOTS));
        table->values--;
    }
}

void table_visit(const struct mask_table *table, void (*fn)(struct match *match))
{
    const struct buckets *buckets = table->buckets;

    for (size_t i = 0; i < slot_count(buckets); i++) {
        for (struct match *match = buckets->slots[i], *next; match; match = next) {
            next = match->next;
            fn(match);
        }
    }
}
