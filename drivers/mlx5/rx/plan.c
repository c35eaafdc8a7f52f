/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing how a port receives, from the card, the port's keys and what the app needs. */
#include "rx.h"

#include <sys/param.h>

#include "mlx5/queue/simd.h"

enum { CAP_GENERAL_2 = 0x20, DEFAULT_LIST_END_KEY = 0x100 };
enum { SMALL_STRIDES = 6, LARGE_STRIDES = 8, DESCRIPTORS_PER_STRIDE_BUFFER = 16 };

/* Only its own hash and timestamp can a packet lose to compression: a run ends where all else
 * changes. */
static void plan_compression(const struct device *device, struct rx_plan *plan)
{
    const unsigned needs = device->port->config.rx_metadata, asked = device->settings.compression;
    const unsigned format = asked % COMPRESSION_ENHANCED;

    plan->compressed = asked && general_cap(device, cqe_compression) && !(needs & SPW_RX_TIMESTAMP);
    plan->enhanced = plan->compressed && asked & COMPRESSION_ENHANCED &&
                     general_cap(device, enhanced_cqe_compression);
    plan->format = MINI_HASH;
    if (!plan->compressed || needs & SPW_RX_HASH || plan->strides)
        return;
    /* The field that goes in the mini-CQE no longer ends runs when it changes. */
    bool wants_mark = format == MINI_MARK || (format != MINI_TYPE && needs & SPW_RX_MARK);
    if (wants_mark && general_cap(device, mini_cqe_resp_flow_tag))
        plan->format = MINI_MARK;
    else if (general_cap(device, mini_cqe_resp_l3_l4_tag))
        plan->format = MINI_TYPE;
}

static int check_strides(struct device *device)
{
    uint8_t more_caps[PRM_SIZE(cmd_hca_cap_2)] = {0};
    int err = general_cap(device, hca_cap_2)
                  ? mlx5_query_caps(device, CAP_GENERAL_2, 0, more_caps, sizeof(more_caps))
                  : 0;

    if (err)
        return err;
    if (!general_cap(device, striding_rq) ||
        prm_get(more_caps, cmd_hca_cap_2, log_min_stride_wqe_sz) > log2_up(STRIDE_BUFFER_SIZE))
        return fail(ENOTSUP, "%s has no striding RQs; leave out mprq_en", device->address);
    if (port_rx_segments(&device->port->config, device->port->config.pool->data_room) > 1)
        return fail(ENOTSUP, "%s: mprq_en cannot be used with rx_chains; leave out one of them",
                    device->address);
    return 0;
}

static uint32_t stride_entries(const struct spw_port_config *config)
{
    return MAX(config->rx_descriptors / DESCRIPTORS_PER_STRIDE_BUFFER,
               2 * STRIDE_BUFFERS_UNPOSTED + 4);
}

static uint32_t stride_buffers(const struct spw_port_config *config)
{
    return stride_entries(config) * config->rx_queues;
}

static int make_stride_pool(const struct port *port, uint32_t buffers, struct spw_pool **pool)
{
    char name[48];
    const struct spw_pool_config config = {.size = sizeof(config),
                                           .name = name,
                                           .packets = buffers,
                                           .data_room = STRIDE_BUFFER_SIZE,
                                           .numa_node = SPW_NODE(port->numa_node)};

    snprintf(name, sizeof(name), "the stride pool of port %u", port->id);
    const int err = pool_create(pool, &config);

    if (!err)
        (*pool)->quiet = true;
    return err;
}

int mlx5_reserve_strides(const struct device *device, const struct spw_port_config *next,
                         struct spw_pool **pool)
{
    const struct spw_pool *now = device->rx->plan.stride_pool;

    if (!now || now->packets >= 2 * stride_buffers(next) + stride_buffers(&device->port->config))
        return 0;
    return make_stride_pool(device->port, 3 * stride_buffers(next), pool);
}

/* The pool has as many buffers again as the queues do, for the app and the transmit queues to hold.
 */
static int plan_strides(struct device *device, struct rx_plan *plan)
{
    const struct port *port = device->port;
    const int err = check_strides(device);

    /* Older cards cannot have fewer than 512 strides in a buffer. */
    plan->log_stride_size =
        general_cap(device, ext_stride_num_range) ? LARGE_STRIDES : SMALL_STRIDES;
    plan->entries = stride_entries(&port->config);
    plan->cq_entries = plan->entries * (STRIDE_BUFFER_SIZE >> plan->log_stride_size);
    plan->log_wqe_size = 1;
    if (err || plan->stride_pool)
        return err;
    return make_stride_pool(port, 2 * stride_buffers(&port->config), &plan->stride_pool);
}

static int plan_chains(struct device *device, struct rx_plan *plan)
{
    PRM_COMMAND(in, PRM_SIZE(mbox_in), QUERY_SPECIAL_CONTEXTS);
    uint8_t out[PRM_SIZE(query_special_contexts_out)] = {0};

    plan->log_wqe_size = log2_up(plan->segments);
    if ((uint32_t)SEGMENT_SIZE << plan->log_wqe_size > general_cap(device, max_wqe_sz_rq))
        return fail(EINVAL, "%s cannot receive a frame into %u buffers; make them larger",
                    device->address, plan->segments);
    plan->list_end_key = DEFAULT_LIST_END_KEY;
    if (!general_cap(device, terminate_scatter_list_mkey))
        return 0;
    int err = mlx5_command(device, in, sizeof(in), out, sizeof(out));
    plan->list_end_key = prm_get(out, query_special_contexts_out, terminate_scatter_list_mkey);
    return err;
}

static const struct rx_mode *choose_mode(const struct device *device, const struct rx_plan *plan)
{
    const bool vector = device->settings.rx_vector && simd_usable();

    if (plan->strides)
        return vector ? &mlx5_rx_vector_strides[plan->enhanced] : &mlx5_rx_strides;
    if (plan->segments > 1)
        return &mlx5_rx_chains;
    if (vector && pool_is_foreign(device->port->config.pool))
        return &mlx5_rx_vector_foreign;
    return vector ? &mlx5_rx_vector[plan->enhanced] : &mlx5_rx_single;
}

/* The app may be reading the name, so one that stays the same is not written again. */
static void name_path(struct device *device, struct rx_plan *plan)
{
    char name[sizeof(plan->name)];

    snprintf(name, sizeof(name), "%s%s%s%s", plan->mode->name,
             plan->compressed ? "+compressed" : "", plan->enhanced ? "-enhanced" : "",
             plan->format == MINI_MARK   ? "-mark"
             : plan->format == MINI_TYPE ? "-type"
                                         : "");
    pthread_mutex_lock(&device->port->view);
    if (strcmp(plan->name, name) != 0)
        memcpy(plan->name, name, sizeof(name));
    device->port->rx_path = plan->name;
    pthread_mutex_unlock(&device->port->view);
}

size_t mlx5_rxq_size(const struct device *device)
{
    const struct rx_plan *plan = &device->rx->plan;

    return sizeof(struct rxq) +
           (size_t)plan->entries * plan->segments * sizeof(struct spw_packet *);
}

int mlx5_plan_rx(struct device *device)
{
    const struct spw_port_config *config = &device->port->config;
    struct rx_plan *plan = &device->rx->plan;

    if (!ethernet_cap(device, vlan_cap))
        device->port->features &= ~(uint32_t)SPW_FEATURE_VLAN_STRIP;
    if (!ethernet_cap(device, csum_cap))
        device->port->features &= ~(uint32_t)SPW_FEATURE_RX_CHECKSUM;
    if (config->rx_metadata & SPW_RX_TIMESTAMP && !general_cap(device, device_frequency_khz))
        return fail(ENOTSUP, "%s has no clock for timestamps; update its firmware",
                    device->address);
    /* A foreign pool is there to have each frame in a buffer of its own. */
    plan->strides = device->settings.strides && !pool_is_foreign(config->pool);
    plan->segments = port_rx_segments(config, config->pool->data_room);
    plan->entries = plan->cq_entries = config->rx_descriptors;
    plan->log_wqe_size = 0;
    plan_compression(device, plan);
    plan->mode = choose_mode(device, plan);
    name_path(device, plan);
    if (plan->strides)
        return plan_strides(device, plan);
    return plan->segments > 1 ? plan_chains(device, plan) : 0;
}
