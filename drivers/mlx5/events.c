/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Our own EQ, for link and error events; libmlx5's discards them. The owning worker polls it, and
 * passes what it finds to the control thread, which may send commands and log.
 */
#include "device.h"

enum { LOG_EQ_SIZE = 9, EQ_SIZE = 1 << LOG_EQ_SIZE, EVENTS_PER_POLL = 64 };

enum {
    EVENT_CQ_ERROR = 0x04,
    EVENT_QUEUE_FATAL = 0x05,
    EVENT_PORT_CHANGE = 0x09,
    EVENT_QUEUE_BAD_REQUEST = 0x10,
    EVENT_QUEUE_BAD_ACCESS = 0x11,
    EVENT_MODULE = 0x16,
    EVENT_TEMPERATURE = 0x17,
};
enum { PORT_CHANGE_DOWN = 1, CQ_OVERRUN = 1, MODULE_ERROR = 3 };

static int alloc_vector(struct device *device, struct call *call)
{
    return mlx5_take_handle(call, mlx5dv_devx_alloc_msi_vector(device->context));
}

static int free_vector(struct device *device, struct call *call)
{
    (void)device;
    return mlx5dv_devx_free_msi_vector(call->handle);
}

/* The ring comes back live but not initialised, so it is marked empty without delay. */
static int create_eq(struct device *device, struct call *call)
{
    struct mlx5dv_devx_eq *eq =
        mlx5dv_devx_create_eq(device->context, call->in, call->in_size, call->out, call->out_size);

    for (size_t i = 0; eq && i < EQ_SIZE; i++)
        ((struct eqe *)eq->vaddr)[i].owner = 1;
    return mlx5_take_handle(call, eq);
}

static int destroy_eq(struct device *device, struct call *call)
{
    (void)device;
    return mlx5dv_devx_destroy_eq(call->handle);
}

/* Never commands or page requests: subscribing would take those away from libmlx5. */
static uint64_t wanted_events(const struct device *device)
{
    return 1U << EVENT_CQ_ERROR | 1U << EVENT_QUEUE_FATAL | 1U << EVENT_PORT_CHANGE |
           1U << EVENT_QUEUE_BAD_REQUEST | 1U << EVENT_QUEUE_BAD_ACCESS |
           general_cap(device, port_module_event) << EVENT_MODULE |
           general_cap(device, temp_warn_event) << EVENT_TEMPERATURE;
}

/* An event that came before the ring was marked empty is lost, so reading starts after any such. */
static int skip_early_events(struct device *device)
{
    PRM_COMMAND(in, PRM_SIZE(query_eq_in), QUERY_EQ);
    uint8_t out[PRM_SIZE(query_eq_out)];

    prm_set(in, query_eq_in, eq_number, device->events.eqn);
    int err = mlx5_command(device, in, sizeof(in), out, sizeof(out));
    if (!err)
        device->events.index =
            prm_get(prm_at(out, query_eq_out, eq_context_entry), eqc, producer_counter);
    return err;
}

int mlx5_create_eq(struct device *device)
{
    const struct spw_ring_config queued = {.size = sizeof(queued),
                                           .capacity = EQ_SIZE,
                                           .element_size = sizeof(struct eqe),
                                           .single_producer = true};
    PRM_COMMAND(in, PRM_SIZE(create_eq_in), CREATE_EQ);
    uint8_t out[PRM_SIZE(create_eq_out)], *context = prm_at(in, create_eq_in, eq_context_entry);
    struct call vector = {.fn = alloc_vector, .name = "taking an MSI-X vector"};
    struct call create = {
        .fn = create_eq, .in = in, .in_size = sizeof(in), .out = out, .out_size = sizeof(out)};
    struct object *object;

    int err = spw_ring_create(&device->events.queued, &queued);
    if (!err)
        err = mlx5_keep(device, &vector, free_vector, &object);
    if (err)
        return err;
    prm_set(context, eqc, log_eq_size, LOG_EQ_SIZE);
    prm_set(context, eqc, uar_page, device->uar_page);
    prm_set(context, eqc, intr, (uint32_t)((struct mlx5dv_devx_msi_vector *)vector.handle)->vector);
    /* Types 0 to 31 are the low half of the mask's first 64-bit word. */
    store_be32(prm_at(in, create_eq_in, event_bitmask) + 4, (uint32_t)wanted_events(device));
    err = mlx5_keep(device, &create, destroy_eq, &object);
    if (err)
        return err;
    device->events.entries = ((struct mlx5dv_devx_eq *)create.handle)->vaddr;
    device->events.eqn = prm_get(out, create_eq_out, eq_number);
    return skip_early_events(device);
}

static void poll_eq(struct device *device)
{
    struct events *events = &device->events;
    uint32_t first = events->index;

    for (; events->index - first < EVENTS_PER_POLL; events->index++) {
        const struct eqe *entry = &events->entries[events->index % EQ_SIZE];

        if ((load_from_card(&entry->owner) ^ events->index >> LOG_EQ_SIZE) & 1)
            break;
        order_loads_from_card();
        if (!spw_ring_push_burst(events->queued, entry, 1))
            break;
    }
    if (events->index == first)
        return;
    order_loads_from_card();
    store_to_card((volatile uint32_t *)(device->uar + UAR_EQ_UPDATE),
                  events->eqn << 24 | (events->index & 0xffffff));
}

void mlx5_service(struct port *port)
{
    poll_eq(device_of(port));
    mlx5_process_events(device_of(port));
}

static int handle(struct device *device, const struct eqe *event)
{
    switch (event->type) {
    case EVENT_PORT_CHANGE:
        /* The link may be back already; it still counts as a flap. */
        if (event->subtype == PORT_CHANGE_DOWN)
            port_set_link_state(device->port, false, 0);
        return mlx5_poll_link(device->port);
    case EVENT_CQ_ERROR:
        return fail(EIO, "%s: CQ %#x %s; open the port again, and report this line",
                    device->address, load_be32(event->data) & 0xffffff,
                    event->data[11] == CQ_OVERRUN ? "overran" : "could not be written");
    case EVENT_MODULE:
        if ((event->data[3] & 0xf) == MODULE_ERROR)
            log_warning("%s: its transceiver reports error %u; check or replace the cable",
                        device->address, event->data[6]);
        return 0;
    case EVENT_TEMPERATURE:
        log_warning("%s is too hot; check the server's fans and airflow", device->address);
        return 0;
    default:
        return fail(EIO,
                    "%s: work queue %#x raised event %#x; open the port again, and report this",
                    device->address, load_be32(event->data + 24) & 0xffffff, event->type);
    }
}

void mlx5_handle_events(struct device *device)
{
    struct eqe event;

    while (spw_ring_pop_burst(device->events.queued, &event, 1))
        if (handle(device, &event))
            port_fail(device->port);
}
