/* SPDX-License-Identifier: BSD-3-Clause */
/* The header fields that rules know, and how their values are written. */
#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "internal.h"

const struct flow_field flow_fields[FLOW_FIELDS] = {
    [SPW_FLOW_ETH_SRC] = {"eth.src", IN_ETH, 48, AS_MAC, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_ETH_DST] = {"eth.dst", IN_ETH, 48, AS_MAC, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_ETH_TYPE] = {"eth.type", IN_ETH, 16, AS_HEX, 0},
    [SPW_FLOW_VLAN_ID] = {"vlan.id", IN_VLAN, 12, AS_DECIMAL, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_VLAN_PCP] = {"vlan.pcp", IN_VLAN, 3, AS_DECIMAL, 0},
    [SPW_FLOW_VLAN_DEI] = {"vlan.dei", IN_VLAN, 1, AS_DECIMAL, 0},
    [SPW_FLOW_IPV4_SRC] = {"ipv4.src", IN_IPV4, 32, AS_IPV4, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_IPV4_DST] = {"ipv4.dst", IN_IPV4, 32, AS_IPV4, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_IPV6_SRC] = {"ipv6.src", IN_IPV6, 128, AS_IPV6, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_IPV6_DST] = {"ipv6.dst", IN_IPV6, 128, AS_IPV6, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_IPV6_LABEL] = {"ipv6.label", IN_IPV6, 20, AS_DECIMAL, 0},
    [SPW_FLOW_IP_PROTO] = {"ip.proto", IN_IP, 8, AS_DECIMAL, 0},
    [SPW_FLOW_IP_DSCP] = {"ip.dscp", IN_IP, 6, AS_DECIMAL, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_IP_ECN] = {"ip.ecn", IN_IP, 2, AS_DECIMAL, 0},
    [SPW_FLOW_IP_TTL] = {"ip.ttl", IN_IP, 8, AS_DECIMAL, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_IP_FRAGMENT] = {"ip.fragment", IN_IP, 1, AS_DECIMAL, 0},
    [SPW_FLOW_TCP_SRC] = {"tcp.src", IN_TCP, 16, AS_DECIMAL, CAN_SET},
    [SPW_FLOW_TCP_DST] = {"tcp.dst", IN_TCP, 16, AS_DECIMAL, CAN_SET},
    [SPW_FLOW_TCP_FLAGS] = {"tcp.flags", IN_TCP, 8, AS_HEX, 0},
    [SPW_FLOW_UDP_SRC] = {"udp.src", IN_UDP, 16, AS_DECIMAL, CAN_SET},
    [SPW_FLOW_UDP_DST] = {"udp.dst", IN_UDP, 16, AS_DECIMAL, CAN_SET | CAN_ENCAP},
    [SPW_FLOW_VXLAN_VNI] = {"vxlan.vni", IN_VXLAN, 24, AS_DECIMAL, CAN_ENCAP},
    [SPW_FLOW_GRE_PROTO] = {"gre.proto", IN_GRE, 16, AS_HEX, 0},
    [SPW_FLOW_GRE_KEY] = {"gre.key", IN_GRE, 32, AS_DECIMAL, 0},
    [SPW_FLOW_MPLS_LABEL] = {"mpls.label", IN_MPLS, 20, AS_DECIMAL, 0},
    [SPW_FLOW_MPLS_TC] = {"mpls.tc", IN_MPLS, 3, AS_DECIMAL, 0},
    [SPW_FLOW_MPLS_BOS] = {"mpls.bos", IN_MPLS, 1, AS_DECIMAL, 0},
    [SPW_FLOW_MPLS_TTL] = {"mpls.ttl", IN_MPLS, 8, AS_DECIMAL, 0},
    [SPW_FLOW_ESP_SPI] = {"esp.spi", IN_ESP, 32, AS_DECIMAL, 0},
    [SPW_FLOW_VLAN_TPID] = {"vlan.tpid", IN_VLAN, 16, AS_HEX, 0},
    [SPW_FLOW_VLAN2_ID] = {"vlan2.id", IN_VLAN2, 12, AS_DECIMAL, 0},
    [SPW_FLOW_VLAN2_PCP] = {"vlan2.pcp", IN_VLAN2, 3, AS_DECIMAL, 0},
    [SPW_FLOW_VLAN2_DEI] = {"vlan2.dei", IN_VLAN2, 1, AS_DECIMAL, 0},
    [SPW_FLOW_VLAN2_TPID] = {"vlan2.tpid", IN_VLAN2, 16, AS_HEX, 0},
    [SPW_FLOW_GTP_TEID] = {"gtp.teid", IN_GTP, 32, AS_DECIMAL, 0},
    [SPW_FLOW_GENEVE_VNI] = {"geneve.vni", IN_GENEVE, 24, AS_DECIMAL, 0},
    [SPW_FLOW_ICMP_TYPE] = {"icmp.type", IN_ICMP, 8, AS_DECIMAL, 0},
    [SPW_FLOW_ICMP_CODE] = {"icmp.code", IN_ICMP, 8, AS_DECIMAL, 0},
};

const struct flow_tunnel_kind flow_tunnels[FLOW_TUNNELS] = {
    [FLOW_VXLAN] = {"VXLAN", IPPROTO_UDP, VXLAN_PORT, true, false, false},
    [FLOW_GRE] = {"GRE", IPPROTO_GRE, 0, true, true, true},
    [FLOW_GENEVE] = {"GENEVE", IPPROTO_UDP, GENEVE_PORT, true, true, true},
    [FLOW_GTP] = {"GTP-U", IPPROTO_UDP, GTP_PORT, false, true, true},
    [FLOW_IPV4_IN_IP] = {"IP-in-IP", IPPROTO_IPIP, 0, false, true, false},
    [FLOW_IPV6_IN_IP] = {"IPv6-in-IP", IPPROTO_IPV6, 0, false, false, true},
};

const char *const flow_type_names[] = {
    [SPW_FLOW_NORMAL] = "normal",
    [SPW_FLOW_MULTICAST_DEFAULT] = "multicast-default",
    [SPW_FLOW_ALL_DEFAULT] = "all-default",
    [SPW_FLOW_SNIFFER] = "sniffer",
};

const char *flow_field_name(enum spw_flow_field field)
{
    return flow_fields[field].name;
}

enum flow_header flow_field_header(enum spw_flow_field field)
{
    return flow_fields[field].header;
}

bool flow_matches_inside(const struct spw_flow_rule *rule)
{
    FOR_EACH_ITEM(item, rule->match)
    {
        if (item->inner)
            return true;
    }
    return false;
}

const union spw_flow_value *flow_setting(const struct spw_flow_item list[SPW_FLOW_MAX_SETTINGS],
                                         enum spw_flow_field field)
{
    for (size_t i = 0; i < SPW_FLOW_MAX_SETTINGS && list[i].field; i++)
        if (list[i].field == field)
            return &list[i].value;
    return NULL;
}

unsigned flow_count_ones(const union spw_flow_value *value)
{
    unsigned ones = 0;

    for (size_t i = 0; i < sizeof(*value); i++)
        ones += (unsigned)__builtin_popcount(value->address[i]);
    return ones;
}

union spw_flow_value flow_prefix(const struct flow_field *field, unsigned length)
{
    union spw_flow_value mask = {0};

    if (!is_address(field))
        mask.number = (uint32_t)(((UINT64_C(1) << length) - 1) << (field->bits - length));
    else
        for (unsigned bit = 0; bit < length; bit++)
            mask.address[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    return mask;
}

bool flow_is_prefix(const struct flow_field *field, const union spw_flow_value *mask)
{
    const union spw_flow_value prefix = flow_prefix(field, flow_count_ones(mask));

    return flow_values_equal(&prefix, mask);
}

static union spw_flow_value both(union spw_flow_value a, const union spw_flow_value *b)
{
    for (size_t i = 0; i < sizeof(a); i++)
        a.address[i] &= b->address[i];
    return a;
}

union spw_flow_value flow_item_mask(const struct spw_flow_item *item)
{
    const struct flow_field *field = &flow_fields[item->field];
    union spw_flow_value all = flow_prefix(field, field->bits);

    return item->masked ? both(all, &item->mask) : all;
}

union spw_flow_value flow_item_value(const struct spw_flow_item *item)
{
    return both(flow_item_mask(item), &item->value);
}

static bool is_hex(const char *text)
{
    return !strncasecmp(text, "0x", 2);
}

bool flow_parse_number(const char *text, uint32_t max, uint32_t *number)
{
    bool hex = is_hex(text);
    const char *digits = hex ? text + 2 : text;

    if (!*digits || digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")] ||
        (!hex && digits[0] == '0' && digits[1]))
        return false;
    unsigned long long value = strtoull(digits, NULL, hex ? 16 : 10);
    *number = (uint32_t)value;
    return value <= max;
}

/* Windows writes dashes for the colons. */
static bool parse_rule_mac(const char *text, uint8_t *mac)
{
    char copy[sizeof("00:00:00:00:00:00")];

    if (strlen(text) >= sizeof(copy))
        return false;
    memcpy(copy, text, strlen(text) + 1);
    for (char *dash = copy; (dash = strchr(dash, '-'));)
        *dash = ':';
    return parse_mac(copy, mac);
}

bool flow_parse_value(const struct flow_field *field, const char *text, union spw_flow_value *value)
{
    *value = (union spw_flow_value){0};
    if (field->notation == AS_MAC)
        return parse_rule_mac(text, value->address);
    if (is_address(field))
        return inet_pton(field->notation == AS_IPV4 ? AF_INET : AF_INET6, text, value) == 1;
    return flow_parse_number(text, flow_prefix(field, field->bits).number, &value->number);
}

/* Flags have no prefix, and whoever writes tcp.flags=16/16 means a mask. */
unsigned flow_longest_prefix(const struct flow_field *field)
{
    return field == &flow_fields[SPW_FLOW_TCP_FLAGS] ? 0 : field->bits;
}

bool flow_parse_mask(const struct flow_field *field, const char *text, union spw_flow_value *mask)
{
    uint32_t length;

    if (is_hex(text) || text[strspn(text, "0123456789")])
        return flow_parse_value(field, text, mask);
    if (!flow_parse_number(text, flow_longest_prefix(field), &length))
        return false;
    *mask = flow_prefix(field, length);
    return true;
}
