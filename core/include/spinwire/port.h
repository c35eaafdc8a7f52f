/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ports and their queues. Ports are numbered from 0: cards by PCI address, then --vdevs in order.
 * A queue is for one thread at a time, and may pass from one to another. A worker uses it cheaply,
 * and between bursts frees what it has sent.
 */
#ifndef SPINWIRE_PORT_H
#define SPINWIRE_PORT_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_MAX_PORTS 64
#define SPW_MAC_LEN 6

struct spw_packet;
struct spw_pool;
struct spw_rxq;
struct spw_txq;

/*
 * What an app reads of received packets, beside their length and VLAN tag. A port whose device has
 * no hash or checksum status works them out only if rx_metadata names them, and not by default.
 */
enum {
    SPW_RX_HASH = 1 << 0,
    SPW_RX_MARK = 1 << 1,
    SPW_RX_TYPE = 1 << 2,
    SPW_RX_TIMESTAMP = 1 << 3, /* costs a whole completion for each packet */
    SPW_RX_NOTHING = 1 << 4,
    SPW_RX_CHECKSUM = 1 << 5, /* it brings SPW_RX_TYPE with it */
};

/* What every port can do, in its device or in software. */
enum {
    SPW_FEATURE_RULES = 1 << 0,
    SPW_FEATURE_RSS = 1 << 1,
    SPW_FEATURE_TYPES = 1 << 2,
    SPW_FEATURE_RX_CHECKSUM = 1 << 3,
    SPW_FEATURE_VLAN_STRIP = 1 << 4,
    SPW_FEATURE_VLAN_INSERT = 1 << 5,
    SPW_FEATURE_TX_CHECKSUM = 1 << 6,
    SPW_FEATURE_TSO = 1 << 7,
    SPW_FEATURE_INNER = 1 << 8, /* checksums and TSO inside a tunnel */
    /* Only cards, pcap and ring ports: elsewhere rules and RSS leave a frame on its queue. */
    SPW_FEATURE_QUEUE_CHOICE = 1 << 9,
};

struct spw_port_config {
    size_t size;
    bool promiscuous;
    bool all_multicast;
    bool rx_pause;   /* obey pause frames */
    bool tx_pause;   /* send them */
    bool strip_vlan; /* take off the outer 802.1Q tag; see spw_packet_vlan() */
    bool rx_chains;  /* the app takes chains, so that a large MTU need not mean large buffers */
    uint16_t rx_metadata;    /* default: SPW_RX_HASH | SPW_RX_MARK | SPW_RX_TYPE */
    uint32_t mtu;            /* default 1500; a frame may be 18 bytes longer */
    uint32_t rx_queues;      /* default 1; RSS spreads flows over several */
    uint32_t tx_queues;      /* default: as many as rx_queues */
    uint32_t rx_descriptors; /* packets in each queue: a power of two from 64. Default 1024 */
    uint32_t tx_descriptors; /* default: twice that */
    uint32_t held_packets;   /* how many the app keeps, as in its rings: the pool allows for them */
    struct spw_pool *pool;   /* for received packets. Default: one that is sized for this port */
    uint32_t outputs;        /* on how many ports that pool's packets may wait. Default: all */
    uint32_t reserved;
    /* In place of `pool`: one for each of the rx_queues, all with buffers of one size. */
    struct spw_pool *const *rx_pools;
};

struct spw_port_info {
    size_t size;
    const char *name;   /* from name=, or else the same as device */
    const char *device; /* the PCI address or the --vdev name */
    const char *driver;
    int32_t numa_node;
    bool open; /* the rest is filled in only when this is set */
    uint8_t mac[SPW_MAC_LEN];
    uint32_t mtu;
    uint32_t rx_queues;
    uint32_t tx_queues;
    uint32_t tx_offloads; /* SPW_TX_ bits, of the device and software together */
    uint32_t max_tso_len;
    /* A port's own gives no more packets once no port uses it and all of them are back. */
    struct spw_pool *pool;
    const char *rx_path; /* the burst functions that were picked, such as "avx2" */
    const char *tx_path;
    int32_t owner; /* the worker that serves the device, open or not; -1 if there is none */
    uint32_t reserved;
    /* SPW_FEATURE_ bits. One is in both if the device leaves some packets to software. */
    uint32_t in_device, in_software;
};

struct spw_link {
    size_t size;
    bool up;
    bool failed;         /* for good, in this opening; the log says why */
    uint32_t speed_mbps; /* 0 if it is unknown */
    uint64_t flaps;      /* how often it has gone down */
    uint64_t changed_ns; /* when the last change was seen, by CLOCK_REALTIME */
    uint32_t syndrome;   /* the device's own code for its failure; 0 if it gave none */
    uint32_t reserved;
    /* How often its card has come back. What the app made on the card before that is gone. */
    uint32_t recoveries;
    bool recovering; /* its card has died, and is being brought back */
    uint8_t reserved2[3];
};

typedef void spw_link_fn(unsigned port, const struct spw_link *link, void *arg);

/* One more than the highest number that a port has had; see attach.h. Any thread. */
unsigned spw_port_count(void);

/* The number of the port with this name, device or decimal number. Any thread. */
int spw_port_find(const char *name);

/*
 * Opens the device and makes its queues. No traffic comes in until the port starts. If the port
 * lacks a feature, such as timestamps, it returns -ENOTSUP and can be opened without. Not workers.
 */
int spw_port_open(unsigned port, const struct spw_port_config *config);

/* Lets traffic in. Only a port that is opened after spw_start() needs this. Not workers. */
int spw_port_start(unsigned port);

/*
 * Sends what is queued and frees the device, once its workers have finished their turns. Its queues
 * stay safe to use: they receive nothing, and drop what is sent as SPW_DROP_TX_STOPPED. They and
 * the counters carry on if it is opened again. spw_cleanup() closes what is left. Not workers.
 */
int spw_port_close(unsigned port);

/* Has this worker serve the device's events between its turns, from now on. Not workers. */
int spw_port_set_owner(unsigned port, unsigned worker);

/* Not workers. */
int spw_port_info(unsigned port, struct spw_port_info *info);

/* The link as last reported. Any thread. */
int spw_port_link(unsigned port, struct spw_link *link);

/*
 * Has the control thread call fn at each change of the link, at both ends of a recovery, and when
 * the port fails, in order, until NULL is passed or the app stops. The port need not be open yet.
 * It returns once any call of the function that it replaces has. Not workers.
 */
int spw_port_on_link(unsigned port, spw_link_fn *fn, void *arg);

/*
 * Turns a packet's timestamp into nanoseconds of CLOCK_REALTIME; 0 for 0. The port's clock is
 * measured against the host's each second, so convert soon after receiving. Any thread.
 */
uint64_t spw_port_time(unsigned port, uint64_t timestamp);

/*
 * Logs where each of a card's queues stands, as is done at a fault. Under --log-level mlx5:trace it
 * adds their latest entries, which may hold bytes of sent packets. Not workers.
 */
int spw_port_log_queues(unsigned port);

/* Raises or drops the link. Not workers. */
int spw_port_set_link(unsigned port, bool up);

/*
 * An open port takes frames for its own address and broadcasts, and whatever these calls add.
 * An address may be unicast or multicast; a port holds up to 126. Not workers.
 */
int spw_port_set_promiscuous(unsigned port, bool on);
int spw_port_set_all_multicast(unsigned port, bool on);
int spw_port_add_address(unsigned port, const uint8_t mac[SPW_MAC_LEN]);
int spw_port_remove_address(unsigned port, const uint8_t mac[SPW_MAC_LEN]);

/* A queue of an open port; NULL, with a message, if there is no such queue. Any thread. */
struct spw_rxq *spw_port_rxq(unsigned port, unsigned index);
struct spw_txq *spw_port_txq(unsigned port, unsigned index);

/* Receives up to n packets, which become the caller's, and returns how many. */
SPW_HOT_ unsigned spw_rx_burst(struct spw_rxq *queue, struct spw_packet **packets, unsigned n);

/*
 * Takes up to n packets to send and returns how many; the rest stay the caller's. A packet that
 * cannot be sent at all is taken, and counted as SPW_DROP_TX_INVALID; so is any, as
 * SPW_DROP_TX_ERROR, while the queue is being rebuilt or its card is dead.
 */
SPW_HOT_ unsigned spw_tx_burst(struct spw_txq *queue, struct spw_packet *const *packets,
                               unsigned n);

/* The same, but drops what does not fit, as SPW_DROP_TX_FULL. Returns how many the queue took. */
SPW_HOT_ unsigned spw_tx_burst_or_drop(struct spw_txq *queue, struct spw_packet *const *packets,
                                       unsigned n);

/*
 * Frees what the queue has sent, as its bursts and its worker do anyway, and returns how many
 * packets that was. The last few may take more calls. A thread that may send on the queue.
 */
unsigned spw_tx_reclaim(struct spw_txq *queue);

SPW_END_DECLS
#endif
