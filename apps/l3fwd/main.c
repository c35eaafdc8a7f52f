/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire-l3fwd: a router for IPv4 and IPv6, whose routes come from files or from Linux. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "forward.h"
#include "kernel/kernel.h"
#include "ports.h"
#include "route_file.h"

/* DPDK's: 198.18.N.0/24 and 2001:200:0:N::/64 lead to port N. */
static int add_default_routes(struct route_list *list)
{
    for (uint8_t port = 0; port < 16; port++) {
        const struct spw_route ipv4 = {{198, 18, port}, 4, 24, .value = port};
        const struct spw_route ipv6 = {{0x20, 0x01, 0x02, [7] = port}, 6, 64, .value = port};

        if (port_enabled(port) && (route_list_add(list, &ipv4) || route_list_add(list, &ipv6)))
            return -1;
    }
    return 0;
}

/* Each port has one neighbour. */
static int install_routes(struct route_list *list)
{
    uint32_t values[SPW_MAX_PORTS] = {0};

    for (uint8_t port = 0; port < SPW_MAX_PORTS; port++) {
        const uint8_t usual[SPW_MAC_LEN] = {2, 0, 0, 0, 0, port};

        if (!port_enabled(port))
            continue;
        const uint32_t hop = hop_get(&(struct hop_key){HOP_NEIGHBOUR, .port = port}, NULL);

        neighbour_set(hop, RESOLVED,
                      options.has_destination >> port & 1 ? options.destinations[port] : usual);
        values[port] = value_of(hop);
    }
    for (size_t i = 0; i < list->count; i++)
        list->routes[i].value = values[list->routes[i].value];
    const int err = routes_change(list->routes, list->count);

    return err == -ENOSPC ? app_fail("the routes " TOO_MANY_ROUTES "; give fewer", MAX_ROUTES)
                          : err;
}

static int load_routes(void)
{
    struct route_list list = {0};
    int err = options.file_count ? 0 : add_default_routes(&list);

    for (unsigned i = 0; !err && i < options.file_count; i++)
        err = route_file_read(&options.files[i], &list);
    if (!err && list.left_out)
        fprintf(stderr, "spinwire-l3fwd: left out %zu route%s to ports that are not in use\n",
                list.left_out, list.left_out == 1 ? "" : "s");
    err = err ? err : install_routes(&list);
    free(list.routes);
    return err;
}

static void tear_down(void)
{
    kernel_close();
    commands_remove();
    for (unsigned port = 0; port < spw_port_count(); port++)
        spw_port_on_change(port, NULL, NULL);
    hops_destroy();
}

static int set_up(void)
{
    const bool has_kernel = options.twin_prefix;

    if (check_options() || hops_create() || (!has_kernel && load_routes()) ||
        exceptions_set_up(options.kernel_rate) || ports_open() || commands_add() ||
        (has_kernel && kernel_open())) {
        app_fail("%s", spw_error());
        tear_down();
        return -1;
    }
    return 0;
}

static int run(void)
{
    const int err = run_with_statistics(NULL);

    if (err)
        app_fail("%s", spw_error());
    spw_stop();
    tear_down();
    return err;
}

int main(int argc, char **argv)
{
    const struct app l3fwd = {.name = "spinwire-l3fwd",
                              .usage = usage,
                              .short_options = "PLE",
                              .long_options = long_options,
                              .take_option = take_option,
                              .set_up = set_up,
                              .run = run,
                              .has_outlet = is_routed};
    const int status = app_main(&l3fwd, argc, argv);

    ports_free();
    return status;
}
