/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics. Spinwire's counters never start again, so a reset notes where they stand. */
#include "device.h"
#include "queue.h"

static uint64_t taken_by(const struct device *device, unsigned index)
{
    const struct rte_eth_dev_data *data = device->dev->data;
    const void *queue = index < data->nb_tx_queues ? data->tx_queues[index] : NULL;

    return device->taken_by_old_queues[index] + (queue ? queue_tx_taken(queue) : 0);
}

static int read_totals(const struct device *device, struct rte_eth_stats *stats)
{
    struct spw_port_stats ours = {.size = sizeof(ours)};
    const uint64_t *drops = ours.drops;
    int err = spw_port_stats(device->port, &ours);

    *stats = (struct rte_eth_stats){
        .ipackets = ours.rx_packets,
        .ibytes = ours.rx_bytes,
        .obytes = ours.tx_bytes,
        .imissed = drops[SPW_DROP_RX_NO_BUFFER] + drops[SPW_DROP_RX_OVERFLOW],
        .ierrors =
            drops[SPW_DROP_RX_OVERSIZE] + drops[SPW_DROP_RX_BAD_FRAME] + drops[SPW_DROP_RX_ERROR],
        .oerrors = drops[SPW_DROP_TX_INVALID] + drops[SPW_DROP_TX_LINK_DOWN] +
                   drops[SPW_DROP_TX_ERROR] + drops[SPW_DROP_TX_STOPPED],
        .rx_nombuf = device->dev->data->rx_mbuf_alloc_failed,
    };
    for (unsigned i = 0; i < RTE_MAX_QUEUES_PER_PORT; i++)
        stats->opackets += taken_by(device, i);
    for (unsigned i = 0; !err && i < RTE_ETHDEV_QUEUE_STAT_CNTRS; i++) {
        struct spw_queue_stats queue = {.size = sizeof(queue)};

        err = spw_port_queue_stats(device->port, i, &queue);
        stats->q_ipackets[i] = queue.rx_packets;
        stats->q_ibytes[i] = queue.rx_bytes;
        stats->q_opackets[i] = taken_by(device, i);
        stats->q_obytes[i] = queue.tx_bytes;
    }
    return logged(device->dev, err);
}

int stats_get(struct rte_eth_dev *dev, struct rte_eth_stats *stats)
{
    const struct rte_eth_stats *start = &device_of(dev)->stats_at_reset;
    const int err = read_totals(device_of(dev), stats);

    if (err)
        return err;
    stats->ipackets -= start->ipackets;
    stats->opackets -= start->opackets;
    stats->ibytes -= start->ibytes;
    stats->obytes -= start->obytes;
    stats->imissed -= start->imissed;
    stats->ierrors -= start->ierrors;
    stats->oerrors -= start->oerrors;
    for (unsigned i = 0; i < RTE_ETHDEV_QUEUE_STAT_CNTRS; i++) {
        stats->q_ipackets[i] -= start->q_ipackets[i];
        stats->q_opackets[i] -= start->q_opackets[i];
        stats->q_ibytes[i] -= start->q_ibytes[i];
        stats->q_obytes[i] -= start->q_obytes[i];
    }
    return 0;
}

int stats_reset(struct rte_eth_dev *dev)
{
    __atomic_store_n(&dev->data->rx_mbuf_alloc_failed, 0, __ATOMIC_RELAXED);
    return read_totals(device_of(dev), &device_of(dev)->stats_at_reset);
}

/* Extended statistics: the reasons for drops, and then the card's own counters */

void stats_read_card(struct device *device)
{
    struct counts *counts = &device->card_counters;
    const int n = device->is_open ? spw_port_counters(device->port, counts->at, MAX_XSTATS) : 0;

    if (n > 0)
        counts->n = (unsigned)RTE_MIN(n, MAX_XSTATS);
}

/* Returns how many of them are drops. */
static int read_extended(struct device *device, struct counts *all)
{
    const int reasons = logged(device->dev, spw_port_drops(device->port, all->at, MAX_XSTATS));

    if (reasons < 0)
        return reasons;
    all->n = (unsigned)RTE_MIN(reasons, MAX_XSTATS);
    stats_read_card(device);
    for (unsigned i = 0; i < device->card_counters.n && all->n < MAX_XSTATS; i++)
        all->at[all->n++] = device->card_counters.at[i];
    return reasons;
}

int xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned n)
{
    struct counts all;
    const int reasons = read_extended(device_of(dev), &all);

    if (reasons < 0)
        return reasons;
    for (unsigned i = 0; names && n >= all.n && i < all.n; i++)
        snprintf(names[i].name, sizeof(names[i].name), "%s%s", i < (unsigned)reasons ? "drop_" : "",
                 all.at[i].name);
    return (int)all.n;
}

int xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned n)
{
    const struct counts *start = &device_of(dev)->xstats_at_reset;
    struct counts all;
    const int reasons = read_extended(device_of(dev), &all);

    if (reasons < 0)
        return reasons;
    for (unsigned i = 0; xstats && n >= all.n && i < all.n; i++) {
        const uint64_t value = all.at[i].value, before = i < start->n ? start->at[i].value : 0;

        xstats[i] = (struct rte_eth_xstat){.id = i, .value = value - RTE_MIN(value, before)};
    }
    return (int)all.n;
}

/* DPDK's extended statistics begin with the basic ones. */
int xstats_reset(struct rte_eth_dev *dev)
{
    const int reasons = read_extended(device_of(dev), &device_of(dev)->xstats_at_reset);

    return reasons < 0 ? reasons : stats_reset(dev);
}
