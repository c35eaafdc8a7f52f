/* SPDX-License-Identifier: BSD-3-Clause */
/* A packet as a capture keeps it. The spinwire command gets these as they are. */
#ifndef CORE_PORT_RECORD_H
#define CORE_PORT_RECORD_H

#include <stdint.h>

enum { MAX_REASON_LEN = 31 };
enum { CAPTURE_IN = 1, CAPTURE_OUT = 2, MAX_SNAP_LEN = 65535, MAX_FILTER_LEN = 1000 };

struct record {
    uint64_t wall_ns;
    uint64_t lost_before; /* since the same thread's previous record */
    uint32_t len;
    uint32_t kept; /* bytes that follow */
    uint32_t direction;
    uint16_t port;       /* may be SPW_NO_PORT */
    uint16_t reason_len; /* of the name that follows the bytes of a packet that was dropped */
};

enum { MAX_RECORD_SIZE = sizeof(struct record) + (MAX_SNAP_LEN + MAX_REASON_LEN + 7) / 8 * 8 };

static inline uint32_t record_size(const struct record *record)
{
    return (uint32_t)sizeof(*record) + (record->kept + record->reason_len + 7) / 8 * 8;
}

#endif
