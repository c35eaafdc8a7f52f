/* SPDX-License-Identifier: BSD-3-Clause */
/* One buffer a frame, in scalar code: the reference, and the vector path's way with the unusual. */
#include "cq.h"

void mlx5_fail_rxq(struct rxq *queue, uint32_t reason)
{
    queue->refill_at = 0;
    note_failure(queue->base.port, &queue->failure, reason);
}

void mlx5_count_rx_drop(struct rxq *queue, enum spw_drop_reason reason)
{
    counter_add(&queue->dropped, 1);
    port_count_drops(queue->base.port, reason, 1);
}

/* Some errors cost one frame. Others stop the queue, whose buffers then come back as flushes. */
void mlx5_count_rx_error(struct rxq *queue, const struct cqe *cqe)
{
    bool flushed = cqe->syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    bool too_long = cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;

    if (flushed || cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR ||
        cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_PROT_ERR)
        mlx5_fail_rxq(queue, cqe_failure(cqe));
    if (!flushed)
        mlx5_count_rx_drop(queue, too_long ? SPW_DROP_RX_OVERSIZE : SPW_DROP_RX_ERROR);
}

static void write_wqes(struct rxq *queue, uint32_t slot, struct spw_packet *const *fresh,
                       uint32_t n)
{
    const struct mlx5_wqe_data_seg model = queue->wqe_model;
    const uint64_t offset = (uint64_t)queue->model.offset_;
    struct mlx5_wqe_data_seg *wqes = &queue->wqes[slot];

    for (size_t i = 0; i < n; i++) {
        queue->buffers[slot + i] = fresh[i];
        wqes[i] = model;
        wqes[i].addr = htobe64((uintptr_t)fresh[i] + offset);
    }
}

static void refill(struct rxq *queue)
{
    rx_refill_single(queue, write_wqes);
}

unsigned mlx5_take_packets(struct rxq *queue, struct spw_packet **packets, unsigned n,
                           uint64_t *bytes)
{
    unsigned count = 0;

    n = rx_may_complete(queue) ? min_u32(n, rx_outstanding(queue)) : 0;
    while (count < n && rx_has_completion(queue)) {
        struct spw_packet *packet = packets[count] =
            queue->buffers[queue->completed++ & (queue->size - 1)];
        uint32_t place;

        __builtin_prefetch((uint8_t *)packet + PACKET_DATA_OFFSET);
        if (likely(rx_take_completion(queue, packet, &place) && rx_fits(queue, packet))) {
            *bytes += packet->len_;
            count++;
        } else {
            pool_put(queue->base.pool, &packets[count], 1);
            n = min_u32(n, count + rx_outstanding(queue));
        }
    }
    return count;
}

static unsigned receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;
    unsigned count = 0;
    uint64_t bytes = 0;

    if (rx_has_completion(queue)) {
        count = mlx5_take_packets(queue, packets, n, &bytes);
        rx_end_burst(queue, count, bytes);
    }
    if (rx_needs_refill(queue))
        refill(queue);
    return count;
}

const struct rx_mode mlx5_rx_single = {"scalar", receive, refill, NULL};
