/* SPDX-License-Identifier: BSD-3-Clause */
/* Firmware's receive tables. A group has one mask; within a table, the lower index wins. */
#ifndef MLX5_FLOW_TABLE_H
#define MLX5_FLOW_TABLE_H

#include "device.h"

/* A mask or a value for the outer headers. */
struct match {
    uint8_t bytes[PRM_SIZE(fte_match_set_lyr_2_4)];
};

#define match_set(match, field, value) prm_set((match)->bytes, fte_match_set_lyr_2_4, field, value)

enum destination_type { TO_TABLE = 1, TO_TIR = 2 };

struct destination {
    enum destination_type type;
    uint32_t id;
};

/* A table leads only to higher levels. The free ones between these are for rules of the app's. */
enum table_role { GATE_TABLE, FILTER_TABLE, RSS_TABLE };

/* Makes a table that drops what it does not match, and an empty group at its start. */
int mlx5_create_table(struct device *device, enum table_role role, uint32_t entries,
                      struct flow_group *next);

/* Makes a group of `entries` where *next stands, and moves *next past it. NULL matches all. */
int mlx5_create_group(struct device *device, struct flow_group *next, uint32_t entries,
                      const struct match *mask, struct flow_group *group);

/* `rule` may be NULL, for one that stays until the port closes. */
int mlx5_create_rule(struct device *device, const struct flow_group *group, uint32_t index,
                     const struct match *value, struct destination to, struct object **rule);

#endif
