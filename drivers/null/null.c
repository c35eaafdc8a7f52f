/* SPDX-License-Identifier: BSD-3-Clause */
/* net_null: receives as fast as its pool gives buffers, and sends by freeing them. */
#include "mem/packet.h"
#include "port/offload.h"
#include "port/port.h"
#include "port/rings.h"
#include "port/steer.h"

struct settings {
    uint32_t size;
    bool copy;
    bool no_rx;
};

struct rxq {
    struct spw_rxq base;
    struct settings settings;
    struct spw_packet model;
};

static unsigned receive(struct spw_rxq *base, struct spw_packet **packets, unsigned n)
{
    const struct rxq *queue = (struct rxq *)base;

    if (unlikely(queue->settings.no_rx || base->port->state != PORT_STARTED) ||
        unlikely(!pool_get(base->pool, packets, n)))
        return 0;
    packets_stamp(packets, n, &queue->model);
    for (size_t i = 0; unlikely(queue->settings.copy) && i < n; i++)
        memset(spw_packet_data(packets[i]), 0, queue->model.len_);
    counter_add(&base->packets, n);
    counter_add(&base->bytes, (uint64_t)n * queue->model.len_);
    return n;
}

__attribute__((noinline)) static unsigned
transmit_singly(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    unsigned taken;

    for (taken = 0; taken < n && !(packets[taken]->flags_ & PACKET_OFFLOADS); taken++) {
        const uint32_t len = spw_packet_total_len(packets[taken]);

        if (port_can_send(queue->port, len)) {
            counter_add(&queue->packets, 1);
            counter_add(&queue->bytes, len);
        } else {
            port_count_unsendable(queue->port, packets[taken], port_max_frame(queue->port));
        }
        spw_packet_free(packets[taken]);
    }
    return offload_rest(queue, packets, n, taken, port_max_frame(queue->port));
}

/* Most bursts are of one kind, and usually of one length, so one comparison covers a packet. */
static unsigned transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    if (unlikely(!n))
        return 0;
    const struct spw_packet *first = packets[0];
    uint64_t differences = 0, shape = packet_shape(first);

#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++)
        differences |= packet_shape(packets[i]) ^ shape;
    if (unlikely(differences || first->flags_ || !port_can_send(queue->port, first->len_)))
        return transmit_singly(queue, packets, n);
    counter_add(&queue->packets, n);
    counter_add(&queue->bytes, (uint64_t)n * first->len_);
    pool_put(pools[first->pool_], packets, n);
    return n;
}

static int probe(struct port *port)
{
    struct settings *settings = port->settings = malloc(sizeof(*settings));

    if (!settings)
        return fail_no_memory();
    *settings = (struct settings){.size = 64};
    int err = devargs_number(&port->args, "size", ETH_HEADER_LEN, POOL_MAX_ROOM, &settings->size);
    if (!err)
        err = devargs_bool(&port->args, "copy", &settings->copy);
    return err ? err : devargs_bool(&port->args, "no-rx", &settings->no_rx);
}

static int read_caps(struct port *port, struct spw_port_caps *caps)
{
    const struct settings *settings = port->settings;

    if (settings->size > caps->min_mtu + ETH_FRAME_OVERHEAD)
        caps->min_mtu = settings->size - ETH_FRAME_OVERHEAD;
    port_foretell_mac(port, "", caps->mac);
    return 0;
}

static int plan(struct port *port, const struct spw_port_config *next, struct spw_pool **pool,
                size_t sizes[QUEUE_DIRECTIONS])
{
    const struct settings *settings = port->settings;

    (void)pool;
    sizes[QUEUE_RX] = sizeof(struct rxq);
    sizes[QUEUE_TX] = sizeof(struct spw_txq);
    if (settings->size > next->mtu + ETH_FRAME_OVERHEAD)
        return fail(EINVAL, "%s: size=%u is more than an MTU of %u allows; raise the MTU",
                    port->device, settings->size, next->mtu);
    return 0;
}

static int make_rxq(struct port *port, struct spw_rxq *ring, const struct spw_rxq *old)
{
    struct rxq *queue = (struct rxq *)ring;

    (void)old;
    ring->receive = receive;
    queue->settings = *(const struct settings *)port->settings;
    queue->model = rxq_packet_model(&queue->base);
    queue->model.len_ = queue->settings.size;
    return 0;
}

static int make_txq(struct port *port, struct spw_txq *ring, const struct spw_txq *old)
{
    (void)port, (void)old;
    ring->transmit = transmit;
    return 0;
}

static const struct ring_driver rings = {.plan = plan, .make_rxq = make_rxq, .make_txq = make_txq};

static int open_port(struct port *port)
{
    port_make_up_mac(port, "");
    return rings_open(port);
}

const struct driver null_driver = {
    .name = "null",
    .gives_no_types = true,
    .needs_no_thread = true,
    .probe = probe,
    .read_caps = read_caps,
    .open = open_port,
    .rings = &rings,
    .set_rss = soft_set_rss,
    .flows = &soft_flows,
};
