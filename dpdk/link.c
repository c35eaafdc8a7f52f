/* SPDX-License-Identifier: BSD-3-Clause */
/* The link, its speed and its pause frames; and telling the app of events. */
#include <rte_alarm.h>
#include <rte_cycles.h>

#include "device.h"

/* DPDK's manual gives rte_eth_link_get() up to nine seconds. */
enum { LINK_WAIT_MS = 9000, LINK_POLL_MS = 10 };

/* Events */

static void tell_app(void *arg)
{
    /* Removal is last, and the app may close the port in any callback. */
    static const enum rte_eth_event_type order[] = {
        RTE_ETH_EVENT_ERR_RECOVERING, RTE_ETH_EVENT_RECOVERY_SUCCESS, RTE_ETH_EVENT_RECOVERY_FAILED,
        RTE_ETH_EVENT_INTR_LSC, RTE_ETH_EVENT_INTR_RMV};
    struct rte_eth_dev *dev = arg;
    struct device *device = device_of(dev);

    for (size_t i = 0; i < RTE_DIM(order); i++)
        if (atomic_fetch_and(&device->events, ~(1U << order[i])) & 1U << order[i]) {
            rte_eth_dev_callback_process(dev, order[i], NULL);
            return;
        }
}

/* Each alarm tells of one event. */
void events_post(struct device *device, enum rte_eth_event_type event)
{
    const struct rte_eth_intr_conf *wanted = &device->dev->data->dev_conf.intr_conf;

    if ((event == RTE_ETH_EVENT_INTR_LSC && !wanted->lsc) ||
        (event == RTE_ETH_EVENT_INTR_RMV && !wanted->rmv))
        return;
    device->events |= 1U << event;
    if (rte_eal_alarm_set(1, tell_app, device->dev))
        device_log(device->dev->data->name, RTE_LOG_WARNING,
                   "the app was not told of an event, as DPDK could set no alarm");
}

void events_cancel(struct device *device)
{
    rte_eal_alarm_cancel(tell_app, device->dev);
}

static void follow_link(unsigned port __rte_unused, const struct spw_link *link, void *arg)
{
    struct device *device = arg;
    const struct spw_link before = device->reported_link;

    device->reported_link = *link;
    link_update(device->dev, false);
    if (link->recovering && !before.recovering)
        events_post(device, RTE_ETH_EVENT_ERR_RECOVERING);
    if (link->failed && !before.failed)
        events_post(device, RTE_ETH_EVENT_RECOVERY_FAILED);
    else if (before.recovering && !link->recovering)
        events_post(device, RTE_ETH_EVENT_RECOVERY_SUCCESS);
    if (link->changed_ns != before.changed_ns)
        events_post(device, RTE_ETH_EVENT_INTR_LSC);
}

/* State */

static struct spw_link read_link(const struct device *device)
{
    struct spw_link link = {.size = sizeof(link)};

    if (device->is_open && !device->is_gone)
        spw_port_link(device->port, &link);
    return link;
}

/* The control thread stores it too, so what was read may be stale by the time it is stored. */
int link_update(struct rte_eth_dev *dev, int waits)
{
    const struct device *device = device_of(dev);
    const bool is_fixed = dev->data->dev_conf.link_speeds & RTE_ETH_LINK_SPEED_FIXED;
    struct spw_link link = read_link(device), stored;

    for (unsigned ms = 0; waits && ms < LINK_WAIT_MS && !link.up && !link.failed &&
                          device->is_open && !device->is_gone && !device->is_link_disabled;
         ms += LINK_POLL_MS) {
        rte_delay_us_sleep(LINK_POLL_MS * 1000);
        link = read_link(device);
    }
    do {
        const uint32_t speed = link.speed_mbps ? link.speed_mbps : RTE_ETH_SPEED_NUM_UNKNOWN;
        const struct rte_eth_link theirs = {.link_speed = link.up ? speed : RTE_ETH_SPEED_NUM_NONE,
                                            .link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
                                            .link_autoneg = !is_fixed,
                                            .link_status = link.up};

        rte_eth_linkstatus_set(dev, &theirs);
        stored = link;
        link = read_link(device);
    } while (link.up != stored.up || link.speed_mbps != stored.speed_mbps);
    return 0;
}

static int set_link(struct rte_eth_dev *dev, bool up)
{
    struct device *device = device_of(dev);
    const int err = device->is_open ? logged(dev, spw_port_set_link(device->port, up)) : 0;

    if (!err)
        device->is_link_disabled = !up;
    link_update(dev, false);
    return err;
}

int link_raise(struct rte_eth_dev *dev)
{
    return set_link(dev, true);
}

int link_lower(struct rte_eth_dev *dev)
{
    return set_link(dev, false);
}

/* Speed */

static uint32_t asked_speeds(const struct rte_eth_dev *dev)
{
    return dev->data->dev_conf.link_speeds & ~(uint32_t)RTE_ETH_LINK_SPEED_FIXED;
}

int link_check_speeds(const struct rte_eth_dev *dev)
{
    const uint32_t asked = asked_speeds(dev);

    if (asked & (asked - 1) && asked != device_of(dev)->speeds)
        return REFUSE(dev, ENOTSUP, "it allows one speed or all; name one in link_speeds, or none");
    return 0;
}

/* A card whose speed the app has never chosen is left as its owner set it up. */
static int apply_speed(struct device *device)
{
    const struct rte_eth_dev *dev = device->dev;
    const uint32_t asked = asked_speeds(dev);
    const bool is_fixed = dev->data->dev_conf.link_speeds & RTE_ETH_LINK_SPEED_FIXED;
    struct spw_phy phy = {.size = sizeof(phy)};
    struct spw_phy_change change = {.size = sizeof(change), .speed_mbps = SPW_ANY_SPEED};
    int err = logged(dev, spw_port_phy(device->port, &phy));

    for (size_t i = 0; i < SPW_MAX_SPEEDS && phy.supported_mbps[i]; i++) {
        const uint32_t flag =
            rte_eth_speed_bitflag(phy.supported_mbps[i], RTE_ETH_LINK_FULL_DUPLEX);

        device->speeds |= flag;
        if (asked && flag == asked)
            change.speed_mbps = phy.supported_mbps[i];
    }
    if (err || (!asked && !device->has_chosen_speed))
        return err;
    if (change.speed_mbps != SPW_ANY_SPEED)
        change.autoneg = is_fixed ? SPW_AUTONEG_OFF : SPW_AUTONEG_ON;
    else if (asked && asked != device->speeds)
        return REFUSE(dev, EINVAL,
                      "its card lacks the speed in link_speeds; use one of speed_capa");
    if (!(err = logged(dev, spw_port_set_phy(device->port, &change))))
        device->has_chosen_speed = asked;
    return err;
}

int link_start(struct device *device)
{
    device->reported_link = (struct spw_link){0};
    int err = logged(device->dev, spw_port_on_link(device->port, follow_link, device));

    err = err ? err : apply_speed(device);
    return err || !device->is_link_disabled ? err : set_link(device->dev, false);
}

void link_stop(struct device *device)
{
    spw_port_on_link(device->port, NULL, NULL);
}

/* Pause frames */

static const enum spw_pause pauses[] = {[RTE_ETH_FC_NONE] = SPW_PAUSE_OFF,
                                        [RTE_ETH_FC_RX_PAUSE] = SPW_PAUSE_RX,
                                        [RTE_ETH_FC_TX_PAUSE] = SPW_PAUSE_TX,
                                        [RTE_ETH_FC_FULL] = SPW_PAUSE_BOTH};

int link_get_pause(struct rte_eth_dev *dev, struct rte_eth_fc_conf *conf)
{
    for (size_t mode = 0; mode < RTE_DIM(pauses); mode++)
        if (pauses[mode] == device_of(dev)->pause)
            conf->mode = (enum rte_eth_fc_mode)mode;
    return 0;
}

int link_set_pause(struct rte_eth_dev *dev, struct rte_eth_fc_conf *conf)
{
    struct device *device = device_of(dev);

    if ((size_t)conf->mode >= RTE_DIM(pauses) || conf->autoneg || conf->mac_ctrl_frame_fwd ||
        conf->high_water || conf->low_water || conf->pause_time || conf->send_xon)
        return REFUSE(dev, ENOTSUP, "of flow control, only the mode can be set; leave the rest 0");
    const struct spw_phy_change change = {.size = sizeof(change), .pause = pauses[conf->mode]};
    const int err = device->is_open ? logged(dev, spw_port_set_phy(device->port, &change)) : 0;

    if (!err)
        device->pause = change.pause;
    return err;
}
