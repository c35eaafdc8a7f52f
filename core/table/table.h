/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a flow table lies in memory, and its hash.
 *
 * A key's hash picks a group of places, and gives a 16-bit tag. The tags are apart from the flows,
 * and small enough to stay in a cache, so a lookup usually reads one line from memory: its flow's.
 * A flow whose group is full goes to the next that has room, and each group counts the flows that
 * have passed it. So a search knows when to stop, and nothing ever moves or leaves a tombstone.
 */
#ifndef CORE_TABLE_TABLE_H
#define CORE_TABLE_TABLE_H

#include <stdatomic.h>

#include <spinwire/table.h>

#include "base/util.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

/* These are compiled once for each usual size of key, which is then a constant. */
#define SIZED static inline __attribute__((always_inline))

enum {
    KEY_SIZE_MAX = 128,
    GROUP_PLACES = 15,
    GROUP_SHARE = 10,      /* of the capacity. The spare places keep searches short */
    TAG_IN_USE = 0x8000,   /* a free place has the tag 0 */
    PASSED_STUCK = 0x7fff, /* a count that gets here stays, so it never looks like a tag */
};

struct group {
    _Alignas(32) uint16_t tags[GROUP_PLACES];
    uint16_t passed;
};

struct flow {
    uint64_t used;
    uint8_t key[]; /* and then the value */
};

struct spw_table {
    struct group *groups;
    uint8_t *flows; /* GROUP_PLACES for each group */
    uint32_t group_count;
    uint32_t capacity;
    uint32_t key_size;
    uint32_t flow_size;
    uint32_t next_swept; /* a group */
    _Atomic uint32_t count;
    const void *_Atomic user; /* in the checked build, the thread that is in a call */
    uint64_t secret[2 + KEY_SIZE_MAX / 8];
};

SIZED size_t value_offset(size_t key_size)
{
    return sizeof(struct flow) + round_up(key_size, 8);
}

/* The eight bytes from `at`, or the last eight if fewer are left; or all of a shorter key. */
SIZED uint64_t key_word(const uint8_t *key, size_t size, size_t at)
{
    uint64_t word = 0;

    if (size >= sizeof(word))
        memcpy(&word, key + min_u64(at, size - sizeof(word)), sizeof(word));
    else
        for (size_t i = at; i < size; i++)
            word = word << 8 | key[i];
    return word;
}

/*
 * The sum is UMAC's NH: whichever two keys are chosen, one secret in 2^64 gives them the same sum.
 * The last product spreads all of its bits over those that pick the group and the tag.
 */
SIZED uint64_t hash_key(const struct spw_table *table, const uint8_t *key, size_t size)
{
    const uint64_t *secret = table->secret + 2;
    __uint128_t sum = 0;

#pragma GCC unroll 3
    for (size_t at = 0; at < size; at += 16, secret += 2)
        sum += (__uint128_t)(key_word(key, size, at) + secret[0]) *
               (key_word(key, size, at + 8) + secret[1]);
    sum = (__uint128_t)((uint64_t)sum ^ table->secret[0]) *
          ((uint64_t)(sum >> 64) ^ table->secret[1]);
    return (uint64_t)sum ^ (uint64_t)(sum >> 64);
}

SIZED bool is_same_key(const uint8_t *a, const uint8_t *b, size_t size)
{
    uint64_t difference = 0;

#pragma GCC unroll 5
    for (size_t at = 0; at < size; at += 8)
        difference |= key_word(a, size, at) ^ key_word(b, size, at);
    return !difference;
}

static inline size_t home_of(const struct spw_table *table, uint64_t hash)
{
    return (hash >> 32) * table->group_count >> 32;
}

static inline uint16_t tag_of(uint64_t hash)
{
    return (uint16_t)(hash | TAG_IN_USE);
}

/* A bit for each place with this tag. For the tag 0, the count may add a bit above them. */
static inline unsigned places_with(const struct group *group, uint16_t tag)
{
#if defined(__SSE2__)
    const __m128i *halves = (const __m128i *)group, wanted = _mm_set1_epi16((short)tag);

    return (unsigned)_mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(halves[0], wanted), _mm_cmpeq_epi16(halves[1], wanted)));
#else
    typedef uint16_t lanes __attribute__((vector_size(16), may_alias));
    const lanes *halves = (const lanes *)group, bits = {1, 2, 4, 8, 16, 32, 64, 128};
    const lanes found =
        ((lanes)(halves[0] == tag) & bits) | ((lanes)(halves[1] == tag) & bits << 8);
    uint64_t words[2];

    memcpy(words, &found, sizeof(words));
    return (unsigned)((words[0] | words[1]) * UINT64_C(0x0001000100010001) >> 48);
#endif
}

static inline unsigned free_places(const struct group *group)
{
    return places_with(group, 0) & ((1U << GROUP_PLACES) - 1);
}

#endif
