/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Threads push and pop in every mode, choosing call styles and lengths from a seed (SPINWIRE_SEED
 * overrides it). Each element must arrive once, intact, and in its producer's order.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "ring/layout.h"
#include "rings.h"

enum { THREADS_MAX = 8, CALL_MAX = 40, ELEMENT_MAX = 28, CPUS = 2 };

enum style { ONE, BURST, BULK, IN_PLACE };

struct plan {
    uint32_t capacity, element_size;
    unsigned threads;  /* on each shared side */
    unsigned elements; /* in all */
    uint64_t first_position;
};

/* An element is its label, then filler that depends on the label. */
struct label {
    uint32_t producer, serial;
};

struct trial {
    struct plan plan;
    struct spw_ring *ring;
    unsigned producers, each;
    atomic_uint producing, damaged, reordered, miscounted;
    atomic_uchar *arrivals;
};

struct party {
    struct trial *trial;
    pthread_t thread;
    uint32_t id;
    bool single;
    unsigned seed;
    uint32_t next[THREADS_MAX]; /* for a consumer, the lowest serial still to come by producer */
};

static unsigned seed = 1;

/* Relaxed, so that only the ring orders the threads in ThreadSanitizer's eyes. */
#define BUMP(counter) atomic_fetch_add_explicit(counter, 1, memory_order_relaxed)

static unsigned below(struct party *party, unsigned bound)
{
    return (unsigned)rand_r(&party->seed) % bound;
}

static enum style pick_style(struct party *party)
{
    return below(party, party->single ? IN_PLACE + 1 : IN_PLACE);
}

static unsigned pick_length(struct party *party, enum style style)
{
    unsigned beyond_full = party->trial->plan.capacity + 1;

    return style == ONE ? 1 : 1 + below(party, beyond_full < CALL_MAX ? beyond_full : CALL_MAX);
}

static void write_element(unsigned char *element, size_t size, struct label label)
{
    memcpy(element, &label, sizeof(label));
    memset(element + sizeof(label), (int)(label.serial + label.producer), size - sizeof(label));
}

static unsigned push_some(struct party *party, enum style style, const void *elements, unsigned n)
{
    struct spw_ring *ring = party->trial->ring;
    void *slots;

    if (style == ONE)
        return spw_ring_push(ring, elements);
    if (style == BURST)
        return spw_ring_push_burst(ring, elements, n);
    if (style == BULK)
        return spw_ring_push_bulk(ring, elements, n) ? n : 0;
    n = (unsigned)spw_ring_push_reserve(ring, &slots, n);
    memcpy(slots, elements, n * party->trial->plan.element_size);
    n = below(party, n + 1);
    spw_ring_push_commit(ring, n);
    return n;
}

static unsigned pop_some(struct party *party, enum style style, void *elements, unsigned n)
{
    struct spw_ring *ring = party->trial->ring;
    void *slots;

    if (style == ONE)
        return spw_ring_pop(ring, elements);
    if (style == BURST)
        return spw_ring_pop_burst(ring, elements, n);
    if (style == BULK)
        return spw_ring_pop_bulk(ring, elements, n) ? n : 0;
    n = (unsigned)spw_ring_pop_reserve(ring, &slots, n);
    memcpy(elements, slots, n * party->trial->plan.element_size);
    n = below(party, n + 1);
    spw_ring_pop_commit(ring, n);
    return n;
}

/* Mostly retries at once, which keeps calls overlapping. */
static void after_nothing(struct party *party)
{
    if (below(party, 64) == 0)
        give_way();
}

static void *produce(void *argument)
{
    struct party *party = argument;
    struct trial *trial = party->trial;
    size_t size = trial->plan.element_size;
    unsigned char elements[CALL_MAX * ELEMENT_MAX];

    for (unsigned sent = 0; sent < trial->each;) {
        enum style style = pick_style(party);
        unsigned n = pick_length(party, style);

        if (n > trial->each - sent)
            n = trial->each - sent;
        for (unsigned i = 0; i < n; i++)
            write_element(elements + i * size, size, (struct label){party->id, sent + i});
        n = push_some(party, style, elements, n);
        sent += n;
        if (!n)
            after_nothing(party);
    }
    atomic_fetch_sub(&trial->producing, 1);
    return NULL;
}

static void record(struct party *party, const unsigned char *element)
{
    struct trial *trial = party->trial;
    unsigned char expected[ELEMENT_MAX];
    struct label label;

    memcpy(&label, element, sizeof(label));
    write_element(expected, trial->plan.element_size, label);
    if (label.producer >= trial->producers || label.serial >= trial->each ||
        memcmp(element, expected, trial->plan.element_size) != 0) {
        BUMP(&trial->damaged);
        return;
    }
    if (label.serial < party->next[label.producer])
        BUMP(&trial->reordered);
    party->next[label.producer] = label.serial + 1;
    BUMP(&trial->arrivals[label.producer * trial->each + label.serial]);
}

static void *consume(void *argument)
{
    struct party *party = argument;
    struct trial *trial = party->trial;
    unsigned char elements[CALL_MAX * ELEMENT_MAX];

    for (;;) {
        enum style style = pick_style(party);
        unsigned n = pop_some(party, style, elements, pick_length(party, style));

        for (unsigned i = 0; i < n; i++)
            record(party, elements + i * trial->plan.element_size);
        if (n)
            continue;
        bool last_look = atomic_load(&trial->producing) == 0;
        unsigned count = spw_ring_count(trial->ring);
        if (count > trial->plan.capacity)
            BUMP(&trial->miscounted);
        if (last_look && count == 0)
            return NULL;
        after_nothing(party);
    }
}

static void start(struct trial *trial, struct party *parties, unsigned n, void *(*job)(void *))
{
    for (unsigned i = 0; i < n; i++) {
        parties[i] = (struct party){.trial = trial, .id = i, .single = n == 1};
        parties[i].seed = (unsigned)rand_r(&seed);
        assert_int_equal(pthread_create(&parties[i].thread, NULL, job, &parties[i]), 0);
    }
}

static void join(struct party *parties, unsigned n)
{
    for (unsigned i = 0; i < n; i++)
        assert_int_equal(pthread_join(parties[i].thread, NULL), 0);
}

static void run_mode(struct plan plan, unsigned mode)
{
    struct party producers[THREADS_MAX], consumers[THREADS_MAX];
    unsigned consumer_count = mode & SINGLE_CONSUMER ? 1 : plan.threads;
    struct trial trial = {
        .plan = plan,
        .ring = make_ring(mode, plan.capacity, plan.element_size),
        .producers = mode & SINGLE_PRODUCER ? 1 : plan.threads,
        .arrivals = calloc(plan.elements, sizeof(atomic_uchar)),
    };

    trial.each = plan.elements / trial.producers;
    trial.producing = trial.producers;
    ring_reset(trial.ring, plan.first_position);
    start(&trial, consumers, consumer_count, consume);
    start(&trial, producers, trial.producers, produce);
    join(producers, trial.producers);
    join(consumers, consumer_count);

    assert_int_equal(trial.damaged, 0);
    assert_int_equal(trial.reordered, 0);
    assert_int_equal(trial.miscounted, 0);
    for (unsigned i = 0; i < trial.producers * trial.each; i++)
        assert_int_equal(trial.arrivals[i], 1);
    free(trial.arrivals);
    spw_ring_destroy(trial.ring);
}

static void run(struct plan plan)
{
    for (unsigned mode = 0; mode < MODES; mode++)
        run_mode(plan, mode);
}

static void many_threads(void **state)
{
    (void)state;
    run((struct plan){1024, 8, THREADS_MAX, 400000, 0});
}

static void odd_sizes(void **state)
{
    (void)state;
    run((struct plan){100, ELEMENT_MAX, 3, 100000, 0});
}

static void four_slots(void **state)
{
    (void)state;
    run((struct plan){4, 8, 3, 2000, 0});
}

static void one_slot(void **state)
{
    (void)state;
    run((struct plan){1, 9, 2, 500, 0});
}

static void across_wraps(void **state)
{
    const uint64_t wraps[] = {1ULL << 31, 1ULL << 32, 1ULL << 63, 0};

    (void)state;
    for (size_t i = 0; i < LENGTH(wraps); i++) {
        run((struct plan){4, 8, 3, 200, wraps[i] - 101});
        run((struct plan){61, 12, 3, 3000, wraps[i] - 1501});
    }
}

/* So that threads outnumber CPUs on any machine. */
static int keep_few_cpus(void **state)
{
    cpu_set_t set;

    (void)state;
    if (sched_getaffinity(0, sizeof(set), &set))
        return -1;
    for (size_t cpu = 0; CPU_COUNT(&set) > CPUS; cpu++)
        CPU_CLR(cpu, &set);
    return sched_setaffinity(0, sizeof(set), &set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_threads), cmocka_unit_test(odd_sizes),
        cmocka_unit_test(four_slots),   cmocka_unit_test(one_slot),
        cmocka_unit_test(across_wraps),
    };
    const char *chosen = getenv("SPINWIRE_SEED");

    if (chosen)
        seed = (unsigned)strtoul(chosen, NULL, 0);
    print_message("seed %u\n", seed);
    return cmocka_run_group_tests(tests, keep_few_cpus, NULL);
}
