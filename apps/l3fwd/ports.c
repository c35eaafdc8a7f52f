/* SPDX-License-Identifier: BSD-3-Clause */
#include "ports.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "forward.h"
#include "options.h"

struct twin twins[SPW_MAX_PORTS];
uint64_t routed_ports;

static struct source {
    struct input *inputs;
    unsigned count;
    unsigned workers[MAX_QUEUES];
} sources[SPW_MAX_PORTS];

static struct outputs {
    _Alignas(64) struct spw_tx_buffer buffer;
} * outputs; /* by worker */

static void *allocate_lines(size_t size)
{
    void *memory = aligned_alloc(64, size);

    if (!memory)
        app_fail("out of memory; free some, or ask for fewer queues");
    return memory ? memset(memory, 0, size) : NULL;
}

static int worker_of(unsigned lcore)
{
    for (unsigned worker = 0; worker < spw_worker_count(); worker++) {
        struct spw_worker_stats stats = {.size = sizeof(stats)};

        if (!spw_worker_stats(worker, &stats) && stats.lcore == lcore)
            return (int)worker;
    }
    return app_fail("--config has lcore %u, which the app does not run on; add it to -l", lcore);
}

static int compare_queues(const void *one, const void *other)
{
    return (int)((const struct place *)one)->queue - (int)((const struct place *)other)->queue;
}

static int follow_config(void)
{
    qsort(options.places, options.place_count, sizeof(*options.places), compare_queues);
    for (const struct place *place = options.places; place < options.places + options.place_count;
         place++) {
        if (!port_enabled(place->port))
            return app_fail("--config has port %u, which is not in use; add it, or leave it out",
                            place->port);
        struct source *source = &sources[place->port];
        const int worker = worker_of(place->lcore);

        if (worker < 0)
            return -1;
        if (place->queue != source->count || place->queue == MAX_QUEUES)
            return app_fail("--config has queue %u of port %u %s; give a port's queues from 0 on, "
                            "each once, and at most %d",
                            place->queue, place->port,
                            place->queue < source->count ? "twice" : "out of turn", MAX_QUEUES);
        source->workers[source->count++] = (unsigned)worker;
    }
    return 0;
}

static void spread_queues(void)
{
    const unsigned queues = options.port.rx_queues ? options.port.rx_queues : 1;

    for (unsigned port = 0, next = 0; port < spw_port_count(); port++)
        while (is_routed(port) && sources[port].count < queues)
            sources[port].workers[sources[port].count++] = next++ % spw_worker_count();
}

static unsigned from_kernel(void *arg)
{
    const struct twin *twin = arg;
    struct spw_packet *packets[DEFAULT_BURST];
    const unsigned n = spw_rx_burst(twin->from_kernel, packets, DEFAULT_BURST);

    if (n)
        spw_tx_burst_or_drop(twin->to_wire, packets, n);
    return n;
}

static int open_twin(unsigned port)
{
    struct spw_port_info info = {.size = sizeof(info)};
    struct twin *twin = &twins[port];
    const unsigned worker = sources[port].workers[0];
    char device[128];

    if (spw_port_info(port, &info))
        return -1;
    snprintf(twin->name, sizeof(twin->name), "%s%u", options.twin_prefix, port);
    snprintf(device, sizeof(device),
             "net_tap_twin%u,name=%s,iface=%s,mac=%02x:%02x:%02x:%02x:%02x:%02x", port, twin->name,
             twin->name, info.mac[0], info.mac[1], info.mac[2], info.mac[3], info.mac[4],
             info.mac[5]);
    const struct spw_port_config config = {.size = sizeof(config),
                                           .promiscuous = true,
                                           .mtu = info.mtu,
                                           .tx_queues = spw_worker_count(),
                                           .outputs = 1};
    const int number = spw_port_attach(device);

    if (number < 0 || spw_port_open((unsigned)number, &config))
        return -1;
    twin->port = (unsigned)number;
    twin->interface = if_nametoindex(twin->name);
    twin->from_kernel = spw_port_rxq(twin->port, 0);
    twin->to_wire = spw_port_txq(port, worker);
    common.port_mask |= UINT64_C(1) << twin->port;
    if (!twin->interface)
        return app_fail("%s is gone already; keep other programs from renaming it", twin->name);
    return spw_poller_add(worker, from_kernel, twin);
}

/* The pollers come first, so that too many are refused before the ports take their memory. */
static int add_pollers(unsigned port)
{
    struct source *source = &sources[port];

    if (options.disable_rss && source->count > 1)
        return app_fail("--disable-rss would leave all but one of port %u's queues idle; leave it "
                        "out, or give one queue",
                        port);
    if (!source->count && options.twin_prefix)
        return app_fail("--config has no queue of port %u, so Linux would hear nothing there; add "
                        "one, or leave the port out of -p",
                        port);
    if (!source->count) {
        fprintf(stderr, "spinwire-l3fwd: --config has no queue of port %u, so it only sends\n",
                port);
        return 0;
    }
    if (!(source->inputs = allocate_lines(source->count * sizeof(*source->inputs))))
        return -1;
    for (unsigned queue = 0; queue < source->count; queue++)
        if (spw_poller_add(source->workers[queue], forward, &source->inputs[queue]))
            return app_fail("worker %u has more than its limit of %d queues to poll; ask for "
                            "fewer, or add lcores with -l",
                            source->workers[queue], SPW_MAX_POLLERS);
    return 0;
}

static int open_port(unsigned port)
{
    const struct source *source = &sources[port];
    struct spw_port_config config = options.port;

    config.all_multicast = options.twin_prefix;
    config.rx_queues = source->count;
    config.tx_queues = spw_worker_count();
    config.held_packets = source->count * options.burst;
    config.outputs = (uint32_t)__builtin_popcountll(routed_ports);
    if (spw_port_open(port, &config) || hops_follow_port(port) ||
        (options.twin_prefix && open_twin(port)))
        return -1;
    for (unsigned worker = 0; worker < spw_worker_count(); worker++)
        if (spw_tx_buffer_set_output(&outputs[worker].buffer, port, spw_port_txq(port, worker)))
            return -1;
    for (unsigned queue = 0; queue < source->count; queue++) {
        const unsigned worker = source->workers[queue];

        source->inputs[queue] = (struct input){
            .queue = spw_port_rxq(port, queue),
            .outputs = &outputs[worker].buffer,
            .to_kernel = options.twin_prefix ? spw_port_txq(twins[port].port, worker) : NULL,
            .port = port,
            .burst = options.burst,
        };
    }
    return 0;
}

static int follow_change(unsigned port, uint32_t rx_queues, uint32_t tx_queues, void *unused)
{
    (void)unused;
    if (rx_queues != (sources[port].count ? sources[port].count : 1) ||
        tx_queues < spw_worker_count()) {
        fprintf(stderr,
                "spinwire-l3fwd: port %u keeps the queues that it started with; to change "
                "them, restart with --queues or --config\n",
                port);
        return -ENOTSUP;
    }
    pthread_mutex_lock(&hops_lock);
    const int err = hops_follow_port(port);

    pthread_mutex_unlock(&hops_lock);
    return err;
}

int ports_open(void)
{
    routed_ports = common.port_mask;
    if (!options.place_count)
        spread_queues();
    if (follow_config() || !(outputs = allocate_lines(spw_worker_count() * sizeof(*outputs))))
        return -1;
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++)
        if (is_routed(port) && add_pollers(port))
            return -1;
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++)
        if (is_routed(port) && (open_port(port) || spw_port_on_change(port, follow_change, NULL)))
            return -1;
    return 0;
}

void ports_free(void)
{
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++)
        free(sources[port].inputs);
    free(outputs);
}
