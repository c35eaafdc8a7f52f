/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Queues, and who may use them. A queue is its last user's. Every burst checks that, so taking a
 * queue away is one store, and then a wait until its last user has finished the turn.
 */
#ifndef CORE_PORT_QUEUE_H
#define CORE_PORT_QUEUE_H

#include <spinwire/pool.h>
#include <spinwire/port.h>

#include "sched/worker.h"

struct port;

enum { PORT_MAX_QUEUES = 512 };
enum direction_of_queue { QUEUE_RX, QUEUE_TX, QUEUE_DIRECTIONS };

typedef unsigned rx_burst_fn(struct spw_rxq *queue, struct spw_packet **packets, unsigned n);
typedef unsigned tx_burst_fn(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n);

/* What both kinds of queue start with. It outlasts the port's closing, as the app's handle does. */
struct queue_use {
    _Atomic(struct worker *) worker; /* or a mark: for nobody, for paused or for closed */
    atomic_bool
        held; /* by whoever changes `worker`, or touches the queue outside a worker's burst */
    atomic_bool in_burst; /* in the checked build */
    uint16_t index;
    _Atomic uint32_t
        last_user; /* the index, plus one, of a worker that may not yet know of a pause */
};

/*
 * What a ring's driver has counted, but its app has not: frames that software cut from one packet,
 * tags, and packets that rules dropped. It is added before the driver counts, so the difference may
 * be too low for a moment; `shown` is the highest that it has been.
 */
struct surplus {
    counter_t packets, bytes;
    counter_t shown_packets, shown_bytes;
};

/* For the queue's user. The ordering pairs with ring_counts(). */
static inline void surplus_add(struct surplus *surplus, int64_t packets, int64_t bytes)
{
    counter_add(&surplus->bytes, (uint64_t)bytes);
    atomic_fetch_add(&surplus->packets, (uint64_t)packets);
}

struct queue_counts {
    uint64_t packets, bytes;
};

/* A ring's counts as its app sees them, which never fall. Any thread. */
struct queue_counts ring_counts(const struct queue_use *ring);

/* A driver's queue starts with one of these. It sets the fields that are marked; the core the rest.
 */
struct spw_rxq {
    struct queue_use use;
    _Atomic(rx_burst_fn *) burst; /* `receive`, or the way to it past a capture or software */
    struct port *port;
    counter_t packets; /* driver */
    counter_t bytes;   /* driver */
    struct spw_pool *pool;
    rx_burst_fn *receive; /* driver */
    /* driver, optional: how many of the pool's buffers the queue holds */
    uint32_t (*count_held)(const struct spw_rxq *queue, const struct spw_pool *pool);
    /*
     * driver, optional: before its worker sleeps. Returns a descriptor that is readable once there
     * is a packet to take, or -1 if it must be polled again soon.
     */
    int (*arm)(struct spw_rxq *queue);
    struct surplus surplus;
};

struct spw_txq {
    struct queue_use use;
    _Atomic(tx_burst_fn *) burst;
    struct port *port;
    counter_t packets;     /* driver: those that have been sent */
    counter_t bytes;       /* driver: of all that it took to send */
    tx_burst_fn *transmit; /* driver */
    /* driver, optional: frees what has been sent, each millisecond. Returns whether any is left */
    bool (*reclaim)(struct spw_txq *queue);
    uint32_t (*count_held)(const struct spw_txq *queue, const struct spw_pool *pool);
    _Atomic(struct spw_packet *) unfinished; /* see offload.h */
    struct surplus surplus;
    uint32_t frames_sent;              /* of that packet */
    counter_t tso_packets, tso_frames; /* driver and core: posted, and what they are cut into */
};

/* What makes a queue's bursts take the longer way. See rings.h. */
struct turnover {
    _Atomic(struct queue_use *) draining; /* the old ring, while the queue's user must serve it */
    struct queue_use *old;                /* the same, until it is destroyed; under the view */
    atomic_bool is_off;                   /* the app has stopped the queue */
};

/*
 * Every ring that a port's queues have had. The app may hold any of them as its handle, so none is
 * freed, and each leads to the one that its queue has now.
 */
struct handles {
    _Atomic(struct queue_use *) all[QUEUE_DIRECTIONS][PORT_MAX_QUEUES];
    struct turnover turnovers[QUEUE_DIRECTIONS][PORT_MAX_QUEUES];
    struct made_queue *made;
    size_t made_count;
    uint64_t openings; /* how often all were made afresh */
};

static inline struct port *queue_port(const struct queue_use *use)
{
    return ((const struct spw_rxq *)use)->port;
}

/* Under the port's lock. */

/* For a driver's open(): fills port->rxqs and port->txqs with zeroed queues of its own sizes. */
int port_alloc_queues(struct port *port, size_t rxq_size, size_t txq_size);

/* For a closed port. The app's handles then read as zeros, which a burst takes as closed. */
void queues_destroy(struct port *port);

/* Lets the app use the queues; takes them away for good, adding to `users` those to wait for. */
void queues_open(struct port *port);
void queues_close(struct port *port, cpu_set_t *users);

/*
 * For a driver: from now until it is resumed, the queue receives nothing and drops what it is given
 * to send. The second does that too, and returns whether the caller may now work on the queue. It
 * does not wait for a worker that is late, but has the port tended again soon.
 */
void queue_pause(struct queue_use *use);
bool queue_take(struct port *port, struct queue_use *use);
void queue_resume(struct queue_use *use);

/* For a change in place. The first gives a zeroed ring that is closed, or NULL. */
void *queue_take_spare(struct port *port, enum direction_of_queue direction, uint32_t index,
                       size_t size);
void queue_put_spare(struct port *port, const struct queue_use *ring);

/* Puts a ring in port->rxqs or port->txqs. Under the view too. */
void queue_list(struct port *port, enum direction_of_queue direction, struct queue_use *ring);

/* The first lists and opens a queue that was closed; the second leads bursts to a new ring. */
void queue_add(struct port *port, enum direction_of_queue direction, struct queue_use *ring);
void queue_hand_over(struct queue_use *old, struct queue_use *ring,
                     enum direction_of_queue direction, _Atomic(struct queue_use *) *draining);
void queue_close(struct queue_use *use);

/* With no lock. The first waits until any burst that has begun on the queue is over. */
int queue_await_user(struct queue_use *use);

/* Runs `look` between two of the queue's bursts, and gives its answer; 0 if it is not usable. */
typedef bool queue_look_fn(struct queue_use *use, enum direction_of_queue direction);
int queue_look(struct queue_use *use, enum direction_of_queue direction, queue_look_fn *look);

/* The worker that last used the queue; NULL if none has it. Any thread. */
struct worker *queue_worker(const struct queue_use *use);

/* Sends bursts straight to the driver, or past captures and software. Under the port's view. */
void queues_choose_bursts(struct port *port);

/* tx_buffer.c: sends all that the calling worker has put in transmit buffers. */
void tx_buffers_flush(void);

/* duties.c */

/*
 * On a worker, or in its stead: visits its queues. With NULL, visits those that no worker has, and
 * returns false if some were in a port's hands. Either function may be NULL.
 */
struct queue_visitor {
    void (*rx)(struct spw_rxq *queue, void *arg);
    void (*tx)(struct spw_txq *queue, void *arg);
    void *arg;
};
bool queues_visit(const struct worker *worker, const struct queue_visitor *visitor);

/* Frees what has been sent on queues that no worker has. Returns whether more is on its way. */
bool queues_reclaim_unowned(struct port *port);

/* Between queue.c and duties.c. */
extern struct worker queue_is_free, queue_is_paused, queue_is_closed;

/* Nobody holds a queue for longer than a burst takes. */
static inline void queue_hold(struct queue_use *use)
{
    while (atomic_exchange_explicit(&use->held, true, memory_order_acquire))
        sched_yield();
}

static inline void queue_let_go(struct queue_use *use)
{
    atomic_store_explicit(&use->held, false, memory_order_release);
}

void duties_add_queue(const struct worker *worker, struct queue_use *use,
                      enum direction_of_queue direction);

#endif
