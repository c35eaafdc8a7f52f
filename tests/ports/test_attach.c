/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ports of each kind come and go, while ports 0 and 1, which are cabled cards, pass numbered
 * frames. Usage, under the simulator and in an empty directory: test_attach [KIND ROUNDS]
 */
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>

#include <spinwire/mlx5.h>

#include "base/util.h"
#include "host/memory.h"
#include "port/port.h"
#include "support.h"

enum { FRAME_LEN = 60, BURST = 16, WINDOW = 256, WARM_UP = 3, GUEST = 2 };

/* libmlx5 never frees an EQ's ring. A port has two under --idle sleep, and we note their places. */
enum { EQ_RINGS = 2 * (32768 + 48) };

#define MEMIF_SOCKET "socket=memif.sock,socket-abstract=no"

static const struct kind {
    const char *name;
    const char *device, *keys; /* a --vdev gets the round's number between the two */
    const char *preparation;   /* a command, run in a network namespace of our own */
    const char *peer;          /* a port that stays, and that each round connects to */
} kinds[] = {
    {"mlx5", "0000:7f:00.2", "", NULL, NULL},
    {"null", "net_null", ",no-rx=1", NULL, NULL},
    {"pcap", "net_pcap", ",tx_pcap=out.pcap", NULL, NULL},
    {"tap", "net_tap", ",iface=near0", "true", NULL},
    {"af_xdp", "net_af_xdp", ",iface=near0,start_queue=0,untagged=1",
     "ip link add near0 up type veth peer far0 && ip link set far0 up", NULL},
    {"memif", "net_memif", ",id=1," MEMIF_SOCKET, NULL,
     "net_memif_peer,role=server,id=1," MEMIF_SOCKET},
};
static const struct kind *kind;

static unsigned rounds;

static struct {
    struct spw_timer timer;
    _Atomic uint64_t sent, received, out_of_order;
} steady;

static struct spw_packet *make_frame(struct spw_pool *pool, uint64_t number)
{
    static const uint8_t header[] = {2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5};
    struct spw_packet *packet = spw_packet_alloc(pool);
    uint8_t *data = packet ? spw_packet_append(packet, FRAME_LEN) : NULL;

    if (data) {
        memcpy(data, header, sizeof(header));
        memcpy(data + sizeof(header), &number, sizeof(number));
    }
    return packet;
}

/* No more are on their way than the far queue holds, so a starved thread loses none. */
static void send_steadily(void *pool)
{
    for (unsigned i = 0; i < BURST && steady.sent - steady.received < WINDOW; i++)
        steady.sent += spw_tx_burst_or_drop(
            spw_port_txq(0, 0), (struct spw_packet *[]){make_frame(pool, steady.sent)}, 1);
}

static unsigned receive_steadily(void *queue)
{
    struct spw_packet *packets[BURST];
    const unsigned n = spw_rx_burst(queue, packets, BURST);

    for (unsigned i = 0; i < n; i++) {
        const uint64_t expected = steady.received++;

        steady.out_of_order +=
            memcmp((uint8_t *)spw_packet_data(packets[i]) + 14, &expected, sizeof(expected)) != 0;
    }
    spw_packet_free_bulk(packets, n);
    return n;
}

static int start(void **state)
{
    const struct spw_port_config config = {.size = sizeof(config), .promiscuous = true};

    (void)state;
    steady.sent = steady.received = 0;
    init_workers(1, "--idle sleep -a 0000:7f:00.0 -a 0000:7f:00.1");
    assert_ok(spw_port_open(0, &config));
    assert_ok(spw_port_open(1, &config));
    assert_ok(spw_poller_add(0, receive_steadily, spw_port_rxq(1, 0)));
    assert_ok(
        spw_timer_start(&steady.timer, 0, 1000000, 1000000, send_steadily, port_info(0).pool));
    assert_ok(spw_start());
    return 0;
}

static int finish(void **state)
{
    wait_until(steady.sent);
    assert_ok(spw_timer_stop(&steady.timer));
    wait_until(steady.received == steady.sent);
    assert_int_equal(steady.out_of_order, 0);
    assert_int_equal(port_stats(0).dropped + port_stats(1).dropped, 0);
    assert_int_equal(port_stats(1).rx_packets, steady.sent);
    assert_ok(clean_up(state));
    assert_false(logged("leaked"));
    return 0;
}

static int attach(unsigned round)
{
    char devargs[128];

    if (kind == &kinds[0])
        return spw_port_attach(kind->device);
    snprintf(devargs, sizeof(devargs), "%s%u%s", kind->device, round, kind->keys);
    return spw_port_attach(devargs);
}

static struct guest {
    struct spw_rxq *rxq;
    struct spw_txq *txq;
    struct spw_pool *pool;
    atomic_bool has_sent;
} guest;

static unsigned serve_guest(void *unused)
{
    struct spw_packet *packets[BURST];
    const unsigned n = spw_rx_burst(guest.rxq, packets, BURST);

    (void)unused;
    spw_packet_free_bulk(packets, n);
    if (!guest.has_sent) {
        spw_tx_burst_or_drop(guest.txq, (struct spw_packet *[]){make_frame(guest.pool, 0)}, 1);
        guest.has_sent = true;
    }
    return n;
}

static int follow_guest(unsigned port, enum spw_port_event event, void *unused)
{
    const struct spw_port_config config = {.size = sizeof(config), .rx_descriptors = 64};

    if (event == SPW_PORT_DETACHING)
        return spw_poller_remove(0, serve_guest, unused);
    int err = spw_port_open(port, &config);
    if (err || (err = spw_port_start(port)))
        return err;
    guest =
        (struct guest){spw_port_rxq(port, 0), spw_port_txq(port, 0), port_info(port).pool, false};
    return spw_poller_add(0, serve_guest, unused);
}

/* What the port was given to send, whatever became of it. */
static uint64_t taken_by(unsigned port)
{
    const struct spw_port_stats stats = port_stats(port);

    return stats.tx_packets + stats.drops[SPW_DROP_TX_LINK_DOWN] + stats.drops[SPW_DROP_TX_STOPPED];
}

static void use_stale_handles(const struct guest *old)
{
    const uint64_t before = port_stats(SPW_NO_PORT).drops[SPW_DROP_TX_STOPPED];
    struct spw_packet *packet = make_frame(port_info(0).pool, 0);

    assert_int_equal(spw_tx_burst(old->txq, &packet, 1), 1);
    assert_int_equal(port_stats(SPW_NO_PORT).drops[SPW_DROP_TX_STOPPED], before + 1);
    assert_int_equal(spw_rx_burst(old->rxq, &packet, 1), 0);
}

struct holdings {
    unsigned descriptors, threads;
    size_t mapped, heap, resident;
};

static struct holdings holdings(void)
{
    struct holdings found = {count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
                             memory_mapped(), mallinfo2().uordblks, 0};
    char line[256];

    malloc_trim(0);
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof(line), status))
        if (!strncmp(line, "RssAnon:", 8))
            found.resident = strtoul(line + 8, NULL, 10) * 1024;
    fclose(status);
    return found;
}

/* The socket is made by another server, which is then detached from under the peer. */
static void add_peer(void)
{
    assert_int_equal(spw_port_attach("net_memif_first,role=server," MEMIF_SOCKET), GUEST);
    assert_ok(spw_port_open(GUEST, NULL));
    assert_int_equal(spw_port_attach(kind->peer), GUEST + 1);
    assert_ok(spw_port_open(GUEST + 1, NULL));
    assert_ok(spw_port_start(GUEST + 1));
    assert_ok(spw_port_detach(GUEST));
}

static bool has_link(unsigned port)
{
    struct spw_link link = {.size = sizeof(link)};

    return !spw_port_link(port, &link) && link.up;
}

static void rounds_leak_nothing_and_old_handles_reach_no_later_device(void **state)
{
    if (kind->peer)
        add_peer();
    const struct holdings bare = holdings();
    struct holdings warm = {0};
    struct guest old = {0};

    (void)state;
    assert_ok(spw_on_ports(follow_guest, NULL));
    for (unsigned round = 0; round < WARM_UP + rounds; round++) {
        if (attach(round) != GUEST)
            fail_msg("round %u: %s", round, spw_error());
        if (round)
            use_stale_handles(&old);
        wait_until(guest.has_sent && (!kind->peer || (has_link(GUEST) && has_link(GUEST + 1))));
        memcpy(&old, &guest, offsetof(struct guest, has_sent));
        assert_ok(spw_port_detach(GUEST));
        assert_int_equal(taken_by(GUEST), round + 1);
        wait_until(!kind->peer || !has_link(GUEST + 1));
        if (round + 1 != WARM_UP)
            continue;
        wait_until(memory_mapped() == bare.mapped && holdings().descriptors == bare.descriptors);
        warm = holdings();
    }
    wait_until(memory_mapped() == bare.mapped && holdings().threads <= warm.threads &&
               holdings().descriptors == bare.descriptors);
    assert_null(spw_packet_alloc(old.pool));
    const struct holdings end = holdings();

    printf("%s, %u rounds beside %" PRIu64 " frames: heap %+zd bytes, resident %+zd KiB\n",
           kind->name, rounds, (uint64_t)steady.received, (ssize_t)(end.heap - warm.heap),
           (ssize_t)(end.resident - warm.resident) / 1024);
    assert_int_equal(spw_port_count(), GUEST + 1 + !!kind->peer);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* which keep what is freed */
    const size_t excused = kind == &kinds[0] ? (size_t)rounds * EQ_RINGS : 0;

    /* The last term of each is for what happens once. A leak of any size outgrows it in time. */
    assert_in_range(end.heap, 0, warm.heap + excused + 32768);
    /* A ring starts a page, so malloc's note of it keeps a ninth page in use. */
    assert_in_range(end.resident, 0, warm.resident + excused + excused / 7 + MIB / 2);
#endif
}

static void assert_opens(struct spw_port_config config, bool should)
{
    config.size = sizeof(config);
    config.rx_descriptors = config.rx_descriptors ? config.rx_descriptors : 64;
    if (!should) {
        assert_int_equal(spw_port_open(GUEST, &config), -EINVAL);
        return;
    }
    assert_ok(spw_port_open(GUEST, &config));
    assert_ok(spw_port_close(GUEST));
}

static void what_a_closed_port_says_of_itself_holds_once_it_opens(void **state)
{
    struct spw_port_caps caps = {.size = sizeof(caps)}, when_open = caps;
    const bool is_card = kind == &kinds[0];

    (void)state;
    assert_int_equal(attach(0), GUEST);
    assert_ok(spw_port_caps(GUEST, &caps));
    assert_false(port_info(GUEST).open);
    assert_ok(spw_port_open(GUEST, NULL));
    const struct spw_port_info info = port_info(GUEST);

    assert_memory_equal(caps.mac, info.mac, SPW_MAC_LEN);
    assert_int_equal(caps.tx_offloads, info.tx_offloads);
    assert_int_equal(caps.max_tso_len, info.max_tso_len);
    assert_true(caps.flow_rules && caps.timestamps == is_card && caps.strip_vlan &&
                caps.max_rss_table);
    assert_ok(spw_port_caps(GUEST, &when_open));
    assert_memory_equal(&caps, &when_open, sizeof(caps));
    assert_ok(spw_port_close(GUEST));

    assert_opens((struct spw_port_config){.mtu = caps.min_mtu}, true);
    assert_opens((struct spw_port_config){.mtu = caps.min_mtu - 1}, false);
    assert_opens((struct spw_port_config){.mtu = caps.max_mtu}, true);
    assert_opens((struct spw_port_config){.mtu = caps.max_mtu + 1}, false);
    assert_opens((struct spw_port_config){.rx_queues = caps.max_rx_queues + 1}, false);
    assert_opens((struct spw_port_config){.tx_queues = caps.max_tx_queues + 1}, false);
    assert_opens((struct spw_port_config){.rx_descriptors = caps.min_descriptors / 2}, false);
    assert_opens((struct spw_port_config){.rx_descriptors = caps.max_descriptors * 2}, false);
    assert_ok(spw_port_detach(GUEST));
    assert_refused(spw_port_caps(GUEST, &caps), ENODEV, "detached");
}

static void a_loop_over_all_numbers_sees_a_detached_port_as_a_closed_one(void **state)
{
    struct spw_link link = {.size = sizeof(link)};

    (void)state;
    assert_int_equal(spw_port_attach("net_null0,name=first"), 2);
    assert_int_equal(spw_port_attach("net_null1"), 3);
    assert_int_equal(spw_port_attach("net_null2"), 4);
    assert_refused(spw_port_attach("net_null1"), EEXIST, "port 3 already");
    assert_refused(spw_port_attach("net_null3,name=first"), EINVAL, "two ports");
    assert_ok(spw_port_open(2, NULL));
    const struct spw_port_info info = port_info(2);

    assert_ok(spw_port_detach(2));
    assert_ok(spw_port_detach(3));
    assert_int_equal(spw_port_count(), 5);
    assert_string_equal(info.name, "first");
    assert_false(port_info(2).open || spw_port_is_attached(2) || spw_port_is_attached(5));
    assert_ok(spw_port_link(2, &link));
    assert_false(link.up);
    assert_refused(spw_port_open(2, NULL), ENODEV, "detached");
    assert_refused(spw_port_detach(2), ENODEV, "detached");
    assert_refused(spw_port_find("first"), ENODEV, "no port");
    assert_refused(
        spw_port_open(4, &(struct spw_port_config){.size = sizeof(struct spw_port_config),
                                                   .pool = info.pool}),
        EINVAL, "pool of a port that has closed");

    assert_int_equal(spw_port_attach("net_null1"), 3);
    assert_int_equal(spw_port_attach("net_null5,name=first"), 2);
    for (int id = 5; id < SPW_MAX_PORTS; id++) {
        char devargs[32];

        snprintf(devargs, sizeof(devargs), "net_null_%d", id);
        assert_int_equal(spw_port_attach(devargs), id);
    }
    assert_refused(spw_port_attach("net_null_more"), ENOSPC, "detach a port");
    assert_ok(spw_port_detach(9));
    assert_int_equal(spw_port_attach("net_null_more"), 9);
}

static int refuse(unsigned port, enum spw_port_event event, void *which)
{
    if (event != *(enum spw_port_event *)which)
        return spw_port_open(port, NULL);
    return event == SPW_PORT_ATTACHED ? spw_poller_add(7, serve_guest, NULL) : -EPERM;
}

static void the_app_can_refuse_either_change(void **state)
{
    static enum spw_port_event which = SPW_PORT_ATTACHED;

    (void)state;
    assert_ok(spw_on_ports(refuse, &which));
    assert_refused(spw_port_attach("net_null0"), EINVAL, "worker 7");
    assert_false(spw_port_is_attached(GUEST));
    which = SPW_PORT_DETACHING;
    assert_int_equal(spw_port_attach("net_null0"), GUEST);
    assert_refused(spw_port_detach(GUEST), EPERM, "did not give up net_null0");
    assert_true(port_info(GUEST).open);
}

static void ask_as_a_driver(unsigned id)
{
    struct port *port = port_get(id);

    lock_take(&port->lock);
    port_request_detach(port);
    port_request_detach(port);
    lock_release(&port->lock);
}

static void the_host_gets_a_card_back_unless_that_would_end_handles_unannounced(void **state)
{
    (void)state;
    assert_int_equal(spw_port_attach("0000:7f:00.2"), GUEST);
    assert_ok(spw_mlx5_open(GUEST));
    ask_as_a_driver(GUEST);
    wait_until(logged("is kept waiting"));
    assert_ok(spw_port_close(GUEST));
    assert_ok(spw_port_open(GUEST, NULL));
    assert_ok(port_begin_changing(port_get(GUEST)));
    ask_as_a_driver(GUEST);
    assert_ok(spw_on_ports(NULL, NULL)); /* which the control thread does after the request */
    assert_true(port_info(GUEST).open);
    port_get(GUEST)->is_changing = false;
    wait_until(!spw_port_is_attached(GUEST));
    use_stale_handles(
        &(struct guest){.rxq = spw_port_rxq(GUEST, 0), .txq = spw_port_txq(GUEST, 0)});
}

static struct {
    _Atomic(struct spw_txq *) txq;
    _Atomic(struct spw_rxq *) rxq;
    _Atomic uint64_t sent;
    atomic_bool ending;
} stray;

static void *use_whatever_was_last(void *pool)
{
    while (!stray.ending) {
        struct spw_packet *packet = make_frame(pool, 0);

        spw_tx_burst_or_drop(stray.txq, &packet, 1);
        spw_packet_free_bulk(&packet, spw_rx_burst(stray.rxq, &packet, 1));
        if (++stray.sent % 64 == 0)
            usleep(50);
    }
    return NULL;
}

/* After each port that the thread knows of, its number goes to one that must see no packet. */
static void a_thread_that_knows_nothing_of_a_detach_has_each_packet_counted(void **state)
{
    const struct spw_port_config config = {.size = sizeof(config), .rx_descriptors = 64};
    pthread_t thread;

    (void)state;
    for (unsigned round = 0; round < 20; round++) {
        assert_int_equal(spw_port_attach("net_null0"), GUEST);
        assert_ok(spw_port_open(GUEST, &config));
        assert_ok(spw_port_start(GUEST));
        stray.txq = spw_port_txq(GUEST, 0);
        stray.rxq = spw_port_rxq(GUEST, 0);
        if (!round)
            assert_ok(pthread_create(&thread, NULL, use_whatever_was_last, make_pool(256, 0)));
        uint64_t sent = stray.sent;
        wait_until(stray.sent > sent + 1);
        assert_ok(spw_port_detach(GUEST));

        const struct spw_port_stats before = port_stats(GUEST);
        assert_int_equal(spw_port_attach("net_null1"), GUEST);
        assert_ok(spw_port_open(GUEST, &config));
        assert_ok(spw_port_start(GUEST));
        sent = stray.sent;
        wait_until(stray.sent > sent + 1);
        assert_ok(spw_port_detach(GUEST));
        assert_int_equal(port_stats(GUEST).tx_packets, before.tx_packets);
        assert_int_equal(port_stats(GUEST).rx_packets, before.rx_packets);
    }
    stray.ending = true;
    pthread_join(thread, NULL);
    assert_int_equal(taken_by(GUEST) + taken_by(SPW_NO_PORT), stray.sent);
}

static void each_queue_has_counters_that_outlast_it(void **state)
{
    const struct spw_port_config config = {.size = sizeof(config), .rx_queues = 3};
    struct spw_queue_stats stats = {.size = sizeof(stats)};
    struct spw_packet *packets[5];

    (void)state;
    assert_int_equal(spw_port_attach("net_null0,size=100"), GUEST);
    assert_ok(spw_port_open(GUEST, &config));
    assert_ok(spw_port_start(GUEST));
    assert_int_equal(spw_rx_burst(spw_port_rxq(GUEST, 2), packets, 5), 5);
    assert_int_equal(spw_tx_burst(spw_port_txq(GUEST, 2), packets, 2), 2);
    assert_int_equal(spw_tx_burst(spw_port_txq(GUEST, 0), packets + 2, 3), 3);
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(spw_port_queue_stats(GUEST, 2, &stats));
        assert_memory_equal(&stats, (&(struct spw_queue_stats){sizeof(stats), 5, 500, 2, 200}),
                            sizeof(stats));
        assert_ok(spw_port_queue_stats(GUEST, 0, &stats));
        assert_memory_equal(&stats, (&(struct spw_queue_stats){sizeof(stats), 0, 0, 3, 300}),
                            sizeof(stats));
        assert_ok(spw_port_close(GUEST));
        assert_ok(spw_port_open(GUEST, NULL));
    }
    assert_refused(spw_port_queue_stats(GUEST, 512, &stats), EINVAL, "queue 512");
}

#define set_phy(...) \
    spw_port_set_phy(GUEST, &(struct spw_phy_change){sizeof(struct spw_phy_change), __VA_ARGS__})

static void speed_fec_and_pause_are_set_and_read_back(void **state)
{
    struct spw_phy phy = {.size = sizeof(phy)};
    struct spw_link link = {.size = sizeof(link)};

    (void)state;
    assert_int_equal(spw_port_attach("0000:7f:00.2"), GUEST);
    assert_refused(spw_port_phy(GUEST, &phy), ENODEV, "not open");
    assert_ok(spw_port_open(GUEST, NULL));
    assert_ok(spw_port_start(GUEST));
    assert_ok(set_phy(.speed_mbps = 25000, .fec = SPW_FEC_RS, .pause = SPW_PAUSE_TX));
    wait_until(!spw_port_link(GUEST, &link) && link.speed_mbps == 25000);
    assert_refused(set_phy(.speed_mbps = 7, .pause = SPW_PAUSE_OFF), EINVAL, "cannot run at");
    assert_refused(set_phy(.fec = SPW_FEC_LLRS + 1), EINVAL, "out of range");
    assert_ok(set_phy(.autoneg = SPW_AUTONEG_OFF));
    assert_ok(spw_port_phy(GUEST, &phy));
    assert_true(phy.allowed_mbps[0] == 25000 && !phy.allowed_mbps[1] && phy.supported_mbps[1]);
    assert_true(phy.fec == SPW_FEC_RS && phy.supported_fecs & 1 << SPW_FEC_RS);
    assert_true(phy.pause == SPW_PAUSE_TX && phy.autoneg == SPW_AUTONEG_OFF);
    assert_ok(set_phy(.speed_mbps = SPW_ANY_SPEED, .fec = SPW_FEC_AUTO));
    assert_ok(spw_port_phy(GUEST, &phy));
    assert_memory_equal(phy.allowed_mbps, phy.supported_mbps, sizeof(phy.allowed_mbps));
    assert_true(phy.fec == SPW_FEC_AUTO && phy.autoneg == SPW_AUTONEG_ON);

    assert_ok(spw_port_detach(GUEST));
    assert_int_equal(spw_port_attach("net_null0"), GUEST);
    assert_ok(spw_port_open(GUEST, NULL));
    assert_refused(set_phy(.pause = SPW_PAUSE_OFF), ENOTSUP, "null port");
    assert_ok(spw_port_phy(GUEST, &phy));
    assert_memory_equal(&phy, &(struct spw_phy){.size = sizeof(phy)}, sizeof(phy));
    assert_int_equal(spw_port_counters(GUEST, NULL, 0), 0);
    assert_int_equal(port_info(GUEST).in_device, 0);
}

#define attach_test(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(int argc, char **argv)
{
    const struct CMUnitTest of_each_kind[] = {
        attach_test(rounds_leak_nothing_and_old_handles_reach_no_later_device),
        attach_test(what_a_closed_port_says_of_itself_holds_once_it_opens),
    };
    const struct CMUnitTest of_the_core[] = {
        attach_test(a_loop_over_all_numbers_sees_a_detached_port_as_a_closed_one),
        attach_test(the_app_can_refuse_either_change),
        attach_test(the_host_gets_a_card_back_unless_that_would_end_handles_unannounced),
        attach_test(a_thread_that_knows_nothing_of_a_detach_has_each_packet_counted),
        attach_test(each_queue_has_counters_that_outlast_it),
        attach_test(speed_fec_and_pause_are_set_and_read_back),
    };

    if (argc == 1)
        return cmocka_run_group_tests(of_the_core, NULL, NULL);
    for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(kinds); i++)
        if (!strcmp(argv[1], kinds[i].name))
            kind = &kinds[i];
    if (!kind) {
        fprintf(stderr, "usage: test_attach [KIND ROUNDS]\n");
        return 2;
    }
    rounds = (unsigned)strtoul(argv[2], NULL, 10);
    const int status = kind->preparation ? enter_namespace(kind->preparation) : 0;

    return status ? status : cmocka_run_group_tests_name(kind->name, of_each_kind, NULL, NULL);
}
