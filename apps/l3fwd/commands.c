/* SPDX-License-Identifier: BSD-3-Clause */
#include "commands.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "hops.h"
#include "route_file.h"

static void describe_neighbour(FILE *out, uint32_t hop)
{
    const uint64_t macs = hops[hop].macs;
    const uint8_t *mac = (const uint8_t *)&macs;

    if (hop_details[hop].state == UNRESOLVED)
        fputs(" unresolved", out);
    else
        fprintf(out, " to %02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                mac[5]);
}

static void describe_way(FILE *out, uint32_t hop, const struct spw_route *host)
{
    static const char *const names[] = {[HOP_UNREACHABLE] = "unreachable",
                                        [HOP_BLACKHOLE] = "blackhole",
                                        [HOP_LOCAL] = "local",
                                        [HOP_KERNEL] = "by the kernel"};
    const struct hop_key *key = &hop_details[hop].key;
    char gateway[INET6_ADDRSTRLEN];

    if (hop < HOP_NEIGHBOUR) {
        fprintf(out, " %s", names[hop]);
        return;
    }
    if (key->version)
        fprintf(out, " via %s", address_text(key->version, key->address, gateway));
    fprintf(out, " port %u", key->port);
    describe_neighbour(
        out, key->kind == HOP_LINK ? neighbour_find(key->port, host->version, host->address) : hop);
}

static int describe_route(FILE *out, const struct spw_route *host)
{
    struct spw_route route = *host;
    char network[INET6_ADDRSTRLEN];
    const int err = spw_routes_match(routes, &route);

    if (err) {
        fprintf(out, "%s\n", err == -ENOENT ? "no route" : spw_error());
        return err != -ENOENT;
    }
    const struct hop_details *details = &hop_details[hop_of(route.value)];

    fprintf(out, "%s/%u", address_text(route.version, route.address, network), route.length);
    if (details->key.mtu)
        fprintf(out, " mtu %u", details->key.mtu);
    if (!details->members)
        describe_way(out, hop_of(route.value), host);
    for (unsigned i = 0; details->members && i < details->key.member_count; i++) {
        if (details->key.member_count > 1)
            fprintf(out, "%s weight %u", i ? "," : "", details->members[i].weight);
        describe_way(out, details->members[i].hop, host);
    }
    fputc('\n', out);
    return 0;
}

static int look_up(int argc, char **argv, FILE *out, void *unused)
{
    struct spw_route host;
    int err = 0;

    (void)unused;
    if (argc < 2) {
        fputs("lookup needs an address; give one, as in lookup 192.0.2.1\n", out);
        return 1;
    }
    for (int i = 1; i < argc; i++) {
        if (strchr(argv[i], '/') || !prefix_parse(argv[i], &host)) {
            fprintf(out, "'%.60s' is not an address; write one as 192.0.2.1 or 2001:db8::1\n",
                    argv[i]);
            return 1;
        }
    }
    pthread_mutex_lock(&hops_lock);
    for (int i = 1; !err && i < argc; i++) {
        prefix_parse(argv[i], &host);
        fprintf(out, "%s: ", argv[i]);
        err = describe_route(out, &host);
    }
    pthread_mutex_unlock(&hops_lock);
    return err;
}

static int show_table(int argc, char **argv, FILE *out, void *unused)
{
    struct spw_routes_stats stats = {.size = sizeof(stats)};
    unsigned next_hops = 0;

    (void)argv, (void)unused;
    if (argc > 1) {
        fputs("table takes no arguments; for one address, use lookup\n", out);
        return 1;
    }
    spw_routes_stats(routes, &stats);
    pthread_mutex_lock(&hops_lock);
    for (uint32_t hop = HOP_NEIGHBOUR; hop < hops_end; hop++)
        next_hops += hop_details[hop].key.kind != HOP_NO_ROUTE;
    pthread_mutex_unlock(&hops_lock);
    fprintf(out,
            "IPv4 routes: %" PRIu64 "\nIPv6 routes: %" PRIu64 "\nNext hops: %u\n"
            "Memory: %.1f MiB, of which lookups read %.1f MiB\n",
            stats.ipv4_routes, stats.ipv6_routes, next_hops, (double)stats.bytes / (1 << 20),
            (double)stats.lookup_bytes / (1 << 20));
    return 0;
}

int64_t read_count(void *count)
{
    return *(_Atomic int64_t *)count;
}

int commands_add(void)
{
    return spw_command_add("lookup", "ADDRESS...: the route that each takes", look_up, NULL) ||
           spw_command_add("table", "the size of the routing table", show_table, NULL) ||
           spw_metric_add("ipv4_routes", SPW_METRIC_GAUGE, read_count, (void *)&ipv4_route_count) ||
           spw_metric_add("ipv6_routes", SPW_METRIC_GAUGE, read_count, (void *)&ipv6_route_count);
}

void commands_remove(void)
{
    spw_command_remove("lookup");
    spw_command_remove("table");
}
