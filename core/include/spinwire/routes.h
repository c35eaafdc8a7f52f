/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Longest-prefix match for IPv4 and IPv6. A table gives each prefix a value of the app's choice,
 * such as the index of a next hop. Workers look addresses up with no lock while other threads
 * change the table, and each answer is the one from before a change or the one from after it.
 */
#ifndef SPINWIRE_ROUTES_H
#define SPINWIRE_ROUTES_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_ROUTE_MAX_VALUE 0xffffffU
#define SPW_NO_ROUTE 0xffffffffU

struct spw_routes;

struct spw_route {
    uint8_t address[16]; /* as in a packet, and zero past the length. IPv4 takes the first 4 */
    uint8_t version;     /* 4 or 6 */
    uint8_t length;      /* of the prefix, in bits */
    uint16_t reserved;
    uint32_t value; /* up to SPW_ROUTE_MAX_VALUE. Small ones make a smaller and faster table */
};

struct spw_routes_config {
    size_t size;
    uint32_t max_routes; /* of both versions; it reserves nothing. Default 4,000,000 */
    uint32_t numa_node;  /* SPW_NODE(n). Default: the first worker's */
    uint64_t max_bytes;  /* that the table may hold; it reserves nothing. Default 1 GiB */
};

struct spw_routes_stats {
    size_t size;
    uint64_t ipv4_routes, ipv6_routes;
    uint64_t bytes;        /* all that the table holds */
    uint64_t lookup_bytes; /* the part in hugepages, which lookups read */
};

/* Not workers. Destroy a table once no reader can hold it, and before spw_cleanup(). */
int spw_routes_create(struct spw_routes **routes, const struct spw_routes_config *config);
void spw_routes_destroy(struct spw_routes *routes);

/*
 * Makes the changes in their order: all of them, or none if it fails. Each adds a route or replaces
 * its value; with SPW_NO_ROUTE it removes the route, if there is one. Past a limit it fails with
 * -ENOSPC. For readers, each address goes straight from its answer before the call to its answer
 * after it, though not all at the same moment. Not workers.
 */
int spw_routes_change(struct spw_routes *routes, const struct spw_route *changes, size_t count);

/*
 * Give each address the value of its longest prefix, or SPW_NO_ROUTE. Addresses are as in a packet,
 * and those of IPv6 lie 16 bytes apart. The two arrays must not overlap. Workers, and other threads
 * after spw_rcu_enter().
 */
SPW_HOT_ void spw_routes_lookup4(const struct spw_routes *routes, const uint32_t *addresses,
                                 uint32_t *values, unsigned count);
SPW_HOT_ void spw_routes_lookup6(const struct spw_routes *routes, const void *addresses,
                                 uint32_t *values, unsigned count);

/*
 * Replaces *route by the longest route that covers its address and is no longer than its length:
 * give 32 or 128 to look up a host. Fails with -ENOENT if there is none. Not workers.
 */
int spw_routes_match(struct spw_routes *routes, struct spw_route *route);

/*
 * Replaces *route by the next one, in the order of version, address and length; start with zeros.
 * Returns 1, or 0 at the end. The table may change between calls. Not workers.
 */
int spw_routes_next(struct spw_routes *routes, struct spw_route *route);

/* Any thread. */
int spw_routes_stats(const struct spw_routes *routes, struct spw_routes_stats *stats);

SPW_END_DECLS
#endif
