/* SPDX-License-Identifier: BSD-3-Clause */
/* The AVX2 receive path. A packet's metadata is laid out so that one shuffle of its CQE makes it.
 */
#include "avx2.h"
#include "rx_cq.h"

enum { CQE_PREFETCH_AHEAD = 8 };

static_assert(offsetof(struct spw_packet, hash_) == 4 && offsetof(struct spw_packet, len_) == 16 &&
                  offsetof(struct spw_packet, mark_) == 24,
              "the shuffles know where these are");

/* clang-format off */

/* From a CQE's checksums on, with the hash put in the second word. Wide fields are swapped. */
static const int8_t from_plain[32] = {
    0, 1, 3, 2,   7, 6, 5, 4,       NO, NO, NO, NO,   NO, NO, NO, NO,
    3, 2, 1, 0,   NO, NO, NO, NO,   15, 14, 13, NO,   NO, NO, NO, NO,
};

/* From a mini-CQE, by format / 2. */
static const int8_t from_mini[][32] = {
    {NO, NO, NO, NO,   3, 2, 1, 0,       NO, NO, NO, NO,   NO, NO, NO, NO,
     7, 6, 5, 4,       NO, NO, NO, NO,   NO, NO, NO, NO,   NO, NO, NO, NO},
    {NO, NO, NO, NO,   NO, NO, NO, NO,   NO, NO, NO, NO,   NO, NO, NO, NO,
     7, 6, 5, NO,      NO, NO, NO, NO,   1, 0, 4, NO,      NO, NO, NO, NO},
    {NO, 0, NO, NO,    NO, NO, NO, NO,   NO, NO, NO, NO,   NO, NO, NO, NO,
     7, 6, 5, 4,       NO, NO, NO, NO,   NO, NO, NO, NO,   NO, NO, NO, NO},
};

/* clang-format on */

/* The packet's address gives the buffer's, so that no packet is touched here. */
AVX2_INLINE void write_wqes(struct rxq *queue, uint32_t slot, uint32_t n)
{
    const __m256i offset = repeat_64(PACKET_DATA_OFFSET);
    const __m256i length_and_key = _mm256_broadcastq_epi64(_mm_loadu_si64(&queue->wqe_model));
    struct spw_packet *const *buffers = &queue->buffers[slot], *const *end = buffers + n;

    for (struct mlx5_wqe_data_seg *wqes = &queue->wqes[slot]; buffers < end;
         buffers += REFILL_BATCH, wqes += REFILL_BATCH)
#pragma GCC unroll 8
        for (size_t i = 0; i < REFILL_BATCH; i += 4)
            store_pointers(&wqes[i], length_and_key,
                           _mm256_add_epi64(interleave(load_256(&buffers[i])), offset));
}

AVX2 static void refill(struct rxq *queue)
{
    rx_refill_single(queue, write_wqes);
}

/* Finishes a packet from the card's fields and the rest, and adds its length to `sums`. */
AVX2_INLINE void deliver(struct spw_packet **to, struct spw_packet *packet, __m256i fields,
                         __m256i rest, __m256i *sums)
{
    *to = packet;
    __builtin_prefetch((uint8_t *)packet + PACKET_DATA_OFFSET);
    store_256(packet, _mm256_or_si256(fields, rest));
    *sums = _mm256_add_epi32(*sums, fields);
}

AVX2_INLINE bool is_plain_packet(const struct cqe *cqe, uint8_t owner, uint8_t lap, bool enhanced)
{
    if (!enhanced)
        return load_from_card(&cqe->op_own) == (MLX5_CQE_RESP_SEND << 4 | owner);
    return load_from_card(&cqe->lap) == lap &&
           (load_from_card(&cqe->op_own) & ~MLX5_CQE_OWNER_MASK) == MLX5_CQE_RESP_SEND << 4;
}

/* These two take up to n packets, which do not pass the RQ's end, and return how many. */
AVX2_INLINE size_t take_plain(struct rxq *queue, struct spw_packet **packets,
                              struct spw_packet *const *buffers, size_t n, __m256i *sums,
                              bool enhanced)
{
    const uint8_t owner = cq_owner(&queue->cq), lap = cq_lap(&queue->cq, queue->cq.index);
    const uint32_t first = queue->cq.index & (queue->cq.size - 1);
    const struct cqe *cqes = &queue->cq.entries[first];
    const __m256i model = load_256(&queue->model), order = load_256(from_plain);
    size_t i;

    n = min_u64(n, queue->cq.size - first);
#pragma GCC unroll 4
    for (i = 0; i < n; i++) {
        if (!is_plain_packet(&cqes[i], owner, lap, enhanced))
            break;
        order_loads_from_card();

        __m256i fields =
            _mm256_blend_epi32(load_256(&cqes[i].checksums), load_256(&cqes[i].unused4[4]), 1 << 1);
        __builtin_prefetch(&cqes[i + CQE_PREFETCH_AHEAD]);
        deliver(&packets[i], buffers[i], _mm256_shuffle_epi8(fields, order), model, sums);
    }
    if (enhanced && i)
        queue->last_plain = cqes[i - 1];
    queue->cq.index += (uint32_t)i;
    return i;
}

AVX2_INLINE size_t take_run(struct rxq *queue, struct spw_packet **packets,
                            struct spw_packet *const *buffers, size_t n, __m256i *sums,
                            bool enhanced)
{
    const __m256i title = load_256(&queue->run.title),
                  order = load_256(from_mini[queue->format / 2]);

    n = min_u64(n, queue->run.length - queue->run.taken);
    for (size_t done = 0, count; done < n; done += count) {
        const uint8_t *minis = next_mini(queue, enhanced);

        count = min_u64(n - done, MINIS_PER_PLACE - queue->run.taken % MINIS_PER_PLACE);
        __builtin_prefetch(minis + MINIS_PER_PLACE * sizeof(struct cqe));
#define TAKE_MINI(i)                                                                            \
    deliver(&packets[done + (i)], buffers[done + (i)],                                          \
            _mm256_shuffle_epi8(_mm256_broadcastq_epi64(_mm_loadu_si64(minis + (i)*MINI_SIZE)), \
                                order),                                                         \
            title, sums)
        if (likely(!enhanced && count == MINIS_PER_PLACE)) {
#pragma GCC unroll 8
            for (size_t i = 0; i < MINIS_PER_PLACE; i++)
                TAKE_MINI(i);
        } else {
            for (size_t i = 0; i < count; i++)
                TAKE_MINI(i);
        }
        queue->run.taken += (uint32_t)count;
    }
    if (queue->run.taken == queue->run.length)
        end_run(queue, enhanced);
    return n;
}

AVX2_INLINE unsigned take_burst(struct rxq *queue, struct spw_packet **packets, unsigned n,
                                bool enhanced)
{
    __m256i sums = _mm256_setzero_si256();
    unsigned count = 0;
    uint64_t bytes = 0;

    while (count < n) {
        const uint32_t slot = queue->completed & (queue->size - 1);
        const size_t room = min_u32(n - count, queue->size - slot);
        const struct cqe *cqe = NULL;

        if (!queue->run.length && !(cqe = rx_peek(queue, enhanced)))
            break;
        if (cqe && is_compressed(cqe))
            begin_run(queue, cqe, enhanced);
        size_t taken =
            queue->run.length
                ? take_run(queue, packets + count, &queue->buffers[slot], room, &sums, enhanced)
                : take_plain(queue, packets + count, &queue->buffers[slot], room, &sums, enhanced);
        queue->completed += (uint32_t)taken;
        count +=
            likely(taken) ? (unsigned)taken : mlx5_take_packets(queue, packets + count, 1, &bytes);
    }
    bytes += (uint32_t)_mm256_extract_epi32(sums, offsetof(struct spw_packet, len_) / 4);
    rx_end_burst(queue, count, bytes);
    if (rx_needs_refill(queue))
        refill(queue);
    return count;
}

/* Apart from the polls below, so that an empty poll sets up no stack frame. */
AVX2 __attribute__((noinline)) static unsigned take_basic(struct rxq *queue,
                                                          struct spw_packet **packets, unsigned n)
{
    return take_burst(queue, packets, n, false);
}

AVX2 __attribute__((noinline)) static unsigned
take_enhanced(struct rxq *queue, struct spw_packet **packets, unsigned n)
{
    return take_burst(queue, packets, n, true);
}

/* In mid-run, the entry that began the run is still there to be seen. */
static unsigned receive_basic(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;

    return rx_peek(queue, false) || rx_needs_refill(queue) ? take_basic(queue, packets, n) : 0;
}

static unsigned receive_enhanced(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;

    return rx_peek(queue, true) || rx_needs_refill(queue) ? take_enhanced(queue, packets, n) : 0;
}

const struct rx_mode mlx5_rx_avx2 = {"avx2", receive_basic, refill};
const struct rx_mode mlx5_rx_avx2_enhanced = {"avx2", receive_enhanced, refill};
