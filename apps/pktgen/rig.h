/* SPDX-License-Identifier: BSD-3-Clause */
/* The ports, a sender and a receiver for each queue, and the workers that the main thread directs.
 */
#ifndef PKTGEN_RIG_H
#define PKTGEN_RIG_H

#include "receiver.h"
#include "sender.h"

extern struct rig {
    uint64_t port_mask; /* all that are open */
    struct sender *senders;
    struct receiver *receivers;
    unsigned sender_count, receiver_count, sending_ports;
    bool hardware_timestamps; /* on every port */
} rig;

/* A trial goes through these in turn. */
enum phase {
    RESTING,   /* frames are thrown away, and the main thread may read all results */
    PREPARING, /* the counters are cleared, and frames counted */
    SENDING,
    DRAINING,
};

int rig_set_up(void);
void rig_free(void);

/* Returns once every worker is in that phase. Only PREPARING reads the plan. */
void rig_enter(enum phase phase, const struct plan *plan);

/* The workers outlast a stop, so that frames on their way are not taken for lost, until this. */
void rig_dismiss(void);

/* The speed of the slowest sending port in bits a second, or 0 if one's is unknown. */
double rig_line_speed(void);

/* Lets the main thread wait a little. */
void rig_pause(void);

#endif
