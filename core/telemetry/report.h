/* SPDX-License-Identifier: BSD-3-Clause */
/* The --stats-json file, whose figures "spinwire stats" also gives. */
#ifndef CORE_TELEMETRY_REPORT_H
#define CORE_TELEMETRY_REPORT_H

#include <jansson.h>

#include "file/file.h"
#include "mem/pool.h"

struct port;

/* JSON holds only UTF-8. In a name that is not, each byte above 127 becomes a question mark. */
void set_text(json_t *object, const char *key, const char *text);
void set_count(json_t *object, const char *key, uint64_t value);

json_t *report_link(const struct port *port);
void report_features(json_t *object, const struct port *port); /* of an open one */

/*
 * report_begin() takes the figures while the ports are open, and asks no device for them.
 * report_write() adds the leaks, unless they are NULL, and frees the report.
 */
json_t *report_begin(const char *instance, uint64_t run_ns);
int report_write(json_t *report, struct file *file, const struct lost_buffers *lost);

/* report_begin() for a running app: it also tells which figures come from a cache, and its age. */
json_t *report_live(const char *instance, uint64_t run_ns);

#endif
