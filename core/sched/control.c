/* SPDX-License-Identifier: BSD-3-Clause */
#include "control.h"

#include <spinwire/ring.h>
#include <spinwire/runtime.h>

#include "base/error.h"
#include "manual.h"
#include "rcu.h"

/* Workers leave these chores without a word, as telling of them would take a system call. */
#define CHORES_NS (100 * NS_PER_MS)
enum { MAX_QUEUED_CALLS = 1024 };

struct call {
    void (*fn)(void *arg);
    void *arg;
};

static _Thread_local bool on_control_thread;

static struct {
    atomic_bool ready, ending, called;
    pthread_t thread;
    void (*chores)(void);
    struct event wake;
    struct spw_ring *calls;
    _Atomic(struct notice *) notices; /* the newest first */
    _Atomic uint64_t alive_at_ns;
} control;

int refuse_worker(const char *caller)
{
    if (!this_worker)
        return 0;
    return fail(EDEADLK, "%s() may block, so a worker cannot call it; use spw_control_call()",
                caller);
}

int may_block(const char *caller)
{
    int err = refuse_worker(caller);

    if (!err && !control.ready)
        return fail(EINVAL, "%s() needs the runtime; call spw_init() first", caller);
    return err;
}

bool is_control_thread(void)
{
    return on_control_thread;
}

static void wake(void)
{
    if (!atomic_exchange(&control.called, true))
        event_raise(&control.wake);
}

int spw_control_call(void (*fn)(void *arg), void *arg)
{
    const struct call call = {fn, arg};

    if (!control.calls)
        return fail_with_text(EINVAL,
                              "spw_control_call() needs the runtime; call spw_init() first");
    if (!spw_ring_push_burst(control.calls, &call, 1))
        return fail_with_text(EAGAIN, "too many calls wait for the control thread; try again");
    /* A call that queues itself again is waiting for something, and must not spin. */
    if (!on_control_thread)
        wake();
    return 0;
}

void control_post(struct notice *notice)
{
    notice->next = atomic_load(&control.notices);
    while (!atomic_compare_exchange_weak(&control.notices, &notice->next, notice)) {
    }
    wake();
}

/* The caller frees it, unless it has withdrawn. */
struct errand {
    struct notice notice;
    int (*fn)(void *arg);
    void *arg;
    _Atomic enum errand_phase { WAITING, WITHDRAWN, BEGUN, DONE } phase;
    int result;
    char error[ERROR_MAX];
};

static bool end_waiting(struct errand *errand, enum errand_phase next)
{
    enum errand_phase waiting = WAITING;

    return atomic_compare_exchange_strong(&errand->phase, &waiting, next);
}

static void run_errand(struct notice *notice)
{
    struct errand *errand = (struct errand *)notice;

    if (!end_waiting(errand, BEGUN)) {
        free(errand);
        return;
    }
    errand->result = on_control_thread ? errand->fn(errand->arg)
                                       : fail(ECANCELED, "the app has ended; wait for the next");
    snprintf(errand->error, sizeof(errand->error), "%s", spw_error());
    errand->phase = DONE;
    event_raise(&any_change);
}

int control_run(int (*fn)(void *arg), void *arg)
{
    if (on_control_thread)
        return fn(arg);
    if (is_manual()) {
        on_control_thread = true;
        const int result = fn(arg);

        on_control_thread = false;
        return result;
    }
    struct errand *errand = malloc(sizeof(*errand));

    if (!errand)
        return fail_no_memory();
    *errand = (struct errand){.notice.deliver = run_errand, .fn = fn, .arg = arg};
    control_post(&errand->notice);
    while (!WAIT_UNTIL(&any_change, errand->phase == DONE, now_ns() + CHORES_NS / 2))
        if (work_is_unwanted() && end_waiting(errand, WITHDRAWN))
            return fail(ECANCELED,
                        "whoever asked has stopped waiting, so nothing was done; ask again");
    const int result = errand->result;

    if (result < 0)
        error_set("%s", errand->error);
    free(errand);
    return result;
}

static void deliver_notices(void)
{
    struct notice *oldest = NULL, *next;

    for (struct notice *one = atomic_exchange(&control.notices, NULL); one; one = next) {
        next = one->next;
        one->next = oldest;
        oldest = one;
    }
    for (; oldest; oldest = next) {
        next = oldest->next;
        oldest->deliver(oldest);
    }
}

/* Bounded, so that calls that queue more cannot starve the rest. */
static void make_queued_calls(unsigned most)
{
    struct call call;

    for (unsigned i = 0; i < most && spw_ring_pop_burst(control.calls, &call, 1); i++)
        call.fn(call.arg);
}

uint64_t control_silence_ns(void)
{
    const uint64_t then = atomic_load(&control.alive_at_ns);

    return now_ns() - then;
}

static void *control_thread(void *unused)
{
    uint64_t chores_ns = now_ns() + CHORES_NS;

    on_control_thread = true;
    for (bool last = false; !last;) {
        const uint64_t soon_ns =
            spw_ring_count(control.calls) ? now_ns() + 10 * NS_PER_MS : FOREVER;

        WAIT_UNTIL(&control.wake, atomic_exchange(&control.called, false),
                   min_u64(chores_ns, soon_ns));
        last = control.ending;
        control.alive_at_ns = now_ns();
        deliver_notices();
        make_queued_calls(MAX_QUEUED_CALLS);
        rcu_hand_over_retired();
        if (last || now_ns() >= chores_ns) {
            control.chores();
            chores_ns = now_ns() + CHORES_NS;
        }
    }
    return unused;
}

bool control_serve(void)
{
    bool has_work = control.notices || spw_ring_count(control.calls);

    on_control_thread = true;
    control.alive_at_ns = now_ns();
    deliver_notices();
    make_queued_calls(control.ending ? MAX_QUEUED_CALLS : spw_ring_count(control.calls));
    has_work |= rcu_hand_over_retired();
    control.chores();
    on_control_thread = false;
    return has_work;
}

int control_start(void (*chores)(void))
{
    const struct spw_ring_config calls = {.size = sizeof(calls),
                                          .capacity = MAX_QUEUED_CALLS,
                                          .element_size = sizeof(struct call),
                                          .single_consumer = true};

    control.chores = chores;
    control.ending = false;
    control.alive_at_ns = now_ns();
    int err = spw_ring_create(&control.calls, &calls);
    if (err)
        return err;
    control.ready = true;
    err =
        is_manual() ? 0 : thread_start(&control.thread, "spw-control", NULL, control_thread, NULL);
    if (err)
        control_finish();
    return err;
}

void control_stop_thread(void)
{
    control.ending = true;
    wake();
    if (is_manual())
        control_serve();
    else
        pthread_join(control.thread, NULL);
}

void control_finish(void)
{
    control.ready = false;
    deliver_notices(); /* After a stop they only free themselves. */
    spw_ring_destroy(control.calls);
    control.calls = NULL;
}
