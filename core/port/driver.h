/* SPDX-License-Identifier: BSD-3-Clause */
/* What a driver gives the core. The core names no driver: drivers/drivers.c lists them. */
#ifndef CORE_PORT_DRIVER_H
#define CORE_PORT_DRIVER_H

#include <spinwire/device.h>
#include <spinwire/stats.h>

#include "queue.h"

struct flow_driver;
struct pci_driver;
struct port;
struct port_change;
struct port_phy;
struct ring_driver;
struct spw_region;

enum { PORT_WAKE_FDS = 2 };

/*
 * All but probe(), read_caps() and open() are optional, and those that return int leave a message
 * when they fail. Unless one says otherwise it runs under its port's lock, and open(), close(),
 * map() and unmap() under the set-up lock too. None may wait for a worker that is late.
 */
struct driver {
    const char *name;             /* a --vdev's name starts with net_NAME or eth_NAME */
    const char *missing;          /* if it was left out of the build: what to install */
    const struct pci_driver *pci; /* the cards that it takes; NULL if its ports are --vdevs */

    uint32_t features;   /* SPW_FEATURE_ bits of what its devices do as they receive */
    bool gives_no_types; /* other drivers parse frames themselves if their devices do not */
    bool can_chain;      /* it can receive a frame into several buffers */
    bool can_timestamp;
    bool has_one_source; /* for all its receive queues; see steer.h */
    bool
        holds_sent_packets; /* it sends from the packets of other ports, and keeps them meanwhile */
    bool has_cable;         /* or else its link is to a peer on this host */
    bool has_history;       /* what came before a failure helps to explain it */
    bool needs_no_thread;   /* it works under --no-threads, with tend() once a turn */
    bool ignores_unknown_keys; /* scripts carry many of DPDK's for it; elsewhere one is a slip */
    uint32_t unseen_drops;     /* a bit for each reason of which it never has a packet to show */

    /* Reads the port's keys into port->settings, which the core frees. It touches no device. */
    int (*probe)(struct port *port);
    /* With no lock, at a detach or the end: lets go of what probe() took, even if that failed. */
    void (*unprobe)(struct port *port);

    /*
     * Gives the address that an opening would, and narrows the limits. The port may be closed. If
     * so, this runs between the open() and close() of `without_queues`, unless that is NULL.
     */
    int (*read_caps)(struct port *port, struct spw_port_caps *caps);
    const struct driver *without_queues;

    /* Sets up port->config: fills in the MAC, paths and queues. close() follows even if it fails.
     */
    int (*open)(struct port *port);
    /* If the device may still write to its memory: calls regions_abandon(), and returns false. */
    bool (*close)(struct port *port);

    /* Whether the app has made things on the device whose handles close() would end. */
    bool (*has_app_objects)(const struct port *port);

    /* Lets traffic in. stop() ends that, and then empties the queues, which are now nobody's. */
    int (*start)(struct port *port);
    void (*stop)(struct port *port);

    int (*set_link)(struct port *port, bool up);
    int (*poll_link)(struct port *port); /* ends in port_set_link_state() */
    int (*set_filter)(struct port *port);
    int (*set_rss)(struct port *port);
    const struct flow_driver *flows;
    const struct ring_driver *rings; /* for changes in place */
    int (*read_phy)(struct port *port, struct port_phy *phy);
    int (*change_phy)(struct port *port, const struct port_change *change);

    /* Gives the device some memory, or takes it back; false if it could not. */
    int (*map)(struct port *port, const struct spw_region *region);
    bool (*unmap)(struct port *port, const struct spw_region *region);

    /*
     * Both count from this opening, and give nothing that is less than it was before. The first
     * adds the device's own drops to the queues' counts, and keeps them out of tx_packets. Of the
     * second's counters, one with "longest" in its name is a maximum, and the rest are sums.
     */
    int (*add_drops)(struct port *port, struct spw_port_stats *stats);
    int (*read_counters)(struct port *port, struct spw_counter *counters, unsigned n);
    /* Logs a line for each queue, without the help of its worker, which may be stuck. */
    void (*log_queues)(const struct port *port);

    /* In a burst: whether the device does all that a packet asks for. See offload.h. */
    bool (*can_offload)(const struct spw_txq *queue, const struct spw_packet *packet);

    /* With the queue held, and no lock: how many packets wait to be taken, or to be sent. */
    uint32_t (*rx_fill)(const struct spw_rxq *queue);
    uint32_t (*tx_fill)(const struct spw_txq *queue);

    /* On the owning worker, with no lock, at --service-interval. */
    void (*service)(struct port *port);
    /* On the owning worker, before it sleeps: descriptors that call for service(). */
    void (*arm)(struct port *port, int fds[PORT_WAKE_FDS]);
    /*
     * On the port's thread: five times a second, after port_wake(), when port->tend_fd is readable,
     * and when it has asked with port_tend_within().
     */
    void (*tend)(struct port *port);
    /* tend() for a port that has stopped, until it closes. */
    void (*tend_stopped)(struct port *port);
};

/* Ends with NULL. */
extern const struct driver *const drivers[];

#endif
