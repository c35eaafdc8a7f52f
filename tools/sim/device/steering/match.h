/* SPDX-License-Identifier: BSD-3-Clause */
/* Match parameters: the masks of flow groups, the values of entries, and what a packet shows. */
#pragma once

#include "device/base/commands.h"
#include "device/base/fields.h"
#include "device/base/headers.h"
#include "device/interface/cards.h"

enum { MATCH_WORDS = BYTES(fte_match_param) / 8 };

union match {
    uint8_t bytes[BYTES(fte_match_param)];
    uint64_t words[MATCH_WORDS];
};

struct match_mask {
    union match bits;
    unsigned used_count;
    uint8_t used[MATCH_WORDS]; /* the words that are not zero */
};

/* What a packet shows. Each part is worked out when a mask first needs it. */
struct match_key {
    const struct headers *headers;
    unsigned flex;
    bool only_l2; /* IP and all beyond it read as 0 */
    bool has_outer, has_rest;
    union match bits;
};

/* Sets the capability bit of each field that can be matched. */
void match_describe(const struct card *card, uint8_t *fields_supported);
bool match_load_mask(struct command *command, struct match_mask *mask, const uint8_t *bits,
                     uint32_t criteria);
bool match_load_value(struct command *command, union match *value, const uint8_t *bits,
                      const struct match_mask *mask);
/* Only the bits that the mask names are sure to be filled in. */
const union match *match_extract(struct match_key *key, const struct match_mask *mask);

static inline void match_begin(struct match_key *key, const struct headers *headers)
{
    key->headers = headers;
    key->has_outer = key->has_rest = false;
}

static inline uint32_t match_hash(const union match *key, const struct match_mask *mask)
{
    uint64_t hash = 0;

    for (unsigned i = 0; i < mask->used_count; i++) {
        hash ^= key->words[mask->used[i]] & mask->bits.words[mask->used[i]];
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    }
    return (uint32_t)(hash >> 32);
}

static inline bool matches(const union match *key, const struct match_mask *mask,
                           const union match *value)
{
    for (unsigned i = 0; i < mask->used_count; i++) {
        unsigned word = mask->used[i];

        if ((key->words[word] & mask->bits.words[word]) != value->words[word])
            return false;
    }
    return true;
}
