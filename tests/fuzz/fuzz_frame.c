/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame, through the parser, the tunnel finder, checksums and rules. None may leave its bytes. */
#include "fuzz.h"

#include "match/edit.h"
#include "match/key.h"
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

static struct edit *edits[2];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static const char *const rules[] = {
        "ipv4.src=1.2.3.4 tcp.dst=1 => set eth.src=02:00:00:00:00:01 ipv4.dst=9.8.7.6 ip.dscp=9 "
        "tcp.src=77, dec-ttl, vlan-push 1",
        "vxlan.vni=1 inner.vlan.id=1 inner.ipv6.src=::1 inner.udp.dst=1 => vxlan-decap, vlan-pop, "
        "set ipv6.dst=::2 udp.src=5"};
    struct spw_flow_rule rule = {.size = sizeof(rule)};

    (void)argc, (void)argv;
    for (size_t i = 0; i < 2; i++)
        require(!spw_flow_parse(rules[i], &rule) && !edit_create(&rule, &edits[i]));
    return 0;
}

/* Any frame may meet any change, and a checksum that was good stays so. */
static void check_rules(const uint8_t *frame, uint32_t len, const struct edit *edit)
{
    const size_t offset = sizeof(struct spw_packet) + edit_growth(edit);
    struct spw_packet *packet;
    union key key;

    require(!posix_memalign((void **)&packet, sizeof(*packet), offset + len));
    *packet = (struct spw_packet){.offset_ = (int64_t)offset, .len_ = len};
    memcpy(spw_packet_data(packet), frame, len);
    const struct spw_headers before = spw_parse(frame, len);

    key_of_packet(packet, &before, true, &key);
    edit_apply(edit, packet);
    const struct spw_headers after = spw_parse(spw_packet_data(packet), packet->len_);

    if (spw_l4_check(frame, &before) == SPW_CHECKSUM_GOOD && packet->len_ + 4 >= len)
        require(spw_l4_check(spw_packet_data(packet), &after) == SPW_CHECKSUM_GOOD);
    free(packet);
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
    check_rules(frame, len, edits[len % 2]);
    free(frame);
    return 0;
}
