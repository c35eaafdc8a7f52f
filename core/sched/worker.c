/* SPDX-License-Identifier: BSD-3-Clause */
/* The workers and their threads: the library's own, and those that the app registers. */
#include "worker.h"

#include <stdio.h>

#include <spinwire/ring.h>
#include <spinwire/runtime.h>

#include "base/error.h"
#include "base/manual.h"
#include "control.h"
#include "host/lcores.h"
#include "host/memory.h"
#include "host/pages.h"
#include "rcu.h"
#include "watchdog.h"

/* How often a worker reclaims sent packets and tells RCU that it holds nothing. */
#define TICK_NS NS_PER_MS

_Thread_local struct worker *this_worker;
const struct worker_hooks *worker_hooks;

static struct {
    struct worker *all;
    unsigned count;
    int node;
    bool may_sleep;
    atomic_bool spawned, released, dismissed;
    struct event called;
} workers;

static struct worker *add_worker(const struct worker_options *options, unsigned lcore)
{
    struct worker *worker = &workers.all[workers.count];

    worker->index = workers.count++;
    worker->lcore = lcore;
    worker->service_interval = ns_to_cycles(options->service_interval_ns);
    worker->tick_interval = ns_to_cycles(TICK_NS);
    return worker;
}

static void add_lcore(const struct lcores *lcores, const struct worker_options *options,
                      unsigned lcore)
{
    struct worker *worker = add_worker(options, lcore);

    worker->cpus = lcores->cpus[lcore];
    worker->cpu = cpu_set_first(&worker->cpus);
}

int workers_create(const struct lcores *lcores, const struct worker_options *options,
                   const struct worker_hooks *hooks)
{
    const cpu_set_t *ids = &lcores->ids;
    const int first =
        options->main_lcore < 0 && CPU_COUNT(ids) ? (int)cpu_set_first(ids) : options->main_lcore;
    const size_t count = (size_t)CPU_COUNT(ids) + options->registered;

    if (first >= 0 && !CPU_ISSET((unsigned)first, ids)) {
        char list[256];

        cpu_set_format(ids, list, sizeof(list));
        return fail(EINVAL, "--main-lcore %d is not among the lcores; choose one of %s", first,
                    list);
    }
    if (count > MAX_LCORES)
        return fail(EINVAL, "there would be %zu workers; ask for at most %d", count, MAX_LCORES);
    workers.all = alloc_lines((count + 1) * sizeof(*workers.all));
    if (!workers.all)
        return fail_no_memory();
    worker_hooks = hooks;
    if (first >= 0)
        add_lcore(lcores, options, (unsigned)first);
    for (unsigned lcore = 0; lcore < MAX_LCORES; lcore++)
        if ((int)lcore != first && CPU_ISSET(lcore, ids))
            add_lcore(lcores, options, lcore);
    while (workers.count < count)
        add_worker(options, SPW_NO_LCORE)->is_registered = true;
    workers.node = node_of_cpu(first >= 0 ? workers.all[0].cpu : (unsigned)sched_getcpu());
    workers.may_sleep = options->sleep;

    int err = 0;
    for (unsigned i = 0; !err && options->sleep && i < workers.count; i++)
        err = sleeper_create(&workers.all[i]);
    return err;
}

void workers_destroy(void)
{
    guests_dismiss();
    for (unsigned i = 0; i < workers.count; i++) {
        timers_stop_all(&workers.all[i]);
        spw_ring_destroy(workers.all[i].timer_requests);
        sleeper_destroy(&workers.all[i]);
    }
    free(workers.all);
    memset(&workers, 0, sizeof(workers));
}

int workers_node(void)
{
    return workers.node;
}

int config_node(uint32_t numa_node)
{
    if (numa_node > MAX_NODES)
        return fail(EINVAL, "there is no NUMA node %u; give SPW_NODE(n), or 0 for the default",
                    numa_node - 1);
    return numa_node ? (int)numa_node - 1 : workers.node;
}

bool workers_may_sleep(void)
{
    return workers.may_sleep;
}

unsigned spw_worker_count(void)
{
    return workers.count;
}

int spw_worker_self(void)
{
    return this_worker ? (int)this_worker->index : -1;
}

struct worker *worker_get(unsigned index)
{
    if (index < workers.count)
        return &workers.all[index];
    error_set("there is no worker %u, only %u numbered from 0; add lcores with -l", index,
              workers.count);
    return NULL;
}

struct worker *worker_of_lcore(unsigned lcore)
{
    for (unsigned i = 0; i < workers.count; i++)
        if (workers.all[i].lcore == lcore)
            return &workers.all[i];
    return NULL;
}

void spw_worker_wake(unsigned index)
{
    if (index < workers.count)
        sleeper_wake(&workers.all[index]);
}

void worker_rouse(struct worker *worker)
{
    if (!atomic_exchange(&worker->wanted, true))
        event_raise(&workers.called);
}

void worker_vacate(struct worker *worker)
{
    worker->occupied = false;
    event_raise(&any_change);
}

static uint64_t parked_cycles(const struct worker *worker)
{
    return worker->parked_cycles +
           (worker->parked_since ? read_cycles() - worker->parked_since : 0);
}

static void note_parked(struct worker *worker, bool is_parked)
{
    pthread_mutex_lock(&worker->parking);
    worker->parked_cycles = parked_cycles(worker);
    worker->parked_since = is_parked ? read_cycles() : 0;
    pthread_mutex_unlock(&worker->parking);
}

/* A parked worker waits here. `wanted` stays set until it is running, so it never seems parked
 * then. */
static void *worker_thread(void *arg)
{
    struct worker *worker = arg;

    WAIT_UNTIL(&workers.called, workers.released, FOREVER);
    do {
        note_parked(worker, true);
        WAIT_UNTIL(&workers.called, worker->wanted || workers.dismissed, FOREVER);
        note_parked(worker, false);
        worker_begin(worker);
        atomic_exchange(&worker->wanted, false);
        worker_run(worker);
        if (spw_stopping())
            timers_stop_all(worker);
        worker_end(worker);
    } while (!spw_stopping());
    worker_vacate(worker);
    return NULL;
}

int workers_spawn(void)
{
    workers.spawned = true;
    for (unsigned i = 0; !is_manual() && i < workers.count && !workers.all[i].is_registered; i++) {
        struct worker *worker = &workers.all[i];
        char name[32];

        snprintf(name, sizeof(name), "spw-worker-%u", worker->lcore);
        int err = thread_start(&worker->thread, name, &worker->cpus, worker_thread, worker);
        if (err)
            return err;
        worker->occupied = worker->has_thread = true;
    }
    return 0;
}

void workers_release(void)
{
    workers.released = true;
    event_raise(&workers.called);
}

bool workers_are_released(void)
{
    return workers.released;
}

int workers_join(void)
{
    int err = 0;

    workers.dismissed = true;
    event_raise(&workers.called);
    for (struct worker *worker = workers.all; worker < workers.all + workers.count; worker++) {
        bool is_lost = false;

        WAIT_UNTIL(&any_change,
                   !worker->occupied || worker->is_guest || (is_lost = worker_is_lost(worker)),
                   FOREVER);
        if (is_lost) {
            err = err ? err : worker_fail_lost(worker);
        } else if (worker->has_thread) {
            pthread_join(worker->thread, NULL);
            worker->has_thread = false;
        } else if (is_manual()) {
            timers_stop_all(worker);
        }
    }
    return err;
}

struct worker *worker_take_place(void)
{
    for (struct worker *worker = workers.all; worker < workers.all + workers.count; worker++) {
        if (!worker->is_registered || atomic_exchange(&worker->occupied, true))
            continue;
        if (workers.dismissed) {
            worker_vacate(worker);
            return NULL;
        }
        worker->cpu = (unsigned)sched_getcpu();
        return worker;
    }
    return NULL;
}

int spw_worker_register(void)
{
    if (this_worker)
        return fail(EALREADY, "this thread is worker %u already; register it once",
                    this_worker->index);
    MAY_BLOCK_OR_RETURN();
    if (rcu_is_reading())
        return fail(EDEADLK, "a reader cannot become a worker; call spw_rcu_leave() first");

    struct worker *worker = worker_take_place();

    if (!worker && workers.dismissed)
        return fail(ECANCELED, "the app has stopped; register no more threads");
    if (!worker)
        return fail(ENOSPC, "there is no free place for a thread of the app's own; raise "
                            "own_workers in spw_config");
    worker_begin(worker);
    return (int)worker->index;
}

int spw_worker_leave(void)
{
    struct worker *worker = this_worker;

    if (!worker || !worker->is_registered || worker->is_guest)
        return fail(EINVAL, "this thread has not registered; call spw_worker_register() first");
    timers_stop_all(worker);
    worker_finish_turn(worker);
    worker_hooks->leave(worker);
    worker_end(worker);
    worker_hooks->is_away(worker);
    worker_vacate(worker);
    return 0;
}

static int set_loop(struct worker *worker, void *model)
{
    if (worker->pollers[0].fn)
        return -EBUSY;
    worker->loop = ((const struct worker *)model)->loop;
    worker->loop_arg = ((const struct worker *)model)->loop_arg;
    return 0;
}

int spw_worker_set_loop(unsigned index, void (*loop)(void *arg), void *arg)
{
    MAY_BLOCK_OR_RETURN();
    struct worker *worker = worker_get(index);

    if (!worker)
        return -EINVAL;
    if (worker->is_registered)
        return fail(EINVAL, "worker %u is for a thread of the app's own; run the loop on that",
                    index);
    if (workers.spawned)
        return fail(EBUSY, "worker %u has started; set its loop before spw_start()", index);
    if (worker_call(worker, set_loop, &(struct worker){.loop = loop, .loop_arg = arg}, __func__))
        return fail(EBUSY, "worker %u has pollers; give it either those or a loop", index);
    worker_rouse(worker);
    return 0;
}

int spw_worker_stats(unsigned index, struct spw_worker_stats *stats)
{
    struct worker *worker = worker_get(index);

    if (!worker)
        return -EINVAL;
    pthread_mutex_lock(&worker->parking);
    const uint64_t parked = parked_cycles(worker);
    pthread_mutex_unlock(&worker->parking);
    const struct spw_worker_stats ours = {
        .lcore = worker->lcore,
        .cpu = worker->cpu,
        .busy_cycles = counter_read(&worker->busy_cycles),
        .idle_cycles = counter_read(&worker->idle_cycles) + parked,
        .sleeps = counter_read(&worker->sleeps),
        .wakeups = counter_read(&worker->wakeups),
    };
    return sized_out(stats, &ours, sizeof(ours), "spw_worker_stats");
}
