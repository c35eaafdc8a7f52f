/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A worker's loop. Most turns only call the pollers and count the time, with no lock, allocation
 * or system call. Some turns also do chores: they poll the events of the worker's devices, run its
 * timers and other threads' jobs, and may sleep under --idle sleep. Chores can take a lock in
 * libmlx5, and can enter the kernel.
 */
#include "base/error.h"
#include "manual.h"
#include "rcu.h"
#include "watchdog.h"

/*
 * While it is busy, a worker looks at the clock once in so many turns, provided that no chore would
 * be late even if those turns took SLOWDOWN times as long as the last.
 */
enum { TURNS_A_LOOK = 16, SLOWDOWN = 4 };

/* Returns false if the worker has nothing to do. */
static bool tick(struct worker *worker)
{
    const bool is_sending = worker_hooks->reclaim(worker);

    if (!worker->is_guest)
        rcu_worker_quiescent();
    return !worker->may_park || worker->pollers[0].fn || worker->timers || is_sending ||
           worker_hooks->owns_devices(worker);
}

__attribute__((noinline)) static bool do_chores(struct worker *worker, uint64_t now, unsigned work)
{
    worker_finish_turn(worker);
    if (now >= worker->service_due) {
        if (is_manual()) /* Service is then always due, and other turns need not ask. */
            return manual_end_turn(worker, work);
        if (!worker->is_guest)
            worker_hooks->service(worker);
        worker->service_due = now + worker->service_interval;
    }
    worker_do_job(worker);
    const uint64_t timer_due =
        worker->timers || worker->timer_requests ? timers_run(worker, now) : UINT64_MAX;

    worker_finish_turn(worker); /* for the timers */
    if (now >= worker->tick_due) {
        if (!tick(worker))
            return false;
        worker->tick_due = now + worker->tick_interval;
    }
    uint64_t due = min_u64(min_u64(worker->service_due, worker->tick_due), timer_due);
    if (worker->sleeper && !worker->is_guest) {
        sleeper_end_turn(worker, work, timer_due);
        due = 0;
    }
    atomic_store_explicit(&worker->chores_due, due, memory_order_relaxed);
    return true;
}

/* Shares out the time since the last look at the clock. */
static inline void count_time(struct worker *worker, uint64_t now, unsigned work)
{
    const uint64_t unclocked = counter_read(&worker->unclocked_turns);
    const uint64_t time = now - worker->turn_started;

    worker->turn_started = now;
    worker->horizon = UINT64_MAX;
    if (work) {
        counter_add(&worker->busy_cycles, time);
        worker->horizon = now + SLOWDOWN * (unclocked ? time : time * TURNS_A_LOOK);
    } else if (likely(!unclocked)) {
        counter_add(&worker->idle_cycles, worker->idle_turn = time);
        return;
    } else {
        /* Busy turns, and then this one, which is taken to be as long as the last of its kind. */
        const uint64_t idle = min_u64(worker->idle_turn, time);

        counter_add(&worker->idle_cycles, idle);
        counter_add(&worker->busy_cycles, time - idle);
    }
    atomic_store_explicit(&worker->unclocked_turns, 0, memory_order_relaxed);
}

/* Reading the clock costs as much as receiving a packet, so a run of busy turns seldom does. */
static inline bool skip_clock(struct worker *worker, unsigned work)
{
    const uint64_t unclocked = counter_read(&worker->unclocked_turns) + 1;

    if (!work || unclocked == TURNS_A_LOOK ||
        worker->horizon >= counter_read(&worker->chores_due) ||
        atomic_load_explicit(&stop_asked, memory_order_relaxed))
        return false;
    atomic_store_explicit(&worker->unclocked_turns, unclocked, memory_order_relaxed);
    return true;
}

/* Every idle turn ends here, and a call would add a twentieth to its cost. */
static inline __attribute__((always_inline)) bool end_clocked_turn(struct worker *worker,
                                                                   unsigned work)
{
    const uint64_t now = read_cycles();

    count_time(worker, now, work);
    if (unlikely(now >= counter_read(&worker->chores_due)) && !do_chores(worker, now, work))
        return false;
    return !atomic_load_explicit(&stop_asked, memory_order_relaxed);
}

static inline unsigned run_pollers(struct worker *worker)
{
    unsigned work = 0;

    /* A poller may add or remove one, so the end is not known beforehand. */
    for (const struct poller *poller = worker->pollers; poller->fn; poller++)
        work |= poller->fn(poller->arg);
    return work;
}

/* It is apart, so that the short way sets up no stack frame. */
__attribute__((noinline)) static bool service_fully(unsigned work, struct worker *worker)
{
    check_use(worker, "spw_service() was called on a thread that is not a worker");
    if (unlikely(!worker))
        return false;
    if (likely(end_clocked_turn(worker, work)))
        return true;
    atomic_store_explicit(&worker->knows_of_stop, true, memory_order_relaxed);
    return false;
}

bool spw_service(unsigned work)
{
    struct worker *worker = this_worker;

    return likely(worker && skip_clock(worker, work)) || service_fully(work, worker);
}

/* See guest.c for why it needs no fence. */
static inline void step_out(struct worker *worker)
{
    this_worker = NULL;
    this_user = NOT_A_WORKER;
    atomic_store_explicit(&worker->running, false, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&worker->job, memory_order_relaxed)))
        event_raise(&any_change);
}

__attribute__((noinline)) static void step_out_clocked(unsigned work, struct worker *worker)
{
    end_clocked_turn(worker, work);
    step_out(worker);
}

void spw_turn_end(unsigned work)
{
    struct worker *worker = this_worker;

    if (unlikely(!worker || !atomic_load_explicit(&worker->is_guest, memory_order_relaxed)))
        return;
    if (likely(skip_clock(worker, work)))
        step_out(worker);
    else
        step_out_clocked(work, worker);
}

void worker_run(struct worker *worker)
{
    if (worker->loop && !worker->may_park)
        worker->loop(worker->loop_arg);
    worker->may_park = true;
    if (atomic_load(&stop_asked))
        return;

    unsigned work;

    do
        work = run_pollers(worker);
    while (skip_clock(worker, work) || end_clocked_turn(worker, work));
}
