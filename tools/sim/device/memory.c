/* SPDX-License-Identifier: BSD-3-Clause */
#include "device/model.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MTT_WRITE = 2, MTT_FLAGS = 0xff, ACCESS_MODE_MTT = 1, RECORD_BYTES = 8 };

static uint8_t *translate(struct device *device, uint64_t iova, uint64_t *length)
{
    return device->host.translate(device->host.context, iova, length);
}

uint8_t *dma_pointer(struct device *device, uint64_t iova, uint64_t length)
{
    uint64_t mapped = 0;
    uint8_t *memory = translate(device, iova, &mapped);

    if (memory && mapped >= length)
        return memory;
    violation(device, "DMA at IOVA %#" PRIx64 ", which is not mapped", iova);
    return NULL;
}

static bool try_window(struct device *device, struct region *region, uint64_t offset)
{
    uint64_t page_bytes = 1ull << region->page_shift;
    uint64_t position = region->start + offset, within = position & (page_bytes - 1);
    uint64_t mapped = 0;

    if (offset >= region->length)
        return false;
    uint8_t *memory =
        translate(device, region->pages[position >> region->page_shift] + within, &mapped);
    if (!memory)
        return false;
    region->window = memory;
    region->window_start = offset;
    region->window_end = offset + MIN(mapped, page_bytes - within);
    return true;
}

bool region_move_window(struct device *device, struct region *region, uint64_t offset)
{
    if (try_window(device, region, offset))
        return true;
    violation(device, "DMA at offset %#" PRIx64 " of a ring or buffer that is not mapped", offset);
    return false;
}

static inline bool region_copy(struct device *device, struct region *region, uint64_t offset,
                               uint8_t *to, const uint8_t *from, uint32_t length)
{
    for (uint32_t done = 0, size; done < length; done += size) {
        uint8_t *memory = region_at(device, region, offset + done);

        if (!memory)
            return false;
        size = (uint32_t)MIN(length - done, region->window_end - (offset + done));
        memcpy(to ? to + done : memory, from ? from + done : memory, size);
    }
    return true;
}

bool region_read(struct device *device, struct region *region, uint64_t offset, uint8_t *to,
                 uint32_t length)
{
    return region_copy(device, region, offset, to, NULL, length);
}

bool region_write(struct device *device, struct region *region, uint64_t offset,
                  const uint8_t *from, uint32_t length)
{
    return region_copy(device, region, offset, NULL, from, length);
}

void device_forget_mappings(struct device *device)
{
    FOR_EACH(struct umem, umem, device, KIND_UMEM)
    {
        umem->region.window_end = 0;
    }
    FOR_EACH(struct mkey, mkey, device, KIND_MKEY)
    {
        mkey->region.window_end = 0;
    }
    FOR_EACH(struct eq, eq, device, KIND_EQ)
    {
        eq->region.window_end = 0;
    }
}

bool region_load(struct command *command, struct region *region, const uint8_t *list,
                 uint64_t count)
{
    if (!require_list(command, list, count, 8) ||
        !REQUIRE(command, region->page_shift >= PAGE_SHIFT_4K && region->page_shift < 32,
                 "pages of 2^%u bytes", region->page_shift) ||
        !REQUIRE(command, region->start < count << region->page_shift,
                 "the page list is too short"))
        return false;
    region->pages = command_alloc(command, count * sizeof(*region->pages));
    if (!region->pages)
        return false;
    for (uint64_t i = 0; i < count; i++)
        region->pages[i] = load64(list + i * 8) & ~(uint64_t)MTT_FLAGS;
    region->length = (count << region->page_shift) - region->start;
    region->writable = load64(list) & MTT_WRITE;
    return true;
}

/* A UMEM's page is rounded up to a power of two, so only the mappings tell where it really ends. */
static bool region_holds(struct device *device, struct region *region, uint64_t offset,
                         uint64_t length)
{
    if (offset > region->length || length > region->length - offset)
        return false;
    for (uint64_t at = offset; at < offset + length; at = region->window_end)
        if (!try_window(device, region, at))
            return false;
    return true;
}

static bool place(struct command *command, struct object *queue, struct placement at,
                  const char *what, struct area *area)
{
    if (!REQUIRE(command, at.valid, "the UMEM valid bit of the %s is clear", what))
        return false;
    struct umem *umem = object_use(command, queue, KIND_UMEM, at.umem_id);
    if (!umem)
        return false;
    *area = (struct area){&umem->region, at.offset};
    return REQUIRE(command, region_holds(command->device, &umem->region, at.offset, at.length),
                   "the %s (%" PRIu64 " bytes at offset %#" PRIx64 ") lies outside its UMEM", what,
                   at.length, at.offset);
}

bool place_ring(struct command *command, struct object *queue, struct placement at,
                struct area *ring)
{
    if (!place(command, queue, at, "ring", ring))
        return false;
    uint64_t unit = 1ull << (ring->region->page_shift - 6);
    return REQUIRE(command, (ring->region->start + at.offset) % unit == 0,
                   "the ring's offset is not a multiple of %" PRIu64 ", a 64th of its UMEM's page",
                   unit);
}

bool place_record(struct command *command, struct object *queue, struct placement at,
                  struct area *record)
{
    at.length = RECORD_BYTES;
    return place(command, queue, at, "doorbell record", record) &&
           REQUIRE(command, (record->region->start + at.offset) % RECORD_BYTES == 0,
                   "the doorbell record is not aligned to 8 bytes");
}

const char *buffer_locate(struct device *device, const struct object *pd,
                          const struct buffer *buffer, bool write, struct area *found)
{
    struct mkey *mkey = object_in(&device->objects[KIND_MKEY], buffer->key >> 8);

    if (!mkey || mkey->key != buffer->key)
        return "there is no such lkey";
    if (mkey->pd != pd)
        return "the lkey belongs to another PD";
    if (write && !mkey->region.writable)
        return "the lkey has no write access";
    uint64_t offset = buffer->address - mkey->address;
    if (offset > mkey->region.length || buffer->length > mkey->region.length - offset)
        return "the buffer lies outside its memory region";
    *found = (struct area){&mkey->region, offset};
    return NULL;
}

static void release_umem(struct object *object)
{
    free(((struct umem *)object)->region.pages);
}

static void create_umem(struct command *command)
{
    const uint8_t *context = AT(create_umem_in, command->in, umem);
    struct umem *umem = object_create(command, sizeof(*umem));

    if (!umem)
        return;
    umem->object.release = release_umem;
    umem->region.page_shift = GET(umem, context, log_page_size) + PAGE_SHIFT_4K;
    umem->region.start = GET(umem, context, page_offset);
    region_load(command, &umem->region, AT(umem, context, mtt), GET64(umem, context, num_of_mtt));
}

static void release_mkey(struct object *object)
{
    free(((struct mkey *)object)->region.pages);
}

static void create_mkey(struct command *command)
{
    const uint8_t *in = command->in, *context = AT(create_mkey_in, in, memory_key_mkey_entry);
    uint32_t mode = GET(mkc, context, access_mode_4_2) << 2 | GET(mkc, context, access_mode_1_0);
    uint64_t pages = 2ull * GET(create_mkey_in, in, translations_octword_actual_size);
    uint64_t length = GET64(mkc, context, len);
    struct mkey *mkey = object_create(command, sizeof(*mkey));

    if (!mkey || !REQUIRE(command,
                          mode == ACCESS_MODE_MTT && !GET(mkc, context, free) &&
                              !GET(create_mkey_in, in, mkey_umem_valid),
                          "only keys with a page list of their own are modelled"))
        return;
    mkey->object.release = release_mkey;
    mkey->pd = object_use(command, &mkey->object, KIND_PD, GET(mkc, context, pd));
    mkey->key = mkey->object.id << 8 | GET(mkc, context, mkey_7_0);
    mkey->address = GET64(mkc, context, start_addr);
    mkey->region.page_shift = GET(mkc, context, log_page_size);
    mkey->region.start = mkey->address & ((1ull << mkey->region.page_shift) - 1);
    if (!region_load(command, &mkey->region, AT(create_mkey_in, in, klm_pas_mtt), pages))
        return;
    require_at_most(command, "len", length, mkey->region.length);
    mkey->region.length = length;
    mkey->region.writable = GET(mkc, context, lw);
}

const struct command_type memory_commands[] = {
    {0x200, "CREATE_MKEY", .run = create_mkey, KIND_MKEY, BYTES(create_mkey_in)},
    {0x202, "DESTROY_MKEY", .run = destroy_named_object, KIND_MKEY},
    {0x800, "ALLOC_PD", .run = create_plain_object, KIND_PD},
    {0x801, "DEALLOC_PD", .run = destroy_named_object, KIND_PD},
    {0x802, "ALLOC_UAR", .run = create_plain_object, KIND_UAR},
    {0x803, "DEALLOC_UAR", .run = destroy_named_object, KIND_UAR},
    {0xa08, "CREATE_UMEM", .run = create_umem, KIND_UMEM, BYTES(create_umem_in)},
    {0xa0a, "DESTROY_UMEM", .run = destroy_named_object, KIND_UMEM},
    {0},
};
