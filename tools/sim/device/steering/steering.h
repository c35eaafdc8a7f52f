/* SPDX-License-Identifier: BSD-3-Clause */
/* Flow tables and all that is in them. */
#pragma once

#include "device/port/port.h"
#include "device/steering/match.h"

enum {
    ACTION_ALLOW = 0x1,
    ACTION_DROP = 0x2,
    ACTION_FORWARD = 0x4,
    ACTION_COUNT = 0x8,
    ACTION_REFORMAT = 0x10,
    ACTION_DECAP = 0x20,
    ACTION_MODIFY = 0x40,
    ACTION_POP_VLAN = 0x80,
    ACTION_PUSH_VLAN = 0x100,
    ACTIONS_THAT_CHANGE = 0x1f0,
};
enum { MAX_MODIFY_STEPS = 16 };

struct flow_table {
    struct object object;
    enum table_type type;
    uint32_t level, size, entry_count;
    bool may_decap, may_reformat;
    struct flow_table *miss;
    struct flow_group *groups; /* by rising index */
};

struct flow_group {
    struct object object;
    struct flow_group *next;
    struct flow_table *table;
    uint32_t first, last;
    struct match_mask mask;
    /* Both have a place for each index. A bucket's entries are by rising index. */
    struct flow_entry **entries, **buckets;
};

struct flow_counter {
    struct traffic traffic;
};

struct header_change {
    struct object object;
    enum table_type type;
    unsigned count;
    struct change_step {
        uint32_t field, data;
        bool adds;
    } steps[MAX_MODIFY_STEPS];
};

struct tunnel {
    struct object object;
    uint32_t size;
    uint8_t bytes[MAX_TUNNEL_BYTES];
};

struct flow_actions {
    uint32_t bits, tag, vlan;
    unsigned tir_count;
    struct tir *tirs[1 << LOG_MAX_DESTINATIONS];
    struct flow_table *table;
    struct flow_counter *counter;
    struct header_change *change;
    struct tunnel *tunnel;
};

struct flow_entry {
    struct object object;
    struct flow_entry *next; /* in its bucket */
    struct flow_group *group;
    uint32_t index;
    struct flow_actions actions;
    union match value;
};

/* steering.c. Those that return a pointer refuse the command when that is NULL. */
uint32_t offered_actions(const struct card *card, enum table_type type);
struct flow_table *named_table(struct command *command);
struct flow_group *need_group(struct command *command, uint32_t id);
struct flow_table *use_deeper_table(struct command *command, struct object *user,
                                    const struct flow_table *from, uint32_t id);
void note_root_change(struct device *device);

/* counters.c */
void alloc_counters(struct command *command);
void query_counters(struct command *command);
struct flow_counter *use_counter(struct command *command, struct object *user, uint32_t id);

/* entries.c */
void set_entry(struct command *command);
void delete_entry(struct command *command);
struct flow_entry **bucket_of(const struct flow_group *group, const union match *key);

/* changes.c. `frame` is what `headers` describes, with room to grow; both are brought up to date.
 */
void alloc_header_change(struct command *command);
void alloc_tunnel(struct command *command);
void change_frame(const struct flow_actions *actions, unsigned flex, struct headers *headers,
                  uint8_t *frame);

extern const struct command_type steering_commands[];

void steering_describe(const struct card *card, uint8_t *page);

/* route.c */
void route_begin(struct route *route, const uint8_t *frame, uint32_t length);
/* Adds to the route. Returns why the frame itself, as against its copies, gets nowhere. */
enum drop route_through(const struct device *device, enum table_type type, struct route *route);
/* Moves the flow counters. */
void route_commit(const struct route *route);
