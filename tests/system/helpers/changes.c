/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends port 0's frames back out of it, each with the number of its queue in its first byte, and
 * meanwhile makes seeded random changes. Its arguments are the seed, how many, and optionally
 * "chains". It prints how many of each kind it made, and how many the port refused.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <spinwire/spinwire.h>

enum { BURST = 32, MOST_QUEUES = 4 };
enum kind { MTU, QUEUES, DESCRIPTORS, RSS, OWNER, KINDS };

static struct path {
    struct spw_rxq *from;
    struct spw_txq *to;
    unsigned worker;
    atomic_uint empty_polls;
} paths[MOST_QUEUES];

static unsigned path_count;

static unsigned pick(unsigned n)
{
    return (unsigned)lrand48() % n;
}

static unsigned forward(void *arg)
{
    struct path *path = arg;
    struct spw_packet *packets[BURST];
    const unsigned n = spw_rx_burst(path->from, packets, BURST);

    for (unsigned i = 0; i < n; i++)
        spw_packet_data(packets[i])[0] = (uint8_t)(2 * (path - paths));
    for (unsigned sent = 0; sent < n;)
        sent += spw_tx_burst(path->to, packets + sent, n - sent);
    path->empty_polls += !n;
    return n;
}

/* A queue keeps the handles that it first had, through every change. */
static int follow(unsigned port, uint32_t rx_queues, uint32_t tx_queues, void *unused)
{
    int err = 0;

    (void)tx_queues, (void)unused;
    for (; !err && path_count < rx_queues; path_count++) {
        struct path *path = &paths[path_count];

        path->from = path->from ? path->from : spw_port_rxq(port, path_count);
        path->to = path->to ? path->to : spw_port_txq(port, path_count);
        err = spw_poller_add(path->worker, forward, path);
    }
    for (; !err && path_count > rx_queues; path_count--)
        err = spw_poller_remove(paths[path_count - 1].worker, forward, &paths[path_count - 1]);
    return err;
}

static int move_one(void)
{
    struct path *path = &paths[pick(path_count)];
    const unsigned from = path->worker;

    path->worker = (from + 1) % spw_worker_count();
    return spw_poller_move(from, path->worker, forward, path);
}

static int change_one(enum kind kind)
{
    static const uint32_t mtus[] = {600, 1500, 2500, 9000};
    struct spw_port_change change = {.size = sizeof(change)};
    struct spw_rss rss = {.size = sizeof(rss), .fields = (uint16_t)(pick(2) ? 0 : 3)};
    const bool all = !pick(8);

    if (kind == OWNER)
        return move_one();
    if (all || kind == MTU)
        change.mtu = mtus[pick(4)];
    if (all || kind == QUEUES)
        change.rx_queues = change.tx_queues = 1 + pick(MOST_QUEUES);
    if (all || kind == DESCRIPTORS)
        change.rx_descriptors = 64U << pick(3), change.tx_descriptors = 64U << pick(3);
    for (size_t i = 0; i < sizeof(rss.key); i++)
        rss.key[i] = (uint8_t)pick(256);
    rss.inner = rss.key[0] & 1;
    change.rss = all || kind == RSS ? &rss : NULL;
    return spw_port_change(0, &change);
}

static int add_rule(const char *text)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};

    return spw_flow_parse(text, &rule) || spw_flow_add(0, &rule, NULL);
}

/* Drops all that comes from now on, and waits until the rest has been forwarded. */
static int finish(void)
{
    while (add_rule("priority 0 => drop"))
        if (!strstr(spw_error(), "firmware"))
            return -1;
    for (struct path *path = paths; path < paths + path_count; path++)
        for (const unsigned before = path->empty_polls; path->empty_polls - before < 2; usleep(200))
            spw_worker_wake(path->worker);
    spw_stop();
    return spw_wait(-1) < 0;
}

static int run(int argc, char **argv)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .promiscuous = true, .rx_chains = argc > 3, .rx_descriptors = 64};
    unsigned made[KINDS] = {0}, refused = 0;

    srand48(strtol(argv[1], NULL, 10));
    if (spw_port_open(0, &config) || follow(0, 1, 1, NULL) || spw_port_on_change(0, follow, NULL) ||
        add_rule("priority 1 udp.src=1025 => count, queue 0") ||
        add_rule("priority 1 udp.src=1026 => rss 0-0") || spw_start())
        return -1;
    for (long left = strtol(argv[2], NULL, 10); left; left--) {
        const enum kind kind = pick(KINDS);

        if (!change_one(kind))
            made[kind]++;
        else if (strstr(spw_error(), "firmware"))
            refused++;
        else
            return -1;
    }
    for (enum kind kind = 0; kind < KINDS; kind++)
        printf("%u ", made[kind]);
    printf("%u\n", refused);
    return finish();
}

int main(int argc, char **argv)
{
    const bool failed = spw_init(&argc, &argv, NULL) || run(argc, argv);

    if (failed)
        fprintf(stderr, "changes: %s\n", spw_error());
    return spw_cleanup() || failed;
}
