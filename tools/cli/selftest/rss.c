/* SPDX-License-Identifier: BSD-3-Clause */
/* The card's hashes and choice of queue, against those worked out in software. */
#include "checks.h"
#include "exchange.h"

static enum verdict judge_spread(void)
{
    struct spw_rss rss = {.size = sizeof(rss)};
    unsigned queues = 0;

    if (spw_port_get_rss(PORT, &rss))
        return library_failed();
    for (unsigned i = 0; i < MAX_FRAMES; i++)
        frame_build(&frames[i], &(struct shape){.network = i & 1 ? IPV6 : IPV4,
                                                .protocol = i & 2 ? IPPROTO_TCP : IPPROTO_UDP,
                                                .source = (uint8_t)i,
                                                .destination = (uint8_t)(i * 7),
                                                .source_port = (uint16_t)(1024 + i * 13)});
    TRY(exchange(MAX_FRAMES, MAX_FRAMES));
    for (const struct frame *frame = frames; frame < frames + MAX_FRAMES; frame++) {
        const uint32_t hash = spw_rss_hash(&rss, frame->bytes, frame->len);
        const uint32_t queue = rss.table[hash % rss.table_size];
        const struct arrival *arrival;

        TRY(find_arrival(frame, &arrival));
        if (arrival->hash != hash || arrival->queue != queue)
            return conclude(FAIL, "a frame had hash %#x and queue %u, not %#x and %u",
                            arrival->hash, arrival->queue, hash, queue);
        queues |= 1U << queue;
    }
    return conclude(PASS, "%d flows over %d queues", MAX_FRAMES, __builtin_popcount(queues));
}

static enum verdict check_rss(const void *settings)
{
    enum verdict verdict = spw_port_set_rss(PORT, settings) ? library_failed() : judge_spread();

    return spw_port_set_rss(PORT, NULL) ? library_failed() : verdict;
}

#define RSS(...) (&(const struct spw_rss){.size = sizeof(struct spw_rss), __VA_ARGS__})

const struct check rss_checks[] = {
    {"rss.default", check_rss, NULL, 0},
    {"rss.key", check_rss, RSS(.key = "Any forty bytes will do for this key..."), 0},
    {"rss.symmetric", check_rss, RSS(.symmetric = true), 0},
    {"rss.fields", check_rss, RSS(.fields = SPW_RSS_SOURCE_ADDRESS | SPW_RSS_DESTINATION_ADDRESS),
     0},
    {"rss.table", check_rss, RSS(.table_size = 4, .table = {3, 3, 1, 2}), 0},
    {0},
};
