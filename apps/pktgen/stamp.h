/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stamp that ends each generated frame, where tags and tunnels in front do not move it.
 * On the wire, big-endian: run (16 bits), trial (16), stream (16), sequence (48), time (48).
 */
#ifndef PKTGEN_STAMP_H
#define PKTGEN_STAMP_H

#include <endian.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

enum { STAMP_LEN = 18 };
#define STAMP_MASK ((UINT64_C(1) << 48) - 1)

struct stamp {
    uint16_t run; /* random, to tell this process's frames from all others */
    uint16_t trial;
    uint16_t stream; /* the sender's number */
    uint64_t sequence;
    uint64_t sent_ns; /* by CLOCK_MONOTONIC */
};

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void stamp_write(uint8_t *to, const struct stamp *stamp)
{
    const uint16_t run = htobe16(stamp->run);
    const uint64_t sequence = stamp->sequence & STAMP_MASK;
    const uint64_t high =
        htobe64((uint64_t)stamp->trial << 48 | (uint64_t)stamp->stream << 32 | sequence >> 16);
    const uint64_t low = htobe64(sequence << 48 | (stamp->sent_ns & STAMP_MASK));

    memcpy(to, &run, 2);
    memcpy(to + 2, &high, 8);
    memcpy(to + 10, &low, 8);
}

static inline struct stamp stamp_read(const uint8_t *from)
{
    uint64_t high, low;

    memcpy(&high, from + 2, 8);
    memcpy(&low, from + 10, 8);
    high = be64toh(high);
    low = be64toh(low);
    return (struct stamp){.run = (uint16_t)(from[0] << 8 | from[1]),
                          .trial = (uint16_t)(high >> 48),
                          .stream = (uint16_t)(high >> 32),
                          .sequence = (high << 16 | low >> 48) & STAMP_MASK,
                          .sent_ns = low & STAMP_MASK};
}

#endif
