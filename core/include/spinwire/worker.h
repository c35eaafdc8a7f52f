/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Workers: one pinned thread for each lcore, numbered from 0 (the main lcore, then rising ids).
 * Each turn a worker calls its pollers, then sees to the devices that it owns. One with no poller,
 * loop, timer or device is parked, and uses no CPU. After the lcores come the places for threads of
 * the app's own, if spw_config asks for any.
 */
#ifndef SPINWIRE_WORKER_H
#define SPINWIRE_WORKER_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_MAX_POLLERS 128 /* on one worker */
#define SPW_NO_LCORE 0xffffffff

/* Does a bounded piece of work without blocking, and returns how much: 0 means idle. */
typedef unsigned spw_poller_fn(void *arg);

/* Any thread. */
unsigned spw_worker_count(void);

/* The calling worker's number, or -1 on any other thread. */
int spw_worker_self(void);

/*
 * Add or remove a poller, before the start or under traffic. A poller is known by fn and arg
 * together. Once spw_poller_remove() returns, the worker will not call it again.
 * That worker itself, or any thread that is not a worker.
 */
int spw_poller_add(unsigned worker, spw_poller_fn *fn, void *arg);
int spw_poller_remove(unsigned worker, spw_poller_fn *fn, void *arg);

/*
 * Has another worker call a poller, and so use its queues, from the end of the first one's turn.
 * The two never run it at once, and there is no pause in between. Not workers.
 */
int spw_poller_move(unsigned from, unsigned to, spw_poller_fn *fn, void *arg);

/*
 * Gives a worker the app's own loop in place of pollers. Before spw_start().
 *     static void loop(void *arg) { while (spw_service(forward(arg))) {} }
 * If the loop returns early, the worker goes on serving its devices until the stop.
 */
int spw_worker_set_loop(unsigned worker, void (*loop)(void *arg), void *arg);

/*
 * Ends a turn of the app's own loop, in which it did `work` (0: idle). Returns false when the loop
 * should return. It may first go on for a short while, as to receive what is on its way: the ports
 * run until every loop has returned. Workers with their own loop, and registered threads.
 */
SPW_HOT_ bool spw_service(unsigned work);

/*
 * Makes the calling thread a worker, in a free one of spw_config's own_workers places, and returns
 * its number. It then calls spw_service() after each turn, and must not block. Spinwire does not
 * pin it.
 *     spw_worker_register(); while (spw_service(forward(arg))) {} spw_worker_leave();
 * Leaving stops its timers, and other threads may then use its queues. It must leave before it
 * ends, and spw_wait() and spw_cleanup() wait until it has.
 */
int spw_worker_register(void);
int spw_worker_leave(void);

/*
 * For a thread whose loop is another framework's, and which may block, stop polling or end without
 * notice. It is a worker from the first call to the second, and nothing waits for it in between.
 *     spw_turn_begin(); n = spw_rx_burst(queue, packets, 32); spw_turn_end(n);
 * Its first turn takes one of own_workers' places, until the thread ends. If there is none, its
 * bursts only cost more. It is no RCU reader but by spw_rcu_enter(). Turns do not nest, and on any
 * other worker both calls do nothing.
 */
SPW_HOT_ void spw_turn_begin(void);
SPW_HOT_ void spw_turn_end(unsigned work);

/*
 * Under --idle sleep, a worker wakes for its receive queues and timers, and otherwise after 100 ms.
 * Call this after giving it other work, as in a ring. It is cheap unless the worker sleeps. Any
 * thread.
 */
void spw_worker_wake(unsigned worker);

struct spw_worker_stats {
    size_t size;
    uint32_t lcore;       /* SPW_NO_LCORE for a thread of the app's own */
    uint32_t cpu;         /* the lowest, if it may run on several */
    uint64_t busy_cycles; /* in turns that did work */
    uint64_t idle_cycles; /* asleep and parked too */
    uint64_t sleeps;
    uint64_t wakeups; /* sleeps that ended before their time */
};

/* Any thread. */
int spw_worker_stats(unsigned worker, struct spw_worker_stats *stats);

/* The processor's constant-rate counter, and its rate once spw_init() has run. Any thread. */
uint64_t spw_cycles(void);
uint64_t spw_cycles_per_second(void);

SPW_END_DECLS
#endif
