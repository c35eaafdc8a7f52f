/* SPDX-License-Identifier: BSD-3-Clause */
/* Setting queues up, and turning their settings into a port's. */
#include <rte_malloc.h>

#include "vector.h"

RTE_LOG_REGISTER(queue_log_type, pmd.net.spinwire.queue, NOTICE)

enum { LEAST_DESCRIPTORS = 64, FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN };

/* For the packets that point to shared mbufs: so many for each descriptor, within a limit. */
enum { POINTERS_EACH = 2, MOST_POINTERS = 1 << 16 };

/* What a port's queues share. Only the pages of ports that start are ever touched. */
static struct shared {
    struct rx_class classes[SPW_RX_CLASSES];
    struct port_pools pools;
    struct spw_pool *rx_pools[RTE_MAX_QUEUES_PER_PORT];
} shared[RTE_MAX_ETHPORTS];

static void *make_queue(size_t size, unsigned socket, struct queue_settings settings)
{
    struct queue_settings *queue = rte_zmalloc_socket(NULL, size, RTE_CACHE_LINE_SIZE, (int)socket);

    if (queue || (queue = rte_zmalloc(NULL, size, RTE_CACHE_LINE_SIZE)))
        *queue = settings;
    else
        QUEUE_LOG(ERR, "there is no memory for a queue; give DPDK more");
    return queue;
}

int queue_rx_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t descriptors, unsigned socket,
                   const struct rte_eth_rxconf *conf, struct rte_mempool *mempool)
{
    const struct known_pool *known = mempool ? pool_know(mempool) : NULL;

    if (!known || !known->pool) {
        QUEUE_LOG(ERR, "port %u cannot receive into %s: %s", dev->data->port_id,
                  known ? mempool->name : "several mempools at once",
                  known ? known->obstacle : "give the queue one");
        return -EINVAL;
    }
    struct rx_queue *queue = make_queue(
        sizeof(*queue), socket, (struct queue_settings){descriptors, conf->offloads, mempool});

    if (!queue)
        return -ENOMEM;
    queue->has_vectors = vector_is_usable();
    queue->lacked = &dev->data->rx_mbuf_alloc_failed;
    queue->packet_offset = known->packet_offset;
    queue->classes = shared[dev->data->port_id].classes;
    dev->data->rx_queues[index] = queue;
    return 0;
}

int queue_tx_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t descriptors, unsigned socket,
                   const struct rte_eth_txconf *conf)
{
    struct tx_queue *queue = make_queue(sizeof(*queue), socket,
                                        (struct queue_settings){descriptors, conf->offloads, NULL});

    if (!queue)
        return -ENOMEM;
    queue->has_vectors = vector_is_usable();
    queue->last = &no_pool;
    queue->pools = &shared[dev->data->port_id].pools;
    dev->data->tx_queues[index] = queue;
    return 0;
}

void queue_rx_release(struct rte_eth_dev *dev, uint16_t index)
{
    rte_free(dev->data->rx_queues[index]);
    dev->data->rx_queues[index] = NULL;
}

void queue_tx_release(struct rte_eth_dev *dev, uint16_t index)
{
    rte_free(dev->data->tx_queues[index]);
    dev->data->tx_queues[index] = NULL;
}

/* A port's queues are all alike: as long as the longest, and with the offloads of any. */
static int merge(const struct rte_eth_dev *dev, const char *kind, void *const *queues,
                 uint16_t count, struct queue_settings *all)
{
    for (uint16_t i = 0; i < count; i++) {
        const struct queue_settings *queue = queues[i];

        if (!queue) {
            QUEUE_LOG(ERR, "%s queue %u of port %u is not set up; do that before the start", kind,
                      i, dev->data->port_id);
            return -EINVAL;
        }
        all->descriptors = (uint16_t)RTE_MAX(all->descriptors, queue->descriptors);
        all->offloads |= queue->offloads;
    }
    return 0;
}

static uint32_t ring_size(uint32_t descriptors)
{
    return rte_align32pow2(RTE_MAX(descriptors, (uint32_t)LEAST_DESCRIPTORS));
}

/* DPDK counts a queue's descriptors in mbufs, and the library in the longest frames. */
static int configure_buffers(const struct rte_eth_dev *dev, const struct queue_settings *all,
                             struct spw_port_config *config)
{
    struct rte_mempool *mempool = ((struct queue_settings *)dev->data->rx_queues[0])->mempool;
    const uint32_t room = (uint32_t)rte_pktmbuf_data_room_size(mempool) - RTE_PKTMBUF_HEADROOM;
    const uint32_t frame = (config->mtu ? config->mtu : RTE_ETHER_MTU) + FRAME_OVERHEAD;
    const uint32_t segments = (frame + room - 1) / room;

    if (segments > 1 && !(all->offloads & RTE_ETH_RX_OFFLOAD_SCATTER)) {
        QUEUE_LOG(ERR,
                  "port %u has frames of up to %u bytes, but the mbufs of %s hold %u; make them "
                  "larger, or ask for the SCATTER offload",
                  dev->data->port_id, frame, mempool->name, room);
        return -EINVAL;
    }
    const struct known_pool *known = pool_know(mempool);
    const struct rx_class common = {.data_off =
                                        (uint16_t)(known->packet_end - sizeof(struct spw_packet)),
                                    .refcnt = 1,
                                    .nb_segs = 1,
                                    .port = dev->data->port_id};

    rx_describe_classes(shared[dev->data->port_id].classes, &common,
                        config->rx_metadata & SPW_RX_HASH, config->rx_metadata & SPW_RX_CHECKSUM);
    for (uint16_t i = 0; i < dev->data->nb_rx_queues; i++) {
        struct rte_mempool *own = ((struct queue_settings *)dev->data->rx_queues[i])->mempool;

        if (rte_pktmbuf_priv_size(own) != rte_pktmbuf_priv_size(mempool)) {
            QUEUE_LOG(ERR,
                      "port %u: %s and %s have private areas of different sizes; make them alike",
                      dev->data->port_id, mempool->name, own->name);
            return -EINVAL;
        }
        shared[dev->data->port_id].rx_pools[i] = pool_know(own)->pool;
    }
    config->rx_pools = shared[dev->data->port_id].rx_pools;
    config->rx_chains = segments > 1;
    config->rx_descriptors = ring_size(ring_size(all->descriptors) / rte_align32pow2(segments));
    return 0;
}

int queues_configure(struct rte_eth_dev *dev, struct spw_port_config *config)
{
    struct rte_eth_dev_data *data = dev->data;
    struct queue_settings rx = {.offloads = data->dev_conf.rxmode.offloads}, tx = {0};
    int err = merge(dev, "receive", data->rx_queues, data->nb_rx_queues, &rx);

    if (err || (err = merge(dev, "transmit", data->tx_queues, data->nb_tx_queues, &tx)))
        return err;
    const bool hashes = data->dev_conf.rxmode.mq_mode & RTE_ETH_MQ_RX_RSS_FLAG ||
                        rx.offloads & RTE_ETH_RX_OFFLOAD_RSS_HASH;
    const bool checksums = rx.offloads & RTE_ETH_RX_OFFLOAD_CHECKSUM;

    config->rx_queues = data->nb_rx_queues ? data->nb_rx_queues : 1;
    config->tx_queues = data->nb_tx_queues ? data->nb_tx_queues : 1;
    config->rx_descriptors = LEAST_DESCRIPTORS;
    config->tx_descriptors = ring_size(tx.descriptors);
    config->strip_vlan = rx.offloads & RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
    config->rx_metadata = (uint16_t)(SPW_RX_MARK | SPW_RX_TYPE | (hashes ? SPW_RX_HASH : 0) |
                                     (checksums ? SPW_RX_CHECKSUM : 0));
    if (data->nb_rx_queues && (err = configure_buffers(dev, &rx, config)))
        return err;
    memory_sweep();
    data->scattered_rx = config->rx_chains;
    shared[data->port_id].pools.pointer_count = RTE_MIN(
        config->tx_queues * config->tx_descriptors * POINTERS_EACH, (uint32_t)MOST_POINTERS);
    return 0;
}

int queues_start(struct rte_eth_dev *dev, unsigned port)
{
    const struct rte_eth_dev_data *data = dev->data;
    struct spw_port_info info = {.size = sizeof(info)};
    const int err = spw_port_info(port, &info);

    if (err) {
        QUEUE_LOG(ERR, "%s", spw_error());
        return err;
    }
    shared[data->port_id].pools.for_copies = info.pool;
    for (uint16_t i = 0; i < data->nb_rx_queues; i++)
        ((struct rx_queue *)data->rx_queues[i])->ring = spw_port_rxq(port, i);
    for (uint16_t i = 0; i < data->nb_tx_queues; i++)
        ((struct tx_queue *)data->tx_queues[i])->ring = spw_port_txq(port, i);
    return 0;
}

void queues_stop(struct rte_eth_dev *dev)
{
    struct port_pools *pools = &shared[dev->data->port_id].pools;

    if (!pools->pointers || !spw_pool_destroy(pools->pointers)) {
        pools->pointers = NULL;
        pools->has_tried = false;
    }
}
