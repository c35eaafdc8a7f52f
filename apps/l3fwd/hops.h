/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The routes, and the next hops that they lead to. Workers read all of this with no lock. One
 * thread at a time changes it, and holds `hops_lock` if "spinwire call" may be running.
 */
#ifndef L3FWD_HOPS_H
#define L3FWD_HOPS_H

#include <pthread.h>
#include <stdatomic.h>

#include <spinwire/spinwire.h>

enum { MAX_ROUTES = 4000000, MAX_HOPS = 1 << 18, MAX_MEMBERS = 255 };

/* Part of a message, for -ENOSPC from routes_change(). It takes MAX_ROUTES. */
#define TOO_MANY_ROUTES                                                                        \
    "do not fit in the table, which holds %d routes in 1 GiB, and fewer if they are long and " \
    "scattered"

/* There is one hop of each kind before HOP_NEIGHBOUR, and the kind is its number. */
enum hop_kind {
    HOP_NO_ROUTE,
    HOP_UNREACHABLE,
    HOP_BLACKHOLE,
    HOP_LOCAL,     /* an address of this host */
    HOP_KERNEL,    /* a way that only Linux can take, such as a tunnel */
    HOP_NEIGHBOUR, /* a gateway or a host on a port */
    HOP_LINK,      /* a connected network, where the destination is itself the neighbour */
    HOP_GROUP,     /* several ways, or one with an MTU of its own */
};

/* All that the usual packet needs. */
struct hop {
    _Atomic uint64_t macs;     /* the destination, and the first two bytes of the source */
    _Atomic uint32_t macs_end; /* the rest of the source */
    _Atomic uint16_t longest;  /* frame. With 0, every packet is an exception */
    uint8_t port;
};

/* Hops with equal keys and members are one hop. */
struct hop_key {
    uint8_t kind, port;
    uint8_t version; /* of the address */
    uint8_t member_count;
    uint32_t mtu; /* 0: the port's */
    uint8_t address[16];
};

struct member {
    uint32_t hop, weight;
};

enum neighbour_state { UNRESOLVED, STALE, RESOLVED };

struct hop_details {
    struct hop_key key;
    struct member *members;
    uint32_t total_weight;
    _Atomic uint32_t next;  /* in its bucket */
    _Atomic uint8_t state;  /* an enum neighbour_state */
    _Atomic bool is_wanted; /* it is not RESOLVED, and a packet has come for it */
    uint32_t users;
    uint32_t next_free;
    uint32_t reading; /* of the kernel's neighbours, when it was last among them */
};

struct router_port {
    _Atomic uint64_t mac; /* as it lies in a frame */
    _Atomic uint32_t mtu;
    _Atomic bool is_down;
};

extern struct spw_routes *routes;
extern struct hop hops[MAX_HOPS];
extern struct hop_details hop_details[MAX_HOPS];
extern uint32_t hops_end; /* past the highest number that was ever used */
extern struct router_port router_ports[SPW_MAX_PORTS];
extern pthread_mutex_t hops_lock;

/* A route's value is one less than its hop's number, which makes SPW_NO_ROUTE hop 0. */
static inline uint32_t hop_of(uint32_t value)
{
    return value + 1;
}

static inline uint32_t value_of(uint32_t hop)
{
    return hop - 1;
}

int hops_create(void);
void hops_destroy(void);

/* spw_routes_change(), which also keeps the two counts. They outlast the table. */
int routes_change(const struct spw_route *changes, size_t count);
extern _Atomic int64_t ipv4_route_count, ipv6_route_count;

/* Seeded anew in each run. The size is a multiple of 8. Any thread. */
uint32_t hash_of(const void *bytes, size_t size);

/* Gives 0 if there is none. Workers too. */
uint32_t neighbour_find(unsigned port, unsigned version, const void *address);

/* Finds or makes a hop, and adds a user. Gives HOP_KERNEL if there is no room. */
uint32_t hop_get(const struct hop_key *key, const struct member *members);
void hop_put(uint32_t hop);

/* Frees the hops that have no user. No route may lead to them any more. */
void hops_collect(void);

/* A neighbour that is not UNRESOLVED is its own user. With NULL it keeps its address. */
void neighbour_set(uint32_t hop, enum neighbour_state state, const uint8_t *mac);

/* Takes up the port's present address and MTU. */
int hops_follow_port(unsigned port);

#endif
