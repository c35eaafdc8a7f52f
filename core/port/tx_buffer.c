/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Between turns a buffer is shut: no output has room, so a turn's first packet comes here. That
 * opens the buffer and puts it on its worker's list, which the end of the turn empties.
 */
#include <spinwire/packet.h>
#include <spinwire/stats.h>
#include <spinwire/tx_buffer.h>

#include "base/error.h"
#include "queue.h"

static _Thread_local struct spw_tx_buffer *open_buffers __attribute__((tls_model("initial-exec")));

int spw_tx_buffer_set_output(struct spw_tx_buffer *buffer, unsigned output, struct spw_txq *queue)
{
    if (output >= SPW_TX_BUFFER_OUTPUTS)
        return fail(EINVAL, "a transmit buffer has no output %u; number them from 0 to %d", output,
                    SPW_TX_BUFFER_OUTPUTS - 1);
    uint32_t outputs = __atomic_load_n(&buffer->outputs_, __ATOMIC_RELAXED);

    __atomic_store_n(&buffer->queues_[output], queue, __ATOMIC_RELEASE);
    while (outputs <= output &&
           !__atomic_compare_exchange_n(&buffer->outputs_, &outputs, output + 1, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return 0;
}

static void send_to(const struct spw_tx_buffer *buffer, unsigned output,
                    struct spw_packet *const *packets, unsigned n)
{
    struct spw_txq *queue = __atomic_load_n(&buffer->queues_[output], __ATOMIC_ACQUIRE);

    if (likely(queue))
        spw_tx_burst_or_drop(queue, packets, n);
    else
        spw_drop(SPW_NO_PORT, SPW_DROP_TX_STOPPED, packets, n);
}

static inline void empty_output(struct spw_tx_buffer *buffer, unsigned output)
{
    struct spw_packet **first = buffer->packets_[output];
    const unsigned n = (unsigned)(buffer->next_[output] - first);

    buffer->next_[output] = first;
    if (n)
        send_to(buffer, output, first, n);
}

static inline void shut(struct spw_tx_buffer *buffer)
{
    for (unsigned output = 0; output < buffer->open_outputs_; output++) {
        empty_output(buffer, output);
        buffer->end_[output] = buffer->packets_[output];
    }
    buffer->open_outputs_ = 0;
    buffer->worker_ = NULL;
}

void tx_buffers_flush(void)
{
    for (struct spw_tx_buffer *buffer; (buffer = open_buffers); shut(buffer))
        open_buffers = buffer->link_;
}

static void check_user(const struct spw_tx_buffer *buffer)
{
    check_use(!buffer->worker_ || buffer->worker_ == this_worker,
              "two threads used a transmit buffer at once");
}

/* Gives room to this output, and to all that have a queue, so that a turn comes here only once. */
static void open_up(struct spw_tx_buffer *buffer, unsigned wanted)
{
    const uint32_t known = __atomic_load_n(&buffer->outputs_, __ATOMIC_RELAXED);
    const uint32_t outputs = wanted < known ? known : wanted + 1;

    for (unsigned output = buffer->open_outputs_; output < outputs; output++) {
        buffer->next_[output] = buffer->packets_[output];
        buffer->end_[output] = buffer->packets_[output] + SPW_TX_BUFFER_BURST;
    }
    buffer->open_outputs_ = outputs;
    if (!buffer->worker_) {
        buffer->worker_ = this_worker;
        buffer->link_ = open_buffers;
        open_buffers = buffer;
        worker_flush_after_turn(this_worker);
    }
}

void spw_tx_buffer_add_slowly_(struct spw_tx_buffer *buffer, unsigned output,
                               struct spw_packet *packet)
{
    check_user(buffer);
    if (unlikely(!this_worker)) {
        send_to(buffer, output, (struct spw_packet *[]){packet}, 1);
        return;
    }
    if (output < buffer->open_outputs_)
        empty_output(buffer, output);
    else
        open_up(buffer, output);
    *buffer->next_[output]++ = packet;
}

void spw_tx_buffer_flush(struct spw_tx_buffer *buffer)
{
    check_user(buffer);
    for (struct spw_tx_buffer **link = &open_buffers; *link; link = &(*link)->link_) {
        if (*link == buffer) {
            *link = buffer->link_;
            shut(buffer);
            return;
        }
    }
}
