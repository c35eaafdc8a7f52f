/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's state. Only the worker touches it while it runs; others go through worker_call(). */
#ifndef CORE_SCHED_WORKER_H
#define CORE_SCHED_WORKER_H

#include <pthread.h>
#include <sched.h>

#include <spinwire/worker.h>

#include "base/counter.h"
#include "base/util.h"
#include "base/wait.h"

struct lcores;
struct worker;

typedef int worker_job_fn(struct worker *worker, void *arg);

struct poller {
    spw_poller_fn *fn;
    void *arg;
};

struct worker {
    _Alignas(CACHE_LINE) unsigned index;
    uint64_t turn_started;       /* the last look at the clock */
    counter_t unclocked_turns;   /* busy ones since then */
    uint64_t horizon;            /* the next should come before this; UINT64_MAX forces one */
    uint64_t idle_turn;          /* how long the last that was timed took */
    _Atomic uint64_t chores_due; /* the earliest of the next two and the first timer; 0 calls it */
    uint64_t service_due;
    uint64_t tick_due;
    counter_t busy_cycles;
    counter_t idle_cycles;
    counter_t sleeps, wakeups;

    bool owes_flush; /* it has put packets in a transmit buffer */
    uint64_t service_interval;
    uint64_t tick_interval;
    struct spw_timer *timers;
    _Atomic(struct spw_ring *) timer_requests;
    _Atomic(struct spw_timer *) firing;
    struct poller pollers[SPW_MAX_POLLERS + 1]; /* all zeros after the last */

    struct sleeper *sleeper; /* NULL under --idle spin */
    bool did_job;            /* or fired a timer or claimed a queue, in this turn */
    bool may_park;
    void (*loop)(void *arg);
    void *loop_arg;

    bool is_registered;   /* it is a place for a thread of the app's own, and has no lcore */
    atomic_bool is_guest; /* that thread comes for one turn at a time */
    atomic_bool is_away;  /* and has had none since the watchdog's last look */
    unsigned lcore;
    atomic_uint cpu;
    cpu_set_t cpus;
    pthread_t thread;
    bool has_thread;
    atomic_bool running;   /* while it is not, any thread may do its jobs */
    atomic_bool wanted;    /* it may have been given something to do since it was last parked */
    atomic_bool occupied;  /* by a thread that has yet to end, or to leave */
    atomic_bool has_ended; /* it has parked or left since its pools' caches were last taken back */
    atomic_bool knows_of_stop;
    _Atomic(struct worker_job *) job;
    pthread_mutex_t parking; /* over the next two */
    uint64_t parked_cycles, parked_since;

    /* The watchdog's. */
    uint64_t seen_busy, seen_idle, watched_cycles;
    atomic_uint misses, misses_since_stop;
};

/* NULL on any other thread. */
extern _Thread_local struct worker *this_worker __attribute__((tls_model("initial-exec")));

/* The same as a number, but never 0, so that it differs from whatever has been zeroed. */
extern _Thread_local uintptr_t this_user __attribute__((tls_model("initial-exec")));
enum { NOT_A_WORKER = 1 };

/* What a worker does for the layers above this one. The runtime supplies it. */
struct worker_hooks {
    void (*service)(struct worker *worker); /* at --service-interval */
    void (*flush)(void);                    /* after a turn that has asked for it */
    /* Each millisecond. Returns whether it holds packets that are being sent. */
    bool (*reclaim)(struct worker *worker);
    bool (*owns_devices)(const struct worker *worker);
    void (*arm)(struct worker *worker);   /* before a sleep: calls sleeper_watch() */
    void (*leave)(struct worker *worker); /* gives up its queues */

    /* On any thread: it is late or has left; it has stalled. */
    void (*is_away)(const struct worker *worker);
    void (*log_queues)(void);
};
extern const struct worker_hooks *worker_hooks;

struct worker_options {
    int main_lcore; /* -1: the lowest */
    unsigned registered;
    bool sleep;
    uint64_t service_interval_ns;
};

int workers_create(const struct lcores *lcores, const struct worker_options *options,
                   const struct worker_hooks *hooks);
void workers_destroy(void);

/* NULL, with a message, if there is no such worker. */
struct worker *worker_get(unsigned index);
struct worker *worker_of_lcore(unsigned lcore);

/* The NUMA node of the first worker, or with none of the thread that made them. */
int workers_node(void);
/* The node that a config's numa_node names, which for 0 is that one; or -EINVAL. */
int config_node(uint32_t numa_node);
bool workers_may_sleep(void);

/* The threads wait at a gate, so that they can run the moment that the ports have started. */
int workers_spawn(void);
void workers_release(void);
bool workers_are_released(void);

/* After a stop: waits until all have ended or left. Fails if one is lost. */
int workers_join(void);

/* A worker with nothing to do is parked. Whoever gives it something calls this afterwards. */
void worker_rouse(struct worker *worker);

static inline bool worker_is_awake(const struct worker *worker)
{
    return worker->running ||
           (worker->is_guest ? !worker->is_away : worker->wanted && worker->occupied);
}

/* On the worker: asks for its flush hook. That is a chore, so other turns pay nothing. */
static inline void worker_flush_after_turn(struct worker *worker)
{
    worker->owes_flush = true;
    atomic_store_explicit(&worker->chores_due, 0, memory_order_relaxed);
}

static inline void worker_finish_turn(struct worker *worker)
{
    if (worker->owes_flush) {
        worker_hooks->flush();
        worker->owes_flush = false;
    }
}

/* Occupies a free place for a thread of the app's own, or gives NULL; and frees one. */
struct worker *worker_take_place(void);
void worker_vacate(struct worker *worker);

/* Whether this thread is an RCU reader for being a worker. */
static inline bool worker_is_reading(void)
{
    return this_worker && !atomic_load_explicit(&this_worker->is_guest, memory_order_relaxed);
}

/* guest.c. Whoever has changed a worker's `job` calls the first before it looks at `running`. */
void guest_fence(const struct worker *worker);
void guests_dismiss(void);

/* With no lock: takes the transmit queues of a guest that no longer comes, and so frees nothing. */
void guest_release_if_away(struct worker *worker);

/* job.c */

/*
 * Runs fn on the worker, between two turns, and returns its result; or runs it here, if this is
 * that worker or the worker is not running. fn sets no message. It fails on another worker, and if
 * the worker is lost. It may wait for ever, so hold no lock.
 */
int worker_call(struct worker *worker, worker_job_fn *fn, void *arg, const char *caller);

/* The same, but it returns false, with fn not run, as soon as the worker is late. */
bool worker_try_call(struct worker *worker, worker_job_fn *fn, void *arg);

/* The job for waiting until a worker has finished the turn that it is in. */
worker_job_fn worker_pass;

/* Has the worker do its chores at the end of this turn, if it can be had cheaply. Any thread. */
void worker_poke(struct worker *worker);

/* On the worker. */
void worker_do_job(struct worker *worker);
void worker_await_stand_in(struct worker *worker); /* once it is `running` */
void worker_begin(struct worker *worker);
void worker_end(struct worker *worker);

/* loop.c: returns at the stop, or when the worker has nothing to do. */
void worker_run(struct worker *worker);

/* sleep.c. The last ends each turn, and sleeps if it is time to, but not past `until`. */
int sleeper_create(struct worker *worker);
void sleeper_destroy(struct worker *worker);
void sleeper_wake(const struct worker *worker);
void sleeper_watch(struct worker *worker, int fd); /* -1: it must be polled again soon */
void sleeper_end_turn(struct worker *worker, bool busy, uint64_t until);

/* timer.c: fires what is due, and returns when the next one is. */
uint64_t timers_run(struct worker *worker, uint64_t now);
void timers_stop_all(struct worker *worker);

#endif
