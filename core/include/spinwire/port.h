/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Opening ports, and receiving and sending packets on their queues.
 *
 * Ports are numbered from 0. Cards come first, by PCI address, and then the `--vdev` ports in the
 * order given. A queue is for one thread at a time, and may pass from one thread to another. Using
 * it is fastest on a worker, which also frees the queue's sent packets between bursts.
 */
#ifndef SPINWIRE_PORT_H
#define SPINWIRE_PORT_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_MAX_PORTS 64 /**< The most ports that an app can have. */
#define SPW_MAC_LEN 6    /**< The bytes in an Ethernet address. */

struct spw_packet;
struct spw_pool;

/**
 * @struct spw_rxq
 * A receive queue, from spw_port_rxq().
 */
struct spw_rxq;

/**
 * @struct spw_txq
 * A transmit queue, from spw_port_txq().
 */
struct spw_txq;

/**
 * The bits of `rx_metadata`, which say what the app reads of a received packet besides its length
 * and VLAN tag. If a port's device gives no hash or checksum status, the port works them out in
 * software only when `rx_metadata` names them, and not by default.
 */
enum {
    SPW_RX_HASH = 1 << 0, /**< The app reads spw_packet_hash(). */
    SPW_RX_MARK = 1 << 1, /**< The app reads spw_packet_mark(). */
    SPW_RX_TYPE = 1 << 2, /**< The app reads spw_packet_l3() and spw_packet_l4(). */
    /** The app reads spw_packet_timestamp(). A card then cannot compress its completions. */
    SPW_RX_TIMESTAMP = 1 << 3,
    SPW_RX_NOTHING = 1 << 4, /**< The app reads none of these. Zero would mean the default. */
    /** The app reads the status of checksums. This includes SPW_RX_TYPE. */
    SPW_RX_CHECKSUM = 1 << 5,
};

/**
 * What a port does. spw_port_info() tells whether the device or software does each of these. A
 * feature is listed under both if the device leaves some packets to software.
 */
enum {
    SPW_FEATURE_RULES = 1 << 0,       /**< It applies flow rules. */
    SPW_FEATURE_RSS = 1 << 1,         /**< It computes the RSS hash. */
    SPW_FEATURE_TYPES = 1 << 2,       /**< It finds the types of received packets. */
    SPW_FEATURE_RX_CHECKSUM = 1 << 3, /**< It checks received checksums. */
    SPW_FEATURE_VLAN_STRIP = 1 << 4,  /**< It takes off VLAN tags. */
    SPW_FEATURE_VLAN_INSERT = 1 << 5, /**< It adds VLAN tags. */
    SPW_FEATURE_TX_CHECKSUM = 1 << 6, /**< It sets checksums as it sends. */
    SPW_FEATURE_TSO = 1 << 7,         /**< It cuts large TCP packets into frames. */
    SPW_FEATURE_INNER = 1 << 8,       /**< It does checksums and TSO inside a tunnel. */
    /**
     * Rules and RSS choose a frame's queue. Only cards, pcap ports and ring ports have this. On
     * other ports, a frame stays on the queue that it came in on.
     */
    SPW_FEATURE_QUEUE_CHOICE = 1 << 9,
};

/** The options of spw_port_open(). */
struct spw_port_config {
    size_t size;        /**< The size of this struct, which the caller sets. */
    bool promiscuous;   /**< Takes frames for every address. */
    bool all_multicast; /**< Takes frames for every multicast address. */
    bool rx_pause;      /**< Obeys pause frames. */
    bool tx_pause;      /**< Sends pause frames. */
    bool strip_vlan;    /**< Takes off the outer 802.1Q tag. See spw_packet_vlan(). */
    /** Lets a long frame arrive as a chain, so that a large MTU needs no large buffers. */
    bool rx_chains;
    /** The SPW_RX_ bits. The default is SPW_RX_HASH, SPW_RX_MARK and SPW_RX_TYPE. */
    uint16_t rx_metadata;
    uint32_t mtu;       /**< The MTU, by default 1500. A frame may be 18 bytes longer. */
    uint32_t rx_queues; /**< How many receive queues RSS spreads flows over. The default is 1. */
    uint32_t tx_queues; /**< How many transmit queues there are. The default is `rx_queues`. */
    /** The packets in each receive queue: a power of two from 64, by default 1024. */
    uint32_t rx_descriptors;
    /** The same for each transmit queue. The default is twice `rx_descriptors`. */
    uint32_t tx_descriptors;
    /** How many packets the app keeps, as in its rings. The port's pool is that much larger. */
    uint32_t held_packets;
    /** The pool for received packets. By default the port makes one of the right size. */
    struct spw_pool *pool;
    /** How many ports these packets are sent to, which sizes the pool. The default is all. */
    uint32_t outputs;
    uint32_t reserved; /**< This is reserved, and stays zero. */
    /** In place of `pool`, one pool for each receive queue. All need buffers of one size. */
    struct spw_pool *const *rx_pools;
};

/** A port's names and settings. The fields after `open`, except `owner`, are for an open port. */
struct spw_port_info {
    size_t size;              /**< The size of this struct, which the caller sets. */
    const char *name;         /**< The value of its `name=` key, or else the same as `device`. */
    const char *device;       /**< Its PCI address or its `--vdev` name. */
    const char *driver;       /**< The name of its driver. */
    int32_t numa_node;        /**< The NUMA node of its device. */
    bool open;                /**< Whether it is open. */
    uint8_t mac[SPW_MAC_LEN]; /**< Its own Ethernet address. */
    uint32_t mtu;             /**< Its MTU. */
    uint32_t rx_queues;       /**< How many receive queues it has. */
    uint32_t tx_queues;       /**< How many transmit queues it has. */
    uint32_t tx_offloads;     /**< The SPW_TX_ bits that its device and software do between them. */
    uint32_t max_tso_len;     /**< The longest packet that may ask for TSO. */
    /**
     * The pool that it receives into. If the port made this pool itself, allocating from the pool
     * fails once no port uses it and all of its packets have been freed.
     */
    struct spw_pool *pool;
    const char *rx_path; /**< The name of the receive code that was picked, such as "avx2". */
    const char *tx_path; /**< The name of the transmit code that was picked. */
    int32_t owner;       /**< The worker that serves the device, or -1 if there is none. */
    uint32_t reserved;   /**< This is reserved, and stays zero. */
    uint32_t in_device, in_software; /**< The SPW_FEATURE_ bits of the device and of software. */
};

/** The state of a port's link. */
struct spw_link {
    size_t size; /**< The size of this struct, which the caller sets. */
    bool up;     /**< Whether the link is up. */
    bool failed; /**< The port has failed, and stays so until it is closed. The log says why. */
    uint32_t speed_mbps; /**< The speed, or 0 if it is unknown. */
    uint64_t flaps;      /**< How often the link has gone down. */
    uint64_t changed_ns; /**< When the last change was seen, by CLOCK_REALTIME. */
    uint32_t syndrome;   /**< The device's own code for its failure, or 0 if it gave none. */
    uint32_t reserved;   /**< This is reserved, and stays zero. */
    /**
     * How often the card has been brought back. Each time, the app's own objects on it are lost.
     */
    uint32_t recoveries;
    bool recovering;      /**< The card has died, and is being brought back. */
    uint8_t reserved2[3]; /**< This is reserved, and stays zero. */
};

/**
 * The app's function that is told of a change to a port's link.
 * @param port The port's number.
 * @param link The new state, which lasts until the function returns.
 * @param arg What was given to spw_port_on_link().
 * @threads The control thread calls it.
 */
typedef void spw_link_fn(unsigned port, const struct spw_link *link, void *arg);

/**
 * Gives the bound for a loop over all ports. Some may have been detached; see attach.h.
 * @return One more than the highest number that a port has had.
 * @threads Any thread.
 */
unsigned spw_port_count(void);

/**
 * Finds a port.
 * @param name Its name, its device, or its number in decimal.
 * @return The port's number, or -ENODEV if there is no such port.
 * @threads Any thread.
 */
int spw_port_find(const char *name);

/**
 * Opens a port's device and makes its queues. No traffic comes in until the port starts.
 * @param port The port's number.
 * @param config The options, or NULL for the defaults.
 * @return 0, or a negative errno.
 * @retval -ENODEV There is no such port.
 * @retval -EBUSY The port is open already.
 * @retval -EINVAL An option is out of range, or the pool's buffers are too few or too small.
 * @retval -ENOTSUP The port lacks a feature, such as timestamps. It can be opened without it.
 * @retval -EIO The device has failed.
 * @not_workers
 */
int spw_port_open(unsigned port, const struct spw_port_config *config);

/**
 * Lets traffic into a port. Only a port that is opened after spw_start() needs this.
 * @param port The port's number.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -EINVAL The port has stopped. Close it, and open it again.
 * @not_workers
 */
int spw_port_start(unsigned port);

/**
 * Sends what is queued and frees the device, once the port's workers have finished their turns. The
 * queues stay safe to use: they receive nothing, and drop what is sent as SPW_DROP_TX_STOPPED. The
 * queues and the counters carry on if the port is opened again. spw_cleanup() closes any port that
 * is still open.
 * @param port The port's number.
 * @return 0, even if the port was closed already, or a negative errno.
 * @retval -ENODEV There is no such port.
 * @retval -EIO A worker is stuck.
 * @not_workers
 */
int spw_port_close(unsigned port);

/**
 * Chooses the worker that serves a device's events between its turns, from now on.
 * @param port The port's number.
 * @param worker The worker's number.
 * @return 0, or a negative errno.
 * @retval -ENODEV There is no such port.
 * @retval -EINVAL There is no such worker.
 * @not_workers
 */
int spw_port_set_owner(unsigned port, unsigned worker);

/**
 * Describes a port, whether it is open or not.
 * @param port The port's number.
 * @param info Receives the description.
 * @return 0, or -ENODEV if there is no such port.
 * @not_workers
 */
int spw_port_info(unsigned port, struct spw_port_info *info);

/**
 * Reads the state of a port's link as it was last reported, without asking the device.
 * @param port The port's number.
 * @param link Receives the state.
 * @return 0, or -ENODEV if there is no such port.
 * @threads Any thread.
 */
int spw_port_link(unsigned port, struct spw_link *link);

/**
 * Sets the function that is told of each change of a port's link, of the start and the end of a
 * recovery, and of the port's failure. The calls come in order, until the app stops. The port need
 * not be open yet. This waits for any running call of the function that it replaces.
 * @param port The port's number.
 * @param fn The function, or NULL for none.
 * @param arg It is passed to `fn`.
 * @return 0, or -ENODEV if there is no such port.
 * @not_workers
 */
int spw_port_on_link(unsigned port, spw_link_fn *fn, void *arg);

/**
 * Turns a packet's timestamp into the time of day. The port's clock is compared with the host's
 * each second, so convert a timestamp soon after receiving it.
 * @param port The port that received the packet.
 * @param timestamp The value of spw_packet_timestamp().
 * @return Nanoseconds of CLOCK_REALTIME, or 0 if the timestamp is 0 or there is no such port.
 * @threads Any thread.
 */
uint64_t spw_port_time(unsigned port, uint64_t timestamp);

/**
 * Logs where each of a card's queues stands, as the library does at a fault. Under
 * `--log-level mlx5:trace` it adds their latest entries, which may hold bytes of sent packets.
 * @param port The port's number.
 * @return 0, or -ENODEV if the port does not exist or is not open.
 * @not_workers
 */
int spw_port_log_queues(unsigned port);

/**
 * Brings a port's link up, or takes it down.
 * @param port The port's number.
 * @param up True to bring it up.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP This kind of port cannot set its link.
 * @not_workers
 */
int spw_port_set_link(unsigned port, bool up);

/**
 * Sets whether a port takes every frame. Otherwise it takes broadcasts, frames for its own address,
 * and whatever spw_port_set_all_multicast() and spw_port_add_address() add.
 * @param port The port's number.
 * @param on True to take every frame.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP The port was opened without queues, by spw_mlx5_open().
 * @retval -EAGAIN The port is being recovered.
 * @retval -EIO The port has failed.
 * @not_workers
 */
int spw_port_set_promiscuous(unsigned port, bool on);

/**
 * Sets whether a port takes every multicast frame.
 * @param port The port's number.
 * @param on True to take them.
 * @return 0, or an error as for spw_port_set_promiscuous().
 * @not_workers
 */
int spw_port_set_all_multicast(unsigned port, bool on);

/**
 * Has a port take the frames for one more address. Adding an address twice does nothing.
 * @param port The port's number.
 * @param mac A unicast or multicast address.
 * @return 0, or a negative errno, which may be one of spw_port_set_promiscuous().
 * @retval -ENOSPC The port has 126 added addresses already, or as many as its card holds.
 * @not_workers
 */
int spw_port_add_address(unsigned port, const uint8_t mac[SPW_MAC_LEN]);

/**
 * Undoes spw_port_add_address().
 * @param port The port's number.
 * @param mac The address.
 * @return 0, -ENOENT if it was not added, or an error as for spw_port_set_promiscuous().
 * @not_workers
 */
int spw_port_remove_address(unsigned port, const uint8_t mac[SPW_MAC_LEN]);

/**
 * Finds a receive queue of an open port. An app that has not called spw_on_ports() cannot know that
 * a port was detached, so this and spw_port_txq() then give it a harmless queue. See attach.h.
 * @param port The port's number.
 * @param index The queue's number, from 0.
 * @return The queue, or NULL if there is none. spw_error() then says why.
 * @threads Any thread.
 */
struct spw_rxq *spw_port_rxq(unsigned port, unsigned index);

/**
 * Finds a transmit queue of an open port.
 * @param port The port's number.
 * @param index The queue's number, from 0.
 * @return The queue, or NULL if there is none. spw_error() then says why.
 * @threads Any thread.
 */
struct spw_txq *spw_port_txq(unsigned port, unsigned index);

/**
 * Receives the packets that are waiting in a queue. The caller must send, drop or free each one.
 * @param queue The receive queue.
 * @param packets Receives the packets.
 * @param n The most packets to receive.
 * @return How many it received, which is 0 if none were waiting.
 * @threads One thread at a time for each queue.
 */
SPW_HOT_ unsigned spw_rx_burst(struct spw_rxq *queue, struct spw_packet **packets, unsigned n);

/**
 * Sends packets, and frees them once they have gone. A packet that can never be sent is taken too,
 * and dropped as SPW_DROP_TX_INVALID. While the queue is being rebuilt or its card is dead, every
 * packet is taken and dropped as SPW_DROP_TX_ERROR.
 * @param queue The transmit queue.
 * @param packets The packets, in the order of sending.
 * @param n How many there are.
 * @return How many it took, from the start of the array. The rest stay the caller's.
 * @threads One thread at a time for each queue.
 */
SPW_HOT_ unsigned spw_tx_burst(struct spw_txq *queue, struct spw_packet *const *packets,
                               unsigned n);

/**
 * Sends packets as spw_tx_burst() does, and drops those that do not fit as SPW_DROP_TX_FULL.
 * @param queue The transmit queue.
 * @param packets The packets. None of them stays the caller's.
 * @param n How many there are.
 * @return How many the queue took.
 * @threads One thread at a time for each queue.
 */
SPW_HOT_ unsigned spw_tx_burst_or_drop(struct spw_txq *queue, struct spw_packet *const *packets,
                                       unsigned n);

/**
 * Frees the packets that a queue has sent. The queue's bursts and its worker do this anyway, so few
 * apps need it. The last few packets may take more than one call.
 * @param queue The transmit queue.
 * @return How many packets it freed.
 * @threads The thread that may send on the queue.
 */
unsigned spw_tx_reclaim(struct spw_txq *queue);

SPW_END_DECLS
#endif
