/* SPDX-License-Identifier: BSD-3-Clause */
/* Another framework's buffers and threads, on simulated cards. meson.build has the cards. */
#include "support.h"

#include <pthread.h>
#include <sys/mman.h>

#define CABLED "-a 7f:00.0 -a 7f:00.1"

/* A buffer is the framework's own header, then room for a packet, headroom and data. */
enum {
    OWN_HEADER = 128,
    HEADROOM = 24,
    ROOM = 1960,
    STRIDE = 2176,
    BUFFERS = 1024,
    OWN_BYTE = 0xa5
};
enum { DATA_OFFSET = sizeof(struct spw_packet) + HEADROOM, BURST = 32, JUMBO = 5000 };

struct framework {
    pthread_mutex_t lock;
    uint8_t *memory;
    struct spw_packet *free[BUFFERS];
    bool is_out[BUFFERS];
    atomic_uint count;
    struct spw_pool *pool;
};

static size_t number_of(const struct framework *framework, const struct spw_packet *buffer)
{
    const size_t offset = (uintptr_t)buffer - OWN_HEADER - (uintptr_t)framework->memory;

    if (offset % STRIDE || offset / STRIDE >= BUFFERS)
        abort();
    return offset / STRIDE;
}

static bool get(void *arg, struct spw_packet **buffers, unsigned n)
{
    struct framework *framework = arg;

    pthread_mutex_lock(&framework->lock);
    const bool has_enough = framework->count >= n;

    for (unsigned i = 0; has_enough && i < n; i++) {
        buffers[i] = framework->free[--framework->count];
        framework->is_out[number_of(framework, buffers[i])] = true;
    }
    pthread_mutex_unlock(&framework->lock);
    return has_enough;
}

/* The framework's other users overwrite the packet, so the library must trust nothing in it. */
static void put(void *arg, struct spw_packet *const *buffers, unsigned n)
{
    struct framework *framework = arg;

    pthread_mutex_lock(&framework->lock);
    for (unsigned i = 0; i < n; i++) {
        if (!framework->is_out[number_of(framework, buffers[i])])
            abort();
        framework->is_out[number_of(framework, buffers[i])] = false;
        framework->free[framework->count++] = memset(buffers[i], 0xff, sizeof(*buffers[i]));
    }
    pthread_mutex_unlock(&framework->lock);
}

static struct spw_foreign_config config_of(struct framework *framework)
{
    return (struct spw_foreign_config){.size = sizeof(struct spw_foreign_config),
                                       .name = "theirs",
                                       .memory = framework->memory,
                                       .memory_size = (size_t)BUFFERS * STRIDE,
                                       .packets = BUFFERS,
                                       .headroom = HEADROOM,
                                       .data_room = ROOM,
                                       .get = get,
                                       .put = put,
                                       .arg = framework};
}

static void open_framework(struct framework *framework)
{
    *framework =
        (struct framework){.lock = PTHREAD_MUTEX_INITIALIZER,
                           .memory = mmap(NULL, (size_t)BUFFERS * STRIDE, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                           .count = BUFFERS};
    const struct spw_foreign_config config = config_of(framework);

    memset(framework->memory, OWN_BYTE, config.memory_size);
    for (size_t i = 0; i < BUFFERS; i++)
        framework->free[i] = (void *)(framework->memory + i * STRIDE + OWN_HEADER);
    assert_ok(spw_pool_create_foreign(&framework->pool, &config));
}

/* Every buffer must be back, with the framework's header as it was. */
static void close_framework(struct framework *framework)
{
    uint8_t header[OWN_HEADER];

    assert_int_equal(framework->count, BUFFERS);
    memset(header, OWN_BYTE, sizeof(header));
    for (size_t i = 0; i < BUFFERS; i++)
        assert_memory_equal(framework->memory + i * STRIDE, header, sizeof(header));
    assert_ok(spw_pool_destroy(framework->pool));
    munmap(framework->memory, (size_t)BUFFERS * STRIDE);
}

static void init_embedded(const char *options)
{
    const struct spw_config config = {.size = sizeof(config), .own_workers = 3};
    char all[256];

    snprintf(all, sizeof(all), "--no-huge %s", options);
    assert_ok(init_with(all, &config));
}

static struct spw_port_config port_config(struct spw_pool *pool)
{
    return (struct spw_port_config){.size = sizeof(struct spw_port_config),
                                    .promiscuous = true,
                                    .rx_descriptors = 64,
                                    .tx_descriptors = 64,
                                    .pool = pool};
}

static void open_port(unsigned port, struct spw_port_config config)
{
    assert_ok(spw_port_open(port, &config));
}

static void close_ports(void)
{
    for (unsigned port = 0; port < spw_port_count(); port++)
        assert_ok(spw_port_close(port));
}

/* A UDP frame whose other bytes follow from the seed. */
static void write_frame(uint8_t *frame, uint32_t len, uint64_t seed)
{
    const uint8_t ip[] = {
        8, 0, 0x45, 0, (uint8_t)((len - 14) >> 8), (uint8_t)(len - 14), [11] = 17};

    for (uint32_t i = 0; i < len; i++)
        frame[i] = (uint8_t)next_random(&seed);
    frame[0] = 2;
    memcpy(frame + 12, ip, sizeof(ip));
}

/* Its data starts at any place after the packet. */
static struct spw_packet *make_packet(struct framework *framework, uint32_t len, uint64_t seed)
{
    struct spw_packet *place = NULL;

    wait_until(get(framework, &place, 1));
    uint8_t *data = (uint8_t *)(place + 1) + seed % 100;

    write_frame(data, len, seed);
    return spw_packet_adopt(place, spw_pool_blank(framework->pool), data, len);
}

static void send_packet(unsigned port, struct spw_packet *packet)
{
    wait_until(spw_tx_burst(spw_port_txq(port, 0), &packet, 1));
}

static void assert_frame(const struct spw_packet *packet, uint32_t len, uint64_t seed)
{
    static uint8_t expected[JUMBO], found[JUMBO];

    write_frame(expected, len, seed);
    assert_int_equal(spw_packet_total_len(packet), len);
    spw_packet_read(packet, 0, found, len);
    assert_memory_equal(found, expected, len);
}

static void frames_pass_between_foreign_buffers_on_every_path(void **state)
{
    static const char *const ways[] = {CABLED, CABLED ",rx_vec_en=0,txq_mpw_en=0",
                                       CABLED ",mprq_en=1,rxq_cqe_comp_en=0",
                                       "--no-pci --vdev net_ring0,loopback=1"};
    static struct framework ours, theirs;

    for (size_t way = 0; way < sizeof(ways) / sizeof(*ways); way++) {
        init_embedded(ways[way]);
        const unsigned last = spw_port_count() - 1;

        open_framework(&ours);
        open_framework(&theirs);
        for (unsigned port = 0; port <= last; port++)
            open_port(port, port_config(ours.pool));
        assert_ok(spw_start());
        for (uint32_t first = 0; first < 5 * BURST; first += BURST) {
            for (uint32_t i = first; i < first + BURST; i++)
                send_packet(0, make_packet(i % 3 ? &ours : &theirs, 60 + 9 * i, i));
            for (uint32_t i = first; i < first + BURST; i++) {
                struct spw_packet *packet;

                wait_until(spw_rx_burst(spw_port_rxq(last, 0), &packet, 1));
                assert_frame(packet, 60 + 9 * i, i);
                assert_ptr_equal(spw_packet_data(packet), (uint8_t *)packet + DATA_OFFSET);
                assert_int_equal(spw_packet_tailroom(packet), ROOM - spw_packet_len(packet));
                put(&ours, &packet, 1); /* as the framework's apps free it */
            }
        }
        assert_refused(spw_pool_destroy(ours.pool), EBUSY, "theirs is in use by port 0");
        close_ports();
        close_framework(&ours);
        close_framework(&theirs);
        assert_ok(clean_up(state));
    }
}

static void each_queue_receives_chains_into_its_own_pool(void **state)
{
    static struct framework frameworks[2];
    struct spw_port_config config = port_config(NULL);
    uint8_t frame[JUMBO];

    (void)state;
    init_embedded(CABLED);
    open_framework(&frameworks[0]);
    open_framework(&frameworks[1]);
    config.mtu = JUMBO;
    open_port(0, config);
    config.rx_chains = true;
    config.rx_queues = 2;
    config.rx_pools = (struct spw_pool *[]){frameworks[0].pool, port_info(0).pool};
    assert_refused(spw_port_open(1, &config), EINVAL, "have buffers of different sizes");
    config.rx_pools = (struct spw_pool *[]){frameworks[0].pool, NULL};
    assert_refused(spw_port_open(1, &config), EINVAL, "rx_pools[1] is NULL");
    config.rx_pools = (struct spw_pool *[]){frameworks[0].pool, frameworks[1].pool};
    config.rx_descriptors = 256; /* which one pool could not fill for both */
    open_port(1, config);
    assert_refused(spw_pool_destroy(frameworks[1].pool), EBUSY, "in use by port 1");
    assert_ok(spw_start());
    for (uint16_t queue = 0; queue < 2; queue++) {
        const struct spw_rss rss = {.size = sizeof(rss), .table_size = 1, .table = {queue}};
        struct spw_packet *packet = spw_packet_alloc(port_info(0).pool);

        assert_ok(spw_port_set_rss(1, &rss));
        write_frame(frame, JUMBO, queue);
        memcpy(spw_packet_append(packet, JUMBO), frame, JUMBO);
        send_packet(0, packet);
        wait_until(spw_rx_burst(spw_port_rxq(1, queue), &packet, 1));
        assert_frame(packet, JUMBO, queue);
        assert_int_equal(spw_packet_len(packet), ROOM);
        for (const struct spw_packet *at = packet; at; at = spw_packet_next(at))
            assert_true(frameworks[queue].is_out[number_of(&frameworks[queue], at)]);

        struct spw_packet *clone = spw_packet_clone(packet, NULL, 20);
        struct spw_packet *copy = spw_packet_copy(packet, NULL);

        spw_packet_free(packet);
        assert_frame(clone, JUMBO, queue);
        assert_frame(copy, JUMBO, queue);
        assert_int_equal(spw_packet_headroom(copy), SPW_HEADROOM);
        send_packet(1, clone);
        spw_packet_free(copy);
        wait_until(spw_rx_burst(spw_port_rxq(0, 0), &packet, 1));
        assert_frame(packet, JUMBO, queue);
        spw_packet_free(packet);
    }
    close_ports();
    close_framework(&frameworks[0]);
    close_framework(&frameworks[1]);
}

static void forward_for_a_turn(void)
{
    struct spw_packet *packets[BURST];

    spw_turn_begin();
    const unsigned n = spw_rx_burst(spw_port_rxq(0, 0), packets, BURST);

    spw_tx_burst_or_drop(spw_port_txq(0, 0), packets, n);
    spw_turn_end(n);
}

static void every_buffer_is_back_after_rebuilds_and_a_recovery(void **state)
{
    static struct framework framework;
    struct spw_link link = {.size = sizeof(link)};

    (void)state;
    init_embedded("-a 7f:00.2");
    open_framework(&framework);
    open_port(0, port_config(framework.pool));
    assert_ok(spw_start());
    wait_until((forward_for_a_turn(), !spw_port_link(0, &link) && link.recoveries));
    const struct spw_port_stats before = port_stats(0);

    wait_until((forward_for_a_turn(), port_stats(0).tx_packets > before.tx_packets));
    wait_until((forward_for_a_turn(),
                port_stats(0).drops[SPW_DROP_TX_ERROR] && port_stats(0).drops[SPW_DROP_RX_ERROR]));
    close_ports();
    close_framework(&framework);
}

static struct {
    struct framework framework;
    pthread_mutex_t lock;
    atomic_uint workers, finished;
    atomic_bool may_end;
} senders = {.lock = PTHREAD_MUTEX_INITIALIZER};

enum { SENDERS = 4, FRAMES_EACH = 301 };

static void *send_and_stall(void *unused)
{
    for (unsigned sent = 0; sent < FRAMES_EACH;) {
        struct spw_packet *packet = make_packet(&senders.framework, 64, sent);

        pthread_mutex_lock(&senders.lock);
        spw_turn_begin();
        const unsigned taken = spw_tx_burst(spw_port_txq(0, 0), &packet, 1);

        senders.workers += taken && !sent && spw_worker_self() >= 0;
        spw_turn_end(taken);
        pthread_mutex_unlock(&senders.lock);
        sent += taken;
        if (!taken) {
            spw_packet_free(packet);
            usleep(100);
        }
    }
    senders.finished++;
    while (!senders.may_end)
        usleep(1000);
    return unused;
}

/* There are more threads than places, and the second round takes those that the first has left. */
static void threads_share_a_queue_and_then_hold_nothing_up(void **state)
{
    pthread_t threads[SENDERS];

    (void)state;
    init_embedded("-a 7f:00.0");
    open_framework(&senders.framework);
    assert_ok(spw_start());
    for (unsigned round = 1; round <= 2; round++) {
        senders.workers = senders.finished = 0;
        senders.may_end = false;
        open_port(0, port_config(NULL));
        assert_ok(spw_port_start(0));
        for (size_t i = 0; i < SENDERS; i++)
            pthread_create(&threads[i], NULL, send_and_stall, NULL);
        while (senders.finished < SENDERS)
            pool_stats(senders.framework.pool); /* leaves each of them jobs */
        assert_int_equal(senders.workers, 3);
        wait_until(senders.framework.count == BUFFERS);
        assert_ok(spw_rcu_synchronize());
        close_ports();
        const struct spw_port_stats stats = port_stats(0);

        assert_int_equal(stats.tx_packets + stats.drops[SPW_DROP_TX_LINK_DOWN],
                         round * SENDERS * FRAMES_EACH);
        if (round == 2) {
            close_framework(&senders.framework);
            assert_ok(spw_cleanup());
        }
        senders.may_end = true;
        for (size_t i = 0; i < SENDERS; i++)
            pthread_join(threads[i], NULL);
    }
}

static void reclaiming_frees_what_a_burst_left(void **state)
{
    static struct framework framework;
    struct spw_packet *packets[3];

    (void)state;
    init_embedded(CABLED);
    open_framework(&framework);
    open_port(0, port_config(NULL));
    open_port(1, port_config(NULL));
    assert_ok(spw_start());
    for (size_t i = 0; i < 3; i++)
        packets[i] = make_packet(&framework, 64, i);
    /* Only this thread can free them, for as long as it is registered and makes no turn. */
    assert_true(spw_worker_register() >= 0);
    unsigned left = spw_tx_burst(spw_port_txq(0, 0), packets, 3);

    assert_int_equal(framework.count, BUFFERS - 3);
    wait_until(!(left -= spw_tx_reclaim(spw_port_txq(0, 0))));
    assert_int_equal(framework.count, BUFFERS);
    assert_ok(spw_worker_leave());
    close_ports();
    close_framework(&framework);
}

static void a_class_tells_what_the_accessors_do(void **state)
{
    (void)state;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        const struct spw_packet packet = {.rx_checksums_ = (uint8_t)bits,
                                          .rx_type_ = (uint8_t)(bits >> 8),
                                          .vlan_ = (uint16_t)(bits * 31),
                                          .rx_flags_ = SPW_RX_CHECKED_};
        struct spw_packet example;

        assert_in_range(spw_packet_rx_class(&packet), 0, SPW_RX_CLASSES - 1);
        spw_rx_class_example(spw_packet_rx_class(&packet), &example);
        assert_true(spw_packet_l3(&example) == spw_packet_l3(&packet) &&
                    spw_packet_l4(&example) == spw_packet_l4(&packet) &&
                    spw_packet_l3_checksum(&example) == spw_packet_l3_checksum(&packet) &&
                    spw_packet_l4_checksum(&example) == spw_packet_l4_checksum(&packet) &&
                    (spw_packet_vlan(&example) < 0) == (spw_packet_vlan(&packet) < 0));
    }
}

/* The library appends to packets that it allocates, so those must know their size all the same. */
static void only_received_packets_may_skip_their_tailroom(void **state)
{
    static struct framework framework;
    struct spw_packet *packet;

    (void)state;
    init_embedded(CABLED);
    open_framework(&framework);
    struct spw_foreign_config config = config_of(&framework);

    config.skip_rx_tailroom = true;
    assert_ok(spw_pool_destroy(framework.pool));
    assert_ok(spw_pool_create_foreign(&framework.pool, &config));
    open_port(0, port_config(framework.pool));
    open_port(1, port_config(framework.pool));
    assert_ok(spw_start());
    assert_non_null(packet = spw_packet_alloc(framework.pool));
    assert_int_equal(spw_packet_tailroom(packet), ROOM);
    write_frame(spw_packet_append(packet, 100), 100, 1);
    send_packet(0, packet);
    wait_until(spw_rx_burst(spw_port_rxq(1, 0), &packet, 1));
    spw_packet_adopt(packet, spw_pool_blank(framework.pool), spw_packet_data(packet),
                     spw_packet_len(packet));
    assert_frame(packet, 100, 1);
    assert_int_equal(spw_packet_tailroom(packet), ROOM - 100);
    spw_packet_free(packet);
    close_ports();
    close_framework(&framework);
}

static void a_bad_config_is_refused(void **state)
{
    static struct framework framework;
    struct spw_pool *pool;

    (void)state;
    init_embedded("--no-pci");
    open_framework(&framework);
    struct spw_foreign_config config = config_of(&framework);

    config.data_room = 65535;
    assert_refused(spw_pool_create_foreign(&pool, &config), EINVAL, "at most 65535 together");
    config.data_room = 100;
    assert_refused(spw_pool_create_foreign(&pool, &config), EINVAL, "at least 256");
    config.memory_size = 0;
    assert_refused(spw_pool_create_foreign(&pool, &config), EINVAL, "cannot be empty");
    config.put = NULL;
    assert_refused(spw_pool_create_foreign(&pool, &config), EINVAL, "give it both");
    close_framework(&framework);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_pass_between_foreign_buffers_on_every_path),
        cmocka_unit_test_teardown(each_queue_receives_chains_into_its_own_pool, clean_up),
        cmocka_unit_test_teardown(every_buffer_is_back_after_rebuilds_and_a_recovery, clean_up),
        cmocka_unit_test(threads_share_a_queue_and_then_hold_nothing_up),
        cmocka_unit_test_teardown(reclaiming_frees_what_a_burst_left, clean_up),
        cmocka_unit_test(a_class_tells_what_the_accessors_do),
        cmocka_unit_test_teardown(only_received_packets_may_skip_their_tailroom, clean_up),
        cmocka_unit_test_teardown(a_bad_config_is_refused, clean_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
