/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule's pattern as the card's mask and value. */
#include "rules.h"

#include <net/ethernet.h>
#include <netinet/in.h>

/* Fields are named as prm_write() takes them, and this moves one into a section. */
#define SECTION(name) (PRM_fte_match_param__##name & ~0xffff)
#define HEADER(field) PRM_fte_match_set_lyr_2_4__##field
#define MISC(field) (SECTION(misc_parameters) + PRM_fte_match_set_misc__##field)
#define CAP(name) PRM_flow_table_fields_supported__##name
#define BOTH(field, cap)                                             \
    {                                                                \
        {HEADER(field), CAP(outer_##cap)},                           \
        {                                                            \
            SECTION(inner_headers) + HEADER(field), CAP(inner_##cap) \
        }                                                            \
    }

/* Outer, then inner. A field with no capability of its own has that of its header. */
static const struct spot {
    uint32_t field, capability;
} spots[FLOW_FIELDS][2] = {
    [SPW_FLOW_ETH_SRC] = BOTH(smac_47_16, smac),
    [SPW_FLOW_ETH_DST] = BOTH(dmac_47_16, dmac),
    [SPW_FLOW_ETH_TYPE] = BOTH(ethertype, ether_type),
    [SPW_FLOW_VLAN_ID] = BOTH(first_vid, first_vid),
    [SPW_FLOW_VLAN_PCP] = BOTH(first_prio, first_prio),
    [SPW_FLOW_VLAN_DEI] = BOTH(first_cfi, first_cfi),
    [SPW_FLOW_IPV4_SRC] = BOTH(src_ipv4_src_ipv6, sip),
    [SPW_FLOW_IPV4_DST] = BOTH(dst_ipv4_dst_ipv6, dip),
    [SPW_FLOW_IPV6_SRC] = BOTH(src_ipv4_src_ipv6, sip),
    [SPW_FLOW_IPV6_DST] = BOTH(dst_ipv4_dst_ipv6, dip),
    [SPW_FLOW_IPV6_LABEL] = {{MISC(outer_ipv6_flow_label), CAP(outer_sip)},
                             {MISC(inner_ipv6_flow_label), CAP(inner_sip)}},
    [SPW_FLOW_IP_PROTO] = BOTH(ip_protocol, ip_protocol),
    [SPW_FLOW_IP_DSCP] = BOTH(ip_dscp, ip_dscp),
    [SPW_FLOW_IP_ECN] = BOTH(ip_ecn, ip_ecn),
    [SPW_FLOW_IP_TTL] = {{HEADER(ttl_hoplimit), CAP(outer_ipv4_ttl)},
                         {SECTION(inner_headers) + HEADER(ttl_hoplimit), CAP(outer_ipv4_ttl)}},
    [SPW_FLOW_IP_FRAGMENT] = BOTH(frag, frag),
    [SPW_FLOW_TCP_SRC] = BOTH(tcp_sport, tcp_sport),
    [SPW_FLOW_TCP_DST] = BOTH(tcp_dport, tcp_dport),
    [SPW_FLOW_TCP_FLAGS] = BOTH(tcp_flags, tcp_flags),
    [SPW_FLOW_UDP_SRC] = BOTH(udp_sport, udp_sport),
    [SPW_FLOW_UDP_DST] = BOTH(udp_dport, udp_dport),
    [SPW_FLOW_VXLAN_VNI] = {{MISC(vxlan_vni), CAP(outer_vxlan_vni)}},
    [SPW_FLOW_GRE_PROTO] = {{MISC(gre_protocol), CAP(outer_gre_protocol)}},
    [SPW_FLOW_GRE_KEY] = {{MISC(gre_key), CAP(outer_gre_key)}},
    [SPW_FLOW_MPLS_LABEL] = {{.field = PRM_fte_match_mpls__mpls_label}},
    [SPW_FLOW_MPLS_TC] = {{.field = PRM_fte_match_mpls__mpls_exp}},
    [SPW_FLOW_MPLS_BOS] = {{.field = PRM_fte_match_mpls__mpls_s_bos}},
    [SPW_FLOW_MPLS_TTL] = {{.field = PRM_fte_match_mpls__mpls_ttl}},
    [SPW_FLOW_ESP_SPI] = {{MISC(outer_esp_spi), CAP(outer_esp_spi)}},
};

#define MPLS(name) \
    ((struct spot){SECTION(misc_parameters_2) + PRM_fte_match_set_misc2__##name, CAP(name)})

/* The label has a place for each carrier, whose capability has a bit for each of its fields. */
static struct spot mpls_spot(const struct flow_layer *layer, enum spw_flow_field field)
{
    struct spot label = MPLS(outer_first_mpls);
    uint32_t bit = SPW_FLOW_MPLS_TTL - field;

    if (flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_UDP))
        label = MPLS(outer_first_mpls_over_udp);
    else if (flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_GRE))
        label = MPLS(outer_first_mpls_over_gre);
    return (struct spot){(label.field & ~0xffffU) + spots[field][0].field,
                         ((label.capability >> 16) + bit) << 16 | 1};
}

static void write_field(struct match *match, enum spw_flow_field field, uint32_t spot,
                        const union spw_flow_value *value)
{
    uint8_t *start = match->bytes + (spot >> 16) / 8;

    if (field == SPW_FLOW_ETH_SRC || field == SPW_FLOW_ETH_DST)
        memcpy(start, value->address, SPW_MAC_LEN);
    else if (field == SPW_FLOW_IPV4_SRC || field == SPW_FLOW_IPV4_DST)
        memcpy(start + 12, value->address, 4);
    else if (field == SPW_FLOW_IPV6_SRC || field == SPW_FLOW_IPV6_DST)
        memcpy(start, value->address, 16);
    else
        prm_write(match->bytes, spot, value->number);
}

static void require(struct rule_key *key, uint32_t spot, uint32_t value)
{
    prm_write(key->mask.bytes, spot, UINT32_MAX);
    prm_write(key->value.bytes, spot, value);
}

/* A packet inside GRE may have no Ethernet header, and so no type to tell its version by. */
static void require_headers(struct rule_key *key, const struct flow_layer *layer, bool inner,
                            const uint8_t *supported)
{
    uint32_t section = inner ? SECTION(inner_headers) : SECTION(outer_headers);

    if (layer->tagged)
        require(key, section + HEADER(cvlan_tag), 1);
    if (layer->has_gre_key)
        require(key, MISC(gre_k_present), 1);
    if (layer->ip_version && inner && prm_read(supported, CAP(inner_ip_version)))
        require(key, section + HEADER(ip_version), layer->ip_version);
    else if (layer->ip_version)
        require(key, section + HEADER(ethertype),
                layer->ip_version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
}

static int describe_layer(const struct device *device, struct rule_key *key,
                          const struct flow_layer *layer, bool inner)
{
    static const uint8_t nothing[sizeof(union spw_flow_value)];
    const uint8_t *supported = supported_fields(device, key->type);

    for (enum spw_flow_field field = SPW_FLOW_ETH_SRC; field < (unsigned)FLOW_FIELDS; field++) {
        if (!memcmp(layer->masks[field].address, nothing, sizeof(nothing)))
            continue;
        bool mpls = field >= SPW_FLOW_MPLS_LABEL && field <= SPW_FLOW_MPLS_TTL;
        struct spot spot = mpls ? mpls_spot(layer, field) : spots[field][inner];
        char what[48];

        if (!prm_read(supported, spot.capability)) {
            snprintf(what, sizeof(what), "match %s%s", inner ? "inner." : "",
                     flow_field_name(field));
            return mlx5_lacks(device, key->type, what);
        }
        write_field(&key->mask, field, spot.field, &layer->masks[field]);
        write_field(&key->value, field, spot.field, &layer->values[field]);
    }
    require_headers(key, layer, inner, supported);
    return 0;
}

int mlx5_describe_match(const struct device *device, const struct flow_spec *spec,
                        struct rule_key *key)
{
    int err = describe_layer(device, key, &spec->outer, false);

    return err ? err : describe_layer(device, key, &spec->inner, true);
}
