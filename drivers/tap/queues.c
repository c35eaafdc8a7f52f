/* SPDX-License-Identifier: BSD-3-Clause */
#include "tap.h"

#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "mem/packet.h"
#include "net/headers.h"
#include "port/offload.h"

/* A quiet TAP usually shares its worker with a busy card, which should not pay a call each turn. */
#define REST_NS (20 * NS_PER_US)
enum { MAX_SEGMENTS = 64, MOST_QUEUED = 1 << 16 };

/* The kernel cuts a frame to fit and does not say so; a byte of overflow shows it. */
static ssize_t read_frame(const struct tap_rxq *queue, struct spw_packet *buffer, uint32_t room)
{
    uint8_t overflow;
    const struct iovec parts[] = {
        {pool_data(queue->base.pool, buffer), room},
        {&overflow, 1},
    };

    return readv(queue->fd, parts, ARRAY_SIZE(parts));
}

static unsigned receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct tap_rxq *queue = (struct tap_rxq *)base;
    struct port *port = base->port;
    struct spw_packet *packet;
    unsigned count = 0;

    if (read_cycles() < queue->rest_until || port->state != PORT_STARTED)
        return 0;
    for (unsigned tries = 0; tries < n && pool_get(base->pool, &packet, 1); tries++) {
        const uint32_t room = rxq_max_frame(base);
        ssize_t len = read_frame(queue, packet, room);

        if (len <= 0) {
            pool_put(base->pool, &packet, 1);
            queue->rest_until = read_cycles() + queue->rest_cycles;
            break;
        }
        if (len < ETH_HEADER_LEN || len > room) {
            port_note_dropped_frame(
                port, len < ETH_HEADER_LEN ? SPW_DROP_RX_BAD_FRAME : SPW_DROP_RX_OVERSIZE,
                pool_data(base->pool, packet), min_u32((uint32_t)len, room), (uint32_t)len);
            pool_put(base->pool, &packet, 1);
            continue;
        }
        packets_stamp(&packet, 1, &queue->model);
        packet->len_ = (uint32_t)len;
        packet->rx_type_ = headers_rx_type(spw_parse(spw_packet_data(packet), packet->len_));
        counter_add(&base->bytes, packet->len_);
        packets[count++] = packet;
    }
    counter_add(&base->packets, count);
    return count;
}

/* The descriptor of an interface that was deleted is always ready. */
static int arm(struct spw_rxq *base)
{
    struct tap_rxq *queue = (struct tap_rxq *)base;

    queue->rest_until = 0;
    return base->port->state == PORT_STARTED && !base->port->failed ? queue->fd : -1;
}

static void write_frame(struct tap_txq *queue, struct spw_packet *packet)
{
    struct port *port = queue->base.port;
    const struct spw_packet *rest = packet;
    struct iovec parts[MAX_SEGMENTS];
    uint32_t len = 0;
    int count = 0;

    for (; rest && count < MAX_SEGMENTS; rest = spw_packet_next(rest)) {
        parts[count++] = (struct iovec){spw_packet_data(rest), rest->len_};
        len += rest->len_;
    }
    if (rest) {
        for (; rest; rest = spw_packet_next(rest))
            count++;
        port_count_invalid(port, packet, INVALID_SEGMENTS, (uint32_t)count, MAX_SEGMENTS);
        return;
    }
    if (!port_can_send(port, len)) {
        port_count_unsendable(port, packet, port_max_frame(port));
        return;
    }
    counter_add(&queue->base.bytes, len);
    if (tap_of(port)->unplugged)
        port_note_drops(port, SPW_DROP_TX_LINK_DOWN, &packet, 1);
    else if (writev(queue->fd, parts, count) < 0)
        port_note_drops(port, errno == EIO ? SPW_DROP_TX_LINK_DOWN : SPW_DROP_TX_ERROR, &packet, 1);
    else
        counter_add(&queue->base.packets, 1);
}

static unsigned transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    unsigned taken;

    for (taken = 0; taken < n && !(packets[taken]->flags_ & PACKET_OFFLOADS); taken++)
        write_frame((struct tap_txq *)queue, packets[taken]);
    spw_packet_free_bulk(packets, taken);
    return offload_rest(queue, packets, n, taken, port_max_frame(queue->port));
}

int tap_make_rxq(struct port *port, struct spw_rxq *ring, const struct spw_rxq *old)
{
    struct tap_rxq *queue = (struct tap_rxq *)ring;

    (void)port;
    ring->receive = receive;
    ring->arm = arm;
    queue->model = rxq_packet_model(&queue->base);
    queue->fd = old ? ((const struct tap_rxq *)old)->fd : -1;
    queue->rest_cycles = ns_to_cycles(REST_NS);
    return 0;
}

int tap_make_txq(struct port *port, struct spw_txq *ring, const struct spw_txq *old)
{
    (void)old;
    ring->transmit = transmit;
    ((struct tap_txq *)ring)->fd = tap_rxq(port, ring->use.index % port->config.rx_queues)->fd;
    return 0;
}

void tap_drain(struct port *port)
{
    for (uint32_t i = 0; i < port->config.rx_queues; i++) {
        uint8_t start;
        unsigned count = 0;

        while (count < MOST_QUEUED && read(tap_rxq(port, i)->fd, &start, 1) > 0)
            count++;
        port_count_drops(port, SPW_DROP_RX_STOPPED, count);
    }
}
