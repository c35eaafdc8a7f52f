/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * parse CAPTURE: for each frame, a line of JSON with what the parser and the checksums make of it,
 * and the frame with its checksums set.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <spinwire/spinwire.h>

static void print_hex(const char *name, const void *bytes, size_t len, const char *after)
{
    printf("\"%s\": \"", name);
    for (size_t i = 0; i < len; i++)
        printf("%02x", ((const uint8_t *)bytes)[i]);
    printf("\"%s", after);
}

static void describe(struct spw_packet *packet)
{
    uint8_t *frame = spw_packet_data(packet);
    struct spw_headers found;
    struct spw_tuple tuple;

    memset(&tuple, 0xff, sizeof(tuple));
    spw_parse_burst(&packet, 1, &found, &tuple);
    struct spw_ipv4 *ipv4 = (struct spw_ipv4 *)(frame + found.l3_offset);

    printf("{\"offsets\": [%u, %u, %u, %u], \"l3\": %d, \"l4\": %d, \"type\": %u, \"whole\": %d, "
           "\"l3_ok\": %d, \"l4_check\": %d, ",
           found.l3_offset, found.l4_offset, found.payload_offset, found.end, found.l3, found.l4,
           found.eth_type, found.is_whole, found.l3 == SPW_L3_IPV4 && spw_ipv4_checksum_ok(ipv4),
           spw_l4_check(frame, &found));
    print_hex("tuple", &tuple, sizeof(tuple), ", ");
    if (found.l3 == SPW_L3_IPV4)
        spw_ipv4_set_checksum(ipv4);
    spw_l4_set_checksum(frame, &found);
    print_hex("mended", frame, spw_packet_len(packet), "}\n");
}

int main(int argc, char **argv)
{
    struct spw_pcap_frame frame = {.size = sizeof(frame)};
    struct spw_pcap *capture;

    if (spw_pcap_open(&capture, argv[argc - 1], NULL))
        errx(1, "%s", spw_error());
    /* Each frame is at an odd address, and ends where its memory does. */
    while (spw_pcap_read(capture, &frame) == 1) {
        uint8_t *memory = malloc(frame.len + 1);
        struct spw_packet packet = {.len_ = (uint32_t)frame.len};

        packet.offset_ = (intptr_t)memcpy(memory + 1, frame.data, frame.len) - (intptr_t)&packet;
        describe(&packet);
        free(memory);
    }
    spw_pcap_close(capture);
    return 0;
}
