/* SPDX-License-Identifier: BSD-3-Clause */
/* Flow rules as the rest of the core and the drivers see them. */
#ifndef CORE_RULE_RULE_H
#define CORE_RULE_RULE_H

#include <spinwire/flow.h>

#include "net/tunnel.h"

enum { FLOW_FIELDS = SPW_FLOW_ICMP_CODE + 1 };

/* What `inner` looks inside. A set of tunnels has bit N for tunnel N. */
enum flow_tunnel {
    FLOW_VXLAN,
    FLOW_GRE,
    FLOW_GENEVE,
    FLOW_GTP,
    FLOW_IPV4_IN_IP,
    FLOW_IPV6_IN_IP,
    FLOW_TUNNELS
};

/* Where the inner matches of a rule that names no tunnel look: the two that every card parses. */
enum { FLOW_UNNAMED_TUNNELS = 1 << FLOW_VXLAN | 1 << FLOW_GRE };

struct flow_tunnel_kind {
    const char *name;
    uint8_t protocol;
    uint16_t port; /* UDP's destination, or 0 */
    bool carries_ethernet, carries_ipv4, carries_ipv6;
};

extern const struct flow_tunnel_kind flow_tunnels[FLOW_TUNNELS];

/* Loops over a list of items, up to its end. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared. */
#define FOR_EACH_ITEM(item, list)                   \
    for (const struct spw_flow_item *item = (list); \
         (item) < (list) + sizeof(list) / sizeof(*(item)) && (item)->field; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a rule asks of the outer or the inner headers, with all that its matches imply. */
struct flow_layer {
    union spw_flow_value values[FLOW_FIELDS], masks[FLOW_FIELDS];
    uint32_t ip_version; /* 0: any frame */
    bool tagged;         /* with one tag or two */
    bool has_gre_key;
};

/* A rule that has been found to make sense. */
struct flow_spec {
    struct spw_flow_rule rule;
    struct flow_layer outer, inner;
    unsigned tunnels; /* those that a frame may be in, and still match */
};

/* From the start of a frame inwards. */
enum flow_header {
    IN_ETH,
    IN_VLAN,
    IN_VLAN2,
    IN_IPV4,
    IN_IPV6,
    IN_IP,
    IN_TCP,
    IN_UDP,
    IN_VXLAN,
    IN_GRE,
    IN_MPLS,
    IN_GTP,
    IN_GENEVE,
    IN_ICMP,
    IN_ESP
};

/* Such as "ipv4.src". */
const char *flow_field_name(enum spw_flow_field field);
enum flow_header flow_field_header(enum spw_flow_field field);

/* Whether the layer looks at any bit of the field. */
bool flow_layer_reads(const struct flow_layer *layer, enum spw_flow_field field);

/* Whether the layer allows only this value in a field that is a number. */
bool flow_layer_has(const struct flow_layer *layer, enum spw_flow_field field, uint32_t number);

/* Whether the rule matches an inner field. A frame must then be in one of the spec's tunnels. */
bool flow_matches_inside(const struct spw_flow_rule *rule);

bool flow_changes_frames(const struct spw_flow_rule *rule);

/* NULL if the list lacks it. */
const union spw_flow_value *flow_setting(const struct spw_flow_item list[SPW_FLOW_MAX_SETTINGS],
                                         enum spw_flow_field field);

/*
 * Writes a text that two rules of one priority share if it makes no difference which of them a
 * frame meets first. Returns false if it still decides which of them counts the frame.
 */
bool flow_effect(const struct spw_flow_rule *rule, char text[SPW_FLOW_TEXT_SIZE]);

#endif
