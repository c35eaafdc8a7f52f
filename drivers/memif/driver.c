/* SPDX-License-Identifier: BSD-3-Clause */
/* net_memif: rings in shared memory, to DPDK, VPP or another Spinwire. */
#include <sys/epoll.h>
#include <unistd.h>

#include "memif.h"

#include "port/steer.h"

/* Of one tend(), so that a talkative peer cannot keep the port's lock. */
enum { MAX_STEPS = 16 };

static struct memif_port *memif_of(const struct port *port)
{
    return port->state_of_driver;
}

static int check_sizes(const struct port *port)
{
    const struct memif_settings *settings = port->settings;
    const uint32_t ring_count[2] = {
        [TO_CLIENT] = port->config.rx_queues, [TO_SERVER] = port->config.tx_queues};

    if (ring_count[TO_CLIENT] > MEMIF_MAX_RINGS || ring_count[TO_SERVER] > MEMIF_MAX_RINGS)
        return fail(EINVAL, "%s can have at most %d queues each way; ask for fewer", port->device,
                    MEMIF_MAX_RINGS);
    if (settings->is_server)
        return 0;
    if (memif_region_size(settings, settings->log2_slots, ring_count) > UINT32_MAX)
        return fail(EINVAL, "%s would share over 4 GiB; lower rsize, bsize or the number of queues",
                    port->device);
    if (settings->buffer_len << settings->log2_slots < port_max_frame(port))
        return fail(EINVAL,
                    "%s: a whole ring cannot hold a frame of %u bytes; raise rsize or bsize",
                    port->device, port_max_frame(port));
    return 0;
}

static int make_queues(struct port *port)
{
    int err = port_alloc_queues(port, sizeof(struct memif_rxq), sizeof(struct memif_txq));

    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++) {
        struct memif_rxq *queue = (struct memif_rxq *)port->rxqs[i];

        queue->model = rxq_packet_model(&queue->base);
        queue->max_len = port_max_frame(port);
        queue->wants_type = port->config.rx_metadata & SPW_RX_TYPE;
        queue->base.receive = memif_receive;
        queue->epoll = -1;
        if (!workers_may_sleep())
            continue;
        if ((queue->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
            return fail_no_descriptor();
        queue->base.arm = memif_arm;
    }
    for (uint32_t i = 0; !err && i < port->config.tx_queues; i++) {
        struct memif_txq *queue = (struct memif_txq *)port->txqs[i];

        queue->max_len = port_max_frame(port);
        queue->base.transmit = memif_transmit;
        queue->base.reclaim = memif_announce;
    }
    return err;
}

static void choose_mac(const struct port *port, uint8_t mac[SPW_MAC_LEN])
{
    const struct memif_settings *settings = port->settings;
    char link[256];

    snprintf(link, sizeof(link), "%d %u %s", settings->is_server, settings->id, settings->path);
    port_foretell_mac(port, link, mac);
    if (settings->has_mac)
        memcpy(mac, settings->mac, SPW_MAC_LEN);
}

static int read_caps(struct port *port, struct spw_port_caps *caps)
{
    const struct memif_settings *settings = port->settings;
    const uint32_t in_ring = settings->buffer_len << settings->log2_slots;

    choose_mac(port, caps->mac);
    caps->max_rx_queues = caps->max_tx_queues = MEMIF_MAX_RINGS;
    if (!settings->is_server)
        caps->max_mtu = min_u32(caps->max_mtu, in_ring - ETH_FRAME_OVERHEAD);
    return 0;
}

static int open_port(struct port *port)
{
    const struct memif_settings *settings = port->settings;
    struct memif_port *memif = port->state_of_driver = calloc(1, sizeof(*memif));

    if (!memif)
        return fail_no_memory();
    memif->port = port;
    memif->settings = settings;
    memif->caller.socket = -1;
    if ((port->tend_fd = memif->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail_no_descriptor();
    choose_mac(port, port->mac);
    int err = check_sizes(port);
    if (!err)
        err = make_queues(port);
    return err || !settings->is_server ? err : memif_listen(memif);
}

static bool close_port(struct port *port)
{
    struct memif_port *memif = memif_of(port);

    for (uint32_t i = 0; port->rxqs && i < port->config.rx_queues; i++)
        if (port->rxqs[i] && port->rxqs[i]->arm)
            close(((struct memif_rxq *)port->rxqs[i])->epoll);
    if (memif)
        memif_stop_listening(memif);
    if (memif && memif->epoll >= 0)
        close(memif->epoll);
    free(memif);
    return true;
}

static void stop(struct port *port)
{
    struct memif_port *memif = memif_of(port);

    memif->enabled = false;
    memif->has_stopped = true;
    memif_link_close(memif, "the port has stopped");
    memif_free_ended(memif);
}

static int set_link(struct port *port, bool up)
{
    memif_of(port)->enabled = up && !memif_of(port)->has_stopped;
    if (!up)
        memif_link_close(memif_of(port), "the link was set down");
    port_wake(port);
    return 0;
}

/* The sockets tell of each arrival only once, so a port that leaves work undone wakes itself. */
static void tend(struct port *port)
{
    struct memif_port *memif = memif_of(port);
    unsigned steps = 0;

    memif_clear_edges(memif->epoll);
    memif_free_ended(memif);
    while (steps < MAX_STEPS && memif_link_step(memif))
        steps++;
    if (steps == MAX_STEPS)
        port_wake(port);
    memif_link_plan(memif);
}

/* The port's thread keeps the link's state. A driver that has this is waited for at the start. */
static int poll_link(struct port *port)
{
    (void)port;
    return 0;
}

static int read_counters(struct port *port, struct spw_counter *counters, unsigned n)
{
    const struct memif_port *memif = memif_of(port);
    uint64_t interrupts = 0;

    for (uint32_t i = 0; i < port->config.tx_queues; i++)
        interrupts += counter_read(&((struct memif_txq *)port->txqs[i])->interrupts);
    const struct spw_counter all[] = {{"connections", memif->connections},
                                      {"peer_faults", memif->peer_faults},
                                      {"tx_interrupts", interrupts}};
    for (size_t i = 0; i < min_u64(n, ARRAY_SIZE(all)); i++)
        counters[i] = all[i];
    return ARRAY_SIZE(all);
}

const struct driver memif_driver = {
    .name = "memif",
    .unseen_drops = 1 << SPW_DROP_RX_STOPPED,
    .probe = memif_probe,
    .read_caps = read_caps,
    .open = open_port,
    .close = close_port,
    .stop = stop,
    .set_link = set_link,
    .poll_link = poll_link,
    .read_counters = read_counters,
    .tend = tend,
    .tend_stopped = tend,
    .set_rss = soft_set_rss,
    .flows = &soft_flows,
};
