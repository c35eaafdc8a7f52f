/* SPDX-License-Identifier: BSD-3-Clause */
/* What each call does, seen from one thread. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "ring/layout.h"
#include "rings.h"

enum { BOTH_SINGLE = SINGLE_PRODUCER | SINGLE_CONSUMER };

static void defaults_are_a_shared_ring_of_pointers(void **state)
{
    struct spw_ring *ring;
    void *in = &ring, *out = NULL, *slots;

    (void)state;
    assert_int_equal(spw_ring_create(&ring, NULL), 0);
    assert_int_equal(spw_ring_capacity(ring), 1024);
    assert_true(spw_ring_push(ring, &in));
    assert_true(spw_ring_pop(ring, &out));
    assert_ptr_equal(out, in);

    assert_int_equal(spw_ring_push_reserve(ring, &slots, 1), -ENOTSUP);
    assert_non_null(strstr(spw_error(), "set single_producer"));
    assert_int_equal(spw_ring_pop_reserve(ring, &slots, 1), -ENOTSUP);
    assert_non_null(strstr(spw_error(), "set single_consumer"));
    spw_ring_destroy(ring);
    spw_ring_destroy(NULL);
}

static void assert_refused(const void *config, int code, const char *words)
{
    struct spw_ring *ring = (void *)&ring;

    assert_int_equal(spw_ring_create(&ring, config), -code);
    assert_null(ring);
    assert_non_null(strstr(spw_error(), words));
}

static void bad_options_are_explained(void **state)
{
    const size_t size = sizeof(struct spw_ring_config);
    struct {
        struct spw_ring_config known;
        uint64_t unknown;
    } newer = {{.size = sizeof(newer)}, 1};

    (void)state;
    assert_refused(&(struct spw_ring_config){.capacity = 8}, EINVAL, "set .size");
    assert_refused(&(struct spw_ring_config){.size = size, .capacity = (1 << 30) + 1, .name = "rx"},
                   EINVAL, "ring 'rx': capacity 1073741825");
    assert_refused(&(struct spw_ring_config){.size = size, .element_size = UINT32_MAX}, EINVAL,
                   "element_size 4294967295");
    assert_refused(&newer, E2BIG, "upgrade");
    assert_int_equal(spw_ring_create(NULL, NULL), -EINVAL);
}

static void lack_of_memory_is_explained(void **state)
{
    struct spw_ring_config petabyte = {
        .size = sizeof(petabyte), .capacity = 1 << 30, .element_size = 1 << 20};

    (void)state;
    assert_refused(&petabyte, ENOMEM, "lower capacity");
}

static void fill_and_drain(struct spw_ring *ring, uint32_t capacity)
{
    assert_int_equal(spw_ring_capacity(ring), capacity);
    for (int lap = 0; lap < 3; lap++) {
        assert_empty(ring);
        push_numbers(ring, 0, capacity);
        assert_full(ring);
        assert_int_equal(spw_ring_count(ring), capacity);
        pop_numbers(ring, 0, 1);
        push_numbers(ring, capacity, capacity + 1);
        assert_full(ring);
        pop_numbers(ring, 1, capacity + 1);
    }
}

static void capacity_is_exact_wherever_positions_wrap(void **state)
{
    const uint32_t capacities[] = {1, 2, 3, 4, 5, 127, 128, 129, 1000};
    const uint64_t starts[] = {0, UINT32_MAX - 2, INT64_MAX - 2, UINT64_MAX - 2};

    (void)state;
    for (unsigned mode = 0; mode < MODES; mode++) {
        for (size_t i = 0; i < LENGTH(capacities); i++) {
            struct spw_ring *ring = make_ring(mode, capacities[i], 0);

            for (size_t j = 0; j < LENGTH(starts); j++) {
                ring_reset(ring, starts[j]);
                fill_and_drain(ring, capacities[i]);
            }
            spw_ring_destroy(ring);
        }
    }
}

static void bursts_take_what_fits_and_bulk_all_or_none(void **state)
{
    const uint64_t in[] = {0, 1, 2, 3, 4, 5, 6};

    (void)state;
    for (unsigned mode = 0; mode < MODES; mode++) {
        struct spw_ring *ring = make_ring(mode, 5, 0);
        uint64_t out[LENGTH(in)] = {0};

        assert_false(spw_ring_push_bulk(ring, in, 6));
        assert_true(spw_ring_push_bulk(ring, in, 3));
        assert_false(spw_ring_push_bulk(ring, in + 3, 3));
        assert_int_equal(spw_ring_push_burst(ring, in + 3, UINT_MAX), 2);
        assert_false(spw_ring_pop_bulk(ring, out, 6));
        assert_true(spw_ring_pop_bulk(ring, out, 2));
        assert_true(spw_ring_push_bulk(ring, in + 5, 2));
        assert_int_equal(spw_ring_pop_burst(ring, out + 2, UINT_MAX), 5);
        assert_memory_equal(out, in, sizeof(in));
        spw_ring_destroy(ring);
    }
}

static void moving_none_succeeds(void **state)
{
    (void)state;
    for (unsigned mode = 0; mode < MODES; mode++) {
        struct spw_ring *ring = make_ring(mode, 2, 0);

        push_numbers(ring, 0, 1);
        assert_int_equal(spw_ring_push_burst(ring, NULL, 0), 0);
        assert_int_equal(spw_ring_pop_burst(ring, NULL, 0), 0);
        assert_true(spw_ring_push_bulk(ring, NULL, 0));
        assert_true(spw_ring_pop_bulk(ring, NULL, 0));
        pop_numbers(ring, 0, 1);
        assert_empty(ring);
        spw_ring_destroy(ring);
    }
}

/* Keeps the ring nearly full, where a write outside the free slots would show. */
static void pass_elements_of(unsigned mode, uint32_t size)
{
    enum { CAPACITY = 7 };
    struct spw_ring *ring = make_ring(mode, CAPACITY, size);
    unsigned char *in = test_malloc(size), *out = test_malloc(size);

    for (int i = 1; i < 5 * CAPACITY; i++) {
        assert_true(spw_ring_push(ring, memset(in, i, size)));
        if (i >= CAPACITY) {
            assert_true(spw_ring_pop(ring, out));
            assert_memory_equal(out, memset(in, i - CAPACITY + 1, size), size);
        }
    }
    test_free(in);
    test_free(out);
    spw_ring_destroy(ring);
}

static void elements_may_be_any_size(void **state)
{
    const uint32_t sizes[] = {1, 3, 4, 8, 16, 63, 64, 65, 1023, 1024, 5000};

    (void)state;
    for (unsigned mode = 0; mode < MODES; mode++)
        for (size_t i = 0; i < LENGTH(sizes); i++)
            pass_elements_of(mode, sizes[i]);
}

static void only_committed_slots_move(void **state)
{
    struct spw_ring *ring = make_ring(BOTH_SINGLE, 6, 0);
    void *slots;

    (void)state;
    assert_int_equal(spw_ring_pop_reserve(ring, &slots, 4), 0);
    assert_int_equal(spw_ring_push_reserve(ring, &slots, UINT_MAX), 6);
    assert_int_equal((uintptr_t)slots % 64, 0);
    memcpy(slots, (uint64_t[]){10, 11, 12, 99}, 4 * sizeof(uint64_t));
    assert_empty(ring);
    spw_ring_push_commit(ring, 3);
    push_numbers(ring, 13, 16);

    assert_int_equal(spw_ring_pop_reserve(ring, &slots, 2), 2);
    assert_memory_equal(slots, ((uint64_t[]){10, 11}), 2 * sizeof(uint64_t));
    assert_full(ring);
    spw_ring_pop_commit(ring, 1);
    pop_numbers(ring, 11, 16);
    assert_empty(ring);
    spw_ring_destroy(ring);
}

static void reservations_stop_at_the_wrap(void **state)
{
    struct spw_ring *ring = make_ring(BOTH_SINGLE, 4, 0);
    void *before, *after, *slots;

    (void)state;
    push_numbers(ring, 0, 3);
    pop_numbers(ring, 0, 3);
    assert_int_equal(spw_ring_push_reserve(ring, &before, 4), 1);
    spw_ring_push_commit(ring, 1);
    assert_int_equal(spw_ring_push_reserve(ring, &after, 4), 3);
    spw_ring_push_commit(ring, 3);

    assert_int_equal(spw_ring_pop_reserve(ring, &slots, 4), 1);
    assert_ptr_equal(slots, before);
    spw_ring_pop_commit(ring, 1);
    assert_int_equal(spw_ring_pop_reserve(ring, &slots, 4), 3);
    assert_ptr_equal(slots, after);
    spw_ring_destroy(ring);
}

/* Left alone, the sanitizers end the process when an allocation fails. */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

const char *__tsan_default_options(void)
{
    return __asan_default_options();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_a_shared_ring_of_pointers),
        cmocka_unit_test(bad_options_are_explained),
        cmocka_unit_test(lack_of_memory_is_explained),
        cmocka_unit_test(capacity_is_exact_wherever_positions_wrap),
        cmocka_unit_test(bursts_take_what_fits_and_bulk_all_or_none),
        cmocka_unit_test(moving_none_succeeds),
        cmocka_unit_test(elements_may_be_any_size),
        cmocka_unit_test(only_committed_slots_move),
        cmocka_unit_test(reservations_stop_at_the_wrap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
