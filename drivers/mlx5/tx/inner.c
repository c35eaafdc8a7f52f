/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Offloads for the packet inside a tunnel. The card finds that packet by its own parser, or by the
 * offsets that a WQE gives to its software parser (SWP). Either way it sets the outer lengths and
 * IPv4 checksum, and copies the rest of the tunnel's headers as they are.
 */
#include "tx.h"

#include "net/finish.h"

enum { SWP_INNER_IPV6 = 1, SWP_INNER_UDP = 2, SWP_OUTER_IPV6 = 0x10, SWP_OUTER_UDP = 0x20 };
enum { INNER_L3_CHECKSUM = 0x10, INNER_L4_CHECKSUM = 0x20 };
enum { GRE_CHECKSUM = 0x80, GRE_SEQUENCE = 0x10, MAX_LINK_LEN = ETH_HEADER_LEN + 2 * VLAN_TAG_LEN };

/* As Linux has it, GENEVE goes by SWP whatever the flex parser knows. */
struct tx_tunnels mlx5_tx_tunnels(const struct device *device)
{
    const bool ip_in_ip = ethernet_cap(device, tunnel_stateless_ip_over_ip) ||
                          ethernet_cap(device, tunnel_stateless_ip_over_ip_tx);

    if (!ethernet_cap(device, csum_cap))
        return (struct tx_tunnels){0};
    return (struct tx_tunnels){
        .parsed = (uint8_t)(ethernet_cap(device, tunnel_stateless_vxlan) << TUNNEL_VXLAN |
                            ethernet_cap(device, tunnel_stateless_gre) << TUNNEL_GRE |
                            (unsigned)ip_in_ip << TUNNEL_IP),
        .has_swp = ethernet_cap(device, swp) && ethernet_cap(device, swp_csum) &&
                   ethernet_cap(device, swp_lso),
    };
}

/* IP behind at most two tags, with no MPLS label before it and no extension header after it. */
static bool is_usual_ip(const struct spw_headers *headers, uint32_t start)
{
    if (headers->l3_offset - start > MAX_LINK_LEN)
        return false;
    if (headers->l3 == SPW_L3_IPV4)
        return headers->eth_type == SPW_ETH_IPV4;
    return headers->l3 == SPW_L3_IPV6 && headers->eth_type == SPW_ETH_IPV6 &&
           headers->l4_offset == headers->l3_offset + sizeof(struct spw_ipv6);
}

/* Whether the tunnel's headers hold a checksum, or a field that differs between TSO's frames. */
static bool needs_rewriting(const uint8_t *frame, const struct spw_headers *outer,
                            const struct tunnel *tunnel, bool is_tso)
{
    if (tunnel->kind == TUNNEL_GRE)
        return frame[tunnel->offset] & (GRE_CHECKSUM | (is_tso ? GRE_SEQUENCE : 0));
    if (tunnel->kind == TUNNEL_GTP && is_tso)
        return true;
    return outer->l4 == SPW_L4_UDP &&
           read_u16(frame + outer->l4_offset + offsetof(struct spw_udp, checksum));
}

/* The offsets count pairs of bytes, in the frame as it is with its tag. */
static void describe_swp(struct inner_plan *plan, const struct spw_headers *outer, uint32_t tag_len,
                         bool has_l4)
{
    const struct spw_headers *inner = &plan->headers;
    const bool is_in_udp = outer->l4 == SPW_L4_UDP;

    plan->swp = (struct swp_offsets){
        .outer_l3 = (uint8_t)((outer->l3_offset + tag_len) / 2),
        .outer_l4 = (uint8_t)(is_in_udp ? (outer->l4_offset + tag_len) / 2 : 0),
        .inner_l3 = (uint8_t)((inner->l3_offset + tag_len) / 2),
        .inner_l4 = (uint8_t)(has_l4 ? (inner->l4_offset + tag_len) / 2 : 0),
    };
    plan->swp_flags = (uint8_t)((outer->l3 == SPW_L3_IPV6 ? SWP_OUTER_IPV6 : 0) |
                                (is_in_udp ? SWP_OUTER_UDP : 0) |
                                (inner->l3 == SPW_L3_IPV6 ? SWP_INNER_IPV6 : 0) |
                                (inner->l4 == SPW_L4_UDP ? SWP_INNER_UDP : 0));
}

bool mlx5_plan_inner(const struct txq *queue, const struct spw_packet *packet,
                     struct inner_plan *plan)
{
    const unsigned asked = packet->flags_;
    uint8_t copy[MAX_INLINE_HEADERS];
    uint32_t len;

    if ((asked & queue->refused) != SPW_TX_INNER || !(asked & CHECKSUMS))
        return false;
    const uint8_t *frame = tx_first_bytes(packet, copy, &len);
    const struct spw_headers outer = spw_parse(frame, len);
    const struct tunnel tunnel = find_tunnel(frame, len, &outer);
    const bool is_parsed = queue->tunnels.parsed >> tunnel.kind & 1;
    const bool has_l4 = tunnel.inner.l4 == SPW_L4_TCP || tunnel.inner.l4 == SPW_L4_UDP;

    if (!tunnel.kind || !(is_parsed || queue->tunnels.has_swp) || !is_usual_ip(&outer, 0) ||
        !is_usual_ip(&tunnel.inner, tunnel.inner_offset) ||
        (asked & SPW_TX_VLAN && outer.l3_offset == MAX_LINK_LEN) ||
        (asked & SPW_TX_L4_CHECKSUM && !has_l4) ||
        needs_rewriting(frame, &outer, &tunnel, asked & SPW_TX_TSO))
        return false;
    *plan = (struct inner_plan){
        .headers = tunnel.inner,
        .checksums =
            (uint8_t)((asked & SPW_TX_L3_CHECKSUM ? MLX5_ETH_WQE_L3_CSUM | INNER_L3_CHECKSUM : 0) |
                      (asked & SPW_TX_L4_CHECKSUM ? INNER_L4_CHECKSUM : 0)),
    };
    if (!is_parsed)
        describe_swp(plan, &outer, asked & SPW_TX_VLAN ? VLAN_TAG_LEN : 0, has_l4);
    return true;
}
