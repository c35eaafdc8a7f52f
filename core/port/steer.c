/* SPDX-License-Identifier: BSD-3-Clause */
/* A received frame's way through rules and RSS, to its queue. */
#include "steer.h"

#include "match/edit.h"
#include "net/rss.h"
#include "port.h"
#include "sched/manual.h"

/* A backlog may pass its limit by what one read brings, which is at most so many packets. */
enum { SOURCE_BATCH = 32, MOST_FROM_A_READ = 64, MOST_READS = 64 };

static struct spw_ring *backlog_of(const struct port *port, uint32_t queue)
{
    return atomic_load_explicit(&port->steerer->backlogs[queue], memory_order_acquire);
}

uint32_t steer_backlog(const struct port *port, uint32_t first, uint32_t end)
{
    uint32_t frames = 0;

    for (uint32_t i = first; port->steerer && i < end && backlog_of(port, i); i++)
        frames += spw_ring_count(backlog_of(port, i));
    return frames;
}

uint32_t steer_backlog_limit(const struct port *port)
{
    return min_u32(port->steerer->first_descriptors,
                   __atomic_load_n(&port->config.rx_descriptors, __ATOMIC_RELAXED));
}

bool steer_is_drained(const struct port *port)
{
    return !port->steerer->is_reading_source &&
           !steer_backlog(port, 0, port_queue_count(port, QUEUE_RX));
}

unsigned steer_take_backlog(const struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    struct spw_ring *backlog = backlog_of(queue->port, queue->use.index);

    return backlog ? spw_ring_pop_burst(backlog, packets, n) : 0;
}

void steer_deliver(struct port *port, uint32_t queue, struct spw_packet *packet)
{
    struct spw_ring *backlog = backlog_of(port, queue);

    if (!packet) {
        port_count_drops(port, SPW_DROP_RX_NO_BUFFER, 1);
    } else if (!backlog || !spw_ring_push_burst(backlog, &packet, 1)) {
        spw_drop(port->id, SPW_DROP_RX_NO_BUFFER, &packet, 1);
    } else if (workers_may_sleep()) {
        const struct worker *worker = queue_worker(port->handles.all[QUEUE_RX][queue]);

        if (worker && worker != this_worker)
            sleeper_wake(worker);
    }
}

/* A frame, and the rule that it has come to; NULL once there is none left. */
struct passage {
    struct spw_rxq *queue; /* that it came by */
    struct spw_packet *packet;
    struct spw_headers *headers;
    struct match *match;
};

static void send_copy(const struct passage *passage, struct match *match)
{
    const struct spw_rxq *queue = passage->queue;
    struct spw_packet *copy = spw_packet_copy(passage->packet, queue->pool);

    match_count(match, 1, spw_packet_total_len(passage->packet));
    if (copy)
        copy->hash_ = 0;
    steer_deliver(queue->port,
                  queue->port->driver->has_one_source ? match->queue : queue->use.index, copy);
}

static void pass_copiers(struct steerer *steerer, struct passage *passage)
{
    while (passage->match && passage->match->copies) {
        if (passage->match->mark)
            passage->packet->mark_ = passage->match->mark;
        send_copy(passage, passage->match);
        matcher_find(&steerer->ingress, &passage->packet, passage->headers, 1,
                     passage->match->rank + 1, &passage->match);
    }
}

static bool drop(struct passage *passage, enum spw_drop_reason reason)
{
    spw_drop(passage->queue->port->id, reason, &passage->packet, 1);
    return false;
}

/* These two return whether the frame goes on. */
static bool change_frame(struct passage *passage, const struct edit *edit)
{
    struct spw_packet *packet = passage->packet;

    if (packet->flags_ & PACKET_NOT_PLAIN || spw_packet_headroom(packet) < edit_growth(edit)) {
        if (!(packet = spw_packet_copy(packet, passage->queue->pool)))
            return drop(passage, SPW_DROP_RX_NO_BUFFER);
        spw_packet_free(passage->packet);
        passage->packet = packet;
    }
    edit_apply(edit, packet);
    *passage->headers = spw_parse(spw_packet_data(packet), packet->len_);
    return spw_packet_total_len(packet) <= port_max_frame(passage->queue->port) ||
           drop(passage, SPW_DROP_RX_OVERSIZE);
}

static bool obey(struct passage *passage)
{
    struct match *match = passage->match;

    if (match->tallies)
        match_count(match, 1, spw_packet_total_len(passage->packet));
    if (match->fate == SPW_FLOW_DROP)
        return drop(passage, SPW_DROP_RX_RULE);
    if (match->mark)
        passage->packet->mark_ = match->mark;
    return !match->edit || change_frame(passage, match->edit);
}

/* Also sets the hash. A rule's queues take turns in a table of the largest size, as on a card. */
static uint32_t choose_queue(const struct steerer *steerer, const struct passage *passage)
{
    const struct spw_rss *rss =
        &atomic_load_explicit(&steerer->rss, memory_order_acquire)->settings;
    const struct match *match = passage->match;
    const enum spw_flow_fate fate = match ? match->fate : SPW_FLOW_PASS;
    struct spw_packet *packet = passage->packet;

    if (fate == SPW_FLOW_QUEUE) {
        packet->hash_ = 0;
        return match->queue;
    }
    if (fate == SPW_FLOW_PASS && !atomic_load_explicit(&steerer->hashes, memory_order_relaxed))
        return 0;
    packet->hash_ =
        rss_hash(rss->key, rss->fields, fate == SPW_FLOW_RSS ? match->rss_inner : rss->inner,
                 spw_packet_data(packet), packet->len_, passage->headers);
    if (fate == SPW_FLOW_RSS)
        return match->queue + packet->hash_ % SPW_RSS_TABLE_MAX % match->queues;
    if (passage->headers->eth_type != SPW_ETH_IPV4 && passage->headers->eth_type != SPW_ETH_IPV6)
        return 0;
    return rss->table[packet->hash_ & (rss->table_size - 1)];
}

/* Frames may have come though the poller gets none, so the turn must not pass for an idle one. */
static void note_work(void)
{
    if (this_worker)
        this_worker->did_job = true;
    if (this_worker && is_manual())
        manual_note_work();
}

/* Returns how many it has kept at the front, which is none if it `moves` them. */
static unsigned steer(struct spw_rxq *queue, struct spw_packet **packets,
                      struct spw_headers *headers, unsigned n, bool moves)
{
    READ_RULES_TO_END();
    struct steerer *steerer = queue->port->steerer;
    struct match *found[MATCH_BURST], *sniffer = steerer->sniffer;
    const bool has_rules = !matcher_is_empty(&steerer->ingress);
    unsigned kept = 0;

    if (has_rules)
        matcher_find(&steerer->ingress, packets, headers, n, 0, found);
    for (unsigned i = 0; i < n; i++) {
        struct passage passage = {queue, packets[i], &headers[i], has_rules ? found[i] : NULL};

        if (unlikely(sniffer))
            send_copy(&passage, sniffer);
        pass_copiers(steerer, &passage);
        if (passage.match && !obey(&passage))
            continue;
        const uint32_t to = choose_queue(steerer, &passage);

        if (moves) {
            steer_deliver(queue->port, to, passage.packet);
        } else {
            headers[kept] = headers[i];
            packets[kept++] = passage.packet;
        }
    }
    if (kept < n)
        note_work();
    return kept;
}

unsigned steer_in_place(struct spw_rxq *queue, struct spw_packet **packets,
                        struct spw_headers *headers, unsigned n)
{
    return steer(queue, packets, headers, n, false);
}

static bool has_full_queue(const struct port *port)
{
    for (uint32_t i = 0, queues = port_queue_count(port, QUEUE_RX); i < queues; i++)
        if (steer_backlog(port, i, i + 1) >= steer_backlog_limit(port))
            return true;
    return false;
}

/* Reads until this queue has its n packets, so that what it gets depends on no other's polling. */
static void fill_backlogs(struct spw_rxq *queue, unsigned n, rx_burst_fn *read)
{
    const struct port *port = queue->port;
    const uint32_t index = queue->use.index;

    for (unsigned reads = 0;
         reads < MOST_READS && steer_backlog(port, index, index + 1) < n && !has_full_queue(port);
         reads++) {
        const unsigned most =
            MOST_FROM_A_READ / min_u32(1 + port->steerer->copiers, MOST_FROM_A_READ);
        struct spw_packet *packets[SOURCE_BATCH];
        struct spw_headers headers[SOURCE_BATCH];
        const unsigned count = read(queue, packets, min_u32(most, SOURCE_BATCH));

        if (!count)
            return;
        spw_parse_burst(packets, count, headers, NULL);
        steer(queue, packets, headers, count, true);
    }
}

/* For a port whose frames are all for queue 0. */
static unsigned read_straight(struct spw_rxq *queue, struct spw_packet **packets, unsigned n,
                              rx_burst_fn *read)
{
    const struct steerer *steerer = queue->port->steerer;
    struct spw_headers headers[MATCH_BURST];
    unsigned kept = 0;

    if (matcher_is_empty(&steerer->ingress) && !steerer->hashes)
        return read(queue, packets, n);
    for (unsigned reads = 0, count = 1; count && kept < n && reads < MOST_READS; reads++) {
        count = read(queue, packets + kept, min_u32(n - kept, MATCH_BURST));
        spw_parse_burst(packets + kept, count, headers, NULL);
        kept += steer(queue, packets + kept, headers, count, false);
    }
    return kept;
}

unsigned steer_spread(struct spw_rxq *queue, struct spw_packet **packets, unsigned n,
                      rx_burst_fn *read, bool spreads)
{
    atomic_bool *is_reading = &queue->port->steerer->is_reading_source;
    unsigned count = 0;

    if (!atomic_exchange_explicit(is_reading, true, memory_order_acquire)) {
        if (spreads && backlog_of(queue->port, 0))
            fill_backlogs(queue, n, read);
        else if (!queue->use.index)
            count = read_straight(queue, packets, n, read);
        atomic_store_explicit(is_reading, false, memory_order_release);
    }
    count += steer_take_backlog(queue, packets + count, n - count);
    for (unsigned i = 0; i < count; i++)
        counter_add(&queue->bytes, spw_packet_total_len(packets[i]));
    counter_add(&queue->packets, count);
    return count;
}
