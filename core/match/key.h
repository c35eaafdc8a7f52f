/* SPDX-License-Identifier: BSD-3-Clause */
/* All that a rule can match in a frame, laid out so that a rule is a mask and a value. */
#ifndef CORE_MATCH_KEY_H
#define CORE_MATCH_KEY_H

#include "net/headers.h"
#include "rule/rule.h"

/* In the wire's byte order. A missing header reads as 0. An IPv4 flow takes only two words. */
struct key_layer {
    uint8_t macs[12];
    uint8_t version, tos, ttl, tcp_flags;
    uint8_t tags[8];
    uint8_t ports[4];
    uint16_t eth_type;
    uint8_t proto, fragment;
    uint8_t addresses[32]; /* the source, and straight after it the destination */
    uint32_t label, unused;
};

/* A rule that reads one of these also has its protocol and port, so they can share places. */
struct key_carried {
    uint8_t id[4]; /* a VNI, TEID, key or SPI, or ICMP's type and code */
    uint8_t mpls[4];
    uint8_t gre_proto[2];
    uint8_t has_gre_key;
    uint8_t must_be_named; /* the tunnel is not among FLOW_UNNAMED_TUNNELS */
    uint32_t unused;
};

static inline bool is_tag_type(uint16_t type)
{
    return type == SPW_ETH_VLAN || type == SPW_ETH_QINQ;
}

enum {
    KEY_OUTER_WORDS = sizeof(struct key_layer) / sizeof(uint64_t),
    KEY_WORDS = 2 * KEY_OUTER_WORDS + sizeof(struct key_carried) / sizeof(uint64_t),
};

union key {
    struct {
        struct key_layer outer;
        struct key_carried carried;
        struct key_layer inner;
    };
    uint64_t words[KEY_WORDS];
};

/* `headers` is of the packet's first segment. Unless `is_deep`, it fills in only key->outer. */
void key_of_packet(const struct spw_packet *packet, const struct spw_headers *headers, bool is_deep,
                   union key *key);

/* The rule matches a frame whose key, under the mask, is the value. */
void key_of_rule(const struct flow_spec *spec, union key *mask, union key *value);

#endif
