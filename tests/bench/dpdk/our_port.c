/* SPDX-License-Identifier: BSD-3-Clause */
/* port.c's counterpart: starts a port on the queues of our DPDK driver. The keys name the card. */
#include "pool.h"
#include "port.h"
#include "queue.h"

#define MUST(call) ((call) ? give_up("%s failed. %s", #call, spw_error()) : (void)0)

uint16_t port_start(const char *keys, const struct rte_eth_conf *config, uint16_t descriptors,
                    uint16_t outputs)
{
    static void *rx_queues[RTE_MAX_QUEUES_PER_PORT], *tx_queues[RTE_MAX_QUEUES_PER_PORT];
    static const char *cards[2];
    const struct spw_config runtime = {
        .size = sizeof(runtime), .cards = cards, .own_workers = QUEUE_THREADS};
    struct spw_port_config ours = {.size = sizeof(ours), .promiscuous = true};
    struct rte_mempool *pool = make_pool(4U * descriptors - 1, 0);
    struct rte_eth_dev *port = rte_eth_dev_allocate("net_spinwire");

    cards[0] = keys;
    MUST(!port || spw_init(NULL, NULL, &runtime) || queues_init());
    struct rte_eth_dev_data *data = port->data;

    data->dev_conf = *config;
    data->nb_rx_queues = 1;
    data->nb_tx_queues = outputs;
    data->rx_queues = rx_queues;
    data->tx_queues = tx_queues;
    MUST(queue_rx_setup(port, 0, descriptors, 0, &(struct rte_eth_rxconf){0}, pool));
    for (uint16_t queue = 0; queue < outputs; queue++)
        MUST(queue_tx_setup(port, queue, descriptors, 0, &(struct rte_eth_txconf){0}));
    MUST(queues_configure(port, &ours) || spw_port_open(0, &ours) || queues_start(port, 0));
    MUST(spw_start());
    data->dev_started = 1;

    struct rte_eth_fp_ops *fast = &rte_eth_fp_ops[data->port_id];
    fast->rx_pkt_burst = queue_receive;
    fast->tx_pkt_burst = queue_transmit;
    fast->rxq = (struct rte_ethdev_qdata){rx_queues, (void *)port->post_rx_burst_cbs};
    fast->txq = (struct rte_ethdev_qdata){tx_queues, (void *)port->pre_tx_burst_cbs};
    return data->port_id;
}
