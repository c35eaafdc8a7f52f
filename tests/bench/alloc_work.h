/* SPDX-License-Identifier: BSD-3-Clause */
/* The loop that both sides of packet_alloc_free run. Each defines the four names that it uses. */
#ifndef BENCH_ALLOC_WORK_H
#define BENCH_ALLOC_WORK_H

#include <stdio.h>
#include <time.h>

enum { BURST = 32, ROUNDS = 1 << 20, POOL_SIZE = 8191 };

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* One packet of each round is used, and must be found empty again whenever it comes back. */
static int measure(void)
{
    packet_t *packets[BURST];
    double start = seconds_now();

    for (unsigned round = 0; round < ROUNDS; round++) {
        if (!take(packets) || !use(packets[round % BURST]))
            return 1;
        give_back(packets);
    }
    printf("%.0f\n", (double)BURST * ROUNDS / (seconds_now() - start));
    return 0;
}

#endif
