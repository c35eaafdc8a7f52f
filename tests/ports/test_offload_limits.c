/* SPDX-License-Identifier: BSD-3-Clause */
/* Software offloads with a full queue, an empty pool and broken frames. Port 1 always has room. */
#include <pthread.h>

#include "support.h"

enum { TIGHT, ROOMY, HEADERS_LEN = 54, MOST_LEN = 2000 };

static uint64_t seed;

static void start_with(const char *mode, unsigned room)
{
    char options[128];

    snprintf(options, sizeof(options), "%s --vdev net_ring0,frames=%u --vdev net_ring1", mode,
             room);
    assert_ok(init_with(options, NULL));
    assert_ok(spw_port_open(TIGHT, NULL));
    assert_ok(spw_port_open(ROOMY, NULL));
    assert_ok(spw_start());
    seed = room;
}

static void start(unsigned room)
{
    start_with("--no-threads", room);
}

static int finish(void **state)
{
    (void)state;
    for (unsigned port = TIGHT; port <= ROOMY; port++) {
        const struct spw_pool_stats stats = pool_stats(port_info(port).pool);

        assert_int_equal(stats.in_app + stats.in_tx, 0);
    }
    return spw_cleanup();
}

static struct spw_packet *make_tcp(unsigned port, uint32_t payload, uint64_t noise)
{
    struct spw_packet *packet = spw_packet_alloc(port_info(port).pool);
    uint8_t *frame = spw_packet_append(packet, HEADERS_LEN + payload);
    struct spw_ipv4 *ip = (struct spw_ipv4 *)(frame + sizeof(struct spw_eth));

    for (uint32_t i = 0; i < HEADERS_LEN + payload; i++)
        frame[i] = (uint8_t)next_random(&noise);
    memcpy(frame + 12, (uint8_t[]){8, 0}, 2);
    *ip = (struct spw_ipv4){0x45, .total_len = __builtin_bswap16((uint16_t)(40 + payload)),
                            .proto = 6};
    ((struct spw_tcp *)(ip + 1))->offset = 0x50;
    return packet;
}

static struct spw_packet *make_tso(unsigned frames)
{
    struct spw_packet *packet = make_tcp(TIGHT, 10 * frames, 0);

    spw_packet_offload_tso(packet, 10);
    return packet;
}

/* A shared one has one reference too many, which the caller frees. */
static struct spw_packet *make_any(unsigned port, uint64_t choice)
{
    const uint32_t bits = next_random(&choice);
    struct spw_packet *packet = make_tcp(port, next_random(&choice) % 1400, choice);

    spw_packet_offload_checksums(packet, bits);
    if (bits & 1)
        spw_packet_offload_vlan(packet, (uint16_t)(bits >> 8));
    if (!(bits & 6))
        spw_packet_offload_tso(packet, (uint16_t)(next_random(&choice) % 20 * 20));
    assert_ok(spw_packet_share(packet, !(bits & 24)));
    return packet;
}

static unsigned send_on(unsigned port, struct spw_packet *packet)
{
    return spw_tx_burst(spw_port_txq(port, 0), &packet, 1);
}

static unsigned take_and_compare(unsigned most)
{
    uint8_t tight[MOST_LEN], roomy[MOST_LEN];
    unsigned count = 0;

    for (int len; count < most && (len = spw_test_take(TIGHT, tight, sizeof(tight))); count++) {
        assert_int_equal(spw_test_take(ROOMY, roomy, sizeof(roomy)), len);
        assert_memory_equal(tight, roomy, (size_t)len);
    }
    return count;
}

static unsigned take_all(void)
{
    unsigned count = 0;

    while (spw_test_take(TIGHT, (uint8_t[MOST_LEN]){0}, MOST_LEN))
        count++;
    return count;
}

static void a_queue_that_keeps_filling_sends_the_same_as_one_that_never_does(void **state)
{
    enum { BURST = 50 };
    uint64_t shown = 0;

    (void)state;
    start(7);
    for (unsigned round = 0; round < 40; round++) {
        struct spw_packet *packets[BURST], *shared[2 * BURST];
        unsigned shared_count = 0;

        for (unsigned i = 0; i < BURST; i++) {
            const uint32_t choice = next_random(&seed);
            struct spw_packet *twin = make_any(ROOMY, choice);

            packets[i] = make_any(TIGHT, choice);
            if (twin->flags_ & SPW_SHARED_) {
                shared[shared_count++] = twin;
                shared[shared_count++] = packets[i];
            }
            assert_int_equal(send_on(ROOMY, twin), 1);
        }
        for (unsigned sent = 0; sent < BURST; take_and_compare(next_random(&seed) % 9)) {
            sent += spw_tx_burst(spw_port_txq(TIGHT, 0), packets + sent, BURST - sent);
            assert_true(port_stats(TIGHT).tx_packets >= shown);
            shown = port_stats(TIGHT).tx_packets;
        }
        do
            spw_test_turn();
        while (take_and_compare(7));
        assert_int_equal(spw_test_take(ROOMY, (uint8_t[MOST_LEN]){0}, MOST_LEN), 0);
        spw_packet_free_bulk(shared, shared_count);
    }
    const struct spw_port_stats tight = port_stats(TIGHT), roomy = port_stats(ROOMY);

    assert_memory_equal(&tight, &roomy, sizeof(tight));
    assert_int_equal(tight.tx_packets + tight.drops[SPW_DROP_TX_INVALID], 40 * BURST);
}

static void a_packet_that_is_left_over_still_asks_for_its_offloads(void **state)
{
    uint8_t sent[MOST_LEN];

    (void)state;
    start(1);
    struct spw_packet *packet = make_tcp(TIGHT, 100, 1);

    assert_int_equal(send_on(TIGHT, make_tcp(TIGHT, 6, 0)), 1);
    spw_packet_offload_vlan(packet, 9);
    spw_packet_offload_checksums(packet, SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM);
    assert_int_equal(send_on(TIGHT, packet), 0);
    assert_int_equal(spw_packet_len(packet), HEADERS_LEN + 100);
    spw_packet_data(packet)[26]++; /* the source address */
    assert_int_equal(send_on(ROOMY, packet), 1);
    assert_int_equal(spw_test_take(ROOMY, sent, sizeof(sent)), HEADERS_LEN + 104);
    const struct spw_headers headers = spw_parse(sent, HEADERS_LEN + 104);

    assert_memory_equal(sent + 12, ((uint8_t[]){0x81, 0, 0, 9, 8, 0}), 6);
    assert_true(spw_ipv4_checksum_ok((struct spw_ipv4 *)(sent + headers.l3_offset)));
    assert_int_equal(spw_l4_check(sent, &headers), SPW_CHECKSUM_GOOD);
}

/* Returns NULL if it could. */
static void *shrink_ring(void *unused)
{
    const struct spw_port_change change = {.size = sizeof(change), .tx_descriptors = 64};

    (void)unused;
    return spw_port_change(TIGHT, &change) ? "failed" : NULL;
}

static void a_packet_that_is_half_sent_is_held_and_then_counted_once(void **state)
{
    (void)state;
    start(4);
    assert_int_equal(send_on(TIGHT, make_tso(6)), 1);
    assert_int_equal(pool_stats(port_info(TIGHT).pool).in_tx, 1);
    assert_int_equal(take_all(), 4);
    assert_null(shrink_ring(NULL));
    assert_int_equal(take_all(), 2);
    assert_int_equal(send_on(TIGHT, make_tso(6)), 1);
    assert_ok(spw_port_close(TIGHT));
    assert_int_equal(take_all(), 4);
    assert_ok(spw_port_open(TIGHT, NULL));
    assert_ok(spw_port_start(TIGHT));
    assert_ok(spw_port_set_link(TIGHT, false));
    assert_int_equal(send_on(TIGHT, make_tso(3)), 1);
    const struct spw_port_stats stats = port_stats(TIGHT);

    assert_int_equal(stats.tx_packets, 1);
    assert_int_equal(stats.drops[SPW_DROP_TX_STOPPED], 1);
    assert_int_equal(stats.drops[SPW_DROP_TX_LINK_DOWN], 1);
    assert_int_equal(stats.dropped, 2);
}

/* The second packet is invalid, so it is taken, if at all, without room on the wire. */
static void a_new_ring_takes_nothing_while_the_old_has_frames_to_cut(void **state)
{
    unsigned frames = 0;
    pthread_t thread;
    void *result;

    (void)state;
    start_with("--no-pci --no-huge --no-telemetry --idle sleep", 4);
    const struct spw_txq *old = spw_port_txq(TIGHT, 0);
    struct spw_packet *second = spw_packet_alloc(port_info(TIGHT).pool);

    assert_int_equal(send_on(TIGHT, make_tso(6)), 1);
    assert_ok(pthread_create(&thread, NULL, shrink_ring, NULL));
    wait_until(spw_port_txq(TIGHT, 0) != old);
    const unsigned taken = send_on(TIGHT, second);

    wait_until((frames += take_all()) == 6);
    assert_ok(pthread_join(thread, &result));
    assert_null(result);
    assert_int_equal(taken, 0);
    assert_int_equal(send_on(TIGHT, second), 1);
}

static void send_packet(void *packet)
{
    assert_int_equal(send_on(TIGHT, packet), 1);
}

static void a_turn_that_sends_more_of_a_packet_has_done_work(void **state)
{
    struct spw_timer timer = {0};
    unsigned frames = 0;

    (void)state;
    start(4);
    assert_ok(spw_timer_start(&timer, 0, 0, 0, send_packet, make_tso(18)));
    while (spw_test_turn() > 0)
        frames += take_all();
    assert_int_equal(frames, 18);
}

static void a_link_that_falls_among_the_frames_loses_one_packet(void **state)
{
    (void)state;
    start(4);
    assert_int_equal(send_on(TIGHT, make_tso(20)), 1);
    assert_ok(spw_port_set_link(TIGHT, false));
    assert_int_equal(send_on(TIGHT, make_tso(3)), 1);
    assert_ok(spw_port_set_link(TIGHT, true));
    assert_int_equal(take_all(), 4);
    assert_int_equal(send_on(TIGHT, make_tso(2)), 1);
    const struct spw_port_stats stats = port_stats(TIGHT);

    assert_int_equal(stats.drops[SPW_DROP_TX_LINK_DOWN], 2);
    assert_int_equal(stats.tx_packets, 1);
    assert_int_equal(stats.tx_bytes, 3 * HEADERS_LEN + 200 + 30 + 20);
}

static void one_buffer_is_enough_and_none_is_counted(void **state)
{
    static struct spw_packet *hoard[1 << 14];
    unsigned count = 0;

    (void)state;
    start(100);
    struct spw_packet *first = make_tso(50), *second = make_tso(50), *copied = make_tso(1);

    assert_ok(spw_packet_share(copied, 1));
    while ((hoard[count] = spw_packet_alloc(port_info(TIGHT).pool)))
        count++;
    assert_int_equal(send_on(TIGHT, copied) + send_on(TIGHT, first), 2);
    assert_int_equal(port_stats(TIGHT).drops[SPW_DROP_POOL_EMPTY], 2);
    assert_int_equal(send_on(TIGHT, second), 1); /* by the buffer that was the first's */
    assert_int_equal(take_all(), 50);
    assert_int_equal(port_stats(TIGHT).tx_packets, 1);
    spw_packet_free(copied);
    spw_packet_free_bulk(hoard, count);
}

/* Bytes from a small set make tunnels, options and lengths that lead anywhere. */
static void any_bytes_are_sent_or_counted(void **state)
{
    static const uint8_t protocols[] = {4, 6, 17, 41, 47},
                         ports[][2] = {{0x12, 0xb5}, {0x17, 0xc1}, {0x08, 0x68}},
                         usual[] = {0, 0, 0, 1, 6, 8, 17, 0x30, 0x36, 0x45, 0x50, 0x60, 0xb0, 0xff};
    enum { PACKETS = 30000 };

    (void)state;
    start(4096);
    for (unsigned i = 0; i < PACKETS; i++) {
        struct spw_packet *packet = make_tcp(TIGHT, next_random(&seed) % 250, 0);
        uint8_t *frame = spw_packet_data(packet);

        for (uint32_t at = 34; at < spw_packet_len(packet); at++)
            frame[at] = usual[next_random(&seed) % sizeof(usual)];
        frame[23] = protocols[i % 5];
        memcpy(frame + 36, ports[i % 3], 2);
        spw_packet_trim_back(packet, next_random(&seed) % 4 ? 0 : next_random(&seed) % 54);
        spw_packet_offload_checksums(packet, next_random(&seed));
        if (next_random(&seed) % 2)
            spw_packet_offload_inner(packet);
        if (next_random(&seed) % 2)
            spw_packet_offload_vlan(packet, 1);
        if (next_random(&seed) % 2)
            spw_packet_offload_tso(packet, 40);
        assert_int_equal(send_on(TIGHT, packet), 1);
        take_all();
    }
    const struct spw_port_stats stats = port_stats(TIGHT);

    assert_in_range(stats.tx_packets, PACKETS / 4, PACKETS * 3 / 4);
    assert_int_equal(stats.tx_packets + stats.drops[SPW_DROP_TX_INVALID], PACKETS);
}

/* RFC 1071's loop, a byte at a time. */
static uint16_t slow_sum(const uint8_t *bytes, size_t len)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < len; i++)
        sum += (uint64_t)bytes[i] << (i % 2 ? 0 : 8);
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return __builtin_bswap16((uint16_t)sum);
}

static void sums_are_right_at_every_length_with_and_without_vectors(void **state)
{
    static uint8_t bytes[200000];

    (void)state;
    for (int narrow = 0; narrow < 2; narrow++) {
        assert_ok(
            init_with(narrow ? "--no-threads --force-max-simd-bitwidth=64" : "--no-threads", NULL));
        memset(bytes, 0xff, sizeof(bytes));
        for (size_t i = 0; i < 400; i++)
            bytes[i] = (uint8_t)next_random(&seed);
        for (size_t len = 0; len < sizeof(bytes) - 8;
             len += len < 300 || (len + 3) % 65536 < 6 ? 1 : 65533 - len % 65536)
            assert_int_equal(spw_sum(0, bytes + len % 7, len), slow_sum(bytes + len % 7, len));
        assert_ok(spw_cleanup());
    }
}

static void by_default_nothing_is_hashed_or_checked(void **state)
{
    struct spw_packet *packet;

    (void)state;
    start(4);
    packet = make_tcp(TIGHT, 6, 0);
    spw_packet_data(packet)[26] = 1;
    assert_ok(spw_test_put(TIGHT, spw_packet_data(packet), spw_packet_len(packet)));
    spw_packet_free(packet);
    assert_int_equal(spw_rx_burst(spw_port_rxq(TIGHT, 0), &packet, 1), 1);
    assert_int_equal(spw_packet_l4(packet), SPW_L4_TCP);
    assert_int_equal(spw_packet_hash(packet), 0);
    assert_int_equal(spw_packet_l4_checksum(packet), SPW_CHECKSUM_UNKNOWN);
    spw_packet_free(packet);
}

#define limit_test(name) cmocka_unit_test_teardown(name, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        limit_test(a_queue_that_keeps_filling_sends_the_same_as_one_that_never_does),
        limit_test(a_packet_that_is_left_over_still_asks_for_its_offloads),
        limit_test(a_packet_that_is_half_sent_is_held_and_then_counted_once),
        limit_test(a_new_ring_takes_nothing_while_the_old_has_frames_to_cut),
        limit_test(a_turn_that_sends_more_of_a_packet_has_done_work),
        limit_test(a_link_that_falls_among_the_frames_loses_one_packet),
        limit_test(one_buffer_is_enough_and_none_is_counted),
        limit_test(any_bytes_are_sent_or_counted),
        cmocka_unit_test(sums_are_right_at_every_length_with_and_without_vectors),
        limit_test(by_default_nothing_is_hashed_or_checked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
