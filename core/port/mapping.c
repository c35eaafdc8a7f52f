/* SPDX-License-Identifier: BSD-3-Clause */
/* What pools and regions need of the ports. */
#include "mem/pool.h"
#include "port.h"
#include "rings.h"
#include "steer.h"

static int map(const struct spw_region *region)
{
    int err = 0;

    for (unsigned id = 0; !err && id < spw_port_count(); id++) {
        struct port *port = port_get(id);

        if (port->state == PORT_CLOSED || !port->driver->map)
            continue;
        lock_take(&port->lock);
        err = port->driver->map(port, region);
        lock_release(&port->lock);
    }
    return err;
}

static bool unmap(const struct spw_region *region)
{
    bool safe = true;

    for (unsigned id = 0; id < spw_port_count(); id++) {
        struct port *port = port_get(id);

        if (port->state == PORT_CLOSED || !port->driver->unmap)
            continue;
        lock_take(&port->lock);
        safe &= port->driver->unmap(port, region);
        lock_release(&port->lock);
    }
    return safe;
}

static int find_user(const struct spw_pool *pool, const char **name)
{
    for (unsigned id = 0; id < spw_port_count(); id++) {
        const struct port *port = port_get(id);

        *name = port->name;
        if (port->state != PORT_CLOSED && (port->config.pool == pool || port->first_pool == pool))
            return (int)id;
        for (uint32_t i = 0; port->state != PORT_CLOSED && i < PORT_MAX_QUEUES; i++)
            if (port->rx_pools[i] == pool)
                return (int)id;
    }
    return -1;
}

struct tally {
    const struct spw_pool *pool;
    struct spw_pool_stats *stats;
};

static void count_in_rxq(struct spw_rxq *queue, void *arg)
{
    const struct tally *tally = arg;

    tally->stats->in_rx += queue->count_held ? queue->count_held(queue, tally->pool) : 0;
    if (queue->pool == tally->pool)
        tally->stats->in_rx += steer_backlog(queue->port, queue->use.index, queue->use.index + 1U);
}

static void count_in_txq(struct spw_txq *queue, void *arg)
{
    const struct tally *tally = arg;

    tally->stats->in_tx += queue->count_held ? queue->count_held(queue, tally->pool) : 0;
    for (const struct spw_packet *segment = queue->unfinished; segment;
         segment = spw_packet_next(segment))
        tally->stats->in_tx += segment->pool_ == tally->pool->region.id;
}

static bool count_held(const struct worker *worker, const struct spw_pool *pool,
                       struct spw_pool_stats *stats)
{
    return queues_visit(
        worker, &(struct queue_visitor){count_in_rxq, count_in_txq, &(struct tally){pool, stats}});
}

const struct device_hooks port_device_hooks = {
    .map = map, .unmap = unmap, .find_user = find_user, .count_held = count_held};

void port_abandon_ring(const struct spw_rxq *ring)
{
    for (size_t id = 0; ring->count_held && id < MAX_REGIONS; id++)
        if (pools[id])
            pools[id]->abandoned += ring->count_held(ring, pools[id]);
}

void port_abandon_buffers(struct port *port)
{
    FOR_EACH_RING(struct spw_rxq, ring, port, QUEUE_RX)
    {
        port_abandon_ring(ring);
    }
}

struct spw_packet rxq_packet_model(const struct spw_rxq *ring)
{
    struct spw_packet model = ring->pool->fresh;

    model.port_ = (uint16_t)ring->port->id;
    return model;
}
