/* SPDX-License-Identifier: BSD-3-Clause */
/* Routes against a plain list that is searched from end to end, under seeded random changes. */
#include <pthread.h>

#include "../unit/support.h"

enum { PREFIXES = 250, PROBES = 3 * PREFIXES, STEPS = 240, READERS = 2, TOO_MANY = 1500 };

/* A route that is not in the table has the value SPW_NO_ROUTE. */
static struct spw_route list[PREFIXES];
static uint8_t probes[PROBES][16];
static uint32_t probes4[PROBES];
static bool covers[PROBES][PREFIXES];

static struct spw_routes *table;
static uint8_t version;
static uint64_t seed;

/* The answers after each step. Readers may look at one more than `steps_done`. */
static uint32_t expected[STEPS + 1][PROBES];
static atomic_uint steps_done, bursts_read, wrong_answers;

static unsigned below(unsigned limit)
{
    return next_random(&seed) % limit;
}

static bool bit_of(const uint8_t *address, unsigned bit)
{
    return address[bit / 8] >> (7 - bit % 8) & 1;
}

/* Sets the bits from `first` on to zero, to one, or with -1 at random. */
static void fill_from(uint8_t *address, unsigned first, int with)
{
    for (unsigned bit = first; bit < (version == 4 ? 32U : 128U); bit++)
        if (bit_of(address, bit) != (with < 0 ? below(2) : (unsigned)with))
            address[bit / 8] ^= (uint8_t)(0x80 >> bit % 8);
}

static int in_order(const void *one, const void *other)
{
    return memcmp(one, other, offsetof(struct spw_route, reserved));
}

/* Each prefix parts from an earlier one shortly before its end, so they nest and share nodes. */
static void make_prefixes(void)
{
    const unsigned bits = version == 4 ? 32 : 128;

    for (unsigned count = 0; count < PREFIXES;) {
        struct spw_route route = count ? list[below(count)] : (struct spw_route){0};
        bool is_new = true;

        route.version = version;
        route.value = SPW_NO_ROUTE;
        route.length = (uint8_t)(below(2) ? below(bits + 1) : bits / 4 + below(17));
        fill_from(route.address, route.length - below(route.length < 9 ? route.length + 1U : 9),
                  -1);
        fill_from(route.address, route.length, 0);
        for (unsigned i = 0; i < count; i++)
            is_new &= in_order(&list[i], &route) != 0;
        if (is_new)
            list[count++] = route;
    }
    qsort(list, PREFIXES, sizeof(*list), in_order);
}

/* The first address of each prefix, its last, and one in it or beside it. */
static void make_probes(void)
{
    for (unsigned p = 0; p < PROBES; p++) {
        const struct spw_route *route = &list[p * 7 % PREFIXES];
        const bool at_random = p % 3 == 2;

        memcpy(probes[p], route->address, 16);
        fill_from(probes[p], route->length - (at_random && route->length ? 1U : 0U),
                  at_random ? -1 : (int)p % 3);
        memcpy(&probes4[p], probes[p], 4);
        for (unsigned i = 0; i < PREFIXES; i++) {
            const unsigned bytes = list[i].length / 8, rest = list[i].length % 8;

            covers[p][i] = !memcmp(probes[p], list[i].address, bytes) &&
                           (!rest || !((probes[p][bytes] ^ list[i].address[bytes]) >> (8 - rest)));
        }
    }
}

static const struct spw_route *longest(unsigned probe, unsigned max_length)
{
    const struct spw_route *best = NULL;

    for (unsigned i = 0; i < PREFIXES; i++)
        if (covers[probe][i] && list[i].value != SPW_NO_ROUTE && list[i].length <= max_length &&
            (!best || list[i].length > best->length))
            best = &list[i];
    return best;
}

static void look_up(unsigned first, unsigned count, uint32_t *values)
{
    if (version == 4)
        spw_routes_lookup4(table, &probes4[first], values, count);
    else
        spw_routes_lookup6(table, probes[first], values, count);
}

static void *read_until_done(void *unused)
{
    uint32_t values[PROBES];

    for (unsigned before, last_seen = 0, repeats = 0; (before = steps_done) < STEPS;
         bursts_read++) {
        /* A slow step must not cost a core. */
        repeats = before == last_seen ? repeats + 1 : 0;
        last_seen = before;
        if (repeats > 1)
            usleep(100 * repeats);
        spw_rcu_enter();
        look_up(0, PROBES, values);
        spw_rcu_leave();
        const unsigned after = steps_done, last = after < STEPS ? after + 1 : STEPS;

        for (unsigned p = 0; p < PROBES; p++) {
            unsigned step = before;

            while (step <= last && expected[step][p] != values[p])
                step++;
            if (step > last)
                wrong_answers++;
        }
    }
    return unused;
}

static void check_lookups(const uint32_t *answers)
{
    uint32_t values[PROBES + 1];

    spw_rcu_enter();
    for (unsigned first = 0, count; first < PROBES; first += count) {
        count = below(150);
        count = count < PROBES - first ? count : PROBES - first;
        values[first + count] = 0xdeadbeef;
        look_up(first, count, &values[first]);
        assert_int_equal(values[first + count], 0xdeadbeef);
    }
    spw_rcu_leave();
    assert_memory_equal(values, answers, PROBES * sizeof(*values));
}

static void check_walk_and_match(void)
{
    struct spw_routes_stats stats = {.size = sizeof(stats)};
    struct spw_route route = {0};
    unsigned count = 0;

    for (unsigned i = 0; i < PREFIXES; i++) {
        if (list[i].value == SPW_NO_ROUTE)
            continue;
        assert_int_equal(spw_routes_next(table, &route), 1);
        assert_memory_equal(&route, &list[i], sizeof(route));
        count++;
    }
    assert_int_equal(spw_routes_next(table, &route), 0);
    assert_ok(spw_routes_stats(table, &stats));
    assert_int_equal(version == 4 ? stats.ipv4_routes : stats.ipv6_routes, count);

    for (unsigned p = 0; p < PROBES; p += 5) {
        route = (struct spw_route){.version = version,
                                   .length = (uint8_t)below(version == 4 ? 33 : 129)};
        memcpy(route.address, probes[p], 16);
        const struct spw_route *best = longest(p, route.length);

        assert_int_equal(spw_routes_match(table, &route), best ? 0 : -ENOENT);
        if (best)
            assert_memory_equal(&route, best, sizeof(route));
    }
}

/* Values widen twice, and the table is all but emptied once. Few values make neighbours agree. */
static unsigned make_step(unsigned step, struct spw_route *changes)
{
    static const uint32_t largest[] = {2, 254, 255, 65534, 65535, SPW_ROUTE_MAX_VALUE};
    const bool fills = step % 200 == 100, empties = step == 110;
    const unsigned count = fills || empties ? PREFIXES : below(4) ? 1 : 1 + below(30);

    for (unsigned i = 0; i < count; i++) {
        struct spw_route *route = &list[fills || empties ? i : below(PREFIXES)];

        route->value = below(2) ? below(3) : largest[step * 6 / STEPS] - below(3);
        if (empties ? i % 16 : !fills && below(5) < 2)
            route->value = SPW_NO_ROUTE;
        changes[i] = *route;
    }
    return count;
}

/* These changes, and then more routes than the table's memory holds. */
static void fail_to_change(const struct spw_route *first, unsigned count)
{
    static struct spw_route changes[PREFIXES + TOO_MANY];

    memcpy(changes, first, count * sizeof(*first));
    for (unsigned i = 0; i < TOO_MANY; i++)
        changes[count + i] =
            (struct spw_route){.address = {0xfd, (uint8_t)(i >> 8), (uint8_t)i, 1, 1, 1},
                               .version = 6,
                               .length = 48,
                               .value = 100};
    assert_refused(spw_routes_change(table, changes, count + TOO_MANY), ENOSPC, "raise max_bytes");
}

static void change_under_readers(void)
{
    static struct spw_route changes[STEPS][PREFIXES], lists[STEPS][PREFIXES];
    unsigned counts[STEPS];
    pthread_t readers[READERS];

    make_prefixes();
    make_probes();
    memset(expected[0], 0xff, sizeof(expected[0]));
    for (unsigned step = 0; step < STEPS; step++) {
        counts[step] = make_step(step, changes[step]);
        memcpy(lists[step], list, sizeof(list));
        for (unsigned p = 0; p < PROBES; p++) {
            const bool is_touched =
                counts[step] > 1 ||
                covers[p][(struct spw_route *)bsearch(changes[step], list, PREFIXES, sizeof(*list),
                                                      in_order) -
                          list];
            const struct spw_route *best = is_touched ? longest(p, 128) : NULL;

            expected[step + 1][p] = best         ? best->value
                                    : is_touched ? SPW_NO_ROUTE
                                                 : expected[step][p];
        }
    }

    assert_ok(spw_routes_create(
        &table, &(struct spw_routes_config){.size = sizeof(struct spw_routes_config),
                                            .max_bytes = 3 << 20}));
    steps_done = 0;
    for (unsigned i = 0; i < READERS; i++)
        assert_int_equal(pthread_create(&readers[i], NULL, read_until_done, NULL), 0);
    for (unsigned step = 0; step < STEPS; step++) {
        if (step % 40 == 0) {
            const unsigned seen = bursts_read;

            wait_until(bursts_read != seen);
        }
        /* Readers must never see the first of these. The second is then tried again, and fits. */
        if (step % 120 == 60)
            fail_to_change(lists[(step + STEPS / 2) % STEPS], PREFIXES);
        if (step % 200 == 100) {
            fail_to_change(changes[step], counts[step]);
            check_lookups(expected[step]);
        }
        assert_ok(spw_routes_change(table, changes[step], counts[step]));
        steps_done++;
        check_lookups(expected[step + 1]);
        if (step % 50 == 10) {
            memcpy(list, lists[step], sizeof(list));
            check_walk_and_match();
        }
    }
    for (unsigned i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    assert_int_equal(wrong_answers, 0);
    spw_routes_destroy(table);
}

static void lookups_agree_with_a_list(void **options)
{
    const unsigned rounds = getenv("SPINWIRE_EXHAUSTIVE") ? 30 : 1;

    init_workers(1, *options);
    wrong_answers = 0;
    for (unsigned round = 0; round < rounds; round++)
        for (version = 4; version <= 6; version += 2)
            change_under_readers();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"widest lookups", lookups_agree_with_a_list, NULL, clean_up, ""},
        {"lookups without AVX-512", lookups_agree_with_a_list, NULL, clean_up,
         "--force-max-simd-bitwidth 256"},
        {"plain lookups", lookups_agree_with_a_list, NULL, clean_up,
         "--force-max-simd-bitwidth 64"},
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
