/* SPDX-License-Identifier: BSD-3-Clause */
#include "matcher.h"

#include <search.h>
#include <urcu/urcu-qsbr.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "edit.h"
#include "table.h"

/* A rank is a level, from the priority or type, above a count of the rules added before. */
enum { LEVEL_SHIFT = 44, FIRST_DEFAULT_LEVEL = 2 * (UINT16_MAX + 1) };

static uint64_t level_of(const struct spw_flow_rule *rule)
{
    return rule->type ? FIRST_DEFAULT_LEVEL + rule->type : 2U * rule->priority + !rule->dont_trap;
}

static void describe(const struct flow_spec *spec, struct mask *mask, union key *value)
{
    union key whole;

    key_of_rule(spec, &whole, value);
    memset(mask, 0, sizeof(*mask));
    for (unsigned i = 0; i < KEY_WORDS; i++) {
        if (whole.words[i]) {
            mask->at[mask->count] = (uint8_t)i;
            mask->bits[mask->count++] = whole.words[i];
        }
    }
}

static int compare_masks(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct mask));
}

static struct mask_table *find_table(const struct matcher *matcher, const struct mask *mask)
{
    struct mask_table *const *found = tfind(mask, &matcher->by_mask, compare_masks);

    return found ? *found : NULL;
}

bool matcher_has(const struct matcher *matcher, const struct flow_spec *spec)
{
    struct mask mask;
    union key value;

    describe(spec, &mask, &value);
    const struct mask_table *table = find_table(matcher, &mask);
    const struct match *match = table ? table_find(table, &value) : NULL;

    while (match && match->rank >> LEVEL_SHIFT < level_of(&spec->rule))
        match = match->next;
    return match && match->rank >> LEVEL_SHIFT == level_of(&spec->rule);
}

static void free_table(void *arg)
{
    struct mask_table *table = arg;

    free(table->buckets);
    free(table);
}

static void free_match(struct match *match)
{
    free(match->tallies);
    free(match->edit);
    free(match);
}

static void release_match(void *match)
{
    free_match(match);
}

static struct mask_table *add_table(struct matcher *matcher, const struct mask *mask)
{
    struct mask_table *table = calloc(1, sizeof(*table));

    if (!table)
        return NULL;
    memcpy(&table->mask, mask, sizeof(*mask));
    if (table_make_room(table) || !tsearch(table, &matcher->by_mask, compare_masks)) {
        free_table(table);
        return NULL;
    }
    table->is_deep = mask->count && mask->at[mask->count - 1] >= KEY_OUTER_WORDS;
    table->matcher = matcher;
    table->previous = matcher->last;
    matcher->deep_tables += table->is_deep;
    *(matcher->last ? &matcher->last->next : &matcher->first) = table;
    return matcher->last = table;
}

static void remove_table(struct matcher *matcher, struct mask_table *table)
{
    struct mask_table *next = table->next;

    *(table->previous ? &table->previous->next : &matcher->first) = next;
    *(next ? &next->previous : &matcher->last) = table->previous;
    matcher->deep_tables -= table->is_deep;
    tdelete(table, &matcher->by_mask, compare_masks);
    spw_rcu_retire(&table->rcu, free_table, table);
}

/* Its second cache line is all that most searches read. */
static struct match *make_match(const struct spw_flow_rule *rule, const struct mask *mask,
                                const union key *value)
{
    struct match *match = alloc_lines(sizeof(*match) + mask->count * sizeof(uint64_t));
    char effect[SPW_FLOW_TEXT_SIZE];

    if (!match)
        return NULL;
    match->effect = flow_effect(rule, effect) ? hash_text(effect) : 0;
    match->mark = rule->mark;
    match->queue = (uint16_t)rule->queue;
    match->queues = (uint16_t)(rule->fate == SPW_FLOW_RSS ? rule->last_queue - rule->queue + 1 : 1);
    match->fate = (uint8_t)rule->fate;
    match->workers = (uint16_t)spw_worker_count();
    match->tallies =
        rule->count ? alloc_lines((match->workers + 1U) * sizeof(struct match_tally)) : NULL;
    match->copies = rule->dont_trap || rule->type == SPW_FLOW_SNIFFER;
    match->rss_inner = rule->rss_inner;
    for (size_t i = 0; i < mask->count; i++)
        match->value[i] = value->words[mask->at[i]];
    if ((rule->count && !match->tallies) || edit_create(rule, &match->edit)) {
        free_match(match);
        return NULL;
    }
    return match;
}

/* A search is short, and none is overtaken while this waits. */
static void begin_change(struct matcher *matcher)
{
    while (matcher->overtaken)
        sched_yield();
    matcher->changes++;
}

int matcher_add(struct matcher *matcher, const struct flow_spec *spec, struct match **made)
{
    struct mask mask;
    union key value;

    describe(spec, &mask, &value);
    struct match *match = make_match(&spec->rule, &mask, &value);

    if (!match)
        return fail_no_memory();
    struct mask_table *table = find_table(matcher, &mask);

    if (table ? table_make_room(table) : !(table = add_table(matcher, &mask))) {
        free_match(match);
        return fail_no_memory();
    }
    match->table = table;
    match->rank = level_of(&spec->rule) << LEVEL_SHIFT | matcher->added++;
    begin_change(matcher);
    table_add(table, match);
    *made = match;
    return 0;
}

void matcher_remove(struct match *match)
{
    struct mask_table *table = match->table;
    struct matcher *matcher = table->matcher;

    begin_change(matcher);
    table_remove(table, match);
    if (!table->values)
        remove_table(matcher, table);
    spw_rcu_retire(&match->rcu, release_match, match);
}

struct spw_flow_counters match_total(const struct match *match)
{
    struct spw_flow_counters total = {.size = sizeof(total)};

    for (size_t i = 0; i <= match->workers; i++) {
        total.packets += counter_read(&match->tallies[i].packets);
        total.bytes += counter_read(&match->tallies[i].bytes);
    }
    return total;
}

void matcher_visit(const struct matcher *matcher, void (*fn)(struct match *match))
{
    for (const struct mask_table *table = matcher->first; table; table = table->next)
        table_visit(table, fn);
}

void matcher_clear(struct matcher *matcher)
{
    matcher_visit(matcher, free_match);
    tdestroy(matcher->by_mask, free_table);
    memset(matcher, 0, sizeof(*matcher));
}

static bool is_within(const struct mask *mask, const struct mask *other)
{
    for (size_t i = 0, j = 0; i < mask->count; i++) {
        while (j < other->count && other->at[j] < mask->at[i])
            j++;
        if (j == other->count || other->at[j] != mask->at[i] || mask->bits[i] & ~other->bits[j])
            return false;
    }
    return true;
}

struct match *matcher_find_hider(const struct match *match)
{
    const struct matcher *matcher = match->table->matcher;
    const union key key = match_key(match);

    for (const struct mask_table *table = matcher->first; table; table = table->next) {
        if (!is_within(&table->mask, &match->table->mask))
            continue;
        for (struct match *other = table_find(table, &key); other && other->rank < match->rank;
             other = other->next)
            if (!other->copies && (!other->effect || other->effect != match->effect))
                return other;
    }
    return NULL;
}

/* The app may have made its thread a reader through liburcu itself. */
bool matcher_enter(void)
{
    if (urcu_qsbr_read_ongoing())
        return false;
    spw_rcu_enter();
    return true;
}

struct search {
    unsigned n;
    uint64_t lowest_rank;
    struct match **found;
    uint64_t ranks[MATCH_BURST]; /* of what has been found so far */
    union key keys[MATCH_BURST];
};

/* A frame that may have a rule in a table. */
struct hopeful {
    uint64_t hash;
    unsigned number;
};

/* It has no branch that depends on a frame, so a full table costs no more than an empty one. */
static inline __attribute__((always_inline)) size_t
sift(const struct mask *restrict mask, size_t words, const struct buckets *buckets,
     const struct search *restrict search, struct hopeful *restrict hopefuls)
{
    const size_t last_group = buckets->last_group;
    const unsigned n = search->n;
    struct mask held; /* in registers, across the atomic loads */
    size_t count = 0;

    for (size_t i = 0; i < words; i++) {
        held.at[i] = mask->at[i];
        held.bits[i] = mask->bits[i];
    }
    for (unsigned i = 0; i < n; i++) {
        const uint64_t hash = mask_hash(&held, words, &search->keys[i]);
        const uint64_t tags =
            atomic_load_explicit(&buckets->tags[hash & last_group], memory_order_acquire);

        hopefuls[count] = (struct hopeful){hash, i};
        count += !!(slots_with_tag(tags, hash) | (tags & GROUP_OVERFLOWED));
    }
    return count;
}

/* The rules are all fetched before any is compared, so that their cache misses overlap. */
static void search_table(const struct mask_table *table, struct search *search)
{
    const struct buckets *buckets = atomic_load_explicit(&table->buckets, memory_order_acquire);
    const struct mask *mask = &table->mask;
    struct hopeful hopefuls[MATCH_BURST];
    const size_t count = mask->count == 1   ? sift(mask, 1, buckets, search, hopefuls)
                         : mask->count == 2 ? sift(mask, 2, buckets, search, hopefuls)
                         : mask->count == 3 ? sift(mask, 3, buckets, search, hopefuls)
                                            : sift(mask, mask->count, buckets, search, hopefuls);
    size_t slot;

    for (size_t k = 0; k < count; k++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): sift() wrote it. */
        const size_t group = hopefuls[k].hash & buckets->last_group;
        const uint64_t tags = atomic_load_explicit(&buckets->tags[group], memory_order_relaxed);
        const uint64_t bits = slots_with_tag(tags, hopefuls[k].hash) | UINT64_C(1) << 55;

        slot = group * GROUP_SLOTS + (size_t)__builtin_ctzll(bits) / 8;
        __builtin_prefetch((const void *)((uintptr_t)atomic_load_explicit(&buckets->slots[slot],
                                                                          memory_order_relaxed) +
                                          offsetof(struct match, rank)));
    }
    for (size_t k = 0; k < count; k++) {
        const size_t i = hopefuls[k].number;
        struct match *match =
            buckets_find(buckets, mask, &search->keys[i], hopefuls[k].hash, &slot);

        while (match && unlikely(match->rank < search->lowest_rank))
            match = atomic_load_explicit(&match->next, memory_order_acquire);
        if (match && match->rank < search->ranks[i]) {
            search->ranks[i] = match->rank;
            search->found[i] = match;
        }
    }
}

/*
 * Returns false if a change began meanwhile. A search that two changes overtake may miss both a new
 * rule and the old one that it replaces.
 */
static bool search_tables(const struct matcher *matcher, struct spw_packet *const *packets,
                          const struct spw_headers *headers, struct search *search)
{
    const uint64_t changes = matcher->changes;
    const bool is_deep = matcher->deep_tables;

    for (unsigned i = 0; i < search->n; i++) {
        key_of_packet(packets[i], &headers[i], is_deep, &search->keys[i]);
        search->ranks[i] = UINT64_MAX;
        search->found[i] = NULL;
    }
    for (const struct mask_table *table = matcher->first; table; table = table->next)
        if (is_deep || !table->is_deep)
            search_table(table, search);
    return matcher->changes == changes;
}

/* Once the writer is told to wait, it can begin only one more change. So three tries are enough. */
void matcher_find(struct matcher *matcher, struct spw_packet *const *packets,
                  const struct spw_headers *headers, unsigned n, uint64_t lowest_rank,
                  struct match **found)
{
    struct search search;

    search.n = n;
    search.lowest_rank = lowest_rank;
    search.found = found;
    if (likely(search_tables(matcher, packets, headers, &search)))
        return;
    matcher->overtaken++;
    while (!search_tables(matcher, packets, headers, &search)) {
    }
    matcher->overtaken--;
}
