/* SPDX-License-Identifier: BSD-3-Clause */
#include "tunnel.h"

#include <netinet/in.h>

#include "base/util.h"

enum { UDP_TUNNEL_LEN = 8, GRE_LEN = 4 };

/* What a tunnel's header says: how long it is, and the Ethernet type of what follows, or 0. */
struct wrapping {
    enum tunnel_kind kind;
    uint32_t len;
    uint16_t type;
};

/* 3GPP TS 29.281, 5.1 and 5.2. Only the payload's first bits tell its version of IP. */
static struct wrapping read_gtp(const uint8_t *gtp, uint32_t left)
{
    enum { VERSION_BITS = 0xf0, VERSION_1 = 0x30, OPTIONAL = 7, EXTENDED = 4, USER_DATA = 255 };
    uint32_t len = gtp[0] & OPTIONAL ? UDP_TUNNEL_LEN + 4 : UDP_TUNNEL_LEN;

    while (gtp[0] & EXTENDED && len < left && gtp[len - 1]) {
        if (!gtp[len])
            return (struct wrapping){TUNNEL_GTP, len, 0};
        len += 4U * gtp[len];
    }
    if (len >= left || (gtp[0] & VERSION_BITS) != VERSION_1 || gtp[1] != USER_DATA)
        return (struct wrapping){TUNNEL_GTP, len, 0};
    return (struct wrapping){TUNNEL_GTP, len, gtp[len] >> 4 == 6 ? SPW_ETH_IPV6 : SPW_ETH_IPV4};
}

/* RFC 2890: the checksum, the key and the sequence number take a word each. */
static struct wrapping read_gre(const uint8_t *gre)
{
    enum { PRESENT = 0xb000, ROUTING_AND_VERSION = 0x4007 };
    const uint16_t flags = read_u16(gre);

    return (struct wrapping){TUNNEL_GRE,
                             GRE_LEN + 4 * (uint32_t)__builtin_popcount(flags & PRESENT),
                             flags & ROUTING_AND_VERSION ? 0 : read_u16(gre + 2)};
}

static struct wrapping read_udp_tunnel(uint16_t port, const uint8_t *header, uint32_t left)
{
    switch (left < UDP_TUNNEL_LEN ? 0 : port) {
    case VXLAN_PORT:
        return (struct wrapping){TUNNEL_VXLAN, UDP_TUNNEL_LEN, TYPE_BRIDGED};
    case GENEVE_PORT: /* RFC 8926 defines version 0. */
        return (struct wrapping){TUNNEL_GENEVE, UDP_TUNNEL_LEN + 4 * (header[0] & 0x3fU),
                                 header[0] >> 6 ? 0 : read_u16(header + 2)};
    case GTP_PORT:
        return read_gtp(header, left);
    default:
        return (struct wrapping){TUNNEL_NONE, 0, 0};
    }
}

struct tunnel find_tunnel(const uint8_t *frame, uint32_t len, const struct spw_headers *outer)
{
    const uint32_t offset = outer->payload_offset, left = len - offset;
    const uint8_t proto = outer->l4 == SPW_L4_FRAGMENT ? IPPROTO_NONE : outer->proto;
    struct wrapping found = {TUNNEL_NONE, 0, 0};

    if (outer->l4 == SPW_L4_UDP)
        found = read_udp_tunnel(read_u16(frame + outer->l4_offset + 2), frame + offset, left);
    else if (proto == IPPROTO_GRE && left >= GRE_LEN)
        found = read_gre(frame + offset);
    else if (proto == IPPROTO_IPIP || proto == IPPROTO_IPV6)
        found =
            (struct wrapping){TUNNEL_IP, 0, proto == IPPROTO_IPIP ? SPW_ETH_IPV4 : SPW_ETH_IPV6};
    if (found.type == SPW_ETH_VLAN || found.type == SPW_ETH_QINQ)
        found.type = 0; /* A tag belongs to an Ethernet header. */
    const uint32_t inner = offset + min_u32(found.len, left);

    return (struct tunnel){found.kind, offset, inner,
                           found.type == TYPE_BRIDGED && len - inner >= sizeof(struct spw_eth),
                           parse_from(frame, len, inner, found.type)};
}
