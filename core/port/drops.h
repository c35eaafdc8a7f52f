/* SPDX-License-Identifier: BSD-3-Clause */
/* The names of the ways to lose a packet, and the host's counts of them. Any thread. */
#ifndef CORE_PORT_DROPS_H
#define CORE_PORT_DROPS_H

#include <spinwire/stats.h>

#include "base/counter.h"

struct port;

enum { ALL_DROP_REASONS = SPW_MAX_DROP_REASONS + SPW_MAX_APP_DROP_REASONS };

/* A port has a row for each worker, then one for all other threads. */
typedef counter_t drop_row[ALL_DROP_REASONS];

/* The app's reasons and the rows of SPW_NO_PORT, which last as long as the workers. */
int drops_create(void);
void drops_destroy(void);

/* The library's, and then the app's. */
#define FOR_EACH_DROP_REASON(reason) \
    for (unsigned reason = 0; spw_drop_name(reason); (reason) = drop_reason_after(reason))
unsigned drop_reason_after(unsigned reason);

/* Returns the reason that has that name, or -1. */
int drop_reason_find(const char *name);

void port_count_drops(struct port *port, enum spw_drop_reason reason, uint64_t n);

/* Without what the device has counted. NULL is SPW_NO_PORT. */
uint64_t host_drops(const struct port *port, unsigned reason);

#endif
