/* SPDX-License-Identifier: BSD-3-Clause */
#include "device.h"

#include <sys/eventfd.h>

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

/* An event that came before the ring was marked empty is lost, so reading starts after any such. */
static int skip_early_events(struct device *device, struct eq *eq)
{
    PRM_COMMAND(in, PRM_SIZE(query_eq_in), QUERY_EQ);
    uint8_t out[PRM_SIZE(query_eq_out)];

    prm_set(in, query_eq_in, eq_number, eq->number);
    int err = mlx5_command(device, in, sizeof(in), out, sizeof(out));
    if (!err)
        eq->index = prm_get(prm_at(out, query_eq_out, eq_context_entry), eqc, producer_counter);
    return err;
}

int mlx5_create_eq(struct device *device, uint32_t events, struct eq *eq)
{
    PRM_COMMAND(in, PRM_SIZE(create_eq_in), CREATE_EQ);
    uint8_t out[PRM_SIZE(create_eq_out)], *context = prm_at(in, create_eq_in, eq_context_entry);
    struct call take_vector = {.fn = alloc_vector, .name = "taking an MSI-X vector"};
    struct call create = {
        .fn = create_eq, .in = in, .in_size = sizeof(in), .out = out, .out_size = sizeof(out)};
    struct object *object;

    int err = mlx5_keep(device, &take_vector, free_vector, &object);
    if (err == -ENOSPC)
        return fail(ENOSPC,
                    "%s has no MSI-X vector left, and under --idle sleep each receive queue takes "
                    "one; ask for fewer queues",
                    device->address);
    if (err)
        return err;
    const struct mlx5dv_devx_msi_vector *vector = take_vector.handle;
    prm_set(context, eqc, log_eq_size, LOG_EQ_SIZE);
    prm_set(context, eqc, uar_page, device->uar_page);
    prm_set(context, eqc, intr, (uint32_t)vector->vector);
    /* Types 0 to 31 are the low half of the mask's first 64-bit word. */
    store_be32(prm_at(in, create_eq_in, event_bitmask) + 4, events);
    err = mlx5_keep(device, &create, destroy_eq, &object);
    if (err)
        return err;
    *eq = (struct eq){.entries = ((struct mlx5dv_devx_eq *)create.handle)->vaddr,
                      .number = prm_get(out, create_eq_out, eq_number),
                      .fd = vector->fd,
                      .uar = device->uar};
    return skip_early_events(device, eq);
}

int mlx5_arm_eq(const struct eq *eq)
{
    eventfd_t earlier_interrupts;

    eventfd_read(eq->fd, &earlier_interrupts);
    eq_release(eq, UAR_EQ_ARM);
    return eq->fd;
}
