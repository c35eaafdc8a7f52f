/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing a port. */
#include "port.h"

#include <stdio.h>
#include <unistd.h>

#include "base/history.h"
#include "base/log.h"
#include "base/text.h"
#include "mem/pool.h"
#include "rules.h"

int port_lock(unsigned id, struct lock **held)
{
    struct port *port = port_get(id);
    const int err = port ? lock_take_if_wanted(&port->lock) : -ENODEV;

    *held = err ? NULL : &port->lock;
    return err;
}

static void use_driver(struct port *port, const struct driver *driver)
{
    pthread_mutex_lock(&port->view);
    port->driver = driver;
    pthread_mutex_unlock(&port->view);
}

/* Undoes an opening, whole or in part. */
static void release(struct port *port)
{
    flows_close(port);
    if (port->state != PORT_CLOSED) {
        if (atomic_load(&port->failed))
            port_abandon_buffers(port);
        pthread_mutex_lock(&port->view);
        port_keep_stats(port);
        port->state = PORT_CLOSED;
        pthread_mutex_unlock(&port->view);
    }
    if (port->driver->close && !port->driver->close(port))
        port->abandoned = true;
    port->state_of_driver = NULL;
    free(port->rxqs);
    free(port->txqs);
    port->rxqs = NULL;
    port->txqs = NULL;
    atomic_store(&port->link_up, false);
    if (port->has_own_pool)
        pool_orphan(port->config.pool);
    if (port->first_pool)
        pool_orphan(port->first_pool);
    port->config.pool = port->first_pool = NULL;
    memset(port->rx_pools, 0, sizeof(port->rx_pools));
    if (!port_has_queues(port))
        use_driver(port, port->usual_driver);
    port_wake(port);
}

int port_check_not_abandoned(const struct port *port)
{
    if (port->abandoned)
        return fail(EIO,
                    "port %u (%s) failed and could not be closed; end this process, which resets "
                    "the card, and start again",
                    port->id, port->name);
    return 0;
}

static int check_closed(const struct port *port)
{
    if (!port_get_attached(port->id))
        return -ENODEV;
    if (port->state != PORT_CLOSED)
        return fail(EBUSY, "port %u is open already; close it first to change it", port->id);
    return port_check_not_abandoned(port);
}

static int open_configured(struct port *port)
{
    lock_take(&port->lock);
    struct lock *const held HELD_TO_END = &port->lock;

    port->link_disabled = port->is_stopping = false;
    port->link_is_overdue = false;
    port->tend_fd = -1;
    atomic_store(&port->failed, false);
    atomic_store(&port->syndrome, 0);
    port->condition = DEVICE_WELL;
    port_clock_reset(&port->clock);
    port->rx_path = port->tx_path = port_has_queues(port) ? "scalar" : "none";
    software_reset(port);
    int err = port_start_tending(port);
    if (!err)
        err = port->driver->open(port);
    /* By now the queues have their buffers, which only a stop takes back. */
    if (!err && port_has_queues(port) && (err = flows_open(port)) && port->driver->stop)
        KEEPING_ERROR(port->driver->stop(port));
    if (err) {
        KEEPING_ERROR(release(port));
        return err;
    }
    software_plan(port);
    pthread_mutex_lock(&port->view);
    port->state = PORT_OPEN;
    queues_choose_bursts(port);
    pthread_mutex_unlock(&port->view);
    if (!flows_are_missing(port))
        queues_open(port);
    history_add("port %u opened", port->id);
    port_engage_owner(port);
    port_wake(port);
    return 0;
}

int port_open_without_queues(struct port *port, const struct driver *driver)
{
    int err = check_closed(port);

    if (err)
        return err;
    port->config = (struct spw_port_config){0};
    port->has_own_pool = false;
    port->usual_driver = port->driver;
    use_driver(port, driver);
    return open_configured(port);
}

int spw_port_open(unsigned id, const struct spw_port_config *config)
{
    SETUP_LOCK_OR_RETURN();
    struct port *port = port_get(id);

    if (!port)
        return -ENODEV;
    int err = check_closed(port);
    if (!err)
        err = port_configure(port, config);
    if (!err)
        err = open_configured(port);
    if (err)
        return err;
    log_info("port %u (%s) is open: %u RX and %u TX queues, %s receive, %s transmit", id,
             port->name, port->config.rx_queues, port->config.tx_queues, port->rx_path,
             port->tx_path);
    return 0;
}

/* It stops first, without the set-up lock, as that waits for workers. */
static int close_port(struct port *port)
{
    int err = 0;

    while (!err && port->state != PORT_CLOSED && !(err = port_stop(port))) {
        lock_take(&setup_lock);
        lock_take(&port->lock);
        if (port->state == PORT_STOPPED) {
            port_refresh_counts(port);
            release(port);
        }
        lock_release(&port->lock);
        lock_release(&setup_lock);
    }
    return err;
}

int spw_port_close(unsigned id)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = port_get(id);

    return port ? close_port(port) : -ENODEV;
}

void ports_close(void)
{
    for (unsigned id = 0; id < spw_port_count(); id++)
        close_port(port_get(id));
}

void port_foretell_mac(const struct port *port, const char *detail, uint8_t mac[SPW_MAC_LEN])
{
    char host[256] = "", identity[1024];

    gethostname(host, sizeof(host) - 1);
    snprintf(identity, sizeof(identity), "%s%s%s", host, port->device, detail);
    uint64_t hash = hash_text(identity);
    hash ^= hash >> 32;
    mac[0] = 0x02;
    memcpy(mac + 1, &hash, SPW_MAC_LEN - 1);
}

void port_make_up_mac(struct port *port, const char *detail)
{
    port_foretell_mac(port, detail, port->mac);
}
