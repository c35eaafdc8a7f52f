/* SPDX-License-Identifier: BSD-3-Clause */
#include "rss.h"

#include "base/util.h"
#include "headers.h"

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

/* Each set bit of the input adds in the 32 bits of the key that start at its place. */
static uint32_t toeplitz(const uint8_t *key, const uint8_t *input, size_t len)
{
    uint64_t window =
        (uint32_t)key[0] << 24 | (uint32_t)key[1] << 16 | (uint32_t)key[2] << 8 | key[3];
    uint32_t hash = 0;

    for (size_t i = 0; i < len; i++) {
        window = window << 8 | key[i + 4];
        for (unsigned bits = input[i]; bits; bits &= bits - 1)
            hash ^= (uint32_t)(window >> (1 + __builtin_ctz(bits)));
    }
    return hash;
}

uint32_t spw_rss_hash(const struct spw_rss *rss, const uint8_t *frame, uint32_t len)
{
    const struct spw_headers headers = spw_parse(frame, len);
    const size_t address_len = headers.l3 == SPW_L3_IPV4 ? 4 : 16;
    const size_t source = headers.l3_offset + (headers.l3 == SPW_L3_IPV4 ? 12 : 8);
    const struct {
        size_t at, len;
    } places[] = {{source, address_len},
                  {source + address_len, address_len},
                  {headers.l4_offset, 2},
                  {headers.l4_offset + 2, 2}};
    unsigned fields = headers.l3 == SPW_L3_UNKNOWN ? 0 : rss_fields(rss);
    uint8_t input[SPW_RSS_KEY_LEN - 4];
    size_t used = 0;

    if (headers.l4 != SPW_L4_TCP && headers.l4 != SPW_L4_UDP)
        fields &= RSS_ADDRESSES;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (fields >> i & 1) {
            memcpy(input + used, frame + places[i].at, places[i].len);
            used += places[i].len;
        }
    }
    return toeplitz(rss_key(rss), input, used);
}
