/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Firmware's flow tables. A group has one mask; within a table, the lower index wins; a table leads
 * only to higher levels. Any `struct object **` may be NULL, for what stays until the port closes.
 */
#ifndef MLX5_STEERING_TABLE_H
#define MLX5_STEERING_TABLE_H

#include "mlx5/fw/device.h"

enum { MATCH_SECTIONS = 5, MATCH_SECTION_SIZE = PRM_SIZE_fte_match_set_lyr_2_4, MAX_LEVELS = 48 };

enum table_type { TABLE_RX = 0, TABLE_TX = 1, TABLE_RX_SNIFFER = 5, TABLE_TX_SNIFFER = 6 };

struct flow_group {
    enum table_type type;
    uint32_t table;
    uint32_t id;
    uint32_t first; /* its lowest index */
};

/* A mask or a value: the sections of fte_match_param that we use. The outer headers come first. */
struct match {
    uint8_t bytes[MATCH_SECTIONS * MATCH_SECTION_SIZE];
};

#define match_set(match, field, value) prm_set((match)->bytes, fte_match_set_lyr_2_4, field, value)

enum destination_type { TO_TABLE = 1, TO_TIR = 2 };

struct destination {
    enum destination_type type;
    uint32_t id;
};

enum {
    ACTION_ALLOW = 0x1,
    ACTION_DROP = 0x2,
    ACTION_FORWARD = 0x4,
    ACTION_COUNT = 0x8,
    ACTION_REFORMAT = 0x10,
    ACTION_DECAP = 0x20,
    ACTION_MODIFY_HEADER = 0x40,
    ACTION_POP_VLAN = 0x80,
    ACTION_PUSH_VLAN = 0x100,
};

/* What an entry does. ACTION_FORWARD follows from its having a destination. */
struct actions {
    uint32_t bits, mark;
    uint32_t counter, modify_header, reformat;
    uint16_t vlan_id, vlan_pcp;
    struct destination to[2];
};

/* Level 0 is the root. By default a frame that no entry matches is dropped, or on TX sent. */
struct table_plan {
    enum table_type type;
    uint32_t level, entries;
    struct destination miss;
    bool for_tunnels; /* its entries may add or remove one, if the card can */
};

/* A table with room for one entry, which matches all. */
struct lone_rule {
    struct flow_group group;
    struct object *table_object, *group_object, *entry;
};

const uint8_t *mlx5_table_caps(const struct device *device, enum table_type type);
#define table_cap(device, type, field) \
    prm_get(mlx5_table_caps(device, type), flow_table_prop_layout, field)
#define supported_fields(device, type) \
    prm_at(mlx5_table_caps(device, type), flow_table_prop_layout, ft_field_support)

/* The RSS tables have this level and the filter the one before. The app's rules have the rest. */
uint32_t mlx5_last_level(const struct device *device, enum table_type type);

/* Makes a table, and points *next at its start. */
int mlx5_create_table(struct device *device, const struct table_plan *plan, struct flow_group *next,
                      struct object **object);

/* Makes a group of `entries` where *next stands, and moves *next past it. NULL matches all. */
int mlx5_create_group(struct device *device, struct flow_group *next, uint32_t entries,
                      const struct match *mask, struct flow_group *group, struct object **object);

int mlx5_create_entry(struct device *device, const struct flow_group *group, uint32_t index,
                      const struct match *value, const struct actions *actions,
                      struct object **object);

/* An entry that only forwards. */
int mlx5_create_rule(struct device *device, const struct flow_group *group, uint32_t index,
                     const struct match *value, struct destination to, struct object **object);

/* Sends the frames of a group's one match-all rule elsewhere, and loses none on the way. */
int mlx5_redirect_rule(struct device *device, const struct flow_group *group,
                       struct destination to);

/* Makes the table and the group, unless they are there already. */
int mlx5_prepare_lone_rule(struct device *device, enum table_type type, uint32_t level,
                           struct lone_rule *rule);
void mlx5_discard_lone_rule(struct device *device, struct lone_rule *rule);

/* For undoing: a failure fails the port, and leaves this thread's message as it was. */
void mlx5_discard(struct device *device, struct object **object);

#endif
