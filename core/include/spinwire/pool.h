/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Pools of packet buffers, and allocating, copying and freeing packets.
 *
 * A pool lies in hugepages that every open port can reach. A port makes its own pool unless it is
 * given one. Any thread may allocate and free without a lock, and each worker has a cache.
 */
#ifndef SPINWIRE_POOL_H
#define SPINWIRE_POOL_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_packet;

/**
 * @struct spw_pool
 * A pool of packet buffers.
 */
struct spw_pool;

/** The options of spw_pool_create(). */
struct spw_pool_config {
    size_t size;      /**< The size of this struct, which the caller sets. */
    const char *name; /**< The pool's name in messages. */
    uint32_t packets; /**< How many buffers it has. The default is 8192. */
    /** The bytes in each buffer after SPW_HEADROOM. The default is 2048, and the most is 65280. */
    uint32_t data_room;
    uint32_t numa_node; /**< Its node, as SPW_NODE(n). The default is the first worker's. */
    uint32_t reserved;  /**< This is reserved, and stays zero. */
    uint32_t user_room; /**< The bytes of spw_packet_user_room() in each packet, at most 65536. */
    uint32_t reserved2; /**< This is reserved, and stays zero. */
};

/** Names NUMA node `n` in a `numa_node` option, where a plain 0 would mean the default. */
#define SPW_NODE(n) ((uint32_t)(n) + 1)

/** Where a pool's buffers are. The counts are exact when no traffic runs, and close otherwise. */
struct spw_pool_stats {
    size_t size;           /**< The size of this struct, which the caller sets. */
    uint32_t packets;      /**< All of the buffers, which is the sum of the next five. */
    uint32_t available;    /**< Those that are free for any thread. */
    uint32_t cached;       /**< Those that are free in a worker's cache. */
    uint32_t in_rx;        /**< Those that wait for a frame, or were left with a failed card. */
    uint32_t in_tx;        /**< Those that are being sent. */
    uint32_t in_app;       /**< Those that the app holds, in its rings too. */
    uint64_t empty_events; /**< How many allocations have failed. */
};

/**
 * Makes a pool, which lasts until spw_pool_destroy() or spw_cleanup().
 * @param pool Receives the pool.
 * @param config The options, or NULL for the defaults.
 * @return 0, or a negative errno.
 * @retval -EINVAL An option is out of range.
 * @retval -ENOMEM There are too few hugepages, or too little memory may be locked.
 * @retval -ENOSPC There are 256 pools and regions already.
 * @not_workers
 */
int spw_pool_create(struct spw_pool **pool, const struct spw_pool_config *config);

/**
 * Frees a pool.
 * @param pool The pool. NULL does nothing.
 * @return 0, or -EBUSY if a port uses the pool or some of its packets have not been freed.
 * @not_workers
 */
int spw_pool_destroy(struct spw_pool *pool);

/**
 * Counts where a pool's buffers are.
 * @param pool The pool.
 * @param stats Receives the counts.
 * @return 0, or -EINVAL if the size of `stats` is not set.
 * @not_workers
 */
int spw_pool_stats(struct spw_pool *pool, struct spw_pool_stats *stats);

/**
 * Allocates an empty packet, with SPW_HEADROOM bytes in front of its data.
 * @param pool The pool.
 * @return The packet, or NULL if no buffer is free outside other workers' caches. It leaves no
 *     message for spw_error().
 * @threads Any thread.
 */
struct spw_packet *spw_packet_alloc(struct spw_pool *pool);

/**
 * Allocates several packets as spw_packet_alloc() does, and gives all of them or none.
 * @param pool The pool.
 * @param packets Receives the packets.
 * @param n How many to allocate.
 * @return Either `n` or 0.
 * @threads Any thread.
 */
unsigned spw_packet_alloc_bulk(struct spw_pool *pool, struct spw_packet **packets, unsigned n);

/**
 * Makes a new packet with the same data, metadata and requests for offloads. The app's own bytes
 * are copied too, as far as they fit. The copy is a chain only if one buffer is too small for it.
 * @param packet The packet to copy.
 * @param pool The pool for the copy, or NULL for the packet's own.
 * @return The copy, or NULL if the pool runs out. spw_error() then says so.
 * @threads The thread that holds the packet.
 */
struct spw_packet *spw_packet_copy(const struct spw_packet *packet, struct spw_pool *pool);

/**
 * Makes a copy that shares most of its bytes with the original. Only the first `own_len` bytes are
 * copied, and the clone may change those and prepend more. The rest follow as shared segments, each
 * of which takes one buffer of `pool`.
 *
 * From then on nobody may change `packet` or the shared bytes, even if this call fails. Send or
 * free the packet and its clones as usual, in any order and on any threads. The last one frees the
 * shared bytes.
 * @param packet The packet to clone.
 * @param pool The pool for the clone, or NULL for the packet's own.
 * @param own_len How many bytes to copy. It may be 0.
 * @return The clone, or NULL with a message for spw_error(). It fails if the pool runs out, or past
 *     65535 references to a buffer. The limit is 32767 for the buffer of a striding receive queue.
 * @threads The thread that holds the packet.
 */
struct spw_packet *spw_packet_clone(struct spw_packet *packet, struct spw_pool *pool,
                                    uint32_t own_len);

/**
 * Gives up one reference to a packet. The last reference frees it, with all of its segments. To
 * discard a packet that was received, use spw_drop(), which also counts it.
 * @param packet The packet. NULL does nothing.
 * @threads Any thread.
 */
void spw_packet_free(struct spw_packet *packet);

/**
 * Frees several packets as spw_packet_free() does, but faster.
 * @param packets The packets, which may be of different pools. None may be NULL.
 * @param n How many there are.
 * @threads Any thread.
 */
void spw_packet_free_bulk(struct spw_packet *const *packets, unsigned n);

SPW_END_DECLS
#endif
