/* SPDX-License-Identifier: BSD-3-Clause */
#include "histogram.h"

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (!from->count)
        return;
    if (!into->count || from->min < into->min)
        into->min = from->min;
    if (from->max > into->max)
        into->max = from->max;
    into->count += from->count;
    into->sum += from->sum;
    for (unsigned i = 0; i < BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

uint64_t histogram_quantile(const struct histogram *histogram, unsigned thousandths)
{
    const uint64_t rank = (histogram->count * thousandths + 999) / 1000;
    unsigned bucket = 0;

    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    const unsigned shift = bucket >> FINE_BITS ? (bucket >> FINE_BITS) - 1 : 0;
    const uint64_t top = ((uint64_t)(bucket - (shift << FINE_BITS) + 1) << shift) - 1;

    return top < histogram->max ? top : histogram->max;
}
