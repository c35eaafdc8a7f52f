/* SPDX-License-Identifier: BSD-3-Clause */
/* Results on stdout, as a table, CSV or JSON. */
#ifndef PKTGEN_REPORT_H
#define PKTGEN_REPORT_H

#include "search.h"

int report_run(const struct outcome *outcome);
int report_search(const struct finding *findings, unsigned count);

#endif
