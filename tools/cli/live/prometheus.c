/* SPDX-License-Identifier: BSD-3-Clause */
/* An app's stats in Prometheus's text format. Users' text is escaped in labels and in help. */
#include "live.h"

/* A family's samples must come together, so each family is one walk over the stats. */
struct walk {
    FILE *out;
    const struct family *family;
    json_t *stats;
    json_t *port; /* whose labels the samples have; may be NULL */
    bool begun, labelled;
};

struct family {
    const char *name; /* a counter's ends in _total */
    void (*walk)(struct walk *walk);
    const char *key, *inner; /* where its walk finds the values */
    const char *help;
};

#define FOR_EACH_PORT(walk) \
    for (size_t id = 0;     \
         ((walk)->port = json_array_get(json_object_get((walk)->stats, "ports"), id)); id++)

/* Help has no escape for a quote, and needs none. */
static void print_escaped(FILE *out, const char *text, bool is_quoted)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        const bool c1 = *at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

        if (*at == '\\' || (*at == '"' && is_quoted) || *at == '\n')
            fprintf(out, "\\%c", *at == '\n' ? 'n' : *at);
        else if (*at < ' ' || *at == 0x7f || c1) /* the format has no escape for these */
            fprintf(out, "\\\\x%02x", c1 ? *++at : *at);
        else
            fputc(*at, out);
    }
}

static void print_label(struct walk *walk, const char *name, const char *value)
{
    fprintf(walk->out, "%c%s=\"", walk->labelled ? ',' : '{', name);
    print_escaped(walk->out, value, true);
    fputc('"', walk->out);
    walk->labelled = true;
}

static void print_number_label(struct walk *walk, const char *name, long long number)
{
    char text[24];

    snprintf(text, sizeof(text), "%lld", number);
    print_label(walk, name, text);
}

static void begin_sample(struct walk *walk)
{
    const char *name = walk->family->name, *ending = strrchr(name, '_');

    if (!walk->begun) {
        fprintf(walk->out, "# HELP spinwire_%s ", name);
        print_escaped(walk->out, walk->family->help, false);
        fprintf(walk->out, "\n# TYPE spinwire_%s %s\n", name,
                ending && !strcmp(ending, "_total") ? "counter" : "gauge");
    }
    walk->begun = true;
    walk->labelled = false;
    fprintf(walk->out, "spinwire_%s", name);
    if (walk->port && !json_object_get(walk->port, "id")) {
        print_label(walk, "port", "none");
        print_label(walk, "name", "none");
    } else if (walk->port) {
        print_number_label(walk, "port", count_in(walk->port, "id"));
        print_label(walk, "name", text_in(walk->port, "name"));
    }
}

static void end_sample(const struct walk *walk, long long value)
{
    fprintf(walk->out, "%s %lld\n", walk->labelled ? "}" : "", value);
}

static void end_real_sample(const struct walk *walk, double value)
{
    fprintf(walk->out, "%s %.6f\n", walk->labelled ? "}" : "", value);
}

static void walk_up(struct walk *walk)
{
    begin_sample(walk);
    end_sample(walk, walk->stats != NULL);
}

static void walk_info(struct walk *walk)
{
    begin_sample(walk);
    print_label(walk, "prefix", text_in(walk->stats, "instance"));
    print_label(walk, "program", text_in(walk->stats, "program"));
    print_label(walk, "version", text_in(walk->stats, "version"));
    end_sample(walk, 1);
}

static void walk_top_level(struct walk *walk)
{
    begin_sample(walk);
    end_real_sample(walk, json_number_value(json_object_get(walk->stats, walk->family->key)));
}

static void walk_ports(struct walk *walk)
{
    const struct family *family = walk->family;

    FOR_EACH_PORT (walk) {
        const json_t *parent =
            family->inner ? json_object_get(walk->port, family->key) : walk->port;
        const char *key = family->inner ? family->inner : family->key;

        if (!has_count(parent, key))
            continue;
        begin_sample(walk);
        end_sample(walk, count_in(parent, key));
    }
}

/* `key` is the state that counts as 1; without one, the sample is the speed. */
static void walk_links(struct walk *walk)
{
    FOR_EACH_PORT (walk) {
        const json_t *link = json_object_get(walk->port, "link");

        begin_sample(walk);
        end_sample(walk, walk->family->key ? !strcmp(text_in(link, "state"), walk->family->key)
                                           : count_in(link, "speed_mbps") * 125000);
    }
}

/* A sample for each member, whose name is the value of the label `inner`. A series has its own. */
static void print_members(struct walk *walk, json_t *parent)
{
    json_t *members = json_object_get(parent, walk->family->key), *value;
    const char *name;

    json_object_foreach (members, name, value) {
        if (json_object_get(json_object_get(parent, "series"), name))
            continue;
        begin_sample(walk);
        print_label(walk, walk->family->inner, name);
        end_sample(walk, json_integer_value(value));
    }
}

static void walk_port_members(struct walk *walk)
{
    FOR_EACH_PORT (walk)
        print_members(walk, walk->port);
    walk->port = json_object_get(walk->stats, "no_port");
    print_members(walk, walk->port);
}

static void walk_app(struct walk *walk)
{
    print_members(walk, json_object_get(walk->stats, "app"));
}

static void print_queues(struct walk *walk, const char *key, const char *direction)
{
    const json_t *queue;

    FOR_EACH_IN (queue, walk->port, key) {
        if (!json_object_get(queue, walk->family->key))
            continue;
        begin_sample(walk);
        print_label(walk, "direction", direction);
        print_number_label(walk, "queue", (long long)queue_index);
        end_sample(walk, count_in(queue, walk->family->key));
    }
}

static void walk_queues(struct walk *walk)
{
    FOR_EACH_PORT (walk) {
        print_queues(walk, "rx_queues", "rx");
        print_queues(walk, "tx_queues", "tx");
    }
}

static void walk_flows(struct walk *walk)
{
    const json_t *flow;

    FOR_EACH_PORT (walk)
        FOR_EACH_IN (flow, walk->port, "flows") {
            if (!json_object_get(flow, walk->family->key))
                continue;
            begin_sample(walk);
            print_number_label(walk, "id", count_in(flow, "id"));
            print_label(walk, "rule", text_in(flow, "rule"));
            end_sample(walk, count_in(flow, walk->family->key));
        }
}

static void walk_workers(struct walk *walk)
{
    const double rate = (double)count_in(walk->stats, "cycles_per_second");
    const char *key = walk->family->key;
    const json_t *worker;

    FOR_EACH_IN (worker, walk->stats, "workers") {
        begin_sample(walk);
        print_number_label(walk, "worker", (long long)worker_index);
        print_number_label(walk, "cpu", count_in(worker, "cpu"));
        if (strstr(key, "_cycles"))
            end_real_sample(walk, (double)count_in(worker, key) / rate);
        else
            end_sample(walk, count_in(worker, key) + json_is_true(json_object_get(worker, key)));
    }
}

static void print_pool(struct walk *walk, const json_t *pool, const char *key)
{
    if (!json_object_get(pool, key))
        return;
    begin_sample(walk);
    print_number_label(walk, "pool", count_in(pool, "id"));
    print_label(walk, "name", text_in(pool, "name"));
    if (!walk->family->key)
        print_label(walk, "state", key);
    end_sample(walk, count_in(pool, key));
}

/* Without a `key`, a sample for each place that buffers can be in. */
static void walk_pools(struct walk *walk)
{
    const char *const *places = WORDS("available", "cached", "in_rx", "in_tx", "in_app");
    const char *const *only = WORDS(walk->family->key);
    const json_t *pool;

    FOR_EACH_IN (pool, walk->stats, "pools")
        for (const char *const *key = *only ? only : places; *key; key++)
            print_pool(walk, pool, *key);
}

static const struct family families[] = {
    {"up", walk_up, NULL, NULL, "Whether the app answered."},
    {"info", walk_info, NULL, NULL, "Which app it is."},
    {"uptime_seconds", walk_top_level, "seconds", NULL, "Time since its workers started."},
    {"memory_bytes", walk_top_level, "memory_bytes", NULL, "Memory for pools and queues."},
    {"port_rx_packets_total", walk_ports, "rx_packets", NULL, "Packets given to the app."},
    {"port_rx_bytes_total", walk_ports, "rx_bytes", NULL, "Bytes given to the app."},
    {"port_tx_packets_total", walk_ports, "tx_packets", NULL, "Packets sent."},
    {"port_tx_bytes_total", walk_ports, "tx_bytes", NULL, "Bytes taken from the app."},
    {"port_drops_total", walk_port_members, "drops", "reason", "Packets lost."},
    {"port_detached", walk_links, "detached", NULL, "Whether its device has been detached."},
    {"port_link_up", walk_links, "up", NULL, "Whether the link is up."},
    {"port_failed", walk_links, "failed", NULL, "Whether the port has failed for good."},
    {"port_speed_bytes", walk_links, NULL, NULL, "Bytes a second that the link carries, or 0."},
    {"port_link_flaps_total", walk_ports, "link_flaps", NULL, "Times that the link went down."},
    {"port_device_total", walk_port_members, "counters", "counter", "The device's own counters."},
    {"port_owner", walk_ports, "owner", NULL, "The worker that serves the device."},
    {"port_owner_calls_total", walk_ports, "counters", "process_events_calls",
     "Times that its owner served the card."},
    {"port_stand_in_calls_total", walk_ports, "counters", "process_events_stand_in_calls",
     "Times that the port's thread did so in its stead."},
    {"capture_packets_total", walk_ports, "capture", "packets", "Packets copied for captures."},
    {"capture_lost_total", walk_ports, "capture", "lost", "Copies that captures had no room for."},
    {"queue_packets_total", walk_queues, "packets", NULL, "Packets through a queue."},
    {"queue_bytes_total", walk_queues, "bytes", NULL, "Bytes through a queue."},
    {"queue_used", walk_queues, "used", NULL, "Packets waiting in a queue."},
    {"queue_size", walk_queues, "size", NULL, "Packets that a queue can hold."},
    {"flow_packets_total", walk_flows, "packets", NULL, "Packets that a rule matched."},
    {"flow_bytes_total", walk_flows, "bytes", NULL, "Bytes that a rule matched."},
    {"worker_busy_seconds_total", walk_workers, "busy_cycles", NULL, "Time in turns with work."},
    {"worker_idle_seconds_total", walk_workers, "idle_cycles", NULL, "All other time."},
    {"worker_sleeps_total", walk_workers, "sleeps", NULL, "Times that a worker slept."},
    {"worker_stalled", walk_workers, "stalled", NULL, "Whether it has stopped turning."},
    {"worker_parked", walk_workers, "parked", NULL, "Whether it rests for lack of anything to do."},
    {"pool_size", walk_pools, "packets", NULL, "Buffers in a pool."},
    {"pool_buffers", walk_pools, NULL, NULL, "Where they are."},
    {"pool_empty_total", walk_pools, "empty_events", NULL, "Allocations that failed."},
    {"app_total", walk_app, "counters", "name", "The app's own counters."},
    {"app_value", walk_app, "gauges", "name", "The app's own gauges."},
};

/* Prints the app's series from `first` on that have its name. */
static void print_own_family(FILE *out, json_t *all, void *first)
{
    const json_t *model = json_object_iter_value(first);
    const char *help = text_in(model, "help"), *label;
    char name[160];
    const struct family family = {name, .help = help[strspn(help, " ")] ? help : "The app's own."};
    struct walk walk = {.out = out, .family = &family};

    snprintf(name, sizeof(name), "app_%s%s", text_in(model, "name"),
             strcmp(text_in(model, "type"), "counter") ? "" : "_total");
    for (void *at = first; at; at = json_object_iter_next(all, at)) {
        json_t *series = json_object_iter_value(at), *value;

        if (strcmp(text_in(series, "name"), text_in(model, "name")) != 0)
            continue;
        begin_sample(&walk);
        json_object_foreach (json_object_get(series, "labels"), label, value)
            print_label(&walk, label, json_string_value(value));
        end_sample(&walk, count_in(series, "value"));
    }
}

void print_metrics(FILE *out, json_t *stats)
{
    json_t *all = json_object_get(json_object_get(stats, "app"), "series"), *done = json_object();

    for (size_t i = 0; i < (stats ? sizeof(families) / sizeof(*families) : 1); i++)
        families[i].walk(&(struct walk){.out = out, .family = &families[i], .stats = stats});
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *name = text_in(json_object_iter_value(at), "name");

        if (!json_object_get(done, name))
            print_own_family(out, all, at);
        json_object_set_new(done, name, json_true());
    }
    json_decref(done);
}
