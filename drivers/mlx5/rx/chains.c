/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Frames longer than a buffer. Each RQ entry lists enough buffers for the longest frame; a frame
 * takes as many as it fills, and the rest stay in the entry for its next turn.
 */
#include "cq.h"

static struct spw_packet **buffers_of(struct rxq *queue, uint32_t entry)
{
    return &queue->buffers[(size_t)(entry & (queue->size - 1)) * queue->segments];
}

/* The list adds up to the longest frame that the MTU allows, so that the card drops longer ones. */
static void write_wqe(struct rxq *queue, uint32_t entry)
{
    struct mlx5_wqe_data_seg *wqe =
        &queue->wqes[(entry & (queue->size - 1)) << queue->log_wqe_size];
    struct spw_packet **buffers = buffers_of(queue, entry);
    uint32_t left = be32toh(queue->wqe_model.byte_count), room = queue->base.pool->data_room;

    for (uint32_t i = 0; i < queue->segments; i++, left -= room)
        wqe[i] = (struct mlx5_wqe_data_seg){
            .byte_count = htobe32(min_u32(left, room)),
            .lkey = queue->wqe_model.lkey,
            .addr = htobe64((uintptr_t)buffers[i] + (uint64_t)queue->model.offset_),
        };
    if (queue->segments < 1U << queue->log_wqe_size)
        wqe[queue->segments] = (struct mlx5_wqe_data_seg){.lkey = queue->list_end_key};
}

static bool fill_entry(struct rxq *queue, uint32_t entry)
{
    struct spw_packet **buffers = buffers_of(queue, entry);
    uint32_t missing = 0;

    while (missing < queue->segments && !buffers[missing])
        missing++;
    if (!pool_get(queue->base.pool, buffers, missing)) {
        memset(buffers, 0, missing * sizeof(*buffers));
        return false;
    }
    write_wqe(queue, entry);
    return true;
}

static void refill(struct rxq *queue)
{
    uint32_t empty = rx_vacant(queue), n = 0;

    while (n < empty && fill_entry(queue, queue->posted + n))
        n++;
    rx_post(queue, n);
}

/* The first buffer has been described with the whole frame's length. */
static struct spw_packet *take_chain(const struct rxq *queue, struct spw_packet **buffers)
{
    struct spw_packet *first = buffers[0], *last = first;
    uint32_t room = queue->base.pool->data_room;

    buffers[0] = NULL;
    for (uint32_t i = 1; last->len_ > room && i < queue->segments; i++) {
        packets_stamp(&buffers[i], 1, &queue->base.pool->fresh);
        buffers[i]->len_ = last->len_ - room;
        last->len_ = room;
        last->flags_ |= SPW_CHAINED_;
        last = last->next_ = buffers[i];
        buffers[i] = NULL;
    }
    return first;
}

static unsigned receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;
    const uint32_t first = queue->completed;
    unsigned count = 0;
    uint64_t bytes = 0;

    while (count < n && rx_has_completion(queue) && rx_may_complete(queue)) {
        struct spw_packet **buffers = buffers_of(queue, queue->completed++);
        uint32_t place;

        __builtin_prefetch((uint8_t *)buffers[0] + PACKET_DATA_OFFSET);
        if (likely(rx_take_completion(queue, buffers[0], &place) && rx_fits(queue, buffers[0]))) {
            bytes += buffers[0]->len_;
            packets[count++] = take_chain(queue, buffers);
        }
    }
    if (queue->completed != first)
        rx_end_burst(queue, count, bytes);
    if (rx_needs_refill(queue))
        refill(queue);
    return count;
}

const struct rx_mode mlx5_rx_chains = {"chains", receive, refill, NULL};
