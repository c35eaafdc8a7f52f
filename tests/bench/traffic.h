/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames of the lock-step benchmarks. Two streams that start alike give the same frames. */
#ifndef BENCH_TRAFFIC_H
#define BENCH_TRAFFIC_H

#include <stdbool.h>
#include <stdint.h>

enum { LONGEST_FRAME = 1514 };

/* A router's work: gateway N lies behind output N % OUTPUTS, which is a queue of the one card. */
enum { GATEWAYS = 16, OUTPUTS = 2 };

struct prefix {
    uint8_t address[4];
    uint8_t length, gateway;
};

/* The file has the two counts, and then the prefixes. A destination's gateway is the right one. */
struct routing {
    uint32_t route_count, destination_count;
    struct prefix prefixes[]; /* the routes, and then the destinations */
};

/* The destination's and the source's, in a frame for that gateway. */
void gateway_macs(unsigned gateway, uint8_t macs[12]);

/*
 * UDP over IPv4 in 1,024 flows, 64 bytes with the FCS. A mixed stream has 64, 594 and 1,518 bytes
 * as 7:4:1, and changes between UDP and TCP, which ends a compressed run, at one frame in eight.
 */
struct stream {
    bool mixed;
    uint8_t macs[12];
    const struct routing *routing; /* if set, the frames go to its destinations in turn */
    bool is_routed;                /* they are as a router sends them */
    uint64_t count;                /* of frames so far */
    /* The latest frame. */
    bool tcp;
    uint32_t length;
    uint8_t frame[LONGEST_FRAME];
};

void stream_advance(struct stream *stream);

/* What the stream's count was before this frame. */
uint64_t frame_number(const uint8_t *frame);

#endif
