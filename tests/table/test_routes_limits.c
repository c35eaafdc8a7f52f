/* SPDX-License-Identifier: BSD-3-Clause */
/* What a table of routes refuses, and how its memory and work grow. */
#include <arpa/inet.h>

#include "../unit/support.h"

static struct spw_routes *table;

/* Making a new image is the only work that grows with the table, so the linker lets us add it up.
 */
static size_t image_bytes_made;
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_memory_alloc(void **memory, size_t size, int node);
int __wrap_memory_alloc(void **memory, size_t size, int node);
int __wrap_memory_alloc(void **memory, size_t size, int node)
{
    image_bytes_made += size;
    return __real_memory_alloc(memory, size, node);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void start(const char *options, uint32_t max_routes, uint64_t max_bytes)
{
    const struct spw_routes_config config = {
        .size = sizeof(config), .max_routes = max_routes, .max_bytes = max_bytes};

    init_workers(1, options);
    assert_ok(spw_routes_create(&table, &config));
}

static int finish(void **state)
{
    spw_routes_destroy(table);
    table = NULL;
    return clean_up(state);
}

static void start_afresh(void)
{
    spw_routes_destroy(table);
    assert_ok(spw_routes_create(&table, NULL));
    image_bytes_made = 0;
}

static struct spw_routes_stats stats(void)
{
    struct spw_routes_stats result = {.size = sizeof(result)};

    assert_ok(spw_routes_stats(table, &result));
    return result;
}

static struct spw_route ipv4(uint32_t address, unsigned length, uint32_t value)
{
    struct spw_route route = {.version = 4, .length = (uint8_t)length, .value = value};

    memcpy(route.address, &(uint32_t){htonl(address)}, 4);
    return route;
}

/* Under 2001:db8::/32, with `last` as its last 32 bits. */
static struct spw_route ipv6(uint32_t last, unsigned length, uint32_t value)
{
    struct spw_route route = ipv4(0x20010db8, length, value);

    route.version = 6;
    memcpy(route.address + length / 8 - 4, &(uint32_t){htonl(last)}, 4);
    return route;
}

static int change(struct spw_route route)
{
    return spw_routes_change(table, &route, 1);
}

static uint32_t look_up(uint32_t address)
{
    uint32_t value;

    spw_routes_lookup4(table, &(uint32_t){htonl(address)}, &value, 1);
    return value;
}

static void bad_routes_are_named_and_change_nothing(void **state)
{
    const struct {
        struct spw_route route;
        const char *words;
    } cases[] = {
        {{.version = 5}, "version is 5; give 4 or 6"},
        {ipv4(0x0a000000, 33, 1), "10.0.0.0/33 is too long"},
        {{.version = 6, .length = 129}, "::/129 is too long"},
        {ipv4(0x0a000001, 31, 1), "10.0.0.1/31 has bits set past its length"},
        {{.address[15] = 1, .version = 6, .length = 64}, "::1/64 has bits set"},
        {ipv4(0x0a000000, 8, SPW_ROUTE_MAX_VALUE + 1), "value over 16777215"},
    };

    (void)state;
    assert_refused(spw_routes_create(&table, NULL), EINVAL, "spw_init");
    start("", 0, 0);
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        const struct spw_route changes[] = {ipv4(0, 0, 7), cases[i].route};

        assert_refused(spw_routes_change(table, changes, 2), EINVAL, cases[i].words);
    }
    assert_ok(change(ipv4(0, 0, SPW_NO_ROUTE)));
    assert_ok(spw_routes_change(table, NULL, 0));
    assert_int_equal(look_up(1), SPW_NO_ROUTE);
    assert_int_equal(spw_routes_next(table, &(struct spw_route){0}), 0);
    assert_int_equal(stats().lookup_bytes, 0);
}

static void a_full_table_takes_replacements_and_removals(void **state)
{
    const struct spw_route two_more[] = {ipv4(0, 0, 9), ipv4(0x0b000000, 8, 3)};
    const struct spw_route swap[] = {ipv4(0, 0, SPW_NO_ROUTE), ipv4(0x0b000000, 8, 3)};
    struct spw_route route = {0};

    (void)state;
    start("", 2, 0);
    assert_ok(change(ipv6(1, 128, 2)));
    assert_ok(change(ipv4(0, 0, 1)));
    assert_refused(spw_routes_change(table, two_more, 2), ENOSPC, "full at 2 routes");
    assert_int_equal(look_up(0x0b000001), 1);
    assert_ok(change(ipv4(0, 0, 4)));
    assert_ok(spw_routes_change(table, swap, 2));
    assert_int_equal(look_up(0x0b000001), 3);
    assert_int_equal(look_up(0x0c000001), SPW_NO_ROUTE);

    for (uint32_t value = 3; value >= 2; value--) {
        assert_int_equal(spw_routes_next(table, &route), 1);
        assert_int_equal(route.value, value);
    }
    assert_int_equal(spw_routes_next(table, &route), 0);
}

/* Scattered hosts, one by one until it is refused. The table must go on working. */
static void fill_until_refused(int code, const char *words)
{
    uint32_t count = 0;

    while (change(ipv4(count * 0x9e3779b1, 32, count % 200)) == 0)
        count++;
    assert_refused(change(ipv4(count * 0x9e3779b1, 32, 1)), code, words);
    assert_in_range(count, 100, 10000);
    assert_int_equal(stats().ipv4_routes, count);
    assert_int_equal(look_up(count * 0x9e3779b1), SPW_NO_ROUTE);
    while (count--) {
        assert_int_equal(look_up(count * 0x9e3779b1), count % 200);
        assert_ok(change(ipv4(count * 0x9e3779b1, 32, SPW_NO_ROUTE)));
        assert_int_equal(look_up(count * 0x9e3779b1), SPW_NO_ROUTE);
    }
}

static void max_bytes_is_kept(void **state)
{
    (void)state;
    start("", 0, 2 << 20);
    fill_until_refused(ENOSPC, "table's 2097152 bytes");
}

static void running_out_of_hugepages_loses_nothing(void **state)
{
    (void)state;
    start("-m 2", 0, 0);
    fill_until_refused(ENOMEM, "-m allows 2");
}

/* As in the Internet, a part of the space is dense with /24s. */
static void memory_grows_in_step_and_comes_back(void **state)
{
    enum { MILLION = 1000000 };
    static struct spw_route routes[MILLION];
    uint64_t seed = 1;

    (void)state;
    start("", 0, 0);
    for (uint32_t i = 0; i < MILLION; i++)
        routes[i] = ipv4((3 * i + next_random(&seed) % 3) << 8, 24, next_random(&seed) % 200);
    assert_ok(spw_routes_change(table, routes, MILLION / 10));
    const uint64_t for_a_tenth = stats().bytes;

    assert_ok(spw_routes_change(table, routes, MILLION));
    assert_int_equal(stats().ipv4_routes, MILLION);
    assert_in_range(stats().bytes, 5 * for_a_tenth, 11 * for_a_tenth);
    assert_in_range(stats().bytes, 4 * MILLION, 16 * MILLION);

    for (uint32_t i = 0; i < MILLION; i++)
        routes[i].value = SPW_NO_ROUTE;
    assert_ok(spw_routes_change(table, routes + MILLION / 10, MILLION - MILLION / 10));
    assert_in_range(stats().bytes, 1, for_a_tenth + for_a_tenth / 4);
}

enum { PATTERNS = 7, EACH = 1 << 15 };

static struct spw_route in_pattern(unsigned pattern, uint32_t i)
{
    const uint32_t value = i % 251, scattered = i * 0x9e3779b1;
    const unsigned length = 32 - (unsigned)__builtin_clz(EACH - i) - 1;

    switch (pattern) {
    case 0:
        return ipv4(i << 13, 24, value);
    case 1:
        return ipv4((EACH - i) << 13, 24, 3 * i); /* falling, with values that widen */
    case 2:
        return ipv4(scattered >> 12, 32, value);
    case 3: /* each length covers all the longer ones before it */
        return ipv4((EACH - i - (1U << length)) << (23 - length), 9 + length, value);
    case 4:
        return ipv6(i, 128, value);
    case 5:
        return ipv6(scattered >> 10, 64, value);
    default: /* each is gone before the next comes */
        return ipv6(i / 2 * 0x9e3779b1, 64, i % 2 ? SPW_NO_ROUTE : value);
    }
}

static void no_pattern_makes_loading_quadratic(void **state)
{
    (void)state;
    start("", 0, 0);
    for (unsigned pattern = 0; pattern < PATTERNS; pattern++) {
        start_afresh();
        for (uint32_t i = 0; i < EACH; i++)
            assert_ok(change(in_pattern(pattern, i)));
        if (pattern < PATTERNS - 1) {
            assert_int_equal(stats().ipv4_routes + stats().ipv6_routes, EACH);
            assert_in_range(image_bytes_made, 1, 10 * stats().lookup_bytes);
        } else {
            assert_in_range(image_bytes_made, 1, 4096 * EACH);
            assert_in_range(stats().bytes, 1, 1 << 20);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(bad_routes_are_named_and_change_nothing, finish),
        cmocka_unit_test_teardown(a_full_table_takes_replacements_and_removals, finish),
        cmocka_unit_test_teardown(max_bytes_is_kept, finish),
        cmocka_unit_test_teardown(running_out_of_hugepages_loses_nothing, finish),
        cmocka_unit_test_teardown(memory_grows_in_step_and_comes_back, finish),
        cmocka_unit_test_teardown(no_pattern_makes_loading_quadratic, finish),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
