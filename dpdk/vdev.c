/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver as DPDK's bus of virtual devices sees it: --vdev net_spinwire0,pci=ADDRESS,KEYS. */
#include <ethdev_vdev.h>
#include <rte_pci.h>

#include "device.h"
#include "queue.h"
#include "vdev.h"

/* Turns "a=1,pci=ADDRESS,b=2" into "ADDRESS,a=1,b=2", which is no longer. */
static int translate_keys(const struct rte_eth_dev *dev, char *keys, char *devargs, size_t room)
{
    char others[room], *rest = NULL;
    const char *address = NULL;
    struct rte_pci_addr parsed;

    *others = '\0';
    for (char *key = strtok_r(keys, ",", &rest); key; key = strtok_r(NULL, ",", &rest)) {
        /* The library passes over a key that it lacks, but this one names another port. */
        if (!strncmp(key, "representor=", strlen("representor=")))
            return REFUSE(dev, ENOTSUP,
                          "it has no representors; give pci= the address of a PF or a VF itself");
        if (strncmp(key, "pci=", 4) != 0)
            snprintf(others + strlen(others), room - strlen(others), ",%s", key);
        else if (address)
            return REFUSE(dev, EINVAL, "pci= is given twice; give each card a --vdev of its own");
        else
            address = key + 4;
    }
    if (!address)
        return REFUSE(dev, EINVAL, "it names no card; add one, as in %s,pci=0000:3b:00.0",
                      dev->data->name);
    if (rte_pci_addr_parse(address, &parsed))
        return REFUSE(dev, EINVAL,
                      "pci=%s is not a PCI address; write it as lspci -D does, as in 0000:3b:00.0",
                      address);
    snprintf(devargs, room, "%s%s", address, others);
    return 0;
}

static int attach(struct device *device, const char *given)
{
    char keys[1024], devargs[sizeof(keys)];

    if (snprintf(keys, sizeof(keys), "%s", given ? given : "") >= (int)sizeof(keys))
        return REFUSE(device->dev, E2BIG, "its keys are too long; keep them under %zu characters",
                      sizeof(keys));
    const int err = translate_keys(device->dev, keys, devargs, sizeof(devargs));

    return err ? err : runtime_attach(device, devargs);
}

/* "spinwire port" may change the MTU and the address. The queues are the DPDK program's. */
static int follow_change(unsigned port, uint32_t rx_queues, uint32_t tx_queues, void *arg)
{
    const struct rte_eth_dev *dev = arg;
    struct spw_port_info info = {.size = sizeof(info)};

    if (rx_queues != RTE_MAX(dev->data->nb_rx_queues, 1U) ||
        tx_queues != RTE_MAX(dev->data->nb_tx_queues, 1U))
        return REFUSE(dev, ENOTSUP, "a DPDK program chooses its own queues; change them there");
    if (!spw_port_info(port, &info) && info.open) {
        dev->data->mtu = (uint16_t)info.mtu;
        memcpy(dev->data->mac_addrs, info.mac, SPW_MAC_LEN);
    }
    return 0;
}

static int describe(struct device *device)
{
    struct rte_eth_dev *dev = device->dev;
    struct spw_port_info info = {.size = sizeof(info)};

    device->caps.size = sizeof(device->caps);
    int err = spw_port_caps(device->port, &device->caps);

    err = err ? err : spw_port_info(device->port, &info);
    err = err ? err : spw_port_on_change(device->port, follow_change, dev);
    if (err)
        return logged(dev, err);
    dev->data->mac_addrs = rte_calloc(NULL, UNICAST_PLACES, sizeof(struct rte_ether_addr), 0);
    if (!dev->data->mac_addrs)
        return REFUSE(dev, ENOMEM, "DPDK has no memory left; give it more");
    memcpy(dev->data->mac_addrs, device->caps.mac, SPW_MAC_LEN);
    dev->data->numa_node = dev->device->numa_node = info.numa_node;
    dev->data->dev_flags |=
        RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_INTR_RMV | RTE_ETH_DEV_AUTOFILL_QUEUE_XSTATS;
    dev->dev_ops = &device_ops;
    dev->rx_pkt_burst = queue_receive;
    dev->tx_pkt_burst = queue_transmit;
    device->pause = SPW_PAUSE_OFF;
    err = rss_configure(dev);
    /* The counters belong to the port's number, which another device may have had. */
    return err ? err : xstats_reset(dev);
}

static int probe_device(struct rte_vdev_device *vdev)
{
    const char *name = rte_vdev_device_name(vdev);

    if (rte_eal_process_type() != RTE_PROC_PRIMARY) {
        device_log(name, RTE_LOG_ERR,
                   "a secondary process cannot share a Spinwire port; look inside the primary with "
                   "\"spinwire top\" or \"spinwire capture\"");
        return -ENOTSUP;
    }
    struct rte_eth_dev *dev = rte_eth_vdev_allocate(vdev, sizeof(struct device));

    if (!dev) {
        device_log(name, RTE_LOG_ERR,
                   "DPDK has no port or memory left; close a port, or add memory");
        return -ENOMEM;
    }
    struct device *device = device_of(dev);

    device->dev = dev;
    int err = attach(device, rte_vdev_device_args(vdev));

    if (!err && (err = describe(device))) {
        runtime_detach(device);
        events_cancel(device);
    }
    if (err)
        rte_eth_dev_release_port(dev);
    else
        rte_eth_dev_probing_finish(dev);
    return err;
}

/* The app may have closed the port already, or may not even have stopped it. */
static int remove_device(struct rte_vdev_device *vdev)
{
    const struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

    if (!dev || dev->dev_ops != &device_ops)
        return 0;
    const uint16_t id = dev->data->port_id;
    const int err = dev->data->dev_started ? rte_eth_dev_stop(id) : 0;

    return err ? err : rte_eth_dev_close(id);
}

struct rte_vdev_driver spinwire_vdev_driver = {
    .probe = probe_device,
    .remove = remove_device,
    .dma_map = queues_dma_map,
    .dma_unmap = queues_dma_unmap,
};

RTE_PMD_REGISTER_VDEV(net_spinwire, spinwire_vdev_driver);
