/* SPDX-License-Identifier: BSD-3-Clause */
/* Enhanced multi-packet WQEs: one header for many packets, so that the card reads a quarter as
 * much. */
#include "tx.h"

static bool fits_in_mpw(const struct txq *queue, const struct spw_packet *packet)
{
    return !(packet->flags_ & SPW_CHAINED_) && packet->len_ >= ETH_HEADER_LEN &&
           packet->len_ <= queue->max_len;
}

/* Writes one WQE with as many of the packets as will go in it, and returns how many that is. */
static unsigned write_mpw(struct txq *queue, struct spw_packet *const *packets, unsigned n)
{
    uint32_t room = min_u32(queue->max_segments, tx_free_blocks(queue) * SEGMENTS_PER_BLOCK);
    uint32_t segments = HEADER_SEGMENTS;
    unsigned count = 0;

    n = min_u32(n, tx_free_packets(queue));
    if (!room || !n)
        return 0;

    struct send_header *wqe = tx_begin_wqe(queue, OPCODE_ENHANCED_MPW);
    for (; count < n && segments < room && fits_in_mpw(queue, packets[count]); count++) {
        ((struct mlx5_wqe_data_seg *)wqe)[segments++] = tx_pointer(queue, packets[count], 0);
        tx_keep(queue, packets[count], packets[count]->len_);
    }
    tx_end_long_wqe(queue, wqe, segments);
    return count;
}

unsigned mlx5_transmit_mpw(struct spw_txq *base, struct spw_packet *const *packets, unsigned n)
{
    struct txq *queue = (struct txq *)base;
    uint32_t first_block = queue->head.block;
    unsigned taken = 0, step = 1;

    if (!tx_begin_burst(queue))
        return 0;
    for (; step && taken < n; taken += step)
        step = fits_in_mpw(queue, packets[taken]) ? write_mpw(queue, packets + taken, n - taken)
                                                  : mlx5_write_send(queue, packets[taken]);
    if (queue->head.block != first_block)
        tx_ring_doorbell(queue, false);
    return taken;
}
