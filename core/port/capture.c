/* SPDX-License-Identifier: BSD-3-Clause */
#include "capture.h"

#if HAVE_PCAP
#include <pcap/bpf.h>
#endif

#include "base/clock.h"
#include "port.h"
#include "rings.h"
#include "sched/worker.h"

enum { MACS_LEN = 12, TAG_LEN = 4, TX_CHUNK = 64 };

struct frame {
    const uint8_t *data;
    uint32_t len, at_hand;
};

/* As on the wire: in one piece, and with the tag that the card took off or will put in. */
static struct frame frame_of(const struct spw_packet *packet, uint32_t direction, uint8_t *room)
{
    const int tag = direction == CAPTURE_IN        ? spw_packet_vlan(packet)
                    : packet->flags_ & SPW_TX_VLAN ? packet->tx_vlan_
                                                   : -1;
    const uint32_t len = spw_packet_total_len(packet);

    if (tag >= 0 && len >= MACS_LEN) {
        const uint32_t head = MACS_LEN + TAG_LEN;

        spw_packet_read(packet, 0, room, MACS_LEN);
        memcpy(room + MACS_LEN, (uint8_t[]){0x81, 0, (uint8_t)(tag >> 8), (uint8_t)tag}, TAG_LEN);
        return (struct frame){
            room, len + TAG_LEN,
            head + spw_packet_read(packet, MACS_LEN, room + head, MAX_SNAP_LEN - head)};
    }
    if (spw_packet_next(packet))
        return (struct frame){room, len, spw_packet_read(packet, 0, room, MAX_SNAP_LEN)};
    return (struct frame){spw_packet_data(packet), len, len};
}

static bool passes(const struct filter *filter, const struct frame *frame)
{
#if HAVE_PCAP
    return !filter->len || bpf_filter((const struct bpf_insn *)filter->code, frame->data,
                                      frame->len, frame->at_hand);
#else
    (void)filter, (void)frame;
    return true;
#endif
}

/* How far a lane has been written, and what was lost. None of it shows until it is committed. */
struct draft {
    uint64_t head, lost_before, lost, kept;
};

/* A capture in use by this thread. */
struct visit {
    struct capture *capture;
    struct lane *lane;
    uint64_t wall_ns;
    struct draft draft;
};

static void leave(struct capture_slot *slot)
{
    if (atomic_fetch_sub(&slot->visitors, 1) == 1 && !atomic_load(&slot->capture))
        event_raise(&slot->left);
}

static bool enter(struct visit *visit, struct capture_slot *slot, uint32_t direction)
{
    if (!atomic_load_explicit(&slot->capture, memory_order_relaxed))
        return false;
    atomic_fetch_add(&slot->visitors, 1);
    struct capture *capture = atomic_load(&slot->capture);
    if (!capture || !(capture->directions & direction)) {
        leave(slot);
        return false;
    }
    if (!this_worker)
        pthread_mutex_lock(&capture->last_lane_lock);
    struct lane *lane = &capture->lanes[this_worker ? this_worker->index : capture->lane_count - 1];
    *visit = (struct visit){capture,
                            lane,
                            wall_ns(),
                            {.head = counter_read(&lane->head), .lost_before = lane->lost_before}};
    return true;
}

static void copy(struct visit *visit, const struct spw_packet *packet, uint32_t direction)
{
    const struct capture *capture = visit->capture;
    const struct frame frame = frame_of(packet, direction, visit->lane->frame);
    const uint32_t kept = min_u32(frame.at_hand, capture->snap_len);
    struct draft *draft = &visit->draft;

    if (!passes(&capture->filter, &frame))
        return;
    const uint64_t tail = atomic_load_explicit(&visit->lane->tail, memory_order_acquire);
    if (draft->head + record_size(kept) - tail > capture->lane_size) {
        draft->lost++;
        draft->lost_before++;
        return;
    }
    struct record *record = lane_record(capture, visit->lane, draft->head);
    *record = (struct record){visit->wall_ns, draft->lost_before, frame.len, kept, direction, 0};
    memcpy(record + 1, frame.data, kept);
    draft->head += record_size(kept);
    draft->lost_before = 0;
    draft->kept++;
}

static void commit_and_leave(const struct visit *visit, const struct draft *draft,
                             struct capture_slot *slot, struct port *port)
{
    visit->lane->lost_before = draft->lost_before;
    counter_add(&visit->lane->lost, draft->lost);
    atomic_store_explicit(&visit->lane->head, draft->head, memory_order_release);
    if (draft->kept)
        atomic_fetch_add(&port->captured, draft->kept);
    if (draft->lost)
        atomic_fetch_add(&port->capture_lost, draft->lost);
    if (!this_worker)
        pthread_mutex_unlock(&visit->capture->last_lane_lock);
    leave(slot);
}

unsigned capture_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    struct port *port = queue->port;

    n = rings_receive(queue, packets, n);
    for (struct capture_slot *slot = port->captures; n && slot < port->captures + MAX_CAPTURES;
         slot++) {
        struct visit visit;

        if (!enter(&visit, slot, CAPTURE_IN))
            continue;
        for (unsigned i = 0; i < n; i++)
            copy(&visit, packets[i], CAPTURE_IN);
        commit_and_leave(&visit, &visit.draft, slot, port);
    }
    return n;
}

/*
 * A packet may be freed as it is taken, so each is copied first, and only those that the queue took
 * are committed. The captures nest, with the driver innermost.
 */
static unsigned send_past(struct capture_slot *slot, struct spw_txq *queue,
                          struct spw_packet *const *packets, unsigned n)
{
    const struct capture_slot *end = queue->port->captures + MAX_CAPTURES;
    struct draft after[TX_CHUNK + 1];
    struct visit visit;

    while (slot < end && !enter(&visit, slot, CAPTURE_OUT))
        slot++;
    if (slot == end)
        return software_transmit(queue, packets, n);
    after[0] = visit.draft;
    for (unsigned i = 0; i < n; i++) {
        copy(&visit, packets[i], CAPTURE_OUT);
        after[i + 1] = visit.draft;
    }
    const unsigned taken = send_past(slot + 1, queue, packets, n);
    commit_and_leave(&visit, &after[taken], slot, queue->port);
    return taken;
}

unsigned capture_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    unsigned done = 0, chunk, taken;

    do {
        chunk = min_u32(n - done, TX_CHUNK);
        taken = send_past(queue->port->captures, queue, packets + done, chunk);
        done += taken;
    } while (taken == chunk && done < n);
    return done;
}

static void count_captures(struct port *port, int more)
{
    pthread_mutex_lock(&port->view);
    port->capture_count += (unsigned)more;
    queues_choose_bursts(port);
    pthread_mutex_unlock(&port->view);
}

int capture_attach(struct port *port, struct capture *capture)
{
    for (struct capture_slot *slot = port->captures; slot < port->captures + MAX_CAPTURES; slot++) {
        if (atomic_exchange(&slot->taken, true))
            continue;
        atomic_store(&slot->capture, capture);
        count_captures(port, 1);
        return 0;
    }
    return fail(EBUSY, "port %u has %d captures already; end one first", port->id, MAX_CAPTURES);
}

void capture_detach(struct port *port, const struct capture *capture)
{
    for (struct capture_slot *slot = port->captures; slot < port->captures + MAX_CAPTURES; slot++) {
        if (atomic_load(&slot->capture) != capture)
            continue;
        atomic_store(&slot->capture, NULL);
        count_captures(port, -1);
        WAIT_UNTIL(&slot->left, !slot->visitors, FOREVER);
        atomic_store(&slot->taken, false);
    }
}
