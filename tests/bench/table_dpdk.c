/* SPDX-License-Identifier: BSD-3-Clause */
#include <rte_hash.h>
#include <rte_hash_crc.h>

#include "dpdk/eal.h"
#include "table_work.h"

static struct rte_hash *table;
static uint32_t entries;
static bool hashes_inline;

/* Whole words in a row, as l3fwd hashes, which is faster than rte_hash_crc(). */
static inline uint32_t crc(const void *key, uint32_t size, uint32_t hash)
{
    const unaligned_uint64_t *words = key;

    hash = rte_hash_crc_8byte(words[0], hash);
    if (size <= 16)
        return rte_hash_crc_8byte(*(const unaligned_uint64_t *)((const char *)key + size - 8),
                                  hash);
    for (unsigned i = 1; i < 5; i++)
        hash = rte_hash_crc_8byte(words[i], hash);
    return hash;
}

static void make_table(void)
{
    const struct rte_hash_parameters parameters = {
        .name = "bench", .entries = entries, .key_len = (uint32_t)key_size, .hash_func = crc};

    if (!(table = rte_hash_create(&parameters)))
        errx(1, "rte_hash_create() failed");
}

/* rte_hash has no call that adds in bulk. */
static void insert_burst(const uint8_t *keys, uint64_t value)
{
    for (unsigned i = 0; i < burst; i++)
        if (rte_hash_add_key_data(table, keys + i * key_size, (void *)(uintptr_t)(value + i)))
            errx(1, "the table is full");
}

static inline void lookup_burst(const uint8_t *keys, uint64_t *values)
{
    const void *pointers[BURST_MAX];
    hash_sig_t hashes[BURST_MAX];
    uint64_t hits;

    for (unsigned i = 0; i < burst; i++) {
        pointers[i] = keys + i * key_size;
        values[i] = 0;
    }
    if (hashes_inline) {
        for (unsigned i = 0; i < burst; i++)
            hashes[i] = crc(keys + i * key_size, (uint32_t)key_size, 0);
        rte_hash_lookup_with_hash_bulk_data(table, pointers, hashes, burst, &hits, (void **)values);
    } else {
        rte_hash_lookup_bulk_data(table, pointers, burst, &hits, (void **)values);
    }
}

/* Two more arguments come first: the table's entries, and who hashes, "app" or "table". */
int main(int argc, char **argv)
{
    const int taken = start_dpdk(argc, argv);

    if (argc - taken < 3)
        errx(1, "give the table's entries, and app or table");
    entries = (uint32_t)strtoul(argv[taken + 1], NULL, 10);
    hashes_inline = !strcmp(argv[taken + 2], "app");
    measure(argc - taken - 2, argv + taken + 2);
    return 0;
}
