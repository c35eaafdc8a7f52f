/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules that a port applies to its frames. docs/reference/flows.md has their meaning and text form.
 */
#ifndef SPINWIRE_FLOW_H
#define SPINWIRE_FLOW_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_FLOW_MAX_RULES 65536 /* on one port */
#define SPW_FLOW_MAX_MATCHES 24
#define SPW_FLOW_MAX_SETTINGS 12
#define SPW_FLOW_MAX_MARK 0xffffff
#define SPW_FLOW_TEXT_SIZE 4096 /* holds any rule's text and its NUL */

/* SPW_FLOW_IPV4_SRC is ipv4.src in text, and so on. SPW_FLOW_IP_ fields are in both versions. */
enum spw_flow_field {
    SPW_FLOW_END, /* ends a list that is not full */
    SPW_FLOW_ETH_SRC,
    SPW_FLOW_ETH_DST,
    SPW_FLOW_ETH_TYPE, /* the one after any VLAN tags */
    SPW_FLOW_VLAN_ID,
    SPW_FLOW_VLAN_PCP,
    SPW_FLOW_VLAN_DEI,
    SPW_FLOW_IPV4_SRC,
    SPW_FLOW_IPV4_DST,
    SPW_FLOW_IPV6_SRC,
    SPW_FLOW_IPV6_DST,
    SPW_FLOW_IPV6_LABEL,
    SPW_FLOW_IP_PROTO,
    SPW_FLOW_IP_DSCP,
    SPW_FLOW_IP_ECN,
    SPW_FLOW_IP_TTL,
    SPW_FLOW_IP_FRAGMENT,
    SPW_FLOW_TCP_SRC,
    SPW_FLOW_TCP_DST,
    SPW_FLOW_TCP_FLAGS,
    SPW_FLOW_UDP_SRC,
    SPW_FLOW_UDP_DST,
    SPW_FLOW_VXLAN_VNI,
    SPW_FLOW_GRE_PROTO,
    SPW_FLOW_GRE_KEY,
    SPW_FLOW_MPLS_LABEL,
    SPW_FLOW_MPLS_TC,
    SPW_FLOW_MPLS_BOS,
    SPW_FLOW_MPLS_TTL,
    SPW_FLOW_ESP_SPI,
    SPW_FLOW_VLAN_TPID, /* 0x8100, the default where a rule matches the tag; 0x88a8; 0 for none */
    SPW_FLOW_VLAN2_ID,  /* the tag behind the first */
    SPW_FLOW_VLAN2_PCP,
    SPW_FLOW_VLAN2_DEI,
    SPW_FLOW_VLAN2_TPID,
    SPW_FLOW_GTP_TEID,
    SPW_FLOW_GENEVE_VNI,
    SPW_FLOW_ICMP_TYPE, /* ICMPv6 if the rule matches IPv6 or protocol 58, and else ICMP in IPv4 */
    SPW_FLOW_ICMP_CODE,
};

union spw_flow_value {
    uint8_t address[16]; /* MAC, IPv4 or IPv6: as on the wire, from the first byte */
    uint32_t number;     /* any other field: in the host's byte order */
};

/* A field and its value. Only a match may be inner or masked. */
struct spw_flow_item {
    enum spw_flow_field field;
    bool inner;  /* of the packet inside a tunnel */
    bool masked; /* only the bits of `mask` count; otherwise all do */
    union spw_flow_value value, mask;
};

enum spw_flow_type {
    SPW_FLOW_NORMAL,
    SPW_FLOW_MULTICAST_DEFAULT, /* takes the multicast that no normal rule took */
    SPW_FLOW_ALL_DEFAULT,       /* takes whatever no other rule took */
    SPW_FLOW_SNIFFER,           /* copies all that the port receives and sends */
};

enum spw_flow_fate {
    SPW_FLOW_PASS, /* skips the remaining rules, and goes where it would without any */
    SPW_FLOW_QUEUE,
    SPW_FLOW_RSS,
    SPW_FLOW_DROP,
};

struct spw_flow_rule {
    size_t size;
    enum spw_flow_type type;
    uint16_t priority; /* lower first; among equals, the one that was added first */
    bool egress;       /* for frames that the port sends */
    bool dont_trap;    /* the queue gets a copy, and the frame goes on to the remaining rules */
    struct spw_flow_item match[SPW_FLOW_MAX_MATCHES]; /* all must hold */

    enum spw_flow_fate fate;
    uint32_t queue;      /* with SPW_FLOW_RSS, the first */
    uint32_t last_queue; /* with SPW_FLOW_RSS */
    uint32_t mark;       /* for spw_packet_mark(); 0 is none */
    bool count;          /* for spw_flow_query() */

    /* Changes to the frame, in the order that they are made. */
    bool vxlan_decap;
    bool vlan_pop;
    struct spw_flow_item set[SPW_FLOW_MAX_SETTINGS];
    bool vlan_push;
    uint8_t push_pcp;
    uint16_t push_id;
    struct spw_flow_item vxlan_encap[SPW_FLOW_MAX_SETTINGS]; /* the outer headers' fields */

    bool dec_ttl;   /* along with `set`: takes one from the TTL or hop limit, and 0 becomes 255 */
    bool rss_inner; /* with SPW_FLOW_RSS: a tunnel's frames are spread by the packet inside */
    uint8_t reserved[6];
};

struct spw_flow_counters {
    size_t size;
    uint64_t packets;
    uint64_t bytes;
};

/* Reads one rule, without a port in front. Set rule->size first. Any thread. */
int spw_flow_parse(const char *text, struct spw_flow_rule *rule);

/* Writes text that parses to the same rule, and returns its length. Any thread. */
int spw_flow_format(const struct spw_flow_rule *rule, char *text, size_t size);

/*
 * Fails as spw_flow_add() would, unless the card runs out of room, and changes nothing: -EINVAL
 * for a rule that makes no sense, -ENOTSUP for one that the port cannot carry out, -EEXIST if one
 * of the same priority has the same matches. Not workers.
 */
int spw_flow_validate(unsigned port, const struct spw_flow_rule *rule);

/*
 * Puts a rule in force on an open port, whole or not at all, until it is removed or the port
 * closes. Its id, which may be NULL, is above 0 and is never used again. Not workers.
 */
int spw_flow_add(unsigned port, const struct spw_flow_rule *rule, uint64_t *id);
int spw_flow_remove(unsigned port, uint64_t id);

/* Fills in up to n ids, oldest first, and returns how many rules the port has. Not workers. */
int spw_flow_list(unsigned port, uint64_t *ids, unsigned n);

/* Not workers. */
int spw_flow_get(unsigned port, uint64_t id, struct spw_flow_rule *rule);

/* What a rule that counts has matched since it was added. Not workers. */
int spw_flow_query(unsigned port, uint64_t id, struct spw_flow_counters *counters);

SPW_END_DECLS
#endif
