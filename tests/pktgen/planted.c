/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A reflector with a planted flaw, for pktgen to find. It goes by the stamps in the frames, as
 * docs/tasks/pktgen.md describes them, so that scheduling changes nothing. It prints its pid when
 * ready. limit PPS        drops a frame that was sent sooner after the trial's first than PPS
 * allows delay NS EVERY   holds one frame in EVERY for NS mangle           of each 1000, drops
 * number 7, doubles 300, and puts 500 behind 510 straggle         holds frame 1 of each trial until
 * the next trial
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <spinwire/spinwire.h>

enum { BURST = 64, MOST_HELD = 1024 };

static uint64_t parameters[2];
static void (*treat)(struct spw_packet *packet);
static struct spw_packet *held[MOST_HELD];
static unsigned held_first, held_end;
static struct spw_timer ticker;

static uint64_t field(const struct spw_packet *packet, unsigned from_end)
{
    const uint8_t *bytes = spw_packet_data(packet) + spw_packet_len(packet) - from_end;
    uint64_t value = 0;

    for (int i = 0; i < 6; i++)
        value = value << 8 | bytes[i];
    return value;
}

static uint64_t sequence(const struct spw_packet *packet)
{
    return field(packet, 12);
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void reflect(struct spw_packet *packet)
{
    while (!spw_tx_burst(spw_port_txq(0, 0), &packet, 1)) {
        if (spw_stopping()) {
            spw_packet_free(packet);
            return;
        }
        usleep(50);
    }
}

static void hold(struct spw_packet *packet)
{
    if (held_end - held_first == MOST_HELD)
        abort();
    held[held_end++ % MOST_HELD] = packet;
}

static void release(void)
{
    reflect(held[held_first++ % MOST_HELD]);
}

static void limit(struct spw_packet *packet)
{
    static uint64_t first_ns;

    if (!sequence(packet))
        first_ns = field(packet, 6);
    const uint64_t elapsed = (field(packet, 6) - first_ns) & ((UINT64_C(1) << 48) - 1);

    if (sequence(packet) * 1000000000 > elapsed * parameters[0])
        spw_packet_free(packet);
    else
        reflect(packet);
}

static void release_due(void *arg)
{
    (void)arg;
    while (held_first != held_end && now_ns() >= *spw_packet_user(held[held_first % MOST_HELD]))
        release();
}

static void delay(struct spw_packet *packet)
{
    *spw_packet_user(packet) = now_ns() + parameters[0];
    (sequence(packet) % parameters[1] ? reflect : hold)(packet);
}

static void mangle(struct spw_packet *packet)
{
    const uint64_t place = sequence(packet) % 1000;

    if (place == 300 && !spw_packet_share(packet, 1))
        reflect(packet);
    (place == 7 ? spw_packet_free : place == 500 ? hold : reflect)(packet);
    if (place == 510)
        release();
}

static void straggle(struct spw_packet *packet)
{
    if (!sequence(packet) && held_first != held_end)
        release();
    (sequence(packet) == 1 ? hold : reflect)(packet);
}

static unsigned receive(void *queue)
{
    struct spw_packet *packets[BURST];
    const unsigned n = spw_rx_burst(queue, packets, BURST);

    for (unsigned i = 0; i < n; i++)
        treat(packets[i]);
    return n;
}

static int run(int argc, char **argv)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .promiscuous = true, .held_packets = MOST_HELD};

    treat = !strcmp(argv[1], "limit")    ? limit
            : !strcmp(argv[1], "delay")  ? delay
            : !strcmp(argv[1], "mangle") ? mangle
                                         : straggle;
    for (int i = 2; i < argc && i < 4; i++)
        parameters[i - 2] = strtoull(argv[i], NULL, 10);
    if (spw_port_open(0, &config) || spw_poller_add(0, receive, spw_port_rxq(0, 0)) ||
        spw_start() ||
        (treat == delay && spw_timer_start(&ticker, 0, 0, 1000000, release_due, NULL)))
        return -1;
    printf("%d\n", getpid());
    fflush(stdout);
    const int err = spw_wait(-1);

    while (held_first != held_end)
        spw_packet_free(held[held_first++ % MOST_HELD]);
    return err;
}

int main(int argc, char **argv)
{
    const bool failed = spw_init(&argc, &argv, NULL) || run(argc, argv);

    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
