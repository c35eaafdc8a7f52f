/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules and RSS in software, on net_ring: full queues, a full wire, offloads and changes. */
#include <arpa/inet.h>

#include "port/queue.h"
#include "support.h"

enum { QUEUES = 4, DESCRIPTORS = 64 };

struct frame {
    struct spw_eth eth;
    struct spw_ipv4 ip;
    struct spw_tcp tcp;
    uint8_t payload[300];
};

static struct frame make_frame(uint16_t port, uint32_t number)
{
    return (struct frame){.eth.type = htons(SPW_ETH_IPV4),
                          .ip = {.version_ihl = 0x45,
                                 .total_len = htons(sizeof(struct frame) - sizeof(struct spw_eth)),
                                 .ttl = 9,
                                 .proto = IPPROTO_TCP,
                                 .src = htonl(number)},
                          .tcp = {.dst_port = htons(port), .offset = 5 << 4}};
}

static void put(uint16_t port, uint32_t number)
{
    const struct frame frame = make_frame(port, number);

    assert_ok(spw_test_put(0, &frame, sizeof(frame)));
}

static struct spw_packet *make_packet(uint16_t port, uint32_t number)
{
    struct spw_packet *packet = spw_packet_alloc(port_info(0).pool);

    *(struct frame *)spw_packet_append(packet, sizeof(struct frame)) = make_frame(port, number);
    return packet;
}

static void start(const char *keys, uint32_t queues)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .rx_queues = queues, .rx_descriptors = DESCRIPTORS};
    char options[100];

    snprintf(options, sizeof(options), "--no-threads --vdev net_ring0%s", keys);
    assert_ok(init_with(options, NULL) || spw_port_open(0, &config) || spw_start());
}

static uint64_t add(const char *text)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};
    uint64_t id = 0;

    assert_ok(spw_flow_parse(text, &rule) || spw_flow_add(0, &rule, &id));
    return id;
}

static void assert_count(uint64_t id, uint64_t packets, uint64_t bytes)
{
    struct spw_flow_counters counters = {.size = sizeof(counters)};

    assert_ok(spw_flow_query(0, id, &counters));
    assert_int_equal(counters.packets, packets);
    assert_int_equal(counters.bytes, bytes);
}

/* The number of the queue's next frame, or -1. */
static int64_t next_number(unsigned queue)
{
    struct spw_packet *packet;

    if (!spw_rx_burst(spw_port_rxq(0, queue), &packet, 1))
        return -1;
    const uint32_t number = ntohl(((const struct frame *)spw_packet_data(packet))->ip.src);

    spw_packet_free(packet);
    return number;
}

static void rss_picks_the_queue_that_an_app_can_foretell(void **state)
{
    struct spw_rss rss = {.size = sizeof(rss)};
    unsigned used = 0;

    (void)state;
    start("", QUEUES);
    assert_ok(spw_port_get_rss(0, &rss));
    for (uint32_t number = 0; number < 50; number++) {
        const struct spw_tuple tuple = {
            .src.ipv4 = htonl(number), .dst_port = htons(80), .l3 = SPW_L3_IPV4};
        const unsigned queue = spw_rss_queue(&rss, &tuple);

        put(80, number);
        assert_int_equal(next_number(queue), number);
        used |= 1U << queue;
    }
    assert_int_equal(used, (1 << QUEUES) - 1);
    assert_true(port_info(0).in_software & SPW_FEATURE_QUEUE_CHOICE);
}

/* There are more frames than the queues hold, and RSS would send them to all of those. */
static void an_app_that_polls_only_queue_0_of_a_capture_gets_it_all(void **state)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .rx_queues = QUEUES, .rx_descriptors = DESCRIPTORS};
    const uint32_t file_header[] = {0xa1b2c3d4, 4 << 16 | 2, 0, 0, 65535, 1};
    char path[] = "/tmp/steering-XXXXXX", options[100];
    FILE *file = fdopen(mkstemp(path), "w");

    (void)state;
    fwrite(file_header, sizeof(file_header), 1, file);
    for (uint32_t number = 0; number < 1000; number++) {
        const struct frame frame = make_frame(80, number);

        fwrite((uint32_t[]){0, 0, sizeof(frame), sizeof(frame)}, sizeof(uint32_t), 4, file);
        fwrite(&frame, sizeof(frame), 1, file);
    }
    fclose(file);
    snprintf(options, sizeof(options), "--no-threads --vdev net_pcap0,rx_pcap=%s", path);
    assert_ok(init_with(options, NULL) || spw_port_open(0, &config) || spw_start());
    unlink(path);
    wait_until(next_number(0) == 0);
    for (uint32_t number = 1; number < 1000; number++)
        assert_int_equal(next_number(0), number);
}

static void a_full_queue_holds_back_the_source_and_loses_nothing(void **state)
{
    uint32_t early = 0;

    (void)state;
    start("", QUEUES);
    add("dont-trap => queue 1");
    add("dont-trap tcp.dst=80 => queue 1");
    add("=> queue 2");
    for (uint32_t number = 0; number < 1000; number++)
        put(80, number);
    for (int64_t number; (number = next_number(2)) >= 0;)
        assert_int_equal(number, early++);
    assert_in_range(early, DESCRIPTORS / 2, DESCRIPTORS);
    assert_int_equal(pool_stats(port_info(0).pool).in_rx, 2 * early);
    for (uint32_t number = 0; number < 1000; number++) {
        assert_int_equal(next_number(1), number);
        assert_int_equal(next_number(1), number);
        for (int64_t late; (late = next_number(2)) >= 0;)
            assert_int_equal(late, early++);
    }
    assert_int_equal(port_stats(0).rx_packets, 3000);
    assert_int_equal(port_stats(0).dropped, 0);
}

static void what_waits_is_counted_when_its_queue_or_port_goes(void **state)
{
    const struct spw_port_change fewer = {.size = sizeof(fewer), .rx_queues = 2};
    const struct spw_port_change more = {.size = sizeof(more), .rx_queues = 6};

    (void)state;
    start("", QUEUES);
    const uint64_t rule = add("=> queue 3");

    put(80, 1);
    assert_int_equal(next_number(0), -1);
    assert_refused(spw_port_change(0, &fewer), EBUSY, "remove that rule");
    assert_ok(spw_flow_remove(0, rule) || spw_rxq_enable(spw_port_rxq(0, 3), false) ||
              spw_port_change(0, &fewer));
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_STOPPED], 1);
    assert_ok(spw_port_change(0, &more));
    add("=> queue 5");
    put(80, 2);
    put(80, 3);
    assert_int_equal(next_number(5), 2);
    assert_ok(spw_port_close(0));
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_STOPPED], 2);
}

static void a_queue_that_is_added_gets_its_copies_whatever_the_rss_table(void **state)
{
    const struct spw_port_change more = {.size = sizeof(more), .rx_queues = 3};
    const struct spw_port_config config = {.size = sizeof(config), .rx_queues = 2};
    const struct spw_rss own = {.size = sizeof(own), .table_size = 1};

    (void)state;
    assert_ok(init_with("--no-threads --vdev net_null0,copy=1", NULL) ||
              spw_port_open(0, &config) || spw_port_set_rss(0, &own) || spw_start());
    add("sniffer => queue 0");
    assert_ok(spw_port_change(0, &more));
    assert_int_equal(next_number(2), 0);
    assert_int_equal(port_stats(0).dropped, 0);
}

static void the_log_names_a_queue_that_nothing_polls(void **state)
{
    const struct spw_port_config config = {.size = sizeof(config), .rx_queues = QUEUES};

    (void)state;
    init_workers(1, "--no-pci --vdev net_ring0");
    assert_ok(spw_port_open(0, &config) || spw_start());
    add("=> queue 2");
    put(80, 1);
    assert_int_equal(next_number(0), -1);
    wait_until(logged("receive queue 2, which nothing polls"));
}

static unsigned poll_first_queue(void *last)
{
    const int64_t number = next_number(0);

    if (number >= 0)
        *(int64_t *)last = number;
    return number >= 0;
}

static void a_turn_whose_frames_were_all_dropped_is_not_idle(void **state)
{
    int64_t last = -1;

    (void)state;
    start("", 1);
    add("tcp.dst=1 => drop");
    assert_ok(spw_poller_add(0, poll_first_queue, &last));
    for (uint32_t number = 0; number <= 300; number++)
        put(number < 300 ? 1 : 2, number);
    while (spw_test_turn() > 0) {
    }
    assert_int_equal(last, 300);
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_RULE], 300);
}

static void what_a_full_wire_leaves_is_unchanged_and_uncounted(void **state)
{
    const struct frame before = make_frame(2, 3);
    struct frame sent;

    (void)state;
    start(",frames=1", 1);
    const uint64_t drops = add("egress tcp.dst=1 => count, drop");
    const uint64_t changes = add("egress eth.type=0x0800 tcp.dst=2 => count, dec-ttl");
    struct spw_packet *packets[] = {make_packet(1, 0), make_packet(2, 1), make_packet(1, 2),
                                    make_packet(2, 3), make_packet(1, 4)};

    assert_int_equal(spw_tx_burst(spw_port_txq(0, 0), packets, 5), 3);
    assert_memory_equal(spw_packet_data(packets[3]), &before, sizeof(before));
    assert_count(drops, 2, 2 * sizeof(sent));
    assert_count(changes, 1, sizeof(sent));
    assert_int_equal(spw_test_take(0, &sent, sizeof(sent)), sizeof(sent));
    assert_int_equal(spw_tx_burst(spw_port_txq(0, 0), packets + 3, 2), 2);
    assert_int_equal(spw_test_take(0, &sent, sizeof(sent)), sizeof(sent));
    assert_true(sent.ip.src == htonl(3) && sent.ip.ttl == 8);
    assert_int_equal(port_stats(0).drops[SPW_DROP_TX_RULE], 3);
    assert_int_equal(port_stats(0).tx_packets, 2);
}

/* The frame in a tunnel, which the sniffer must have too. */
static void assert_sent_in_tunnel(uint32_t payload_len)
{
    enum { WRAPPING = 50, HEADERS = 58 };
    uint8_t frame[2048], *inner = frame + WRAPPING;
    const uint32_t len = (uint32_t)spw_test_take(0, frame, sizeof(frame));
    struct spw_packet *copy;

    assert_int_equal(len, WRAPPING + HEADERS + payload_len);
    const struct spw_headers outer = spw_parse(frame, len),
                             headers = spw_parse(inner, len - WRAPPING);

    assert_true(outer.is_whole && outer.end == len && headers.is_whole);
    assert_true(spw_ipv4_checksum_ok((struct spw_ipv4 *)(frame + outer.l3_offset)));
    assert_true(spw_ipv4_checksum_ok((struct spw_ipv4 *)(inner + headers.l3_offset)));
    assert_int_equal(spw_l4_check(inner, &headers), SPW_CHECKSUM_GOOD);
    assert_memory_equal(inner + 12, "\x81\x00\x00\x07", 4);
    assert_memory_equal(inner + headers.l4_offset, "\x00\x05", 2);
    assert_int_equal(spw_rx_burst(spw_port_rxq(0, 0), &copy, 1), 1);
    assert_int_equal(spw_packet_len(copy), len);
    assert_memory_equal(spw_packet_data(copy), frame, len);
    spw_packet_free(copy);
}

static void egress_rules_meet_frames_as_offloads_make_them(void **state)
{
    (void)state;
    start("", 1);
    add("sniffer => queue 0");
    const uint64_t rule = add(
        "egress vlan.id=7 tcp.dst=80 => count, set tcp.src=5, vxlan-encap vxlan.vni=1 "
        "eth.src=02:00:00:00:00:01 eth.dst=02:00:00:00:00:02 ipv4.src=1.1.1.1 ipv4.dst=2.2.2.2");
    struct spw_packet *packets[] = {make_packet(80, 1), make_packet(80, 2)};

    spw_packet_offload_checksums(packets[0], SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM);
    spw_packet_offload_tso(packets[1], 200);
    spw_packet_offload_vlan(packets[0], 7);
    spw_packet_offload_vlan(packets[1], 7);
    assert_int_equal(spw_tx_burst(spw_port_txq(0, 0), packets, 2), 2);
    assert_sent_in_tunnel(300);
    assert_sent_in_tunnel(200);
    assert_sent_in_tunnel(100);
    assert_count(rule, 3, 3 * 58 + 600);
}

static void a_queue_keeps_its_drivers_function_while_there_is_no_rule(void **state)
{
    (void)state;
    assert_ok(init_with("--no-threads --vdev net_null0", NULL) || spw_port_open(0, NULL));
    const struct spw_rxq *rxq = spw_port_rxq(0, 0);
    const struct spw_txq *txq = spw_port_txq(0, 0);

    assert_true(rxq->burst == rxq->receive && txq->burst == txq->transmit);
    const uint64_t in = add("=> drop"), out = add("egress => drop");

    assert_true(rxq->burst != rxq->receive && txq->burst != txq->transmit);
    assert_ok(spw_flow_remove(0, in) || spw_flow_remove(0, out));
    assert_true(rxq->burst == rxq->receive && txq->burst == txq->transmit);
    assert_false(port_info(0).in_software & SPW_FEATURE_QUEUE_CHOICE);
}

#define case_of(test) cmocka_unit_test_teardown(test, clean_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        case_of(rss_picks_the_queue_that_an_app_can_foretell),
        case_of(an_app_that_polls_only_queue_0_of_a_capture_gets_it_all),
        case_of(a_full_queue_holds_back_the_source_and_loses_nothing),
        case_of(what_waits_is_counted_when_its_queue_or_port_goes),
        case_of(a_queue_that_is_added_gets_its_copies_whatever_the_rss_table),
        case_of(the_log_names_a_queue_that_nothing_polls),
        case_of(a_turn_whose_frames_were_all_dropped_is_not_idle),
        case_of(what_a_full_wire_leaves_is_unchanged_and_uncounted),
        case_of(egress_rules_meet_frames_as_offloads_make_them),
        case_of(a_queue_keeps_its_drivers_function_while_there_is_no_rule),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
