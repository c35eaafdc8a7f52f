/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's keys, its life, and its link. */
#include "af_xdp.h"

#include "port/steer.h"

static int read_mode(struct port *port, struct settings *settings)
{
    const char *mode = devargs_text(&port->args, "mode");

    if (mode && !strcmp(mode, "drv"))
        settings->mode = XDP_FLAGS_DRV_MODE;
    else if (mode && !strcmp(mode, "skb"))
        settings->mode = XDP_FLAGS_SKB_MODE;
    else if (mode)
        return fail(EINVAL, "%s: mode=%s is no XDP mode; give drv or skb, or leave it out",
                    port->device, mode);
    return 0;
}

static int probe(struct port *port)
{
    struct settings *settings = port->settings = malloc(sizeof(*settings));
    struct devargs *args = &port->args;

    if (!settings)
        return fail_no_memory();
    *settings = (struct settings){.name = devargs_text(args, "iface"),
                                  .queue_count = UINT16_MAX,
                                  .busy_budget = DEFAULT_BUSY_BUDGET,
                                  .needs_busy_polling = devargs_text(args, "busy_budget")};
    if (!settings->name)
        return fail(EINVAL, "%s has no interface; give it iface=NAME", port->device);
    settings->chose_queues = devargs_text(args, "start_queue") || devargs_text(args, "queue_count");
    int err = interface_check_name(port, settings->name);
    if (!err)
        err = devargs_number(args, "start_queue", 0, UINT16_MAX, &settings->start_queue);
    if (!err)
        err = devargs_number(args, "queue_count", 1, UINT16_MAX, &settings->queue_count);
    if (!err)
        err = devargs_number(args, "busy_budget", 0, UINT16_MAX, &settings->busy_budget);
    if (!err)
        err = devargs_bool(args, "force_copy", &settings->force_copy);
    if (!err)
        err = devargs_bool(args, "untagged", &settings->untagged);
    return err ? err : read_mode(port, settings);
}

static int open_interface(struct port *port)
{
    struct xdp_port *xdp = xdp_of(port);
    struct interface *interface = &xdp->interface;
    int err = interface_open(interface, port, ((const struct settings *)port->settings)->name);

    if (err)
        return err;
    memcpy(port->mac, interface->mac, SPW_MAC_LEN);
    xdp->max_tx_len = min_u32(interface->mtu, port->config.mtu) + ETH_FRAME_OVERHEAD;
    return card_inspect(port);
}

static int open_port(struct port *port)
{
    struct xdp_port *xdp = port->state_of_driver =
        alloc_lines(sizeof(*xdp) + port->config.rx_queues * sizeof(struct channel));

    if (!xdp)
        return fail_no_memory();
    xdp->program.map = xdp->program.code = xdp->program.link = xdp->filter_socket = -1;
    int err = open_interface(port);
    /* mlx5 refreshes its counts only after a reading, so the one at the start needs this one. */
    if (!err)
        drops_begin(port);
    if (!err)
        err = umem_open(port);
    if (!err)
        err = program_attach(port);
    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++)
        err = channel_open(port, i);
    if (!err)
        err = xdp_set_filter(port);
    if (!err)
        err = xdp_make_queues(port);
    if (!err && xdp->interface.mtu < port->config.mtu)
        log_warning("%s: %s has an MTU of %u, so longer frames count as tx_invalid; run `ip link "
                    "set %s mtu %u` first",
                    port->device, xdp->interface.name, xdp->interface.mtu, xdp->interface.name,
                    port->config.mtu);
    port->rx_path = port->tx_path = xdp->zero_copy            ? "zero-copy"
                                    : xdp->program.is_generic ? "generic"
                                                              : "copy";
    return err;
}

static int start(struct port *port)
{
    int err = 0;

    drops_begin(port);
    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++)
        err = program_redirect(port, i);
    return err;
}

/* The program goes first: a driver that loses it stops receiving into the UMEM. */
static void release_queues(struct port *port)
{
    struct xdp_port *xdp = xdp_of(port);

    program_close(&xdp->program);
    for (uint32_t i = port->config.rx_queues; i--;)
        channel_close(&xdp->channels[i]);
    umem_close(port);
}

static void stop(struct port *port)
{
    xdp_flush(port);
    drops_read(port); /* A card may be reset when it loses its program. */
    program_close(&xdp_of(port)->program);
    xdp_count_unread(port);
    drops_read(port);
    release_queues(port);
}

static bool close_port(struct port *port)
{
    struct xdp_port *xdp = xdp_of(port);

    if (xdp) {
        release_queues(port);
        close_descriptor(&xdp->filter_socket);
        interface_close(&xdp->interface);
    }
    free(xdp);
    return true;
}

static int poll_link(struct port *port)
{
    const struct interface *interface = &xdp_of(port)->interface;
    struct ifreq state = {0}, lookup = {.ifr_ifindex = interface->index};
    bool up = !interface_ioctl(interface, SIOCGIFFLAGS, &state) && state.ifr_flags & IFF_RUNNING;

    if (up != atomic_load(&port->link_up))
        port_set_link_state(port, up, up ? card_speed(port) : 0);
    if (!up && ioctl(interface->socket, SIOCGIFNAME, &lookup))
        return fail(ENODEV,
                    "%s was deleted, or moved to another namespace; open the port again once it is "
                    "back",
                    interface->name);
    return 0;
}

static void tend(struct port *port)
{
    if (!port->failed && poll_link(port))
        port_fail(port);
}

/* The link is the kernel's to raise. */
static int set_link(struct port *port, bool up)
{
    if (up)
        return poll_link(port);
    port->link_disabled = false;
    return fail(ENOTSUP, "%s: the kernel has %s's link; use `ip link set`", port->device,
                xdp_of(port)->interface.name);
}

const struct driver af_xdp_driver = {
    .name = "af_xdp",
    .probe = probe,
    .read_caps = card_read_caps,
    .open = open_port,
    .close = close_port,
    .start = start,
    .stop = stop,
    .set_link = set_link,
    .poll_link = poll_link,
    .set_filter = xdp_set_filter,
    .add_drops = drops_add,
    .unseen_drops =
        1 << SPW_DROP_RX_NO_BUFFER | 1 << SPW_DROP_RX_OVERFLOW | 1 << SPW_DROP_RX_STOPPED,
    .tend = tend,
    .set_rss = soft_set_rss,
    .flows = &soft_flows,
};
