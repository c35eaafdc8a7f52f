/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "forward.h"

struct options options = {.port.size = sizeof(options.port),
                          .burst = DEFAULT_BURST,
                          .kernel_rate = 20000,
                          .netlink_buffer_kib = 65536};

const char usage[] =
    "  -P                        promiscuous mode\n"
    "  --routes FILE             routes of both versions, with PREFIX PORT on each line\n"
    "  --rule_ipv4 FILE          IPv4 routes in DPDK's form, as in R198.18.0.0/24 0\n"
    "  --rule_ipv6 FILE          the same for IPv6\n"
    "  --eth-dest PORT,MAC       where a port's frames go. Default 02:00:00:00:00:PORT\n"
    "  --kernel[=NAME]           give each port a TAP twin, NAME0 and so on, and follow Linux's\n"
    "                            routes and neighbours. Default name: spw\n"
    "  --kernel-rate N           packets a second of each kind that a queue hands to Linux;\n"
    "                            errors get a twentieth of it. Default 20000\n"
    "  --netlink-buffer KIB      room for Linux's news of routes. Default 65536\n"
    "  --config \"(0,0,2),...\"    the lcore of each receive queue, as (port,queue,lcore)\n"
    "  --queues N                or else N queues for each port, spread over the workers\n"
    "  --mtu N                   default 1500\n"
    "  --max-pkt-len N           the same as a frame's length, which is 18 more\n"
    "  --rx-queue-size N         packets in each receive queue. Default 1024\n"
    "  --tx-queue-size N         and in each transmit queue. Default: twice that\n"
    "  --rx-burst N              packets at a time, up to 256. Default 64\n";

enum {
    ROUTES = 256,
    RULE_IPV4,
    RULE_IPV6,
    ETH_DEST,
    KERNEL,
    KERNEL_RATE,
    NETLINK_BUFFER,
    CONFIG,
    QUEUES,
    MTU,
    MAX_PKT_LEN,
    RX_QUEUE_SIZE,
    TX_QUEUE_SIZE,
    RX_BURST,
    DISABLE_RSS,
    LOOKUP,
    MODE,
    ALG,
    EVENTS,
    LINK_SPEED,
    NEEDLESS,
};

const struct option long_options[] = {
    {"routes", required_argument, NULL, ROUTES},
    {"rule_ipv4", required_argument, NULL, RULE_IPV4},
    {"rule_ipv6", required_argument, NULL, RULE_IPV6},
    {"eth-dest", required_argument, NULL, ETH_DEST},
    {"kernel", optional_argument, NULL, KERNEL},
    {"kernel-rate", required_argument, NULL, KERNEL_RATE},
    {"netlink-buffer", required_argument, NULL, NETLINK_BUFFER},
    {"config", required_argument, NULL, CONFIG},
    {"queues", required_argument, NULL, QUEUES},
    {"mtu", required_argument, NULL, MTU},
    {"max-pkt-len", required_argument, NULL, MAX_PKT_LEN},
    {"rx-queue-size", required_argument, NULL, RX_QUEUE_SIZE},
    {"tx-queue-size", required_argument, NULL, TX_QUEUE_SIZE},
    {"rx-burst", required_argument, NULL, RX_BURST},
    {"disable-rss", no_argument, NULL, DISABLE_RSS},
    {"lookup", required_argument, NULL, LOOKUP},
    {"mode", required_argument, NULL, MODE},
    {"alg", required_argument, NULL, ALG},
    {"eventq-sched", required_argument, NULL, EVENTS},
    {"event-eth-rxqs", required_argument, NULL, EVENTS},
    {"event-vector", no_argument, NULL, EVENTS},
    {"event-vector-size", required_argument, NULL, EVENTS},
    {"event-vector-tmo", required_argument, NULL, EVENTS},
    {"eth-link-speed", required_argument, NULL, LINK_SPEED},
    {"hash-entry-num", required_argument, NULL, NEEDLESS},
    {"ipv6", no_argument, NULL, NEEDLESS},
    {"mbcache", required_argument, NULL, NEEDLESS},
    {"no-numa", no_argument, NULL, NEEDLESS},
    {"parse-ptype", no_argument, NULL, NEEDLESS},
    {"per-port-pool", no_argument, NULL, NEEDLESS},
    {"relax-rx-offload", no_argument, NULL, NEEDLESS},
    {"tx-burst", required_argument, NULL, NEEDLESS},
    {0},
};

/* Moves past a number of up to six digits and the character after it, and past any spaces. */
static bool take_number(const char **at, int base, char then, unsigned *number)
{
    const char *start = *at + strspn(*at, " ");
    char *end;

    *number = (unsigned)strtoul(start, &end, base);
    if (!isxdigit((unsigned char)*start) || end == start || end - start > 6)
        return false;
    end += strspn(end, " ");
    *at = end + !!*end;
    return *end == then;
}

static int take_config(const char *text)
{
    const char *at = text + strspn(text, " ");

    do {
        if (options.place_count == MAX_PLACES)
            return app_fail("--config has more than %d queues; give fewer", MAX_PLACES);
        struct place *place = &options.places[options.place_count++];

        if (*at++ != '(' || !take_number(&at, 10, ',', &place->port) ||
            !take_number(&at, 10, ',', &place->queue) || !take_number(&at, 10, ')', &place->lcore))
            return app_fail("--config '%s' is not a list of (port,queue,lcore); write it as "
                            "\"(0,0,2),(1,0,3)\"",
                            text);
        at += strspn(at, ", ");
    } while (*at);
    return 0;
}

static int take_destination(const char *text)
{
    const char *at = text;
    const char separator = strchr(text, '-') ? '-' : ':';
    unsigned port, byte;
    bool is_good = take_number(&at, 10, ',', &port) && port < SPW_MAX_PORTS;

    for (unsigned i = 0; is_good && i < SPW_MAC_LEN; i++) {
        is_good = take_number(&at, 16, (char)(i + 1 < SPW_MAC_LEN ? separator : '\0'), &byte) &&
                  byte <= UINT8_MAX;
        options.destinations[port][i] = (uint8_t)byte;
    }
    if (!is_good)
        return app_fail("--eth-dest '%s' is not a port's number and an address; write it as "
                        "0,02:00:00:00:00:01",
                        text);
    options.has_destination |= UINT64_C(1) << port;
    return 0;
}

static int take_file(const char *option, const char *path, unsigned version)
{
    if (options.file_count == MAX_FILES)
        return app_fail("there are more than %d files of routes; join some", MAX_FILES);
    options.files[options.file_count++] = (struct route_source){option, path, version};
    return 0;
}

static int take_twin_prefix(const char *name)
{
    size_t len = 0;

    while (isalnum((unsigned char)name[len]) || name[len] == '-' || name[len] == '_')
        len++;
    if (!len || len > 13 || name[len])
        return app_fail("--kernel=%s cannot start an interface's name; give 1 to 13 letters, "
                        "digits, '-' and '_'",
                        name);
    options.twin_prefix = name;
    return 0;
}

static int take_frame_length(const char *value)
{
    enum { HEADER_AND_FCS = 18 };

    if (app_number("--max-pkt-len", value, 68 + HEADER_AND_FCS, UINT16_MAX, &options.port.mtu))
        return -1;
    options.port.mtu -= HEADER_AND_FCS;
    return 0;
}

static int refuse_lookup(const char *option, const char *value)
{
    return app_fail("%s%s is not offered, as spinwire-l3fwd routes by the longest prefix; leave it "
                    "out, and use --flow to filter packets",
                    option, value);
}

static int refuse_events(void)
{
    return app_fail("Spinwire has no event devices; leave out --mode and the --event options");
}

int take_option(int option, const char *value)
{
    switch (option) {
    case 'P':
        options.port.promiscuous = true;
        return 0;
    case ROUTES:
        return take_file("--routes", value, 0);
    case RULE_IPV4:
        return take_file("--rule_ipv4", value, 4);
    case RULE_IPV6:
        return take_file("--rule_ipv6", value, 6);
    case ETH_DEST:
        return take_destination(value);
    case KERNEL:
        return take_twin_prefix(value ? value : "spw");
    case KERNEL_RATE:
        return app_number("--kernel-rate", value, 1, 100000000, &options.kernel_rate);
    case NETLINK_BUFFER:
        return app_number("--netlink-buffer", value, 16, 1 << 20, &options.netlink_buffer_kib);
    case CONFIG:
        return take_config(value);
    case QUEUES:
        return app_number("--queues", value, 1, MAX_QUEUES, &options.port.rx_queues);
    case MTU:
        return app_number("--mtu", value, 68, UINT16_MAX, &options.port.mtu);
    case MAX_PKT_LEN:
        return take_frame_length(value);
    case RX_QUEUE_SIZE:
        return app_number("--rx-queue-size", value, 64, 32768, &options.port.rx_descriptors);
    case TX_QUEUE_SIZE:
        return app_number("--tx-queue-size", value, 64, 32768, &options.port.tx_descriptors);
    case RX_BURST:
        return app_number("--rx-burst", value, 1, MAX_BURST, &options.burst);
    case DISABLE_RSS:
        options.disable_rss = true;
        return 0;
    case 'E':
        return refuse_lookup("-E", "");
    case ALG:
        return refuse_lookup("--alg ", value);
    case LOOKUP:
        return !strcmp(value, "lpm") || !strcmp(value, "fib") ? 0
                                                              : refuse_lookup("--lookup ", value);
    case MODE:
        return !strcmp(value, "poll") ? 0 : refuse_events();
    case EVENTS:
        return refuse_events();
    case LINK_SPEED:
        return app_fail("--eth-link-speed is not offered; leave it out, and set the speed at the "
                        "link's other end");
    default:
        return 0;
    }
}

int check_options(void)
{
    const uint64_t strays = options.has_destination >> (spw_port_count() - 1) >> 1;

    if (options.twin_prefix && options.file_count)
        return app_fail("--kernel takes its routes from Linux, and not from %s; add them with `ip "
                        "route add`",
                        options.files[0].option);
    if (options.twin_prefix && options.has_destination)
        return app_fail("--kernel takes its neighbours from Linux, and not from --eth-dest; add "
                        "them with `ip neighbour add`");
    if (options.place_count && options.port.rx_queues)
        return app_fail("--config and --queues both choose the queues; give one of them");
    if (strays)
        return app_fail("--eth-dest names a port past the last, which is %u; leave that one out",
                        spw_port_count() - 1);
    return 0;
}
