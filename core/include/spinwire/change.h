/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Changing an open port while traffic runs. Its queues' handles, its rules and its counters stay.
 */
#ifndef SPINWIRE_CHANGE_H
#define SPINWIRE_CHANGE_H

#include <spinwire/port.h>
#include <spinwire/rss.h>

SPW_BEGIN_DECLS

/** New settings for a port, with the limits of spw_port_config. What is zero stays as it is. */
struct spw_port_change {
    size_t size;  /**< The size of this struct, which the caller sets. */
    uint32_t mtu; /**< The MTU. */
    /** How many receive queues there are. The default RSS table changes to match. */
    uint32_t rx_queues;
    uint32_t tx_queues;        /**< How many transmit queues there are. */
    uint32_t rx_descriptors;   /**< The packets in each receive queue. */
    uint32_t tx_descriptors;   /**< The packets in each transmit queue. */
    uint8_t mac[SPW_MAC_LEN];  /**< The port's own address, which must be unicast. */
    uint16_t wait_ms;          /**< How long the old rings get to empty. The default is 5,000. */
    uint8_t reserved[4];       /**< This is reserved, and stays zero. */
    const struct spw_rss *rss; /**< The settings of RSS. */
};

/**
 * Makes the whole of a change, or none of it. A queue may get a new ring of descriptors, and the
 * call returns once the old ring is empty, so the app must keep polling meanwhile. After `wait_ms`
 * the call drops the packets that are left.
 * @param port The port's number.
 * @param change The new settings.
 * @return 0, or a negative errno, which may be one that the app's spw_change_fn gave.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -EINVAL A setting is out of range.
 * @retval -ENOTSUP This kind of port cannot change while it is open.
 * @retval -EBUSY Another change is under way, or a flow rule names a queue to be removed.
 * @retval -EAGAIN The port is being recovered.
 * @retval -EIO The port has failed.
 * @not_workers
 */
int spw_port_change(unsigned port, const struct spw_port_change *change);

/**
 * Tells the app which queues to use from now on. New queues exist, and have had no traffic yet.
 * Queues that are being removed are empty, and last until the function returns.
 * @param port The port's number.
 * @param rx_queues How many receive queues to use.
 * @param tx_queues How many transmit queues to use.
 * @param arg What was given to spw_port_on_change().
 * @return 0, or a negative errno to refuse the change.
 * @threads The control thread calls it.
 */
typedef int spw_change_fn(unsigned port, uint32_t rx_queues, uint32_t tx_queues, void *arg);

/**
 * Sets the function that is called when a port's queues come or go, and at the end of every change.
 * Without one, `spinwire port` cannot change the number of queues. The port need not be open yet.
 * This waits for any running call of the function that it replaces.
 * @param port The port's number.
 * @param fn The function, or NULL for none.
 * @param arg It is passed to `fn`.
 * @return 0, -ENODEV if there is no such port, or -ECANCELED if the app has ended.
 * @not_workers
 */
int spw_port_on_change(unsigned port, spw_change_fn *fn, void *arg);

/**
 * Stops or starts one receive queue. A stopped queue gives nothing, and keeps as many frames as fit
 * until it starts again. The call returns once the queue's worker has finished its turn.
 * @param queue The queue.
 * @param on True to start it.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port is closed or detached, or no longer has this queue.
 * @retval -EIO A worker is stuck.
 * @not_workers
 */
int spw_rxq_enable(struct spw_rxq *queue, bool on);

/**
 * Stops or starts one transmit queue. A stopped queue drops what it is given, as
 * SPW_DROP_TX_STOPPED. The call returns once the queue's worker has finished its turn.
 * @param queue The queue.
 * @param on True to start it.
 * @return 0, or an error as for spw_rxq_enable().
 * @not_workers
 */
int spw_txq_enable(struct spw_txq *queue, bool on);

SPW_END_DECLS
#endif
