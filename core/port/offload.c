/* SPDX-License-Identifier: BSD-3-Clause */
#include "offload.h"

#include "base/clock.h"
#include "mem/packet.h"
#include "net/finish.h"
#include "port.h"
#include "rings.h"
#include "sched/manual.h"

enum { BATCH = 32, LAST_NAPS = 100 };

/* Why a packet cannot be made one frame for the driver. */
struct obstacle {
    enum { IS_INVALID, HAS_NO_BUFFER, NEEDS_CUTTING } kind;
    enum invalid_cause cause;
    uint32_t found, limit;
};

static bool refuse(struct obstacle *obstacle, enum invalid_cause cause, uint32_t found,
                   uint32_t limit)
{
    *obstacle = (struct obstacle){IS_INVALID, cause, found, limit};
    return false;
}

static bool needs_software(const struct spw_txq *queue, const struct spw_packet *packet)
{
    return packet->flags_ & PACKET_OFFLOADS &&
           !(queue->port->driver->can_offload && queue->port->driver->can_offload(queue, packet));
}

typedef void write_fn(void *source, uint8_t *frame, uint32_t len);

/* Only a card with rx_chains has buffers that are shorter than its frames. */
__attribute__((noinline)) static struct spw_packet *make_chain(struct spw_pool *pool, uint32_t len,
                                                               write_fn *write, void *source)
{
    uint8_t frame[POOL_MAX_ROOM];
    struct spw_packet *first = NULL, *segment;

    write(source, frame, len);
    for (uint32_t done = 0; done < len; done += segment->len_) {
        if (!(segment = packet_alloc_for_driver(pool))) {
            spw_packet_free(first);
            return NULL;
        }
        segment->len_ = min_u32(len - done, pool->data_room);
        memcpy(spw_packet_data(segment), frame + done, segment->len_);
        if (first)
            spw_packet_chain(first, segment);
        else
            first = segment;
    }
    return first;
}

/* From the port's own pool, which allows for its transmit queues. NULL if that is empty. */
static inline struct spw_packet *make_frame(const struct spw_txq *queue, uint32_t len,
                                            write_fn *write, void *source)
{
    struct spw_pool *pool = __atomic_load_n(&queue->port->config.pool, __ATOMIC_ACQUIRE);

    if (unlikely(len > pool->data_room))
        return make_chain(pool, len, write, source);
    struct spw_packet *frame = packet_alloc_for_driver(pool);

    if (frame)
        write(source, spw_packet_data(frame), frame->len_ = len);
    return frame;
}

/* Cutting. */

static void write_cut(void *cutter, uint8_t *frame, uint32_t len)
{
    (void)len;
    cutter_write(cutter, frame);
}

/* The limits are a card's. Returns whether the packet is valid and fits in one frame. */
static bool check_tso(const struct spw_packet *packet, uint32_t max_len, struct cutter *cutter,
                      struct obstacle *obstacle)
{
    const uint32_t len = spw_packet_total_len(packet);

    cutter_begin(cutter, packet, 0);
    const uint32_t max_mss = max_len - min_u32(cutter->header_len, max_len);
    const bool is_long = cutter->payload_len > cutter->mss;

    if (packet->flags_ & SPW_TX_INNER && !cutter->tunnel.kind)
        return refuse(obstacle, INVALID_NO_TUNNEL, 0, 0);
    if (cutter->tunnel.inner.l4 != SPW_L4_TCP)
        return refuse(obstacle, INVALID_TSO_PROTOCOL, 0, 0);
    if (len > SOFTWARE_MAX_TSO_LEN)
        return refuse(obstacle, INVALID_TSO_LONG, len, SOFTWARE_MAX_TSO_LEN);
    if (cutter->header_len > TSO_MAX_HEADERS)
        return refuse(obstacle, INVALID_TSO_HEADERS, cutter->header_len, TSO_MAX_HEADERS);
    if (!cutter->mss || (is_long && cutter->mss > max_mss))
        return refuse(obstacle, INVALID_TSO_MSS, cutter->mss, max_mss);
    obstacle->kind = NEEDS_CUTTING;
    return !is_long;
}

enum progress { ALL_SENT, QUEUE_FULL, POOL_EMPTY, LINK_DOWN };

/* Only a packet's last frame counts as a packet. Leaves in *sent how many frames have gone. */
static enum progress send_cut(struct spw_txq *queue, struct cutter *cutter, unsigned batch,
                              uint32_t *sent)
{
    /* The driver would count each of the frames as lost. */
    if (queue->port->state == PORT_STARTED && !queue->port->link_up)
        return LINK_DOWN;
    cutter_prepare(cutter);
    for (; cutter_left(cutter); batch = BATCH) {
        struct spw_packet *frames[BATCH];
        uint32_t bytes[BATCH + 1] = {0}, n = 0;

        for (; n < batch && cutter_left(cutter); n++) {
            const uint32_t len = cutter_next_len(cutter);
            const struct cutter_place before = cutter->place;

            if (!(frames[n] = make_frame(queue, len, write_cut, cutter))) {
                cutter->place = before;
                break;
            }
            bytes[n + 1] = bytes[n] + len;
        }
        if (!n)
            return POOL_EMPTY;
        const uint32_t uncounted = n - !cutter_left(cutter);

        surplus_add(&queue->surplus, uncounted, bytes[n]);
        const uint32_t taken = queue->transmit(queue, frames, n);

        *sent += taken;
        if (taken < n) {
            surplus_add(&queue->surplus, (int64_t)taken - uncounted,
                        (int64_t)bytes[taken] - bytes[n]);
            spw_packet_free_bulk(frames + taken, n - taken);
            return QUEUE_FULL;
        }
    }
    counter_add(&queue->tso_frames, cutter->place.number);
    counter_add(&queue->tso_packets, 1);
    return ALL_SENT;
}

static void end_cutting(const struct spw_txq *queue, struct spw_packet *packet,
                        enum progress progress)
{
    if (progress == ALL_SENT)
        spw_packet_free(packet);
    else
        spw_drop(queue->port->id,
                 progress == LINK_DOWN ? SPW_DROP_TX_LINK_DOWN : SPW_DROP_POOL_EMPTY, &packet, 1);
}

/* Returns whether it took the packet. */
static bool begin_cutting(struct spw_txq *queue, struct spw_packet *packet, struct cutter *cutter)
{
    uint32_t sent = 0;
    const enum progress progress = send_cut(queue, cutter, BATCH, &sent);

    if (sent || progress == LINK_DOWN)
        surplus_add(&queue->surplus, 0, -(int64_t)spw_packet_total_len(packet));
    if (progress != QUEUE_FULL) {
        end_cutting(queue, packet, progress);
        return true;
    }
    if (sent) {
        queue->frames_sent = sent;
        queue->unfinished = packet;
        offload_keep_order(queue);
    }
    return sent;
}

/* The queue may well be full still, so it is tried with one frame first. */
bool offload_resume(struct spw_txq *queue)
{
    struct spw_packet *packet = queue->unfinished;
    const uint32_t before = queue->frames_sent;
    struct cutter cutter;

    cutter_begin(&cutter, packet, before);
    const enum progress progress = send_cut(queue, &cutter, 1, &queue->frames_sent);

    if (is_manual() && queue->frames_sent != before)
        manual_note_work();
    if (progress == QUEUE_FULL)
        return true;
    queue->unfinished = NULL;
    end_cutting(queue, packet, progress);
    return false;
}

/* It takes only the driver's place. Every longer way passes rings_transmit(), which waits too. */
static unsigned transmit_in_order(struct spw_txq *queue, struct spw_packet *const *packets,
                                  unsigned n)
{
    if (offload_is_behind(queue))
        return 0;
    atomic_compare_exchange_strong(&queue->burst, &(tx_burst_fn *){transmit_in_order},
                                   queue->transmit);
    return queue->transmit(queue, packets, n);
}

void offload_keep_order(struct spw_txq *queue)
{
    if (queue->unfinished)
        atomic_compare_exchange_strong(&queue->burst, &(tx_burst_fn *){queue->transmit},
                                       transmit_in_order);
}

void offload_give_up(struct spw_txq *queue, enum spw_drop_reason reason)
{
    struct spw_packet *packet = atomic_exchange(&queue->unfinished, NULL);

    if (packet)
        spw_drop(queue->port->id, reason, &packet, 1);
}

void offloads_finish(struct port *port)
{
    unsigned naps = port->failed || port->condition != DEVICE_WELL ? LAST_NAPS : 0;

    FOR_EACH_RING(struct spw_txq, ring, port, QUEUE_TX)
    {
        for (; ring->unfinished && naps < LAST_NAPS && txq_reclaim(ring); naps++)
            nap(NS_PER_MS);
        offload_give_up(ring, SPW_DROP_TX_STOPPED);
    }
}

/* Packets that make one frame each. */

struct copying {
    const struct spw_packet *packet;
    bool is_valid;
};

static void write_copy(void *source, uint8_t *frame, uint32_t len)
{
    struct copying *copying = source;

    read_with_tag(copying->packet, frame, len);
    copying->is_valid = set_checksums(frame, len, copying->packet->flags_);
}

static struct spw_packet *finish_copy(const struct spw_txq *queue, const struct spw_packet *packet,
                                      uint32_t len, struct obstacle *obstacle)
{
    struct copying copying = {packet, true};
    struct spw_packet *copy = make_frame(queue, len, write_copy, &copying);

    obstacle->kind = HAS_NO_BUFFER;
    if (copying.is_valid)
        return copy;
    spw_packet_free(copy);
    refuse(obstacle, INVALID_NO_TUNNEL, 0, 0);
    return NULL;
}

static bool finish_in_place(struct spw_packet *packet, struct obstacle *obstacle)
{
    if (!set_checksums(spw_packet_data(packet), packet->len_, packet->flags_))
        return refuse(obstacle, INVALID_NO_TUNNEL, 0, 0);
    if (packet->flags_ & SPW_TX_VLAN) {
        push_vlan_tag(spw_packet_data(packet), packet->tx_vlan_);
        spw_packet_prepend(packet, VLAN_TAG_LEN);
    }
    packet->flags_ &= (uint16_t)~PACKET_OFFLOADS;
    return true;
}

/* Its checksums stay, as they will only be set again. */
static void unfinish(struct spw_packet *packet, uint16_t asked)
{
    packet->flags_ |= asked;
    if (asked & SPW_TX_VLAN) {
        pop_vlan_tag(spw_packet_data(packet));
        spw_packet_trim_front(packet, VLAN_TAG_LEN);
    }
}

/* Gives the packet itself or a copy, with its offloads done; or NULL, having changed nothing. */
static struct spw_packet *finish(const struct spw_txq *queue, struct spw_packet *packet,
                                 uint32_t max_len, struct cutter *cutter, struct obstacle *obstacle)
{
    const uint32_t tag_len = packet->flags_ & SPW_TX_VLAN ? VLAN_TAG_LEN : 0;
    const uint32_t len = spw_packet_total_len(packet);
    const bool is_valid =
        (len >= ETH_HEADER_LEN || refuse(obstacle, INVALID_SHORT, len, ETH_HEADER_LEN)) &&
        (!(packet->flags_ & SPW_TX_TSO) || check_tso(packet, max_len, cutter, obstacle)) &&
        (len + tag_len <= max_len || refuse(obstacle, INVALID_LONG, len + tag_len, max_len));

    if (!is_valid)
        return NULL;
    if (packet->flags_ & PACKET_NOT_PLAIN || spw_packet_headroom(packet) < tag_len)
        return finish_copy(queue, packet, len + tag_len, obstacle);
    return finish_in_place(packet, obstacle) ? packet : NULL;
}

/* The frames of so many packets from the first on, and what software has done for each. */
struct batch {
    struct spw_packet *frames[BATCH];
    uint16_t done[BATCH];
    unsigned count, tags, copies;
};

static unsigned send_batch(struct spw_txq *queue, struct spw_packet *const *packets,
                           const struct batch *batch)
{
    if (batch->tags)
        surplus_add(&queue->surplus, 0, (int64_t)batch->tags * VLAN_TAG_LEN);
    const unsigned taken = queue->transmit(queue, batch->frames, batch->count);

    for (unsigned i = 0; batch->copies && i < taken; i++)
        if (batch->frames[i] != packets[i])
            spw_packet_free(packets[i]);
    for (unsigned i = taken; i < batch->count; i++) {
        if (batch->done[i] & SPW_TX_VLAN)
            surplus_add(&queue->surplus, 0, -VLAN_TAG_LEN);
        if (batch->frames[i] != packets[i])
            spw_packet_free(batch->frames[i]);
        else if (batch->done[i])
            unfinish(packets[i], batch->done[i]);
    }
    return taken;
}

/* Takes a packet that has met an obstacle, if it can. */
static bool take_alone(struct spw_txq *queue, struct spw_packet *packet, struct cutter *cutter,
                       const struct obstacle *obstacle)
{
    if (obstacle->kind == NEEDS_CUTTING)
        return begin_cutting(queue, packet, cutter);
    if (obstacle->kind == HAS_NO_BUFFER) {
        spw_drop(queue->port->id, SPW_DROP_POOL_EMPTY, &packet, 1);
        return true;
    }
    port_count_invalid(queue->port, packet, obstacle->cause, obstacle->found, obstacle->limit);
    spw_packet_free(packet);
    return true;
}

/* A packet is dropped only once all before it have gone, as the caller keeps all after one. */
unsigned offload_burst(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n,
                       uint32_t max_len)
{
    unsigned taken = 0;

    if (!needs_software(queue, packets[0]))
        return 0;
    while (taken < n && !atomic_load_explicit(&queue->unfinished, memory_order_relaxed)) {
        const unsigned most = min_u32(n - taken, BATCH);
        struct obstacle obstacle = {0};
        struct cutter cutter;
        struct batch batch;

        for (batch.count = batch.tags = batch.copies = 0; batch.count < most; batch.count++) {
            struct spw_packet *packet = packets[taken + batch.count];
            const uint16_t asked =
                needs_software(queue, packet) ? packet->flags_ & PACKET_OFFLOADS : 0;
            struct spw_packet *frame =
                asked ? finish(queue, packet, max_len, &cutter, &obstacle) : packet;

            if (!frame)
                break;
            batch.frames[batch.count] = frame;
            batch.done[batch.count] = asked;
            batch.tags += !!(asked & SPW_TX_VLAN);
            batch.copies += frame != packet;
        }
        const unsigned step = batch.count ? send_batch(queue, packets + taken, &batch)
                                          : take_alone(queue, packets[taken], &cutter, &obstacle);

        taken += step;
        if (!step || step < batch.count)
            break;
    }
    return taken;
}
