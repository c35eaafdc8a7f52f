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

#define VECTOR_INLINE VECTOR static inline __attribute__((always_inline))

/* Copies four pointers, and adds to each. */
VECTOR_INLINE void shift_four(void *to, const void *from, size_t offset)
{
    _mm256_storeu_si256(
        to, _mm256_add_epi64(_mm256_loadu_si256(from), _mm256_set1_epi64x((int64_t)offset)));
}

/* Returns the packet's first half. */
VECTOR_INLINE __m256i fill_in_one(const struct spw_packet *packet, size_t to_mbuf,
                                  const struct rx_class *classes)
{
    const __m256i order = _mm256_setr_epi8(4, 5, -1, -1, NONE, NONE, NONE, /* from the hash on */
                                           NONE, 12, 13, 14, 15, 12, 13, -1, -1, 0, 1, 2, 3);
    const __m256i own = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)&packet->hash_));
    const __m256i common = _mm256_load_si256((void *)&classes[spw_packet_rx_class(packet)]);

    _mm256_storeu_si256(
        (void *)((uintptr_t)packet + to_mbuf + offsetof(struct rte_mbuf, rearm_data)),
        _mm256_add_epi16(_mm256_shuffle_epi8(own, order), common));
    return _mm256_load_si256((void *)packet);
}

/* Returns whether any of them has a mark, a stripped tag or more segments. */
VECTOR_INLINE bool vector_fill_in(const struct rx_queue *queue, struct rte_mbuf **mbufs, size_t n)
{
    static const struct spw_packet unusual = {
        .rx_type_ = SPW_VLAN_STRIPPED_, .flags_ = SPW_CHAINED_, .mark_ = UINT32_MAX};
    const struct rx_class *const classes = queue->classes;
    const size_t to_mbuf = -(size_t)queue->packet_offset;
    __m256i seen = _mm256_setzero_si256();

    /* Stores alone would fetch these lines nearly one at a time. */
#pragma GCC unroll 8
    for (size_t i = 0; i < n / 8 * 8; i++)
        __builtin_prefetch((uint8_t *)mbufs[i] + to_mbuf);
    for (; n >= 4; n -= 4, mbufs += 4) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            seen = _mm256_or_si256(seen, fill_in_one((void *)mbufs[i], to_mbuf, classes));
        shift_four(mbufs, mbufs, to_mbuf);
    }
    for (; n; n--, mbufs++) {
        seen = _mm256_or_si256(seen, fill_in_one((void *)*mbufs, to_mbuf, classes));
        *mbufs = (void *)((uintptr_t)*mbufs + to_mbuf);
    }
    return !_mm256_testz_si256(seen, _mm256_load_si256((void *)&unusual));
}

/* What is the same for a burst's mbufs. The last two are for their first 16 bytes. */
struct wrapping {
    const struct rte_mempool *mempool;
    size_t packet_offset;
    __m256i model;
    __m128i wanted, checked;
};

/* For up to four mbufs. It writes to none unless all are usual. */
VECTOR_INLINE bool wrap_group(const struct wrapping *how, struct rte_mbuf *const *mbufs, size_t n)
{
    const __m256i order = _mm256_setr_epi8(NONE, NONE, 0, 1, -1, -1, NONE, /* data_off */
                                           8, 9, -1, -1, NONE, NONE, NONE);
    __m256i fields[4];
    __m128i least = how->wanted, any = _mm_setzero_si128();
    uintptr_t places[4];

#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        if (unlikely(mbufs[i]->pool != how->mempool))
            return false;
        places[i] = (uintptr_t)mbufs[i];
        fields[i] = _mm256_loadu_si256((void *)&mbufs[i]->rearm_data);
        least = _mm_min_epu16(least, _mm256_castsi256_si128(fields[i]));
        any = _mm_or_si128(any, _mm256_castsi256_si128(fields[i]));
    }
    /* Neither count is ever 0, so each is 1 if all together are. */
    if (unlikely(!_mm_testz_si128(_mm_xor_si128(_mm_blend_epi16(any, least, 1), how->wanted),
                                  how->checked)))
        return false;
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++)
        _mm256_store_si256((void *)(places[i] + how->packet_offset),
                           _mm256_add_epi64(_mm256_shuffle_epi8(fields[i], order), how->model));
    return true;
}

/* It also stops at an mbuf with any of the flags `refused`. */
VECTOR_INLINE size_t vector_wrap(const struct known_pool *known, struct rte_mbuf *const *mbufs,
                                 struct spw_packet **packets, size_t n, uint64_t refused)
{
    const struct wrapping how = {
        .mempool = mbufs[0]->pool,
        .packet_offset = known->packet_offset,
        .model = _mm256_load_si256((void *)&known->model),
        .wanted = _mm_load_si128((void *)known->usual),
        .checked = _mm_set_epi64x((int64_t)refused, INT64_C(0xffffffffffff)),
    };
    size_t i = 0;

    for (; i != n / 4 * 4 && wrap_group(&how, mbufs + i, 4); i += 4)
        shift_four(packets + i, mbufs + i, how.packet_offset);
    for (; i < n && wrap_group(&how, mbufs + i, 1); i++)
        packets[i] = (struct spw_packet *)((uintptr_t)mbufs[i] + how.packet_offset);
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
