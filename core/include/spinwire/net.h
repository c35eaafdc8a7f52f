/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The usual headers of a frame, and a parser that finds them. The structs lie over a frame's bytes
 * at any alignment, and their fields are in the wire's byte order. Any thread.
 */
#ifndef SPINWIRE_NET_H
#define SPINWIRE_NET_H

#include <spinwire/packet.h>

SPW_BEGIN_DECLS

#define SPW_ON_WIRE_ __attribute__((packed, may_alias))

enum {
    SPW_ETH_IPV4 = 0x0800,
    SPW_ETH_ARP = 0x0806,
    SPW_ETH_VLAN = 0x8100,
    SPW_ETH_IPV6 = 0x86dd,
    SPW_ETH_QINQ = 0x88a8,
};

struct spw_eth {
    uint8_t dst[6], src[6];
    uint16_t type;
} SPW_ON_WIRE_;

/* What follows a type of SPW_ETH_VLAN or SPW_ETH_QINQ. */
struct spw_vlan {
    uint16_t tci;
    uint16_t type;
} SPW_ON_WIRE_;

/* For IPv4 over Ethernet. */
struct spw_arp {
    uint16_t hardware, protocol;
    uint8_t hardware_len, protocol_len;
    uint16_t operation;
    uint8_t sender_mac[6];
    uint32_t sender;
    uint8_t target_mac[6];
    uint32_t target;
} SPW_ON_WIRE_;

struct spw_ipv4 {
    uint8_t version_ihl;
    uint8_t tos;
    uint16_t total_len;
    uint16_t id;
    uint16_t fragment; /* three flags, and the offset */
    uint8_t ttl;
    uint8_t proto;
    uint16_t checksum;
    uint32_t src, dst;
} SPW_ON_WIRE_;

struct spw_ipv6 {
    uint32_t version_class_label;
    uint16_t payload_len;
    uint8_t next_header;
    uint8_t hop_limit;
    uint8_t src[16], dst[16];
} SPW_ON_WIRE_;

struct spw_tcp {
    uint16_t src_port, dst_port;
    uint32_t seq, ack;
    uint8_t offset; /* the upper four bits are the header's length in words */
    uint8_t flags;
    uint16_t window;
    uint16_t checksum;
    uint16_t urgent;
} SPW_ON_WIRE_;

struct spw_udp {
    uint16_t src_port, dst_port;
    uint16_t len;
    uint16_t checksum;
} SPW_ON_WIRE_;

/* Of both versions. The last two fields are an echo's; other types use those bytes their own way.
 */
struct spw_icmp {
    uint8_t type, code;
    uint16_t checksum;
    uint16_t id, seq;
} SPW_ON_WIRE_;

/* The header's length, with its options. */
static inline uint32_t spw_ipv4_header_len(const struct spw_ipv4 *ip)
{
    return (ip->version_ihl & 0xfU) * 4;
}

/*
 * What a frame holds. Offsets count from its start, never pass its end and never fall. A header
 * that is absent or cut short has the type UNKNOWN, and takes no room.
 */
struct spw_headers {
    uint32_t l3_offset;      /* past any VLAN tags and MPLS labels */
    uint32_t l4_offset;      /* past IPv4's options or IPv6's extension headers */
    uint32_t payload_offset; /* past a TCP or UDP header */
    uint32_t end; /* of the IP packet, without padding, if it is whole; or of the frame */
    enum spw_l3 l3;
    enum spw_l4 l4;
    uint16_t eth_type; /* the one after any VLAN tags, in the host's byte order */
    uint8_t proto;     /* what the IP packet carries, such as IPPROTO_ICMP */
    bool is_whole;     /* the IP header's length covers these headers, and fits the frame */
};

union spw_address {
    uint8_t bytes[16];
    uint32_t ipv4;
};

/* Names a flow. It has no padding and its unused bytes are zero, so it serves as a table's key. */
struct spw_tuple {
    union spw_address src, dst;
    uint16_t src_port, dst_port; /* in the wire's byte order; 0 unless it is TCP or UDP */
    uint8_t proto;
    uint8_t l3; /* an enum spw_l3 */
    uint16_t zero;
};

/* Reads nothing past `len`, whatever the frame holds. */
SPW_HOT_ struct spw_headers spw_parse(const uint8_t *frame, uint32_t len);

/*
 * Parses the first segment of each of n packets. `tuples` may be NULL. A fragment's tuple has no
 * ports, not even the first one's, and that of a frame that is not IP is all zero.
 */
SPW_HOT_ void spw_parse_burst(struct spw_packet *const *packets, unsigned n,
                              struct spw_headers *headers, struct spw_tuple *tuples);

SPW_END_DECLS
#endif
