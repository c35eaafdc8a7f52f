/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule's life: what the card must be able to do, what the rule needs in it, and its fate. */
#include "rules.h"

#include <search.h>

#include <spinwire/runtime.h>

enum { FIRST_DEFAULT_RANK = 2 * (UINT16_MAX + 1) };

/* At five refreshes a second, the counts of 65,536 rules are under a second old. */
enum { QUERIES_PER_REFRESH = 5 };

/* So many can be taken down one by one in about a second, at 250 us a command. */
enum { FEW_RULES = 4096 };

static const enum table_type sniffer_types[] = {TABLE_RX_SNIFFER, TABLE_TX_SNIFFER};

int mlx5_lacks(const struct device *device, enum table_type type, const char *what)
{
    return fail(ENOTSUP, "%s cannot %s on %s frames; leave that out, or use a card that can",
                device->address, what, type == TABLE_TX ? "egress" : "received");
}

static bool is_late(const struct device *device)
{
    return device->leaves_objects || (spw_stopping() && device->steering->rules->count > FEW_RULES);
}

int mlx5_check_time(const struct device *device)
{
    if (!is_late(device))
        return 0;
    return fail(ECANCELED, "the app is stopping, so port %u takes no more rules; stop adding them",
                device->port->id);
}

void mlx5_leave_objects_if_late(struct device *device)
{
    device->leaves_objects = is_late(device);
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct rule_key));
}

/* The tunnels that a rule needs an entry for, or 0 if its one entry is for any frame. */
static unsigned tunnels_of(const struct device *device, const struct flow_spec *spec)
{
    return flow_matches_inside(&spec->rule) && !mlx5_parses_only_built_in(device) ? spec->tunnels
                                                                                  : 0;
}

/* For the first of `tunnels`, if there are any. */
static int describe_key(const struct device *device, const struct flow_spec *spec, unsigned tunnels,
                        struct rule_key *key)
{
    const struct spw_flow_rule *rule = &spec->rule;

    *key = (struct rule_key){
        .type = rule->egress ? TABLE_TX : TABLE_RX,
        .rank =
            rule->type ? FIRST_DEFAULT_RANK + rule->type : 2U * rule->priority + !rule->dont_trap,
    };
    const int err = mlx5_describe_match(device, spec, key);

    if (!err && tunnels)
        mlx5_narrow_to_tunnel(key, (enum flow_tunnel)__builtin_ctz(tunnels));
    return err;
}

static const char *sniffer_trouble(const struct device *device, const struct spw_flow_rule *rule)
{
    for (size_t i = 0; i < ARRAY_SIZE(sniffer_types); i++) {
        if (!table_cap(device, sniffer_types[i], ft_support) ||
            !steering_cap(device, allow_sniffer_and_nic_rx_shared_tir))
            return "run a sniffer";
        if (rule->count && !table_cap(device, sniffer_types[i], flow_counter))
            return "count in a sniffer";
    }
    return NULL;
}

/* NULL if the card can do it. */
static const char *trouble_with(const struct device *device, enum table_type type,
                                const struct spw_flow_rule *rule)
{
    if (rule->type == SPW_FLOW_SNIFFER)
        return sniffer_trouble(device, rule);
    if (!table_cap(device, type, ft_support) || !table_cap(device, type, flow_modify_en) ||
        !table_cap(device, type, identified_miss_table_mode))
        return "run rules";
    if (rule->dont_trap && !steering_cap(device, nic_rx_multi_path_tirs))
        return "run dont-trap rules";
    if ((rule->count || rule->fate == SPW_FLOW_DROP) && !table_cap(device, type, flow_counter))
        return "count or drop";
    if (rule->fate == SPW_FLOW_RSS && rule->last_queue - rule->queue >= device->port->rss_table_max)
        return "run rss over so many queues";
    return NULL;
}

static int validate(struct port *port, const struct flow_spec *spec)
{
    const struct device *device = device_of(port);
    const struct rules *rules = device->steering->rules;
    enum table_type type = spec->rule.egress ? TABLE_TX : TABLE_RX;
    const char *trouble = trouble_with(device, type, &spec->rule);
    struct rule_key key;

    if (trouble)
        return mlx5_lacks(device, type, trouble);
    int err = describe_key(device, spec, tunnels_of(device, spec), &key);
    if (!err)
        err = mlx5_check_changes(device, type, spec);
    if (err || !rules || !tfind(&key, &rules->by_key, compare_keys))
        return err;
    return flows_fail_twice(port, &spec->rule);
}

static int prepare_rules(struct device *device)
{
    struct rules **rules = &device->steering->rules;

    if (!*rules)
        *rules = calloc(1, sizeof(**rules) + PORT_MAX_QUEUES * sizeof(struct queue_tir));
    if (!*rules)
        return fail_no_memory();
    (*rules)->chains[TABLE_TX].type = TABLE_TX;
    return 0;
}

static int lead_to_queue(struct device *device, uint32_t queue, struct destination *to)
{
    struct queue_tir *tir = &device->steering->rules->tirs[queue];
    int err = tir->object ? 0 : mlx5_create_queue_tir(device, queue, &tir->id, &tir->object);

    *to = (struct destination){TO_TIR, tir->id};
    return err;
}

void mlx5_forget_queue_tir(struct device *device, uint32_t queue)
{
    if (device->steering->rules)
        mlx5_discard(device, &device->steering->rules->tirs[queue].object);
}

static int lead_to_sink(struct device *device, struct chain *chain, struct destination *to)
{
    struct lone_rule *sink = &chain->sink;
    int err =
        mlx5_prepare_lone_rule(device, chain->type, mlx5_last_level(device, chain->type), sink);

    if (!err && !chain->sink_counter)
        err = mlx5_create_flow_counters(device, 1, &chain->sink_counter_id, &chain->sink_counter);
    const struct actions drop = {ACTION_DROP | ACTION_COUNT, .counter = chain->sink_counter_id};
    if (!err && !sink->entry)
        err = mlx5_create_entry(device, &sink->group, 0, NULL, &drop, &sink->entry);
    *to = (struct destination){TO_TABLE, sink->group.table};
    return err;
}

/* The filter would judge a frame by the address that the rule has given it, so those skip it. */
static uint32_t table_to_pass_to(const struct device *device, const struct spw_flow_rule *rule)
{
    if (rule->vxlan_decap || flow_setting(rule->set, SPW_FLOW_ETH_DST))
        return device->steering->spread.table;
    return device->steering->by_address.table;
}

static int create_fate(struct device *device, const struct spw_flow_rule *wanted, struct rule *rule)
{
    struct destination *to = rule->actions.to;
    int err = 0;

    if (wanted->fate == SPW_FLOW_QUEUE)
        return lead_to_queue(device, wanted->queue, to);
    if (wanted->fate == SPW_FLOW_DROP)
        return lead_to_sink(device, &device->steering->rules->chains[rule->key.type], to);
    if (wanted->egress)
        rule->actions.bits |= ACTION_ALLOW;
    else if (wanted->fate == SPW_FLOW_PASS)
        *to = (struct destination){TO_TABLE, table_to_pass_to(device, wanted)};
    else if (!(err = mlx5_take_spread(device, wanted->queue, wanted->last_queue - wanted->queue + 1,
                                      wanted->rss_inner, &rule->spread)))
        *to = (struct destination){TO_TABLE, rule->spread->table};
    return err;
}

int mlx5_set_sniffer(struct device *device, bool open)
{
    struct rules *rules = device->steering->rules;
    int err = 0;

    for (size_t i = 0; !err && rules && rules->sniffer && i < ARRAY_SIZE(sniffer_types); i++) {
        struct lone_rule *root = &rules->sniffer_roots[i];

        if (!open)
            err = mlx5_destroy(device, &root->entry);
        else if (!root->entry)
            err = mlx5_create_entry(device, &root->group, 0, NULL, &rules->sniffer->actions,
                                    &root->entry);
    }
    return err;
}

static void discard_sniffer(struct device *device, struct rules *rules)
{
    for (size_t i = 0; i < ARRAY_SIZE(sniffer_types); i++)
        mlx5_discard_lone_rule(device, &rules->sniffer_roots[i]);
    rules->sniffer = NULL;
}

static int add_sniffer(struct device *device, struct rules *rules, struct rule *rule)
{
    int err = 0;

    rules->sniffer = rule;
    for (size_t i = 0; !err && i < ARRAY_SIZE(sniffer_types); i++)
        err = mlx5_prepare_lone_rule(device, sniffer_types[i], 0, &rules->sniffer_roots[i]);
    if (!err)
        err = mlx5_set_sniffer(device, device->steering->gate_rule);
    if (err)
        discard_sniffer(device, rules);
    return err;
}

/* Takes the rule out of its chain again if that fails. */
static int add_twin(struct device *device, const struct flow_spec *spec, struct chain *chain,
                    struct rule *rule)
{
    const unsigned second = tunnels_of(device, spec) & (tunnels_of(device, spec) - 1);

    if (!second)
        return 0;
    struct rule *twin = malloc(sizeof(*twin));
    int err = twin ? 0 : fail_no_memory();

    if (twin) {
        *twin = *rule;
        twin->owner = rule;
        rule->twin = twin;
        err = describe_key(device, spec, second, &twin->key);
        err = err ? err : mlx5_chain_add(device, chain, twin);
    }
    if (err) {
        mlx5_discard(device, &rule->block->place.entries[rule->slot]);
        KEEPING_ERROR(mlx5_chain_remove(device, chain, rule));
    }
    return err;
}

/* No frame meets the rule until the last step. */
static int install(struct device *device, const struct flow_spec *spec, struct rule *rule,
                   struct flow_count *count)
{
    struct rules *rules = device->steering->rules;
    struct chain *chain = &rules->chains[rule->key.type];
    int err = spec->rule.egress ? mlx5_prepare_lone_rule(device, TABLE_TX, 0, &chain->root) : 0;

    rule->copies = spec->rule.dont_trap;
    rule->actions.mark = spec->rule.mark;
    rule->actions.bits = spec->rule.count ? ACTION_COUNT : 0;
    if (!err)
        err = mlx5_take_effect(rules, &spec->rule, rule);
    if (!err && spec->rule.count)
        err = mlx5_take_counter(device, rule, count);
    if (!err)
        err = mlx5_create_changes(device, spec, rule);
    if (!err)
        err = create_fate(device, &spec->rule, rule);
    if (err)
        return err;
    if (spec->rule.type == SPW_FLOW_SNIFFER)
        return add_sniffer(device, rules, rule);
    err = mlx5_chain_add(device, chain, rule);
    return err ? err : add_twin(device, spec, chain, rule);
}

/* Once it has no entry. */
static void release_objects(struct device *device, struct rule *rule)
{
    mlx5_release_effect(device->steering->rules, rule);
    mlx5_release_spread(device, rule->spread);
    mlx5_discard(device, &rule->reformat);
    mlx5_discard(device, &rule->modify_header);
    free(rule->twin);
}

static void free_rule(struct device *device, struct rule *rule)
{
    release_objects(device, rule);
    mlx5_release_counter(device, rule);
    tdelete(rule, &device->steering->rules->by_key, compare_keys);
    device->steering->rules->count--;
    free(rule);
}

static int add(struct port *port, const struct flow_spec *spec, struct flow_count *count,
               void **handle)
{
    struct device *device = device_of(port);
    int err = prepare_rules(device);

    if (err || (err = mlx5_check_time(device)))
        return err;
    struct rule *rule = calloc(1, sizeof(*rule));
    if (!rule)
        return fail_no_memory();
    device->steering->rules->count++;
    err = describe_key(device, spec, tunnels_of(device, spec), &rule->key);
    if (!err && !tsearch(rule, &device->steering->rules->by_key, compare_keys))
        err = fail_no_memory();
    if (!err)
        err = install(device, spec, rule, count);
    if (err)
        free_rule(device, rule);
    else
        *handle = rule;
    return err;
}

static int remove_rule(struct port *port, void *handle)
{
    struct device *device = device_of(port);
    struct rules *rules = device->steering->rules;
    struct rule *rule = handle;
    struct chain *chain = &rules->chains[rule->key.type];
    int err = rule->twin ? mlx5_chain_remove(device, chain, rule->twin) : 0;

    if (err)
        return err;
    free(rule->twin);
    rule->twin = NULL;
    if (rule != rules->sniffer)
        err = mlx5_chain_remove(device, chain, rule);
    else if (!(err = mlx5_set_sniffer(device, false)))
        discard_sniffer(device, rules);
    if (!err)
        free_rule(device, rule);
    return err;
}

static int refresh(struct port *port, void *handle)
{
    struct device *device = device_of(port);
    struct rules *rules = device->steering->rules;

    if (handle)
        return mlx5_refresh_count(device, handle);
    if (!rules)
        return 0;
    rules->counters.next_id = 0;
    return mlx5_refresh_counts(device, &rules->counters, UINT32_MAX);
}

static struct rule *find_hider(const struct rules *rules, const struct rule *rule)
{
    struct rule *hider = rule->block ? mlx5_find_hider(&rules->chains[rule->key.type], rule) : NULL;

    return hider && hider->owner ? hider->owner : hider;
}

static void *hidden_by(struct port *port, void *handle)
{
    const struct rules *rules = device_of(port)->steering->rules;
    const struct rule *rule = handle;
    struct rule *hider = find_hider(rules, rule);

    return !rule->twin || find_hider(rules, rule->twin) == hider ? hider : NULL;
}

static void close_chain(struct device *device, struct chain *chain)
{
    for (struct block *block; (block = chain->blocks);) {
        chain->blocks = block->next;
        mlx5_clear_place(device, block, &block->place);
        free(block);
    }
    mlx5_drop_layout(device, chain);
    mlx5_discard_lone_rule(device, &chain->sink);
    mlx5_discard(device, &chain->sink_counter);
    mlx5_discard_lone_rule(device, &chain->root);
}

/* Each node comes exactly once as one of these two. */
static void release_node(const void *node, VISIT visit, void *device)
{
    mlx5_leave_objects_if_late(device);
    if (visit == postorder || visit == leaf)
        release_objects(device, *(struct rule *const *)node);
}

static void close_rules(struct port *port)
{
    struct device *device = device_of(port);
    struct rules *rules = device ? device->steering->rules : NULL;

    if (!rules)
        return;
    mlx5_leave_objects_if_late(device);
    discard_sniffer(device, rules);
    for (size_t i = 0; i < ARRAY_SIZE(rules->chains); i++)
        close_chain(device, &rules->chains[i]);
    twalk_r(rules->by_key, release_node, device);
    tdestroy(rules->by_key, free);
    mlx5_close_counters(device, &rules->counters);
    for (uint32_t i = 0; i < port->config.rx_queues; i++)
        mlx5_discard(device, &rules->tirs[i].object);
    free(rules);
    device->steering->rules = NULL;
}

uint32_t mlx5_first_table(const struct device *device)
{
    const struct rules *rules = device->steering->rules;

    if (rules && rules->chains[TABLE_RX].layout.count)
        return rules->chains[TABLE_RX].layout.stages[0].start.table;
    return device->steering->by_address.table;
}

int mlx5_add_rule_drops(struct device *device, struct spw_port_stats *stats)
{
    struct rules *rules = device->steering->rules;
    int err = 0;

    if (!rules)
        return 0;
    for (struct chain *chain = rules->chains; chain <= &rules->chains[TABLE_TX]; chain++) {
        struct flow_count counters;

        if (!err && chain->sink_counter &&
            !(err = mlx5_read_flow_counter(device, chain->sink_counter_id, &counters)))
            chain->dropped = counters.packets;
    }
    stats->drops[SPW_DROP_RX_RULE] += rules->chains[TABLE_RX].dropped;
    stats->drops[SPW_DROP_TX_RULE] += rules->chains[TABLE_TX].dropped;
    return err ? err : mlx5_refresh_counts(device, &rules->counters, QUERIES_PER_REFRESH);
}

const struct flow_driver mlx5_flows = {
    .validate = validate,
    .add = add,
    .remove = remove_rule,
    .refresh = refresh,
    .hidden_by = hidden_by,
    .close = close_rules,
};
