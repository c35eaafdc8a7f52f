/* SPDX-License-Identifier: BSD-3-Clause */
#include "rcu.h"

#include <assert.h>
#include <stdatomic.h>
#include <urcu/urcu-qsbr.h>

#include <spinwire/rcu.h>

#include "base/error.h"
#include "base/manual.h"
#include "base/thread.h"
#include "control.h"
#include "watchdog.h"

struct retired {
    union {
        struct rcu_head rcu;
        struct retired *next; /* until it is handed over */
    };
    void (*release)(void *object);
    void *object;
} __attribute__((may_alias));

static_assert(sizeof(struct retired) <= sizeof(struct spw_rcu_head), "the public head has room");

/*
 * ThreadSanitizer cannot see into liburcu, so it is told what liburcu promises: all that comes
 * before a happens_before() precedes all that follows a later happens_after() of the same address.
 */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define happens_before(address) __tsan_release(address)
#define happens_after(address) __tsan_acquire(address)
#else
#define happens_before(address) (void)(address)
#define happens_after(address) (void)(address)
#endif

static char end_of_reading, end_of_release;
static _Atomic(struct retired *) waiting;
static atomic_bool handed_over;
static _Thread_local unsigned depth;

void rcu_worker_begin(void)
{
    urcu_qsbr_register_thread();
}

void rcu_worker_quiescent(void)
{
    happens_before(&end_of_reading);
    urcu_qsbr_quiescent_state();
}

void rcu_worker_offline(void)
{
    happens_before(&end_of_reading);
    urcu_qsbr_thread_offline();
}

void rcu_worker_online(void)
{
    urcu_qsbr_thread_online();
}

void rcu_worker_end(void)
{
    happens_before(&end_of_reading);
    urcu_qsbr_unregister_thread();
}

void spw_rcu_enter(void)
{
    if (!worker_is_reading() && depth++ == 0)
        urcu_qsbr_register_thread();
}

void spw_rcu_leave(void)
{
    if (!worker_is_reading() && depth && --depth == 0) {
        happens_before(&end_of_reading);
        urcu_qsbr_unregister_thread();
    }
}

bool rcu_is_reading(void)
{
    return depth;
}

/* liburcu's wait cannot be broken off, so one thread does it for all who ask. */
static struct {
    pthread_mutex_t starting;
    pthread_t thread;
    bool started;
    atomic_bool ending;
    _Atomic uint64_t asked, done;
    struct event wake;
} grace;

static void *wait_for_readers(void *unused)
{
    while (WAIT_UNTIL(&grace.wake, grace.ending || grace.asked != grace.done, FOREVER) &&
           grace.asked != grace.done) {
        const uint64_t asked = grace.asked;

        urcu_qsbr_synchronize_rcu();
        grace.done = asked;
        event_raise(&any_change);
    }
    return unused;
}

static const struct worker *lost_worker(void)
{
    for (unsigned i = 0; i < spw_worker_count(); i++)
        if (worker_is_lost(worker_get(i)))
            return worker_get(i);
    return NULL;
}

static int await_grace(void)
{
    const struct worker *lost = NULL;

    pthread_mutex_lock(&grace.starting);
    const int err =
        grace.started ? 0 : thread_start(&grace.thread, "spw-rcu", NULL, wait_for_readers, NULL);

    grace.started = !err;
    pthread_mutex_unlock(&grace.starting);
    if (err)
        return err;
    const uint64_t ticket = ++grace.asked;

    event_raise(&grace.wake);
    WAIT_UNTIL(&any_change, grace.done >= ticket || (lost = lost_worker()), FOREVER);
    return lost ? worker_fail_lost(lost) : 0;
}

int spw_rcu_synchronize(void)
{
    int err = refuse_worker(__func__);

    if (err)
        return err;
    if (depth)
        return fail(EDEADLK, "a reader cannot wait for readers; call spw_rcu_leave() first");
    if (spw_worker_count() && !is_manual())
        err = await_grace();
    else
        urcu_qsbr_synchronize_rcu();
    happens_after(&end_of_reading);
    return err;
}

void spw_rcu_retire(struct spw_rcu_head *head, void (*release)(void *object), void *object)
{
    struct retired *retired = (struct retired *)head;

    retired->release = release;
    retired->object = object;
    retired->next = atomic_load_explicit(&waiting, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&waiting, &retired->next, retired)) {
    }
}

static void release_retired(struct rcu_head *head)
{
    const struct retired *retired = (const struct retired *)head;

    happens_after(head);
    happens_after(&end_of_reading);
    /* liburcu has made this thread a reader already. */
    depth++;
    retired->release(retired->object);
    depth--;
    happens_before(&end_of_release);
}

bool rcu_hand_over_retired(void)
{
    struct retired *retired = atomic_exchange(&waiting, NULL);

    if (!retired)
        return false;
    if (is_manual())
        urcu_qsbr_synchronize_rcu();
    spw_rcu_enter();
    for (struct retired *next; retired; retired = next) {
        next = retired->next;
        happens_before(&retired->rcu);
        if (is_manual())
            release_retired(&retired->rcu);
        else
            urcu_qsbr_call_rcu(&retired->rcu, release_retired);
    }
    spw_rcu_leave();
    atomic_store(&handed_over, true);
    return true;
}

void rcu_finish(void)
{
    /* A release function may retire more. */
    for (rcu_hand_over_retired(); atomic_exchange(&handed_over, false); rcu_hand_over_retired())
        if (!is_manual())
            urcu_qsbr_barrier();
    happens_after(&end_of_release);
    grace.ending = true;
    event_raise(&grace.wake);
    if (grace.started)
        pthread_join(grace.thread, NULL);
    grace.ending = grace.started = false;
}
