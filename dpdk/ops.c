/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's life: describing, configuring, starting, stopping and closing it. */
#include <rte_version.h>

#include "device.h"
#include "flow.h"
#include "queue.h"

/* DPDK counts the FCS in the longest frame. A buffer holds a VLAN tag in its place. */
#define FRAME_OVERHEAD (RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN)
#define DEFAULT_DESCRIPTORS 1024
/* The thread that changes the MTU may be the one that polls, and the old rings then never empty. */
#define CHANGE_WAIT_MS 100

static uint16_t narrow(uint32_t value)
{
    return (uint16_t)RTE_MIN(value, (uint32_t)UINT16_MAX);
}

static int get_info(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
    const struct device *device = device_of(dev);
    const struct spw_port_caps *caps = &device->caps;
    const struct rte_eth_dev_portconf usual = {.nb_queues = 1, .ring_size = DEFAULT_DESCRIPTORS};

    info->min_mtu = narrow(caps->min_mtu);
    info->max_mtu = narrow(caps->max_mtu);
    info->max_rx_pktlen = info->max_mtu + (uint32_t)FRAME_OVERHEAD;
    info->min_rx_bufsize = RTE_ETHER_MIN_LEN;
    info->max_rx_queues = narrow(RTE_MIN(caps->max_rx_queues, (uint32_t)RTE_MAX_QUEUES_PER_PORT));
    info->max_tx_queues = narrow(RTE_MIN(caps->max_tx_queues, (uint32_t)RTE_MAX_QUEUES_PER_PORT));
    info->rx_desc_lim.nb_max = info->tx_desc_lim.nb_max = narrow(caps->max_descriptors);
    info->tx_desc_lim.nb_seg_max = info->tx_desc_lim.nb_mtu_seg_max = QUEUE_MAX_SEGMENTS;
    info->default_rxportconf = info->default_txportconf = usual;
    info->max_mac_addrs = UNICAST_PLACES;
    info->rx_offload_capa = QUEUE_RX_OFFLOADS;
    info->tx_offload_capa = QUEUE_TX_OFFLOADS;
    info->flow_type_rss_offloads = RSS_ADDRESS_TYPES | RSS_PORT_TYPES | RSS_ONE_SIDE;
    info->hash_key_size = SPW_RSS_KEY_LEN;
    info->reta_size = rss_table_size(device);
    info->speed_capa = device->speeds;
    info->err_handle_mode = RTE_ETH_ERROR_HANDLE_MODE_PROACTIVE;
    return 0;
}

#if RTE_VERSION >= RTE_VERSION_NUM(24, 3, 0, 0)
static const uint32_t *get_packet_types(struct rte_eth_dev *dev __rte_unused, size_t *n)
{
    *n = QUEUE_PACKET_TYPES;
    return queue_packet_types;
}
#else
static const uint32_t *get_packet_types(struct rte_eth_dev *dev __rte_unused)
{
    return queue_packet_types;
}
#endif

/* DPDK has checked the offloads and the numbers against get_info(). */
static int configure(struct rte_eth_dev *dev)
{
    const struct rte_eth_conf *conf = &dev->data->dev_conf;

    if ((conf->rxmode.mq_mode != RTE_ETH_MQ_RX_NONE && conf->rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) ||
        conf->txmode.mq_mode != RTE_ETH_MQ_TX_NONE || conf->dcb_capability_en)
        return REFUSE(dev, ENOTSUP, "it has neither DCB nor VMDq; spread the traffic by RSS");
    if (conf->intr_conf.rxq)
        return REFUSE(dev, ENOTSUP, "it has no receive interrupts; clear intr_conf.rxq, and poll");
    if (conf->lpbk_mode)
        return REFUSE(dev, ENOTSUP, "it has no loopback mode; clear lpbk_mode");
    const int err = link_check_speeds(dev);

    return err ? err : rss_configure(dev);
}

/* Queues */

static int set_up_rx(struct rte_eth_dev *dev, uint16_t index, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_rxconf *conf, struct rte_mempool *mempool)
{
    device_of(dev)->rx_deferred[index] = conf->rx_deferred_start;
    return queue_rx_setup(dev, index, descriptors, socket, conf, mempool);
}

static int set_up_tx(struct rte_eth_dev *dev, uint16_t index, uint16_t descriptors, unsigned socket,
                     const struct rte_eth_txconf *conf)
{
    device_of(dev)->tx_deferred[index] = conf->tx_deferred_start;
    return queue_tx_setup(dev, index, descriptors, socket, conf);
}

static void release_tx(struct rte_eth_dev *dev, uint16_t index)
{
    device_of(dev)->taken_by_old_queues[index] += queue_tx_taken(dev->data->tx_queues[index]);
    queue_tx_release(dev, index);
}

static void describe_rx(struct rte_eth_dev *dev, uint16_t index, struct rte_eth_rxq_info *info)
{
    const struct queue_settings *queue = dev->data->rx_queues[index];

    info->mp = queue->mempool;
    info->nb_desc = queue->descriptors;
    info->conf.offloads = queue->offloads | dev->data->dev_conf.rxmode.offloads;
    info->conf.rx_deferred_start = device_of(dev)->rx_deferred[index];
    info->conf.rx_drop_en = 1;
    info->scattered_rx = dev->data->scattered_rx;
}

static void describe_tx(struct rte_eth_dev *dev, uint16_t index, struct rte_eth_txq_info *info)
{
    const struct queue_settings *queue = dev->data->tx_queues[index];

    info->nb_desc = queue->descriptors;
    info->conf.offloads = queue->offloads | dev->data->dev_conf.txmode.offloads;
    info->conf.tx_deferred_start = device_of(dev)->tx_deferred[index];
}

static int enable_rx(struct rte_eth_dev *dev, uint16_t index, bool on)
{
    struct spw_rxq *queue = spw_port_rxq(device_of(dev)->port, index);
    const int err = logged(dev, queue ? spw_rxq_enable(queue, on) : -ENODEV);

    if (!err)
        dev->data->rx_queue_state[index] =
            on ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
    return err;
}

static int enable_tx(struct rte_eth_dev *dev, uint16_t index, bool on)
{
    struct spw_txq *queue = spw_port_txq(device_of(dev)->port, index);
    const int err = logged(dev, queue ? spw_txq_enable(queue, on) : -ENODEV);

    if (!err)
        dev->data->tx_queue_state[index] =
            on ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
    return err;
}

static int start_rx(struct rte_eth_dev *dev, uint16_t index)
{
    return enable_rx(dev, index, true);
}

static int stop_rx(struct rte_eth_dev *dev, uint16_t index)
{
    return enable_rx(dev, index, false);
}

static int start_tx(struct rte_eth_dev *dev, uint16_t index)
{
    return enable_tx(dev, index, true);
}

static int stop_tx(struct rte_eth_dev *dev, uint16_t index)
{
    return enable_tx(dev, index, false);
}

static int enable_queues(struct rte_eth_dev *dev)
{
    const struct device *device = device_of(dev);
    int err = 0;

    for (uint16_t i = 0; !err && i < dev->data->nb_rx_queues; i++)
        err = enable_rx(dev, i, !device->rx_deferred[i]);
    for (uint16_t i = 0; !err && i < dev->data->nb_tx_queues; i++)
        err = enable_tx(dev, i, !device->tx_deferred[i]);
    return err;
}

/* Starting and stopping */

/* It also undoes a start that failed half way. */
static int stop(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);

    flows_stop(dev);
    stats_read_card(device);
    link_stop(device);
    const int err = device->port == SPW_NO_PORT ? 0 : logged(dev, spw_port_close(device->port));

    if (err)
        return err;
    device->is_open = false;
    queues_stop(dev);
    memset(dev->data->rx_queue_state, RTE_ETH_QUEUE_STATE_STOPPED, dev->data->nb_rx_queues);
    memset(dev->data->tx_queue_state, RTE_ETH_QUEUE_STATE_STOPPED, dev->data->nb_tx_queues);
    link_update(dev, false);
    return 0;
}

static int start(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);
    struct spw_port_config config = {
        .size = sizeof(config),
        .mtu = dev->data->mtu,
        .promiscuous = dev->data->promiscuous,
        .all_multicast = dev->data->all_multicast,
        .rx_pause = device->pause == SPW_PAUSE_RX || device->pause == SPW_PAUSE_BOTH,
        .tx_pause = device->pause == SPW_PAUSE_TX || device->pause == SPW_PAUSE_BOTH,
    };
    int err = queues_configure(dev, &config);

    if (err)
        return err;
    err = logged(dev, spw_port_open(device->port, &config));
    device->is_open = !err;
    err = err ? err : queues_start(dev, device->port);
    err = err ? err : enable_queues(dev);
    err = err ? err : filter_start(device);
    err = err ? err : rss_start(device);
    err = err ? err : flows_start(dev);
    err = err ? err : link_start(device);
    err = err ? err : logged(dev, spw_port_start(device->port));
    if (err) {
        stop(dev);
        return err;
    }
    link_update(dev, false);
    return 0;
}

static int close_port(struct rte_eth_dev *dev)
{
    struct device *device = device_of(dev);

    for (uint16_t i = 0; i < dev->data->nb_rx_queues; i++) {
        if (dev->data->rx_queues[i])
            queue_rx_release(dev, i);
        dev->data->rx_queues[i] = NULL;
    }
    for (uint16_t i = 0; i < dev->data->nb_tx_queues; i++) {
        if (dev->data->tx_queues[i])
            queue_tx_release(dev, i);
        dev->data->tx_queues[i] = NULL;
    }
    flows_close(dev);
    runtime_detach(device);
    events_cancel(device);
    return 0;
}

/* DPDK has stopped the port, and every start brings the card up afresh. */
static int reset(struct rte_eth_dev *dev __rte_unused)
{
    return 0;
}

static int is_removed(struct rte_eth_dev *dev)
{
    return device_of(dev)->is_gone;
}

/* Settings */

static int set_mtu(struct rte_eth_dev *dev, uint16_t mtu)
{
    const struct device *device = device_of(dev);
    const struct spw_port_change change = {
        .size = sizeof(change), .mtu = mtu, .wait_ms = CHANGE_WAIT_MS};

    if (!device->is_open)
        return 0;
    for (uint16_t i = 0; !dev->data->scattered_rx && i < dev->data->nb_rx_queues; i++) {
        const struct queue_settings *queue = dev->data->rx_queues[i];

        if (mtu + FRAME_OVERHEAD + RTE_PKTMBUF_HEADROOM >
            rte_pktmbuf_data_room_size(queue->mempool))
            return REFUSE(dev, EBUSY,
                          "MTU %u does not fit one mbuf; stop the port first, and ask for the "
                          "SCATTER offload",
                          mtu);
    }
    return logged(dev, spw_port_change(device->port, &change));
}

/* The next start reads what DPDK has written into the configuration. */
static int set_vlan_offloads(struct rte_eth_dev *dev, int changed)
{
    if (device_of(dev)->is_open && changed & RTE_ETH_VLAN_STRIP_MASK)
        return REFUSE(dev, EBUSY,
                      "VLAN stripping cannot change while it runs; stop the port first");
    return 0;
}

const struct eth_dev_ops device_ops = {
    .dev_infos_get = get_info,
    .dev_supported_ptypes_get = get_packet_types,
    .dev_configure = configure,
    .dev_start = start,
    .dev_stop = stop,
    .dev_close = close_port,
    .dev_reset = reset,
    .is_removed = is_removed,
    .mtu_set = set_mtu,
    .vlan_offload_set = set_vlan_offloads,

    .rx_queue_setup = set_up_rx,
    .tx_queue_setup = set_up_tx,
    .rx_queue_release = queue_rx_release,
    .tx_queue_release = release_tx,
    .rx_queue_start = start_rx,
    .rx_queue_stop = stop_rx,
    .tx_queue_start = start_tx,
    .tx_queue_stop = stop_tx,
    .rxq_info_get = describe_rx,
    .txq_info_get = describe_tx,
    .tx_done_cleanup = queue_tx_done_cleanup,

    .link_update = link_update,
    .dev_set_link_up = link_raise,
    .dev_set_link_down = link_lower,
    .flow_ctrl_get = link_get_pause,
    .flow_ctrl_set = link_set_pause,

    .mac_addr_set = filter_set_own,
    .mac_addr_add = filter_add,
    .mac_addr_remove = filter_remove,
    .set_mc_addr_list = filter_set_multicast,
    .promiscuous_enable = filter_promiscuous_on,
    .promiscuous_disable = filter_promiscuous_off,
    .allmulticast_enable = filter_all_multicast_on,
    .allmulticast_disable = filter_all_multicast_off,

    .rss_hash_update = rss_set_hash,
    .rss_hash_conf_get = rss_get_hash,
    .reta_update = rss_set_table,
    .reta_query = rss_get_table,

    .flow_ops_get = flows_get_ops,

    .stats_get = stats_get,
    .stats_reset = stats_reset,
    .xstats_get = xstats_get,
    .xstats_get_names = xstats_get_names,
    .xstats_reset = xstats_reset,
};
