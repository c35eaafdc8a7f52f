/* SPDX-License-Identifier: BSD-3-Clause */
/* Match parameters: the masks of flow groups, the values of entries, and what a packet shows. */
#pragma once

#include "device/commands.h"
#include "device/fields.h"
#include "device/headers.h"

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

/* Sets the capability bit of each field that can be matched. */
void match_describe(uint8_t *fields_supported);
bool match_load_mask(struct command *command, struct match_mask *mask, const uint8_t *bits,
                     uint32_t criteria);
bool match_load_value(struct command *command, union match *value, const uint8_t *bits,
                      const struct match_mask *mask);
/* Fills in only the sections that a mask may use. */
void match_extract(union match *key, const struct headers *headers);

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
