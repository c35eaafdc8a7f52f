/* SPDX-License-Identifier: BSD-3-Clause */
/* The way of a frame through the switch. */
#ifndef BRIDGE_FORWARD_H
#define BRIDGE_FORWARD_H

#include <spinwire/spinwire.h>

enum { BURST = 64 };

/* Each worker has a transmit queue of its own on every port. */
struct output {
    struct spw_txq *queue;
    unsigned count;
    struct spw_packet *packets[BURST];
};

struct input {
    struct spw_rxq *queue;
    unsigned port, worker;
    struct output *outputs; /* its worker's, by port */
    uint64_t copies;        /* that flooding has added to the frames that came in */
    struct input *below;    /* the port's previous queue */
} __attribute__((aligned(64)));

/* The ports that frames may go to, as a mask. A port's outputs are filled in before its bit. */
extern _Atomic uint64_t switched_ports;

/* Adds the reasons for which it drops frames. Before the first poller. */
int name_drops(void);

/* The poller of an input. */
unsigned bridge(void *input);

#endif
