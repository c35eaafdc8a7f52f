/* SPDX-License-Identifier: BSD-3-Clause */
#include <spinwire/checksum.h>

#include <netinet/in.h>

#include "base/util.h"
#include "headers.h"

typedef uint32_t lanes __attribute__((vector_size(32)));

/* A lane of a block's sums cannot overflow. */
enum { STRIDE = 2 * sizeof(lanes), BLOCK = 1024 * STRIDE };

/*
 * Of whole strides. It adds up words of 32 bits, letting them overflow, and apart from that their
 * upper halves. The difference is the sum of the lower halves.
 */
static inline __attribute__((always_inline)) uint64_t sum_block(const uint8_t *bytes, size_t len)
{
    lanes words = {0}, uppers = {0};
    uint32_t sum = 0;

    for (size_t at = 0; at < len; at += STRIDE) {
        lanes first, second;

        memcpy(&first, bytes + at, sizeof(first));
        memcpy(&second, bytes + at + sizeof(first), sizeof(second));
        words += first + second;
        uppers += (first >> 16) + (second >> 16);
    }
    words += uppers - (uppers << 16);
    for (size_t i = 0; i < sizeof(lanes) / sizeof(sum); i++)
        sum += words[i];
    return sum;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint64_t sum_block_avx2(const uint8_t *bytes, size_t len)
{
    return sum_block(bytes, len);
}
#endif

static uint64_t sum_strides(const uint8_t *bytes, size_t len)
{
#ifdef __x86_64__
    if (simd_allowed(256) && __builtin_cpu_supports("avx2"))
        return sum_block_avx2(bytes, len);
#endif
    return sum_block(bytes, len);
}

uint16_t spw_sum(uint16_t sum, const void *bytes, size_t len)
{
    const uint8_t *at = bytes;
    uint64_t total = sum;
    uint32_t word;
    uint16_t half;

    for (size_t step; len >= STRIDE; at += step, len -= step) {
        step = len < BLOCK ? len / STRIDE * STRIDE : BLOCK;
        total += sum_strides(at, step);
    }
    for (; len >= sizeof(word); at += sizeof(word), len -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        total += word;
    }
    if (len & 2) {
        memcpy(&half, at, sizeof(half));
        total += half;
    }
    if (len & 1)
        total += htons((uint16_t)(at[len - 1] << 8));
    return spw_fold_(total);
}

/* A packet that a routing header still leads on is summed with its last stop (RFC 8200, 8.1). */
static const uint8_t *final_destination(const uint8_t *frame, const struct spw_headers *headers)
{
    enum { SOURCE_ROUTE = 0, MOBILE = 2, SEGMENTS = 4, ADDRESS_LEN = 16, FIXED_LEN = 8 };
    const struct spw_ipv6 *ip = (const struct spw_ipv6 *)(frame + headers->l3_offset);
    const uint8_t *at = (const uint8_t *)(ip + 1);

    for (uint8_t type = ip->next_header; at < frame + headers->l4_offset;) {
        const size_t size = FIXED_LEN * ((size_t)at[1] + 1);

        if (type == IPPROTO_ROUTING && at[3] && size >= FIXED_LEN + ADDRESS_LEN) {
            if (at[2] == SEGMENTS)
                return at + FIXED_LEN;
            if (at[2] == SOURCE_ROUTE || at[2] == MOBILE)
                return at + size - ADDRESS_LEN;
        }
        type = at[0];
        at += size;
    }
    return ip->dst;
}

uint16_t pseudo_header_sum(const uint8_t *frame, const struct spw_headers *headers, uint32_t l4_len)
{
    const struct spw_ipv4 *ipv4 = (const struct spw_ipv4 *)(frame + headers->l3_offset);
    const struct spw_ipv6 *ipv6 = (const struct spw_ipv6 *)ipv4;
    const uint64_t rest = (uint64_t)htonl(l4_len) + htons(headers->proto);

    if (headers->l3 == SPW_L3_IPV4)
        return spw_fold_(rest + ipv4->src + ipv4->dst);
    return spw_sum(spw_sum(spw_fold_(rest), ipv6->src, sizeof(ipv6->src)),
                   final_destination(frame, headers), sizeof(ipv6->dst));
}

/* Where the checksum lies in the frame; 0 if there is none that can be worked out. */
static size_t find_field(const struct spw_headers *headers)
{
    const uint8_t icmp = headers->l3 == SPW_L3_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;

    if (!headers->is_whole || headers->l4 == SPW_L4_FRAGMENT)
        return 0;
    if (headers->l4 == SPW_L4_TCP)
        return headers->l4_offset + offsetof(struct spw_tcp, checksum);
    if (headers->l4 == SPW_L4_UDP)
        return headers->l4_offset + offsetof(struct spw_udp, checksum);
    if (headers->proto == icmp && headers->end - headers->l4_offset >= sizeof(struct spw_icmp))
        return headers->l4_offset + offsetof(struct spw_icmp, checksum);
    return 0;
}

/* UDP has a length of its own, and what lies between that and IP's end is not its data. */
static uint16_t sum_l4(const uint8_t *frame, const struct spw_headers *headers)
{
    const uint8_t *l4 = frame + headers->l4_offset;
    uint32_t len = headers->end - headers->l4_offset;

    if (headers->l4 == SPW_L4_UDP && ntohs(((const struct spw_udp *)l4)->len) >= 8)
        len = min_u32(len, ntohs(((const struct spw_udp *)l4)->len));
    return spw_sum(headers->proto == IPPROTO_ICMP ? 0 : pseudo_header_sum(frame, headers, len), l4,
                   len);
}

enum spw_checksum spw_l4_check(const uint8_t *frame, const struct spw_headers *headers)
{
    const size_t field = find_field(headers);

    if (!field)
        return SPW_CHECKSUM_UNKNOWN;
    if (headers->l4 == SPW_L4_UDP && !read_u16(frame + field))
        return headers->l3 == SPW_L3_IPV4 ? SPW_CHECKSUM_GOOD : SPW_CHECKSUM_BAD;
    return sum_l4(frame, headers) == UINT16_MAX ? SPW_CHECKSUM_GOOD : SPW_CHECKSUM_BAD;
}

bool spw_l4_set_checksum(uint8_t *frame, const struct spw_headers *headers)
{
    const size_t field = find_field(headers);

    if (!field)
        return false;
    memset(frame + field, 0, sizeof(uint16_t));
    uint16_t checksum = (uint16_t)~sum_l4(frame, headers);

    if (!checksum && headers->l4 == SPW_L4_UDP)
        checksum = UINT16_MAX; /* UDP's 0 means that there is none. */
    memcpy(frame + field, &checksum, sizeof(checksum));
    return true;
}
