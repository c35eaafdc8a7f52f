/* SPDX-License-Identifier: BSD-3-Clause */
/* What the scalar and the vector code for a striding RQ share. strides.c explains the lending. */
#ifndef MLX5_RX_STRIDES_H
#define MLX5_RX_STRIDES_H

#include "rx.h"

/* How a completion's byte_count is divided here. */
enum { FILLER_SHIFT = 31, STRIDES_SHIFT = 16, STRIDES_MASK = 0x3fff, LENGTH_MASK = 0xffff };

/*
 * The queue's own references to a buffer. It gives them to packets without an atomic step each.
 * The rest of the count is for clones.
 */
enum { REFERENCES = 1 << 15 };

void mlx5_refill_strides(struct rxq *queue);

/* Moves on to the next buffer, and replaces the current one if it was lent out. */
void mlx5_finish_buffer(struct rxq *queue);

/* A buffer that no packet refers to, or NULL. */
struct spw_packet *mlx5_find_spare(struct strides *strides);

/* Reads one completion, which must be there. Returns whether it has made `packet` a packet. */
bool mlx5_take_frame(struct rxq *queue, struct spw_packet *packet);

static inline struct spw_packet **buffer_of(struct rxq *queue, uint32_t entry)
{
    return &queue->buffers[entry & (queue->size - 1)];
}

static inline bool may_lend(struct strides *strides)
{
    return likely(strides->spare) || (strides->spare = mlx5_find_spare(strides));
}

/* Notes that n more packets, at least one, refer to the current buffer. */
static inline void lend(struct strides *strides, struct spw_packet *buffer, size_t n)
{
    if (!strides->lent)
        spw_packet_share(buffer, REFERENCES - 1);
    strides->lent = (uint16_t)(strides->lent + n);
}

/*
 * Takes n packets, or else one if it can, and returns how many. They are in hand before completions
 * are read, so an empty pool delays but loses nothing.
 */
static inline unsigned take_blanks(struct spw_pool *pool, struct spw_packet **packets, unsigned n)
{
    return pool_get(pool, packets, n) ? n : n > 1 && pool_get(pool, packets, 1);
}

/* Of n blanks, the first `count` have become packets. */
static inline void end_striding_burst(struct rxq *queue, struct spw_packet **packets, unsigned n,
                                      unsigned count, uint64_t bytes)
{
    if (count < n)
        pool_put(queue->base.pool, packets + count, n - count);
    rx_end_burst(queue, count, bytes);
    if (rx_needs_refill(queue))
        mlx5_refill_strides(queue);
}

#endif
