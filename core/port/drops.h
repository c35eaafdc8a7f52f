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
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument makes a declaration. */
#define FOR_EACH_DROP_REASON(reason) \
    for (unsigned reason = 0; spw_drop_name(reason); (reason) = drop_reason_after(reason))
/* NOLINTEND(bugprone-macro-parentheses) */
unsigned drop_reason_after(unsigned reason);

/* Returns the reason that has that name, or -1. */
int drop_reason_find(const char *name);

/*
 * The library drops packets with spw_drop(), as an app does: that counts them, shows them to any
 * capture of drops, and frees them. These three are for where it does not fit.
 */

/* The packets stay the caller's to free. */
void port_note_drops(struct port *port, enum spw_drop_reason reason,
                     struct spw_packet *const *packets, unsigned n);

/* A frame of `len` bytes that is in no packet, and of which the first `at_hand` can be read. */
void port_note_dropped_frame(struct port *port, enum spw_drop_reason reason, const void *data,
                             uint32_t at_hand, uint32_t len);

/* Nothing is left to see of them. */
void port_count_drops(struct port *port, enum spw_drop_reason reason, uint64_t n);

/* Without what the device has counted. NULL is SPW_NO_PORT. */
uint64_t host_drops(const struct port *port, unsigned reason);

#endif
