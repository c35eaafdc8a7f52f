/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Internet checksums (RFC 1071), whole and incremental. Sums and fields are taken and given as they
 * lie in the frame, with no change of byte order. Any thread.
 */
#ifndef SPINWIRE_CHECKSUM_H
#define SPINWIRE_CHECKSUM_H

#include <spinwire/net.h>

SPW_BEGIN_DECLS

/*
 * Adds bytes to a ones' complement sum, which starts as 0. Only the last piece may have an odd
 * length. A checksum is the complement of the sum.
 */
SPW_HOT_ uint16_t spw_sum(uint16_t sum, const void *bytes, size_t len);

static inline uint16_t spw_fold_(uint64_t sum)
{
    const uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);

    return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

/*
 * A checksum, mended for an aligned field of 16 or 32 bits that has changed (RFC 1624). For an IPv6
 * address, pass the spw_sum() of each. Leave a UDP checksum of 0 alone, and store 0xffff for a 0.
 */
static inline uint16_t spw_checksum_change(uint16_t checksum, uint32_t before, uint32_t after)
{
    return (uint16_t)~spw_fold_((uint64_t)(uint16_t)~checksum + (uint32_t)~before + after);
}

static inline uint16_t spw_ipv4_sum_(const struct spw_ipv4 *ip)
{
    uint32_t words[5];

    if (__builtin_expect(spw_ipv4_header_len(ip) != sizeof(words), 0))
        return spw_sum(0, ip, spw_ipv4_header_len(ip));
    __builtin_memcpy(words, ip, sizeof(words));
    return spw_fold_((uint64_t)words[0] + words[1] + words[2] + words[3] + words[4]);
}

/* These two read the header with its options, which spw_parse() has found to be in the frame. */
static inline bool spw_ipv4_checksum_ok(const struct spw_ipv4 *ip)
{
    return spw_ipv4_sum_(ip) == UINT16_MAX;
}

static inline void spw_ipv4_set_checksum(struct spw_ipv4 *ip)
{
    ip->checksum = 0;
    ip->checksum = (uint16_t)~spw_ipv4_sum_(ip);
}

/*
 * For TCP, UDP, ICMP and ICMPv6 in a frame of one segment. Of anything else, of a fragment and of a
 * packet that is not whole, the first gives UNKNOWN, and the second returns false. UDP over IPv4
 * may have no checksum, which is GOOD.
 */
enum spw_checksum spw_l4_check(const uint8_t *frame, const struct spw_headers *headers);
bool spw_l4_set_checksum(uint8_t *frame, const struct spw_headers *headers);

SPW_END_DECLS
#endif
