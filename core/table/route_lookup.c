/* SPDX-License-Identifier: BSD-3-Clause */
#include "route_lookup.h"

static uint32_t look_up(const struct route_image *image, const uint8_t *address)
{
    uint32_t entry = load_cell(image->top, (size_t)address[0] << 8 | address[1], 2);

    for (unsigned depth = TOP_BITS; entry & ENTRY_NODE; depth += stride_at(depth))
        entry = follow(image->top, image->width, entry, slot_at(address, depth));
    return entry - 1;
}

static void lookup4(const struct route_image *image, const uint8_t *addresses, uint32_t *values,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = look_up(image, addresses + 4 * i);
}

static void lookup6(const struct route_image *image, const uint8_t *addresses, uint32_t *values,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = look_up(image, addresses + 16 * i);
}

route_lookup *route_lookup_for(unsigned version)
{
    return version == IPV4 ? lookup4 : lookup6;
}
