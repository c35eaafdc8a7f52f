/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's options: defaults, limits, and a pool that is large enough. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "mem/pool.h"
#include "port.h"

enum {
    DEFAULT_MTU = 1500,
    MIN_MTU = 68,
    MAX_MTU = POOL_MAX_ROOM - ETH_FRAME_OVERHEAD,
    MAX_SEGMENTS = 32,
    KNOWN_METADATA = 2 * SPW_RX_CHECKSUM - 1,
    DEFAULT_DESCRIPTORS = 1024,
    MIN_DESCRIPTORS = 64,
    BURST_ALLOWANCE = 64, /* packets in each queue's worker's hands */
};

static int check_range(const struct port *port, const char *field, uint32_t *value,
                       uint32_t fallback, uint32_t min, uint32_t max)
{
    if (!*value)
        *value = fallback;
    if (*value < min || *value > max)
        return fail(EINVAL, "port %u: %s %u is out of range; choose from %u to %u", port->id, field,
                    *value, min, max);
    return 0;
}

static int check_descriptors(const struct port *port, const char *field, uint32_t *value,
                             uint32_t fallback)
{
    if (*value & (*value - 1))
        return fail(EINVAL, "port %u: %s %u is not a power of two; choose one, such as %d",
                    port->id, field, *value, DEFAULT_DESCRIPTORS);
    return check_range(port, field, value, fallback, MIN_DESCRIPTORS, MAX_DESCRIPTORS);
}

int port_check_numbers(const struct port *port, struct spw_port_config *config)
{
    int err = check_range(port, "mtu", &config->mtu, DEFAULT_MTU, MIN_MTU, MAX_MTU);

    if (!err)
        err = check_range(port, "rx_queues", &config->rx_queues, 1, 1, PORT_MAX_QUEUES);
    if (!err)
        err = check_range(port, "tx_queues", &config->tx_queues, config->rx_queues, 1,
                          PORT_MAX_QUEUES);
    if (!err)
        err =
            check_descriptors(port, "rx_descriptors", &config->rx_descriptors, DEFAULT_DESCRIPTORS);
    if (!err)
        err = check_descriptors(port, "tx_descriptors", &config->tx_descriptors,
                                port_usual_tx_descriptors(config->rx_descriptors));
    if (!err)
        err = check_range(port, "held_packets", &config->held_packets, 0, 0, 1U << 27);
    return err;
}

uint32_t port_rx_segments(const struct spw_port_config *config, uint32_t data_room)
{
    return (config->mtu + ETH_FRAME_OVERHEAD + data_room - 1) / data_room;
}

static uint64_t in_receive_queues(const struct spw_port_config *config, uint32_t data_room)
{
    return (uint64_t)config->rx_queues * config->rx_descriptors *
           min_u32(port_rx_segments(config, data_room), MAX_SEGMENTS);
}

static uint64_t in_transmit_queues(const struct spw_port_config *config)
{
    return (uint64_t)config->tx_queues * config->tx_descriptors;
}

static uint64_t in_app(const struct spw_port_config *config)
{
    return (uint64_t)config->rx_queues * BURST_ALLOWANCE + config->held_packets;
}

/* The config, with only those receive queues that use this pool. */
static struct spw_port_config
share_of(const struct port *port, const struct spw_port_config *config, const struct spw_pool *pool)
{
    struct spw_port_config share = *config;

    for (uint32_t i = 0; i < config->rx_queues; i++)
        share.rx_queues -= (port->rx_pools[i] ? port->rx_pools[i] : config->pool) != pool;
    return share;
}

/* The app's pool must fill every receive queue that uses it, and still have packets to move. */
static int check_pool(const struct port *port, const struct spw_port_config *config,
                      struct spw_pool *pool)
{
    const struct spw_port_config own = share_of(port, config, pool);

    if (!pool->packets)
        return fail(EINVAL,
                    "port %u was given the pool of a port that has closed; leave .pool NULL",
                    port->id);
    uint64_t queued = in_receive_queues(&own, pool->data_room), held = in_app(&own);
    uint64_t cached = 0;

    for (unsigned id = 0; id < spw_port_count(); id++) {
        const struct port *other = port_get(id);

        if (other->state == PORT_CLOSED)
            continue;
        const struct spw_port_config theirs = share_of(other, &other->config, pool);

        queued += in_receive_queues(&theirs, pool->data_room);
        held += theirs.rx_queues ? in_app(&theirs) : 0;
    }
    /* The caches grow with the pool, so the least that will do is found by steps. */
    while (!pool_is_foreign(pool) && cached < pool_cached_at_least(queued + held + cached))
        cached = pool_cached_at_least(queued + held + cached);
    if (pool->packets < queued + held + cached)
        return fail(EINVAL,
                    "port %u: %s has %u packets, but needs at least %" PRIu64 " (%" PRIu64
                    " in receive queues + %" PRIu64 " in the app's hands + %" PRIu64
                    " in workers' caches); make it larger, with more again "
                    "for transmit queues%s",
                    port->id, pool->name, pool->packets, queued + held + cached, queued, held,
                    cached, pool_is_foreign(pool) ? "" : ", or leave .pool NULL");
    if (port_rx_segments(config, pool->data_room) > (config->rx_chains ? MAX_SEGMENTS : 1))
        return fail(EINVAL,
                    "port %u: %s has buffers of %u bytes, but MTU %u needs %u; make them larger, "
                    "leave .pool NULL, or on a card set .rx_chains",
                    port->id, pool->name, pool->data_room, config->mtu,
                    config->mtu + ETH_FRAME_OVERHEAD);
    pool_limit_caches(pool, pool->packets - queued - held);
    return 0;
}

static int check_pools(const struct port *port, const struct spw_port_config *config)
{
    int err = check_pool(port, config, config->pool);

    for (uint32_t i = 1; !err && i < config->rx_queues && port->rx_pools[i]; i++)
        if (port->rx_pools[i] != port->rx_pools[i - 1])
            err = check_pool(port, config, port->rx_pools[i]);
    return err;
}

/* The first also serves as the port's pool, as for queues that a change adds. */
static int take_rx_pools(struct port *port, struct spw_port_config *config)
{
    struct spw_pool *const *given = config->rx_pools;

    memset(port->rx_pools, 0, sizeof(port->rx_pools));
    if (given && config->pool)
        return fail(EINVAL, "port %u was given both .pool and .rx_pools; leave one NULL", port->id);
    for (uint32_t i = 0; given && i < config->rx_queues; i++) {
        if (!given[i])
            return fail(EINVAL, "port %u: rx_pools[%u] is NULL; give each receive queue a pool",
                        port->id, i);
        if (given[i]->data_room != given[0]->data_room ||
            given[i]->fresh.offset_ != given[0]->fresh.offset_)
            return fail(EINVAL,
                        "port %u: %s and %s have buffers of different sizes; make them alike",
                        port->id, given[0]->name, given[i]->name);
        port->rx_pools[i] = given[i];
    }
    config->pool = given ? given[0] : config->pool;
    config->rx_pools = NULL;
    return 0;
}

/*
 * How many of a port's packets may wait to be sent. Only cards keep the packets of other ports, and
 * one that is not open yet is taken to have queues like this port's. Among cards alone, the port's
 * own queues need no share: when they are full too, there is no output left to starve.
 */
static uint64_t in_outputs(const struct port *port, const struct spw_port_config *config)
{
    const uint64_t own = in_transmit_queues(config);
    uint64_t sum = 0, largest = own;
    bool all_hold = true;

    for (unsigned id = 0; id < spw_port_count(); id++) {
        const struct port *other = port_get(id);
        const uint64_t held =
            other->state == PORT_CLOSED ? own : in_transmit_queues(&other->config);

        all_hold &= other->driver->holds_sent_packets;
        if (other != port && other->driver->holds_sent_packets) {
            sum += held;
            largest = MAX(largest, held);
        }
    }
    sum = all_hold ? MAX(sum, own) : sum + own;
    return config->outputs ? min_u64(sum, config->outputs * largest) : sum;
}

/*
 * Most apps add their pollers after this, so it cannot be known which workers will be parked. But
 * few workers handle a port's packets unless they have one of its queues, or get them through
 * rings.
 */
static uint64_t in_caches(const struct spw_port_config *config)
{
    const uint64_t by_queues = (uint64_t)(config->rx_queues + config->tx_queues) * POOL_CACHE_MAX;

    return min_u64(by_queues + config->held_packets, (uint64_t)spw_worker_count() * POOL_CACHE_MAX);
}

static uint32_t room_for(const struct spw_port_config *config)
{
    const uint32_t frame = config->mtu + ETH_FRAME_OVERHEAD;

    return frame > POOL_DEFAULT_ROOM && !config->rx_chains ? frame : POOL_DEFAULT_ROOM;
}

static uint64_t packets_for(const struct port *port, const struct spw_port_config *config,
                            uint32_t room)
{
    const uint64_t moving = in_outputs(port, config) + in_app(config);

    return in_receive_queues(config, room) + moving * port_rx_segments(config, room) +
           in_caches(config);
}

/* With `spare` more packets than it needs. */
static int make_pool(const struct port *port, struct spw_port_config *config, uint64_t spare)
{
    const uint32_t room = room_for(config);
    const uint64_t packets = packets_for(port, config, room) + spare;

    if (packets > POOL_MAX_PACKETS)
        return fail(EINVAL,
                    "port %u needs a pool of %" PRIu64
                    " buffers, and a pool holds at most %d; ask for "
                    "fewer queues, descriptors or held_packets",
                    port->id, packets, POOL_MAX_PACKETS);

    char name[32];
    const struct spw_pool_config pool = {
        .size = sizeof(pool),
        .name = name,
        .packets = (uint32_t)packets,
        .data_room = room,
        .numa_node = SPW_NODE(port->numa_node),
    };

    snprintf(name, sizeof(name), "the pool of port %u", port->id);
    const int err = pool_create(&config->pool, &pool);

    if (!err)
        pool_limit_caches(config->pool, in_caches(config));
    return err;
}

/* A new pool has room for a second set of rings, so that the next change may need none. */
int port_provide_pool(const struct port *port, struct spw_port_config *next)
{
    const struct spw_port_config *now = &port->config;
    const struct spw_pool *pool = now->pool;

    if (!port->has_own_pool)
        return next->mtu == now->mtu && next->rx_queues == now->rx_queues &&
                       next->rx_descriptors == now->rx_descriptors
                   ? 0
                   : check_pools(port, next);
    if (pool->data_room >= room_for(next) &&
        pool->packets >=
            packets_for(port, next, pool->data_room) + in_receive_queues(now, pool->data_room))
        return 0;
    return make_pool(port, next, in_receive_queues(next, room_for(next)));
}

int port_configure(struct port *port, const struct spw_port_config *given)
{
    struct spw_port_config config;
    int err = sized_in(&config, sizeof(config), given, "spw_port_config");

    if (!err)
        err = port_check_numbers(port, &config);
    if (err)
        return err;
    if (config.reserved)
        return fail(EINVAL, "port %u: spw_port_config's reserved field is set; leave it 0",
                    port->id);
    if (config.rx_metadata & ~KNOWN_METADATA)
        return fail(EINVAL, "port %u: rx_metadata %#x has unknown bits; use those of SPW_RX_",
                    port->id, config.rx_metadata);
    port->asked_metadata = config.rx_metadata;
    if (!config.rx_metadata)
        config.rx_metadata = SPW_RX_HASH | SPW_RX_MARK | SPW_RX_TYPE;
    if (config.rx_metadata & SPW_RX_CHECKSUM)
        config.rx_metadata |= SPW_RX_TYPE;
    if (config.rx_metadata & SPW_RX_TIMESTAMP && !port->driver->can_timestamp)
        return fail(ENOTSUP,
                    "port %u is a %s port, which cannot timestamp packets; use a card, or do "
                    "without",
                    port->id, port->driver->name);
    config.rx_chains &= port->driver->can_chain;
    if ((err = take_rx_pools(port, &config)))
        return err;
    port->has_own_pool = !config.pool;
    err = config.pool ? check_pools(port, &config) : make_pool(port, &config, 0);
    if (err)
        return err;
    port->config = config;
    port->has_chosen_mac = false;
    port->leaving_rxqs = 0;
    for (uint32_t i = 0; i < PORT_MAX_QUEUES; i++)
        port->handles.turnovers[QUEUE_RX][i].is_off = port->handles.turnovers[QUEUE_TX][i].is_off =
            false;
    port->filter = (struct port_filter){.promiscuous = config.promiscuous,
                                        .all_multicast = config.all_multicast};
    return 0;
}

struct spw_port_caps port_widest_caps(const struct driver *driver)
{
    return (struct spw_port_caps){.strip_vlan = true,
                                  .rx_chains = driver->can_chain,
                                  .min_mtu = MIN_MTU,
                                  .max_mtu = MAX_MTU,
                                  .max_rx_queues = PORT_MAX_QUEUES,
                                  .max_tx_queues = PORT_MAX_QUEUES,
                                  .min_descriptors = MIN_DESCRIPTORS,
                                  .max_descriptors = MAX_DESCRIPTORS,
                                  .timestamps = driver->can_timestamp,
                                  .max_rss_table = SPW_RSS_TABLE_MAX,
                                  .flow_rules = true};
}
