/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule's pattern as the card's mask and value. */
#include "rules.h"

#include <net/ethernet.h>
#include <netinet/in.h>

/* Fields are named as prm_write() takes them, and this moves one into a section. */
#define SECTION(name) (PRM_fte_match_param__##name & ~0xffff)
#define HEADER(field) PRM_fte_match_set_lyr_2_4__##field
#define MISC(field) (SECTION(misc_parameters) + PRM_fte_match_set_misc__##field)
#define MISC3(field) (SECTION(misc_parameters_3) + PRM_fte_match_set_misc3__##field)
#define CAP(name) PRM_flow_table_fields_supported__##name
#define BOTH(field, cap)                                             \
    {                                                                \
        {HEADER(field), CAP(outer_##cap)},                           \
        {                                                            \
            SECTION(inner_headers) + HEADER(field), CAP(inner_##cap) \
        }                                                            \
    }
#define SECOND_TAG(field, cap)                                  \
    {                                                           \
        {MISC(outer_second_##field), CAP(outer_second_##cap)},  \
        {                                                       \
            MISC(inner_second_##field), CAP(inner_second_##cap) \
        }                                                       \
    }

enum { TYPE_MAC_CONTROL = 0x8808 };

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
    [SPW_FLOW_VLAN_TPID] = BOTH(cvlan_tag, first_vid),
    [SPW_FLOW_VLAN2_ID] = SECOND_TAG(vid, vid),
    [SPW_FLOW_VLAN2_PCP] = SECOND_TAG(prio, prio),
    [SPW_FLOW_VLAN2_DEI] = SECOND_TAG(cfi, cfi),
    [SPW_FLOW_VLAN2_TPID] = SECOND_TAG(cvlan_tag, vid),
    [SPW_FLOW_GTP_TEID] = {{MISC3(gtpu_teid), CAP(outer_udp_dport)}},
    [SPW_FLOW_GENEVE_VNI] = {{MISC(geneve_vni), CAP(outer_geneve_vni)}},
    [SPW_FLOW_ICMP_TYPE] = {{MISC3(icmp_type), CAP(outer_ip_protocol)}},
    [SPW_FLOW_ICMP_CODE] = {{MISC3(icmp_code), CAP(outer_ip_protocol)}},
};

/* The card has a bit for each type of tag. Those for 802.1Q are above, and these are for 802.1ad.
 */
static const struct spot first_service_tag[2] = BOTH(svlan_tag, first_vid);
static const struct spot second_service_tag[2] = SECOND_TAG(svlan_tag, vid);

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

static bool is_tag_type(enum spw_flow_field field)
{
    return field == SPW_FLOW_VLAN_TPID || field == SPW_FLOW_VLAN2_TPID;
}

static struct spot find_spot(const struct flow_layer *layer, enum spw_flow_field field, bool inner)
{
    if (flow_field_header(field) == IN_MPLS)
        return mpls_spot(layer, field);
    if (flow_field_header(field) == IN_ICMP && layer->ip_version == 6)
        return (struct spot){field == SPW_FLOW_ICMP_TYPE ? MISC3(icmpv6_type) : MISC3(icmpv6_code),
                             spots[field][0].capability};
    if (is_tag_type(field) && flow_layer_has(layer, field, SPW_ETH_QINQ))
        return (field == SPW_FLOW_VLAN_TPID ? first_service_tag : second_service_tag)[inner];
    return spots[field][inner];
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
        prm_write(match->bytes, spot, is_tag_type(field) ? !!value->number : value->number);
}

static void require(struct rule_key *key, uint32_t spot, uint32_t value)
{
    prm_write(key->mask.bytes, spot, UINT32_MAX);
    prm_write(key->value.bytes, spot, value);
}

/* A packet inside a tunnel may have no Ethernet header, and so no type to tell its version by. */
static void require_headers(struct rule_key *key, const struct flow_layer *layer, bool inner,
                            const uint8_t *supported)
{
    uint32_t section = inner ? SECTION(inner_headers) : SECTION(outer_headers);

    if (flow_layer_has(layer, SPW_FLOW_VLAN_TPID, 0))
        require(key, first_service_tag[inner].field, 0);
    if (flow_layer_has(layer, SPW_FLOW_VLAN2_TPID, 0))
        require(key, second_service_tag[inner].field, 0);
    if (layer->has_gre_key)
        require(key, MISC(gre_k_present), 1);
    if (layer->ip_version && inner && prm_read(supported, CAP(inner_ip_version))) {
        require(key, section + HEADER(ip_version), layer->ip_version);
        prm_write(key->mask.bytes, section + HEADER(ethertype), 0);
        prm_write(key->value.bytes, section + HEADER(ethertype), 0);
    } else if (layer->ip_version) {
        require(key, section + HEADER(ethertype),
                layer->ip_version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
    }
}

static int describe_layer(const struct device *device, struct rule_key *key,
                          const struct flow_layer *layer, bool inner)
{
    const uint8_t *supported = supported_fields(device, key->type);

    for (enum spw_flow_field field = SPW_FLOW_ETH_SRC; field < (unsigned)FLOW_FIELDS; field++) {
        if (!flow_layer_reads(layer, field))
            continue;
        struct spot spot = find_spot(layer, field, inner);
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

/* An address with a prefix of 0 asks only for eth.type. MPLS labels are inlined with Ethernet. */
static bool is_inlined(enum prm_inline_mode mode, const struct flow_spec *spec,
                       const struct spw_flow_item *item)
{
    enum flow_header header = flow_field_header(item->field);

    if (item->inner)
        return false;
    if ((header == IN_IPV4 || header == IN_IPV6) && !flow_layer_reads(&spec->outer, item->field))
        return true;
    if (header == IN_MPLS)
        return !flow_layer_reads(&spec->outer, SPW_FLOW_IP_PROTO);
    return header <= (mode == INLINE_L2 ? IN_VLAN2 : mode == INLINE_IP ? IN_IP : IN_UDP);
}

/* A card that needs inline headers steers a frame by them, before it has fetched the rest. */
static int check_egress(const struct device *device, const struct flow_spec *spec)
{
    enum prm_inline_mode mode = device->caps.inline_mode;

    FOR_EACH_ITEM(item, spec->rule.match)
    {
        if (mode != INLINE_NONE && !is_inlined(mode, spec, item))
            return fail(ENOTSUP,
                        "%s cannot match %s%s on egress frames, of which it sees only the %s; "
                        "match those fields, or put the rule on the port that receives the frames",
                        device->address, item->inner ? "inner." : "", flow_field_name(item->field),
                        mode == INLINE_L2   ? "Ethernet header and tags"
                        : mode == INLINE_IP ? "headers up to IP"
                                            : "headers up to TCP and UDP");
    }
    return 0;
}

static int check_ingress(const struct device *device, const struct flow_layer *outer)
{
    if (!outer->tagged && flow_layer_has(outer, SPW_FLOW_ETH_TYPE, TYPE_MAC_CONTROL))
        return fail(ENOTSUP,
                    "%s takes pause and other MAC control frames itself, before the rules; leave "
                    "the rule out, and read the port's counters",
                    device->address);
    return 0;
}

int mlx5_describe_match(const struct device *device, const struct flow_spec *spec,
                        struct rule_key *key)
{
    int err =
        key->type == TABLE_TX ? check_egress(device, spec) : check_ingress(device, &spec->outer);

    if (!err)
        err = mlx5_check_parser(device, spec);
    if (!err)
        err = describe_layer(device, key, &spec->outer, false);
    return err ? err : describe_layer(device, key, &spec->inner, true);
}

void mlx5_narrow_to_tunnel(struct rule_key *key, enum flow_tunnel tunnel)
{
    const struct flow_tunnel_kind *kind = &flow_tunnels[tunnel];
    const struct match before = key->mask;

    require(key, HEADER(ip_protocol), kind->protocol);
    if (kind->port)
        require(key, HEADER(udp_dport), kind->port);
    if (memcmp(&before, &key->mask, sizeof(before)) != 0)
        key->origin = 1U << 24 | prm_read(before.bytes, HEADER(ip_protocol)) << 16 |
                      prm_read(before.bytes, HEADER(udp_dport));
}
