/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The software stage of a queue: what its device cannot do, and its app has asked for. A queue with
 * no such work keeps its driver's own function. Transmit offloads are in offload.h.
 *
 *     driver -> rules and hash -> types and checksum status -> VLAN strip -> capture -> app
 *     app -> capture -> rules -> driver
 */
#ifndef CORE_PORT_SOFTWARE_H
#define CORE_PORT_SOFTWARE_H

#include <spinwire/net.h>

#include "queue.h"

enum { SOFTWARE_BATCH = 64 };

/*
 * Takes up to SOFTWARE_BATCH packets, moves those that it keeps to the front with their headers,
 * and returns how many. It drops the rest by name, and they do not count as received.
 */
typedef unsigned rx_rules_fn(struct spw_rxq *queue, struct spw_packet **packets,
                             struct spw_headers *headers, unsigned n);

/* A port's. Any thread reads it. */
struct software {
    _Atomic uint32_t rx_work; /* SPW_FEATURE_ bits */
    _Atomic(rx_rules_fn *) rx_rules;
    _Atomic(tx_burst_fn *) tx_rules; /* it passes packets on with rings_transmit() */
};

/* These serve any queue. */
rx_burst_fn software_receive;
tx_burst_fn software_transmit;

/* Under the port's lock: before its driver's open(), and after it. */
void software_reset(struct port *port);
void software_plan(struct port *port);

/*
 * Under the port's lock, under traffic too. Either step may be NULL. A burst that has begun may go
 * on with the old one, until queue_await_user() has returned.
 */
void software_set_rules(struct port *port, rx_rules_fn *rx, tx_burst_fn *tx);

/* SPW_FEATURE_ bits, for an open port. */
uint32_t features_in_device(const struct port *port);
uint32_t features_in_software(const struct port *port);

#endif
