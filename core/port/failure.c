/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling the log and the app of a port's faults. */
#include <stdio.h>
#include <string.h>

#include <spinwire/runtime.h>

#include "base/clock.h"
#include "base/history.h"
#include "base/log.h"
#include "mem/packet.h"
#include "port.h"
#include "sched/control.h"

void port_log_queues(const struct port *port)
{
    if (port->state != PORT_CLOSED && port->driver->log_queues)
        port->driver->log_queues(port);
}

int spw_port_log_queues(unsigned id)
{
    PORT_LOCK_OR_RETURN(id);
    const struct port *port = port_get_open(id);

    if (!port)
        return -ENODEV;
    port_log_queues(port);
    return 0;
}

/* A port with no device fails for a reason that its one line tells in full. */
void port_log_circumstances(const struct port *port)
{
    if (port->state == PORT_CLOSED || !port->driver->has_history)
        return;
    history_log();
    port_log_queues(port);
}

void port_report_fault(struct port *port)
{
    history_add("port %u: %s", port->id, spw_error());
    if (now_ns() < port->quiet_until_ns)
        return;
    port->quiet_until_ns = now_ns() + NS_PER_SECOND;
    log_warning("port %u: %s", port->id, spw_error());
    port_log_circumstances(port);
}

void port_fail(struct port *port)
{
    if (port_is_recovering(port) || atomic_exchange(&port->failed, true))
        return;
    /* Once the app is stopping, spw_wait() tells it of the first. */
    if (!spw_stopping() || *port->failure)
        log_error("port %u failed: %s", port->id, spw_error());
    pthread_mutex_lock(&port->view);
    if (!*port->failure)
        snprintf(port->failure, sizeof(port->failure), "port %u failed: %s", port->id, spw_error());
    pthread_mutex_unlock(&port->view);
    history_add("port %u failed", port->id);
    port_log_circumstances(port);
    KEEPING_ERROR(port_tell_link(port));
}

void port_lose_device(struct port *port)
{
    port->condition = DEVICE_LOST;
    if (!atomic_load(&port->failed)) {
        port_fail(port);
        return;
    }
    const size_t used = strlen(port->failure);

    pthread_mutex_lock(&port->view);
    snprintf(port->failure + used, sizeof(port->failure) - used, ". Then %s", spw_error());
    pthread_mutex_unlock(&port->view);
    log_error("port %u failed again: %s", port->id, spw_error());
    port_log_circumstances(port);
}

/* The note is one word, so that it needs no lock: a set top bit, the limit, and what was found. */
void port_count_invalid(struct port *port, const struct spw_packet *packet,
                        enum invalid_cause cause, uint32_t found, uint32_t limit)
{
    _Atomic uint64_t *first = &port->first_invalid[cause];

    if (!atomic_load_explicit(first, memory_order_relaxed))
        atomic_compare_exchange_strong(first, &(uint64_t){0},
                                       UINT64_C(1) << 63 | (uint64_t)limit << 32 | found);
    port_note_drops(port, SPW_DROP_TX_INVALID, (struct spw_packet *const *)&packet, 1);
}

void port_count_unsendable(struct port *port, const struct spw_packet *packet, uint32_t max_len)
{
    const uint32_t len = spw_packet_total_len(packet);

    if (len < ETH_HEADER_LEN)
        port_count_invalid(port, packet, INVALID_SHORT, len, ETH_HEADER_LEN);
    else
        port_count_invalid(port, packet, INVALID_LONG, len, max_len);
}

static void describe_invalid(enum invalid_cause cause, uint32_t found, uint32_t limit)
{
    switch (cause) {
    case INVALID_SHORT:
        error_set("it has %u bytes, and an Ethernet header has %u; send whole frames", found,
                  limit);
        break;
    case INVALID_LONG:
        error_set("it has %u bytes, and the MTU allows %u; raise the MTU, or send shorter frames",
                  found, limit);
        break;
    case INVALID_NO_TUNNEL:
        error_set("it asks for inner offloads, but is in no VXLAN, GENEVE, GTP-U, GRE or IP "
                  "tunnel; call spw_packet_offload_inner() only for those, on their usual ports");
        break;
    case INVALID_SEGMENTS:
        error_set("it has %u segments, and the port takes %u; chain fewer", found, limit);
        break;
    case INVALID_FOR_RING:
        error_set("it has %u bytes, more than the whole ring holds; give the ring more or larger "
                  "buffers",
                  found);
        break;
    case INVALID_TSO_PROTOCOL:
        error_set("it asks for TSO, but is not TCP; ask for TSO only on unfragmented TCP packets");
        break;
    case INVALID_TSO_MSS:
        error_set("its MSS is %u, and the MTU allows from 1 to %u; choose such an MSS, or raise "
                  "the MTU",
                  found, limit);
        break;
    case INVALID_TSO_LONG:
        error_set("it has %u bytes, and TSO takes %u; send shorter packets", found, limit);
        break;
    default:
        error_set("its headers have %u bytes, and TSO takes %u; cut such packets in the app", found,
                  limit);
    }
}

void port_log_invalid(struct port *port)
{
    for (enum invalid_cause cause = 0; cause < INVALID_CAUSES; cause++) {
        const uint64_t first = atomic_load(&port->first_invalid[cause]);

        if (!first || port->invalid_logged >> cause & 1)
            continue;
        port->invalid_logged |= 1U << cause;
        KEEPING_ERROR({
            describe_invalid(cause, (uint32_t)first, first >> 32 & INT32_MAX);
            log_warning("port %u dropped a packet as tx_invalid: %s. More like it are only counted",
                        port->id, spw_error());
        });
    }
}
