/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Unit tests of an app, with no card and no threads.
 *
 * A `net_ring` port exists only in memory. The test puts frames into it, and takes out what the app
 * has sent. With the runtime option `--no-threads`, the test also makes the workers' turns and
 * moves their clock, so every run is the same. That clock counts nanoseconds, and stands still
 * between calls. Timers follow it, and so does spw_cycles().
 */
#ifndef SPINWIRE_TESTING_H
#define SPINWIRE_TESTING_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * Copies a frame to a `net_ring` port's wire, where it waits until the app receives it.
 * @param port The port's number.
 * @param frame The frame, from its Ethernet header on.
 * @param len Its length, from 14 to 65535 bytes.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP The port is not a `net_ring`.
 * @retval -EINVAL The length is out of range.
 * @retval -ENOBUFS The wire is full.
 * @threads Any thread, with or without `--no-threads`.
 */
int spw_test_put(unsigned port, const void *frame, size_t len);

/**
 * Takes the oldest frame that a `net_ring` port has sent, on any of its queues.
 * @param port The port's number.
 * @param frame Receives the frame.
 * @param room The room in `frame`.
 * @return The frame's length, 0 if there is none, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP The port is not a `net_ring`.
 * @retval -EMSGSIZE The frame is longer than `room`. It stays, to be taken later.
 * @threads Any thread, with or without `--no-threads`.
 */
int spw_test_take(unsigned port, void *frame, size_t room);

/**
 * Makes one turn of each worker in order, on the calling thread. A turn calls the worker's pollers,
 * and then its timers that are due. An app's own loop is called afresh, and spw_service() ends it
 * after one turn. Then come the calls that other threads would make: control calls, link callbacks
 * and RCU's releases.
 * @code
 * while (spw_test_turn() > 0) {}
 * @endcode
 * @return 1 if a poller did work or any of those other calls ran, 0 if not, or a negative errno.
 * @retval -ECANCELED The app has stopped.
 * @retval -EINVAL The app does not run under `--no-threads`, or spw_start() has not been called.
 * @retval -EDEADLK The caller is a worker, a callback or an RCU reader.
 * @threads The test's thread.
 */
int spw_test_turn(void);

/**
 * Moves the clock on. Each timer fires on its worker when its time comes, as often as it is due,
 * but no poller runs. Called on a worker, it only moves the clock, as a slow turn would.
 * @param nanoseconds How far to move it.
 * @return 0, or a negative errno.
 * @retval -EINVAL The app does not run under `--no-threads`.
 * @retval -ERANGE The clock would pass 146 years.
 * @retval -EDEADLK The caller is a callback of the control thread, or is inside spw_rcu_enter().
 * @threads The test's thread, or a poller or timer that it runs.
 */
int spw_test_advance(uint64_t nanoseconds);

SPW_END_DECLS
#endif
