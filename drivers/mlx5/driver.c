/* SPDX-License-Identifier: BSD-3-Clause */
/* The ConnectX driver's life: the steps of bring-up, and of stopping. */
#include <spinwire/mlx5.h>

#include "card.h"
#include "mlx5/fw/pci.h"
#include "mlx5/mkey/mkey.h"
#include "mlx5/port/clock.h"

#include "base/clock.h"
#include "port/rules.h"
#include "sched/control.h"

extern const struct driver mlx5_driver;

/* As long as Linux waits for a card to answer on the bus again. */
enum { USUAL_RECOVERY_S = 60 };

static int probe(struct port *port)
{
    struct settings *settings = port->settings = malloc(sizeof(*settings));

    if (!settings)
        return fail_no_memory();
    *settings = (struct settings){.rx_vector = true,
                                  .tx_vector = true,
                                  .tx_mpw = true,
                                  .recovery_s = USUAL_RECOVERY_S,
                                  .compression = COMPRESSION_ENHANCED | 1};

    const struct {
        const char *key;
        bool *value;
    } switches[] = {
        {"init_link_down", &settings->init_link_down},
        {"self_loopback", &settings->self_loopback},
        {"rx_vec_en", &settings->rx_vector},
        {"tx_vec_en", &settings->tx_vector},
        {"mprq_en", &settings->strides},
        {"txq_mpw_en", &settings->tx_mpw},
    };
    int err = devargs_number(&port->args, "rxq_cqe_comp_en", 0, COMPRESSION_ENHANCED | MINI_TYPE,
                             &settings->compression);
    if (!err)
        err = devargs_number(&port->args, "txq_inline_mpw", 0, UINT32_MAX, &settings->inline_len);
    if (!err)
        err = devargs_number(&port->args, "cmd_timeout", 1, MAX_TIMEOUT_S, &settings->timeout_s);
    if (!err)
        err = devargs_number(&port->args, "recovery", 0, MAX_TIMEOUT_S, &settings->recovery_s);
    if (settings->inline_len > MAX_INLINE_LEN) {
        log_notice("%s: using txq_inline_mpw=%d, the most that Spinwire copies", port->device,
                   MAX_INLINE_LEN);
        settings->inline_len = MAX_INLINE_LEN;
    }
    for (size_t i = 0; !err && i < ARRAY_SIZE(switches); i++)
        err = devargs_bool(&port->args, switches[i].key, switches[i].value);
    return err;
}

/* In a recovery the port is open, and others may be reading its queues' counts. */
static int alloc_queues(struct device *device)
{
    struct port *port = device->port;

    pthread_mutex_lock(&port->view);
    const int err = port_alloc_queues(port, mlx5_rxq_size(device), mlx5_txq_size(device));

    pthread_mutex_unlock(&port->view);
    return err;
}

/* At least what its rings take. */
static size_t queue_memory(const struct device *device, const struct spw_port_config *config)
{
    const struct rx_plan *plan = &device->rx->plan;
    size_t receive = plan->cq_entries + (size_t)config->rx_descriptors * plan->segments;
    size_t blocks_per_packet = 2 + 2 * device->settings.inline_len / BLOCK_SIZE;

    return BLOCK_SIZE * (config->rx_queues * receive +
                         2 * blocks_per_packet * config->tx_queues * config->tx_descriptors);
}

/* A step before each that checks the limit on locked memory. */
static int reckon_pinned(struct device *device)
{
    mlx5_pinned[device->port->id] =
        device->firmware_memory + queue_memory(device, &device->port->config);
    return 0;
}

int mlx5_make_room_for_rings(struct device *device, const struct spw_port_config *next)
{
    atomic_size_t *pinned = &mlx5_pinned[device->port->id];
    const size_t before = *pinned, rings = queue_memory(device, next);

    *pinned = before + rings;
    const int err = mlx5_check_memlock();

    *pinned = err ? before : device->firmware_memory + rings;
    return err;
}

static int set_filter(struct port *port)
{
    const int err = mlx5_update_counters(device_of(port));

    return err ? err : mlx5_set_filter(port);
}

static int set_gate(struct device *device, bool open)
{
    const int err = mlx5_update_counters(device);

    return err ? err : mlx5_set_gate(device, open);
}

static int create_filter(struct device *device)
{
    const int err = mlx5_create_filter(device);

    return err ? err : set_filter(device->port);
}

static int fill_rxqs(struct device *device)
{
    card_of(device)->holds_buffers = true;
    return mlx5_fill_rxqs(device);
}

typedef int step_fn(struct device *device);

/* clang-format off */
static step_fn *const opening_steps[] = {
    mlx5_start_command_thread,
    mlx5_examine_card,
    reckon_pinned,
    mlx5_begin_opening,
    mlx5_finish_opening,
    NULL,
};

static step_fn *const context_steps[] = {
    reckon_pinned,
    mlx5_read_caps,
    mlx5_create_domains,
    mlx5_create_events,
    NULL,
};

static step_fn *const ethernet_steps[] = {
    mlx5_plan_rx,
    reckon_pinned,
    mlx5_map_all,
    alloc_queues,
    mlx5_sample_clock,
    mlx5_set_up_port,
    mlx5_create_counters,
    mlx5_create_txqs,
    mlx5_create_rxqs,
    mlx5_create_gate,
    mlx5_create_rss,
    create_filter,
    fill_rxqs,
    NULL,
};
/* clang-format on */

static int take_steps(struct device *device, step_fn *const *steps)
{
    int err = 0;

    while (!err && *steps)
        err = (*steps++)(device);
    return err;
}

struct card *mlx5_new_card(struct port *port, struct receiver *rx)
{
    struct card *card = alloc_lines(sizeof(*card));

    if (!card)
        return NULL;
    struct device *device = &card->device;

    device->rx = rx;
    device->steering = &card->steering;
    device->counters = &card->counters;
    device->module = &card->module;
    device->port = port;
    device->settings = *(struct settings *)port->settings;
    device->function = VFIO_NO_FUNCTION;
    memcpy(device->address, port->device, sizeof(device->address));
    card->asked = (struct port_change){KEEP, KEEP, KEEP, KEEP, KEEP, KEEP};
    return card;
}

void mlx5_free_card(struct card *card)
{
    spw_ring_destroy(card->events);
    mlx5_free_device(&card->device);
}

static int open_context(struct port *port)
{
    struct receiver *rx = calloc(1, sizeof(*rx));
    struct card *card = rx ? mlx5_new_card(port, rx) : NULL;

    if (!card) {
        free(rx);
        return fail_no_memory();
    }
    port->state_of_driver = &card->device;
    const int err = take_steps(&card->device, opening_steps);

    return err ? err : take_steps(&card->device, context_steps);
}

static int open_port(struct port *port)
{
    int err = open_context(port);

    return err ? err : take_steps(device_of(port), ethernet_steps);
}

static bool is_of_phy(const struct port_change *change)
{
    return change->speed_mbps != KEEP || change->autoneg != KEEP || change->fec != KEEP ||
           change->pause != KEEP;
}

int mlx5_restore(struct device *device)
{
    struct port *port = device->port;
    const struct port_change *asked = &card_of(device)->asked;
    int err = take_steps(device, context_steps);

    if (err || !port_has_queues(port))
        return err;
    err = take_steps(device, ethernet_steps);
    if (!err)
        err = flows_restore(port);
    if (!err && is_of_phy(asked))
        err = mlx5_change_phy(port, asked);
    if (!err && asked->link != KEEP)
        err = mlx5_set_link(port, asked->link);
    if (!err && port->state == PORT_STARTED)
        err = set_gate(device, true);
    /* A step that may do without its command goes on past the card's death. */
    return err || !device->dead ? err : fail(EIO, "%s died again", device->address);
}

static void destroy_app_handles(struct device *device)
{
    mlx5_destroy_channels(device);
    mlx5_destroy_app_objects(device);
    mlx5_destroy_copyqs(device);
    mlx5_forget_keys(device);
}

static bool close_port(struct port *port)
{
    struct device *device = device_of(port);

    if (!device)
        return true;
    struct card *card = card_of(device);

    port->tend_fd = -1;
    for (struct card *one = card; one; one = one->earlier)
        destroy_app_handles(&one->device);
    mlx5_free_unused_cards(card);
    mlx5_restore_pause(device);
    const int err = mlx5_close_context(device);

    if (device->dead)
        KEEPING_ERROR(mlx5_settle(card));
    if (err && (!device->settings.recovery_s || device->reset.stage != RESET_CLOSED))
        port_fail(port);
    const bool is_quiet = !device->dead || mlx5_is_quiet(device);

    if (!is_quiet)
        regions_abandon(); /* before any pool can go */
    mlx5_empty_stranded_rings(card);
    if (device->rx->plan.stride_pool)
        pool_orphan(device->rx->plan.stride_pool);
    mlx5_pinned[port->id] = 0;
    free(device->rx);
    if (card->successor)
        mlx5_free_card(card->successor);
    mlx5_free_card(card);
    return is_quiet;
}

/* A recovery brings the card to what was asked, so these calls need no card meanwhile. */
static int unless_recovering(const struct port *port, int err)
{
    return port_is_recovering(port) ? 0 : err;
}

static int start(struct port *port)
{
    return unless_recovering(port, set_gate(device_of(port), true));
}

static int set_link(struct port *port, bool up)
{
    card_of(device_of(port))->asked.link = up;
    return unless_recovering(port, mlx5_set_link(port, up));
}

static int poll_link(struct port *port)
{
    return unless_recovering(port, mlx5_poll_link(port));
}

static int change_phy(struct port *port, const struct port_change *change)
{
    struct port_change *asked = &card_of(device_of(port))->asked;
    const int err = mlx5_change_phy(port, change);

    if (err)
        return err;
    if (change->speed_mbps != KEEP)
        asked->speed_mbps = change->speed_mbps;
    if (change->autoneg != KEEP || change->speed_mbps == SPEED_AUTO)
        asked->autoneg = change->autoneg;
    if (change->fec != KEEP)
        asked->fec = change->fec;
    if (change->pause != KEEP)
        asked->pause = change->pause;
    return 0;
}

/* Each step is tried whatever became of the others, as each saves something. */
static void stop_traffic(struct device *device)
{
    struct port *port = device->port;

    if (set_gate(device, false))
        port_fail(port);
    mlx5_take_last_events(device);
    if (mlx5_stop_txqs(device))
        port_fail(port);
}

static void stop(struct port *port)
{
    struct device *device = device_of(port);
    struct card *card = card_of(device);

    if (!card->halted)
        stop_traffic(device);
    if (card->holds_buffers && mlx5_stop_rxqs(device))
        port_fail(port);
    else
        card->holds_buffers = false;
    if (mlx5_set_link(port, false))
        port_fail(port);
    if (device->dead)
        mlx5_settle(card);
}

static void watch(struct device *device)
{
    struct card *card = card_of(device);

    if (!device->dead && mlx5_check_health(device))
        mlx5_declare_dead(device);
    if (!card->was_asked_back && vfio_has_signalled(device->function.request_fd)) {
        card->was_asked_back = true;
        port_request_detach(device->port);
    }
    mlx5_free_unused_cards(card);
}

static void tend_context(struct port *port)
{
    struct device *device = device_of(port);

    watch(device);
    if (!device->dead)
        mlx5_handle_events(device);
    if (!device->dead)
        mlx5_mend_queues(device);
    if (device->dead && !card_of(device)->halted)
        mlx5_halt(device);
    mlx5_tend_channels(device);
    mlx5_tend_copyqs(device);
    mlx5_revive(port);
}

/* Raw objects and copy queues outlive the stop. The EQ's interrupt tells of their events. */
static void tend_stopped(struct port *port)
{
    struct device *device = device_of(port);
    int fds[PORT_WAKE_FDS] = {-1, -1};

    if (!device->dead)
        mlx5_process_events(device);
    watch(device);
    mlx5_take_last_events(device);
    mlx5_tend_channels(device);
    mlx5_tend_copyqs(device);
    if (device->dead)
        mlx5_settle(card_of(device));
    else
        mlx5_arm_events(port, fds);
    port->tend_fd = fds[0];
}

static void tend(struct port *port)
{
    tend_context(port);
    struct device *device = device_of(port);
    struct card *card = card_of(device);

    /* A link that came up before the card's events were listened to has raised none. */
    card->awaits_link &= !port->link_up && card->asked.link == true && !device->dead;
    if (card->awaits_link && mlx5_poll_link(port))
        log_info("the link is asked for again, as %s", spw_error());
    if (device->dead || now_ns() - card->sampled_at_ns < NS_PER_SECOND)
        return;
    card->sampled_at_ns = now_ns();
    if (mlx5_sample_clock(device))
        port_fail(port);
}

/* What a port is while it is open for DevX alone. */
static const struct driver context_driver = {
    .name = "mlx5 DevX-only",
    .pci = &mlx5_pci,
    .holds_sent_packets = true,
    .has_cable = true,
    .has_history = true,
    .open = open_context,
    .close = close_port,
    .service = mlx5_service,
    .arm = mlx5_arm_events,
    .tend = tend_context,
    .tend_stopped = tend_stopped,
};

int spw_mlx5_open(unsigned id)
{
    SETUP_LOCK_OR_RETURN();
    struct port *port = port_get(id);

    if (!port)
        return -ENODEV;
    int err = mlx5_check_port(port);
    return err ? err : port_open_without_queues(port, &context_driver);
}

static bool has_app_objects(const struct port *port)
{
    struct device *device = device_of(port);

    return mlx5_has_app_handles(device) || card_of(device)->earlier;
}

const struct driver mlx5_driver = {
    .name = "mlx5",
    .pci = &mlx5_pci,
    .can_chain = true,
    .features = SPW_FEATURE_RULES | SPW_FEATURE_RSS | SPW_FEATURE_TYPES | SPW_FEATURE_RX_CHECKSUM |
                SPW_FEATURE_VLAN_STRIP,
    .can_offload = mlx5_can_offload,
    .can_timestamp = true,
    .holds_sent_packets = true,
    .has_cable = true,
    .has_history = true,
    .ignores_unknown_keys = true,
    .probe = probe,
    .read_caps = mlx5_read_port_caps,
    .without_queues = &context_driver,
    .has_app_objects = has_app_objects,
    .open = open_port,
    .close = close_port,
    .start = start,
    .stop = stop,
    .set_link = set_link,
    .poll_link = poll_link,
    .set_filter = set_filter,
    .set_rss = mlx5_set_rss,
    .flows = &mlx5_flows,
    .rings = &mlx5_rings,
    .read_phy = mlx5_read_phy,
    .change_phy = change_phy,
    .rx_fill = mlx5_rx_fill,
    .tx_fill = mlx5_tx_fill,
    .map = mlx5_map,
    .unmap = mlx5_unmap,
    .add_drops = mlx5_add_drops,
    .unseen_drops = 1 << SPW_DROP_RX_NO_BUFFER | 1 << SPW_DROP_RX_OVERSIZE |
                    1 << SPW_DROP_RX_FILTERED | 1 << SPW_DROP_RX_BAD_FRAME |
                    1 << SPW_DROP_RX_OVERFLOW | 1 << SPW_DROP_RX_ERROR |
                    1 << SPW_DROP_RX_MAC_CONTROL | 1 << SPW_DROP_RX_RULE | 1 << SPW_DROP_TX_RULE |
                    1 << SPW_DROP_TX_LINK_DOWN,
    .read_counters = mlx5_read_counters,
    .log_queues = mlx5_log_queues,
    .service = mlx5_service,
    .arm = mlx5_arm_events,
    .tend = tend,
    .tend_stopped = tend_stopped,
};
