/* SPDX-License-Identifier: BSD-3-Clause */
/* Writing pcapng with Ethernet interfaces and nanosecond times. */
#ifndef CLI_PCAPNG_H
#define CLI_PCAPNG_H

#include "../../../core/file/records.h"
#include "live.h"

void pcapng_begin(struct records *out);

/* Returns its number. There must be one before any packet, and before the end. */
uint32_t pcapng_add_interface(struct records *out, const char *name, uint32_t snap_len);

/* The packet's bytes follow its record, and then any reason, which becomes its comment. */
void pcapng_add(struct records *out, uint32_t interface, const struct record *record);

void pcapng_end(struct records *out, uint64_t written, uint64_t lost);

#endif
