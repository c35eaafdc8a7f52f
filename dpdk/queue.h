/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The driver's queues, as its control path sees them. Calls that return int give a negative errno
 * when they fail, and have logged why.
 */
#ifndef DPDK_QUEUE_H
#define DPDK_QUEUE_H

#include <ethdev_driver.h>

#include <spinwire/spinwire.h>

/* What the burst functions do, on every port. */
#define QUEUE_RX_OFFLOADS                                                                        \
    (RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_RSS_HASH | RTE_ETH_RX_OFFLOAD_VLAN_STRIP | \
     RTE_ETH_RX_OFFLOAD_SCATTER)
#define QUEUE_TX_OFFLOADS                                                                       \
    (RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE |                        \
     RTE_ETH_TX_OFFLOAD_VLAN_INSERT | RTE_ETH_TX_OFFLOAD_IPV4_CKSUM |                           \
     RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_TSO | \
     RTE_ETH_TX_OFFLOAD_OUTER_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_VXLAN_TNL_TSO |                   \
     RTE_ETH_TX_OFFLOAD_GRE_TNL_TSO | RTE_ETH_TX_OFFLOAD_GENEVE_TNL_TSO |                       \
     RTE_ETH_TX_OFFLOAD_IPIP_TNL_TSO)

enum {
    QUEUE_MAX_SEGMENTS = 40,       /* in a packet that is sent, on any card */
    QUEUE_THREADS = RTE_MAX_LCORE, /* for spw_config's own_workers */
    /* A rule's mark is its MARK action's id plus one, or this for a FLAG action. */
    QUEUE_MARK_OF_FLAG = 0xffffff,
};

/* The queue that dev->data->rx_queues and tx_queues point to starts with one of these. */
struct queue_settings {
    uint16_t descriptors;
    uint64_t offloads;           /* the queue's own */
    struct rte_mempool *mempool; /* of a receive queue */
};

/* For struct eth_dev_ops. */
int queue_rx_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t descriptors, unsigned socket,
                   const struct rte_eth_rxconf *conf, struct rte_mempool *mempool);
int queue_tx_setup(struct rte_eth_dev *dev, uint16_t index, uint16_t descriptors, unsigned socket,
                   const struct rte_eth_txconf *conf);
void queue_rx_release(struct rte_eth_dev *dev, uint16_t index);
void queue_tx_release(struct rte_eth_dev *dev, uint16_t index);
int queue_tx_done_cleanup(void *queue, uint32_t most);

/* For struct rte_eth_dev. */
uint16_t queue_receive(void *queue, struct rte_mbuf **mbufs, uint16_t n);
uint16_t queue_transmit(void *queue, struct rte_mbuf **mbufs, uint16_t n);

/* The packet types that queue_receive() gives. The list ends with RTE_PTYPE_UNKNOWN. */
enum { QUEUE_PACKET_TYPES = 7 };
extern const uint32_t queue_packet_types[QUEUE_PACKET_TYPES + 1];

/*
 * A start is queues_configure(), spw_port_open(), queues_start() and spw_port_start(). The first
 * takes a config with its mtu, and sets the numbers of queues and descriptors, rx_pools, rx_chains,
 * rx_metadata and strip_vlan. A stop is spw_port_close(), which gives every mbuf back, and then
 * queues_stop().
 */
int queues_configure(struct rte_eth_dev *dev, struct spw_port_config *config);
int queues_start(struct rte_eth_dev *dev, unsigned port);
void queues_stop(struct rte_eth_dev *dev);

/* How many packets a transmit queue has taken since it was set up. The port counts them later. */
uint64_t queue_tx_taken(const void *queue);

/* After spw_init(); and before spw_cleanup(), once every port has stopped. */
int queues_init(void);
void queues_finish(void);

/* For struct rte_vdev_driver. */
struct rte_vdev_device;
int queues_dma_map(struct rte_vdev_device *device, void *address, uint64_t iova, size_t size);
int queues_dma_unmap(struct rte_vdev_device *device, void *address, uint64_t iova, size_t size);

#endif
