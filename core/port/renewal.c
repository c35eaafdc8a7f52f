/* SPDX-License-Identifier: BSD-3-Clause */
/* The step of a change that makes new rings, puts them in, and retires the old ones with their
 * pools. */
#include "change.h"

#include "mem/pool.h"
#include "offload.h"
#include "sched/control.h"

/* How long after a command a frame may still go where it would have gone before. */
#define LATE_NS (10 * NS_PER_MS)

int change_resume(const struct change *change, struct lock **held)
{
    struct port *port = change->port;

    lock_take(*held = &port->lock);
    if (port_is_recovering(port))
        return port_check_device(port);
    if (port_is_running(port) && !port->failed && port->handles.openings == change->opening)
        return 0;
    return fail(EIO, "port %u stopped or failed during the change; try again once it runs",
                port->id);
}

static bool needs_ring(const struct spw_port_config *now, const struct spw_port_config *next,
                       enum direction_of_queue direction, uint32_t index)
{
    if (index >= queues_in(now, direction) || now->mtu != next->mtu)
        return true;
    if (direction == QUEUE_TX)
        return now->tx_descriptors != next->tx_descriptors;
    /* More queues may mean another pool. */
    return now->rx_descriptors != next->rx_descriptors || now->rx_queues != next->rx_queues ||
           now->pool != next->pool;
}

static int plan(struct port *port, const struct spw_port_config *next, struct spw_pool **extra,
                size_t sizes[QUEUE_DIRECTIONS])
{
    pthread_mutex_lock(&port->view);
    __atomic_store_n(&port->config.mtu, next->mtu, __ATOMIC_RELAXED);
    __atomic_store_n(&port->config.rx_descriptors, next->rx_descriptors, __ATOMIC_RELAXED);
    port->config.tx_descriptors = next->tx_descriptors;
    __atomic_store_n(&port->config.pool, next->pool, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&port->view);
    return port->driver->rings->plan(port, next, extra, sizes);
}

static int make_ring(struct change *change, enum direction_of_queue direction, uint32_t index,
                     size_t size)
{
    struct port *port = change->port;
    const struct ring_driver *driver = port->driver->rings;
    const void *old =
        index < port_queue_count(port, direction) ? port->handles.all[direction][index] : NULL;
    void *ring = queue_take_spare(port, direction, index, size);

    if (!ring)
        return fail_no_memory();
    const int err = direction == QUEUE_RX ? driver->make_rxq(port, ring, old)
                                          : driver->make_txq(port, ring, old);
    if (err)
        queue_put_spare(port, ring);
    else
        change->fresh[direction][index] = ring;
    return err;
}

void change_destroy_ring(struct port *port, enum direction_of_queue direction, void *ring,
                         bool is_last)
{
    const struct ring_driver *driver = port->driver->rings;

    if (direction == QUEUE_RX && driver->destroy_rxq)
        driver->destroy_rxq(port, ring, is_last);
    if (direction == QUEUE_TX)
        offload_give_up(ring, SPW_DROP_TX_STOPPED);
    if (direction == QUEUE_TX && driver->destroy_txq)
        driver->destroy_txq(port, ring);
}

static void discard_fresh(struct change *change)
{
    FOR_EACH_DIRECTION(direction)
    {
        for (uint32_t i = 0; i < PORT_MAX_QUEUES; i++) {
            struct queue_use *ring = change->fresh[direction][i];

            if (ring) {
                change_destroy_ring(change->port, direction, ring, false);
                queue_put_spare(change->port, ring);
            }
        }
    }
}

static void switch_rings(struct change *change, enum direction_of_queue direction)
{
    for (uint32_t i = 0; i < port_queue_count(change->port, direction); i++) {
        if (change->fresh[direction][i])
            rings_switch(change->port, direction, change->fresh[direction][i]);
        change->fresh[direction][i] = NULL;
    }
}

/* If the device refuses, the rings change places again, as the fresh ones may hold frames by now.
 */
static int switch_receiving(struct change *change)
{
    struct port *port = change->port;
    int (*steer)(struct port *) = port->driver->rings->steer;
    const bool has_fresh = change->fresh[QUEUE_RX][0];

    switch_rings(change, QUEUE_RX);
    const int err = has_fresh && steer ? steer(port) : 0;

    for (uint32_t i = 0; err && i < port->config.rx_queues; i++)
        rings_switch(port, QUEUE_RX, port->handles.turnovers[QUEUE_RX][i].old);
    if (err)
        KEEPING_ERROR(if (steer(port)) port_fail(port));
    return err;
}

static void add_queues(struct change *change, const struct spw_port_config *next)
{
    struct port *port = change->port;

    FOR_EACH_DIRECTION(direction)
    {
        const uint32_t first = port_queue_count(port, direction), end = queues_in(next, direction);

        pthread_mutex_lock(&port->view);
        for (uint32_t i = first; i < end; i++) {
            port->handles.turnovers[direction][i].is_off = false;
            queue_add(port, direction, change->fresh[direction][i]);
        }
        set_queues(&port->config, direction, end);
        queues_choose_bursts(port);
        pthread_mutex_unlock(&port->view);
    }
}

/* *extra becomes the driver's pool that is left over, as in its plan(). */
static int put_in_rings(struct change *change, const struct spw_port_config *next,
                        struct spw_pool **extra)
{
    RESUME_OR_RETURN(change);
    struct port *port = change->port;
    const struct spw_port_config now = port->config;
    size_t sizes[QUEUE_DIRECTIONS];
    int err = plan(port, next, extra, sizes);

    memset(change->fresh, 0, sizeof(change->fresh));
    FOR_EACH_DIRECTION(direction)
    {
        for (uint32_t i = 0; !err && i < queues_in(next, direction); i++)
            if (needs_ring(&now, next, direction, i))
                err = make_ring(change, direction, i, sizes[direction]);
    }
    if (err || (err = switch_receiving(change))) {
        KEEPING_ERROR(discard_fresh(change); plan(port, &now, extra, sizes));
        return err;
    }
    switch_rings(change, QUEUE_TX);
    add_queues(change, next);
    if (now.mtu == next->mtu || !port->driver->rings->set_mtu)
        return 0;
    return port->driver->rings->set_mtu(port);
}

/* Asking the device for its counts also makes sure that it has got that far. */
int change_await_late_frames(const struct change *change)
{
    nap(LATE_NS);
    RESUME_OR_RETURN(change);
    port_refresh_counts(change->port);
    return 0;
}

static int retire_old_rings(const struct change *change)
{
    struct port *port = change->port;

    change_await_late_frames(change); /* if it fails, so will the resuming below */
    const int err = rings_await_old(port, change->wait_ms);

    if (err)
        return err;
    RESUME_OR_RETURN(change);
    FOR_EACH_DIRECTION(direction)
    {
        for (uint32_t i = 0; i < port_queue_count(port, direction); i++) {
            struct queue_use *old = port->handles.turnovers[direction][i].old;

            if (!old)
                continue;
            change_destroy_ring(port, direction, old, false);
            pthread_mutex_lock(&port->view);
            port_keep_ring_counts(port, direction, old);
            port->handles.turnovers[direction][i].old = NULL;
            queues_choose_bursts(port);
            pthread_mutex_unlock(&port->view);
            queue_put_spare(port, old);
        }
    }
    return 0;
}

/* The pool of the opening stays, as the app may have it from spw_port_info(). */
static struct spw_pool *pool_left_over(struct port *port, struct spw_pool *before,
                                       struct spw_pool *made)
{
    if (made == before)
        return NULL;
    if (port->config.pool != made)
        return made;
    if (port->first_pool)
        return before;
    pthread_mutex_lock(&port->view);
    port->first_pool = before;
    pthread_mutex_unlock(&port->view);
    return NULL;
}

/* Gives the pools that nothing will need once the old rings have gone. */
static int begin_with_rings(struct change *change, struct spw_port_config *next,
                            struct spw_pool *left_over[2])
{
    SETUP_LOCK_OR_RETURN();
    struct port *port = change->port;
    const struct ring_driver *driver = port->driver->rings;
    struct spw_pool *before = next->pool = port->config.pool;

    if (port->state == PORT_CLOSED || port->handles.openings != change->opening)
        return fail(EIO, "port %u was closed during the change; open it first", port->id);
    int err = port_provide_pool(port, next);

    if (!err && driver->reserve)
        err = driver->reserve(port, next, &left_over[1]);
    if (!err)
        err = put_in_rings(change, next, &left_over[1]);
    left_over[0] = pool_left_over(port, before, next->pool);
    return err;
}

int change_renew_rings(struct change *change, struct spw_port_config next)
{
    struct spw_pool *left_over[2] = {0};
    int err = begin_with_rings(change, &next, left_over);

    if (err)
        KEEPING_ERROR(retire_old_rings(change));
    else
        err = retire_old_rings(change);
    lock_take(&setup_lock);
    for (size_t i = 0; i < ARRAY_SIZE(left_over); i++)
        if (left_over[i])
            KEEPING_ERROR(pool_orphan(left_over[i]));
    lock_release(&setup_lock);
    return err;
}
