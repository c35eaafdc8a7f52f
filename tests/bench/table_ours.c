/* SPDX-License-Identifier: BSD-3-Clause */
#include <spinwire/spinwire.h>

#include "table_work.h"

static struct spw_table *table;
static uint64_t now;
/* It is not a constant, so that the check has no branch, as it has none on the peer's side. */
uint64_t no_value;

static void make_table(void)
{
    const struct spw_table_config config = {
        .size = sizeof(config), .capacity = FLOWS, .key_size = (uint32_t)key_size};

    if (spw_table_create(&table, &config))
        errx(1, "%s", spw_error());
}

static void insert_burst(const uint8_t *keys, uint64_t value)
{
    void *found[BURST_MAX];

    if (spw_table_insert(table, keys, burst, ++now, found, NULL) != burst)
        errx(1, "the table is full");
    for (unsigned i = 0; i < burst; i++)
        *(uint64_t *)found[i] = value + i;
}

static inline void lookup_burst(const uint8_t *keys, uint64_t *values)
{
    void *found[BURST_MAX];

    spw_table_lookup(table, keys, burst, ++now, found);
    for (unsigned i = 0; i < burst; i++)
        values[i] = *(found[i] ? (const uint64_t *)found[i] : &no_value);
}

int main(int argc, char **argv)
{
    if (spw_init(&argc, &argv, NULL))
        errx(1, "%s", spw_error());
    measure(argc, argv);
    spw_table_destroy(table);
    return spw_cleanup() != 0;
}
