/* SPDX-License-Identifier: BSD-3-Clause */
/* A port while its driver replaces a dead device with a fresh one. */
#include <stdio.h>

#include "base/history.h"
#include "base/log.h"
#include "offload.h"
#include "port.h"
#include "rings.h"
#include "rules.h"

void port_begin_recovery(struct port *port)
{
    port->condition = DEVICE_RECOVERING;
    port->died_ns = now_ns();
    snprintf(port->death, sizeof(port->death), "%s", spw_error());
    log_warning("port %u is being recovered: %s", port->id, port->death);
    history_add("port %u is being recovered", port->id);
    port_log_circumstances(port);
    if (port->link_up)
        KEEPING_ERROR(port_set_link_state(port, false, 0));
    else
        KEEPING_ERROR(port_tell_link(port));
}

bool port_recall_owner(struct port *port)
{
    port_dismiss_owner(port);
    for (unsigned i = 0; i < spw_worker_count(); i++)
        if (CPU_ISSET(i, &port->servers) && worker_try_call(worker_get(i), worker_pass, NULL))
            CPU_CLR(i, &port->servers);
    return !CPU_COUNT(&port->servers);
}

int port_forget_device(struct port *port, size_t rxq_size, size_t txq_size)
{
    FOR_EACH_RING(struct spw_txq, ring, port, QUEUE_TX)
    {
        offload_give_up(ring, SPW_DROP_TX_ERROR);
    }
    port_refresh_counts(port);
    flows_suspend(port);
    port_clock_reset(&port->clock);
    pthread_mutex_lock(&port->view);
    port_keep_stats(port);
    const int err = port_has_queues(port) ? port_alloc_queues(port, rxq_size, txq_size) : 0;

    pthread_mutex_unlock(&port->view);
    return err;
}

/* One that got another ring, or that a change was about to remove, is closed and not paused. */
static void resume(struct queue_use *use)
{
    if (use->worker == &queue_is_closed)
        use->worker = &queue_is_paused;
    queue_resume(use);
}

void port_end_recovery(struct port *port)
{
    pthread_mutex_lock(&port->view);
    queues_choose_bursts(port);
    pthread_mutex_unlock(&port->view);
    for (uint32_t i = 0; i < port->config.tx_queues; i++)
        resume(&port->txqs[i]->use);
    for (uint32_t i = 0; i < port->config.rx_queues; i++)
        resume(&port->rxqs[i]->use);
    port->syndrome = 0;
    port->recoveries++;
    port->condition = DEVICE_WELL;
    port_engage_owner(port);
    for (unsigned i = 0; i < spw_worker_count(); i++)
        spw_worker_wake(i);
    history_add("port %u has been recovered", port->id);
    log_notice("port %u (%s) has been recovered, %.2f s after the fault was noticed", port->id,
               port->name, (double)(now_ns() - port->died_ns) / NS_PER_SECOND);
    port_tell_link(port);
}

void port_give_up_recovery(struct port *port)
{
    error_set("%s. %s", port->death, spw_error());
    port_lose_device(port);
}

int port_check_device(const struct port *port)
{
    if (port_is_recovering(port))
        return fail(EAGAIN, "port %u is being recovered; try again once its link is back",
                    port->id);
    if (port->condition == DEVICE_LOST)
        return fail(EIO, "port %u has failed; close it, and open it again", port->id);
    return 0;
}
