/* SPDX-License-Identifier: BSD-3-Clause */
/* The card's parser, and Internet checksums. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ETHERNET_BYTES = 14, ETHERTYPE_AT = 12, VLAN_BYTES = 4, UDP_BYTES = 8 };
enum { ETHERTYPE_IPV4 = 0x0800, ETHERTYPE_IPV6 = 0x86dd, ETHERTYPE_VLAN = 0x8100 };
enum { ETHERTYPE_QINQ = 0x88a8, ETHERTYPE_BRIDGED = 0x6558, IPV6_BYTES = 40 };
enum { PROTOCOL_TCP = 6, PROTOCOL_UDP = 17, PROTOCOL_ESP = 50, PROTOCOL_AH = 51 };
enum { UDP_PORT_VXLAN = 4789 };
enum { TCP_FLAGS = 13, TCP_FIN = 0x01, TCP_PSH = 0x08, TCP_ACK = 0x10, TCP_CWR = 0x80 };

struct headers {
    const uint8_t *frame;
    uint32_t length;
    uint32_t ethertype;  /* after any tags */
    uint32_t ip_version; /* 0 without a whole IP header */
    uint32_t protocol;
    bool fragment;
    /* Offsets. `l4` and `payload` are 0 without a whole TCP or UDP header, as in any fragment. */
    uint32_t l3, l4, payload;
    uint32_t ip_payload; /* 0 in a fragment */
    uint32_t ip_end;     /* by the IP header, so perhaps beyond the frame */
};

/* The offsets of headers beyond IP, each 0 unless it is there and whole. */
struct encapsulation {
    uint32_t vxlan, geneve, gtp, gre, gre_key, esp, mpls, icmp;
    uint32_t inner, inner_type;
};

static inline bool is_tag(uint32_t ethertype)
{
    return ethertype == ETHERTYPE_VLAN || ethertype == ETHERTYPE_QINQ;
}

/* The frame has at least an Ethernet header. */
void headers_parse(struct headers *headers, const uint8_t *frame, uint32_t length);
/* For a packet whose first `at` bytes lead up to a header of this type. */
void headers_parse_from(struct headers *headers, const uint8_t *frame, uint32_t length, uint32_t at,
                        uint32_t ethertype);
/* `flex` is what card_flex() gives. */
void headers_find_tunnel(const struct headers *headers, unsigned flex, struct encapsulation *found);
/* For a tunnel that has an inner packet. That one's offsets count from its own start. */
void headers_parse_inner(struct headers *inner, const struct headers *outer,
                         const struct encapsulation *found);
/* Both of those. False, with *inner left as it was, unless there is an inner IP packet. */
bool headers_find_inner_ip(struct headers *inner, const struct headers *outer, unsigned flex);
/* The source address; the destination follows it. */
const uint8_t *headers_addresses(const struct headers *headers, uint32_t *address_bytes);

/* The ones' complement sum of big-endian words, in 16 bits. */
uint32_t checksum_add(uint32_t sum, const uint8_t *bytes, uint32_t length);

bool ip_checksum_ok(const struct headers *headers);
bool l4_checksum_ok(const struct headers *headers);
/* `frame` is the one that was parsed. These leave alone a frame without such a header. */
void set_ip_checksum(const struct headers *headers, uint8_t *frame);
void set_l4_checksum(const struct headers *headers, uint8_t *frame);
