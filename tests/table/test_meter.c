/* SPDX-License-Identifier: BSD-3-Clause */
/* Buckets and meters, beside RFC 2698's own steps and DPDK's rte_meter. */
#include "support.h"

#if HAVE_DPDK
#include <rte_meter.h>
#endif

#define GIGA UINT64_C(1000000000)

/* Section 3 of the RFC, one tick of the clock and one token at a time. */
struct counted {
    uint64_t tokens, arrived;
};

static void tick(struct counted *count, const struct spw_rate *rate, uint64_t now)
{
    for (; (count->arrived + 1) * rate->clock_hz <= now * rate->per_second; count->arrived++)
        count->tokens += count->tokens < rate->burst;
}

static enum spw_colour mark_by_rfc(uint64_t *tp, uint64_t *tc, uint32_t b, enum spw_colour colour)
{
    if (colour == SPW_RED || *tp < b)
        return SPW_RED;
    if (colour == SPW_YELLOW || *tc < b) {
        *tp -= b;
        return SPW_YELLOW;
    }
    *tp -= b;
    *tc -= b;
    return SPW_GREEN;
}

static void test_every_packet_gets_the_rfcs_colour(void **state)
{
    unsigned seen[3] = {0};
    uint64_t seed = 1;

    (void)state;
    for (unsigned run = 0; run < 200; run++) {
        const uint64_t hz = 1 + next_random(&seed) % 1000, cir = 1 + next_random(&seed) % 2000;
        const struct spw_meter_rates rates = {
            {cir, 1 + next_random(&seed) % 60, hz},
            {cir + next_random(&seed) % 2000, 1 + next_random(&seed) % 90, hz}};
        struct counted c = {rates.committed.burst, 0}, p = {rates.peak.burst, 0};
        struct spw_meter meter = {0};

        for (uint64_t now = 0, i = 0; i < 500; i++) {
            const uint32_t len = 1 + next_random(&seed) % 20;
            const enum spw_colour given = run % 2 ? next_random(&seed) % 3 : SPW_GREEN;

            now += next_random(&seed) % (2 + 16 * hz / cir);
            tick(&c, &rates.committed, now);
            tick(&p, &rates.peak, now);
            const enum spw_colour colour = spw_meter_mark(&meter, &rates, now, len, given);

            assert_int_equal(colour, mark_by_rfc(&p.tokens, &c.tokens, len, given));
            seen[colour] += !(run % 2);
        }
    }
    assert_true(seen[SPW_GREEN] > 1000 && seen[SPW_YELLOW] > 1000 && seen[SPW_RED] > 1000);
}

/* DPDK rounds a rate to a whole number of cycles for a token, so these are such rates. */
static void test_dpdk_gives_the_same_colours(void **state)
{
    (void)state;
#if HAVE_DPDK
    const struct spw_meter_rates rates = {{GIGA / 200, 3000, GIGA}, {GIGA / 125, 5000, GIGA}};
    struct rte_meter_trtcm_profile profile = {.cbs = 3000,
                                              .pbs = 5000,
                                              .cir_period = 200,
                                              .cir_bytes_per_period = 1,
                                              .pir_period = 125,
                                              .pir_bytes_per_period = 1};

    for (int is_aware = 0; is_aware < 2; is_aware++) {
        struct rte_meter_trtcm theirs = {.tc = profile.cbs, .tp = profile.pbs};
        struct spw_meter ours = {0};
        unsigned seen[3] = {0};
        uint64_t seed = 2, now = 0;

        for (unsigned i = 0; i < 100000; i++) {
            const uint32_t len = 40 + next_random(&seed) % 1461;
            const unsigned given = is_aware ? next_random(&seed) % 5 / 2 : SPW_GREEN;

            now += next_random(&seed) % 200000;
            const unsigned colour =
                is_aware ? rte_meter_trtcm_color_aware_check(&theirs, &profile, now, len, given)
                         : rte_meter_trtcm_color_blind_check(&theirs, &profile, now, len);

            assert_int_equal(spw_meter_mark(&ours, &rates, now, len, given), colour);
            seen[colour]++;
        }
        assert_true(seen[SPW_GREEN] > 1000 && seen[SPW_YELLOW] > 1000 && seen[SPW_RED] > 1000);
    }
#else
    skip(); /* libdpdk-dev is not installed */
#endif
}

/* The clock's rate is a prime, which no rate divides. */
static void test_not_a_token_is_lost_in_a_second_or_in_years(void **state)
{
    const uint64_t hz = 2599999991, rates[] = {1, 3, 14880952, 50 * GIGA - 1, 50 * GIGA};
    const uint64_t spans[] = {1, 86400, 10 * UINT64_C(365) * 86400};
    uint64_t seed = 3;

    (void)state;
    for (unsigned i = 0; i < 5 * 3; i++) {
        const struct spw_rate rate = {rates[i / 3], UINT64_MAX, hz};
        const uint64_t end = spans[i % 3] * hz;
        struct spw_bucket bucket = {0};
        uint64_t taken = 0;

        assert_true(spw_bucket_take(&bucket, &rate, 0, UINT64_MAX));
        for (uint64_t now = 0; now < end;) {
            now += end / 1000 >> next_random(&seed) % 40;
            now = now < end ? now : end;
            const uint64_t level = spw_bucket_level(&bucket, &rate, now);

            assert_false(spw_bucket_take(&bucket, &rate, now, level + 1));
            assert_true(spw_bucket_take(&bucket, &rate, now, level));
            taken += level;
        }
        assert_int_equal(taken, rate.per_second * spans[i % 3]);
    }
}

/* With these rates, a product that wrapped would come to nothing. */
static void test_any_long_pause_leaves_it_just_full(void **state)
{
    const struct spw_rate rates[] = {{UINT64_C(1) << 36, 9000, GIGA}, {UINT64_C(1) << 63, 9000, 1}};

    (void)state;
    for (unsigned i = 0; i < 2; i++) {
        for (unsigned bits = 10; bits < 64; bits++) {
            struct spw_bucket bucket = {0};

            assert_true(spw_bucket_take(&bucket, &rates[i], 0, 9000));
            assert_int_equal(spw_bucket_level(&bucket, &rates[i], UINT64_C(1) << bits), 9000);
        }
    }
}

static void test_bursts_a_clock_that_steps_back_and_new_rates(void **state)
{
    struct spw_rate rate = {10, 40, 1000};
    struct spw_bucket bucket = {0};

    (void)state;
    assert_int_equal(spw_bucket_take_up_to(&bucket, &rate, 5000, 32), 32);
    assert_int_equal(spw_bucket_take_up_to(&bucket, &rate, 5000, 32), 8);
    assert_int_equal(spw_bucket_take_up_to(&bucket, &rate, 1000, 32), 0);
    assert_int_equal(spw_bucket_take_up_to(&bucket, &rate, 5300, 32), 3);
    rate = (struct spw_rate){1, 5, 1000};
    assert_int_equal(spw_bucket_level(&bucket, &rate, 5300), 0);
    assert_int_equal(spw_bucket_level(&bucket, &rate, 7300), 2);
    rate.per_second = 0;
    assert_int_equal(spw_bucket_level(&bucket, &rate, UINT64_MAX), 2);
}

static void test_the_default_clock_is_the_cycle_counter(void **state)
{
    const struct spw_rate rate = {.per_second = 7, .burst = 100};
    struct spw_bucket bucket = {0};

    (void)state;
    init_workers(1, "--no-pci");
    const uint64_t now = spw_cycles();

    assert_true(spw_bucket_take(&bucket, &rate, now, 100));
    assert_int_equal(spw_bucket_level(&bucket, &rate, now + 3 * spw_cycles_per_second()), 21);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_packet_gets_the_rfcs_colour),
        cmocka_unit_test(test_dpdk_gives_the_same_colours),
        cmocka_unit_test(test_not_a_token_is_lost_in_a_second_or_in_years),
        cmocka_unit_test(test_any_long_pause_leaves_it_just_full),
        cmocka_unit_test(test_bursts_a_clock_that_steps_back_and_new_rates),
        cmocka_unit_test_teardown(test_the_default_clock_is_the_cycle_counter, clean_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
