/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame's walk through the flow tables. */
#include "device/steering/steering.h"

void route_begin(struct route *route, const uint8_t *frame, uint32_t length)
{
    route->packet_count = route->hit_count = route->version_count = 0;
    headers_parse(&route->frame, frame, length);
}

static const struct flow_entry *look_up(const struct flow_table *table, struct match_key *key)
{
    for (const struct flow_group *group = table->groups; group; group = group->next) {
        if (!group->mask.used_count && group->entries[0])
            return group->entries[0];
        if (!group->object.users)
            continue;
        const union match *bits = match_extract(key, &group->mask);

        for (const struct flow_entry *entry = *bucket_of(group, bits); entry; entry = entry->next)
            if (matches(bits, &group->mask, &entry->value))
                return entry;
    }
    return NULL;
}

/* Each change gets a buffer of its own, as copies of the frame before it may be on their way. */
static void act(struct route *route, const struct flow_actions *actions, uint32_t tag,
                unsigned flex)
{
    if (actions->counter) {
        route->hits[route->hit_count].counter = actions->counter;
        route->hits[route->hit_count++].length = route->frame.length;
    }
    if (actions->bits & ACTIONS_THAT_CHANGE) {
        uint8_t *version = route->versions[route->version_count++];

        route->frame.frame = memcpy(version, route->frame.frame, route->frame.length);
        change_frame(actions, flex, &route->frame, version);
    }
    for (unsigned i = 0; i < actions->tir_count && route->frame.length <= MAX_MTU; i++)
        route->packets[route->packet_count++] =
            (struct packet){.headers = route->frame, .flow_tag = tag, .tir = actions->tirs[i]};
}

enum drop route_through(const struct device *device, enum table_type type, struct route *route)
{
    const bool sending = type == TABLE_TX;
    struct match_key key;
    uint32_t tag = 0;

    key.flex = card_flex(device->card);
    key.only_l2 = sending && device->card->needs_inline_l2;
    match_begin(&key, &route->frame);
    for (const struct flow_table *table = device->roots[type]; table;) {
        const struct flow_entry *entry = look_up(table, &key);

        if (!entry) {
            table = table->miss;
            continue;
        }
        const struct flow_actions *actions = &entry->actions;

        tag = actions->tag ? actions->tag : tag;
        act(route, actions, tag, key.flex);
        if (actions->bits & ACTION_DROP)
            return sending ? DROP_TX_BY_RULE : DROP_BY_RULE;
        if (route->frame.length > MAX_MTU)
            return sending ? DROP_TX_TOO_LONG : DROP_WQE_TOO_SMALL;
        if (actions->tir_count && !actions->table)
            return DROP_NONE;
        if (actions->bits & ACTIONS_THAT_CHANGE)
            match_begin(&key, &route->frame);
        table = actions->table;
    }
    return sending ? DROP_NONE : DROP_NO_RULE;
}

void route_commit(const struct route *route)
{
    for (unsigned i = 0; i < route->hit_count; i++)
        count_traffic(&route->hits[i].counter->traffic, route->hits[i].length);
}
