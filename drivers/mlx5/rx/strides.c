/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A striding RQ: the card packs many frames into one large buffer, and so reads far fewer RQ
 * entries. The large buffers are packets of a pool of their own, and a received packet is a
 * reference to one.
 *
 * A buffer is lent out like that only if a spare is in hand to take its place. Otherwise its frames
 * are copied, and it is posted again: whatever the app holds on to, the queue cannot run dry.
 *
 * The pool is the port's. So that workers need not meet there, a queue waits for a few of the
 * buffers that it has lent out, and uses them again itself.
 */
#include "strides.h"
#include "cq.h"

/* An entry is a segment of zeros, then one for the whole buffer. */
void mlx5_refill_strides(struct rxq *queue)
{
    /* Every entry gets its buffer at the start, before any queue has lent one out. */
    if (unlikely(!queue->buffers[0]) && queue->refill_at &&
        !packets_alloc_for_driver(queue->strides.pool, queue->buffers, queue->size))
        return;
    while (rx_needs_refill(queue)) {
        struct spw_packet **buffer = buffer_of(queue, queue->posted);
        struct mlx5_wqe_data_seg *wqe = &queue->wqes[(queue->posted & (queue->size - 1)) * 2 + 1];

        *wqe = queue->wqe_model;
        wqe->addr = htobe64((uintptr_t)spw_packet_data(*buffer));
        rx_post(queue, 1);
    }
}

struct spw_packet *mlx5_find_spare(struct strides *strides)
{
    for (size_t i = 0; i < STRIDE_BUFFERS_AWAITED; i++) {
        struct spw_packet *buffer = strides->awaited[i];

        /* The ordering puts every holder's reads before the reuse. */
        if (buffer && __atomic_load_n(&buffer->references_, __ATOMIC_ACQUIRE) == 1) {
            strides->awaited[i] = NULL;
            return buffer;
        }
    }
    return packet_alloc_for_driver(strides->pool);
}

/* Returns how many references the queue keeps: one, or none if it awaits enough already. */
static uint16_t await_buffer(struct strides *strides, struct spw_packet *buffer)
{
    for (size_t i = 0; i < STRIDE_BUFFERS_AWAITED; i++) {
        if (!strides->awaited[i]) {
            strides->awaited[i] = buffer;
            return 1;
        }
    }
    return 0;
}

void mlx5_finish_buffer(struct rxq *queue)
{
    struct strides *strides = &queue->strides;
    struct spw_packet **buffer = buffer_of(queue, queue->completed++);

    if (strides->lent) {
        const uint16_t kept = await_buffer(strides, *buffer);

        packet_return_loans(*buffer, (uint16_t)(REFERENCES - strides->lent - kept));
        *buffer = strides->spare;
        strides->spare = NULL;
    }
    strides->lent = 0;
    strides->next = 0;
}

void mlx5_release_strides(struct rxq *queue)
{
    mlx5_finish_buffer(queue);
    spw_packet_free(queue->strides.spare);
    queue->strides.spare = NULL;
    for (size_t i = 0; i < STRIDE_BUFFERS_AWAITED; i++) {
        spw_packet_free(queue->strides.awaited[i]);
        queue->strides.awaited[i] = NULL;
    }
}

/* Follows the card if it has moved on without saying, as it does after an error. */
static inline void go_to(struct rxq *queue, uint32_t place)
{
    while ((queue->completed ^ place >> 16) & (queue->size - 1) &&
           queue->completed != queue->posted)
        mlx5_finish_buffer(queue);
    queue->strides.next = place & 0xffff;
}

static void lend_or_copy(struct rxq *queue, struct spw_packet *packet, uint32_t offset)
{
    struct strides *strides = &queue->strides;
    struct spw_packet *buffer = *buffer_of(queue, queue->completed);
    const uint8_t *frame = (uint8_t *)buffer + PACKET_DATA_OFFSET + offset;

    if (unlikely(!may_lend(strides))) {
        packet->flags_ = 0;
        memcpy(spw_packet_data(packet), frame, packet->len_);
        counter_add(&strides->copied, 1);
        return;
    }
    lend(strides, buffer, 1);
    __builtin_prefetch(frame);
    packet_attach(packet, frame, &strides->pool->region);
}

/* Counts the frame as dropped if it is too long, or cannot be where its completion says. */
static inline bool is_sound(struct rxq *queue, uint32_t offset, uint32_t len)
{
    bool possible = len >= ETH_HEADER_LEN && offset + len <= STRIDE_BUFFER_SIZE &&
                    queue->strides.lent < queue->strides.per_buffer;

    if (likely(possible && len <= queue->strides.max_frame))
        return true;
    mlx5_count_rx_drop(queue, possible ? SPW_DROP_RX_OVERSIZE : SPW_DROP_RX_ERROR);
    return false;
}

/* Returns whether the completion is of a sound frame. With `keep`, `packet` gets its data. */
static inline __attribute__((always_inline)) bool take_frame(struct rxq *queue,
                                                             struct spw_packet *packet, bool keep)
{
    struct strides *strides = &queue->strides;
    uint32_t place = UINT32_MAX;

    if (unlikely(!rx_take_completion(queue, packet, &place)))
        return false;
    if (place != UINT32_MAX)
        go_to(queue, place);
    if (!rx_may_complete(queue))
        return false;

    uint32_t offset = strides->next << strides->log_size;
    bool wanted = !(packet->len_ >> FILLER_SHIFT); /* A filler only uses up a buffer's end. */
    strides->next += packet->len_ >> STRIDES_SHIFT & STRIDES_MASK;
    packet->len_ &= LENGTH_MASK;
    wanted = wanted && is_sound(queue, offset, packet->len_);
    if (wanted && keep)
        lend_or_copy(queue, packet, offset);
    if (strides->next >= strides->per_buffer)
        mlx5_finish_buffer(queue);
    return wanted;
}

void mlx5_drop_strides(struct rxq *queue)
{
    struct spw_packet description;

    while (rx_has_completion(queue))
        if (take_frame(queue, &description, false))
            mlx5_count_rx_drop(queue, SPW_DROP_RX_STOPPED);
    rx_end_burst(queue, 0, 0);
}

bool mlx5_take_frame(struct rxq *queue, struct spw_packet *packet)
{
    return take_frame(queue, packet, true);
}

static unsigned receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;
    unsigned count = 0;
    uint64_t bytes = 0;

    if (!rx_has_completion(queue))
        return 0;
    n = take_blanks(base->pool, packets, n);
    while (count < n && rx_has_completion(queue))
        if (likely(take_frame(queue, packets[count], true)))
            bytes += packets[count++]->len_;
    end_striding_burst(queue, packets, n, count, bytes);
    return count;
}

const struct rx_mode mlx5_rx_strides = {"strides", receive, mlx5_refill_strides, NULL};
