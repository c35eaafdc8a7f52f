/* SPDX-License-Identifier: BSD-3-Clause */
#include "device/steering/match.h"

#include "device/base/model.h"

/* Each bit of match_criteria_enable stands for one section of this size. */
enum { SECTION_BYTES = BYTES(fte_match_set_lyr_2_4), SECTIONS_IN_USE = 5 };

#define ROW(capability, section, layout, field, rich)                                             \
    {                                                                                             \
        OFFSET(flow_table_fields_supported, capability),                                          \
            WIDTH(flow_table_fields_supported, capability),                                       \
            OFFSET(fte_match_param, section) + OFFSET(layout, field), WIDTH(layout, field), rich, \
            0                                                                                     \
    }
#define HEADER(capability, section, field) \
    ROW(capability, section, fte_match_set_lyr_2_4, field, false)
#define BOTH(capability, field)                       \
    HEADER(outer_##capability, outer_headers, field), \
        HEADER(inner_##capability, inner_headers, field)
#define MISC(capability, field, rich) \
    ROW(capability, misc_parameters, fte_match_set_misc, field, rich)
#define SECOND_TAG(capability, field)                             \
    MISC(outer_second_##capability, outer_second_##field, false), \
        MISC(inner_second_##capability, inner_second_##field, false)
#define MPLS(field) ROW(field, misc_parameters_2, fte_match_set_misc2, field, true)
#define GENEVE(field)                                                                     \
    {                                                                                     \
        OFFSET(flow_table_fields_supported, outer_##field), 1,                            \
            OFFSET(fte_match_param, misc_parameters) + OFFSET(fte_match_set_misc, field), \
            WIDTH(fte_match_set_misc, field), true, FLEX_GENEVE                           \
    }
/* These have no bit in ft_field_support. */
#define MISC3(field, flex)                                                                     \
    {                                                                                          \
        0, 0, OFFSET(fte_match_param, misc_parameters_3) + OFFSET(fte_match_set_misc3, field), \
            WIDTH(fte_match_set_misc3, field), true, flex                                      \
    }

/* A new field needs a row here and a line in one of the functions below. */
static const struct field {
    unsigned capability, capability_width, offset, width;
    bool needs_rich_steering;
    unsigned needs_flex;
} fields[] = {
    BOTH(smac, smac_47_16),
    BOTH(smac, smac_15_0),
    BOTH(dmac, dmac_47_16),
    BOTH(dmac, dmac_15_0),
    BOTH(ether_type, ethertype),
    BOTH(first_vid, cvlan_tag),
    BOTH(first_vid, svlan_tag),
    BOTH(first_vid, first_vid),
    BOTH(first_prio, first_prio),
    BOTH(first_cfi, first_cfi),
    SECOND_TAG(vid, cvlan_tag),
    SECOND_TAG(vid, svlan_tag),
    SECOND_TAG(vid, vid),
    SECOND_TAG(prio, prio),
    SECOND_TAG(cfi, cfi),
    BOTH(ip_version, ip_version),
    BOTH(ip_protocol, ip_protocol),
    BOTH(ip_dscp, ip_dscp),
    BOTH(ip_ecn, ip_ecn),
    BOTH(frag, frag),
    BOTH(sip, src_ipv4_src_ipv6),
    BOTH(dip, dst_ipv4_dst_ipv6),
    BOTH(tcp_sport, tcp_sport),
    BOTH(tcp_dport, tcp_dport),
    BOTH(tcp_flags, tcp_flags),
    BOTH(udp_sport, udp_sport),
    BOTH(udp_dport, udp_dport),
    HEADER(outer_ipv4_ttl, outer_headers, ttl_hoplimit),
    HEADER(outer_ipv4_ttl, inner_headers, ttl_hoplimit),
    MISC(outer_sip, outer_ipv6_flow_label, false),
    MISC(inner_sip, inner_ipv6_flow_label, false),
    MISC(outer_vxlan_vni, vxlan_vni, false),
    MISC(outer_gre_protocol, gre_protocol, false),
    MISC(outer_gre_key, gre_k_present, false),
    MISC(outer_gre_key, gre_key, false),
    MISC(outer_esp_spi, outer_esp_spi, true),
    MPLS(outer_first_mpls),
    MPLS(outer_first_mpls_over_gre),
    MPLS(outer_first_mpls_over_udp),
    GENEVE(geneve_vni),
    GENEVE(geneve_protocol_type),
    MISC3(gtpu_teid, FLEX_GTP),
    MISC3(icmp_type, FLEX_ICMP),
    MISC3(icmp_code, FLEX_ICMP),
    MISC3(icmpv6_type, FLEX_ICMP),
    MISC3(icmpv6_code, FLEX_ICMP),
};

#define SHOW(field, value) SET(fte_match_set_lyr_2_4, section, field, value)

static void show_ethernet(uint8_t *section, const struct headers *headers)
{
    const uint8_t *frame = headers->frame;

    memcpy(AT(fte_match_set_lyr_2_4, section, dmac_47_16), frame, 6);
    memcpy(AT(fte_match_set_lyr_2_4, section, smac_47_16), frame + 6, 6);
    SHOW(ethertype, headers->ethertype);
    if (headers->l3 == ETHERNET_BYTES)
        return;
    SHOW(cvlan_tag, load16(frame + ETHERTYPE_AT) == ETHERTYPE_VLAN);
    SHOW(svlan_tag, load16(frame + ETHERTYPE_AT) == ETHERTYPE_QINQ);
    memcpy(AT(fte_match_set_lyr_2_4, section, first_prio), frame + ETHERNET_BYTES, 2);
}

/* Its type and its TCI, or 0. */
static uint32_t second_tag(const struct headers *headers)
{
    return headers->l3 > ETHERNET_BYTES + VLAN_BYTES
               ? load32(headers->frame + ETHERTYPE_AT + VLAN_BYTES)
               : 0;
}

#define SHOW_SECOND_TAG(misc, side, tag)                                                       \
    do {                                                                                       \
        SET(fte_match_set_misc, misc, side##_second_cvlan_tag, (tag) >> 16 == ETHERTYPE_VLAN); \
        SET(fte_match_set_misc, misc, side##_second_svlan_tag, (tag) >> 16 == ETHERTYPE_QINQ); \
        store16(AT(fte_match_set_misc, misc, side##_second_prio), tag);                        \
    } while (0)

static void show_ip(uint8_t *section, const struct headers *headers)
{
    const uint8_t *ip = headers->frame + headers->l3, *l4 = headers->frame + headers->l4;
    uint32_t size;

    if (!headers->ip_version)
        return;
    const uint8_t *addresses = headers_addresses(headers, &size);
    uint32_t class = headers->ip_version == 4 ? ip[1] : load16(ip) >> 4 & 0xff;

    SHOW(ip_version, headers->ip_version);
    SHOW(ip_protocol, headers->protocol);
    SHOW(frag, headers->fragment);
    SHOW(ip_dscp, class >> 2);
    SHOW(ip_ecn, class);
    SHOW(ttl_hoplimit, ip[headers->ip_version == 4 ? 8 : 7]);
    memcpy(AT(fte_match_set_lyr_2_4, section, src_ipv4_src_ipv6) + 16 - size, addresses, size);
    memcpy(AT(fte_match_set_lyr_2_4, section, dst_ipv4_dst_ipv6) + 16 - size, addresses + size,
           size);
    if (headers->l4 && headers->protocol == PROTOCOL_UDP) {
        memcpy(AT(fte_match_set_lyr_2_4, section, udp_sport), l4, 4);
    } else if (headers->l4) {
        memcpy(AT(fte_match_set_lyr_2_4, section, tcp_sport), l4, 4);
        SHOW(tcp_flags, load16(l4 + TCP_FLAGS - 1));
    }
}

static uint32_t flow_label(const struct headers *headers)
{
    return headers->ip_version == 6 ? load32(headers->frame + headers->l3) : 0;
}

/* A packet straight inside a tunnel shows no Ethernet fields, and so no type. */
static void show_inner(uint8_t *bits, const struct headers *outer,
                       const struct encapsulation *found)
{
    uint8_t *section = AT(fte_match_param, bits, inner_headers);
    struct headers inner;

    headers_parse_inner(&inner, outer, found);
    if (found->inner_type == ETHERTYPE_BRIDGED) {
        show_ethernet(section, &inner);
        SHOW_SECOND_TAG(AT(fte_match_param, bits, misc_parameters), inner, second_tag(&inner));
    }
    show_ip(section, &inner);
    SET(fte_match_set_misc, AT(fte_match_param, bits, misc_parameters), inner_ipv6_flow_label,
        flow_label(&inner));
}

static void show_label(uint8_t *misc2, const struct headers *headers,
                       const struct encapsulation *found)
{
    uint32_t label = load32(headers->frame + found->mpls);

    if (found->gre)
        SET(fte_match_set_misc2, misc2, outer_first_mpls_over_gre, label);
    else if (headers->l4)
        SET(fte_match_set_misc2, misc2, outer_first_mpls_over_udp, label);
    else
        SET(fte_match_set_misc2, misc2, outer_first_mpls, label);
}

static void show_flex(uint8_t *bits, const struct headers *headers,
                      const struct encapsulation *found)
{
    uint8_t *misc = AT(fte_match_param, bits, misc_parameters);
    uint8_t *misc3 = AT(fte_match_param, bits, misc_parameters_3);

    if (found->geneve) {
        const uint8_t *geneve = headers->frame + found->geneve;

        SET(fte_match_set_misc, misc, geneve_protocol_type, load16(geneve + 2));
        SET(fte_match_set_misc, misc, geneve_vni, load32(geneve + 4) >> 8);
    }
    if (found->gtp)
        SET(fte_match_set_misc3, misc3, gtpu_teid, load32(headers->frame + found->gtp + 4));
    if (found->icmp)
        memcpy(headers->ip_version == 4 ? AT(fte_match_set_misc3, misc3, icmp_type)
                                        : AT(fte_match_set_misc3, misc3, icmpv6_type),
               headers->frame + found->icmp, 2);
}

static void show_rest(uint8_t *bits, const struct headers *headers, unsigned flex, bool only_l2)
{
    uint8_t *misc = AT(fte_match_param, bits, misc_parameters);
    const uint8_t *frame = headers->frame;
    struct encapsulation found;

    memset(misc, 0, (SECTIONS_IN_USE - 1) * SECTION_BYTES);
    headers_find_tunnel(headers, flex, &found);
    SHOW_SECOND_TAG(misc, outer, second_tag(headers));
    if (only_l2 && headers->ip_version)
        return;
    SET(fte_match_set_misc, misc, outer_ipv6_flow_label, flow_label(headers));
    if (found.vxlan)
        SET(fte_match_set_misc, misc, vxlan_vni, load32(frame + found.vxlan + 4) >> 8);
    if (found.gre)
        SET(fte_match_set_misc, misc, gre_protocol, load16(frame + found.gre + 2));
    if (found.gre_key) {
        SET(fte_match_set_misc, misc, gre_k_present, 1);
        SET(fte_match_set_misc, misc, gre_key, load32(frame + found.gre_key));
    }
    if (found.esp)
        SET(fte_match_set_misc, misc, outer_esp_spi, load32(frame + found.esp));
    if (found.mpls)
        show_label(AT(fte_match_param, bits, misc_parameters_2), headers, &found);
    show_flex(bits, headers, &found);
    if (found.inner)
        show_inner(bits, headers, &found);
}

const union match *match_extract(struct match_key *key, const struct match_mask *mask)
{
    uint8_t *outer = AT(fte_match_param, key->bits.bytes, outer_headers);

    if (!key->has_outer) {
        memset(outer, 0, SECTION_BYTES);
        show_ethernet(outer, key->headers);
        if (!key->only_l2)
            show_ip(outer, key->headers);
        key->has_outer = true;
    }
    if (!key->has_rest && mask->used_count &&
        mask->used[mask->used_count - 1] >= SECTION_BYTES / 8) {
        show_rest(key->bits.bytes, key->headers, key->flex, key->only_l2);
        key->has_rest = true;
    }
    return &key->bits;
}

static bool is_offered(const struct card *card, const struct field *field)
{
    return (card->rich_steering || !field->needs_rich_steering) &&
           !(field->needs_flex & ~card_flex(card));
}

void match_describe(const struct card *card, uint8_t *fields_supported)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (is_offered(card, field) && field->capability_width)
            set_bits(fields_supported, field->capability, field->capability_width, UINT32_MAX);
}

bool match_load_mask(struct command *command, struct match_mask *mask, const uint8_t *bits,
                     uint32_t criteria)
{
    union match allowed = {0};

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        for (unsigned bit = 0; is_offered(command->device->card, field) && bit < field->width;
             bit += 32)
            set_bits(allowed.bytes, field->offset + bit, MIN(field->width, 32), UINT32_MAX);
    for (unsigned at = 0; at < sizeof(allowed); at++)
        if (!REQUIRE(command, !bits[at] || criteria >> at / SECTION_BYTES & 1,
                     "byte %#x of the mask is set without its match_criteria_enable bit", at) ||
            !REQUIRE(
                command, !(bits[at] & ~allowed.bytes[at]),
                "byte %#x of the mask names a field that ft_field_support or the flex parser lacks",
                at))
            return false;
    memcpy(mask->bits.bytes, bits, sizeof(mask->bits));
    for (unsigned word = 0; word < MATCH_WORDS; word++)
        if (mask->bits.words[word])
            mask->used[mask->used_count++] = (uint8_t)word;
    return true;
}

bool match_load_value(struct command *command, union match *value, const uint8_t *bits,
                      const struct match_mask *mask)
{
    for (unsigned at = 0; at < sizeof(*value); at++)
        if (!REQUIRE(command, !(bits[at] & ~mask->bits.bytes[at]),
                     "byte %#x of the value has bits outside the group's mask", at))
            return false;
    memcpy(value->bytes, bits, sizeof(*value));
    return true;
}
