/* SPDX-License-Identifier: BSD-3-Clause */
#include "route_file.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hops.h"

enum { MAX_FILE_MIB = 256, MAX_FIELDS = 3 };

#define SEPARATORS " \t\f,;|\"'"
#define DIGITS "0123456789"
#define BAD_LINE(reader, format, ...) \
    app_fail("%s:%u: " format, (reader)->source->path, (reader)->line, __VA_ARGS__)

struct reader {
    const struct route_source *source;
    struct route_list *list;
    unsigned line;
    bool has_routes;
};

static int out_of_memory(void)
{
    return app_fail("out of memory for the routes; free some, or give fewer");
}

int route_list_add(struct route_list *list, const struct spw_route *route)
{
    if (list->count == list->room) {
        const size_t room = 2 * list->room + 64;
        struct spw_route *larger = reallocarray(list->routes, room, sizeof(*larger));

        if (!larger)
            return out_of_memory();
        list->routes = larger;
        list->room = room;
    }
    list->routes[list->count++] = *route;
    return 0;
}

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, DIGITS)];
}

bool prefix_parse(const char *text, struct spw_route *route)
{
    char address[INET6_ADDRSTRLEN] = "";
    const size_t len = strcspn(text, "/");

    if (len >= sizeof(address) || (text[len] && !is_number(text + len + 1)))
        return false;
    memcpy(address, text, len);
    const bool is_ipv6 = strchr(address, ':');
    const unsigned long longest = is_ipv6 ? 128 : 32;
    const unsigned long length = text[len] ? strtoul(text + len + 1, NULL, 10) : longest;

    *route = (struct spw_route){.version = is_ipv6 ? 6 : 4, .length = (uint8_t)length};
    return length <= longest && inet_pton(is_ipv6 ? AF_INET6 : AF_INET, address, route->address);
}

const char *address_text(unsigned version, const uint8_t *address, char text[INET6_ADDRSTRLEN])
{
    return inet_ntop(version == 4 ? AF_INET : AF_INET6, address, text, INET6_ADDRSTRLEN);
}

/* Returns whether any was set. */
static bool clear_host_bits(struct spw_route *route)
{
    unsigned found = 0, mask = 0xffU >> route->length % 8;

    for (unsigned i = route->length / 8U; i < sizeof(route->address); i++, mask = 0xff) {
        found |= route->address[i] & mask;
        route->address[i] &= (uint8_t)~mask;
    }
    return found;
}

static int take_route(struct reader *reader, const char *prefix, const char *port_name)
{
    const unsigned version = reader->source->version;
    struct spw_route route;
    char network[INET6_ADDRSTRLEN];

    if (!prefix_parse(prefix, &route))
        return BAD_LINE(reader,
                        "'%.60s' is not a prefix; write one as 192.0.2.0/24, 2001:db8::/32 or "
                        "0.0.0.0/0, and then its port",
                        prefix);
    if (version && route.version != version)
        return BAD_LINE(reader, "%s is not IPv%u; move it to --rule_ipv%u, or use --routes", prefix,
                        version, route.version);
    if (!port_name)
        return BAD_LINE(reader, "%s has no port; write its number after the prefix", prefix);
    /* DPDK clears them without a word. */
    if (clear_host_bits(&route) && !version)
        return BAD_LINE(reader, "%s has bits set past its length; write %s/%u, or a longer length",
                        prefix, address_text(route.version, route.address, network), route.length);
    const long port = is_number(port_name) ? strtol(port_name, NULL, 10) : spw_port_find(port_name);

    reader->has_routes = true;
    if (port < 0)
        return BAD_LINE(reader, "'%.60s' is not a port; give a port's number or name", port_name);
    if (port >= SPW_MAX_PORTS || !port_enabled((unsigned)port)) {
        reader->list->left_out++;
        return version ? 0
                       : BAD_LINE(reader, "port %.60s is not in use; add it, or give another",
                                  port_name);
    }
    if (reader->list->count == MAX_ROUTES)
        return BAD_LINE(reader, "this is past the limit of %d routes; give fewer", MAX_ROUTES);
    route.value = (uint32_t)port;
    return route_list_add(reader->list, &route);
}

/* Anything that may have been meant as a route is none, so that no slip is passed over. */
static bool is_title(char *const *fields, unsigned count)
{
    struct spw_route route;

    for (unsigned i = 0; i < count; i++)
        if (prefix_parse(fields[i], &route) ||
            (strchr(fields[i], '/') && strpbrk(fields[i], ".:") && strpbrk(fields[i], DIGITS)))
            return false;
    return strcasecmp(fields[0], "default") != 0 && (count != 2 || !is_number(fields[1]));
}

static int take_line(struct reader *reader, char *line)
{
    char *fields[MAX_FIELDS] = {0}, *rest;
    unsigned count = 0;

    line[strcspn(line, "#")] = '\0';
    /* The marks of files that were joined, and spaces that were copied from a web page. */
    for (char *at = line; (at = strstr(at, "\xef\xbb\xbf"));)
        memset(at, ' ', 3);
    for (char *at = line; (at = strstr(at, "\xc2\xa0"));)
        memset(at, ' ', 2);
    line += strspn(line, SEPARATORS);
    /* DPDK's mark of a route. A word that starts with an R has no dot or colon. */
    if (toupper((unsigned char)*line) == 'R' &&
        (strspn(line + 1, SEPARATORS) || strcspn(line, ".:") < strcspn(line, SEPARATORS)))
        line++;
    while (count < MAX_FIELDS && (fields[count] = strtok_r(count ? NULL : line, SEPARATORS, &rest)))
        count++;
    if (!count || (!reader->has_routes && is_title(fields, count)))
        return 0;
    if (*fields[0] == '@')
        return BAD_LINE(reader, "%s", "this is an ACL's rule; give routes, and filter with --flow");
    const bool is_port_first = fields[1] && !strchr(fields[0], '/') &&
                               strpbrk(fields[1], strpbrk(fields[0], ".:") ? "/" : "/.:");

    if (take_route(reader, fields[is_port_first], fields[!is_port_first]))
        return -1;
    /* DPDK reads no further. */
    return fields[2] && !reader->source->version
               ? BAD_LINE(reader,
                          "'%.60s' is a third column; give only a prefix and a port, and "
                          "start a comment with #",
                          fields[2])
               : 0;
}

static int take_lines(struct reader *reader, char *text, char *end)
{
    *end = '\0';
    for (char *line = text; line < end; line++) {
        char *const start = line;

        reader->line++;
        line += strcspn(line, "\r\n");
        if (!*line && line < end)
            return BAD_LINE(reader, "%s", "this is not text; unpack the file, or save it as UTF-8");
        if (line[0] == '\r' && line[1] == '\n')
            *line++ = '\0';
        *line = '\0';
        if (take_line(reader, start))
            return -1;
    }
    return reader->has_routes ? 0
                              : app_fail("%s has no routes; write a prefix and a port on each "
                                         "line, as in 192.0.2.0/24 1",
                                         reader->source->path);
}

int route_file_parse(const struct route_source *source, char *text, size_t size,
                     struct route_list *list)
{
    struct reader reader = {.source = source, .list = list};

    if (size < 2 || (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0))
        return take_lines(&reader, text, text + size);
    size_t room = 2 * size;
    char *utf8 = malloc(room + 1), *end = utf8;
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    const bool has_decoder = (intptr_t)decoder != -1;
    const int err = !utf8 ? out_of_memory()
                    : has_decoder && iconv(decoder, &text, &size, &end, &room) != (size_t)-1
                        ? take_lines(&reader, utf8, end)
                        : app_fail("%s cannot be read as UTF-16; save it as UTF-8", source->path);

    if (has_decoder)
        iconv_close(decoder);
    free(utf8);
    return err;
}

int route_file_read(const struct route_source *source, struct route_list *list)
{
    /* Only the pages that the file fills take memory, and a pipe needs no other treatment. */
    const size_t limit = (size_t)MAX_FILE_MIB << 20;
    char *text = malloc(limit + 1);

    if (!text)
        return out_of_memory();
    FILE *file = !strcmp(source->path, "-") ? stdin : fopen(source->path, "re");
    const size_t size = file ? fread(text, 1, limit + 1, file) : 0;
    int err;

    if (!file || ferror(file))
        err = app_fail("%s cannot read '%s': %s; give a file of routes", source->option,
                       source->path, strerror(errno));
    else if (size > limit)
        err = app_fail("%s is larger than %d MiB, the limit for a file of routes; split it",
                       source->path, MAX_FILE_MIB);
    else
        err = route_file_parse(source, text, size, list);
    if (file && file != stdin)
        fclose(file);
    free(text);
    return err;
}
