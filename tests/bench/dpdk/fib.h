/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of both peers of l3fwd. AVX512=1 in the environment picks its vector lookup. */
#ifndef BENCH_DPDK_FIB_H
#define BENCH_DPDK_FIB_H

#include <stdlib.h>

#include <rte_errno.h>
#include <rte_fib.h>
#include <rte_ip.h>

#include "../turns.h"

/* With entries of one byte, its smallest and fastest. They allow for 127 extensions past /24. */
static struct rte_fib *make_fib(const struct routing *routing, uint64_t no_route)
{
    struct rte_fib_conf config = {.type = RTE_FIB_DIR24_8,
                                  .default_nh = no_route,
                                  .max_routes = (int)routing->route_count,
                                  .dir24_8 = {RTE_FIB_DIR24_8_1B, 64}};
    struct rte_fib *fib = rte_fib_create("routes", SOCKET_ID_ANY, &config);

    if (!fib)
        give_up("no table: %s", rte_strerror(rte_errno));
    if (rte_fib_select_lookup(fib, getenv("AVX512") ? RTE_FIB_LOOKUP_DIR24_8_VECTOR_AVX512
                                                    : RTE_FIB_LOOKUP_DIR24_8_SCALAR_MACRO))
        give_up("this build of DPDK refuses its lookups for AVX-512");
    /* The longest first, which spares it rewriting entries. */
    for (uint32_t i = routing->route_count; i--;) {
        const struct prefix *route = &routing->prefixes[i];
        const uint8_t *bytes = route->address;

        if (rte_fib_add(fib, RTE_IPV4(bytes[0], bytes[1], bytes[2], bytes[3]), route->length,
                        route->gateway))
            give_up("route %u does not fit", i);
    }
    return fib;
}

#endif
