/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library and its drivers do to packets in bulk. */
#ifndef CORE_PACKET_H
#define CORE_PACKET_H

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

/* Pool and flags in one word: packets of one kind can be handled together. */
static inline uint32_t packet_kind(const struct spw_packet *packet)
{
    uint32_t kind;

    memcpy(&kind, (const uint8_t *)packet + offsetof(struct spw_packet, pool_), sizeof(kind));
    return kind;
}

/* The same with the length. */
static inline uint64_t packet_shape(const struct spw_packet *packet)
{
    uint64_t shape;

    memcpy(&shape, (const uint8_t *)packet + offsetof(struct spw_packet, len_), sizeof(shape));
    return shape;
}

#endif
