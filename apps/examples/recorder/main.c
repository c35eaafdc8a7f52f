/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A recorder: the workers pass what all ports receive through a ring to a thread that writes it to
 * files. Only that thread waits for the disk; what it cannot take is dropped and counted.
 *     example-recorder [RUNTIME OPTIONS] -- PREFIX [FILE_SIZE]
 */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "files.h"

enum { BURST = 64, RING_SIZE = 8192, RETRY_NS = 100000000 };

static struct spw_ring *ring;
static enum spw_drop_reason disk_error;
static struct files files = {.fd = -1, .max_size = 100000000};
static atomic_bool ring_was_full, workers_ended;
static uint64_t recorded;
static bool disk_failed;

static uint64_t now_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static unsigned receive(void *queue)
{
    struct spw_packet *packets[BURST];
    const unsigned n = spw_rx_burst(queue, packets, BURST);

    if (!n)
        return 0;
    const unsigned port = spw_packet_port(packets[0]);
    const uint64_t now = now_ns(CLOCK_REALTIME);

    for (unsigned i = 0; i < n; i++) {
        const uint64_t arrived = spw_port_time(port, spw_packet_timestamp(packets[i]));

        *spw_packet_user(packets[i]) = arrived ? arrived : now;
    }
    const unsigned pushed = spw_ring_push_burst(ring, packets, n);

    if (pushed < n) {
        spw_drop(port, SPW_DROP_RING_FULL, packets + pushed, n - pushed);
        atomic_store_explicit(&ring_was_full, true, memory_order_relaxed);
    }
    return n;
}

/* A disk that has failed is tried again now and then, and each change is told once. */
static unsigned record(struct spw_packet *const *packets, unsigned n)
{
    static uint64_t retry_at;

    if (retry_at && now_ns(CLOCK_MONOTONIC) < retry_at)
        return 0;
    const unsigned written = files_write(&files, packets, n);

    if (written < n && !retry_at)
        fprintf(stderr,
                "cannot write %s: %s; packets are dropped and counted until there is room\n",
                files.path, strerror(files.error));
    if (written == n && retry_at)
        fprintf(stderr, "recording again, in %s\n", files.path);
    retry_at = written < n ? now_ns(CLOCK_MONOTONIC) + RETRY_NS : 0;
    disk_failed |= written < n;
    return written;
}

static void *write_packets(void *arg)
{
    for (;;) {
        struct spw_packet *packets[BATCH];
        const bool last = workers_ended;
        const unsigned n = spw_ring_pop_burst(ring, packets, BATCH);
        const unsigned written = n ? record(packets, n) : 0;

        recorded += written;
        spw_packet_free_bulk(packets, written);
        for (unsigned i = written; i < n; i++)
            spw_drop(spw_packet_port(packets[i]), disk_error, &packets[i], 1);
        if (!n && last)
            return arg;
        if (!n)
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
}

/* With a queue for each worker, and the card's timestamps if it has any. */
static int open_port(unsigned port)
{
    struct spw_port_config config = {.size = sizeof(config),
                                     .promiscuous = true,
                                     .rx_metadata = SPW_RX_TIMESTAMP,
                                     .rx_queues = spw_worker_count(),
                                     .tx_queues = 1,
                                     .held_packets = RING_SIZE + BATCH,
                                     .outputs = 1};
    int err = spw_port_open(port, &config);

    if (err == -ENOTSUP) {
        config.rx_metadata = SPW_RX_NOTHING;
        err = spw_port_open(port, &config);
    }
    for (unsigned worker = 0; !err && worker < spw_worker_count(); worker++)
        err = spw_poller_add(worker, receive, spw_port_rxq(port, worker));
    return err;
}

/* The writer may be stuck in the kernel, so it is this thread that tells of a slow disk. */
static int watch(void)
{
    bool told = false;
    int err = spw_start();

    for (bool running = !err; running;) {
        err = spw_wait(100);
        running = err == -ETIMEDOUT;
        if (ring_was_full && !told) {
            fprintf(stderr,
                    "the disk is not keeping up; packets are dropped and counted as ring_full\n");
            told = true;
        }
    }
    if (spw_ring_count(ring))
        fprintf(stderr, "stopped; waiting for the disk to take the last packets\n");
    return err;
}

static void print_totals(void)
{
    uint64_t dropped = 0;

    for (unsigned port = 0; port < spw_port_count(); port++) {
        struct spw_counter drops[SPW_MAX_DROP_REASONS + SPW_MAX_APP_DROP_REASONS];
        const int count = spw_port_drops(port, drops, sizeof(drops) / sizeof(*drops));

        for (int i = 0; i < count; i++) {
            dropped += drops[i].value;
            if (drops[i].value)
                printf("port %u: %s %" PRIu64 "\n", port, drops[i].name, drops[i].value);
        }
    }
    printf("recorded %" PRIu64 ", dropped %" PRIu64 "\n", recorded, dropped);
}

static bool read_size(const char *text)
{
    char *end;
    const uint64_t number = strtoull(text, &end, 10);
    const uint64_t unit = !*end         ? 1
                          : end[1]      ? 0
                          : *end == 'k' ? 1000
                          : *end == 'M' ? 1000000
                          : *end == 'G' ? 1000000000
                                        : 0;

    return *text >= '0' && *text <= '9' && !__builtin_mul_overflow(number, unit, &files.max_size) &&
           files.max_size >= MIN_FILE_SIZE;
}

/* Returns what went wrong, or NULL. */
static const char *run(int argc, char **argv)
{
    static char message[PATH_MAX + 200];
    const struct spw_ring_config config = {
        .size = sizeof(config), .capacity = RING_SIZE, .single_consumer = true};
    pthread_t writer;

    if (argc < 2 || argc > 3 || *argv[1] == '-' || (argc == 3 && !read_size(argv[2])))
        return "give \"-- PREFIX [FILE_SIZE]\" after the runtime options; a size is at least 4096 "
               "bytes, and may end in k, M or G";
    files.prefix = argv[1];
    if (spw_drop_reason_add("disk_error", &disk_error) || spw_ring_create(&ring, &config) ||
        open_port(0))
        return spw_error();
    for (unsigned port = 1; port < spw_port_count(); port++)
        if (open_port(port))
            return spw_error();
    if (!files_open(&files)) {
        snprintf(message, sizeof(message), "cannot write %s: %s; %s", files.path,
                 strerror(files.error),
                 files.error == EMFILE ? "raise ulimit -n"
                                       : "give a prefix in a directory that has room");
        return message;
    }
    if (pthread_create(&writer, NULL, write_packets, NULL))
        return "cannot start the writer's thread; raise ulimit -u or -v";
    if (watch())
        snprintf(message, sizeof(message), "%s", spw_error());
    workers_ended = true;
    pthread_join(writer, NULL);
    print_totals();
    if (!files_close(&files) || disk_failed)
        return "the disk refused some packets; the files hold the rest";
    return *message ? message : NULL;
}

int main(int argc, char **argv)
{
    /* A limit on the size of files is then an error like a full disk, and not the end. */
    signal(SIGXFSZ, SIG_IGN);
    /* Nor may a reader of the messages that goes away take the last packets with it. */
    signal(SIGPIPE, SIG_IGN);
    const int err = spw_init(&argc, &argv, NULL);

    if (err == -ECANCELED)
        return puts(spw_error()) < 0;
    const char *failure = err ? spw_error() : run(argc, argv);

    if (failure)
        fprintf(stderr, "%s\n", failure);
    if (spw_cleanup() && !failure)
        fprintf(stderr, "%s\n", failure = spw_error());
    spw_ring_destroy(ring);
    return failure != NULL;
}
