/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What an app sees of faults. It runs under spinwire-sim, with four cards. The third's firmware
 * crashes as soon as it is started, and it cannot be reset. The fourth's second DMA mapping fails.
 */
#include "support.h"

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>

#include <spinwire/mlx5.h>

#include "host/memory.h"
#include "mem/pool.h"

#define CARDS "-a 7f:00.0 -a 7f:00.1"

static atomic_uint failures, syndrome;
static atomic_bool hold, holding;

static void on_link(unsigned port, const struct spw_link *link, void *unused)
{
    (void)port, (void)unused;
    syndrome = link->syndrome;
    failures += link->failed && !link->up;
}

static void make_frames(struct spw_pool *pool, struct spw_packet **packets, unsigned n)
{
    assert_int_equal(spw_packet_alloc_bulk(pool, packets, n), n);
    for (unsigned i = 0; i < n; i++)
        memset(spw_packet_append(packets[i], 60), 0xff, 60);
}

static void a_dead_card_keeps_its_memory_and_nothing_else(void **state)
{
    static struct spw_packet *packets[4096];
    struct spw_flow_rule rule = {.size = sizeof(rule), .fate = SPW_FLOW_DROP};

    (void)state;
    init_workers(1, CARDS " -a 7f:00.2");
    struct spw_pool *pool = make_pool(ARRAY_SIZE(packets), 0);
    const struct spw_region memory = pool->region;
    assert_ok(spw_port_on_link(2, on_link, NULL));
    assert_ok(spw_port_open(
        2, &(struct spw_port_config){.size = sizeof(struct spw_port_config), .pool = pool}));
    assert_ok(spw_start());
    wait_until(failures);
    assert_int_equal(syndrome, 8);
    assert_refused(spw_flow_add(2, &rule, NULL), EIO, "has failed");

    /* An app that sends until its burst is taken must not spin for ever. */
    make_frames(pool, packets, 10);
    assert_int_equal(spw_tx_burst(spw_port_txq(2, 0), packets, 10), 10);
    assert_int_equal(port_stats(2).drops[SPW_DROP_TX_ERROR], 10);

    assert_ok(spw_port_close(2));
    assert_refused(spw_port_open(2, NULL), EIO, "end this process");
    assert_int_equal(pool_stats(pool).in_rx, 1024);
    assert_int_equal(spw_packet_alloc_bulk(pool, packets, 4096 - 1024), 4096 - 1024);
    assert_null(spw_packet_alloc(pool));
    spw_packet_free_bulk(packets, 4096 - 1024);
    assert_ok(spw_pool_destroy(pool));
    assert_int_equal(msync(memory.memory, memory.size, MS_ASYNC), 0);

    size_t mapped = memory_mapped();
    for (int round = 0; round < 3; round++) {
        assert_ok(spw_port_open(0, NULL));
        const struct spw_region *fresh = &port_info(0).pool->region;
        assert_true(fresh->memory >= memory.memory + memory.size ||
                    fresh->memory + fresh->size <= memory.memory);
        assert_ok(spw_port_close(0));
        assert_int_equal(memory_mapped(), mapped);
    }
    assert_refused(spw_cleanup(), EIO, "port 2 failed");
    assert_false(logged("leaked"));
}

/* The first mapping is the EQ's. After the second, any command would free the mailbox again. */
static void a_mailbox_that_cannot_grow_ends_the_card_and_not_the_process(void **state)
{
    static uint8_t query_caps[16] = {0x01, 0x00}, out[16384];

    (void)state;
    init_workers(1, "-a 7f:00.3");
    assert_ok(spw_mlx5_open(0));
    assert_refused(spw_mlx5_command(0, query_caps, sizeof(query_caps), out, sizeof(out)), ENOMEM,
                   "locked memory");
    assert_refused(spw_mlx5_command(0, query_caps, sizeof(query_caps), out, sizeof(out)), EIO,
                   "was not tried");
    assert_refused(spw_cleanup(), EIO, "port 0 failed");
}

static unsigned stall(void *queue)
{
    struct spw_packet *packet;

    for (spw_rx_burst(queue, &packet, 0); hold; usleep(1000))
        holding = true;
    return 0;
}

static void *wait_for_the_worker(void *unused)
{
    spw_poller_remove(1, stall, spw_port_rxq(0, 0));
    return unused;
}

static void the_watchdog_names_a_stuck_worker(void **state)
{
    pthread_t waiter;

    (void)state;
    init_workers(2, CARDS " --idle sleep");
    assert_ok(spw_port_open(0, NULL));
    assert_ok(spw_poller_add(1, stall, spw_port_rxq(0, 0)));
    hold = true;
    assert_ok(spw_start());
    wait_until(holding);
    assert_ok(pthread_create(&waiter, NULL, wait_for_the_worker, NULL));
    wait_until(logged("worker 1 (lcore 1, CPU") && logged("port 0 transmit queue 0: WQ"));
    hold = false;
    pthread_join(waiter, NULL);
    wait_until(logged("worker 1 is turning again"));
    assert_false(logged("worker 0"));
}

static void open_small_queue(void)
{
    init_workers(1, CARDS);
    assert_ok(spw_port_open(0, &(struct spw_port_config){.size = sizeof(struct spw_port_config),
                                                         .tx_descriptors = 64}));
    assert_ok(spw_start());
}

/*
 * Offers the empty queue n packets until it takes just the 64 that fit. It takes more if the card
 * makes room during the call. Returns how many it has left in all.
 */
static unsigned overfill(struct spw_packet **packets, unsigned n, bool drops)
{
    struct spw_txq *queue = spw_port_txq(0, 0);
    unsigned left = 0;

    for (unsigned tries = 0; tries < 100; tries++) {
        wait_until((spw_tx_reclaim(queue), pool_stats(port_info(0).pool).in_tx == 0));
        make_frames(port_info(0).pool, packets, n);
        const unsigned taken = (drops ? spw_tx_burst_or_drop : spw_tx_burst)(queue, packets, n);

        left += n - taken;
        if (taken == 64)
            return left;
        assert_in_range(taken, 65, n);
        spw_packet_free_bulk(packets + taken, drops ? 0 : n - taken);
    }
    fail_msg("a queue of 64 descriptors always took more");
    return 0;
}

static void what_a_transmit_queue_has_no_room_for_is_counted(void **state)
{
    struct spw_packet *packets[100];

    (void)state;
    open_small_queue();
    const unsigned left = overfill(packets, 100, true);

    assert_int_equal(port_stats(0).drops[SPW_DROP_TX_FULL], left);
}

static sigjmp_buf after_abort;

static void on_abort(int number)
{
    siglongjmp(after_abort, number);
}

static void the_checked_build_stops_at_freeing_what_a_burst_took(void **state)
{
    struct spw_packet *packets[76];

    (void)state;
    if (!SPW_CHECKED) {
        print_message("skipped: it needs the checked build, as in tools/test --sanitize\n");
        skip();
    }
    open_small_queue();
    overfill(packets, 76, false);
    void (*before)(int) = signal(SIGABRT, on_abort);
    if (!sigsetjmp(after_abort, true)) {
        spw_packet_free_bulk(packets + 44, 32);
        fail_msg("32 packets were freed, of which the queue had taken 20");
    }
    signal(SIGABRT, before);
    assert_int_equal(pool_stats(port_info(0).pool).in_app, 12);
    spw_packet_free_bulk(packets + 64, 12);
}

static unsigned count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    unsigned count = 0;

    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void software_ports_open_and_close_100_times(void **state)
{
    char capture[] = "/tmp/spinwire-test-XXXXXX", options[256];

    (void)state;
    close(mkstemp(capture));
    snprintf(options, sizeof(options), "--no-pci --vdev net_pcap0,tx_pcap=%s", capture);
    init_workers(1, options);
    assert_ok(spw_port_open(0, NULL));
    assert_ok(spw_cleanup());

    snprintf(options, sizeof(options),
             "--no-pci --vdev net_null0 --vdev net_pcap0,rx_pcap=%s,tx_pcap=/dev/null", capture);
    init_workers(1, options);
    const struct spw_port_config small = {.size = sizeof(small), .rx_descriptors = 64};
    const unsigned descriptors = count_descriptors();
    const size_t mapped = memory_mapped();
    for (unsigned round = 0; round < 200; round++) {
        assert_ok(spw_port_open(round % 2, &small));
        assert_ok(spw_port_start(round % 2));
        assert_ok(spw_port_close(round % 2));
    }
    unlink(capture);
    /* The output stays open, so that the next opening goes on where this one ended. So does each
     * port's thread. */
    assert_int_equal(count_descriptors(), descriptors + 1 + 2);
    assert_int_equal(memory_mapped(), mapped);
}

#define case_of(test) cmocka_unit_test_teardown(test, clean_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        case_of(software_ports_open_and_close_100_times),
        case_of(the_watchdog_names_a_stuck_worker),
        case_of(what_a_transmit_queue_has_no_room_for_is_counted),
        case_of(the_checked_build_stops_at_freeing_what_a_burst_took),
        case_of(a_dead_card_keeps_its_memory_and_nothing_else),
        case_of(a_mailbox_that_cannot_grow_ends_the_card_and_not_the_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
