/* SPDX-License-Identifier: BSD-3-Clause */
/* A device's life and BAR0. */
#include "device/fw/fw.h"
#include "device/rdma/qp.h"

#include <stdlib.h>

enum {
    UAR_CQ_ARM = 0x20,
    UAR_EQ_ARM = 0x40,
    UAR_EQ_UPDATE = 0x48,
    UAR_SEND = 0x800,
    UAR_SEND_ALTERNATE = 0x900,
    COMMAND_INTERFACE_REVISION = 5,
    COMMAND_QUEUE_SHAPE = 5 << 4 | 6, /* 2^5 slots of 2^6 bytes */
};
#define INITIALIZING (1u << 31)
#define RESETS_FIRMWARE (1u << 30)
#define EMBEDDED_CPU (1u << 23)
#define IN_SECONDS (1u << 29)

static void set_clock(struct device *device, uint64_t now)
{
    uint8_t *bar = device->host.bar;
    uint32_t beats = (uint32_t)(now / MILLISECONDS) & MASK_24;

    device->now = now;
    if (device->faults.dead)
        return;
    __atomic_store_n((uint64_t *)(bar + BAR_TIMER), htobe64(timestamp(device, false)),
                     __ATOMIC_RELAXED);
    if (device->card->timestamps != TIMESTAMP_FREE_RUNNING)
        __atomic_store_n((uint64_t *)(bar + BAR_REAL_TIME), htobe64(timestamp(device, true)),
                         __ATOMIC_RELAXED);
    __atomic_store_n(
        (uint32_t *)(bar + BAR_INITIALIZING),
        htobe32(
            (now < device->firmware.boot_ends ? INITIALIZING : 0) |
            (device->card->virtual_function ? 0 : RESETS_FIRMWARE) |
            (device->card->embedded_cpu && now >= device->firmware.boot_ends ? EMBEDDED_CPU : 0)),
        __ATOMIC_RELAXED);
    if (!device->faults.stalled && now >= device->firmware.busy_until)
        __atomic_store_n((uint32_t *)(bar + BAR_HEALTH_COUNTER), htobe32(beats), __ATOMIC_RELAXED);
}

static void fill_init_segment(struct device *device)
{
    const uint16_t *version = device->card->firmware;
    uint8_t *bar = device->host.bar;

    store16(bar + BAR_FIRMWARE, version[1]);
    store16(bar + BAR_FIRMWARE + 2, version[0]);
    store16(bar + BAR_FIRMWARE + 4, COMMAND_INTERFACE_REVISION);
    store16(bar + BAR_FIRMWARE + 6, version[2]);
    store64(bar + BAR_COMMAND_QUEUE, COMMAND_QUEUE_SHAPE);
    if (device->card->command_seconds) {
        store32(bar + BAR_COMMAND_TIMEOUT, IN_SECONDS | device->card->command_seconds);
        store32(bar + BAR_QUEUE_INIT_TIMEOUT, IN_SECONDS | 2);
    }
    store32(bar + BAR_HEALTH_FIRMWARE,
            (uint32_t)(version[0] << 24 | version[1] << 16 | version[2]));
}

struct device *device_create(const struct device_setup *setup, uint64_t now)
{
    struct device *device = calloc(1, sizeof(*device));

    if (!device)
        return NULL;
    device->configured_card = *setup->card;
    device->configured_card.flex_profile = setup->flex_profile;
    device->card = &device->configured_card;
    device->host = setup->host;
    device->wire = setup->wire;
    device->tally = setup->tally;
    device->steady = setup->steady;
    device->delays = setup->delays;
    device->runs_end_with_ring = setup->runs_end_with_ring;
    device->random = setup->seed;
    device->born = now;
    device->firmware.boot_ends = now + setup->boot_ns;
    device->faults.fail_command = setup->fail_command;
    if (!objects_init(device)) {
        device_destroy(device);
        return NULL;
    }
    device->tally->objects_leaked += device->tally->objects_live;
    device->tally->objects_live = 0;
    port_init(device, setup);
    fill_init_segment(device);
    set_clock(device, now);
    return device;
}

void device_destroy(struct device *device)
{
    device_count_stranded(device);
    objects_release(device);
    free(device->firmware.pages);
    free(device);
}

static bool write_uar(struct device *device, const struct object *uar, uint32_t offset,
                      const uint8_t *bytes, unsigned size)
{
    if (size == 8 && (offset == UAR_SEND || offset == UAR_SEND_ALTERNATE))
        sq_doorbell(device, uar, bytes);
    else if (size == 8 && offset == UAR_CQ_ARM)
        cq_arm_doorbell(device, uar, load64(bytes));
    else if (size == 4 && (offset == UAR_EQ_ARM || offset == UAR_EQ_UPDATE))
        eq_doorbell(device, uar, load32(bytes), offset == UAR_EQ_ARM);
    else
        return false;
    return true;
}

/* The low byte of the address is where the card tells the queue's shape, and is read-only. */
static void place_command_queue(struct device *device, uint32_t offset, const uint8_t *bytes,
                                unsigned size)
{
    memcpy(device->host.bar + offset, bytes, size);
    device->host.bar[BAR_COMMAND_DOORBELL - 1] = COMMAND_QUEUE_SHAPE;
}

void device_bar_write(struct device *device, uint32_t offset, const uint8_t *bytes, unsigned size)
{
    const struct object *uar = object_in(&device->objects[KIND_UAR], offset / PAGE_BYTES);
    const bool is_of_queue = offset >= BAR_COMMAND_QUEUE && offset + size <= BAR_COMMAND_DOORBELL;

    /* Crashed firmware still hears the request for a reset, which shares the queue's address. */
    if (device->faults.dead && !(device->faults.crashed && is_of_queue))
        return;
    if (size == 4 && offset == BAR_COMMAND_DOORBELL)
        device->commands_rung |= load32(bytes);
    else if (is_of_queue)
        place_command_queue(device, offset, bytes, size);
    else if (!uar || !write_uar(device, uar, offset % PAGE_BYTES, bytes, size))
        violation(device, "a store of %u bytes at BAR offset %#x, which is no doorbell", size,
                  offset);
}

void device_watch(struct device *device, const struct device_watcher *watcher)
{
    device->watcher = watcher;
}

static void fetch_for_writing(void *word)
{
    if (word)
        __atomic_fetch_or((uint32_t *)word, 0, __ATOMIC_RELAXED);
}

void device_fetch_doorbells(struct device *device)
{
    FOR_EACH(struct sq, sq, device, KIND_SQ)
    {
        fetch_for_writing(device->host.bar + sq->uar->id * PAGE_BYTES + UAR_SEND);
        fetch_for_writing(area_at(device, &sq->wq.record, 0));
    }
}

/* Whether a polled doorbell was written since the last look. */
static bool take_doorbell(uint8_t *doorbell)
{
    uint64_t *word = (uint64_t *)doorbell;

    return __atomic_load_n(word, __ATOMIC_RELAXED) &&
           __atomic_exchange_n(word, 0, __ATOMIC_ACQ_REL);
}

/* One store hides another, so any store stands for all the queues that could have made it. */
static void poll_uar(struct device *device, const struct object *uar)
{
    uint8_t *page = device->host.bar + uar->id * PAGE_BYTES;
    bool rung = take_doorbell(page + UAR_SEND);

    rung |= take_doorbell(page + UAR_SEND_ALTERNATE);
    if (take_doorbell(page + UAR_CQ_ARM))
        device->arm_doorbell_seen = true;
    if (!rung)
        return;
    FOR_EACH(struct sq, sq, device, KIND_SQ)
    {
        if (sq->uar == uar && sq->wq.state != WQ_RESET)
            sq_take_work(device, sq);
    }
}

static void poll_bar(struct device *device)
{
    if (take_doorbell(device->host.bar + BAR_COMMAND_DOORBELL))
        device->commands_rung = UINT32_MAX;
    FOR_EACH(struct object, uar, device, KIND_UAR)
    {
        poll_uar(device, uar);
    }
}

bool device_serve(struct device *device, uint64_t now)
{
    set_clock(device, now);
    device_count_stranded(device);
    if (device->faults.dead) {
        firmware_follow_reset(device);
        return false;
    }
    if (!device->host.reports_writes)
        poll_bar(device);
    device->commands_rung |= device->commands_deferred;
    device->commands_deferred = 0;
    bool ran = device->commands_rung && commands_run(device, device->commands_rung);

    device->commands_rung = 0;
    port_update_link(device);
    if (!device->faults.failed)
        firmware_ask_for_pages(device);
    dcts_drain(device);
    FOR_EACH(struct rq, rq, device, KIND_RQ)
    {
        if (rq->wq.state == WQ_ERROR)
            rq_flush(device, rq);
    }
    device_end_burst(device);
    return ran;
}
