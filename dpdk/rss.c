/* SPDX-License-Identifier: BSD-3-Clause */
/* RSS: its key, what it hashes, and its table. */
#include "device.h"

/* The default of DPDK's own mlx5 driver, so that a program's flows keep their hashes. */
static const uint8_t default_key[SPW_RSS_KEY_LEN] = {
    0x2c, 0xc6, 0x81, 0xd1, 0x5b, 0xdb, 0xf4, 0xf7, 0xfc, 0xa2, 0x83, 0x19, 0xdb, 0x1a,
    0x3e, 0x94, 0x6b, 0x9e, 0x38, 0xd9, 0x2c, 0x9c, 0x03, 0xd1, 0xad, 0x99, 0x44, 0xa7,
    0xd9, 0x56, 0x3d, 0x59, 0x06, 0x3c, 0x25, 0xf3, 0xfc, 0x1f, 0xdc, 0x2a};

uint16_t rss_table_size(const struct device *device)
{
    return (uint16_t)RTE_MIN(device->caps.max_rss_table, (uint32_t)SPW_RSS_TABLE_MAX);
}

static int apply(struct device *device, const struct spw_rss *rss, uint64_t types)
{
    struct spw_rss given = *rss;
    int err = 0;

    if (!types)
        memset(given.table, 0, sizeof(given.table));
    if (device->is_open && (err = logged(device->dev, spw_port_set_rss(device->port, &given))))
        return err;
    device->rss = *rss;
    device->rss_types = types;
    return 0;
}

int rss_start(struct device *device)
{
    return apply(device, &device->rss, device->rss_types);
}

/* To DPDK, "only the source" together with "only the destination" means both. */
static uint16_t fields_of(uint64_t types)
{
    const uint64_t l3 = types & (RTE_ETH_RSS_L3_SRC_ONLY | RTE_ETH_RSS_L3_DST_ONLY);
    const uint64_t l4 = types & (RTE_ETH_RSS_L4_SRC_ONLY | RTE_ETH_RSS_L4_DST_ONLY);
    const bool has_ports = types & RSS_PORT_TYPES;

    return (l3 != RTE_ETH_RSS_L3_DST_ONLY ? SPW_RSS_SOURCE_ADDRESS : 0) |
           (l3 != RTE_ETH_RSS_L3_SRC_ONLY ? SPW_RSS_DESTINATION_ADDRESS : 0) |
           (has_ports && l4 != RTE_ETH_RSS_L4_DST_ONLY ? SPW_RSS_SOURCE_PORT : 0) |
           (has_ports && l4 != RTE_ETH_RSS_L4_SRC_ONLY ? SPW_RSS_DESTINATION_PORT : 0);
}

/* A port hashes both versions of IP alike, and TCP like UDP. rss_get_hash() tells the app so. */
static uint64_t widen(uint64_t types)
{
    if (!(types & ~RSS_ONE_SIDE))
        return 0;
    return types | RSS_ADDRESS_TYPES | (types & RSS_PORT_TYPES ? RSS_PORT_TYPES : 0);
}

static int apply_hash(struct rte_eth_dev *dev, struct spw_rss *rss,
                      const struct rte_eth_rss_conf *conf)
{
    if (conf->rss_key) {
        /* Programs from before DPDK had the length leave it 0. */
        if (conf->rss_key_len && conf->rss_key_len != SPW_RSS_KEY_LEN)
            return REFUSE(dev, EINVAL, "the RSS key has %u bytes; give %d", conf->rss_key_len,
                          SPW_RSS_KEY_LEN);
        if (!memcmp(conf->rss_key, (uint8_t[SPW_RSS_KEY_LEN]){0}, SPW_RSS_KEY_LEN))
            return REFUSE(dev, EINVAL, "an RSS key of zeros spreads nothing; turn RSS off instead");
        memcpy(rss->key, conf->rss_key, SPW_RSS_KEY_LEN);
    }
    rss->fields = fields_of(conf->rss_hf);
    return apply(device_of(dev), rss, widen(conf->rss_hf));
}

int rss_configure(struct rte_eth_dev *dev)
{
    const struct device *device = device_of(dev);
    struct rte_eth_rss_conf conf = dev->data->dev_conf.rx_adv_conf.rss_conf;
    struct spw_rss rss = {.size = sizeof(rss), .table_size = rss_table_size(device)};

    if (dev->data->dev_conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS)
        conf.rss_hf = 0;
    memcpy(rss.key, default_key, sizeof(default_key));
    for (uint32_t i = 0; i < rss.table_size; i++)
        rss.table[i] = (uint16_t)(i % RTE_MAX(dev->data->nb_rx_queues, 1U));
    return apply_hash(dev, &rss, &conf);
}

int rss_set_hash(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
    struct spw_rss rss = device_of(dev)->rss;

    return apply_hash(dev, &rss, conf);
}

int rss_get_hash(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf)
{
    const struct device *device = device_of(dev);

    if (conf->rss_key && conf->rss_key_len && conf->rss_key_len < SPW_RSS_KEY_LEN)
        return REFUSE(dev, EINVAL, "the RSS key does not fit in %u bytes; give room for %d",
                      conf->rss_key_len, SPW_RSS_KEY_LEN);
    if (conf->rss_key)
        memcpy(conf->rss_key, device->rss.key, SPW_RSS_KEY_LEN);
    conf->rss_key_len = SPW_RSS_KEY_LEN;
    conf->rss_hf = device->rss_types;
    return 0;
}

static int check_table_size(const struct rte_eth_dev *dev, uint16_t size)
{
    const uint16_t ours = rss_table_size(device_of(dev));

    if (size != ours)
        return REFUSE(dev, EINVAL, "its RSS table has %u entries, not %u; use reta_size", ours,
                      size);
    return 0;
}

/* NULL for an entry that the app's mask leaves out. */
static uint16_t *entry_of(struct rte_eth_rss_reta_entry64 *groups, unsigned index)
{
    struct rte_eth_rss_reta_entry64 *group = &groups[index / RTE_ETH_RETA_GROUP_SIZE];

    index %= RTE_ETH_RETA_GROUP_SIZE;
    return group->mask >> index & 1 ? &group->reta[index] : NULL;
}

int rss_set_table(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups, uint16_t size)
{
    struct device *device = device_of(dev);
    struct spw_rss rss = device->rss;
    const int err = check_table_size(dev, size);

    for (unsigned i = 0; !err && i < size; i++) {
        const uint16_t *entry = entry_of(groups, i);

        if (entry)
            rss.table[i] = *entry;
    }
    return err ? err : apply(device, &rss, device->rss_types);
}

int rss_get_table(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups, uint16_t size)
{
    const int err = check_table_size(dev, size);

    for (unsigned i = 0; !err && i < size; i++) {
        uint16_t *entry = entry_of(groups, i);

        if (entry)
            *entry = device_of(dev)->rss.table[i];
    }
    return err;
}
