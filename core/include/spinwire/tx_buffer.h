/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A transmit buffer gathers packets for each of an app's outputs, so that they leave in bursts.
 * The worker sends what it holds at the end of the turn, so between turns it is always empty. Like
 * a queue, it is for one thread at a time and may pass from one to another. A thread that is not a
 * worker has no turns, and sends each packet at once.
 */
#ifndef SPINWIRE_TX_BUFFER_H
#define SPINWIRE_TX_BUFFER_H

#include <spinwire/port.h>

SPW_BEGIN_DECLS

#define SPW_TX_BUFFER_OUTPUTS 64 /* enough to number them as the ports are */
#define SPW_TX_BUFFER_BURST 64   /* an output sends early rather than hold more */

/* The app supplies the memory, zeroed, and keeps it to the end of any turn that adds to it. */
struct spw_tx_buffer {
    struct spw_packet **next_[SPW_TX_BUFFER_OUTPUTS];
    struct spw_packet **end_[SPW_TX_BUFFER_OUTPUTS];
    struct spw_tx_buffer *link_;
    void *worker_;
    uint32_t outputs_, open_outputs_;
    uint64_t reserved_[5];
    struct spw_txq *queues_[SPW_TX_BUFFER_OUTPUTS];
    struct spw_packet *packets_[SPW_TX_BUFFER_OUTPUTS][SPW_TX_BUFFER_BURST];
};

/*
 * Leads an output to a queue. With NULL, as at first, its packets are dropped as
 * SPW_DROP_TX_STOPPED. Any thread, under traffic too.
 */
int spw_tx_buffer_set_output(struct spw_tx_buffer *buffer, unsigned output, struct spw_txq *queue);

SPW_HOT_ void spw_tx_buffer_add_slowly_(struct spw_tx_buffer *buffer, unsigned output,
                                        struct spw_packet *packet);

/*
 * Takes a packet for an output, which must be below SPW_TX_BUFFER_OUTPUTS. Each output keeps its
 * packets in order, and sends them as spw_tx_burst_or_drop() does.
 */
static inline void spw_tx_buffer_add(struct spw_tx_buffer *buffer, unsigned output,
                                     struct spw_packet *packet)
{
    struct spw_packet **next = buffer->next_[output];

    if (__builtin_expect(next == buffer->end_[output], 0)) {
        spw_tx_buffer_add_slowly_(buffer, output, packet);
    } else {
        *next = packet;
        buffer->next_[output] = next + 1;
    }
}

/* Sends everything now, and not at the end of the turn. The memory may then be freed. */
SPW_HOT_ void spw_tx_buffer_flush(struct spw_tx_buffer *buffer);

SPW_END_DECLS
#endif
