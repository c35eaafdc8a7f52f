/* SPDX-License-Identifier: BSD-3-Clause */
/* Under --no-threads, the calling thread does the work of the others. */
#ifndef CORE_SCHED_MANUAL_H
#define CORE_SCHED_MANUAL_H

#include "base/manual.h"
#include "worker.h"

#define MANUAL_CLOCK_START NS_PER_SECOND

/* The first gives each worker a turn, and returns whether any did work. */
bool manual_turn(void);
void manual_advance(uint64_t until);

/* In place of a worker's chores. Returns whether its loop may go on. */
bool manual_end_turn(struct worker *worker, unsigned work);

/* On a worker: the turn has moved work on, though its pollers may say that it was idle. */
void manual_note_work(void);

/* control.c: one round of the control thread. Returns whether it had anything to call. */
bool control_serve(void);

/* watchdog.c: stops the app if it was to stop once idle. */
void watchdog_note_idle(void);

#endif
