/* SPDX-License-Identifier: BSD-3-Clause */
/* The transmit buffer: what reaches each queue, in which bursts, and that nothing stays behind. */
#include "port/queue.h"
#include "support.h"

enum { PORTS = 3 };

static struct spw_tx_buffer buffer, other;
static struct spw_pool *pool;
static _Atomic uint64_t added;

/* What a port's queue was given, if the test watches it. */
static struct watch {
    uint64_t added, taken;
    unsigned bursts, room;
    bool is_out_of_order;
} watches[PORTS];

static unsigned watch_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    struct watch *watch = watches;

    while (spw_port_txq((unsigned)(watch - watches), 0) != queue)
        watch++;
    n = min_u32(n, watch->room);
    watch->bursts++;
    for (unsigned i = 0; i < n; i++)
        watch->is_out_of_order |= *spw_packet_user(packets[i]) != watch->taken++;
    return queue->transmit(queue, packets, n);
}

static void add_to(struct spw_tx_buffer *to, unsigned output, unsigned n)
{
    for (struct spw_packet *packet; n && (packet = spw_packet_alloc(pool)); n--, added++) {
        spw_packet_append(packet, 60);
        *spw_packet_user(packet) = watches[output % PORTS].added++;
        spw_tx_buffer_add(to, output, packet);
    }
}

static void prepare(void)
{
    pool = make_pool(4096, 128);
    added = 0;
    memset(&buffer, 0, sizeof(buffer));
    memset(&other, 0, sizeof(other));
    for (unsigned port = 0; port < PORTS; port++) {
        const struct spw_port_config config = {.size = sizeof(config), .rx_descriptors = 64};

        assert_ok(spw_port_open(port, &config));
        assert_ok(spw_tx_buffer_set_output(&buffer, port, spw_port_txq(port, 0)));
        watches[port] = (struct watch){.room = 1000};
    }
}

#define NULL_PORTS "--no-pci --vdev net_null0 --vdev net_null1 --vdev net_null2"

static int be_a_worker(void **state)
{
    const struct spw_config config = {.size = sizeof(config), .own_workers = 1};

    (void)state;
    assert_ok(init_with("--no-huge " NULL_PORTS, &config));
    prepare();
    assert_ok(spw_start());
    for (unsigned port = 0; port < PORTS; port++)
        spw_port_txq(port, 0)->burst = watch_transmit;
    return spw_worker_register() < 0;
}

static int have_workers(void **state)
{
    (void)state;
    init_workers(2, NULL_PORTS);
    prepare();
    return 0;
}

static int check_accounts(void **state)
{
    uint64_t gone = 0;

    spw_worker_leave();
    spw_stop();
    assert_ok(spw_wait(-1));
    for (unsigned port = 0; port < PORTS; port++)
        gone += port_stats(port).tx_packets + port_stats(port).dropped;
    assert_int_equal(gone + port_stats(SPW_NO_PORT).dropped, added);
    assert_int_equal(pool_stats(pool).in_app, 0);
    return clean_up(state);
}

static void test_each_turn_ends_with_the_fewest_bursts_in_order(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (unsigned turn = 0; turn < 1000; turn++) {
        unsigned counts[PORTS] = {0};

        for (unsigned left = next_random(&seed) % 512 >> turn % 8; left; left--) {
            const unsigned port = next_random(&seed) % PORTS;

            add_to(&buffer, port, 1);
            counts[port]++;
        }
        spw_service(turn % 7);
        for (struct watch *watch = watches; watch < watches + PORTS; watch++) {
            assert_int_equal(watch->taken, watch->added);
            assert_int_equal(watch->bursts, (counts[watch - watches] + 63) / 64);
            assert_false(watch->is_out_of_order);
            watch->bursts = 0;
        }
    }
}

static void test_what_has_no_room_or_no_queue_is_dropped_by_name(void **state)
{
    (void)state;
    watches[1].room = 4;
    add_to(&buffer, 1, 10);
    add_to(&buffer, SPW_TX_BUFFER_OUTPUTS - 1, 70);
    assert_ok(spw_tx_buffer_set_output(&buffer, 2, NULL));
    add_to(&buffer, 2, 1);
    assert_refused(spw_tx_buffer_set_output(&buffer, 64, NULL), EINVAL, "from 0 to 63");
    assert_ok(spw_worker_leave());
    assert_int_equal(port_stats(1).drops[SPW_DROP_TX_FULL], 6);
    assert_int_equal(port_stats(SPW_NO_PORT).drops[SPW_DROP_TX_STOPPED], 71);
}

static void test_a_flush_sends_one_buffer_and_frees_its_memory(void **state)
{
    (void)state;
    assert_ok(spw_tx_buffer_set_output(&other, 1, spw_port_txq(1, 0)));
    add_to(&other, 1, 5);
    add_to(&buffer, 0, 3);
    spw_tx_buffer_flush(&other);
    spw_tx_buffer_flush(&other);
    memset(&other, 0xff, sizeof(other));
    assert_int_equal(watches[1].taken, 5);
    assert_int_equal(watches[0].taken, 0);
    spw_service(1);
    assert_int_equal(watches[0].taken, 3);
}

static void test_another_thread_sends_at_once(void **state)
{
    (void)state;
    add_to(&buffer, 0, 2);
    assert_ok(spw_worker_leave());
    add_to(&buffer, 0, 3);
    assert_int_equal(watches[0].taken, 5);
    assert_false(watches[0].is_out_of_order);
}

static void add_some(void *arg)
{
    (void)arg;
    for (unsigned port = 0; port < PORTS; port++)
        add_to(&buffer, port, 5);
}

static unsigned keep_adding(void *arg)
{
    add_some(arg);
    sched_yield();
    return 1;
}

static void test_a_timers_packets_leave_before_its_worker_parks(void **state)
{
    static struct spw_timer timer;

    (void)state;
    assert_ok(spw_start());
    assert_ok(spw_timer_start(&timer, 1, 0, 0, add_some, NULL));
    wait_until(port_stats(2).tx_packets == 5);
}

static void test_a_loop_may_return_in_the_middle_of_a_turn(void **state)
{
    (void)state;
    assert_ok(spw_worker_set_loop(0, add_some, NULL));
    spw_stop();
    assert_ok(spw_run());
    assert_int_equal(added, 15);
}

static void test_its_poller_moves_and_a_port_closes_under_traffic(void **state)
{
    (void)state;
    assert_ok(spw_poller_add(0, keep_adding, NULL));
    assert_ok(spw_start());
    for (unsigned i = 0; i < 6; i++) {
        const uint64_t before = added;

        wait_until(added > before);
        assert_ok(spw_poller_move(i % 2, !(i % 2), keep_adding, NULL));
    }
    assert_ok(spw_port_close(1));
    wait_until(port_stats(1).drops[SPW_DROP_TX_STOPPED]);
}

int main(void)
{
#define TEST(name, setup) cmocka_unit_test_setup_teardown(name, setup, check_accounts)
    const struct CMUnitTest tests[] = {
        TEST(test_each_turn_ends_with_the_fewest_bursts_in_order, be_a_worker),
        TEST(test_what_has_no_room_or_no_queue_is_dropped_by_name, be_a_worker),
        TEST(test_a_flush_sends_one_buffer_and_frees_its_memory, be_a_worker),
        TEST(test_another_thread_sends_at_once, be_a_worker),
        TEST(test_a_timers_packets_leave_before_its_worker_parks, have_workers),
        TEST(test_a_loop_may_return_in_the_middle_of_a_turn, have_workers),
        TEST(test_its_poller_moves_and_a_port_closes_under_traffic, have_workers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
