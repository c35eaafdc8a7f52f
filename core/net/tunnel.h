/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the packet inside a tunnel. */
#ifndef CORE_NET_TUNNEL_H
#define CORE_NET_TUNNEL_H

#include "headers.h"

enum tunnel_kind { TUNNEL_NONE, TUNNEL_VXLAN, TUNNEL_GENEVE, TUNNEL_GTP, TUNNEL_GRE, TUNNEL_IP };
enum { VXLAN_PORT = 4789, GENEVE_PORT = 6081, GTP_PORT = 2152, MPLS_PORT = 6635 };

/* Offsets count from the frame's start. */
struct tunnel {
    enum tunnel_kind kind; /* NONE unless the fixed part of the tunnel's header is in the frame */
    uint32_t offset;       /* of that header; IP in IP has none */
    uint32_t inner_offset; /* past its options */
    bool has_ethernet;     /* or else the inner packet starts with its IP header */
    struct spw_headers inner; /* of UNKNOWN types if there is no packet, as in GTP's echo */
};

/* A fragment holds no tunnel. It reads nothing past `len`, and trusts no length in IP or UDP. */
struct tunnel find_tunnel(const uint8_t *frame, uint32_t len, const struct spw_headers *outer);

#endif
