/* SPDX-License-Identifier: BSD-3-Clause */
#include "rib.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 1 << 20, BATCH = 4096 };

/* Of several routes with one prefix and rank, this is the one that Linux uses. */
struct entry {
    struct entry *next;
    struct rib_route route;
    uint32_t reading;
    bool hides_others;
};

static struct entry *buckets[BUCKETS]; /* by prefix */
static size_t entry_count;
static struct spw_route changes[BATCH];
static size_t change_count;
static char failure[512];

static struct entry **bucket_of(const struct spw_route *prefix)
{
    return &buckets[hash_of(prefix, sizeof(*prefix)) % BUCKETS];
}

static bool is_for(const struct entry *entry, const struct spw_route *prefix)
{
    return !memcmp(&entry->route.prefix, prefix, sizeof(*prefix));
}

/* The link to its entry, or the one at the end of the bucket. */
static struct entry **find(const struct rib_route *route)
{
    struct entry **link = bucket_of(&route->prefix);

    while (*link && !(is_for(*link, &route->prefix) && (*link)->route.rank == route->rank))
        link = &(*link)->next;
    return link;
}

const char *rib_commit(void)
{
    const int err = routes_change(changes, change_count);

    change_count = 0;
    if (err == -ENOSPC)
        snprintf(failure, sizeof(failure),
                 "Linux's routes " TOO_MANY_ROUTES "; have the routing daemon filter them",
                 MAX_ROUTES);
    else if (err)
        snprintf(failure, sizeof(failure), "%s", spw_error());
    return *failure ? failure : NULL;
}

static void choose_best(const struct spw_route *prefix)
{
    const struct rib_route *best = NULL;

    for (const struct entry *entry = *bucket_of(prefix); entry; entry = entry->next)
        if (is_for(entry, prefix) && entry->route.hop && (!best || entry->route.rank < best->rank))
            best = &entry->route;
    if (change_count == BATCH)
        rib_commit();
    changes[change_count] = *prefix;
    changes[change_count++].value = value_of(best ? best->hop : HOP_NO_ROUTE);
}

static void store(struct entry **link, const struct rib_route *route)
{
    if (!*link) {
        if (!(*link = calloc(1, sizeof(**link)))) {
            snprintf(failure, sizeof(failure), "out of memory for Linux's routes; free some");
            return;
        }
        entry_count++;
    }
    const uint32_t before = (*link)->route.hop;

    (*link)->route = *route;
    hop_put(before);
    if (route->hop != before)
        choose_best(&route->prefix);
}

static void erase(struct entry **link)
{
    struct entry *entry = *link;

    *link = entry->next;
    entry_count--;
    choose_best(&entry->route.prefix);
    hop_put(entry->route.hop);
    free(entry);
}

bool rib_add(const struct rib_route *route, bool replaces)
{
    struct entry **link = find(route), *entry = *link;

    if (!entry || (replaces && !entry->hides_others)) {
        store(link, route);
        return true;
    }
    /* It is a second route of this rank, or else news of one that the last reading had. */
    entry->hides_others = true;
    hop_put(route->hop);
    return !replaces && route->hop == entry->route.hop;
}

bool rib_remove(const struct rib_route *route)
{
    struct entry **link = find(route);

    /* IPv6 can lose one way of several. */
    if (*link && ((*link)->hides_others || ((*link)->route.is_multipath && !route->is_multipath)))
        return false;
    if (*link)
        erase(link);
    return true;
}

bool rib_remove_if_same(const struct rib_route *route)
{
    const struct entry *entry = *find(route);
    const bool is_other =
        entry && !entry->hides_others && !entry->route.is_multipath &&
        (entry->route.hop != route->hop || entry->route.protocol != route->protocol);

    hop_put(route->hop);
    return is_other || rib_remove(route);
}

void rib_found(const struct rib_route *route, uint32_t reading)
{
    struct entry **link = find(route);
    const bool is_second = *link && (*link)->reading == reading;

    if (is_second && (*link)->route.hop)
        hop_put(route->hop);
    else
        store(link, route);
    if (*link) {
        (*link)->reading = reading;
        (*link)->hides_others = is_second;
    }
}

void rib_sweep(uint32_t reading)
{
    for (size_t i = 0, left = entry_count; left; i++) {
        for (struct entry **link = &buckets[i]; *link; left--) {
            if ((*link)->reading < reading)
                erase(link);
            else
                link = &(*link)->next;
        }
    }
}

void rib_free(void)
{
    for (size_t i = 0; entry_count; i++) {
        for (struct entry *entry; (entry = buckets[i]); entry_count--) {
            buckets[i] = entry->next;
            free(entry);
        }
    }
}
