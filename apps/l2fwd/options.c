/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "forward.h"

struct options options = {
    .ports_per_worker = 1, .queues = 1, .burst = DEFAULT_BURST, .update_macs = true};

const char usage[] =
    "  -P                        promiscuous mode\n"
    "  -q N                      ports for each lcore, before the next gets any. Default 1\n"
    "  --portmap \"(0,2)(1,3)\"    the pairs, by number or name. Default: in rising order\n"
    "  --no-mac-updating         forward frames unchanged\n"
    "  --queues N                queues for each port, with RSS, spread over the workers\n"
    "  --rss inner|outer         spread tunnels by the packet inside, or not. Default outer\n"
    "  --mtu N                   default 1500\n"
    "  --burst N                 packets at a time, up to 256. Default 64\n";

enum { PORTMAP = 256, MAC_UPDATING, NO_MAC_UPDATING, QUEUES, RSS, MTU, BURST };

const struct option long_options[] = {
    {"portmap", required_argument, NULL, PORTMAP},
    {"mac-updating", no_argument, NULL, MAC_UPDATING},
    {"no-mac-updating", no_argument, NULL, NO_MAC_UPDATING},
    {"queues", required_argument, NULL, QUEUES},
    {"rss", required_argument, NULL, RSS},
    {"mtu", required_argument, NULL, MTU},
    {"burst", required_argument, NULL, BURST},
    {0},
};

static const char *portmaps[SPW_MAX_PORTS];
static unsigned portmap_count;

int take_option(int option, const char *value)
{
    switch (option) {
    case 'q':
        return app_number("-q", value, 1, SPW_MAX_PORTS, &options.ports_per_worker);
    case QUEUES:
        return app_number("--queues", value, 1, 512, &options.queues);
    case RSS:
        options.inner_rss = !strcasecmp(value, "inner");
        if (!options.inner_rss && strcasecmp(value, "outer") != 0)
            return app_fail("--rss cannot be '%s'; give inner or outer", value);
        return 0;
    case MTU:
        return app_number("--mtu", value, 68, UINT16_MAX, &options.mtu);
    case BURST:
        return app_number("--burst", value, 1, MAX_BURST, &options.burst);
    case PORTMAP:
        if (portmap_count == SPW_MAX_PORTS)
            return app_fail("--portmap is given more often than there can be ports; use fewer");
        portmaps[portmap_count++] = value;
        return 0;
    case 'P':
        options.promiscuous = true;
        return 0;
    default:
        options.update_macs = option == MAC_UPDATING;
        return 0;
    }
}

static int add_pair(const char *first, const char *second, uint64_t *paired)
{
    const int ends[2] = {spw_port_find(first), spw_port_find(second)};
    const uint64_t before = *paired;

    for (int i = 0; i < 2; i++) {
        if (ends[i] < 0)
            return app_fail("--portmap: %s", spw_error());
        if (!port_enabled((unsigned)ends[i]))
            return app_fail("--portmap has port %d, which -p leaves out; add it to -p", ends[i]);
        if (before >> ends[i] & 1)
            return app_fail("--portmap has port %d in two pairs; put it in one", ends[i]);
        *paired |= UINT64_C(1) << ends[i];
        options.partner[ends[i]] = (unsigned)ends[!i];
    }
    return 0;
}

static int add_pairs(const char *portmap, uint64_t *paired)
{
    const char *at = portmap;

    do {
        char first[64], second[64];
        int len = 0;

        if (sscanf(at, " ( %63[^,() ] , %63[^,() ] )%n", first, second, &len) != 2 || !len)
            return app_fail("--portmap '%s' is not a list of pairs; write it as \"(0,2)(1,3)\"",
                            portmap);
        if (add_pair(first, second, paired))
            return -1;
        at += len;
        at += strspn(at, ", ");
    } while (*at);
    return 0;
}

static int follow_portmaps(void)
{
    uint64_t paired = 0;

    for (unsigned i = 0; i < portmap_count; i++)
        if (add_pairs(portmaps[i], &paired))
            return -1;
    for (unsigned port = 0; port < spw_port_count(); port++)
        if (port_enabled(port) && !(paired >> port & 1))
            fprintf(stderr,
                    "spinwire-l2fwd: port %u is in no pair of --portmap, so it is not used\n",
                    port);
    common.port_mask = paired;
    return 0;
}

int pair_ports(void)
{
    unsigned waiting = SPW_MAX_PORTS;

    if (portmap_count)
        return follow_portmaps();
    /* A port reflects until another comes to pair with it. */
    for (unsigned port = 0; port < spw_port_count(); port++) {
        if (!port_enabled(port))
            continue;
        if (waiting == SPW_MAX_PORTS) {
            options.partner[port] = waiting = port;
        } else {
            options.partner[port] = waiting;
            options.partner[waiting] = port;
            waiting = SPW_MAX_PORTS;
        }
    }
    return 0;
}
