/* SPDX-License-Identifier: BSD-3-Clause */
/* NIC_RX flow tables, groups and entries, and a packet's walk through them. */
#include "device/match.h"
#include "device/model.h"

enum { TABLE_NIC_RX = 0 };
enum { MISS_DEFAULT, MISS_TO_TABLE };
enum { ACTION_ALLOW = 1, ACTION_DROP = 2, ACTION_FORWARD = 4 };
enum { DESTINATION_TABLE = 1, DESTINATION_TIR = 2 };

struct flow_table {
    struct object object;
    uint32_t level, size;
    struct flow_table *miss;
    struct flow_entry *entries; /* by rising index */
};

struct flow_group {
    struct object object;
    struct flow_table *table;
    uint32_t first, last;
    struct match_mask mask;
};

struct flow_entry {
    struct object object;
    struct flow_entry *next;
    struct flow_group *group;
    uint32_t index, action, tag;
    struct flow_table *to_table;
    struct tir *to_tir;
    union match value;
};

void steering_describe(uint8_t *properties)
{
    SET(flow_table_prop_layout, properties, ft_support, 1);
    SET(flow_table_prop_layout, properties, modify_root, 1);
    SET(flow_table_prop_layout, properties, identified_miss_table_mode, 1);
    SET(flow_table_prop_layout, properties, log_max_ft_size, LOG_MAX_TABLE_SIZE);
    SET(flow_table_prop_layout, properties, max_ft_level, MAX_TABLE_LEVEL);
    SET(flow_table_prop_layout, properties, log_max_ft_num, objects_log_limit(KIND_TABLE));
    SET(flow_table_prop_layout, properties, log_max_flow, objects_log_limit(KIND_FTE));
    match_describe(AT(flow_table_prop_layout, properties, ft_field_support));
    match_describe(AT(flow_table_prop_layout, properties, ft_field_bitmask_support));
}

static const struct flow_entry *look_up(const struct flow_table *table, const union match *key)
{
    const struct flow_entry *entry = table->entries;

    while (entry && !matches(key, &entry->group->mask, &entry->value))
        entry = entry->next;
    return entry;
}

enum drop steer(const struct device *device, struct packet *packet)
{
    union match key;

    match_extract(&key, &packet->headers);
    for (const struct flow_table *table = device->root; table;) {
        const struct flow_entry *entry = look_up(table, &key);

        if (!entry) {
            table = table->miss;
            continue;
        }
        if (entry->action == ACTION_DROP)
            return DROP_BY_RULE;
        if (entry->tag)
            packet->flow_tag = entry->tag;
        packet->tir = entry->to_tir;
        if (packet->tir)
            return DROP_NONE;
        table = entry->to_table;
    }
    return DROP_NO_RULE;
}

bool device_admits_traffic(const struct device *device)
{
    return device->admits_traffic;
}

/* A root above level 0 is one that a driver moved there while taking its tables down. */
static void note_root_change(struct device *device)
{
    bool admits = device->root && !device->root->level && device->root->entries;

    if (admits && !device->admits_traffic)
        port_record_start(device);
    device->admits_traffic = admits;
}

/* Every steering command has the table's type, and all but one its number, in the same place. */
static bool check_table_type(struct command *command)
{
    uint32_t type = GET(set_fte_in, command->in, table_type);

    return REQUIRE(command, type == TABLE_NIC_RX, "ft_support is clear for table type %u", type);
}

static struct flow_table *named_table(struct command *command)
{
    if (!check_table_type(command))
        return NULL;
    return object_need(command, KIND_TABLE, GET(set_fte_in, command->in, table_id));
}

static struct flow_table *use_deeper_table(struct command *command, struct object *user,
                                           uint32_t level, uint32_t id)
{
    struct flow_table *table = object_use(command, user, KIND_TABLE, id);

    if (table)
        REQUIRE(command, table->level > level, "a jump from level %u to level %u, not a higher one",
                level, table->level);
    return table;
}

static void create_table(struct command *command)
{
    const uint8_t *context = AT(create_flow_table_in, command->in, flow_table_context);
    uint32_t log_size = GET(flow_table_context, context, log_size);
    uint32_t miss = GET(flow_table_context, context, table_miss_action);
    struct flow_table *table = object_create(command, sizeof(*table));

    if (!table || !check_table_type(command) ||
        !require_at_most(command, "log_size", log_size, LOG_MAX_TABLE_SIZE))
        return;
    table->size = 1u << log_size;
    table->level = GET(flow_table_context, context, level);
    require_at_most(command, "level", table->level, MAX_TABLE_LEVEL);
    require_at_most(command, "table_miss_action", miss, MISS_TO_TABLE);
    REQUIRE_CLEAR(command, flow_table_context, context, reformat_en);
    REQUIRE_CLEAR(command, flow_table_context, context, decap_en);
    if (miss == MISS_TO_TABLE)
        table->miss = use_deeper_table(command, &table->object, table->level,
                                       GET(flow_table_context, context, table_miss_id));
}

static void destroy_table(struct command *command)
{
    struct device *device = command->device;
    struct flow_table *table = named_table(command);
    bool root = table == device->root;

    if (!table)
        return;
    if (root && !table->object.users && device->objects[KIND_TABLE].count > 1)
        refuse(command, STATUS_BUSY, "other tables remain: destroy them first, or move the root");
    else if (object_destroy(command, &table->object) && root)
        device->root = NULL;
}

static void set_root(struct command *command)
{
    struct flow_table *table = named_table(command);

    if (!table)
        return;
    command->device->root = table;
    note_root_change(command->device);
}

static void create_group(struct command *command)
{
    const uint8_t *in = command->in;
    struct flow_group *group = object_create(command, sizeof(*group));

    if (!group || !check_table_type(command))
        return;
    group->table =
        object_use(command, &group->object, KIND_TABLE, GET(create_flow_group_in, in, table_id));
    group->first = GET(create_flow_group_in, in, start_flow_index);
    group->last = GET(create_flow_group_in, in, end_flow_index);
    if (!group->table)
        return;
    REQUIRE(command, group->first <= group->last && group->last < group->table->size,
            "indices %u to %u lie outside the table", group->first, group->last);
    FOR_EACH(struct flow_group, other, command->device, KIND_GROUP)
    {
        if (other != group && other->table == group->table)
            REQUIRE(command, other->last < group->first || other->first > group->last,
                    "the group overlaps group %#x", other->object.id);
    }
    match_load_mask(command, &group->mask, AT(create_flow_group_in, in, match_criteria),
                    GET(create_flow_group_in, in, match_criteria_enable));
}

static struct flow_group *need_group(struct command *command, uint32_t id)
{
    struct flow_table *table = named_table(command);
    struct flow_group *group = table ? object_need(command, KIND_GROUP, id) : NULL;

    if (group && REQUIRE(command, group->table == table, "group %#x is in another table", id))
        return group;
    return NULL;
}

static void destroy_group(struct command *command)
{
    struct flow_group *group =
        need_group(command, GET(destroy_flow_group_in, command->in, group_id));

    if (group)
        object_destroy(command, &group->object);
}

static void set_destination(struct command *command, struct flow_entry *entry,
                            const uint8_t *destination)
{
    uint32_t type = GET(dest_format_struct, destination, destination_type);
    uint32_t id = GET(dest_format_struct, destination, destination_id);

    if (type == DESTINATION_TABLE)
        entry->to_table = use_deeper_table(command, &entry->object, entry->group->table->level, id);
    else if (REQUIRE(command, type == DESTINATION_TIR, "destination type %u is not for NIC_RX",
                     type))
        entry->to_tir = object_use(command, &entry->object, KIND_TIR, id);
}

static void set_actions(struct command *command, struct flow_entry *entry, const uint8_t *context)
{
    const uint8_t *list = AT(flow_context, context, destination);
    uint32_t destinations = GET(flow_context, context, destination_list_size);
    uint32_t action = GET(flow_context, context, action);

    entry->action = action;
    entry->tag = GET(flow_context, context, flow_tag);
    REQUIRE(command, action < 2 * ACTION_FORWARD, "the card does not offer action %#x", action);
    REQUIRE(command, is_power_of_two(action), "action %#x is not one of allow, drop and forward",
            action);
    REQUIRE(command, (action == ACTION_FORWARD) == (destinations > 0),
            "forwarding needs a destination, and nothing else takes one");
    REQUIRE_CLEAR(command, flow_context, context, flow_counter_list_size);
    if (require_list(command, list, destinations, BYTES(dest_format_struct)) &&
        require_at_most(command, "destination_list_size", destinations, 1) && destinations)
        set_destination(command, entry, list);
}

/* Where the entry with this index is, or belongs. */
static struct flow_entry **find_link(struct flow_table *table, uint32_t index)
{
    struct flow_entry **link = &table->entries;

    while (*link && (*link)->index < index)
        link = &(*link)->next;
    return link;
}

static void create_entry(struct command *command)
{
    const uint8_t *context = AT(set_fte_in, command->in, flow_context);
    uint32_t index = GET(set_fte_in, command->in, flow_index);
    struct flow_group *group = need_group(command, GET(flow_context, context, group_id));
    struct flow_entry *entry = group ? object_create(command, sizeof(*entry)) : NULL;

    if (!entry)
        return;
    struct flow_entry **link = find_link(group->table, index);

    entry->group = group;
    entry->index = index;
    object_use(command, &entry->object, KIND_GROUP, group->object.id);
    REQUIRE(command, index >= group->first && index <= group->last,
            "index %u lies outside its group", index);
    REQUIRE(command, !*link || (*link)->index != index, "index %u is already used", index);
    match_load_value(command, &entry->value, AT(flow_context, context, match_value), &group->mask);
    set_actions(command, entry, context);
    if (command->status)
        return;
    entry->next = *link;
    *link = entry;
    note_root_change(command->device);
}

static void delete_entry(struct command *command)
{
    uint32_t index = GET(delete_fte_in, command->in, flow_index);
    struct flow_table *table = named_table(command);

    if (!table)
        return;
    struct flow_entry **link = find_link(table, index), *entry = *link;

    if (!entry || entry->index != index) {
        refuse(command, STATUS_BAD_RESOURCE, "there is no entry at index %u", index);
        return;
    }
    *link = entry->next;
    object_free(command->device, &entry->object);
    note_root_change(command->device);
}

const struct command_type steering_commands[] = {
    {0x92f, "SET_FLOW_TABLE_ROOT", .run = set_root, KIND_TABLE, BYTES(set_flow_table_root_in),
     .names_vport = true},
    {0x930, "CREATE_FLOW_TABLE", .run = create_table, KIND_TABLE, BYTES(create_flow_table_in),
     .names_vport = true},
    {0x931, "DESTROY_FLOW_TABLE", .run = destroy_table, KIND_TABLE, BYTES(destroy_flow_table_in),
     .names_vport = true},
    {0x933, "CREATE_FLOW_GROUP", .run = create_group, KIND_GROUP, BYTES(create_flow_group_in),
     .names_vport = true},
    {0x934, "DESTROY_FLOW_GROUP", .run = destroy_group, KIND_GROUP, BYTES(destroy_flow_group_in),
     .names_vport = true},
    {0x936, "SET_FLOW_TABLE_ENTRY", .run = create_entry, KIND_FTE, BYTES(set_fte_in),
     .names_vport = true},
    {0x938, "DELETE_FLOW_TABLE_ENTRY", .run = delete_entry, KIND_FTE, BYTES(delete_fte_in),
     .names_vport = true},
    {0},
};
