/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Gathering packets for each of an app's outputs, so that they leave in bursts.
 *
 * A worker sends what a transmit buffer holds at the end of the turn, so the buffer is always empty
 * between turns. Like a queue, it is for one thread at a time, and may pass from one to another. A
 * thread that is not a worker has no turns, and so sends each packet at once.
 */
#ifndef SPINWIRE_TX_BUFFER_H
#define SPINWIRE_TX_BUFFER_H

#include <spinwire/port.h>

SPW_BEGIN_DECLS

#define SPW_TX_BUFFER_OUTPUTS 64 /**< The outputs of a buffer: one for each possible port. */
#define SPW_TX_BUFFER_BURST 64   /**< An output sends early rather than hold more than this. */

/**
 * A transmit buffer. The app supplies its memory, zeroed, and keeps it until the end of any turn
 * that adds to it.
 */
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

/**
 * Connects an output to a queue. An output has none at first, and then drops its packets as
 * SPW_DROP_TX_STOPPED.
 * @param buffer The transmit buffer.
 * @param output The output's number.
 * @param queue The transmit queue, or NULL for none.
 * @return 0, or -EINVAL if `output` is not below SPW_TX_BUFFER_OUTPUTS.
 * @threads Any thread, even under traffic.
 */
int spw_tx_buffer_set_output(struct spw_tx_buffer *buffer, unsigned output, struct spw_txq *queue);

SPW_HOT_ void spw_tx_buffer_add_slowly_(struct spw_tx_buffer *buffer, unsigned output,
                                        struct spw_packet *packet);

/**
 * Takes a packet for an output. Each output keeps its packets in order, and sends them as
 * spw_tx_burst_or_drop() does.
 * @param buffer The transmit buffer.
 * @param output The output's number. It must be below SPW_TX_BUFFER_OUTPUTS, which is not checked.
 * @param packet The packet, which is no longer the caller's.
 * @threads One thread at a time for each buffer.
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

/**
 * Sends all that a buffer holds now, and not at the end of the turn. Its memory may then be freed.
 * @param buffer The transmit buffer.
 * @threads The thread that added the packets.
 */
SPW_HOT_ void spw_tx_buffer_flush(struct spw_tx_buffer *buffer);

SPW_END_DECLS
#endif
