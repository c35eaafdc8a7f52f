/* SPDX-License-Identifier: BSD-3-Clause */
/* Using a flow table. table.h tells how it is laid out. */
#include "table.h"

#include <spinwire/net.h>

/* How many keys go through each stage together, so that their waits for memory overlap. */
enum { BATCH = 64 };

struct place {
    size_t group;
    unsigned index;
};

static inline struct flow *flow_at(const struct spw_table *table, size_t group, unsigned index)
{
    return (struct flow *)(table->flows + (group * GROUP_PLACES + index) * table->flow_size);
}

static inline size_t after(const struct spw_table *table, size_t group)
{
    return group + 1 < table->group_count ? group + 1 : 0;
}

static inline unsigned first_of(unsigned places)
{
    return (unsigned)__builtin_ctz(places);
}

static void set_count(struct spw_table *table, uint32_t count)
{
    atomic_store_explicit(&table->count, count, memory_order_relaxed);
}

uint32_t spw_table_count(const struct spw_table *table)
{
    return atomic_load_explicit(&table->count, memory_order_relaxed);
}

/* With no key, finds the first flow that has the tag, and reads no flow. */
SIZED struct flow *search(const struct spw_table *table, const uint8_t *key, size_t size,
                          uint64_t hash, struct place *place)
{
    const size_t home = home_of(table, hash);
    size_t group = home;

    /* In a small table, flows may have passed every group. */
    do {
        for (unsigned places = places_with(&table->groups[group], tag_of(hash)); likely(places);
             places &= places - 1) {
            struct flow *flow = flow_at(table, group, first_of(places));

            if (!key || is_same_key(flow->key, key, size)) {
                *place = (struct place){group, first_of(places)};
                return flow;
            }
        }
    } while (table->groups[group].passed && (group = after(table, group)) != home);
    return NULL;
}

/* There are more places than the capacity, so one is free. */
SIZED struct flow *add(struct spw_table *table, const uint8_t *key, size_t size, uint64_t hash)
{
    size_t group = home_of(table, hash);
    unsigned places;

    for (; !(places = free_places(&table->groups[group])); group = after(table, group))
        if (table->groups[group].passed != PASSED_STUCK)
            table->groups[group].passed++;
    struct flow *flow = flow_at(table, group, first_of(places));

    table->groups[group].tags[first_of(places)] = tag_of(hash);
    set_count(table, spw_table_count(table) + 1);
    memset(flow, 0, table->flow_size);
    memcpy(flow->key, key, size);
    return flow;
}

static void vacate(struct spw_table *table, struct place place, uint64_t hash)
{
    for (size_t group = home_of(table, hash); group != place.group; group = after(table, group))
        if (table->groups[group].passed != PASSED_STUCK)
            table->groups[group].passed--;
    table->groups[place.group].tags[place.index] = 0;
    set_count(table, spw_table_count(table) - 1);
}

static inline void prefetch_flow(const struct spw_table *table, const struct flow *flow)
{
    __builtin_prefetch(flow);
    if (table->reach)
        __builtin_prefetch((const uint8_t *)flow + table->reach);
}

/*
 * The first two stages: hashes the keys, and guesses each one's flow from the tags alone. A guess
 * is wrong once in thousands, but NULL is sure.
 */
SIZED void guess(const struct spw_table *table, const uint8_t *keys, size_t size, size_t n,
                 uint64_t *hashes, struct flow **guesses)
{
    struct place place;

    for (size_t i = 0; i < n; i++) {
        hashes[i] = hash_key(table, keys + i * size, size);
        __builtin_prefetch(&table->groups[home_of(table, hashes[i])]);
    }
    for (size_t i = 0; i < n; i++) {
        guesses[i] = search(table, NULL, size, hashes[i], &place);
        if (likely(guesses[i]))
            prefetch_flow(table, guesses[i]);
    }
}

/* Out of line, so that the usual way keeps its registers. */
static __attribute__((noinline)) struct flow *search_again(const struct spw_table *table,
                                                           const uint8_t *key, uint64_t hash)
{
    struct place place;

    return search(table, key, table->key_size, hash, &place);
}

SIZED unsigned find_all(struct spw_table *table, const uint8_t *keys, size_t size, size_t n,
                        uint64_t now, void **values, bool adds, bool *is_new)
{
    unsigned found = (unsigned)n;
    uint64_t hashes[BATCH];
    struct flow *guesses[BATCH];

    if (is_new)
        memset(is_new, 0, n * sizeof(*is_new));
    for (size_t first = 0; first < n; first += BATCH) {
        const size_t count = min_u64(n - first, BATCH);

        guess(table, keys, size, count, hashes, guesses);
        for (size_t i = 0; i < count; i++, keys += size) {
            struct flow *flow = guesses[i];
            struct place place;

            if (likely(flow) && unlikely(!is_same_key(flow->key, keys, size)))
                flow = search_again(table, keys, hashes[i]);
            /* An earlier key of the batch may have added it since the guess. */
            if (adds && !flow && !(flow = search(table, keys, size, hashes[i], &place)) &&
                spw_table_count(table) < table->capacity) {
                flow = add(table, keys, size, hashes[i]);
                if (is_new)
                    is_new[first + i] = true;
            }
            if (unlikely(!flow)) {
                values[first + i] = NULL;
                found--;
                continue;
            }
            if (now)
                flow->used = now;
            values[first + i] = (uint8_t *)flow + value_offset(size);
        }
    }
    return found;
}

SIZED unsigned find_by_size(struct spw_table *table, const void *keys, unsigned n, uint64_t now,
                            void **values, bool adds, bool *is_new)
{
    if (table->key_size == 16)
        return find_all(table, keys, 16, n, now, values, adds, is_new);
    if (table->key_size == sizeof(struct spw_tuple))
        return find_all(table, keys, sizeof(struct spw_tuple), n, now, values, adds, is_new);
    return find_all(table, keys, table->key_size, n, now, values, adds, is_new);
}

unsigned spw_table_lookup(struct spw_table *table, const void *keys, unsigned n, uint64_t now,
                          void **values)
{
    return find_by_size(table, keys, n, now, values, false, NULL);
}

unsigned spw_table_insert(struct spw_table *table, const void *keys, unsigned n, uint64_t now,
                          void **values, bool *is_new)
{
    return find_by_size(table, keys, n, now, values, true, is_new);
}

unsigned spw_table_remove(struct spw_table *table, const void *keys, unsigned n)
{
    const uint32_t before = spw_table_count(table);
    const size_t size = table->key_size;
    const uint8_t *key = keys;
    uint64_t hashes[BATCH];
    struct flow *guesses[BATCH];
    struct place place;

    for (size_t first = 0; first < n; first += BATCH) {
        const size_t count = min_u64(n - first, BATCH);

        guess(table, key, size, count, hashes, guesses);
        for (size_t i = 0; i < count; i++, key += size)
            if (guesses[i] && search(table, key, size, hashes[i], &place))
                vacate(table, place, hashes[i]);
    }
    return before - spw_table_count(table);
}

static void prefetch_group(const struct spw_table *table, size_t group)
{
    for (unsigned index = 0; index < GROUP_PLACES; index++)
        if (table->groups[group].tags[index])
            __builtin_prefetch(flow_at(table, group, index));
}

unsigned spw_table_expire(struct spw_table *table, uint64_t now, uint64_t timeout, unsigned steps,
                          spw_table_expire_fn *fn, void *arg)
{
    size_t left = round_up(min_u32(steps, table->capacity), GROUP_SHARE) / GROUP_SHARE;
    unsigned removed = 0;

    for (struct place place = {table->next_swept, 0}; left--; place.group = table->next_swept) {
        const uint16_t *tags = table->groups[place.group].tags;

        table->next_swept = (uint32_t)after(table, place.group);
        if (left)
            prefetch_group(table, table->next_swept);
        for (place.index = 0; place.index < GROUP_PLACES; place.index++) {
            if (!tags[place.index])
                continue;
            struct flow *flow = flow_at(table, place.group, place.index);
            void *value = (uint8_t *)flow + value_offset(table->key_size);
            const uint64_t idle = now > flow->used ? now - flow->used : 0;

            if (idle >= timeout && (!fn || fn(flow->key, value, idle, arg)) && tags[place.index]) {
                vacate(table, place, hash_key(table, flow->key, table->key_size));
                removed++;
            }
        }
    }
    return removed;
}
