/* SPDX-License-Identifier: BSD-3-Clause */
#include "edit.h"

#include <netinet/in.h>

#include <spinwire/checksum.h>

#include "base/error.h"
#include "base/util.h"
#include "key.h"
#include "net/finish.h"
#include "net/rss.h"

enum { VXLAN_LEN = 8, VXLAN_HAS_VNI = 0x08, DEFAULT_TTL = 64 };
enum { FIRST_DYNAMIC_PORT = 49152 };

struct edit {
    bool decap, pop, dec_ttl, push;
    uint16_t push_tci;
    struct spw_flow_item set[SPW_FLOW_MAX_SETTINGS];
    uint32_t wrapping_len;
    uint8_t wrapping[MAX_WRAPPING];
};

static bool has_tag(const uint8_t *frame, uint32_t len)
{
    return len >= sizeof(struct spw_eth) + VLAN_TAG_LEN &&
           is_tag_type(read_u16(frame + ETH_ADDRESSES_LEN));
}

static void set_ip_field(uint8_t *ip, bool is_ipv4, const struct spw_flow_item *item)
{
    const union spw_flow_value *value = &item->value;
    const unsigned dscp_shift = is_ipv4 ? 2 : 6;

    switch (item->field) {
    case SPW_FLOW_IPV4_SRC:
    case SPW_FLOW_IPV4_DST:
        if (is_ipv4)
            memcpy(ip + (item->field == SPW_FLOW_IPV4_SRC ? 12 : 16), value->address, 4);
        break;
    case SPW_FLOW_IPV6_SRC:
    case SPW_FLOW_IPV6_DST:
        if (!is_ipv4)
            memcpy(ip + (item->field == SPW_FLOW_IPV6_SRC ? 8 : 24), value->address, 16);
        break;
    case SPW_FLOW_IP_DSCP:
        write_u16(ip, (read_u16(ip) & ~(0x3fU << dscp_shift)) | value->number << dscp_shift);
        break;
    default:
        ip[is_ipv4 ? 8 : 7] = (uint8_t)value->number;
    }
}

static void set_field(uint8_t *frame, uint32_t len, const struct spw_headers *headers,
                      const struct spw_flow_item *item)
{
    const enum spw_flow_field field = item->field;
    const enum flow_header header = flow_field_header(field);
    uint8_t *tci = frame + sizeof(struct spw_eth);

    if (header == IN_ETH && len >= ETH_ADDRESSES_LEN)
        memcpy(frame + (field == SPW_FLOW_ETH_SRC ? 6 : 0), item->value.address, 6);
    else if (header == IN_VLAN && has_tag(frame, len))
        write_u16(tci, (read_u16(tci) & 0xf000U) | item->value.number);
    else if (header >= IN_IPV4 && header <= IN_IP && headers->l3)
        set_ip_field(frame + headers->l3_offset, headers->l3 == SPW_L3_IPV4, item);
    else if ((header == IN_TCP && headers->l4 == SPW_L4_TCP) ||
             (header == IN_UDP && headers->l4 == SPW_L4_UDP))
        write_u16(frame + headers->l4_offset +
                      (field == SPW_FLOW_TCP_DST || field == SPW_FLOW_UDP_DST ? 2 : 0),
                  item->value.number);
}

/* Where the checksum is that covers the addresses, or 0. Of fragments, only the first has one. */
static uint32_t find_l4_checksum(const uint8_t *frame, uint32_t len,
                                 const struct spw_headers *headers)
{
    const bool is_ipv4 = headers->l3 == SPW_L3_IPV4;
    const uint32_t at = headers->proto == IPPROTO_TCP                  ? 16
                        : headers->proto == IPPROTO_UDP                ? 6
                        : headers->proto == IPPROTO_ICMPV6 && !is_ipv4 ? 2
                                                                       : 0;

    if (!at || headers->l4_offset + at + 2 > len)
        return 0;
    if (headers->l4 == SPW_L4_FRAGMENT && (is_ipv4 ? read_u16(frame + headers->l3_offset + 6) << 3
                                                   : read_u16(frame + headers->l4_offset - 6)) &
                                              0xfff8)
        return 0;
    return headers->l4_offset + at;
}

/* The sums of all that a rule can change, under the IPv4 checksum and under the one behind it. */
struct sums {
    uint16_t l3, l4;
};

static struct sums take_sums(const uint8_t *frame, const struct spw_headers *headers)
{
    struct sums sums = {.l4 = headers->l3 ? pseudo_header_sum(frame, headers, 0) : 0};

    if (headers->l3 == SPW_L3_IPV4)
        sums.l3 = spw_sum(0, frame + headers->l3_offset, sizeof(struct spw_ipv4));
    if (headers->l4 == SPW_L4_TCP || headers->l4 == SPW_L4_UDP)
        sums.l4 = spw_sum(sums.l4, frame + headers->l4_offset, 4);
    return sums;
}

/* UDP keeps 0 for having no checksum. */
static void mend(uint8_t *field, uint16_t before, uint16_t after, bool is_udp)
{
    uint16_t checksum;

    memcpy(&checksum, field, sizeof(checksum));
    if (before == after || (is_udp && !checksum))
        return;
    checksum = spw_checksum_change(checksum, before, after);
    if (is_udp && !checksum)
        checksum = UINT16_MAX;
    memcpy(field, &checksum, sizeof(checksum));
}

static void set_fields(const struct edit *edit, uint8_t *frame, uint32_t len)
{
    const struct spw_headers headers = spw_parse(frame, len);
    const struct sums before = take_sums(frame, &headers);
    const uint32_t l4_checksum = find_l4_checksum(frame, len, &headers);

    FOR_EACH_ITEM(item, edit->set)
    {
        set_field(frame, len, &headers, item);
    }
    if (edit->dec_ttl && headers.l3)
        frame[headers.l3_offset + (headers.l3 == SPW_L3_IPV4 ? 8 : 7)]--;
    const struct sums after = take_sums(frame, &headers);

    if (headers.l3 == SPW_L3_IPV4)
        mend(frame + headers.l3_offset + offsetof(struct spw_ipv4, checksum), before.l3, after.l3,
             false);
    if (l4_checksum)
        mend(frame + l4_checksum, before.l4, after.l4, headers.proto == IPPROTO_UDP);
}

static void unwrap(struct spw_packet *packet)
{
    const uint8_t *frame = spw_packet_data(packet);
    const struct spw_headers outer = spw_parse(frame, packet->len_);
    const struct tunnel tunnel = find_tunnel(frame, packet->len_, &outer);

    if (tunnel.kind != TUNNEL_VXLAN || !tunnel.has_ethernet)
        return;
    spw_packet_trim_front(packet, tunnel.inner_offset);
    packet->rx_type_ = headers_rx_type(tunnel.inner);
    packet->rx_flags_ &= (uint16_t)~SPW_RX_CHECKED_;
}

/* RFC 7348 has the source port come from a hash of the frame inside. */
static void wrap(const struct edit *edit, struct spw_packet *packet)
{
    const uint32_t hash = spw_rss_hash(NULL, spw_packet_data(packet), packet->len_);
    uint8_t *frame =
        memcpy(spw_packet_prepend(packet, edit->wrapping_len), edit->wrapping, edit->wrapping_len);
    const struct spw_headers outer = spw_parse(frame, edit->wrapping_len);
    const uint32_t len = spw_packet_total_len(packet);

    if (packet->flags_ & (SPW_TX_TSO | SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM))
        spw_packet_offload_inner(packet);
    write_u16(frame + outer.l4_offset, FIRST_DYNAMIC_PORT | hash);
    write_u16(frame + outer.l4_offset + offsetof(struct spw_udp, len), len - outer.l4_offset);
    if (outer.l3 == SPW_L3_IPV4) {
        write_u16(frame + outer.l3_offset + 2, len - outer.l3_offset);
        spw_ipv4_set_checksum((struct spw_ipv4 *)(frame + outer.l3_offset));
    } else {
        write_u16(frame + outer.l3_offset + 4, len - outer.l4_offset);
    }
}

void edit_apply(const struct edit *edit, struct spw_packet *packet)
{
    if (edit->decap)
        unwrap(packet);
    if (edit->pop && has_tag(spw_packet_data(packet), packet->len_)) {
        pop_vlan_tag(spw_packet_data(packet));
        spw_packet_trim_front(packet, VLAN_TAG_LEN);
    }
    if (edit->set[0].field || edit->dec_ttl)
        set_fields(edit, spw_packet_data(packet), packet->len_);
    if (edit->push && packet->len_ >= ETH_ADDRESSES_LEN) {
        push_vlan_tag(spw_packet_data(packet), edit->push_tci);
        spw_packet_prepend(packet, VLAN_TAG_LEN);
    }
    if (edit->wrapping_len)
        wrap(edit, packet);
}

uint32_t edit_growth(const struct edit *edit)
{
    return edit->wrapping_len + (edit->push ? VLAN_TAG_LEN : 0);
}

/* The headers start out with their defaults, and then the fields are set as in any frame. */
uint32_t make_wrapping(const struct spw_flow_rule *rule, uint8_t wrapping[MAX_WRAPPING])
{
    struct spw_flow_item fields[SPW_FLOW_MAX_SETTINGS];

    memcpy(fields, rule->vxlan_encap, sizeof(fields));
    memset(wrapping, 0, MAX_WRAPPING);
    const bool is_ipv4 = flow_setting(fields, SPW_FLOW_IPV4_SRC);
    uint8_t *at = wrapping + ETH_ADDRESSES_LEN;

    if (flow_setting(fields, SPW_FLOW_VLAN_ID)) {
        write_u16(at, SPW_ETH_VLAN);
        at += VLAN_TAG_LEN;
    }
    write_u16(at, is_ipv4 ? SPW_ETH_IPV4 : SPW_ETH_IPV6);
    at += 2;
    if (is_ipv4)
        *(struct spw_ipv4 *)at =
            (struct spw_ipv4){.version_ihl = 0x45, .ttl = DEFAULT_TTL, .proto = IPPROTO_UDP};
    else
        *(struct spw_ipv6 *)at = (struct spw_ipv6){.version_class_label = htonl(6U << 28),
                                                   .next_header = IPPROTO_UDP,
                                                   .hop_limit = DEFAULT_TTL};
    at += is_ipv4 ? sizeof(struct spw_ipv4) : sizeof(struct spw_ipv6);
    write_u16(at + offsetof(struct spw_udp, dst_port), VXLAN_PORT);
    at += sizeof(struct spw_udp);
    at[0] = VXLAN_HAS_VNI;
    memcpy(at + 4, &(uint32_t){htonl(flow_setting(fields, SPW_FLOW_VXLAN_VNI)->number << 8)}, 4);
    const uint32_t len = (uint32_t)(at + VXLAN_LEN - wrapping);
    const struct spw_headers headers = spw_parse(wrapping, len);

    FOR_EACH_ITEM(item, fields)
    {
        set_field(wrapping, len, &headers, item);
    }
    return len;
}

int edit_create(const struct spw_flow_rule *rule, struct edit **made)
{
    *made = NULL;
    if (!flow_changes_frames(rule))
        return 0;
    struct edit *edit = *made = malloc(sizeof(*edit));

    if (!edit)
        return fail_no_memory();
    *edit = (struct edit){.decap = rule->vxlan_decap,
                          .pop = rule->vlan_pop,
                          .dec_ttl = rule->dec_ttl,
                          .push = rule->vlan_push,
                          .push_tci = (uint16_t)(rule->push_pcp << 13 | rule->push_id)};
    memcpy(edit->set, rule->set, sizeof(edit->set));
    if (rule->vxlan_encap[0].field)
        edit->wrapping_len = make_wrapping(rule, edit->wrapping);
    return 0;
}
