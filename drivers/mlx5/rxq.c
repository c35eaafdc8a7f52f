/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and stopping receive queues. */
#include "rx.h"

static struct rxq *rxq_of(const struct device *device, uint32_t index)
{
    return (struct rxq *)device->port->rxqs[index];
}

uint32_t mlx5_rqn(const struct device *device, uint32_t queue)
{
    return rxq_of(device, queue)->number;
}

static uint32_t count_held(const struct spw_rxq *base, const struct spw_pool *pool)
{
    const struct rxq *queue = (const struct rxq *)base;

    return base->pool == pool ? queue->posted - queue->completed : 0;
}

static void choose_path(const struct device *device, struct rxq *queue)
{
    queue->base.receive = mlx5_receive;
    queue->base.count_held = count_held;
#if defined(__x86_64__)
    if (device->settings.rx_vector && cpu_has_avx2()) {
        queue->base.receive = mlx5_receive_avx2;
        device->port->rx_path = "avx2";
    }
#else
    (void)device;
#endif
}

static int create_rq(struct device *device, struct rxq *queue)
{
    PRM_COMMAND(in, PRM_SIZE(create_rq_in), CREATE_RQ);
    uint8_t *context = prm_at(in, create_rq_in, ctx);
    struct ring_memory ring;
    int err = mlx5_create_ring(device, queue->size * sizeof(*queue->wqes), &ring);

    if (err)
        return err;
    queue->wqes = ring.entries;
    queue->record = ring.record;
    mlx5_describe_wq(device, prm_at(context, rqc, wq), &ring, queue->size, sizeof(*queue->wqes));
    prm_set(context, rqc, cqn, queue->cq.number);
    prm_set(context, rqc, counter_set_id, device->counters.queue_counter);
    prm_set(context, rqc, flush_in_error_en, 1);
    prm_set(context, rqc, vsd, 1); /* keep VLAN tags */
    prm_set(context, rqc, ts_format, mlx5_timestamp_format(general_cap(device, rq_ts_format)));
    err = mlx5_create(device, in, sizeof(in), &queue->number, NULL);
    return err ? err
               : mlx5_move_queue(device, OP_MODIFY_RQ, queue->number, QUEUE_RESET, QUEUE_READY);
}

static int create_rxq(struct device *device, uint32_t index)
{
    const struct port *port = device->port;
    const struct spw_pool *pool = port->config.pool;
    uint32_t size = port->config.rx_descriptors;
    struct rxq *queue = rxq_of(device, index);

    queue->size = size;
    queue->model = port_packet_model(port);
    queue->model.rx_flags_ = ethernet_cap(device, csum_cap) ? SPW_RX_CHECKED_ : 0;
    /* The card is told of no more room than the MTU needs, as a VF is also sent longer frames. */
    queue->wqe_model.byte_count = htobe32(port_max_frame(port));
    queue->wqe_model.lkey = device->lkeys[pool->id];
    choose_path(device, queue);

    int err = mlx5_create_cq(device, size, &queue->cq);
    return err ? err : create_rq(device, queue);
}

int mlx5_create_rxqs(struct device *device)
{
    const struct spw_port_config *config = &device->port->config;
    int err = mlx5_check_queue_sizes(device, config->rx_queues, general_cap(device, log_max_rq),
                                     config->rx_descriptors);

    for (uint32_t i = 0; !err && i < config->rx_queues; i++)
        err = create_rxq(device, i);
    return err;
}

/* The last step of bring-up, so that no failure has buffers to take back. */
int mlx5_fill_rxqs(struct device *device)
{
    for (uint32_t i = 0; i < device->port->config.rx_queues; i++) {
        struct rxq *queue = rxq_of(device, i);

        queue->refill_at = queue->size - REFILL_BATCH + 1;
        rx_refill(queue, mlx5_write_wqes);
    }
    return 0;
}

int mlx5_check_rxqs(struct device *device)
{
    int err = 0;

    for (uint32_t i = 0; !err && i < device->port->config.rx_queues; i++)
        err = mlx5_explain_failure(device, "receive", i, atomic_load(&rxq_of(device, i)->failure));
    return err;
}

/* Packets that the app never asked for are dropped by name. */
static void drop_completed(struct rxq *queue)
{
    struct spw_packet *packets[REFILL_BATCH];
    uint64_t bytes = 0;
    unsigned n;

    while ((n = mlx5_take_packets(queue, packets, ARRAY_SIZE(packets), &bytes)))
        spw_drop(queue->base.port->id, SPW_DROP_RX_STOPPED, packets, n);
}

static int stop_rxq(struct device *device, struct rxq *queue)
{
    drop_completed(queue);
    queue->refill_at = 0;
    int err =
        mlx5_move_queue(device, OP_MODIFY_RQ, queue->number,
                        atomic_load(&queue->failure) ? QUEUE_ERROR : QUEUE_READY, QUEUE_RESET);
    if (err)
        return err; /* The card may still write to the buffers, so they stay where they are. */
    drop_completed(queue);
    while (queue->completed != queue->posted)
        pool_put(queue->base.pool, &queue->buffers[queue->completed++ & (queue->size - 1)], 1);
    return 0;
}

int mlx5_stop_rxqs(struct device *device)
{
    int err = 0;

    for (uint32_t i = 0; !err && i < device->port->config.rx_queues; i++)
        err = stop_rxq(device, rxq_of(device, i));
    return err ? err : mlx5_check_rxqs(device);
}
