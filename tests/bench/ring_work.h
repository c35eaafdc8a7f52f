/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The work that both rings do: a thread on one CPU pushes numbered pointers, and a thread on
 * another pops and checks every one. The file that includes this defines the three ring_ functions.
 */
#ifndef TESTS_BENCH_RING_WORK_H
#define TESTS_BENCH_RING_WORK_H

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Each kind of work gets its own copy of the loops, so that an inline ring sees constants. */
#define SPECIALIZED static inline __attribute__((always_inline))

enum { CAPACITY = 1024, BURST = 32, WARM_UP = 1 << 16 };

enum work { SPSC_SINGLE, SPSC_BURST, MPMC_BURST, WORKS };

static void *ring_make(enum work work);
SPECIALIZED unsigned ring_push(void *ring, enum work work, void **objects, unsigned n);
SPECIALIZED unsigned ring_pop(void *ring, enum work work, void **objects, unsigned n);

struct job {
    void *ring;
    enum work work;
    uintptr_t objects;
};

SPECIALIZED unsigned call_length(enum work work)
{
    return work == SPSC_SINGLE ? 1 : BURST;
}

SPECIALIZED void produce(void *ring, enum work work, uintptr_t end)
{
    _Alignas(64) void *objects[BURST];

    for (uintptr_t next = 0; next < end;) {
        for (unsigned i = 0; i < call_length(work); i++)
            objects[i] = (void *)(next + i);
        next += ring_push(ring, work, objects, call_length(work));
    }
}

/* Returns the number of the next object, which is `end` or a little more. */
SPECIALIZED uintptr_t consume(void *ring, enum work work, uintptr_t next, uintptr_t end)
{
    _Alignas(64) void *objects[BURST];
    uintptr_t wrong = 0;

    while (next < end) {
        unsigned n = ring_pop(ring, work, objects, call_length(work));

        for (unsigned i = 0; i < n; i++)
            wrong |= (uintptr_t)objects[i] ^ (next + i);
        next += n;
    }
    if (wrong)
        errx(1, "the ring lost, repeated or reordered an object");
    return next;
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

SPECIALIZED double time_consumer(void *ring, enum work work, uintptr_t end)
{
    uintptr_t first = consume(ring, work, 0, WARM_UP);
    double start = now();
    uintptr_t last = consume(ring, work, first, end);

    return (double)(last - first) / (now() - start);
}

static void *producer(void *argument)
{
    const struct job *job = argument;

    if (job->work == SPSC_SINGLE)
        produce(job->ring, SPSC_SINGLE, job->objects);
    else if (job->work == SPSC_BURST)
        produce(job->ring, SPSC_BURST, job->objects);
    else
        produce(job->ring, MPMC_BURST, job->objects);
    return NULL;
}

static double consumer(const struct job *job)
{
    if (job->work == SPSC_SINGLE)
        return time_consumer(job->ring, SPSC_SINGLE, job->objects);
    if (job->work == SPSC_BURST)
        return time_consumer(job->ring, SPSC_BURST, job->objects);
    return time_consumer(job->ring, MPMC_BURST, job->objects);
}

/* Removes the lowest CPU from a set, and returns a set of that one. */
static cpu_set_t take_cpu(cpu_set_t *allowed)
{
    cpu_set_t one;
    size_t cpu = 0;

    if (!CPU_COUNT(allowed))
        errx(1, "this benchmark needs two CPUs");
    while (!CPU_ISSET(cpu, allowed))
        cpu++;
    CPU_CLR(cpu, allowed);
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return one;
}

static double objects_per_second(struct job *job)
{
    cpu_set_t allowed;
    pthread_attr_t attributes;
    pthread_t thread;

    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        err(1, "sched_getaffinity");
    cpu_set_t here = take_cpu(&allowed), there = take_cpu(&allowed);
    if (sched_setaffinity(0, sizeof(here), &here) || pthread_attr_init(&attributes) ||
        pthread_attr_setaffinity_np(&attributes, sizeof(there), &there) ||
        pthread_create(&thread, &attributes, producer, job))
        errx(1, "cannot start a thread on each of two CPUs");
    double rate = consumer(job);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return rate;
}

static int run_work(int argc, char **argv)
{
    static const char *const names[WORKS] = {"spsc_single", "spsc_burst", "mpmc_burst"};

    for (enum work work = 0; argc == 3 && work < WORKS; work++) {
        if (strcmp(argv[1], names[work]) == 0) {
            struct job job = {ring_make(work), work, WARM_UP + strtoul(argv[2], NULL, 0)};

            printf("%.0f\n", objects_per_second(&job));
            return 0;
        }
    }
    errx(2, "usage: %s spsc_single|spsc_burst|mpmc_burst OBJECTS", argv[0]);
}

#endif
