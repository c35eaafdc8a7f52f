/* SPDX-License-Identifier: BSD-3-Clause */
/* One buffer a frame, in vector code. This is the usual way to receive. */
#include "walk.h"

/* clang-format off */
#define FROM_PLAIN {0, 1, 3, 2,  7, 6, 5, 4,  NONE,  NONE,  3, 2, 1, 0,  NONE,  15, 14, 13, NO,  NONE}

/* By format / 2: the hash, the mark and the type. */
static const struct shuffles formats[] = {
    {FROM_PLAIN,
     {NONE,               3, 2, 1, 0,  NONE,  NONE,  7, 6, 5, 4,   NONE,  NONE,         NONE},
     {KEEP,               DROP,        KEEP,  KEEP,  DROP,         KEEP,  KEEP,         KEEP}},
    {FROM_PLAIN,
     {NONE,               NONE,        NONE,  NONE,  7, 6, 5, NO,  NONE,  1, 0, 4, NO,  NONE},
     {KEEP,               DROP,        KEEP,  KEEP,  DROP,         KEEP,  DROP,         KEEP}},
    {FROM_PLAIN,
     {NO, 0, NO, NO,      NONE,        NONE,  NONE,  7, 6, 5, 4,   NONE,  NONE,         NONE},
     {ALL, 0, ALL, ALL,   DROP,        KEEP,  KEEP,  DROP,         KEEP,  KEEP,         KEEP}},
};
/* clang-format on */

/* The packet's address gives the buffer's, so that no packet is touched here. */
SIMD_INLINE void write_wqes(struct rxq *queue, uint32_t slot, struct spw_packet *const *fresh,
                            uint32_t n)
{
    const vec offset = vec_load_64(&queue->model.offset_);
    const vec length_and_key = vec_load_64(&queue->wqe_model);
    struct spw_packet **buffers = &queue->buffers[slot];
    struct mlx5_wqe_data_seg *wqes = &queue->wqes[slot];

    for (; n; n -= REFILL_BATCH) {
#pragma GCC unroll 8
        for (size_t i = 0; i < REFILL_BATCH; i += 4) {
            const vec four = vec_load(&fresh[i]);

            vec_store(&buffers[i], four);
            fours_store_segments(&wqes[i], length_and_key, vec_add_64(four_from(four), offset));
        }
        fresh += REFILL_BATCH;
        buffers += REFILL_BATCH;
        wqes += REFILL_BATCH;
    }
}

/* The lengths are judged together, after the walk. Only LENGTH_WORD of each vector counts. */
struct placement {
    struct spw_packet **packets;
    struct spw_packet *const *buffers;
    ptrdiff_t data_offset;
    vec sum, longest;
};

SIMD_INLINE void deliver_accepted(struct placement *to, size_t i, vec head)
{
    struct spw_packet *packet = to->buffers[i];

    __builtin_prefetch((uint8_t *)packet + to->data_offset);
    vec_store(packet, head);
    to->sum = vec_add_32(to->sum, head);
    to->longest = vec_max_32(to->longest, head);
}

SIMD_INLINE bool deliver(struct placement *to, size_t i, vec head, const uint8_t *byte_count)
{
    (void)byte_count;
    to->packets[i] = to->buffers[i];
    deliver_accepted(to, i, head);
    return true;
}

SIMD_INLINE bool accept_place(struct placement *to, size_t i, const uint8_t *minis, size_t n)
{
    (void)minis;
    vec_store(&to->packets[i], vec_load(&to->buffers[i]));
    vec_store(&to->packets[i + n - 4], vec_load(&to->buffers[i + n - 4]));
    return true;
}

/* The card fills the RQ's entries in turn. */
SIMD_INLINE bool is_in_place(const struct placement *to, const struct cqe *cqe)
{
    (void)to, (void)cqe;
    return true;
}

/*
 * Ends a burst whose walk took `taken` and met something unusual. It drops the packets that claim
 * more than their buffers hold, and leaves the rest of the burst to scalar code.
 */
__attribute__((cold, noinline)) static unsigned
end_with_care(struct rxq *queue, struct spw_packet **packets, unsigned n, size_t taken)
{
    unsigned count = 0;
    uint64_t bytes = 0;

    for (size_t i = 0; i < taken; i++) {
        if (rx_fits(queue, packets[i])) {
            bytes += packets[i]->len_;
            packets[count++] = packets[i];
        } else {
            pool_put(queue->base.pool, &packets[i], 1);
        }
    }
    rx_end_burst(queue, count, bytes);
    return count + mlx5_rx_single.receive(&queue->base, packets + count, n - count);
}

/* A walk ends at the rings' end, and the burst goes on from their start. */
__attribute__((noinline)) static unsigned go_round(struct rxq *queue, struct spw_packet **packets,
                                                   unsigned n, unsigned count)
{
    return count + queue->mode->receive(&queue->base, packets + count, n - count);
}

SIMD __attribute__((noinline)) static unsigned refill_after(struct rxq *queue, unsigned count)
{
    rx_refill_single(queue, write_wqes);
    return count;
}

static void refill(struct rxq *queue)
{
    refill_after(queue, 0);
}

SIMD_INLINE unsigned end_poll(struct rxq *queue, unsigned count)
{
    return rx_needs_refill(queue) ? refill_after(queue, count) : count;
}

/*
 * The walk stays within the posted buffers. The two rings have one size, so a packet's place in the
 * CQ is also its buffer's in the RQ.
 */
SIMD_INLINE unsigned take_burst(struct rxq *queue, struct spw_packet **packets, unsigned n,
                                bool enhanced, ptrdiff_t data_offset)
{
    const uint32_t slot = rx_next_place(queue) & (queue->cq.size - 1);
    const size_t room = min_u32(n, rx_outstanding(queue));
    struct placement to = {packets, &queue->buffers[slot], data_offset, vec_zero(), vec_zero()};
    enum walk_end end;

    if (unlikely(!room))
        return end_with_care(queue, packets, n, 0);

    const unsigned count = (unsigned)walk_cq(queue, &to, packets, room, &end, enhanced);

    queue->completed += count;
    if (unlikely(end == WALK_BLOCKED || vec_word(to.longest, LENGTH_WORD) > queue->room))
        return end_with_care(queue, packets, n, count);
    rx_end_burst(queue, count, vec_word(to.sum, LENGTH_WORD));
    if (unlikely(end == WALK_AT_LIMIT && count < n))
        return go_round(queue, packets, n, count);
    return end_poll(queue, count);
}

/* These are apart from poll_cq(), so that its short ways set up no stack frame. */
SIMD __attribute__((noinline)) static unsigned take_basic(struct rxq *queue,
                                                          struct spw_packet **packets, unsigned n)
{
    return take_burst(queue, packets, n, false, PACKET_DATA_OFFSET);
}

SIMD __attribute__((noinline)) static unsigned
take_enhanced(struct rxq *queue, struct spw_packet **packets, unsigned n)
{
    return take_burst(queue, packets, n, true, PACKET_DATA_OFFSET);
}

/* A foreign pool has a headroom of its own, which other pools are spared the loading of. */
SIMD __attribute__((noinline)) static unsigned take_foreign(struct rxq *queue,
                                                            struct spw_packet **packets, unsigned n)
{
    return queue->enhanced ? take_burst(queue, packets, n, true, queue->model.offset_)
                           : take_burst(queue, packets, n, false, queue->model.offset_);
}

/* The short way, for an entry of which is_lone() is true. */
SIMD_INLINE unsigned take_lone(struct rxq *queue, struct spw_packet **packets, unsigned n,
                               struct glance first, bool plain, bool enhanced, bool foreign)
{
    const struct shuffles *shuffles = &queue->shuffles;

    order_loads_from_card();
    const vec head =
        plain
            ? head_of_plain(first.cqe, vec_load(&queue->model), vec_load(shuffles->from_plain))
            : head_of_mini((const uint8_t *)first.cqe, title_of(queue, vec_load(&queue->run.title)),
                           vec_load(shuffles->from_mini));
    const uint32_t len = vec_word(head, LENGTH_WORD);

    if (unlikely(!n || len > queue->room || !rx_outstanding(queue)))
        return end_with_care(queue, packets, n, 0);
    struct spw_packet *packet = packets[0] = queue->buffers[first.slot];

    __builtin_prefetch((uint8_t *)packet + (foreign ? queue->model.offset_ : PACKET_DATA_OFFSET));
    vec_store(packet, head);
    if (enhanced && plain)
        vec_store(&queue->run.title, head);
    if (!enhanced && unlikely(queue->model.rx_flags_ & SPW_RX_TIMED_))
        add_timestamps(queue, first.cqe, packets, 1);
    queue->cq.index++;
    queue->completed++;
    rx_end_burst(queue, 1, len);
    return end_poll(queue, 1);
}

/* A core that keeps up mostly finds one packet or none. */
SIMD_INLINE unsigned poll_cq(struct rxq *queue, struct spw_packet **packets, unsigned n,
                             bool enhanced, bool foreign)
{
    const struct glance first = glance_at(&queue->cq, enhanced);

    if (!is_new(first.kind))
        return end_poll(queue, 0);
    if (!is_lone(&queue->cq, first, enhanced))
        return (foreign ? take_foreign : enhanced ? take_enhanced : take_basic)(queue, packets, n);
    if (enhanced && first.kind == KIND_RUN)
        return take_lone(queue, packets, n, first, false, true, foreign);
    return take_lone(queue, packets, n, first, true, enhanced, foreign);
}

SIMD static unsigned receive_basic(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    return poll_cq((struct rxq *)base, packets, n, false, false);
}

SIMD static unsigned receive_enhanced(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    return poll_cq((struct rxq *)base, packets, n, true, false);
}

SIMD static unsigned receive_foreign(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;

    return queue->enhanced ? poll_cq(queue, packets, n, true, true)
                           : poll_cq(queue, packets, n, false, true);
}

const struct rx_mode mlx5_rx_vector_foreign = {SIMD_NAME, receive_foreign, refill, formats};
const struct rx_mode mlx5_rx_vector[] = {{SIMD_NAME, receive_basic, refill, formats},
                                         {SIMD_NAME, receive_enhanced, refill, formats}};
