/* SPDX-License-Identifier: BSD-3-Clause */
/* The flow table beside a plain array, and its hash under keys that are chosen to collide. */
#include <pthread.h>

#include "support.h"
#include "table/table.h"

enum { KEYS = 2000, BURST = 150 };

static struct spw_table *table;
static struct spw_table_config config;
static uint64_t seed, now, timeout;

/* The reference has a place for every key that a test uses. */
static struct known {
    uint8_t key[KEY_SIZE_MAX];
    uint8_t *value; /* NULL if it is not in the table */
    uint64_t used;
    uint8_t filling;
    unsigned shown;
} known[KEYS];
static unsigned key_count, count;

static void make_table(uint32_t capacity, uint32_t key_size, uint32_t value_size)
{
    config = (struct spw_table_config){sizeof(config), capacity, key_size, value_size, 0, ++seed};
    spw_table_destroy(table);
    assert_ok(spw_table_create(&table, &config));
}

static struct known *known_by(const void *key)
{
    for (struct known *flow = known; flow < known + key_count; flow++)
        if (!memcmp(flow->key, key, config.key_size))
            return flow;
    return NULL;
}

/* The first key is all zero, and each other differs from an earlier one in a single byte. */
static void choose_keys(unsigned wanted)
{
    memset(known, 0, sizeof(known));
    for (count = 0, key_count = 1; key_count < wanted;) {
        struct known *flow = &known[key_count];

        *flow = known[next_random(&seed) % key_count];
        flow->key[next_random(&seed) % config.key_size] = (uint8_t)next_random(&seed);
        key_count += !known_by(flow->key);
    }
}

static void check_value(struct known *flow, uint8_t *value)
{
    assert_ptr_equal(value, flow->value);
    if (!value)
        return;
    bool is_intact = (uintptr_t)value % 8 == 0;

    for (unsigned i = 0; i < config.value_size; i++)
        is_intact &= value[i] == flow->filling;
    assert_true(is_intact);
    memset(value, flow->filling = (uint8_t)next_random(&seed), config.value_size);
}

static unsigned forget(struct known *flow)
{
    const bool was_there = flow->value;

    flow->value = NULL;
    count -= was_there;
    return was_there;
}

enum operation { LOOKUP, INSERT, REMOVE };

static void check_burst(enum operation operation, unsigned n, uint64_t time)
{
    uint8_t *keys = malloc(1 + n * config.key_size); /* unaligned, and with nothing after */
    struct known *flows[BURST];
    void *values[BURST];
    bool is_new[BURST];
    unsigned expected = 0;

    for (unsigned i = 0; i < n; i++) {
        const bool repeats = i && next_random(&seed) % 8 == 0;

        flows[i] = repeats ? flows[next_random(&seed) % i] : &known[next_random(&seed) % key_count];
        memcpy(keys + 1 + i * config.key_size, flows[i]->key, config.key_size);
    }
    const unsigned result = operation == REMOVE ? spw_table_remove(table, keys + 1, n)
                            : operation == LOOKUP
                                ? spw_table_lookup(table, keys + 1, n, time, values)
                                : spw_table_insert(table, keys + 1, n, time, values, is_new);

    for (unsigned i = 0; i < n; i++) {
        struct known *flow = flows[i];

        if (operation == REMOVE) {
            expected += forget(flow);
            continue;
        }
        if (operation == INSERT) {
            assert_int_equal(is_new[i], !flow->value && count < config.capacity);
            if (is_new[i]) {
                assert_non_null(flow->value = values[i]);
                flow->used = flow->filling = 0;
                count++;
            }
        }
        check_value(flow, values[i]);
        flow->used = time ? time : flow->used;
        expected += flow->value != NULL;
    }
    assert_int_equal(result, expected);
    assert_int_equal(spw_table_count(table), count);
    free(keys);
}

static bool remove_some(const void *key, void *value, uint64_t idle, void *removed)
{
    struct known *flow = known_by(key);

    assert_non_null(flow);
    check_value(flow, value);
    assert_int_equal(idle, now - flow->used);
    assert_true(idle >= timeout);
    flow->shown++;
    if (next_random(&seed) % 4)
        return false;
    *(unsigned *)removed += forget(flow);
    return true;
}

/* A round of the table, in one call or in uneven steps, shows every idle flow. */
static void check_round(bool is_one_call)
{
    unsigned removed = 0, expected = 0;

    timeout = next_random(&seed) % 3 * 20;
    for (unsigned done = 0, steps; done < config.capacity; done += steps) {
        steps = is_one_call ? UINT32_MAX : next_random(&seed) % 40;
        removed += spw_table_expire(table, now, timeout, steps, remove_some, &expected);
    }
    assert_int_equal(removed, expected);
    for (struct known *flow = known; flow < known + key_count; flow++) {
        assert_true(flow->shown || !flow->value || now - flow->used < timeout);
        assert_true(flow->shown <= 1 || !is_one_call);
        flow->shown = 0;
    }
}

static void check_random_operations(unsigned keys, unsigned rounds)
{
    unsigned times_full = 0;

    choose_keys(keys);
    for (unsigned round = 0; round < rounds; round++) {
        const unsigned choice = next_random(&seed) % 32, n = next_random(&seed) % BURST;

        now += next_random(&seed) % 3;
        if (choice < 26)
            check_burst(choice < 16 ? INSERT : LOOKUP, n, choice % 4 ? now : 0);
        else if (choice < 31)
            check_burst(REMOVE, n, 0);
        else
            check_round(round % 2);
        times_full += count == config.capacity;
    }
    assert_true(times_full > 0);
    assert_int_equal(spw_table_expire(table, now, 0, config.capacity, NULL, NULL), count);
    assert_int_equal(spw_table_count(table), 0);
    for (unsigned group = 0; group < table->group_count; group++)
        assert_int_equal(table->groups[group].passed, 0);
}

static void test_random_operations_agree_with_a_plain_array(void **state)
{
    const uint32_t key_sizes[] = {2, 4, 7, 8, 13, 16, 17, 37, 40, 128};
    const uint32_t capacities[] = {1, 10, 11, 30, 1000};
    const unsigned rounds = getenv("SPINWIRE_EXHAUSTIVE") ? 20000 : 300;

    (void)state;
    for (unsigned i = 0; i < ARRAY_SIZE(key_sizes) * ARRAY_SIZE(capacities); i++) {
        const uint32_t capacity = capacities[i % ARRAY_SIZE(capacities)];

        make_table(capacity, key_sizes[i / ARRAY_SIZE(capacities)], 1 + next_random(&seed) % 60);
        check_random_operations(capacity < 1000 ? 200 : KEYS, rounds);
    }
}

/* With a secret of zeros, whole families of keys share one group and one tag. */
static void test_it_is_right_and_fills_up_even_if_the_keys_collide(void **state)
{
    const uint32_t key_sizes[] = {1, 6, 16, 40};

    (void)state;
    for (unsigned i = 0; i < ARRAY_SIZE(key_sizes); i++) {
        make_table(100, key_sizes[i], 8);
        memset(table->secret, 0, sizeof(table->secret));
        check_random_operations(200, 300);
    }
}

/* Each gives a flow's key, as someone might who knows the hash and not its secret. */
static void counting_at(uint64_t *key, uint64_t flow, unsigned bit)
{
    key[bit / 64] = flow << bit % 64;
}

static void counting_in_network_order(uint64_t *key, uint64_t flow, unsigned bit)
{
    key[bit / 64] = __builtin_bswap64(flow << bit % 64);
}

static void two_words_that_cancel(uint64_t *key, uint64_t flow, unsigned bit)
{
    key[0] = flow << bit % 64;
    key[1] = bit % 32 ? key[0] : -key[0];
}

/* Multiples of CRC-32C's polynomial, which a CRC gives one value whatever its seed. */
static void same_crc(uint64_t *key, uint64_t flow, unsigned bit)
{
    for (unsigned i = 0; i < 16; i++)
        key[bit / 64] ^= flow >> i & 1 ? UINT64_C(0x105ec76f1) << i : 0;
}

/* If chance alone placed them, 1.2% of a full table's flows would pass a group. */
static void test_no_pattern_of_keys_crowds_a_group(void **state)
{
    void (*const patterns[])(uint64_t *, uint64_t, unsigned) = {
        counting_at, counting_in_network_order, two_words_that_cancel, same_crc};
    enum { FLOWS = 20000 };

    (void)state;
    for (unsigned i = 0; i < ARRAY_SIZE(patterns) * (8 + 20); i++) {
        const unsigned place = i / ARRAY_SIZE(patterns);
        unsigned passed = 0;

        make_table(FLOWS, place < 8 ? 16 : 40, 8);
        for (uint64_t flow = 0; flow < FLOWS; flow++) {
            uint64_t key[5] = {0};
            void *value;

            patterns[i % ARRAY_SIZE(patterns)](key, flow, 16 * (place < 8 ? place : place - 8));
            spw_table_insert(table, key, 1, 0, &value, NULL);
        }
        assert_int_equal(spw_table_count(table), FLOWS);
        for (unsigned group = 0; group < table->group_count; group++)
            passed += table->groups[group].passed;
        assert_in_range(passed, 0, FLOWS / 50);
    }
}

static bool note_order(const void *key, void *value, uint64_t idle, void *order)
{
    (void)value;
    (void)idle;
    *(uint64_t *)order = *(uint64_t *)order * 1000003 + *(const uint32_t *)key;
    return false;
}

static uint64_t order_with(uint64_t table_seed)
{
    uint64_t order = 0;
    void *value;

    seed = table_seed - 1;
    make_table(1000, sizeof(uint32_t), 8);
    for (uint32_t key = 0; key < 1000; key++)
        spw_table_insert(table, &key, 1, 0, &value, NULL);
    spw_table_expire(table, 0, 0, 1000, note_order, &order);
    return order;
}

static void test_only_a_given_seed_repeats(void **state)
{
    (void)state;
    assert_int_equal(order_with(7), order_with(7));
    assert_int_not_equal(order_with(7), order_with(8));
    assert_int_not_equal(order_with(0), order_with(0));
}

static void *use_table(void *key)
{
    void *value;

    spw_table_insert(table, key, 1, 0, &value, NULL);
    return NULL;
}

static bool use_from_another_thread(const void *key, void *value, uint64_t idle, void *arg)
{
    pthread_t thread;

    (void)value;
    (void)idle;
    (void)arg;
    return pthread_create(&thread, NULL, use_table, (void *)key) || pthread_join(thread, NULL);
}

static bool remove_twin(const void *key, void *value, uint64_t idle, void *arg)
{
    const uint32_t twin = *(const uint32_t *)key ^ 1;

    (void)value;
    (void)idle;
    (void)arg;
    assert_int_equal(spw_table_remove(table, &twin, 1), 1);
    return true;
}

static void test_ageing_is_bounded_and_may_take_other_flows_along(void **state)
{
    unsigned removed = 0;
    void *value;

    (void)state;
    make_table(10000, sizeof(uint32_t), 8);
    for (uint32_t key = 0; key < 10000; key++)
        spw_table_insert(table, &key, 1, 100, &value, NULL);
    /* The table may pass to another thread between calls. */
    assert_false(use_from_another_thread(&(uint32_t){0}, NULL, 0, NULL));
    assert_int_equal(spw_table_expire(table, 99, 50, 10000, NULL, NULL), 0);
    assert_int_equal(spw_table_expire(table, 149, 50, 10000, NULL, NULL), 0);
    assert_int_equal(spw_table_expire(table, 150, 50, 0, NULL, NULL), 0);
    for (unsigned call = 0; call < 100; call++) {
        const unsigned n = spw_table_expire(table, 150, 50, 100, remove_twin, NULL);

        assert_in_range(n, 0, 150);
        removed += n;
    }
    assert_int_equal(removed, 5000);
    assert_int_equal(spw_table_count(table), 0);
}

static void use_from_two_threads(void)
{
    assert_ok(init_with("--no-threads", NULL));
    make_table(10, 4, 8);
    use_table("key");
    spw_table_expire(table, 0, 0, 10, use_from_another_thread, NULL);
}

static void test_the_checked_build_stops_a_second_thread(void **state)
{
    (void)state;
    assert_stops(use_from_two_threads, "two threads used a flow table");
}

static void test_defaults_and_refusals(void **state)
{
    struct spw_tuple tuple = {0};
    struct spw_table *other;
    void *value;

    (void)state;
#define CREATE(...) \
    spw_table_create(&other, &(struct spw_table_config){.size = sizeof(config), __VA_ARGS__})
    assert_refused(CREATE(.capacity = (1 << 28) + 1), EINVAL, "at most 268435456");
    assert_refused(CREATE(.key_size = 129), EINVAL, "at most 128");
    assert_refused(CREATE(.value_size = 4097), EINVAL, "store a pointer");
    assert_refused(CREATE(.numa_node = SPW_NODE(64)), EINVAL, "no NUMA node 64");
    assert_refused(CREATE(.capacity = 1 << 28), ENOMEM, "-m allows 64");
    assert_null(other);
    assert_ok(spw_table_create(&other, NULL));
    for (; spw_table_insert(other, &tuple, 1, 0, &value, NULL); tuple.src.ipv4++)
        tuple.zero++;
    assert_int_equal(spw_table_count(other), 65536);
    assert_ok(spw_cleanup());
    spw_table_destroy(other);
    assert_refused(CREATE(.capacity = 1), EINVAL, "spw_init()");
}

static int set_up(void **state)
{
    (void)state;
    seed = now = 1;
    init_workers(1, "--no-pci -m 64");
    return 0;
}

static int tear_down(void **state)
{
    spw_table_destroy(table);
    table = NULL;
    return clean_up(state);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_random_operations_agree_with_a_plain_array),
        TEST(test_it_is_right_and_fills_up_even_if_the_keys_collide),
        TEST(test_no_pattern_of_keys_crowds_a_group),
        TEST(test_only_a_given_seed_repeats),
        TEST(test_ageing_is_bounded_and_may_take_other_flows_along),
        cmocka_unit_test(test_the_checked_build_stops_a_second_thread),
        TEST(test_defaults_and_refusals),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
