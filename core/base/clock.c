/* SPDX-License-Identifier: BSD-3-Clause */
#include "clock.h"

#include <spinwire/worker.h>

#include "manual.h"

uint64_t manual_clock;
static uint64_t cycles_per_second;

static uint64_t read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

uint64_t wall_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

void nap(uint64_t nanoseconds)
{
    const struct timespec time = to_timespec(nanoseconds);

    nanosleep(&time, NULL);
}

struct instant {
    uint64_t cycles;
    uint64_t ns;
};

/* Reads both clocks together: the closest of several tries, as any one may be pre-empted. */
static struct instant read_both(void)
{
    struct instant best = {0};
    uint64_t best_gap = UINT64_MAX;

    for (int i = 0; i < 16; i++) {
        uint64_t before = read_cycles(), ns = now_ns(), gap = read_cycles() - before;

        if (gap < best_gap) {
            best_gap = gap;
            best = (struct instant){before + gap / 2, ns};
        }
    }
    return best;
}

void clock_calibrate(void)
{
    if (cycles_per_second)
        return;
    struct instant start = read_both();
    while (now_ns() - start.ns < 5 * NS_PER_MS)
        nap(NS_PER_MS);
    struct instant end = read_both();
    cycles_per_second =
        (uint64_t)((__uint128_t)(end.cycles - start.cycles) * NS_PER_SECOND / (end.ns - start.ns));
}

uint64_t ns_to_cycles(uint64_t nanoseconds)
{
    __uint128_t cycles = (__uint128_t)nanoseconds * spw_cycles_per_second() / NS_PER_SECOND;

    /* The cap keeps "now + cycles" from wrapping. */
    return cycles < UINT64_MAX / 4 ? (uint64_t)cycles : UINT64_MAX / 4;
}

uint64_t spw_cycles(void)
{
    return is_manual() ? manual_clock : read_cycles();
}

uint64_t spw_cycles_per_second(void)
{
    return is_manual() ? NS_PER_SECOND : cycles_per_second;
}
