/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The calls of <spinwire/routes.h>. A change goes into the trees, then is planned for the images,
 * and only when nothing can fail any more is it shown to readers.
 */
#include <arpa/inet.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/util.h"
#include "route_lookup.h"
#include "sched/control.h"
#include "sched/worker.h"

enum { DEFAULT_MAX_ROUTES = 4000000, DEFAULT_MAX_BYTES = 1 << 30, FEW = 256 };

struct family {
    struct route_tree tree;
    struct route_writer writer;
    size_t most_routes, nodes_at_prune; /* since and at the last tidying */
    _Atomic uint64_t routes;
};

struct spw_routes {
    struct route_image *images[VERSIONS];
    route_lookup *lookups[VERSIONS];

    /* Readers' cache line ends here. */
    pthread_mutex_t lock __attribute__((aligned(2 * CACHE_LINE)));
    struct spw_routes_config config;
    struct family families[VERSIONS];
    _Atomic uint64_t bytes, lookup_bytes;
};

void spw_routes_lookup4(const struct spw_routes *routes, const uint32_t *addresses,
                        uint32_t *values, unsigned count)
{
    routes->lookups[IPV4](spw_rcu_read(&routes->images[IPV4]), (const uint8_t *)addresses, values,
                          count);
}

void spw_routes_lookup6(const struct spw_routes *routes, const void *addresses, uint32_t *values,
                        unsigned count)
{
    routes->lookups[IPV6](spw_rcu_read(&routes->images[IPV6]), addresses, values, count);
}

static struct family *family_of(struct spw_routes *routes, const struct spw_route *route)
{
    return &routes->families[route->version == 4 ? IPV4 : IPV6];
}

static size_t image_bytes(const struct family *family)
{
    const struct route_writer *writer = &family->writer;

    return writer->successor ? writer->successor->size : writer->image ? writer->image->size : 0;
}

static size_t bytes_held(const struct spw_routes *routes)
{
    size_t bytes = sizeof(*routes);

    for (unsigned version = 0; version < VERSIONS; version++)
        bytes += routes->families[version].tree.bytes + image_bytes(&routes->families[version]);
    return bytes;
}

static int fail_too_large(const struct spw_routes *routes)
{
    return fail(ENOSPC,
                "the routes need more than the table's %llu bytes, or 1 GiB for one version's "
                "lookups; raise max_bytes, or use fewer long and scattered prefixes",
                (unsigned long long)routes->config.max_bytes);
}

static int plan(struct spw_routes *routes, struct family *family, bool afresh)
{
    const size_t most = routes->config.max_bytes, rest = bytes_held(routes) - image_bytes(family);
    const int err =
        route_image_plan(&family->writer, &family->tree, afresh, most - min_u64(rest, most));

    return err == -ENOSPC ? fail_too_large(routes) : err;
}

static void commit(struct spw_routes *routes, struct family *family)
{
    route_image_commit(&family->writer, &family->tree, &routes->images[family - routes->families]);
}

/* Removing a route frees nothing, as it often comes back. This catches up, seldom enough. */
static void tidy(struct spw_routes *routes, struct family *family)
{
    struct route_tree *tree = &family->tree;
    const bool has_shrunk = family->most_routes > 4 * tree->routes + FEW;

    if (has_shrunk || tree->nodes > 2 * family->nodes_at_prune + FEW) {
        route_tree_prune(tree, false);
        family->nodes_at_prune = tree->nodes;
    }
    if (has_shrunk && plan(routes, family, true) == 0)
        commit(routes, family);
    if (has_shrunk || tree->routes > family->most_routes)
        family->most_routes = tree->routes;
}

static void publish_stats(struct spw_routes *routes)
{
    size_t bytes = bytes_held(routes), lookup_bytes = 0;

    for (struct family *family = routes->families; family < routes->families + VERSIONS; family++) {
        atomic_store_explicit(&family->routes, family->tree.routes, memory_order_relaxed);
        bytes += route_writer_bytes(&family->writer);
        lookup_bytes += image_bytes(family);
    }
    atomic_store_explicit(&routes->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&routes->lookup_bytes, lookup_bytes, memory_order_relaxed);
}

int spw_routes_create(struct spw_routes **result, const struct spw_routes_config *given)
{
    MAY_BLOCK_OR_RETURN();
    struct spw_routes_config config;
    int err = sized_in(&config, sizeof(config), given, "spw_routes_config");

    *result = NULL;
    if (err)
        return err;
    const int numa_node = config_node(config.numa_node);
    if (numa_node < 0)
        return numa_node;
    if (!config.max_routes)
        config.max_routes = DEFAULT_MAX_ROUTES;
    if (!config.max_bytes)
        config.max_bytes = DEFAULT_MAX_BYTES;

    struct spw_routes *routes = aligned_alloc(_Alignof(struct spw_routes), sizeof(*routes));
    if (!routes)
        return fail_no_memory();
    *routes = (struct spw_routes){.lock = PTHREAD_MUTEX_INITIALIZER, .config = config};
    for (unsigned version = 0; version < VERSIONS; version++) {
        routes->lookups[version] = route_lookup_for(version);
        routes->families[version].writer.numa_node = numa_node;
    }
    publish_stats(routes);
    *result = routes;
    return 0;
}

void spw_routes_destroy(struct spw_routes *routes)
{
    for (unsigned version = 0; routes && version < VERSIONS; version++) {
        route_tree_prune(&routes->families[version].tree, true);
        route_writer_finish(&routes->families[version].writer);
    }
    free(routes);
}

static int fail_route(const struct spw_route *route, const char *problem)
{
    char text[INET6_ADDRSTRLEN];

    inet_ntop(route->version == 4 ? AF_INET : AF_INET6, route->address, text, sizeof(text));
    return fail(EINVAL, "the route %s/%u %s", text, route->length, problem);
}

static int check_length(const struct spw_route *route)
{
    if (route->version != 4 && route->version != 6)
        return fail(EINVAL, "a route's version is %u; give 4 or 6", route->version);
    if (route->length > (route->version == 4 ? 32 : 128))
        return fail_route(route, "is too long; IPv4 has up to 32 bits, and IPv6 up to 128");
    return 0;
}

static int check_change(const struct spw_route *route)
{
    const unsigned bytes = route->version == 4 ? 4 : 16;
    const int err = check_length(route);

    if (err)
        return err;
    for (unsigned i = route->length / 8U, mask = 0xffU >> route->length % 8; i < bytes; i++) {
        if (route->address[i] & mask)
            return fail_route(route, "has bits set past its length; clear them, or lengthen it");
        mask = 0xff;
    }
    if (route->value > SPW_ROUTE_MAX_VALUE && route->value != SPW_NO_ROUTE)
        return fail_route(route, "has a value over 16777215; use an index into an array instead");
    return 0;
}

static int check_limits(const struct spw_routes *routes)
{
    const struct family *families = routes->families;

    if (families[IPV4].tree.routes + families[IPV6].tree.routes > routes->config.max_routes)
        return fail(ENOSPC, "the table is full at %u routes; remove some, or raise max_routes",
                    routes->config.max_routes);
    return bytes_held(routes) > routes->config.max_bytes ? fail_too_large(routes) : 0;
}

/* `former` has room for what each change replaces. */
static int change(struct spw_routes *routes, const struct spw_route *changes, size_t count,
                  uint32_t *former)
{
    const size_t bytes_before = bytes_held(routes);
    bool touched[VERSIONS] = {false};
    size_t done = 0;
    int err = 0;

    while (done < count && !err) {
        struct family *family = family_of(routes, &changes[done]);

        touched[family - routes->families] = true;
        if (done % PREFETCH_MAX == 0)
            route_image_prefetch(&family->writer, &family->tree, &changes[done],
                                 min_u64(count - done, PREFETCH_MAX));
        former[done] = changes[done].value + 1;
        if (!route_tree_swap(&family->tree, &changes[done], &former[done]))
            err = fail_no_memory();
        else if (changes[done++].value != SPW_NO_ROUTE)
            err = check_limits(routes);
    }
    for (unsigned version = 0; version < VERSIONS && !err; version++)
        if (touched[version])
            err = plan(routes, &routes->families[version], false);
    while (err && done--)
        route_tree_swap(&family_of(routes, &changes[done])->tree, &changes[done], &former[done]);

    for (unsigned version = 0; version < VERSIONS; version++) {
        if (touched[version] && err)
            route_image_abandon(&routes->families[version].writer);
        else if (touched[version])
            commit(routes, &routes->families[version]);
    }
    const bool has_litter =
        err && bytes_held(routes) > min_u64(bytes_before + MIB / 16, routes->config.max_bytes);
    for (unsigned version = 0; version < VERSIONS; version++) {
        if (touched[version] && has_litter)
            route_tree_prune(&routes->families[version].tree, false);
        else if (touched[version])
            tidy(routes, &routes->families[version]);
    }
    publish_stats(routes);
    return err;
}

int spw_routes_change(struct spw_routes *routes, const struct spw_route *changes, size_t count)
{
    MAY_BLOCK_OR_RETURN();
    uint32_t few[FEW];
    int err = 0;

    for (size_t i = 0; i < count; i++)
        if ((err = check_change(&changes[i])))
            return err;
    uint32_t *former = count <= FEW ? few : calloc(count, sizeof(*former));
    if (!former)
        return fail_no_memory();
    pthread_mutex_lock(&routes->lock);
    err = change(routes, changes, count, former);
    pthread_mutex_unlock(&routes->lock);
    if (former != few)
        free(former);
    return err;
}

int spw_routes_match(struct spw_routes *routes, struct spw_route *route)
{
    MAY_BLOCK_OR_RETURN();
    const int err = check_length(route);

    if (err)
        return err;
    pthread_mutex_lock(&routes->lock);
    const bool found = route_tree_match(&family_of(routes, route)->tree, route);
    pthread_mutex_unlock(&routes->lock);
    return found ? 0 : fail(ENOENT, "no route covers that address");
}

int spw_routes_next(struct spw_routes *routes, struct spw_route *route)
{
    MAY_BLOCK_OR_RETURN();
    const int err = route->version ? check_length(route) : 0;
    struct spw_route next = *route;
    bool found = false;

    if (err)
        return err;
    pthread_mutex_lock(&routes->lock);
    for (next.version = route->version == 6 ? 6 : 4; next.version <= 6; next.version += 2) {
        found =
            route_tree_next(&family_of(routes, &next)->tree, &next, next.version != route->version);
        if (found) {
            *route = next;
            break;
        }
    }
    pthread_mutex_unlock(&routes->lock);
    return found;
}

int spw_routes_stats(const struct spw_routes *routes, struct spw_routes_stats *stats)
{
    const struct spw_routes_stats ours = {
        .size = sizeof(ours),
        .ipv4_routes = routes->families[IPV4].routes,
        .ipv6_routes = routes->families[IPV6].routes,
        .bytes = routes->bytes,
        .lookup_bytes = routes->lookup_bytes,
    };

    return sized_out(stats, &ours, sizeof(ours), "spw_routes_stats");
}
