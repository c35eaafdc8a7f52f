/* SPDX-License-Identifier: BSD-3-Clause */
/* What tells an app's metrics apart: names, labels and help, checked so that Prometheus takes them.
 */
#ifndef CORE_TELEMETRY_SERIES_H
#define CORE_TELEMETRY_SERIES_H

#include <jansson.h>

#include <spinwire/telemetry.h>

enum { MAX_NAME_LEN = 128 };

bool is_utf8(const char *text);

/* Gives an object with "name", "type", "help" and "labels". */
int series_describe(const struct spw_metric_config *config, json_t **series);

/* Such as lookups{table="v4"}, for free(). NULL if there is no memory. */
char *series_key(json_t *series);

/* Fails if the two have one name, and cannot share it. A series with no help takes the other's. */
int series_agree(json_t *series, json_t *other);

#endif
