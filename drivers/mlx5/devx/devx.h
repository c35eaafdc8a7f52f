/* SPDX-License-Identifier: BSD-3-Clause */
/* The app's own objects and event channels. Under the control lock. */
#ifndef MLX5_DEVX_H
#define MLX5_DEVX_H

#include <spinwire/mlx5.h>

#include "../device.h"

enum kind {
    KIND_OTHER,
    KIND_CQ,
    KIND_EQ,
    KIND_FLOW_COUNTER,
    KIND_FLOW_ENTRY,
    KIND_FLOW_GROUP,
    KIND_FLOW_TABLE,
    KIND_MKEY,
    KIND_MODIFY_HEADER,
    KIND_PD,
    KIND_PSV,
    KIND_Q_COUNTER,
    KIND_QP,
    KIND_REFORMAT,
    KIND_RMP,
    KIND_RQ,
    KIND_RQT,
    KIND_SQ,
    KIND_TD,
    KIND_TIR,
    KIND_TIS,
    KIND_UAR,
    KIND_UMEM,
    KIND_VECTOR,
};

/* A flow table's id is unique only within its type, and a group's within its table. */
struct name {
    enum kind kind;
    uint32_t scope;
    uint32_t id;
};

static inline bool same_name(struct name a, struct name b)
{
    return a.kind == b.kind && a.scope == b.scope && a.id == b.id;
}

struct spw_mlx5_object {
    struct spw_mlx5_object *older;
    struct device *device;
    struct object *made;
    struct name name;
    bool is_root_table;
    void *address;
    int fd;
    unsigned users;
    size_t used_count;
    struct spw_mlx5_object **used;
    size_t output_size;
    uint8_t output[];
};

/* kinds.c: what raw commands mean. `in` is padded with zeros to at least COMMAND_PADDING bytes. */

enum { COMMAND_PADDING = 0x400, MAX_COMMAND_SIZE = 1 << 24 };

const char *mlx5_kind_name(enum kind kind);

/* Whether the command creates or destroys an object of a kind that we know. */
bool mlx5_changes_objects(const uint8_t *in);

/* What a create command has made. */
struct name mlx5_name_created(const uint8_t *in, const uint8_t *out);
bool mlx5_is_root_table(const uint8_t *in);
bool mlx5_takes_receive_root(const uint8_t *in);

/* The call to use instead, if libmlx5 makes this command's object only by a call of its own. */
const char *mlx5_own_maker(const uint8_t *in);

/*
 * Calls found() for each object that a create or modify command names. Returns, as bits, the kinds
 * of which a modify command replaces all that the object used before.
 */
uint32_t mlx5_list_references(const uint8_t *in, size_t size,
                              void (*found)(struct name name, void *arg), void *arg);

/* commands.c */

/* The device of an open ConnectX port. */
int mlx5_find_device(unsigned port, struct device **device);

/* Checks a raw command's sizes, and gives a padded copy for the caller to free. */
int mlx5_copy_command(const void *in, size_t in_size, size_t out_size, uint8_t **copy);

/* Refuses a command that needs another call, or would take the port's traffic or events. */
int mlx5_check_raw(const struct device *device, const uint8_t *in);

/* Sends such a copy, unless it would create or destroy an object behind our back. */
int mlx5_send_raw(struct device *device, const uint8_t *in, size_t in_size, void *out,
                  size_t out_size);

/* channel.c */
void mlx5_end_subscriptions(const struct spw_mlx5_object *object);

#endif
