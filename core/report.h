/* SPDX-License-Identifier: BSD-3-Clause */
/* The --stats-json file. */
#ifndef CORE_REPORT_H
#define CORE_REPORT_H

#include <jansson.h>

#include "pool.h"

/* Finds out at the start that the file cannot be written, and leaves an old one as it is. */
int report_check(const char *path);

/* report_begin() takes the figures while the ports are open; report_write() adds the leaks. */
json_t *report_begin(const char *instance, uint64_t run_ns);
int report_write(json_t *report, const char *path, struct lost_buffers lost);

#endif
