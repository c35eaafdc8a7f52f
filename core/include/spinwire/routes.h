/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Longest-prefix match for IPv4 and IPv6.
 *
 * A table gives each prefix a value of the app's choice, such as the index of a next hop. Workers
 * look addresses up with no lock while other threads change the table. Each answer is either the
 * one from before a change or the one from after it.
 */
#ifndef SPINWIRE_ROUTES_H
#define SPINWIRE_ROUTES_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_ROUTE_MAX_VALUE 0xffffffU /**< The largest value that a route can have. */
#define SPW_NO_ROUTE 0xffffffffU      /**< The value of an address that no route covers. */

/**
 * @struct spw_routes
 * A table of routes.
 */
struct spw_routes;

/** A prefix and its value. */
struct spw_route {
    /**
     * The prefix in network byte order, with zeros past its length. IPv4 takes the first 4 bytes.
     */
    uint8_t address[16];
    uint8_t version;   /**< The IP version, 4 or 6. */
    uint8_t length;    /**< The prefix's length in bits. */
    uint16_t reserved; /**< This is reserved, and stays zero. */
    uint32_t value;    /**< Up to SPW_ROUTE_MAX_VALUE. Small values make a smaller, faster table. */
};

/** The options of spw_routes_create(). The two limits reserve no memory. */
struct spw_routes_config {
    size_t size;         /**< The size of this struct, which the caller sets. */
    uint32_t max_routes; /**< The most routes of both versions. The default is 4,000,000. */
    uint32_t numa_node;  /**< Its node, as SPW_NODE(n). The default is the first worker's. */
    uint64_t max_bytes;  /**< The most memory that it may hold. The default is 1 GiB. */
};

/** The size of a table. */
struct spw_routes_stats {
    size_t size;                       /**< The size of this struct, which the caller sets. */
    uint64_t ipv4_routes, ipv6_routes; /**< How many routes it has of each version. */
    uint64_t bytes;                    /**< All the memory that it holds. */
    uint64_t lookup_bytes;             /**< The part in hugepages, which lookups read. */
};

/**
 * Makes an empty table.
 * @param routes Receives the table.
 * @param config The options, or NULL for the defaults.
 * @return 0, or -EINVAL if there is no such NUMA node.
 * @not_workers
 */
int spw_routes_create(struct spw_routes **routes, const struct spw_routes_config *config);

/**
 * Frees a table. Call it once no reader can hold the table, and before spw_cleanup().
 * @param routes The table. NULL does nothing.
 * @threads Any thread but a worker.
 */
void spw_routes_destroy(struct spw_routes *routes);

/**
 * Adds, replaces and removes routes, in the order given. It makes all of the changes, or none if it
 * fails. Readers see each address go straight from its old answer to its new one, though not all
 * addresses change at the same moment.
 * @param routes The table.
 * @param changes Each adds a route or replaces its value. A value of SPW_NO_ROUTE removes the
 *     route, if there is one.
 * @param count How many there are.
 * @return 0, or a negative errno.
 * @retval -EINVAL A route has a wrong version, length or value, or has bits set past its length.
 * @retval -ENOSPC The table would pass `max_routes` or `max_bytes`, or 1 GiB for one IP version.
 * @not_workers
 */
int spw_routes_change(struct spw_routes *routes, const struct spw_route *changes, size_t count);

/**
 * Finds the longest prefix that covers each IPv4 address.
 * @param routes The table.
 * @param addresses The addresses, in network byte order.
 * @param values Receives each prefix's value, or SPW_NO_ROUTE. It must not overlap `addresses`.
 * @param count How many addresses there are.
 * @threads A worker, or another thread after spw_rcu_enter().
 */
SPW_HOT_ void spw_routes_lookup4(const struct spw_routes *routes, const uint32_t *addresses,
                                 uint32_t *values, unsigned count);

/**
 * Finds the longest prefix that covers each IPv6 address.
 * @param routes The table.
 * @param addresses The addresses, in network byte order and 16 bytes apart.
 * @param values Receives each prefix's value, or SPW_NO_ROUTE. It must not overlap `addresses`.
 * @param count How many addresses there are.
 * @threads A worker, or another thread after spw_rcu_enter().
 */
SPW_HOT_ void spw_routes_lookup6(const struct spw_routes *routes, const void *addresses,
                                 uint32_t *values, unsigned count);

/**
 * Finds the longest route that covers an address, and gives its prefix as well as its value.
 * @param routes The table.
 * @param route Holds the version, the address, and the greatest length to accept, which is 32 or
 *     128 for a host. The route that is found replaces it.
 * @return 0, or a negative errno.
 * @retval -ENOENT No route covers the address.
 * @retval -EINVAL The version or the length is wrong.
 * @not_workers
 */
int spw_routes_match(struct spw_routes *routes, struct spw_route *route);

/**
 * Steps through a table in the order of version, address and length. The table may change between
 * calls.
 * @param routes The table.
 * @param route Holds the last route, or zeros to start. The next route replaces it.
 * @return 1 with a route, 0 at the end, or -EINVAL if the version or the length is wrong.
 * @not_workers
 */
int spw_routes_next(struct spw_routes *routes, struct spw_route *route);

/**
 * Reads the size of a table.
 * @param routes The table.
 * @param stats Receives the figures.
 * @return 0, or -EINVAL if the size of `stats` is not set.
 * @threads Any thread.
 */
int spw_routes_stats(const struct spw_routes *routes, struct spw_routes_stats *stats);

SPW_END_DECLS
#endif
