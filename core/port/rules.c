/* SPDX-License-Identifier: BSD-3-Clause */
/* The rules that a port has. Each is kept as text, which is far smaller than its struct. */
#include <inttypes.h>

#include <spinwire/runtime.h>

#include "port.h"
#include "rule/internal.h"
#include "rules.h"

struct record {
    void *handle; /* good only while the device is well */
    struct flow_count count;
    bool counts;
    char text[];
};

struct flow {
    uint64_t id;
    struct record *record; /* NULL once it is removed */
};

/* By rising id. Removed ones stay until their room is needed. It changes under the view too. */
struct flows {
    size_t used, room, live;
    struct flow all[];
};

static _Atomic uint64_t last_id;

int flows_fail_twice(const struct port *port, const struct spw_flow_rule *rule)
{
    if (rule->type)
        return fail(EEXIST, "port %u has a rule of this type already; keep one of them", port->id);
    return fail(EEXIST,
                "port %u has a rule with the same priority and matches already; join their "
                "actions, or give one another priority",
                port->id);
}

static uint32_t highest_queue(const struct spw_flow_rule *rule)
{
    return rule->fate == SPW_FLOW_RSS ? rule->last_queue : rule->queue;
}

static int validate(struct port *port, const struct flow_spec *spec)
{
    const uint32_t highest = highest_queue(&spec->rule);
    const int err = port_check_device(port);

    if (err)
        return err;
    if (!port_has_queues(port))
        return fail(ENOTSUP,
                    "port %u has no queues, and so no flow rules; open it with spw_port_open()",
                    port->id);
    if (highest >= port_lasting_rxqs(port))
        return fail(EINVAL,
                    "port %u has no receive queue %u, only %u numbered from 0; open it with more",
                    port->id, highest, port_lasting_rxqs(port));
    if (port->flows && port->flows->live == SPW_FLOW_MAX_RULES)
        return fail(ENOSPC, "port %u has %d rules, which is the limit; remove some", port->id,
                    SPW_FLOW_MAX_RULES);
    return port->driver->flows->validate(port, spec);
}

int flows_check_queues(const struct port *port, uint32_t queues)
{
    for (size_t i = 0; port->flows && queues < port->config.rx_queues && i < port->flows->used;
         i++) {
        const struct flow *flow = &port->flows->all[i];
        struct spw_flow_rule rule = {.size = sizeof(rule)};

        if (flow->record && !spw_flow_parse(flow->record->text, &rule) &&
            highest_queue(&rule) >= queues)
            return fail(EBUSY,
                        "port %u cannot give up receive queue %u, as rule %" PRIu64
                        " uses it (%.200s); remove that rule first",
                        port->id, highest_queue(&rule), flow->id, flow->record->text);
    }
    return 0;
}

static void replace_flows(struct port *port, struct flows *flows)
{
    pthread_mutex_lock(&port->view);
    port->flows = flows;
    pthread_mutex_unlock(&port->view);
}

static int make_room(struct port *port)
{
    struct flows *old = port->flows;

    if (old && old->used < old->room)
        return 0;
    size_t room = 2 * (old ? old->live : 0) + 16;
    struct flows *flows = malloc(sizeof(*flows) + room * sizeof(struct flow));

    if (!flows)
        return fail_no_memory();
    *flows = (struct flows){.room = room};
    for (size_t i = 0; old && i < old->used; i++)
        if (old->all[i].record)
            flows->all[flows->used++] = old->all[i];
    flows->live = flows->used;
    replace_flows(port, flows);
    free(old);
    return 0;
}

int flows_add(struct port *port, const struct flow_spec *spec, uint64_t *id)
{
    char text[SPW_FLOW_TEXT_SIZE];
    int err = validate(port, spec);

    if (err || (err = make_room(port)))
        return err;
    flow_format(&spec->rule, text);
    struct record *record = calloc(1, sizeof(*record) + strlen(text) + 1);
    if (!record)
        return fail_no_memory();
    record->counts = spec->rule.count;
    memcpy(record->text, text, strlen(text) + 1);
    err = port->driver->flows->add(port, spec, &record->count, &record->handle);
    if (err) {
        free(record);
        return err;
    }
    const struct flow flow = {++last_id, record};

    pthread_mutex_lock(&port->view);
    port->flows->all[port->flows->used++] = flow;
    port->flows->live++;
    pthread_mutex_unlock(&port->view);
    if (id)
        *id = flow.id;
    return 0;
}

void flows_remove_all(struct port *port)
{
    struct flows *flows = port->flows;

    replace_flows(port, NULL);
    if (port->driver->flows)
        port->driver->flows->close(port);
    for (size_t i = 0; flows && i < flows->used; i++)
        free(flows->all[i].record);
    free(flows);
}

void flows_suspend(struct port *port)
{
    if (port->driver->flows)
        port->driver->flows->close(port);
}

/* In the order that they came, which decides between rules of one priority. */
int flows_restore(struct port *port)
{
    const struct flow_driver *driver = port->driver->flows;

    for (size_t i = 0; port->flows && i < port->flows->used; i++) {
        struct record *record = port->flows->all[i].record;
        struct flow_spec spec;
        const char *at;
        int err;

        if (spw_stopping())
            return fail(ECANCELED, "the app is stopping");
        if (record && ((err = flow_parse(record->text, &spec, &at)) ||
                       (err = driver->validate(port, &spec)) ||
                       (err = driver->add(port, &spec, &record->count, &record->handle))))
            return fail(-err, "rule %" PRIu64 ": %s", port->flows->all[i].id, spw_error());
    }
    return 0;
}

/* The first rule whose id is at least that, or NULL. */
static struct flow *find_from(struct flows *flows, uint64_t id)
{
    size_t low = 0, high = flows ? flows->used : 0;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (flows->all[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    for (; flows && low < flows->used; low++)
        if (flows->all[low].record)
            return &flows->all[low];
    return NULL;
}

/* NULL, with a message, if there is none. */
static struct flow *find(const struct port *port, uint64_t id)
{
    struct flow *flow = find_from(port->flows, id);

    if (flow && flow->id == id)
        return flow;
    error_set("port %u has no rule %" PRIu64 "; spw_flow_list() gives those that it has", port->id,
              id);
    return NULL;
}

bool flows_copy(struct port *port, uint64_t id, struct flow_copy *copy)
{
    pthread_mutex_lock(&port->view);
    const struct flow *flow = find_from(port->flows, id);

    if (flow) {
        copy->id = flow->id;
        copy->counts = flow->record->counts;
        copy->count = flow->record->count;
        memcpy(copy->text, flow->record->text, strlen(flow->record->text) + 1);
    }
    pthread_mutex_unlock(&port->view);
    return flow;
}

const char *flows_hidden_by(struct port *port, uint64_t id)
{
    const struct flow *flow = find(port, id);
    const void *hider = flow && port->condition == DEVICE_WELL
                            ? port->driver->flows->hidden_by(port, flow->record->handle)
                            : NULL;

    for (size_t i = 0; hider && i < port->flows->used; i++) {
        const struct record *record = port->flows->all[i].record;

        if (record && record->handle == hider)
            return record->text;
    }
    return NULL;
}

int spw_flow_validate(unsigned port_id, const struct spw_flow_rule *rule)
{
    PORT_LOCK_OR_RETURN(port_id);
    struct port *port = port_get_open(port_id);
    struct flow_spec spec;
    int err = port ? flow_take(&spec, rule) : -ENODEV;

    return err ? err : validate(port, &spec);
}

int spw_flow_add(unsigned port_id, const struct spw_flow_rule *rule, uint64_t *id)
{
    PORT_LOCK_OR_RETURN(port_id);
    struct port *port = port_get_open(port_id);
    struct flow_spec spec;
    int err = port ? flow_take(&spec, rule) : -ENODEV;

    return err ? err : flows_add(port, &spec, id);
}

int spw_flow_remove(unsigned port_id, uint64_t id)
{
    PORT_LOCK_OR_RETURN(port_id);
    struct port *port = port_get_open(port_id);

    if (!port)
        return -ENODEV;
    struct flow *flow = find(port, id);
    int err = flow ? port_check_device(port) : -ENOENT;
    if (err || (err = port->driver->flows->remove(port, flow->record->handle)))
        return err;
    pthread_mutex_lock(&port->view);
    free(flow->record);
    flow->record = NULL;
    port->flows->live--;
    pthread_mutex_unlock(&port->view);
    return 0;
}

int spw_flow_list(unsigned port_id, uint64_t *ids, unsigned n)
{
    PORT_LOCK_OR_RETURN(port_id);
    const struct port *port = port_get_open(port_id);

    if (!port)
        return -ENODEV;
    if (!port->flows)
        return 0;
    for (size_t i = 0, filled = 0; filled < n && i < port->flows->used; i++)
        if (port->flows->all[i].record)
            ids[filled++] = port->flows->all[i].id;
    return (int)port->flows->live;
}

int spw_flow_get(unsigned port_id, uint64_t id, struct spw_flow_rule *rule)
{
    PORT_LOCK_OR_RETURN(port_id);
    const struct port *port = port_get_open(port_id);

    if (!port)
        return -ENODEV;
    const struct flow *flow = find(port, id);
    return flow ? spw_flow_parse(flow->record->text, rule) : -ENOENT;
}

int spw_flow_query(unsigned port_id, uint64_t id, struct spw_flow_counters *counters)
{
    PORT_LOCK_OR_RETURN(port_id);
    struct port *port = port_get_open(port_id);

    if (!port)
        return -ENODEV;
    const struct flow *flow = find(port, id);
    if (!flow)
        return -ENOENT;
    if (!flow->record->counts)
        return fail(EINVAL, "rule %" PRIu64 " does not count; add it with the count action", id);
    int err = port_is_recovering(port) ? 0 : port_check_device(port);
    if (port->condition == DEVICE_WELL)
        err = port->driver->flows->refresh(port, flow->record->handle);
    const struct spw_flow_counters ours = {.packets = flow->record->count.packets,
                                           .bytes = flow->record->count.bytes};

    return err ? err : sized_out(counters, &ours, sizeof(ours), "spw_flow_counters");
}
