/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending: frames are copied into shared memory, so the peer never holds a buffer of ours. */
#include "ring.h"

#include "port/offload.h"

#define NOT_PLAIN (SPW_CHAINED_ | PACKET_OFFLOADS)

/* A client's run of short frames: where each goes is known, so one pass does. Returns how many. */
static size_t copy_short_run(const struct ring *ring, struct spw_packet *const *packets, size_t n,
                             uint64_t *bytes)
{
    const uint32_t offset = ring->small_buffers + (ring->position & ring->mask) * SMALL_BUFFER_LEN;
    struct descriptor *slots = ring_slot(ring, ring->position);
    uint8_t *to = ring->memory->regions[0].start + offset;
    uint64_t sum = 0;
    size_t i;

#pragma GCC unroll 8
    for (size_t ahead = 0, end = ring_lookahead(ring, n); ahead < end; ahead++)
        prefetch_to_write(to + ahead * SMALL_BUFFER_LEN);
#pragma GCC unroll 4
    for (i = 0; i < n; i++) {
        const uint32_t len = packets[i]->len_;

        if (unlikely(packets[i]->flags_ & NOT_PLAIN || !is_short(len)))
            break;
        copy_frame(to + i * SMALL_BUFFER_LEN, spw_packet_data(packets[i]), len);
        descriptor_write(&slots[i], 0, offset + (uint32_t)i * SMALL_BUFFER_LEN, len);
        sum += len;
    }
    *bytes += sum;
    return i;
}

/* Of the first n packets, how many are of one segment, with no offload and a length that fits. */
static inline size_t count_plain(struct spw_packet *const *packets, size_t n, uint32_t max_len)
{
    size_t i = 0;

    while (i < n && likely(!(packets[i]->flags_ & NOT_PLAIN) &&
                           packets[i]->len_ - ETH_HEADER_LEN <= max_len - ETH_HEADER_LEN))
        i++;
    return i;
}

/* These two describe up to n frames of one slot each, and start to fetch their buffers. */
static size_t place_as_client(const struct ring *ring, struct spw_packet *const *packets, size_t n,
                              uint8_t **places)
{
    const uint32_t index = ring->position & ring->mask, stride = ring->stride;
    uint32_t small = ring->small_buffers + index * SMALL_BUFFER_LEN;
    uint32_t large = ring->buffers + index * stride;
    struct descriptor *slots = ring_slot(ring, index);
    uint8_t *start = ring->memory->regions[0].start;

    for (size_t i = 0; i < n; i++, small += SMALL_BUFFER_LEN, large += stride) {
        uint32_t len = packets[i]->len_, offset = len <= SMALL_BUFFER_LEN ? small : large;

        places[i] = start + offset;
        prefetch_to_write(places[i]);
        descriptor_write(&slots[i], 0, offset, len);
    }
    return n;
}

static size_t place_as_server(const struct ring *ring, struct spw_packet *const *packets, size_t n,
                              uint8_t **places)
{
    struct descriptor *slots = ring_slot(ring, ring->position);
    const uint32_t first = slots->flags_and_region;
    const struct shared_region region = plain_region(ring, first);

#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        const uint32_t len = packets[i]->len_;
        size_t room = slots[i].len, offset = slots[i].offset;

        if (unlikely(slots[i].flags_and_region != first || len > room ||
                     offset + room > region.size))
            return i;
        places[i] = region.start + offset;
        prefetch_to_write(places[i]);
        slots[i].len = len;
    }
    return n;
}

/* Frames of any length that one slot holds, in two passes. Returns how many. */
static size_t copy_plain(const struct ring *ring, uint32_t max_len,
                         struct spw_packet *const *packets, size_t n, uint64_t *bytes)
{
    uint8_t *places[BATCH];
    uint64_t sum = 0;

    if (ring->is_client)
        n = place_as_client(ring, packets,
                            count_plain(packets, n, min_u32(max_len, ring->buffer_len)), places);
    else
        n = place_as_server(ring, packets, count_plain(packets, n, max_len), places);
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        size_t len = packets[i]->len_;

        copy_frame(places[i], spw_packet_data(packets[i]), len);
        sum += len;
    }
    *bytes += sum;
    return n;
}

/* Sends up to n frames of one slot each, and returns how many. */
static size_t put_plain(struct memif_txq *queue, struct ring *ring,
                        struct spw_packet *const *packets, size_t n)
{
    const struct descriptor *slots = ring_slot(ring, ring->position);
    uint64_t bytes = 0;

    n = ring_batch(ring, n);
    for (size_t i = 0, end = ring_lookahead(ring, n); i < end; i += SLOTS_PER_LINE)
        prefetch_to_write((const void *)&slots[i]);
    if (ring->is_client && is_short(packets[0]->len_))
        n = copy_short_run(ring, packets, n, &bytes);
    else
        n = copy_plain(ring, queue->max_len, packets, n, &bytes);
    counter_add(&queue->base.bytes, bytes);
    ring_advance(ring, (uint32_t)n);
    return n;
}

struct buffer {
    uint32_t region, offset, room;
};

static struct buffer buffer_at(const struct ring *ring, uint32_t position)
{
    const struct descriptor *slot = ring_slot(ring, position);

    if (ring->is_client)
        return (struct buffer){0, ring->buffers + (position & ring->mask) * ring->stride,
                               ring->buffer_len};
    return (struct buffer){slot->flags_and_region >> 16, slot->offset, slot->len};
}

/* How many slots a frame needs; 0 if those that are ready cannot hold it. */
static uint32_t slots_for(const struct ring *ring, uint32_t len)
{
    uint64_t room = 0;

    for (uint32_t used = 0; used < ring->ready;)
        if ((room += buffer_at(ring, ring->position + used++).room) >= len)
            return used;
    return 0;
}

/* The buffers are read a second time here, and may no longer be what slots_for() saw. */
static bool scatter(struct ring *ring, const struct spw_packet *packet, uint32_t len,
                    uint32_t slots)
{
    uint32_t done = 0, used = 0;

    for (; used < slots && done < len; used++) {
        const struct buffer buffer = buffer_at(ring, ring->position + used);
        uint8_t *to = memory_find(ring->memory, buffer.region, buffer.offset, buffer.room);

        if (!to)
            break;
        uint32_t part = spw_packet_read(packet, done, to, min_u32(buffer.room, len - done));
        done += part;
        descriptor_write(ring_slot(ring, ring->position + used),
                         buffer.region << 16 | (done < len ? DESCRIPTOR_CONTINUES : 0),
                         buffer.offset, part);
    }
    if (done < len)
        ring_break(ring, "a buffer lies outside the shared memory");
    else
        ring_advance(ring, used);
    return done == len;
}

enum fate { SENT, DROPPED, LEFT_TO_CALLER };

/* For one packet of any kind. */
static enum fate put_any(struct memif_txq *queue, struct ring *ring,
                         const struct spw_packet *packet)
{
    struct port *port = queue->base.port;
    uint32_t len = spw_packet_total_len(packet);

    if (packet->flags_ & PACKET_OFFLOADS)
        return LEFT_TO_CALLER;
    if (!port_can_send(port, len)) {
        port_count_unsendable(port, packet, port_max_frame(port));
        return DROPPED;
    }
    uint32_t slots = slots_for(ring, len);
    if (!slots) {
        ring_look(ring);
        slots = slots_for(ring, len);
    }
    if (slots && scatter(ring, packet, len, slots)) {
        counter_add(&queue->base.bytes, len);
        return SENT;
    }
    if (ring->ready < ring_slots(ring))
        return LEFT_TO_CALLER;
    port_count_invalid(port, packet, INVALID_FOR_RING, len, 0);
    return DROPPED;
}

static void interrupt_if_asked(struct memif_txq *queue, struct ring *ring)
{
    ring->unannounced =
        atomic_load_explicit(&ring->shared->flags, memory_order_relaxed) & RING_NO_INTERRUPTS;
    if (likely(ring->unannounced))
        return;
    memif_interrupt_send(ring->interrupt);
    counter_add(&queue->interrupts, 1);
}

static size_t write_ring(struct memif_txq *queue, struct ring *ring,
                         struct spw_packet *const *packets, size_t n)
{
    const uint16_t start = ring->position;
    size_t count = 0, dropped = 0;

    memory_enter(ring->memory);
    if (ring->ready < n)
        ring_look(ring);
    while (count < n && ring->ready) {
        size_t taken = put_plain(queue, ring, packets + count, n - count);

        if (unlikely(!taken)) {
            const enum fate fate = put_any(queue, ring, packets[count]);

            if (fate == LEFT_TO_CALLER)
                break;
            dropped += fate == DROPPED;
            taken = 1;
        }
        count += taken;
    }
    if (ring->position != start) {
        ring_publish(ring);
        interrupt_if_asked(queue, ring);
    }
    if (unlikely(!memory_leave(ring->memory))) {
        ring_break(ring, "the shared memory has shrunk");
        port_count_drops(queue->base.port, SPW_DROP_TX_ERROR, count - dropped);
    } else {
        counter_add(&queue->base.packets, count - dropped);
    }
    return count;
}

/* A burst that stopped for an offload has not found the ring full. */
__attribute__((noinline)) static unsigned
send_rest(struct memif_txq *queue, struct spw_packet *const *packets, unsigned n, unsigned taken)
{
    taken = offload_rest(&queue->base, packets, n, taken, queue->max_len);
    queue->was_full = taken < n;
    return taken;
}

unsigned memif_transmit(struct spw_txq *base, struct spw_packet *const *packets, unsigned n)
{
    struct memif_txq *queue = (struct memif_txq *)base;
    struct ring *ring = atomic_load(&queue->ring);

    if (unlikely(!ring)) {
        spw_drop(base->port->id, SPW_DROP_TX_LINK_DOWN, packets, n);
        return n;
    }
    unsigned taken = ring_is_broken(ring) ? 0 : (unsigned)write_ring(queue, ring, packets, n);
    spw_packet_free_bulk(packets, taken);
    queue->was_full = taken < n;
    if (likely(!ring_is_broken(ring)))
        return likely(taken >= n) ? n : send_rest(queue, packets, n, taken);
    port_wake(base->port);
    spw_drop(base->port->id, SPW_DROP_TX_ERROR, packets + taken, n - taken);
    return n;
}

/*
 * A burst has no fence between its index and the peer's flag, as that would wait for every line
 * that it wrote. So it can miss a peer that is just falling asleep, and this looks once more.
 */
bool memif_announce(struct spw_txq *base)
{
    struct memif_txq *queue = (struct memif_txq *)base;
    struct ring *ring = atomic_load(&queue->ring);

    if (!ring || !ring->unannounced)
        return ring && queue->was_full;
    memory_enter(ring->memory);
    atomic_fetch_add(ring->ours, 0); /* the fence */
    interrupt_if_asked(queue, ring);
    ring->unannounced = false;
    memory_leave(ring->memory);
    return queue->was_full;
}
