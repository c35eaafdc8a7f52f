/* SPDX-License-Identifier: BSD-3-Clause */
/* Enhanced multi-packet WQEs: one header for many packets, so that the card reads a quarter as
 * much. */
#include "tx.h"

static bool fits_in_mpw(const struct txq *queue, const struct spw_packet *packet)
{
    return !(packet->flags_ & (NOT_FOR_MPW | queue->refused)) && packet->len_ >= ETH_HEADER_LEN &&
           packet->len_ <= queue->max_len;
}

/* Returns how many segments the packet takes, and writes it if that is no more than `room`. */
static uint32_t add_packet(const struct txq *queue, struct mlx5_wqe_data_seg *to, uint32_t room,
                           const struct spw_packet *packet, bool first)
{
    uint32_t segments = inline_segments(packet->len_);

    /* One that does not fit inline even in an empty WQE goes by pointer. */
    if (packet->len_ > queue->inline_len || (first && segments > room)) {
        if (room)
            *to = tx_pointer(queue, packet, 0);
        return 1;
    }
    if (segments <= room) {
        to->byte_count = htobe32(packet->len_ | MLX5_INLINE_SEG);
        memcpy((uint8_t *)to + sizeof(to->byte_count), spw_packet_data(packet), packet->len_);
    }
    return segments;
}

/* Writes one WQE with as many of the packets as will go in it, and returns how many that is. */
static unsigned write_mpw(struct txq *queue, struct spw_packet *const *packets, unsigned n)
{
    const uint32_t limit = min_u32(queue->max_segments, tx_free_blocks(queue) * SEGMENTS_PER_BLOCK);
    const uint16_t checksums = packets[0]->flags_ & CHECKSUMS;
    uint32_t segments = HEADER_SEGMENTS;
    uint64_t bytes = 0;
    unsigned count;

    n = min_u32(n, tx_free_packets(queue));
    if (!limit || !n)
        return 0;

    struct send_header *wqe = tx_next_wqe(queue);
    for (count = 0; count < n; count++) {
        const struct spw_packet *packet = packets[count];

        if (!fits_in_mpw(queue, packet) || (packet->flags_ & CHECKSUMS) != checksums)
            break;
        uint32_t more = add_packet(queue, (struct mlx5_wqe_data_seg *)wqe + segments,
                                   limit - segments, packet, !count);
        if (more > limit - segments)
            break;
        segments += more;
        bytes += packet->len_;
    }
    tx_post_mixed(queue, wqe, OPCODE_ENHANCED_MPW, segments, packets, count);
    tx_wrap(queue, wqe);
    counter_add(&queue->base.bytes, bytes);
    return count;
}

unsigned mlx5_transmit_mpw(struct spw_txq *base, struct spw_packet *const *packets, unsigned n)
{
    struct txq *queue = (struct txq *)base;
    uint32_t first_block = queue->head.block;
    unsigned taken = 0, step = 1;

    if (!tx_begin_burst(queue))
        return mlx5_drop_burst(queue, packets, n);
    for (; step && taken < n; taken += step)
        step = fits_in_mpw(queue, packets[taken]) ? write_mpw(queue, packets + taken, n - taken)
                                                  : mlx5_write_send(queue, packets[taken]);
    if (queue->head.block != first_block)
        tx_end_burst(queue, queue->last);
    return offload_rest(base, packets, n, taken, queue->max_len);
}
