/* SPDX-License-Identifier: BSD-3-Clause */
#include "rss.h"

#include <endian.h>
#include <netinet/in.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/util.h"
#include "tunnel.h"

enum { MAX_WORDS = SPW_RSS_KEY_LEN / 4 - 1 };

static const uint8_t no_key[SPW_RSS_KEY_LEN];

/* The key of Microsoft's RSS specification, which most drivers default to. */
static const uint8_t default_key[SPW_RSS_KEY_LEN] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

/* With a key that repeats every 16 bits, it makes no difference where in the input a field lies. */
#define TEN_BYTES 0x6d, 0x5a, 0x6d, 0x5a, 0x6d, 0x5a, 0x6d, 0x5a, 0x6d, 0x5a
static const uint8_t symmetric_key[SPW_RSS_KEY_LEN] = {TEN_BYTES, TEN_BYTES, TEN_BYTES, TEN_BYTES};

const uint8_t *rss_key(const struct spw_rss *rss)
{
    if (rss && memcmp(rss->key, no_key, sizeof(no_key)) != 0)
        return rss->key;
    return rss && rss->symmetric ? symmetric_key : default_key;
}

uint16_t rss_fields(const struct spw_rss *rss)
{
    return rss && rss->fields ? rss->fields : RSS_ADDRESSES | RSS_PORTS;
}

/* The 64 bits of the key that a word of the input can reach. */
static inline uint64_t window_at(const uint8_t *key, size_t word)
{
    uint64_t window;

    memcpy(&window, key + 4 * word, sizeof(window));
    return be64toh(window);
}

/* Each set bit of the input adds in the 32 bits of the key that start at its place. */
static uint32_t toeplitz_by_bits(const uint8_t *key, const uint32_t *words, size_t n)
{
    uint32_t hash = 0;

    for (size_t i = 0; i < n; i++)
        for (uint32_t bits = be32toh(words[i]); bits; bits &= bits - 1)
            hash ^= (uint32_t)(window_at(key, i) >> (1 + __builtin_ctz(bits)));
    return hash;
}

#if defined(__x86_64__)
/* That sum is the middle of a carry-less product, once the word's first bit is its lowest. */
__attribute__((target("pclmul,ssse3"))) static uint32_t
toeplitz_by_words(const uint8_t *key, const uint32_t *words, size_t n)
{
    const __m128i reversed = _mm_setr_epi8(0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15);
    const __m128i raised = _mm_slli_epi16(reversed, 4), nibble = _mm_set1_epi8(0xf);
    __m128i sum = _mm_setzero_si128();

    for (size_t i = 0; i < n; i++) {
        const __m128i word = _mm_cvtsi32_si128((int)words[i]);
        const __m128i low = _mm_shuffle_epi8(raised, word & nibble);
        const __m128i high = _mm_shuffle_epi8(reversed, _mm_srli_epi16(word, 4) & nibble);

        sum ^= _mm_clmulepi64_si128(low | high, _mm_cvtsi64_si128((int64_t)window_at(key, i)), 0);
    }
    return (uint32_t)((uint64_t)_mm_cvtsi128_si64(sum) >> 32);
}
#endif

static inline uint32_t toeplitz(const uint8_t *key, const uint32_t *words, size_t n)
{
#if defined(__x86_64__)
    if (simd_allowed(128) && __builtin_cpu_supports("pclmul"))
        return toeplitz_by_words(key, words, n);
#endif
    return toeplitz_by_bits(key, words, n);
}

/* The chosen fields are hashed end to end. `len` is an address's, and a constant. */
static inline __attribute__((always_inline)) uint32_t hash_fields(const uint8_t *key,
                                                                  unsigned fields,
                                                                  const uint8_t *addresses[2],
                                                                  size_t len, const void *ports)
{
    uint32_t words[MAX_WORDS];
    size_t n = 0;

    for (size_t i = 0; i < 2; i++) {
        if (fields >> i & SPW_RSS_SOURCE_ADDRESS) {
            memcpy(words + n, addresses[i], len);
            n += len / 4;
        }
    }
    if (fields & RSS_PORTS) {
        memcpy(words + n, ports, 4);
        if (!(fields & SPW_RSS_SOURCE_PORT))
            words[n] = htobe32(be32toh(words[n]) << 16);
        else if (!(fields & SPW_RSS_DESTINATION_PORT))
            words[n] &= htobe32(0xffff0000);
        n++;
    }
    return toeplitz(key, words, n);
}

static uint32_t hash_packet(const uint8_t *key, unsigned fields, const uint8_t *frame,
                            const struct spw_headers *headers)
{
    const uint8_t *ip = frame + headers->l3_offset, *ports = frame + headers->l4_offset;

    if (headers->l4 != SPW_L4_TCP && headers->l4 != SPW_L4_UDP)
        fields &= RSS_ADDRESSES;
    if (headers->l3 == SPW_L3_IPV4)
        return hash_fields(key, fields, (const uint8_t *[]){ip + 12, ip + 16}, 4, ports);
    if (headers->l3 == SPW_L3_IPV6)
        return hash_fields(key, fields, (const uint8_t *[]){ip + 8, ip + 24}, 16, ports);
    return 0;
}

uint32_t rss_hash(const uint8_t *key, unsigned fields, bool inner, const uint8_t *frame,
                  uint32_t len, const struct spw_headers *headers)
{
    if (inner) {
        const struct tunnel tunnel = find_tunnel(frame, len, headers);

        if (tunnel.inner.l3)
            return hash_packet(key, fields, frame, &tunnel.inner);
    }
    return hash_packet(key, fields, frame, headers);
}

uint32_t spw_rss_hash(const struct spw_rss *rss, const uint8_t *frame, uint32_t len)
{
    const struct spw_headers headers = spw_parse(frame, len);
    const bool inner = rss && rss->size > offsetof(struct spw_rss, inner) && rss->inner;

    return rss_hash(rss_key(rss), rss_fields(rss), inner, frame, len, &headers);
}

uint32_t spw_rss_hash_tuple(const struct spw_rss *rss, const struct spw_tuple *tuple)
{
    const uint8_t *addresses[] = {tuple->src.bytes, tuple->dst.bytes};
    const uint16_t ports[] = {tuple->src_port, tuple->dst_port};
    unsigned fields = rss_fields(rss);

    if (tuple->proto && tuple->proto != IPPROTO_TCP && tuple->proto != IPPROTO_UDP)
        fields &= RSS_ADDRESSES;
    return tuple->l3 == SPW_L3_IPV6 ? hash_fields(rss_key(rss), fields, addresses, 16, ports)
                                    : hash_fields(rss_key(rss), fields, addresses, 4, ports);
}

unsigned spw_rss_queue(const struct spw_rss *rss, const struct spw_tuple *tuple)
{
    const bool is_ip = tuple->l3 || tuple->src.ipv4 || tuple->dst.ipv4;

    if (!is_ip || !rss || !rss->table_size)
        return 0;
    return rss
        ->table[spw_rss_hash_tuple(rss, tuple) & (rss->table_size - 1) & (SPW_RSS_TABLE_MAX - 1)];
}
