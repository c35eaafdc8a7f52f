/* SPDX-License-Identifier: BSD-3-Clause */
/* What a port can do, whether it is open or not. */
#include "mem/packet.h"
#include "offload.h"
#include "port.h"

/* The port stays closed for everybody else. */
static int ask_closed_card(struct port *port, struct spw_port_caps *caps)
{
    const struct driver *bare = port->driver->without_queues;

    if (port_check_not_abandoned(port))
        return -EIO;
    int err = bare->open(port);

    if (!err)
        err = port->driver->read_caps(port, caps);
    KEEPING_ERROR(port->abandoned = !bare->close(port));
    port->state_of_driver = NULL;
    return err;
}

static int read_caps(struct port *port, struct spw_port_caps *caps)
{
    const bool is_closed = port->state == PORT_CLOSED;
    const struct driver *driver =
        is_closed || port_has_queues(port) ? port->driver : port->usual_driver;

    *caps = port_widest_caps(driver);
    const int err = is_closed && driver->without_queues ? ask_closed_card(port, caps)
                                                        : driver->read_caps(port, caps);

    caps->tx_offloads = PACKET_OFFLOADS;
    if (!caps->max_tso_len)
        caps->max_tso_len = SOFTWARE_MAX_TSO_LEN;
    if (!is_closed && port_has_queues(port))
        memcpy(caps->mac, port->mac, SPW_MAC_LEN);
    return err;
}

int spw_port_caps(unsigned id, struct spw_port_caps *caps)
{
    SETUP_LOCK_OR_RETURN();
    struct port *port = port_get_attached(id);
    struct spw_port_caps ours;

    if (!port)
        return -ENODEV;
    lock_take(&port->lock);
    const int err = read_caps(port, &ours);

    lock_release(&port->lock);
    return err ? err : sized_out(caps, &ours, sizeof(ours), "spw_port_caps");
}
