/* SPDX-License-Identifier: BSD-3-Clause */
/* How a port spreads flows over its receive queues: queue = table[Toeplitz hash % table_size]. */
#ifndef SPINWIRE_RSS_H
#define SPINWIRE_RSS_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_tuple;

#define SPW_RSS_KEY_LEN 40
#define SPW_RSS_TABLE_MAX 512

/* Ports count for TCP and UDP, unless the packet is a fragment. What is not IP goes to queue 0. */
enum {
    SPW_RSS_SOURCE_ADDRESS = 1 << 0,
    SPW_RSS_DESTINATION_ADDRESS = 1 << 1,
    SPW_RSS_SOURCE_PORT = 1 << 2,
    SPW_RSS_DESTINATION_PORT = 1 << 3,
};

struct spw_rss {
    size_t size;
    uint8_t key[SPW_RSS_KEY_LEN]; /* all zero: the key of Microsoft's specification */
    bool symmetric;               /* a key that hashes both directions of a flow alike */
    uint16_t fields;              /* default: all four */
    uint32_t table_size;          /* a power of two. Default: a table of all queues in turn */
    uint16_t table[SPW_RSS_TABLE_MAX];
    bool inner; /* hash the IP packet inside a tunnel, if there is one and the port parses it */
    uint8_t reserved[7];
};

/*
 * Changes an open port, under traffic too. NULL restores the defaults. A port without
 * SPW_FEATURE_QUEUE_CHOICE hashes by these settings, but moves no frame. Not workers.
 */
int spw_port_set_rss(unsigned port, const struct spw_rss *rss);

/* What is in force, with the defaults filled in. Not workers. */
int spw_port_get_rss(unsigned port, struct spw_rss *rss);

/* The hash that a port with these settings (NULL: the defaults) gives this frame. Any thread. */
uint32_t spw_rss_hash(const struct spw_rss *rss, const uint8_t *frame, uint32_t len);

/*
 * The same for a flow's addresses and ports (net.h). The addresses are IPv4's unless `l3` is
 * SPW_L3_IPV6, and the ports count unless `proto` names something other than TCP and UDP.
 */
SPW_HOT_ uint32_t spw_rss_hash_tuple(const struct spw_rss *rss, const struct spw_tuple *tuple);

/*
 * The queue that RSS picks for a flow, by settings from spw_port_get_rss(). A NAT tries ports until
 * the reply's tuple gives its own queue. Any thread.
 */
SPW_HOT_ unsigned spw_rss_queue(const struct spw_rss *rss, const struct spw_tuple *tuple);

SPW_END_DECLS
#endif
