/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and stopping transmit queues. */
#include "tx.h"

#include "base/clock.h"
#include "mlx5/queue/simd.h"

/* A completion names its block in 16 bits. */
enum { LOG_MAX_BLOCKS = 15, DRAIN_NAPS = 2000, DEAD_DRAIN_NAPS = 10 };
#define DRAIN_NAP_NS (500 * NS_PER_US)
#define DEAD_DRAIN_NAP_NS (25 * NS_PER_MS)

/* Once the queue has stood still for a tick, its last few packets are flushed out too. */
static bool reclaim(struct spw_txq *base)
{
    struct txq *queue = (struct txq *)base;

    if (queue->head.block == queue->tail.block)
        return false;
    if (cq_peek(&queue->cq))
        mlx5_take_completions(queue);
    if (queue->head.block == queue->block_at_tick)
        mlx5_flush(queue);
    queue->block_at_tick = queue->head.block;
    return queue->head.block != queue->tail.block && !tx_has_failed(queue);
}

static uint32_t count_held(const struct spw_txq *base, const struct spw_pool *pool)
{
    const struct txq *queue = (const struct txq *)base;
    uint32_t count = 0;

    for (uint32_t i = queue->tail.packet; i != queue->head.packet; i++)
        for (const struct spw_packet *segment = queue->packets[i & queue->mask]; segment;
             segment = spw_packet_next(segment))
            count += segment->pool_ == pool->region.id;
    return count;
}

static bool uses_mpw(const struct device *device)
{
    return device->settings.tx_mpw && device->caps.inline_mode == INLINE_NONE &&
           ethernet_cap(device, enhanced_multi_pkt_send_wqe);
}

/* Enough for each descriptor's packet to be inline, as far as the card allows. */
static uint32_t blocks_needed(const struct device *device)
{
    uint32_t packets = device->port->config.tx_descriptors;
    uint32_t each = uses_mpw(device) ? blocks_for(inline_segments(device->settings.inline_len)) : 1;
    uint32_t limit = 1U << min_u32(general_cap(device, log_max_wq_sz), LOG_MAX_BLOCKS);

    return packets > limit ? packets : min_u32(packets << log2_up(each), limit);
}

size_t mlx5_txq_size(const struct device *device)
{
    return sizeof(struct txq) +
           blocks_needed(device) * (sizeof(struct spw_packet *) + sizeof(struct tx_position));
}

void mlx5_offer_offloads(const struct device *device, uint32_t *offloads, uint32_t *max_tso_len)
{
    uint32_t log_tso_len = ethernet_cap(device, csum_cap) ? ethernet_cap(device, max_lso_cap) : 0;
    const struct tx_tunnels tunnels = mlx5_tx_tunnels(device);

    *max_tso_len = log_tso_len ? 1U << log_tso_len : 0;
    *offloads = SPW_TX_VLAN | (ethernet_cap(device, csum_cap) ? CHECKSUMS : 0) |
                (log_tso_len ? SPW_TX_TSO : 0) |
                (tunnels.parsed || tunnels.has_swp ? SPW_TX_INNER : 0);
}

static void choose_path(const struct device *device, struct txq *queue)
{
    queue->base.reclaim = reclaim;
    queue->base.count_held = count_held;
    queue->base.transmit = mlx5_transmit;
    if (!uses_mpw(device))
        return;
    queue->base.transmit = mlx5_transmit_mpw;
    queue->inline_len = device->settings.inline_len;
    const char *name = queue->inline_len ? "mpw-inline" : "mpw";
    if (device->settings.tx_vector && simd_usable()) {
        queue->base.transmit = mlx5_plan_vector(queue);
        if (!queue->inline_len)
            name = "mpw-" SIMD_NAME;
    }
    pthread_mutex_lock(&device->port->view);
    device->port->tx_path = name;
    pthread_mutex_unlock(&device->port->view);
}

static int create_sq(struct device *device, struct txq *queue)
{
    PRM_COMMAND(in, PRM_SIZE(create_sq_in), CREATE_SQ);
    uint8_t *context = prm_at(in, create_sq_in, ctx), *wq = prm_at(context, sqc, wq);
    struct ring_memory ring;
    int err = mlx5_create_ring(device, (size_t)queue->size * BLOCK_SIZE + SQ_SPILL, &ring);

    if (err)
        return err;
    queue->blocks = ring.entries;
    queue->record = &ring.record[MLX5_SND_DBR];
    mlx5_describe_wq(device, wq, &ring, queue->size, BLOCK_SIZE);
    prm_set(wq, wq, uar_page, device->uar_page);
    prm_set(context, sqc, cqn, queue->cq.number);
    prm_set(context, sqc, tis_lst_sz, 1);
    prm_set(context, sqc, tis_num_0, device->tis);
    prm_set(context, sqc, flush_in_error_en, 1);
    prm_set(context, sqc, allow_multi_pkt_send_wqe, uses_mpw(device));
    prm_set(context, sqc, allow_swp, queue->tunnels.has_swp);
    prm_set(context, sqc, min_wqe_inline_mode, device->caps.sq_inline_mode);
    prm_set(context, sqc, ts_format, mlx5_timestamp_format(general_cap(device, sq_ts_format)));
    err = mlx5_create(device, in, sizeof(in), &queue->number, NULL);
    queue->alike.control = tx_control(queue, OPCODE_ENHANCED_MPW);
    return err ? err
               : mlx5_move_queue(device, OP_MODIFY_SQ, queue->number, QUEUE_RESET, QUEUE_READY);
}

static int create_objects(struct device *device, struct txq *queue)
{
    /* An entry for each WQE, NOPs too, so that not even a flush of them all can overrun it. */
    const struct cq_options options = {.entries = min_u32(queue->size, 2 * queue->max_packets),
                                       .eq = &device->eq};
    int err = mlx5_create_cq(device, &options, &queue->cq);

    if (!err && !(err = create_sq(device, queue)))
        mlx5_list_newest(device, queue->life.objects, QUEUE_OBJECTS);
    return err;
}

int mlx5_create_txq(struct device *device, struct txq *queue)
{
    const struct port *port = device->port;
    uint32_t size = blocks_needed(device);

    queue->size = size;
    queue->mask = size - 1;
    queue->ends = (struct tx_position *)&queue->packets[size];
    queue->max_packets = port->config.tx_descriptors;
    queue->max_tso_len = port->max_tso_len;
    queue->refused = (uint16_t)(PACKET_OFFLOADS & ~port->tx_offloads) | SPW_TX_INNER;
    queue->tunnels = mlx5_tx_tunnels(device);
    queue->inserts_vlan = ethernet_cap(device, wqe_vlan_insert);
    queue->max_len = port_max_frame(port);
    queue->max_segments =
        min_u32(MAX_WQE_SEGMENTS, general_cap(device, max_wqe_sz_sq) / SEGMENT_SIZE);
    queue->doorbell = (volatile uint64_t *)(device->uar + UAR_SEND);
    queue->lkeys = device->lkeys;
    queue->inline_mode = device->caps.inline_mode;
    choose_path(device, queue);
    return create_objects(device, queue);
}

int mlx5_create_txqs(struct device *device)
{
    const struct spw_port_config *config = &device->port->config;
    int err = mlx5_check_queue_sizes(device, config->tx_queues, general_cap(device, log_max_sq),
                                     config->tx_descriptors);

    if (!port_is_recovering(device->port))
        mlx5_offer_offloads(device, &device->port->tx_offloads, &device->port->max_tso_len);
    for (uint32_t i = 0; !err && i < config->tx_queues; i++)
        err = mlx5_create_txq(device, txq_of(device, i));
    return err;
}

void mlx5_hold_back(struct txq *queue)
{
    queue->held.true_record = queue->record;
    queue->held.true_doorbell = queue->doorbell;
    queue->record = &queue->held.record;
    queue->doorbell = &queue->held.doorbell;
}

void mlx5_let_send(struct txq *queue)
{
    if (!queue->held.true_record)
        return;
    queue->record = queue->held.true_record;
    queue->doorbell = queue->held.true_doorbell;
    queue->held.true_record = NULL;
    if (queue->held.doorbell)
        tx_ring_doorbell(queue, (const struct send_header *)&queue->held.doorbell);
}

/* An old ring comes before the one that waits for it. */
static bool drained(struct device *device)
{
    bool empty = true;

    FOR_EACH_RING(struct txq, queue, device->port, QUEUE_TX)
    {
        if (empty)
            mlx5_let_send(queue);
        mlx5_take_completions(queue);
        if (atomic_load(&queue->failure))
            continue;
        mlx5_flush(queue);
        empty &= queue->head.block == queue->tail.block;
    }
    return empty;
}

/* A card whose firmware has stopped may still be sending. */
static void drain(struct device *device)
{
    const int patience = device->dead ? DEAD_DRAIN_NAPS : DRAIN_NAPS;

    for (int naps = 0; !drained(device) && naps < patience; naps++)
        nap(device->dead ? DEAD_DRAIN_NAP_NS : DRAIN_NAP_NS);
}

int mlx5_reset_txq(struct device *device, struct txq *queue, enum spw_drop_reason reason)
{
    uint16_t taken = (uint16_t)queue->tail.block;

    queue->held.doorbell = 0;
    mlx5_let_send(queue);
    int err = mlx5_reset_queue(device, OP_MODIFY_SQ, queue->number, &taken);

    mlx5_take_completions(queue);
    mlx5_lose_from(queue, taken, reason);
    return err;
}

int mlx5_renew_txq(struct device *device, struct txq *queue)
{
    int err = mlx5_reset_txq(device, queue, SPW_DROP_TX_ERROR);

    if (err)
        return err;
    queue->head = queue->signalled = queue->tail = (struct tx_position){0};
    queue->alike.room = 0;
    return create_objects(device, queue);
}

int mlx5_stop_txqs(struct device *device)
{
    int result = 0;

    drain(device);
    FOR_EACH_RING(struct txq, queue, device->port, QUEUE_TX)
    {
        int err = mlx5_reset_txq(device, queue, SPW_DROP_TX_STOPPED);

        result = err ? err : result;
    }
    return result;
}

uint32_t mlx5_tx_fill(const struct spw_txq *base)
{
    const struct txq *queue = (const struct txq *)base;

    return queue->head.packet - queue->tail.packet;
}
