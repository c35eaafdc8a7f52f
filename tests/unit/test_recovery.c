/* SPDX-License-Identifier: BSD-3-Clause */
/* What an app sees of a card that dies and comes back. meson.build has the cards. */
/* First, as cmocka has a fail() of its own. */
#include "mlx5/fw/device.h"
#undef fail

#include "support.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include <spinwire/mkey.h>
#include <spinwire/mlx5.h>

#include "host/memory.h"

#define CABLED "--idle sleep -a 7f:00.0 -a 7f:00.1"

enum { MTU = 3000, RULE_PORT = 9, OTHER_PORT = 10, MARK = 7 };

static const uint8_t added_mac[SPW_MAC_LEN] = {2, 0, 0, 0, 0, 0x77};

static struct spw_link link_of(unsigned port)
{
    struct spw_link link = {.size = sizeof(link)};

    assert_ok(spw_port_link(port, &link));
    return link;
}

/* As the kernel tells of an error that leaves the card running. The test thus picks the moment. */
static void report_pcie_error(unsigned id)
{
    struct port *port = port_get(id);

    lock_take(&port->lock);
    eventfd_write(device_of(port)->function.error_fd, 1);
    lock_release(&port->lock);
    port_wake(port);
}

static void have_recovered(unsigned port)
{
    const uint32_t before = link_of(port).recoveries;

    report_pcie_error(port);
    wait_until(link_of(port).recoveries > before);
}

/* Sends a long UDP frame from port 1 to the added address, and returns its mark on that queue. */
static uint32_t pass_frame(uint8_t udp_port, struct spw_rxq *queue)
{
    struct spw_packet *packet = spw_packet_alloc(port_info(1).pool);
    uint8_t *frame = memset(spw_packet_append(packet, MTU + 14), 0, MTU + 14);

    memcpy(frame, added_mac, SPW_MAC_LEN);
    memcpy(frame + 12, (uint8_t[]){0x08, 0, 0x45, 0, MTU >> 8, MTU & 0xff, [10] = 64, 17}, 12);
    frame[37] = udp_port;
    assert_int_equal(spw_tx_burst(spw_port_txq(1, 0), &packet, 1), 1);
    wait_until(spw_rx_burst(queue, &packet, 1));
    assert_int_equal(spw_packet_len(packet), MTU + 14);
    const uint32_t mark = spw_packet_mark(packet);

    spw_packet_free(packet);
    return mark;
}

static uint64_t add_rule(const char *text)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};
    uint64_t id;

    assert_ok(spw_flow_parse(text, &rule));
    assert_ok(spw_flow_add(0, &rule, &id));
    return id;
}

static uint64_t matched(uint64_t rule)
{
    struct spw_flow_counters counters = {.size = sizeof(counters)};

    assert_ok(spw_flow_query(0, rule, &counters));
    return counters.packets;
}

static struct spw_phy phy_of(unsigned port)
{
    struct spw_phy phy = {.size = sizeof(phy)};

    assert_ok(spw_port_phy(port, &phy));
    return phy;
}

static atomic_uint told_deaths, told_recoveries;

static void on_link(unsigned port, const struct spw_link *link, void *unused)
{
    (void)port, (void)unused;
    told_deaths += link->recovering && !link->up && !link->failed;
    told_recoveries = link->recoveries;
}

static void all_that_was_asked_comes_back_20_times_and_nothing_leaks(void **state)
{
    const struct spw_port_config config = {.size = sizeof(config), .mtu = MTU, .rx_queues = 2};
    const struct spw_rss rss = {.size = sizeof(rss), .table_size = 1, .table = {1}};
    const struct spw_phy_change change = {
        .size = sizeof(change), .speed_mbps = 25000, .fec = SPW_FEC_RS, .pause = SPW_PAUSE_RX};
    size_t descriptors = 0, threads = 0, mapped = 0, heap = 0;

    (void)state;
    mallopt(M_MMAP_THRESHOLD, MIB); /* Firmware's pages come and go, and so stay off the heap. */
    init_workers(1, CABLED);
    assert_ok(spw_port_on_link(0, on_link, NULL));
    assert_ok(spw_port_open(0, &config));
    assert_ok(spw_port_open(1, &config));
    assert_ok(spw_start());
    assert_ok(spw_port_add_address(0, added_mac));
    assert_ok(spw_port_set_rss(0, &rss));
    assert_ok(spw_port_set_phy(0, &change));
    const uint64_t removed = add_rule("udp.dst=10 => drop");
    const uint64_t rule = add_rule("udp.dst=9 => count, mark 7, queue 0");
    assert_ok(spw_flow_remove(0, removed));
    struct spw_rxq *const queues[] = {spw_port_rxq(0, 0), spw_port_rxq(0, 1)};
    wait_until(link_of(0).up);
    const struct spw_phy phy = phy_of(0);
    const struct spw_port_info info = port_info(0);
    assert_true(phy.allowed_mbps[0] == 25000 && phy.fec == SPW_FEC_RS && phy.pause == SPW_PAUSE_RX);

    for (unsigned round = 1; round <= 20; round++) {
        have_recovered(0);
        wait_until(link_of(0).up && link_of(1).up);
        assert_int_equal(matched(rule), round - 1);
        assert_int_equal(pass_frame(RULE_PORT, queues[0]), MARK);
        assert_int_not_equal(pass_frame(OTHER_PORT, queues[1]), MARK);
        assert_int_equal(matched(rule), round);
        assert_int_equal(port_stats(0).rx_packets, 2 * round);
        assert_memory_equal((struct spw_phy[]){phy_of(0)}, &phy, sizeof(phy));
        if (round == 2) {
            descriptors = count_entries("/proc/self/fd");
            threads = count_entries("/proc/self/task");
            mapped = memory_mapped();
            heap = mallinfo2().uordblks;
        }
    }
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    wait_until(count_entries("/proc/self/task") <= threads);
    assert_int_equal(memory_mapped(), mapped);
    /* The allocator's caches fill by some tens of KiB. An EQ's ring would be 32 KiB each time. */
    assert_in_range(mallinfo2().uordblks, 0, heap + 131072);
    assert_int_equal(pool_stats(info.pool).in_app, 0);
    assert_string_equal(info.rx_path, port_info(0).rx_path);
    wait_until(told_recoveries == 20);
    assert_int_equal(told_deaths, 20);
    assert_ok(spw_cleanup());
    assert_false(logged("leaked"));
}

static void changes_in_place_come_back_too(void **state)
{
    const struct spw_port_config long_frames = {.size = sizeof(long_frames), .mtu = MTU};
    struct spw_port_change change = {.size = sizeof(change), .mtu = MTU, .rx_descriptors = 256};

    (void)state;
    init_workers(1, CABLED);
    assert_ok(spw_port_open(0, NULL));
    assert_ok(spw_port_open(1, &long_frames));
    struct spw_rxq *queue = spw_port_rxq(0, 0);
    assert_ok(spw_start());
    memcpy(change.mac, added_mac, SPW_MAC_LEN);
    assert_ok(spw_port_change(0, &change));
    have_recovered(0);
    wait_until(link_of(0).up && link_of(1).up);
    assert_memory_equal(port_info(0).mac, added_mac, SPW_MAC_LEN);
    pass_frame(OTHER_PORT, queue);
}

static void a_death_in_the_middle_of_a_change_leaves_the_port_as_it_was(void **state)
{
    struct spw_port_change change = {.size = sizeof(change)};

    (void)state;
    init_workers(1, "--idle sleep -a 7f:00.3");
    struct spw_pool *pool = make_pool(16384, 0);
    const struct spw_port_config config = {.size = sizeof(config), .pool = pool};
    assert_ok(spw_port_open(0, &config));
    assert_ok(spw_start());
    for (unsigned round = 0; link_of(0).recoveries < 5; round++, usleep(1000)) {
        change.rx_queues = change.tx_queues = 1 + round % 3;
        change.rx_descriptors = 256U << round % 2;
        const uint32_t before = port_info(0).rx_queues;
        const int err = spw_port_change(0, &change);

        if (err && err != -EAGAIN && err != -EIO)
            fail_msg("%s", spw_error());
        assert_int_equal(port_info(0).rx_queues, err ? before : change.rx_queues);
    }
    assert_ok(spw_port_close(0));
    assert_int_equal(pool_stats(pool).available + pool_stats(pool).cached, 16384);
}

static atomic_bool hold, holding;

static unsigned stall(void *queue)
{
    struct spw_packet *packet;

    for (spw_rx_burst(queue, &packet, 0); hold; usleep(1000))
        holding = true;
    return 0;
}

/* A worker that does not turn keeps the recovery from going on, for as long as the test needs. */
static void calls_during_a_recovery_are_kept_or_refused(void **state)
{
    struct spw_flow_rule another = {.size = sizeof(another), .fate = SPW_FLOW_DROP};

    (void)state;
    init_workers(1, CABLED);
    assert_ok(spw_port_open(0, NULL));
    const uint64_t rule = add_rule("udp.dst=9 => count, drop");
    assert_ok(spw_poller_add(0, stall, spw_port_rxq(0, 0)));
    hold = true;
    assert_ok(spw_start());
    wait_until(holding);
    report_pcie_error(0);
    wait_until(link_of(0).recovering);

    assert_refused(spw_flow_add(0, &another, NULL), EAGAIN, "is being recovered");
    assert_refused(spw_flow_remove(0, rule), EAGAIN, "is being recovered");
    assert_refused(spw_port_set_promiscuous(0, true), EAGAIN, "is being recovered");
    assert_int_equal(matched(rule), 0);
    assert_ok(spw_port_set_link(0, false));
    struct spw_packet *packet = spw_packet_alloc(make_pool(64, 0));
    memset(spw_packet_append(packet, 60), 0xff, 60);
    hold = false;
    wait_until(link_of(0).recoveries);

    /* The link stays as it was set meanwhile, and the new card has the new pool too. */
    lock_take(&port_get(0)->lock);
    assert_ok(port_get(0)->driver->poll_link(port_get(0)));
    lock_release(&port_get(0)->lock);
    assert_false(link_of(0).up);
    assert_ok(spw_port_set_link(0, true));
    assert_ok(spw_flow_remove(0, rule));
    assert_int_equal(spw_tx_burst(spw_port_txq(0, 0), &packet, 1), 1);
    wait_until(port_stats(0).tx_packets + port_stats(0).drops[SPW_DROP_TX_LINK_DOWN] == 1);
    assert_ok(spw_cleanup());
}

struct things {
    struct spw_mlx5_object *pd, *uar, *vector;
    struct spw_mlx5_channel *channel;
    struct spw_mkey *key;
    struct spw_copyq *queue;
};

static uint8_t memory[4096];

static struct things make_things(void)
{
    struct things things;

    assert_ok(spw_mlx5_create_pd(0, &things.pd));
    assert_ok(spw_mlx5_create_uar(0, &things.uar));
    assert_ok(spw_mlx5_create_vector(0, &things.vector));
    assert_ok(spw_mlx5_channel_create(0, &things.channel, NULL));
    assert_ok(spw_mkey_register(0, &things.key, memory, sizeof(memory), SPW_MKEY_WRITE));
    assert_ok(spw_copyq_create(0, &things.queue, NULL));
    return things;
}

static int copy_with(const struct things *things)
{
    const struct spw_copy copy = {
        .to = things->key, .from = things->key, .from_offset = 8, .len = 8};
    struct spw_copy_result result;

    assert_int_equal(spw_copyq_burst(things->queue, &copy, 1), 1);
    wait_until(spw_copyq_poll(things->queue, &result, 1));
    return result.status;
}

static void the_apps_own_objects_are_lost_but_stay_safe(void **state)
{
    struct spw_mlx5_object_info info = {.size = sizeof(info)};
    struct spw_mlx5_event event = {.size = sizeof(event)};
    uint8_t in[16] = {0}, out[16];
    struct spw_mkey *key;

    init_workers(1, CABLED);
    assert_ok(*state ? spw_port_open(0, NULL) : spw_mlx5_open(0));
    assert_ok(spw_start());
    const size_t descriptors = count_entries("/proc/self/fd");
    const struct things old = make_things();
    assert_int_equal(copy_with(&old), 0);
    have_recovered(0);

    assert_int_equal(copy_with(&old), -ENODEV);
    assert_refused(spw_mlx5_query(old.pd, in, sizeof(in), out, sizeof(out)), ESTALE, "reset");
    assert_refused(spw_mkey_register_in(old.pd, &key, memory, 8, 0), ESTALE, "reset");
    assert_refused(spw_mlx5_channel_read(old.channel, &event, -1), EIO, "the card has failed");
    assert_ok(spw_mlx5_object_info(old.uar, &info));
    *(volatile uint64_t *)((uint8_t *)info.address + 0x800) = 1;
    assert_ok(spw_mlx5_object_info(old.vector, &info));
    assert_ok(eventfd_write(info.fd, 1));

    assert_ok(spw_copyq_destroy(old.queue));
    assert_ok(spw_mkey_destroy(old.key));
    assert_ok(spw_mlx5_channel_destroy(old.channel));
    assert_ok(spw_mlx5_destroy(old.vector));
    assert_ok(spw_mlx5_destroy(old.uar));
    assert_ok(spw_mlx5_destroy(old.pd));
    wait_until(count_entries("/proc/self/fd") == descriptors);

    /* These are left to the close, after another recovery. */
    const struct things fresh = make_things();
    assert_int_equal(copy_with(&fresh), 0);
    have_recovered(0);
    assert_ok(spw_cleanup());
}

static void a_dead_card_that_is_not_recovered_can_be_opened_again(void **state)
{
    (void)state;
    init_workers(1, "--idle sleep -a 7f:00.2,recovery=0,mprq_en=1");
    struct spw_pool *pool = make_pool(8192, 0);
    const struct spw_port_config config = {.size = sizeof(config), .pool = pool};
    assert_ok(spw_port_open(0, &config));
    assert_ok(spw_start());
    wait_until(link_of(0).failed);
    assert_int_equal(link_of(0).syndrome, 8);
    assert_ok(spw_port_close(0));
    assert_int_equal(pool_stats(pool).in_rx, 0);
    assert_ok(spw_port_open(0, &config));
    assert_ok(spw_port_start(0));
    wait_until(link_of(0).up);
    assert_refused(spw_cleanup(), EIO, "firmware has crashed");
}

#define case_of(test) cmocka_unit_test_teardown(test, clean_up)
#define case_with(test, state) cmocka_unit_test_prestate_setup_teardown(test, NULL, clean_up, state)

int main(void)
{
    const struct CMUnitTest tests[] = {
        case_of(all_that_was_asked_comes_back_20_times_and_nothing_leaks),
        case_of(changes_in_place_come_back_too),
        case_of(a_death_in_the_middle_of_a_change_leaves_the_port_as_it_was),
        case_of(calls_during_a_recovery_are_kept_or_refused),
        case_with(the_apps_own_objects_are_lost_but_stay_safe, "with queues"),
        case_with(the_apps_own_objects_are_lost_but_stay_safe, NULL),
        case_of(a_dead_card_that_is_not_recovered_can_be_opened_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
