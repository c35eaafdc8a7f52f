/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The work that both sides of the flow table's benchmarks do. Each defines the three functions
 * below. Its arguments are the work, the size of a key and the size of a burst.
 */
#ifndef BENCH_TABLE_WORK_H
#define BENCH_TABLE_WORK_H

#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { FLOWS = 1000000, LOOKUPS = 1 << 21, PASSES = 5, BURST_MAX = 64, HUGEPAGE = 2 << 20 };

static size_t key_size;
static unsigned burst;

static void make_table(void);
/* Adds a flow for each key of a burst. Their values count up from `value`. */
static void insert_burst(const uint8_t *keys, uint64_t value);
/* Gives each key's value, or 0. */
static inline void lookup_burst(const uint8_t *keys, uint64_t *values);

static uint32_t next_random(void)
{
    static uint64_t seed = 1;

    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(seed >> 32);
}

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *huge_array(size_t count, size_t size)
{
    const size_t bytes = (count * size / HUGEPAGE + 1) * HUGEPAGE;
    void *memory = aligned_alloc(HUGEPAGE, bytes);

    if (!memory || madvise(memory, bytes, MADV_HUGEPAGE))
        err(1, "no memory in transparent hugepages");
    return memset(memory, 0, bytes);
}

/* Two addresses, two ports and a protocol. A flow's number sets its source, so no two are alike. */
static void write_key(uint8_t *key, uint32_t flow)
{
    const size_t address_size = key_size < 37 ? 4 : 16;
    const uint32_t source = flow * 2654435761U;
    const uint64_t rest = (flow + UINT64_C(1)) * 0x9e3779b97f4a7c15U;
    const uint32_t destination = (uint32_t)(rest >> 32), ports = (uint32_t)rest;

    memcpy(key + address_size - 4, &source, 4);
    memcpy(key + 2 * address_size - 4, &destination, 4);
    memcpy(key + 2 * address_size, &ports, 4);
    key[2 * address_size + 4] = flow % 4 ? 6 : 17;
}

static double fill(void)
{
    uint8_t *keys = huge_array(FLOWS, key_size);

    for (uint32_t flow = 0; flow < FLOWS; flow++)
        write_key(keys + flow * key_size, flow);
    const double start = cpu_seconds();
    for (uint32_t flow = 0; flow < FLOWS; flow += burst)
        insert_burst(keys + flow * key_size, flow + 1);
    const double rate = FLOWS / (cpu_seconds() - start);

    free(keys);
    return rate;
}

/* Keys are drawn at random from so many flows, of which the table has the first FLOWS. */
static double look_up(uint32_t flows, unsigned passes)
{
    uint8_t *keys = huge_array(LOOKUPS, key_size);
    uint32_t *expected = huge_array(LOOKUPS, sizeof(*expected));
    double best = 0;

    for (size_t i = 0; i < LOOKUPS; i++) {
        const uint32_t flow = (uint32_t)((uint64_t)next_random() * flows >> 32);

        write_key(keys + i * key_size, flow);
        expected[i] = flow < FLOWS ? flow + 1 : 0;
    }
    while (passes--) {
        const double start = cpu_seconds();
        uint64_t values[BURST_MAX], wrong = 0;

        for (size_t first = 0; first < LOOKUPS; first += burst) {
            lookup_burst(keys + first * key_size, values);
            for (unsigned i = 0; i < burst; i++)
                wrong |= values[i] ^ expected[first + i];
        }
        const double rate = LOOKUPS / (cpu_seconds() - start);

        if (wrong)
            errx(1, "a lookup gave a wrong answer");
        best = rate > best ? rate : best;
    }
    free(keys);
    free(expected);
    return best;
}

static void measure(int argc, char **argv)
{
    if (argc != 4)
        errx(1, "give hits, mixed or insert; the size of a key; and that of a burst");
    key_size = strtoul(argv[2], NULL, 10);
    burst = (unsigned)strtoul(argv[3], NULL, 10);
    if (key_size < 13 || !burst || BURST_MAX % burst)
        errx(1, "a key needs 13 bytes, and a burst must divide %d", BURST_MAX);
    make_table();
    const bool is_insert = !strcmp(argv[1], "insert");
    const double inserts = fill();
    const double lookups =
        look_up(strcmp(argv[1], "mixed") ? FLOWS : 2 * FLOWS, is_insert ? 1 : PASSES);

    printf("%.0f\n", is_insert ? inserts : lookups);
}

#endif
