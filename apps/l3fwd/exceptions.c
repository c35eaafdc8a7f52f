/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets that need a second look: at a choice of ways, at their neighbour, or by the kernel. */
#include "checks.h"

/* Every verdict has its own allowance, so that a flood of one kind takes nothing from the rest. */
enum share { NONE, SMALL, FULL, SHARES };
enum { SMALL_PART = 20, LEAST_BURST = 16 };

static const struct {
    const char *name;
    enum share share;
} verdicts[VERDICTS] = {
    [PORT_DOWN] = {"port_down", NONE},
    [OTHER_HOST] = {"other_host", NONE},
    [NOT_IP] = {"not_ip", FULL},
    [LINK_BROADCAST] = {"link_broadcast", SMALL},
    [BAD_HEADER] = {"bad_header", NONE},
    [BAD_CHECKSUM] = {"bad_checksum", NONE},
    [TRUNCATED] = {"truncated", NONE},
    [MULTICAST] = {"multicast", SMALL},
    [MARTIAN_DESTINATION] = {"martian_destination", NONE},
    [MARTIAN_SOURCE] = {"martian_source", NONE},
    [LINK_LOCAL] = {"link_local", NONE},
    [TTL_EXCEEDED] = {"ttl_exceeded", SMALL},
    [HAS_OPTIONS] = {"ip_options", SMALL},
    [NO_ROUTE] = {"no_route", SMALL},
    [UNREACHABLE] = {"unreachable", SMALL},
    [BLACKHOLE] = {"blackhole", NONE},
    [OTHER_INTERFACE] = {"other_interface", FULL},
    [TOO_BIG] = {"too_big", SMALL},
    [NO_NEIGHBOUR] = {"no_neighbour", SMALL},
    [LOCAL_LIMIT] = {"local_limit", FULL},
    [NEIGHBOUR_LIMIT] = {"neighbour_limit", FULL},
    [ROUTING_LIMIT] = {"routing_limit", FULL},
};

static enum spw_drop_reason reasons[VERDICTS];
static struct spw_rate rates[SHARES];

static struct spw_rate rate_of(unsigned per_second)
{
    return (struct spw_rate){.per_second = per_second, .burst = per_second / 10 + LEAST_BURST};
}

int exceptions_set_up(unsigned kernel_rate)
{
    int err = 0;

    rates[FULL] = rate_of(kernel_rate);
    rates[SMALL] = rate_of((kernel_rate + SMALL_PART - 1) / SMALL_PART);
    for (unsigned verdict = FORWARD + 1; !err && verdict < VERDICTS; verdict++)
        err = spw_drop_reason_add(verdicts[verdict].name, &reasons[verdict]);
    return err;
}

static bool is_ipv4(const struct spw_packet *packet)
{
    return eth_of(packet)->type == htons(SPW_ETH_IPV4);
}

/* Each member has a range of hashes as wide as its weight (RFC 2992). */
static uint32_t choose_member(const struct hop_details *group, struct spw_packet *packet)
{
    const struct member *member = group->members;
    struct spw_headers headers;
    struct spw_tuple flow;

    spw_parse_burst(&packet, 1, &headers, &flow);
    for (uint64_t place = (uint64_t)hash_of(&flow, sizeof(flow)) * group->total_weight >> 32;
         place >= member->weight; member++)
        place -= member->weight;
    return member->hop;
}

/* Replaces a hop by the neighbour that it leads to, unless the packet cannot go there. */
static enum verdict find_neighbour(struct spw_packet *packet, uint32_t *hop)
{
    const uint32_t route_mtu = hop_details[*hop].key.mtu;
    const uint32_t len = spw_packet_len(packet) - ETH_LEN;
    const uint8_t *ip = ip_of(packet);

    if (hop_details[*hop].key.kind == HOP_GROUP)
        *hop = choose_member(&hop_details[*hop], packet);
    if (*hop == HOP_KERNEL)
        return OTHER_INTERFACE;
    const unsigned port = hops[*hop].port;

    if (len > router_ports[port].mtu || (route_mtu && len > route_mtu))
        return TOO_BIG;
    if (hop_details[*hop].key.kind == HOP_LINK)
        *hop = is_ipv4(packet) ? neighbour_find(port, 4, ip + offsetof(struct spw_ipv4, dst))
                               : neighbour_find(port, 6, ip + offsetof(struct spw_ipv6, dst));
    struct hop_details *neighbour = &hop_details[*hop];
    const uint8_t state = neighbour->state;

    if (state != RESOLVED && !neighbour->is_wanted)
        neighbour->is_wanted = true;
    return state == UNRESOLVED ? NO_NEIGHBOUR : FORWARD;
}

static bool is_routing_port(uint8_t protocol, uint16_t port)
{
    enum { BGP = 179, RIP = 520, RIPNG = 521, BFD = 3784, FAR_BFD = 4784, BABEL = 6696 };

    if (protocol == IPPROTO_TCP)
        return port == BGP;
    return port == RIP || port == RIPNG || port == BFD || port == FAR_BFD || port == BABEL;
}

/* What keeps the router alive is set apart from whatever else is sent to this host. */
static enum verdict favour(struct spw_packet *packet, enum verdict verdict)
{
    enum { OSPF = 89, VRRP = 112, FIRST_ND = 133, LAST_ND = 137, LONGEST_LLC = 1500 };
    struct spw_headers headers;
    struct spw_tuple flow;

    spw_parse_burst(&packet, 1, &headers, &flow);
    const uint8_t *l4 = spw_packet_data(packet) + headers.l4_offset;

    if (headers.eth_type == SPW_ETH_ARP ||
        (headers.proto == IPPROTO_ICMPV6 && headers.l4_offset < headers.end && *l4 >= FIRST_ND &&
         *l4 <= LAST_ND))
        return NEIGHBOUR_LIMIT;
    if (headers.proto == OSPF || headers.proto == VRRP || headers.eth_type <= LONGEST_LLC ||
        is_routing_port(flow.proto, ntohs(flow.src_port)) ||
        is_routing_port(flow.proto, ntohs(flow.dst_port)))
        return ROUTING_LIMIT;
    return verdict;
}

static enum verdict judge(const struct input *input, struct spw_packet *packet,
                          enum verdict verdict, uint32_t *hop)
{
    static const enum verdict dead_ends[] = {
        [HOP_NO_ROUTE] = NO_ROUTE, [HOP_UNREACHABLE] = UNREACHABLE, [HOP_BLACKHOLE] = BLACKHOLE};
    const struct spw_ipv6 *ipv6 = ip_of(packet);

    if (!needs_route(verdict))
        return input->to_kernel && verdicts[verdict].share ? favour(packet, verdict) : verdict;
    if (*hop == HOP_LOCAL || (input->to_kernel && !is_ipv4(packet) && is_link_local6(ipv6->dst)))
        return favour(packet, LOCAL_LIMIT);
    if (verdict && verdict < TTL_EXCEEDED)
        return verdict;
    if (*hop <= HOP_BLACKHOLE)
        return dead_ends[*hop];
    /* With no kernel to act on them, options pass unchanged. */
    if (verdict == TTL_EXCEEDED || (verdict == HAS_OPTIONS && input->to_kernel))
        return verdict;
    return find_neighbour(packet, hop);
}

void take_exception(struct input *input, struct spw_packet *packet, enum verdict verdict,
                    uint32_t hop)
{
    verdict = judge(input, packet, verdict, &hop);
    const enum share share = input->to_kernel ? verdicts[verdict].share : NONE;

    if (verdict == FORWARD) {
        if (is_ipv4(packet))
            set_ttl_word(ip_of(packet), next_ttl_word(ip_of(packet)));
        else
            ((struct spw_ipv6 *)ip_of(packet))->hop_limit--;
        send_by(input->outputs, &hops[hop], packet, eth_of(packet));
    } else if (share &&
               spw_bucket_take(&input->allowances[verdict], &rates[share], spw_cycles(), 1)) {
        spw_tx_burst_or_drop(input->to_kernel, &packet, 1);
    } else {
        spw_drop(input->port, reasons[verdict], &packet, 1);
    }
}
