/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The work of lockstep_ours.c, with DPDK. Usage, under spinwire-sim --lock-step:
 * [PREFETCH=1] PROGRAM [EAL OPTIONS] -- KEYS WORK...
 */
#include <stdlib.h>

#include <rte_mbuf_dyn.h>

#include "../turns.h"
#include "eal.h"
#include "port.h"

enum { MAX_BURST = 256 };

struct path {
    uint16_t port, burst;
    uint8_t macs[12];
};

static int timestamp_offset;
static uint64_t timestamp_flag;
static bool has_offloads;
static volatile uint64_t digest; /* keeps the reads from being optimized away */

static __rte_always_inline unsigned forward_reading(const struct path *way, bool prefetches,
                                                    uint64_t (*read)(const struct rte_mbuf *))
{
    struct rte_mbuf *packets[MAX_BURST];
    const uint16_t n = rte_eth_rx_burst(way->port, 0, packets, way->burst);
    uint64_t sum = 0, first;
    uint32_t rest;

    if (!n)
        return 0;
        /* DPDK's vector code leaves this to the app, and its l2fwd does it. */
#pragma GCC unroll 8
    for (size_t i = 0; prefetches && i < n; i++)
        rte_prefetch0(rte_pktmbuf_mtod(packets[i], void *));
    memcpy(&first, way->macs, sizeof(first));
    memcpy(&rest, way->macs + sizeof(first), sizeof(rest));
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++) {
        uint8_t *frame = rte_pktmbuf_mtod(packets[i], uint8_t *);

        if (read)
            sum += read(packets[i]);
        memcpy(frame, &first, sizeof(first));
        memcpy(frame + sizeof(first), &rest, sizeof(rest));
    }
    if (read)
        digest = sum;
    const uint16_t sent = rte_eth_tx_burst(way->port, 0, packets, n);

    if (unlikely(sent < n))
        rte_pktmbuf_free_bulk(packets + sent, n - sent);
    return n;
}

static inline uint64_t read_metadata(const struct rte_mbuf *packet)
{
    const uint64_t flags = packet->ol_flags;

    return packet->pkt_len + packet->hash.rss +
           (flags & RTE_MBUF_F_RX_FDIR_ID ? packet->hash.fdir.hi : 0) +
           (packet->packet_type & RTE_PTYPE_L3_MASK) + (packet->packet_type & RTE_PTYPE_L4_MASK) +
           (flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) + (flags & RTE_MBUF_F_RX_L4_CKSUM_MASK);
}

static inline uint64_t read_timestamp(const struct rte_mbuf *packet)
{
    return packet->ol_flags & timestamp_flag
               ? *RTE_MBUF_DYNFIELD(packet, timestamp_offset, const rte_mbuf_timestamp_t *)
               : 0;
}

static uint64_t audit(const struct rte_mbuf *packet)
{
    const uint64_t good = RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    const uint32_t l4 = packet->packet_type & RTE_PTYPE_L4_MASK;

    audit_packet(&(struct metadata){.length = packet->pkt_len,
                                    .ipv4 = RTE_ETH_IS_IPV4_HDR(packet->packet_type),
                                    .tcp = l4 == RTE_PTYPE_L4_TCP,
                                    .udp = l4 == RTE_PTYPE_L4_UDP,
                                    .has_offloads = has_offloads,
                                    .hash = packet->hash.rss,
                                    .good_checksums = (packet->ol_flags & good) == good,
                                    .timestamp = read_timestamp(packet)});
    return 0;
}

/* A turn is spared all that a worker of Spinwire's does besides, such as looking at the clock. */
static __rte_always_inline void loop(const struct path *way,
                                     uint64_t (*read)(const struct rte_mbuf *))
{
    if (getenv("PREFETCH")) {
        do
            forward_reading(way, true, read);
        while (card_turn());
    } else {
        do
            forward_reading(way, false, read);
        while (card_turn());
    }
}

/* DPDK is asked only for what the app reads, though Spinwire gives hashes and checksums anyway. */
static struct rte_eth_conf configure(enum app app)
{
    struct rte_eth_conf config = {.txmode.offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE};

    has_offloads = app == APP_METADATA;
    if (has_offloads) {
        config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        config.rxmode.offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_RSS_HASH;
        config.rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP;
    }
    if (app == APP_TIMESTAMPS) {
        config.rxmode.offloads = RTE_ETH_RX_OFFLOAD_TIMESTAMP;
        if (rte_mbuf_dyn_rx_timestamp_register(&timestamp_offset, &timestamp_flag))
            give_up("no field for timestamps: %s", rte_strerror(rte_errno));
    }
    return config;
}

int main(int argc, char **argv)
{
    const int taken = start_dpdk(argc, argv);

    if (argc - taken != 7)
        give_up("see the usage in forward.c");

    const struct work *work = turns_begin(argv + taken + 2);
    const struct rte_eth_conf config = configure(work->app);
    struct path path = {.port =
                            port_start(argv[taken + 1], &config, (uint16_t)work->descriptors, 1),
                        .burst = (uint16_t)work->burst};

    memcpy(path.macs, forwarded_macs, sizeof(path.macs));
    while (card_turn() && auditing)
        forward_reading(&path, false, audit);
    if (work->app == APP_METADATA)
        loop(&path, read_metadata);
    else if (work->app == APP_TIMESTAMPS)
        loop(&path, read_timestamp);
    else
        loop(&path, NULL);
    return 0;
}
