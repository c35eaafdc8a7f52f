/* SPDX-License-Identifier: BSD-3-Clause */
/* l3fwd's files of routes. What is read must be sound, and read the same once it is written out. */
#include <stdarg.h>

#include "../../apps/l3fwd/route_file.h"
#include "fuzz.h"

struct common_options common = {.port_mask = 0x8000000000000007};
static bool has_message;

int app_fail(const char *format, ...)
{
    char message[256];
    va_list arguments;

    va_start(arguments, format);
    has_message = vsnprintf(message, sizeof(message), format, arguments) > 0;
    va_end(arguments);
    return -1;
}

static void read_again(const struct spw_route *route)
{
    char address[INET6_ADDRSTRLEN], line[80];
    struct route_list list = {0};
    const int len = snprintf(line, sizeof(line), "%s/%u %u",
                             address_text(route->version, route->address, address), route->length,
                             route->value);

    require(
        !route_file_parse(&(struct route_source){"--routes", "file", 0}, line, (size_t)len, &list));
    require(list.count == 1 && !memcmp(list.routes, route, sizeof(*route)));
    free(list.routes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (unsigned version = 0; version <= 6; version += version ? 2 : 4) {
        struct route_list list = {0};
        char *text = malloc(size + 1);

        require(text);
        memcpy(text, data, size);
        has_message = false;
        const bool failed = route_file_parse(&(struct route_source){"--routes", "file", version},
                                             text, size, &list);

        require(failed == has_message && (failed || list.count || list.left_out));
        for (size_t i = 0; i < list.count; i++) {
            require(!version || list.routes[i].version == version);
            read_again(&list.routes[i]);
        }
        free(list.routes);
        free(text);
    }
    return 0;
}
