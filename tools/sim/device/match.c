/* SPDX-License-Identifier: BSD-3-Clause */
#include "device/match.h"

#include "device/model.h"

/* Each bit of match_criteria_enable stands for one section of this size. */
enum { SECTION_BYTES = BYTES(fte_match_set_lyr_2_4) };

#define OUTER(capability, field)                                                               \
    {                                                                                          \
        OFFSET(flow_table_fields_supported, capability), OFFSET(fte_match_set_lyr_2_4, field), \
            WIDTH(fte_match_set_lyr_2_4, field)                                                \
    }

/* A new field needs a row here and a line in match_extract(). */
static const struct {
    unsigned capability, offset, width;
} supported[] = {
    OUTER(outer_dmac, dmac_47_16),         OUTER(outer_dmac, dmac_15_0),
    OUTER(outer_ether_type, ethertype),    OUTER(outer_ip_version, ip_version),
    OUTER(outer_ip_protocol, ip_protocol), OUTER(outer_frag, frag),
};

void match_extract(union match *key, const struct headers *headers)
{
    uint8_t *outer = AT(fte_match_param, key->bytes, outer_headers);

    memset(outer, 0, SECTION_BYTES);
    SET(fte_match_set_lyr_2_4, outer, dmac_47_16, load32(headers->frame));
    SET(fte_match_set_lyr_2_4, outer, dmac_15_0, load16(headers->frame + 4));
    SET(fte_match_set_lyr_2_4, outer, ethertype, headers->ethertype);
    SET(fte_match_set_lyr_2_4, outer, ip_version, headers->ip_version);
    SET(fte_match_set_lyr_2_4, outer, ip_protocol, headers->protocol);
    SET(fte_match_set_lyr_2_4, outer, frag, headers->fragment);
}

void match_describe(uint8_t *fields_supported)
{
    for (unsigned i = 0; i < COUNT_OF(supported); i++)
        set_bits(fields_supported, supported[i].capability, 1, 1);
}

bool match_load_mask(struct command *command, struct match_mask *mask, const uint8_t *bits,
                     uint32_t criteria)
{
    union match allowed = {0};

    for (unsigned i = 0; i < COUNT_OF(supported); i++)
        set_bits(allowed.bytes, supported[i].offset, supported[i].width, UINT32_MAX);
    for (unsigned at = 0; at < sizeof(allowed); at++)
        if (!REQUIRE(command, !bits[at] || criteria >> at / SECTION_BYTES & 1,
                     "byte %#x of the mask is set without its match_criteria_enable bit", at) ||
            !REQUIRE(command, !(bits[at] & ~allowed.bytes[at]),
                     "byte %#x of the mask names a field that ft_field_support lacks", at))
            return false;
    memcpy(mask->bits.bytes, bits, sizeof(mask->bits));
    for (unsigned word = 0; word < MATCH_WORDS; word++)
        if (mask->bits.words[word])
            mask->used[mask->used_count++] = (uint8_t)word;
    return true;
}

bool match_load_value(struct command *command, union match *value, const uint8_t *bits,
                      const struct match_mask *mask)
{
    for (unsigned at = 0; at < sizeof(*value); at++)
        if (!REQUIRE(command, !(bits[at] & ~mask->bits.bytes[at]),
                     "byte %#x of the value has bits outside the group's mask", at))
            return false;
    memcpy(value->bytes, bits, sizeof(*value));
    return true;
}
