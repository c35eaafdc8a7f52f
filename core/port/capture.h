/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copying a port's packets for a capture. While the port has one, its queues' burst functions are
 * the two here, which call the driver's; otherwise no packet comes this way. A capture of drops
 * leaves the bursts alone: it is called from where drops are counted.
 *
 * Each worker copies into a lane of its own, and never waits: what does not fit is counted.
 */
#ifndef CORE_PORT_CAPTURE_H
#define CORE_PORT_CAPTURE_H

#include <linux/filter.h>
#include <pthread.h>

#include "base/util.h"
#include "driver.h"
#include "drops.h"
#include "record.h"

struct filter {
    unsigned len; /* 0 passes everything */
    struct sock_filter code[MAX_FILTER_LEN];
};

/* Records between two positions, which run on freely. One that starts near the end runs past it. */
struct lane {
    _Alignas(CACHE_LINE) _Atomic uint64_t head; /* the worker's, as is all of this line */
    uint64_t lost_before;
    counter_t lost;
    uint8_t *bytes;
    uint8_t *frame; /* room to put one together */
    _Alignas(CACHE_LINE) _Atomic uint64_t tail;
};

struct capture {
    struct port *port; /* for drops, NULL is all ports and SPW_NO_PORT */
    bool of_drops;
    bool reasons[ALL_DROP_REASONS]; /* those that it wants */
    uint32_t directions;
    uint32_t snap_len;
    uint32_t lane_size; /* a power of two */
    unsigned lane_count;
    pthread_mutex_t last_lane_lock; /* that one is for all threads that are not workers */
    struct filter filter;
    struct lane lanes[];
};

static inline struct record *lane_record(const struct capture *capture, const struct lane *lane,
                                         uint64_t position)
{
    return (struct record *)(lane->bytes + (position & (capture->lane_size - 1)));
}

rx_burst_fn capture_receive;
tx_burst_fn capture_transmit;

/* How many captures of drops there are. While there is none, nobody calls the next two. */
extern atomic_uint drop_captures;

/* `port` is NULL for SPW_NO_PORT. */
__attribute__((cold)) void capture_drops(struct port *port, enum spw_drop_reason reason,
                                         struct spw_packet *const *packets, unsigned n);
__attribute__((cold)) void capture_dropped_frame(struct port *port, enum spw_drop_reason reason,
                                                 const void *data, uint32_t at_hand, uint32_t len);

/* Fails if there are as many captures of that port, or of drops, as there can be. */
int capture_attach(struct capture *capture);

/* Once it returns, no worker uses the capture. It needs no lock, and no worker's help. */
void capture_detach(const struct capture *capture);

#endif
