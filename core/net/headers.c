/* SPDX-License-Identifier: BSD-3-Clause */
/* The parser. Each step starts at the offset where the one before ended, and moves it on. */
#include "headers.h"

#include <netinet/in.h>

#include "base/util.h"

#define STEP static inline __attribute__((always_inline))

enum { TAG_LEN = 4, EXTENSION_UNIT = 8 };

STEP uint32_t parse_l2(const uint8_t *frame, uint32_t len, uint32_t at, struct spw_headers *found)
{
    uint16_t type = found->eth_type;

    if (type == TYPE_BRIDGED) {
        found->eth_type = 0;
        if (len - at < sizeof(struct spw_eth))
            return len;
        at += (uint32_t)sizeof(struct spw_eth);
        type = read_u16(frame + at - 2);
    }
    for (; (type == SPW_ETH_VLAN || type == SPW_ETH_QINQ) && len - at >= TAG_LEN; at += TAG_LEN)
        type = read_u16(frame + at + 2);
    found->eth_type = type;
    for (bool more = type == TYPE_MPLS || type == TYPE_MPLS_MULTICAST; more && len - at >= TAG_LEN;
         at += TAG_LEN)
        more = !(frame[at + 2] & 1);
    return at;
}

/* These two leave in found->end where the header says that the packet ends. */
STEP uint32_t parse_ipv4(const uint8_t *frame, uint32_t len, uint32_t at, struct spw_headers *found)
{
    const struct spw_ipv4 *ip = (const struct spw_ipv4 *)(frame + at);
    const uint32_t size = len - at < sizeof(*ip) ? 0 : spw_ipv4_header_len(ip);

    if (size < sizeof(*ip) || size > len - at || ip->version_ihl >> 4 != 4)
        return at;
    found->l3 = SPW_L3_IPV4;
    found->proto = ip->proto;
    found->end = at + ntohs(ip->total_len);
    if (ip->fragment & htons(0x3fff))
        found->l4 = SPW_L4_FRAGMENT;
    return at + size;
}

STEP uint32_t parse_ipv6(const uint8_t *frame, uint32_t len, uint32_t at, struct spw_headers *found)
{
    const struct spw_ipv6 *ip = (const struct spw_ipv6 *)(frame + at);

    if (len - at < sizeof(*ip) || frame[at] >> 4 != 6)
        return at;
    uint8_t next = ip->next_header;

    at += (uint32_t)sizeof(*ip);
    found->l3 = SPW_L3_IPV6;
    found->end = at + ntohs(ip->payload_len);
    while ((next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS) &&
           len - at >= EXTENSION_UNIT && len - at >= EXTENSION_UNIT * (frame[at + 1] + 1U)) {
        next = frame[at];
        at += EXTENSION_UNIT * (frame[at + 1] + 1U);
    }
    if (next == IPPROTO_FRAGMENT) {
        found->l4 = SPW_L4_FRAGMENT;
        if (len - at >= EXTENSION_UNIT) {
            next = frame[at];
            at += EXTENSION_UNIT;
        }
    }
    found->proto = next;
    return at;
}

STEP uint32_t parse_l4(const uint8_t *frame, uint32_t len, uint32_t at, struct spw_headers *found)
{
    const struct spw_tcp *tcp = (const struct spw_tcp *)(frame + at);

    if (found->proto == IPPROTO_UDP && len - at >= sizeof(struct spw_udp)) {
        found->l4 = SPW_L4_UDP;
        return at + (uint32_t)sizeof(struct spw_udp);
    }
    if (found->proto != IPPROTO_TCP || len - at < sizeof(*tcp))
        return at;
    const uint32_t size = (tcp->offset >> 4) * 4U;

    if (size < sizeof(*tcp) || size > len - at)
        return at;
    found->l4 = SPW_L4_TCP;
    return at + size;
}

STEP struct spw_headers parse(const uint8_t *frame, uint32_t len, uint32_t at, uint16_t type)
{
    struct spw_headers found = {.eth_type = type};

    found.l3_offset = at = parse_l2(frame, len, at, &found);
    if (found.eth_type == SPW_ETH_IPV4)
        at = parse_ipv4(frame, len, at, &found);
    else if (found.eth_type == SPW_ETH_IPV6)
        at = parse_ipv6(frame, len, at, &found);
    found.l4_offset = at;
    found.payload_offset = found.l4 == SPW_L4_FRAGMENT ? at : parse_l4(frame, len, at, &found);
    found.is_whole = found.l3 && found.end >= found.payload_offset && found.end <= len;
    if (!found.is_whole)
        found.end = len;
    return found;
}

struct spw_headers parse_from(const uint8_t *frame, uint32_t len, uint32_t offset, uint16_t type)
{
    return parse(frame, len, offset, type);
}

struct spw_headers spw_parse(const uint8_t *frame, uint32_t len)
{
    return parse(frame, len, 0, TYPE_BRIDGED);
}

STEP void fill_tuple(const uint8_t *frame, const struct spw_headers *headers,
                     struct spw_tuple *tuple)
{
    const uint8_t *ip = frame + headers->l3_offset;

    *tuple = (struct spw_tuple){.proto = headers->proto, .l3 = (uint8_t)headers->l3};
    if (headers->l3 == SPW_L3_IPV4) {
        tuple->src.ipv4 = ((const struct spw_ipv4 *)ip)->src;
        tuple->dst.ipv4 = ((const struct spw_ipv4 *)ip)->dst;
    } else if (headers->l3 == SPW_L3_IPV6) {
        memcpy(&tuple->src, ((const struct spw_ipv6 *)ip)->src, sizeof(tuple->src));
        memcpy(&tuple->dst, ((const struct spw_ipv6 *)ip)->dst, sizeof(tuple->dst));
    }
    if (headers->l4 == SPW_L4_TCP || headers->l4 == SPW_L4_UDP) {
        tuple->src_port = ((const struct spw_udp *)(frame + headers->l4_offset))->src_port;
        tuple->dst_port = ((const struct spw_udp *)(frame + headers->l4_offset))->dst_port;
    }
}

void find_tuple(const uint8_t *frame, const struct spw_headers *headers, struct spw_tuple *tuple)
{
    fill_tuple(frame, headers, tuple);
}

void spw_parse_burst(struct spw_packet *const *packets, unsigned n, struct spw_headers *headers,
                     struct spw_tuple *tuples)
{
    for (unsigned i = 0; i < n; i++)
        __builtin_prefetch(spw_packet_data(packets[i]));
    for (unsigned i = 0; i < n; i++) {
        const uint8_t *frame = spw_packet_data(packets[i]);
        const struct spw_headers found = parse(frame, packets[i]->len_, 0, TYPE_BRIDGED);

        headers[i] = found;
        if (tuples)
            fill_tuple(frame, &found, &tuples[i]);
    }
}
