/* SPDX-License-Identifier: BSD-3-Clause */
#include "messages.h"

#include <stdio.h>
#include <string.h>

#include <linux/rtnetlink.h>

#include "../checks.h"
#include "../ports.h"
#include "rib.h"

enum { MAX_TYPE = 32 };

/* By type. Those of a higher type are of no interest. */
struct attributes {
    const struct nlattr *of[MAX_TYPE];
};

struct twin_settings twin_settings[SPW_MAX_PORTS];
bool news_may_be_old;

static int note_attribute(const struct nlattr *attribute, void *attributes)
{
    if (mnl_attr_get_type(attribute) < MAX_TYPE)
        ((struct attributes *)attributes)->of[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

static struct attributes attributes_of(const struct nlmsghdr *message, unsigned header_size)
{
    struct attributes attributes = {0};

    mnl_attr_parse(message, header_size, note_attribute, &attributes);
    return attributes;
}

static uint32_t number_in(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_u32(attribute) : 0;
}

/* Copies its bytes from `offset` on if they fit, and returns how many. */
static size_t copy_from(const struct nlattr *attribute, size_t offset, void *to, size_t room)
{
    const size_t len = attribute ? mnl_attr_get_payload_len(attribute) - offset : 0;

    if (!len || len > room)
        return 0;
    memcpy(to, (const uint8_t *)mnl_attr_get_payload(attribute) + offset, len);
    return len;
}

static int port_of(unsigned interface)
{
    for (int port = 0; interface && port < SPW_MAX_PORTS; port++)
        if (twins[port].interface == interface)
            return port;
    return -1;
}

static uint32_t get_hop(const struct hop_key *key, const struct member *members)
{
    static bool has_warned;
    const uint32_t hop = hop_get(key, members);

    if (hop == HOP_KERNEL && !has_warned) {
        has_warned = true;
        fprintf(stderr,
                "spinwire-l3fwd: there is no room for more next hops, whose limit is %d, so Linux "
                "forwards for the rest, within --kernel-rate\n",
                MAX_HOPS);
    }
    return hop;
}

static uint32_t get_way(unsigned interface, const struct attributes *attributes)
{
    static bool has_warned;
    const int port = port_of(interface);
    struct hop_key key = {.port = (uint8_t)port};

    if (!interface && attributes->of[RTA_NH_ID] && !has_warned) {
        has_warned = true;
        fputs("spinwire-l3fwd: Linux names some next hops only by number, so it forwards for them "
              "itself, within --kernel-rate; run `sysctl net.ipv4.nexthop_compat_mode=1` and "
              "restart\n",
              stderr);
    }
    if (port < 0 || attributes->of[RTA_ENCAP])
        return HOP_KERNEL;
    /* RTA_VIA is a gateway of the other version, after the number of its family. */
    const size_t len =
        attributes->of[RTA_VIA]
            ? copy_from(attributes->of[RTA_VIA], sizeof(struct rtvia), key.address, 16)
            : copy_from(attributes->of[RTA_GATEWAY], 0, key.address, 16);

    key.kind = len ? HOP_NEIGHBOUR : HOP_LINK;
    key.version = len == 16 ? 6 : len ? 4 : 0;
    return get_hop(&key, NULL);
}

/* Leaves out those that are dead. */
static uint8_t get_ways(const struct nlattr *multipath, struct member *members)
{
    const uint8_t *at = mnl_attr_get_payload(multipath);
    const uint8_t *end = at + mnl_attr_get_payload_len(multipath);
    uint8_t count = 0;

    for (struct rtnexthop way; at + sizeof(way) <= end && count < MAX_MEMBERS; at += way.rtnh_len) {
        struct attributes attributes = {0};

        memcpy(&way, at, sizeof(way));
        if (way.rtnh_len < sizeof(way) || way.rtnh_len > end - at)
            break;
        mnl_attr_parse_payload(at + sizeof(way), way.rtnh_len - sizeof(way), note_attribute,
                               &attributes);
        if (!(way.rtnh_flags & RTNH_F_DEAD))
            members[count++] = (struct member){get_way((unsigned)way.rtnh_ifindex, &attributes),
                                               way.rtnh_hops + 1U};
    }
    return count;
}

static uint32_t get_unicast_hop(const struct rtmsg *header, const struct attributes *attributes)
{
    struct member members[MAX_MEMBERS];
    struct attributes metrics = {0};
    struct hop_key key = {.kind = HOP_GROUP};

    if (attributes->of[RTA_METRICS])
        mnl_attr_parse_nested(attributes->of[RTA_METRICS], note_attribute, &metrics);
    key.mtu = number_in(metrics.of[RTAX_MTU]);
    if (attributes->of[RTA_MULTIPATH])
        key.member_count = get_ways(attributes->of[RTA_MULTIPATH], members);
    else if (!(header->rtm_flags & RTNH_F_DEAD))
        members[key.member_count++] =
            (struct member){get_way(number_in(attributes->of[RTA_OIF]), attributes), 1};
    if (!key.member_count)
        return HOP_NO_ROUTE;
    if (key.member_count == 1 && !key.mtu)
        return members[0].hop;
    const uint32_t hop = get_hop(&key, members);

    for (unsigned i = 0; i < key.member_count; i++)
        hop_put(members[i].hop);
    return hop;
}

static uint32_t get_route_hop(const struct rtmsg *header, const struct attributes *attributes)
{
    if (header->rtm_tos || header->rtm_src_len)
        return HOP_KERNEL;
    switch (header->rtm_type) {
    case RTN_UNICAST:
        return get_unicast_hop(header, attributes);
    case RTN_LOCAL:
    case RTN_BROADCAST:
    case RTN_ANYCAST:
        return HOP_LOCAL;
    case RTN_BLACKHOLE:
        return HOP_BLACKHOLE;
    case RTN_UNREACHABLE:
    case RTN_PROHIBIT:
        return HOP_UNREACHABLE;
    default:
        return HOP_KERNEL;
    }
}

/* The local table comes first. A route for some sources or one TOS leaves its prefix to Linux. */
static uint64_t rank_of(const struct rtmsg *header, const struct attributes *attributes)
{
    const uint64_t class = header->rtm_table == RT_TABLE_LOCAL      ? 0
                           : header->rtm_tos || header->rtm_src_len ? 1
                                                                    : 2;

    return class << 48 | (uint64_t)header->rtm_tos << 40 | (uint64_t)header->rtm_src_len << 32 |
           number_in(attributes->of[RTA_PRIORITY]);
}

static bool take_route(const struct nlmsghdr *message, uint32_t reading)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    const struct attributes attributes = attributes_of(message, sizeof(*header));
    const bool is_ipv6 = header->rtm_family == AF_INET6;
    struct rib_route route = {.prefix = {.version = is_ipv6 ? 6 : 4, .length = header->rtm_dst_len},
                              .rank = rank_of(header, &attributes),
                              .protocol = header->rtm_protocol,
                              .is_multipath = attributes.of[RTA_MULTIPATH]};
    uint8_t *address = route.prefix.address;

    copy_from(attributes.of[RTA_DST], 0, address, sizeof(route.prefix.address));
    if ((!is_ipv6 && header->rtm_family != AF_INET) || header->rtm_flags & RTM_F_CLONED ||
        (header->rtm_table != RT_TABLE_MAIN && header->rtm_table != RT_TABLE_LOCAL) ||
        (is_ipv6 && (address[0] == 0xff || is_link_local6(address))))
        return true;
    if (message->nlmsg_type == RTM_DELROUTE && !news_may_be_old)
        return rib_remove(&route);
    route.hop = get_route_hop(header, &attributes);
    if (message->nlmsg_type == RTM_DELROUTE)
        return rib_remove_if_same(&route);
    if (reading)
        rib_found(&route, reading);
    /* A source's route is not all in its rank, so one may be taken for another. */
    return reading || rib_add(&route, message->nlmsg_flags & (NLM_F_REPLACE | NLM_F_EXCL) &&
                                          !header->rtm_src_len);
}

static void take_neighbour(const struct nlmsghdr *message, uint32_t reading)
{
    enum { FRESH = NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_DELAY | NUD_PROBE };
    const struct ndmsg *header = mnl_nlmsg_get_payload(message);
    const struct attributes attributes = attributes_of(message, sizeof(*header));
    const int port = port_of((unsigned)header->ndm_ifindex);
    struct hop_key key = {HOP_NEIGHBOUR, .port = (uint8_t)port,
                          .version = header->ndm_family == AF_INET6 ? 6 : 4};
    uint8_t mac[SPW_MAC_LEN];

    if (port < 0 || (header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
        header->ndm_flags & NTF_PROXY ||
        !copy_from(attributes.of[NDA_DST], 0, key.address, sizeof(key.address)))
        return;
    if (message->nlmsg_type == RTM_DELNEIGH || !(header->ndm_state & (FRESH | NUD_STALE)) ||
        copy_from(attributes.of[NDA_LLADDR], 0, mac, sizeof(mac)) != sizeof(mac)) {
        const uint32_t hop = neighbour_find(key.port, key.version, key.address);

        if (hop)
            neighbour_set(hop, UNRESOLVED, NULL);
        return;
    }
    const uint32_t hop = get_hop(&key, NULL);

    if (hop == HOP_KERNEL)
        return;
    neighbour_set(hop, header->ndm_state & FRESH ? RESOLVED : STALE, mac);
    hop_details[hop].reading = reading;
    hop_put(hop);
}

void sweep_neighbours(uint32_t reading)
{
    for (uint32_t hop = HOP_NEIGHBOUR; hop < hops_end; hop++)
        if (hop_details[hop].state != UNRESOLVED && hop_details[hop].reading < reading)
            neighbour_set(hop, UNRESOLVED, NULL);
}

static void take_link(const struct nlmsghdr *message)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    const struct attributes attributes = attributes_of(message, sizeof(*header));
    const int port = port_of((unsigned)header->ifi_index);

    if (port < 0)
        return;
    twin_settings[port].is_up = header->ifi_flags & IFF_UP;
    twin_settings[port].mtu = number_in(attributes.of[IFLA_MTU]);
    copy_from(attributes.of[IFLA_ADDRESS], 0, &twin_settings[port].mac, SPW_MAC_LEN);
}

bool take_message(const struct nlmsghdr *message, uint32_t reading)
{
    switch (message->nlmsg_type) {
    case RTM_NEWROUTE:
    case RTM_DELROUTE:
        return take_route(message, reading);
    case RTM_NEWNEIGH:
    case RTM_DELNEIGH:
        take_neighbour(message, reading);
        return true;
    /* Routes go, die and come back to life with these, and Linux says nothing of that. */
    case RTM_NEWLINK:
        if (reading)
            take_link(message);
        return reading;
    case RTM_DELLINK:
    case RTM_NEWADDR:
    case RTM_DELADDR:
    case RTM_NEWNETCONF:
    case RTM_DELNEXTHOP:
        return false;
    default:
        return true;
    }
}
