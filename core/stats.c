/* SPDX-License-Identifier: BSD-3-Clause */
/* Ports' counters, and the names of the ways to lose a packet. */
#include "control.h"
#include "port.h"
#include "worker.h"

static const char *const drop_names[] = {
    [SPW_DROP_RX_NO_BUFFER] = "rx_no_buffer",
    [SPW_DROP_RX_OVERSIZE] = "rx_oversize",
    [SPW_DROP_RX_FILTERED] = "rx_filtered",
    [SPW_DROP_RX_BAD_FRAME] = "rx_bad_frame",
    [SPW_DROP_RX_OVERFLOW] = "rx_overflow",
    [SPW_DROP_RX_ERROR] = "rx_error",
    [SPW_DROP_RX_STOPPED] = "rx_stopped",
    [SPW_DROP_TX_FULL] = "tx_full",
    [SPW_DROP_TX_INVALID] = "tx_invalid",
    [SPW_DROP_TX_LINK_DOWN] = "tx_link_down",
    [SPW_DROP_TX_ERROR] = "tx_error",
    [SPW_DROP_TX_STOPPED] = "tx_stopped",
    [SPW_DROP_RING_FULL] = "ring_full",
    [SPW_DROP_POOL_EMPTY] = "pool_empty",
    [SPW_DROP_APP] = "app",
    [SPW_DROP_RX_RULE] = "rx_rule",
    [SPW_DROP_TX_RULE] = "tx_rule",
};

const char *spw_drop_name(unsigned reason)
{
    return reason < ARRAY_SIZE(drop_names) ? drop_names[reason] : NULL;
}

void port_count_drops(struct port *port, enum spw_drop_reason reason, uint64_t n)
{
    if (this_worker)
        counter_add(&port->drops[this_worker->index][reason], n);
    else
        atomic_fetch_add(&port->drops[spw_worker_count()][reason], n);
}

void txq_count_lost(struct spw_txq *queue, enum spw_drop_reason reason, uint64_t n)
{
    counter_add(&queue->lost, n);
    port_count_drops(queue->port, reason, n);
}

void spw_drop(unsigned id, enum spw_drop_reason reason, struct spw_packet *const *packets,
              unsigned n)
{
    struct port *port = port_get(id);

    check_use(port && spw_drop_name(reason), "spw_drop() was given port %u and reason %u", id,
              reason);
    if (port)
        port_count_drops(port, spw_drop_name(reason) ? reason : SPW_DROP_APP, n);
    spw_packet_free_bulk(packets, n);
}

/* What the queues and the device have counted in this opening. */
static int add_current(struct port *port, struct spw_port_stats *stats)
{
    for (uint32_t i = 0; i < port->config.rx_queues; i++) {
        stats->rx_packets += counter_read(&port->rxqs[i]->packets);
        stats->rx_bytes += counter_read(&port->rxqs[i]->bytes);
    }
    /* Losses come first, so that none is taken off before its packet has been added. */
    int err = port->driver->add_drops ? port->driver->add_drops(port, stats) : 0;
    for (uint32_t i = 0; i < port->config.tx_queues; i++) {
        stats->tx_packets -= counter_read(&port->txqs[i]->lost);
        stats->tx_packets += counter_read(&port->txqs[i]->packets);
        stats->tx_bytes += counter_read(&port->txqs[i]->bytes);
    }
    return err;
}

void port_keep_stats(struct port *port)
{
    add_current(port, &port->before);
}

int spw_port_stats(unsigned id, struct spw_port_stats *stats)
{
    CONTROL_LOCK_OR_RETURN();
    struct port *port = port_get(id);

    if (!port)
        return -ENODEV;
    struct spw_port_stats ours = port->before;
    /* A failed device still has the counts that were last read from it. */
    if (port->state != PORT_CLOSED && add_current(port, &ours))
        port_fail(port);
    /* A card counts each frame that it loses of a packet that it was cutting up. */
    if (ours.tx_packets > INT64_MAX)
        ours.tx_packets = 0;
    for (size_t reason = 0; reason < ARRAY_SIZE(drop_names); reason++) {
        for (unsigned row = 0; row <= spw_worker_count(); row++)
            ours.drops[reason] += counter_read(&port->drops[row][reason]);
        ours.dropped += ours.drops[reason];
    }
    return sized_out(stats, &ours, sizeof(ours), "spw_port_stats");
}

int spw_port_counters(unsigned id, struct spw_counter *counters, unsigned n)
{
    CONTROL_LOCK_OR_RETURN();
    struct port *port = port_get_open(id);

    if (!port)
        return -ENODEV;
    return port->driver->read_counters ? port->driver->read_counters(port, counters, n) : 0;
}
