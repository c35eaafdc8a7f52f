/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling the log and the app of a port's faults. */
#include <stdio.h>
#include <string.h>

#include "clock.h"
#include "history.h"
#include "log.h"
#include "port.h"

void port_log_queues(const struct port *port)
{
    if (port->state != PORT_CLOSED && port->driver->log_queues)
        port->driver->log_queues(port);
}

/* A port with no device fails for a reason that its one line tells in full. */
static void log_circumstances(const struct port *port)
{
    if (port->state == PORT_CLOSED || !port->driver->pci_vendor)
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
    log_circumstances(port);
}

void port_fail(struct port *port)
{
    if (atomic_exchange(&port->failed, true))
        return;
    /* Once the app is stopping, spw_wait() tells it of the first. */
    if (!spw_stopping() || *port->failure)
        log_error("port %u failed: %s", port->id, spw_error());
    if (!*port->failure)
        snprintf(port->failure, sizeof(port->failure), "port %u failed: %s", port->id, spw_error());
    history_add("port %u failed", port->id);
    log_circumstances(port);
    KEEPING_ERROR(port_tell_link(port));
}

void port_lose_device(struct port *port)
{
    if (!atomic_load(&port->failed)) {
        port_fail(port);
        return;
    }
    const size_t used = strlen(port->failure);

    snprintf(port->failure + used, sizeof(port->failure) - used, ". Then %s", spw_error());
    log_error("port %u failed again: %s", port->id, spw_error());
    log_circumstances(port);
}
