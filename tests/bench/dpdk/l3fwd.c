/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The work of lockstep_l3fwd.c, in the steps of DPDK's l3fwd with --lookup=fib: gather the burst's
 * destinations, look them up in bulk, and sort the packets by output. Usage, under
 * spinwire-sim --lock-step: [PREFETCH=1] [AVX512=1] PROGRAM [EAL OPTIONS] -- KEYS WORK...
 */
#include <stdlib.h>

#include <rte_ip.h>

#include "../turns.h"
#include "eal.h"
#include "fib.h"
#include "port.h"

enum { MAX_BURST = 256, NO_ROUTE = GATEWAYS, SHORTEST_FRAME = 60 };

static struct gateway {
    uint8_t macs[12];
    uint16_t longest, output;
} gateways[GATEWAYS + 1];

static struct rte_fib *fib;

static inline bool is_unroutable(uint32_t address)
{
    return (address >> 24) - 1 >= 223 || address >> 24 == 127 || address >> 16 == 0xa9fe;
}

/* The checks of apps/l3fwd/checks.h, but that the card's word is taken for the checksum. */
static inline bool is_plain(const struct rte_mbuf *packet, const struct rte_ether_hdr *eth)
{
    const struct rte_ipv4_hdr *ip = (const void *)(eth + 1);
    const uint32_t len = rte_be_to_cpu_16(ip->total_length);

    return likely(!rte_is_multicast_ether_addr(&eth->dst_addr)) &&
           likely(eth->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4)) &&
           likely(ip->version_ihl == RTE_IPV4_VHL_DEF) && likely(len >= sizeof(*ip)) &&
           likely(packet->data_len ==
                  RTE_MAX(len + (uint32_t)sizeof(*eth), (uint32_t)SHORTEST_FRAME)) &&
           likely((packet->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) ==
                  RTE_MBUF_F_RX_IP_CKSUM_GOOD) &&
           likely(!is_unroutable(rte_be_to_cpu_32(ip->src_addr))) &&
           likely(!is_unroutable(rte_be_to_cpu_32(ip->dst_addr))) && likely(ip->time_to_live > 1);
}

static inline struct rte_ipv4_hdr *ip_of(const struct rte_mbuf *packet)
{
    return rte_pktmbuf_mtod_offset(packet, struct rte_ipv4_hdr *, sizeof(struct rte_ether_hdr));
}

static __rte_always_inline void forward(uint16_t port, uint16_t burst, bool prefetches)
{
    struct rte_mbuf *packets[MAX_BURST], *waiting[OUTPUTS][MAX_BURST];
    uint32_t destinations[MAX_BURST];
    uint64_t hops[MAX_BURST];
    uint16_t counts[OUTPUTS] = {0};
    const uint16_t n = rte_eth_rx_burst(port, 0, packets, burst);

    if (!n)
        return;
    for (unsigned i = 0; prefetches && i < n; i++)
        rte_prefetch0(ip_of(packets[i]));
    for (unsigned i = 0; i < n; i++)
        destinations[i] = rte_be_to_cpu_32(ip_of(packets[i])->dst_addr);
    rte_fib_lookup_bulk(fib, destinations, hops, n);
    for (unsigned i = 0; i < n; i++) {
        struct rte_mbuf *packet = packets[i];
        struct rte_ether_hdr *eth = rte_pktmbuf_mtod(packet, struct rte_ether_hdr *);
        struct rte_ipv4_hdr *ip = ip_of(packet);
        const struct gateway *gateway = &gateways[hops[i]];

        if (unlikely(!is_plain(packet, eth) || packet->data_len > gateway->longest)) {
            rte_pktmbuf_free(packet);
            continue;
        }
        const uint32_t sum = ip->hdr_checksum + RTE_BE16(0x0100);

        ip->hdr_checksum = (uint16_t)(sum + (sum >= 0xffff));
        ip->time_to_live--;
        memcpy(eth, gateway->macs, sizeof(gateway->macs));
        waiting[gateway->output][counts[gateway->output]++] = packet;
    }
    for (uint16_t output = 0; output < (uint16_t)OUTPUTS; output++) {
        const uint16_t sent = rte_eth_tx_burst(port, output, waiting[output], counts[output]);

        if (unlikely(sent < counts[output]))
            rte_pktmbuf_free_bulk(waiting[output] + sent, counts[output] - sent);
    }
}

int main(int argc, char **argv)
{
    const struct rte_eth_conf config = {.rxmode.offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM,
                                        .txmode.offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE};
    const int taken = start_dpdk(argc, argv);

    if (argc - taken != 7)
        give_up("see the usage in l3fwd.c");
    const struct work *work = turns_begin(argv + taken + 2);
    const bool prefetches = getenv("PREFETCH");

    fib = make_fib(work->routing, NO_ROUTE);
    for (unsigned gateway = 0; gateway < GATEWAYS; gateway++) {
        gateways[gateway] = (struct gateway){.longest = 1514, .output = gateway % OUTPUTS};
        gateway_macs(gateway, gateways[gateway].macs);
    }
    const uint16_t port =
        port_start(argv[taken + 1], &config, (uint16_t)work->descriptors, OUTPUTS);

    while (card_turn())
        forward(port, (uint16_t)work->burst, prefetches);
    return 0;
}
