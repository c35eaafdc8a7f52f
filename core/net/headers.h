/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library needs of a frame's headers beyond <spinwire/net.h>. */
#ifndef CORE_NET_HEADERS_H
#define CORE_NET_HEADERS_H

#include <spinwire/net.h>

/* The type that a tunnel gives to a whole Ethernet frame. */
enum { TYPE_BRIDGED = 0x6558 };
enum { TYPE_MPLS = 0x8847, TYPE_MPLS_MULTICAST = 0x8848 };

static inline uint16_t read_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

/* spw_parse() for what starts at `offset`, which is at most `len`, and has this Ethernet type. */
struct spw_headers parse_from(const uint8_t *frame, uint32_t len, uint32_t offset, uint16_t type);

void find_tuple(const uint8_t *frame, const struct spw_headers *headers, struct spw_tuple *tuple);

/* The sum of the pseudo-header of an IP packet whose TCP or UDP part has `l4_len` bytes. */
uint16_t pseudo_header_sum(const uint8_t *frame, const struct spw_headers *headers,
                           uint32_t l4_len);

/* memcpy() and spw_sum() in one pass. */
uint16_t copy_and_sum(uint8_t *to, const uint8_t *from, size_t len);

/* The packet type, as a received packet holds it. */
static inline uint8_t headers_rx_type(struct spw_headers headers)
{
    return (uint8_t)(headers.l3 << 2 |
                     (headers.l4 == SPW_L4_FRAGMENT ? SPW_FRAGMENT_ : headers.l4 << 4));
}

#endif
