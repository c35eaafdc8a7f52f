/* SPDX-License-Identifier: BSD-3-Clause */
/* Files of routes, whichever program saved them. */
#ifndef L3FWD_ROUTE_FILE_H
#define L3FWD_ROUTE_FILE_H

#include <arpa/inet.h>

#include "options.h"

/* Each route's value is its port. */
struct route_list {
    struct spw_route *routes;
    size_t count, room;
    size_t left_out; /* routes in DPDK's files for ports that are not in use */
};

/* Both add to the list, or fail by app_fail(). The second changes the text, and the byte past it.
 */
int route_file_read(const struct route_source *source, struct route_list *list);
int route_file_parse(const struct route_source *source, char *text, size_t size,
                     struct route_list *list);

int route_list_add(struct route_list *list, const struct spw_route *route);

/* An address with no length is a host's. Bits past the length are left as they are. */
bool prefix_parse(const char *text, struct spw_route *route);

/* Writes the address alone. */
const char *address_text(unsigned version, const uint8_t *address, char text[INET6_ADDRSTRLEN]);

#endif
