/* SPDX-License-Identifier: BSD-3-Clause */
#include "device/base/headers.h"

#include "device/base/fields.h"
#include "device/interface/cards.h"

enum { MAX_TAGS = 2, IPV4_BYTES = 20, TCP_BYTES = 20, VXLAN_BYTES = 8, ESP_BYTES = 8 };
enum { GENEVE_BYTES = 8, GTP_BYTES = 8, ICMP_BYTES = 8 };
enum {
    PROTOCOL_ICMP = 1,
    PROTOCOL_IPV4 = 4,
    PROTOCOL_IPV6 = 41,
    PROTOCOL_GRE = 47,
    PROTOCOL_ICMPV6 = 58
};
enum { UDP_PORT_GTP = 2152, UDP_PORT_GENEVE = 6081, UDP_PORT_MPLS = 6635 };
enum { GTP_EXTENSION = 4, GTP_SEQUENCE = 2, GTP_NUMBER = 1, GTP_G_PDU = 255 };
enum { ETHERTYPE_MPLS = 0x8847, ETHERTYPE_MPLS_MULTICAST = 0x8848 };
enum { GRE_CHECKSUM = 0x80, GRE_ROUTING = 0x40, GRE_KEY = 0x20, GRE_SEQUENCE = 0x10 };
enum { IPV6_HOP_BY_HOP = 0, IPV6_ROUTING = 43, IPV6_FRAGMENT = 44, IPV6_OPTIONS = 60 };

static void parse_l4(struct headers *headers, uint32_t at)
{
    uint32_t size = 0;

    headers->ip_payload = headers->fragment ? 0 : at;
    if (headers->protocol == PROTOCOL_UDP) {
        size = UDP_BYTES;
    } else if (headers->protocol == PROTOCOL_TCP && at + TCP_BYTES <= headers->length) {
        size = (headers->frame[at + 12] >> 4) * 4u;
        if (size < TCP_BYTES)
            return;
    }
    if (size && !headers->fragment && at + size <= headers->length) {
        headers->l4 = at;
        headers->payload = at + size;
    }
}

static void parse_ipv4(struct headers *headers)
{
    const uint8_t *ip = headers->frame + headers->l3;
    uint32_t size = (ip[0] & 15) * 4u;

    if (ip[0] >> 4 != 4 || size < IPV4_BYTES || headers->l3 + size > headers->length)
        return;
    headers->ip_version = 4;
    headers->ip_end = headers->l3 + load16(ip + 2);
    headers->fragment = load16(ip + 6) & 0x3fff;
    headers->protocol = ip[9];
    parse_l4(headers, headers->l3 + size);
}

static bool is_extension(uint32_t protocol)
{
    return protocol == IPV6_HOP_BY_HOP || protocol == IPV6_ROUTING || protocol == IPV6_FRAGMENT ||
           protocol == IPV6_OPTIONS;
}

static void parse_ipv6(struct headers *headers)
{
    const uint8_t *frame = headers->frame, *ip = frame + headers->l3;
    uint32_t at = headers->l3 + IPV6_BYTES;

    if (ip[0] >> 4 != 6)
        return;
    headers->ip_version = 6;
    headers->ip_end = at + load16(ip + 4);
    headers->protocol = ip[6];
    while (is_extension(headers->protocol) && !headers->fragment && at + 8 <= headers->length) {
        headers->fragment = headers->protocol == IPV6_FRAGMENT;
        headers->protocol = frame[at];
        at += (frame[at + 1] + 1u) * 8;
    }
    parse_l4(headers, at);
}

void headers_parse(struct headers *headers, const uint8_t *frame, uint32_t length)
{
    uint32_t at = ETHERNET_BYTES, type = load16(frame + ETHERTYPE_AT);

    for (int tags = 0; tags < MAX_TAGS && at + VLAN_BYTES <= length; tags++) {
        if (!is_tag(type))
            break;
        type = load16(frame + at + 2);
        at += VLAN_BYTES;
    }
    headers_parse_from(headers, frame, length, at, type);
}

void headers_parse_from(struct headers *headers, const uint8_t *frame, uint32_t length, uint32_t at,
                        uint32_t type)
{
    *headers = (struct headers){.frame = frame, .length = length, .ethertype = type, .l3 = at};
    if (type == ETHERTYPE_IPV4 && at + IPV4_BYTES <= length)
        parse_ipv4(headers);
    else if (type == ETHERTYPE_IPV6 && at + IPV6_BYTES <= length)
        parse_ipv6(headers);
}

static uint32_t if_whole(const struct headers *headers, uint32_t at, uint32_t size)
{
    return at + size <= headers->length ? at : 0;
}

static void note_contents(const struct headers *headers, struct encapsulation *found, uint32_t at,
                          uint32_t type)
{
    if (type == ETHERTYPE_MPLS || type == ETHERTYPE_MPLS_MULTICAST)
        found->mpls = if_whole(headers, at, 4);
    if (type == ETHERTYPE_BRIDGED || type == ETHERTYPE_IPV4 || type == ETHERTYPE_IPV6)
        found->inner = if_whole(headers, at, ETHERNET_BYTES);
    found->inner_type = type;
}

static void find_gre(const struct headers *headers, struct encapsulation *found, uint32_t start)
{
    uint32_t flags = headers->frame[start], at = start + (flags & GRE_CHECKSUM ? 8 : 4);

    found->gre = start;
    if (flags & GRE_KEY) {
        found->gre_key = if_whole(headers, at, 4);
        at += 4;
    }
    note_contents(headers, found, at + (flags & GRE_SEQUENCE ? 4 : 0),
                  load16(headers->frame + start + 2));
    if (flags & GRE_ROUTING || headers->frame[start + 1] & 7)
        found->inner = 0;
}

static void find_geneve(const struct headers *headers, struct encapsulation *found, uint32_t start)
{
    const uint8_t *geneve = headers->frame + start;

    found->geneve = start;
    if (geneve[0] >> 6 == 0)
        note_contents(headers, found, start + GENEVE_BYTES + geneve[0] * 4u, load16(geneve + 2));
    found->mpls = 0;
}

/* Each extension header starts with its length in words, and ends with the type of the next. */
static void find_gtp(const struct headers *headers, struct encapsulation *found, uint32_t start)
{
    const uint8_t *frame = headers->frame, flags = frame[start];
    uint32_t at = start + GTP_BYTES;

    found->gtp = start;
    if (flags >> 4 != 3 || frame[start + 1] != GTP_G_PDU)
        return;
    if (flags & (GTP_EXTENSION | GTP_SEQUENCE | GTP_NUMBER))
        at += 4;
    for (; at < headers->length; at += frame[at] * 4u) {
        if (!(flags & GTP_EXTENSION) || !frame[at - 1]) {
            note_contents(headers, found, at,
                          frame[at] >> 4 == 4 ? ETHERTYPE_IPV4 : ETHERTYPE_IPV6);
            return;
        }
        if (!frame[at])
            return;
    }
}

static void find_in_udp(const struct headers *headers, unsigned flex, struct encapsulation *found)
{
    const uint32_t at = headers->payload, port = load16(headers->frame + headers->l4 + 2);

    if (port == UDP_PORT_MPLS) {
        note_contents(headers, found, at, ETHERTYPE_MPLS);
    } else if (port == UDP_PORT_VXLAN && if_whole(headers, at, VXLAN_BYTES)) {
        found->vxlan = at;
        note_contents(headers, found, at + VXLAN_BYTES, ETHERTYPE_BRIDGED);
    } else if (port == UDP_PORT_GENEVE && flex & FLEX_GENEVE &&
               if_whole(headers, at, GENEVE_BYTES)) {
        find_geneve(headers, found, at);
    } else if (port == UDP_PORT_GTP && flex & FLEX_GTP && if_whole(headers, at, GTP_BYTES)) {
        find_gtp(headers, found, at);
    }
}

void headers_find_tunnel(const struct headers *headers, unsigned flex, struct encapsulation *found)
{
    const uint32_t at = headers->ip_payload, protocol = headers->protocol;

    *found = (struct encapsulation){0};
    if (headers->ethertype == ETHERTYPE_MPLS || headers->ethertype == ETHERTYPE_MPLS_MULTICAST)
        note_contents(headers, found, headers->l3, ETHERTYPE_MPLS);
    else if (protocol == PROTOCOL_UDP && headers->l4)
        find_in_udp(headers, flex, found);
    else if (protocol == PROTOCOL_GRE && if_whole(headers, at, 4))
        find_gre(headers, found, at);
    else if (protocol == PROTOCOL_ESP)
        found->esp = if_whole(headers, at, ESP_BYTES);
    else if ((protocol == PROTOCOL_IPV4 || protocol == PROTOCOL_IPV6) && flex & FLEX_IP_IN_IP)
        note_contents(headers, found, at,
                      protocol == PROTOCOL_IPV4 ? ETHERTYPE_IPV4 : ETHERTYPE_IPV6);
    else if (protocol == (headers->ip_version == 4 ? PROTOCOL_ICMP : PROTOCOL_ICMPV6) &&
             flex & FLEX_ICMP)
        found->icmp = if_whole(headers, at, ICMP_BYTES);
}

void headers_parse_inner(struct headers *inner, const struct headers *outer,
                         const struct encapsulation *found)
{
    const uint8_t *start = outer->frame + found->inner;

    if (found->inner_type == ETHERTYPE_BRIDGED)
        headers_parse(inner, start, outer->length - found->inner);
    else
        headers_parse_from(inner, start, outer->length - found->inner, 0, found->inner_type);
}

bool headers_find_inner_ip(struct headers *inner, const struct headers *outer, unsigned flex)
{
    struct encapsulation found;
    struct headers inside = {0};

    headers_find_tunnel(outer, flex, &found);
    if (found.inner)
        headers_parse_inner(&inside, outer, &found);
    if (inside.ip_version)
        *inner = inside;
    return inside.ip_version;
}

const uint8_t *headers_addresses(const struct headers *headers, uint32_t *address_bytes)
{
    *address_bytes = headers->ip_version == 4 ? 4 : 16;
    return headers->frame + headers->l3 + (headers->ip_version == 4 ? 12 : 8);
}

/* Adding a number to itself turned by half its width leaves the halves' sum, and carry, on top. */
static uint32_t fold(uint64_t sum)
{
    uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);

    return (half + (half << 16 | half >> 16)) >> 16;
}

uint32_t checksum_add(uint32_t sum, const uint8_t *bytes, uint32_t length)
{
    uint64_t bulk = 0, rest = sum;

    /* The sum is the same in either byte order, so most of it is taken in the host's. */
    for (; length >= 8; bytes += 8, length -= 8) {
        uint64_t word;

        memcpy(&word, bytes, sizeof(word));
        bulk += word;
        bulk += bulk < word;
    }
    for (; length >= 2; bytes += 2, length -= 2)
        rest += load16(bytes);
    if (length)
        rest += (uint32_t)*bytes << 8;
    return fold(rest + be16toh((uint16_t)fold(bulk)));
}

static uint32_t ipv4_sum(const struct headers *headers)
{
    const uint8_t *ip = headers->frame + headers->l3;

    return checksum_add(0, ip, (ip[0] & 15) * 4u);
}

static bool has_whole_l4(const struct headers *headers)
{
    return headers->l4 && headers->ip_end >= headers->payload && headers->ip_end <= headers->length;
}

static uint32_t l4_sum(const struct headers *headers)
{
    uint32_t size = headers->ip_end - headers->l4, address_bytes;
    const uint8_t *addresses = headers_addresses(headers, &address_bytes);
    uint32_t pseudo_header = checksum_add(headers->protocol + size, addresses, 2 * address_bytes);

    return checksum_add(pseudo_header, headers->frame + headers->l4, size);
}

static uint32_t l4_checksum_at(const struct headers *headers)
{
    return headers->l4 + (headers->protocol == PROTOCOL_UDP ? 6 : 16);
}

bool ip_checksum_ok(const struct headers *headers)
{
    return headers->ip_version == 6 || (headers->ip_version == 4 && ipv4_sum(headers) == 0xffff);
}

bool l4_checksum_ok(const struct headers *headers)
{
    if (!has_whole_l4(headers))
        return false;
    if (headers->protocol == PROTOCOL_UDP && !load16(headers->frame + l4_checksum_at(headers)))
        return headers->ip_version == 4;
    return l4_sum(headers) == 0xffff;
}

void set_ip_checksum(const struct headers *headers, uint8_t *frame)
{
    if (headers->ip_version != 4)
        return;
    store16(frame + headers->l3 + 10, 0);
    store16(frame + headers->l3 + 10, ~ipv4_sum(headers));
}

void set_l4_checksum(const struct headers *headers, uint8_t *frame)
{
    if (!has_whole_l4(headers))
        return;
    uint8_t *field = frame + l4_checksum_at(headers);

    store16(field, 0);
    uint32_t sum = l4_sum(headers);
    store16(field, sum == 0xffff && headers->protocol == PROTOCOL_UDP ? sum : ~sum);
}
