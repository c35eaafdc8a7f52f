/* SPDX-License-Identifier: BSD-3-Clause */
/* What "spinwire top" shows: two samples of an app's stats, as rates and shares. */
#include "live.h"

enum { BAR_WIDTH = 17, REASON_WIDTH = 31, OWN_WIDTH = 61 };

struct screen {
    FILE *out;
    json_t *now, *before;
    double seconds;
    int extra; /* columns beyond 80, which go to names */
};

/* In at most six columns. */
static void print_amount(FILE *out, int width, double amount)
{
    const char *prefix = " kMGTPE";
    char text[32];

    for (; (amount >= 999.5 || amount <= -999.5) && prefix[1]; prefix++)
        amount /= 1000;
    const double size = amount < 0 ? -amount : amount;
    if (*prefix == ' ')
        snprintf(text, sizeof(text), "%.0f", amount);
    else
        snprintf(text, sizeof(text), "%.*f%c", size < 9.995 ? 2 : size < 99.95, amount, *prefix);
    fprintf(out, "%*s", width, text);
}

static void print_share(FILE *out, double share)
{
    fprintf(out, "%6.1f%%  [", 100 * share);
    for (int i = 0; i < BAR_WIDTH; i++)
        fputc(i + 0.5 < share * (double)BAR_WIDTH ? '#' : ' ', out);
    fputc(']', out);
}

static double growth(const json_t *now, const json_t *before, const char *key)
{
    const double change = (double)count_in(now, key) - (double)count_in(before, key);

    return json_object_get(before, key) && change > 0 ? change : 0;
}

static double rate(const struct screen *screen, const json_t *now, const json_t *before,
                   const char *key)
{
    return screen->seconds > 0 ? growth(now, before, key) / screen->seconds : 0;
}

static double seconds_of(const json_t *object)
{
    return json_number_value(json_object_get(object, "seconds"));
}

/* Two samples may have the same cache, so each port is given the last one that was older. */
void follow_caches(json_t *now, const json_t *before)
{
    json_t *port;

    FOR_EACH_IN (port, now, "ports") {
        const json_t *old = json_array_get(json_object_get(before, "ports"), port_index);
        const bool is_same = seconds_of(json_object_get(port, "cached")) ==
                             seconds_of(json_object_get(old, "cached"));

        json_object_set(port, "older", json_object_get(old, is_same ? "older" : "cached"));
    }
}

static const json_t *part(const json_t *object, const char *group)
{
    return group ? json_object_get(object, group) : object;
}

/* What the card counted grew between two refreshes of the cache, and the rest between samples. */
static double port_rate(const struct screen *screen, const json_t *port, const json_t *before,
                        const char *group, const char *key)
{
    const json_t *cached = json_object_get(port, "cached"), *older = json_object_get(port, "older");
    const double between = seconds_of(cached) - seconds_of(older);
    const double rest =
        rate(screen, part(port, group), part(before, group), key) -
        rate(screen, part(cached, group), part(json_object_get(before, "cached"), group), key);

    return (rest > 0 ? rest : 0) +
           (between > 0 ? growth(part(cached, group), part(older, group), key) / between : 0);
}

static json_t *earlier(const struct screen *screen, const char *key, size_t index)
{
    return json_array_get(json_object_get(screen->before, key), index);
}

static void print_title(const struct screen *screen)
{
    const long long seconds = (long long)seconds_of(screen->now);
    char name[256], rest[64];

    snprintf(name, sizeof(name), "%s (%s)", text_in(screen->now, "program"),
             text_in(screen->now, "instance"));
    snprintf(rest, sizeof(rest), "pid %lld, up %lld:%02lld:%02lld", count_in(screen->now, "pid"),
             seconds / 3600, seconds / 60 % 60, seconds % 60);
    print_column(screen->out, name, 48 + screen->extra);
    fprintf(screen->out, "%31s\n", rest);
}

static void print_port_name(const struct screen *screen, const json_t *port)
{
    fprintf(screen->out, "%-2lld ", count_in(port, "id"));
    print_column(screen->out, text_in(port, "name"), 12 + screen->extra);
}

static void print_fullest(FILE *out, const json_t *port, const char *key)
{
    const json_t *queue;
    long long fullest = -1;

    FOR_EACH_IN (queue, port, key)
        if (json_object_get(queue, "used") && count_in(queue, "size")) {
            const long long percent = 100 * count_in(queue, "used") / count_in(queue, "size");

            fullest = percent > fullest ? percent : fullest;
        }
    if (fullest < 0)
        fprintf(out, "%5s", "-");
    else
        fprintf(out, "%4lld%%", fullest);
}

static void print_ports(const struct screen *screen)
{
    FILE *out = screen->out;
    json_t *port, *count;

    fprintf(out, "\n%-*s %-8s RX pkt/s RX bit/s TX pkt/s TX bit/s  DROP/s  RXQ  TXQ\n",
            15 + screen->extra, "PORT", "LINK");
    FOR_EACH_IN (port, screen->now, "ports") {
        json_t *before = earlier(screen, "ports", port_index);
        json_t *drops = json_object_get(port, "drops");
        char link[LINK_TEXT_SIZE];
        const char *reason;
        double dropped = 0;

        json_object_foreach (drops, reason, count)
            dropped += port_rate(screen, port, before, "drops", reason);
        print_port_name(screen, port);
        fputc(' ', out);
        print_column(out, link_text(port, link), 8);
        print_amount(out, 9, rate(screen, port, before, "rx_packets"));
        print_amount(out, 9, 8 * rate(screen, port, before, "rx_bytes"));
        print_amount(out, 9, port_rate(screen, port, before, NULL, "tx_packets"));
        print_amount(out, 9, 8 * rate(screen, port, before, "tx_bytes"));
        print_amount(out, 8, dropped);
        print_fullest(out, port, "rx_queues");
        print_fullest(out, port, "tx_queues");
        fputc('\n', out);
    }
}

/* A row for a count that is not 0, under a heading if it is the first. */
static void print_loss(const struct screen *screen, const json_t *port, const json_t *before,
                       const char *group, const char *key, const char *label, bool *begun)
{
    const json_t *counts = json_object_get(port, group);

    if (!count_in(counts, key))
        return;
    if (!*begun)
        fprintf(screen->out, "\n%-*s %-*s%9s%9s\n", 15 + screen->extra, "DROPS", REASON_WIDTH,
                "REASON", "pkt/s", "TOTAL");
    *begun = true;
    if (json_object_get(port, "id"))
        print_port_name(screen, port);
    else
        print_column(screen->out, "no port", 15 + screen->extra);
    fputc(' ', screen->out);
    print_column(screen->out, label, REASON_WIDTH);
    print_amount(screen->out, 9, port_rate(screen, port, before, group, key));
    print_amount(screen->out, 9, (double)count_in(counts, key));
    fputc('\n', screen->out);
}

static void print_drops(const struct screen *screen)
{
    json_t *port, *count;
    const char *reason;
    bool begun = false;

    FOR_EACH_IN (port, screen->now, "ports") {
        const json_t *before = earlier(screen, "ports", port_index);

        json_object_foreach (json_object_get(port, "drops"), reason, count)
            print_loss(screen, port, before, "drops", reason, reason, &begun);
        print_loss(screen, port, before, "capture", "lost", "(capture copies)", &begun);
    }
    port = json_object_get(screen->now, "no_port");
    json_object_foreach (json_object_get(port, "drops"), reason, count)
        print_loss(screen, port, json_object_get(screen->before, "no_port"), "drops", reason,
                   reason, &begun);
    if (!begun)
        fputs("\nDROPS           none\n", screen->out);
}

static void print_count_or_dash(FILE *out, const json_t *object, const char *key)
{
    if (has_count(object, key))
        fprintf(out, "%9lld", count_in(object, key));
    else
        fprintf(out, "%9s", "-");
}

/* Who keeps each card's firmware served. */
static void print_cards(const struct screen *screen)
{
    const json_t *port;
    bool begun = false;

    FOR_EACH_IN (port, screen->now, "ports") {
        const json_t *counters = json_object_get(port, "counters");

        if (!has_count(counters, "process_events_calls"))
            continue;
        if (!begun)
            fprintf(screen->out, "\n%-*s%9s%18s%18s\n", 15 + screen->extra, "CARD", "OWNER",
                    "OWNER'S CALLS", "STAND-IN'S CALLS");
        begun = true;
        print_port_name(screen, port);
        print_count_or_dash(screen->out, port, "owner");
        print_amount(screen->out, 18, (double)count_in(counters, "process_events_calls"));
        print_amount(screen->out, 18, (double)count_in(counters, "process_events_stand_in_calls"));
        fputc('\n', screen->out);
    }
}

static void print_workers(const struct screen *screen)
{
    const json_t *worker;

    fprintf(screen->out, "\n%-*s%9s%9s%9s%7s\n", 24 + screen->extra, "WORKER", "LCORE", "CPU",
            "SLEEPS/s", "BUSY");
    FOR_EACH_IN (worker, screen->now, "workers") {
        const json_t *before = earlier(screen, "workers", worker_index);
        const double busy = growth(worker, before, "busy_cycles");
        const double all = busy + growth(worker, before, "idle_cycles");

        /* An app may have a hundred places for threads of its own, and use a few. */
        if (json_is_null(json_object_get(worker, "lcore")) && !count_in(worker, "busy_cycles") &&
            json_is_true(json_object_get(worker, "parked")))
            continue;
        fprintf(screen->out, "%-*zu", 24 + screen->extra, worker_index);
        print_count_or_dash(screen->out, worker, "lcore");
        print_count_or_dash(screen->out, worker, "cpu");
        print_amount(screen->out, 9, rate(screen, worker, before, "sleeps"));
        if (json_is_true(json_object_get(worker, "stalled")))
            fputs("  stalled", screen->out);
        else if (json_is_true(json_object_get(worker, "parked")))
            fputs("  parked", screen->out);
        else if (all > 0)
            print_share(screen->out, busy / all);
        else
            fprintf(screen->out, "%7s", "-");
        fputc('\n', screen->out);
    }
}

static void print_pools(const struct screen *screen)
{
    const json_t *pool;

    fprintf(screen->out, "\n%-*s%7s%7s%7s%7s%7s\n", 23 + screen->extra, "POOL", "SIZE", "RX", "TX",
            "APP", "USED");
    FOR_EACH_IN (pool, screen->now, "pools") {
        const double size = (double)count_in(pool, "packets");
        double used = 0;

        print_column(screen->out, text_in(pool, "name"), 23 + screen->extra);
        print_amount(screen->out, 7, size);
        if (json_object_get(pool, "in_app")) {
            for (const char *const *key = WORDS("in_rx", "in_tx", "in_app"); *key; key++) {
                print_amount(screen->out, 7, (double)count_in(pool, *key));
                used += (double)count_in(pool, *key);
            }
            print_share(screen->out, used < size ? used / size : 1);
        }
        fputc('\n', screen->out);
    }
}

static void print_own(const struct screen *screen, const char *kind, bool with_rate)
{
    json_t *now = json_object_get(json_object_get(screen->now, "app"), kind), *value;
    const json_t *before = json_object_get(json_object_get(screen->before, "app"), kind);
    const char *name;

    json_object_foreach (now, name, value) {
        print_column(screen->out, name, OWN_WIDTH + screen->extra);
        print_amount(screen->out, 9, json_number_value(value));
        if (with_rate)
            print_amount(screen->out, 9, rate(screen, now, before, name));
        fputc('\n', screen->out);
    }
}

void print_screen(FILE *out, json_t *now, json_t *before, int width)
{
    const json_t *app = json_object_get(now, "app");
    const struct screen screen = {out, now, before, seconds_of(now) - seconds_of(before),
                                  width > 100 ? 20 : width - 80};

    print_title(&screen);
    print_ports(&screen);
    print_drops(&screen);
    print_cards(&screen);
    print_workers(&screen);
    print_pools(&screen);
    if (json_object_size(json_object_get(app, "counters")) ||
        json_object_size(json_object_get(app, "gauges")))
        fprintf(out, "\n%-*s%9s%9s\n", OWN_WIDTH + screen.extra, "APP", "VALUE", "/s");
    print_own(&screen, "counters", true);
    print_own(&screen, "gauges", false);
}
