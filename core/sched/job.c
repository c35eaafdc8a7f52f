/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reaching a worker from another thread. A worker has room for one job, and callers take turns.
 * Whoever swaps the job for `begun` runs it: the worker, or the caller if the worker is not
 * running.
 */
#include "control.h"
#include "rcu.h"
#include "watchdog.h"

struct worker_job {
    worker_job_fn *fn;
    void *arg;
    int result;
    atomic_bool done;
};

_Thread_local uintptr_t this_user __attribute__((tls_model("initial-exec"))) = NOT_A_WORKER;

static struct worker_job begun;

static bool swap_job(struct worker *worker, struct worker_job *from, struct worker_job *to)
{
    return atomic_compare_exchange_strong(&worker->job, &from, to);
}

static void run_job(struct worker *worker, struct worker_job *job)
{
    worker->did_job = true;
    job->result = job->fn(worker, job->arg);
    job->done = true;
    worker->job = NULL;
    event_raise(&any_change);
}

void worker_do_job(struct worker *worker)
{
    struct worker_job *job = atomic_load_explicit(&worker->job, memory_order_acquire);

    if (job && job != &begun && swap_job(worker, job, &begun))
        run_job(worker, job);
}

/* Either a caller that has begun a job sees the flag, or the worker sees that job and waits. */
void worker_await_stand_in(struct worker *worker)
{
    WAIT_UNTIL(&any_change, worker->job != &begun, FOREVER);
}

void worker_begin(struct worker *worker)
{
    worker->running = true;
    worker_await_stand_in(worker);
    this_worker = worker;
    this_user = (uintptr_t)worker;
    worker->turn_started = read_cycles();
    worker->unclocked_turns = 0;
    worker->service_due = worker->tick_due = 0;
    worker->chores_due = 0;
    rcu_worker_begin();
}

void worker_end(struct worker *worker)
{
    worker_finish_turn(worker);
    worker_hooks->reclaim(worker);
    rcu_worker_end();
    this_worker = NULL;
    this_user = NOT_A_WORKER;
    worker->has_ended = true;
    worker->running = false;
    event_raise(&any_change);
}

/* If the worker overwrites the time just then, it still comes within a millisecond. */
void worker_poke(struct worker *worker)
{
    atomic_store_explicit(&worker->chores_due, 0, memory_order_relaxed);
    sleeper_wake(worker);
}

static bool run_in_its_stead(struct worker *worker, struct worker_job *job)
{
    guest_fence(worker);
    if (worker->running || !swap_job(worker, job, &begun))
        return false;
    guest_fence(worker);
    if (!worker->running) {
        run_job(worker, job);
        return true;
    }
    worker->job = job;
    event_raise(&any_change);
    worker_poke(worker);
    return false;
}

static bool have_done(struct worker *worker, struct worker_job *job,
                      bool (*is_no_use)(const struct worker *worker))
{
    bool posted = false;

    WAIT_UNTIL(&any_change, is_no_use(worker) || (posted = swap_job(worker, NULL, job)), FOREVER);
    if (!posted)
        return false;
    worker_poke(worker);
    WAIT_UNTIL(&any_change,
               job->done || run_in_its_stead(worker, job) ||
                   (is_no_use(worker) && swap_job(worker, job, NULL)),
               FOREVER);
    if (!job->done)
        event_raise(&any_change);
    return job->done;
}

int worker_call(struct worker *worker, worker_job_fn *fn, void *arg, const char *caller)
{
    struct worker_job job = {.fn = fn, .arg = arg};

    if (worker == this_worker)
        return fn(worker, arg);
    const int err = may_block(caller);

    if (err)
        return err;
    return have_done(worker, &job, worker_is_lost) ? job.result : worker_fail_lost(worker);
}

bool worker_try_call(struct worker *worker, worker_job_fn *fn, void *arg)
{
    return have_done(worker, &(struct worker_job){.fn = fn, .arg = arg}, worker_is_late);
}

int worker_pass(struct worker *worker, void *arg)
{
    (void)worker, (void)arg;
    return 0;
}
