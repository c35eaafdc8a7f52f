/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Counters. Every packet that is lost has a reason, so that for a forwarder, once it has stopped:
 *     frames on the wire in = rx_packets + the SPW_DROP_RX_ reasons
 *     rx_packets = tx_packets + all other reasons
 * A copy that a dont-trap or sniffer rule makes is one more frame in. No counter ever falls, nor
 * starts again when its port is reopened.
 */
#ifndef SPINWIRE_STATS_H
#define SPINWIRE_STATS_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_packet;

enum spw_drop_reason {
    SPW_DROP_RX_NO_BUFFER, /* the queue was full: the worker was late, or its pool empty */
    SPW_DROP_RX_OVERSIZE,  /* longer than the MTU allows */
    SPW_DROP_RX_FILTERED,  /* for an address that the port does not take */
    SPW_DROP_RX_BAD_FRAME, /* damaged on the wire */
    SPW_DROP_RX_OVERFLOW,  /* the card's own buffer was full, as when PCIe cannot keep up */
    SPW_DROP_RX_ERROR,     /* an error completion, or a broken queue */
    SPW_DROP_RX_STOPPED,   /* the port was down, or stopped with the packet still in its queue */
    SPW_DROP_TX_FULL,      /* the queue had no room, and the app gave up */
    SPW_DROP_TX_INVALID,   /* shorter than a header, over the MTU, or otherwise unsendable */
    SPW_DROP_TX_LINK_DOWN,
    SPW_DROP_TX_ERROR,   /* an error completion, a broken queue, or a failed write */
    SPW_DROP_TX_STOPPED, /* the port stopped before the card had sent it */
    SPW_DROP_RING_FULL,  /* this and the next two are for apps to report */
    SPW_DROP_POOL_EMPTY,
    SPW_DROP_APP,     /* the app's own decision; spw_drop_reason_add() gives it a better name */
    SPW_DROP_RX_RULE, /* a flow rule's drop action */
    SPW_DROP_TX_RULE,
    SPW_DROP_RX_MAC_CONTROL, /* a pause frame or the like, which ends at the card */
    SPW_DROP_LIMIT_ = 511,   /* no reason: it lets the type hold the app's own in C++ too */
};

#define SPW_MAX_DROP_REASONS 32      /* the library's, with room to grow */
#define SPW_MAX_APP_DROP_REASONS 256 /* the app's own, whose numbers come after those */

struct spw_port_stats {
    size_t size;
    uint64_t rx_packets; /* given to the app */
    uint64_t rx_bytes;
    uint64_t tx_packets; /* known to have been sent, which takes a card some milliseconds */
    uint64_t tx_bytes;   /* taken from the app, lost or not */
    uint64_t dropped;    /* the sum of drops[] */
    /* SPW_DROP_APP includes all the app's own reasons here; spw_port_drops() tells them apart. */
    uint64_t drops[SPW_MAX_DROP_REASONS];
};

/* Of a port's receive queue and its transmit queue of one index. Drops are counted by port. */
struct spw_queue_stats {
    size_t size;
    uint64_t rx_packets;
    uint64_t rx_bytes;
    uint64_t tx_packets; /* that left the queue, with any that the card then dropped */
    uint64_t tx_bytes;
};

/* One of a device's own counters, or a reason's drops. The name lasts until spw_cleanup(). */
struct spw_counter {
    const char *name;
    uint64_t value;
};

/*
 * Gives the app a reason of its own for spw_drop(), which lasts until spw_cleanup():
 *     static enum spw_drop_reason no_route;
 *     spw_drop_reason_add("no_route", &no_route);
 * A name is up to 31 lower-case letters, digits and underscores, and starts with a letter; it is
 * copied. Adding it again gives the same reason. It fails with -EEXIST for "all" and for the
 * library's names, which include any that starts with rx_ or tx_, and with -ENOSPC past
 * SPW_MAX_APP_DROP_REASONS. After spw_init(), under traffic too. Not workers.
 */
int spw_drop_reason_add(const char *name, enum spw_drop_reason *reason);

/*
 * Frees n packets and counts them against a port, or against SPW_NO_PORT. "spinwire capture
 * --drops" shows them as they are now. Any thread.
 */
void spw_drop(unsigned port, enum spw_drop_reason reason, struct spw_packet *const *packets,
              unsigned n);

/*
 * Such as "rx_no_buffer"; NULL for a number that is no reason. Counting from 0 to the first NULL
 * gives the library's reasons, and never leaves drops[]. Any thread.
 */
const char *spw_drop_name(unsigned reason);

/*
 * Totals since spw_init(), with what the card dropped: as of this call, or as last read if the card
 * is held up. SPW_NO_PORT has only drops. Not workers.
 */
int spw_port_stats(unsigned port, struct spw_port_stats *stats);

/*
 * The same drops by name: the library's reasons, and then the app's in the order of their adding.
 * Each packet is under one name, so "app" has only what was dropped as SPW_DROP_APP. Fills in up to
 * n, and returns how many reasons there are. Not workers.
 */
int spw_port_drops(unsigned port, struct spw_counter *drops, unsigned n);

/*
 * Totals since spw_init(). A queue that the port does not have at present gives what it had
 * counted, or zeros. It asks no device. Not workers.
 */
int spw_port_queue_stats(unsigned port, unsigned index, struct spw_queue_stats *stats);

/* Fills in up to n of the device's own counters, and returns how many it has. Not workers. */
int spw_port_counters(unsigned port, struct spw_counter *counters, unsigned n);

SPW_END_DECLS
#endif
