/* SPDX-License-Identifier: BSD-3-Clause */
/* Live and final counters, as lines that read well in a terminal and in a log. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "app.h"

static struct spw_port_stats earlier[SPW_MAX_PORTS];

static void describe_port(unsigned port)
{
    struct spw_port_info info = {.size = sizeof(info)};
    struct spw_link link = {.size = sizeof(link)};

    if (spw_port_info(port, &info) || spw_port_link(port, &link) || !info.open)
        return;
    printf("port %u: %s, %02x:%02x:%02x:%02x:%02x:%02x, link %s", port, info.name, info.mac[0],
           info.mac[1], info.mac[2], info.mac[3], info.mac[4], info.mac[5],
           link.up ? "up" : "down");
    if (link.speed_mbps)
        printf(" at %g Gb/s", link.speed_mbps / 1000.0);
    printf(", %u queue%s, receive %s, transmit %s\n", info.rx_queues,
           info.rx_queues == 1 ? "" : "s", info.rx_path, info.tx_path);
}

static void print_reasons(unsigned port)
{
    struct spw_counter drops[SPW_MAX_DROP_REASONS + SPW_MAX_APP_DROP_REASONS];
    const int count = spw_port_drops(port, drops, sizeof(drops) / sizeof(*drops));
    const char *separator = "  ";

    for (int i = 0; i < count; i++) {
        if (drops[i].value) {
            printf("%s%s %" PRIu64, separator, drops[i].name, drops[i].value);
            separator = ", ";
        }
    }
}

static double mpps(uint64_t now, uint64_t before, double seconds)
{
    return now > before && seconds > 0 ? (double)(now - before) / seconds / 1e6 : 0;
}

static void print_portless_drops(void)
{
    struct spw_port_stats stats = {.size = sizeof(stats)};

    if (spw_port_stats(SPW_NO_PORT, &stats) || !stats.dropped)
        return;
    printf("none %60" PRIu64, stats.dropped);
    print_reasons(SPW_NO_PORT);
    putchar('\n');
}

/* The rates are over the `seconds` since `earlier` was filled. */
static void print_table(const char *title, double elapsed, double seconds)
{
    printf("\n%s %.1f s\n%4s %14s %8s %14s %8s %12s\n", title, elapsed, "port", "received", "Mpps",
           "sent", "Mpps", "dropped");
    for (unsigned port = 0; port < spw_port_count(); port++) {
        struct spw_port_stats stats = {.size = sizeof(stats)};
        struct spw_link link = {.size = sizeof(link)};

        if (!port_enabled(port) || spw_port_stats(port, &stats))
            continue;
        printf("%4u %14" PRIu64 " %8.3f %14" PRIu64 " %8.3f %12" PRIu64, port, stats.rx_packets,
               mpps(stats.rx_packets, earlier[port].rx_packets, seconds), stats.tx_packets,
               mpps(stats.tx_packets, earlier[port].tx_packets, seconds), stats.dropped);
        print_reasons(port);
        if (!spw_port_is_attached(port))
            printf("  (detached)");
        printf("%s\n", !spw_port_link(port, &link) && link.failed ? "  (failed)" : "");
        earlier[port] = stats;
    }
    print_portless_drops();
}

static double seconds_since(uint64_t cycles)
{
    return (double)(spw_cycles() - cycles) / (double)spw_cycles_per_second();
}

int run_with_statistics(void (*wind_down)(void))
{
    int err = spw_start();

    if (err)
        return err;
    for (unsigned port = 0; port < spw_port_count(); port++)
        describe_port(port);

    uint64_t start = spw_cycles();
    double printed = 0;
    while ((err = spw_wait(common.period_s ? (int)common.period_s * 1000 : -1)) == -ETIMEDOUT) {
        double now = seconds_since(start);

        print_table("After", now, now - printed);
        printed = now;
    }
    if (err)
        app_fail("%s", spw_error());
    if (wind_down)
        wind_down();
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++)
        earlier[port] = (struct spw_port_stats){0};
    print_table("Final statistics, after", seconds_since(start), seconds_since(start));
    return err;
}
