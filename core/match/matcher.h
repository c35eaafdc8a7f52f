/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rules in software, by tuple-space search: those with one mask share a hash table, and a frame is
 * looked up once in each table. One thread at a time changes a matcher, and any number search it
 * meanwhile, as readers under RCU.
 */
#ifndef CORE_MATCH_MATCHER_H
#define CORE_MATCH_MATCHER_H

#include <stdatomic.h>

#include <spinwire/net.h>
#include <spinwire/rcu.h>

#include "rule/rule.h"
#include "sched/worker.h"

enum { MATCH_BURST = 64 };

struct edit;
struct mask_table;

struct match_tally {
    _Alignas(CACHE_LINE) counter_t packets;
    counter_t bytes;
};

/* What a search reads comes last, beside the value. */
struct match {
    struct spw_rcu_head rcu;
    struct mask_table *table;
    uint64_t effect; /* the same in rules whose order makes no difference; 0 if it is unique */
    void *owner;     /* for whoever added it */
    _Atomic(struct match *) next; /* with the same mask and value, and a higher rank */

    uint64_t rank;               /* a frame meets rules from the lowest to the highest */
    struct match_tally *tallies; /* one for each worker, and one that the rest share; or NULL */
    struct edit *edit;           /* NULL if it changes nothing */
    uint32_t mark;
    uint16_t queue, queues; /* the first, and how many RSS spreads over */
    uint16_t workers;       /* that have a tally */
    uint8_t fate;
    bool copies, rss_inner;
    uint64_t value[]; /* a word for each of its mask's */
};

/* All zeros is an empty one. */
struct matcher {
    _Atomic(struct mask_table *) first;
    _Atomic uint64_t changes;
    atomic_uint deep_tables; /* those that look past the outer ports */
    atomic_uint overtaken;   /* searches for which the next change must wait */
    struct mask_table *last;
    void *by_mask;
    uint64_t added;
};

/* Whether it has a rule with this one's priority and matches, or of its type. */
bool matcher_has(const struct matcher *matcher, const struct flow_spec *spec);

int matcher_add(struct matcher *matcher, const struct flow_spec *spec, struct match **match);
void matcher_remove(struct match *match);

/* Frees all its rules at once, so it must have no readers. */
void matcher_clear(struct matcher *matcher);

/* Calls fn for each rule, in no order. */
void matcher_visit(const struct matcher *matcher, void (*fn)(struct match *match));

/* A rule that takes all this one's frames and does something else, or NULL. */
struct match *matcher_find_hider(const struct match *match);

/*
 * For readers: gives each of up to MATCH_BURST packets the first rule that it matches among those
 * of `lowest_rank` and above, or NULL. `headers` are those of the packets' first segments. Each
 * answer is that of the rules as they were at some moment of the call, which waits for nobody.
 */
void matcher_find(struct matcher *matcher, struct spw_packet *const *packets,
                  const struct spw_headers *headers, unsigned n, uint64_t lowest_rank,
                  struct match **found);

/* Makes any thread a reader until the scope ends. A worker is one already. */
#define READ_RULES_TO_END()                                                \
    const bool is_guest_ __attribute__((cleanup(matcher_leave), unused)) = \
        !worker_is_reading() && matcher_enter()
bool matcher_enter(void);

static inline void matcher_leave(const bool *is_guest)
{
    if (*is_guest)
        spw_rcu_leave();
}

static inline bool matcher_is_empty(const struct matcher *matcher)
{
    return !atomic_load_explicit(&matcher->first, memory_order_relaxed);
}

static inline void match_count(const struct match *match, uint32_t frames, uint32_t bytes)
{
    struct match_tally *tallies = match->tallies;

    if (!tallies)
        return;
    if (likely(this_worker && this_worker->index < match->workers)) {
        counter_add(&tallies[this_worker->index].packets, frames);
        counter_add(&tallies[this_worker->index].bytes, bytes);
    } else {
        tallies[match->workers].packets += frames;
        tallies[match->workers].bytes += bytes;
    }
}

/* For a rule that has tallies. Any thread. */
struct spw_flow_counters match_total(const struct match *match);

#endif
