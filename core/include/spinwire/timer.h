/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Timers that run on a worker, between its pollers.
 */
#ifndef SPINWIRE_TIMER_H
#define SPINWIRE_TIMER_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * A timer. The app supplies its memory, zeroed, and keeps it while the timer is pending. A timer
 * stops when its worker ends.
 */
struct spw_timer {
    uint64_t due_;
    uint64_t period_;
    void (*fn_)(void *arg);
    void *arg_;
    struct spw_timer *child_, *next_, *previous_;
    uint32_t worker_;
    uint32_t pending_;
    uint64_t reserved_[2];
};

/**
 * Starts a timer, or restarts a pending one. A periodic timer that is late fires once, and not
 * once for each period that it missed.
 * @param timer The timer.
 * @param worker The worker that is to call `fn`.
 * @param delay_ns The time until the first call.
 * @param period_ns The time between later calls, or 0 for a single call.
 * @param fn The function to call. It may start or stop the timer.
 * @param arg It is passed to `fn`.
 * @return 0, or a negative errno.
 * @retval -EINVAL There is no such worker, or `fn` is NULL.
 * @retval -EBUSY The timer is pending on another worker.
 * @retval -EIO A worker is stuck.
 * @threads That worker itself, or any thread that is not a worker. Other workers get -EDEADLK.
 */
int spw_timer_start(struct spw_timer *timer, unsigned worker, uint64_t delay_ns, uint64_t period_ns,
                    void (*fn)(void *arg), void *arg);

/**
 * Stops a timer, if it is pending. Once this returns, its function will not be called again.
 * @param timer The timer.
 * @return 0, or -EIO if the timer's worker is stuck.
 * @threads The timer's worker, or any thread that is not a worker. Other workers get -EDEADLK.
 */
int spw_timer_stop(struct spw_timer *timer);

SPW_END_DECLS
#endif
