/* SPDX-License-Identifier: BSD-3-Clause */
/* Changes in place, on two simulated cards with a cable between them. This thread does the bursts.
 */
#include "support.h"

#include <dlfcn.h>
#include <pthread.h>

#include "port/rings.h"

#define CHANGE(port, ...) \
    spw_port_change(port, &(struct spw_port_change){sizeof(struct spw_port_change), __VA_ARGS__})

static const uint8_t other_mac[SPW_MAC_LEN] = {2, 0, 0, 0, 0, 0x77};
static struct spw_rxq *in;
static struct spw_txq *out;
static struct spw_pool *pool;

/* Port 1 sends to port 0. */
static void start(struct spw_port_config config)
{
    config.size = sizeof(config);
    assert_ok(spw_port_open(0, &config));
    assert_ok(spw_port_open(1, &(struct spw_port_config){.size = sizeof(config), .mtu = 9000}));
    assert_ok(spw_start());
    in = spw_port_rxq(0, 0);
    out = spw_port_txq(1, 0);
    pool = port_info(1).pool;
}

static int set_up(void **state)
{
    (void)state;
    init_workers(2, "-a 7f:00.0 -a 7f:00.1");
    return 0;
}

static struct spw_packet *make_frame(const uint8_t *mac, uint32_t len, uint8_t number)
{
    struct spw_packet *packet = spw_packet_alloc(pool);
    uint8_t *frame = memset(spw_packet_append(packet, len), 0, len);

    memcpy(frame, mac, SPW_MAC_LEN);
    frame[6] = 2;
    frame[20] = number;
    return packet;
}

static void send_to(const uint8_t *mac, uint32_t len, uint8_t number)
{
    struct spw_packet *packet = make_frame(mac, len, number);

    assert_int_equal(spw_tx_burst(out, &packet, 1), 1);
}

static void expect(uint32_t len, uint8_t number)
{
    struct spw_packet *packet;

    wait_until(spw_rx_burst(in, &packet, 1));
    assert_int_equal(spw_packet_total_len(packet), len);
    assert_int_equal(spw_packet_data(packet)[20], number);
    spw_packet_free(packet);
}

static void the_mtu_and_the_address_decide_what_comes_in(void **state)
{
    (void)state;
    start((struct spw_port_config){0});
    const struct spw_port_info first = port_info(0);

    send_to(first.mac, 4000, 1);
    wait_until(port_stats(0).drops[SPW_DROP_RX_OVERSIZE] == 1);
    assert_ok(CHANGE(0, .mtu = 4000, .mac = {2, 0, 0, 0, 0, 0x77}));
    send_to(first.mac, 4000, 2);
    send_to(other_mac, 4000, 3);
    expect(4000, 3);
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_FILTERED], 1);

    assert_ok(CHANGE(0, .mtu = 1500));
    send_to(other_mac, 4000, 4);
    send_to(other_mac, 1500, 5);
    expect(1500, 5);
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_OVERSIZE], 2);
    assert_int_equal(port_stats(0).rx_packets, 2);

    /* The pool that the app was given still serves it. */
    assert_ptr_equal(port_info(0).pool, first.pool);
    spw_packet_free(spw_packet_alloc(first.pool));
    assert_refused(spw_pool_destroy(first.pool), EBUSY, "in use by port 0");
    assert_ok(spw_port_close(0));
    assert_ok(spw_port_open(0, NULL));
    assert_memory_equal(port_info(0).mac, first.mac, SPW_MAC_LEN);
}

static void *shorten_ring(void *of_transmit)
{
    const int err = of_transmit ? CHANGE(1, .tx_descriptors = 64) : CHANGE(0, .rx_descriptors = 64);

    return err ? &in : NULL;
}

/*
 * Sends frames numbered from 0, and has another thread begin a change, which they hold up in the
 * old ring. It returns once the queue has its new one.
 */
static pthread_t change_behind(uint8_t frames, enum direction_of_queue direction)
{
    const bool is_tx = direction == QUEUE_TX;
    pthread_t changer;

    start((struct spw_port_config){.promiscuous = true});
    for (uint8_t i = 0; i < frames; i++)
        send_to(other_mac, 60, i);
    wait_until(is_tx || port_counter(0, "rx_vport_unicast_packets") == frames);
    assert_ok(pthread_create(&changer, NULL, shorten_ring, is_tx ? out : NULL));
    wait_until(is_tx ? spw_port_txq(1, 0) != out : spw_port_rxq(0, 0) != in);
    return changer;
}

static void frames_in_an_old_ring_come_first(void **state)
{
    const pthread_t changer = change_behind(100, QUEUE_RX);
    void *failed;

    (void)state;
    assert_refused(CHANGE(0, .mtu = 600), EBUSY, "being changed");
    assert_refused(spw_port_detach(0), EBUSY, "being changed");
    for (uint8_t i = 100; i < 130; i++)
        send_to(other_mac, 60, i);
    for (uint8_t i = 0; i < 130; i++)
        expect(60, i);
    assert_ok(pthread_join(changer, &failed));
    assert_null(failed);
    assert_int_equal(port_stats(0).dropped, 0);
}

static void a_close_in_mid_change_names_what_is_lost(void **state)
{
    const pthread_t changer = change_behind(10, QUEUE_RX);

    (void)state;
    assert_ok(spw_port_close(0));
    assert_ok(pthread_join(changer, NULL));
    assert_int_equal(port_stats(0).drops[SPW_DROP_RX_STOPPED], 10);

    assert_ok(spw_port_open(0, NULL));
    assert_ok(spw_port_start(0));
    assert_ptr_equal(spw_port_rxq(0, 0), in);
}

static void a_queue_stops_and_starts(void **state)
{
    struct spw_packet *packet;

    (void)state;
    start((struct spw_port_config){.promiscuous = true});
    assert_ok(spw_rxq_enable(in, false));
    send_to(other_mac, 60, 1);
    wait_until(port_counter(0, "rx_vport_unicast_packets") == 1);
    assert_int_equal(spw_rx_burst(in, &packet, 1), 0);
    assert_ok(spw_txq_enable(out, false));
    assert_ok(CHANGE(1, .tx_descriptors = 64));
    send_to(other_mac, 60, 2);
    assert_int_equal(port_stats(1).drops[SPW_DROP_TX_STOPPED], 1);

    assert_ok(spw_txq_enable(out, true));
    assert_ok(spw_rxq_enable(in, true));
    send_to(other_mac, 60, 3);
    expect(60, 1);
    expect(60, 3);
}

static void a_queue_that_has_gone_is_safe_to_use(void **state)
{
    (void)state;
    start((struct spw_port_config){.promiscuous = true});
    assert_ok(CHANGE(1, .tx_queues = 2));
    out = spw_port_txq(1, 1);
    send_to(other_mac, 60, 1);
    assert_ok(CHANGE(1, .tx_queues = 1));
    assert_null(spw_port_txq(1, 1));
    send_to(other_mac, 60, 2);
    assert_refused(spw_txq_enable(out, true), ENODEV, "no longer");
    assert_ok(CHANGE(1, .tx_queues = 2));
    send_to(other_mac, 60, 3);
    expect(60, 1);
    expect(60, 3);
    assert_int_equal(port_stats(1).drops[SPW_DROP_TX_STOPPED], 1);
    wait_until(port_stats(1).tx_packets == 2);
}

static void the_apps_own_pool_must_fill_both_rings(void **state)
{
    struct spw_pool *own = make_pool(2000, 2048);

    (void)state;
    start((struct spw_port_config){.pool = own});
    assert_refused(CHANGE(0, .rx_descriptors = 2048), EINVAL, "needs at least");
    assert_refused(CHANGE(0, .mtu = 9000, .rx_descriptors = 64), EINVAL, "make them larger");
    assert_int_equal(port_info(0).mtu, 1500);
    assert_ok(CHANGE(0, .rx_descriptors = 64));
    assert_int_equal(pool_stats(own).in_rx, 64);
}

static int hash_addresses_only(unsigned port, uint32_t rx_queues, uint32_t tx_queues, void *is_set)
{
    const struct spw_rss rss = {.size = sizeof(rss), .fields = 3};

    (void)rx_queues, (void)tx_queues;
    if (*(bool *)is_set)
        return 0;
    *(bool *)is_set = true;
    return spw_port_set_rss(port, &rss);
}

static void rss_that_is_set_during_a_change_stays(void **state)
{
    struct spw_rss rss = {.size = sizeof(rss)};
    bool is_set = false;

    (void)state;
    start((struct spw_port_config){0});
    assert_ok(spw_port_on_change(0, hash_addresses_only, &is_set));
    assert_ok(CHANGE(0, .rx_queues = 2));
    assert_ok(spw_port_get_rss(0, &rss));
    assert_true(rss.fields == 3 && rss.table[1] == 1);
}

/* In lock step the card sends only at a step, and then all that it has been told of. */
static unsigned step(void)
{
    unsigned (*sim_step)(unsigned frames);

    *(void **)&sim_step = dlsym(RTLD_DEFAULT, "spinwire_sim_step");
    return sim_step(64);
}

static void step_to_the_end(pthread_t changer)
{
    void *failed;

    wait_until((step(), !pthread_tryjoin_np(changer, &failed)));
    assert_null(failed);
}

static void a_new_transmit_ring_waits_for_the_old(void **state)
{
    const pthread_t changer = change_behind(1, QUEUE_TX);

    (void)state;
    send_to(other_mac, 60, 1);
    assert_int_equal(step(), 1);
    wait_until(step());
    expect(60, 0);
    expect(60, 1);
    step_to_the_end(changer);
}

/*
 * A burst that began just before the switch finds its own ring draining, and empty. If it ended the
 * draining, the new ring would never be let go. Holding the queue keeps the change where it is.
 */
static void a_late_burst_on_the_old_ring_goes_first(void **state)
{
    const pthread_t changer = change_behind(1, QUEUE_TX);
    struct queue_use *ring = &spw_port_txq(1, 0)->use;
    struct spw_packet *late = make_frame(other_mac, 60, 1);

    (void)state;
    send_to(other_mac, 60, 2);
    queue_hold(ring);
    wait_until((step(), !out->reclaim(out)));
    const unsigned taken = rings_transmit(out, &late, 1);
    queue_let_go(ring);
    assert_int_equal(taken, 1);
    step_to_the_end(changer);
    wait_until((step(), port_stats(1).tx_packets == 3));
    for (uint8_t i = 0; i < 3; i++)
        expect(60, i);
}

static atomic_int last_worker = -1;
static atomic_bool is_inside, overlapped;

static unsigned note_worker(void *unused)
{
    (void)unused;
    overlapped |= atomic_exchange(&is_inside, true);
    last_worker = spw_worker_self();
    is_inside = false;
    return 0;
}

static void a_poller_moves(void **state)
{
    (void)state;
    assert_ok(spw_poller_add(0, note_worker, NULL));
    assert_ok(spw_poller_move(0, 1, note_worker, NULL));
    assert_ok(spw_start());
    for (unsigned from = 1; from < 7; from++) {
        wait_until(last_worker == (int)(from % 2));
        assert_ok(spw_poller_move(from % 2, (from + 1) % 2, note_worker, NULL));
    }
    assert_false(overlapped);
    assert_refused(spw_poller_move(0, 1, note_worker, NULL), ENOENT, "no such poller");
    assert_refused(spw_poller_move(1, 2, note_worker, NULL), EINVAL, "2");
    assert_ok(spw_poller_remove(1, note_worker, NULL));
    assert_refused(spw_poller_remove(1, note_worker, NULL), ENOENT, "no such poller");
}

int main(int argc, char **argv)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(the_mtu_and_the_address_decide_what_comes_in),
        TEST(frames_in_an_old_ring_come_first),
        TEST(a_close_in_mid_change_names_what_is_lost),
        TEST(a_queue_stops_and_starts),
        TEST(a_queue_that_has_gone_is_safe_to_use),
        TEST(the_apps_own_pool_must_fill_both_rings),
        TEST(rss_that_is_set_during_a_change_stays),
        TEST(a_poller_moves),
    };

    const struct CMUnitTest in_lock_step[] = {TEST(a_new_transmit_ring_waits_for_the_old),
                                              TEST(a_late_burst_on_the_old_ring_goes_first)};

    if (!strcmp(argv[argc - 1], "lock-step"))
        return cmocka_run_group_tests(in_lock_step, NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
