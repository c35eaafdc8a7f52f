/* SPDX-License-Identifier: BSD-3-Clause */
#include "hops.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { BUCKETS = 1 << 16 };

struct spw_routes *routes;
_Alignas(64) struct hop hops[MAX_HOPS];
struct hop_details hop_details[MAX_HOPS];
uint32_t hops_end;
_Atomic int64_t ipv4_route_count, ipv6_route_count;
struct router_port router_ports[SPW_MAX_PORTS];
pthread_mutex_t hops_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic uint32_t buckets[BUCKETS];
static uint64_t seed;
static uint32_t first_free;
static bool has_garbage;

int hops_create(void)
{
    const struct spw_routes_config config = {.size = sizeof(config), .max_routes = MAX_ROUTES};

    if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) < 0)
        seed = spw_cycles();
    for (hops_end = 0; hops_end < HOP_NEIGHBOUR; hops_end++)
        hop_details[hops_end].key.kind = (uint8_t)hops_end;
    return spw_routes_create(&routes, &config);
}

void hops_destroy(void)
{
    if (routes)
        spw_routes_destroy(routes);
    routes = NULL;
    while (hops_end)
        free(hop_details[--hops_end].members);
}

int routes_change(const struct spw_route *changes, size_t count)
{
    struct spw_routes_stats stats = {.size = sizeof(stats)};
    const int err = count ? spw_routes_change(routes, changes, count) : 0;

    spw_routes_stats(routes, &stats);
    ipv4_route_count = (int64_t)stats.ipv4_routes;
    ipv6_route_count = (int64_t)stats.ipv6_routes;
    return err;
}

uint32_t hash_of(const void *bytes, size_t size)
{
    uint64_t hash = seed, word;

    for (size_t at = 0; at < size; at += sizeof(word)) {
        memcpy(&word, (const uint8_t *)bytes + at, sizeof(word));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * 0xbf58476d1ce4e5b9 >> 32);
}

static _Atomic uint32_t *bucket_of(const struct hop_key *key, const struct member *members)
{
    const uint32_t of_members =
        members ? hash_of(members, key->member_count * sizeof(*members)) : 0;

    return &buckets[(hash_of(key, sizeof(*key)) ^ of_members) % BUCKETS];
}

static uint32_t find(const struct hop_key *key, const struct member *members)
{
    uint32_t hop = *bucket_of(key, members);

    for (; hop; hop = hop_details[hop].next)
        if (!memcmp(&hop_details[hop].key, key, sizeof(*key)) &&
            (!members ||
             !memcmp(hop_details[hop].members, members, key->member_count * sizeof(*members))))
            break;
    return hop;
}

uint32_t neighbour_find(unsigned port, unsigned version, const void *address)
{
    struct hop_key key = {HOP_NEIGHBOUR, .port = (uint8_t)port, .version = (uint8_t)version};

    if (version == 4)
        memcpy(key.address, address, sizeof(uint32_t));
    else
        memcpy(key.address, address, sizeof(key.address));
    return find(&key, NULL);
}

static uint32_t make(const struct hop_key *key, const struct member *members)
{
    const uint32_t hop = first_free ? first_free : hops_end;
    _Atomic uint32_t *bucket = bucket_of(key, members);
    struct member *copy = NULL;

    if (hop == MAX_HOPS || (members && !(copy = calloc(key->member_count, sizeof(*copy)))))
        return HOP_KERNEL;
    struct hop_details *details = &hop_details[hop];

    if (first_free)
        first_free = details->next_free;
    else
        hops_end++;
    /* A gateway is resolved before its first packet comes. */
    *details = (struct hop_details){
        .key = *key, .members = copy, .next = *bucket, .is_wanted = key->kind == HOP_NEIGHBOUR};
    for (unsigned i = 0; copy && i < key->member_count; i++) {
        copy[i] = members[i];
        details->total_weight += members[i].weight;
        hop_details[members[i].hop].users++;
    }
    hops[hop].port = key->port;
    *bucket = hop;
    return hop;
}

uint32_t hop_get(const struct hop_key *key, const struct member *members)
{
    uint32_t hop = find(key, members);

    if (!hop)
        hop = make(key, members);
    hop_details[hop].users++;
    return hop;
}

void hop_put(uint32_t hop)
{
    if (hop >= HOP_NEIGHBOUR && !--hop_details[hop].users)
        has_garbage = true;
}

static bool unlink_hop(uint32_t hop)
{
    const struct hop_details *details = &hop_details[hop];
    _Atomic uint32_t *link = bucket_of(&details->key, details->members);

    while (*link && *link != hop)
        link = &hop_details[*link].next;
    if (!*link)
        return false;
    *link = details->next;
    return true;
}

void hops_collect(void)
{
    uint32_t doomed = 0;

    if (!has_garbage)
        return;
    has_garbage = false;
    for (uint32_t hop = HOP_NEIGHBOUR; hop < hops_end; hop++) {
        if (!hop_details[hop].users && unlink_hop(hop)) {
            hop_details[hop].next_free = doomed;
            doomed = hop;
        }
    }
    if (!doomed || spw_rcu_synchronize())
        return;
    while (doomed) {
        struct hop_details *details = &hop_details[doomed];
        const uint32_t next = details->next_free;

        for (unsigned i = 0; i < details->key.member_count; i++)
            hop_put(details->members[i].hop);
        free(details->members);
        *details = (struct hop_details){.next_free = first_free};
        first_free = doomed;
        doomed = next;
    }
}

/* The destination changes in one store, so that no frame goes to a mixture of two addresses. */
static void refresh(uint32_t number, const uint8_t *destination)
{
    struct hop *hop = &hops[number];
    const struct router_port *port = &router_ports[hop->port];
    const uint64_t source = port->mac;
    const uint32_t longest = port->mtu + (uint32_t)sizeof(struct spw_eth);
    union {
        uint8_t bytes[2 * SPW_MAC_LEN];
        struct {
            uint64_t start;
            uint32_t end;
        };
    } macs = {.start = hop->macs};

    if (destination)
        memcpy(macs.bytes, destination, SPW_MAC_LEN);
    memcpy(macs.bytes + SPW_MAC_LEN, &source, SPW_MAC_LEN);
    hop->macs = macs.start;
    hop->macs_end = macs.end;
    hop->longest = hop_details[number].state != RESOLVED ? 0
                   : longest < UINT16_MAX                ? (uint16_t)longest
                                                         : UINT16_MAX;
}

void neighbour_set(uint32_t hop, enum neighbour_state state, const uint8_t *mac)
{
    struct hop_details *details = &hop_details[hop];
    const bool was_known = details->state != UNRESOLVED;

    refresh(hop, mac); /* A worker that sees the new state must find the address in place. */
    details->state = (uint8_t)state;
    refresh(hop, NULL);
    if (state != UNRESOLVED) {
        details->users++;
        if (!was_known)
            details->is_wanted = false;
    }
    if (was_known)
        hop_put(hop);
}

int hops_follow_port(unsigned port)
{
    struct spw_port_info info = {.size = sizeof(info)};
    const int err = spw_port_info(port, &info);
    uint64_t mac = 0;

    if (err || !info.open)
        return err;
    memcpy(&mac, info.mac, SPW_MAC_LEN);
    router_ports[port].mac = mac;
    router_ports[port].mtu = info.mtu;
    for (uint32_t hop = HOP_NEIGHBOUR; hop < hops_end; hop++)
        if (hop_details[hop].key.kind == HOP_NEIGHBOUR && hops[hop].port == port)
            refresh(hop, NULL);
    return 0;
}
