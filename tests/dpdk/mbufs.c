/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A DPDK program that sends every kind of mbuf from port 0 to port 1, which a cable joins. DPDK's
 * own functions give the expected checksums and hashes. test_mbufs.py runs it.
 */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_thash.h>

#include <cmocka.h>

#define assert_ok(call) assert_int_equal(call, 0)
#define wait_until(condition)                             \
    for (time_t limit = time(NULL) + 20; !(condition);) { \
        if (time(NULL) > limit)                           \
            fail_msg("never happened: %s", #condition);   \
        usleep(100);                                      \
    }

enum { MBUFS = 4095, MTU = 9000, LONGEST = 20000, EXTERNAL = 1 << 21, TAG = 0x123 };
enum { ETH = 14, IP = 20, UDP = 8, TCP = 20, VXLAN = ETH + IP + UDP + 8 };

static struct rte_mempool *usual, *with_private;
static uint8_t key[40];

static struct rte_mempool *make_pool(const char *name, unsigned count, uint16_t private)
{
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create(name, count, 32, private, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

    assert_non_null(pool);
    return pool;
}

static bool is_up(uint16_t port)
{
    struct rte_eth_link link;

    return !rte_eth_link_get_nowait(port, &link) && link.link_status;
}

/* It has a receive queue for each mempool. */
static void start_port(uint16_t port, struct rte_mempool *const *pools, uint16_t queues)
{
    struct rte_eth_dev_info info;
    struct rte_eth_conf config = {
        .rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS, .mtu = MTU},
        .rx_adv_conf.rss_conf = {.rss_key = key,
                                 .rss_key_len = sizeof(key),
                                 .rss_hf = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP}};

    assert_ok(rte_eth_dev_info_get(port, &info));
    config.rxmode.offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_RSS_HASH |
                             RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_SCATTER;
    config.txmode.offloads = info.tx_offload_capa & ~RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
    assert_ok(rte_eth_dev_configure(port, queues, 2, &config));
    for (uint16_t queue = 0; queue < queues; queue++)
        assert_ok(rte_eth_rx_queue_setup(port, queue, 2048, 0, NULL, pools[queue]));
    for (uint16_t queue = 0; queue < 2; queue++)
        assert_ok(rte_eth_tx_queue_setup(port, queue, 64, 0, NULL));
    assert_ok(rte_eth_promiscuous_enable(port));
    assert_ok(rte_eth_dev_start(port));
}

static int start(void **state)
{
    (void)state;
    start_port(0, &usual, 1);
    start_port(1, &with_private, 1);
    wait_until(is_up(0) && is_up(1));
    return 0;
}

/* Every mbuf must be back, and as DPDK expects a free one to be. */
static void check_free(struct rte_mempool *pool, void *unused, void *object, unsigned index)
{
    const struct rte_mbuf *mbuf = object;

    (void)pool, (void)unused, (void)index;
    assert_true(!mbuf->next && mbuf->nb_segs == 1 && rte_mbuf_refcnt_read(mbuf) == 1 &&
                RTE_MBUF_DIRECT(mbuf));
}

static void assert_whole(struct rte_mempool *pool)
{
    assert_int_equal(rte_mempool_avail_count(pool), pool->size);
    rte_mempool_obj_iter(pool, check_free, NULL);
}

static int stop(void **state)
{
    (void)state;
    assert_ok(rte_eth_dev_stop(0));
    assert_ok(rte_eth_dev_stop(1));
    assert_whole(usual);
    assert_whole(with_private);
    return 0;
}

/* Frames. */

struct frame {
    uint8_t bytes[LONGEST];
    uint32_t len;
};

static struct rte_ipv4_hdr *ip_of(uint8_t *frame)
{
    return (struct rte_ipv4_hdr *)(frame + ETH);
}

static void set_checksums(uint8_t *frame)
{
    struct rte_ipv4_hdr *ip = ip_of(frame);
    uint8_t *sum = frame + ETH + IP + (ip->next_proto_id == IPPROTO_TCP ? 16 : 6);

    ip->hdr_checksum = 0;
    ip->hdr_checksum = rte_ipv4_cksum(ip);
    memset(sum, 0, 2);
    memcpy(sum, &(uint16_t){rte_ipv4_udptcp_cksum(ip, ip + 1)}, 2);
}

static void write_headers(uint8_t *frame, uint32_t len, uint8_t protocol)
{
    struct rte_ipv4_hdr *ip = ip_of(frame);

    frame[0] = 2;
    memcpy(frame + 12, (uint8_t[]){8, 0, 0x45, 0}, 4);
    ip->total_length = htons((uint16_t)(len - ETH));
    ip->fragment_offset = 0;
    ip->next_proto_id = protocol;
    if (protocol == IPPROTO_UDP)
        ((struct rte_udp_hdr *)(ip + 1))->dgram_len = htons((uint16_t)(len - ETH - IP));
    else
        memcpy(frame + ETH + IP + 12, (uint8_t[]){0x50, RTE_TCP_ACK_FLAG}, 2);
    set_checksums(frame);
}

static void make_frame(struct frame *frame, uint32_t len, uint8_t protocol, unsigned seed)
{
    frame->len = len;
    for (uint32_t i = 0; i < len; i++)
        frame->bytes[i] = (uint8_t)rand_r(&seed);
    write_headers(frame->bytes, len, protocol);
}

static struct rte_mbuf *to_mbuf(const struct frame *frame, struct rte_mempool *pool, uint32_t piece)
{
    struct rte_mbuf *first = NULL;

    for (uint32_t done = 0; done < frame->len; done += piece) {
        const uint16_t len = (uint16_t)RTE_MIN(piece, frame->len - done);
        struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);

        memcpy(rte_pktmbuf_append(segment, len), frame->bytes + done, len);
        if (first)
            assert_ok(rte_pktmbuf_chain(first, segment));
        else
            first = segment;
    }
    return first;
}

static _Thread_local bool is_sending;

static void send_on(uint16_t queue, struct rte_mbuf *mbuf)
{
    is_sending = true;
    wait_until(rte_eth_tx_burst(0, queue, &mbuf, 1));
    is_sending = false;
}

static struct rte_mbuf *receive(void)
{
    struct rte_mbuf *mbuf;

    wait_until(rte_eth_rx_burst(1, 0, &mbuf, 1));
    rte_mbuf_sanity_check(mbuf, 1);
    return mbuf;
}

static void check_and_free(struct rte_mbuf *mbuf, const struct frame *frame)
{
    static uint8_t copy[LONGEST];

    assert_int_equal(mbuf->pkt_len, frame->len);
    assert_memory_equal(rte_pktmbuf_read(mbuf, 0, frame->len, copy), frame->bytes, frame->len);
    rte_pktmbuf_free(mbuf);
}

static struct frame frame, sent;

/* Sends an mbuf, which may be lost. Gives what has come with the length of `frame`, or NULL. */
static struct rte_mbuf *try_frame(struct rte_mbuf *mbuf)
{
    if (!rte_eth_tx_burst(0, 0, &mbuf, 1))
        rte_pktmbuf_free(mbuf);
    while (rte_eth_rx_burst(1, 0, &mbuf, 1)) {
        if (mbuf->pkt_len == frame.len)
            return mbuf;
        rte_pktmbuf_free(mbuf);
    }
    return NULL;
}

/* The tests. */

static void a_received_mbuf_describes_its_frame(void **state)
{
    const uint64_t good = RTE_MBUF_F_RX_RSS_HASH | RTE_MBUF_F_RX_IP_CKSUM_GOOD;

    (void)state;
    for (unsigned i = 0; i < 16; i++) {
        const bool is_tcp = i & 1, is_tagged = i & 2, is_wrong = i & 4, is_jumbo = i & 8;
        uint32_t tuple[3];

        make_frame(&frame, is_jumbo ? MTU + ETH : 100, is_tcp ? IPPROTO_TCP : IPPROTO_UDP, i);
        frame.bytes[frame.len - 1] ^= is_wrong;
        struct rte_mbuf *mbuf = to_mbuf(&frame, usual, 2000);

        mbuf->ol_flags = is_tagged ? RTE_MBUF_F_TX_VLAN : 0;
        mbuf->vlan_tci = TAG;
        send_on(0, mbuf);
        mbuf = receive();
        memcpy(tuple, &ip_of(frame.bytes)->src_addr, sizeof(tuple));
        for (size_t word = 0; word < 3; word++)
            tuple[word] = ntohl(tuple[word]);
        assert_int_equal(mbuf->hash.rss, rte_softrss(tuple, 3, key));
        assert_int_equal(mbuf->packet_type, RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV4_EXT_UNKNOWN |
                                                (is_tcp ? RTE_PTYPE_L4_TCP : RTE_PTYPE_L4_UDP));
        assert_int_equal(mbuf->ol_flags,
                         good | (is_wrong ? 0 : RTE_MBUF_F_RX_L4_CKSUM_GOOD) |
                             (is_tagged ? RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED : 0));
        assert_int_equal(mbuf->vlan_tci, is_tagged ? TAG : 0);
        assert_true(mbuf->port == 1 && mbuf->pool == with_private);
        assert_int_equal(mbuf->data_off, RTE_PKTMBUF_HEADROOM);
        assert_int_equal(mbuf->nb_segs, is_jumbo ? 5 : 1);
        check_and_free(mbuf, &frame);
    }
}

/* Every third is of one of the unusual kinds, and runs of the usual kind lie between. */
static struct rte_mbuf *make_any(unsigned i, struct rte_mbuf **kept)
{
    make_frame(&frame, 60 + i, IPPROTO_UDP, i);
    const unsigned kind = i % 64 < 32 && i % 3 == 0 ? i / 3 % 6 : 6;
    struct rte_mbuf *mbuf = to_mbuf(&frame, kind == 0 ? with_private : usual, kind < 3 ? 50 : 2000);

    if (kind == 1 || kind == 3) {
        rte_pktmbuf_refcnt_update(*kept = mbuf, 1);
    } else if (kind == 2 || kind == 4) {
        mbuf = rte_pktmbuf_clone(*kept = mbuf, usual);
    } else if (kind == 5) {
        mbuf->data_off = (uint16_t)(i % 80);
        memcpy(rte_pktmbuf_mtod(mbuf, void *), frame.bytes, frame.len);
    }
    return mbuf;
}

/* The queue is far shorter than the burst, so most are first left to the app, many times. */
static void mbufs_of_every_kind_arrive_in_order(void **state)
{
    enum { COUNT = 250 };
    struct rte_mbuf *mbufs[COUNT], *kept[COUNT] = {0};
    uint16_t done = 0;

    (void)state;
    for (unsigned i = 0; i < COUNT; i++)
        mbufs[i] = make_any(i, &kept[i]);
    wait_until((done += rte_eth_tx_burst(0, 0, mbufs + done, COUNT - done)) == COUNT);
    done = 0;
    wait_until((done += rte_eth_rx_burst(1, 0, mbufs + done, COUNT - done)) == COUNT);
    for (unsigned i = 0; i < COUNT; i++) {
        make_frame(&frame, 60 + i, IPPROTO_UDP, i);
        check_and_free(mbufs[i], &frame);
        if (!kept[i])
            continue;
        wait_until(rte_eth_tx_done_cleanup(0, 0, 0) >= 0 && rte_mbuf_refcnt_read(kept[i]) == 1);
        check_and_free(kept[i], &frame);
    }
}

static void a_shared_mbuf_goes_on_two_queues_and_keeps_its_headroom(void **state)
{
    uint8_t headroom[RTE_PKTMBUF_HEADROOM];

    (void)state;
    make_frame(&frame, 200, IPPROTO_UDP, 1);
    struct rte_mbuf *mbuf = to_mbuf(&frame, usual, 2000);

    memcpy(mbuf->buf_addr, memset(headroom, 7, sizeof(headroom)), sizeof(headroom));
    rte_mbuf_refcnt_update(mbuf, 2);
    send_on(0, mbuf);
    send_on(1, mbuf);
    check_and_free(receive(), &frame);
    check_and_free(receive(), &frame);
    assert_memory_equal(mbuf->buf_addr, headroom, sizeof(headroom));
    rte_pktmbuf_free(mbuf);
}

enum fate { STILL_HELD, SENT_IN_PLACE, COPIED };

static void note_release(void *buffer, void *fate)
{
    (void)buffer;
    *(_Atomic enum fate *)fate = is_sending ? COPIED : SENT_IN_PLACE;
}

/* Nobody asks for it back: the driver must notice that this thread no longer sends. */
static enum fate send_external(uint8_t *memory, unsigned seed)
{
    static _Atomic enum fate fate;
    static struct rte_mbuf_ext_shared_info info = {.free_cb = note_release, .fcb_opaque = &fate};
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(usual);

    fate = STILL_HELD;
    make_frame(&frame, 3000, IPPROTO_UDP, seed);
    rte_mbuf_ext_refcnt_set(&info, 1);
    rte_pktmbuf_attach_extbuf(mbuf, memory, RTE_BAD_IOVA, 4096, &info);
    memcpy(rte_pktmbuf_append(mbuf, (uint16_t)frame.len), frame.bytes, frame.len);
    send_on(0, mbuf);
    check_and_free(receive(), &frame);
    wait_until((seed && rte_eth_tx_done_cleanup(0, 0, 0) < 0) || fate != STILL_HELD);
    return fate;
}

/* Each round's memory is new, though it has the last one's address. */
static void external_buffers_are_sent_from_memory_that_comes_and_goes(void **state)
{
    struct rte_eth_dev_info info;
    uint8_t *own = NULL;

    (void)state;
    assert_ok(rte_eth_dev_info_get(0, &info));
    for (unsigned round = 0; round < 2; round++) {
        uint8_t *heap = rte_malloc(NULL, 4 * EXTERNAL, 0);

        assert_int_equal(send_external(heap + 2 * EXTERNAL, round), SENT_IN_PLACE);
        rte_free(heap);

        own = mmap(own, EXTERNAL, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | (own ? MAP_FIXED : 0), -1, 0);
        assert_int_equal(send_external(own, 10 + round), COPIED);
        assert_ok(rte_extmem_register(own, EXTERNAL, NULL, 0, 4096));
        assert_ok(rte_dev_dma_map(info.device, own, (uintptr_t)own, EXTERNAL));
        assert_int_equal(send_external(own, 20 + round), SENT_IN_PLACE);
        assert_ok(rte_dev_dma_unmap(info.device, own, (uintptr_t)own, EXTERNAL));
        assert_ok(rte_extmem_unregister(own, EXTERNAL));
    }
    munmap(own, EXTERNAL);
}

/* More than the driver could know at once, with each at the last one's address. */
static void mempools_come_and_go(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 100; i++) {
        struct rte_mempool *pool = make_pool("passing", 63, (uint16_t)(i % 3 * 40));

        make_frame(&frame, 100, IPPROTO_UDP, i);
        send_on(0, to_mbuf(&frame, pool, 2000));
        check_and_free(receive(), &frame);
        wait_until(rte_eth_tx_done_cleanup(0, 0, 0) >= 0 && rte_mempool_full(pool));
        rte_mempool_free(pool);
    }
}

/* Another thread could free them later, so they must be done with when the burst returns. */
static void mbufs_that_only_one_thread_may_free_are_copied(void **state)
{
    struct rte_mempool *pool = rte_pktmbuf_pool_create_by_ops(
        "lonely", 63, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY, "ring_sp_sc");

    (void)state;
    make_frame(&frame, 5000, IPPROTO_UDP, 1);
    for (int is_cloned = 0; is_cloned <= 1; is_cloned++) {
        struct rte_mbuf *mbuf = to_mbuf(&frame, pool, 1500);
        struct rte_mbuf *clone = is_cloned ? rte_pktmbuf_clone(mbuf, usual) : NULL;

        rte_pktmbuf_free(clone ? mbuf : NULL);
        send_on(0, clone ? clone : mbuf);
        assert_whole(pool);
        check_and_free(receive(), &frame);
    }
    rte_mempool_free(pool);
}

static void mbufs_with_pinned_buffers_are_sent(void **state)
{
    enum { COUNT = 63, ROOM = 2048 };
    const struct rte_pktmbuf_extmem memory = {rte_malloc(NULL, COUNT * ROOM, 0), RTE_BAD_IOVA,
                                              COUNT * ROOM, ROOM};
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create_extbuf("pinned", COUNT, 0, 0, ROOM, SOCKET_ID_ANY, &memory, 1);

    (void)state;
    make_frame(&frame, 3000, IPPROTO_UDP, 1);
    send_on(0, to_mbuf(&frame, pool, 1000));
    check_and_free(receive(), &frame);
    wait_until(rte_eth_tx_done_cleanup(0, 0, 0) >= 0 && rte_mempool_full(pool));
    rte_mempool_free(pool);
    rte_free(memory.buf_ptr);
}

static struct rte_eth_stats stats_of(uint16_t port)
{
    struct rte_eth_stats stats;

    assert_ok(rte_eth_stats_get(port, &stats));
    return stats;
}

/* To a card, a pointer with a length of 0 means 2 GiB. */
static void empty_segments_are_skipped_and_what_cannot_go_is_counted(void **state)
{
    const uint64_t errors = stats_of(0).oerrors;

    (void)state;
    make_frame(&frame, 1000, IPPROTO_UDP, 1);
    send_on(0, rte_pktmbuf_alloc(usual));
    send_on(0, to_mbuf(&frame, usual, 10));
    for (int is_cloned = 0; is_cloned <= 1; is_cloned++) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(usual);

        assert_ok(rte_pktmbuf_chain(mbuf, to_mbuf(&frame, usual, 400)));
        assert_ok(rte_pktmbuf_chain(mbuf, rte_pktmbuf_alloc(with_private)));
        send_on(0, is_cloned ? rte_pktmbuf_clone(mbuf, usual) : mbuf);
        rte_pktmbuf_free(is_cloned ? mbuf : NULL);
        check_and_free(receive(), &frame);
    }
    assert_int_equal(stats_of(0).oerrors, errors + 2);
}

/* The app keeps all that it receives, until the port has no buffer left. */
static void a_port_outlives_an_empty_mempool(void **state)
{
    static struct rte_mbuf *held[MBUFS];
    unsigned count = 0;

    (void)state;
    assert_int_equal(stats_of(1).rx_nombuf, 0);
    while ((held[count] = rte_pktmbuf_alloc(with_private)))
        count++;
    make_frame(&frame, 100, IPPROTO_UDP, 1);
    for (const uint64_t missed = stats_of(1).imissed; stats_of(1).imissed == missed;) {
        for (unsigned i = 0; i < 128; i++)
            send_on(0, to_mbuf(&frame, usual, 2000));
        count += rte_eth_rx_burst(1, 0, held + count, (uint16_t)(MBUFS - count));
    }
    assert_true(stats_of(1).rx_nombuf > 0);
    rte_pktmbuf_free_bulk(held, count);
    assert_ok(rte_eth_stats_reset(1));
    assert_int_equal(stats_of(1).rx_nombuf, 0);

    struct rte_mbuf *mbuf;

    make_frame(&frame, MTU, IPPROTO_UDP, 2);
    wait_until((mbuf = try_frame(to_mbuf(&frame, usual, 2000))));
    check_and_free(mbuf, &frame);
    stop(state);
}

static struct rte_mbuf *with_offloads(uint64_t flags, uint8_t l2_len, uint32_t piece)
{
    struct rte_mbuf *mbuf = to_mbuf(&sent, usual, piece);

    mbuf->ol_flags = flags | RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
    mbuf->tx_offload = rte_mbuf_tx_offload(l2_len, IP, TCP, 1000, IP, ETH, 0);
    return mbuf;
}

static void spoil_checksums(uint8_t *bytes)
{
    ip_of(bytes)->hdr_checksum = 0;
    bytes[ETH + IP + 16] ^= 0x55;
}

static void checksums_and_segments_are_made(void **state)
{
    (void)state;
    for (uint32_t outer = 0; outer <= VXLAN; outer += VXLAN) {
        const uint64_t tunnel = outer ? RTE_MBUF_F_TX_TUNNEL_VXLAN | RTE_MBUF_F_TX_OUTER_IPV4 |
                                            RTE_MBUF_F_TX_OUTER_IP_CKSUM
                                      : 0;
        const uint32_t headers = outer + ETH + IP + TCP;
        const uint8_t l2_len = outer ? VXLAN - IP : ETH;

        for (uint32_t count = 1; count <= 15; count += 14) {
            make_frame(&frame, headers + 1000 * count, IPPROTO_UDP, count);
            write_headers(frame.bytes + outer, frame.len - outer, IPPROTO_TCP);
            if (outer)
                memcpy(frame.bytes + ETH + IP + 2,
                       (uint8_t[]){0x12, 0xb5, (uint8_t)((frame.len - ETH - IP) >> 8),
                                   (uint8_t)(frame.len - ETH - IP), 0, 0, 8, 0, 0, 0},
                       10);
            sent = frame;
            ip_of(sent.bytes)->hdr_checksum = 0;
            spoil_checksums(sent.bytes + outer);
            send_on(0, with_offloads(
                           tunnel | (count > 1 ? RTE_MBUF_F_TX_TCP_SEG : RTE_MBUF_F_TX_TCP_CKSUM),
                           l2_len, 2000));
            if (count == 1)
                check_and_free(receive(), &frame);
            for (uint32_t i = 0; count > 1 && i < count; i++) {
                struct rte_mbuf *mbuf = receive();
                uint8_t *bytes = rte_pktmbuf_mtod(mbuf, uint8_t *);

                assert_int_equal(mbuf->pkt_len, headers + 1000);
                assert_memory_equal(bytes + headers, frame.bytes + headers + 1000 * i, 1000);
                assert_int_equal(rte_raw_cksum(ip_of(bytes), IP), 0xffff);
                assert_int_equal(rte_raw_cksum(ip_of(bytes + outer), IP), 0xffff);
                assert_ok(
                    rte_ipv4_udptcp_cksum_verify(ip_of(bytes + outer), bytes + headers - TCP));
                rte_pktmbuf_free(mbuf);
            }
        }
    }
}

enum { THREADS = 3, FRAMES_EACH = 50 };
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t may_end;

static void *send_in_turn(void *unused)
{
    for (unsigned done = 0; done < FRAMES_EACH; usleep(10)) {
        struct rte_mbuf *mbuf = to_mbuf(&frame, usual, 2000);

        pthread_mutex_lock(&queue_lock);
        const uint16_t taken = rte_eth_tx_burst(0, 0, &mbuf, 1);

        pthread_mutex_unlock(&queue_lock);
        rte_pktmbuf_free(taken ? NULL : mbuf);
        done += taken;
    }
    pthread_barrier_wait(&may_end);
    return unused;
}

/* They are no lcores, and the ports stop while they are blocked. */
static void threads_take_turns_on_a_queue(void **state)
{
    pthread_t threads[THREADS];

    make_frame(&frame, 100, IPPROTO_UDP, 0);
    pthread_barrier_init(&may_end, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, send_in_turn, NULL);
    for (unsigned i = 0; i < THREADS * FRAMES_EACH; i++)
        check_and_free(receive(), &frame);
    stop(state);
    pthread_barrier_wait(&may_end);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void each_queue_receives_into_its_own_mempool(void **state)
{
    struct rte_mempool *pools[] = {usual, make_pool("second", MBUFS, 0)};
    unsigned seen[2] = {0};

    start_port(0, &with_private, 1);
    start_port(1, pools, 2);
    wait_until(is_up(0) && is_up(1));
    for (unsigned i = 0; i < 32; i++) {
        struct rte_mbuf *mbuf;
        uint16_t queue = 0;

        make_frame(&frame, 100, IPPROTO_UDP, i);
        send_on(0, to_mbuf(&frame, usual, 2000));
        wait_until(rte_eth_rx_burst(1, queue ^= 1, &mbuf, 1));
        assert_ptr_equal(mbuf->pool, pools[queue]);
        seen[queue]++;
        check_and_free(mbuf, &frame);
    }
    assert_true(seen[0] && seen[1]);
    stop(state);
    assert_whole(pools[1]);
}

/* A card that comes up is given all known memory, which must not include any that has gone. */
static void memory_that_was_unmapped_while_in_a_queue_is_forgotten(void **state)
{
    static _Atomic enum fate fate;
    static struct rte_mbuf_ext_shared_info info = {.free_cb = note_release, .fcb_opaque = &fate};
    uint8_t *own = mmap(NULL, EXTERNAL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(usual);
    struct rte_eth_dev_info port;

    assert_ok(rte_eth_dev_info_get(0, &port));
    assert_ok(rte_extmem_register(own, EXTERNAL, NULL, 0, 4096));
    assert_ok(rte_dev_dma_map(port.device, own, (uintptr_t)own, EXTERNAL));
    rte_mbuf_ext_refcnt_set(&info, 1);
    rte_pktmbuf_attach_extbuf(mbuf, own, RTE_BAD_IOVA, 4096, &info);
    rte_pktmbuf_append(mbuf, 100);
    send_on(0, mbuf);
    assert_ok(rte_dev_dma_unmap(port.device, own, (uintptr_t)own, EXTERNAL));
    stop(state);
    assert_int_equal(fate, SENT_IN_PLACE);
    assert_ok(rte_extmem_unregister(own, EXTERNAL));
    munmap(own, EXTERNAL);
    start(state);
    stop(state);
}

static void a_start_with_too_few_mbufs_keeps_none(void **state)
{
    struct rte_mempool *pool = make_pool("small", 255, 0);

    (void)state;
    assert_ok(rte_eth_rx_queue_setup(0, 0, 2048, 0, NULL, pool));
    assert_int_not_equal(rte_eth_dev_start(0), 0);
    assert_whole(pool);
    assert_ok(rte_eth_rx_queue_setup(0, 0, 2048, 0, NULL, usual));
    rte_mempool_free(pool);
}

/* No card could be given the addresses between its pieces. */
static void a_mempool_in_pieces_is_refused_for_receiving(void **state)
{
    const size_t piece = 1 << 20;
    char *own = mmap(NULL, 3 * piece, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rte_mempool *pool =
        rte_mempool_create_empty("pieces", 800, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE,
                                 0, sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY, 0);

    (void)state;
    assert_ok(mprotect(own + piece, piece, PROT_NONE));
    rte_pktmbuf_pool_init(pool, NULL);
    for (char *at = own; at < own + 3 * piece; at += 2 * piece) {
        assert_ok(rte_extmem_register(at, piece, NULL, 0, 4096));
        assert_true(rte_mempool_populate_iova(pool, at, RTE_BAD_IOVA, piece, NULL, NULL) > 0);
    }
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    assert_int_equal(rte_eth_rx_queue_setup(0, 0, 256, 0, NULL, pool), -EINVAL);
    assert_ok(rte_eth_rx_queue_setup(0, 0, 2048, 0, NULL, usual));
    rte_mempool_free(pool);
    assert_ok(rte_extmem_unregister(own, piece) || rte_extmem_unregister(own + 2 * piece, piece));
    munmap(own, 3 * piece);
}

static atomic_uint recoveries;

static int note_recovery(uint16_t port, enum rte_eth_event_type event, void *unused, void *more)
{
    (void)port, (void)event, (void)unused, (void)more;
    recoveries++;
    return 0;
}

/* Sends the next kind of mbuf, and returns whether some frame came. */
static bool try_any(void)
{
    static unsigned turn;
    struct rte_mbuf *kept = NULL, *mbuf = make_any(turn++ % 7 * 3, &kept);
    bool has_come = false;

    rte_pktmbuf_free(kept);
    if (!rte_eth_tx_burst(0, 0, &mbuf, 1))
        rte_pktmbuf_free(mbuf);
    for (; rte_eth_rx_burst(1, 0, &mbuf, 1); has_come = true) {
        make_frame(&frame, mbuf->pkt_len, IPPROTO_UDP, mbuf->pkt_len - 60);
        check_and_free(mbuf, &frame);
    }
    return has_come;
}

/* Each card fails once, with mbufs in its queues. Memory that it knew before must work after. */
static void every_mbuf_comes_back_from_a_card_that_fails(void **state)
{
    unsigned arrivals = 0;

    assert_ok(rte_eth_dev_callback_register(RTE_ETH_ALL, RTE_ETH_EVENT_RECOVERY_SUCCESS,
                                            note_recovery, NULL));
    start_port(0, &usual, 1);
    start_port(1, &with_private, 1);
    wait_until((try_any(), recoveries == 2));
    wait_until((arrivals += try_any()) == 50);
    stop(state);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_received_mbuf_describes_its_frame, start),
        cmocka_unit_test(mbufs_of_every_kind_arrive_in_order),
        cmocka_unit_test(a_shared_mbuf_goes_on_two_queues_and_keeps_its_headroom),
        cmocka_unit_test(external_buffers_are_sent_from_memory_that_comes_and_goes),
        cmocka_unit_test(mempools_come_and_go),
        cmocka_unit_test(mbufs_that_only_one_thread_may_free_are_copied),
        cmocka_unit_test(mbufs_with_pinned_buffers_are_sent),
        cmocka_unit_test(empty_segments_are_skipped_and_what_cannot_go_is_counted),
        cmocka_unit_test(checksums_and_segments_are_made),
        cmocka_unit_test(threads_take_turns_on_a_queue),
        cmocka_unit_test_setup(a_port_outlives_an_empty_mempool, start),
        cmocka_unit_test_setup(memory_that_was_unmapped_while_in_a_queue_is_forgotten, start),
        cmocka_unit_test(a_start_with_too_few_mbufs_keeps_none),
        cmocka_unit_test(a_mempool_in_pieces_is_refused_for_receiving),
        cmocka_unit_test(each_queue_receives_into_its_own_mempool),
    };
    const struct CMUnitTest with_faults[] = {
        cmocka_unit_test(every_mbuf_comes_back_from_a_card_that_fails),
    };

    if (rte_eal_init(argc, argv) < 0)
        return 1;
    for (size_t i = 0; i < sizeof(key); i++)
        key[i] = (uint8_t)(i * 109 + 45);
    usual = make_pool("usual", MBUFS, 0);
    with_private = make_pool("with_private", MBUFS, 24);
    const int failed = getenv("WITH_FAULTS") ? cmocka_run_group_tests(with_faults, NULL, NULL)
                                             : cmocka_run_group_tests(tests, NULL, NULL);

    return failed || rte_eth_dev_close(0) || rte_eth_dev_close(1) || rte_eal_cleanup();
}
