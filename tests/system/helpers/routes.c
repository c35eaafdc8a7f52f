/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads lines. `ADDRESS/LENGTH VALUE` adds a route, and an address alone waits for its burst. For
 * each address it prints the value that a lookup gives, and the length and value of its match.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <spinwire/spinwire.h>

enum { BURST = 61 };

static struct spw_routes *table;
static struct spw_route burst[BURST];
static unsigned count;

static void check(int result)
{
    if (result)
        errx(1, "%s", spw_error());
}

static void answer_burst(void)
{
    uint32_t ipv4[BURST], values[BURST];
    uint8_t ipv6[BURST][16];

    for (unsigned i = 0; i < count; i++) {
        memcpy(&ipv4[i], burst[i].address, sizeof(ipv4[i]));
        memcpy(ipv6[i], burst[i].address, sizeof(ipv6[i]));
    }
    spw_rcu_enter();
    if (burst[0].version == 4)
        spw_routes_lookup4(table, ipv4, values, count);
    else
        spw_routes_lookup6(table, ipv6, values, count);
    spw_rcu_leave();
    for (unsigned i = 0; i < count; i++) {
        if (spw_routes_match(table, &burst[i]) == 0)
            printf("%u %u %u\n", values[i], burst[i].length, burst[i].value);
        else
            printf("%u none\n", values[i]);
    }
}

int main(int argc, char **argv)
{
    check(spw_init(&argc, &argv, NULL));
    check(spw_routes_create(&table, NULL));
    for (char line[80], *rest; (rest = fgets(line, sizeof(line), stdin));) {
        const bool is_ipv6 = strchr(line, ':'), is_route = strchr(line, '/');
        struct spw_route route = {.version = is_ipv6 ? 6 : 4, .length = is_ipv6 ? 128 : 32};

        if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, strsep(&rest, "/\n"), route.address) != 1)
            errx(1, "'%s' is not an address", line);
        if (is_route) {
            route.length = (uint8_t)strtoul(rest, &rest, 10);
            route.value = (uint32_t)strtoul(rest, NULL, 10);
            check(spw_routes_change(table, &route, 1));
            continue;
        }
        if (count == BURST || (count && route.version != burst[0].version)) {
            answer_burst();
            count = 0;
        }
        burst[count++] = route;
    }
    answer_burst();
    spw_routes_destroy(table);
    check(spw_cleanup());
    return 0;
}
