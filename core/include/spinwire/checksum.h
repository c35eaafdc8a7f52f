/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Computing and updating Internet checksums (RFC 1071).
 *
 * Pass and store sums and fields just as they lie in the frame, with no change of byte order.
 */
#ifndef SPINWIRE_CHECKSUM_H
#define SPINWIRE_CHECKSUM_H

#include <spinwire/net.h>

SPW_BEGIN_DECLS

/**
 * Adds bytes to a ones' complement sum. A checksum is the complement of such a sum.
 * @param sum The sum so far, which starts as 0.
 * @param bytes The bytes to add.
 * @param len How many there are. Only the last piece of a sum may have an odd length.
 * @return The new sum.
 * @threads Any thread.
 */
SPW_HOT_ uint16_t spw_sum(uint16_t sum, const void *bytes, size_t len);

static inline uint16_t spw_fold_(uint64_t sum)
{
    const uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);

    return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

/**
 * Updates a checksum after an aligned field of 16 or 32 bits has changed (RFC 1624). For an IPv6
 * address, pass the spw_sum() of the old address and of the new one. In UDP, leave a checksum of 0
 * alone, and store 0xffff if the result is 0.
 * @param checksum The old checksum.
 * @param before The field's old value.
 * @param after The field's new value.
 * @return The new checksum.
 * @threads Any thread.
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

/**
 * Checks the checksum of an IPv4 header.
 * @param ip The header. Its options must be in the frame, as they are if spw_parse() found it.
 * @return True if the checksum is right.
 * @threads Any thread.
 */
static inline bool spw_ipv4_checksum_ok(const struct spw_ipv4 *ip)
{
    return spw_ipv4_sum_(ip) == UINT16_MAX;
}

/**
 * Computes and stores the checksum of an IPv4 header.
 * @param ip The header. Its options must be in the frame, as they are if spw_parse() found it.
 * @threads Any thread.
 */
static inline void spw_ipv4_set_checksum(struct spw_ipv4 *ip)
{
    ip->checksum = 0;
    ip->checksum = (uint16_t)~spw_ipv4_sum_(ip);
}

/**
 * Checks the TCP, UDP, ICMP or ICMPv6 checksum of a frame. UDP over IPv4 may have no checksum, and
 * that counts as good.
 * @param frame The frame, in one segment.
 * @param headers What spw_parse() gave for it.
 * @return The status. It is unknown for other protocols, fragments and packets that are not whole.
 * @threads Any thread.
 */
enum spw_checksum spw_l4_check(const uint8_t *frame, const struct spw_headers *headers);

/**
 * Computes and stores the TCP, UDP, ICMP or ICMPv6 checksum of a frame.
 * @param frame The frame, in one segment.
 * @param headers What spw_parse() gave for it.
 * @return False for other protocols, fragments and packets that are not whole, which stay
 *     unchanged.
 * @threads Any thread.
 */
bool spw_l4_set_checksum(uint8_t *frame, const struct spw_headers *headers);

SPW_END_DECLS
#endif
