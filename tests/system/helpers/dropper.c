/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An app with reasons and metrics of its own. The first byte after a frame's Ethernet header says
 * what becomes of it. The argument is the metrics' help, and the value of one label.
 */
#include <stdint.h>
#include <stdlib.h>

#include <spinwire/spinwire.h>

enum fate { ECHO, NO_ROUTE, LONG_NAME, NO_PORT, CUT_SHORT, LATE_NAME, TWICE };

static enum spw_drop_reason no_route, long_name, late_name;
static struct spw_metric *kept, *lost, *balance;

/* As it is and then with a tag, in one burst. */
static void echo_twice(unsigned port, struct spw_packet *packet)
{
    struct spw_packet *both[] = {packet, spw_packet_copy(packet, NULL)};

    spw_packet_offload_vlan(both[1], 7);
    spw_tx_burst_or_drop(spw_port_txq(port, 0), both, 2);
}

static void meet_fate(unsigned port, struct spw_packet *packet)
{
    const enum fate fate = spw_packet_data(packet)[14];

    spw_metric_count(fate == ECHO ? kept : lost, 1);
    spw_metric_count(balance, fate == ECHO ? 1 : -1);
    if (fate == CUT_SHORT)
        spw_packet_trim_back(packet, spw_packet_len(packet) - 10);
    if (fate == ECHO || fate == CUT_SHORT)
        spw_tx_burst_or_drop(spw_port_txq(port, 0), &packet, 1);
    else if (fate == TWICE)
        echo_twice(port, packet);
    else if (fate == LATE_NAME)
        spw_drop(port, __atomic_load_n(&late_name, __ATOMIC_ACQUIRE), &packet, 1);
    else
        spw_drop(fate == NO_PORT ? SPW_NO_PORT : port, fate == LONG_NAME ? long_name : no_route,
                 &packet, 1);
}

static unsigned poll_port(void *arg)
{
    const unsigned port = (unsigned)(uintptr_t)arg;
    struct spw_packet *packets[32];
    const unsigned n = spw_rx_burst(spw_port_rxq(port, 0), packets, 32);

    for (unsigned i = 0; i < n; i++)
        meet_fate(port, packets[i]);
    return n;
}

static int serve(uintptr_t port)
{
    return spw_port_open((unsigned)port, NULL) ||
           spw_poller_add((unsigned)port % spw_worker_count(), poll_port, (void *)port);
}

/* "spinwire call grow DEVARGS" adds a reason and a port. */
static int grow(int argc, char **argv, FILE *out, void *unused)
{
    enum spw_drop_reason reason;

    (void)argc, (void)out, (void)unused;
    if (spw_drop_reason_add("late", &reason))
        return 1;
    __atomic_store_n(&late_name, reason, __ATOMIC_RELEASE);
    const int port = spw_port_attach(argv[1]);
    return port < 0 || serve((uintptr_t)port) || spw_port_start((unsigned)port);
}

static int64_t read_table(void *table)
{
    return *(int64_t *)table;
}

static int create(struct spw_metric **metric, struct spw_metric_config config)
{
    config.size = sizeof(config);
    return spw_metric_create(metric, &config);
}

static int run(const char *text, int64_t *table)
{
    for (uintptr_t port = 0; port < spw_port_count(); port++)
        if (serve(port))
            return -1;
    return spw_drop_reason_add("no_route", &no_route) ||
           spw_drop_reason_add("a_reason_of_thirty_one_letters_", &long_name) ||
           create(&kept, (struct spw_metric_config){.name = "frames",
                                                    .help = text,
                                                    .labels = {{"fate", "kept"}, {"tag", text}}}) ||
           create(&balance,
                  (struct spw_metric_config){.name = "balance", .type = SPW_METRIC_GAUGE}) ||
           create(&lost, (struct spw_metric_config){.name = "frames",
                                                    .labels = {{"fate", "lost"}, {"tag", ""}}}) ||
           spw_metric_add("routes", SPW_METRIC_GAUGE, read_table, table) ||
           spw_command_add("grow", NULL, grow, NULL) || spw_run();
}

int main(int argc, char **argv)
{
    int64_t table = 42;
    const bool failed = spw_init(&argc, &argv, NULL) || run(argc > 1 ? argv[1] : "", &table);

    table = -1; /* as if it were freed */
    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
