/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets and pools, with no port. */
#include "support.h"

#include <pthread.h>
#include <sched.h>

static struct spw_pool *pool;

static int set_up(void **state)
{
    (void)state;
    init_workers(2, "--no-pci");
    pool = make_pool(1000, 256);
    return 0;
}

static struct spw_packet *packet_with(const char *text)
{
    struct spw_packet *packet = spw_packet_alloc(pool);

    memcpy(spw_packet_append(packet, strlen(text)), text, strlen(text));
    return packet;
}

static const char *text_of(const struct spw_packet *packet)
{
    static char text[64];

    text[spw_packet_read(packet, 0, text, sizeof(text) - 1)] = '\0';
    return text;
}

static void a_packet_grows_and_shrinks_within_its_buffer(void **state)
{
    struct spw_packet *packet = packet_with("body");

    (void)state;
    assert_int_equal(spw_packet_headroom(packet), SPW_HEADROOM);
    assert_int_equal(spw_packet_tailroom(packet), 252);
    assert_null(spw_packet_prepend(packet, SPW_HEADROOM + 1));
    assert_null(spw_packet_append(packet, 253));
    memset(spw_packet_prepend(packet, 2), '>', 2);
    assert_string_equal(text_of(packet), ">>body");
    assert_false(spw_packet_trim_front(packet, 7));
    assert_false(spw_packet_trim_back(packet, 7));
    assert_true(spw_packet_trim_front(packet, 3));
    assert_true(spw_packet_trim_back(packet, 1));
    assert_string_equal(text_of(packet), "od");
    spw_packet_share(packet, 1);
    spw_packet_free_bulk((struct spw_packet *[]){packet, packet}, 2);

    /* The same buffer comes back with nothing of its past. */
    assert_ptr_equal(spw_packet_alloc(pool), packet);
    assert_int_equal(spw_packet_len(packet), 0);
    assert_int_equal(spw_packet_headroom(packet), SPW_HEADROOM);
    assert_int_equal(spw_packet_port(packet), SPW_NO_PORT);
    assert_int_equal(spw_packet_l3_checksum(packet), SPW_CHECKSUM_UNKNOWN);
    spw_packet_free(packet);
    assert_int_equal(pool_stats(pool).in_app, 0);
}

/* A cache's set is picked by the bits of an address above its line's. */
static void neighbouring_buffers_fall_in_different_cache_sets(void **state)
{
    (void)state;
    for (uint32_t room = 4096 - 256; room <= 4096; room += 64) {
        struct spw_packet *packets[64];
        uint64_t sets = 0;

        assert_int_equal(spw_packet_alloc_bulk(make_pool(64, room), packets, 64), 64);
        for (size_t i = 0; i < 64; i++)
            sets |= 1ULL << (uintptr_t)packets[i] / 64 % 64;
        assert_int_equal(sets, UINT64_MAX);
        spw_packet_free_bulk(packets, 64);
    }
}

static void a_chain_acts_as_one_packet(void **state)
{
    struct spw_packet *packet = packet_with("one ");
    char middle[8] = "";

    (void)state;
    assert_ok(spw_packet_chain(packet, packet_with("two ")));
    assert_ok(spw_packet_chain(packet, packet_with("three")));
    assert_refused(spw_packet_chain(packet, spw_packet_next(packet)), EINVAL, "itself");
    assert_refused(spw_packet_chain(spw_packet_next(packet), packet), EINVAL, "itself");
    *spw_packet_append(packet, 1) = '!';
    assert_string_equal(text_of(packet), "one two three!");
    assert_int_equal(spw_packet_len(packet), 4);
    assert_int_equal(spw_packet_total_len(packet), 14);
    assert_int_equal(spw_packet_read(packet, 6, middle, 4), 4);
    assert_string_equal(middle, "o th");
    assert_int_equal(spw_packet_read(packet, 20, middle, 4), 0);
    assert_true(spw_packet_trim_back(packet, 7));
    assert_string_equal(text_of(packet), "one two");
    assert_int_equal(pool_stats(pool).in_app, 2);

    assert_ok(spw_packet_share(packet, 2));
    assert_refused(spw_packet_share(packet, 65533), EOVERFLOW, "65535");
    spw_packet_free(packet);
    spw_packet_free(packet);
    assert_int_equal(pool_stats(pool).in_app, 2);
    spw_packet_free(packet);
    assert_int_equal(pool_stats(pool).in_app, 0);
}

static void bulk_calls_are_all_or_nothing_and_mix_pools(void **state)
{
    struct spw_pool *other = make_pool(3, 64);
    struct spw_packet *packets[1004];

    (void)state;
    assert_int_equal(spw_packet_alloc_bulk(pool, packets, 1001), 0);
    assert_int_equal(spw_packet_alloc_bulk(pool, packets, 1000), 1000);
    assert_null(spw_packet_alloc(pool));
    assert_int_equal(pool_stats(pool).empty_events, 2);
    wait_until(logged("1000 are in the app's hands"));
    assert_int_equal(spw_packet_alloc_bulk(other, packets + 1000, 3), 3);
    assert_refused(spw_pool_destroy(other), EBUSY, "3 packets in the app's hands");
    spw_packet_free_bulk(packets, 1003);
    assert_int_equal(pool_stats(pool).available, 1000);
    assert_ok(spw_pool_destroy(other));
}

static void a_leak_is_reported_at_exit(void **state)
{
    (void)state;
    assert_non_null(spw_packet_alloc(pool));
    assert_ok(spw_cleanup());
    assert_true(logged("1 buffers of pool 0 leaked"));
}

static void memory_limits_are_kept(void **state)
{
    struct spw_pool *large;

    (void)state;
    init_workers(1, "--no-pci -m 8");
    assert_refused(spw_pool_create(&large, NULL), ENOMEM, "-m allows 8");
    assert_ok(spw_pool_destroy(make_pool(3000, 0)));
    assert_ok(spw_pool_destroy(make_pool(3000, 0)));
}

enum { ROUNDS = 4000, THREADS = 5 };

static struct spw_ring *exchange;
static atomic_uint finished, faults;

/* Marks each packet as its own, lets others run, and frees some of theirs and some of its own. */
static unsigned churn(void *arg)
{
    static _Thread_local unsigned rounds;
    static _Thread_local uint64_t seed;
    struct spw_packet *packets[150];

    if (rounds == ROUNDS)
        return 0;
    seed += (uintptr_t)arg;
    unsigned n = spw_packet_alloc_bulk(pool, packets, 1 + next_random(&seed) % 150);
    for (unsigned i = 0; i < n; i++)
        memcpy(spw_packet_append(packets[i], sizeof(seed)), &seed, sizeof(seed));
    if (rounds % 512 == 0)
        sched_yield();
    for (unsigned i = 0; i < n; i++)
        faults += spw_packet_len(packets[i]) != sizeof(seed) ||
                  memcmp(spw_packet_data(packets[i]), &seed, sizeof(seed)) != 0;
    if (n && !spw_packet_share(packets[0], 1) && !spw_ring_push(exchange, &packets[0]))
        spw_packet_free(packets[0]);
    unsigned passed = spw_ring_push_burst(exchange, packets, n / 2);
    spw_packet_free_bulk(packets + passed, n - passed);
    spw_packet_free_bulk(packets, spw_ring_pop_burst(exchange, packets, 150));
    finished += ++rounds == ROUNDS;
    return 1;
}

static void *churn_thread(void *arg)
{
    while (churn(arg)) {
    }
    return NULL;
}

static void workers_and_other_threads_share_a_pool(void **state)
{
    pthread_t threads[THREADS - 2];
    struct spw_packet *left;

    (void)state;
    assert_ok(spw_ring_create(&exchange, NULL));
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_ok(i < 2 ? spw_poller_add(i, churn, (void *)(i + 1))
                        : pthread_create(&threads[i - 2], NULL, churn_thread, (void *)(i + 1)));
    assert_ok(spw_start());
    wait_until(finished == THREADS);
    for (size_t i = 0; i < THREADS - 2; i++)
        pthread_join(threads[i], NULL);
    while (spw_ring_pop(exchange, &left))
        spw_packet_free(left);
    spw_ring_destroy(exchange);

    const struct spw_pool_stats stats = pool_stats(pool);
    assert_int_equal(faults, 0);
    assert_int_equal(stats.available + stats.cached, 1000);
    assert_in_range(stats.cached, 0, 250);
    assert_ok(spw_pool_destroy(pool));
}

static struct spw_packet *to_free[4096];
static atomic_uint left_to_free;

static unsigned free_one(void *unused)
{
    (void)unused;
    if (left_to_free <= 20)
        return 0;
    spw_packet_free(to_free[--left_to_free]);
    for (uint64_t start = spw_cycles(); spw_cycles() - start < 5000;) {
    }
    return 1;
}

static void a_pool_stays_while_a_worker_frees_into_it(void **state)
{
    struct spw_pool *large = make_pool(4096, 64);

    (void)state;
    assert_ok(spw_poller_add(0, free_one, NULL));
    assert_ok(spw_start());
    for (int round = 0; round < 10; round++) {
        unsigned kept = left_to_free;
        unsigned n = pool_stats(large).available - 20;

        assert_int_equal(spw_packet_alloc_bulk(large, to_free + kept, n), n);
        left_to_free = kept + n;
        while (left_to_free > 20)
            assert_int_equal(spw_pool_destroy(large), -EBUSY);
    }
    assert_ok(spw_poller_remove(0, free_one, NULL));
    spw_packet_free_bulk(to_free, 20);
    assert_ok(spw_pool_destroy(large));
}

static void free_twice(void)
{
    struct spw_packet *packets[32];

    set_up(NULL);
    spw_packet_alloc_bulk(pool, packets, 32);
    spw_packet_free_bulk(packets, 20);
    spw_packet_free_bulk(packets, 32);
}

static void free_a_stranger(void)
{
    set_up(NULL);
    spw_packet_free((struct spw_packet *)spw_packet_data(spw_packet_alloc(pool)));
}

static void the_checked_build_stops_at_a_bad_free(void **state)
{
    (void)state;
    assert_stops(free_twice, "was freed already");
    assert_stops(free_a_stranger, "not a packet of any pool");
}

#define with_pool(test) cmocka_unit_test_setup_teardown(test, set_up, clean_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checked_build_stops_at_a_bad_free),
        with_pool(a_packet_grows_and_shrinks_within_its_buffer),
        with_pool(neighbouring_buffers_fall_in_different_cache_sets),
        with_pool(a_chain_acts_as_one_packet),
        with_pool(bulk_calls_are_all_or_nothing_and_mix_pools),
        with_pool(a_leak_is_reported_at_exit),
        with_pool(workers_and_other_threads_share_a_pool),
        with_pool(a_pool_stays_while_a_worker_frees_into_it),
        cmocka_unit_test_teardown(memory_limits_are_kept, clean_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
