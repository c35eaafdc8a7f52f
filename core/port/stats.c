/* SPDX-License-Identifier: BSD-3-Clause */
/* Ports' counters. */
#include <sys/param.h>

#include "base/log.h"
#include "port.h"
#include "sched/control.h"
#include "sched/worker.h"

static void add_ring(struct queue_counts *counts, const struct queue_use *ring)
{
    if (!ring)
        return;
    const struct queue_counts more = ring_counts(ring);

    counts->packets += more.packets;
    counts->bytes += more.bytes;
}

/* Adds what the queue's rings have counted. */
static struct queue_counts with_rings(struct queue_counts counts, const struct port *port,
                                      enum direction_of_queue direction, uint32_t index)
{
    add_ring(&counts, port->handles.turnovers[direction][index].old);
    add_ring(&counts, direction == QUEUE_RX ? &port->rxqs[index]->use : &port->txqs[index]->use);
    return counts;
}

struct queue_counts rxq_counts(const struct port *port, uint32_t index)
{
    return with_rings(port->earlier.rxqs[index], port, QUEUE_RX, index);
}

struct queue_counts txq_counts(const struct port *port, uint32_t index)
{
    return with_rings(port->earlier.txqs[index], port, QUEUE_TX, index);
}

/* The counts of the rings that the port has now; but tx_packets, for add_drops(), of this opening.
 */
static struct spw_port_stats count_queues(const struct port *port)
{
    struct queue_counts rx = {0}, tx = {.packets = port->sent_by_gone_rings};

    for (uint32_t i = 0; i < port->config.rx_queues; i++)
        rx = with_rings(rx, port, QUEUE_RX, i);
    for (uint32_t i = 0; i < port->config.tx_queues; i++)
        tx = with_rings(tx, port, QUEUE_TX, i);
    return (struct spw_port_stats){.rx_packets = rx.packets,
                                   .rx_bytes = rx.bytes,
                                   .tx_packets = tx.packets,
                                   .tx_bytes = tx.bytes};
}

void port_refresh_counts(struct port *port)
{
    const struct driver *driver = port->driver;
    struct device_counts fresh = {.stats = count_queues(port), .read_ns = now_ns()};
    const bool has_failed = driver->add_drops && driver->add_drops(port, &fresh.stats);

    if (has_failed && !port->counts_failed && !port->failed && port->condition == DEVICE_WELL)
        log_warning("port %u keeps its last counts for now, as %s", port->id, spw_error());
    port->counts_failed = has_failed;
    if (driver->read_counters)
        fresh.counter_count =
            min_u32((uint32_t)driver->read_counters(port, fresh.counters, MAX_DEVICE_COUNTERS),
                    MAX_DEVICE_COUNTERS);
    pthread_mutex_lock(&port->view);
    port->counts = fresh;
    pthread_mutex_unlock(&port->view);
}

static void add_this_opening(const struct port *port, struct spw_port_stats *stats)
{
    const struct spw_port_stats now = count_queues(port);

    stats->rx_packets += now.rx_packets;
    stats->rx_bytes += now.rx_bytes;
    stats->tx_packets += port->driver->add_drops ? port->counts.stats.tx_packets : now.tx_packets;
    stats->tx_bytes += now.tx_bytes;
    for (size_t reason = 0; reason < SPW_MAX_DROP_REASONS; reason++)
        stats->drops[reason] += port->counts.stats.drops[reason];
}

/* Adds the device's counters of this opening to a list, by name. Returns the list's length. */
static unsigned add_device_counters(const struct port *port,
                                    struct spw_counter list[MAX_DEVICE_COUNTERS])
{
    const struct spw_counter *now = port->counts.counters;
    unsigned length = 0;

    while (length < MAX_DEVICE_COUNTERS && list[length].name)
        length++;
    for (unsigned i = 0; i < port->counts.counter_count; i++) {
        unsigned at = 0;

        while (at < length && strcmp(list[at].name, now[i].name) != 0)
            at++;
        if (at < length)
            list[at].value = strstr(now[i].name, "longest") ? MAX(list[at].value, now[i].value)
                                                            : list[at].value + now[i].value;
        else if (length < MAX_DEVICE_COUNTERS)
            list[length++] = now[i];
    }
    return length;
}

void port_keep_stats(struct port *port)
{
    add_this_opening(port, &port->earlier.stats);
    add_device_counters(port, port->earlier.device);
    for (uint32_t i = 0; i < port->config.rx_queues; i++)
        port->earlier.rxqs[i] = rxq_counts(port, i);
    for (uint32_t i = 0; i < port->config.tx_queues; i++)
        port->earlier.txqs[i] = txq_counts(port, i);
    port->counts = (struct device_counts){0};
    port->sent_by_gone_rings = 0;
}

void port_keep_ring_counts(struct port *port, enum direction_of_queue direction,
                           const struct queue_use *ring)
{
    struct earlier_counts *earlier = &port->earlier;
    struct queue_counts counts = {0};

    add_ring(&counts, ring);
    add_ring(&(direction == QUEUE_RX ? earlier->rxqs : earlier->txqs)[ring->index], ring);
    if (direction == QUEUE_RX) {
        earlier->stats.rx_packets += counts.packets;
        earlier->stats.rx_bytes += counts.bytes;
    } else {
        port->sent_by_gone_rings += counts.packets;
        earlier->stats.tx_bytes += counts.bytes;
    }
}

/* All but the drops that the host has counted. */
static struct spw_port_stats read_queues_and_device(const struct port *port)
{
    struct spw_port_stats stats = port ? port->earlier.stats : (struct spw_port_stats){0};

    if (port && port->state != PORT_CLOSED)
        add_this_opening(port, &stats);
    return stats;
}

void port_read_stats(const struct port *port, struct spw_port_stats *stats)
{
    *stats = read_queues_and_device(port);
    FOR_EACH_DROP_REASON (reason)
        stats->drops[reason < SPW_MAX_DROP_REASONS ? reason : SPW_DROP_APP] +=
            host_drops(port, reason);
    for (size_t reason = 0; reason < SPW_MAX_DROP_REASONS; reason++)
        stats->dropped += stats->drops[reason];
}

unsigned port_read_drops(const struct port *port, struct spw_counter list[ALL_DROP_REASONS])
{
    const struct spw_port_stats stats = read_queues_and_device(port);
    unsigned count = 0;

    FOR_EACH_DROP_REASON (reason)
        list[count++] = (struct spw_counter){
            spw_drop_name(reason),
            host_drops(port, reason) + (reason < SPW_MAX_DROP_REASONS ? stats.drops[reason] : 0)};
    return count;
}

static bool device_has_counter(const struct port *port, const char *name)
{
    for (unsigned i = 0; i < port->counts.counter_count; i++)
        if (!strcmp(port->counts.counters[i].name, name))
            return true;
    return false;
}

unsigned port_read_counters(const struct port *port, struct spw_counter list[MAX_DEVICE_COUNTERS])
{
    memcpy(list, port->earlier.device, sizeof(port->earlier.device));
    const unsigned length = add_device_counters(port, list);
    unsigned kept = 0;

    for (unsigned i = 0; i < length; i++)
        if (!port->earlier.of_other_drivers || device_has_counter(port, list[i].name))
            list[kept++] = list[i];
    return kept;
}

/* An app that asks has often just sent or received, and wants that counted. Takes the view. */
static void view_afresh(struct port *port)
{
    pthread_mutex_lock(&port->view);
    if (port->state != PORT_CLOSED && (port->driver->add_drops || port->driver->read_counters)) {
        pthread_mutex_unlock(&port->view);
        port_await_refresh(port);
        pthread_mutex_lock(&port->view);
    }
}

int spw_port_stats(unsigned id, struct spw_port_stats *stats)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = id == SPW_NO_PORT ? NULL : port_get(id);
    struct spw_port_stats ours;

    if (!port && id != SPW_NO_PORT)
        return -ENODEV;
    if (port)
        view_afresh(port);
    port_read_stats(port, &ours);
    if (port)
        pthread_mutex_unlock(&port->view);
    return sized_out(stats, &ours, sizeof(ours), "spw_port_stats");
}

int spw_port_drops(unsigned id, struct spw_counter *drops, unsigned n)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = id == SPW_NO_PORT ? NULL : port_get(id);
    struct spw_counter all[ALL_DROP_REASONS];

    if (!port && id != SPW_NO_PORT)
        return -ENODEV;
    if (port)
        view_afresh(port);
    const unsigned count = port_read_drops(port, all);

    if (port)
        pthread_mutex_unlock(&port->view);
    for (unsigned i = 0; i < min_u32(count, n); i++)
        drops[i] = all[i];
    return (int)count;
}

int spw_port_queue_stats(unsigned id, unsigned index, struct spw_queue_stats *stats)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = port_get(id);

    if (!port)
        return -ENODEV;
    if (index >= PORT_MAX_QUEUES)
        return fail(EINVAL, "no port has a queue %u; give an index below %d", index,
                    PORT_MAX_QUEUES);
    pthread_mutex_lock(&port->view);
    const bool is_open = port->state != PORT_CLOSED;
    const struct queue_counts rx = is_open && index < port->config.rx_queues
                                       ? rxq_counts(port, index)
                                       : port->earlier.rxqs[index];
    const struct queue_counts tx = is_open && index < port->config.tx_queues
                                       ? txq_counts(port, index)
                                       : port->earlier.txqs[index];
    const struct spw_queue_stats ours = {0, rx.packets, rx.bytes, tx.packets, tx.bytes};

    pthread_mutex_unlock(&port->view);
    return sized_out(stats, &ours, sizeof(ours), "spw_queue_stats");
}

int spw_port_counters(unsigned id, struct spw_counter *counters, unsigned n)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = port_get_open(id);
    struct spw_counter all[MAX_DEVICE_COUNTERS];

    if (!port)
        return -ENODEV;
    view_afresh(port);
    const unsigned count = port_read_counters(port, all);

    pthread_mutex_unlock(&port->view);
    for (unsigned i = 0; i < min_u32(count, n); i++)
        counters[i] = all[i];
    return (int)count;
}
