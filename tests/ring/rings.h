/* SPDX-License-Identifier: BSD-3-Clause */
/* What the ring tests share. */
#ifndef TESTS_RING_RINGS_H
#define TESTS_RING_RINGS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include <cmocka.h>

#include <spinwire/ring.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* A mode is a set of these bits, so 0 to MODES - 1 are all of them. */
enum { SINGLE_PRODUCER = 1, SINGLE_CONSUMER = 2, MODES = 4 };

static inline struct spw_ring *make_ring(unsigned mode, uint32_t capacity, uint32_t element_size)
{
    struct spw_ring *ring;
    struct spw_ring_config config = {
        .size = sizeof(config),
        .capacity = capacity,
        .element_size = element_size,
        .single_producer = mode & SINGLE_PRODUCER,
        .single_consumer = mode & SINGLE_CONSUMER,
        .name = "trial",
    };

    assert_int_equal(spw_ring_create(&ring, &config), 0);
    return ring;
}

/* Lets other threads run. On a busy machine sched_yield() would give away a whole time slice. */
static inline void give_way(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
}

/* Pushes the numbers from `first` up to `end`, one a call, into a ring of uint64_t. */
static inline void push_numbers(struct spw_ring *ring, uint64_t first, uint64_t end)
{
    for (uint64_t number = first; number != end; number++)
        assert_true(spw_ring_push(ring, &number));
}

static inline void pop_numbers(struct spw_ring *ring, uint64_t first, uint64_t end)
{
    for (uint64_t expected = first, number = 0; expected != end; expected++) {
        assert_true(spw_ring_pop(ring, &number));
        assert_int_equal(number, expected);
    }
}

static inline void assert_full(struct spw_ring *ring)
{
    uint64_t number = 0;

    assert_false(spw_ring_push(ring, &number));
}

static inline void assert_empty(struct spw_ring *ring)
{
    uint64_t number;

    assert_int_equal(spw_ring_count(ring), 0);
    assert_false(spw_ring_pop(ring, &number));
}

#endif
