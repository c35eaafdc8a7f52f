/* SPDX-License-Identifier: BSD-3-Clause */
/* An app's own drop reasons. */
#include "support.h"

enum { ALL = SPW_MAX_DROP_REASONS + SPW_MAX_APP_DROP_REASONS, TURNS = 1000 };

static struct spw_pool *pool;

static int set_up(void **state)
{
    (void)state;
    init_workers(2, "--no-pci --no-telemetry --vdev net_null0");
    pool = make_pool(2048, 0);
    return 0;
}

static enum spw_drop_reason added(const char *name)
{
    enum spw_drop_reason reason;

    assert_ok(spw_drop_reason_add(name, &reason));
    assert_string_equal(spw_drop_name(reason), name);
    return reason;
}

static void drop(unsigned port, enum spw_drop_reason reason, unsigned n)
{
    while (n--) {
        struct spw_packet *packet = spw_packet_alloc(pool);

        spw_drop(port, reason, &packet, packet != NULL);
    }
}

static uint64_t dropped_as(unsigned port, const char *name)
{
    struct spw_counter drops[ALL];

    for (int i = spw_port_drops(port, drops, ALL); i-- > 0;)
        if (!strcmp(drops[i].name, name))
            return drops[i].value;
    fail_msg("there is no reason %s", name);
    return 0;
}

static void each_packet_is_under_one_name(void **state)
{
    const enum spw_drop_reason no_route = added("no_route"), expired = added("ttl_expired");

    (void)state;
    drop(0, no_route, 3);
    drop(0, added("no_route"), 4);
    drop(0, expired, 20);
    drop(0, SPW_DROP_APP, 100);
    drop(0, SPW_DROP_RING_FULL, 1000);
    drop(SPW_NO_PORT, expired, 5);
    assert_int_equal(dropped_as(0, "no_route"), 7);
    assert_int_equal(dropped_as(0, "ttl_expired"), 20);
    assert_int_equal(dropped_as(0, "app"), 100);
    assert_int_equal(dropped_as(0, "ring_full"), 1000);
    assert_int_equal(dropped_as(SPW_NO_PORT, "ttl_expired"), 5);
    assert_int_equal(dropped_as(SPW_NO_PORT, "no_route"), 0);
    assert_int_equal(spw_port_drops(1, NULL, 0), -ENODEV);

    /* As a program reads them that knows only drops[]. */
    const struct spw_port_stats stats = port_stats(0);
    uint64_t sum = 0;
    unsigned known = 0;
    for (; spw_drop_name(known); known++)
        sum += stats.drops[known];
    assert_in_range(known, 1, SPW_MAX_DROP_REASONS - 1);
    assert_int_equal(spw_port_drops(0, NULL, 0), known + 2);
    assert_int_equal(stats.drops[SPW_DROP_APP], 127);
    assert_int_equal(stats.dropped, 1127);
    assert_int_equal(sum, 1127);
}

static void bad_names_are_refused(void **state)
{
    const char *const bad[] = {
        "",    "No_route", "no route", "no-route", "6in4",
        "_no", "a\"b",     "é",        "a\n",      "a2345678901234567890123456789012"};
    const char *const taken[] = {"app", "ring_full", "all", "rx_rule", "rx_new", "tx_new"};
    const int before = spw_port_drops(0, NULL, 0);
    enum spw_drop_reason reason = SPW_DROP_APP;

    (void)state;
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_refused(spw_drop_reason_add(bad[i], &reason), EINVAL, "lower-case letters");
    for (size_t i = 0; i < sizeof(taken) / sizeof(*taken); i++)
        assert_refused(spw_drop_reason_add(taken[i], &reason), EEXIST, "the library's");
    assert_refused(spw_drop_reason_add(NULL, &reason), EINVAL, "NULL");
    assert_refused(spw_drop_reason_add("fine", NULL), EINVAL, "NULL");
    assert_int_equal(reason, SPW_DROP_APP);
    assert_int_equal(spw_port_drops(0, NULL, 0), before);
    added("a234567890123456789012345678901");
}

static void reasons_have_a_limit_and_end_with_the_runtime(void **state)
{
    enum spw_drop_reason last = SPW_DROP_APP;
    char name[16];

    for (unsigned i = 0; i < SPW_MAX_APP_DROP_REASONS; i++) {
        snprintf(name, sizeof(name), "reason%u", i);
        last = added(name);
    }
    assert_refused(spw_drop_reason_add("one_more", &last), ENOSPC, "256 already");
    assert_int_equal(added("reason255"), last);
    assert_null(spw_drop_name(last + 1));
    drop(0, last, 2);
    assert_int_equal(dropped_as(0, "reason255"), 2);
    assert_ok(spw_cleanup());
    assert_null(spw_drop_name(last));
    assert_refused(spw_drop_reason_add("early", &last), EINVAL, "spw_init()");
    set_up(state);
    added("one_more");
}

static enum spw_drop_reason shared;

static unsigned drop_one(void *turns)
{
    if (*(atomic_uint *)turns == TURNS)
        return 0;
    drop(0, shared, 1);
    ++*(atomic_uint *)turns;
    return 1;
}

static void workers_and_other_threads_lose_no_count(void **state)
{
    static atomic_uint turns[2];

    (void)state;
    shared = added("shared");
    for (unsigned worker = 0; worker < 2; worker++)
        assert_ok(spw_poller_add(worker, drop_one, &turns[worker]));
    assert_ok(spw_start());
    added("under_traffic");
    drop(0, shared, TURNS);
    wait_until(turns[0] + turns[1] == 2 * TURNS);
    assert_int_equal(dropped_as(0, "shared"), 3 * TURNS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_packet_is_under_one_name, set_up, clean_up),
        cmocka_unit_test_setup_teardown(bad_names_are_refused, set_up, clean_up),
        cmocka_unit_test_setup_teardown(reasons_have_a_limit_and_end_with_the_runtime, set_up,
                                        clean_up),
        cmocka_unit_test_setup_teardown(workers_and_other_threads_lose_no_count, set_up, clean_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
