/* SPDX-License-Identifier: BSD-3-Clause */
#include "watchdog.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <spinwire/runtime.h>

#include "base/error.h"
#include "base/history.h"
#include "base/log.h"
#include "base/thread.h"
#include "host/lcores.h"
#include "manual.h"

/* Looks are counted and not timed, so that a process that was stopped blames no worker. */
enum { LOOKS_PER_SECOND = 10, PATIENCE_S = 2, MAX_MISSES = PATIENCE_S * LOOKS_PER_SECOND };
enum { LATE_MISSES = 3 };  /* more than a sleeping worker misses */
enum { LAST_CHANCE = 30 }; /* looks after a stop, all missed */

#define IDLE_LOOK_NS (10 * NS_PER_MS)
#define IDLE_WAIT_NS NS_PER_SECOND

_Alignas(CACHE_LINE) atomic_bool stop_asked;
atomic_int stop_fd = -1;

static struct {
    pthread_t thread;
    bool started;
    atomic_bool ending, when_idle, replanned;
    _Atomic uint64_t deadline_ns;
    struct event wake;
} watch;

void spw_stop(void)
{
    const int saved = errno;

    if (!atomic_exchange(&stop_asked, true)) {
        eventfd_write(atomic_load(&stop_fd), 1);
        event_raise(&any_change);
    }
    errno = saved;
}

bool spw_stopping(void)
{
    return atomic_load_explicit(&stop_asked, memory_order_relaxed);
}

static void replan(void)
{
    watch.replanned = true;
    event_raise(&watch.wake);
}

void stop_at(uint64_t deadline_ns)
{
    for (uint64_t old = watch.deadline_ns; deadline_ns < old;)
        if (atomic_compare_exchange_weak(&watch.deadline_ns, &old, deadline_ns))
            replan();
}

void stop_when_idle(void)
{
    watch.when_idle = true;
    stop_at(now_ns() + IDLE_WAIT_NS);
}

void watchdog_note_idle(void)
{
    if (watch.when_idle)
        spw_stop();
}

bool worker_is_late(const struct worker *worker)
{
    return worker->running && worker->misses >= LATE_MISSES;
}

bool worker_is_stalled(const struct worker *worker)
{
    return worker->running && worker->misses == MAX_MISSES;
}

/* An app's own loop that has been told of the stop may take its time to finish. */
bool worker_is_lost(const struct worker *worker)
{
    return worker->running && worker->misses_since_stop == LAST_CHANCE &&
           (worker->is_registered || !worker->knows_of_stop);
}

int worker_fail_lost(const struct worker *worker)
{
    if (worker->is_registered)
        return fail(EIO,
                    "worker %u is stuck, so the app cannot stop cleanly; have that thread call "
                    "spw_worker_leave() when spw_service() returns false",
                    worker->index);
    return fail(EIO,
                "worker %u (lcore %u) is stuck, so the app cannot stop cleanly; look for a poller "
                "or timer that never returns",
                worker->index, worker->lcore);
}

static void report(const struct worker *worker)
{
    if (worker->is_registered)
        log_warning("worker %u has not finished a turn for %d s; have its thread call "
                    "spw_service() often, and spw_worker_leave() before it blocks",
                    worker->index, PATIENCE_S);
    else
        log_warning("worker %u (lcore %u, CPU %u) has not finished a turn for %d s; look for a "
                    "poller or timer that blocks, or for another task on its CPU",
                    worker->index, worker->lcore, worker->cpu, PATIENCE_S);
    history_add("worker %u has stopped turning", worker->index);
    history_log();
    worker_hooks->log_queues();
}

static void look_at(struct worker *worker)
{
    uint64_t cycles = counter_read(&worker->busy_cycles) + counter_read(&worker->idle_cycles) +
                      counter_read(&worker->unclocked_turns);

    if (worker->is_guest)
        worker->is_away = !worker->running && cycles == worker->watched_cycles;
    if (!worker->running || cycles != worker->watched_cycles) {
        if (worker->misses == MAX_MISSES) {
            log_notice("worker %u is turning again", worker->index);
            history_add("worker %u is turning again", worker->index);
        }
        worker->watched_cycles = cycles;
        worker->misses = worker->misses_since_stop = 0;
        return;
    }
    if (worker->misses < MAX_MISSES && ++worker->misses == MAX_MISSES)
        report(worker);
    if (spw_stopping() && worker->misses_since_stop < LAST_CHANCE)
        worker->misses_since_stop++;
    if (worker->misses == LATE_MISSES)
        worker_hooks->is_away(worker);
    if (worker->misses == LATE_MISSES || worker_is_lost(worker))
        event_raise(&any_change);
}

/* Whether every worker at work has made turns since any was last busy, and all of them idle. */
static bool workers_went_idle(void)
{
    bool all_turned = workers_are_released(), any_busy = false;

    for (unsigned i = 0; i < spw_worker_count(); i++) {
        const struct worker *worker = worker_get(i);

        all_turned &=
            !worker_is_awake(worker) || counter_read(&worker->idle_cycles) != worker->seen_idle;
        any_busy |= counter_read(&worker->busy_cycles) != worker->seen_busy;
    }
    for (unsigned i = 0; any_busy && i < spw_worker_count(); i++) {
        worker_get(i)->seen_busy = counter_read(&worker_get(i)->busy_cycles);
        worker_get(i)->seen_idle = counter_read(&worker_get(i)->idle_cycles);
    }
    return all_turned && !any_busy;
}

static void *keep_watch(void *unused)
{
    for (uint64_t look_ns = 0; !watch.ending;) {
        const uint64_t now = now_ns();

        if (now >= look_ns) {
            for (unsigned i = 0; i < spw_worker_count(); i++)
                look_at(worker_get(i));
            look_ns = now + NS_PER_SECOND / LOOKS_PER_SECOND;
        }
        if (now >= watch.deadline_ns || (watch.when_idle && workers_went_idle()))
            spw_stop();
        const uint64_t stop_ns =
            min_u64(watch.deadline_ns, watch.when_idle ? now + IDLE_LOOK_NS : FOREVER);

        WAIT_UNTIL(&watch.wake, atomic_exchange(&watch.replanned, false),
                   spw_stopping() ? look_ns : min_u64(look_ns, stop_ns));
    }
    return unused;
}

int watchdog_start(void)
{
    stop_asked = watch.ending = watch.when_idle = false;
    watch.deadline_ns = FOREVER;
    if (is_manual())
        return 0;
    stop_fd = eventfd(0, EFD_CLOEXEC);
    int err = stop_fd < 0 ? fail_no_descriptor()
                          : thread_start(&watch.thread, "spw-watchdog", NULL, keep_watch, NULL);

    watch.started = !err;
    return err;
}

void watchdog_end(void)
{
    watch.ending = true;
    replan();
    if (watch.started)
        pthread_join(watch.thread, NULL);
    watch.started = false;
    const int fd = atomic_exchange(&stop_fd, -1);

    if (fd >= 0)
        close(fd);
}
