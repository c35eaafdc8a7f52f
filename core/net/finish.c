/* SPDX-License-Identifier: BSD-3-Clause */
#include "finish.h"

#include <netinet/in.h>

#include <spinwire/checksum.h>

#include "base/util.h"

enum { BOTH_CHECKSUMS = SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM };
enum { TCP_FIN = 0x01, TCP_PSH = 0x08, TCP_CWR = 0x80 };
enum { GRE_CHECKSUM = 0x80, GRE_SEQUENCE = 0x10 };
enum { GTP_SEQUENCE = 0x02, GTP_FIXED_LEN = 8 };

/* Clearing the field first would make the loads wait for that store. */
static inline void set_ip_checksum(uint8_t *frame, const struct spw_headers *headers)
{
    struct spw_ipv4 *ip = (struct spw_ipv4 *)(frame + headers->l3_offset);

    if (headers->l3 == SPW_L3_IPV4)
        ip->checksum = (uint16_t)~spw_fold_((uint32_t)spw_ipv4_sum_(ip) + (uint16_t)~ip->checksum);
}

/* A card leaves ICMP's checksum alone. */
static inline void set_own_checksums(uint8_t *frame, const struct spw_headers *headers,
                                     unsigned asked)
{
    if (asked & SPW_TX_L3_CHECKSUM)
        set_ip_checksum(frame, headers);
    if (asked & SPW_TX_L4_CHECKSUM && headers->l4 != SPW_L4_UNKNOWN)
        spw_l4_set_checksum(frame, headers);
}

/* A tunnel's own checksum covers the inner packet, so it comes last. Most tunnels have none. */
static void set_outer_checksums(uint8_t *frame, const struct spw_headers *outer,
                                const struct tunnel *tunnel, unsigned asked)
{
    uint8_t *gre = frame + tunnel->offset;

    if (asked & SPW_TX_L3_CHECKSUM)
        set_ip_checksum(frame, outer);
    if (outer->l4 == SPW_L4_UDP && ((struct spw_udp *)(frame + outer->l4_offset))->checksum)
        spw_l4_set_checksum(frame, outer);
    if (tunnel->kind == TUNNEL_GRE && *gre & GRE_CHECKSUM && outer->end >= tunnel->offset + 8) {
        write_u16(gre + 4, 0);
        write_u16(gre + 4, ntohs((uint16_t)~spw_sum(0, gre, outer->end - tunnel->offset)));
    }
}

/*
 * Most frames are untagged TCP or UDP in plain IPv4, and ask for both. With their offsets known, no
 * load waits for the parser. Returns false for any other.
 */
static inline bool set_usual_checksums(uint8_t *frame, uint32_t len)
{
    enum { L3 = sizeof(struct spw_eth), L4 = L3 + sizeof(struct spw_ipv4) };
    const struct spw_ipv4 *ip = (const struct spw_ipv4 *)(frame + L3);
    const struct spw_tcp *tcp = (const struct spw_tcp *)(frame + L4);

    if (len < L4 + sizeof(*tcp) || read_u16(frame + ETH_ADDRESSES_LEN) != SPW_ETH_IPV4 ||
        ip->version_ihl != 0x45 || ip->fragment & htons(0x3fff))
        return false;
    const uint32_t size = ntohs(ip->total_len) - (uint32_t)sizeof(*ip);
    const bool is_udp = ip->proto == IPPROTO_UDP;
    const bool is_whole =
        is_udp ? size >= sizeof(struct spw_udp) && size == read_u16(frame + L4 + 4)
               : ip->proto == IPPROTO_TCP && tcp->offset >= 0x50 && size >= (tcp->offset >> 4) * 4U;
    uint8_t *field =
        frame + L4 +
        (is_udp ? offsetof(struct spw_udp, checksum) : offsetof(struct spw_tcp, checksum));
    uint16_t checksum;

    if (!is_whole || size > len - L4)
        return false;
    memcpy(&checksum, field, sizeof(checksum));
    /* The addresses lie just before the rest of what is summed. */
    checksum = (uint16_t)~spw_sum(
        spw_fold_((uint32_t)htons((uint16_t)(size + ip->proto)) + (uint16_t)~checksum),
        frame + L4 - 8, size + 8);
    set_ip_checksum(frame, &(struct spw_headers){.l3 = SPW_L3_IPV4, .l3_offset = L3});
    memcpy(field, &(uint16_t){checksum || !is_udp ? checksum : UINT16_MAX}, sizeof(checksum));
    return true;
}

__attribute__((noinline)) static bool set_any_checksums(uint8_t *frame, uint32_t len,
                                                        unsigned asked)
{
    const struct spw_headers outer = spw_parse(frame, len);

    if (!(asked & SPW_TX_INNER)) {
        set_own_checksums(frame, &outer, asked);
        return true;
    }
    const struct tunnel tunnel = find_tunnel(frame, len, &outer);

    if (!tunnel.kind)
        return false;
    set_own_checksums(frame, &tunnel.inner, asked);
    set_outer_checksums(frame, &outer, &tunnel, asked);
    return true;
}

bool set_checksums(uint8_t *frame, uint32_t len, unsigned asked)
{
    if ((asked & (BOTH_CHECKSUMS | SPW_TX_INNER)) == BOTH_CHECKSUMS &&
        set_usual_checksums(frame, len))
        return true;
    return !(asked & BOTH_CHECKSUMS) || set_any_checksums(frame, len, asked);
}

void push_vlan_tag(uint8_t *frame, uint16_t tci)
{
    memmove(frame - VLAN_TAG_LEN, frame, ETH_ADDRESSES_LEN);
    write_u16(frame + ETH_ADDRESSES_LEN - VLAN_TAG_LEN, SPW_ETH_VLAN);
    write_u16(frame + ETH_ADDRESSES_LEN - sizeof(tci), tci);
}

uint16_t pop_vlan_tag(uint8_t *frame)
{
    const uint16_t tci = read_u16(frame + sizeof(struct spw_eth));

    memmove(frame + VLAN_TAG_LEN, frame, ETH_ADDRESSES_LEN);
    return tci;
}

uint32_t read_with_tag(const struct spw_packet *packet, uint8_t *to, uint32_t room)
{
    const uint32_t tag_len = packet->flags_ & SPW_TX_VLAN ? VLAN_TAG_LEN : 0;
    const uint32_t len = spw_packet_read(packet, 0, to + tag_len, room - tag_len);

    if (tag_len)
        push_vlan_tag(to + tag_len, packet->tx_vlan_);
    return len + tag_len;
}

void cutter_begin(struct cutter *cutter, const struct spw_packet *packet, uint32_t number)
{
    const uint32_t len = read_with_tag(packet, cutter->start, sizeof(cutter->start));

    cutter->outer = spw_parse(cutter->start, len);
    cutter->tunnel = packet->flags_ & SPW_TX_INNER ? find_tunnel(cutter->start, len, &cutter->outer)
                                                   : (struct tunnel){.inner = cutter->outer};
    cutter->header_len = cutter->tunnel.inner.payload_offset;
    const uint32_t offset = cutter->header_len - (packet->flags_ & SPW_TX_VLAN ? VLAN_TAG_LEN : 0);

    cutter->payload_len = spw_packet_total_len(packet) - offset;
    cutter->mss = packet->mss_;
    cutter->place = (struct cutter_place){number, offset + number * cutter->mss, packet};
}

/* Returns its sum, not yet folded. A piece that starts at an odd place adds with its bytes swapped.
 */
static uint64_t take_payload(struct cutter_place *place, uint8_t *to, uint32_t len)
{
    uint64_t sum = 0;

    for (uint32_t done = 0, part; done < len; done += part, place->offset += part) {
        for (; place->offset >= place->segment->len_; place->segment = place->segment->next_)
            place->offset -= place->segment->len_;
        part = min_u32(len - done, place->segment->len_ - place->offset);
        sum +=
            (uint64_t)copy_and_sum(to + done, spw_packet_data(place->segment) + place->offset, part)
            << done % 2 * 8;
    }
    return sum;
}

/* Makes the IP packet end at `len`, whatever its header said. */
static void fit_ip(uint8_t *frame, struct spw_headers *headers, uint32_t len, uint32_t number)
{
    struct spw_ipv4 *ipv4 = (struct spw_ipv4 *)(frame + headers->l3_offset);
    struct spw_ipv6 *ipv6 = (struct spw_ipv6 *)ipv4;

    if (headers->l3 == SPW_L3_IPV4) {
        ipv4->total_len = htons((uint16_t)(len - headers->l3_offset));
        ipv4->id = htons((uint16_t)(ntohs(ipv4->id) + number));
    } else {
        ipv6->payload_len = htons((uint16_t)(len - headers->l3_offset - sizeof(*ipv6)));
    }
    headers->end = len;
    headers->is_whole = true;
}

/* A receiver may discard a frame whose sequence number it has seen (RFC 2890, 2.2). */
static void fit_tunnel(struct cutter *cutter, uint8_t *frame, uint32_t len)
{
    const struct tunnel *tunnel = &cutter->tunnel;
    uint8_t *header = frame + tunnel->offset;

    fit_ip(frame, &cutter->outer, len, cutter->place.number);
    if (cutter->outer.l4 == SPW_L4_UDP)
        ((struct spw_udp *)(frame + cutter->outer.l4_offset))->len =
            htons((uint16_t)(len - cutter->outer.l4_offset));
    if (tunnel->kind == TUNNEL_GTP) {
        write_u16(header + 2, len - tunnel->offset - GTP_FIXED_LEN);
        if (*header & GTP_SEQUENCE)
            write_u16(header + GTP_FIXED_LEN,
                      read_u16(header + GTP_FIXED_LEN) + cutter->place.number);
    } else if (tunnel->kind == TUNNEL_GRE && *header & GRE_SEQUENCE) {
        uint32_t sequence;
        uint8_t *field = frame + tunnel->inner_offset - sizeof(sequence);

        memcpy(&sequence, field, sizeof(sequence));
        sequence = htonl(ntohl(sequence) + cutter->place.number);
        memcpy(field, &sequence, sizeof(sequence));
    }
}

/* Makes the headers those of a packet with no payload, so that each frame need only mend them. */
void cutter_prepare(struct cutter *cutter)
{
    fit_ip(cutter->start, &cutter->tunnel.inner, cutter->header_len, 0);
    set_own_checksums(cutter->start, &cutter->tunnel.inner, BOTH_CHECKSUMS);
}

static void fit_ipv4(struct spw_ipv4 *ip, const struct spw_ipv4 *empty, uint16_t size,
                     uint32_t number)
{
    const uint16_t id = htons((uint16_t)(ntohs(empty->id) + number));

    ip->total_len = htons((uint16_t)(ntohs(empty->total_len) + size));
    ip->id = id;
    ip->checksum = spw_checksum_change(empty->checksum, empty->id, (uint32_t)id + htons(size));
}

/* `sum` is that of the payload and its length. */
static void fit_tcp(const struct cutter *cutter, uint8_t *frame, uint64_t sum)
{
    const uint32_t at = cutter->tunnel.inner.l4_offset, number = cutter->place.number;
    const struct spw_tcp *empty = (const struct spw_tcp *)(cutter->start + at);
    const uint32_t seq = htonl(ntohl(empty->seq) + number * cutter->mss);
    const uint8_t cleared =
        empty->flags &
        ((number ? TCP_CWR : 0) | (cutter_left(cutter) > cutter->mss ? TCP_FIN | TCP_PSH : 0));
    struct spw_tcp *tcp = (struct spw_tcp *)(frame + at);

    tcp->seq = seq;
    tcp->flags = empty->flags ^ cleared;
    tcp->checksum = (uint16_t)~spw_fold_(sum + (uint16_t)~empty->checksum + ~empty->seq + seq +
                                         (uint16_t)~htons(cleared));
}

void cutter_write(struct cutter *cutter, uint8_t *frame)
{
    const uint32_t len = cutter_next_len(cutter), at = cutter->tunnel.inner.l3_offset;
    const uint16_t size = (uint16_t)(len - cutter->header_len);

    memcpy(frame, cutter->start, cutter->header_len);
    if (cutter->tunnel.inner.l3 == SPW_L3_IPV4)
        fit_ipv4((struct spw_ipv4 *)(frame + at), (const struct spw_ipv4 *)(cutter->start + at),
                 size, cutter->place.number);
    else
        write_u16(frame + at + offsetof(struct spw_ipv6, payload_len),
                  len - at - (uint32_t)sizeof(struct spw_ipv6));
    fit_tcp(cutter, frame,
            take_payload(&cutter->place, frame + cutter->header_len, size) + htons(size));
    if (cutter->tunnel.kind) {
        fit_tunnel(cutter, frame, len);
        set_outer_checksums(frame, &cutter->outer, &cutter->tunnel, BOTH_CHECKSUMS);
    }
    cutter->place.number++;
}
