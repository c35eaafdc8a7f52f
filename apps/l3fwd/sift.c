/* SPDX-License-Identifier: BSD-3-Clause */
#include "sift.h"

static void sift_singly(struct spw_packet **packets, size_t from, size_t to,
                        struct mac_filter filter, struct sifted *sifted)
{
    for (size_t i = from; i < to; i++) {
        const struct spw_eth *eth = eth_of(packets[i]);
        const struct spw_ipv4 *ip = ip_of(packets[i]);
        const bool is_plain = !check_mac(eth, filter) && eth->type == htons(SPW_ETH_IPV4) &&
                              !check_ipv4(packets[i], ip);

        sifted->lengths[i] = is_plain ? spw_packet_len(packets[i]) : NOT_PLAIN;
        sifted->destinations[i] = is_plain ? ip->dst : 0;
        sifted->ttl_words[i] = is_plain ? next_ttl_word(ip) : 0;
    }
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define INLINE static inline __attribute__((always_inline)) AVX2
enum { LANES = 8 };

/* The same four bytes of each of eight frames. */
typedef __m256i lanes;

/* In the order of a frame's bytes, for every lane. */
#define BYTES(a, b, c, d) WORD((a) | (b) << 8 | (c) << 16 | (uint32_t)(d) << 24)
#define WORD(word)                                     \
    {                                                  \
        PAIR(word), PAIR(word), PAIR(word), PAIR(word) \
    }
#define PAIR(word) (long long)(0x100000001ULL * (uint32_t)(word))
/* A shuffle that reads the second halves of two words as big-endian numbers. */
#define SWAP(at) (long long)(0x8080060780800203ULL + (at)*0x0000010100000101ULL)

struct range {
    lanes least, span; /* of each byte */
};

static const struct constants {
    struct range kind;   /* the version and header length, the TOS, and the Ethernet type */
    struct range starts; /* the first two bytes of the source, and of the destination */
    lanes loopback, first_bytes, link_local, least_ttl;
    lanes swap_length, least_length, eth_len, shortest_frame;
    lanes signs, ones, sum_bias, low_half, last_small_checksum;
} constants = {
    .kind = {BYTES(0x45, 0, 8, 0), BYTES(0, 255, 0, 0)},
    .starts = {BYTES(1, 0, 1, 0), BYTES(222, 255, 222, 255)},
    .loopback = BYTES(127, 0, 127, 0),
    .first_bytes = BYTES(255, 0, 255, 0),
    .link_local = BYTES(169, 254, 169, 254),
    .least_ttl = BYTES(2, 0, 0, 0),
    .swap_length = {SWAP(0), SWAP(8), SWAP(0), SWAP(8)},
    .least_length = WORD(sizeof(struct spw_ipv4)),
    .eth_len = WORD(ETH_LEN),
    .shortest_frame = WORD(SHORTEST_FRAME),
    .signs = WORD(0x80008000),
    .ones = WORD(0x00010001),
    .sum_bias = WORD(5 * 0x10000),
    .low_half = WORD(0xffff),
    .last_small_checksum = WORD(0xfffd),
};

INLINE void load_words(const uint8_t *const *frames, size_t offset, lanes words[4])
{
    lanes rows[4];

#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128i((const void *)(frames[i + 4] + offset),
                                      (const void *)(frames[i] + offset));
    const lanes low01 = _mm256_unpacklo_epi32(rows[0], rows[1]);
    const lanes low23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
    const lanes high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
    const lanes high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);

    words[0] = _mm256_unpacklo_epi64(low01, low23);
    words[1] = _mm256_unpackhi_epi64(low01, low23);
    words[2] = _mm256_unpacklo_epi64(high01, high23);
    words[3] = _mm256_unpackhi_epi64(high01, high23);
}

/* The first half of one word, and the second half of another. */
INLINE lanes join(lanes first, lanes second)
{
    return _mm256_blend_epi16(first, second, 0xaa);
}

/* This and the next three give zero in the lanes that pass. */
INLINE lanes outside(lanes bytes, const struct range *range)
{
    return _mm256_subs_epu8(_mm256_sub_epi8(bytes, range->least), range->span);
}

INLINE lanes address_errors(const struct constants *k, lanes src, lanes dst)
{
    const lanes starts = join(src, _mm256_slli_epi32(dst, 16));

    return outside(starts, &k->starts) | (_mm256_cmpeq_epi8(starts, k->loopback) & k->first_bytes) |
           _mm256_cmpeq_epi16(starts, k->link_local);
}

INLINE lanes length_errors(const struct constants *k, lanes first_word, lanes frame_len)
{
    const lanes len = _mm256_shuffle_epi8(first_word, k->swap_length);

    return _mm256_subs_epu16(k->least_length, len) |
           (_mm256_max_epi32(_mm256_add_epi32(len, k->eth_len), k->shortest_frame) ^ frame_len);
}

/* Halves can be added only as signed numbers, which takes 65536 off each word's sum. */
INLINE lanes checksum_errors(const struct constants *k, lanes first_word, const lanes rest[4])
{
    lanes sum = k->sum_bias;

#pragma GCC unroll 5
    for (int i = 0; i < 5; i++)
        sum = _mm256_add_epi32(
            sum, _mm256_madd_epi16((i < 4 ? rest[i] : first_word) ^ k->signs, k->ones));
    return _mm256_add_epi32(sum & k->low_half, _mm256_srli_epi32(sum, 16)) ^ k->low_half;
}

/* Adding 0xffff takes one off the TTL and gives one to the checksum, which may carry. */
INLINE lanes next_ttl_words(const struct constants *k, lanes words)
{
    const lanes carries = _mm256_cmpgt_epi32(_mm256_srli_epi32(words, 16), k->last_small_checksum);

    return _mm256_sub_epi32(_mm256_add_epi32(words, k->low_half), _mm256_slli_epi32(carries, 16));
}

/* The checks of checks.h. It leaves short frames and other hosts' to them, and returns false. */
INLINE bool sift_eight(struct spw_packet **packets, size_t at, struct mac_filter filter,
                       struct sifted *sifted)
{
    const struct constants *k = &constants;
    const uint8_t *frames[LANES];
    uint64_t mac_errors = 0, mac;
    uint32_t lengths __attribute__((vector_size(sizeof(lanes))));
    lanes eth[4], ip[4];

    __asm__("" : "+r"(k)); /* GCC would build each constant anew, in three instructions. */
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) {
        frames[i] = spw_packet_data(packets[i]);
        lengths[i] = spw_packet_len(packets[i]);
        memcpy(&mac, frames[i], sizeof(mac));
        mac_errors |= mac ^ filter.bits;
    }
    const lanes len = (lanes)lengths;

    if (unlikely(mac_errors & filter.mask ||
                 _mm256_movemask_epi8(_mm256_cmpgt_epi32(k->shortest_frame, len))))
        return false;
    load_words(frames, 2, eth);
    load_words(frames, ETH_LEN + 4, ip);
    const lanes first_word = eth[3], ttl_word = ip[1], src = ip[2], dst = ip[3];
    const lanes errors = outside(join(first_word, eth[2]), &k->kind) |
                         length_errors(k, first_word, len) | checksum_errors(k, first_word, ip) |
                         address_errors(k, src, dst) | _mm256_subs_epu8(k->least_ttl, ttl_word);
    const lanes is_plain = _mm256_cmpeq_epi32(errors, _mm256_setzero_si256());

    *(lanes *)&sifted->lengths[at] = len | ~is_plain;
    *(lanes *)&sifted->destinations[at] = dst & is_plain;
    *(lanes *)&sifted->ttl_words[at] = next_ttl_words(k, ttl_word);
    return true;
}

static AVX2 void sift_by_eights(struct spw_packet **packets, size_t n, struct mac_filter filter,
                                struct sifted *sifted)
{
    for (size_t i = n; i % LANES; i++)
        packets[i] = packets[n - 1];
    for (size_t at = 0; at < n; at += LANES)
        if (!sift_eight(packets + at, at, filter, sifted))
            sift_singly(packets, at, at + LANES < n ? at + LANES : n, filter, sifted);
}
#endif

void sift(struct spw_packet **packets, unsigned n, struct mac_filter filter, struct sifted *sifted)
{
#ifdef __x86_64__
    if (n > 2 && __builtin_cpu_supports("avx2")) {
        sift_by_eights(packets, n, filter, sifted);
        return;
    }
#endif
    sift_singly(packets, 0, n, filter, sifted);
}
