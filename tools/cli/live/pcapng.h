/* SPDX-License-Identifier: BSD-3-Clause */
/* Writing pcapng with one Ethernet interface and nanosecond times. Errors show in ferror(). */
#ifndef CLI_PCAPNG_H
#define CLI_PCAPNG_H

#include "live.h"

void pcapng_begin(FILE *out, const char *interface, uint32_t snap_len);

/* The packet's bytes follow its record. */
void pcapng_add(FILE *out, const struct record *record);

void pcapng_end(FILE *out, uint64_t written, uint64_t lost);

#endif
