/* SPDX-License-Identifier: BSD-3-Clause */
/* routes_dpdk OPTIONS -- fib|lpm FILE */
#include <rte_fib.h>
#include <rte_fib6.h>
#include <rte_lpm.h>
#include <rte_lpm6.h>
#include <rte_malloc.h>

#include "dpdk/eal.h"
#include "routes_work.h"

enum { IPV4_GROUPS = 64, GROUP = 256, FIRST_LEVEL = 1 << 24 };

static bool is_fib;
static struct rte_fib *fib;
static struct rte_fib6 *fib6;
static struct rte_lpm *lpm;
static struct rte_lpm6 *lpm6;
static uint64_t table_bytes, heap_before;
static uint64_t wide[BURST];
static uint32_t narrow[BURST];

static uint64_t heap_in_use(void)
{
    struct rte_malloc_socket_stats stats;
    uint64_t bytes = 0;

    for (unsigned i = 0; i < rte_socket_count(); i++)
        if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
            bytes += stats.heap_allocsz_bytes;
    return bytes;
}

static int compare_addresses(const void *one, const void *other)
{
    return memcmp(one, other, 16);
}

/* A group for each byte past the third under which a longer prefix lies, and a few to spare. */
static uint32_t ipv6_groups(size_t count)
{
    static struct route sorted[MAX_ROUTES];
    uint32_t groups = 0;

    qsort(memcpy(sorted, routes, count * sizeof(*routes)), count, sizeof(*routes),
          compare_addresses);
    for (size_t bytes = 3; bytes < 16; bytes++) {
        for (const struct route *route = sorted, *last = NULL; route < sorted + count; route++) {
            if (route->length > 8 * bytes && (!last || memcmp(last, route, bytes) != 0)) {
                last = route;
                groups++;
            }
        }
    }
    return groups + groups / 8;
}

static void make_table(size_t count)
{
    const uint32_t groups = version == 4 ? IPV4_GROUPS : ipv6_groups(count);
    unsigned entry_size = 4;

    rte_fib_free(fib);
    rte_fib6_free(fib6);
    rte_lpm_free(lpm);
    rte_lpm6_free(lpm6);
    heap_before = heap_in_use();
    if (is_fib && version == 4) {
        entry_size = 1;
        fib = rte_fib_create("routes", SOCKET_ID_ANY,
                             &(struct rte_fib_conf){.type = RTE_FIB_DIR24_8,
                                                    .default_nh = NO_HOP,
                                                    .max_routes = (int)count,
                                                    .dir24_8 = {RTE_FIB_DIR24_8_1B, groups}});
    } else if (is_fib) {
        /* An entry also holds the number of a group. */
        entry_size = groups <= INT16_MAX ? 2 : 4;
        fib6 = rte_fib6_create(
            "routes", SOCKET_ID_ANY,
            &(struct rte_fib6_conf){.type = RTE_FIB6_TRIE,
                                    .default_nh = NO_HOP,
                                    .max_routes = (int)count,
                                    .trie = {entry_size == 2 ? RTE_FIB6_TRIE_2B : RTE_FIB6_TRIE_4B,
                                             entry_size == 2 ? groups : 4 * groups}});
    } else if (version == 4) {
        lpm = rte_lpm_create("routes", SOCKET_ID_ANY,
                             &(struct rte_lpm_config){(uint32_t)count, groups, 0});
    } else {
        lpm6 = rte_lpm6_create("routes", SOCKET_ID_ANY,
                               &(struct rte_lpm6_config){(uint32_t)count, groups, 0});
    }
    if (!fib && !fib6 && !lpm && !lpm6)
        errx(1, "DPDK made no table");
    table_bytes = (FIRST_LEVEL + (uint64_t)groups * GROUP) * entry_size;
}

/*
 * rte_lpm_add() searches all rules of the same length, so a full table would take minutes. This
 * writes the entries that it would. The few longer prefixes then go through it, at the end.
 */
static int fill_lpm(const struct route *changes, size_t count)
{
    int result = 0;

    for (const struct route *route = changes; route < changes + count; route++) {
        const uint32_t first = ntohl(*(const unaligned_uint32_t *)route->address) >> 8;

        for (uint32_t i = 0; route->length <= 24 && i < 1U << (24 - route->length); i++)
            if (lpm->tbl24[first + i].depth <= route->length)
                lpm->tbl24[first + i] = (struct rte_lpm_tbl_entry){
                    .next_hop = route->hop, .valid = 1, .depth = route->length};
    }
    for (const struct route *route = changes; route < changes + count; route++)
        if (route->length > 24)
            result |= rte_lpm_add(lpm, ntohl(*(const unaligned_uint32_t *)route->address),
                                  route->length, route->hop);
    return result;
}

static int change_route(const struct route *route)
{
    const void *ipv6 = route->address;
    const uint32_t ipv4 = ntohl(*(const unaligned_uint32_t *)route->address);

    if (route->hop == NO_HOP)
        return fib    ? rte_fib_delete(fib, ipv4, route->length)
               : fib6 ? rte_fib6_delete(fib6, ipv6, route->length)
                      : rte_lpm6_delete(lpm6, ipv6, route->length);
    return fib    ? rte_fib_add(fib, ipv4, route->length, route->hop)
           : fib6 ? rte_fib6_add(fib6, ipv6, route->length, route->hop)
                  : rte_lpm6_add(lpm6, ipv6, route->length, route->hop);
}

static void change_routes(const struct route *changes, size_t count)
{
    int result = lpm ? fill_lpm(changes, count) : 0;

    for (size_t i = 0; !lpm && !result && i < count; i++)
        result = change_route(&changes[i]);
    if (result)
        errx(1, "DPDK refused a change: %s", strerror(-result));
}

static uint32_t own_order(uint32_t ipv4_address)
{
    return ntohl(ipv4_address);
}

/* Way 0 is scalar. Way 1 is AVX-512 in the FIBs, and rte_lpm_lookupx4() in rte_lpm. */
static void choose_way(unsigned way)
{
    if ((fib && rte_fib_select_lookup(fib, way ? RTE_FIB_LOOKUP_DIR24_8_VECTOR_AVX512
                                               : RTE_FIB_LOOKUP_DIR24_8_SCALAR_MACRO)) ||
        (fib6 && rte_fib6_select_lookup(fib6, way ? RTE_FIB6_LOOKUP_TRIE_VECTOR_AVX512
                                                  : RTE_FIB6_LOOKUP_TRIE_SCALAR)))
        errx(1, "this build of DPDK refuses its lookups for AVX-512");
}

static void look_up(unsigned way, void *addresses)
{
    if (fib)
        rte_fib_lookup_bulk(fib, addresses, wide, BURST);
    else if (fib6)
        rte_fib6_lookup_bulk(fib6, addresses, wide, BURST);
    else if (lpm6)
        rte_lpm6_lookup_bulk_func(lpm6, addresses, (int32_t *)narrow, BURST);
    else if (way == 0)
        rte_lpm_lookup_bulk(lpm, addresses, narrow, BURST);
    else
        for (unsigned i = 0; i < BURST; i += 4)
            rte_lpm_lookupx4(lpm, ((const xmm_t *)addresses)[i / 4], &narrow[i], NO_HOP);
}

static unsigned answer(unsigned way, unsigned index)
{
    if (is_fib)
        return (unsigned)wide[index];
    if (lpm && way == 0)
        return narrow[index] & RTE_LPM_LOOKUP_SUCCESS ? narrow[index] & 0xffffff : NO_HOP;
    return narrow[index] == UINT32_MAX ? NO_HOP : narrow[index];
}

static void measure_memory(uint64_t *lookup_bytes, uint64_t *bytes)
{
    *lookup_bytes = table_bytes;
    *bytes = heap_in_use() - heap_before;
}

int main(int argc, char **argv)
{
    is_fib = argc > 2 && !strcmp(argv[argc - 2], "fib");
    const char *path = argv[argc - 1];

    start_dpdk(argc, argv);
    serve(path);
    return 0;
}
