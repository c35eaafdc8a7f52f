/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame, through the parser, the tunnel finder and the checksums. None may leave its bytes. */
#include "fuzz.h"

#include "net/tunnel.h"

static void check_headers(uint8_t *frame, uint32_t len, const struct spw_headers *headers)
{
    struct spw_ipv4 *ipv4 = (struct spw_ipv4 *)(frame + headers->l3_offset);
    struct spw_tuple tuple;

    require(headers->l3_offset <= headers->l4_offset &&
            headers->l4_offset <= headers->payload_offset &&
            headers->payload_offset <= headers->end && headers->end <= len);
    require(headers->l3 || (!headers->l4 && !headers->proto && !headers->is_whole));
    find_tuple(frame, headers, &tuple);
    require(tuple.l3 == headers->l3 && !tuple.zero);

    const bool has_checksum = spw_l4_check(frame, headers) != SPW_CHECKSUM_UNKNOWN;

    require(spw_l4_set_checksum(frame, headers) == has_checksum);
    require(!has_checksum || spw_l4_check(frame, headers) == SPW_CHECKSUM_GOOD);
    if (headers->l3 != SPW_L3_IPV4)
        return;
    spw_ipv4_set_checksum(ipv4);
    ipv4->checksum = spw_checksum_change(ipv4->checksum, ipv4->src, ipv4->dst);
    ipv4->src = ipv4->dst;
    require(spw_ipv4_checksum_ok(ipv4));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *frame = malloc(size);
    const uint32_t len = (uint32_t)size;

    require(frame);
    memcpy(frame, data, size);
    const struct spw_headers outer = spw_parse(frame, len);
    const struct tunnel tunnel = find_tunnel(frame, len, &outer);

    require(tunnel.offset <= tunnel.inner_offset && tunnel.inner_offset <= tunnel.inner.l3_offset);
    require(tunnel.kind || !tunnel.inner.l3);
    check_headers(frame, len, &tunnel.inner);
    check_headers(frame, len, &outer);
    free(frame);
    return 0;
}
