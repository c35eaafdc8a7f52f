/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Receive-side scaling (RSS), by which a port spreads flows over its receive queues.
 *
 * A packet goes to the queue `table[hash % table_size]`, where `hash` is the Toeplitz hash of its
 * addresses and ports. A frame that is not IP goes to queue 0.
 */
#ifndef SPINWIRE_RSS_H
#define SPINWIRE_RSS_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_tuple;

#define SPW_RSS_KEY_LEN 40    /**< The bytes in a key. */
#define SPW_RSS_TABLE_MAX 512 /**< The most entries in a table. */

/** The fields that can be hashed. Ports count only for TCP and UDP, and never in a fragment. */
enum {
    SPW_RSS_SOURCE_ADDRESS = 1 << 0,      /**< The source IP address. */
    SPW_RSS_DESTINATION_ADDRESS = 1 << 1, /**< The destination IP address. */
    SPW_RSS_SOURCE_PORT = 1 << 2,         /**< The source port. */
    SPW_RSS_DESTINATION_PORT = 1 << 3,    /**< The destination port. */
};

/** The settings of RSS. */
struct spw_rss {
    size_t size; /**< The size of this struct, which the caller sets. */
    /** The key. All zeros mean the key of Microsoft's specification. */
    uint8_t key[SPW_RSS_KEY_LEN];
    bool symmetric;  /**< Uses a key that gives both directions of a flow the same hash. */
    uint16_t fields; /**< The SPW_RSS_ bits of the fields to hash. The default is all four. */
    /** The entries in `table`, a power of two. With 0, the table lists all queues in turn. */
    uint32_t table_size;
    uint16_t table[SPW_RSS_TABLE_MAX]; /**< The queue for each value of the hash. */
    /** Hashes the IP packet inside a tunnel, if there is one and the port can parse it. */
    bool inner;
    uint8_t reserved[7]; /**< This is reserved, and stays zero. */
};

/**
 * Changes a port's RSS, even under traffic. A port without SPW_FEATURE_QUEUE_CHOICE hashes by these
 * settings, but moves no frame to another queue.
 * @param port The port's number.
 * @param rss The settings, or NULL for the defaults.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP The port was opened without queues, by spw_mlx5_open().
 * @retval -EINVAL A setting is wrong, or the key or the fields conflict with `symmetric`.
 * @not_workers
 */
int spw_port_set_rss(unsigned port, const struct spw_rss *rss);

/**
 * Reads the settings of RSS that are in force, with the defaults filled in.
 * @param port The port's number.
 * @param rss Receives the settings.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP The port was opened without queues, by spw_mlx5_open().
 * @not_workers
 */
int spw_port_get_rss(unsigned port, struct spw_rss *rss);

/**
 * Computes the hash that a port would give a frame.
 * @param rss The port's settings, or NULL for the defaults.
 * @param frame The frame, from its Ethernet header on.
 * @param len Its length in bytes.
 * @return The hash.
 * @threads Any thread.
 */
uint32_t spw_rss_hash(const struct spw_rss *rss, const uint8_t *frame, uint32_t len);

/**
 * Computes the hash that a port would give a flow.
 * @param rss The port's settings, or NULL for the defaults.
 * @param tuple The flow. Its addresses are taken as IPv4 unless `l3` is SPW_L3_IPV6. Its ports
 *     count if `proto` is TCP, UDP or 0.
 * @return The hash.
 * @threads Any thread.
 */
SPW_HOT_ uint32_t spw_rss_hash_tuple(const struct spw_rss *rss, const struct spw_tuple *tuple);

/**
 * Works out which queue RSS picks for a flow. For example, a NAT can try source ports until the
 * reply would come to its own queue.
 * @param rss Settings from spw_port_get_rss(), which fills in the table.
 * @param tuple The flow, as for spw_rss_hash_tuple().
 * @return The queue's number.
 * @threads Any thread.
 */
SPW_HOT_ unsigned spw_rss_queue(const struct spw_rss *rss, const struct spw_tuple *tuple);

SPW_END_DECLS
#endif
