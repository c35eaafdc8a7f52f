/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Receiving into the buffers of another framework's allocator, and sending from them, with no copy.
 *
 * While the library has such a buffer, it uses 64 aligned bytes in front of the data as the
 * buffer's struct spw_packet. Once the app has the buffer, it may forget that packet, and use or
 * free the buffer in its own way.
 *
 * The layout of a packet's first half is part of the ABI, so vector code may do what the inline
 * functions here and in packet.h do.
 */
#ifndef SPINWIRE_FOREIGN_H
#define SPINWIRE_FOREIGN_H

#include <spinwire/packet.h>

SPW_BEGIN_DECLS

struct spw_pool;

/**
 * The options of spw_pool_create_foreign(). A buffer is known by the address of its struct
 * spw_packet. Any threads may call `get` and `put` at once, including the library's own. The two
 * must not block, or call the library.
 */
struct spw_foreign_config {
    size_t size;      /**< The size of this struct, which the caller sets. */
    const char *name; /**< The pool's name in messages. */
    /** The memory that holds every buffer. It must stay mapped while the pool lasts. */
    void *memory;
    size_t memory_size; /**< Its length in bytes. */
    uint32_t packets;   /**< How many buffers there are. */
    /** The bytes between a buffer's struct spw_packet and a received frame. It may be 0. */
    uint32_t headroom;
    /** The bytes from there on, at least 256. With `headroom`, they add up to at most 65535. */
    uint32_t data_room;
    /**
     * Saves a store by not recording each received packet's tailroom. Pass such a packet to
     * spw_packet_adopt() before you append to it or ask for its tailroom.
     */
    bool skip_rx_tailroom;
    uint8_t reserved[3]; /**< This is reserved, and stays zero. */
    /** Gives `n` free buffers, or gives none and returns false. */
    bool (*get)(void *arg, struct spw_packet **buffers, unsigned n);
    /** Takes back any number of buffers. */
    void (*put)(void *arg, struct spw_packet *const *buffers, unsigned n);
    void *arg; /**< It is passed to `get` and `put`. */
};

/**
 * Makes a pool that keeps no buffers of its own, and gives its memory to every card. It serves as
 * any pool does, except that an AF_XDP port cannot use it. Its statistics count every buffer that
 * no queue holds as the app's. spw_pool_destroy() asks only that no port or queue still uses it.
 * @param pool Receives the pool.
 * @param config The allocator and its memory.
 * @return 0, or a negative errno.
 * @retval -EINVAL An option is missing or out of range.
 * @retval -ENOMEM Too little memory may be locked.
 * @retval -ENOSPC There are 256 pools and regions already.
 * @not_workers
 */
int spw_pool_create_foreign(struct spw_pool **pool, const struct spw_foreign_config *config);

/**
 * Gives the model of a pool's new packets, which spw_packet_adopt() needs.
 * @param pool The pool.
 * @return The model, which lasts as long as the pool.
 * @threads Any thread.
 */
const struct spw_packet *spw_pool_blank(const struct spw_pool *pool);

/**
 * Makes a packet of a foreign buffer that only the caller holds. Freeing the packet calls the
 * pool's `put`. To send a buffer that others hold too, or that has no room for a struct spw_packet,
 * use spw_packet_attach().
 * @param place The address by which the pool knows the buffer.
 * @param blank What spw_pool_blank() gave for that pool.
 * @param data The frame, which may be anywhere in the buffer after the struct spw_packet.
 * @param len Its length in bytes.
 * @return The packet, which is at `place`.
 * @threads The thread that holds the buffer.
 */
static inline struct spw_packet *spw_packet_adopt(void *place, const struct spw_packet *blank,
                                                  const void *data, uint32_t len)
{
    struct spw_packet *packet = (struct spw_packet *)place;

    __builtin_memcpy(packet, blank, offsetof(struct spw_packet, timestamp_));
    packet->offset_ = (int64_t)((uintptr_t)data - (uintptr_t)place);
    packet->len_ = len;
    packet->buffer_size_ = blank->buffer_size_;
    return packet;
}

#define SPW_RX_CLASSES 2048 /**< The bound on spw_packet_rx_class(). */

/**
 * Sums up a received packet's metadata in one small number. Packets of one class have the same
 * types, and either all or none of them had a VLAN tag taken off. On a port with SPW_RX_CHECKSUM,
 * they also have the same checksum status. So one table, made with spw_rx_class_example(), can turn
 * all of that into another framework's flags.
 * @param packet The packet.
 * @return The class, which is below SPW_RX_CLASSES.
 * @threads The thread that holds the packet.
 */
static inline unsigned spw_packet_rx_class(const struct spw_packet *packet)
{
    uint32_t word;

    __builtin_memcpy(&word, packet, sizeof(word));
    return __builtin_bswap32(word) >> 16 & ((SPW_L3_OK_ | SPW_L4_OK_) << 8 | 0xff);
}

/**
 * Makes an example of a class, on which to call spw_packet_l3() and the like. It has no buffer.
 * @param rx_class A number below SPW_RX_CLASSES.
 * @param example Receives the example.
 * @threads Any thread.
 */
static inline void spw_rx_class_example(unsigned rx_class, struct spw_packet *example)
{
    __builtin_memset(example, 0, sizeof(*example));
    example->rx_type_ = (uint8_t)rx_class;
    example->rx_checksums_ = (uint8_t)(rx_class >> 8);
    example->rx_flags_ = SPW_RX_CHECKED_;
}

SPW_END_DECLS
#endif
