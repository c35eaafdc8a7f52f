/* SPDX-License-Identifier: BSD-3-Clause */
/* A device's rte_flow rules. They are kept as text, as a stop closes Spinwire's port. */
#include "flow.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "device.h"
#include "flow_rule.h"

enum { MOST_PARTS = 62 }; /* prefixes in a range of 32 bits */

struct hits {
    uint64_t packets, bytes;
};

struct rte_flow {
    TAILQ_ENTRY(rte_flow) link;
    const struct rte_eth_dev *dev;
    bool counts;
    uint32_t highest_queue;
    struct hits before; /* of earlier starts, less what a query has reset */
    unsigned part_count;
    struct part {
        char *text;
        uint64_t id; /* 0 unless it is in force */
    } parts[];
};

static struct flows {
    TAILQ_HEAD(, rte_flow) all; /* oldest first, which decides between rules of one priority */
    bool started, isolated;
    uint64_t isolation; /* the id of the rule that drops the rest */
} devices[RTE_MAX_ETHPORTS];

static const struct spw_flow_rule drop_the_rest = {
    .size = sizeof(drop_the_rest), .type = SPW_FLOW_ALL_DEFAULT, .fate = SPW_FLOW_DROP};

static struct flows *flows_of(const struct rte_eth_dev *dev)
{
    struct flows *flows = &devices[dev->data->port_id];

    if (TAILQ_EMPTY(&flows->all))
        TAILQ_INIT(&flows->all);
    return flows;
}

int flow_refuse(struct rte_flow_error *error, int code, enum rte_flow_error_type type,
                const void *cause, const char *format, ...)
{
    static _Thread_local char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    rte_flow_error_set(error, code, type, cause, message);
    return -code;
}

/* For the result of a call into the library. */
static int relay(struct rte_flow_error *error, int result)
{
    if (result >= 0)
        return 0;
    return flow_refuse(error, -result, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL, "%s", spw_error());
}

static int read_attributes(struct draft *draft, const struct rte_flow_attr *attr)
{
    struct rte_flow_error *error = draft->error;

    if (attr->transfer)
        return flow_refuse(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ATTR_TRANSFER, attr,
                           "the port has no switch to transfer through; use ingress or egress");
    if (attr->group)
        return flow_refuse(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ATTR_GROUP, attr,
                           "there is only group 0; order the rules by priority");
    if (attr->priority > UINT16_MAX)
        return flow_refuse(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ATTR_PRIORITY, attr,
                           "that priority is too large; give 0 to %u", UINT16_MAX);
    if (attr->ingress == attr->egress)
        return flow_refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_ATTR, attr,
                           "a rule is for one direction; give either ingress or egress");
    draft->rule.priority = (uint16_t)attr->priority;
    draft->rule.egress = attr->egress;
    return 0;
}

/* Makes the ranged match the widest prefix at the range's start. False if that is all of it. */
static bool take_prefix(struct draft *draft)
{
    struct spw_flow_item *match = draft->ranged;
    uint32_t unread = 0;

    if (!match)
        return false;
    while (unread != UINT32_MAX && !(draft->low & (2 * unread + 1)) &&
           (draft->low | (2 * unread + 1)) <= draft->high)
        unread = 2 * unread + 1;
    flow_set_number(match->field, &match->value, draft->low);
    flow_set_number(match->field, &match->mask, ~unread);
    draft->low += unread;
    return draft->low++ != draft->high;
}

static void discard(struct rte_flow *flow)
{
    for (unsigned i = 0; i < flow->part_count; i++)
        free(flow->parts[i].text);
    free(flow);
}

static bool has_queue(const struct rte_eth_dev *dev, uint32_t queue)
{
    return !queue || queue < dev->data->nb_rx_queues;
}

/* What the card can do is known only while it is open, so a stopped port checks less. */
static int check(const struct draft *draft, uint32_t queue, char text[SPW_FLOW_TEXT_SIZE])
{
    const struct flows *flows = flows_of(draft->dev);
    const struct spw_flow_rule *rule = &draft->rule;
    const int err = relay(draft->error, spw_flow_format(rule, text, SPW_FLOW_TEXT_SIZE));

    if (err)
        return err;
    if (!has_queue(draft->dev, queue))
        return flow_refuse(draft->error, EINVAL, RTE_FLOW_ERROR_TYPE_ACTION_CONF, NULL,
                           "the port has no receive queue %u; configure it with more", queue);
    return flows->started
               ? relay(draft->error, spw_flow_validate(device_of(draft->dev)->port, rule))
               : 0;
}

static int fail_no_memory(struct rte_flow_error *error)
{
    return flow_refuse(error, ENOMEM, RTE_FLOW_ERROR_TYPE_HANDLE, NULL,
                       "there is no memory for the rule; destroy others");
}

/* A rule that is not yet in force; NULL, with rte_errno set, if it is refused. */
static struct rte_flow *translate(struct rte_eth_dev *dev, const struct rte_flow_attr *attr,
                                  const struct rte_flow_item *pattern,
                                  const struct rte_flow_action *actions,
                                  struct rte_flow_error *error)
{
    struct draft draft = {.dev = dev, .error = error, .rule.size = sizeof(draft.rule)};

    if (!attr || !pattern || !actions) {
        flow_refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL,
                    "the attributes, pattern or actions are NULL; give all three");
        return NULL;
    }
    /* Open vSwitch tries `transfer` first for each flow, and warns unless an action is refused. */
    if (flow_read_pattern(&draft, pattern) || flow_read_actions(&draft, actions) ||
        read_attributes(&draft, attr))
        return NULL;
    struct rte_flow *flow =
        calloc(1, sizeof(*flow) + (draft.ranged ? MOST_PARTS : 1) * sizeof(struct part));

    if (!flow) {
        fail_no_memory(error);
        return NULL;
    }
    flow->dev = dev;
    flow->counts = draft.rule.count;
    flow->highest_queue = RTE_MAX(draft.rule.queue, draft.rule.last_queue);
    for (bool more = true; more;) {
        char text[SPW_FLOW_TEXT_SIZE];

        more = take_prefix(&draft);
        if (check(&draft, flow->highest_queue, text) ||
            (!(flow->parts[flow->part_count++].text = strdup(text)) && fail_no_memory(error))) {
            discard(flow);
            return NULL;
        }
    }
    return flow;
}

static int enforce(struct rte_flow *flow)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};
    int err = 0;

    for (struct part *part = flow->parts; !err && part < flow->parts + flow->part_count; part++)
        if (!(err = spw_flow_parse(part->text, &rule)))
            err = spw_flow_add(device_of(flow->dev)->port, &rule, &part->id);
    return err;
}

static int withdraw(struct rte_flow *flow)
{
    for (struct part *part = flow->parts; part < flow->parts + flow->part_count; part++) {
        const int err = part->id ? spw_flow_remove(device_of(flow->dev)->port, part->id) : 0;

        /* "spinwire flow del" may have taken the rule, or the host the card. */
        if (err && err != -ENOENT && !device_of(flow->dev)->is_gone)
            return err;
        part->id = 0;
    }
    return 0;
}

/* Adds what the rule has matched since the port started. */
static int add_counts(const struct rte_flow *flow, struct hits *sum)
{
    for (const struct part *part = flow->parts; part < flow->parts + flow->part_count; part++) {
        struct spw_flow_counters counters = {.size = sizeof(counters)};
        const int err =
            part->id ? spw_flow_query(device_of(flow->dev)->port, part->id, &counters) : 0;

        if (err)
            return err;
        sum->packets += counters.packets;
        sum->bytes += counters.bytes;
    }
    return 0;
}

static int validate(struct rte_eth_dev *dev, const struct rte_flow_attr *attr,
                    const struct rte_flow_item pattern[], const struct rte_flow_action actions[],
                    struct rte_flow_error *error)
{
    struct rte_flow *flow = translate(dev, attr, pattern, actions, error);

    if (!flow)
        return -rte_errno;
    discard(flow);
    return 0;
}

static struct rte_flow *create(struct rte_eth_dev *dev, const struct rte_flow_attr *attr,
                               const struct rte_flow_item pattern[],
                               const struct rte_flow_action actions[], struct rte_flow_error *error)
{
    struct flows *flows = flows_of(dev);
    struct rte_flow *flow = translate(dev, attr, pattern, actions, error);

    if (!flow)
        return NULL;
    if (flows->started && relay(error, enforce(flow))) {
        withdraw(flow);
        discard(flow);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&flows->all, flow, link);
    return flow;
}

static int check_handle(const struct rte_eth_dev *dev, const struct rte_flow *flow,
                        struct rte_flow_error *error)
{
    if (flow && flow->dev == dev)
        return 0;
    return flow_refuse(error, EINVAL, RTE_FLOW_ERROR_TYPE_HANDLE, flow,
                       "that is no rule of this port; give one that it created");
}

static int destroy(struct rte_eth_dev *dev, struct rte_flow *flow, struct rte_flow_error *error)
{
    struct flows *flows = flows_of(dev);
    int err = check_handle(dev, flow, error);

    if (err || (err = relay(error, withdraw(flow))))
        return err;
    TAILQ_REMOVE(&flows->all, flow, link);
    discard(flow);
    return 0;
}

static int flush(struct rte_eth_dev *dev, struct rte_flow_error *error)
{
    int err = 0;

    for (struct rte_flow *flow = TAILQ_FIRST(&flows_of(dev)->all), *next; flow && !err;
         flow = next) {
        next = TAILQ_NEXT(flow, link);
        err = destroy(dev, flow, error);
    }
    return err;
}

static int query(struct rte_eth_dev *dev, struct rte_flow *flow,
                 const struct rte_flow_action *action, void *data, struct rte_flow_error *error)
{
    struct rte_flow_query_count *answer = data;
    int err = check_handle(dev, flow, error);

    if (err)
        return err;
    if (action->type != RTE_FLOW_ACTION_TYPE_COUNT || !flow->counts)
        return flow_refuse(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ACTION, action,
                           "only COUNT can be queried; ask for that, of a rule that has it");
    struct hits sum = flow->before;

    if ((err = relay(error, add_counts(flow, &sum))))
        return err;
    answer->hits_set = answer->bytes_set = 1;
    answer->hits = sum.packets;
    answer->bytes = sum.bytes;
    if (answer->reset) {
        flow->before.packets -= sum.packets;
        flow->before.bytes -= sum.bytes;
    }
    return 0;
}

static int isolate(struct rte_eth_dev *dev, int set, struct rte_flow_error *error)
{
    struct flows *flows = flows_of(dev);
    int err = 0;

    if (flows->started && flows->isolated != !!set)
        err = set ? spw_flow_add(device_of(dev)->port, &drop_the_rest, &flows->isolation)
                  : spw_flow_remove(device_of(dev)->port, flows->isolation);
    if (!err)
        flows->isolated = set;
    return relay(error, err);
}

/* In the language of docs/reference/flows.md. */
static int dump(struct rte_eth_dev *dev, struct rte_flow *only, FILE *file,
                struct rte_flow_error *error)
{
    const struct rte_flow *flow;

    TAILQ_FOREACH(flow, &flows_of(dev)->all, link)
    {
        for (unsigned i = 0; (!only || flow == only) && i < flow->part_count; i++)
            fprintf(file, "%s\n", flow->parts[i].text);
    }
    return only ? check_handle(dev, only, error) : 0;
}

int flows_get_ops(struct rte_eth_dev *dev, const struct rte_flow_ops **ops)
{
    static const struct rte_flow_ops ours = {
        .validate = validate,
        .create = create,
        .destroy = destroy,
        .flush = flush,
        .query = query,
        .isolate = isolate,
        .dev_dump = dump,
    };

    (void)dev;
    *ops = &ours;
    return 0;
}

int flows_start(struct rte_eth_dev *dev)
{
    struct flows *flows = flows_of(dev);
    int err =
        flows->isolated ? spw_flow_add(device_of(dev)->port, &drop_the_rest, &flows->isolation) : 0;
    unsigned left_out = 0;

    flows->started = true;
    for (struct rte_flow *flow = TAILQ_FIRST(&flows->all); flow && !err;
         flow = TAILQ_NEXT(flow, link))
        if (has_queue(dev, flow->highest_queue))
            err = enforce(flow);
        else
            left_out++;
    if (left_out)
        device_log(dev->data->name, RTE_LOG_WARNING,
                   "%u of its flow rules are not in force, as their queues are gone; destroy them",
                   left_out);
    return logged(dev, err);
}

void flows_stop(struct rte_eth_dev *dev)
{
    struct flows *flows = flows_of(dev);
    struct rte_flow *flow;

    TAILQ_FOREACH(flow, &flows->all, link)
    {
        /* A card that has failed cannot say, and the counts then stay as they were. */
        if (flow->counts)
            add_counts(flow, &flow->before);
        for (unsigned i = 0; i < flow->part_count; i++)
            flow->parts[i].id = 0;
    }
    flows->started = false;
}

void flows_close(struct rte_eth_dev *dev)
{
    flush(dev, NULL);
    flows_of(dev)->isolated = false;
}
