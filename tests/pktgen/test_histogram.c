/* SPDX-License-Identifier: BSD-3-Clause */
/* pktgen's percentiles against those of the sorted values. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "histogram.h"

enum { VALUES = 5000 };

static int compare(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

static void quantiles_are_at_most_a_percent_high(void **state)
{
    static struct histogram parts[3], all;
    static uint64_t values[VALUES] = {0, (UINT64_C(1) << 48) - 1};
    unsigned short seed[3] = {1, 2, 3};

    (void)state;
    for (unsigned i = 2; i < VALUES; i++)
        values[i] = (uint64_t)nrand48(seed) << 17 >> nrand48(seed) % 48;
    for (unsigned i = 0; i < VALUES; i++)
        histogram_add(&parts[i % 2], values[i]);
    for (unsigned i = 0; i < 3; i++)
        histogram_merge(&all, &parts[i]);
    qsort(values, VALUES, sizeof(*values), compare);

    assert_int_equal(all.count, VALUES);
    assert_int_equal(all.min, values[0]);
    assert_int_equal(all.max, values[VALUES - 1]);
    for (unsigned thousandths = 1; thousandths <= 1000; thousandths++) {
        const uint64_t exact = values[VALUES / 1000 * thousandths - 1];

        assert_in_range(histogram_quantile(&all, thousandths), exact, exact + exact / 100);
    }
}

static void one_value_is_every_quantile(void **state)
{
    static struct histogram one;

    (void)state;
    histogram_add(&one, 123457);
    assert_int_equal(one.min, 123457);
    assert_int_equal(histogram_quantile(&one, 500), 123457);
    assert_int_equal(histogram_quantile(&one, 999), 123457);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(quantiles_are_at_most_a_percent_high),
                                       cmocka_unit_test(one_value_is_every_quantile)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
