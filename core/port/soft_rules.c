/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping a steerer's rules, RSS and backlogs, and taking bursts its way only while it has work. */
#include "base/clock.h"
#include "base/log.h"
#include "port.h"
#include "rules.h"
#include "steer.h"

/* Its limit holds back a source. Beyond that is room for what was on its way, and for a sniffer. */
enum { BACKLOG_ROOM = 4 };

#define UNPOLLED_NS NS_PER_SECOND

static void choose_steps(struct port *port)
{
    const struct steerer *steerer = port->steerer;
    const bool has_work =
        !matcher_is_empty(&steerer->ingress) || steerer->hashes || steerer->backlogs[0];
    rx_rules_fn *rx = has_work && !port->driver->has_one_source ? steer_in_place : NULL;
    tx_burst_fn *tx =
        !matcher_is_empty(&steerer->egress) || steerer->sniffer ? steer_transmit : NULL;

    if (rx != port->software.rx_rules || tx != port->software.tx_rules)
        software_set_rules(port, rx, tx);
}

/* Before any rule or table can name a queue. */
static int provide_backlogs(struct port *port, bool copies)
{
    struct steerer *steerer = port->steerer;
    const struct spw_ring_config config = {.size = sizeof(config),
                                           .capacity = BACKLOG_ROOM * steerer->first_descriptors,
                                           .name = "a queue's backlog"};
    const uint32_t queues = port->config.rx_queues;

    if (!copies && !steerer->copiers && !(port->driver->has_one_source && queues > 1))
        return 0;
    for (uint32_t i = 0; i < queues; i++) {
        struct spw_ring *backlog = steerer->backlogs[i];
        const int err = backlog ? 0 : spw_ring_create(&backlog, &config);

        if (err)
            return err;
        steerer->backlogs[i] = backlog;
    }
    return 0;
}

int soft_set_rss(struct port *port)
{
    struct steerer *steerer = port->steerer;
    const int err = provide_backlogs(port, false);

    if (err)
        return err;
    struct published_rss *rss = malloc(sizeof(*rss));

    if (!rss)
        return fail_no_memory();
    rss->settings = port->rss;
    if ((rss = atomic_exchange(&steerer->rss, rss)))
        spw_rcu_retire(&rss->rcu, free, rss);
    if (port->asked_metadata & SPW_RX_HASH)
        steerer->is_asked = true;
    steerer->hashes = port->asked_metadata & SPW_RX_HASH ||
                      (port->driver->has_one_source && port_lasting_rxqs(port) > 1);
    choose_steps(port);
    return 0;
}

int steerer_open(struct port *port)
{
    if (port->driver->flows != &soft_flows)
        return 0;
    if (!(port->steerer = alloc_lines(sizeof(*port->steerer))))
        return fail_no_memory();
    port->steerer->first_descriptors = port->config.rx_descriptors;
    port->rss_table_max = SPW_RSS_TABLE_MAX;
    const int err = port_default_rss(port);

    return err ? err : soft_set_rss(port);
}

void steerer_drop_backlogs(struct port *port, uint32_t first)
{
    for (uint32_t i = first; port->steerer && i < PORT_MAX_QUEUES && port->steerer->backlogs[i];
         i++)
        for (struct spw_packet *packet; spw_ring_pop_burst(port->steerer->backlogs[i], &packet, 1);)
            spw_drop(port->id, SPW_DROP_RX_STOPPED, &packet, 1);
}

static void close_rules(struct port *port)
{
    struct steerer *steerer = port->steerer;

    if (!steerer)
        return;
    steerer_drop_backlogs(port, 0);
    for (size_t i = 0; i < PORT_MAX_QUEUES; i++)
        spw_ring_destroy(steerer->backlogs[i]);
    matcher_clear(&steerer->ingress);
    matcher_clear(&steerer->egress);
    matcher_clear(&steerer->sniffers);
    free(steerer->rss);
    free(steerer);
    port->steerer = NULL;
}

static struct matcher *matcher_for(const struct port *port, const struct spw_flow_rule *rule)
{
    struct steerer *steerer = port->steerer;

    return rule->type == SPW_FLOW_SNIFFER ? &steerer->sniffers
           : rule->egress                 ? &steerer->egress
                                          : &steerer->ingress;
}

/* What no card does is refused here too, so that rules that are tried on a capture carry over. */
static int validate(struct port *port, const struct flow_spec *spec)
{
    const struct spw_flow_rule *rule = &spec->rule;

    if (rule->egress ? rule->vxlan_decap : !!rule->vxlan_encap[0].field)
        return fail(ENOTSUP, "port %u cannot %s frames; put that rule on the port that %s them",
                    port->id, rule->egress ? "vxlan-decap on egress" : "vxlan-encap on received",
                    rule->egress ? "receives" : "sends");
    return matcher_has(matcher_for(port, rule), spec) ? flows_fail_twice(port, rule) : 0;
}

static int add(struct port *port, const struct flow_spec *spec, struct flow_count *count,
               void **handle)
{
    struct steerer *steerer = port->steerer;
    const bool is_sniffer = spec->rule.type == SPW_FLOW_SNIFFER;
    const bool copies = is_sniffer || spec->rule.dont_trap;
    struct match *match;
    int err = provide_backlogs(port, copies);

    steerer->is_asked = true;
    if (err || (err = matcher_add(matcher_for(port, &spec->rule), spec, &match)))
        return err;
    match->owner = count;
    steerer->copiers += copies;
    if (is_sniffer)
        steerer->sniffer = match;
    choose_steps(port);
    *handle = match;
    return 0;
}

static int remove_rule(struct port *port, void *handle)
{
    struct steerer *steerer = port->steerer;
    struct match *match = handle;

    if (match == steerer->sniffer)
        steerer->sniffer = NULL;
    steerer->copiers -= match->copies;
    matcher_remove(match);
    choose_steps(port);
    return 0;
}

static void copy_count(struct match *match)
{
    if (!match->tallies)
        return;
    const struct spw_flow_counters total = match_total(match);

    *(struct flow_count *)match->owner = (struct flow_count){total.packets, total.bytes};
}

static int refresh(struct port *port, void *handle)
{
    pthread_mutex_lock(&port->view);
    if (handle) {
        copy_count(handle);
    } else {
        matcher_visit(&port->steerer->ingress, copy_count);
        matcher_visit(&port->steerer->egress, copy_count);
        matcher_visit(&port->steerer->sniffers, copy_count);
    }
    pthread_mutex_unlock(&port->view);
    return 0;
}

static void *hidden_by(struct port *port, void *handle)
{
    (void)port;
    return matcher_find_hider(handle);
}

/* Such a queue would hold back its source for ever, with nothing dropped to show for it. */
static void warn_of_unpolled_queue(const struct port *port)
{
    uint64_t *since_ns = &port->steerer->unpolled_since_ns;

    for (uint32_t i = 0; *since_ns != FOREVER && i < port->config.rx_queues; i++) {
        const struct spw_rxq *queue = port->rxqs[i];

        if (queue->use.worker != &queue_is_free || counter_read(&queue->packets) ||
            !steer_backlog(port, i, i + 1))
            continue;
        *since_ns = *since_ns ? *since_ns : now_ns();
        if (now_ns() - *since_ns >= UNPOLLED_NS) {
            log_warning("port %u has frames for receive queue %u, which nothing polls, and the "
                        "rest will wait behind them; poll it, or keep rules and RSS off it",
                        port->id, i);
            *since_ns = FOREVER;
        }
        return;
    }
    *since_ns = *since_ns == FOREVER ? FOREVER : 0;
}

void steerer_tend(struct port *port)
{
    if (!port->steerer)
        return;
    refresh(port, NULL);
    if (port->driver->has_one_source && port->state == PORT_STARTED)
        warn_of_unpolled_queue(port);
}

const struct flow_driver soft_flows = {
    .validate = validate,
    .add = add,
    .remove = remove_rule,
    .refresh = refresh,
    .hidden_by = hidden_by,
    .close = close_rules,
};
