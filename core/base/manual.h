/* SPDX-License-Identifier: BSD-3-Clause */
/* --no-threads: the app's test makes every turn itself, and moves the clock. */
#ifndef CORE_BASE_MANUAL_H
#define CORE_BASE_MANUAL_H

#include <spinwire/base.h>

/* What spw_cycles() gives, in nanoseconds; 0 in any other run. read_cycles() is always real. */
extern uint64_t manual_clock;

static inline bool is_manual(void)
{
    return __builtin_expect(manual_clock != 0, 0);
}

#endif
