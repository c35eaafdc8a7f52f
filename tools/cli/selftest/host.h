/* SPDX-License-Identifier: BSD-3-Clause */
/* The host around the card. */
#ifndef SELFTEST_HOST_H
#define SELFTEST_HOST_H

#include "selftest.h"

/* Records versions, the processor and the card's slot; nothing that names the host. */
void host_describe(const char *address);

bool host_has_avx2(void);

/* The highest CPU that the process may use. */
int host_worker_cpu(void);

/* Seconds, of a clock that never steps. */
double seconds_now(void);

/* Naps for a moment. False once seconds_now() is past the deadline, or a signal has come. */
bool wait_more(double deadline);

#endif
