/* SPDX-License-Identifier: BSD-3-Clause */
/* What every kind of port must do. Usage, in an empty directory: test_ports KIND [TEST] */
#include <dirent.h>

#include "base/util.h"
#include "host/memory.h"
#include "rig.h"

static const struct spw_port_config defaults;
static const unsigned burst_sizes[] = {0, 1, 2, 7, 32, 33, 64, 65, 296}; /* 500 in all */

static bool has_live_wire(void)
{
    return kind->far_end == INTERFACE || kind->far_end == PORT;
}

static void offer(unsigned first, unsigned count)
{
    assert_int_equal(far_offer(first, count), count);
}

static void check_packet(const struct spw_packet *packet, unsigned number)
{
    assert_int_equal(spw_packet_port(packet), NEAR);
    assert_null(spw_packet_next(packet));
    assert_true(spw_packet_headroom(packet) >= SPW_HEADROOM);
    if (kind->far_end != NOTHING &&
        !is_frame(spw_packet_data(packet), spw_packet_len(packet), number))
        fail_msg("the port gave %u bytes that are not frame %u", spw_packet_len(packet), number);
}

/* No burst may write past the room that it was given. */
static void receive(struct spw_packet **packets, unsigned first, unsigned count)
{
    struct spw_packet *burst[MAX_BURST + 1] = {0};
    unsigned got = 0;

    wait_until((got += rx_burst(NEAR, 0, burst + got, count - got)) == count);
    assert_null(burst[count]);
    for (unsigned i = 0; i < count; i++)
        check_packet(packets[i] = burst[i], first + i);
}

static void receive_and_free(unsigned first, unsigned count)
{
    struct spw_packet *packets[MAX_BURST];

    receive(packets, first, count);
    spw_packet_free_bulk(packets, count);
}

static void send_frames(unsigned queue, unsigned first, unsigned count)
{
    struct spw_pool *pool = port_info(NEAR).pool;
    struct spw_packet *packets[MAX_BURST];

    for (unsigned i = 0; i < count; i++)
        packets[i] = make_packet(pool, first + i);
    send_all(NEAR, queue, packets, count);
}

static void wait_for_buffers(struct spw_pool *pool)
{
    wait_until(!pool_stats(pool).in_tx && !pool_stats(pool).in_app);
}

static void bursts_of_any_size_are_received_in_order_and_counted(void **state)
{
    unsigned count = 0;

    (void)state;
    rig_start(defaults, 500);
    offer(0, 500);
    for (size_t i = 0; i < ARRAY_SIZE(burst_sizes); count += burst_sizes[i++])
        receive_and_free(count, burst_sizes[i]);
    const struct spw_port_stats stats = port_stats(NEAR);
    assert_int_equal(stats.rx_packets, 500);
    assert_int_equal(stats.rx_bytes, kind->far_end == NOTHING ? 500 * 64 : frames_len(500));
    assert_int_equal(stats.tx_packets + stats.dropped, 0);
}

static void bursts_of_any_size_are_sent_in_order_and_counted(void **state)
{
    unsigned count = 0;

    (void)state;
    rig_start(defaults, 0);
    for (size_t i = 0; i < ARRAY_SIZE(burst_sizes); count += burst_sizes[i++])
        send_frames(0, count, burst_sizes[i]);
    far_expect(0, 500);
    wait_for_buffers(port_info(NEAR).pool);
    const struct spw_port_stats stats = port_stats(NEAR);
    assert_int_equal(stats.tx_packets, 500);
    assert_int_equal(stats.tx_bytes, frames_len(500));
    assert_int_equal(stats.rx_packets + stats.dropped, 0);
}

static void small_queues_wrap_as_what_came_is_sent_back(void **state)
{
    struct spw_packet *packets[25];

    (void)state;
    rig_start((struct spw_port_config){.rx_descriptors = 64, .tx_descriptors = 64}, 400);
    for (unsigned first = 0; first < 400; first += 25) {
        offer(first, 25);
        receive(packets, first, 25);
        send_all(NEAR, 0, packets, 25);
        far_expect(first, 25);
    }
    wait_until(port_stats(NEAR).tx_packets == 400);
    assert_int_equal(port_stats(NEAR).dropped, 0);
}

static void received_packets_stay_the_apps_through_traffic_and_closing(void **state)
{
    struct spw_packet *kept[20];

    (void)state;
    rig_start((struct spw_port_config){.rx_descriptors = 64, .held_packets = 20}, 220);
    offer(0, 20);
    receive(kept, 0, 20);
    for (unsigned first = 20; first < 220; first += 20) {
        offer(first, 20);
        receive_and_free(first, 20);
    }
    assert_int_equal(pool_stats(port_info(NEAR).pool).in_app, 20);
    rig_close();
    for (unsigned i = 0; i < 20; i++)
        check_packet(kept[i], i);
    spw_packet_free_bulk(kept, 20);
}

static void the_apps_own_pool_is_used_and_is_whole_after_closing(void **state)
{
    struct spw_packet *packets[30];

    (void)state;
    rig_start((struct spw_port_config){.rx_descriptors = 64}, 30);
    struct spw_pool *pool = make_pool(512, 0);
    rig_reopen_with(pool);
    offer(0, 30);
    receive(packets, 0, 30);
    assert_int_equal(pool_stats(pool).in_app, 30);
    send_all(NEAR, 0, packets, 30);
    far_expect(0, 30);
    assert_refused(spw_pool_destroy(pool), EBUSY, "port 0");
    rig_close();
    assert_ok(spw_pool_destroy(pool));
}

static void count_release(void *count)
{
    atomic_fetch_add((atomic_int *)count, 1);
}

static struct spw_packet *make_chain(struct spw_pool *head, struct spw_pool *tail, unsigned number)
{
    struct spw_packet *front = make_packet(head, number), *back = make_packet(tail, number);

    assert_true(spw_packet_trim_back(front, frame_len(number) - 30));
    assert_true(spw_packet_trim_front(back, 30));
    assert_ok(spw_packet_chain(front, back));
    return front;
}

static void every_shape_of_packet_is_sent_whole_and_freed_once(void **state)
{
    static _Alignas(4096) uint8_t memory[4096];
    struct spw_region *region;
    atomic_int releases = 0;

    (void)state;
    rig_start(defaults, 0);
    struct spw_pool *own = port_info(NEAR).pool, *other = make_pool(64, 0);
    struct spw_packet *packets[] = {
        make_packet(own, 0), make_packet(other, 1),   make_chain(own, other, 2),
        make_packet(own, 3), spw_packet_alloc(other), make_chain(other, own, 5),
    };
    struct spw_packet *shared = packets[3];
    assert_ok(spw_packet_share(shared, 1));
    assert_ok(spw_region_register(&region, memory, sizeof(memory)));
    assert_ok(spw_packet_attach(packets[4], region, memory, write_frame(memory, 4), count_release,
                                &releases));

    send_all(NEAR, 0, packets, ARRAY_SIZE(packets));
    far_expect(0, ARRAY_SIZE(packets));
    wait_for_buffers(other);
    wait_until(!pool_stats(own).in_tx);
    assert_int_equal(releases, 1);
    assert_int_equal(pool_stats(own).in_app, 1);
    assert_true(is_frame(spw_packet_data(shared), spw_packet_len(shared), 3));
    spw_packet_free(shared);
    assert_ok(spw_pool_destroy(other));
    assert_ok(spw_region_unregister(region));
    assert_int_equal(port_stats(NEAR).tx_bytes, frames_len(ARRAY_SIZE(packets)));
}

static void clones_are_sent_whole_and_the_last_frees_the_payload(void **state)
{
    static const uint32_t own_lens[] = {0, 1, 12, 14, 31, MAX_FRAME - 1, MAX_FRAME};

    (void)state;
    rig_start(defaults, 0);
    struct spw_pool *own = port_info(NEAR).pool, *other = make_pool(64, 0);
    struct spw_packet *originals[] = {make_packet(own, 1), make_chain(other, own, 1)};

    for (size_t i = 0; i < ARRAY_SIZE(originals); i++) {
        struct spw_packet *clones[ARRAY_SIZE(own_lens)];

        for (size_t k = 0; k < ARRAY_SIZE(clones); k++)
            clones[k] = spw_packet_clone(originals[i], k % 2 ? own : other, own_lens[k]);
        send_all(NEAR, 0, &originals[i], 1);
        far_expect(1, 1);
        for (size_t k = 0; k < ARRAY_SIZE(clones); k++) {
            send_all(NEAR, 0, &clones[k], 1);
            far_expect(1, 1);
        }
    }
    wait_for_buffers(own);
    wait_for_buffers(other);
    assert_int_equal(port_stats(NEAR).tx_bytes, 2 * (1 + ARRAY_SIZE(own_lens)) * MAX_FRAME);
}

static void unsendable_packets_are_taken_and_counted_and_spare_the_rest(void **state)
{
    (void)state;
    rig_start(defaults, 0);
    struct spw_pool *pool = port_info(NEAR).pool;
    struct spw_packet *packets[] = {spw_packet_alloc(pool), make_packet(pool, 0),
                                    make_packet(pool, 0),   make_packet(pool, 1),
                                    make_packet(pool, 1),   make_packet(pool, 9)};
    assert_true(spw_packet_trim_back(packets[2], frame_len(0) - 13));
    assert_non_null(spw_packet_append(packets[3], 5));
    spw_packet_offload_tso(packets[5], 100); /* It is not TCP, so not even a card can. */

    send_all(NEAR, 0, packets, ARRAY_SIZE(packets));
    far_expect(0, 2);
    wait_for_buffers(pool);
    const struct spw_port_stats stats = port_stats(NEAR);
    assert_int_equal(stats.tx_packets, 2);
    assert_int_equal(stats.drops[SPW_DROP_TX_INVALID], 4);
    assert_int_equal(stats.dropped, 4);
}

static void what_a_full_queue_leaves_is_still_the_callers(void **state)
{
    struct spw_packet *packets[MAX_BURST];
    unsigned total = 0;

    (void)state;
    rig_start((struct spw_port_config){.tx_descriptors = 64}, 0);
    struct spw_pool *pool = make_pool(4 * MAX_BURST, 0);
    for (unsigned round = 0; round < 3; round++) {
        for (unsigned i = 0; i < MAX_BURST; i++)
            packets[i] = make_packet(pool, i);
        unsigned taken = tx_burst(NEAR, 0, packets, MAX_BURST);
        for (unsigned i = taken; i < MAX_BURST; i++)
            assert_true(is_frame(spw_packet_data(packets[i]), spw_packet_len(packets[i]), i));
        spw_packet_free_bulk(packets + taken, MAX_BURST - taken);
        total += taken;
    }
    rig_close();
    assert_true(total > 0);
    assert_int_equal(port_stats(NEAR).tx_packets + port_stats(NEAR).dropped, total);
    assert_ok(spw_pool_destroy(pool));
}

/* Empties every queue, and returns how many frames the port has accounted for. */
static uint64_t drain(void)
{
    struct spw_packet *packets[MAX_BURST];

    for (unsigned queue = 0; queue < port_info(NEAR).rx_queues; queue++)
        spw_packet_free_bulk(packets, rx_burst(NEAR, queue, packets, MAX_BURST));
    const struct spw_port_stats stats = port_stats(NEAR);
    return stats.rx_packets + stats.drops[SPW_DROP_RX_NO_BUFFER];
}

static void a_late_worker_loses_only_what_is_counted(void **state)
{
    (void)state;
    rig_start((struct spw_port_config){.rx_descriptors = 64}, 300);
    unsigned offered = far_offer(0, 300);
    wait_until(drain() >= offered);
    if (kind->far_end != NOTHING)
        assert_int_equal(port_stats(NEAR).rx_packets + port_stats(NEAR).dropped, offered);
    assert_true(port_stats(NEAR).rx_packets >= 32);
}

static void frames_left_in_a_closing_port_are_counted(void **state)
{
    (void)state;
    rig_start(defaults, 10);
    offer(0, 10);
    receive_and_free(0, 3);
    if (kind->far_end == PORT)
        wait_for_buffers(port_info(FAR).pool);
    rig_close();
    const struct spw_port_stats stats = port_stats(NEAR);
    assert_int_equal(stats.rx_packets, 3);
    assert_int_equal(stats.drops[SPW_DROP_RX_STOPPED], has_live_wire() ? 7 : 0);
}

static void an_empty_pool_delays_traffic_but_does_not_end_it(void **state)
{
    static struct spw_packet *hoard[1 << 14];
    unsigned count = 0;

    (void)state;
    rig_start((struct spw_port_config){.rx_descriptors = 64}, 200);
    struct spw_pool *pool = port_info(NEAR).pool;
    while ((hoard[count] = spw_packet_alloc(pool)))
        assert_true(++count < ARRAY_SIZE(hoard) - 200);
    unsigned offered = far_offer(0, 100), spare = count;
    for (unsigned turn = 0; turn < 4; turn++)
        count += rx_burst(NEAR, 0, hoard + count, 32);
    for (unsigned i = spare; i < count; i++)
        check_packet(hoard[i], i - spare);
    spw_packet_free_bulk(hoard, count);
    wait_until(drain() >= offered);

    if (has_live_wire()) {
        drain();
        offer(100, 20);
        receive_and_free(100, 20);
    }
}

static void every_queue_sends_and_none_loses_a_frame(void **state)
{
    (void)state;
    rig_start((struct spw_port_config){.rx_queues = 2, .tx_queues = 3}, 100);
    for (unsigned queue = 0; queue < 3; queue++) {
        send_frames(queue, 10 * queue, 10);
        far_expect(10 * queue, 10);
    }
    offer(0, 100);
    wait_until(drain() >= 100);
    wait_until(port_stats(NEAR).tx_packets == 30);
    assert_int_equal(port_stats(NEAR).dropped, 0);
}

static uint64_t add_rule(const char *text)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};
    uint64_t id = 0;

    assert_ok(spw_flow_parse(text, &rule) || spw_flow_add(NEAR, &rule, &id));
    return id;
}

static void rules_mark_copy_count_and_drop(void **state)
{
    struct spw_flow_counters counters = {.size = sizeof(counters)};
    struct spw_packet *packets[MAX_BURST];
    unsigned got = 0;

    (void)state;
    rig_start(defaults, 20);
    add_rule("dont-trap => mark 7, queue 0");
    const uint64_t rule = add_rule("=> count, drop");

    offer(0, 20);
    wait_until((got += rx_burst(NEAR, 0, packets + got, 20 - got)) == 20);
    for (unsigned i = 0; i < got; i++) {
        check_packet(packets[i], i);
        assert_int_equal(spw_packet_mark(packets[i]), 7);
    }
    spw_packet_free_bulk(packets, got);
    assert_ok(spw_flow_query(NEAR, rule, &counters));
    assert_int_equal(counters.packets, 20);
    assert_int_equal(counters.bytes, kind->far_end == NOTHING ? 20 * 64 : frames_len(20));
    const uint64_t egress = add_rule("egress eth.type=0x88b5 => drop");

    send_frames(0, 100, 5);
    wait_until(port_stats(NEAR).drops[SPW_DROP_TX_RULE] == 5);
    assert_ok(spw_flow_remove(NEAR, egress));
    send_frames(0, 0, 5);
    far_expect(0, 5);
    wait_until(port_stats(NEAR).tx_packets == 5);
    assert_int_equal(port_stats(NEAR).rx_packets, 20);
    assert_int_equal(port_stats(NEAR).drops[SPW_DROP_RX_RULE], 20);
}

static void a_change_of_rss_alone_is_taken(void **state)
{
    struct spw_rss rss = {.size = sizeof(rss), .fields = SPW_RSS_SOURCE_ADDRESS};

    (void)state;
    rig_start(defaults, 0);
    assert_ok(spw_port_change(
        NEAR, &(struct spw_port_change){.size = sizeof(struct spw_port_change), .rss = &rss}));
    rss.fields = 0;
    assert_ok(spw_port_get_rss(NEAR, &rss));
    assert_int_equal(rss.fields, SPW_RSS_SOURCE_ADDRESS);
    send_frames(0, 0, 5);
    far_expect(0, 5);
}

static void dropping_the_link_is_refused_or_loses_only_what_is_counted(void **state)
{
    (void)state;
    rig_start(defaults, 0);
    int err = spw_port_set_link(NEAR, false);
    if (err) {
        assert_int_equal(err, -ENOTSUP);
        assert_true(has_link(NEAR));
    } else {
        wait_until(!has_link(NEAR));
        send_frames(0, 100, 5);
        wait_until(port_stats(NEAR).drops[SPW_DROP_TX_LINK_DOWN] == 5);
        assert_ok(spw_port_set_link(NEAR, true));
        wait_until(has_link(NEAR) && (kind->far_end != PORT || has_link(FAR)));
    }
    send_frames(0, 0, 5);
    far_expect(0, 5);
    wait_until(port_stats(NEAR).tx_packets == 5);
}

static uint64_t full_sleeps(void)
{
    struct spw_worker_stats stats = {.size = sizeof(stats)};

    assert_ok(spw_worker_stats(NEAR, &stats));
    return stats.sleeps - stats.wakeups;
}

/* A null port never runs dry, so its app stops asking. */
static unsigned swallow(void *queue)
{
    static unsigned swallowed;
    struct spw_packet *packet;

    if (kind->far_end == NOTHING && swallowed == 50)
        return 0;
    unsigned n = spw_rx_burst(queue, &packet, 1);
    spw_packet_free_bulk(&packet, n);
    swallowed += n;
    return n;
}

/* A lost wake-up is made good when the sleep runs out, so it shows as a sleep not ended. */
static void a_worker_sleeps_until_a_frame_comes(void **state)
{
    (void)state;
    rig_start(defaults, 50);
    assert_ok(spw_poller_add(NEAR, swallow, spw_port_rxq(NEAR, 0)));
    unsigned slept_through = 0;
    for (unsigned i = 0; i < 50; i++) {
        usleep(i % 5 * 100);
        uint64_t before = full_sleeps();
        offer(i, 1);
        wait_until(port_stats(NEAR).rx_packets > i);
        slept_through += full_sleeps() > before;
    }
    assert_in_range(slept_through, 0, 10);

    /* On a quiet wire it neither spins nor naps by the millisecond, though firmware may wake it. */
    uint64_t before = full_sleeps();
    wait_until(full_sleeps() > before);
    uint64_t sleeps = full_sleeps(), start = spw_cycles();
    usleep(100000);
    uint64_t after = full_sleeps();
    assert_true(after <= sleeps + 200 * (spw_cycles() - start) / spw_cycles_per_second());
    assert_ok(spw_poller_remove(NEAR, swallow, spw_port_rxq(NEAR, 0)));
}

struct holdings {
    unsigned descriptors, named_mappings, other_mappings;
    size_t memory;
};

static struct holdings holdings(void)
{
    struct holdings found = {.memory = memory_mapped()};
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024];

    while (readdir(descriptors))
        found.descriptors++;
    while (fgets(line, sizeof(line), maps))
        ++*(strchr(line, '/') || strstr(line, ":[") ? &found.named_mappings
                                                    : &found.other_mappings);
    closedir(descriptors);
    fclose(maps);
    return found;
}

/* Both ends are closed, so that nothing is in mid-change. */
static struct holdings holdings_when_closed(void)
{
    rig_close();
    if (kind->far_end == PORT)
        assert_ok(spw_port_close(FAR));
    return holdings();
}

static void a_hundred_openings_leak_nothing_and_keep_the_counters(void **state)
{
    (void)state;
    rig_start((struct spw_port_config){.rx_descriptors = 64}, 1);
    const struct holdings before = holdings_when_closed();
    for (unsigned i = 0; i < 100; i++) {
        rig_close();
        /* A link takes long to come up, so most openings end before it has. */
        if (i % 10 != 9) {
            rig_open_alone();
            continue;
        }
        rig_open();
        offer(0, 1);
        receive_and_free(0, 1);
        send_frames(0, i, 1);
        far_expect(i, 1);
    }
    const struct holdings after = holdings_when_closed();
    assert_int_equal(after.descriptors, before.descriptors);
    assert_int_equal(after.named_mappings, before.named_mappings);
    assert_int_equal(after.memory, before.memory);
#ifndef __SANITIZE_ADDRESS__ /* which holds on to what is freed */
    assert_in_range(after.other_mappings, 0, before.other_mappings + 20); /* malloc's arenas */
#endif
    const struct spw_port_stats stats = port_stats(NEAR);
    assert_int_equal(stats.rx_packets, 10);
    assert_int_equal(stats.tx_packets, 10);
    assert_int_equal(stats.dropped, 0);
}

#define port_test(name) cmocka_unit_test_teardown(name, rig_finish)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        port_test(bursts_of_any_size_are_received_in_order_and_counted),
        port_test(bursts_of_any_size_are_sent_in_order_and_counted),
        port_test(small_queues_wrap_as_what_came_is_sent_back),
        port_test(received_packets_stay_the_apps_through_traffic_and_closing),
        port_test(the_apps_own_pool_is_used_and_is_whole_after_closing),
        port_test(every_shape_of_packet_is_sent_whole_and_freed_once),
        port_test(clones_are_sent_whole_and_the_last_frees_the_payload),
        port_test(unsendable_packets_are_taken_and_counted_and_spare_the_rest),
        port_test(what_a_full_queue_leaves_is_still_the_callers),
        port_test(a_late_worker_loses_only_what_is_counted),
        port_test(frames_left_in_a_closing_port_are_counted),
        port_test(an_empty_pool_delays_traffic_but_does_not_end_it),
        port_test(every_queue_sends_and_none_loses_a_frame),
        port_test(rules_mark_copy_count_and_drop),
        port_test(a_change_of_rss_alone_is_taken),
        port_test(dropping_the_link_is_refused_or_loses_only_what_is_counted),
        port_test(a_worker_sleeps_until_a_frame_comes),
        port_test(a_hundred_openings_leak_nothing_and_keep_the_counters),
    };

    if (argc < 2) {
        fprintf(stderr, "usage: test_ports KIND [TEST]\n");
        return 2;
    }
    const int status = rig_choose(argv[1]);

    if (status)
        return status;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return cmocka_run_group_tests_name(kind->name, tests, NULL, NULL);
}
