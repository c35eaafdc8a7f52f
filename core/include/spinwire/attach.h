/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Adding and removing ports while the app runs. Other ports keep their numbers, and lose nothing.
 *
 * spw_port_count() still counts a detached port, which looks closed and cannot be opened. A later
 * port may take its number, and then continues its counters. The detached port's queues stay safe
 * to use until spw_cleanup(), and never reach another device. They receive nothing, and what is
 * sent on them is dropped as SPW_DROP_TX_STOPPED and counted on SPW_NO_PORT.
 */
#ifndef SPINWIRE_ATTACH_H
#define SPINWIRE_ATTACH_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/** What is happening to a port. */
enum spw_port_event {
    SPW_PORT_ATTACHED = 1, /**< It is new and closed. Open it, add its pollers and start it. */
    SPW_PORT_DETACHING,    /**< It still runs. Remove its pollers, and stop sending to it. */
};

/**
 * The app's function that is called when a port is attached or detached. If it returns an error,
 * whoever asked for the change gets that error, with the message of the last call that failed in
 * the function. A new port that it refuses is detached without calling it again.
 * @param port The port's number.
 * @param event What is happening to it.
 * @param arg What was given to spw_on_ports().
 * @return 0, or a negative errno to refuse.
 * @threads The control thread calls it.
 */
typedef int spw_ports_fn(unsigned port, enum spw_port_event event, void *arg);

/**
 * Sets the function that is told of each port that comes or goes from now on, whoever asked for
 * that. Without one, `spinwire attach` is refused. This waits for any running call of the function
 * that it replaces.
 * @param fn The function, or NULL for none.
 * @param arg It is passed to `fn`.
 * @return 0, or -ECANCELED if the app has ended.
 * @not_workers
 */
int spw_on_ports(spw_ports_fn *fn, void *arg);

/**
 * Adds a port. It gets the number that its device had before, if no other port has had that since,
 * and otherwise the lowest free number.
 * @param devargs The device and its keys, written as for `-a` or `--vdev`.
 * @return The port's number, or a negative errno, which may be one that the app's spw_ports_fn
 *     gave.
 * @retval -EINVAL The text is NULL or wrong.
 * @retval -ENODEV The card is missing, or is not set up for VFIO.
 * @retval -ENOTSUP That kind of port is not supported, or was left out of this build.
 * @retval -EEXIST The device is a port already.
 * @retval -ENOSPC All SPW_MAX_PORTS numbers are taken.
 * @retval -ECANCELED The app is stopping.
 * @not_workers
 */
int spw_port_attach(const char *devargs);

/**
 * Closes a port as spw_port_close() does, and lets go of its device and its files.
 * @param port The port's number.
 * @return 0, or a negative errno, which may be one that the app's spw_ports_fn gave.
 * @retval -ENODEV There is no such port.
 * @retval -EBUSY The port is being attached, detached or changed.
 * @retval -EIO A worker is stuck.
 * @not_workers
 */
int spw_port_detach(unsigned port);

/**
 * Tells whether a port's number is in use.
 * @param port The port's number.
 * @return True if a device has this number at present.
 * @threads Any thread.
 */
bool spw_port_is_attached(unsigned port);

SPW_END_DECLS
#endif
