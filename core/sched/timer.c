/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each worker keeps its timers in a pairing heap, linked through the timers themselves. A node's
 * previous_ is its left sibling, or its parent if it has none.
 *
 * Another thread does not wait for the worker to start a timer, which would take a time slice
 * whenever the two share a CPU. It leaves a request, and the worker takes those before it looks at
 * any timer.
 */
#include <spinwire/ring.h>
#include <spinwire/timer.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/manual.h"
#include "control.h"
#include "worker.h"

enum { MAX_REQUESTS = 8192 };

/* Joins two heaps, either of which may be empty. */
static struct spw_timer *meld(struct spw_timer *a, struct spw_timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct spw_timer *first = b->due_ < a->due_ ? b : a, *second = first == a ? b : a;

    second->previous_ = first;
    second->next_ = first->child_;
    if (first->child_)
        first->child_->previous_ = second;
    first->child_ = second;
    return first;
}

/* Joins siblings in pairs from the left, then the pairs from the right, which keeps it shallow. */
static struct spw_timer *meld_siblings(struct spw_timer *sibling)
{
    struct spw_timer *pairs = NULL, *heap = NULL;

    while (sibling) {
        struct spw_timer *partner = sibling->next_, *rest = partner ? partner->next_ : NULL;
        struct spw_timer *pair = meld(sibling, partner);

        pair->next_ = pairs;
        pairs = pair;
        sibling = rest;
    }
    for (struct spw_timer *rest; pairs; pairs = rest) {
        rest = pairs->next_;
        heap = meld(heap, pairs);
    }
    return heap;
}

static void insert(struct worker *worker, struct spw_timer *timer)
{
    timer->child_ = NULL;
    timer->pending_ = true;
    worker->timers = meld(worker->timers, timer);
    worker->horizon = UINT64_MAX;
    if (timer->due_ < counter_read(&worker->chores_due))
        atomic_store_explicit(&worker->chores_due, timer->due_, memory_order_relaxed);
}

static void cancel(struct worker *worker, struct spw_timer *timer)
{
    if (!timer->pending_)
        return;
    timer->pending_ = false;
    if (timer == worker->timers) {
        worker->timers = NULL;
    } else {
        struct spw_timer *previous = timer->previous_;

        *(previous->child_ == timer ? &previous->child_ : &previous->next_) = timer->next_;
        if (timer->next_)
            timer->next_->previous_ = previous;
    }
    worker->timers = meld(worker->timers, meld_siblings(timer->child_));
}

/* How many requests for this timer its worker has yet to take. */
static uint64_t *requests_left(struct spw_timer *timer)
{
    return &timer->reserved_[0];
}

struct request {
    struct spw_timer *timer;
    uint64_t due, period;
};

static void schedule(struct worker *worker, const struct request *request)
{
    cancel(worker, request->timer);
    request->timer->due_ = request->due;
    request->timer->period_ = request->period;
    insert(worker, request->timer);
}

/* Only those that are there already, so that a caller cannot keep the worker here. */
static void take_requests(struct worker *worker)
{
    struct spw_ring *ring = atomic_load_explicit(&worker->timer_requests, memory_order_acquire);
    struct request request;

    for (unsigned left = ring ? spw_ring_count(ring) : 0;
         left && spw_ring_pop_burst(ring, &request, 1); left--) {
        schedule(worker, &request);
        __atomic_sub_fetch(requests_left(request.timer), 1, __ATOMIC_RELEASE);
    }
}

/* A timer's request may lie behind one that a third thread is still writing. */
static void take_requests_of(struct worker *worker, struct spw_timer *timer)
{
    while (__atomic_load_n(requests_left(timer), __ATOMIC_ACQUIRE))
        take_requests(worker);
}

void timers_stop_all(struct worker *worker)
{
    take_requests(worker);
    while (worker->timers)
        cancel(worker, worker->timers);
}

static void fire(struct worker *worker, struct spw_timer *timer, uint64_t now)
{
    cancel(worker, timer);
    if (timer->period_) {
        timer->due_ += ((now - timer->due_) / timer->period_ + 1) * timer->period_;
        insert(worker, timer);
    }
    worker->did_job = true;
    timer->fn_(timer->arg_);
}

uint64_t timers_run(struct worker *worker, uint64_t now)
{
    for (;;) {
        take_requests(worker);
        struct spw_timer *timer = worker->timers;

        if (!timer || timer->due_ >= now)
            return timer ? timer->due_ : UINT64_MAX;
        /* Either a thread that restarts it sees this and waits, or the worker sees its request. */
        worker->firing = timer;
        if (!__atomic_load_n(requests_left(timer), __ATOMIC_SEQ_CST))
            fire(worker, timer, now);
        atomic_store_explicit(&worker->firing, NULL, memory_order_release);
    }
}

/* The fields that say what a timer does, which other threads read to choose their way. */
#define shared(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

struct setting {
    struct request request;
    void (*fn)(void *arg);
    void *arg;
};

static void bind(struct spw_timer *timer, unsigned index, const struct setting *setting)
{
    __atomic_store_n(&timer->fn_, setting->fn, __ATOMIC_RELAXED);
    __atomic_store_n(&timer->arg_, setting->arg, __ATOMIC_RELAXED);
    __atomic_store_n(&timer->worker_, index, __ATOMIC_RELAXED);
}

static int set(struct worker *worker, void *arg)
{
    const struct setting *setting = arg;
    struct spw_timer *timer = setting->request.timer;

    if (timer->worker_ != worker->index &&
        (__atomic_load_n(requests_left(timer), __ATOMIC_ACQUIRE) || timer->pending_))
        return -EBUSY;
    take_requests_of(worker, timer);
    bind(timer, worker->index, setting);
    schedule(worker, &setting->request);
    return 0;
}

static struct spw_ring *requests_of(struct worker *worker)
{
    const struct spw_ring_config config = {
        .size = sizeof(config), .capacity = MAX_REQUESTS, .element_size = sizeof(struct request)};
    struct spw_ring *ring = worker->timer_requests, *fresh;

    if (ring || spw_ring_create(&fresh, &config))
        return ring;
    if (!atomic_compare_exchange_strong(&worker->timer_requests, &ring, fresh))
        spw_ring_destroy(fresh);
    return worker->timer_requests;
}

/* A timer that is to do something else than before must wait, or it might yet do the old thing. */
static bool leave_request(struct worker *worker, const struct setting *setting)
{
    struct spw_timer *timer = setting->request.timer;
    const bool is_new = !shared(timer->fn_);

    if (this_worker || !worker_is_awake(worker) || !requests_of(worker) ||
        (!is_new && (shared(timer->fn_) != setting->fn || shared(timer->arg_) != setting->arg ||
                     shared(timer->worker_) != worker->index)))
        return false;
    if (is_new)
        bind(timer, worker->index, setting);
    __atomic_add_fetch(requests_left(timer), 1, __ATOMIC_SEQ_CST);
    if (!spw_ring_push_burst(worker->timer_requests, &setting->request, 1)) {
        __atomic_sub_fetch(requests_left(timer), 1, __ATOMIC_RELAXED);
        return false;
    }
    worker_poke(worker);
    return true;
}

/*
 * A timer fires once the clock has passed its time. A test's clock stands still, so there the time
 * is a tick early; but not for one that a timer starts with no delay, or the turn would never end.
 */
static struct request request_for(struct spw_timer *timer, uint64_t delay_ns, uint64_t period_ns)
{
    if (!is_manual())
        return (struct request){timer, read_cycles() + ns_to_cycles(delay_ns),
                                period_ns ? ns_to_cycles(period_ns) + 1 : 0};
    if (!delay_ns && this_worker && this_worker->firing)
        delay_ns = NS_PER_US;
    return (struct request){timer, manual_clock + ns_to_cycles(delay_ns) - 1,
                            ns_to_cycles(period_ns)};
}

int spw_timer_start(struct spw_timer *timer, unsigned index, uint64_t delay_ns, uint64_t period_ns,
                    void (*fn)(void *arg), void *arg)
{
    struct worker *worker = worker_get(index);
    struct setting setting = {request_for(timer, delay_ns, period_ns), fn, arg};

    if (!worker)
        return -EINVAL;
    if (!fn)
        return fail(EINVAL, "a timer's function is NULL; pass the function to call");
    int err = 0;

    if (!leave_request(worker, &setting))
        err = worker_call(worker, set, &setting, __func__);
    else if (worker->firing == timer)
        err = worker_call(worker, worker_pass, NULL, __func__);
    if (err == -EBUSY)
        return fail(EBUSY, "the timer is pending on worker %u; stop it first", timer->worker_);
    if (worker != this_worker)
        worker_rouse(worker);
    return err;
}

static int stop(struct worker *worker, void *timer)
{
    take_requests_of(worker, timer);
    cancel(worker, timer);
    return 0;
}

int spw_timer_stop(struct spw_timer *timer)
{
    /* One that was never started names worker 0, but any worker may stop it. */
    if (!shared(timer->fn_))
        return 0;
    struct worker *worker = worker_get(shared(timer->worker_));

    /* With none, its run has ended, and it was stopped then. */
    return worker ? worker_call(worker, stop, timer, __func__) : 0;
}
