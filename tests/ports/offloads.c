/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives and sends what a test has put in this directory, and prints what became of it as lines
 * of JSON. `bare` hides a card's offloads from the driver, and gives it jumbo frames in chains.
 *     offloads KIND [bare]
 * in.pcap has the frames to receive. `requests` has a struct request and its bytes for each packet.
 */
#include <infiniband/mlx5dv.h>
#include <pcap/pcap.h>

#include "base/util.h"
#include "rig.h"

enum { MOST_BYTES = 1 << 16, MOST_SEGMENT = 1999, GROUP = 40 };
enum shape { PLAIN, CHAINED, SHARED, ATTACHED, NO_HEADROOM, CLONED };

struct request {
    uint32_t len, offloads, mss, tci, shape, frames;
};

static bool is_bare;
static struct spw_region *region;
static _Alignas(4096) uint8_t given[GROUP][MOST_BYTES], pristine[GROUP][MOST_BYTES];

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(mlx5dv_devx_general_cmd) __real_mlx5dv_devx_general_cmd, __wrap_mlx5dv_devx_general_cmd;

/* Clears csum_cap, vlan_cap and max_lso_cap in QUERY_HCA_CAP's page of Ethernet offloads. */
int __wrap_mlx5dv_devx_general_cmd(struct ibv_context *context, const void *in, size_t in_len,
                                   void *out, size_t out_len)
{
    const int err = __real_mlx5dv_devx_general_cmd(context, in, in_len, out, out_len);
    const uint8_t *command = in;
    uint8_t *page = (uint8_t *)out + 16;

    if (is_bare && !err && command[0] == 1 && command[1] == 0 && command[7] >> 1 == 1) {
        page[0] &= 0x3f;
        page[1] &= 0xe0;
    }
    return err;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void print_frame(const char *key, const uint8_t *frame, uint32_t len)
{
    printf("{\"%s\": \"", key);
    for (uint32_t i = 0; i < len; i++) {
        putchar_unlocked("0123456789abcdef"[frame[i] >> 4]);
        putchar_unlocked("0123456789abcdef"[frame[i] & 15]);
    }
    putchar('"');
}

static void receive_all(void)
{
    static const char *const l3[] = {"", "ipv6", "ipv4"},
                             *const l4[] = {"", "tcp", "udp", "fragment"},
                             *const sums[] = {"", "good", "bad"};
    pcap_t *file = pcap_open_offline("in.pcap", (char[PCAP_ERRBUF_SIZE]){0});
    struct pcap_pkthdr *header;
    struct spw_packet *packet;

    assert_non_null(file);
    for (const uint8_t *frame; pcap_next_ex(file, &header, &frame) == 1; spw_packet_free(packet)) {
        far_put(frame, header->caplen);
        wait_until(rx_burst(NEAR, 0, &packet, 1));
        print_frame("received", given[0], spw_packet_read(packet, 0, given[0], MOST_BYTES));
        printf(", \"hash\": %u, \"vlan\": %d, \"status\": \"%s %s %s %s\"}\n",
               spw_packet_hash(packet), spw_packet_vlan(packet), l3[spw_packet_l3(packet)],
               l4[spw_packet_l4(packet)], sums[spw_packet_l3_checksum(packet)],
               sums[spw_packet_l4_checksum(packet)]);
    }
    pcap_close(file);
}

/* A CHAINED packet's first segments end at odd places inside its headers. */
static struct spw_packet *build(const struct request *request, const uint8_t *bytes)
{
    struct spw_pool *pool = port_info(NEAR).pool;
    struct spw_packet *first = NULL;

    for (uint32_t done = 0, part; done < request->len; done += part) {
        struct spw_packet *segment = spw_packet_alloc(pool);

        part = request->shape == CHAINED && done < 60 ? 2 * done + 7 : MOST_SEGMENT;
        part = min_u32(request->shape == ATTACHED ? MOST_BYTES : part, request->len - done);
        assert_non_null(segment);
        if (request->shape == ATTACHED) {
            assert_ok(spw_packet_attach(segment, region, bytes, part, NULL, NULL));
        } else {
            const uint32_t front = request->shape == NO_HEADROOM ? min_u32(part, 127) : 0;

            assert_non_null(spw_packet_append(segment, part - front));
            memcpy(spw_packet_prepend(segment, front), bytes + done, part);
        }
        if (first)
            assert_ok(spw_packet_chain(first, segment));
        else
            first = segment;
    }
    return first;
}

static struct spw_packet *make_request(const struct request *request, const uint8_t *bytes)
{
    struct spw_packet *packet = build(request, bytes);

    spw_packet_offload_checksums(packet, request->offloads);
    if (request->offloads & SPW_TX_VLAN)
        spw_packet_offload_vlan(packet, (uint16_t)request->tci);
    if (request->offloads & SPW_TX_TSO)
        spw_packet_offload_tso(packet, (uint16_t)request->mss);
    if (request->offloads & SPW_TX_INNER)
        spw_packet_offload_inner(packet);
    assert_ok(spw_packet_share(packet, request->shape == SHARED));
    if (request->shape != CLONED)
        return packet;
    struct spw_packet *clone = spw_packet_clone(packet, NULL, request->len % 2 * 14);

    assert_non_null(clone);
    spw_packet_free(packet);
    return clone;
}

/* Prints what has come, and returns how many frames are still to. */
static unsigned take_sent(unsigned frames)
{
    static uint8_t frame[MOST_BYTES];

    for (uint32_t len; frames && (len = far_take(frame, sizeof(frame))); frames--) {
        print_frame("sent", frame, len);
        puts("}");
    }
    return frames;
}

/* As one burst, so far as the queue takes it. Returns false at the file's end. */
static bool send_group(FILE *file)
{
    struct request requests[GROUP];
    struct spw_packet *packets[GROUP];
    unsigned n, sent = 0, frames = 0;

    for (n = 0; n < GROUP && fread(&requests[n], sizeof(*requests), 1, file); n++) {
        assert_int_equal(fread(given[n], requests[n].len, 1, file), 1);
        memcpy(pristine[n], given[n], requests[n].len);
        packets[n] = make_request(&requests[n], given[n]);
        frames += requests[n].frames;
    }
    while (sent < n || frames) {
        const unsigned before = frames + n - sent;

        wait_until((sent += tx_burst(NEAR, 0, packets + sent, n - sent),
                    (frames = take_sent(frames)) + n - sent < before));
    }
    for (unsigned i = 0; i < n; i++) {
        if (requests[i].shape == SHARED) {
            assert_int_equal(spw_packet_read(packets[i], 0, given[i], MOST_BYTES), requests[i].len);
            spw_packet_free(packets[i]);
        }
        assert_memory_equal(given[i], pristine[i], requests[i].len);
    }
    return n == GROUP;
}

static void receive_and_send(void **state)
{
    FILE *file = fopen("requests", "rb");

    (void)state;
    rig_start((struct spw_port_config){.strip_vlan = true,
                                       .rx_chains = is_bare,
                                       .rx_metadata = SPW_RX_HASH | SPW_RX_CHECKSUM,
                                       .mtu = is_bare ? 9000 : 0,
                                       .tx_descriptors = 64,
                                       .held_packets = 1024},
              FRAMES_GIVEN);
    const struct spw_port_info info = port_info(NEAR);

    assert_ok(spw_region_register(&region, given, sizeof(given)));
    receive_all();
    while (send_group(file)) {
    }
    fclose(file);
    rig_close();
    assert_ok(spw_region_unregister(region));
    const struct spw_port_stats stats = port_stats(NEAR);

    printf("{\"in_device\": %u, \"in_software\": %u, \"rx\": [%lu, %lu], \"tx\": [%lu, %lu], "
           "\"tx_invalid\": %lu, \"dropped\": %lu}\n",
           info.in_device, info.in_software, stats.rx_packets, stats.rx_bytes, stats.tx_packets,
           stats.tx_bytes, stats.drops[SPW_DROP_TX_INVALID], stats.dropped);
}

/* A memif client sizes the rings. In small ones, a TSO packet's frames do not all fit. */
static void shrink_rings(void)
{
    static char options[512];
    static struct kind tight;
    const char *role = strstr(kind->options, "role=client");

    if (!role)
        return;
    snprintf(options, sizeof(options), "%.*srsize=5,%s", (int)(role - kind->options), kind->options,
             role);
    tight = *kind;
    tight.options = options;
    kind = &tight;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_teardown(receive_and_send, rig_finish)};
    const int status = rig_choose(argc > 1 ? argv[1] : "");

    is_bare = argc > 2;
    if (status)
        return status;
    shrink_rings();
    return cmocka_run_group_tests_name(kind->name, tests, NULL, NULL);
}
