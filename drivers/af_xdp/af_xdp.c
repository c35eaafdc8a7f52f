/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's keys, its life, and its link. */
#include "af_xdp.h"

#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>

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
    int err = interface_check_name(port, settings->name);
    if (!err)
        err = devargs_number(args, "start_queue", 0, UINT16_MAX, &settings->start_queue);
    if (!err)
        err = devargs_number(args, "queue_count", 1, UINT16_MAX, &settings->queue_count);
    if (!err)
        err = devargs_number(args, "busy_budget", 0, UINT16_MAX, &settings->busy_budget);
    if (!err)
        err = devargs_bool(args, "force_copy", &settings->force_copy);
    return err ? err : read_mode(port, settings);
}

static int ask_ethtool(const struct interface *interface, void *command)
{
    return interface_ioctl(interface, SIOCETHTOOL, &(struct ifreq){.ifr_data = command});
}

static int check_queues(const struct port *port)
{
    const struct settings *settings = port->settings;
    const struct interface *interface = &xdp_of(port)->interface;
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    uint32_t wanted = port->config.rx_queues, end = settings->start_queue + wanted;

    if (wanted > settings->queue_count)
        return fail(EINVAL, "%s: the app wants %u queues, but queue_count=%u; raise it",
                    port->device, wanted, settings->queue_count);
    uint32_t count =
        ask_ethtool(interface, &channels) ? 0 : channels.combined_count + channels.rx_count;
    if (count && end > count)
        return fail(EINVAL,
                    "%s: %s has no queue %u, only %u numbered from 0; use fewer, or add more with "
                    "`ethtool -L`",
                    port->device, interface->name, end - 1, count);
    if (wanted < count)
        log_warning("%s takes %u of %s's %u queues, and the kernel gets what comes to the others; "
                    "steer traffic with `ethtool -N`, or remove them with `ethtool -L`",
                    port->device, wanted, interface->name, count);
    return 0;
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
    return check_queues(port);
}

static int open_port(struct port *port)
{
    struct xdp_port *xdp = port->state_of_driver =
        alloc_lines(sizeof(*xdp) + port->config.rx_queues * sizeof(struct channel));

    if (!xdp)
        return fail_no_memory();
    xdp->program.map = xdp->program.code = xdp->program.link = xdp->filter_socket = -1;
    int err = open_interface(port);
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
    program_close(&xdp_of(port)->program);
    xdp_count_unread(port);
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

static uint32_t speed_of(const struct interface *interface)
{
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};

    if (ask_ethtool(interface, &link) || ethtool_cmd_speed(&link) == (uint32_t)SPEED_UNKNOWN)
        return 0;
    return ethtool_cmd_speed(&link);
}

static int poll_link(struct port *port)
{
    const struct interface *interface = &xdp_of(port)->interface;
    struct ifreq state = {0}, lookup = {.ifr_ifindex = interface->index};
    bool up = !interface_ioctl(interface, SIOCGIFFLAGS, &state) && state.ifr_flags & IFF_RUNNING;

    if (up != atomic_load(&port->link_up))
        port_set_link_state(port, up, up ? speed_of(interface) : 0);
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

/* A kernel that copies counts a frame that found no buffer twice, and one too long for it once. */
static int add_drops(struct port *port, struct spw_port_stats *stats)
{
    for (uint32_t i = 0; i < port->config.rx_queues; i++) {
        struct channel *channel = &xdp_of(port)->channels[i];
        const struct xdp_statistics *drops = &channel->drops;

        channel_read_drops(channel);
        uint64_t starved = min_u64(drops->rx_dropped, drops->rx_fill_ring_empty_descs);
        stats->drops[SPW_DROP_RX_NO_BUFFER] += starved + drops->rx_ring_full;
        stats->drops[SPW_DROP_RX_OVERSIZE] += drops->rx_dropped - starved;
    }
    return 0;
}

const struct driver af_xdp_driver = {
    .name = "af_xdp",
    .probe = probe,
    .open = open_port,
    .close = close_port,
    .start = start,
    .stop = stop,
    .set_link = set_link,
    .poll_link = poll_link,
    .set_filter = xdp_set_filter,
    .add_drops = add_drops,
    .tend = tend,
};
