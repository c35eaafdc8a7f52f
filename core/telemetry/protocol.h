/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What passes between an app and the spinwire command, which is built with this file and place.c.
 * A connection carries one request, and then frames back. Numbers are in the host's byte order.
 */
#ifndef CORE_TELEMETRY_PROTOCOL_H
#define CORE_TELEMETRY_PROTOCOL_H

#include "../port/record.h"

enum { MAX_REQUEST_SIZE = 16384, MAX_REQUEST_WORDS = 64 };

enum frame_type {
    FRAME_REQUEST = 0x31575053, /* words, each ended by a NUL. The number changes with the rest */
    FRAME_JSON = 1,
    FRAME_TEXT,
    FRAME_ERROR,   /* one line of text */
    FRAME_PACKETS, /* records */
};

struct frame_header {
    uint32_t type;
    uint32_t size; /* of what follows */
};

/*
 * "capture PORT DIRECTIONS SNAP_LEN FILTER" is answered with JSON and then with packets. Once the
 * client shuts down its sending side, or the app ends, the last packets and JSON totals follow.
 * The filter is classic BPF, each instruction as 16 hex digits: code, jt, jf, k.
 *
 * A fifth word, REASONS, asks for drops. PORT may then be empty, for all: the first JSON has their
 * names in "ports", and more such JSON comes between the packets whenever those change.
 */

#endif
