/* SPDX-License-Identifier: BSD-3-Clause */
/* A test's turns and its clock, under --no-threads. */
#include <spinwire/runtime.h>
#include <spinwire/testing.h>

#include "port/port.h"
#include "sched/manual.h"
#include "sched/rcu.h"

/* Timers add up to as much again, and must not wrap. */
#define LAST_TIME (UINT64_MAX / 4)

static int check_caller(const char *caller)
{
    if (!is_manual())
        return fail(EINVAL,
                    "%s() is for a run with no threads; give spw_init() the option --no-threads",
                    caller);
    if (rcu_is_reading() || is_control_thread())
        return fail(EDEADLK,
                    "%s() cannot be called by a reader or a callback; call it from the test, "
                    "outside spw_rcu_enter()",
                    caller);
    return 0;
}

int spw_test_turn(void)
{
    int err = check_caller(__func__);

    if (err || (err = refuse_worker(__func__)))
        return err;
    if (spw_stopping())
        return fail(ECANCELED, "the app has stopped, so it has no more turns; call spw_cleanup()");
    if (!workers_are_released())
        return fail(EINVAL, "the workers have no turns yet; call spw_start() first");
    bool did_work = manual_turn();

    for (unsigned id = 0; id < spw_port_count(); id++)
        port_await_refresh(port_get(id));
    did_work |= control_serve();
    if (!did_work)
        watchdog_note_idle();
    return did_work;
}

int spw_test_advance(uint64_t nanoseconds)
{
    const int err = check_caller(__func__);

    if (err)
        return err;
    if (nanoseconds > LAST_TIME - manual_clock)
        return fail(ERANGE, "the clock cannot go back, nor past 146 years; move it by less");
    manual_advance(manual_clock + nanoseconds);
    return 0;
}
