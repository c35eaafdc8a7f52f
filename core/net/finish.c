/* SPDX-License-Identifier: BSD-3-Clause */
#include "finish.h"

#include <netinet/in.h>

#include <spinwire/checksum.h>

#include "base/util.h"

enum { TCP_FIN = 0x01, TCP_PSH = 0x08, TCP_CWR = 0x80 };
enum { GRE_CHECKSUM = 0x80, GRE_SEQUENCE = 0x10 };
enum { GTP_SEQUENCE = 0x02, GTP_FIXED_LEN = 8 };

static void write_u16(uint8_t *bytes, uint32_t value)
{
    memcpy(bytes, &(uint16_t){htons((uint16_t)value)}, sizeof(uint16_t));
}

static void set_ip_checksum(uint8_t *frame, const struct spw_headers *headers)
{
    if (headers->l3 == SPW_L3_IPV4)
        spw_ipv4_set_checksum((struct spw_ipv4 *)(frame + headers->l3_offset));
}

/* A card leaves ICMP's checksum alone. */
static void set_own_checksums(uint8_t *frame, const struct spw_headers *headers, unsigned asked)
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

bool set_checksums(uint8_t *frame, uint32_t len, unsigned asked)
{
    if (!(asked & (SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM)))
        return true;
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

static void take_payload(struct cutter_place *place, uint8_t *to, uint32_t len)
{
    while (len) {
        for (; place->offset >= place->segment->len_; place->segment = place->segment->next_)
            place->offset -= place->segment->len_;
        const uint32_t part = min_u32(len, place->segment->len_ - place->offset);

        memcpy(to, spw_packet_data(place->segment) + place->offset, part);
        place->offset += part;
        to += part;
        len -= part;
    }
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

void cutter_write(struct cutter *cutter, uint8_t *frame)
{
    const unsigned both = SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM;
    const uint32_t len = cutter_next_len(cutter);
    struct spw_headers *inner = &cutter->tunnel.inner;
    struct spw_tcp *tcp = (struct spw_tcp *)(frame + inner->l4_offset);

    memcpy(frame, cutter->start, cutter->header_len);
    fit_ip(frame, inner, len, cutter->place.number);
    tcp->seq = htonl(ntohl(tcp->seq) + cutter->place.number * cutter->mss);
    if (cutter->place.number)
        tcp->flags &= (uint8_t)~TCP_CWR;
    if (cutter_left(cutter) > cutter->mss)
        tcp->flags &= (uint8_t) ~(TCP_FIN | TCP_PSH);
    take_payload(&cutter->place, frame + cutter->header_len, len - cutter->header_len);
    set_own_checksums(frame, inner, both);
    if (cutter->tunnel.kind) {
        fit_tunnel(cutter, frame, len);
        set_outer_checksums(frame, &cutter->outer, &cutter->tunnel, both);
    }
    cutter->place.number++;
}
