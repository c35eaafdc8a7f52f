/* SPDX-License-Identifier: BSD-3-Clause */
/* net_ring, and a run under --no-threads, through the public calls alone. */
#include <signal.h>

#include "support.h"

#define MS UINT64_C(1000000)
#define SECOND (1000 * MS)
#define TWO_RINGS "--vdev net_ring0 --vdev net_ring1"

static struct spw_tx_buffer buffer;
static enum spw_drop_reason odd;
static char story[256];

static void note(const char *word)
{
    snprintf(story + strlen(story), sizeof(story) - strlen(story), "%s ", word);
}

static void note_arg(void *word)
{
    note(word);
}

static void open_ports(const char *options)
{
    assert_ok(init_with(options, NULL));
    for (unsigned port = 0; port < spw_port_count(); port++)
        assert_ok(spw_port_open(port, NULL));
    memset(&buffer, 0, sizeof(buffer));
    assert_ok(spw_tx_buffer_set_output(&buffer, 0, spw_port_txq(spw_port_count() - 1, 0)));
    assert_ok(spw_drop_reason_add("odd", &odd));
    *story = '\0';
}

/* From the first port to the last, but for frames of an odd length. */
static unsigned forward(void *unused)
{
    struct spw_packet *packets[32];
    const unsigned n = spw_rx_burst(spw_port_rxq(0, 0), packets, 32);

    (void)unused;
    for (unsigned i = 0; i < n; i++) {
        if (spw_packet_len(packets[i]) % 2)
            spw_drop(0, odd, &packets[i], 1);
        else
            spw_tx_buffer_add(&buffer, 0, packets[i]);
    }
    return n;
}

static void start_forwarder(const char *options)
{
    open_ports(options);
    assert_ok(spw_poller_add(0, forward, NULL));
    assert_ok(spw_start());
}

static int put(size_t len, int fill)
{
    static uint8_t frame[70000];

    return spw_test_put(0, memset(frame, fill, len), len);
}

static void assert_sent(unsigned port, size_t len, int fill)
{
    uint8_t frame[2048], expected[2048];

    assert_int_equal(spw_test_take(port, frame, sizeof(frame)), len);
    assert_memory_equal(frame, memset(expected, fill, len), len);
}

static void on_link(unsigned port, const struct spw_link *link, void *arg)
{
    (void)port, (void)arg;
    note(link->up ? "up" : "down");
}

static void no_thread_descriptor_or_handler_is_made(void **state)
{
    const unsigned threads = count_entries("/proc/self/task"),
                   files = count_entries("/proc/self/fd");
    struct spw_rcu_head head;
    struct spw_timer timer = {0};
    struct sigaction action;

    (void)state;
    start_forwarder("--no-threads -l 0-99 " TWO_RINGS);
    assert_int_equal(spw_worker_count(), 100);
    assert_ok(spw_timer_start(&timer, 99, MS, 0, note_arg, "timer"));
    assert_ok(spw_test_advance(MS));
    assert_ok(spw_port_on_link(1, on_link, NULL));
    assert_ok(spw_port_set_link(1, false));
    assert_ok(spw_control_call(note_arg, "call"));
    spw_rcu_retire(&head, note_arg, "release");
    assert_ok(spw_rcu_synchronize());
    assert_string_equal(story, "timer ");
    assert_int_equal(spw_test_turn(), 1);
    assert_string_equal(story, "timer down call release ");
    assert_int_equal(spw_test_turn(), 0);
    assert_int_equal(spw_port_attach("net_ring2"), 2);
    assert_ok(spw_port_open(2, NULL));

    assert_int_equal(count_entries("/proc/self/task"), threads);
    assert_int_equal(count_entries("/proc/self/fd"), files);
    sigaction(SIGINT, NULL, &action);
    assert_true(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);

    assert_ok(spw_port_detach(2));
    assert_refused(spw_test_put(2, story, 60), ENODEV, "detached");
    *story = '\0';
    assert_ok(spw_control_call(note_arg, "call"));
    spw_rcu_retire(&head, note_arg, "release");
    assert_ok(spw_cleanup());
    assert_string_equal(story, "call release ");
    assert_int_equal(count_entries("/proc/self/task"), threads);
}

static void a_turn_forwards_one_burst_and_counts_it(void **state)
{
    struct spw_counter drops[64];

    (void)state;
    start_forwarder("--no-threads " TWO_RINGS);
    assert_memory_equal(port_info(1).mac, "\2\0\0\0\0\1", 6);
    assert_ok(put(1519, 0));
    for (int i = 0; i < 40; i++)
        assert_ok(put(60 + (size_t)i, i));
    assert_sent(1, 0, 0);
    assert_int_equal(spw_test_turn(), 1);
    assert_int_equal(port_stats(0).rx_packets, 32);
    assert_int_equal(port_stats(1).tx_packets, 16);
    assert_int_equal(spw_test_turn(), 1);
    assert_int_equal(spw_test_turn(), 0);
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_OVERSIZE], 1);
    const int last = spw_port_drops(0, drops, 64) - 1;

    assert_string_equal(drops[last].name, "odd");
    assert_int_equal(drops[last].value, 20);
    assert_int_equal(pool_stats(port_info(0).pool).in_app, 0);

    spw_stop();
    assert_ok(spw_wait(-1));
    assert_refused(spw_test_turn(), ECANCELED, "stopped");
    assert_ok(spw_port_close(1));
    for (int i = 0; i < 40; i += 2)
        assert_sent(1, 60 + (size_t)i, i);
    assert_sent(1, 0, 0);
}

static void a_full_wire_and_a_dead_link_drop_by_name(void **state)
{
    uint8_t small[59];

    (void)state;
    start_forwarder("--no-threads --vdev net_ring0,frames=3 --vdev net_ring1,frames=2");
    for (int i = 0; i < 3; i++)
        assert_ok(put(60, i));
    assert_refused(put(60, 3), ENOBUFS, "raise frames=");
    spw_test_turn();
    assert_int_equal(port_stats(1).drops[SPW_DROP_TX_FULL], 1);
    assert_refused(spw_test_take(1, small, sizeof(small)), EMSGSIZE, "60 bytes");
    assert_sent(1, 60, 0);
    assert_sent(1, 60, 1);
    for (unsigned port = 2; port--;) {
        assert_ok(spw_port_set_link(port, false));
        assert_ok(put(60, 0));
        spw_test_turn();
    }
    assert_int_equal(port_stats(1).drops[SPW_DROP_TX_LINK_DOWN], 1);
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_STOPPED], 1);
    assert_sent(1, 0, 0);
}

static void a_frame_meets_the_link_as_it_is_put(void **state)
{
    (void)state;
    start_forwarder("--no-threads " TWO_RINGS);
    for (int i = 0; i < 3; i++) {
        assert_ok(put(60, i));
        assert_ok(spw_port_set_link(0, i == 1));
    }
    spw_test_turn();
    assert_sent(1, 60, 0);
    assert_sent(1, 60, 2);
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_STOPPED], 1);
}

static void loopback_receives_what_it_sends(void **state)
{
    (void)state;
    start_forwarder("--no-threads --vdev net_ring0,loopback=1");
    assert_ok(put(64, 7));
    for (int i = 0; i < 5; i++)
        assert_int_equal(spw_test_turn(), 1);
    assert_int_equal(port_stats(0).rx_packets, 5);
    assert_sent(0, 64, 7);
}

static void a_change_in_place_loses_nothing(void **state)
{
    (void)state;
    start_forwarder("--no-threads " TWO_RINGS);
    spw_test_turn();
    assert_ok(put(2000, 5));
    for (unsigned port = 0; port < 2; port++)
        assert_ok(spw_port_change(
            port, &(struct spw_port_change){.size = sizeof(struct spw_port_change), .mtu = 9000}));
    spw_test_turn();
    assert_sent(1, 2000, 5);
}

static uint64_t began;

static void note_time(void *unused)
{
    char word[32];

    (void)unused;
    snprintf(word, sizeof(word), "%d@%g", spw_worker_self(), (double)(spw_cycles() - began) / 1e9);
    note(word);
}

static void timers_fire_on_time_and_in_order(void **state)
{
    static struct spw_timer each_second, once, at_once;

    (void)state;
    open_ports("--no-threads -l 0-1 --vdev net_ring0");
    began = spw_cycles();
    assert_int_equal(began, SECOND);
    assert_int_equal(spw_cycles_per_second(), SECOND);
    assert_ok(spw_timer_start(&each_second, 0, SECOND, SECOND, note_time, NULL));
    assert_ok(spw_timer_start(&once, 1, 2500 * MS, 0, note_time, NULL));
    assert_ok(spw_timer_start(&at_once, 1, 0, 0, note_time, NULL));
    assert_ok(spw_start());
    assert_int_equal(spw_test_turn(), 1);
    assert_ok(spw_test_advance(SECOND - 1));
    assert_int_equal(spw_test_turn(), 0);
    assert_string_equal(story, "1@0 ");
    assert_ok(spw_test_advance(1));
    assert_string_equal(story, "1@0 0@1 ");
    assert_ok(spw_test_advance(3 * SECOND));
    assert_string_equal(story, "1@0 0@1 0@2 1@2.5 0@3 0@4 ");
    assert_int_equal(spw_cycles() - began, 4 * SECOND);
}

static struct spw_timer beacon;

static void send_and_start_again(void *pool)
{
    struct spw_packet *packet = spw_packet_alloc(pool);

    memset(spw_packet_append(packet, 60), 9, 60);
    spw_tx_buffer_add(&buffer, 0, packet);
    spw_timer_start(&beacon, 0, 0, 0, send_and_start_again, pool);
}

static void a_timer_that_starts_itself_sends_and_lets_the_turn_end(void **state)
{
    (void)state;
    start_forwarder("--no-threads " TWO_RINGS);
    assert_ok(spw_timer_start(&beacon, 0, 0, 0, send_and_start_again, port_info(0).pool));
    assert_int_equal(spw_test_turn(), 1);
    assert_sent(1, 60, 9);
    assert_ok(spw_test_advance(MS));
    assert_int_equal(port_stats(1).tx_packets, 1001);
}

static void a_bucket_fills_by_the_moved_clock(void **state)
{
    const struct spw_rate rate = {.per_second = 1000, .burst = 500};
    struct spw_bucket bucket = {0};

    (void)state;
    open_ports("--no-threads --vdev net_ring0");
    assert_true(spw_bucket_take(&bucket, &rate, spw_cycles(), 500));
    assert_ok(spw_test_advance(123 * MS));
    assert_int_equal(spw_bucket_level(&bucket, &rate, spw_cycles()), 123);
}

static void expire_some(void *table)
{
    spw_table_expire(table, spw_cycles(), 30 * spw_cycles_per_second(), 8, NULL, NULL);
}

/* Each firing looks at an eighth of the table, so one late firing would not do. */
static void flows_age_by_the_moved_clock(void **state)
{
    const struct spw_table_config config = {.size = sizeof(config), .capacity = 64, .key_size = 4};
    static struct spw_timer timer;
    struct spw_table *table;
    void *value;

    (void)state;
    start_forwarder("--no-threads " TWO_RINGS);
    assert_ok(spw_table_create(&table, &config));
    for (uint32_t key = 0; key < 64; key++)
        assert_int_equal(spw_table_insert(table, &key, 1, spw_cycles(), &value, NULL), 1);
    assert_ok(spw_timer_start(&timer, 0, 100 * MS, 100 * MS, expire_some, table));
    assert_ok(spw_test_advance(30 * SECOND - 1));
    assert_int_equal(spw_table_count(table), 64);
    assert_int_equal(spw_table_lookup(table, &(uint32_t){7}, 1, spw_cycles(), &value), 1);
    assert_ok(spw_test_advance(SECOND));
    assert_int_equal(spw_table_count(table), 1);
    assert_ok(spw_timer_stop(&timer));
    spw_table_destroy(table);
}

static void own_loop(void *unused)
{
    while (spw_service(forward(unused))) {
    }
}

static void an_own_loop_gets_one_turn(void **state)
{
    (void)state;
    open_ports("--no-threads " TWO_RINGS);
    assert_ok(spw_worker_set_loop(0, own_loop, NULL));
    assert_ok(spw_start());
    for (int i = 0; i < 80; i++)
        assert_ok(put(60, i));
    for (unsigned turns = 1; turns <= 2; turns++) {
        assert_int_equal(spw_test_turn(), 1);
        assert_int_equal(port_stats(1).tx_packets, 32 * turns);
    }
}

static void the_test_may_register_as_a_worker(void **state)
{
    struct spw_timer timer = {0};

    (void)state;
    assert_ok(init_with("--no-threads",
                        &(struct spw_config){.size = sizeof(struct spw_config), .own_workers = 1}));
    *story = '\0';
    assert_int_equal(spw_worker_register(), 0);
    assert_ok(spw_timer_start(&timer, 0, SECOND, 0, note_arg, "timer"));
    assert_true(spw_service(1));
    assert_ok(spw_test_advance(SECOND));
    assert_string_equal(story, "");
    assert_true(spw_service(1));
    assert_string_equal(story, "timer ");
    assert_refused(spw_test_turn(), EDEADLK, "worker");
    assert_ok(spw_worker_leave());
}

static void turn_from_callback(void *result)
{
    *(int *)result = spw_test_turn();
}

static void mistakes_are_explained(void **state)
{
    int result = 0;

    (void)state;
    assert_refused(spw_test_turn(), EINVAL, "--no-threads");
    assert_refused(init_with("--no-threads --duration 1", NULL), EINVAL, "contradict");
    assert_refused(init_with("--no-threads -a 0000:7f:00.0", NULL), EINVAL, "contradict");
    assert_refused(init_with("--no-threads --vdev net_ring0,frames=0", NULL), EINVAL, "frames");
    assert_int_equal(init_with("--no-threads --vdev net_memif0", NULL), -ENOTSUP);
    open_ports("--no-threads --vdev net_ring0 --vdev net_null0");
    assert_refused(spw_test_turn(), EINVAL, "spw_start()");
    assert_refused(put(13, 0), EINVAL, "13 bytes");
    assert_refused(put(65536, 0), EINVAL, "65536 bytes");
    assert_refused(spw_test_put(1, story, 60), ENOTSUP, "null port");
    assert_refused(spw_test_take(2, story, 60), ENODEV, "no port 2");
    assert_refused(spw_test_advance((uint64_t)-1), ERANGE, "go back");
    assert_refused(spw_run(), EDEADLK, "spw_test_turn()");
    assert_ok(spw_control_call(turn_from_callback, &result));
    spw_test_turn();
    assert_int_equal(result, -EDEADLK);
}

static void an_app_with_threads_has_rings_and_the_real_clock(void **state)
{
    (void)state;
    start_forwarder("--no-pci --no-huge --no-telemetry --idle sleep " TWO_RINGS);
    assert_refused(spw_test_advance(1), EINVAL, "--no-threads");
    const uint64_t before = spw_cycles();

    for (int i = 0; i < 1000; i++)
        assert_ok(put(64, i));
    wait_until(port_stats(1).tx_packets == 1000);
    for (int i = 0; i < 1000; i++)
        assert_sent(1, 64, i);
    assert_true(spw_cycles() > before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_thread_descriptor_or_handler_is_made, clean_up),
        cmocka_unit_test_teardown(a_turn_forwards_one_burst_and_counts_it, clean_up),
        cmocka_unit_test_teardown(a_full_wire_and_a_dead_link_drop_by_name, clean_up),
        cmocka_unit_test_teardown(a_frame_meets_the_link_as_it_is_put, clean_up),
        cmocka_unit_test_teardown(loopback_receives_what_it_sends, clean_up),
        cmocka_unit_test_teardown(a_change_in_place_loses_nothing, clean_up),
        cmocka_unit_test_teardown(timers_fire_on_time_and_in_order, clean_up),
        cmocka_unit_test_teardown(a_timer_that_starts_itself_sends_and_lets_the_turn_end, clean_up),
        cmocka_unit_test_teardown(a_bucket_fills_by_the_moved_clock, clean_up),
        cmocka_unit_test_teardown(flows_age_by_the_moved_clock, clean_up),
        cmocka_unit_test_teardown(an_own_loop_gets_one_turn, clean_up),
        cmocka_unit_test_teardown(the_test_may_register_as_a_worker, clean_up),
        cmocka_unit_test_teardown(mistakes_are_explained, clean_up),
        cmocka_unit_test_teardown(an_app_with_threads_has_rings_and_the_real_clock, clean_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
