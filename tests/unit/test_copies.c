/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies, clones and the app's room in a packet. tests/ports sends clones on every kind of port. */
#include <pthread.h>

#include "support.h"

enum { MAX_LEN = 4000, SMALL_ROOM = 200 };

static struct spw_pool *large, *small;
static uint8_t pattern[MAX_LEN];
static struct spw_region *region;
static atomic_int attached;

static int set_up(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (uint8_t)next_random(&seed);
    assert_ok(init_with("--no-threads --vdev net_ring0", NULL));
    assert_ok(spw_region_register(&region, pattern, sizeof(pattern)));
    large = make_pool(512, 0);
    small = make_pool(512, SMALL_ROOM);
    return 0;
}

static int tear_down(void **state)
{
    assert_int_equal(attached, 0);
    assert_ok(spw_region_unregister(region));
    assert_ok(spw_pool_destroy(large));
    assert_ok(spw_pool_destroy(small));
    return clean_up(state);
}

static struct spw_packet *filled(struct spw_pool *pool, uint32_t from, uint32_t len)
{
    struct spw_packet *packet = spw_packet_alloc(pool);

    memcpy(spw_packet_append(packet, len), pattern + from, len);
    return packet;
}

static void release(void *unused)
{
    (void)unused;
    attached--;
}

static struct spw_packet *external(uint32_t from, uint32_t len)
{
    struct spw_packet *packet = spw_packet_alloc(small);

    assert_ok(spw_packet_attach(packet, region, pattern + from, len, release, NULL));
    attached++;
    return packet;
}

static void assert_holds(const struct spw_packet *packet, const void *bytes, uint32_t len)
{
    uint8_t found[MAX_LEN];

    assert_int_equal(spw_packet_total_len(packet), len);
    assert_int_equal(spw_packet_read(packet, 0, found, len), len);
    assert_memory_equal(found, bytes, len);
}

static void a_copy_has_the_metadata_and_its_own_bytes(void **state)
{
    struct spw_packet *packet;

    (void)state;
    assert_ok(spw_port_open(0, NULL));
    assert_ok(spw_start());
    assert_ok(spw_test_put(0, pattern, 450));
    assert_int_equal(spw_rx_burst(spw_port_rxq(0, 0), &packet, 1), 1);
    packet->hash_ = 7;
    packet->mark_ = 8;
    packet->timestamp_ = 9;
    packet->rx_flags_ |= SPW_RX_TIMED_;
    *spw_packet_user(packet) = 10;
    spw_packet_offload_vlan(packet, 11);
    spw_packet_offload_tso(packet, 12);
    struct spw_packet *copies[] = {spw_packet_copy(packet, NULL), spw_packet_copy(packet, small),
                                   spw_packet_clone(packet, large, 450)};

    for (size_t i = 0; i < 3; i++) {
        struct spw_packet *copy = copies[i];

        assert_holds(copy, pattern, 450);
        assert_int_equal(spw_packet_len(copy), i == 1 ? SMALL_ROOM : 450);
        assert_int_equal(spw_packet_headroom(copy), SPW_HEADROOM);
        assert_int_equal(spw_packet_port(copy), 0);
        assert_int_equal(spw_packet_hash(copy), 7);
        assert_int_equal(spw_packet_mark(copy), 8);
        assert_int_equal(spw_packet_timestamp(copy), 9);
        assert_int_equal(*spw_packet_user(copy), 10);
        assert_int_equal(copy->flags_ & ~SPW_CHAINED_, packet->flags_ & ~SPW_SHARED_);
        assert_int_equal(copy->tx_vlan_, 11);
        assert_int_equal(copy->mss_, 12);
        spw_packet_data(copy)[0]++;
    }
    assert_holds(packet, pattern, 450);
    assert_int_equal(pool_stats(port_info(0).pool).in_app, 2);
    assert_int_equal(pool_stats(small).in_app, 3);
    spw_packet_free_bulk(copies, 3);
    spw_packet_free(packet);
}

static void clones_share_the_payload_until_the_last_is_freed(void **state)
{
    struct spw_packet *packet = filled(large, 0, 1000), *clones[3];
    uint8_t expected[1004];

    (void)state;
    for (int i = 0; i < 3; i++) {
        clones[i] = spw_packet_clone(packet, small, 14);
        memset(spw_packet_prepend(clones[i], 4), i, 4 + 14);
        assert_ptr_equal(spw_packet_data(spw_packet_next(clones[i])), spw_packet_data(packet) + 14);
        assert_null(spw_packet_append(clones[i], 1));
    }
    assert_true(spw_packet_trim_back(clones[0], 500));
    assert_holds(packet, pattern, 1000);
    spw_packet_free(packet);
    memcpy(expected + 4, pattern, 1000);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(pool_stats(large).in_app, 1);
        assert_holds(clones[i], memset(expected, i, 4 + 14), i ? 1004 : 504);
        spw_packet_free(clones[i]);
    }
    assert_int_equal(pool_stats(large).in_app, 0);
}

/* Of up to four segments, each of either pool or the app's memory, and some of them empty. */
static struct spw_packet *random_chain(uint64_t *seed, uint32_t *len)
{
    struct spw_packet *chain = NULL;

    *len = 0;
    for (uint32_t left = 1 + next_random(seed) % 4; left--;) {
        const uint32_t sort = next_random(seed) % 3, full = sort ? 900 : SMALL_ROOM;
        const uint32_t part = next_random(seed) % 4 ? next_random(seed) % full : left % 2 * full;
        struct spw_packet *segment =
            sort == 2 ? external(*len, part) : filled(sort ? large : small, *len, part);

        if (chain)
            assert_ok(spw_packet_chain(chain, segment));
        else
            chain = segment;
        *len += part;
    }
    return chain;
}

/* What is freed too early would be overwritten. */
static void scribble(struct spw_pool *pool)
{
    struct spw_packet *packets[16];

    assert_int_equal(spw_packet_alloc_bulk(pool, packets, 16), 16);
    for (size_t i = 0; i < 16; i++)
        memset(spw_packet_append(packets[i], SMALL_ROOM), 0xee, SMALL_ROOM);
    spw_packet_free_bulk(packets, 16);
}

static void any_shape_is_cloned_and_freed_in_any_order(void **state)
{
    uint64_t seed = 20;

    (void)state;
    for (int round = 0; round < 1000; round++) {
        uint32_t len, count = 1;
        struct spw_packet *held[8] = {random_chain(&seed, &len)};

        for (int step = 0; count; step++) {
            const uint32_t at = next_random(&seed) % count;
            const uint32_t choice = step < 7 ? next_random(&seed) % 6 : 0;
            struct spw_pool *pool = next_random(&seed) % 2 ? small : NULL;
            struct spw_packet *packet = held[at];

            assert_holds(packet, pattern, len);
            if (!choice) {
                spw_packet_free(packet);
                held[at] = held[--count];
                scribble(large);
                scribble(small);
            } else if (choice == 1) {
                assert_ok(spw_packet_share(held[count++] = packet, 1));
            } else if (choice == 2) {
                held[count++] = spw_packet_copy(packet, pool);
            } else {
                held[count++] = spw_packet_clone(packet, pool,
                                                 choice == 3 ? 0 : next_random(&seed) % (len + 9));
            }
        }
        assert_int_equal(attached + pool_stats(large).in_app + pool_stats(small).in_app, 0);
    }
}

static void *clone_often(void *packet)
{
    for (int i = 0; i < 2000; i++)
        spw_packet_free(spw_packet_clone(packet, NULL, 14));
    spw_packet_free(packet);
    return NULL;
}

static void threads_clone_one_shared_chain(void **state)
{
    struct spw_packet *packet = filled(large, 0, 100);
    pthread_t other;

    (void)state;
    assert_ok(spw_packet_chain(packet, filled(large, 100, 100)));
    assert_ok(spw_packet_chain(packet, external(200, 100)));
    assert_ok(spw_packet_share(packet, 1));
    assert_ok(pthread_create(&other, NULL, clone_often, packet));
    clone_often(packet);
    assert_ok(pthread_join(other, NULL));
}

static void a_failure_is_explained_and_loses_nothing(void **state)
{
    struct spw_pool *one = make_pool(1, SMALL_ROOM);
    struct spw_packet *packet = filled(large, 0, 300);

    (void)state;
    assert_null(spw_packet_copy(packet, one));
    assert_non_null(strstr(spw_error(), "too few buffers"));
    assert_null(spw_packet_clone(packet, one, 14));
    assert_ok(spw_pool_destroy(one));
    assert_ok(spw_packet_share(packet, UINT16_MAX - 1));
    assert_null(spw_packet_clone(packet, NULL, 14));
    assert_non_null(strstr(spw_error(), "65535 references"));
    assert_holds(packet, pattern, 300);
    for (int i = 0; i < UINT16_MAX; i++)
        spw_packet_free(packet);
}

static void the_apps_room_is_apart_from_every_packets_data(void **state)
{
    struct spw_pool_config config = {
        .size = sizeof(config), .packets = 66, .data_room = 1001, .user_room = 65537};
    struct spw_packet *packets[64], *plain = spw_packet_alloc(large);
    struct spw_pool *pool;

    (void)state;
    assert_null(spw_packet_user_room(plain));
    spw_packet_free(plain);
    assert_refused(spw_pool_create(&pool, &config), EINVAL, "at most 65536");
    config.user_room = 100;
    assert_ok(spw_pool_create(&pool, &config));
    assert_int_equal(spw_packet_alloc_bulk(pool, packets, 64), 64);
    for (size_t i = 0; i < 64; i++) {
        assert_int_equal((uintptr_t)spw_packet_user_room(packets[i]) % 64, 0);
        memcpy(spw_packet_user_room(packets[i]), pattern + i, 100);
        assert_int_equal(spw_packet_tailroom(packets[i]), 1001);
        spw_packet_append(packets[i], 1001);
        memcpy(spw_packet_prepend(packets[i], SPW_HEADROOM), pattern, SPW_HEADROOM + 1001);
    }
    for (size_t i = 0; i < 64; i++) {
        struct spw_packet *clone = spw_packet_clone(packets[i], NULL, 0);

        assert_holds(packets[i], pattern, SPW_HEADROOM + 1001);
        assert_memory_equal(spw_packet_user_room(packets[i]), pattern + i, 100);
        assert_memory_equal(spw_packet_user_room(clone), pattern + i, 100);
        spw_packet_free(clone);
        spw_packet_free(spw_packet_copy(packets[i], small));
    }
    spw_packet_free_bulk(packets, 64);
    assert_ok(spw_pool_destroy(pool));
}

#define with_pools(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_pools(a_copy_has_the_metadata_and_its_own_bytes),
        with_pools(clones_share_the_payload_until_the_last_is_freed),
        with_pools(any_shape_is_cloned_and_freed_in_any_order),
        with_pools(threads_clone_one_shared_chain),
        with_pools(a_failure_is_explained_and_loses_nothing),
        with_pools(the_apps_room_is_apart_from_every_packets_data),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
