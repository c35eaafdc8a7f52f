/* SPDX-License-Identifier: BSD-3-Clause */
/* Which destination addresses a port takes. */
#include "device.h"

static bool has(const struct addresses *addresses, const struct rte_ether_addr *address)
{
    for (size_t i = 0; i < RTE_DIM(addresses->at); i++)
        if (rte_is_same_ether_addr(&addresses->at[i], address))
            return true;
    return false;
}

/* Removing comes first, to make room. An address that is in both sets is never lost. */
static int move(unsigned port, const struct addresses *from, const struct addresses *to)
{
    int err = 0;

    for (size_t i = 0; !err && i < RTE_DIM(from->at); i++)
        if (!has(to, &from->at[i])) {
            err = spw_port_remove_address(port, from->at[i].addr_bytes);
            err = err == -ENOENT ? 0 : err;
        }
    for (size_t i = 0; !err && i < RTE_DIM(to->at); i++)
        if (!has(from, &to->at[i]))
            err = spw_port_add_address(port, to->at[i].addr_bytes);
    return err;
}

/* The first place is always free, so every set has the zero address, and move() passes it over. */
static int change(struct device *device, const struct addresses *wanted)
{
    const int err =
        device->is_open ? logged(device->dev, move(device->port, &device->addresses, wanted)) : 0;

    if (err)
        move(device->port, wanted, &device->addresses);
    else
        device->addresses = *wanted;
    return err;
}

int filter_start(struct device *device)
{
    const int err = filter_set_own(device->dev, device->dev->data->mac_addrs);

    return err ? err
               : logged(device->dev,
                        move(device->port, &(struct addresses){0}, &device->addresses));
}

int filter_set_own(struct rte_eth_dev *dev, struct rte_ether_addr *address)
{
    const struct device *device = device_of(dev);
    struct spw_port_change wanted = {.size = sizeof(wanted)};
    struct spw_port_info info = {.size = sizeof(info)};

    /* DPDK gives the address again after every start. */
    if (!device->is_open ||
        (!spw_port_info(device->port, &info) && !memcmp(info.mac, address, SPW_MAC_LEN)))
        return 0;
    memcpy(wanted.mac, address, SPW_MAC_LEN);
    return logged(dev, spw_port_change(device->port, &wanted));
}

int filter_add(struct rte_eth_dev *dev, struct rte_ether_addr *address, uint32_t index,
               uint32_t pool)
{
    struct addresses wanted = device_of(dev)->addresses;

    if (pool)
        return REFUSE(dev, ENOTSUP, "it has no VMDq pools; add the address to pool 0");
    if (index)
        wanted.at[index] = *address;
    return change(device_of(dev), &wanted);
}

void filter_remove(struct rte_eth_dev *dev, uint32_t index)
{
    filter_add(dev, &(struct rte_ether_addr){0}, index, 0);
}

int filter_set_multicast(struct rte_eth_dev *dev, struct rte_ether_addr *list, uint32_t n)
{
    struct addresses wanted = device_of(dev)->addresses;

    if (n > MULTICAST_PLACES)
        return REFUSE(dev, ENOSPC, "it holds %d multicast addresses, not %u; take all multicast",
                      MULTICAST_PLACES, n);
    for (uint32_t i = 0; i < MULTICAST_PLACES; i++)
        wanted.at[UNICAST_PLACES + i] = i < n ? list[i] : (struct rte_ether_addr){0};
    return change(device_of(dev), &wanted);
}

/* DPDK keeps these two for the next start. */
static int set_mode(const struct rte_eth_dev *dev, int (*set)(unsigned port, bool on), bool on)
{
    const struct device *device = device_of(dev);

    return device->is_open ? logged(dev, set(device->port, on)) : 0;
}

int filter_promiscuous_on(struct rte_eth_dev *dev)
{
    return set_mode(dev, spw_port_set_promiscuous, true);
}

int filter_promiscuous_off(struct rte_eth_dev *dev)
{
    return set_mode(dev, spw_port_set_promiscuous, false);
}

int filter_all_multicast_on(struct rte_eth_dev *dev)
{
    return set_mode(dev, spw_port_set_all_multicast, true);
}

int filter_all_multicast_off(struct rte_eth_dev *dev)
{
    return set_mode(dev, spw_port_set_all_multicast, false);
}
