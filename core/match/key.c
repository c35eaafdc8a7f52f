/* SPDX-License-Identifier: BSD-3-Clause */
#include "key.h"

#include <assert.h>
#include <netinet/in.h>

#include "base/util.h"
#include "net/finish.h"

static_assert(sizeof(union key) == KEY_WORDS * sizeof(uint64_t), "the words cover a key");

enum { GRE_HAS_CHECKSUM = 0x80, GRE_HAS_KEY = 0x20 };

/* How far into a chain headers are looked for. */
enum { GATHERED_LEN = 512 };

static inline void read_ethernet(const uint8_t *start, uint32_t len, uint16_t type,
                                 struct key_layer *layer)
{
    memcpy(layer->macs, start, ETH_ADDRESSES_LEN);
    layer->eth_type = htons(type);
    for (uint32_t at = 0;
         at < sizeof(layer->tags) && ETH_ADDRESSES_LEN + at + VLAN_TAG_LEN + 2 <= len;
         at += VLAN_TAG_LEN) {
        if (!is_tag_type(read_u16(start + ETH_ADDRESSES_LEN + at)))
            break;
        memcpy(layer->tags + at, start + ETH_ADDRESSES_LEN + at, VLAN_TAG_LEN);
    }
}

/*
 * For IPv6 whose last extension header runs past the frame's end. As in Linux's flow dissector, it
 * still names the protocol, but a part of a fragment header makes no fragment.
 */
static void read_cut_extension(const uint8_t *header, uint32_t len, struct key_layer *layer)
{
    enum { SHORTEST = 8 };

    if (layer->proto == IPPROTO_FRAGMENT && len < SHORTEST)
        layer->fragment = false;
    else if (!layer->fragment && len >= SHORTEST &&
             (layer->proto == IPPROTO_HOPOPTS || layer->proto == IPPROTO_ROUTING ||
              layer->proto == IPPROTO_DSTOPTS))
        layer->proto = header[0];
}

static inline void read_ip(const uint8_t *frame, uint32_t len, const struct spw_headers *headers,
                           struct key_layer *layer)
{
    if (headers->l3 == SPW_L3_IPV4) {
        const struct spw_ipv4 *ip = (const struct spw_ipv4 *)(frame + headers->l3_offset);

        layer->version = 4;
        layer->tos = ip->tos;
        layer->ttl = ip->ttl;
        memcpy(layer->addresses, (const uint8_t *)ip + offsetof(struct spw_ipv4, src), 8);
    } else if (headers->l3 == SPW_L3_IPV6) {
        const struct spw_ipv6 *ip = (const struct spw_ipv6 *)(frame + headers->l3_offset);

        layer->version = 6;
        layer->tos = (uint8_t)(ntohl(ip->version_class_label) >> 20);
        layer->ttl = ip->hop_limit;
        layer->label = ip->version_class_label;
        memcpy(layer->addresses, (const uint8_t *)ip + offsetof(struct spw_ipv6, src), 32);
    }
    layer->proto = headers->proto;
    layer->fragment = headers->l4 == SPW_L4_FRAGMENT;
    if (headers->l4 == SPW_L4_TCP || headers->l4 == SPW_L4_UDP)
        memcpy(layer->ports, frame + headers->l4_offset, sizeof(layer->ports));
    else if (headers->l3 == SPW_L3_IPV6)
        read_cut_extension(frame + headers->l4_offset, len - headers->l4_offset, layer);
    if (headers->l4 == SPW_L4_TCP)
        layer->tcp_flags = ((const struct spw_tcp *)(frame + headers->l4_offset))->flags;
}

/* What is left of a frame. */
struct rest {
    const uint8_t *start;
    uint32_t len;
};

static void read_word(struct rest rest, uint32_t at, uint8_t word[4])
{
    if (at + 4 <= rest.len)
        memcpy(word, rest.start + at, 4);
}

static void read_gre(struct rest gre, uint32_t header_len, struct key_carried *carried)
{
    memcpy(carried->gre_proto, gre.start + 2, sizeof(carried->gre_proto));
    carried->has_gre_key = !!(gre.start[0] & GRE_HAS_KEY);
    if (carried->has_gre_key)
        read_word(gre, gre.start[0] & GRE_HAS_CHECKSUM ? 8 : 4, carried->id);
    if (read_u16(carried->gre_proto) == TYPE_MPLS)
        read_word(gre, header_len, carried->mpls);
}

/* What follows a whole IP packet's header, or its UDP header, and is no tunnel. */
static void read_other(const uint8_t *frame, const struct spw_headers *outer, struct rest rest,
                       struct key_carried *carried)
{
    const uint8_t icmp = outer->l3 == SPW_L3_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;

    if (outer->l4 == SPW_L4_UDP && read_u16(frame + outer->l4_offset + 2) == MPLS_PORT)
        read_word(rest, 0, carried->mpls);
    else if (outer->proto == IPPROTO_ESP ||
             (outer->proto == icmp && rest.len >= sizeof(struct spw_icmp)))
        read_word(rest, 0, carried->id);
}

static void read_first_label(struct rest frame, struct key_carried *carried)
{
    uint32_t at = ETH_ADDRESSES_LEN;

    while (at + 2 <= frame.len && is_tag_type(read_u16(frame.start + at)))
        at += VLAN_TAG_LEN;
    read_word(frame, at + 2, carried->mpls);
}

static void read_deep(const uint8_t *frame, uint32_t len, const struct spw_headers *outer,
                      union key *key)
{
    const struct tunnel tunnel = find_tunnel(frame, len, outer);
    const struct rest rest = {frame + tunnel.offset, len - tunnel.offset};

    key->inner = (struct key_layer){0};
    key->carried = (struct key_carried){.must_be_named = tunnel.kind != TUNNEL_NONE &&
                                                         tunnel.kind != TUNNEL_VXLAN &&
                                                         tunnel.kind != TUNNEL_GRE};
    if (outer->eth_type == TYPE_MPLS || outer->eth_type == TYPE_MPLS_MULTICAST)
        read_first_label((struct rest){frame, len}, &key->carried);
    else if (tunnel.kind == TUNNEL_GRE)
        read_gre(rest, tunnel.inner_offset - tunnel.offset, &key->carried);
    else if (tunnel.kind == TUNNEL_NONE && outer->l3 && outer->l4 != SPW_L4_FRAGMENT)
        read_other(frame, outer, rest, &key->carried);
    else if (tunnel.kind != TUNNEL_NONE && tunnel.kind != TUNNEL_IP)
        read_word(rest, 4, key->carried.id);
    if (tunnel.has_ethernet)
        read_ethernet(frame + tunnel.inner_offset, len - tunnel.inner_offset, tunnel.inner.eth_type,
                      &key->inner);
    read_ip(frame, len, &tunnel.inner, &key->inner);
}

static inline void read_frame(const uint8_t *frame, uint32_t len, const struct spw_headers *headers,
                              bool is_deep, union key *key)
{
    key->outer = (struct key_layer){0};
    if (likely(len >= sizeof(struct spw_eth)))
        read_ethernet(frame, len, headers->eth_type, &key->outer);
    read_ip(frame, len, headers, &key->outer);
    if (is_deep)
        read_deep(frame, len, headers, key);
}

__attribute__((noinline)) static void read_chain(const struct spw_packet *packet, bool is_deep,
                                                 union key *key)
{
    uint8_t frame[GATHERED_LEN];
    const uint32_t len = spw_packet_read(packet, 0, frame, sizeof(frame));
    const struct spw_headers headers = spw_parse(frame, len);

    read_frame(frame, len, &headers, is_deep, key);
}

void key_of_packet(const struct spw_packet *packet, const struct spw_headers *headers, bool is_deep,
                   union key *key)
{
    if (unlikely(spw_packet_next(packet)) && packet->len_ < GATHERED_LEN)
        read_chain(packet, is_deep, key);
    else
        read_frame(spw_packet_data(packet), packet->len_, headers, is_deep, key);
}

/* A number's lowest bit is `shift` bits before the end of its bytes. An address is all of them. */
#define PLACE(member, skip, size, shift)                  \
    {                                                     \
        offsetof(union key, member) + (skip), size, shift \
    }
enum { ADDRESS = UINT8_MAX };

static const struct place {
    uint8_t offset, size, shift;
} places[FLOW_FIELDS] = {
    [SPW_FLOW_ETH_DST] = PLACE(outer.macs, 0, 6, ADDRESS),
    [SPW_FLOW_ETH_SRC] = PLACE(outer.macs, 6, 6, ADDRESS),
    [SPW_FLOW_ETH_TYPE] = PLACE(outer.eth_type, 0, 2, 0),
    [SPW_FLOW_VLAN_TPID] = PLACE(outer.tags, 0, 2, 0),
    [SPW_FLOW_VLAN_PCP] = PLACE(outer.tags, 2, 2, 13),
    [SPW_FLOW_VLAN_DEI] = PLACE(outer.tags, 2, 2, 12),
    [SPW_FLOW_VLAN_ID] = PLACE(outer.tags, 2, 2, 0),
    [SPW_FLOW_VLAN2_TPID] = PLACE(outer.tags, 4, 2, 0),
    [SPW_FLOW_VLAN2_PCP] = PLACE(outer.tags, 6, 2, 13),
    [SPW_FLOW_VLAN2_DEI] = PLACE(outer.tags, 6, 2, 12),
    [SPW_FLOW_VLAN2_ID] = PLACE(outer.tags, 6, 2, 0),
    [SPW_FLOW_IPV4_SRC] = PLACE(outer.addresses, 0, 4, ADDRESS),
    [SPW_FLOW_IPV4_DST] = PLACE(outer.addresses, 4, 4, ADDRESS),
    [SPW_FLOW_IPV6_SRC] = PLACE(outer.addresses, 0, 16, ADDRESS),
    [SPW_FLOW_IPV6_DST] = PLACE(outer.addresses, 16, 16, ADDRESS),
    [SPW_FLOW_IPV6_LABEL] = PLACE(outer.label, 0, 4, 0),
    [SPW_FLOW_IP_PROTO] = PLACE(outer.proto, 0, 1, 0),
    [SPW_FLOW_IP_DSCP] = PLACE(outer.tos, 0, 1, 2),
    [SPW_FLOW_IP_ECN] = PLACE(outer.tos, 0, 1, 0),
    [SPW_FLOW_IP_TTL] = PLACE(outer.ttl, 0, 1, 0),
    [SPW_FLOW_IP_FRAGMENT] = PLACE(outer.fragment, 0, 1, 0),
    [SPW_FLOW_TCP_SRC] = PLACE(outer.ports, 0, 2, 0),
    [SPW_FLOW_TCP_DST] = PLACE(outer.ports, 2, 2, 0),
    [SPW_FLOW_TCP_FLAGS] = PLACE(outer.tcp_flags, 0, 1, 0),
    [SPW_FLOW_UDP_SRC] = PLACE(outer.ports, 0, 2, 0),
    [SPW_FLOW_UDP_DST] = PLACE(outer.ports, 2, 2, 0),
    [SPW_FLOW_ICMP_TYPE] = PLACE(carried.id, 0, 1, 0),
    [SPW_FLOW_ICMP_CODE] = PLACE(carried.id, 1, 1, 0),
    [SPW_FLOW_VXLAN_VNI] = PLACE(carried.id, 0, 3, 0),
    [SPW_FLOW_GENEVE_VNI] = PLACE(carried.id, 0, 3, 0),
    [SPW_FLOW_GTP_TEID] = PLACE(carried.id, 0, 4, 0),
    [SPW_FLOW_GRE_KEY] = PLACE(carried.id, 0, 4, 0),
    [SPW_FLOW_ESP_SPI] = PLACE(carried.id, 0, 4, 0),
    [SPW_FLOW_GRE_PROTO] = PLACE(carried.gre_proto, 0, 2, 0),
    [SPW_FLOW_MPLS_LABEL] = PLACE(carried.mpls, 0, 4, 12),
    [SPW_FLOW_MPLS_TC] = PLACE(carried.mpls, 0, 4, 9),
    [SPW_FLOW_MPLS_BOS] = PLACE(carried.mpls, 0, 4, 8),
    [SPW_FLOW_MPLS_TTL] = PLACE(carried.mpls, 0, 4, 0),
};

static void put_fields(const union spw_flow_value fields[FLOW_FIELDS], size_t base, union key *key)
{
    for (size_t field = SPW_FLOW_ETH_SRC; field < FLOW_FIELDS; field++) {
        const struct place place = places[field];

        /* Only the outer layer has what is carried. */
        if (base && place.offset >= sizeof(struct key_layer))
            continue;
        uint8_t *bytes = (uint8_t *)key + base + place.offset;

        for (size_t i = 0; i < place.size; i++)
            bytes[i] |=
                place.shift == ADDRESS
                    ? fields[field].address[i]
                    : (uint8_t)(fields[field].number << place.shift >> 8 * (place.size - 1 - i));
    }
}

void key_of_rule(const struct flow_spec *spec, union key *mask, union key *value)
{
    *mask = *value = (union key){.words = {0}};
    put_fields(spec->outer.masks, 0, mask);
    put_fields(spec->outer.values, 0, value);
    put_fields(spec->inner.masks, offsetof(union key, inner), mask);
    put_fields(spec->inner.values, offsetof(union key, inner), value);
    if (spec->outer.ip_version) {
        mask->outer.eth_type = UINT16_MAX;
        value->outer.eth_type = htons(spec->outer.ip_version == 4 ? SPW_ETH_IPV4 : SPW_ETH_IPV6);
    }
    /* IP may lie straight inside a tunnel, with no type to tell its version by. */
    if (spec->inner.ip_version) {
        mask->inner.eth_type = value->inner.eth_type = 0;
        mask->inner.version = UINT8_MAX;
        value->inner.version = (uint8_t)spec->inner.ip_version;
    }
    mask->carried.has_gre_key = value->carried.has_gre_key = spec->outer.has_gre_key;
    mask->carried.must_be_named =
        flow_matches_inside(&spec->rule) && spec->tunnels & FLOW_UNNAMED_TUNNELS;
}
