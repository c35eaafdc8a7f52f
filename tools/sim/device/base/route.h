/* SPDX-License-Identifier: BSD-3-Clause */
/* What steering decides for a frame. Finding that out changes nothing, as the frame may yet wait.
 */
#pragma once

#include "device/base/headers.h"
#include "device/interface/tally.h"

struct device;

enum table_type {
    TABLE_RX = 0,
    TABLE_TX = 1,
    TABLE_RX_SNIFFER = 5,
    TABLE_TX_SNIFFER = 6,
    TABLE_TYPES
};
enum { MAX_TABLE_LEVEL = 255, LOG_MAX_DESTINATIONS = 2, MAX_TUNNEL_BYTES = 128, MAX_MTU = 10000 };

/* A frame passes one table of each level at most, and a sniffer's as well. */
enum { MAX_HOPS = 2 * (MAX_TABLE_LEVEL + 1) };

/* A received frame on its way to an RQ. */
struct packet {
    struct headers headers;
    struct headers inner; /* all 0, unless its TIR opens tunnels and has found IP in one */
    uint32_t flow_tag, hash;
    uint8_t hash_type;
    struct tir *tir;
};

struct route {
    struct headers frame; /* as the last entry left it */
    unsigned packet_count, hit_count, version_count;
    struct packet packets[MAX_HOPS << LOG_MAX_DESTINATIONS];
    struct {
        struct flow_counter *counter;
        uint32_t length;
    } hits[MAX_HOPS];
    uint8_t versions[MAX_HOPS][MAX_MTU + VLAN_BYTES + MAX_TUNNEL_BYTES];
};
