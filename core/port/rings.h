/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Giving a queue a new ring while it is in use. The new one takes the old one's place at once, and
 * the queue's user then serves both, the old one first, until that is empty.
 */
#ifndef CORE_PORT_RINGS_H
#define CORE_PORT_RINGS_H

#include "queue.h"

/* What a driver whose ports can change gives the core. Under the port's lock, except as marked. */
struct ring_driver {
    /*
     * Optional, under the set-up lock alone: makes any pool of its own that rings of `next` need.
     * plan() takes that from *pool, and leaves there the one that it replaces.
     */
    int (*reserve)(struct port *port, const struct spw_port_config *next, struct spw_pool **pool);
    /* port->config is `next` but for the numbers of queues. Gives the size of each kind of queue.
     */
    int (*plan)(struct port *port, const struct spw_port_config *next, struct spw_pool **pool,
                size_t sizes[QUEUE_DIRECTIONS]);
    /* `old` is NULL for a queue that is added. A ring that fails leaves nothing behind. */
    int (*make_rxq)(struct port *port, struct spw_rxq *ring, const struct spw_rxq *old);
    int (*make_txq)(struct port *port, struct spw_txq *ring, const struct spw_txq *old);

    /* The rest are optional. The first leads frames to the rings that are now in port->rxqs. */
    int (*steer)(struct port *port);
    int (*set_mtu)(struct port *port);
    /* With the queue held, and no lock: a ring that replaces another sends nothing until this. */
    void (*release_txq)(struct spw_txq *ring);
    /* What is still in the ring is dropped by name. `is_last` says that its queue goes with it. */
    void (*destroy_rxq)(struct port *port, struct spw_rxq *ring, bool is_last);
    void (*destroy_txq)(struct port *port, struct spw_txq *ring);
};

/* For the open() of a driver that needs no more than this: plans, and makes every ring. */
int rings_open(struct port *port);

/* The bursts of a queue that has two rings, or that the app has stopped. They serve any queue. */
rx_burst_fn rings_receive;
tx_burst_fn rings_transmit;

/* Under the port's lock: puts `ring` in its queue's place. What was there becomes its old ring. */
void rings_switch(struct port *port, enum direction_of_queue direction, struct queue_use *ring);

/*
 * With no lock. The first waits until the old rings are empty, or have had their time, and no
 * worker uses them. The second waits likewise for the queues from `first` up to `end`.
 */
int rings_await_old(struct port *port, unsigned wait_ms);
int rings_await_empty(struct port *port, enum direction_of_queue direction, uint32_t first,
                      uint32_t end, unsigned wait_ms);

/* Under the port's lock: every ring in turn, old ones too, and then NULL. *at starts at 0. */
void *rings_next(const struct port *port, enum direction_of_queue direction, uint32_t *at);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments make a declaration. */
#define FOR_EACH_RING(type, ring, port, direction)         \
    for (uint32_t ring##_at = 0; ring##_at != UINT32_MAX;) \
        for (type * ring; (ring = rings_next(port, direction, &ring##_at));)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
