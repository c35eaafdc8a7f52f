/* SPDX-License-Identifier: BSD-3-Clause */
#include "twins.h"

#include <stdio.h>
#include <string.h>

#include "../ports.h"
#include "messages.h"

/* As of the last look. */
static struct pair {
    struct twin_settings port, twin;
    bool lacks_carrier;
} pairs[SPW_MAX_PORTS];

/* The first character of a setting under /proc/sys/net, or EOF. */
static int use_setting(const char *version, const char *interface, const char *name, bool sets)
{
    char path[128];

    snprintf(path, sizeof(path), "/proc/sys/net/%s/conf/%s/%s", version, interface, name);
    FILE *file = fopen(path, sets ? "we" : "re");

    if (!file)
        return EOF;
    const int value = sets ? fputc('1', file) : fgetc(file);

    return fclose(file) ? EOF : value;
}

static struct twin_settings settings_of(unsigned port)
{
    return (struct twin_settings){.mac = router_ports[port].mac, .mtu = router_ports[port].mtu};
}

/* IPv6 has one switch for the whole host, which is not ours to turn. */
void twins_set_up(void)
{
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++) {
        const char *name = twins[port].name;

        if (!is_routed(port))
            continue;
        pairs[port].port = pairs[port].twin = settings_of(port);
        if (use_setting("ipv4", name, "forwarding", false) != '1' &&
            use_setting("ipv4", name, "forwarding", true) != '1')
            fprintf(stderr,
                    "spinwire-l3fwd: Linux does not forward on %s, so it will find no hosts and "
                    "send no errors; run `sysctl net.ipv4.ip_forward=1`\n",
                    name);
    }
    if (use_setting("ipv6", "all", "forwarding", false) == '0')
        fputs("spinwire-l3fwd: Linux does not forward IPv6, so it will find no hosts and send no "
              "errors for that; run `sysctl net.ipv6.conf.all.forwarding=1`\n",
              stderr);
}

static bool differ(const struct twin_settings *one, const struct twin_settings *other)
{
    return one->mac != other->mac || one->mtu != other->mtu;
}

static int change(unsigned port, const struct twin_settings *settings)
{
    struct spw_port_info info = {.size = sizeof(info)};
    struct spw_port_change wanted = {.size = sizeof(wanted)};

    if (spw_port_info(port, &info))
        return -1;
    if (info.mtu != settings->mtu)
        wanted.mtu = settings->mtu;
    if (memcmp(info.mac, &settings->mac, SPW_MAC_LEN) != 0)
        memcpy(wanted.mac, &settings->mac, SPW_MAC_LEN);
    else if (!wanted.mtu)
        return 0;
    return spw_port_change(port, &wanted);
}

static void follow(unsigned port)
{
    struct spw_link link = {.size = sizeof(link)};
    struct pair *pair = &pairs[port];
    const struct twin *twin = &twins[port];
    const struct twin_settings own = settings_of(port), *shown = &twin_settings[port];
    const struct twin_settings *newer = differ(shown, &pair->twin)  ? shown
                                        : differ(&own, &pair->port) ? &own
                                                                    : NULL;

    router_ports[port].is_down = !shown->is_up;
    if (newer && (change(port, newer) || change(twin->port, newer)))
        fprintf(stderr, "spinwire-l3fwd: port %u and %s differ in their address or MTU: %s\n", port,
                twin->name, spw_error());
    pair->twin = *shown;
    pair->port = newer == shown ? settings_of(port) : own;
    if (!spw_port_link(port, &link) && link.up == pair->lacks_carrier &&
        !spw_port_set_link(twin->port, link.up))
        pair->lacks_carrier = !link.up;
}

void twins_follow(void)
{
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++)
        if (is_routed(port))
            follow(port);
}
