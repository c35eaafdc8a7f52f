/* SPDX-License-Identifier: BSD-3-Clause */
/* A change in place that is under way. Between change.c, which has its steps, and renewal.c. */
#ifndef CORE_PORT_CHANGE_H
#define CORE_PORT_CHANGE_H

#include "port.h"
#include "rings.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument makes a declaration. */
#define FOR_EACH_DIRECTION(direction) \
    for (enum direction_of_queue direction = QUEUE_RX; direction < QUEUE_DIRECTIONS; direction++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct change {
    struct port *port;
    uint64_t opening;
    bool sets_rss, is_undoing;
    unsigned wait_ms;   /* for rings to empty */
    struct spw_rss rss; /* the port's, unless somebody else has set it meanwhile */
    struct queue_use *fresh[QUEUE_DIRECTIONS][PORT_MAX_QUEUES];
};

static inline uint32_t queues_in(const struct spw_port_config *config,
                                 enum direction_of_queue direction)
{
    return direction == QUEUE_RX ? config->rx_queues : config->tx_queues;
}

static inline void set_queues(struct spw_port_config *config, enum direction_of_queue direction,
                              uint32_t count)
{
    __atomic_store_n(direction == QUEUE_RX ? &config->rx_queues : &config->tx_queues, count,
                     __ATOMIC_RELEASE);
}

/* Takes the port's lock, unless the port has stopped or failed since the change began. */
int change_resume(const struct change *change, struct lock **held);

#define RESUME_OR_RETURN(change)                             \
    struct lock *held_ HELD_TO_END = NULL;                   \
    const int interruption_ = change_resume(change, &held_); \
    if (interruption_)                                       \
    return interruption_

/* With no lock: gives the queues of `next` their rings, and retires the old ones. It removes none.
 */
int change_renew_rings(struct change *change, struct spw_port_config next);

/* With no lock: waits until frames follow the last command. */
int change_await_late_frames(const struct change *change);

/* Under the port's lock. `is_last` is as in struct ring_driver. */
void change_destroy_ring(struct port *port, enum direction_of_queue direction, void *ring,
                         bool is_last);

#endif
