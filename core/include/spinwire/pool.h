/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Pools of packet buffers, in hugepages that every open port can reach. A port makes its own pool
 * unless it is given one. Any thread may allocate and free, without a lock; workers use a cache.
 */
#ifndef SPINWIRE_POOL_H
#define SPINWIRE_POOL_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_packet;
struct spw_pool;

struct spw_pool_config {
    size_t size;
    const char *name;   /* for messages */
    uint32_t packets;   /* default 8192 */
    uint32_t data_room; /* bytes in each, beyond SPW_HEADROOM. Default 2048, at most 65280 */
    uint32_t numa_node; /* SPW_NODE(n). Default: the first worker's */
    uint32_t reserved;
    uint32_t user_room; /* bytes in each for the app, at most 65536; see spw_packet_user_room() */
    uint32_t reserved2;
};

#define SPW_NODE(n) ((uint32_t)(n) + 1)

/* Where the buffers are. Exact when traffic is still, and close to it otherwise. */
struct spw_pool_stats {
    size_t size;
    uint32_t packets;      /* the sum of the next five */
    uint32_t available;    /* free for any thread */
    uint32_t cached;       /* free, in a worker's cache */
    uint32_t in_rx;        /* waiting for a frame, or left with a failed card */
    uint32_t in_tx;        /* being sent */
    uint32_t in_app;       /* in the app's hands, or in its rings */
    uint64_t empty_events; /* allocations that failed */
};

/* Not workers. A pool that a port uses, or that has packets out, is not destroyed: -EBUSY. */
int spw_pool_create(struct spw_pool **pool, const struct spw_pool_config *config);
int spw_pool_destroy(struct spw_pool *pool);
int spw_pool_stats(struct spw_pool *pool, struct spw_pool_stats *stats);

/*
 * Allocate empty packets with SPW_HEADROOM in front. The bulk call gives all n or none, and returns
 * how many. They fail if the only free buffers are in other threads' hands. Any thread.
 */
struct spw_packet *spw_packet_alloc(struct spw_pool *pool);
unsigned spw_packet_alloc_bulk(struct spw_pool *pool, struct spw_packet **packets, unsigned n);

/*
 * A new packet with the same bytes, metadata, requests for offloads and app's bytes, from `pool` or
 * with NULL from the packet's own. It is a chain only if one buffer is too small. Returns NULL,
 * with a message, if the pool runs out. Any thread.
 */
struct spw_packet *spw_packet_copy(const struct spw_packet *packet, struct spw_pool *pool);

/*
 * The same, but only the first own_len bytes are copied, which may be none. The clone may change
 * those and prepend more. Segments that share the rest with `packet` follow them, at one buffer of
 * `pool` each. Nobody may change what is shared, nor `packet` from then on, even if this fails.
 * Send or free the packet and its clones as usual, in any order and on any threads; the last one
 * frees the shared bytes. It also fails past 65535 references, or 32767 to a striding queue's
 * buffer.
 */
struct spw_packet *spw_packet_clone(struct spw_packet *packet, struct spw_pool *pool,
                                    uint32_t own_len);

/*
 * Give up one reference to each packet, of any pool; the last one frees it, with all its segments.
 * To lose a packet that was received, use spw_drop(), which counts it. Any thread.
 */
void spw_packet_free(struct spw_packet *packet);
void spw_packet_free_bulk(struct spw_packet *const *packets, unsigned n);

SPW_END_DECLS
#endif
