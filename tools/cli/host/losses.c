/* SPDX-License-Identifier: BSD-3-Clause */
#include "losses.h"

#include <net/route.h>

#include "host.h"
#include "pci.h"
#include "sysfs.h"

enum { MAX_NESTING = 8 }; /* the kernel's own limit */

enum route { NO_ROUTE, SOME_ROUTE, DEFAULT_ROUTE };

/* Which of a table's columns hold what. Numbers are in hex, and a default route's mask is zero. */
static const struct route_table {
    const char *path;
    size_t interface, mask, flags;
} tables[] = {{"/proc/net/route", 0, 7, 3}, {"/proc/net/ipv6_route", 9, 1, 8}};

static enum route route_in_line(const struct route_table *table, char *line, const char *interface)
{
    const char *columns[10];
    char *rest;

    for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
        if (!(columns[i] = strtok_r(i ? NULL : line, " \t\n", &rest)))
            return NO_ROUTE;
    if (strcmp(columns[table->interface], interface) != 0 ||
        strtoul(columns[table->flags], NULL, 16) & RTF_REJECT)
        return NO_ROUTE;
    return strtoul(columns[table->mask], NULL, 16) ? SOME_ROUTE : DEFAULT_ROUTE;
}

static enum route widest_route(const char *interface)
{
    enum route widest = NO_ROUTE;

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        FILE *file = fopen(tables[i].path, "re");
        char line[512];

        while (file && fgets(line, sizeof(line), file)) {
            enum route route = route_in_line(&tables[i], line, interface);

            widest = route > widest ? route : widest;
        }
        if (file)
            fclose(file);
    }
    return widest;
}

static void print_interface(const char *name, const char *lower, enum route route)
{
    static const char *const routes[] = {"", ", which has routes", ", which has the default route"};

    if (!lower)
        printf("  interface %s", name);
    else if (path_exists("/sys/class/net/%s/bonding", name))
        printf("  %s as a member of bond %s", lower, name);
    else if (path_exists("/sys/class/net/%s/bridge", name))
        printf("  %s as a port of bridge %s", lower, name);
    else
        printf("  %s as a link under %s", lower, name);
    printf("%s\n", routes[route]);
}

enum { HAS_DEFAULT_ROUTE = 1, IS_OPEN_VSWITCH = 2 };

/* Goes through an interface and all those above it, and returns what it found of those two. */
static unsigned climb(const char *name, const char *lower, unsigned depth,
                      bool print) /* NOLINT(misc-no-recursion) */
{
    MATCHES(uppers, "/sys/class/net/%s/upper_*", name);
    enum route route = widest_route(name);
    unsigned found = (route == DEFAULT_ROUTE ? HAS_DEFAULT_ROUTE : 0) |
                     (strcmp(name, "ovs-system") == 0 ? IS_OPEN_VSWITCH : 0);

    if (print)
        print_interface(name, lower, route);
    for (size_t i = 0; depth < MAX_NESTING && i < uppers.gl_pathc; i++)
        found |= climb(match_name(&uppers, i) + strlen("upper_"), name, depth + 1, print);
    return found;
}

static unsigned climb_interfaces(const char *address, bool print)
{
    MATCHES(interfaces, PCI_FILE, address, "net/*");
    unsigned found = 0;

    for (size_t i = 0; i < interfaces.gl_pathc; i++)
        found |= climb(match_name(&interfaces, i), NULL, 0, print);
    if (print && !interfaces.gl_pathc)
        puts("  no interface of this network namespace, but it may have one in another");
    return found;
}

bool carries_default_route(const char *address)
{
    return climb_interfaces(address, false) & HAS_DEFAULT_ROUTE;
}

bool is_under_open_vswitch(const char *address)
{
    return climb_interfaces(address, false) & IS_OPEN_VSWITCH;
}

static void print_each(const char *address, const char *pattern, const char *what)
{
    MATCHES(matches, PCI_FILE, address, pattern);

    for (size_t i = 0; i < matches.gl_pathc; i++)
        printf("  %s%s\n", what, match_name(&matches, i));
}

void print_losses(const char *address)
{
    MATCHES(vfs, PCI_FILE, address, "virtfn*");

    printf("With %s on vfio-pci, the host loses:\n", address);
    climb_interfaces(address, true);
    print_each(address, "ptp/*", "PTP clock /dev/");
    print_each(address, "infiniband/*", "RDMA device ");
    for (size_t i = 0; i < vfs.gl_pathc; i++) {
        char vf[PCI_NAME_LEN], driver[PCI_NAME_LEN];

        pci_link_name(address, match_name(&vfs, i), vf);
        pci_link_name(vf, "driver", driver);
        printf("  VF %s (%s)\n", vf, *driver ? driver : "no driver");
    }
}
