/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rules and RSS in software, for a port whose device has neither.
 *
 * A port with one source, such as a capture, has its frames moved to the queues that they are for,
 * by way of a backlog for each. On any other port a frame stays on the queue that it came by, and
 * the backlogs hold only the copies that rules make.
 */
#ifndef CORE_PORT_STEER_H
#define CORE_PORT_STEER_H

#include <spinwire/ring.h>
#include <spinwire/rss.h>

#include "match/matcher.h"
#include "software.h"

struct published_rss {
    struct spw_rss settings;
    struct spw_rcu_head rcu;
};

/* It changes under the port's lock, and bursts read it under RCU. */
struct steerer {
    struct matcher ingress, egress;
    struct matcher sniffers; /* which only keeps the one below */
    _Atomic(struct match *) sniffer;
    _Atomic(struct published_rss *) rss;
    atomic_bool hashes;   /* frames that no rule sends anywhere */
    atomic_uint copiers;  /* rules that copy */
    atomic_bool is_asked; /* the app has added a rule, or set RSS */

    /* Once it has them, a port keeps its backlogs until it closes. */
    _Atomic(struct spw_ring *) backlogs[PORT_MAX_QUEUES];
    uint32_t first_descriptors; /* of the opening, which set their size */
    uint64_t unpolled_since_ns;

    _Alignas(CACHE_LINE) atomic_bool is_reading_source;
};

/* soft_rules.c, under the port's lock. A driver names the first two in its struct driver. */

extern const struct flow_driver soft_flows;
int soft_set_rss(struct port *port);

/* After the driver's open(). The rest do nothing to a port that has no steerer. */
int steerer_open(struct port *port);
void steerer_tend(struct port *port);

/* Drops what waits for the queues from `first` on, which nobody uses any more. */
void steerer_drop_backlogs(struct port *port, uint32_t first);

/* steer.c */

/*
 * The receive() of a driver with has_one_source. `read` takes the source's next frames; whichever
 * queue is polled calls it, one at a time, and none while a queue is full. Unless it `spreads`, all
 * are for queue 0. This counts the packets.
 */
unsigned steer_spread(struct spw_rxq *queue, struct spw_packet **packets, unsigned n,
                      rx_burst_fn *read, bool spreads);

/* For a source that has ended: whether every frame that it gave has left the backlogs. */
bool steer_is_drained(const struct port *port);

/* Any other driver's step in the software stage, and the copies that it has made. */
rx_rules_fn steer_in_place;
unsigned steer_take_backlog(const struct spw_rxq *queue, struct spw_packet **packets, unsigned n);

/* How many frames wait for the queues from `first` up to `end`. Any thread. */
uint32_t steer_backlog(const struct port *port, uint32_t first, uint32_t end);

/* How many make a queue full. */
uint32_t steer_backlog_limit(const struct port *port);

/* Puts a packet in a queue's backlog, or drops it by name. NULL is a copy that had no buffer. */
void steer_deliver(struct port *port, uint32_t queue, struct spw_packet *packet);

/* egress.c */
tx_burst_fn steer_transmit;

#endif
