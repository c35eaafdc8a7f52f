/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Unit tests of an app. A net_ring port is in memory: the test puts frames in, and takes out what
 * the app has sent. With the runtime option --no-threads the test also makes the workers' turns and
 * moves their clock, so every run is the same. That clock counts nanoseconds, and stands still
 * between calls; timers follow it, and so does spw_cycles().
 */
#ifndef SPINWIRE_TESTING_H
#define SPINWIRE_TESTING_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/*
 * Copies a frame of 14 to 65535 bytes to a net_ring port's wire, where it waits until the app
 * receives it. Returns -ENOBUFS if the wire is full. Any thread, with or without --no-threads.
 */
int spw_test_put(unsigned port, const void *frame, size_t len);

/*
 * Takes the oldest frame that a net_ring port has sent, on any queue, and returns its length; 0 if
 * there is none. One that is longer than `room` stays, with -EMSGSIZE. The same threads.
 */
int spw_test_take(unsigned port, void *frame, size_t room);

/*
 * Has the calling thread be each worker in order, for one turn: its pollers, then its timers that
 * are due. An app's own loop is called afresh, and spw_service() ends it after one turn. Then come
 * the calls that other threads would make: control calls, link callbacks and RCU's releases.
 * Returns 1 if a poller did work or any of those ran, and else 0; -ECANCELED after a stop.
 *     while (spw_test_turn() > 0) {}
 * After spw_start(), under --no-threads. Not workers.
 */
int spw_test_turn(void);

/*
 * Moves the clock on. Each timer fires on its worker as its time comes, as often as it is due, but
 * no poller runs. On a worker it only moves the clock, as a slow turn would. Under --no-threads.
 */
int spw_test_advance(uint64_t nanoseconds);

SPW_END_DECLS
#endif
