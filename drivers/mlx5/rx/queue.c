/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and stopping receive queues. */
#include "cq.h"

enum { WQ_STRIDING = 3, LOG_STRIDES_BASE = 9, LOG_STRIDE_SIZE_BASE = 6 };

uint32_t mlx5_rqn(const struct device *device, uint32_t queue)
{
    return rxq_of(device, queue)->number;
}

uint64_t mlx5_copied_packets(const struct device *device)
{
    uint64_t copied = 0;

    FOR_EACH_RING(const struct rxq, queue, device->port, QUEUE_RX)
    {
        copied += counter_read(&queue->strides.copied);
    }
    return copied;
}

/* With single buffers, the places of completed entries hold stale pointers; other modes clear them.
 */
static bool holds(const struct rxq *queue, uint32_t place)
{
    if (queue->strides.pool || queue->segments > 1)
        return queue->buffers[place];
    return ((place - queue->completed) & (queue->size - 1)) < rx_outstanding(queue);
}

static struct spw_pool *pool_of_buffers(const struct rxq *queue)
{
    return queue->strides.pool ? queue->strides.pool : queue->base.pool;
}

static uint32_t count_held(const struct spw_rxq *base, const struct spw_pool *pool)
{
    const struct rxq *queue = (const struct rxq *)base;
    uint32_t count = queue->strides.spare != NULL;

    if (pool != pool_of_buffers(queue))
        return 0;
    for (uint32_t place = 0; place < queue->size * queue->segments; place++)
        count += holds(queue, place);
    for (size_t i = 0; i < STRIDE_BUFFERS_AWAITED; i++)
        count += queue->strides.awaited[i] != NULL;
    return count;
}

/* The card raises one event for each request, which must carry how many it has raised before. */
static int arm(struct spw_rxq *base)
{
    struct rxq *queue = (struct rxq *)base;

    for (; eq_peek(&queue->eq); queue->eq.index++)
        queue->arm_sequence++;
    uint32_t request = (queue->arm_sequence & 3) << 28 | (queue->cq.index & 0xffffff);
    int fd = mlx5_arm_eq(&queue->eq);

    store_to_card(&queue->cq.record[1], request);
    order_stores_to_card();
    ring_card((volatile uint64_t *)(queue->eq.uar + UAR_CQ_ARM),
              htobe64((uint64_t)request << 32 | queue->cq.number));
    /* No event tells of buffers coming back to an empty pool. */
    return rx_needs_refill(queue) ? -1 : fd;
}

static void describe_strides(uint8_t *wq, const struct strides *strides)
{
    prm_set(wq, wq, wq_type, WQ_STRIDING);
    /* The field is signed. */
    prm_set(wq, wq, log_wqe_num_of_strides, log2_up(strides->per_buffer) - LOG_STRIDES_BASE);
    prm_set(wq, wq, log_wqe_stride_size, strides->log_size - LOG_STRIDE_SIZE_BASE);
}

static int create_rq(struct device *device, struct rxq *queue)
{
    PRM_COMMAND(in, PRM_SIZE(create_rq_in), CREATE_RQ);
    uint8_t *context = prm_at(in, create_rq_in, ctx), *wq = prm_at(context, rqc, wq);
    uint32_t wqe_size = (uint32_t)SEGMENT_SIZE << queue->log_wqe_size, number;
    struct ring_memory ring;
    int err = mlx5_create_ring(device, (size_t)queue->size * wqe_size, &ring);

    if (err)
        return err;
    queue->wqes = ring.entries;
    queue->record = ring.record;
    mlx5_describe_wq(device, wq, &ring, queue->size, wqe_size);
    if (queue->strides.pool)
        describe_strides(wq, &queue->strides);
    prm_set(context, rqc, cqn, queue->cq.number);
    prm_set(context, rqc, counter_set_id, device->rx->queue_counter);
    prm_set(context, rqc, flush_in_error_en, 1);
    prm_set(context, rqc, vsd, !device->port->config.strip_vlan || !ethernet_cap(device, vlan_cap));
    prm_set(context, rqc, ts_format, mlx5_timestamp_format(general_cap(device, rq_ts_format)));
    err = mlx5_create(device, in, sizeof(in), &number, NULL);
    if (!err)
        err = mlx5_move_queue(device, OP_MODIFY_RQ, number, QUEUE_RESET, QUEUE_READY);
    /* Only now may RQTs name it: a rebuild that fails leaves it to be destroyed before them. */
    if (!err)
        queue->number = number;
    return err;
}

void mlx5_plan_rxq(const struct device *device, struct rxq *queue)
{
    const struct rx_plan *plan = &device->rx->plan;
    const struct port *port = device->port;

    queue->mode = plan->mode;
    queue->base.receive = plan->mode->receive;
    queue->base.count_held = count_held;
    queue->size = plan->entries;
    queue->segments = plan->segments;
    queue->log_wqe_size = plan->log_wqe_size;
    queue->list_end_key = htobe32(plan->list_end_key);
    queue->enhanced = plan->enhanced;
    queue->format = plan->format;
    queue->real_time = mlx5_timestamp_format(general_cap(device, rq_ts_format));
    queue->strides.pool = plan->stride_pool;
    queue->strides.log_size = plan->log_stride_size;
    queue->strides.per_buffer = STRIDE_BUFFER_SIZE >> plan->log_stride_size;
    queue->strides.max_frame = port_max_frame(port);
    queue->room = queue->segments * queue->base.pool->data_room;

    queue->model = rxq_packet_model(&queue->base);
    if (ethernet_cap(device, csum_cap))
        queue->model.rx_flags_ |= SPW_RX_CHECKED_;
    if (port->config.rx_metadata & SPW_RX_TIMESTAMP)
        queue->model.rx_flags_ |= SPW_RX_TIMED_;
    if (plan->strides)
        queue->model.flags_ = packet_flags_for(&plan->stride_pool->region);
    queue->run.title = queue->model;
    queue->shuffles =
        plan->mode->shuffles ? plan->mode->shuffles[plan->format / 2] : (struct shuffles){0};
    /* The card is told of no more room than the MTU needs, as a VF is also sent longer frames. */
    queue->wqe_model.byte_count =
        htobe32(plan->strides ? STRIDE_BUFFER_SIZE : port_max_frame(port));
    queue->wqe_model.lkey = device->lkeys[pool_of_buffers(queue)->region.id];
}

static int create_objects(struct device *device, struct rxq *queue)
{
    const struct rx_plan *plan = &device->rx->plan;
    const struct cq_options options = {.entries = plan->cq_entries,
                                       .eq = queue->base.arm ? &queue->eq : &device->eq,
                                       .compressed = plan->compressed,
                                       .enhanced = plan->enhanced,
                                       .mini_format = plan->format};
    int err = mlx5_create_cq(device, &options, &queue->cq);

    if (!err && !(err = create_rq(device, queue)))
        mlx5_list_newest(device, queue->life.objects, QUEUE_OBJECTS);
    return err;
}

static void forget_events(struct rxq *queue)
{
    while (queue->base.arm && eq_peek(&queue->eq))
        queue->eq.index++;
}

void mlx5_spare_eq(struct device *device, const struct rxq *queue)
{
    struct receiver *rx = device->rx;

    if (queue->base.arm && rx->spare_eq_count < ARRAY_SIZE(rx->spare_eqs))
        rx->spare_eqs[rx->spare_eq_count++] = queue->eq;
}

/* A CQ's EQ is fixed before any worker has claimed the queue, so each queue has its own. */
int mlx5_create_rxq(struct device *device, struct rxq *queue)
{
    struct receiver *rx = device->rx;
    int err = 0;

    mlx5_plan_rxq(device, queue);
    queue->base.arm = workers_may_sleep() ? arm : NULL;
    if (rx->spare_eq_count) {
        queue->eq = rx->spare_eqs[--rx->spare_eq_count];
        forget_events(queue);
    } else if (queue->base.arm) {
        err = mlx5_create_eq(device, NULL, &queue->eq);
    }
    return err ? err : create_objects(device, queue);
}

int mlx5_create_rxqs(struct device *device)
{
    const struct spw_port_config *config = &device->port->config;
    int err = mlx5_check_queue_sizes(device, config->rx_queues, general_cap(device, log_max_rq),
                                     device->rx->plan.entries);

    for (uint32_t i = 0; !err && i < config->rx_queues; i++)
        err = mlx5_create_rxq(device, rxq_of(device, i));
    return err;
}

void mlx5_fill_rxq(struct rxq *queue)
{
    queue->refill_at =
        queue->size - (queue->strides.pool ? STRIDE_BUFFERS_UNPOSTED : REFILL_BATCH - 1);
    queue->mode->refill(queue);
}

/* The last step of bring-up, so that no failure has buffers to take back. */
int mlx5_fill_rxqs(struct device *device)
{
    for (uint32_t i = 0; i < device->port->config.rx_queues; i++)
        mlx5_fill_rxq(rxq_of(device, i));
    return 0;
}

/* Packets that the app never asked for are dropped by name, and do not count as received. */
static void drop_completed(struct rxq *queue)
{
    uint64_t packets = counter_read(&queue->base.packets), bytes = counter_read(&queue->base.bytes);
    struct spw_packet *packet;

    queue->refill_at = 0;
    if (queue->strides.pool) {
        mlx5_drop_strides(queue);
        return;
    }
    pthread_mutex_lock(&queue->base.port->view); /* so that nobody sees the counts rise and fall */
    while (queue->mode->receive(&queue->base, &packet, 1)) {
        counter_add(&queue->dropped, 1);
        spw_drop(queue->base.port->id, SPW_DROP_RX_STOPPED, &packet, 1);
    }
    atomic_store(&queue->base.packets, packets);
    atomic_store(&queue->base.bytes, bytes);
    pthread_mutex_unlock(&queue->base.port->view);
}

/* If this fails, the card may still write to the buffers, so they must stay where they are. */
static int reset_rq(struct device *device, struct rxq *queue)
{
    uint16_t taken;
    int err = mlx5_reset_queue(device, OP_MODIFY_RQ, queue->number, &taken);

    drop_completed(queue);
    return err;
}

void mlx5_empty_rxq(struct rxq *queue)
{
    if (queue->strides.pool)
        mlx5_release_strides(queue);
    for (uint32_t place = 0; place < queue->size * queue->segments; place++) {
        if (holds(queue, place))
            pool_put(pool_of_buffers(queue), &queue->buffers[place], 1);
        queue->buffers[place] = NULL;
    }
    queue->completed = queue->posted;
}

int mlx5_renew_rxq(struct device *device, struct rxq *queue)
{
    int err = reset_rq(device, queue);

    if (err)
        return err;
    /* A striding queue keeps its buffers, as others may have lent out all the rest of the pool. */
    if (queue->strides.pool)
        mlx5_release_strides(queue);
    else
        mlx5_empty_rxq(queue);
    queue->posted = queue->completed = queue->arm_sequence = 0;
    queue->run = (struct run){.title = queue->model};
    forget_events(queue);
    err = create_objects(device, queue);
    if (!err)
        mlx5_fill_rxq(queue);
    return err;
}

int mlx5_stop_rxq(struct device *device, struct rxq *queue)
{
    const int err = reset_rq(device, queue);

    if (!err)
        mlx5_empty_rxq(queue);
    return err;
}

int mlx5_stop_rxqs(struct device *device)
{
    int result = 0;

    FOR_EACH_RING(struct rxq, queue, device->port, QUEUE_RX)
    {
        const int err = mlx5_stop_rxq(device, queue);

        result = err ? err : result;
    }
    device->rx->stopped = true;
    return result;
}

/* Looks over the completions that wait, and takes none. A run takes one place each. */
uint32_t mlx5_rx_fill(const struct spw_rxq *base)
{
    const struct rxq *queue = (const struct rxq *)base;
    uint32_t places = queue->run.length;

    if (atomic_load(&queue->failure) || atomic_load(&base->port->failed) ||
        base->port->condition != DEVICE_WELL)
        return 0;
    while (places < queue->cq.size) {
        const struct cqe *cqe = rx_peek(&queue->cq, queue->cq.index + places, queue->enhanced);

        if (!cqe)
            break;
        const uint32_t run = is_compressed(cqe) ? run_length(cqe, queue->enhanced) : 1;
        places += run ? min_u32(run, queue->cq.size) : 1;
    }
    return places - queue->run.taken;
}
