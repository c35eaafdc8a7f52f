/* SPDX-License-Identifier: BSD-3-Clause */
/* The usual packet's way: check the whole burst, look it up, then change and send each packet. */
#include "forward.h"

#include "sift.h"

/* Without --kernel any unicast address will do, as a traffic generator may not know the port's. */
static struct mac_filter filter_of(const struct input *input)
{
    if (!input->to_kernel)
        return (struct mac_filter){htole64(1), 0};
    return (struct mac_filter){htole64(0xffffffffffff), router_ports[input->port].mac};
}

static inline bool fits(uint32_t len, const struct hop *hop)
{
    return len <= atomic_load_explicit(&hop->longest, memory_order_acquire);
}

static void forward_ipv6(struct input *input, struct spw_packet **packets, unsigned n)
{
    uint8_t destinations[MAX_BURST][16];
    uint32_t values[MAX_BURST];

    for (unsigned i = 0; i < n; i++)
        memcpy(destinations[i], ((const struct spw_ipv6 *)ip_of(packets[i]))->dst, 16);
    spw_routes_lookup6(routes, destinations, values, n);
    for (unsigned i = 0; i < n; i++) {
        struct spw_packet *packet = packets[i];
        struct spw_ipv6 *ip = ip_of(packet);
        const struct hop *hop = &hops[hop_of(values[i])];
        const enum verdict verdict = check_ipv6(packet, ip);

        if (unlikely(verdict || !fits(spw_packet_len(packet), hop))) {
            take_exception(input, packet, verdict, hop_of(values[i]));
            continue;
        }
        ip->hop_limit--;
        send_by(input->outputs, hop, packet, eth_of(packet));
    }
}

/* Finds out why a packet is not plain, and deals with it. Returns false if it is one of IPv6. */
static bool take_odd(struct input *input, struct spw_packet *packet)
{
    const struct spw_eth *eth = eth_of(packet);
    const struct spw_ipv4 *ip = ip_of(packet);
    enum verdict verdict = check_mac(eth, filter_of(input));
    uint32_t value = SPW_NO_ROUTE;

    if (!verdict && eth->type == htons(SPW_ETH_IPV6)) {
        if (spw_packet_len(packet) >= ETH_LEN + sizeof(struct spw_ipv6))
            return false;
        verdict = TRUNCATED;
    }
    if (!verdict)
        verdict = eth->type == htons(SPW_ETH_IPV4) ? check_ipv4(packet, ip) : NOT_IP;
    if (needs_route(verdict))
        spw_routes_lookup4(routes, &(uint32_t){ip->dst}, &value, 1);
    take_exception(input, packet, verdict, hop_of(value));
    return true;
}

unsigned forward(void *arg)
{
    struct input *input = arg;
    struct spw_tx_buffer *outputs = input->outputs;
    struct spw_packet *packets[MAX_BURST], *ipv6[MAX_BURST];
    struct sifted sifted;
    uint32_t values[MAX_BURST];
    const unsigned n = spw_rx_burst(input->queue, packets, input->burst);
    unsigned ipv6_count = 0;

    if (!n)
        return 0;
    if (unlikely(router_ports[input->port].is_down)) {
        for (unsigned i = 0; i < n; i++)
            take_exception(input, packets[i], PORT_DOWN, HOP_NO_ROUTE);
        return n;
    }
    sift(packets, n, filter_of(input), &sifted);
    spw_routes_lookup4(routes, sifted.destinations, values, n);
    for (size_t i = 0; i < n; i++) {
        struct spw_packet *packet = packets[i];
        const struct hop *hop = &hops[hop_of(values[i])];

        if (likely(fits(sifted.lengths[i], hop))) {
            struct spw_eth *eth = eth_of(packet);

            set_ttl_word((struct spw_ipv4 *)(eth + 1), sifted.ttl_words[i]);
            send_by(outputs, hop, packet, eth);
        } else if (sifted.lengths[i] != NOT_PLAIN) {
            take_exception(input, packet, FORWARD, hop_of(values[i]));
        } else if (!take_odd(input, packet)) {
            ipv6[ipv6_count++] = packet;
        }
    }
    if (ipv6_count)
        forward_ipv6(input, ipv6, ipv6_count);
    return n;
}
