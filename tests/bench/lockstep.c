/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * l2fwd's poller on one worker, taking turns with the simulated card: the card delivers a burst,
 * the host forwards it, the card consumes it. Only the host's turns are counted, by callgrind if
 * that is running and in cycles either way. Usage, under spinwire-sim --lock-step: lockstep
 * [RUNTIME OPTIONS] -- forward|metadata|empty BURST WARM_UP_TURNS TURNS
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/callgrind.h>

#include "../../apps/l2fwd/forward.h"

static struct {
    unsigned (*step)(unsigned frames);
    unsigned frames; /* for each turn */
    uint64_t turn, first, end;
    uint64_t began, cycles, digest;
    bool counting, done;
} bench;

static void count(bool on)
{
    if (bench.counting == on)
        return;
    bench.counting = on;
    if (on)
        bench.began = spw_cycles();
    CALLGRIND_TOGGLE_COLLECT;
    if (!on)
        bench.cycles += spw_cycles() - bench.began;
}

static unsigned run_card(void *unused)
{
    (void)unused;
    count(false);
    unsigned wanted = bench.turn < bench.end ? bench.frames : 0;
    unsigned delivered = bench.step(wanted);

    /* Before the link is up there is nothing; later, the capture's reader may be a moment late. */
    if (wanted && !delivered && !bench.turn)
        return 0;
    while (delivered < wanted && !spw_stopping())
        delivered += bench.step(wanted - delivered);
    __atomic_store_n(&bench.done, ++bench.turn > bench.end, __ATOMIC_RELEASE);
    /* Empty turns need no card between them, and are too short to time one by one. */
    if (!bench.frames && bench.turn == bench.first + 1)
        spw_poller_remove(0, run_card, NULL);
    count(bench.turn > bench.first && bench.turn <= bench.end);
    return 0;
}

/* An app that looks at everything that a burst tells it. */
static unsigned forward_reading_metadata(void *arg)
{
    const struct path *path = arg;
    struct spw_packet *packets[MAX_BURST];
    unsigned n = spw_rx_burst(path->from, packets, path->burst);
    uint64_t digest = 0;

    for (unsigned i = 0; i < n; i++) {
        const struct spw_packet *packet = packets[i];

        digest += spw_packet_len(packet) + spw_packet_hash(packet) + spw_packet_mark(packet) +
                  spw_packet_l3(packet) + spw_packet_l4(packet) + spw_packet_l3_checksum(packet) +
                  spw_packet_l4_checksum(packet);
        memcpy(spw_packet_data(packet), path->macs, sizeof(path->macs));
    }
    bench.digest += digest;
    if (n)
        spw_tx_burst_or_drop(path->to, packets, n);
    return n;
}

static unsigned poll_nothing(void *path)
{
    if (++bench.turn == bench.end + 1) {
        count(false);
        __atomic_store_n(&bench.done, true, __ATOMIC_RELEASE);
    }
    return forward(path);
}

/* The card moves only while the worker runs, so the last packets must leave before the stop. */
static int wait_until_drained(void)
{
    struct spw_port_info info = {.size = sizeof(info)};
    struct spw_pool_stats pool = {.size = sizeof(pool), .in_tx = 1};

    while (pool.in_tx && !spw_stopping()) {
        spw_wait(50);
        if (__atomic_load_n(&bench.done, __ATOMIC_ACQUIRE) &&
            (spw_port_info(0, &info) || spw_pool_stats(info.pool, &pool)))
            return -1;
    }
    return 0;
}

static int run(const char *app, unsigned burst)
{
    const struct spw_port_config config = {.size = sizeof(config),
                                           .promiscuous = true,
                                           .rx_descriptors = 1024,
                                           .tx_descriptors = 1024};
    spw_poller_fn *poller = !strcmp(app, "metadata") ? forward_reading_metadata
                            : !strcmp(app, "empty")  ? poll_nothing
                                                     : forward;
    static struct path path;

    bench.frames = poller == poll_nothing ? 0 : burst;
    if (spw_port_open(0, &config) || path_init(&path, 0, 0, 0))
        return -1;
    path.burst = burst;
    if (spw_poller_add(0, run_card, NULL) || spw_poller_add(0, poller, &path) || spw_start())
        return -1;
    return wait_until_drained();
}

int main(int argc, char **argv)
{
    *(void **)&bench.step = dlsym(RTLD_DEFAULT, "spinwire_sim_step");
    if (spw_init(&argc, &argv, NULL) || argc != 5 || !bench.step) {
        fprintf(stderr, "see the usage in lockstep.c. %s\n", spw_error());
        return 2;
    }
    bench.first = strtoull(argv[3], NULL, 10);
    bench.end = bench.first + strtoull(argv[4], NULL, 10);

    bool failed = run(argv[1], (unsigned)strtoul(argv[2], NULL, 10));
    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    printf("digest %" PRIu64 ", cycles %" PRIu64 "\n", bench.digest, bench.cycles);
    return 0;
}
