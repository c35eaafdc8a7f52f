/* SPDX-License-Identifier: BSD-3-Clause */
/* Using a flow table. table.h tells how it is laid out. */
#include "table.h"

#include <spinwire/net.h>

#include "base/error.h"

/* How many keys go through each stage together, so that their waits for memory overlap. */
enum { BATCH = 64 };

struct place {
    size_t group;
    unsigned index;
};

/* The checked build sees two threads in a table at once. The calls of one thread may nest. */
static struct spw_table *enter(struct spw_table *table)
{
    static _Thread_local char self;

    if (!SPW_CHECKED)
        return NULL;
    /* Relaxed, so that the check hides no race from ThreadSanitizer. */
    const void *user = atomic_exchange_explicit(&table->user, &self, memory_order_relaxed);

    check_use(!user || user == &self, "two threads used a flow table at once; give each its own");
    return user ? NULL : table;
}

static void leave(struct spw_table *const *entered)
{
    if (*entered)
        atomic_store_explicit(&(*entered)->user, NULL, memory_order_relaxed);
}

#define USE_TO_END(table) \
    struct spw_table *const entered __attribute__((cleanup(leave), unused)) = enter(table)

static inline struct flow *flow_at(const struct spw_table *table, size_t group, unsigned index)
{
    return (struct flow *)(table->flows + (group * GROUP_PLACES + index) * table->flow_size);
}

static inline size_t after(const struct spw_table *table, size_t group)
{
    return group + 1 < table->group_count ? group + 1 : 0;
}

/* With none it gives the last place, which is harmless to prefetch. */
static inline unsigned first_of(unsigned places)
{
    return (unsigned)__builtin_ctz(places | 1U << (GROUP_PLACES - 1));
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
static inline struct flow *search(const struct spw_table *table, const uint8_t *key, uint64_t hash,
                                  struct place *place)
{
    const size_t home = home_of(table, hash);
    size_t group = home;

    /* In a small table, flows may have passed every group. */
    do {
        for (unsigned places = places_with(&table->groups[group], tag_of(hash)); likely(places);
             places &= places - 1) {
            struct flow *flow = flow_at(table, group, first_of(places));

            if (!key || is_same_key(flow->key, key, table->key_size)) {
                *place = (struct place){group, first_of(places)};
                return flow;
            }
        }
    } while (table->groups[group].passed && (group = after(table, group)) != home);
    return NULL;
}

/* There are more places than the capacity, so one is free. */
static struct flow *add(struct spw_table *table, const uint8_t *key, uint64_t hash)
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
    memcpy(flow->key, key, table->key_size);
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

static inline void prefetch_flow(const struct spw_table *table, const void *flow)
{
    __builtin_prefetch(flow);
    if (table->flow_size > CACHE_LINE)
        __builtin_prefetch((const uint8_t *)flow + CACHE_LINE);
}

/* Out of line, so that the usual way keeps its registers. */
static __attribute__((noinline)) struct flow *search_slowly(const struct spw_table *table,
                                                            const uint8_t *key, uint64_t hash)
{
    struct place place;

    return search(table, key, hash, &place);
}

/*
 * Looks up a batch in three stages, and leaves its hashes. Whether a key is there is as hard to
 * predict as the traffic, so no branch depends on it.
 */
SIZED size_t find_batch(const struct spw_table *restrict table, const uint8_t *keys, size_t size,
                        size_t n, uint64_t now, void **restrict values, uint64_t *restrict hashes)
{
    /* A flow whose tag is right. Its key is wrong once in thousands. */
    struct {
        struct flow *flow;
        size_t key;
    } guesses[BATCH];
    size_t guessed = 0, homes[BATCH];

    for (size_t i = 0; i < n; i++) {
        hashes[i] = hash_key(table, keys + i * size, size);
        homes[i] = home_of(table, hashes[i]);
        __builtin_prefetch(&table->groups[homes[i]]);
    }
    for (size_t i = 0; i < n; i++) {
        const size_t home = homes[i];
        const unsigned places = places_with(&table->groups[home], tag_of(hashes[i]));
        size_t is_guessed = places != 0;
        /* A miss prefetches from group 0, which soon stays in the cache. */
        struct flow *flow = flow_at(table, home & -is_guessed, first_of(places));

        if (unlikely(table->groups[home].passed & (is_guessed - 1))) {
            flow = search_slowly(table, NULL, hashes[i]);
            is_guessed = flow != NULL;
        }
        prefetch_flow(table, flow);
        values[i] = NULL;
        guesses[guessed].flow = flow;
        guesses[guessed].key = i;
        guessed += is_guessed;
    }
    size_t found = guessed;
    for (size_t guess = 0; guess < guessed; guess++) {
        struct flow *flow = guesses[guess].flow;
        const size_t i = guesses[guess].key;

        if (unlikely(!is_same_key(flow->key, keys + i * size, size)) &&
            !(flow = search_slowly(table, keys + i * size, hashes[i]))) {
            found--;
            continue;
        }
        if (now)
            flow->used = now;
        values[i] = (uint8_t *)flow + value_offset(size);
    }
    return found;
}

static size_t find(const struct spw_table *table, const uint8_t *keys, size_t n, uint64_t now,
                   void **values, uint64_t *hashes)
{
    if (table->key_size == 16)
        return find_batch(table, keys, 16, n, now, values, hashes);
    if (table->key_size == sizeof(struct spw_tuple))
        return find_batch(table, keys, sizeof(struct spw_tuple), n, now, values, hashes);
    return find_batch(table, keys, table->key_size, n, now, values, hashes);
}

unsigned spw_table_lookup(struct spw_table *table, const void *keys, unsigned n, uint64_t now,
                          void **values)
{
    USE_TO_END(table);
    uint64_t hashes[BATCH];
    size_t found = 0;

    for (size_t first = 0; first < n; first += BATCH)
        found += find(table, (const uint8_t *)keys + first * table->key_size,
                      min_u64(n - first, BATCH), now, values + first, hashes);
    return (unsigned)found;
}

/* Returns how many more keys now have a value. */
static size_t add_missing(struct spw_table *table, const uint8_t *keys, size_t n, uint64_t now,
                          void **values, const uint64_t *hashes, bool *is_new)
{
    const size_t size = table->key_size;
    size_t found = 0;
    struct place place;

    for (size_t i = 0; i < n && spw_table_count(table) < table->capacity; i++) {
        const size_t home = home_of(table, hashes[i]);

        if (!values[i])
            prefetch_flow(table, flow_at(table, home, first_of(free_places(&table->groups[home]))));
    }
    for (size_t i = 0; i < n; i++) {
        if (values[i])
            continue;
        /* An earlier key of the batch may have added it. */
        struct flow *flow = search(table, keys + i * size, hashes[i], &place);

        if (!flow) {
            if (spw_table_count(table) == table->capacity)
                continue;
            flow = add(table, keys + i * size, hashes[i]);
            flow->used = now;
            if (is_new)
                is_new[i] = true;
        }
        values[i] = (uint8_t *)flow + value_offset(size);
        found++;
    }
    return found;
}

unsigned spw_table_insert(struct spw_table *table, const void *keys, unsigned n, uint64_t now,
                          void **values, bool *is_new)
{
    USE_TO_END(table);
    uint64_t hashes[BATCH];
    size_t found = 0;

    if (is_new)
        memset(is_new, 0, n * sizeof(*is_new));
    for (size_t first = 0; first < n; first += BATCH) {
        const uint8_t *batch = (const uint8_t *)keys + first * table->key_size;
        const size_t count = min_u64(n - first, BATCH);
        const size_t old = find(table, batch, count, now, values + first, hashes);

        found += old;
        if (old < count)
            found += add_missing(table, batch, count, now, values + first, hashes,
                                 is_new ? is_new + first : NULL);
    }
    return (unsigned)found;
}

unsigned spw_table_remove(struct spw_table *table, const void *keys, unsigned n)
{
    USE_TO_END(table);
    const uint32_t before = spw_table_count(table);
    const size_t size = table->key_size;
    uint64_t hashes[BATCH];
    void *values[BATCH];
    struct place place;

    for (size_t first = 0; first < n; first += BATCH) {
        const uint8_t *batch = (const uint8_t *)keys + first * size;
        const size_t count = min_u64(n - first, BATCH);

        find(table, batch, count, 0, values, hashes);
        for (size_t i = 0; i < count; i++)
            if (values[i] && search(table, batch + i * size, hashes[i], &place))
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
    USE_TO_END(table);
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
