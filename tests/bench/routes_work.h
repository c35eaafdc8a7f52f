/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What both sides of the routes' benchmarks do. A side keeps one table, and answers each line of
 * its input with a rate, a digest of the table's answers, the bytes that lookups read, and all
 * bytes:
 *
 *     load COUNT BATCH    makes a table of the first COUNT routes, shuffled, BATCH in each call
 *     random WAY          looks up random addresses; those of IPv6 are in 2000::/3
 *     drawn WAY           looks up addresses of prefixes picked at random
 *     change BATCH        withdraws routes, announces them with another next hop, and restores that
 */
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BURST = 64, ADDRESSES = 1 << 20, PASSES = 4, CHANGED = 50000, MAX_ROUTES = 1 << 21 };
enum { NEXT_HOPS = 127, NO_HOP = NEXT_HOPS }; /* the most that fit rte_fib's smallest entries */

struct route {
    uint8_t address[16];
    uint8_t length, hop;
};

static int version;
static struct route routes[MAX_ROUTES];
static size_t route_count;

/* Each side has these. A change with NO_HOP removes. */
static void make_table(size_t count);
static void change_routes(const struct route *changes, size_t count);
static uint32_t own_order(uint32_t ipv4_address);
static void choose_way(unsigned way);
static void look_up(unsigned way, void *addresses);
static unsigned answer(unsigned way, unsigned index);
static void measure_memory(uint64_t *lookup_bytes, uint64_t *bytes);

static uint32_t next_random(void)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

/* Of all threads, so that freeing in the background counts. */
static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t address_size(void)
{
    return version == 4 ? 4 : 16;
}

static void shuffle_first(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = i + next_random() % (route_count - i);
        const struct route route = routes[other];

        routes[other] = routes[i];
        routes[i] = route;
    }
}

static void read_routes(const char *path)
{
    FILE *file = fopen(path, "r");

    if (!file)
        err(1, "%s", path);
    for (char line[80]; route_count < MAX_ROUTES && fgets(line, sizeof(line), file);) {
        struct route *route = &routes[route_count++];
        char *rest = line;

        version = strchr(line, ':') ? 6 : 4;
        inet_pton(version == 4 ? AF_INET : AF_INET6, strsep(&rest, "/"), route->address);
        route->length = (uint8_t)strtoul(rest, &rest, 10);
        route->hop = (uint8_t)strtoul(rest, NULL, 10);
    }
    fclose(file);
    if (route_count < CHANGED)
        errx(1, "%s has too few routes", path);
    shuffle_first(route_count);
}

static uint8_t *make_addresses(bool drawn)
{
    const struct route anywhere = {.address = {0x20}, .length = version == 4 ? 0 : 3};
    const size_t size = address_size();
    uint8_t *addresses = aligned_alloc(2 << 20, ADDRESSES * size);

    if (!addresses)
        err(1, "no memory");
    madvise(addresses, ADDRESSES * size, MADV_HUGEPAGE);
    for (uint8_t *address = addresses; address < addresses + ADDRESSES * size; address += size) {
        const struct route *route = drawn ? &routes[next_random() % route_count] : &anywhere;

        for (int i = 0, kept = route->length; i < (int)size; i++, kept -= 8) {
            const unsigned free_bits = kept >= 8 ? 0 : kept > 0 ? 0xffU >> kept : 0xff;

            address[i] = (uint8_t)((route->address[i] & ~free_bits) | (next_random() & free_bits));
        }
        if (version == 4)
            *(uint32_t *)address = own_order(*(uint32_t *)address);
    }
    return addresses;
}

static uint64_t digest_of(unsigned way, uint8_t *addresses)
{
    uint64_t digest = 0;

    choose_way(way);
    for (size_t i = 0; i < ADDRESSES; i += BURST) {
        look_up(way, addresses + i * address_size());
        for (unsigned k = 0; k < BURST; k++)
            digest = digest * 1099511628211U + answer(way, k);
    }
    return digest;
}

static double time_lookups(unsigned way, uint8_t *addresses)
{
    const size_t size = address_size();
    const double start = cpu_seconds();

    for (int pass = 0; pass < PASSES; pass++) {
        for (size_t i = 0; i < ADDRESSES; i += BURST) {
            look_up(way, addresses + i * size);
            __asm__ volatile("" ::: "memory"); /* or an inlined lookup might be left out */
        }
    }
    return PASSES * ADDRESSES / (cpu_seconds() - start);
}

static void change_in_batches(const struct route *changes, size_t count, size_t batch)
{
    for (size_t i = 0; i < count; i += batch)
        change_routes(&changes[i], batch < count - i ? batch : count - i);
}

static double time_loading(size_t count, size_t batch)
{
    make_table(count);
    const double start = cpu_seconds();

    change_in_batches(routes, count, batch);
    return (double)count / (cpu_seconds() - start);
}

static double time_changes(size_t batch, uint8_t *addresses, uint64_t *digest)
{
    double seconds = 0;

    shuffle_first(CHANGED);
    for (int round = 0; round < 3; round++) {
        static struct route changes[CHANGED];

        memcpy(changes, routes, sizeof(changes));
        for (size_t i = 0; round < 2 && i < CHANGED; i++)
            changes[i].hop = round ? (uint8_t)((changes[i].hop + 1) % NEXT_HOPS) : NO_HOP;
        const double start = cpu_seconds();

        change_in_batches(changes, CHANGED, batch);
        seconds += cpu_seconds() - start;
        *digest = *digest * 31 + digest_of(0, addresses);
    }
    return 3 * CHANGED / seconds;
}

static void serve(const char *path)
{
    read_routes(path);
    uint8_t *anywhere = make_addresses(false), *drawn = make_addresses(true);

    for (char line[80], *rest; (rest = fgets(line, sizeof(line), stdin));) {
        const char *command = strsep(&rest, " ");
        const size_t number = strtoul(rest, &rest, 10), batch = strtoul(rest, NULL, 10);
        uint64_t digest = 0, lookup_bytes, bytes;
        double rate;

        if (!strcmp(command, "load")) {
            rate = time_loading(number < route_count ? number : route_count, batch);
            digest = digest_of(0, drawn);
        } else if (!strcmp(command, "change")) {
            rate = time_changes(number, drawn, &digest);
        } else {
            uint8_t *addresses = strcmp(command, "drawn") ? anywhere : drawn;

            digest = digest_of((unsigned)number, addresses); /* which also warms the caches */
            rate = time_lookups((unsigned)number, addresses);
        }
        measure_memory(&lookup_bytes, &bytes);
        printf("%.0f %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", rate, digest, lookup_bytes, bytes);
        fflush(stdout);
    }
    free(anywhere);
    free(drawn);
}
