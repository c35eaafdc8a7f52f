/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Changing a port in place. A change is a few steps, and each leaves a whole port, so that the app
 * can be asked and workers waited for between them with no lock held:
 *
 *   1. Traffic is led off the queues that are to go. The app is told, and they go.
 *   2. Queues get new rings, and those that are wanted are added. The app is told of these.
 *   3. The address and RSS change, which leads traffic to the added queues. The app is told again.
 *
 * A change that fails is taken back by the same steps.
 */
#include <spinwire/change.h>
#include <spinwire/runtime.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/history.h"
#include "base/log.h"
#include "change.h"
#include "rules.h"
#include "sched/control.h"
#include "steer.h"

#define LOOK_NS (10 * NS_PER_MS)
#define DEFAULT_WAIT_MS 5000

/* What can be changed. */
struct shape {
    struct spw_port_config config;
    uint8_t mac[SPW_MAC_LEN];
    struct spw_rss rss;
};

/* Telling the app */

struct telling {
    struct port *port;
    const struct spw_port_config *config;
};

static int tell(void *arg)
{
    const struct telling *telling = arg;
    const struct port *port = telling->port;
    spw_change_fn *fn = port->on_change;

    error_set_text("");
    if (!fn ||
        !fn(port->id, telling->config->rx_queues, telling->config->tx_queues, port->on_change_arg))
        return 0;
    return fail(ECANCELED, "port %u: the app did not follow the change: %s", port->id,
                *spw_error() ? spw_error() : "see its log");
}

static int tell_app(const struct change *change, const struct spw_port_config *config)
{
    return change->port->on_change ? control_run(tell, &(struct telling){change->port, config}) : 0;
}

struct follower {
    struct port *port;
    spw_change_fn *fn;
    void *arg;
};

static int set_follower(void *arg)
{
    const struct follower *follower = arg;

    follower->port->on_change = follower->fn;
    follower->port->on_change_arg = follower->arg;
    return 0;
}

int spw_port_on_change(unsigned id, spw_change_fn *fn, void *arg)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = port_get_attached(id);

    return port ? control_run(set_follower, &(struct follower){port, fn, arg}) : -ENODEV;
}

/* Leading traffic, and removing queues */

static int set_address(struct port *port, const uint8_t mac[SPW_MAC_LEN])
{
    pthread_mutex_lock(&port->view);
    memcpy(port->mac, mac, SPW_MAC_LEN);
    pthread_mutex_unlock(&port->view);
    port->has_chosen_mac = true;
    return port->driver->set_filter ? port->driver->set_filter(port) : 0;
}

/* Unless RSS is what was asked for, a setting that another caller has made meanwhile stays. */
static int set_rss(struct change *change, const struct shape *wanted)
{
    struct port *port = change->port;
    struct spw_rss rss = wanted->rss;
    int err = 0;

    if (change->sets_rss || port_has_rss(port, &change->rss))
        change->rss = rss;
    else
        err = port_next_rss(port, NULL, wanted->config.rx_queues, &rss);
    /* Software has to follow the number of queues, even if the settings stay. */
    if (err || (!port->steerer && port_has_rss(port, &rss)))
        return err;
    port->asked_metadata |= change->sets_rss && port->steerer ? SPW_RX_HASH : 0;
    port->rss = rss;
    return port->driver->set_rss(port);
}

/* From here on, no new rule may name a queue that is to go. */
static int lead_traffic(struct change *change, const struct shape *wanted)
{
    RESUME_OR_RETURN(change);
    struct port *port = change->port;
    int err = flows_check_queues(port, wanted->config.rx_queues);

    port->leaving_rxqs = err ? 0 : port->config.rx_queues - wanted->config.rx_queues;
    if (!err && memcmp(port->mac, wanted->mac, SPW_MAC_LEN) != 0)
        err = set_address(port, wanted->mac);
    return err || !port->driver->set_rss ? err : set_rss(change, wanted);
}

static int close_spare_queues(const struct change *change, const struct spw_port_config *wanted)
{
    RESUME_OR_RETURN(change);
    FOR_EACH_DIRECTION(direction)
    {
        for (uint32_t i = queues_in(wanted, direction);
             i < port_queue_count(change->port, direction); i++)
            queue_close(change->port->handles.all[direction][i]);
    }
    return 0;
}

static int destroy_spare_queues(const struct change *change, const struct spw_port_config *wanted)
{
    SETUP_LOCK_OR_RETURN(); /* Other ports' pools are sized by these numbers. */
    RESUME_OR_RETURN(change);
    struct port *port = change->port;

    steerer_drop_backlogs(port, wanted->rx_queues);
    FOR_EACH_DIRECTION(direction)
    {
        for (uint32_t i = port_queue_count(port, direction); i-- > queues_in(wanted, direction);) {
            change_destroy_ring(port, direction, port->handles.all[direction][i], true);
            pthread_mutex_lock(&port->view);
            port_keep_ring_counts(port, direction, port->handles.all[direction][i]);
            set_queues(&port->config, direction, i);
            pthread_mutex_unlock(&port->view);
        }
    }
    port->leaving_rxqs = 0;
    return 0;
}

/* What the app says to a change that is being taken back cannot stop that. */
static int tell_of_end(const struct change *change, const struct spw_port_config *config)
{
    const int err = tell_app(change, config);

    return change->is_undoing ? 0 : err;
}

static int remove_queues(struct change *change, const struct spw_port_config *now,
                         const struct shape *wanted)
{
    const struct spw_port_config fewest = {
        .rx_queues = min_u32(now->rx_queues, wanted->config.rx_queues),
        .tx_queues = min_u32(now->tx_queues, wanted->config.tx_queues)};
    struct port *port = change->port;
    int err = 0;

    if (fewest.rx_queues < now->rx_queues && !(err = lead_traffic(change, wanted)) &&
        !(err = change_await_late_frames(change)))
        err = rings_await_empty(port, QUEUE_RX, fewest.rx_queues, now->rx_queues, change->wait_ms);
    if (!err)
        err = tell_of_end(change, &fewest);
    if (!err)
        err = rings_await_empty(port, QUEUE_TX, fewest.tx_queues, now->tx_queues, change->wait_ms);
    if (!err)
        err = close_spare_queues(change, &fewest);
    FOR_EACH_DIRECTION(direction)
    {
        for (uint32_t i = queues_in(&fewest, direction); !err && i < queues_in(now, direction); i++)
            err = queue_await_user(port->handles.all[direction][i]);
    }
    return err ? err : destroy_spare_queues(change, &fewest);
}

static int read_config(const struct change *change, struct spw_port_config *config)
{
    RESUME_OR_RETURN(change);
    *config = change->port->config;
    return 0;
}

static bool have_same_rings(const struct spw_port_config *a, const struct spw_port_config *b)
{
    return a->mtu == b->mtu && a->rx_queues == b->rx_queues && a->tx_queues == b->tx_queues &&
           a->rx_descriptors == b->rx_descriptors && a->tx_descriptors == b->tx_descriptors;
}

static bool has_more_queues(const struct spw_port_config *a, const struct spw_port_config *b)
{
    return a->rx_queues > b->rx_queues || a->tx_queues > b->tx_queues;
}

static int bring_to(struct change *change, const struct shape *wanted)
{
    const struct spw_port_config *next = &wanted->config;
    struct spw_port_config now = {0};
    int err = read_config(change, &now);

    if (!err && has_more_queues(&now, next) && !(err = remove_queues(change, &now, wanted)))
        err = read_config(change, &now);
    if (!err && !have_same_rings(&now, next))
        err = change_renew_rings(change, *next);
    if (!err && has_more_queues(next, &now))
        err = tell_app(change, next);
    if (!err)
        err = lead_traffic(change, wanted);
    return err ? err : tell_of_end(change, next);
}

/* Checking what is asked */

static int take_address(const struct port *port, const uint8_t mac[SPW_MAC_LEN],
                        struct shape *wanted)
{
    if (!memcmp(mac, (uint8_t[SPW_MAC_LEN]){0}, SPW_MAC_LEN))
        return 0;
    if (mac[0] & 1)
        return fail(EINVAL,
                    "port %u cannot have a multicast address as its own; give one such as "
                    "02:00:00:00:00:01",
                    port->id);
    memcpy(wanted->mac, mac, SPW_MAC_LEN);
    return 0;
}

static int check_limit(const struct port *port, const char *what, uint32_t wanted, uint32_t most)
{
    if (wanted > most)
        return fail(EINVAL, "port %u (%s) allows at most %u for %s, not %u; ask for less", port->id,
                    port->name, most, what, wanted);
    return 0;
}

/* Before any memory is taken for it. */
static int check_limits(struct port *port, const struct spw_port_config *config)
{
    struct spw_port_caps caps = port_widest_caps(port->driver);
    int err = port->driver->read_caps(port, &caps);

    if (!err)
        err = check_limit(port, "its MTU", config->mtu, caps.max_mtu);
    if (!err)
        err = check_limit(port, "receive queues", config->rx_queues, caps.max_rx_queues);
    if (!err)
        err = check_limit(port, "transmit queues", config->tx_queues, caps.max_tx_queues);
    return err ? err
               : check_limit(port, "descriptors",
                             MAX(config->rx_descriptors, config->tx_descriptors),
                             caps.max_descriptors);
}

static int check_change(struct change *change, const struct spw_port_change *asked,
                        struct shape *before, struct shape *wanted)
{
    struct port *port = change->port;
    struct spw_port_config *config = &wanted->config;
    PORT_LOCK_OR_RETURN(port->id);

    if (!port_get_open(port->id))
        return -ENODEV;
    if (port_is_recovering(port))
        return port_check_device(port);
    if (!port_is_running(port) || port->failed)
        return fail(EIO, "port %u has stopped or failed; change it once it runs again", port->id);
    if (memcmp(asked->reserved, (uint8_t[sizeof(asked->reserved)]){0}, sizeof(asked->reserved)) !=
        0)
        return fail(EINVAL, "port %u: spw_port_change's reserved field is set; leave it 0",
                    port->id);
    change->opening = port->handles.openings;
    change->wait_ms = asked->wait_ms ? asked->wait_ms : DEFAULT_WAIT_MS;
    change->sets_rss = asked->rss;
    change->rss = port->rss;
    *before = (struct shape){.config = port->config, .rss = port->rss};
    memcpy(before->mac, port->mac, SPW_MAC_LEN);
    *wanted = *before;
    config->mtu = asked->mtu ? asked->mtu : config->mtu;
    config->rx_queues = asked->rx_queues ? asked->rx_queues : config->rx_queues;
    config->tx_queues = asked->tx_queues ? asked->tx_queues : config->tx_queues;
    config->rx_descriptors = asked->rx_descriptors ? asked->rx_descriptors : config->rx_descriptors;
    config->tx_descriptors = asked->tx_descriptors ? asked->tx_descriptors : config->tx_descriptors;
    int err = take_address(port, asked->mac, wanted);

    if (!err && !port->driver->rings &&
        (!have_same_rings(&port->config, config) ||
         memcmp(port->mac, wanted->mac, SPW_MAC_LEN) != 0))
        return fail(ENOTSUP,
                    "port %u is a %s port, which cannot change while it is open, but for its RSS; "
                    "open it anew with the new settings",
                    port->id, port->driver->name);
    if (!err)
        err = port_check_numbers(port, config);
    if (!err && !have_same_rings(&port->config, config))
        err = check_limits(port, config);
    if (!err)
        err = port_next_rss(port, asked->rss, config->rx_queues, &wanted->rss);
    return err ? err : flows_check_queues(port, config->rx_queues);
}

/* Lets a recovery go ahead, and returns whether the port has come through it. */
static bool outlast_recovery(struct change *change)
{
    struct port *port = change->port;

    lock_take(&port->lock);
    const uint32_t recoveries = port->recoveries;

    for (port->change_is_waiting = true; port_is_recovering(port) && !spw_stopping();) {
        lock_release(&port->lock);
        nap(LOOK_NS);
        lock_take(&port->lock);
    }
    const bool is_back = port->recoveries != recoveries;

    port->change_is_waiting = false;
    if (is_back)
        change->opening = port->handles.openings;
    lock_release(&port->lock);
    return is_back;
}

/* The control thread may not wait for a card. Adds to the message if it fails. */
static void take_back(struct change *change, const struct shape *before)
{
    char cause[ERROR_MAX];
    int err;

    snprintf(cause, sizeof(cause), "%s", spw_error());
    change->is_undoing = true;
    while ((err = bring_to(change, before)) && !is_control_thread() && outlast_recovery(change)) {
    }
    if (err && !spw_stopping())
        error_set("%s. The port was left part changed, as %s", cause, spw_error());
    else
        error_set("%s", cause);
}

static int make_change(struct change *change, const struct spw_port_change *asked)
{
    struct port *port = change->port;
    struct shape before = {0}, wanted = {0};
    int err = check_change(change, asked, &before, &wanted);

    if (err)
        return err;
    work_for(NULL, NULL); /* It is carried through even if whoever asked gives up waiting. */
    history_add("port %u is being changed in place", port->id);
    if (!(err = bring_to(change, &wanted))) {
        log_info("port %u now has MTU %u, %u receive queues of %u and %u transmit queues of %u",
                 port->id, wanted.config.mtu, wanted.config.rx_queues, wanted.config.rx_descriptors,
                 wanted.config.tx_queues, wanted.config.tx_descriptors);
        return 0;
    }
    take_back(change, &before);
    lock_take(&port->lock);
    port->leaving_rxqs = 0;
    lock_release(&port->lock);
    return err;
}

int port_begin_changing(struct port *port)
{
    if (atomic_exchange(&port->is_changing, true))
        return fail(EBUSY, "port %u is being changed; try again when that is done", port->id);
    return 0;
}

int spw_port_change(unsigned id, const struct spw_port_change *given)
{
    MAY_BLOCK_OR_RETURN();
    struct change change = {.port = port_get(id)};
    struct spw_port_change asked;
    int err = change.port ? sized_in(&asked, sizeof(asked), given, "spw_port_change") : -ENODEV;

    if (err || (err = port_begin_changing(change.port)))
        return err;
    err = make_change(&change, &asked);
    change.port->is_changing = false;
    return err;
}
