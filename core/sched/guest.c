/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Guests: the app's threads that are workers for one turn at a time. Between turns a guest is like
 * a parked worker, whose jobs others do, so nothing waits for it.
 *
 * A turn begins and ends with no fence. Whoever leaves a job pays for both sides instead, by having
 * the kernel put a fence in every thread of the process.
 */
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/manual.h"
#include "worker.h"

static struct {
    pthread_mutex_t lock;
    pthread_key_t key; /* for its destructor */
    bool has_key;
    atomic_uint opening; /* counts spw_cleanup()s from 1, as they void every thread's place */
} guests = {.lock = PTHREAD_MUTEX_INITIALIZER, .opening = 1};

static _Thread_local struct {
    struct worker *place; /* NULL if there was none to be had */
    unsigned opening;
} own __attribute__((tls_model("initial-exec")));

void guest_fence(const struct worker *worker)
{
    if (worker->is_guest)
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}

static int give_up_queues(struct worker *worker, void *unused)
{
    (void)unused;
    worker_hooks->leave(worker);
    worker->has_ended = true;
    return 0;
}

void guest_release_if_away(struct worker *worker)
{
    if (worker->is_away)
        worker_try_call(worker, give_up_queues, NULL);
}

static void at_thread_end(void *place)
{
    struct worker *worker = place;

    pthread_mutex_lock(&guests.lock);
    if (own.opening == guests.opening) {
        worker_try_call(worker, give_up_queues, NULL);
        worker->is_guest = worker->is_away = false;
        worker_vacate(worker);
    }
    own.opening = 0;
    pthread_mutex_unlock(&guests.lock);
}

static bool can_have_guests(void)
{
    if (!guests.has_key && !is_manual() &&
        !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0))
        guests.has_key = !pthread_key_create(&guests.key, at_thread_end);
    return guests.has_key;
}

__attribute__((cold, noinline)) static void take_place(void)
{
    if (!spw_worker_count())
        return;
    pthread_mutex_lock(&guests.lock);
    own.opening = guests.opening;
    own.place = can_have_guests() ? worker_take_place() : NULL;
    if (own.place) {
        own.place->is_guest = true;
        own.place->turn_started = read_cycles();
        pthread_setspecific(guests.key, own.place);
    }
    pthread_mutex_unlock(&guests.lock);
    spw_turn_begin();
}

void guests_dismiss(void)
{
    pthread_mutex_lock(&guests.lock);
    guests.opening++;
    if (guests.has_key)
        pthread_key_delete(guests.key);
    guests.has_key = false;
    pthread_mutex_unlock(&guests.lock);
}

void spw_turn_begin(void)
{
    struct worker *worker = own.place;

    if (unlikely(this_worker))
        return;
    if (unlikely(own.opening != atomic_load_explicit(&guests.opening, memory_order_relaxed))) {
        take_place();
        return;
    }
    if (unlikely(!worker))
        return;
    this_worker = worker;
    this_user = (uintptr_t)worker;
    atomic_store_explicit(&worker->running, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&worker->job, memory_order_acquire)))
        worker_await_stand_in(worker);
}
