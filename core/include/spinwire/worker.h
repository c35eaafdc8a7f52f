/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Workers, which are the threads that handle packets, and the pollers that they call.
 *
 * Each lcore becomes one pinned worker. Worker 0 is the main lcore, and the others follow in the
 * order of their ids. If spw_config has `own_workers`, that many more numbers follow. These are
 * called places, and the app's own threads can take them to become workers.
 *
 * One pass of a worker's loop is called a turn. In it, the worker calls its pollers and then polls
 * the events of the devices that it owns. A worker with no poller, loop, timer or device uses no
 * CPU.
 */
#ifndef SPINWIRE_WORKER_H
#define SPINWIRE_WORKER_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_MAX_POLLERS 128 /**< The most pollers that one worker can have. */
/** The lcore of a worker that is one of the app's own threads. */
#define SPW_NO_LCORE 0xffffffff

/**
 * A poller, which does a bounded piece of work without blocking.
 * @param arg What was given to spw_poller_add().
 * @return How much work it did, such as a number of packets. 0 means that it was idle.
 * @threads Its worker calls it once in each turn.
 */
typedef unsigned spw_poller_fn(void *arg);

/**
 * Counts the workers.
 * @return The number of lcores, plus the places for the app's own threads.
 * @threads Any thread.
 */
unsigned spw_worker_count(void);

/**
 * Tells which worker is calling.
 * @return The worker's number, or -1 if the caller is not a worker.
 * @threads Any thread.
 */
int spw_worker_self(void);

/**
 * Has a worker call `fn(arg)` in each turn. It works before the start and under traffic.
 * @param worker The worker's number.
 * @param fn The poller.
 * @param arg It is passed to `fn`. The two together identify the poller.
 * @return 0, or a negative errno.
 * @retval -EINVAL There is no such worker, it runs the app's own loop, or `fn` is NULL.
 * @retval -ENOSPC The worker has SPW_MAX_POLLERS already.
 * @retval -EIO A worker is stuck.
 * @threads That worker itself, or any thread that is not a worker. Other workers get -EDEADLK.
 */
int spw_poller_add(unsigned worker, spw_poller_fn *fn, void *arg);

/**
 * Removes a poller. Once this returns, the worker will not call it again.
 * @param worker The worker's number.
 * @param fn The function that was added.
 * @param arg The argument that was added with it.
 * @return 0, or a negative errno.
 * @retval -EINVAL There is no such worker.
 * @retval -ENOENT The worker has no such poller.
 * @retval -EIO A worker is stuck.
 * @threads That worker itself, or any thread that is not a worker. Other workers get -EDEADLK.
 */
int spw_poller_remove(unsigned worker, spw_poller_fn *fn, void *arg);

/**
 * Moves a poller, and so the use of its queues, to another worker when the first worker ends its
 * turn. The two workers never run it at once, and there is no pause in between.
 * @param from The worker that has the poller.
 * @param to The worker that is to have it.
 * @param fn The function that was added.
 * @param arg The argument that was added with it.
 * @return 0, or an error of spw_poller_remove() for `from` or of spw_poller_add() for `to`.
 * @not_workers
 */
int spw_poller_move(unsigned from, unsigned to, spw_poller_fn *fn, void *arg);

/**
 * Gives a worker the app's own loop in place of pollers. If the loop returns early, the worker goes
 * on serving its devices until the stop.
 * @code
 * static void loop(void *arg) { while (spw_service(forward(arg))) {} }
 * @endcode
 * @param worker The worker's number.
 * @param loop The function that the worker runs. It must call spw_service() after each turn.
 * @param arg It is passed to `loop`.
 * @return 0, or a negative errno.
 * @retval -EINVAL There is no such worker, or it is a place for one of the app's own threads.
 * @retval -EBUSY The worker has pollers, or spw_start() has been called.
 * @not_workers
 */
int spw_worker_set_loop(unsigned worker, void (*loop)(void *arg), void *arg);

/**
 * Ends a turn of the app's own loop, and lets the worker run its timers and serve its devices.
 * @param work How much work the turn did. 0 means that it was idle.
 * @return False when the loop should return. The loop may first go on for a short while, for
 *     example to receive what is on its way, because the ports run until every loop has returned.
 * @threads A worker that has its own loop, or a thread that has called spw_worker_register().
 */
SPW_HOT_ bool spw_service(unsigned work);

/**
 * Makes the calling thread a worker, in one of the places that spw_config's `own_workers` gives.
 * The thread must then call spw_service() after each turn, and must not block. It is not pinned.
 * @code
 * spw_worker_register();
 * while (spw_service(forward(arg))) {}
 * spw_worker_leave();
 * @endcode
 * @return The worker's number, or a negative errno.
 * @retval -ENOSPC No place is free.
 * @retval -EALREADY The thread is a worker already.
 * @retval -EDEADLK The thread is between spw_rcu_enter() and spw_rcu_leave().
 * @retval -ECANCELED The app has stopped.
 * @threads Any thread of the app's own, after spw_init().
 */
int spw_worker_register(void);

/**
 * Makes a registered thread an ordinary one again. Its timers stop, and other threads may then use
 * its queues. It must leave before it ends, and spw_wait() and spw_cleanup() wait until it has.
 * @return 0, or -EINVAL if the thread has not registered.
 * @threads The thread that called spw_worker_register().
 */
int spw_worker_leave(void);

/**
 * Makes the calling thread a worker until spw_turn_end(). This suits a thread that runs another
 * framework's loop, and may block, stop polling or end without notice. Nothing waits for such a
 * thread between its turns.
 * @code
 * spw_turn_begin();
 * n = spw_rx_burst(queue, packets, 32);
 * spw_turn_end(n);
 * @endcode
 * The thread's first turn takes one of spw_config's `own_workers` places, which it keeps until it
 * ends. If none is free, its bursts still work but cost more. To read data that RCU protects, it
 * must still call spw_rcu_enter(). Turns do not nest.
 * @threads Any thread. It does nothing on a thread that is a worker already.
 */
SPW_HOT_ void spw_turn_begin(void);

/**
 * Ends the turn that spw_turn_begin() began.
 * @param work How much work the turn did. 0 means that it was idle.
 * @threads The thread that began the turn. It does nothing on any other kind of worker.
 */
SPW_HOT_ void spw_turn_end(unsigned work);

/**
 * Wakes a worker that sleeps under `--idle sleep`. Such a worker wakes by itself for its receive
 * queues and timers, and otherwise after 100 ms. Call this after giving it other work, for example
 * through a ring. The call is cheap unless the worker is asleep.
 * @param worker The worker's number.
 * @threads Any thread.
 */
void spw_worker_wake(unsigned worker);

/** How a worker has spent its time, in the units of spw_cycles(). */
struct spw_worker_stats {
    size_t size;          /**< The size of this struct, which the caller sets. */
    uint32_t lcore;       /**< Its lcore, or SPW_NO_LCORE for a thread of the app's own. */
    uint32_t cpu;         /**< Its CPU, or the lowest if it may run on several. */
    uint64_t busy_cycles; /**< The time in turns that did work. */
    uint64_t idle_cycles; /**< All other time, including sleep. */
    uint64_t sleeps;      /**< How often it has gone to sleep. */
    uint64_t wakeups;     /**< How many of those sleeps ended early. */
};

/**
 * Reads how a worker has spent its time.
 * @param worker The worker's number.
 * @param stats Receives the figures.
 * @return 0, or -EINVAL if there is no such worker.
 * @threads Any thread.
 */
int spw_worker_stats(unsigned worker, struct spw_worker_stats *stats);

/**
 * Reads the processor's constant-rate counter, or the test's clock under `--no-threads`.
 * @return The count, from an arbitrary start.
 * @threads Any thread.
 */
uint64_t spw_cycles(void);

/**
 * Gives the rate of spw_cycles().
 * @return The counts in one second.
 * @threads Any thread, after spw_init().
 */
uint64_t spw_cycles_per_second(void);

SPW_END_DECLS
#endif
