/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receiving. Each RQ entry points to one buffer, and the card fills them in order and writes a CQE
 * for each. A burst turns CQEs into packets, gives the CQEs back, and posts fresh buffers.
 */
#ifndef MLX5_RX_H
#define MLX5_RX_H

#include "queue_memory.h"

/* Buffers are posted in whole batches, which never cross the ring's end. */
enum { REFILL_BATCH = 32 };

struct rxq {
    struct spw_rxq base;
    struct cq cq;
    uint32_t size;
    uint32_t posted; /* both run on freely */
    uint32_t completed;
    uint32_t refill_at; /* refill when fewer are posted; 0 once the queue has stopped */
    struct mlx5_wqe_data_seg *wqes;
    volatile uint32_t *record;
    struct mlx5_wqe_data_seg wqe_model; /* all but the address */
    uint32_t number;
    _Atomic uint32_t failure;
    struct spw_packet model;      /* what every packet from this queue has in common */
    struct spw_packet *buffers[]; /* by RQ entry */
};

static inline size_t rxq_size(const struct spw_port_config *config)
{
    return sizeof(struct rxq) + config->rx_descriptors * sizeof(struct spw_packet *);
}

typedef void write_wqes_fn(struct rxq *queue, uint32_t slot, uint32_t n);

unsigned mlx5_receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n);
unsigned mlx5_receive_avx2(struct spw_rxq *base, struct spw_packet **packets, unsigned n);

/* Takes up to n packets of whatever kind, one CQE at a time, and adds up their bytes. */
unsigned mlx5_take_packets(struct rxq *queue, struct spw_packet **packets, unsigned n,
                           uint64_t *bytes);

void mlx5_write_wqes(struct rxq *queue, uint32_t slot, uint32_t n);

/* If the pool is empty, the next poll tries again, and meanwhile the card counts what it drops. */
static inline __attribute__((always_inline)) void rx_refill(struct rxq *queue,
                                                            write_wqes_fn *write_wqes)
{
    while (queue->posted - queue->completed < queue->refill_at) {
        uint32_t slot = queue->posted & (queue->size - 1);
        uint32_t empty = queue->size - (queue->posted - queue->completed);
        uint32_t n = min_u32(empty, queue->size - slot) / REFILL_BATCH * REFILL_BATCH;

        if (unlikely(!pool_get(queue->base.pool, &queue->buffers[slot], n))) {
            if (n == REFILL_BATCH ||
                !pool_get(queue->base.pool, &queue->buffers[slot], REFILL_BATCH))
                return;
            n = REFILL_BATCH;
        }
        write_wqes(queue, slot, n);
        queue->posted += n;
        order_stores_to_card();
        store_to_card(queue->record, queue->posted & 0xffff);
    }
}

/* The CQ is released before the RQ is refilled, so that the card cannot overrun it. */
static inline __attribute__((always_inline)) unsigned
rx_end_burst(struct rxq *queue, unsigned count, uint64_t bytes, write_wqes_fn *write_wqes)
{
    if (count) {
        cq_release(&queue->cq);
        counter_add(&queue->base.packets, count);
        counter_add(&queue->base.bytes, bytes);
    }
    rx_refill(queue, write_wqes);
    return count;
}

#endif
