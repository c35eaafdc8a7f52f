/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * An app's own metrics and commands.
 *
 * Metrics appear in `spinwire stats`, `spinwire top`, Prometheus and `--stats-json`, and
 * `spinwire call` runs commands. Both can be added under traffic, and last until they are removed
 * or until spw_cleanup(). Their names, labels and help are copied.
 *
 * The app's functions are called on threads that are not workers, so they may block. Each has one
 * caller at a time, but different ones may run at once. spw_cleanup() waits for them, so one that
 * blocks should watch spw_stopping(). To end the app from one, call spw_stop() and return. For
 * `--stats-json`, the thread that waits for the workers calls each metric's function once they have
 * ended.
 *
 * Removing a metric or a command waits for any call that is under way, so its `arg` can then be
 * freed. Do not do this on the control thread, which that call may itself be waiting for.
 */
#ifndef SPINWIRE_TELEMETRY_H
#define SPINWIRE_TELEMETRY_H

#include <stdio.h>

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/** How a metric behaves. */
enum spw_metric_type {
    SPW_METRIC_COUNTER, /**< It only grows, and is also shown as a rate. */
    SPW_METRIC_GAUGE,   /**< It may rise and fall. */
};

/**
 * Reads a metric, and should be quick. Use a relaxed atomic load for what workers write.
 * @param arg What was given with the function.
 * @return The present value.
 * @threads A thread that is not a worker calls it.
 */
typedef int64_t spw_metric_fn(void *arg);

#define SPW_MAX_LABELS 8 /**< The most labels that a metric can have. */

/** A label, which tells apart the metrics that share a name. */
struct spw_label {
    const char *name;  /**< Its name, which is spelt as a metric's is. */
    const char *value; /**< Its value, of up to 128 bytes of UTF-8. */
};

/** The options of spw_metric_create(). */
struct spw_metric_config {
    size_t size; /**< The size of this struct, which the caller sets. */
    /**
     * Up to 128 lower-case letters, digits and underscores, with a letter first. Prometheus shows
     * it after `spinwire_app_`, and adds `_total` to a counter's name, so leave that ending out.
     */
    const char *name;
    /** Up to 1024 bytes of UTF-8. The default is the help of the first metric with this name. */
    const char *help;
    enum spw_metric_type type; /**< Whether it is a counter or a gauge. */
    /**
     * Its labels. Metrics that share a name need the same type and labels, with different values.
     */
    struct spw_label labels[SPW_MAX_LABELS];
    spw_metric_fn *fn; /**< An optional function, whose result is added to what has been counted. */
    void *arg;         /**< It is passed to `fn`. */
};

/**
 * @struct spw_metric
 * A metric, from spw_metric_create().
 */
struct spw_metric;

/**
 * Makes a metric that starts at 0.
 * @code
 * struct spw_metric_config config = {
 *     .size = sizeof(config), .name = "lookups", .labels = {{"family", "ipv4"}}};
 * spw_metric_create(&lookups, &config);
 * @endcode
 * @param metric Receives the metric.
 * @param config Its name and other options.
 * @return 0, or a negative errno.
 * @retval -EINVAL An option is wrong, or does not agree with another metric of this name.
 * @retval -EEXIST A metric has the same name and labels.
 * @not_workers
 */
int spw_metric_create(struct spw_metric **metric, const struct spw_metric_config *config);

/**
 * Removes a metric, which no thread may still be using. If `--stats-json` should have it, leave it
 * to spw_cleanup() instead.
 * @param metric The metric. NULL does nothing.
 * @return 0, or -EDEADLK as for spw_metric_remove().
 * @threads Any thread but a worker.
 */
int spw_metric_destroy(struct spw_metric *metric);

/**
 * Adds to a metric. Each worker has a cache line of its own for this, and needs no locked
 * instruction.
 * @param metric The metric.
 * @param n The amount, which may be negative only for a gauge.
 * @threads Any thread.
 */
SPW_HOT_ void spw_metric_count(struct spw_metric *metric, int64_t n);

/**
 * Reads what has been counted on a metric, without calling its function.
 * @param metric The metric.
 * @return The sum over all threads.
 * @threads Any thread.
 */
int64_t spw_metric_value(const struct spw_metric *metric);

/**
 * Makes a metric that has only a function. This is shorter than spw_metric_create().
 * @param name Any 1 to 128 bytes of UTF-8. Prometheus shows it as the value of a label.
 * @param type Whether it is a counter or a gauge.
 * @param fn The function that reads it.
 * @param arg It is passed to `fn`.
 * @return 0, or a negative errno.
 * @retval -EINVAL The name or the type is wrong, or `fn` is NULL.
 * @retval -EEXIST A metric has this name already.
 * @not_workers
 */
int spw_metric_add(const char *name, enum spw_metric_type type, spw_metric_fn *fn, void *arg);

/**
 * Removes a metric that spw_metric_add() made.
 * @param name Its name.
 * @return 0, or a negative errno.
 * @retval -ENOENT No metric has this name.
 * @retval -EDEADLK The caller is a worker. Or the metric's function is running, and the caller is
 *     that function or the control thread.
 * @threads Any thread but a worker.
 */
int spw_metric_remove(const char *name);

/**
 * Carries out a command. It is called as main() is.
 * @param argc How many words there are.
 * @param argv The command's name, and then its arguments.
 * @param out Takes an answer of up to 1 MiB, or the cause of a failure and its remedy.
 * @param arg What was given to spw_command_add().
 * @return 0, or anything else for a failure.
 * @threads A thread that is not a worker calls it.
 */
typedef int spw_command_fn(int argc, char **argv, FILE *out, void *arg);

/**
 * Adds a command for `spinwire call`.
 * @param name Any 1 to 128 bytes of UTF-8.
 * @param help One line that describes it, or NULL.
 * @param fn The function that carries it out.
 * @param arg It is passed to `fn`.
 * @return 0, or a negative errno.
 * @retval -EINVAL The name is wrong, or `fn` is NULL.
 * @retval -EEXIST A command has this name already.
 * @not_workers
 */
int spw_command_add(const char *name, const char *help, spw_command_fn *fn, void *arg);

/**
 * Removes a command.
 * @param name Its name.
 * @return 0, -ENOENT if no command has this name, or -EDEADLK as for spw_metric_remove().
 * @threads Any thread but a worker.
 */
int spw_command_remove(const char *name);

SPW_END_DECLS
#endif
