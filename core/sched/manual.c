/* SPDX-License-Identifier: BSD-3-Clause */
/* Between these calls no worker is running, so the test does a worker's jobs in its stead. */
#include "manual.h"

#include <spinwire/runtime.h>
#include <spinwire/timer.h>

#include "rcu.h"

static bool did_work;

void manual_note_work(void)
{
    did_work = true;
}

bool manual_end_turn(struct worker *worker, unsigned work)
{
    worker_hooks->service(worker);
    worker->did_job = false;
    timers_run(worker, manual_clock);
    worker_finish_turn(worker); /* for the timers */
    did_work |= work || worker->did_job;
    worker_hooks->reclaim(worker);
    rcu_worker_quiescent();

    /* By this clock, a turn takes no time. */
    worker->busy_cycles = 0;
    worker->idle_cycles = manual_clock - MANUAL_CLOCK_START;
    return worker->is_registered;
}

bool manual_turn(void)
{
    did_work = false;
    for (unsigned i = 0; i < spw_worker_count() && !worker_get(i)->is_registered; i++) {
        struct worker *worker = worker_get(i);

        worker_begin(worker);
        if (worker->loop)
            worker->loop(worker->loop_arg);
        else
            worker_run(worker);
        worker_end(worker);
    }
    return did_work;
}

/* The worker whose timer comes first, if that is by `until`. */
static struct worker *first_due(uint64_t until)
{
    struct worker *first = NULL;

    for (unsigned i = 0; i < spw_worker_count(); i++) {
        struct worker *worker = worker_get(i);

        if (!worker->is_registered && worker->timers && worker->timers->due_ < until) {
            first = worker;
            until = worker->timers->due_;
        }
    }
    return first;
}

static void move_clock_to(uint64_t time)
{
    if (time > manual_clock)
        manual_clock = time;
}

void manual_advance(uint64_t until)
{
    for (struct worker *worker; !this_worker && workers_are_released() && !spw_stopping() &&
                                (worker = first_due(until));) {
        move_clock_to(worker->timers->due_ + 1);
        worker_begin(worker);
        manual_end_turn(worker, 0);
        worker_end(worker);
    }
    move_clock_to(until);
}
