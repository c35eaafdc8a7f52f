/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * The counters of ports and queues, and the reasons for drops.
 *
 * Each lost packet is counted under one reason, unless the card never reports it, as while the card
 * is dead or its link is down. Once a forwarder has stopped, these sums hold:
 * @code
 * frames that came in on the wire = rx_packets + the SPW_DROP_RX_ reasons
 * rx_packets = tx_packets + all other reasons
 * @endcode
 * A copy that a dont-trap or sniffer rule makes counts as one more frame that came in. No counter
 * ever falls, or starts again when its port is reopened.
 */
#ifndef SPINWIRE_STATS_H
#define SPINWIRE_STATS_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_packet;

/** Why a packet was lost. spw_drop_reason_add() gives an app more reasons. */
enum spw_drop_reason {
    SPW_DROP_RX_NO_BUFFER,   /**< The queue was full, as its worker was late or its pool empty. */
    SPW_DROP_RX_OVERSIZE,    /**< The frame was longer than the MTU allows. */
    SPW_DROP_RX_FILTERED,    /**< It was for an address that the port does not take. */
    SPW_DROP_RX_BAD_FRAME,   /**< It was damaged on the wire. */
    SPW_DROP_RX_OVERFLOW,    /**< The card's own buffer was full, as when PCIe is too slow. */
    SPW_DROP_RX_ERROR,       /**< The device reported an error, or the queue was broken. */
    SPW_DROP_RX_STOPPED,     /**< The port was down, or stopped with the packet in its queue. */
    SPW_DROP_TX_FULL,        /**< The queue had no room, and the app gave up. */
    SPW_DROP_TX_INVALID,     /**< It was too short, too long or otherwise impossible to send. */
    SPW_DROP_TX_LINK_DOWN,   /**< The link was down. */
    SPW_DROP_TX_ERROR,       /**< The device, the queue or a write failed. */
    SPW_DROP_TX_STOPPED,     /**< The port or the queue stopped before it was sent. */
    SPW_DROP_RING_FULL,      /**< The app reports that one of its rings was full. */
    SPW_DROP_POOL_EMPTY,     /**< The app reports that it could not allocate a packet. */
    SPW_DROP_APP,            /**< The app chose to drop it, and gave no reason of its own. */
    SPW_DROP_RX_RULE,        /**< A flow rule dropped it as it came in. */
    SPW_DROP_TX_RULE,        /**< A flow rule dropped it as it went out. */
    SPW_DROP_RX_MAC_CONTROL, /**< It was a pause frame or another MAC control frame. */
    SPW_DROP_LIMIT_ = 511,   /* This lets the type hold the app's reasons in C++ too. */
};

#define SPW_MAX_DROP_REASONS 32 /**< The room for the library's reasons, some of it unused. */
/** The most reasons that an app can add. Their numbers start at SPW_MAX_DROP_REASONS. */
#define SPW_MAX_APP_DROP_REASONS 256

/** A port's totals since spw_init(). */
struct spw_port_stats {
    size_t size;         /**< The size of this struct, which the caller sets. */
    uint64_t rx_packets; /**< The packets that were given to the app. */
    uint64_t rx_bytes;   /**< The bytes of those packets. */
    /** The packets that are known to be sent. A card reports them some milliseconds late. */
    uint64_t tx_packets;
    uint64_t tx_bytes; /**< The bytes that were taken from the app, whether sent or lost. */
    uint64_t dropped;  /**< The sum of `drops`. */
    /**
     * The drops for each reason. Here SPW_DROP_APP includes all of the app's own reasons, which
     * spw_port_drops() tells apart.
     */
    uint64_t drops[SPW_MAX_DROP_REASONS];
};

/** The totals of the receive queue and the transmit queue of one index. Only ports count drops. */
struct spw_queue_stats {
    size_t size;         /**< The size of this struct, which the caller sets. */
    uint64_t rx_packets; /**< The packets that were given to the app. */
    uint64_t rx_bytes;   /**< The bytes of those packets. */
    /** The packets that left the queue, even if the card then dropped them. */
    uint64_t tx_packets;
    uint64_t tx_bytes; /**< The bytes that were taken from the app. */
};

/** One of a device's own counters, or the drops for one reason. */
struct spw_counter {
    const char *name; /**< Its name, which lasts until spw_cleanup(). */
    uint64_t value;   /**< Its count. */
};

/**
 * Gives the app a reason of its own for spw_drop(), which lasts until spw_cleanup(). It works under
 * traffic too, and adding a name again gives the same reason.
 * @code
 * static enum spw_drop_reason no_route;
 * spw_drop_reason_add("no_route", &no_route);
 * @endcode
 * @param name Up to 31 lower-case letters, digits and underscores, with a letter first. It is
 *     copied.
 * @param reason Receives the reason.
 * @return 0, or a negative errno.
 * @retval -EINVAL The name is not of that form, or an argument is NULL.
 * @retval -EEXIST The name is `all` or one of the library's, or starts with `rx_` or `tx_`.
 * @retval -ENOSPC The app has SPW_MAX_APP_DROP_REASONS already.
 * @not_workers
 */
int spw_drop_reason_add(const char *name, enum spw_drop_reason *reason);

/**
 * Frees packets, and counts them as dropped. `spinwire capture --drops` shows them as they are at
 * this call.
 * @param port The port to count them on, or SPW_NO_PORT.
 * @param reason Why they are dropped.
 * @param packets The packets.
 * @param n How many there are.
 * @threads Any thread.
 */
void spw_drop(unsigned port, enum spw_drop_reason reason, struct spw_packet *const *packets,
              unsigned n);

/**
 * Names a reason. Counting from 0 up to the first NULL lists the library's reasons, and stays
 * within the `drops` of struct spw_port_stats.
 * @param reason The reason's number.
 * @return A name such as `rx_no_buffer`, or NULL if the number is no reason.
 * @threads Any thread.
 */
const char *spw_drop_name(unsigned reason);

/**
 * Reads a port's totals, including what its card dropped. The card's part is read during this call,
 * unless the card is slow to answer. The last reading is then used.
 * @param port The port's number, or SPW_NO_PORT, which has only drops.
 * @param stats Receives the totals.
 * @return 0, or -ENODEV if there is no such port.
 * @not_workers
 */
int spw_port_stats(unsigned port, struct spw_port_stats *stats);

/**
 * Reads a port's drops by name. The library's reasons come first, and then the app's in the order
 * that they were added. Each packet is under one name, so `app` has only what was dropped as
 * SPW_DROP_APP.
 * @param port The port's number, or SPW_NO_PORT.
 * @param drops Receives up to `n` reasons.
 * @param n The room in `drops`.
 * @return How many reasons there are, which may be more than `n`, or -ENODEV for no such port.
 * @not_workers
 */
int spw_port_drops(unsigned port, struct spw_counter *drops, unsigned n);

/**
 * Reads the totals of a port's queues since spw_init(), without asking the device. A queue that the
 * port does not have at present gives what it had counted, or zeros.
 * @param port The port's number.
 * @param index The queues' number, from 0.
 * @param stats Receives the totals.
 * @return 0, or a negative errno.
 * @retval -ENODEV There is no such port.
 * @retval -EINVAL The index is 512 or more.
 * @not_workers
 */
int spw_port_queue_stats(unsigned port, unsigned index, struct spw_queue_stats *stats);

/**
 * Reads the counters that a port's device keeps itself.
 * @param port The port's number.
 * @param counters Receives up to `n` counters.
 * @param n The room in `counters`.
 * @return How many the device has, which may be more than `n`, or -ENODEV if the port is not open.
 * @not_workers
 */
int spw_port_counters(unsigned port, struct spw_counter *counters, unsigned n);

SPW_END_DECLS
#endif
