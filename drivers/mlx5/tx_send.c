/* SPDX-License-Identifier: BSD-3-Clause */
/* One packet in a WQE: the reference path, and the only one for cards that need inline headers. */
#include "tx.h"

#include "headers.h"

enum { L2_INLINE = 18, MAX_INLINE_HEADERS = 256 };

static struct headers find_headers(const struct spw_packet *packet)
{
    uint8_t start[MAX_INLINE_HEADERS];

    if (packet->flags_ & SPW_CHAINED_)
        return parse_headers(start, spw_packet_read(packet, 0, start, sizeof(start)));
    return parse_headers(spw_packet_data(packet), min_u32(packet->len_, sizeof(start)));
}

/* Older cards steer a frame before they fetch it, by the headers that its WQE holds. */
static uint32_t inline_needed(const struct txq *queue, const struct spw_packet *packet,
                              uint32_t len)
{
    if (queue->inline_mode == INLINE_NONE)
        return 0;
    const struct headers headers = find_headers(packet);
    uint32_t end = queue->inline_mode == INLINE_L2   ? headers.l2_end
                   : queue->inline_mode == INLINE_IP ? headers.l3_end
                                                     : headers.l4_end;

    return min_u32(end > L2_INLINE ? end : L2_INLINE, len);
}

/* Points to all that lies past the inline bytes, never with a length of 0. NULL only counts. */
static uint32_t write_pointers(const struct txq *queue, struct mlx5_wqe_data_seg *pointers,
                               const struct spw_packet *segment, uint32_t inlined)
{
    uint32_t count = 0;

    for (; segment; segment = spw_packet_next(segment)) {
        uint32_t skipped = min_u32(inlined, segment->len_);

        inlined -= skipped;
        if (skipped == segment->len_)
            continue;
        if (pointers)
            pointers[count] = tx_pointer(queue, segment, skipped);
        count++;
    }
    return count;
}

static bool drop_invalid(const struct txq *queue, struct spw_packet *packet)
{
    spw_drop(queue->base.port->id, SPW_DROP_TX_INVALID, &packet, 1);
    return true;
}

bool mlx5_write_send(struct txq *queue, struct spw_packet *packet)
{
    uint32_t len = spw_packet_total_len(packet);

    if (unlikely(len < ETH_HEADER_LEN || len > queue->max_len))
        return drop_invalid(queue, packet);

    /* The first two inline bytes are in the header. */
    uint32_t inlined = inline_needed(queue, packet, len);
    uint32_t before_pointers = HEADER_SEGMENTS + (inlined + SEGMENT_SIZE - 3) / SEGMENT_SIZE;
    uint32_t segments = before_pointers + write_pointers(queue, NULL, packet, inlined);
    if (unlikely(segments > queue->max_segments))
        return drop_invalid(queue, packet);
    if (blocks_for(segments) > tx_free_blocks(queue) || !tx_free_packets(queue))
        return false;

    struct send_header *wqe = tx_begin_wqe(queue, MLX5_OPCODE_SEND);
    wqe->inline_len = htobe16((uint16_t)inlined);
    spw_packet_read(packet, 0, (uint8_t *)wqe + offsetof(struct send_header, inline_start),
                    inlined);
    write_pointers(queue, (struct mlx5_wqe_data_seg *)wqe + before_pointers, packet, inlined);
    tx_keep(queue, packet, len);
    tx_end_long_wqe(queue, wqe, segments);
    return true;
}

unsigned mlx5_transmit(struct spw_txq *base, struct spw_packet *const *packets, unsigned n)
{
    struct txq *queue = (struct txq *)base;
    uint32_t first_block = queue->head.block;
    unsigned taken = 0;

    if (!tx_begin_burst(queue))
        return 0;
    while (taken < n && mlx5_write_send(queue, packets[taken]))
        taken++;
    if (queue->head.block != first_block)
        tx_ring_doorbell(queue, false);
    return taken;
}
