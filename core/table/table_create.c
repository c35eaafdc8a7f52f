/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and freeing flow tables. */
#include <sys/random.h>

#include <spinwire/net.h>

#include "base/error.h"
#include "host/memory.h"
#include "sched/control.h"
#include "sched/worker.h"
#include "table.h"

enum { CAPACITY_DEFAULT = 1 << 16, CAPACITY_MAX = 1 << 28, VALUE_SIZE_MAX = 4096 };

static int read_config(struct spw_table_config *config, const struct spw_table_config *given)
{
    int err = sized_in(config, sizeof(*config), given, "spw_table_config");

    if (err)
        return err;
    if (!config->capacity)
        config->capacity = CAPACITY_DEFAULT;
    if (!config->key_size)
        config->key_size = sizeof(struct spw_tuple);
    if (!config->value_size)
        config->value_size = sizeof(uint64_t);

    if (config->capacity > CAPACITY_MAX)
        return fail(EINVAL, "a table of %u flows is too large; ask for at most %d",
                    config->capacity, CAPACITY_MAX);
    if (config->key_size > KEY_SIZE_MAX)
        return fail(EINVAL, "a table's key of %u bytes is too large; use at most %d",
                    config->key_size, KEY_SIZE_MAX);
    if (config->value_size > VALUE_SIZE_MAX)
        return fail(EINVAL, "a table's value of %u bytes is over %d; store a pointer instead",
                    config->value_size, VALUE_SIZE_MAX);
    return 0;
}

/* A given seed is drawn out by SplitMix64. */
static int choose_secret(struct spw_table *table, uint64_t seed)
{
    if (!seed) {
        while (getrandom(table->secret, sizeof(table->secret), 0) != sizeof(table->secret))
            if (errno != EINTR)
                return fail(ENOSYS, "the kernel gave no random bytes for a table's hash; allow "
                                    "getrandom in this sandbox");
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(table->secret); i++) {
        uint64_t word = seed += UINT64_C(0x9e3779b97f4a7c15);

        word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
        table->secret[i] = word ^ word >> 31;
    }
    return 0;
}

/* A flow that fits in a cache line never lies across two. */
static uint32_t flow_size(const struct spw_table_config *config)
{
    const uint32_t size =
        (uint32_t)round_up(value_offset(config->key_size) + config->value_size, 8);

    return size < CACHE_LINE ? 1U << log2_up(size) : size;
}

/* One block holds the table, its groups and its flows. */
static int allocate(struct spw_table **made, const struct spw_table *table, int node)
{
    const size_t groups = round_up(sizeof(*table), CACHE_LINE);
    const size_t flows = round_up(groups + table->group_count * sizeof(struct group), CACHE_LINE);
    const size_t bytes = flows + (size_t)table->group_count * GROUP_PLACES * table->flow_size;
    void *memory;
    const int err = memory_alloc(&memory, bytes, node);

    if (err)
        return fail(-err, "a table of %u flows takes %zu MiB: %s", table->capacity,
                    round_up(bytes, MIB) / MIB, spw_error());
    *made = memcpy(memory, table, sizeof(*table));
    (*made)->groups = (struct group *)((uint8_t *)memory + groups);
    (*made)->flows = (uint8_t *)memory + flows;
    return 0;
}

int spw_table_create(struct spw_table **made, const struct spw_table_config *given)
{
    struct spw_table_config config;

    if (!made)
        return fail(EINVAL, "spw_table_create() got NULL; pass the address of a table pointer");
    *made = NULL;
    MAY_BLOCK_OR_RETURN();
    int err = read_config(&config, given);
    if (err)
        return err;
    const int node = config_node(config.numa_node);
    if (node < 0)
        return node;
    struct spw_table table = {
        .group_count = (config.capacity + GROUP_SHARE - 1) / GROUP_SHARE,
        .capacity = config.capacity,
        .key_size = config.key_size,
        .flow_size = flow_size(&config),
    };

    err = choose_secret(&table, config.seed);
    return err ? err : allocate(made, &table, node);
}

void spw_table_destroy(struct spw_table *table)
{
    if (table)
        memory_free(table);
}
