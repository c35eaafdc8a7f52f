/* SPDX-License-Identifier: BSD-3-Clause */
/* Checksums, VLAN tags, TSO and timestamps. */
#include <time.h>

#include "card.h"
#include "checks.h"
#include "exchange.h"
#include "rig.h"

enum { BOTH_CHECKSUMS = SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM, TCI = 0xa123 };
enum { TSO_PAYLOAD = 30001, MSS = 1400, CLOCK_TOLERANCE_NS = 50000000 };

static const struct shape summed[] = {
    {.network = IPV4, .payload = 101},
    {.network = IPV4, .protocol = IPPROTO_TCP, .payload = 102},
    {.network = IPV6, .payload = 1003},
    {.network = IPV6, .protocol = IPPROTO_TCP, .payload = 1004},
};
enum { KINDS = COUNT_OF(summed) };

/* Each kind must have come back whole, with right checksums and this tag. */
static enum verdict find_each_kind(uint16_t tci)
{
    for (unsigned i = 0; i < KINDS; i++) {
        struct shape shape = summed[i];
        const struct arrival *arrival;

        shape.tci = tci;
        frame_build(&frames[i], &shape);
        TRY(find_arrival(&frames[i], &arrival));
    }
    return PASS;
}

static enum verdict check_rx_checksums(const void *unused)
{
    static const unsigned spoilt[] = {0, SPW_TX_L3_CHECKSUM, SPW_TX_L4_CHECKSUM};
    const unsigned count = KINDS * COUNT_OF(spoilt);

    (void)unused;
    for (unsigned i = 0; i < count; i++) {
        frame_build(&frames[i], &summed[i % KINDS]);
        frame_spoil(&frames[i], spoilt[i / KINDS]);
    }
    TRY(exchange(count, count));
    for (unsigned i = 0; i < count; i++) {
        const struct arrival *arrival;

        TRY(find_arrival(&frames[i], &arrival));
        TRY(judge_metadata(&frames[i], arrival));
    }
    return conclude(PASS, "good and bad told apart, for TCP and UDP over IPv4 and IPv6");
}

static enum verdict check_tx_checksums(const void *unused)
{
    (void)unused;
    for (unsigned i = 0; i < KINDS; i++) {
        frame_build(&frames[i], &summed[i]);
        frame_spoil(&frames[i], BOTH_CHECKSUMS);
        frames[i].offloads = BOTH_CHECKSUMS;
    }
    TRY(exchange(KINDS, KINDS));
    TRY(find_each_kind(0));
    return conclude(PASS, "filled in, for TCP and UDP over IPv4 and IPv6");
}

static enum verdict check_vlan_insert(const void *unused)
{
    (void)unused;
    for (unsigned i = 0; i < KINDS; i++) {
        frame_build(&frames[i], &summed[i]);
        frames[i].offloads = SPW_TX_VLAN;
        frames[i].insert_tci = TCI;
    }
    TRY(exchange(KINDS, KINDS));
    TRY(find_each_kind(TCI));
    return conclude(PASS, "tag %#x added", TCI);
}

static enum verdict check_tso(const void *network)
{
    const uint32_t payload =
        rig.info.max_tso_len > FRAME_ROOM ? TSO_PAYLOAD : rig.info.max_tso_len / 2;
    const unsigned count = (payload + MSS - 1) / MSS;
    struct shape shape = {.network = *(const enum network *)network,
                          .protocol = IPPROTO_TCP,
                          .tcp_flags = TCP_PSH,
                          .payload = payload};

    frame_build(&frames[0], &shape);
    frame_spoil(&frames[0], BOTH_CHECKSUMS);
    frames[0].offloads = SPW_TX_TSO;
    frames[0].mss = MSS;
    TRY(exchange(1, count));
    for (unsigned i = 0; i < count; i++) {
        const struct arrival *arrival;
        const bool last = i == count - 1;

        shape.id = (uint16_t)i;
        shape.sequence = i * MSS;
        shape.payload = last ? payload - i * MSS : MSS;
        shape.tcp_flags = last ? TCP_PSH : 0;
        frame_build(&frames[0], &shape);
        TRY(find_arrival(&frames[0], &arrival));
    }
    return conclude(PASS, "%u bytes cut into %u frames", payload, count);
}

const struct check offload_checks[] = {
    {"checksums.receive", check_rx_checksums, NULL, CHECKSUMS},
    {"checksums.transmit", check_tx_checksums, NULL, CHECKSUMS},
    {"vlan.insert", check_vlan_insert, NULL, 0},
    {"tso.ipv4", check_tso, &(const enum network){IPV4}, CHECKSUMS | TSO},
    {"tso.ipv6", check_tso, &(const enum network){IPV6}, CHECKSUMS | TSO},
    {0},
};

enum verdict check_vlan_strip(const void *unused)
{
    (void)unused;
    TRY(echo(&(struct shape){.tci = TCI}, &(struct shape){0}));
    if (arrivals[0].vlan != TCI)
        return conclude(FAIL, "the tag was reported as %d, not %d", arrivals[0].vlan, TCI);
    TRY(echo(&(struct shape){0}, NULL));
    if (arrivals[0].vlan >= 0)
        return conclude(FAIL, "tag %d was reported for a frame with none", arrivals[0].vlan);
    return conclude(PASS, "tag %#x taken off and reported", TCI);
}

static int64_t wall_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

enum verdict check_timestamps(const void *unused)
{
    (void)unused;
    for (unsigned i = 0; i < MAX_FRAMES; i++)
        frame_build(&frames[i], &(struct shape){.sequence = i << 16});

    const int64_t before = wall_ns();
    TRY(exchange(MAX_FRAMES, MAX_FRAMES));
    const int64_t took = wall_ns() - before;

    for (unsigned i = 0; i < MAX_FRAMES; i++) {
        const int64_t since = (int64_t)arrivals[i].wall_ns - before;

        if (since < -CLOCK_TOLERANCE_NS || since > took + CLOCK_TOLERANCE_NS)
            return conclude(FAIL, "a frame was stamped %+.6f s into an exchange that took %.6f s",
                            (double)since / 1e9, (double)took / 1e9);
    }
    return conclude(PASS, "the first frame was stamped %+.0f us into an exchange of %.0f us",
                    (double)((int64_t)arrivals[0].wall_ns - before) / 1e3, (double)took / 1e3);
}
