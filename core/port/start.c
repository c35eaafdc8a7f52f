/* SPDX-License-Identifier: BSD-3-Clause */
/* Letting traffic in, and stopping it. */
#include <spinwire/runtime.h>

#include "base/history.h"
#include "base/log.h"
#include "offload.h"
#include "port.h"
#include "steer.h"

/* A link's event may be lost on a card that is only just up, so it is also asked now and then. */
#define LINK_POLL_NS (200 * NS_PER_MS)

static int apply_link(struct port *port)
{
    if (port->driver->set_link)
        return port->driver->set_link(port, !port->link_disabled);
    port_set_link_state(port, !port->link_disabled, 0);
    return 0;
}

/* A link that came up before the port was listening raised no event, so it must be asked for. */
static int apply_and_poll_link(struct port *port)
{
    int err = apply_link(port);

    return err || port->link_disabled || !port->driver->poll_link ? err
                                                                  : port->driver->poll_link(port);
}

static int let_traffic_in(struct port *port)
{
    int err = port->driver->start ? port->driver->start(port) : 0;

    if (err)
        return err;
    port->state = PORT_STARTED;
    history_add("port %u started", port->id);
    port_wake(port);
    return 0;
}

int spw_port_start(unsigned id)
{
    PORT_LOCK_OR_RETURN(id);
    struct port *port = port_get_open(id);

    if (!port)
        return -ENODEV;
    if (!port_is_running(port))
        return fail(EINVAL, "port %u has stopped; close it and open it again", id);
    if (port->state == PORT_STARTED || !port_has_queues(port))
        return 0;
    int err = apply_and_poll_link(port);
    return err ? err : let_traffic_in(port);
}

/* Does nothing to a port that is not waiting to start. */
static int take_step(struct port *port, int (*step)(struct port *port))
{
    if (port->state != PORT_OPEN)
        return 0;
    lock_take(&port->lock);
    const int err = port->state == PORT_OPEN && !port->is_stopping ? step(port) : 0;

    lock_release(&port->lock);
    return err;
}

static int raise_link(struct port *port)
{
    return port_has_queues(port) ? apply_link(port) : 0;
}

/* Returns 1 if the link is yet to come. */
static int ask_for_link(struct port *port)
{
    if (port->failed)
        return fail(EIO, "%s", port->failure);
    if (!port->driver->poll_link || port->link_disabled || spw_stopping())
        return 0;
    const int err = port->driver->poll_link(port);

    return err ? err : !port->link_up;
}

/* A link takes seconds to train, and until then whatever is forwarded to it would be lost. */
static int wait_for_link(struct port *port, uint64_t deadline_ns)
{
    int result;

    while ((result = take_step(port, ask_for_link)) > 0) {
        if (now_ns() >= deadline_ns) {
            port->link_is_overdue = true;
            log_warning("port %u (%s) has no link yet; check %s", port->id, port->name,
                        port->driver->has_cable ? "its cable and the far end" : "its peer");
            return 0;
        }
        WAIT_UNTIL(&any_change, port->link_up || port->failed || spw_stopping(),
                   min_u64(deadline_ns, now_ns() + LINK_POLL_NS));
    }
    return result;
}

int ports_start(uint64_t link_wait_ns)
{
    const uint64_t deadline_ns = now_ns() + link_wait_ns;
    int err = 0;

    for (unsigned id = 0; !err && id < spw_port_count(); id++)
        err = take_step(port_get(id), raise_link);
    for (unsigned id = 0; !err && id < spw_port_count(); id++)
        err = wait_for_link(port_get(id), deadline_ns);
    for (unsigned id = 0; !err && id < spw_port_count(); id++)
        err = take_step(port_get(id), let_traffic_in);
    return err;
}

/* Takes the port from its workers, and gives those that may not know yet. */
static void begin_stop(struct port *port, cpu_set_t *users)
{
    CPU_ZERO(users);
    if (port->state == PORT_CLOSED || port->state == PORT_STOPPED)
        return;
    if (!port->is_stopping)
        history_add("port %u is stopping", port->id);
    port->is_stopping = true;
    port_dismiss_owner(port);
    *users = port->servers;
    queues_close(port, users);
}

static void finish_stop(struct port *port)
{
    if (!port->is_stopping || port->state == PORT_CLOSED || port->state == PORT_STOPPED)
        return;
    CPU_ZERO(&port->servers);
    offloads_finish(port);
    steerer_drop_backlogs(port, 0);
    if (port->driver->stop)
        port->driver->stop(port);
    port->state = PORT_STOPPED;
    port_log_invalid(port);
    port_wake(port);
}

/* The port's lock is free while its workers are waited for, so one that is stuck holds up nothing
 * else. */
int port_stop(struct port *port)
{
    cpu_set_t users;
    int err = 0;

    lock_take(&port->lock);
    begin_stop(port, &users);
    lock_release(&port->lock);
    for (unsigned i = 0; !err && i < spw_worker_count(); i++)
        if (CPU_ISSET(i, &users))
            err = worker_call(worker_get(i), worker_pass, NULL, __func__);
    if (err)
        return err;
    lock_take(&port->lock);
    finish_stop(port);
    lock_release(&port->lock);
    return 0;
}

int ports_stop(void)
{
    int err = 0;

    for (unsigned id = 0; id < spw_port_count(); id++)
        err = port_stop(port_get(id)) ? -EIO : err;
    for (unsigned id = 0; !err && id < spw_port_count(); id++) {
        struct port *port = port_get(id);

        pthread_mutex_lock(&port->view);
        if (*port->failure)
            err = fail(EIO, "%s", port->failure);
        pthread_mutex_unlock(&port->view);
    }
    return err;
}

int port_set_link(struct port *port, bool up)
{
    if (!port->driver->set_link)
        return fail(ENOTSUP, "port %u is a %s port, whose link cannot be set; close it instead",
                    port->id, port->driver->name);
    port->link_disabled = !up;
    port_wake(port);
    return apply_and_poll_link(port);
}

int spw_port_set_link(unsigned id, bool up)
{
    PORT_LOCK_OR_RETURN(id);
    struct port *port = port_get_open(id);

    return port ? port_set_link(port, up) : -ENODEV;
}
