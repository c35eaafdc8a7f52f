/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An app's own figures and commands, for "spinwire stats", "top" and "call". They last until they
 * are removed, or until spw_cleanup().
 *
 * The functions are called on threads of the library's that are not workers, so they may block.
 * Each has one caller at a time, but different ones may run at once. spw_cleanup() waits for them,
 * so one that blocks should watch spw_stopping(); to end the app, call spw_stop() and return.
 *
 * A name is 1 to 128 bytes of UTF-8; it and the help are copied. A second of the same name is
 * refused with -EEXIST. Removing waits for a call that is under way, so that `arg` can then be
 * freed; do not remove from the control thread, for which that call may be waiting.
 */
#ifndef SPINWIRE_TELEMETRY_H
#define SPINWIRE_TELEMETRY_H

#include <stdio.h>

#include <spinwire/base.h>

SPW_BEGIN_DECLS

enum spw_metric_type {
    SPW_METRIC_COUNTER, /* only grows, and is also shown as a rate */
    SPW_METRIC_GAUGE,
};

/* Gives the present value, quickly. What workers write should be read with a relaxed atomic. */
typedef int64_t spw_metric_fn(void *arg);

/* After spw_init(). Not workers. */
int spw_metric_add(const char *name, enum spw_metric_type type, spw_metric_fn *fn, void *arg);
int spw_metric_remove(const char *name);

/*
 * Called like main(), with the command's name in argv[0]. It writes its answer, of up to 1 MiB, to
 * `out` and returns 0; or writes the cause and the remedy there, and returns anything else.
 */
typedef int spw_command_fn(int argc, char **argv, FILE *out, void *arg);

/* `help` is one line, or NULL. After spw_init(). Not workers. */
int spw_command_add(const char *name, const char *help, spw_command_fn *fn, void *arg);
int spw_command_remove(const char *name);

SPW_END_DECLS
#endif
