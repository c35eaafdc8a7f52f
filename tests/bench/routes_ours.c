/* SPDX-License-Identifier: BSD-3-Clause */
/* routes_ours OPTIONS -- FILE */
#include <spinwire/spinwire.h>

#include "routes_work.h"

static struct spw_routes *table;
static uint32_t values[BURST];

static void check(int result)
{
    if (result)
        errx(1, "%s", spw_error());
}

static void make_table(size_t count)
{
    (void)count;
    spw_routes_destroy(table);
    check(spw_routes_create(&table, NULL));
}

static void change_routes(const struct route *changes, size_t count)
{
    static struct spw_route ours[MAX_ROUTES];

    for (size_t i = 0; i < count; i++) {
        memcpy(ours[i].address, changes[i].address, sizeof(ours[i].address));
        ours[i].version = (uint8_t)version;
        ours[i].length = changes[i].length;
        ours[i].value = changes[i].hop == NO_HOP ? SPW_NO_ROUTE : changes[i].hop;
    }
    check(spw_routes_change(table, ours, count));
}

static uint32_t own_order(uint32_t ipv4_address)
{
    return ipv4_address;
}

static void choose_way(unsigned way)
{
    (void)way;
}

/* This thread also makes the changes, so nothing is freed under it. */
static void look_up(unsigned way, void *addresses)
{
    (void)way;
    if (version == 4)
        spw_routes_lookup4(table, addresses, values, BURST);
    else
        spw_routes_lookup6(table, addresses, values, BURST);
}

static unsigned answer(unsigned way, unsigned index)
{
    (void)way;
    return values[index] == SPW_NO_ROUTE ? NO_HOP : values[index];
}

static void measure_memory(uint64_t *lookup_bytes, uint64_t *bytes)
{
    struct spw_routes_stats stats = {.size = sizeof(stats)};

    check(spw_routes_stats(table, &stats));
    *lookup_bytes = stats.lookup_bytes;
    *bytes = stats.bytes;
}

int main(int argc, char **argv)
{
    check(spw_init(&argc, &argv, NULL));
    serve(argv[argc - 1]);
    spw_routes_destroy(table);
    check(spw_cleanup());
    return 0;
}
