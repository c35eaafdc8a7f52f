/* SPDX-License-Identifier: BSD-3-Clause */
#include <spinwire/checksum.h>

#include <netinet/in.h>

#include "base/util.h"
#include "headers.h"

#define STEP static inline __attribute__((always_inline))

typedef uint32_t lanes __attribute__((vector_size(32)));
typedef lanes loose_lanes __attribute__((aligned(1), may_alias));

/* No lane of a block's sums overflows, and nor does their total. */
enum { STRIDE = 2 * sizeof(lanes), BLOCK = 1024 * STRIDE };

STEP void add_stride(lanes *words, lanes *uppers, uint8_t *to, const uint8_t *bytes,
                     const loose_lanes *mask)
{
    lanes first = ((const loose_lanes *)bytes)[0], second = ((const loose_lanes *)bytes)[1];

    if (to) {
        ((loose_lanes *)to)[0] = first;
        ((loose_lanes *)to)[1] = second;
    }
    if (mask) {
        first &= mask[0];
        second &= mask[1];
    }
    *words += first + second;
    *uppers += (first >> 16) + (second >> 16);
}

/*
 * For an even length from STRIDE to BLOCK; it copies the bytes too, unless `to` is NULL. It adds up
 * words of 32 bits, letting them overflow, and apart from that their upper halves. The difference
 * is the sum of the lower halves. The last stride overlaps, and what was summed before is masked.
 */
STEP uint32_t sum_block(uint8_t *to, const uint8_t *bytes, size_t len)
{
    static const int64_t masks[] = {0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1};
    const loose_lanes *mask = (const void *)((const uint8_t *)masks + (len - 1) % STRIDE + 1);
    const size_t last = len - STRIDE;
    lanes words = {0}, uppers = {0};
    uint32_t sum = 0;

    for (size_t at = 0; at < last; at += STRIDE)
        add_stride(&words, &uppers, to ? to + at : NULL, bytes + at, NULL);
    add_stride(&words, &uppers, to ? to + last : NULL, bytes + last, mask);
    words += uppers - (uppers << 16);
    for (size_t i = 0; i < sizeof(lanes) / sizeof(sum); i++)
        sum += words[i];
    return sum;
}

STEP uint32_t sum_either_way(uint8_t *to, const uint8_t *bytes, size_t len)
{
    return to ? sum_block(to, bytes, len) : sum_block(NULL, bytes, len);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint32_t sum_avx2(uint8_t *to, const uint8_t *bytes,
                                                         size_t len)
{
    return sum_either_way(to, bytes, len);
}
#endif

__attribute__((noinline)) static uint32_t sum_plain(uint8_t *to, const uint8_t *bytes, size_t len)
{
    return sum_either_way(to, bytes, len);
}

STEP uint32_t sum_strides(uint8_t *to, const uint8_t *bytes, size_t len)
{
#ifdef __x86_64__
    if (simd_allowed(256) && __builtin_cpu_supports("avx2"))
        return sum_avx2(to, bytes, len);
#endif
    return sum_plain(to, bytes, len);
}

/* Not yet folded. */
STEP uint64_t sum_bytes(uint8_t *to, const uint8_t *bytes, size_t len)
{
    uint64_t total = 0, pair;
    uint32_t word;
    uint16_t half;

    for (size_t step; len >= STRIDE; to = to ? to + step : NULL, bytes += step, len -= step) {
        step = len < BLOCK ? len / 2 * 2 : BLOCK;
        total += sum_strides(to, bytes, step);
    }
    if (to && len)
        memcpy(to, bytes, len);
    for (; len >= sizeof(pair); bytes += sizeof(pair), len -= sizeof(pair)) {
        memcpy(&pair, bytes, sizeof(pair));
        total += (pair >> 32) + (uint32_t)pair;
    }
    if (len & 4) {
        memcpy(&word, bytes, sizeof(word));
        total += word;
    }
    if (len & 2) {
        memcpy(&half, bytes + (len & 4), sizeof(half));
        total += half;
    }
    return len & 1 ? total + htons((uint16_t)(bytes[len - 1] << 8)) : total;
}

uint16_t spw_sum(uint16_t sum, const void *bytes, size_t len)
{
    return spw_fold_(sum + sum_bytes(NULL, bytes, len));
}

uint16_t copy_and_sum(uint8_t *to, const uint8_t *from, size_t len)
{
    return spw_fold_(sum_bytes(to, from, len));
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

STEP uint64_t sum_pseudo_header(const uint8_t *frame, const struct spw_headers *headers,
                                uint32_t l4_len)
{
    const struct spw_ipv4 *ipv4 = (const struct spw_ipv4 *)(frame + headers->l3_offset);
    const struct spw_ipv6 *ipv6 = (const struct spw_ipv6 *)ipv4;
    const uint64_t rest = (uint64_t)htonl(l4_len) + htons(headers->proto);

    if (headers->l3 == SPW_L3_IPV4)
        return rest + ipv4->src + ipv4->dst;
    return rest + sum_bytes(NULL, ipv6->src, sizeof(ipv6->src)) +
           sum_bytes(NULL, final_destination(frame, headers), sizeof(ipv6->dst));
}

uint16_t pseudo_header_sum(const uint8_t *frame, const struct spw_headers *headers, uint32_t l4_len)
{
    return spw_fold_(sum_pseudo_header(frame, headers, l4_len));
}

/* Where the checksum lies in the frame; 0 if there is none that can be worked out. */
STEP size_t find_field(const struct spw_headers *headers)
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
STEP uint64_t sum_l4(const uint8_t *frame, const struct spw_headers *headers)
{
    const uint8_t *l4 = frame + headers->l4_offset;
    uint32_t len = headers->end - headers->l4_offset;

    if (headers->l4 == SPW_L4_UDP && ntohs(((const struct spw_udp *)l4)->len) >= 8)
        len = min_u32(len, ntohs(((const struct spw_udp *)l4)->len));
    return (headers->proto == IPPROTO_ICMP ? 0 : sum_pseudo_header(frame, headers, len)) +
           sum_bytes(NULL, l4, len);
}

enum spw_checksum spw_l4_check(const uint8_t *frame, const struct spw_headers *headers)
{
    const size_t field = find_field(headers);

    if (!field)
        return SPW_CHECKSUM_UNKNOWN;
    if (headers->l4 == SPW_L4_UDP && !read_u16(frame + field))
        return headers->l3 == SPW_L3_IPV4 ? SPW_CHECKSUM_GOOD : SPW_CHECKSUM_BAD;
    return spw_fold_(sum_l4(frame, headers)) == UINT16_MAX ? SPW_CHECKSUM_GOOD : SPW_CHECKSUM_BAD;
}

bool spw_l4_set_checksum(uint8_t *frame, const struct spw_headers *headers)
{
    const size_t field = find_field(headers);

    if (!field)
        return false;
    uint16_t checksum;

    /*
     * The field is taken off the sum: were it cleared, the loads would wait for that store. That
     * cannot give a sum of 0, which only ICMP can have.
     */
    memcpy(&checksum, frame + field, sizeof(checksum));
    if (headers->proto == IPPROTO_ICMP) {
        memset(frame + field, 0, sizeof(checksum));
        checksum = UINT16_MAX;
    }
    checksum = (uint16_t)~spw_fold_(sum_l4(frame, headers) + (uint16_t)~checksum);

    if (!checksum && headers->l4 == SPW_L4_UDP)
        checksum = UINT16_MAX; /* UDP's 0 means that there is none. */
    memcpy(frame + field, &checksum, sizeof(checksum));
    return true;
}
