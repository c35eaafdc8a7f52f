/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receiving into, and sending from, the buffers of another framework's allocator, with no copy.
 * While the library has such a buffer, 64 aligned bytes in front of its data are its spw_packet.
 * Once the app has it, the app may forget that packet, and use or free the buffer in its own way.
 *
 * The layout of a packet's first half is part of the ABI, so vector code may do what these inline
 * functions and packet.h's do.
 */
#ifndef SPINWIRE_FOREIGN_H
#define SPINWIRE_FOREIGN_H

#include <spinwire/packet.h>

SPW_BEGIN_DECLS

struct spw_pool;

struct spw_foreign_config {
    size_t size;
    const char *name; /* for messages */
    void *memory;     /* holds every buffer, and stays mapped while the pool lasts */
    size_t memory_size;
    uint32_t packets;   /* how many buffers there are */
    uint32_t headroom;  /* between a buffer's spw_packet and a received frame; it may be 0 */
    uint32_t data_room; /* from there on; at least 256. The two add up to at most 65535 */
    uint32_t reserved;
    /*
     * A buffer is known by the place of its spw_packet. get() gives n free buffers, or none and
     * false; put() takes any number back. Any threads may call them at once, the library's own too.
     * They must not block, or call the library.
     */
    bool (*get)(void *arg, struct spw_packet **buffers, unsigned n);
    void (*put)(void *arg, struct spw_packet *const *buffers, unsigned n);
    void *arg;
};

/*
 * Makes a pool that keeps no buffers of its own, and gives its memory to every card. It serves as
 * any pool does, but for an AF_XDP port. Its statistics count as the app's all that no queue holds,
 * and spw_pool_destroy() asks only that no port or queue still uses it. Not workers.
 */
int spw_pool_create_foreign(struct spw_pool **pool, const struct spw_foreign_config *config);

/* What spw_packet_adopt() needs to know of a pool. It lasts as long as the pool. Any thread. */
const struct spw_packet *spw_pool_blank(const struct spw_pool *pool);

/*
 * Makes a packet of a buffer that only the caller holds, at the place by which its pool knows it.
 * The data is anywhere in the buffer after that packet. Freeing the packet calls put(). To send
 * what others hold too, or what leaves no room for a packet, use spw_packet_attach().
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

/*
 * Received packets of one class have the same types, and all or none of them had a tag stripped. On
 * a port with SPW_RX_CHECKSUM, the same checksums of theirs are good. One table, made from an
 * example of each class, thus turns all of that into another framework's flags.
 */
#define SPW_RX_CLASSES 2048

static inline unsigned spw_packet_rx_class(const struct spw_packet *packet)
{
    uint32_t word;

    __builtin_memcpy(&word, packet, sizeof(word));
    return __builtin_bswap32(word) >> 16 & ((SPW_L3_OK_ | SPW_L4_OK_) << 8 | 0xff);
}

static inline void spw_rx_class_example(unsigned rx_class, struct spw_packet *example)
{
    __builtin_memset(example, 0, sizeof(*example));
    example->rx_type_ = (uint8_t)rx_class;
    example->rx_checksums_ = (uint8_t)(rx_class >> 8);
    example->rx_flags_ = SPW_RX_CHECKED_;
}

SPW_END_DECLS
#endif
