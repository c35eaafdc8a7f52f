/* SPDX-License-Identifier: BSD-3-Clause */
/* What a router asks of a packet before it looks at the route: RFC 1812, and RFC 8200 for IPv6. */
#ifndef L3FWD_CHECKS_H
#define L3FWD_CHECKS_H

#include <string.h>

#include "forward.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { ETH_LEN = sizeof(struct spw_eth), SHORTEST_FRAME = 60 };

/* The bits of a frame's first eight bytes that make it ours to route. */
struct mac_filter {
    uint64_t mask, bits;
};

static inline enum verdict check_mac(const struct spw_eth *eth, struct mac_filter filter)
{
    uint64_t start;

    memcpy(&start, eth, sizeof(start));
    if (unlikely((start & filter.mask) != filter.bits))
        return eth->dst[0] & 1 ? LINK_BROADCAST : OTHER_HOST;
    return FORWARD;
}

/* Cuts off whatever follows the IP packet, unless it is Ethernet's padding. */
static inline bool is_whole(struct spw_packet *packet, uint32_t ip_len)
{
    const uint32_t len = spw_packet_len(packet), end = ETH_LEN + ip_len;

    if (unlikely(len != (end > SHORTEST_FRAME ? end : SHORTEST_FRAME)))
        return len >= end && spw_packet_trim_back(packet, len - end);
    return true;
}

/* 0/8, 127/8, and all from 224/4 on. */
static inline bool is_martian4(uint32_t address)
{
    const uint32_t first = ntohl(address) >> 24;

    return first - 1 >= 223 || first == 127;
}

static inline bool is_link_local4(uint32_t address)
{
    return ntohl(address) >> 16 == 0xa9fe;
}

static inline enum verdict check_ipv4(struct spw_packet *packet, const struct spw_ipv4 *ip)
{
    if (spw_packet_len(packet) < ETH_LEN + sizeof(*ip))
        return TRUNCATED;
    const uint32_t header_len = spw_ipv4_header_len(ip), len = ntohs(ip->total_len);

    if (ip->version_ihl >> 4 != 4 || header_len < sizeof(*ip) || len < header_len)
        return BAD_HEADER;
    if (!is_whole(packet, len))
        return TRUNCATED;
    if (!spw_ipv4_checksum_ok(ip))
        return BAD_CHECKSUM;
    if (is_martian4(ip->dst))
        return IN_MULTICAST(ntohl(ip->dst)) || ip->dst == INADDR_BROADCAST ? MULTICAST
                                                                           : MARTIAN_DESTINATION;
    if (is_martian4(ip->src))
        return MARTIAN_SOURCE;
    if (is_link_local4(ip->src) || is_link_local4(ip->dst))
        return LINK_LOCAL;
    if (ip->ttl <= 1)
        return TTL_EXCEEDED;
    return header_len == sizeof(*ip) ? FORWARD : HAS_OPTIONS;
}

/* ::/64 holds the unspecified address, loopback, and IPv4's addresses in IPv6's form. */
static inline bool is_martian6(const uint8_t *address)
{
    return address[0] == 0xff || !memcmp(address, (uint8_t[8]){0}, 8);
}

static inline bool is_link_local6(const uint8_t *address)
{
    return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

/* The frame must hold the header. */
static inline enum verdict check_ipv6(struct spw_packet *packet, const struct spw_ipv6 *ip)
{
    /* A jumbogram's length is 0, and no Ethernet carries one. */
    if (unlikely(ntohl(ip->version_class_label) >> 28 != 6 ||
                 (!ip->payload_len && ip->next_header == IPPROTO_HOPOPTS)))
        return BAD_HEADER;
    if (unlikely(!is_whole(packet, (uint32_t)sizeof(*ip) + ntohs(ip->payload_len))))
        return TRUNCATED;
    if (unlikely(is_martian6(ip->dst)))
        return ip->dst[0] == 0xff ? MULTICAST : MARTIAN_DESTINATION;
    if (unlikely(is_martian6(ip->src)))
        return MARTIAN_SOURCE;
    if (unlikely(is_link_local6(ip->src) || is_link_local6(ip->dst)))
        return LINK_LOCAL;
    return unlikely(ip->hop_limit <= 1) ? TTL_EXCEEDED : FORWARD;
}

#endif
