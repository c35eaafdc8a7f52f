/* SPDX-License-Identifier: BSD-3-Clause */
/* Matches that the card would never find in a frame, or would find in frames that lack them. */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "internal.h"

static bool reads_any(const struct flow_layer *layer, enum flow_header first, enum flow_header last)
{
    for (enum spw_flow_field field = SPW_FLOW_ETH_SRC; field < (unsigned)FLOW_FIELDS; field++)
        if (flow_fields[field].header >= first && flow_fields[field].header <= last &&
            flow_layer_reads(layer, field))
            return true;
    return false;
}

/* The fields of a missing header read as 0, so only other values prove that it is there. */
static bool proves(const struct flow_layer *layer, enum flow_header lowest)
{
    return layer->ip_version || flow_layer_needs(layer, lowest, IN_UDP);
}

/* IP may lie straight inside a tunnel, with no Ethernet header. */
static bool may_be_bare_ip(const struct flow_layer *inner, uint32_t type)
{
    return flow_layer_allows(inner, SPW_FLOW_ETH_TYPE, type) && !inner->tagged &&
           !flow_layer_reads(inner, SPW_FLOW_ETH_SRC) &&
           !flow_layer_reads(inner, SPW_FLOW_ETH_DST) &&
           (inner->ip_version ? inner->ip_version == (type == ETHERTYPE_IP ? 4 : 6)
                              : !flow_layer_reads(inner, SPW_FLOW_ETH_TYPE));
}

static bool may_carry(const struct flow_spec *spec, enum flow_tunnel tunnel, uint32_t type)
{
    if (tunnel == FLOW_GRE && !flow_layer_allows(&spec->outer, SPW_FLOW_GRE_PROTO, type))
        return false;
    return type == TYPE_BRIDGED || may_be_bare_ip(&spec->inner, type);
}

static bool may_be_in(const struct flow_spec *spec, enum flow_tunnel tunnel)
{
    const struct flow_tunnel_kind *kind = &flow_tunnels[tunnel];

    return flow_layer_allows(&spec->outer, SPW_FLOW_IP_PROTO, kind->protocol) &&
           flow_layer_allows(&spec->outer, SPW_FLOW_UDP_DST, kind->port) &&
           ((kind->carries_ethernet && may_carry(spec, tunnel, TYPE_BRIDGED)) ||
            (kind->carries_ipv4 && may_carry(spec, tunnel, ETHERTYPE_IP)) ||
            (kind->carries_ipv6 && may_carry(spec, tunnel, ETHERTYPE_IPV6)));
}

/* The tunnel whose protocol and port the rule asks for, or NULL. */
static const struct flow_tunnel_kind *named_tunnel(const struct flow_layer *outer)
{
    for (const struct flow_tunnel_kind *kind = flow_tunnels; kind < flow_tunnels + FLOW_TUNNELS;
         kind++)
        if (kind->port ? flow_layer_has(outer, SPW_FLOW_UDP_DST, kind->port)
                       : flow_layer_has(outer, SPW_FLOW_IP_PROTO, kind->protocol))
            return kind;
    return NULL;
}

void flow_find_tunnels(struct flow_spec *spec)
{
    spec->tunnels = 0;
    if (!flow_may_be_ip(&spec->outer) || flow_layer_has(&spec->outer, SPW_FLOW_IP_FRAGMENT, 1))
        return;
    for (enum flow_tunnel tunnel = FLOW_VXLAN; tunnel < FLOW_TUNNELS; tunnel++)
        spec->tunnels |= (unsigned)may_be_in(spec, tunnel) << tunnel;
    if (flow_matches_inside(&spec->rule) && !named_tunnel(&spec->outer))
        spec->tunnels &= FLOW_UNNAMED_TUNNELS;
}

/* Tags on both sides, and nothing else that speaks of a tunnel: its writer means two tags. */
static bool looks_like_two_tags(const struct flow_spec *spec)
{
    return spec->outer.tagged && spec->inner.tagged &&
           !flow_layer_reads(&spec->outer, SPW_FLOW_IP_PROTO) &&
           !reads_any(&spec->inner, IN_ETH, IN_ETH) && !reads_any(&spec->inner, IN_IPV4, IN_UDP);
}

static int check_inner(const struct flow_spec *spec, const char *name)
{
    const struct flow_tunnel_kind *named = named_tunnel(&spec->outer);

    if (!spec->tunnels && named == &flow_tunnels[FLOW_GRE])
        return fail(EINVAL,
                    "there is no inner.%s in that kind of GRE; give gre.proto=0x6558 for Ethernet "
                    "inside, or 0x0800 or 0x86dd and only fields of that IP version",
                    name);
    if (!spec->tunnels && named)
        return fail(EINVAL,
                    "%s carries %s with no Ethernet header, and the rule's inner matches exclude "
                    "that; match only fields of that packet",
                    named->name,
                    !named->carries_ipv6   ? "IPv4"
                    : !named->carries_ipv4 ? "IPv6"
                                           : "IP");
    if (!spec->tunnels)
        return fail(
            EINVAL,
            "inner.%s is found only inside VXLAN and GRE, which the rule's other matches "
            "exclude, or a tunnel that it names; name GENEVE or GTP-U by udp.dst=6081 or 2152, "
            "or IP in IP by ip.proto=4 or 41, and match other tunnels by their outer headers",
            name);
    if (looks_like_two_tags(spec))
        return fail(EINVAL,
                    "inner.%s is inside a tunnel, and the rule names none; for a second tag use "
                    "vlan2.id, with vlan.tpid=0x88a8 if the first is 802.1ad, or else add "
                    "udp.dst=4789 or ip.proto=47",
                    name);
    if (!proves(&spec->inner, IN_ETH) && !named)
        return fail(EINVAL,
                    "inner.%s=0 would also match frames with no tunnel; add a match that names "
                    "one, such as udp.dst=4789",
                    name);
    return 0;
}

static bool is_ipv6_extension(const struct flow_layer *layer)
{
    static const uint8_t numbers[] = {IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_FRAGMENT,
                                      IPPROTO_DSTOPTS};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (flow_layer_has(layer, SPW_FLOW_IP_PROTO, numbers[i]))
            return layer->ip_version != 4;
    return false;
}

/* A mask of no bits asks only for what the header implies, which for a port is just ip.proto. */
static bool lies_beyond_ip(const struct flow_layer *layer, const struct spw_flow_item *item)
{
    enum flow_header header = flow_fields[item->field].header;

    return header > IN_UDP || (header > IN_IP && flow_layer_reads(layer, item->field));
}

int flow_check_reach(const struct flow_spec *spec, const struct spw_flow_item *item)
{
    const struct flow_layer *layer = item->inner ? &spec->inner : &spec->outer;
    const char *name = flow_field_name(item->field), *inner = item->inner ? "inner." : "";

    if (item->field == SPW_FLOW_IP_PROTO && is_ipv6_extension(layer))
        return fail(EINVAL,
                    "%sip.proto is the protocol after IPv6's extension headers, so it is never %u "
                    "there; use %sip.fragment=1 for fragments, or add %seth.type=0x0800 for IPv4",
                    inner, item->value.number, inner, inner);
    if (flow_fields[item->field].header == IN_IP && !proves(layer, IN_IP))
        return fail(EINVAL,
                    "%s%s=0 would also match frames that are not IP; add %seth.type=0x0800 or "
                    "0x86dd",
                    inner, name, inner);
    if (item->field == SPW_FLOW_ETH_TYPE && flow_layer_has(layer, item->field, ETHERTYPE_VLAN))
        return fail(EINVAL,
                    "eth.type is the type after the VLAN tags; match any 802.1Q tag with "
                    "%svlan.id=0/0",
                    inner);
    if (item->field == SPW_FLOW_ETH_TYPE && flow_layer_has(layer, item->field, SPW_ETH_QINQ))
        return fail(EINVAL,
                    "eth.type is the type after the VLAN tags; match any 802.1ad tag with "
                    "%svlan.tpid=0x88a8",
                    inner);
    if ((lies_beyond_ip(layer, item) && flow_layer_has(layer, SPW_FLOW_IP_FRAGMENT, 1)) ||
        (item->inner && flow_layer_has(&spec->outer, SPW_FLOW_IP_FRAGMENT, 1)))
        return fail(EINVAL,
                    "the card finds no %s%s in a fragment; match fragments by their addresses and "
                    "ip.proto",
                    inner, name);
    return item->inner ? check_inner(spec, name) : 0;
}
