/* SPDX-License-Identifier: BSD-3-Clause */
/* Transmit completions. */
#include "tx.h"

/* Frees the packets before `end`, which becomes the tail. */
__attribute__((always_inline)) static inline void free_until(struct txq *queue,
                                                             struct tx_position end)
{
    for (uint32_t next = queue->tail.packet, n; next != end.packet; next += n) {
        uint32_t slot = next & queue->mask;

        n = min_u32(end.packet - next, queue->size - slot);
        if (SPW_CHECKED)
            pool_check_sending(&queue->packets[slot], n, false);
        if (likely(!queue->alike.mixed && !(tx_kind(queue) >> 16 & SPW_SHARED_))) {
            packets_free_alike(tx_kind(queue), &queue->packets[slot], n);
        } else {
            spw_packet_free_bulk(&queue->packets[slot], n);
            queue->alike.mixed -= min_u32(queue->alike.mixed, n);
        }
    }
    queue->tail = end;
}

void mlx5_lose_from(struct txq *queue, uint16_t block, enum spw_drop_reason reason)
{
    struct tx_position sent = queue->tail;

    while (sent.block != queue->head.block && (uint16_t)sent.block != block)
        sent = queue->ends[sent.block & queue->mask];
    /* A block that starts no WQE of ours tells nothing of what was sent. */
    if ((uint16_t)sent.block != block)
        sent = queue->tail;
    counter_add(&queue->base.packets, sent.packet - queue->tail.packet);
    for (uint32_t lost = sent.packet; lost != queue->head.packet; lost++)
        port_note_drops(queue->base.port, reason, &queue->packets[lost & queue->mask], 1);
    free_until(queue, queue->head);
    queue->signalled = queue->head;
}

/* Only the vector path's careful way looks for a failure. */
static void fail_queue(struct txq *queue, uint32_t reason)
{
    queue->alike.room = 0;
    note_failure(queue->base.port, &queue->failure, reason);
}

/* The WQEs before the one that failed were sent; the card will send nothing after it. */
__attribute__((cold)) static void take_error(struct txq *queue, const struct cqe *cqe)
{
    mlx5_lose_from(queue, be16toh(cqe->wqe_counter), SPW_DROP_TX_ERROR);
    fail_queue(queue, cqe_failure(cqe));
}

unsigned mlx5_drop_burst(const struct txq *queue, struct spw_packet *const *packets, unsigned n)
{
    spw_drop(queue->base.port->id, SPW_DROP_TX_ERROR, packets, n);
    return n;
}

/* Stops at the first entry that the card has not written, or after the one that reaches `block`. */
static void take_until(struct txq *queue, uint32_t block)
{
    const struct cqe *cqe = cq_peek(&queue->cq);
    struct tx_position end;

    if (!cqe || unlikely(queue->head.block == queue->tail.block))
        return;
    do {
        if (unlikely(cqe->op_own >> 4 != MLX5_CQE_REQ)) {
            take_error(queue, cqe);
            return;
        }
        end = queue->ends[be16toh(cqe->wqe_counter) & queue->mask];
        queue->cq.index++;
    } while (end.block != block && (cqe = cq_peek(&queue->cq)));
    cq_release(&queue->cq);
    if (unlikely(end.block - queue->tail.block > queue->head.block - queue->tail.block)) {
        fail_queue(queue, FAILED_NONSENSE);
        return;
    }
    counter_add(&queue->base.packets, end.packet - queue->tail.packet);
    free_until(queue, end);
}

void mlx5_take_completions(struct txq *queue)
{
    take_until(queue, queue->head.block);
}

void mlx5_take_awaited(struct txq *queue)
{
    if (queue->signalled.block != queue->tail.block)
        take_until(queue, queue->signalled.block);
}

unsigned mlx5_end_with_completions(struct txq *queue, struct send_header *last, unsigned n)
{
    last->completion = COMPLETE_ALWAYS;
    tx_ring_doorbell(queue, last);
    mlx5_take_awaited(queue);
    queue->signalled = queue->head;
    return n;
}

void mlx5_flush(struct txq *queue)
{
    if (queue->signalled.block == queue->head.block || !tx_free_blocks(queue))
        return;

    struct send_header *wqe = tx_next_wqe(queue);
    tx_post(queue, wqe, MLX5_OPCODE_NOP, 0, 1, 0);
    tx_ask_for_completion(queue, wqe);
    tx_ring_doorbell(queue, wqe);
}
