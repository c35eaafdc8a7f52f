/* SPDX-License-Identifier: BSD-3-Clause */
#include "capture.h"

#if HAVE_PCAP
#include <pcap/bpf.h>
#endif

#include "base/clock.h"
#include "net/finish.h"
#include "port.h"
#include "rings.h"
#include "sched/worker.h"

enum { TX_CHUNK = 64, NOT_DROPPED = -1 };

static struct capture_slot drop_slots[MAX_CAPTURES];
atomic_uint drop_captures;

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

    if (tag >= 0 && len >= ETH_ADDRESSES_LEN) {
        const uint32_t read =
            spw_packet_read(packet, 0, room + VLAN_TAG_LEN, MAX_SNAP_LEN - VLAN_TAG_LEN);

        push_vlan_tag(room + VLAN_TAG_LEN, (uint16_t)tag);
        return (struct frame){room, len + VLAN_TAG_LEN, read + VLAN_TAG_LEN};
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
    struct port *port; /* NULL for SPW_NO_PORT */
    uint32_t direction;
    int reason; /* NOT_DROPPED, or the packets' */
    uint64_t wall_ns;
    struct draft draft;
};

static void leave(struct capture_slot *slot)
{
    if (atomic_fetch_sub(&slot->visitors, 1) == 1 && !atomic_load(&slot->capture))
        event_raise(&slot->left);
}

static bool wants(const struct capture *capture, const struct visit *visit)
{
    return capture->directions & visit->direction &&
           (!capture->port || capture->port == visit->port) &&
           (visit->reason == NOT_DROPPED || capture->reasons[visit->reason]);
}

/* The visit has its port, direction and reason, and gets the rest. */
static bool enter(struct visit *visit, struct capture_slot *slot)
{
    if (!atomic_load_explicit(&slot->capture, memory_order_relaxed))
        return false;
    atomic_fetch_add(&slot->visitors, 1);
    struct capture *capture = atomic_load(&slot->capture);
    if (!capture || !wants(capture, visit)) {
        leave(slot);
        return false;
    }
    if (!this_worker)
        pthread_mutex_lock(&capture->last_lane_lock);
    struct lane *lane = &capture->lanes[this_worker ? this_worker->index : capture->lane_count - 1];
    visit->capture = capture;
    visit->lane = lane;
    visit->wall_ns = wall_ns();
    visit->draft =
        (struct draft){.head = counter_read(&lane->head), .lost_before = lane->lost_before};
    return true;
}

static void copy_frame(struct visit *visit, struct frame frame)
{
    const struct capture *capture = visit->capture;
    struct draft *draft = &visit->draft;

    if (!passes(&capture->filter, &frame))
        return;
    const char *reason = visit->reason == NOT_DROPPED ? "" : spw_drop_name((unsigned)visit->reason);
    const struct record header = {.wall_ns = visit->wall_ns,
                                  .lost_before = draft->lost_before,
                                  .len = frame.len,
                                  .kept = min_u32(frame.at_hand, capture->snap_len),
                                  .direction = visit->direction,
                                  .port = visit->port ? (uint16_t)visit->port->id : SPW_NO_PORT,
                                  .reason_len = (uint16_t)strlen(reason)};
    const uint64_t tail = atomic_load_explicit(&visit->lane->tail, memory_order_acquire);
    if (draft->head + record_size(&header) - tail > capture->lane_size) {
        draft->lost++;
        draft->lost_before++;
        return;
    }
    struct record *record = lane_record(capture, visit->lane, draft->head);
    *record = header;
    memcpy(mempcpy(record + 1, frame.data, header.kept), reason, header.reason_len);
    draft->head += record_size(&header);
    draft->lost_before = 0;
    draft->kept++;
}

static void copy(struct visit *visit, const struct spw_packet *packet)
{
    copy_frame(visit, frame_of(packet, visit->direction, visit->lane->frame));
}

static void commit_and_leave(const struct visit *visit, const struct draft *draft,
                             struct capture_slot *slot)
{
    visit->lane->lost_before = draft->lost_before;
    counter_add(&visit->lane->lost, draft->lost);
    atomic_store_explicit(&visit->lane->head, draft->head, memory_order_release);
    if (draft->kept && visit->port)
        atomic_fetch_add(&visit->port->captured, draft->kept);
    if (draft->lost && visit->port)
        atomic_fetch_add(&visit->port->capture_lost, draft->lost);
    if (!this_worker)
        pthread_mutex_unlock(&visit->capture->last_lane_lock);
    leave(slot);
}

static void show_packets(struct capture_slot *slots, struct visit visit,
                         struct spw_packet *const *packets, unsigned n)
{
    for (struct capture_slot *slot = slots; n && slot < slots + MAX_CAPTURES; slot++) {
        if (!enter(&visit, slot))
            continue;
        for (unsigned i = 0; i < n; i++)
            copy(&visit, packets[i]);
        commit_and_leave(&visit, &visit.draft, slot);
    }
}

/* The app's own drops count as coming in. */
static struct visit visit_for_drops(struct port *port, enum spw_drop_reason reason)
{
    const bool is_out = !strncmp(spw_drop_name(reason), "tx_", 3);

    return (struct visit){
        .port = port, .direction = is_out ? CAPTURE_OUT : CAPTURE_IN, .reason = (int)reason};
}

void capture_drops(struct port *port, enum spw_drop_reason reason,
                   struct spw_packet *const *packets, unsigned n)
{
    show_packets(drop_slots, visit_for_drops(port, reason), packets, n);
}

void capture_dropped_frame(struct port *port, enum spw_drop_reason reason, const void *data,
                           uint32_t at_hand, uint32_t len)
{
    struct visit visit = visit_for_drops(port, reason);

    for (struct capture_slot *slot = drop_slots; slot < drop_slots + MAX_CAPTURES; slot++) {
        if (!enter(&visit, slot))
            continue;
        copy_frame(&visit, (struct frame){data, len, at_hand});
        commit_and_leave(&visit, &visit.draft, slot);
    }
}

unsigned capture_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    const struct visit visit = {
        .port = queue->port, .direction = CAPTURE_IN, .reason = NOT_DROPPED};

    n = rings_receive(queue, packets, n);
    show_packets(visit.port->captures, visit, packets, n);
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
    struct visit visit = {.port = queue->port, .direction = CAPTURE_OUT, .reason = NOT_DROPPED};

    while (slot < end && !enter(&visit, slot))
        slot++;
    if (slot == end)
        return software_transmit(queue, packets, n);
    after[0] = visit.draft;
    for (unsigned i = 0; i < n; i++) {
        copy(&visit, packets[i]);
        after[i + 1] = visit.draft;
    }
    const unsigned taken = send_past(slot + 1, queue, packets, n);
    commit_and_leave(&visit, &after[taken], slot);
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

static void count_captures(const struct capture *capture, int more)
{
    struct port *port = capture->port;

    if (capture->of_drops) {
        drop_captures += (unsigned)more;
        return;
    }
    pthread_mutex_lock(&port->view);
    port->capture_count += (unsigned)more;
    queues_choose_bursts(port);
    pthread_mutex_unlock(&port->view);
}

static struct capture_slot *slots_for(const struct capture *capture)
{
    return capture->of_drops ? drop_slots : capture->port->captures;
}

int capture_attach(struct capture *capture)
{
    struct capture_slot *const slots = slots_for(capture);

    for (struct capture_slot *slot = slots; slot < slots + MAX_CAPTURES; slot++) {
        if (atomic_exchange(&slot->taken, true))
            continue;
        atomic_store(&slot->capture, capture);
        count_captures(capture, 1);
        return 0;
    }
    if (capture->of_drops)
        return fail(EBUSY, "the app has %d captures of drops already; end one first", MAX_CAPTURES);
    return fail(EBUSY, "port %u has %d captures already; end one first", capture->port->id,
                MAX_CAPTURES);
}

void capture_detach(const struct capture *capture)
{
    struct capture_slot *const slots = slots_for(capture);

    for (struct capture_slot *slot = slots; slot < slots + MAX_CAPTURES; slot++) {
        if (atomic_load(&slot->capture) != capture)
            continue;
        atomic_store(&slot->capture, NULL);
        count_captures(capture, -1);
        WAIT_UNTIL(&slot->left, !slot->visitors, FOREVER);
        atomic_store(&slot->taken, false);
    }
}
