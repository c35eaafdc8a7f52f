/* SPDX-License-Identifier: BSD-3-Clause */
/* One packet in a WQE: the reference path, and the only one for cards that need inline headers. */
#include "tx.h"

#include <net/ethernet.h>

enum { L2_INLINE = 18, MAX_TSO_HEADERS = 192 };
enum { ADDRESSES_LEN = 2 * SPW_MAC_LEN, TAG_LEN = 4, INSERT_VLAN = 1 << 15 };

/* How a packet will be sent. */
struct plan {
    uint32_t inlined; /* bytes of the packet */
    uint32_t tag_len; /* and of a VLAN tag, which we put among them if there are any */
    uint16_t mss;
};

static struct spw_headers find_headers(const struct spw_packet *packet)
{
    uint8_t copy[MAX_INLINE_HEADERS];
    uint32_t len;
    const uint8_t *frame = tx_first_bytes(packet, copy, &len);

    return spw_parse(frame, len);
}

/* Older cards steer a frame before they fetch it, by the headers that its WQE holds. */
static uint32_t inline_needed(const struct txq *queue, const struct spw_packet *packet,
                              uint32_t len)
{
    if (queue->inline_mode == INLINE_NONE)
        return packet->flags_ & SPW_TX_VLAN && !queue->inserts_vlan ? min_u32(L2_INLINE, len) : 0;
    const struct spw_headers headers = find_headers(packet);
    uint32_t end = queue->inline_mode == INLINE_L2   ? headers.l3_offset
                   : queue->inline_mode == INLINE_IP ? headers.l4_offset
                                                     : headers.payload_offset;

    return min_u32(end > L2_INLINE ? end : L2_INLINE, len);
}

static bool refuse(const struct txq *queue, const struct spw_packet *packet,
                   enum invalid_cause cause, uint32_t found, uint32_t limit)
{
    port_count_invalid(queue->base.port, packet, cause, found, limit);
    return false;
}

/* It leaves alone the plan of a packet that fits in one frame, which needs only its checksums. */
static bool plan_tso(const struct txq *queue, const struct spw_packet *packet, uint32_t len,
                     const struct inner_plan *inner, struct plan *plan)
{
    const struct spw_headers headers = inner ? inner->headers : find_headers(packet);
    const uint32_t header_len = headers.payload_offset + plan->tag_len;
    const uint32_t max_mss = queue->max_len - min_u32(header_len, queue->max_len);
    const bool cut = len > headers.payload_offset + packet->mss_;

    if (headers.l4 != SPW_L4_TCP)
        return refuse(queue, packet, INVALID_TSO_PROTOCOL, 0, 0);
    if (len > queue->max_tso_len)
        return refuse(queue, packet, INVALID_TSO_LONG, len, queue->max_tso_len);
    if (header_len > MAX_TSO_HEADERS)
        return refuse(queue, packet, INVALID_TSO_HEADERS, header_len, MAX_TSO_HEADERS);
    if (!packet->mss_ || (cut && packet->mss_ > max_mss))
        return refuse(queue, packet, INVALID_TSO_MSS, packet->mss_, max_mss);
    if (cut) {
        plan->inlined = headers.payload_offset;
        plan->mss = packet->mss_;
    }
    return true;
}

/* Returns false, having counted it, if the packet cannot be sent. */
static bool make_plan(const struct txq *queue, const struct spw_packet *packet, uint32_t len,
                      const struct inner_plan *inner, struct plan *plan)
{
    *plan = (struct plan){.tag_len = packet->flags_ & SPW_TX_VLAN ? TAG_LEN : 0};
    if (len < ETH_HEADER_LEN) {
        port_count_unsendable(queue->base.port, packet, queue->max_len);
        return false;
    }
    if (packet->flags_ & SPW_TX_TSO) {
        if (!plan_tso(queue, packet, len, inner, plan))
            return false;
        if (plan->mss)
            return true;
    }
    plan->inlined = inline_needed(queue, packet, len);
    /* Linux and DPDK differ on whether SWP's offsets count a tag that the card inserts. */
    if (inner && inner->swp.inner_l3 && plan->tag_len && !plan->inlined)
        plan->inlined = L2_INLINE;
    return len + plan->tag_len <= queue->max_len ||
           refuse(queue, packet, INVALID_LONG, len + plan->tag_len, queue->max_len);
}

static void write_inline(struct send_header *wqe, const struct spw_packet *packet,
                         const struct plan *plan)
{
    uint8_t *to = (uint8_t *)wqe + offsetof(struct send_header, inline_start);

    if (!plan->tag_len) {
        wqe->inline_len = htobe16((uint16_t)spw_packet_read(packet, 0, to, plan->inlined));
    } else if (plan->inlined) {
        wqe->inline_len = htobe16((uint16_t)(plan->inlined + TAG_LEN));
        spw_packet_read(packet, 0, to, ADDRESSES_LEN);
        store_be32(to + ADDRESSES_LEN, (uint32_t)ETHERTYPE_VLAN << 16 | packet->tx_vlan_);
        spw_packet_read(packet, ADDRESSES_LEN, to + ADDRESSES_LEN + TAG_LEN,
                        plan->inlined - ADDRESSES_LEN);
    } else {
        store_be32(to - sizeof(wqe->inline_len), (uint32_t)INSERT_VLAN << 16 | packet->tx_vlan_);
    }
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

bool mlx5_can_offload(const struct spw_txq *base, const struct spw_packet *packet)
{
    const struct txq *queue = (const struct txq *)base;
    struct inner_plan inner;

    return !(packet->flags_ & queue->refused) || mlx5_plan_inner(queue, packet, &inner);
}

/* `inner` is NULL unless the offloads are for the packet inside a tunnel. */
static bool write_send(struct txq *queue, struct spw_packet *packet, const struct inner_plan *inner)
{
    uint32_t len = spw_packet_total_len(packet);
    struct plan plan;

    if (unlikely(!make_plan(queue, packet, len, inner, &plan))) {
        spw_packet_free(packet);
        return true;
    }

    /* The first two inline bytes are in the header. */
    uint32_t inline_len = plan.inlined ? plan.inlined + plan.tag_len : 0;
    uint32_t before_pointers = HEADER_SEGMENTS + (inline_len + SEGMENT_SIZE - 3) / SEGMENT_SIZE;
    uint32_t segments = before_pointers + write_pointers(queue, NULL, packet, plan.inlined);
    if (unlikely(segments > queue->max_segments)) {
        port_count_invalid(queue->base.port, packet, INVALID_SEGMENTS, segments - before_pointers,
                           queue->max_segments - before_pointers);
        spw_packet_free(packet);
        return true;
    }
    if (blocks_for(segments) > tx_free_blocks(queue) || !tx_free_packets(queue))
        return false;

    struct send_header *wqe = tx_next_wqe(queue);
    tx_post_mixed(queue, wqe, plan.mss ? MLX5_OPCODE_TSO : MLX5_OPCODE_SEND, segments, &packet, 1);
    wqe->mss = htobe16(plan.mss);
    if (inner) {
        wqe->swp = inner->swp;
        wqe->swp_flags = inner->swp_flags;
        wqe->checksums = inner->checksums;
    }
    write_inline(wqe, packet, &plan);
    write_pointers(queue, (struct mlx5_wqe_data_seg *)wqe + before_pointers, packet, plan.inlined);
    if (plan.mss) {
        counter_add(&queue->base.tso_frames, (len - plan.inlined + plan.mss - 1) / plan.mss);
        counter_add(&queue->base.tso_packets, 1);
    }
    tx_wrap(queue, wqe);
    counter_add(&queue->base.bytes, len);
    return true;
}

/* Each of these two has its own copy of write_send(), so plain packets pay nothing for tunnels. */
__attribute__((noinline, flatten)) static bool write_inner(struct txq *queue,
                                                           struct spw_packet *packet)
{
    struct inner_plan inner;

    return mlx5_plan_inner(queue, packet, &inner) && write_send(queue, packet, &inner);
}

__attribute__((flatten)) bool mlx5_write_send(struct txq *queue, struct spw_packet *packet)
{
    return unlikely(packet->flags_ & queue->refused) ? write_inner(queue, packet)
                                                     : write_send(queue, packet, NULL);
}

unsigned mlx5_transmit(struct spw_txq *base, struct spw_packet *const *packets, unsigned n)
{
    struct txq *queue = (struct txq *)base;
    uint32_t first_block = queue->head.block;
    unsigned taken = 0;

    if (!tx_begin_burst(queue))
        return mlx5_drop_burst(queue, packets, n);
    while (taken < n && mlx5_write_send(queue, packets[taken]))
        taken++;
    if (queue->head.block != first_block)
        tx_end_burst(queue, queue->last);
    return offload_rest(base, packets, n, taken, queue->max_len);
}
