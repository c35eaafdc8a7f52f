/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_ring: a port whose wire is in memory, with a test at its far end. Frames on the wire are
 * copies, so they hold no buffer of a pool, and they outlast a closing.
 */
#include <spinwire/ring.h>
#include <spinwire/testing.h>

#include "mem/packet.h"
#include "net/headers.h"
#include "port/offload.h"
#include "port/port.h"
#include "port/rings.h"
#include "port/steer.h"

enum { DEFAULT_FRAMES = 4096, MAX_FRAMES = 1 << 24, MAX_FRAME_LEN = UINT16_MAX };

struct frame {
    uint32_t len;
    uint8_t data[];
};

struct wire {
    struct spw_ring *in, *out; /* of pointers to frames; under loopback they are one ring */
    struct frame *untaken;     /* the oldest that was sent, if the test had no room for it */
    atomic_bool is_down;
};

struct rxq {
    struct spw_rxq base;
    struct spw_packet model;
};

extern const struct driver ring_port_driver;

static struct frame *make_frame(uint32_t len)
{
    struct frame *frame = malloc(sizeof(*frame) + len);

    if (frame)
        frame->len = len;
    return frame;
}

/* Takes the frame, even if there is no room for it. */
static bool add_frame(const struct wire *wire, struct spw_ring *way, struct frame *frame)
{
    if (!spw_ring_push(way, &frame)) {
        free(frame);
        return false;
    }
    for (unsigned i = 0; way == wire->in && i < spw_worker_count(); i++)
        spw_worker_wake(i);
    return true;
}

/* Returns whether the packet now holds a frame. */
static bool receive_one(struct rxq *queue, struct spw_packet *packet)
{
    struct port *port = queue->base.port;
    const struct wire *wire = port->settings;
    struct frame *frame;

    if (!spw_ring_pop(wire->in, &frame))
        return false;
    const bool is_wanted = frame->len <= rxq_max_frame(&queue->base);

    if (is_wanted) {
        packets_stamp(&packet, 1, &queue->model);
        packet->len_ = frame->len;
        packet->rx_type_ = headers_rx_type(spw_parse(frame->data, frame->len));
        memcpy(spw_packet_data(packet), frame->data, frame->len);
    } else {
        port_note_dropped_frame(port, SPW_DROP_RX_OVERSIZE, frame->data, frame->len, frame->len);
    }
    free(frame);
    return is_wanted;
}

/* A buffer is in hand before each frame is taken, so an empty pool delays frames but loses none. */
static unsigned read_wire(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    const struct wire *wire = queue->port->settings;
    unsigned count = 0;

    for (unsigned left = spw_ring_count(wire->in);
         left && count < n && pool_get(queue->pool, &packets[count], 1); left--) {
        if (receive_one((struct rxq *)queue, packets[count]))
            count++;
        else
            pool_put(queue->pool, &packets[count], 1);
    }
    return count;
}

static unsigned receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    return queue->port->state == PORT_STARTED ? steer_spread(queue, packets, n, read_wire, true)
                                              : 0;
}

/* Returns false if the wire has no room for it. */
static bool transmit_one(struct spw_txq *queue, struct spw_packet *packet)
{
    struct port *port = queue->port;
    const struct wire *wire = port->settings;
    const uint32_t len = spw_packet_total_len(packet);

    if (!port_can_send(port, len)) {
        port_count_unsendable(port, packet, port_max_frame(port));
        return true;
    }
    if (wire->is_down) {
        port_note_drops(port, SPW_DROP_TX_LINK_DOWN, &packet, 1);
    } else {
        struct frame *frame = make_frame(len);

        if (!frame)
            return false;
        spw_packet_read(packet, 0, frame->data, len);
        if (!add_frame(wire, wire->out, frame))
            return false;
        counter_add(&queue->packets, 1);
    }
    counter_add(&queue->bytes, len);
    return true;
}

static unsigned transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    unsigned taken = 0;

    while (taken < n && !(packets[taken]->flags_ & PACKET_OFFLOADS) &&
           transmit_one(queue, packets[taken]))
        taken++;
    spw_packet_free_bulk(packets, taken);
    return offload_rest(queue, packets, n, taken, port_max_frame(queue->port));
}

static int probe(struct port *port)
{
    struct wire *wire = port->settings = calloc(1, sizeof(*wire));
    struct spw_ring_config way = {.size = sizeof(way), .capacity = DEFAULT_FRAMES};
    bool loopback = false;

    if (!wire)
        return fail_no_memory();
    int err = devargs_number(&port->args, "frames", 1, MAX_FRAMES, &way.capacity);

    if (err || (err = devargs_bool(&port->args, "loopback", &loopback)) ||
        (err = spw_ring_create(&wire->in, &way)))
        return err;
    wire->out = wire->in;
    return loopback ? 0 : spw_ring_create(&wire->out, &way);
}

static void destroy_way(struct spw_ring *way)
{
    for (struct frame *frame; way && spw_ring_pop(way, &frame);)
        free(frame);
    spw_ring_destroy(way);
}

static void unprobe(struct port *port)
{
    const struct wire *wire = port->settings;

    if (wire->out != wire->in)
        destroy_way(wire->out);
    destroy_way(wire->in);
    free(wire->untaken);
}

/* The same on every host, so that a test can spell it out. */
static void make_mac(const struct port *port, uint8_t mac[SPW_MAC_LEN])
{
    memcpy(mac, (const uint8_t[]){2, 0, 0, 0, 0, (uint8_t)port->id}, SPW_MAC_LEN);
}

static int read_caps(struct port *port, struct spw_port_caps *caps)
{
    make_mac(port, caps->mac);
    return 0;
}

static int plan(struct port *port, const struct spw_port_config *next, struct spw_pool **pool,
                size_t sizes[QUEUE_DIRECTIONS])
{
    (void)port, (void)next, (void)pool;
    sizes[QUEUE_RX] = sizeof(struct rxq);
    sizes[QUEUE_TX] = sizeof(struct spw_txq);
    return 0;
}

static int make_rxq(struct port *port, struct spw_rxq *ring, const struct spw_rxq *old)
{
    (void)port, (void)old;
    ring->receive = receive;
    ((struct rxq *)ring)->model = rxq_packet_model(ring);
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
    ((struct wire *)port->settings)->is_down = false;
    make_mac(port, port->mac);
    return rings_open(port);
}

static int set_link(struct port *port, bool up)
{
    ((struct wire *)port->settings)->is_down = !up;
    port_set_link_state(port, up, 0);
    return 0;
}

const struct driver ring_port_driver = {
    .name = "ring",
    .needs_no_thread = true,
    .has_one_source = true,
    .probe = probe,
    .unprobe = unprobe,
    .read_caps = read_caps,
    .open = open_port,
    .set_link = set_link,
    .rings = &rings,
    .set_rss = soft_set_rss,
    .flows = &soft_flows,
};

/* The two below hold the port's view, which keeps it from being detached. */
static int check_kind(const struct port *port)
{
    if (!port_get_attached(port->id))
        return -ENODEV;
    if (port->driver != &ring_port_driver)
        return fail(ENOTSUP, "port %u is a %s port, whose wire a test cannot reach; use a net_ring",
                    port->id, port->driver->name);
    return 0;
}

static int put(struct port *port, const void *data, size_t len)
{
    const struct wire *wire = port->settings;

    if (!data || len < ETH_HEADER_LEN || len > MAX_FRAME_LEN)
        return fail(EINVAL,
                    "%zu bytes are no frame; pass from %d to %d, from the Ethernet header on",
                    data ? len : 0, ETH_HEADER_LEN, MAX_FRAME_LEN);
    if (wire->is_down && port->state != PORT_CLOSED) {
        port_note_dropped_frame(port, SPW_DROP_RX_STOPPED, data, (uint32_t)len, (uint32_t)len);
        return 0;
    }
    struct frame *frame = make_frame((uint32_t)len);

    if (!frame)
        return fail_no_memory();
    memcpy(frame->data, data, len);
    if (!add_frame(wire, wire->in, frame))
        return fail(ENOBUFS,
                    "%u frames wait for port %u already; let the app receive them, or "
                    "raise frames=",
                    spw_ring_capacity(wire->in), port->id);
    return 0;
}

static int take(const struct port *port, void *data, size_t room)
{
    struct wire *wire = port->settings;

    if (!wire->untaken && !spw_ring_pop(wire->out, &wire->untaken))
        return 0;
    const uint32_t len = wire->untaken->len;

    if (!data || len > room)
        return fail(EMSGSIZE, "port %u has sent a frame of %u bytes; pass room for that many",
                    port->id, len);
    memcpy(data, wire->untaken->data, len);
    free(wire->untaken);
    wire->untaken = NULL;
    return (int)len;
}

int spw_test_put(unsigned id, const void *frame, size_t len)
{
    struct port *port = port_get(id);

    if (!port)
        return -ENODEV;
    pthread_mutex_lock(&port->view);
    const int err = check_kind(port), result = err ? err : put(port, frame, len);

    pthread_mutex_unlock(&port->view);
    return result;
}

int spw_test_take(unsigned id, void *frame, size_t room)
{
    struct port *port = port_get(id);

    if (!port)
        return -ENODEV;
    pthread_mutex_lock(&port->view);
    const int err = check_kind(port), result = err ? err : take(port, frame, room);

    pthread_mutex_unlock(&port->view);
    return result;
}
