/* SPDX-License-Identifier: BSD-3-Clause */
/* Where packets and buffers end up: ports' own pools, and drops that need explaining. */
#include "support.h"

#define NULL_PORTS "--no-pci --vdev net_null0,no-rx=1 --vdev net_null1"

enum { CARDS = 4, TX_DESCRIPTORS = 2048, TCP_AT = 14 + 20, HEADERS = TCP_AT + 20 };

static struct spw_packet *make_packet(struct spw_pool *pool, uint32_t len)
{
    struct spw_packet *packet = spw_packet_alloc(pool);

    assert_non_null(packet);
    memset(spw_packet_append(packet, len), 0, len);
    return packet;
}

static struct spw_packet *chain_more(struct spw_packet *packet, struct spw_pool *pool,
                                     unsigned count, uint32_t len)
{
    while (count--)
        assert_ok(spw_packet_chain(packet, make_packet(pool, len)));
    return packet;
}

static struct spw_packet *make_tso(struct spw_pool *pool, uint8_t protocol, uint16_t mss)
{
    struct spw_packet *packet = make_packet(pool, 2000);
    uint8_t *frame = spw_packet_data(packet);

    frame[12] = 0x08;
    frame[14] = 0x45;
    frame[14 + 9] = protocol;
    frame[TCP_AT + 12] = 5 << 4;
    spw_packet_offload_tso(packet, mss);
    return packet;
}

/* Returns whether the queue had room. */
static bool send_on(unsigned port, struct spw_packet *packet)
{
    return spw_tx_burst_or_drop(spw_port_txq(port, 0), &packet, 1);
}

static void a_ports_own_pool_lasts_while_another_port_uses_it(void **state)
{
    (void)state;
    init_workers(1, NULL_PORTS);
    assert_ok(spw_port_open(0, NULL));
    struct spw_pool *pool = port_info(0).pool;
    const uint32_t size = pool_stats(pool).packets;
    const struct spw_port_config shared = {.size = sizeof(shared), .pool = pool};
    struct spw_packet *packets[8];

    assert_ok(spw_port_open(1, &shared));
    assert_ok(spw_port_start(1));
    assert_ok(spw_port_close(0));
    assert_int_equal(spw_rx_burst(spw_port_rxq(1, 0), packets, 8), 8);
    assert_int_equal(pool_stats(pool).in_app, 8);
    spw_packet_free_bulk(packets, 8);

    /* The control thread warns of an empty pool in the same round in which it destroys orphans. */
    struct spw_packet **all = calloc(size + 1, sizeof(*all));
    assert_int_equal(spw_packet_alloc_bulk(pool, all, size + 1), 0);
    free(all);
    wait_until(logged("the pool of port 0 ran out"));
    assert_int_equal(pool_stats(pool).available, size);
}

static void congested_outputs_leave_buffers_for_a_healthy_one(void **state)
{
    (void)state;
    init_workers(1, "");
    for (unsigned port = 0; port < CARDS; port++)
        assert_ok(spw_port_open(port, NULL) || spw_port_start(port));
    struct spw_pool *pool = port_info(0).pool;

    /* Singly they would need every block, and after a pause the queue takes one for a flush. */
    for (unsigned port = 1; port < CARDS; port++) {
        for (int i = 0; i < TX_DESCRIPTORS; i += 2) {
            struct spw_packet *two[] = {make_packet(pool, 60), make_packet(pool, 60)};

            assert_int_equal(spw_tx_burst(spw_port_txq(port, 0), two, 2), 2);
        }
    }
    assert_int_equal(pool_stats(pool).in_tx, (CARDS - 1) * TX_DESCRIPTORS);
    assert_true(pool_stats(pool).available >= 64);
}

static void a_pool_allows_for_the_outputs_that_the_app_names(void **state)
{
    const struct spw_port_config wide = {.size = sizeof(wide), .tx_queues = 3};
    struct spw_port_config config = {.size = sizeof(config)};
    uint32_t sizes[3];

    (void)state;
    init_workers(1, "");
    assert_ok(spw_port_open(1, &wide));
    for (config.outputs = 0; config.outputs < 3; config.outputs++) {
        assert_ok(spw_port_open(0, &config));
        sizes[config.outputs] = pool_stats(port_info(0).pool).packets - 1024 - 64 - 512;
        assert_ok(spw_port_close(0));
    }
    assert_int_equal(sizes[0], 5 * TX_DESCRIPTORS);
    assert_int_equal(sizes[1], 3 * TX_DESCRIPTORS);
    assert_int_equal(sizes[2], 5 * TX_DESCRIPTORS);
}

/* 2^27 packets of 32 buffers each are 2^32 buffers. */
static void a_pool_too_large_to_count_is_refused(void **state)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .mtu = 65000, .rx_chains = true, .held_packets = 1 << 27};

    (void)state;
    init_workers(1, "");
    assert_refused(spw_port_open(0, &config), EINVAL, "fewer queues, descriptors or held_packets");
}

static void expect_invalid(unsigned port, struct spw_packet *packet, const char *words)
{
    const uint64_t before = port_stats(port).drops[SPW_DROP_TX_INVALID];

    assert_false(logged(words));
    assert_true(send_on(port, packet));
    assert_int_equal(port_stats(port).drops[SPW_DROP_TX_INVALID], before + 1);
    wait_until(logged(words));
}

static void expect_invalid_lengths(struct spw_pool *pool)
{
    expect_invalid(0, make_packet(pool, 13),
                   "port 0 dropped a packet as tx_invalid: it has 13 bytes");
    assert_true(send_on(0, make_packet(pool, 12)));
    expect_invalid(0, make_packet(pool, 1519), "it has 1519 bytes, and the MTU allows 1518");
    assert_false(logged("12 bytes"));
}

static void a_null_port_says_why_a_packet_is_invalid(void **state)
{
    (void)state;
    init_workers(1, NULL_PORTS);
    assert_ok(spw_port_open(0, NULL));
    struct spw_pool *pool = port_info(0).pool;

    expect_invalid_lengths(pool);
    /* The last one comes too late for the control thread's round. */
    assert_true(send_on(0, make_tso(pool, 17, 1000)));
    assert_ok(spw_port_close(0));
    assert_true(logged("it asks for TSO, but is not TCP"));
}

static void a_card_says_why_a_packet_is_invalid(void **state)
{
    (void)state;
    init_workers(1, "");
    assert_ok(spw_port_open(0, NULL));
    struct spw_pool *pool = port_info(0).pool;

    expect_invalid_lengths(pool);
    expect_invalid(0, chain_more(make_packet(pool, 14), pool, 99, 1), "it has 100 segments");
    expect_invalid(0, make_tso(pool, 17, 1000), "is not TCP");
    expect_invalid(0, make_tso(pool, 6, 1518 - HEADERS + 1),
                   "1465, and the MTU allows from 1 to 1464");
    expect_invalid(0, chain_more(make_tso(pool, 6, 1000), pool, 199, 2000),
                   "400000 bytes, and TSO");
    assert_int_equal(pool_stats(pool).in_app + pool_stats(pool).in_tx, 0);
}

static unsigned drop_one(void *pool)
{
    struct spw_packet *packet = spw_packet_alloc(pool);

    spw_drop(spw_packet_port(packet), SPW_DROP_APP, &packet, 1);
    return (unsigned)spw_poller_remove(0, drop_one, pool);
}

static void drops_on_no_port_are_counted_from_any_thread(void **state)
{
    (void)state;
    init_workers(1, NULL_PORTS);
    struct spw_pool *pool = make_pool(0, 0);
    struct spw_packet *packet = spw_packet_alloc(pool);

    spw_drop(SPW_NO_PORT, SPW_DROP_APP, &packet, 1);
    assert_ok(spw_poller_add(0, drop_one, pool));
    assert_ok(spw_start());
    wait_until(port_stats(SPW_NO_PORT).dropped == 2);
    assert_int_equal(port_stats(SPW_NO_PORT).drops[SPW_DROP_APP], 2);
    assert_int_equal(port_stats(0).dropped, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_ports_own_pool_lasts_while_another_port_uses_it, clean_up),
        cmocka_unit_test_teardown(congested_outputs_leave_buffers_for_a_healthy_one, clean_up),
        cmocka_unit_test_teardown(a_pool_allows_for_the_outputs_that_the_app_names, clean_up),
        cmocka_unit_test_teardown(a_pool_too_large_to_count_is_refused, clean_up),
        cmocka_unit_test_teardown(a_null_port_says_why_a_packet_is_invalid, clean_up),
        cmocka_unit_test_teardown(a_card_says_why_a_packet_is_invalid, clean_up),
        cmocka_unit_test_teardown(drops_on_no_port_are_counted_from_any_thread, clean_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
