/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A unit test to copy for your own app. It needs no card, thread, root or hugepage.
 *     cc -g -fsanitize=address flood.c test_flood.c -o test_flood \
 *         $(pkg-config --cflags --libs spinwire-checked cmocka)
 */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <spinwire/spinwire.h>

#include <cmocka.h>

#include "flood.h"

#define NS_PER_SECOND UINT64_C(1000000000)

static const uint8_t frame[60] = "\xff\xff\xff\xff\xff\xff"
                                 "\x02\xaa\xbb\xcc\xdd\xee"
                                 "\x88\xb5hello";

/* Each case has a runtime of its own. */
static int set_up(void **state)
{
    static const char *const ports[] = {"net_ring0", "net_ring1", "net_ring2", NULL};
    static const char *const options[] = {"--no-threads", NULL};
    const struct spw_config config = {.size = sizeof(config), .vdevs = ports, .options = options};

    (void)state;
    if (spw_init(NULL, NULL, &config) || flood_set_up() || spw_start())
        fail_msg("%s", spw_error());
    return 0;
}

/* It fails if the app has kept a packet. */
static int tear_down(void **state)
{
    struct spw_port_info info = {.size = sizeof(info)};
    struct spw_pool_stats pool = {.size = sizeof(pool)};
    const bool is_counted = !spw_port_info(0, &info) && !spw_pool_stats(info.pool, &pool);

    (void)state;
    assert_int_equal(spw_cleanup(), 0);
    assert_true(is_counted);
    assert_int_equal(pool.in_app, 0);
    return 0;
}

/* Gives port 0 some frames, and runs the app until it has nothing left to do. */
static void offer(unsigned count)
{
    while (count--)
        assert_int_equal(spw_test_put(0, frame, sizeof(frame)), 0);
    while (spw_test_turn() > 0) {
    }
}

static unsigned count_sent(unsigned port)
{
    uint8_t sent[2048];
    unsigned count = 0;

    while (spw_test_take(port, sent, sizeof(sent)) > 0)
        count++;
    return count;
}

static uint64_t count_drops(unsigned port, const char *reason)
{
    struct spw_counter drops[SPW_MAX_DROP_REASONS + SPW_MAX_APP_DROP_REASONS];
    const int count = spw_port_drops(port, drops, sizeof(drops) / sizeof(*drops));

    for (int i = 0; i < count; i++)
        if (!strcmp(drops[i].name, reason))
            return drops[i].value;
    fail_msg("there is no reason named %s", reason);
    return 0;
}

static void every_other_port_sends_it_from_its_own_address(void **state)
{
    (void)state;
    offer(1);
    for (uint8_t port = 1; port <= 2; port++) {
        const uint8_t address[SPW_MAC_LEN] = {2, 0, 0, 0, 0, port};
        uint8_t sent[2048], expected[sizeof(frame)];

        memcpy(expected, frame, sizeof(frame));
        memcpy(expected + SPW_MAC_LEN, address, SPW_MAC_LEN);
        assert_int_equal(spw_test_take(port, sent, sizeof(sent)), sizeof(frame));
        assert_memory_equal(sent, expected, sizeof(frame));
    }
    assert_int_equal(count_sent(0), 0);
}

static void frames_beyond_the_rate_are_dropped_until_time_has_passed(void **state)
{
    (void)state;
    offer(FLOOD_BURST + 5);
    assert_int_equal(count_sent(1), FLOOD_BURST);
    assert_int_equal(count_drops(0, "over_rate"), 5);

    assert_int_equal(spw_test_advance(3 * NS_PER_SECOND / FLOOD_FRAMES_PER_SECOND), 0);
    offer(4);
    assert_int_equal(count_sent(1), 3);
    assert_int_equal(count_drops(0, "over_rate"), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_other_port_sends_it_from_its_own_address, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(frames_beyond_the_rate_are_dropped_until_time_has_passed,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
