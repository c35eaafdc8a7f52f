/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending: frames are copied into shared memory, so the peer never holds a buffer of ours. */
#include "ring.h"

/* Of the first n packets, how many are of one segment, with no offload and a length that fits. */
static inline size_t count_plain(struct spw_packet *const *packets, size_t n, uint32_t max_len)
{
    size_t i = 0;

    while (i < n && likely(!(packets[i]->flags_ & (SPW_CHAINED_ | PACKET_OFFLOADS)) &&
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
        slots[i].flags_and_region = 0;
        slots[i].len = len;
        slots[i].offset = offset;
    }
    return n;
}

static size_t place_as_server(const struct ring *ring, struct spw_packet *const *packets, size_t n,
                              uint8_t **places)
{
    const struct shared_region *shared = ring->memory->regions;
    struct descriptor *slots = ring_slot(ring, ring->position);

    for (size_t i = 0; i < n; i++) {
        uint32_t first = slots[i].flags_and_region, len = packets[i]->len_;
        size_t room = slots[i].len, offset = slots[i].offset;

        if (unlikely(first & (uint32_t)DESCRIPTOR_NOT_PLAIN || len > room ||
                     offset + room > shared[first >> 16].size))
            return i;
        places[i] = shared[first >> 16].start + offset;
        prefetch_to_write(places[i]);
        slots[i].len = len;
    }
    return n;
}

/* Sends up to n frames of one slot each, short of the ring's end. Returns how many. */
static size_t put_plain(struct memif_txq *queue, struct ring *ring,
                        struct spw_packet *const *packets, size_t n)
{
    const struct descriptor *slots = ring_slot(ring, ring->position);
    uint8_t *places[BATCH];
    uint64_t bytes = 0;

    n = min_u64(min_u64(n, BATCH), ring_slots(ring) - (ring->position & ring->mask));
    n = min_u64(n, ring->ready);
    for (size_t i = 0; i < n; i += CACHE_LINE / sizeof(*slots))
        prefetch_to_write((const void *)&slots[i]);
    if (ring->is_client)
        n = place_as_client(ring, packets,
                            count_plain(packets, n, min_u32(queue->max_len, ring->buffer_len)),
                            places);
    else
        n = place_as_server(ring, packets, count_plain(packets, n, queue->max_len), places);
    for (size_t i = 0; i < n; i++) {
        size_t len = packets[i]->len_;

        copy_frame(places[i], spw_packet_data(packets[i]), len);
        bytes += len;
    }
    counter_add(&queue->base.packets, n);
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

/* Sends or drops one packet of any kind. Returns false if it stays the caller's. */
static bool put_any(struct memif_txq *queue, struct ring *ring, const struct spw_packet *packet)
{
    uint32_t len = spw_packet_total_len(packet);

    if (port_can_send(queue->base.port, len) && !(packet->flags_ & PACKET_OFFLOADS)) {
        uint32_t slots = slots_for(ring, len);

        if (!slots) {
            ring_look(ring);
            slots = slots_for(ring, len);
        }
        if (slots && scatter(ring, packet, len, slots)) {
            counter_add(&queue->base.packets, 1);
            counter_add(&queue->base.bytes, len);
            return true;
        }
        if (ring->ready < ring_slots(ring))
            return false;
    }
    port_count_drops(queue->base.port, SPW_DROP_TX_INVALID, 1);
    return true;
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
    const uint64_t sent_before = counter_read(&queue->base.packets);
    const uint16_t start = ring->position;
    size_t count = 0;

    memory_enter(ring->memory);
    if (ring->ready < n)
        ring_look(ring);
    while (count < n && ring->ready) {
        size_t taken = put_plain(queue, ring, packets + count, n - count);

        if (unlikely(!taken) && !(taken = put_any(queue, ring, packets[count])))
            break;
        count += taken;
    }
    if (ring->position != start) {
        ring_publish(ring);
        interrupt_if_asked(queue, ring);
    }
    if (unlikely(!memory_leave(ring->memory))) {
        ring_break(ring, "the shared memory has shrunk");
        txq_count_lost(&queue->base, SPW_DROP_TX_ERROR,
                       counter_read(&queue->base.packets) - sent_before);
    }
    return count;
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
    if (likely(!ring_is_broken(ring)))
        return taken;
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
        return false;
    memory_enter(ring->memory);
    atomic_fetch_add(ring->ours, 0); /* the fence */
    interrupt_if_asked(queue, ring);
    ring->unannounced = false;
    memory_leave(ring->memory);
    return false;
}
