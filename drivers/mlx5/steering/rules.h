/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The app's flow rules in the card:
 *
 *   gate -> chain of tables -> address filter -> RSS        root -> chain of tables -> wire
 *             '-> a queue, a spread, or the sink                      '-> the sink
 *
 * With no rules there is no chain, and they cost nothing. The sink counts what it drops, so that
 * one query gives the total of any number of rules.
 */
#ifndef MLX5_STEERING_RULES_H
#define MLX5_STEERING_RULES_H

#include "port/rules.h"
#include "steering.h"

enum { SMALLEST_BLOCK = 4, LARGEST_BLOCK = 1 << 14 };

/* A frame that matches nothing is looked up in every one. */
enum { MAX_BLOCKS = 1024 };

/* No two rules have the same. Lower ranks come first. */
struct rule_key {
    uint32_t type; /* of its table */
    uint32_t rank;
    /*
     * 0, unless the key was narrowed to a tunnel; then it stands for the masks that this replaced.
     * Another rule may have come to the same mask and value, and must not share the group.
     */
    uint32_t origin;
    struct match mask, value;
};

struct rule {
    struct rule_key key;
    bool copies; /* it also leads to the next table */
    struct actions actions;
    struct effect *effect;
    bool counts_first;         /* its count depends on which rule a frame meets first */
    struct counter_bulk *bulk; /* that its counter is from */
    struct object *modify_header, *reformat;
    struct spread *spread;
    struct block *block;
    uint32_t slot;
    /* A rule that looks inside two tunnels has a twin for the second, which borrows its objects. */
    struct rule *twin, *owner;
};

/* Where a block is in a layout. */
struct place {
    unsigned stage;
    struct flow_group group;
    struct object *object;
    struct object **entries; /* by slot */
};

/* Room for rules of one rank and mask: one group. */
struct block {
    struct block *next;
    uint32_t rank, origin;
    bool copies, loose_counts;
    struct match mask;
    uint32_t size, used, first_free;
    uint32_t growth;                 /* the room that a new layout keeps behind it */
    struct place place, other_place; /* the other is used while the chain moves */
    const struct effect *effect;     /* of all its rules, or NULL */
    uint64_t *rows;                  /* their values, for overlap.c; the memory follows the slots */
    struct slot {
        struct rule *rule;
        const struct effect *effect;
        uint32_t next_free;
    } slots[];
};

/* Tables, each of which misses to the next. */
struct layout {
    unsigned count;
    struct stage {
        uint32_t size;
        struct flow_group start;
        struct destination miss;
        struct object *object;
    } stages[MAX_LEVELS];
};

/* The rules of one direction. */
struct chain {
    enum table_type type;
    struct block *blocks; /* in the order that a frame meets them, so by rising rank */
    unsigned block_count;
    bool loose_counts; /* rules that differ only in their counters are in no order */
    struct layout layout;
    struct lone_rule root; /* TX only: RX has the gate */
    struct lone_rule sink;
    struct object *sink_counter;
    uint32_t sink_counter_id;
    uint64_t dropped;
};

struct counter_pool {
    struct counter_bulk **bulks; /* by rising id */
    uint32_t bulk_count, size, used;
    uint32_t next_id; /* where the next refresh goes on */
};

struct rules {
    struct chain chains[2]; /* by table type */
    void *by_key, *effects; /* for tsearch() */
    uint32_t count;
    struct counter_pool counters;
    struct rule *sniffer;
    struct lone_rule sniffer_roots[2];
    struct queue_tir {
        uint32_t id;
        struct object *object;
    } tirs[]; /* by queue; made when first needed */
};

/* Whether two blocks, or a block and a key, are for the same rules. */
#define same_kind(a, b)                                      \
    ((a)->rank == (b)->rank && (a)->origin == (b)->origin && \
     !memcmp(&(a)->mask, &(b)->mask, sizeof(struct match)))

/* rules.c. A sniffer does not pass the gate, so it is opened and shut along with it. */
uint32_t mlx5_first_table(const struct device *device);
int mlx5_set_sniffer(struct device *device, bool open);
/* It also refreshes the rules' own counts, or some of them if there are very many. */
int mlx5_add_rule_drops(struct device *device, struct spw_port_stats *stats);

/*
 * Once the app is stopping, a port with many rules has no time for a command for each. The first
 * then fails with -ECANCELED, and the second leaves all objects to mlx5_close_context().
 */
int mlx5_check_time(const struct device *device);
void mlx5_leave_objects_if_late(struct device *device);

/* chain.c. A failure leaves the other rules in force. */
int mlx5_chain_add(struct device *device, struct chain *chain, struct rule *rule);
int mlx5_chain_remove(struct device *device, struct chain *chain, struct rule *rule);
struct block *mlx5_new_block(const struct chain *chain, const struct rule *rule, uint32_t size);
void mlx5_fill_slot(struct block *block, struct rule *rule);

/* regroup.c: moves the rules into fewer blocks, if it can. */
int mlx5_regroup(struct device *device, struct chain *chain);

/* overlap.c. A rule is noted once it has its slot, and before the block counts it as used. */
int mlx5_take_effect(struct rules *rules, const struct spw_flow_rule *wanted, struct rule *rule);
void mlx5_release_effect(struct rules *rules, struct rule *rule);
size_t mlx5_rows_size(const struct match *mask, uint32_t slots);
void mlx5_note_rule(struct block *block, const struct rule *rule);
struct rule *mlx5_find_rival(const struct rule *rule, const struct block *block);
struct rule *mlx5_find_hider(const struct chain *chain, const struct rule *rule);

/* layout.c. The first gives a new block, which follows `before` in the list, its group. */
int mlx5_place_block(struct device *device, struct chain *chain, const struct block *before,
                     struct block *block);
int mlx5_write_entry(struct device *device, const struct layout *layout, struct place *place,
                     const struct rule *rule);
void mlx5_clear_place(struct device *device, const struct block *block, struct place *place);
/* Moves the chain to other blocks, which hold the same rules. *blocks gets those that are unused.
 */
int mlx5_exchange_blocks(struct device *device, struct chain *chain, struct block **blocks);
void mlx5_drop_layout(struct device *device, struct chain *chain);
uint32_t mlx5_next_block_size(const struct device *device, const struct chain *chain,
                              uint32_t run_size);

/* match.c: fills in the mask and value for the key's type of table, or says what the card lacks. */
int mlx5_describe_match(const struct device *device, const struct flow_spec *spec,
                        struct rule_key *key);
/* The card shows inner headers alike for every tunnel that it parses. This leaves the key one. */
void mlx5_narrow_to_tunnel(struct rule_key *key, enum flow_tunnel tunnel);

/* tunnels.c: whether inner headers can only be those of VXLAN or GRE. */
bool mlx5_parses_only_built_in(const struct device *device);

/* Says which firmware setting the rule's headers need, if the card lacks it. */
int mlx5_check_parser(const struct device *device, const struct flow_spec *spec);

/* changes.c: the actions that change a frame. */
int mlx5_check_changes(const struct device *device, enum table_type type,
                       const struct flow_spec *spec);
int mlx5_create_changes(struct device *device, const struct flow_spec *spec, struct rule *rule);

/* objects.c: mlx5_create() for the objects whose ids have all 32 bits. */
int mlx5_create_action(struct device *device, const char *action, const uint8_t *in, size_t in_size,
                       uint32_t *id, struct object **object);

/* counts.c. The first two are for counters of no rule. */
int mlx5_create_flow_counters(struct device *device, uint32_t n, uint32_t *first_id,
                              struct object **object);
int mlx5_read_flow_counter(struct device *device, uint32_t id, struct flow_count *count);
int mlx5_take_counter(struct device *device, struct rule *rule, struct flow_count *count);
void mlx5_release_counter(struct device *device, struct rule *rule);
void mlx5_close_counters(struct device *device, struct counter_pool *pool);
int mlx5_refresh_count(struct device *device, const struct rule *rule);
/* Goes on from where it last ended, and stops after the last counter. */
int mlx5_refresh_counts(struct device *device, struct counter_pool *pool, uint32_t most_commands);

/* Fails with -ENOTSUP. */
int mlx5_lacks(const struct device *device, enum table_type type, const char *what);

#endif
