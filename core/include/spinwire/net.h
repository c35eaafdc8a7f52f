/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * The usual headers of a frame, and a parser that finds them.
 *
 * A header's struct may be laid over a frame's bytes at any alignment. Its fields are in network
 * byte order.
 */
#ifndef SPINWIRE_NET_H
#define SPINWIRE_NET_H

#include <spinwire/packet.h>

SPW_BEGIN_DECLS

#define SPW_ON_WIRE_ __attribute__((packed, may_alias))

/** Common Ethernet types, in the host's byte order. */
enum {
    SPW_ETH_IPV4 = 0x0800, /**< An IPv4 header follows. */
    SPW_ETH_ARP = 0x0806,  /**< An ARP message follows. */
    SPW_ETH_VLAN = 0x8100, /**< An 802.1Q tag follows. */
    SPW_ETH_IPV6 = 0x86dd, /**< An IPv6 header follows. */
    SPW_ETH_QINQ = 0x88a8, /**< An 802.1ad service tag follows. */
};

/** An Ethernet header. */
struct spw_eth {
    uint8_t dst[6], src[6]; /**< The destination and source addresses. */
    uint16_t type;          /**< What follows, such as SPW_ETH_IPV4. */
} SPW_ON_WIRE_;

/** A VLAN tag, which follows a type of SPW_ETH_VLAN or SPW_ETH_QINQ. */
struct spw_vlan {
    uint16_t tci;  /**< The priority (3 bits), the DEI bit and the VLAN id (12 bits). */
    uint16_t type; /**< What follows the tag. */
} SPW_ON_WIRE_;

/** An ARP message for IPv4 over Ethernet. */
struct spw_arp {
    uint16_t hardware, protocol;        /**< The kinds of address: 1, and SPW_ETH_IPV4. */
    uint8_t hardware_len, protocol_len; /**< Their lengths: 6 and 4. */
    uint16_t operation;                 /**< It is 1 in a request, and 2 in a reply. */
    uint8_t sender_mac[6];              /**< The sender's Ethernet address. */
    uint32_t sender;                    /**< The sender's IPv4 address. */
    uint8_t target_mac[6];              /**< The target's Ethernet address. */
    uint32_t target;                    /**< The target's IPv4 address. */
} SPW_ON_WIRE_;

/** An IPv4 header, without its options. */
struct spw_ipv4 {
    uint8_t version_ihl; /**< The version, and the header's length in 32-bit words. */
    uint8_t tos;         /**< The DSCP and ECN bits. */
    uint16_t total_len;  /**< The length of the header and the payload. */
    uint16_t id;         /**< The number that a packet's fragments share. */
    uint16_t fragment;   /**< Three flags, and the fragment's offset. */
    uint8_t ttl;         /**< The time to live. */
    uint8_t proto;       /**< What follows, such as IPPROTO_TCP. */
    uint16_t checksum;   /**< The header's checksum. */
    uint32_t src, dst;   /**< The source and destination addresses. */
} SPW_ON_WIRE_;

/** An IPv6 header, without its extension headers. */
struct spw_ipv6 {
    uint32_t version_class_label; /**< The version, the traffic class and the flow label. */
    uint16_t payload_len;         /**< The length of all that follows this header. */
    uint8_t next_header;          /**< What follows, such as IPPROTO_TCP. */
    uint8_t hop_limit;            /**< How many more hops it may take. */
    uint8_t src[16], dst[16];     /**< The source and destination addresses. */
} SPW_ON_WIRE_;

/** A TCP header, without its options. */
struct spw_tcp {
    uint16_t src_port, dst_port; /**< The source and destination ports. */
    uint32_t seq, ack;           /**< The sequence and acknowledgement numbers. */
    uint8_t offset;    /**< The upper four bits are the header's length in 32-bit words. */
    uint8_t flags;     /**< FIN, SYN, RST and so on, from the lowest bit. */
    uint16_t window;   /**< The receive window. */
    uint16_t checksum; /**< The checksum. */
    uint16_t urgent;   /**< The urgent pointer. */
} SPW_ON_WIRE_;

/** A UDP header. */
struct spw_udp {
    uint16_t src_port, dst_port; /**< The source and destination ports. */
    uint16_t len;                /**< The length of the header and the payload. */
    uint16_t checksum;           /**< The checksum. Over IPv4, 0 means that there is none. */
} SPW_ON_WIRE_;

/** An ICMP or ICMPv6 header. */
struct spw_icmp {
    uint8_t type, code; /**< The message's type and code. */
    uint16_t checksum;  /**< The checksum. */
    uint16_t id, seq;   /**< An echo's identifier and sequence number. Other types differ here. */
} SPW_ON_WIRE_;

/**
 * Measures an IPv4 header.
 * @param ip The header.
 * @return Its length in bytes, with its options.
 * @threads Any thread.
 */
static inline uint32_t spw_ipv4_header_len(const struct spw_ipv4 *ip)
{
    return (ip->version_ihl & 0xfU) * 4;
}

/**
 * Where a frame's headers are. The offsets count from the start of the frame. None is past the
 * frame's end, or less than the one before. A header that is absent or cut short has an unknown
 * type, and takes no room.
 */
struct spw_headers {
    uint32_t l3_offset;      /**< The offset after any VLAN tags and MPLS labels. */
    uint32_t l4_offset;      /**< The offset after IPv4's options or IPv6's extension headers. */
    uint32_t payload_offset; /**< The offset after a TCP or UDP header. */
    /**
     * Where the IP packet ends, before any padding. If it is not whole, this is the frame's end.
     */
    uint32_t end;
    enum spw_l3 l3;    /**< The network protocol. */
    enum spw_l4 l4;    /**< The transport protocol. */
    uint16_t eth_type; /**< The type after any VLAN tags, in the host's byte order. */
    uint8_t proto;     /**< What the IP packet carries, such as IPPROTO_ICMP. */
    bool is_whole;     /**< The IP header's length covers these headers, and fits in the frame. */
};

/** An IP address of either version, in network byte order. */
union spw_address {
    uint8_t bytes[16]; /**< An IPv6 address, or an IPv4 address followed by zeros. */
    uint32_t ipv4;     /**< An IPv4 address. */
};

/**
 * The five-tuple that names a flow. It has no padding and its unused bytes are zero, so it can be a
 * table's key.
 */
struct spw_tuple {
    union spw_address src, dst;  /**< The source and destination addresses. */
    uint16_t src_port, dst_port; /**< The TCP or UDP ports in network byte order, or else 0. */
    uint8_t proto;               /**< The IP protocol, such as IPPROTO_TCP. */
    uint8_t l3;                  /**< A value of enum spw_l3. */
    uint16_t zero;               /**< This is always 0. */
};

/**
 * Finds the headers of a frame. It reads nothing past the end, whatever the frame holds.
 * @param frame The frame, from its Ethernet header on.
 * @param len Its length in bytes.
 * @return The offsets and types of the headers.
 * @threads Any thread.
 */
SPW_HOT_ struct spw_headers spw_parse(const uint8_t *frame, uint32_t len);

/**
 * Parses the first segment of each packet, as spw_parse() does. A fragment's tuple has no ports,
 * even if it is the first fragment. The tuple of a frame that is not IP is all zero.
 * @param packets The packets.
 * @param n How many there are.
 * @param headers Receives the headers of each packet.
 * @param tuples Receives the tuple of each packet. It may be NULL.
 * @threads The thread that holds the packets.
 */
SPW_HOT_ void spw_parse_burst(struct spw_packet *const *packets, unsigned n,
                              struct spw_headers *headers, struct spw_tuple *tuples);

SPW_END_DECLS
#endif
