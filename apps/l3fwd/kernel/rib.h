/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A copy of Linux's routes. A prefix may have several, and the workers' table gets the best. The
 * caller holds `hops_lock`.
 */
#ifndef L3FWD_RIB_H
#define L3FWD_RIB_H

#include "../hops.h"

struct rib_route {
    struct spw_route prefix; /* with a value of 0 */
    uint64_t rank;           /* the lowest is the best */
    uint32_t hop;            /* HOP_NO_ROUTE if all of its ways are dead */
    uint8_t protocol;        /* who added it */
    bool is_multipath;
};

/*
 * Linux's news. Adding takes over the caller's use of the hop. They return false if the news does
 * not tell what the prefix has now, so that everything must be read afresh.
 */
bool rib_add(const struct rib_route *route, bool replaces);
bool rib_remove(const struct rib_route *route);

/*
 * The same for news that may be older than the last reading. That may have found another route of
 * this prefix and rank, which must stay. It takes over the use of the hop.
 */
bool rib_remove_if_same(const struct rib_route *route);

/* Adds a route that came in this reading of Linux's whole table. Readings count from 1. */
void rib_found(const struct rib_route *route, uint32_t reading);

/* Removes the routes that were not found in this reading, or in a later one. */
void rib_sweep(uint32_t reading);

/* Passes the changes to the workers. If any has failed, it returns the reason. */
const char *rib_commit(void);

void rib_free(void);

#endif
