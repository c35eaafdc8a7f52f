/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reading a receive CQ. To save PCIe bandwidth, the card may compress a run of similar packets. One
 * whole CQE, the title, then has what they share, and each packet has a mini-CQE of eight bytes. A
 * run of n packets takes n places in the CQ, but the card writes only a few of them.
 *
 * In the basic layout, place 0 is the title and holds n. The mini-CQEs follow, eight to a place, in
 * places 1, 8, 16 and so on. An entry's owner bit shows whether it is new.
 *
 * In the enhanced layout, place 0 holds up to seven mini-CQEs, and the title is the last plain CQE
 * before them. An entry's lap byte, which counts the laps of the ring, shows whether it is new.
 */
#ifndef MLX5_RX_CQ_H
#define MLX5_RX_CQ_H

#include "rx.h"

#include "base/clock.h"

enum { FORMAT_COMPRESSED = 3 << 2, MINIS_PER_PLACE = 8, ENHANCED_MINIS = 7 };
enum { LAPS_BETWEEN_CLEANINGS = 64 };

static inline uint8_t cq_lap(const struct cq *cq, uint32_t index)
{
    return (uint8_t)(index >> __builtin_ctz(cq->size));
}

/*
 * An entry's kind is its last two bytes, op_own above the lap byte, less the signs of the lap that
 * is expected. The rest of the entry may be read only after a barrier.
 */
enum {
    KIND_STALE = MLX5_CQE_OWNER_MASK << 8 | 0xff, /* any of these bits */
    KIND_OPCODE_SHIFT = 12,
    KIND_UNWRITTEN = MLX5_CQE_INVALID << KIND_OPCODE_SHIFT,
    KIND_PACKET = MLX5_CQE_RESP_SEND << KIND_OPCODE_SHIFT,
    KIND_RUN = FORMAT_COMPRESSED << 8, /* in the enhanced layout, the opcode is its length less 1 */
};

/* What marks an entry at `index` as new. */
static inline uint32_t lap_sign(const struct cq *cq, uint32_t index, bool enhanced)
{
    return enhanced ? cq_lap(cq, index) : index & cq->size ? MLX5_CQE_OWNER_MASK << 8 : 0;
}

/* One load reads both bytes, so they are of one write of the card's. */
static inline uint32_t kind_of(const struct cqe *cqe, uint32_t sign, bool enhanced)
{
    typedef uint16_t __attribute__((may_alias)) two_bytes;
    const uint32_t bytes = le16toh(*(const volatile two_bytes *)&cqe->lap);

    return (bytes & (enhanced ? 0xffff ^ MLX5_CQE_OWNER_MASK << 8 : 0xff00)) ^ sign;
}

/* Whether its kind is KIND_PACKET, in fewer steps. */
static inline bool is_plain_packet(const struct cqe *cqe, uint32_t sign, bool enhanced)
{
    return enhanced ? kind_of(cqe, 0, true) == (KIND_PACKET | sign)
                    : load_from_card(&cqe->op_own) == (uint8_t)((KIND_PACKET | sign) >> 8);
}

static inline bool is_new(uint32_t kind)
{
    return !(kind & KIND_STALE) && kind != KIND_UNWRITTEN;
}

static inline bool begins_run(uint32_t kind)
{
    return (kind & (KIND_RUN | KIND_STALE)) == KIND_RUN;
}

/* The entry at `index`, if the card has written it. */
static inline const struct cqe *rx_peek(const struct cq *cq, uint32_t index, bool enhanced)
{
    const struct cqe *cqe = cq_entry(cq, index);

    if (!is_new(kind_of(cqe, lap_sign(cq, index, enhanced), enhanced)))
        return NULL;
    order_loads_from_card();
    return cqe;
}

static inline bool is_compressed(const struct cqe *cqe)
{
    return (cqe->op_own & FORMAT_COMPRESSED) == FORMAT_COMPRESSED;
}

static inline uint32_t run_length(const struct cqe *cqe, bool enhanced)
{
    return enhanced ? (cqe->op_own >> 4) + 1U : be32toh(cqe->byte_count);
}

static inline bool run_is_possible(const struct cq *cq, uint32_t length, bool enhanced)
{
    return length - 1 < (enhanced ? ENHANCED_MINIS : cq->size);
}

/* Writes a packet's first half. Its length is byte_count, whole. */
static inline void describe_plain(const struct rxq *queue, const struct cqe *cqe,
                                  struct spw_packet *packet)
{
    packets_stamp(&packet, 1, &queue->model);
    packet->rx_checksums_ = cqe->checksums;
    packet->rx_type_ = cqe->type;
    packet->vlan_ = be16toh(cqe->vlan);
    packet->hash_ = be32toh(cqe->hash);
    packet->len_ = be32toh(cqe->byte_count);
    packet->mark_ = be32toh(cqe->mark) & 0xffffff;
}

/* The title is left zero wherever a mini-CQE will fill in, and has no hash to pass on. */
static inline void begin_run(struct rxq *queue, const struct cqe *cqe, bool enhanced)
{
    struct spw_packet *title = &queue->run.title;

    if (!enhanced)
        describe_plain(queue, cqe, title);
    queue->run.length = run_length(cqe, enhanced);
    if (unlikely(!run_is_possible(&queue->cq, queue->run.length, enhanced))) {
        mlx5_fail_rxq(queue, FAILED_NONSENSE);
        queue->run.length = 1;
    }
    title->len_ = title->hash_ = 0;
    if (queue->format == MINI_MARK)
        title->mark_ = 0;
    if (queue->format == MINI_TYPE)
        title->rx_type_ = 0;
}

/* Mini-CQE number i of the run at `index`. Those after it in the same place follow it in memory. */
static inline const uint8_t *mini_at(const struct cq *cq, uint32_t index, uint32_t i, bool enhanced)
{
    uint32_t place = enhanced ? 0 : i < MINIS_PER_PLACE ? 1 : i - i % MINIS_PER_PLACE;

    return (const uint8_t *)cq_entry(cq, index + place) + i % MINIS_PER_PLACE * MINI_SIZE;
}

static inline void mark_unwritten(struct cqe *entries, size_t n)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++)
        entries[i].op_own = CQE_UNWRITTEN;
}

/*
 * Old bytes in a run's places must not pass for a CQE later. An owner bit would on the next lap, so
 * the basic layout has every run marked, before its places are given back.
 */
static inline void mark_places(const struct cq *cq, uint32_t index, uint32_t n)
{
    const uint32_t first = index & (cq->size - 1), before_end = min_u32(n, cq->size - first);

    mark_unwritten(&cq->entries[first], before_end);
    if (unlikely(n > before_end))
        mark_unwritten(cq->entries, min_u32(n - before_end, cq->size));
    order_stores_to_card();
}

/*
 * A lap byte would only after 256 laps, so the enhanced layout is cleaned now and then. That takes
 * two laps, as the first may begin in the middle of a run.
 */
static inline bool is_cleaning_lap(uint32_t lap)
{
    return (lap + 2) % LAPS_BETWEEN_CLEANINGS < 2;
}

static inline void end_run(struct rxq *queue, bool enhanced)
{
    struct cq *cq = &queue->cq;

    if (!enhanced || unlikely(is_cleaning_lap(cq_lap(cq, cq->index))))
        mark_places(cq, cq->index, queue->run.length);
    cq->index += queue->run.length;
    queue->run.length = queue->run.taken = 0;
}

static inline void describe_mini(const struct rxq *queue, const uint8_t *mini,
                                 struct spw_packet *packet)
{
    packets_stamp(&packet, 1, &queue->run.title);
    packet->len_ = load_be32(mini + 4);
    if (queue->format == MINI_HASH) {
        packet->hash_ = load_be32(mini);
    } else if (queue->format == MINI_TYPE) {
        packet->rx_type_ = mini[0];
    } else {
        packet->mark_ = (uint32_t)mini[4] << 16 | load_be32(mini) >> 16;
        packet->len_ &= 0xffffff;
    }
}

/* The index of the next packet's place in the CQ. */
static inline uint32_t rx_next_place(const struct rxq *queue)
{
    return queue->cq.index + queue->run.taken;
}

static inline bool rx_has_completion(const struct rxq *queue)
{
    return queue->run.length || rx_peek(&queue->cq, queue->cq.index, queue->enhanced);
}

/* For a queue that has a completion: it must be of an entry that was posted. */
static inline bool rx_may_complete(struct rxq *queue)
{
    if (likely(rx_outstanding(queue)))
        return true;
    mlx5_fail_rxq(queue, FAILED_NONSENSE);
    return false;
}

static inline uint64_t timestamp_in_ticks(uint64_t timestamp, bool real_time)
{
    return real_time ? (timestamp >> 32) * NS_PER_SECOND + (uint32_t)timestamp : timestamp;
}

/*
 * Reads the completion that rx_has_completion() found into `packet`; returns false if it is an
 * error. If it says where in the RQ the frame is, *place gets the entry's index above the stride's.
 */
static inline __attribute__((always_inline)) bool
rx_take_completion(struct rxq *queue, struct spw_packet *packet, uint32_t *place)
{
    if (!queue->run.length) {
        const struct cqe *cqe = cq_entry(&queue->cq, queue->cq.index);

        if (!is_compressed(cqe) || !queue->enhanced)
            *place = (uint32_t)be16toh(cqe->wqe_id) << 16 | be16toh(cqe->wqe_counter);
        if (!is_compressed(cqe)) {
            queue->cq.index++;
            if (unlikely(cqe->op_own >> 4 != MLX5_CQE_RESP_SEND)) {
                mlx5_count_rx_error(queue, cqe);
                return false;
            }
            describe_plain(queue, cqe, packet);
            if (queue->model.rx_flags_ & SPW_RX_TIMED_)
                packet->timestamp_ = timestamp_in_ticks(be64toh(cqe->timestamp), queue->real_time);
            if (queue->enhanced)
                *(struct packet_head *)&queue->run.title = *(struct packet_head *)packet;
            return true;
        }
        begin_run(queue, cqe, queue->enhanced);
    }
    describe_mini(queue, mini_at(&queue->cq, queue->cq.index, queue->run.taken, queue->enhanced),
                  packet);
    if (++queue->run.taken >= queue->run.length)
        end_run(queue, queue->enhanced);
    return true;
}

#endif
