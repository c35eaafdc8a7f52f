/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory of shared, indirect and external mbufs, as regions. Each is registered when first met,
 * and goes when DPDK says that its memory does.
 */
#include <pthread.h>

#include <rte_alarm.h>
#include <rte_memory.h>
#include <rte_rwlock.h>

#include "datapath.h"

enum { MAX_RANGES = 96, SWEEP_AGAIN_US = 50000 };

/* DPDK's heap is pinned in windows of this size, which overlap by the longest segment. */
#define WINDOW ((uintptr_t)256 << 20)
#define EVENT_NAME "net_spinwire"

struct range {
    uintptr_t start, end;      /* both 0 once its memory has gone */
    struct spw_region *region; /* NULL if it could not be registered */
};

/* The first lock is held over registering. The second, which bursts share, is never held long. */
static pthread_mutex_t changing_ranges = PTHREAD_MUTEX_INITIALIZER;
static rte_rwlock_t ranges_lock = RTE_RWLOCK_INITIALIZER;
static struct range ranges[MAX_RANGES];
static atomic_uint losses; /* of memory */

static const struct range *find_range(uintptr_t start, uintptr_t end)
{
    for (const struct range *range = ranges; range < ranges + MAX_RANGES; range++)
        if (range->start <= start && end <= range->end)
            return range;
    return NULL;
}

/* With the write lock. Its region stays until a sweep finds that no packet points into it. */
static void close_range(struct range *range)
{
    range->start = range->end = 0;
}

static void sweep_later(void *unused);

/* No card can come up while a region's memory is gone, so it tries again until none is left. */
static void sweep(void)
{
    bool is_done = true;

    for (struct range *range = ranges; range < ranges + MAX_RANGES; range++) {
        rte_rwlock_read_lock(&ranges_lock);
        const bool is_closed = !range->end;

        rte_rwlock_read_unlock(&ranges_lock);
        if (!is_closed || !range->region)
            continue;
        if (spw_region_unregister(range->region))
            is_done = false;
        else
            range->region = NULL;
    }
    rte_eal_alarm_cancel(sweep_later, NULL);
    if (!is_done)
        rte_eal_alarm_set(SWEEP_AGAIN_US, sweep_later, NULL);
}

/*
 * It takes the place of those inside it. One that cannot be registered is listed all the same, so
 * that it is tried only once. It is void if memory has gone since the caller read `losses`.
 */
static int open_range(struct range wanted, unsigned seen_losses)
{
    struct range *place = NULL;

    sweep();
    rte_rwlock_write_lock(&ranges_lock);
    for (struct range *range = ranges; range < ranges + MAX_RANGES; range++) {
        if (wanted.start <= range->start && range->end <= wanted.end)
            close_range(range);
        if (!place && !range->end && !range->region)
            place = range;
    }
    rte_rwlock_write_unlock(&ranges_lock);
    if (!place)
        return -ENOSPC;
    const int err =
        spw_region_register(&wanted.region, (void *)wanted.start, wanted.end - wanted.start);

    if (err)
        QUEUE_LOG(WARNING, "mbufs in the memory at %p will be copied: %s", (void *)wanted.start,
                  spw_error());
    rte_rwlock_write_lock(&ranges_lock);
    *place = wanted;
    if (losses != seen_losses)
        close_range(place);
    rte_rwlock_write_unlock(&ranges_lock);
    return err;
}

static bool is_page(const struct rte_memseg_list *list, uintptr_t address)
{
    const uintptr_t offset = address - (uintptr_t)list->base_va;

    return offset < list->len && rte_fbarray_is_used((struct rte_fbarray *)&list->memseg_arr,
                                                     (unsigned)(offset / list->page_sz)) == 1;
}

bool memory_has_gap(uintptr_t start, uintptr_t end)
{
    const struct rte_memseg_list *list = rte_mem_virt2memseg_list((void *)start);

    if (!list)
        return false;
    for (start = RTE_ALIGN_FLOOR(start, list->page_sz); start < end; start += list->page_sz)
        if (!(list = rte_mem_virt2memseg_list((void *)start)) || !is_page(list, start))
            return true;
    return false;
}

/*
 * The pages of a heap around an address. Nothing tells when other memory goes, and the cards would
 * then send what it used to hold, so the app must map that itself.
 */
static struct range heap_around(uintptr_t address)
{
    const struct rte_memseg_list *list = rte_mem_virt2memseg_list((void *)address);

    if (!list || (list->external && !list->heap) || !is_page(list, address))
        return (struct range){0};
    const uintptr_t page = list->page_sz, window = RTE_ALIGN_FLOOR(address, WINDOW);
    struct range range = {.start = RTE_ALIGN_FLOOR(address, page)};

    range.end = range.start + page;
    while (range.start > window && is_page(list, range.start - page))
        range.start -= page;
    while (range.end < window + WINDOW + UINT16_MAX && is_page(list, range.end))
        range.end += page;
    return range;
}

static void release(void *segment)
{
    if (!is_forgetting)
        rte_pktmbuf_free_seg(segment);
}

/* Returns -ENOENT if the data is in no range. */
static int attach(struct spw_packet *packet, struct rte_mbuf *segment, uintptr_t data)
{
    rte_rwlock_read_lock(&ranges_lock);
    const struct range *range = find_range(data, data + segment->data_len);
    const int err = !range           ? -ENOENT
                    : !range->region ? -EFAULT
                                     : spw_packet_attach(packet, range->region, (void *)data,
                                                         segment->data_len, release, segment);

    rte_rwlock_read_unlock(&ranges_lock);
    return err;
}

bool packet_attach_segment(struct spw_packet *packet, struct rte_mbuf *segment)
{
    const uintptr_t data = rte_pktmbuf_mtod(segment, uintptr_t), end = data + segment->data_len;
    int err = attach(packet, segment, data);

    if (likely(err != -ENOENT))
        return !err;
    const unsigned seen_losses = losses;
    const struct range heap = heap_around(data);

    if (end > heap.end)
        return false;
    pthread_mutex_lock(&changing_ranges);
    if ((err = attach(packet, segment, data)) == -ENOENT && !open_range(heap, seen_losses))
        err = attach(packet, segment, data);
    pthread_mutex_unlock(&changing_ranges);
    return !err;
}

void memory_sweep(void)
{
    pthread_mutex_lock(&changing_ranges);
    sweep();
    pthread_mutex_unlock(&changing_ranges);
}

static void sweep_now(void *unused)
{
    (void)unused;
    memory_sweep();
}

/* For the threads that must not wait for a card. */
static void sweep_later(void *unused)
{
    spw_control_call(sweep_now, unused);
}

/* It waits for nothing, as freeing an mbuf inside the library may be what frees the memory. */
static bool close_overlapping(uintptr_t start, size_t size)
{
    bool any = false;

    rte_rwlock_write_lock(&ranges_lock);
    losses++;
    for (struct range *range = ranges; range < ranges + MAX_RANGES; range++) {
        if (start < range->end && range->start < start + size) {
            close_range(range);
            any = true;
        }
    }
    rte_rwlock_write_unlock(&ranges_lock);
    return any;
}

int queues_dma_map(struct rte_vdev_device *device, void *address, uint64_t iova, size_t size)
{
    const struct range range = {.start = (uintptr_t)address, .end = (uintptr_t)address + size};

    (void)device, (void)iova;
    pthread_mutex_lock(&changing_ranges);
    const int err = open_range(range, losses);

    pthread_mutex_unlock(&changing_ranges);
    if (err)
        rte_errno = -err;
    return err ? -1 : 0;
}

int queues_dma_unmap(struct rte_vdev_device *device, void *address, uint64_t iova, size_t size)
{
    (void)device, (void)iova;
    close_overlapping((uintptr_t)address, size);
    memory_sweep();
    return 0;
}

static void on_heap_event(enum rte_mem_event event, const void *address, size_t size, void *unused)
{
    (void)unused;
    if (event == RTE_MEM_EVENT_FREE && close_overlapping((uintptr_t)address, size))
        sweep_later(NULL);
}

/* With --no-huge or --legacy-mem the heap never shrinks, and DPDK offers no events of it. */
int queues_init(void)
{
    if (!mempools_follow() &&
        (!rte_mem_event_callback_register(EVENT_NAME, on_heap_event, NULL) || rte_errno == ENOTSUP))
        return 0;
    const int err = -rte_errno;

    QUEUE_LOG(ERR, "DPDK will not tell of its memory: %s", rte_strerror(-err));
    mempools_finish();
    return err;
}

void queues_finish(void)
{
    rte_mem_event_callback_unregister(EVENT_NAME, NULL);
    mempools_finish();
    close_overlapping(0, SIZE_MAX);
    pthread_mutex_lock(&changing_ranges);
    sweep();
    memset(ranges, 0, sizeof(ranges));
    pthread_mutex_unlock(&changing_ranges);
    rte_eal_alarm_cancel(sweep_later, NULL);
}
