/* SPDX-License-Identifier: BSD-3-Clause */
/* The AVX2 receive path. A packet's metadata is laid out so that one shuffle of its CQE makes it.
 */
#include "avx2.h"
#include "rx.h"

enum { CQE_PREFETCH_AHEAD = 8 };

static_assert(offsetof(struct spw_packet, hash_) == 4 && offsetof(struct spw_packet, len_) == 16 &&
                  offsetof(struct spw_packet, mark_) == 24,
              "decode() knows where these are");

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

/* The fields that the card supplies, in their places in the metadata's first half. */
AVX2_INLINE __m256i decode(const struct cqe *cqe)
{
    /* From the checksums on, with the hash put in the second word. Four-byte fields are swapped. */
    const __m256i order =
        _mm256_setr_epi8(0, 1, 3, 2, 7, 6, 5, 4, NO, NO, NO, NO, NO, NO, NO, NO, 3, 2, 1, 0, NO, NO,
                         NO, NO, 15, 14, 13, NO, NO, NO, NO, NO);
    __m256i fields =
        _mm256_blend_epi32(load_256(&cqe->checksums), load_256(&cqe->hash - 1), 1 << 1);

    return _mm256_shuffle_epi8(fields, order);
}

/* Takes ordinary packets, up to the end of either ring, and returns how many. */
AVX2_INLINE unsigned take_plain(struct rxq *queue, struct spw_packet **packets, unsigned n,
                                uint64_t *bytes)
{
    const uint8_t received = MLX5_CQE_RESP_SEND << 4 | cq_owner(&queue->cq);
    const uint32_t cq_slot = queue->cq.index & (queue->cq.size - 1);
    const uint32_t slot = queue->completed & (queue->size - 1);
    const size_t limit = min_u32(n, min_u32(queue->cq.size - cq_slot, queue->size - slot));
    const struct cqe *cqes = &queue->cq.entries[cq_slot];
    struct spw_packet *const *buffers = &queue->buffers[slot];
    const __m256i model = load_256(&queue->model);
    __m256i sums = _mm256_setzero_si256();
    size_t i;

#pragma GCC unroll 4
    for (i = 0; i < limit; i++) {
        if (load_from_card(&cqes[i].op_own) != received)
            break;
        order_loads_from_card();

        struct spw_packet *packet = packets[i] = buffers[i];
        __m256i fields = decode(&cqes[i]);
        __builtin_prefetch(&cqes[i + CQE_PREFETCH_AHEAD]);
        __builtin_prefetch((uint8_t *)packet + PACKET_DATA_OFFSET);
        store_256(packet, _mm256_or_si256(fields, model));
        sums = _mm256_add_epi32(sums, fields);
    }
    *bytes += (uint32_t)_mm256_extract_epi32(sums, offsetof(struct spw_packet, len_) / 4);
    queue->cq.index += (uint32_t)i;
    queue->completed += (uint32_t)i;
    return (unsigned)i;
}

AVX2 unsigned mlx5_receive_avx2(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct rxq *queue = (struct rxq *)base;
    unsigned count = 0;
    uint64_t bytes = 0;

    while (count < n && cq_peek(&queue->cq)) {
        unsigned taken = take_plain(queue, packets + count, n - count, &bytes);

        count += likely(taken) ? taken : mlx5_take_packets(queue, packets + count, 1, &bytes);
    }
    return rx_end_burst(queue, count, bytes, write_wqes);
}
