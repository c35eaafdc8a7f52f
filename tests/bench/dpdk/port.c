/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Stands in for DPDK's probe, which needs the kernel's driver. DPDK's own code then reads the keys,
 * sizes and makes the queues, registers the memory and picks the burst functions.
 */
#include "mlx5_trigger.c" /* for the two static functions that start the queues */

#include <mlx5_devx.h>
#include <rte_kvargs.h>
#include <rte_malloc.h>
#include <rte_version.h>

#include "../turns.h"
#include "card.h"
#include "pool.h"
#include "port.h"

#if RTE_VERSION < RTE_VERSION_NUM(26, 0, 0, 0)
#define mlx5_devx_obj_ops devx_obj_ops
#endif

#define MUST(call) ((call) ? give_up("%s: %s", #call, rte_strerror(rte_errno)) : (void)0)

static struct rte_device device = {.name = "mlx5"};
static struct mlx5_common_device common = {.dev = &device};
static struct mlx5_devx_obj domain, tis;

/* What the kernel and the firmware would say of a ConnectX-6 Dx. */
static void describe_card(struct mlx5_hca_attr *firmware, struct mlx5_dev_cap *kernel)
{
    firmware->log_max_wq_sz = 15;
    firmware->eth_net_offloads = firmware->enhanced_cqe_compression = 1;
    firmware->wqe_inline_mode = MLX5_CAP_INLINE_MODE_NOT_REQUIRED;
    firmware->rq_ts_format = firmware->sq_ts_format = MLX5_HCA_CAP_TIMESTAMP_FORMAT_FR;
    kernel->max_qp_wr = 1 << 15;
    kernel->max_sge = 30;
    kernel->ind_table_max_size = 512;
    kernel->mps = MLX5_MPW_ENHANCED;
    kernel->cqe_comp = kernel->hw_csum = kernel->mprq.enabled = 1;
    kernel->mprq.log_min_stride_size = 6;
    kernel->mprq.log_max_stride_size = 13;
    kernel->mprq.log_min_stride_num = 3;
    kernel->mprq.log_max_stride_num = 16;
    kernel->mprq.log_min_stride_wqe_size = 12;
}

static struct mlx5_dev_ctx_shared *open_shared(void)
{
    const struct opened_card card = card_open();
    struct mlx5_dev_ctx_shared *shared =
        rte_zmalloc(NULL, sizeof(*shared) + sizeof(shared->port[0]), 0);

    MUST(!shared);
    common.ctx = card.context;
    common.pd = card.pd;
    common.pdn = card.pdn;
    common.config.devx = common.config.mr_mempool_reg_en = 1;
    domain.id = (int)card.domain;
    tis.id = (int)card.tis;
    shared->cdev = &common;
    shared->td = &domain;
    shared->tis[0] = &tis;
    describe_card(&common.config.hca_attr, &shared->dev_cap);
    MUST(mlx5_mr_create_cache(&common.mr_scache, 0));

    /* An uncached doorbell, as Spinwire has, which spares DPDK a fence: sq_db_nc=1. */
    common.config.dbnc = MLX5_SQ_DB_NCACHED;
    MUST(mlx5_devx_uar_prepare(&common, &shared->tx_uar));
    shared->tx_uar.dbnc = 1;
    shared->rx_uar = shared->tx_uar;
    return shared;
}

static struct rte_eth_dev *probe(const char *keys)
{
    struct rte_eth_dev *port = rte_eth_dev_allocate(device.name);
    struct mlx5_priv *priv = rte_zmalloc(NULL, sizeof(*priv), 0);
    struct mlx5_kvargs_ctrl arguments = {.kvlist = rte_kvargs_parse(keys, NULL)};

    MUST(!port || !priv || !arguments.kvlist);
    port->device = &device;
    port->data->dev_private = priv;
    priv->dev_data = port->data;
    priv->sh = open_shared();
    priv->obj_ops = mlx5_devx_obj_ops;
    MUST(mlx5_port_args_config(priv, &arguments, &priv->config));
    for (unsigned i = 0; i < arguments.kvlist->count; i++)
        MUST(!arguments.is_used[i]);
    return port;
}

/* The linker sends mlx5_dev_configure() here, in place of an ioctl on the kernel's interface. */
int __wrap_mlx5_get_mtu(struct rte_eth_dev *port, uint16_t *mtu);
int __wrap_mlx5_get_mtu(struct rte_eth_dev *port, uint16_t *mtu)
{
    *mtu = port->data->mtu;
    return 0;
}

uint16_t port_start(const char *keys, const struct rte_eth_conf *config, uint16_t descriptors,
                    uint16_t outputs)
{
    static void *rx_queues[RTE_MAX_QUEUES_PER_PORT], *tx_queues[RTE_MAX_QUEUES_PER_PORT];
    struct rte_mempool *pool =
        make_pool(4 * descriptors - 1, RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET);
    struct rte_eth_dev *port = probe(keys);
    struct rte_eth_dev_data *data = port->data;
    const struct mlx5_priv *priv = data->dev_private;

    data->dev_conf = *config;
    data->nb_rx_queues = 1;
    data->nb_tx_queues = outputs;
    data->rx_queues = rx_queues;
    data->tx_queues = tx_queues;
    MUST(mlx5_dev_configure(port));
    MUST(mlx5_rx_queue_setup(port, 0, descriptors, 0, &(struct rte_eth_rxconf){0}, pool));
    for (uint16_t queue = 0; queue < outputs; queue++)
        MUST(mlx5_tx_queue_setup(port, queue, descriptors, 0, &(struct rte_eth_txconf){0}));
    MUST(mlx5_txq_start(port));
    MUST(mlx5_rxq_start(port));
    MUST(priv->config.mprq.enabled != mlx5_mprq_enabled(port));
    MUST(mlx5_mr_mempool_register(&common, pool, false) && rte_errno != EEXIST);
    mlx5_rxq_timestamp_set(port);
    data->dev_started = 1;

    struct rte_eth_fp_ops *fast = &rte_eth_fp_ops[data->port_id];
    fast->rx_pkt_burst = mlx5_select_rx_function(port);
    fast->tx_pkt_burst = mlx5_select_tx_function(port);
    fast->rxq = (struct rte_ethdev_qdata){rx_queues, (void *)port->post_rx_burst_cbs};
    fast->txq = (struct rte_ethdev_qdata){tx_queues, (void *)port->pre_tx_burst_cbs};
    card_start((uint32_t)mlx5_rxq_get(port, 0)->devx_rq.rq->id);
    return data->port_id;
}
