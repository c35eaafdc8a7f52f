/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Egress rules and the sniffer, in software. The driver may leave any packet with its caller, so a
 * change is made to a copy, and nothing is counted or dropped until the driver has answered.
 */
#include "match/edit.h"
#include "mem/packet.h"
#include "net/finish.h"
#include "port.h"
#include "rings.h"
#include "steer.h"

enum { BATCH = 32, VIEW_LEN = 448 };

/* The start of a packet with the tag that it asks for, which rules see as a card's do. */
struct view {
    struct spw_packet packet;
    uint8_t bytes[VIEW_LEN];
};

/* What becomes of a packet if the queue takes it. */
struct departure {
    struct spw_packet *frame;    /* for the driver: the packet, a changed copy, or NULL */
    struct spw_packet *sniffed;  /* a copy of that */
    enum spw_drop_reason reason; /* if there is no frame */
    uint32_t frames, bytes;      /* as the rule meets it */
};

static struct spw_pool *pool_of(const struct port *port)
{
    return __atomic_load_n(&port->config.pool, __ATOMIC_ACQUIRE);
}

static void find_rules(struct matcher *matcher, struct spw_packet *const *packets, unsigned n,
                       struct match **found)
{
    struct spw_packet *seen[BATCH];
    struct spw_headers headers[BATCH];
    struct view views[BATCH];

    for (unsigned i = 0; i < n; i++) {
        seen[i] = packets[i];
        if (packets[i]->flags_ & SPW_TX_VLAN &&
            spw_packet_total_len(packets[i]) >= ETH_HEADER_LEN) {
            seen[i] = &views[i].packet;
            *seen[i] =
                (struct spw_packet){.offset_ = offsetof(struct view, bytes),
                                    .len_ = read_with_tag(packets[i], views[i].bytes, VIEW_LEN)};
        }
    }
    spw_parse_burst(seen, n, headers, NULL);
    matcher_find(matcher, seen, headers, n, 0, found);
}

/* Whether it asks for TSO, and will get it. */
static bool can_cut(const struct port *port, const struct spw_packet *packet, struct cutter *cutter)
{
    if (!(packet->flags_ & SPW_TX_TSO) || spw_packet_total_len(packet) < ETH_HEADER_LEN)
        return false;
    cutter_begin(cutter, packet, 0);
    return cutter->tunnel.inner.l4 == SPW_L4_TCP && cutter->header_len <= TSO_MAX_HEADERS &&
           cutter->mss && cutter_left(cutter) && cutter_next_len(cutter) <= port_max_frame(port);
}

static void measure(const struct port *port, const struct spw_packet *packet,
                    struct departure *departure)
{
    struct cutter cutter;

    departure->frames = 1;
    departure->bytes =
        spw_packet_total_len(packet) + (packet->flags_ & SPW_TX_VLAN ? VLAN_TAG_LEN : 0);
    if (can_cut(port, packet, &cutter)) {
        departure->frames = (cutter.payload_len + cutter.mss - 1) / cutter.mss;
        departure->bytes = cutter.payload_len + departure->frames * cutter.header_len;
    }
}

/* Does all the offloads of a copy but TSO, which can just as well follow a change. */
static void finish_copy(struct spw_packet *copy)
{
    const unsigned checksums = SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM | SPW_TX_INNER;

    if (!(copy->flags_ & (SPW_TX_TSO | SPW_CHAINED_)) &&
        set_checksums(spw_packet_data(copy), copy->len_, copy->flags_))
        copy->flags_ &= (uint16_t)~checksums;
    if (copy->flags_ & SPW_TX_VLAN) {
        push_vlan_tag(spw_packet_data(copy), copy->tx_vlan_);
        spw_packet_prepend(copy, VLAN_TAG_LEN);
        copy->flags_ &= (uint16_t)~SPW_TX_VLAN;
    }
}

/* What is too short or long already is left for the driver to refuse. */
static void change_frame(const struct port *port, const struct edit *edit,
                         struct departure *departure)
{
    const bool is_tso = departure->frame->flags_ & SPW_TX_TSO;

    if (spw_packet_total_len(departure->frame) < ETH_HEADER_LEN ||
        (!is_tso && departure->bytes > port_max_frame(port)))
        return;
    struct spw_packet *copy = departure->frame = spw_packet_copy(departure->frame, pool_of(port));

    departure->reason = copy ? SPW_DROP_TX_ERROR : SPW_DROP_POOL_EMPTY;
    if (!copy)
        return;
    if (SPW_CHECKED)
        packets_unpoison_tailroom(&copy, 1);
    finish_copy(copy);
    edit_apply(edit, copy);
    if (!is_tso && spw_packet_total_len(copy) > port_max_frame(port)) {
        spw_packet_free(copy);
        departure->frame = NULL;
    }
}

static struct departure prepare(const struct port *port, struct spw_packet *packet,
                                const struct match *match, bool is_sniffed)
{
    struct departure departure = {.frame = packet, .reason = SPW_DROP_TX_RULE};

    if (match)
        measure(port, packet, &departure);
    if (match && match->fate == SPW_FLOW_DROP)
        departure.frame = NULL;
    else if (match && match->edit)
        change_frame(port, match->edit, &departure);
    if (is_sniffed && departure.frame)
        departure.sniffed = spw_packet_copy(departure.frame, pool_of(port));
    return departure;
}

/* Nothing holds a sender back, so these leave room in the backlog for what the source brings. */
static void give_to_sniffer(struct port *port, struct match *sniffer, struct spw_packet *frame)
{
    if (frame) {
        frame->flags_ &= (uint16_t)~PACKET_OFFLOADS;
        frame->rx_flags_ = 0;
        frame->hash_ = frame->mark_ = 0;
        frame->port_ = (uint16_t)port->id;
        frame->rx_type_ = headers_rx_type(spw_parse(spw_packet_data(frame), frame->len_));
        match_count(sniffer, 1, spw_packet_total_len(frame));
    }
    if (frame &&
        steer_backlog(port, sniffer->queue, sniffer->queue + 1U) >= 2 * steer_backlog_limit(port))
        spw_drop(port->id, SPW_DROP_RX_NO_BUFFER, &frame, 1);
    else
        steer_deliver(port, sniffer->queue, frame);
}

/* The sniffer gets the frames that the wire does. */
static void sniff(struct port *port, struct match *sniffer, struct spw_packet *copy)
{
    struct cutter cutter;

    if (!copy) {
        give_to_sniffer(port, sniffer, NULL);
        return;
    }
    if (can_cut(port, copy, &cutter)) {
        cutter_prepare(&cutter);
        for (bool has_buffer = true; has_buffer && cutter_left(&cutter);) {
            struct spw_packet *frame = spw_packet_alloc(pool_of(port));
            uint8_t *room = frame ? spw_packet_append(frame, cutter_next_len(&cutter)) : NULL;

            if ((has_buffer = room))
                cutter_write(&cutter, room);
            else
                spw_packet_free(frame);
            give_to_sniffer(port, sniffer, room ? frame : NULL);
        }
    } else if (copy->len_ >= ETH_HEADER_LEN) {
        finish_copy(copy);
        if (port_can_send(port, spw_packet_total_len(copy))) {
            give_to_sniffer(port, sniffer, copy);
            return;
        }
    }
    spw_packet_free(copy);
}

static void complete(struct port *port, struct spw_packet *packet, struct match *match,
                     const struct departure *departure)
{
    if (match)
        match_count(match, departure->frames, departure->bytes);
    if (!departure->frame)
        spw_drop(port->id, departure->reason, &packet, 1);
    else if (departure->frame != packet)
        spw_packet_free(packet);
}

static unsigned transmit_batch(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    struct port *port = queue->port;
    struct match *found[BATCH], *sniffer = port->steerer->sniffer;
    struct departure departures[BATCH];
    struct spw_packet *frames[BATCH];
    unsigned count = 0, taken = 0;

    find_rules(&port->steerer->egress, packets, n, found);
    for (unsigned i = 0; i < n; i++) {
        departures[i] = prepare(port, packets[i], found[i], sniffer);
        if (departures[i].frame)
            frames[count++] = departures[i].frame;
    }
    for (unsigned sent = count ? rings_transmit(queue, frames, count) : 0;
         taken < n && (sent || !departures[taken].frame); taken++) {
        sent -= !!departures[taken].frame;
        complete(port, packets[taken], found[taken], &departures[taken]);
        if (sniffer && departures[taken].frame)
            sniff(port, sniffer, departures[taken].sniffed);
    }
    for (unsigned i = taken; i < n; i++) {
        if (departures[i].frame != packets[i])
            spw_packet_free(departures[i].frame);
        spw_packet_free(departures[i].sniffed);
    }
    return taken;
}

/* A burst of none still reaches the driver, which may have work of its own to do. */
unsigned steer_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    if (!n)
        return rings_transmit(queue, packets, 0);
    READ_RULES_TO_END();
    unsigned done = 0, batch, taken;

    do {
        batch = min_u32(n - done, BATCH);
        taken = transmit_batch(queue, packets + done, batch);
        done += taken;
    } while (taken == batch && done < n);
    return done;
}
