/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets to and from the four rings. */
#include "af_xdp.h"

#include "base/clock.h"
#include "mem/packet.h"
#include "net/headers.h"
#include "port/offload.h"

enum { BATCH = 32 };
#define DRAIN_NS (100 * NS_PER_MS)

/* An address holds the chunk's offset, and in its top bits the data's offset from there. */
static struct spw_packet *buffer_of(const struct umem *umem, uint64_t address)
{
    return (struct spw_packet *)(umem->memory + xsk_umem__extract_addr(address) - CHUNK_OFFSET);
}

/* Only by whole batches: each takes the ring's cache lines from the kernel's CPU. */
static void refill(struct xdp_rxq *queue)
{
    const struct port *port = queue->base.port;
    const struct umem *umem = &xdp_of(port)->umem;
    struct channel *channel = queue->channel;
    struct spw_packet *buffers[BATCH];
    uint32_t n = min_u32(port->config.rx_descriptors / 8, BATCH), at = 0;

    while (channel->receiving + n <= channel->depth && xsk_prod_nb_free(&channel->fill, n) >= n &&
           pool_get(umem->pool, buffers, n)) {
        xsk_ring_prod__reserve(&channel->fill, n, &at);
        for (uint32_t i = 0; i < n; i++) {
            umem_note(umem, buffers[i], RECEIVING);
            *xsk_ring_prod__fill_addr(&channel->fill, at + i) =
                umem_offset(umem, buffers[i]) + CHUNK_OFFSET;
        }
        xsk_ring_prod__submit(&channel->fill, n);
        channel->receiving += n;
    }
}

static unsigned take_frames(struct xdp_rxq *queue, struct spw_packet **packets, uint32_t at,
                            uint32_t n)
{
    struct port *port = queue->base.port;
    const struct umem *umem = &xdp_of(port)->umem;
    bool wants_type = port->config.rx_metadata & SPW_RX_TYPE, is_veth = xdp_of(port)->is_veth;
    unsigned count = 0;
    uint64_t bytes = 0;

    for (uint32_t i = 0; i < n; i++) {
        const struct xdp_desc frame = *xsk_ring_cons__rx_desc(&queue->channel->rx, at + i);
        struct spw_packet *packet = buffer_of(umem, frame.addr);

        umem_note(umem, packet, NOT_OURS);
        if (unlikely(!port_can_send(port, frame.len))) {
            port_note_dropped_frame(
                port, frame.len < ETH_HEADER_LEN ? SPW_DROP_RX_BAD_FRAME : SPW_DROP_RX_OVERSIZE,
                (uint8_t *)packet + CHUNK_OFFSET + xsk_umem__extract_offset(frame.addr), frame.len,
                frame.len);
            pool_put(umem->pool, &packet, 1);
            continue;
        }
        packets_stamp(&packet, 1, &queue->model);
        packet->offset_ = (int64_t)(CHUNK_OFFSET + xsk_umem__extract_offset(frame.addr));
        packet->len_ = frame.len;
        if (is_veth || wants_type) {
            const struct spw_headers headers = spw_parse(spw_packet_data(packet), frame.len);

            packet->rx_type_ = headers_rx_type(headers);
            if (is_veth)
                finish_checksum(spw_packet_data(packet), &headers);
        }
        bytes += frame.len;
        packets[count++] = packet;
    }
    counter_add(&queue->base.packets, count);
    counter_add(&queue->base.bytes, bytes);
    return count;
}

/* It calls the kernel only when there was nothing to take. */
static unsigned receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    struct xdp_rxq *queue = (struct xdp_rxq *)base;
    struct channel *channel = queue->channel;
    uint32_t at = 0, found = xsk_ring_cons__peek(&channel->rx, n, &at);

    if (!found) {
        refill(queue);
        if (channel->runs_driver || xsk_ring_prod__needs_wakeup(&channel->fill))
            recv(channel->fd, NULL, 0, MSG_DONTWAIT);
        if (!(found = xsk_ring_cons__peek(&channel->rx, n, &at)))
            return 0;
    }
    if (unlikely(!channel->has_received)) {
        channel->has_received = true;
        channel->runs_driver = channel_runs_driver(channel);
    }
    unsigned count = take_frames(queue, packets, at, found);
    xsk_ring_cons__release(&channel->rx, found);
    channel->receiving -= found;
    refill(queue);
    return count;
}

/* With no buffer in the kernel's hands no frame can come, so nothing would wake the worker. */
static int arm(struct spw_rxq *base)
{
    const struct channel *channel = ((struct xdp_rxq *)base)->channel;

    return channel->receiving && !base->port->failed ? channel->fd : -1;
}

static uint32_t count_receiving(const struct spw_rxq *base, const struct spw_pool *pool)
{
    const struct xdp_port *xdp = xdp_of(base->port);
    const struct channel *channel = ((const struct xdp_rxq *)base)->channel;

    if (pool != base->pool)
        return 0;
    return channel->receiving + (channel == xdp->channels ? xdp->umem.set_aside : 0);
}

static void lock(struct channel *channel)
{
    if (channel->is_shared)
        pthread_mutex_lock(&channel->lock);
}

static void unlock(struct channel *channel)
{
    if (channel->is_shared)
        pthread_mutex_unlock(&channel->lock);
}

static uint32_t unread_by_kernel(const struct channel *channel)
{
    return channel->tx.cached_prod - __atomic_load_n(channel->tx.consumer, __ATOMIC_ACQUIRE);
}

/*
 * A kernel that copies sends only within this call, and leaves it early with EAGAIN after a batch,
 * or with EBUSY when the device has dropped a frame.
 */
static void kick(struct xdp_txq *queue)
{
    struct channel *channel = queue->channel;
    uint32_t left = unread_by_kernel(channel);

    while (left && (channel->busy_polls || xsk_ring_prod__needs_wakeup(&channel->tx))) {
        if (!send(channel->fd, NULL, 0, MSG_DONTWAIT) || xdp_of(queue->base.port)->zero_copy)
            return;
        uint32_t before = left;
        left = unread_by_kernel(channel);
        if (left == before)
            return;
        if (errno == EBUSY) {
            port_count_drops(queue->base.port, SPW_DROP_TX_ERROR, 1);
            channel->refused++;
        }
    }
}

static void free_sent(struct xdp_txq *queue)
{
    const struct umem *umem = &xdp_of(queue->base.port)->umem;
    struct channel *channel = queue->channel;
    struct spw_packet *buffers[BATCH];
    uint32_t n, at = 0;

    while ((n = xsk_ring_cons__peek(&channel->completions, BATCH, &at))) {
        for (uint32_t i = 0; i < n; i++) {
            buffers[i] = buffer_of(umem, *xsk_ring_cons__comp_addr(&channel->completions, at + i));
            umem_note(umem, buffers[i], NOT_OURS);
        }
        xsk_ring_cons__release(&channel->completions, n);
        const uint32_t refused = min_u32(channel->refused, n);
        counter_add(&queue->base.packets, n - refused);
        channel->refused -= refused;
        channel->sending -= n;
        if (SPW_CHECKED)
            pool_check_sending(buffers, n, false);
        pool_put(umem->pool, buffers, n);
    }
}

/* The kernel sends only single pieces of the UMEM; any other packet is exchanged for a copy. */
static struct spw_packet *into_umem(const struct umem *umem, struct spw_packet *packet,
                                    uint32_t len)
{
    if (likely(packet_kind(packet) == packet_kind(&umem->pool->fresh) &&
               (uint64_t)packet->offset_ + len <= CHUNK_OFFSET + umem->chunk_size))
        return packet;
    struct spw_packet *copy = packet_alloc_for_driver(umem->pool);
    if (copy) {
        copy->len_ = spw_packet_read(packet, 0, spw_packet_data(copy), len);
        spw_packet_free(packet);
    }
    return copy;
}

/* Returns how many it took. `sending` bounds the ring and its completions alike. */
static unsigned post(struct xdp_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    struct port *port = queue->base.port;
    const struct xdp_port *xdp = xdp_of(port);
    struct channel *channel = queue->channel;
    uint32_t room = port->config.tx_descriptors - channel->sending, posted = 0, at = 0;
    uint64_t bytes = 0;
    unsigned taken = 0;

    room = min_u32(room, xsk_prod_nb_free(&channel->tx, n));
    for (; taken < n && posted < room; taken++) {
        struct spw_packet *packet = packets[taken];
        uint32_t len = spw_packet_total_len(packet);

        if (unlikely(len < ETH_HEADER_LEN || len > xdp->max_tx_len ||
                     packet->flags_ & PACKET_OFFLOADS)) {
            if (packet->flags_ & PACKET_OFFLOADS)
                break;
            port_count_unsendable(port, packet, xdp->max_tx_len);
            spw_packet_free(packet);
            continue;
        }
        if (unlikely(!(packet = into_umem(&xdp->umem, packet, len))))
            break;
        if (SPW_CHECKED)
            pool_check_sending(&packet, 1, true);
        umem_note(&xdp->umem, packet, SENDING);
        xsk_ring_prod__reserve(&channel->tx, 1, &at);
        *xsk_ring_prod__tx_desc(&channel->tx, at) = (struct xdp_desc){
            .addr = (umem_offset(&xdp->umem, packet) + CHUNK_OFFSET) |
                    (uint64_t)(packet->offset_ - CHUNK_OFFSET) << XSK_UNALIGNED_BUF_OFFSET_SHIFT,
            .len = len};
        bytes += len;
        posted++;
    }
    xsk_ring_prod__submit(&channel->tx, posted);
    channel->sending += posted;
    counter_add(&queue->base.bytes, bytes);
    return taken;
}

static unsigned transmit(struct spw_txq *base, struct spw_packet *const *packets, unsigned n)
{
    struct xdp_txq *queue = (struct xdp_txq *)base;

    if (unlikely(!atomic_load_explicit(&base->port->link_up, memory_order_relaxed))) {
        spw_drop(base->port->id, base->port->failed ? SPW_DROP_TX_ERROR : SPW_DROP_TX_LINK_DOWN,
                 packets, n);
        return n;
    }
    lock(queue->channel);
    unsigned taken = post(queue, packets, n);
    kick(queue);
    free_sent(queue);
    unlock(queue->channel);
    return offload_rest(base, packets, n, taken, xdp_of(base->port)->max_tx_len);
}

static bool reclaim(struct spw_txq *base)
{
    struct xdp_txq *queue = (struct xdp_txq *)base;

    lock(queue->channel);
    kick(queue);
    free_sent(queue);
    bool any_left = queue->channel->sending;
    unlock(queue->channel);
    return any_left;
}

static uint32_t count_sending(const struct spw_txq *base, const struct spw_pool *pool)
{
    struct channel *channel = ((const struct xdp_txq *)base)->channel;

    lock(channel);
    uint32_t count = pool == base->port->config.pool ? channel->sending : 0;
    unlock(channel);
    return count;
}

int xdp_make_queues(struct port *port)
{
    struct channel *channels = xdp_of(port)->channels;
    int err = port_alloc_queues(port, sizeof(struct xdp_rxq), sizeof(struct xdp_txq));

    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++) {
        struct xdp_rxq *queue = (struct xdp_rxq *)port->rxqs[i];

        queue->base.receive = receive;
        queue->base.arm = arm;
        queue->base.count_held = count_receiving;
        queue->model = rxq_packet_model(&queue->base);
        queue->channel = &channels[i];
        refill(queue);
        for (uint32_t tx = i; tx < port->config.tx_queues; tx += port->config.rx_queues)
            ((struct xdp_txq *)port->txqs[tx])->channel = &channels[i];
    }
    for (uint32_t i = 0; !err && i < port->config.tx_queues; i++) {
        struct xdp_txq *queue = (struct xdp_txq *)port->txqs[i];

        queue->base.transmit = transmit;
        queue->base.reclaim = reclaim;
        queue->base.count_held = i < port->config.rx_queues ? count_sending : NULL;
    }
    return err;
}

void xdp_flush(struct port *port)
{
    uint64_t deadline = now_ns() + DRAIN_NS;

    for (uint32_t i = 0; i < min_u32(port->config.rx_queues, port->config.tx_queues); i++) {
        const struct channel *channel = &xdp_of(port)->channels[i];

        while (reclaim(port->txqs[i]) && now_ns() < deadline)
            nap(NS_PER_MS);
        port_count_drops(port, SPW_DROP_TX_STOPPED, channel->sending - channel->refused);
    }
}

void xdp_count_unread(struct port *port)
{
    for (uint32_t i = 0; i < port->config.rx_queues; i++) {
        const struct xsk_ring_cons *ring = &xdp_of(port)->channels[i].rx;

        port_count_drops(port, SPW_DROP_RX_STOPPED,
                         __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE) - ring->cached_cons);
    }
}
