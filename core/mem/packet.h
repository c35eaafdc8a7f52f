/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library and its drivers do to packets in bulk. */
#ifndef CORE_MEM_PACKET_H
#define CORE_MEM_PACKET_H

#include "pool.h"

/* The half of the metadata that is written whenever a buffer becomes a packet. */
struct packet_head {
    uint64_t words[4];
} __attribute__((may_alias, aligned(32)));

/* Gives each packet the first half of `model`. */
static inline void packets_stamp(struct spw_packet *const *packets, size_t n,
                                 const struct spw_packet *model)
{
    const struct packet_head head = *(const struct packet_head *)model;

#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++)
        *(struct packet_head *)packets[i] = head;
}

/* These two allocate packets that no app will hold, so their tailroom is not poisoned. */
static inline bool packets_alloc_for_driver(struct spw_pool *pool, struct spw_packet **packets,
                                            size_t n)
{
    if (unlikely(!pool_get(pool, packets, n)))
        return false;
    packets_stamp(packets, n, &pool->fresh);
    return true;
}

static inline struct spw_packet *packet_alloc_for_driver(struct spw_pool *pool)
{
    struct spw_packet *packet;

    return packets_alloc_for_driver(pool, &packet, 1) ? packet : NULL;
}

/* Returns whether they were the last. The ordering puts every holder's reads before the reuse. */
static inline bool packet_drop_references(struct spw_packet *shared, uint16_t n)
{
    return __atomic_sub_fetch(&shared->references_, n, __ATOMIC_ACQ_REL) == 0;
}

/*
 * Gives every segment a count, so that any holder of the packet may add to those. A segment's last
 * reference takes one of the next with it.
 */
static inline void packet_mark_shared(struct spw_packet *segment)
{
    for (; segment && !(segment->flags_ & SPW_SHARED_); segment = spw_packet_next(segment)) {
        segment->references_ = 1;
        segment->flags_ |= SPW_SHARED_;
    }
}

/* Gives back references to a segment that has lent out the data in its own buffer. */
static inline void packet_return_loans(struct spw_packet *lender, uint16_t n)
{
    if (!packet_drop_references(lender, n))
        return;
    if (unlikely(lender->flags_ & SPW_CHAINED_))
        spw_packet_free(lender->next_);
    pool_put(pools[lender->pool_], &lender, 1);
}

/*
 * If a packet's data is outside its buffer, the upper byte of its flags names the data's region.
 * A pool's region means that a shared packet of that pool has lent the data. Any other is the
 * app's, as is a foreign pool's, and the packet then keeps an attachment in its own buffer.
 */
enum { PACKET_REGION_SHIFT = 8 };

static inline const struct spw_pool *lending_pool(uint16_t region)
{
    return pools[region] && pools[region]->stride ? pools[region] : NULL;
}

struct attachment {
    void (*release)(void *arg);
    void *arg;
} __attribute__((may_alias));

static inline struct attachment *packet_attachment(const struct spw_packet *packet)
{
    return (struct attachment *)(packet + 1);
}

static inline uint16_t packet_flags_for(const struct spw_region *region)
{
    return (uint16_t)(SPW_EXTERNAL_ | region->id << PACKET_REGION_SHIFT);
}

static inline void packet_attach(struct spw_packet *packet, const void *data,
                                 const struct spw_region *region)
{
    packet->offset_ = (int64_t)((uintptr_t)data - (uintptr_t)packet);
    packet->flags_ |= packet_flags_for(region);
}

/* The id of the region that holds a segment's data. */
static inline uint16_t packet_region(const struct spw_packet *segment)
{
    return segment->flags_ & SPW_EXTERNAL_ ? segment->flags_ >> PACKET_REGION_SHIFT
                                           : segment->pool_;
}

/* Lets go of the data of one or more packets, which is outside their buffers and in one region. */
void packets_detach(struct spw_packet *const *packets, size_t n);

#define PACKET_OFFLOADS \
    (SPW_TX_VLAN | SPW_TX_TSO | SPW_TX_INNER | SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM)

/* Pool and flags in one word. Packets of one kind share a region, and can be handled together. */
static inline uint32_t packet_kind(const struct spw_packet *packet)
{
    uint32_t kind;

    memcpy(&kind, (const uint8_t *)packet + offsetof(struct spw_packet, pool_), sizeof(kind));
    return kind;
}

/* Frees one or more packets of this kind, which is neither chained nor shared. */
static inline void packets_free_alike(uint32_t kind, struct spw_packet *const *packets, size_t n)
{
    if (kind >> 16 & SPW_EXTERNAL_)
        packets_detach(packets, n);
    pool_put(pools[(uint16_t)kind], packets, n);
}

/* A packet's kind above its length. */
static inline uint64_t packet_shape(const struct spw_packet *packet)
{
    uint64_t shape;

    memcpy(&shape, (const uint8_t *)packet + offsetof(struct spw_packet, len_), sizeof(shape));
    return shape;
}

#endif
