/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An app's own figures and commands, for "spinwire stats", "top" and "call", Prometheus and
 * --stats-json. They last until they are removed, or until spw_cleanup().
 *
 * The app's functions are called on threads that are not workers, so they may block. Each has one
 * caller at a time, but different ones may run at once. spw_cleanup() waits for them, so one that
 * blocks should watch spw_stopping(); to end the app, call spw_stop() and return. For --stats-json,
 * the thread that waits for the workers to end calls each metric's function once they have.
 *
 * Names, labels and help are copied. A second of the same name and labels is refused with -EEXIST.
 * Removing waits for a call that is under way, so that `arg` can then be freed; do not remove from
 * the control thread, for which that call may be waiting.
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

#define SPW_MAX_LABELS 8

struct spw_label {
    const char *name;  /* spelt like a metric's */
    const char *value; /* up to 128 bytes of UTF-8 */
};

struct spw_metric_config {
    size_t size;
    /*
     * Up to 128 lower-case letters, digits and underscores, with a letter first. Prometheus has it
     * after spinwire_app_, and a counter's before _total, so it may not end in that.
     */
    const char *name;
    const char *help; /* up to 1024 bytes of UTF-8. Default: that of the name's first metric */
    enum spw_metric_type type;
    /* Metrics that share a name have one type, and the same labels with different values. */
    struct spw_label labels[SPW_MAX_LABELS];
    spw_metric_fn *fn; /* optional: what it gives is added to what has been counted */
    void *arg;
};

struct spw_metric;

/*
 * Makes a metric that starts at 0:
 *     struct spw_metric_config config = {
 *         .size = sizeof(config), .name = "lookups", .labels = {{"family", "ipv4"}}};
 *     spw_metric_create(&lookups, &config);
 * Leave it to spw_cleanup() if --stats-json should have it. Nobody may be counting on one that is
 * destroyed; NULL is ignored. After spw_init(), under traffic too. Not workers.
 */
int spw_metric_create(struct spw_metric **metric, const struct spw_metric_config *config);
int spw_metric_destroy(struct spw_metric *metric);

/*
 * Adds n, which only for a gauge may be negative. Each worker has a cache line of its own for this,
 * and needs no locked instruction. Any thread.
 */
SPW_HOT_ void spw_metric_count(struct spw_metric *metric, int64_t n);

/* The sum of what all threads have counted. It calls no function. Any thread. */
int64_t spw_metric_value(const struct spw_metric *metric);

/*
 * The short way to a metric that has only a function. Its name is any 1 to 128 bytes of UTF-8, as
 * in Prometheus it is a label's value. After spw_init(). Not workers.
 */
int spw_metric_add(const char *name, enum spw_metric_type type, spw_metric_fn *fn, void *arg);
int spw_metric_remove(const char *name);

/*
 * Called like main(), with the command's name in argv[0]. It writes its answer, of up to 1 MiB, to
 * `out` and returns 0; or writes the cause and the remedy there, and returns anything else.
 */
typedef int spw_command_fn(int argc, char **argv, FILE *out, void *arg);

/* A name is 1 to 128 bytes of UTF-8, and `help` one line or NULL. After spw_init(). Not workers. */
int spw_command_add(const char *name, const char *help, spw_command_fn *fn, void *arg);
int spw_command_remove(const char *name);

SPW_END_DECLS
#endif
