/* SPDX-License-Identifier: BSD-3-Clause */
/* The scalar receive path: the reference for the vector one, and its way with anything unusual. */
#include "rx.h"

#include "packet.h"

void mlx5_write_wqes(struct rxq *queue, uint32_t slot, uint32_t n)
{
    for (uint32_t i = slot; i < slot + n; i++) {
        queue->wqes[i] = queue->wqe_model;
        queue->wqes[i].addr = htobe64((uintptr_t)queue->buffers[i] + PACKET_DATA_OFFSET);
    }
}

static struct spw_packet *next_buffer(struct rxq *queue)
{
    return queue->buffers[queue->completed++ & (queue->size - 1)];
}

static void describe(const struct rxq *queue, const struct cqe *cqe, struct spw_packet *packet)
{
    packets_stamp(&packet, 1, &queue->model);
    packet->rx_checksums_ = cqe->checksums;
    packet->rx_type_ = cqe->type;
    packet->vlan_ = be16toh(cqe->vlan);
    packet->hash_ = be32toh(cqe->hash);
    packet->len_ = be32toh(cqe->byte_count);
    packet->mark_ = be32toh(cqe->mark) & 0xffffff;
}

/* An error costs its buffer. Some also stop the queue, whose other buffers come back as flushes. */
static void take_error(struct rxq *queue, const struct cqe *cqe)
{
    struct spw_packet *buffer = next_buffer(queue);
    bool flushed = cqe->syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    bool too_long = cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;

    if (queue->refill_at && (flushed || cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR ||
                             cqe->syndrome == MLX5_CQE_SYNDROME_LOCAL_PROT_ERR)) {
        queue->refill_at = 0;
        atomic_store(&queue->failure, cqe_failure(cqe));
    }
    if (!flushed)
        port_count_drops(queue->base.port, too_long ? SPW_DROP_RX_OVERSIZE : SPW_DROP_RX_ERROR, 1);
    pool_put(queue->base.pool, &buffer, 1);
    queue->cq.index++;
    cq_release(&queue->cq);
}

unsigned mlx5_take_packets(struct rxq *queue, struct spw_packet **packets, unsigned n,
                           uint64_t *bytes)
{
    const struct cqe *cqe;
    unsigned count = 0;

    while (count < n && (cqe = cq_peek(&queue->cq))) {
        if (unlikely(cqe->op_own >> 4 != MLX5_CQE_RESP_SEND)) {
            take_error(queue, cqe);
            continue;
        }
        struct spw_packet *packet = packets[count++] = next_buffer(queue);

        __builtin_prefetch((uint8_t *)packet + PACKET_DATA_OFFSET);
        describe(queue, cqe, packet);
        *bytes += packet->len_;
        queue->cq.index++;
    }
    return count;
}

unsigned mlx5_receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;
    uint64_t bytes = 0;
    unsigned count = mlx5_take_packets(queue, packets, n, &bytes);

    return rx_end_burst(queue, count, bytes, mlx5_write_wqes);
}
