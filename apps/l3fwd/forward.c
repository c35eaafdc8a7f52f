/* SPDX-License-Identifier: BSD-3-Clause */
/* The usual packet's way: look up the whole burst, then check, change and send each packet. */
#include "forward.h"

#include "checks.h"

/* Without --kernel any unicast address will do, as a traffic generator may not know the port's. */
static struct mac_filter filter_of(const struct input *input)
{
    if (!input->to_kernel)
        return (struct mac_filter){htole64(1), 0};
    return (struct mac_filter){htole64(0xffffffffffff), router_ports[input->port].mac};
}

static inline bool fits(const struct spw_packet *packet, const struct hop *hop)
{
    return spw_packet_len(packet) <= atomic_load_explicit(&hop->longest, memory_order_acquire);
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

        if (unlikely(verdict || !fits(packet, hop))) {
            take_exception(input, packet, verdict, hop_of(values[i]));
            continue;
        }
        ip->hop_limit--;
        send_by(input->outputs, hop, packet, eth_of(packet));
    }
}

unsigned forward(void *arg)
{
    struct input *input = arg;
    struct spw_packet *packets[MAX_BURST], *ipv6[MAX_BURST];
    uint32_t destinations[MAX_BURST], values[MAX_BURST];
    const unsigned n = spw_rx_burst(input->queue, packets, input->burst);
    unsigned ipv6_count = 0;

    if (!n)
        return 0;
    const struct mac_filter filter = filter_of(input);

    for (unsigned i = 0; i < n; i++)
        destinations[i] = ((const struct spw_ipv4 *)ip_of(packets[i]))->dst;
    spw_routes_lookup4(routes, destinations, values, n);
    for (unsigned i = 0; i < n; i++) {
        struct spw_packet *packet = packets[i];
        struct spw_eth *eth = eth_of(packet);
        const struct hop *hop = &hops[hop_of(values[i])];
        enum verdict verdict =
            router_ports[input->port].is_down ? PORT_DOWN : check_mac(eth, filter);

        if (!verdict && eth->type == htons(SPW_ETH_IPV6)) {
            ipv6[ipv6_count++] = packet;
            continue;
        }
        if (!verdict)
            verdict = eth->type == htons(SPW_ETH_IPV4) ? check_ipv4(packet, ip_of(packet)) : NOT_IP;
        if (unlikely(verdict || !fits(packet, hop))) {
            take_exception(input, packet, verdict, hop_of(values[i]));
            continue;
        }
        lower_ttl(ip_of(packet));
        send_by(input->outputs, hop, packet, eth);
    }
    if (ipv6_count)
        forward_ipv6(input, ipv6, ipv6_count);
    return n;
}
