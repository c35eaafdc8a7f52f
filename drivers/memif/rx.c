/* SPDX-License-Identifier: BSD-3-Clause */
/* Receiving: frames are copied out of shared memory, and only the copy is ever looked at. */
#include <netinet/in.h>

#include "net/headers.h"
#include "ring.h"

struct frame {
    const uint8_t *data;
    size_t len;
};

/* UDP over IPv4 with no options needs no parser. */
static inline uint8_t type_of(const uint8_t *frame, uint32_t len)
{
    uint32_t type_and_version, fragment_and_protocol;

    memcpy(&type_and_version, frame + 12, 4);
    memcpy(&fragment_and_protocol, frame + 20, 4);
    if (likely(len >= 42 && (type_and_version & htonl(0xffffff00)) == htonl(0x08004500) &&
               (fragment_and_protocol & htonl(0x3fff00ff)) == htonl(IPPROTO_UDP)))
        return headers_rx_type((struct spw_headers){.l3 = SPW_L3_IPV4, .l4 = SPW_L4_UDP});
    return headers_rx_type(spw_parse(frame, len));
}

/* Checks up to n slots, as far as each is one good frame in one region, and starts to fetch those.
 */
static size_t find_plain(const struct ring *ring, uint32_t max_len, struct frame *frames, size_t n)
{
    const struct descriptor *slots = ring_slot(ring, ring->position);

    for (size_t i = 0, end = ring_lookahead(ring, n); i < end; i += SLOTS_PER_LINE)
        __builtin_prefetch((const void *)&slots[i]);
    const uint32_t first = slots->flags_and_region;
    const struct shared_region region = plain_region(ring, first);

#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        size_t len = slots[i].len, offset = slots[i].offset;

        if (unlikely(slots[i].flags_and_region != first ||
                     len - ETH_HEADER_LEN > max_len - ETH_HEADER_LEN || offset + len > region.size))
            return i;
        frames[i] = (struct frame){region.start + offset, len};
        __builtin_prefetch(frames[i].data);
    }
    return n;
}

/* Takes up to n frames of one slot each, and returns how many. */
static size_t take_plain(const struct memif_rxq *queue, struct ring *ring,
                         struct spw_packet **packets, size_t n, uint64_t *bytes)
{
    const struct packet_head head = *(const struct packet_head *)&queue->model;
    const size_t data_offset = (size_t)queue->model.offset_;
    const bool wants_type = queue->wants_type;
    struct frame frames[BATCH];
    uint64_t sum = 0;

    n = find_plain(ring, queue->max_len, frames, ring_batch(ring, n));
    if (unlikely(!n || !pool_get(queue->base.pool, packets, n)))
        return 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        struct spw_packet *packet = packets[i];
        uint8_t *data = (uint8_t *)packet + data_offset;
        size_t len = frames[i].len;

        *(struct packet_head *)packet = head;
        packet->len_ = (uint32_t)len;
        copy_frame(data, frames[i].data, len);
        if (wants_type)
            packet->rx_type_ = type_of(data, (uint32_t)len);
        sum += len;
    }
    *bytes += sum;
    ring_advance(ring, (uint32_t)n);
    return n;
}

/* Copies what fits of the next frame. Returns its slots, or 0 if it is not all there or is bad. */
static uint32_t gather(struct ring *ring, uint8_t *to, uint32_t room, uint64_t *total)
{
    for (uint32_t used = 0; used < ring->ready;) {
        const struct descriptor *slot = ring_slot(ring, ring->position + used++);
        uint32_t first = slot->flags_and_region, len = slot->len;
        const uint8_t *from = memory_find(ring->memory, first >> 16, slot->offset, len);

        if (!from) {
            ring_break(ring, "a frame lies outside the shared memory");
            return 0;
        }
        if (*total < room)
            memcpy(to + *total, from, min_u64(len, room - *total));
        *total += len;
        if (!(first & DESCRIPTOR_CONTINUES))
            return used;
    }
    if (ring->ready == ring_slots(ring))
        ring_break(ring, "a chain of buffers has no end");
    ring->ready = 0; /* so that the next burst looks for the rest */
    return 0;
}

/* Takes or drops one frame of any kind, and returns how many it took. */
static size_t take_any(const struct memif_rxq *queue, struct ring *ring, struct spw_packet **packet,
                       uint64_t *bytes)
{
    uint64_t len = 0;

    packets_stamp(packet, 1, &queue->model);
    uint32_t used = gather(ring, spw_packet_data(*packet), queue->max_len, &len);
    /* DPDK 22.11 sets this flag but does not always clear it when it uses the slot again. */
    for (uint32_t i = 0; i + 1 < used; i++)
        ring_slot(ring, ring->position + i)->flags_and_region &= ~(uint32_t)DESCRIPTOR_CONTINUES;
    ring_advance(ring, used);
    if (!used || len < ETH_HEADER_LEN || len > queue->max_len) {
        if (used)
            port_note_dropped_frame(
                queue->base.port,
                len < ETH_HEADER_LEN ? SPW_DROP_RX_BAD_FRAME : SPW_DROP_RX_OVERSIZE,
                spw_packet_data(*packet), (uint32_t)min_u64(len, queue->max_len),
                (uint32_t)min_u64(len, UINT32_MAX));
        pool_put(queue->base.pool, packet, 1);
        return 0;
    }
    (*packet)->len_ = (uint32_t)len;
    if (queue->wants_type)
        (*packet)->rx_type_ = type_of(spw_packet_data(*packet), (uint32_t)len);
    *bytes += len;
    return 1;
}

/* A client offers those slots' buffers again. */
static void give_back(const struct ring *ring, uint16_t from, uint32_t n)
{
    const uint32_t mask = ring->mask, buffers = ring->buffers, stride = ring->stride;
    const uint32_t len = ring->buffer_len;
    struct descriptor *slots = ring->shared->slots;

    if (ring->is_client) {
#pragma GCC unroll 4
        for (uint32_t at = from; at != from + n; at++)
            descriptor_write(&slots[at & mask], 0, buffers + (at & mask) * stride, len);
    }
    ring_publish(ring);
}

static void ask_for_interrupts(struct ring *ring, bool wanted)
{
    ring->wants_interrupts = wanted;
    atomic_store(&ring->shared->flags, wanted ? 0 : RING_NO_INTERRUPTS);
}

/* With the pool empty, frames wait in the ring. Dropped ones count towards n, to bound the work. */
static unsigned read_ring(struct memif_rxq *queue, struct ring *ring, struct spw_packet **packets,
                          unsigned n)
{
    const uint16_t start = ring->position;
    uint64_t bytes = 0;
    size_t count = 0;

    if (unlikely(ring_is_broken(ring))) {
        port_wake(queue->base.port);
        return 0;
    }
    memory_enter(ring->memory);
    if (ring->ready < n)
        ring_look(ring);
    for (size_t left = n; left && ring->ready;) {
        size_t taken = take_plain(queue, ring, packets + count, left, &bytes);

        count += taken;
        left -= taken;
        if (likely(taken))
            continue;
        if (!pool_get(queue->base.pool, packets + count, 1))
            break;
        count += take_any(queue, ring, packets + count, &bytes);
        left--;
    }
    if (ring->position != start) {
        give_back(ring, start, (uint16_t)(ring->position - start));
        if (unlikely(ring->wants_interrupts))
            ask_for_interrupts(ring, false);
    }
    if (unlikely(!memory_leave(ring->memory))) {
        ring_break(ring, "the shared memory has shrunk");
        spw_drop(queue->base.port->id, SPW_DROP_RX_ERROR, packets, (unsigned)count);
        return 0;
    }
    counter_add(&queue->base.packets, count);
    counter_add(&queue->base.bytes, bytes);
    return (unsigned)count;
}

/* A client may bring more rings than the port has queues. Those of one queue take turns. */
unsigned memif_receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct memif_rxq *queue = (struct memif_rxq *)base;
    struct ring *first = atomic_load(&queue->ring);
    unsigned count;

    if (unlikely(!first || base->port->state != PORT_STARTED))
        return 0;
    const struct ring *last = first->served;
    do {
        first->served = first->served->next;
        count = read_ring(queue, first->served, packets, n);
    } while (!count && first->served != last);
    return count;
}

int memif_arm(struct spw_rxq *base)
{
    const struct memif_rxq *queue = (struct memif_rxq *)base;
    struct ring *first = atomic_load(&queue->ring), *ring = first;
    bool frames_wait = false;

    /* The worker is woken when the queue gets a ring. */
    if (!first)
        return queue->epoll;
    memif_clear_edges(queue->epoll);
    memory_enter(first->memory);
    do {
        if (!ring_is_broken(ring)) {
            ask_for_interrupts(ring, true);
            ring_look(ring);
            frames_wait |= ring->ready > 0;
        }
    } while ((ring = ring->next) != first);
    memory_leave(first->memory);
    return frames_wait ? -1 : queue->epoll;
}

void memif_rx_begin(struct ring *ring)
{
    memory_enter(ring->memory);
    ask_for_interrupts(ring, false);
    give_back(ring, 0, ring_slots(ring));
    memory_leave(ring->memory);
}

uint32_t memif_rx_end(struct ring *ring)
{
    uint32_t frames = 0;

    memory_enter(ring->memory);
    ring_look(ring);
    for (uint32_t i = 0; i < ring->ready; i++)
        frames += !(ring_slot(ring, ring->position + i)->flags_and_region & DESCRIPTOR_CONTINUES);
    return memory_leave(ring->memory) ? frames : 0;
}
