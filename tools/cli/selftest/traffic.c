/* SPDX-License-Identifier: BSD-3-Clause */
/* Bulk traffic through the receive and transmit modes. */
#include "card.h"
#include "checks.h"
#include "exchange.h"
#include "report.h"
#include "rig.h"

enum { ROUNDS = 16, JUMBO_ROUNDS = 12, JUMBO_FRAMES = 24, STANDARD_MTU = 1500 };
enum { MARKED_PORT = 10, MARK = 0xabc };

static const struct shape kinds[] = {
    {.network = IPV4},
    {.network = IPV4, .destination_port = MARKED_PORT},
    {.network = IPV4, .protocol = IPPROTO_TCP},
    {.network = IPV6},
    {.network = IPV6, .protocol = IPPROTO_TCP},
    {.network = IPV4, .protocol = IPPROTO_ICMP},
    {.network = NOT_IP},
};

/*
 * Rounds take turns: frames alike, which a card can compress; short runs of each kind; and every
 * frame unlike the last. Every other round is of short frames, which can be sent inline.
 */
static void build_round(unsigned round)
{
    static const unsigned run_lengths[] = {MAX_FRAMES, MAX_FRAMES, 5, 1, 1};
    const unsigned run = run_lengths[round % COUNT_OF(run_lengths)];
    const uint32_t longest = round % 2 ? STANDARD_MTU + ETHERNET_LEN : 250;

    for (unsigned i = 0; i < MAX_FRAMES; i++) {
        const unsigned number = round * MAX_FRAMES + i;
        struct shape shape = kinds[i / run % COUNT_OF(kinds)];
        uint32_t len = SHORTEST_FRAME + number * 37 % (longest - SHORTEST_FRAME);

        shape.source_port = (uint16_t)(1024 + number);
        shape.sequence = number << 16;
        frame_build_sized(&frames[i], shape, i == 0 ? SHORTEST_FRAME : i == 1 ? longest : len);
        if (run < MAX_FRAMES && i % 11 == 10)
            frame_spoil(&frames[i], SPW_TX_L4_CHECKSUM);
    }
}

/* What the port was not asked for may be absent, but never wrong. */
static enum verdict judge_field(const char *name, unsigned field, uint32_t seen, uint32_t right)
{
    if (seen == right || (!seen && !(rig.config.rx_metadata & field)))
        return PASS;
    return conclude(FAIL, "a frame's %s was %#x, not %#x", name, seen, right);
}

static enum verdict judge_round(unsigned count)
{
    TRY(exchange(count, count));
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        const struct arrival *arrival;

        TRY(find_arrival(frame, &arrival));
        TRY(judge_metadata(frame, arrival));
        TRY(judge_field("hash", SPW_RX_HASH, arrival->hash,
                        spw_rss_hash(NULL, frame->bytes, frame->len)));
        TRY(judge_field("mark", SPW_RX_MARK, arrival->mark,
                        frame->shape.destination_port == MARKED_PORT ? MARK : 0));
    }
    return PASS;
}

static enum verdict add_marking_rule(void)
{
    char rule[64];

    snprintf(rule, sizeof(rule), "udp.dst=%d => mark %d", MARKED_PORT, MARK);
    return rig_add_rule(NULL, rule);
}

static enum verdict run_traffic(const char *path, const char *wanted)
{
    if (*wanted && strcmp(path, wanted) != 0)
        return conclude(FAIL, "the driver chose %s, not %s", path, wanted);
    TRY(add_marking_rule());
    for (unsigned round = 0; round < ROUNDS; round++) {
        build_round(round);
        if (judge_round(MAX_FRAMES) != PASS)
            return conclude(FAIL, "%s, in round %u", conclusion(), round);
    }
    return conclude(PASS, "%d frames through %s", ROUNDS * MAX_FRAMES, path);
}

/* A path that starts with '+' takes any burst function in front of that. */
enum verdict check_receive(const void *path)
{
    const char *wanted = path, *chosen = rig.info.rx_path, *mode = strchr(chosen, '+');

    return run_traffic(chosen, mode && !strcmp(mode, wanted) ? "" : wanted);
}

enum verdict check_transmit(const void *path)
{
    return run_traffic(rig.info.tx_path, path);
}

enum verdict check_transmit_chains(const void *unused)
{
    (void)unused;
    TRY(add_marking_rule());
    build_round(3);
    for (unsigned i = 0; i < MAX_FRAMES; i++)
        frames[i].first_segment = ETHERNET_LEN + i % (SHORTEST_FRAME - ETHERNET_LEN);
    TRY(judge_round(MAX_FRAMES));
    return conclude(PASS, "%d frames of two segments", MAX_FRAMES);
}

enum verdict check_jumbo(const void *unused)
{
    const uint32_t longest = JUMBO_MTU + ETHERNET_LEN;
    uint32_t segments = 0;

    (void)unused;
    for (unsigned round = 0; round < JUMBO_ROUNDS; round++) {
        for (unsigned i = 0; i < JUMBO_FRAMES; i++) {
            const unsigned number = round * JUMBO_FRAMES + i;

            frame_build_sized(&frames[i], (struct shape){.sequence = number << 16},
                              longest - number * 613 % (longest - SHORTEST_FRAME));
        }
        TRY(judge_round(JUMBO_FRAMES));
        for (unsigned i = 0; i < arrival_count; i++)
            segments = arrivals[i].segments > segments ? arrivals[i].segments : segments;
    }
    if ((segments > 1) != rig.config.rx_chains)
        return conclude(FAIL, "the longest frame came in %u segments", segments);
    return conclude(PASS, "%d frames of up to %u bytes through %s", JUMBO_ROUNDS * JUMBO_FRAMES,
                    longest, rig.info.rx_path);
}
