/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Between a packet's first half and the 32 bytes of an mbuf from rearm_data on, in one shuffle.
 * Each function does the usual cases of its scalar counterpart in rx.c or tx.c.
 */
#ifndef DPDK_VECTOR_H
#define DPDK_VECTOR_H

#include "datapath.h"

#ifdef __x86_64__
#include <assert.h>
#include <immintrin.h>

#include <rte_vect.h>

#define VECTOR __attribute__((target("avx2,bmi,bmi2,movbe")))
#define FROM_REARM(field) (offsetof(struct rte_mbuf, field) - offsetof(struct rte_mbuf, rearm_data))
#define NONE -1, -1, -1, -1

static_assert(FROM_REARM(data_off) == 0 && FROM_REARM(refcnt) == 2 && FROM_REARM(nb_segs) == 4 &&
                  FROM_REARM(ol_flags) == 8 && FROM_REARM(packet_type) == 16 &&
                  FROM_REARM(pkt_len) == 20 && FROM_REARM(data_len) == 24 &&
                  FROM_REARM(hash.rss) == 28,
              "the shuffles know where these are");
static_assert(offsetof(struct spw_packet, hash_) == 4 &&
                  offsetof(struct spw_packet, offset_) == 8 &&
                  offsetof(struct spw_packet, len_) == 16,
              "and these");

static inline bool vector_is_usable(void)
{
    return rte_vect_get_max_simd_bitwidth() >= RTE_VECT_SIMD_256 &&
           __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

/* Returns whether any of them has a mark, a stripped tag or more segments. */
VECTOR static inline bool vector_fill_in(const struct rx_queue *queue, struct rte_mbuf **mbufs,
                                         size_t n)
{
    static const struct spw_packet unusual = {
        .rx_type_ = SPW_VLAN_STRIPPED_, .flags_ = SPW_CHAINED_, .mark_ = UINT32_MAX};
    const __m256i order = _mm256_setr_epi8(4, 5, -1, -1, NONE, NONE, NONE, /* from the hash on */
                                           NONE, 12, 13, 14, 15, 12, 13, -1, -1, 0, 1, 2, 3);
    const struct rx_class *const classes = queue->classes;
    const size_t packet_offset = queue->packet_offset;
    __m256i seen = _mm256_setzero_si256();

#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        const struct spw_packet *packet = (const struct spw_packet *)mbufs[i];
        struct rte_mbuf *mbuf = mbufs[i] = mbuf_of(packet, packet_offset);
        const __m256i own = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)&packet->hash_));
        const __m256i common = _mm256_load_si256((void *)&classes[spw_packet_rx_class(packet)]);

        seen = _mm256_or_si256(seen, _mm256_load_si256((void *)packet));
        _mm256_storeu_si256((void *)&mbuf->rearm_data,
                            _mm256_add_epi16(_mm256_shuffle_epi8(own, order), common));
    }
    return !_mm256_testz_si256(seen, _mm256_load_si256((void *)&unusual));
}

/* It also stops at an mbuf with any of the flags `refused`. */
VECTOR static inline size_t vector_wrap(const struct known_pool *known,
                                        struct rte_mbuf *const *mbufs, struct spw_packet **packets,
                                        size_t n, uint64_t refused)
{
    const __m256i order = _mm256_setr_epi8(NONE, NONE, 0, 1, -1, -1, NONE, /* data_off */
                                           8, 9, -1, -1, NONE, NONE, NONE);
    const __m128i checked = _mm_set_epi64x((int64_t)refused, INT64_C(0xffffffffffff));
    const __m128i wanted = _mm_load_si128((void *)known->usual);
    const __m128i ceiling = _mm_or_si128(wanted, _mm_setr_epi16(0, -1, -1, -1, -1, -1, -1, -1));
    const __m256i model = _mm256_load_si256((void *)&known->model);
    const struct rte_mempool *const mempool = mbufs[0]->pool;
    const size_t packet_offset = known->packet_offset;
    size_t i = 0;

#pragma GCC unroll 4
    for (; i < n; i++) {
        const struct rte_mbuf *mbuf = mbufs[i];
        const __m256i fields = _mm256_loadu_si256((void *)&mbuf->rearm_data);
        const __m128i found = _mm_min_epu16(_mm256_castsi256_si128(fields), ceiling);

        if (unlikely(mbuf->pool != mempool ||
                     !_mm_testz_si128(_mm_xor_si128(found, wanted), checked)))
            break;
        packets[i] = (struct spw_packet *)((uintptr_t)mbuf + packet_offset);
        _mm256_store_si256((void *)packets[i],
                           _mm256_add_epi64(_mm256_shuffle_epi8(fields, order), model));
    }
    return i;
}

#undef NONE
#else
#define VECTOR
#define vector_is_usable() false
#define vector_fill_in(queue, mbufs, n) false
#define vector_wrap(known, mbufs, packets, n, refused) 0
#endif

#endif
