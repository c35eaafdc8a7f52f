/* SPDX-License-Identifier: BSD-3-Clause */
/* Making the interface, and following its state. */
#include "tap.h"

#include <fcntl.h>
#include <net/if_arp.h>
#include <netinet/ether.h>
#include <poll.h>
#include <unistd.h>

#include <linux/if_tun.h>

#include "base/log.h"
#include "base/util.h"
#include "common/netlink.h"
#include "port/steer.h"

#define CLONE_DEVICE "/dev/net/tun"
enum { MAX_QUEUES = 256 };

struct settings {
    char name[IFNAMSIZ];
    bool persist;
    bool has_mac;
    struct ether_addr mac;
};

static int read_mac(struct port *port, struct settings *settings)
{
    static const struct ether_addr zero;
    const char *text = devargs_text(&port->args, "mac");

    /* DPDK's word for an address that is the same in every run, as ours is anyway. */
    if (!text || !strcmp(text, "fixed"))
        return 0;
    settings->has_mac = true;
    if (!parse_mac(text, settings->mac.ether_addr_octet) || settings->mac.ether_addr_octet[0] & 1 ||
        !memcmp(&settings->mac, &zero, sizeof(zero)))
        return fail(EINVAL, "%s: mac=%s is no unicast address; give one such as 02:00:00:00:00:01",
                    port->device, text);
    return 0;
}

static int probe(struct port *port)
{
    struct settings *settings = port->settings = calloc(1, sizeof(*settings));
    const char *name = devargs_text(&port->args, "iface");
    char usual[sizeof(port->device)];

    if (!settings)
        return fail_no_memory();
    snprintf(usual, sizeof(usual), "d%s", port->device + strlen("net_"));
    name = name ? name : usual;
    int err = interface_check_name(port, name);
    if (err)
        return err;
    memcpy(settings->name, name, strlen(name) + 1);
    /* DPDK takes this key with no value. */
    const char *persist = devargs_text(&port->args, "persist");
    settings->persist = persist;
    if (persist && *persist)
        err = devargs_bool(&port->args, "persist", &settings->persist);
    return err ? err : read_mac(port, settings);
}

static int refuse(const struct port *port, int code)
{
    const char *name = ((const struct settings *)port->settings)->name;

    if (code == EBUSY)
        return fail(EBUSY, "%s: %s is in use by another port or program; give another iface=",
                    port->device, name);
    if (code == EINVAL)
        return fail(EINVAL, "%s: %s exists, and is not a %sTAP; delete it, or give another iface=",
                    port->device, name, port->config.rx_queues > 1 ? "multi_queue " : "");
    return fail_unless_at_limit(
        code, code,
        "%s: cannot make %s: %s; run with CAP_NET_ADMIN, or have root run `ip tuntap add "
        "%s mode tap user %u%s` and bring it up",
        port->device, name, strerror(code), name, geteuid(),
        port->config.rx_queues > 1 ? " multi_queue" : "");
}

/* The first queue makes the interface, unless it was made beforehand, perhaps with multi_queue. */
static int attach_queue(struct port *port, struct tap_rxq *queue)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};

    queue->fd = open(CLONE_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (queue->fd < 0)
        return fail_unless_at_limit(errno, ENODEV,
                                    "%s: cannot open " CLONE_DEVICE
                                    ": %s; run `modprobe tun`, and give a "
                                    "container that device",
                                    port->device, strerror(errno));
    memcpy(request.ifr_name, ((const struct settings *)port->settings)->name, IFNAMSIZ);
    if (port->config.rx_queues == 1) {
        if (!ioctl(queue->fd, TUNSETIFF, &request))
            return 0;
        if (errno != EINVAL)
            return refuse(port, errno);
    }
    request.ifr_flags |= IFF_MULTI_QUEUE;
    return ioctl(queue->fd, TUNSETIFF, &request) ? refuse(port, errno) : 0;
}

static int attach(struct port *port, const struct kernel_link *before)
{
    int err = 0;

    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++) {
        err = attach_queue(port, tap_rxq(port, i));
        /* The kernel would let us share a multi_queue TAP, and each would miss some frames. */
        if (!err && before->has_carrier)
            err = refuse(port, EBUSY);
        for (uint32_t tx = i; tx < port->config.tx_queues; tx += port->config.rx_queues)
            ((struct tap_txq *)port->txqs[tx])->fd = tap_rxq(port, i)->fd;
    }
    return err;
}

static int change(const struct port *port, const char *what, unsigned long code,
                  struct ifreq request)
{
    const struct interface *interface = &tap_of(port)->interface;
    int err = interface_ioctl(interface, code, &request);

    if (err)
        error_set("%s: cannot set %s's %s: %s; run with CAP_NET_ADMIN, or set it beforehand with "
                  "`ip link set`",
                  port->device, interface->name, what, strerror(-err));
    return err;
}

/* An interface that was there before the port keeps its own. */
static void choose_mac(const struct port *port, const struct interface *old,
                       uint8_t mac[SPW_MAC_LEN])
{
    const struct settings *settings = port->settings;

    port_foretell_mac(port, settings->name, mac);
    if (settings->has_mac || old)
        memcpy(mac, settings->has_mac ? settings->mac.ether_addr_octet : old->mac, SPW_MAC_LEN);
}

static int read_caps(struct port *port, struct spw_port_caps *caps)
{
    struct interface old;
    const int err = interface_open(&old, port, ((const struct settings *)port->settings)->name);

    interface_close(&old);
    choose_mac(port, err ? NULL : &old, caps->mac);
    caps->max_rx_queues = MAX_QUEUES;
    return err == -ENODEV ? 0 : err;
}

static int set_address(struct port *port)
{
    struct interface *interface = &tap_of(port)->interface;
    struct ifreq address = {.ifr_hwaddr.sa_family = ARPHRD_ETHER};

    if (!memcmp(port->mac, interface->mac, SPW_MAC_LEN))
        return 0;
    memcpy(address.ifr_hwaddr.sa_data, port->mac, SPW_MAC_LEN);
    const int err = change(port, "address", SIOCSIFHWADDR, address);

    if (!err)
        memcpy(interface->mac, port->mac, SPW_MAC_LEN);
    return err;
}

static int set_mtu(struct port *port)
{
    struct interface *interface = &tap_of(port)->interface;

    if (interface->mtu == port->config.mtu)
        return 0;
    const int err =
        change(port, "MTU", SIOCSIFMTU, (struct ifreq){.ifr_mtu = (int)port->config.mtu});

    if (!err)
        interface->mtu = port->config.mtu;
    return err;
}

/* This needs root of the whole host; in a user namespace the kernel's 1000 will do. */
static int set_length(struct port *port)
{
    interface_ioctl(&tap_of(port)->interface, SIOCSIFTXQLEN,
                    &(struct ifreq){.ifr_qlen = (int)port->config.rx_descriptors});
    return 0;
}

static int plan(struct port *port, const struct spw_port_config *next, struct spw_pool **pool,
                size_t sizes[QUEUE_DIRECTIONS])
{
    (void)pool;
    sizes[QUEUE_RX] = sizeof(struct tap_rxq);
    sizes[QUEUE_TX] = sizeof(struct tap_txq);
    if (next->rx_queues != port->config.rx_queues)
        return fail(ENOTSUP,
                    "%s: a TAP keeps the receive queues that it was opened with; open it anew "
                    "with %u",
                    port->device, next->rx_queues);
    return 0;
}

static const struct ring_driver rings = {
    .plan = plan,
    .make_rxq = tap_make_rxq,
    .make_txq = tap_make_txq,
    .steer = set_length,
    .set_mtu = set_mtu,
};

/* It changes only what differs, so that an interface that root has made ready needs no rights. */
static int configure(struct port *port, bool is_new)
{
    const struct interface *interface = &tap_of(port)->interface;
    struct ifreq state = {0};

    choose_mac(port, is_new ? NULL : interface, port->mac);
    int err = set_address(port);

    if (!err)
        err = set_mtu(port);
    if (!err && is_new)
        set_length(port);
    if (err || (!interface_ioctl(interface, SIOCGIFFLAGS, &state) && state.ifr_flags & IFF_UP))
        return err;
    state.ifr_flags |= IFF_UP;
    return change(port, "state to up", SIOCSIFFLAGS, state);
}

static int open_port(struct port *port)
{
    const struct settings *settings = port->settings;

    if (port->config.rx_queues > MAX_QUEUES)
        return fail(EINVAL, "%s: a TAP cannot have %u receive queues; ask for at most %d",
                    port->device, port->config.rx_queues, MAX_QUEUES);
    struct tap_port *tap = port->state_of_driver = alloc_lines(sizeof(*tap));
    if (!tap)
        return fail_no_memory();
    struct kernel_link before;
    const int code = -netlink_find_link(-1, settings->name, 0, &before);
    tap->interface.socket = -1;
    tap->dropped_count = before.stats.tx_dropped;
    if (code && code != ENODEV)
        return fail_unless_at_limit(code, code, "%s: cannot look for %s: %s; allow AF_NETLINK",
                                    port->device, settings->name, strerror(code));

    int err = rings_open(port);
    if (!err)
        err = attach(port, &before);
    /* Offloads that an earlier user has left on would bring frames with unfinished checksums. */
    if (!err && ioctl(tap_rxq(port, 0)->fd, TUNSETOFFLOAD, 0))
        err = refuse(port, errno);
    if (!err)
        err = interface_open(&tap->interface, port, settings->name);
    if (!err)
        err = configure(port, !before.index);
    if (!err && settings->persist && ioctl(tap_rxq(port, 0)->fd, TUNSETPERSIST, 1))
        err = refuse(port, errno);
    return err;
}

static bool close_port(struct port *port)
{
    for (uint32_t i = 0; port->rxqs && i < port->config.rx_queues && port->rxqs[i]; i++)
        if (port->rxqs[i]->receive && tap_rxq(port, i)->fd >= 0)
            close(tap_rxq(port, i)->fd);
    if (tap_of(port))
        interface_close(&tap_of(port)->interface);
    free(tap_of(port));
    return true;
}

/* The descriptor is writable while the interface is up, whichever namespace that has moved to. */
static void tend(struct port *port)
{
    struct pollfd state = {.fd = tap_rxq(port, 0)->fd, .events = POLLOUT};

    if (poll(&state, 1, 0) < 0)
        return;
    port_set_link_state(port, state.revents == POLLOUT && !port->link_disabled, 0);
    if (state.revents & POLLERR) {
        error_set("%s was deleted; open the port again to make it anew",
                  tap_of(port)->interface.name);
        port_fail(port);
    }
}

static int set_carrier(const struct port *port, int on)
{
    return ioctl(tap_rxq(port, 0)->fd, TUNSETCARRIER, &on);
}

static int set_link(struct port *port, bool up)
{
    struct tap_port *tap = tap_of(port);

    if (tap->unplugged == up && set_carrier(port, up))
        return fail(ENOTSUP, "%s: cannot set %s's carrier: %s; that needs Linux 5.0 or later",
                    port->device, tap->interface.name, strerror(errno));
    tap->unplugged = !up;
    tend(port);
    return 0;
}

static void stop(struct port *port)
{
    set_carrier(port, false);
    tap_drain(port);
}

/* An interface that has moved is looked for in its new namespace, which needs CAP_NET_ADMIN. */
static int find_link(const struct port *port, struct kernel_link *link)
{
    const int fd = tap_rxq(port, 0)->fd;
    struct ifreq current = {0};

    if (ioctl(fd, TUNGETIFF, &current))
        return -errno;
    int err = netlink_find_link(-1, current.ifr_name, 0, link);
    if (err != -ENODEV && (err || link->index == tap_of(port)->interface.index))
        return err;
    const int netns = ioctl(fd, TUNGETDEVNETNS);
    if (netns < 0)
        return -errno;
    err = netlink_find_link(netns, current.ifr_name, 0, link);
    close(netns);
    return err;
}

/* What the kernel drops in sending to the interface, the port has failed to receive. */
static void read_drops(struct port *port)
{
    struct tap_port *tap = tap_of(port);
    struct kernel_link link = {0};
    int err = find_link(port, &link);

    if (!err) {
        tap->dropped += counter_rise(tap->dropped_count, link.stats.tx_dropped);
        tap->dropped_count = link.stats.tx_dropped;
    } else if (err != -EBADFD && !tap->has_warned) {
        tap->has_warned = true;
        log_warning("%s: cannot read what %s drops, so rx_no_buffer may be too low: %s; if it has "
                    "moved, move it straight from the app's namespace, and run with CAP_NET_ADMIN",
                    port->device, tap->interface.name, strerror(-err));
    }
}

static int add_drops(struct port *port, struct spw_port_stats *stats)
{
    read_drops(port);
    stats->drops[SPW_DROP_RX_NO_BUFFER] += tap_of(port)->dropped;
    return 0;
}

const struct driver tap_driver = {
    .name = "tap",
    .probe = probe,
    .read_caps = read_caps,
    .open = open_port,
    .close = close_port,
    .stop = stop,
    .set_filter = set_address,
    .rings = &rings,
    .set_link = set_link,
    .add_drops = add_drops,
    .unseen_drops = 1 << SPW_DROP_RX_NO_BUFFER | 1 << SPW_DROP_RX_STOPPED,
    .tend = tend,
    .set_rss = soft_set_rss,
    .flows = &soft_flows,
};
