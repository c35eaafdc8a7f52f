/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's side of RCU. */
#ifndef CORE_SCHED_RCU_H
#define CORE_SCHED_RCU_H

#include <stdbool.h>

/* A worker's life as a reader. */
void rcu_worker_begin(void);
void rcu_worker_quiescent(void);
void rcu_worker_offline(void);
void rcu_worker_online(void);
void rcu_worker_end(void);

/*
 * Passes what was retired to liburcu, which may lock and wake a thread: not for workers. Under
 * --no-threads it is released at once. Returns whether there was any.
 */
bool rcu_hand_over_retired(void);

/* Returns once everything that was retired has been released. */
void rcu_finish(void);

/* Whether this thread is between spw_rcu_enter() and spw_rcu_leave(). */
bool rcu_is_reading(void);

#endif
