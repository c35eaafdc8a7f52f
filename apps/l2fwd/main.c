/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire-l2fwd: forwards between pairs of ports, frame for frame as DPDK's l2fwd does. */
#include "options.h"
#include "paths.h"

static int open_ports(void)
{
    const struct spw_port_config config = {
        .size = sizeof(config),
        .promiscuous = options.promiscuous,
        .mtu = options.mtu,
        .rx_queues = options.queues,
        .held_packets = options.queues * options.burst,
        .outputs = 1,
    };
    const struct spw_rss inner = {.size = sizeof(inner), .inner = true};

    for (unsigned port = 0; port < spw_port_count(); port++)
        if (port_enabled(port) &&
            (spw_port_open(port, &config) || (options.inner_rss && spw_port_set_rss(port, &inner))))
            return -1;
    return 0;
}

/* The pollers come first, so that too many are refused before the ports take their memory. */
static int set_up(void)
{
    if (pair_ports())
        return -1;
    for (unsigned port = 0, used = 0; port < spw_port_count(); port++)
        if (port_enabled(port) && paths_add(port, used++ / options.ports_per_worker))
            return -1;
    if (open_ports())
        return -1;
    for (unsigned port = 0; port < spw_port_count(); port++)
        if (port_enabled(port) && paths_connect(port))
            return -1;
    return 0;
}

static bool has_outlet(unsigned port)
{
    return is_alive(options.partner[port]);
}

int main(int argc, char **argv)
{
    const struct app l2fwd = {.name = "spinwire-l2fwd",
                              .usage = usage,
                              .short_options = "Pq:",
                              .long_options = long_options,
                              .take_option = take_option,
                              .set_up = set_up,
                              .has_outlet = has_outlet};
    int status = app_main(&l2fwd, argc, argv);

    paths_free();
    return status;
}
