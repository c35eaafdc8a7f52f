/* SPDX-License-Identifier: BSD-3-Clause */
#include "rings.h"

#include <spinwire/change.h>
#include <spinwire/runtime.h>

#include "base/manual.h"
#include "offload.h"
#include "port.h"
#include "sched/control.h"
#include "steer.h"

/* Looks are counted and not timed, so that a worker that was held up still gets its turns. */
#define LOOK_NS NS_PER_MS

static bool rx_is_empty(const struct spw_rxq *ring)
{
    const struct driver *driver = ring->port->driver;

    return !driver->rx_fill || !driver->rx_fill(ring);
}

static bool tx_is_empty(struct spw_txq *ring)
{
    return !txq_reclaim(ring);
}

/*
 * The new ring is looked at first. The device fills them in order, so whatever came before a frame
 * in the new one is then sure to be seen in the old.
 */
unsigned rings_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    const struct turnover *turnover = &queue->port->handles.turnovers[QUEUE_RX][queue->use.index];
    struct spw_rxq *old = (struct spw_rxq *)turnover->draining;

    if (turnover->is_off)
        return 0;
    if (old && (rx_is_empty(queue) || !rx_is_empty(old)) && queue->port->driver->rx_fill)
        queue = old;
    return software_receive(queue, packets, n);
}

static void stop_draining(struct queue_use *use, enum direction_of_queue direction)
{
    struct port *port = queue_port(use);

    if (atomic_exchange(&port->handles.turnovers[direction][use->index].draining, NULL) &&
        direction == QUEUE_TX && port->driver->rings->release_txq)
        port->driver->rings->release_txq((struct spw_txq *)use);
}

unsigned rings_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    const struct turnover *turnover = &queue->port->handles.turnovers[QUEUE_TX][queue->use.index];
    struct spw_txq *old = (struct spw_txq *)turnover->draining;

    /* A burst that began just before the switch is still on the old ring. */
    if (old && old != queue && tx_is_empty(old))
        stop_draining(&queue->use, QUEUE_TX);
    if (turnover->is_off) {
        spw_drop(queue->port->id, SPW_DROP_TX_STOPPED, packets, n);
        return n;
    }
    if (offload_is_behind(queue) || (old && old->unfinished))
        return 0;
    return queue->transmit(queue, packets, n);
}

int rings_open(struct port *port)
{
    const struct ring_driver *driver = port->driver->rings;
    size_t sizes[QUEUE_DIRECTIONS];
    int err = driver->plan(port, &port->config, &(struct spw_pool *){NULL}, sizes);

    if (!err)
        err = port_alloc_queues(port, sizes[QUEUE_RX], sizes[QUEUE_TX]);
    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++)
        err = driver->make_rxq(port, port->rxqs[i], NULL);
    for (uint32_t i = 0; !err && i < port->config.tx_queues; i++)
        err = driver->make_txq(port, port->txqs[i], NULL);
    return err;
}

void rings_switch(struct port *port, enum direction_of_queue direction, struct queue_use *ring)
{
    struct turnover *turnover = &port->handles.turnovers[direction][ring->index];
    struct queue_use *old = port->handles.all[direction][ring->index];

    pthread_mutex_lock(&port->view);
    turnover->old = old;
    queue_list(port, direction, ring);
    queues_choose_bursts(port);
    pthread_mutex_unlock(&port->view);
    queue_hand_over(old, ring, direction, &turnover->draining);
}

void *rings_next(const struct port *port, enum direction_of_queue direction, uint32_t *at)
{
    while (*at < 2 * port_queue_count(port, direction)) {
        const uint32_t index = *at / 2;
        struct queue_use *ring = (*at)++ % 2 ? port->handles.all[direction][index]
                                             : port->handles.turnovers[direction][index].old;

        if (ring)
            return ring;
    }
    *at = UINT32_MAX;
    return NULL;
}

/* The frames of a receive queue that the app has stopped would never be taken. */
static bool is_empty(struct queue_use *ring, enum direction_of_queue direction)
{
    if (direction == QUEUE_TX)
        return tx_is_empty((struct spw_txq *)ring);
    return queue_port(ring)->handles.turnovers[QUEUE_RX][ring->index].is_off ||
           rx_is_empty((struct spw_rxq *)ring);
}

static bool is_all_taken(struct queue_use *ring, enum direction_of_queue direction)
{
    const struct port *port = queue_port(ring);

    return is_empty(ring, direction) &&
           (direction == QUEUE_TX || port->handles.turnovers[QUEUE_RX][ring->index].is_off ||
            !steer_backlog(port, ring->index, ring->index + 1U));
}

static bool end_if_drained(struct queue_use *use, enum direction_of_queue direction)
{
    struct queue_use *old = queue_port(use)->handles.turnovers[direction][use->index].draining;

    if (old && !is_empty(old, direction))
        return false;
    stop_draining(use, direction);
    return true;
}

static bool end_anyway(struct queue_use *use, enum direction_of_queue direction)
{
    stop_draining(use, direction);
    return true;
}

static bool is_worth_waiting(const struct port *port)
{
    return port->state != PORT_CLOSED && port->state != PORT_STOPPED && !port->failed &&
           !port_is_recovering(port) && !spw_stopping() && !is_manual();
}

/* Returns 1 once `look` has said yes, or else 0 or an error. Each nap uses up one of *looks. */
static int keep_looking(struct port *port, enum direction_of_queue direction, uint32_t index,
                        queue_look_fn *look, unsigned *looks)
{
    int result;

    while (!(result = queue_look(port->handles.all[direction][index], direction, look)) &&
           is_worth_waiting(port) && *looks) {
        nap(LOOK_NS);
        --*looks;
    }
    return result;
}

static int await_old(struct port *port, enum direction_of_queue direction, uint32_t index,
                     unsigned *looks)
{
    struct turnover *turnover = &port->handles.turnovers[direction][index];
    struct queue_use *old = turnover->draining;
    int result = old ? queue_await_user(old) : 0;

    if (!old || result || (result = keep_looking(port, direction, index, end_if_drained, looks)))
        return result < 0 ? result : 0;
    if ((result = queue_look(port->handles.all[direction][index], direction, end_anyway)))
        return result < 0 ? result : 0;
    turnover->draining = NULL;
    return 0;
}

int rings_await_old(struct port *port, unsigned wait_ms)
{
    unsigned looks = wait_ms;
    int err = 0;

    for (uint32_t i = 0; !err && i < PORT_MAX_QUEUES; i++)
        err = await_old(port, QUEUE_TX, i, &looks);
    for (uint32_t i = 0; !err && i < PORT_MAX_QUEUES; i++)
        err = await_old(port, QUEUE_RX, i, &looks);
    /* A burst may have ended the draining itself, and still be on its way out of the old ring. */
    for (enum direction_of_queue direction = QUEUE_RX; direction < QUEUE_DIRECTIONS; direction++)
        for (uint32_t i = 0; !err && i < PORT_MAX_QUEUES && port->handles.all[direction][i]; i++)
            err = queue_await_user(port->handles.all[direction][i]);
    return err;
}

int rings_await_empty(struct port *port, enum direction_of_queue direction, uint32_t first,
                      uint32_t end, unsigned wait_ms)
{
    unsigned looks = wait_ms;
    int result = 0;

    for (uint32_t i = first; result >= 0 && i < end; i++)
        result = keep_looking(port, direction, i, is_all_taken, &looks);
    return result < 0 ? result : 0;
}

static int enable(struct queue_use *use, enum direction_of_queue direction, bool on)
{
    struct port *port = queue_port(use);

    if (!port)
        return fail(ENODEV, "that queue's port has been detached; take a queue of another");
    pthread_mutex_lock(&port->view);
    const bool exists = port->state != PORT_CLOSED && queue_port(use) &&
                        use->index < port_queue_count(port, direction);

    if (exists) {
        port->handles.turnovers[direction][use->index].is_off = !on;
        queues_choose_bursts(port);
        use = port->handles.all[direction][use->index];
    }
    pthread_mutex_unlock(&port->view);
    if (!exists)
        return fail(ENODEV, "port %u no longer has that queue; open the port with it first",
                    port->id);
    return queue_await_user(use);
}

int spw_rxq_enable(struct spw_rxq *queue, bool on)
{
    MAY_BLOCK_OR_RETURN();
    return enable(&queue->use, QUEUE_RX, on);
}

int spw_txq_enable(struct spw_txq *queue, bool on)
{
    MAY_BLOCK_OR_RETURN();
    return enable(&queue->use, QUEUE_TX, on);
}
