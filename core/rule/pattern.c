/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * From a rule's matches to all that they ask of a frame. A card compares bits and nothing else, so
 * tcp.dst must bring ip.proto=6 with it, and so on.
 */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "internal.h"

static uint32_t whole(enum spw_flow_field field)
{
    return flow_prefix(&flow_fields[field], flow_fields[field].bits).number;
}

bool flow_layer_has(const struct flow_layer *layer, enum spw_flow_field field, uint32_t number)
{
    return layer->masks[field].number == whole(field) && layer->values[field].number == number;
}

bool flow_layer_allows(const struct flow_layer *layer, enum spw_flow_field field, uint32_t number)
{
    return (number & layer->masks[field].number) == layer->values[field].number;
}

bool flow_layer_reads(const struct flow_layer *layer, enum spw_flow_field field)
{
    return !is_zero(&layer->masks[field]);
}

bool flow_layer_needs(const struct flow_layer *layer, enum flow_header first, enum flow_header last)
{
    for (size_t i = 1; i < FLOW_FIELDS; i++)
        if (flow_fields[i].header >= first && flow_fields[i].header <= last &&
            !is_zero(&layer->values[i]))
            return true;
    return false;
}

/* These return false if the layer already asks for something else. */
static bool imply(struct flow_layer *layer, enum spw_flow_field field, uint32_t number)
{
    if (!flow_layer_allows(layer, field, number))
        return false;
    layer->values[field].number = number;
    layer->masks[field].number = whole(field);
    return true;
}

static bool imply_version(struct flow_layer *layer, uint32_t version)
{
    if (layer->ip_version && layer->ip_version != version)
        return false;
    layer->ip_version = version;
    return flow_layer_allows(layer, SPW_FLOW_ETH_TYPE,
                             version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
}

bool flow_may_be_ip(const struct flow_layer *layer)
{
    return flow_layer_allows(layer, SPW_FLOW_ETH_TYPE, ETHERTYPE_IP) ||
           flow_layer_allows(layer, SPW_FLOW_ETH_TYPE, ETHERTYPE_IPV6);
}

static bool imply_protocol(struct flow_layer *layer, uint32_t protocol)
{
    return flow_may_be_ip(layer) && imply(layer, SPW_FLOW_IP_PROTO, protocol);
}

/* A tag is 802.1Q unless the rule says otherwise. A second tag may follow a first of either type.
 */
static bool imply_tag(struct flow_layer *layer, enum spw_flow_field field, enum spw_flow_field type)
{
    if (flow_layer_has(layer, type, 0))
        return field == type;
    if (flow_layer_has(layer, SPW_FLOW_VLAN_TPID, 0))
        return false;
    layer->tagged = true;
    return flow_layer_reads(layer, type) || imply(layer, type, ETHERTYPE_VLAN);
}

/* The label follows UDP or GRE if the rule names one of them, and else Ethernet. */
static bool imply_mpls(struct flow_layer *layer)
{
    if (flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_UDP))
        return imply(layer, SPW_FLOW_UDP_DST, MPLS_PORT);
    if (flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_GRE))
        return imply(layer, SPW_FLOW_GRE_PROTO, TYPE_MPLS);
    for (enum spw_flow_field field = SPW_FLOW_IP_PROTO; field <= SPW_FLOW_IP_FRAGMENT; field++)
        if (flow_layer_reads(layer, field))
            return false;
    return !layer->ip_version && (flow_layer_has(layer, SPW_FLOW_ETH_TYPE, TYPE_MPLS_MULTICAST) ||
                                  imply(layer, SPW_FLOW_ETH_TYPE, TYPE_MPLS));
}

static bool imply_udp_port(struct flow_layer *layer, uint32_t port)
{
    return imply_protocol(layer, IPPROTO_UDP) && imply(layer, SPW_FLOW_UDP_DST, port);
}

/* The two versions number their messages differently, so a rule is for one of them. */
static bool imply_icmp(struct flow_layer *layer)
{
    if (layer->ip_version == 6 || flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_ICMPV6))
        return imply_version(layer, 6) && imply_protocol(layer, IPPROTO_ICMPV6);
    return imply_version(layer, 4) && imply_protocol(layer, IPPROTO_ICMP);
}

static bool imply_header(struct flow_layer *layer, enum spw_flow_field field)
{
    switch (flow_fields[field].header) {
    case IN_ETH:
        if (flow_layer_has(layer, SPW_FLOW_ETH_TYPE, ETHERTYPE_IP))
            return imply_version(layer, 4);
        return !flow_layer_has(layer, SPW_FLOW_ETH_TYPE, ETHERTYPE_IPV6) || imply_version(layer, 6);
    case IN_VLAN:
        return imply_tag(layer, field, SPW_FLOW_VLAN_TPID);
    case IN_VLAN2:
        return imply_tag(layer, field, SPW_FLOW_VLAN2_TPID);
    case IN_IPV4:
        return imply_version(layer, 4);
    case IN_IPV6:
        return imply_version(layer, 6);
    case IN_IP:
        return flow_may_be_ip(layer);
    case IN_TCP:
        return imply_protocol(layer, IPPROTO_TCP);
    case IN_UDP:
        return imply_protocol(layer, IPPROTO_UDP);
    case IN_VXLAN:
        return imply_udp_port(layer, VXLAN_PORT);
    case IN_GTP:
        return imply_udp_port(layer, GTP_PORT);
    case IN_GENEVE:
        return imply_udp_port(layer, GENEVE_PORT);
    case IN_ICMP:
        return imply_icmp(layer);
    case IN_GRE:
        return imply_protocol(layer, IPPROTO_GRE);
    case IN_MPLS:
        return imply_mpls(layer);
    default:
        return imply_protocol(layer, IPPROTO_ESP);
    }
}

static struct flow_layer *layer_of(struct flow_spec *spec, const struct spw_flow_item *item)
{
    return item->inner ? &spec->inner : &spec->outer;
}

/* A fragment's headers beyond IP read as 0, so a rule that asks only for zeros there would take it.
 */
static void keep_fragments_out(struct flow_layer *layer)
{
    if (flow_layer_needs(layer, IN_TCP, IN_ESP) || layer->has_gre_key)
        return;
    for (enum spw_flow_field field = SPW_FLOW_TCP_SRC; field < (unsigned)FLOW_FIELDS; field++)
        if (flow_layer_reads(layer, field) && flow_fields[field].header >= IN_TCP &&
            flow_fields[field].header != IN_MPLS)
            imply(layer, SPW_FLOW_IP_FRAGMENT, 0);
}

/* Lower headers come first, as MPLS must know what carries it. */
static int imply_headers(struct flow_spec *spec, const void **culprit)
{
    for (enum flow_header header = IN_ETH; header <= IN_ESP; header++) {
        FOR_EACH_ITEM(item, spec->rule.match)
        {
            *culprit = item;
            if (flow_fields[item->field].header == header &&
                !imply_header(layer_of(spec, item), item->field))
                return fail(EINVAL,
                            "no frame has %s%s as well as the rule's other matches; write a rule "
                            "for each kind of frame",
                            item->inner ? "inner." : "", flow_field_name(item->field));
        }
    }
    return 0;
}

int flow_find_pattern(struct flow_spec *spec, const void **culprit)
{
    memset(&spec->outer, 0, sizeof(spec->outer));
    memset(&spec->inner, 0, sizeof(spec->inner));
    if (spec->rule.type == SPW_FLOW_MULTICAST_DEFAULT)
        spec->outer.values[SPW_FLOW_ETH_DST].address[0] =
            spec->outer.masks[SPW_FLOW_ETH_DST].address[0] = 1;
    FOR_EACH_ITEM(item, spec->rule.match)
    {
        struct flow_layer *layer = layer_of(spec, item);

        layer->values[item->field] = flow_item_value(item);
        layer->masks[item->field] = flow_item_mask(item);
        layer->has_gre_key |= item->field == SPW_FLOW_GRE_KEY;
    }
    int err = imply_headers(spec, culprit);

    flow_find_tunnels(spec);
    for (size_t i = 0; !err && i < SPW_FLOW_MAX_MATCHES && spec->rule.match[i].field; i++) {
        *culprit = &spec->rule.match[i];
        err = flow_check_reach(spec, &spec->rule.match[i]);
    }
    keep_fragments_out(&spec->outer);
    keep_fragments_out(&spec->inner);
    return err;
}
