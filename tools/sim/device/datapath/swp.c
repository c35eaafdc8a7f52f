/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which headers a WQE's checksum flags are for. The card finds an inner packet by its own parser,
 * or else by the offsets of the software parser (SWP), which the driver gives in units of two
 * bytes.
 */
#include "device/datapath/datapath.h"

enum { SWP_OUTER_L4, SWP_OUTER_L3, SWP_INNER_L4, SWP_INNER_L3, CHECKSUM_FLAGS, SWP_FLAGS };
enum { INNER_IPV6 = 1, INNER_UDP = 2, OUTER_IPV6 = 0x10, OUTER_UDP = 0x20 };

static bool describes(const struct headers *headers, uint32_t l3, uint32_t l4, bool ipv6, bool udp)
{
    return headers->ip_version == (ipv6 ? 6 : 4) && headers->l3 == 2 * l3 &&
           (!l4 || (headers->l4 == 2 * l4 && udp == (headers->protocol == PROTOCOL_UDP)));
}

/* A card would trust wrong offsets, and damage the frame. */
static const char *follow_swp(struct offloads *offloads, const uint8_t *swp,
                              const struct headers *outer)
{
    const uint8_t flags = swp[SWP_FLAGS];
    struct headers inner;

    offloads->inner_l3 = 2u * swp[SWP_INNER_L3];
    offloads->inner_type = flags & INNER_IPV6 ? ETHERTYPE_IPV6 : ETHERTYPE_IPV4;
    headers_parse_from(&inner, outer->frame, outer->length, offloads->inner_l3,
                       offloads->inner_type);
    if (!describes(outer, swp[SWP_OUTER_L3], swp[SWP_OUTER_L4], flags & OUTER_IPV6,
                   flags & OUTER_UDP) ||
        (outer->l4 && !swp[SWP_OUTER_L4]))
        return "the outer SWP offsets and flags do not fit the frame";
    if (offloads->inner_l3 <= outer->l3 ||
        !describes(&inner, swp[SWP_INNER_L3], swp[SWP_INNER_L4], flags & INNER_IPV6,
                   flags & INNER_UDP) ||
        (offloads->flags & OFFLOAD_INNER_L4 && inner.l4 && !swp[SWP_INNER_L4]))
        return "the inner SWP offsets and flags do not fit the frame";
    return NULL;
}

const char *offloads_read(struct offloads *offloads, const struct device *device,
                          const struct sq *sq, const uint8_t *segment, const uint8_t *frame,
                          uint32_t length)
{
    const bool has_swp = load32(segment) || segment[SWP_FLAGS];
    struct headers outer, inner;

    *offloads = (struct offloads){.flags = segment[CHECKSUM_FLAGS]};
    if (offloads->flags & ~(unsigned)(OFFLOAD_L3 | OFFLOAD_L4 | OFFLOADS_INNER))
        return "unknown checksum flags";
    if (has_swp && !sq->allows_swp)
        return "SWP offsets on an SQ that was made without allow_swp";
    if (!(offloads->flags & OFFLOADS_INNER))
        return NULL;
    if (offloads->flags & OFFLOAD_L4)
        return "inner checksum flags, but the card fills in no outer L4 checksum of a tunnel";
    headers_parse(&outer, frame, length);
    device->tally->inner_offloads[has_swp]++;
    if (has_swp)
        return follow_swp(offloads, segment, &outer);
    if (!headers_find_inner_ip(&inner, &outer, card_flex(device->card)))
        return "inner checksum flags, but the card's parser finds no inner IP packet";
    offloads->inner_l3 = (uint32_t)(inner.frame - frame) + inner.l3;
    offloads->inner_type = inner.ethertype;
    return NULL;
}
