/* SPDX-License-Identifier: BSD-3-Clause */
/* What the ring tests share. */
#ifndef TESTS_RING_RINGS_H
#define TESTS_RING_RINGS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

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

#endif
