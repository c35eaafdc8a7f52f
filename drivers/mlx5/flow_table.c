/* SPDX-License-Identifier: BSD-3-Clause */
#include "flow_table.h"

enum { MATCH_OUTER_HEADERS = 1, ACTION_FORWARD = 4, HIGHEST_LEVEL = 48 };

static int set_root(struct device *device, uint32_t table)
{
    PRM_COMMAND(in, PRM_SIZE(set_flow_table_root_in), SET_FLOW_TABLE_ROOT);

    prm_set(in, set_flow_table_root_in, table_id, table);
    return mlx5_command(device, in, sizeof(in), NULL, 0);
}

/* Table type 0, which all these commands leave as it is, is NIC_RX. */
int mlx5_create_table(struct device *device, enum table_role role, uint32_t entries,
                      struct flow_group *next)
{
    PRM_COMMAND(in, PRM_SIZE(create_flow_table_in), CREATE_FLOW_TABLE);
    uint8_t *context = prm_at(in, create_flow_table_in, flow_table_context);
    uint32_t levels = min_u32(table_cap(device, max_ft_level), HIGHEST_LEVEL);

    if (!table_cap(device, ft_support) || levels <= RSS_TABLE ||
        log2_up(entries) > table_cap(device, log_max_ft_size))
        return fail(ENOTSUP, "%s has too few or too small flow tables; update its firmware",
                    device->address);
    prm_set(context, flow_table_context, level,
            role == GATE_TABLE ? 0 : levels - 1 - (RSS_TABLE - role));
    prm_set(context, flow_table_context, log_size, log2_up(entries));
    *next = (struct flow_group){0};
    int err = mlx5_create(device, in, sizeof(in), &next->table, NULL);

    /* Level 0 is the root on older firmware; newer firmware must also be told. */
    if (!err && role == GATE_TABLE && table_cap(device, modify_root))
        err = set_root(device, next->table);
    return err;
}

static void copy_match(uint8_t *to, const struct match *match)
{
    if (match)
        memcpy(prm_at(to, fte_match_param, outer_headers), match, sizeof(*match));
}

int mlx5_create_group(struct device *device, struct flow_group *next, uint32_t entries,
                      const struct match *mask, struct flow_group *group)
{
    PRM_COMMAND(in, PRM_SIZE(create_flow_group_in), CREATE_FLOW_GROUP);

    *group = *next;
    next->first += entries;
    prm_set(in, create_flow_group_in, table_id, group->table);
    prm_set(in, create_flow_group_in, start_flow_index, group->first);
    prm_set(in, create_flow_group_in, end_flow_index, next->first - 1);
    prm_set(in, create_flow_group_in, match_criteria_enable, mask ? MATCH_OUTER_HEADERS : 0);
    copy_match(prm_at(in, create_flow_group_in, match_criteria), mask);
    return mlx5_create(device, in, sizeof(in), &group->id, NULL);
}

int mlx5_create_rule(struct device *device, const struct flow_group *group, uint32_t index,
                     const struct match *value, struct destination to, struct object **rule)
{
    PRM_COMMAND(in, PRM_SIZE(set_fte_in) + PRM_SIZE(dest_format_struct), SET_FLOW_TABLE_ENTRY);
    uint8_t *context = prm_at(in, set_fte_in, flow_context);
    uint8_t *destination = prm_at(context, flow_context, destination);

    prm_set(in, set_fte_in, table_id, group->table);
    prm_set(in, set_fte_in, flow_index, group->first + index);
    prm_set(context, flow_context, group_id, group->id);
    prm_set(context, flow_context, action, ACTION_FORWARD);
    prm_set(context, flow_context, destination_list_size, 1);
    copy_match(prm_at(context, flow_context, match_value), value);
    prm_set(destination, dest_format_struct, destination_type, to.type);
    prm_set(destination, dest_format_struct, destination_id, to.id);
    return mlx5_create(device, in, sizeof(in), NULL, rule);
}
