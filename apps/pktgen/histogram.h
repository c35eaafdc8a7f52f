/* SPDX-License-Identifier: BSD-3-Clause */
/* Nanoseconds, in buckets that are less than 1% wide. A zeroed one is empty. */
#ifndef PKTGEN_HISTOGRAM_H
#define PKTGEN_HISTOGRAM_H

#include <stdint.h>

/* Each power of two up to 2^48 has 2^7 buckets. */
enum { FINE_BITS = 7, BUCKETS = (48 - FINE_BITS + 1) << FINE_BITS };

struct histogram {
    uint64_t count, min, max;
    double sum;
    uint64_t buckets[BUCKETS];
};

/* The value must be under 2^48. */
static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    const unsigned shift = (unsigned)(63 - FINE_BITS - __builtin_clzll(value | 1U << FINE_BITS));

    histogram->buckets[(shift << FINE_BITS) + (value >> shift)]++;
    histogram->sum += (double)value;
    if (!histogram->count++ || value < histogram->min)
        histogram->min = value;
    if (value > histogram->max)
        histogram->max = value;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* The least value that this many thousandths do not exceed, rounded up within its bucket. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned thousandths);

#endif
