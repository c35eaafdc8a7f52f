/* SPDX-License-Identifier: BSD-3-Clause */
/* One spell of sending, and what came of it. */
#ifndef PKTGEN_TRIAL_H
#define PKTGEN_TRIAL_H

#include "sender.h"

/* How far under its rate a trial may stay, and still be taken as run at that rate. */
#define RATE_TOLERANCE 0.01

enum { LATENCY_MIN, LATENCY_MEAN, LATENCY_P50, LATENCY_P99, LATENCY_P999, LATENCY_MAX, LATENCIES };

/* Counts are for all ports together, and rates for each sending port. */
struct outcome {
    uint64_t sent, received, lost, reordered, duplicates, late, other;
    uint64_t own_drops; /* by pktgen's own ports */
    bool own_fault;     /* a receive queue of theirs broke, so they may have dropped more */
    double seconds, pps, bits_per_second;
    double max_lag_us;
    bool has_latency;
    double latency_us[LATENCIES];
};

/* Copies that come to different queues cannot be told from other frames, and hide any loss. */
static inline bool has_copies(const struct outcome *outcome)
{
    return outcome->received > outcome->sent;
}

/* A stop ends the sending early, but not the wait for what is on its way. */
struct outcome run_trial(const struct plan *plan);

#endif
