/* SPDX-License-Identifier: BSD-3-Clause */
/* l3fwd's datapath: forward.c has the usual packet's way, and exceptions.c that of all others. */
#ifndef L3FWD_FORWARD_H
#define L3FWD_FORWARD_H

#include <arpa/inet.h>

#include "hops.h"

enum { MAX_BURST = 256, DEFAULT_BURST = 64 };

/* Why a packet is not simply forwarded. Each is also the name of a drop. */
enum verdict {
    FORWARD,
    /* Whatever their destination is. */
    PORT_DOWN,
    OTHER_HOST,
    NOT_IP,
    LINK_BROADCAST,
    BAD_HEADER,
    BAD_CHECKSUM,
    TRUNCATED,
    MULTICAST,
    /* Unless they are for this host. */
    MARTIAN_DESTINATION,
    MARTIAN_SOURCE,
    LINK_LOCAL,
    /* Unless the route says otherwise. */
    TTL_EXCEEDED,
    HAS_OPTIONS,
    /* From the route. */
    NO_ROUTE,
    UNREACHABLE,
    BLACKHOLE,
    OTHER_INTERFACE,
    TOO_BIG,
    NO_NEIGHBOUR,
    /* For this host. */
    LOCAL_LIMIT,
    NEIGHBOUR_LIMIT,
    ROUTING_LIMIT,
    VERDICTS,
};

static inline bool needs_route(enum verdict verdict)
{
    return verdict == FORWARD || verdict >= MARTIAN_DESTINATION;
}

/* A receive queue. */
struct input {
    _Alignas(64) struct spw_rxq *queue;
    struct spw_tx_buffer *outputs; /* its worker's, numbered as the ports are */
    struct spw_txq *to_kernel;     /* NULL without --kernel */
    unsigned port, burst;
    struct spw_bucket allowances[VERDICTS];
};

/* The poller; its argument is an input. */
unsigned forward(void *arg);

/* Names the drops. The rate is that of --kernel-rate. */
int exceptions_set_up(unsigned kernel_rate);

/* Forwards the packet after all, hands it to the kernel, or drops it. */
void take_exception(struct input *input, struct spw_packet *packet, enum verdict verdict,
                    uint32_t hop);

static inline struct spw_eth *eth_of(const struct spw_packet *packet)
{
    return (struct spw_eth *)spw_packet_data(packet);
}

static inline void *ip_of(const struct spw_packet *packet)
{
    return eth_of(packet) + 1;
}

/*
 * The header's third word with its TTL lowered. The checksum gains what that loses, and never comes
 * out as 0xffff (RFC 1624).
 */
static inline uint32_t next_ttl_word(const struct spw_ipv4 *ip)
{
    const uint32_t sum = (uint32_t)ip->checksum + htons(0x0100);
    const uint16_t checksum = (uint16_t)(sum + (sum >= 0xffff));

    return htole32((ip->ttl - 1U) | (uint32_t)ip->proto << 8 | (uint32_t)le16toh(checksum) << 16);
}

static inline void set_ttl_word(struct spw_ipv4 *ip, uint32_t word)
{
    __builtin_memcpy((uint8_t *)ip + offsetof(struct spw_ipv4, ttl), &word, sizeof(word));
}

static inline void send_by(struct spw_tx_buffer *outputs, const struct hop *hop,
                           struct spw_packet *packet, struct spw_eth *eth)
{
    const uint64_t macs = atomic_load_explicit(&hop->macs, memory_order_relaxed);
    const uint32_t macs_end = atomic_load_explicit(&hop->macs_end, memory_order_relaxed);

    __builtin_memcpy(eth, &macs, sizeof(macs));
    __builtin_memcpy((uint8_t *)eth + sizeof(macs), &macs_end, sizeof(macs_end));
    spw_tx_buffer_add(outputs, hop->port, packet);
}

#endif
