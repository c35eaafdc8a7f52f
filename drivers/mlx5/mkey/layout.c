/* SPDX-License-Identifier: BSD-3-Clause */
/* A key's layout: its checks, and its entries as a UMR carries them. */
#include "mkey.h"

enum { REPEAT_BLOCK = 0x400, LONGEST_STRIDE = UINT16_MAX };

#define LONGEST_ENTRY (1U << 31)

static int check_entry_key(const struct spw_copyq *queue, const struct spw_mkey *key,
                           const struct spw_mkey *part, unsigned access)
{
    if (!part || part == key || part->device != key->device)
        return fail(EINVAL, "needs a key; give another one of the same port");
    if (part->configuring && part->configuring != queue)
        return fail(EAGAIN, "has a key that another queue is configuring; poll that first");
    if (!part->reach.memory_len)
        return fail(EINVAL, "has a key that is not configured; configure that first");
    if (part->reach.is_signed)
        return fail(EINVAL, "has a key with a signature; put that on the outermost key");
    if (access & ~part->reach.access)
        return fail(EINVAL, "has a key with less access than the layout; give it %#x", access);
    if (part->reach.depth >= general_cap(key->device, max_indirection))
        return fail(EINVAL, "nests keys too deeply; %s follows %u indirect keys",
                    key->device->address, general_cap(key->device, max_indirection));
    return 0;
}

static int check_entry_range(const struct spw_mkey_entry *entry, uint32_t repeat)
{
    const uint64_t stride = (uint64_t)entry->len + entry->skip, room = entry->key->reach.memory_len;

    if (!entry->len || entry->len > LONGEST_ENTRY)
        return fail(EINVAL, "cannot have %u bytes; give from 1 byte to 2 GiB", entry->len);
    if (!repeat && entry->skip)
        return fail(EINVAL, "skips bytes, which a list cannot; set `repeat`");
    if (repeat && stride > LONGEST_STRIDE)
        return fail(EINVAL, "has a stride of %" PRIu64 " bytes; keep len + skip within %d", stride,
                    LONGEST_STRIDE);
    uint64_t span = (repeat ? repeat - 1 : 0) * stride + entry->len;
    if (entry->offset > room || span > room - entry->offset)
        return fail(EINVAL,
                    "spans %" PRIu64 " bytes from offset %" PRIu64
                    "; keep it within its key's %" PRIu64,
                    span, entry->offset, room);
    return 0;
}

static void write_entry(uint8_t *slot, const struct spw_mkey_entry *entry, bool interleaved)
{
    store_be32(slot, interleaved ? (entry->len + entry->skip) << 16 | entry->len : entry->len);
    store_be32(slot + 4, entry->key->number);
    store_be64(slot + 8, entry->key->start + entry->offset);
}

static int check_shape(const struct spw_mkey *key, const struct spw_mkey_layout *layout)
{
    const uint32_t room = key->entries - (layout->repeat != 0);

    if (!layout->entries || !layout->count || layout->count > room)
        return fail(EINVAL, "key %#x cannot take %s of %u entries; give from 1 to %u", key->number,
                    layout->repeat ? "an interleaving" : "a list",
                    layout->entries ? layout->count : 0, room);
    if (layout->access & SPW_MKEY_REMOTE_ATOMIC &&
        general_cap(key->device, umr_modify_atomic_disabled))
        return fail(ENOTSUP, "%s has no atomic access to indirect keys; leave that flag out",
                    key->device->address);
    return mlx5_check_access(layout->access);
}

int mlx5_plan_layout(const struct spw_copyq *queue, const struct spw_mkey *key,
                     const struct spw_mkey_layout *layout, struct reach *reach, uint8_t *entries)
{
    /* An interleaving's first slot is its header. */
    const uint32_t first = layout->repeat != 0;
    uint64_t cycle = 0;
    int err = check_shape(key, layout);

    if (err)
        return err;
    *reach = (struct reach){.access = layout->access, .count = layout->count};
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct spw_mkey_entry *entry = &layout->entries[i];

        err = check_entry_key(queue, key, entry->key, layout->access);
        if (!err)
            err = check_entry_range(entry, layout->repeat);
        if (err)
            return fail(-err, "entry %u of the layout %s", i, spw_error());
        write_entry(entries + (size_t)(first + i) * SEGMENT_SIZE, entry, layout->repeat);
        reach->keys[i] = entry->key;
        if (entry->key->reach.depth >= reach->depth)
            reach->depth = entry->key->reach.depth + 1;
        cycle += entry->len;
    }
    if (layout->repeat) {
        store_be32(entries, (uint32_t)cycle);
        store_be32(entries + 4, REPEAT_BLOCK);
        store_be32(entries + 8, layout->repeat);
        store_be32(entries + 12, layout->count);
    }
    reach->memory_len = reach->wire_len = layout->repeat ? cycle * layout->repeat : cycle;
    err = layout->signature ? mlx5_plan_signature(key, layout->signature, reach) : 0;
    return err ? err : (int)round_up(first + layout->count, SEGMENTS_PER_BLOCK);
}
