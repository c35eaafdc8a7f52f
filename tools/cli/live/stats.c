/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire stats */
#include "live.h"

static const char usage[] =
    "Usage: spinwire stats [--json | --prometheus] [OPTION]...\n"
    "Prints a running app's counters since its start, with the cards' own.\n\n"
    "  --json              print JSON\n"
    "  --prometheus        print metrics in Prometheus's text format\n";

static void print_count(const char *kind, const char *name, long long count)
{
    printf("  %20lld  %s", count, kind);
    print_text(stdout, name);
    putchar('\n');
}

/* With no `kind` they are an object's own, whose heading has told its id and its owner. */
static void print_counts(const char *kind, json_t *counts, bool zeros)
{
    const char *name;
    json_t *count;

    json_object_foreach (counts, name, count)
        if (json_is_integer(count) && (zeros || json_integer_value(count)) &&
            (*kind || (strcmp(name, "id") != 0 && strcmp(name, "owner") != 0)))
            print_count(kind, name, json_integer_value(count));
}

static void print_heading(const char *kind, const json_t *object)
{
    printf("%s %lld: ", kind, count_in(object, "id"));
    print_text(stdout, text_in(object, "name"));
}

static void print_queues(const json_t *port, const char *key, const char *kind)
{
    const json_t *queue;

    FOR_EACH_IN (queue, port, key) {
        printf("  %20lld  packets of %s queue %zu", count_in(queue, "packets"), kind, queue_index);
        if (json_object_get(queue, "used"))
            printf(", which holds %lld of %lld", count_in(queue, "used"), count_in(queue, "size"));
        putchar('\n');
    }
}

static void print_port(json_t *port)
{
    char link[LINK_TEXT_SIZE], kind[48];
    const json_t *flow;

    print_heading("port", port);
    printf(", %s", link_text(port, link));
    if (has_count(port, "owner"))
        printf(", owned by worker %lld", count_in(port, "owner"));
    putchar('\n');
    print_counts("", port, true);
    print_counts("dropped: ", json_object_get(port, "drops"), false);
    print_queues(port, "rx_queues", "RX");
    print_queues(port, "tx_queues", "TX");
    print_counts("capture: ", json_object_get(port, "capture"), false);
    print_counts("device: ", json_object_get(port, "counters"), true);
    FOR_EACH_IN (flow, port, "flows") {
        if (!json_object_get(flow, "packets"))
            continue;
        snprintf(kind, sizeof(kind), "rule %lld: ", count_in(flow, "id"));
        print_count(kind, text_in(flow, "rule"), count_in(flow, "packets"));
    }
}

static void print_portless_drops(json_t *drops)
{
    const char *reason;
    json_t *count;
    bool any = false;

    json_object_foreach (drops, reason, count)
        any |= json_integer_value(count) != 0;
    if (any)
        puts("no port");
    print_counts("dropped: ", drops, false);
}

static void print_stats(json_t *stats)
{
    json_t *item, *app = json_object_get(stats, "app");
    json_t *counters = json_object_get(app, "counters"), *gauges = json_object_get(app, "gauges");
    const char *name;

    FOR_EACH_IN (item, stats, "ports")
        print_port(item);
    print_portless_drops(json_object_get(json_object_get(stats, "no_port"), "drops"));
    FOR_EACH_IN (item, stats, "workers") {
        printf("worker %zu%s%s\n", item_index,
               has_count(item, "lcore") ? "" : " (a thread of the app's own)",
               json_is_true(json_object_get(item, "stalled"))  ? ": stalled"
               : json_is_true(json_object_get(item, "parked")) ? ": parked"
                                                               : "");
        print_counts("", item, true);
    }
    FOR_EACH_IN (item, stats, "pools") {
        print_heading("pool", item);
        putchar('\n');
        print_counts("", item, true);
    }
    if (json_object_size(counters) || json_object_size(gauges))
        puts("app");
    json_object_foreach (counters, name, item)
        print_count("", name, json_integer_value(item));
    json_object_foreach (gauges, name, item)
        print_count("", name, json_integer_value(item));
}

int stats_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", 0, NULL, 'j'}, {"prometheus", 0, NULL, 'p'}, {0}};
    int format = 0;

    for (int option; (option = next_live_option(argc, argv, "", options, usage)) != -1;
         format = option)
        if (format && format != option)
            die("--json and --prometheus exclude each other; give one");
    allow_arguments(argc, argv, 0);

    json_t *stats = app_must_answer(WORDS("stats"));
    if (format == 'j')
        return print_json(stats);
    if (format == 'p')
        print_metrics(stdout, stats);
    else
        print_stats(stats);
    json_decref(stats);
    return finish_output();
}
