/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs l2fwd's poller on port 0 until the stop, while this thread reads the card's counters every
 * 10 ms, and prints the 99.9th percentile and the longest of the gaps between polls, in
 * nanoseconds.
 */
#include <errno.h>
#include <stdio.h>

#include "../../apps/l2fwd/forward.h"

enum { BUCKETS = 1 << 16, CYCLES_PER_BUCKET = 16 };

static uint64_t histogram[BUCKETS], polls, longest, last_end;

static unsigned timed_forward(void *path)
{
    uint64_t gap = last_end ? spw_cycles() - last_end : 0;

    histogram[gap / CYCLES_PER_BUCKET < BUCKETS ? gap / CYCLES_PER_BUCKET : BUCKETS - 1]++;
    longest = gap > longest ? gap : longest;
    polls++;
    unsigned n = forward(path);
    last_end = spw_cycles();
    return n;
}

static int run(void)
{
    struct spw_port_stats stats = {.size = sizeof(stats)};
    static struct path path;
    int err;

    if (spw_port_open(0, NULL) || path_init(&path, 0, 0, 0) ||
        spw_poller_add(0, timed_forward, &path) || spw_start())
        return -1;
    while ((err = spw_wait(10)) == -ETIMEDOUT)
        if (spw_port_stats(0, &stats))
            return -1;
    return err;
}

int main(int argc, char **argv)
{
    if (spw_init(&argc, &argv, NULL) || run() || spw_cleanup()) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    uint64_t bucket = 0;
    for (uint64_t seen = 0; seen < polls - polls / 1000; bucket++)
        seen += histogram[bucket];
    double ns_per_cycle = 1e9 / (double)spw_cycles_per_second();
    printf("%.0f %.0f\n", (double)(bucket * CYCLES_PER_BUCKET) * ns_per_cycle,
           (double)longest * ns_per_cycle);
    return 0;
}
