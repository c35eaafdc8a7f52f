/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What Spinwire and DPDK share in the lock-step benchmarks: the card's turn, the checks and the
 * counting. The card delivers some frames, the host forwards them, and the card takes them back.
 * Only the host's turns count, in cycles, and in instructions if callgrind is running.
 *
 * Each byte on standard input asks for a sample, 'w' with warm caches and 'c' with cold ones. The
 * answer is a line with the packets and the cycles. A wrong or missing frame ends the program.
 */
#ifndef BENCH_TURNS_H
#define BENCH_TURNS_H

#include <stdbool.h>
#include <stdint.h>

#include "traffic.h"

enum app { APP_FORWARD, APP_METADATA, APP_TIMESTAMPS, APP_ROUTE };

struct work {
    enum app app;
    unsigned waiting; /* frames that a poll finds; with 0, a sample counts empty polls */
    unsigned burst;   /* how many it asks for */
    unsigned descriptors;
    bool mixed;
    const struct routing *routing; /* for APP_ROUTE */
};

/* Takes the arguments APP WAITING BURST DESCRIPTORS small|imix|ROUTING-FILE. */
const struct work *turns_begin(char **arguments);

/* The addresses that a forwarded frame must have: l2fwd's destination, and the card's own. */
extern const uint8_t forwarded_macs[12];

/* Call it before each poll. False once no more samples are wanted. */
bool card_turn(void);

/* If set, it is called between turns, and may let another thread have this one. False ends all. */
extern bool (*hand_over)(uint64_t turn);

/* In the first turns, which are not counted, a host that is no router calls audit_packet(). */
extern bool auditing;

struct metadata {
    uint32_t length;
    bool ipv4, tcp, udp;
    bool has_offloads; /* the next two */
    bool good_checksums;
    uint32_t hash;
    uint64_t timestamp;
};

void audit_packet(const struct metadata *packet);

__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);

#endif
