/* SPDX-License-Identifier: BSD-3-Clause */
#include "replay.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct replay replay;

#if HAVE_PCAP
#include <pcap/pcap.h>

enum { SHORTEST = 14, LONGEST = MAX_SIZE - FCS_LEN };

static bool keep(const uint8_t *frame, uint32_t len, uint64_t time_ns)
{
    /* The array doubles whenever it has a power of two. */
    if (!(replay.count & (replay.count - 1))) {
        struct record *records =
            reallocarray(replay.records, 2 * replay.count + 1, sizeof(*records));

        if (!records)
            return false;
        replay.records = records;
    }
    uint8_t *copy = malloc(len);

    if (!copy)
        return false;
    replay.records[replay.count++] = (struct record){memcpy(copy, frame, len), len, time_ns};
    if (len > replay.longest)
        replay.longest = len;
    return true;
}

static int read_records(pcap_t *capture, const char *path)
{
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    uint64_t first = 0, latest = 0;
    size_t skipped = 0;
    int status;

    while ((status = pcap_next_ex(capture, &header, &frame)) == 1) {
        const uint64_t time =
            (uint64_t)header->ts.tv_sec * 1000000000 + (uint64_t)header->ts.tv_usec;

        if (header->caplen != header->len || header->len < SHORTEST || header->len > LONGEST) {
            skipped++;
            continue;
        }
        if (!replay.count)
            first = time;
        if (time > latest)
            latest = time;
        if (!keep(frame, header->len, latest - first))
            return app_fail("--replay %s does not fit in memory; split it, as with editcap -c",
                            path);
    }
    if (status == PCAP_ERROR)
        app_fail("--replay %s is damaged at record %zu (%s); only those before it were used", path,
                 replay.count + skipped + 1, pcap_geterr(capture));
    if (!replay.count)
        return app_fail("--replay %s has no whole frame of %d to %d bytes; give another capture",
                        path, SHORTEST, LONGEST);
    if (skipped)
        fprintf(stderr,
                "spinwire-pktgen: leaving out %zu frames of %s that are not whole, or not of "
                "%d to %d bytes\n",
                skipped, path, SHORTEST, LONGEST);
    return 0;
}

int replay_load(const char *path)
{
    char why[PCAP_ERRBUF_SIZE];
    pcap_t *capture =
        pcap_open_offline_with_tstamp_precision(path, PCAP_TSTAMP_PRECISION_NANO, why);

    if (!capture)
        return app_fail("cannot read --replay %s (%s); give a pcap or pcapng file", path, why);
    const int type = pcap_datalink(capture);
    const int err = type == DLT_EN10MB
                        ? read_records(capture, path)
                        : app_fail("--replay %s has the link type %s; give an Ethernet capture",
                                   path, pcap_datalink_val_to_description_or_dlt(type));

    pcap_close(capture);
    return err;
}
#else
int replay_load(const char *path)
{
    return app_fail("cannot read --replay %s, as this build has no libpcap; install it and rebuild",
                    path);
}
#endif

void replay_free(void)
{
    for (size_t i = 0; i < replay.count; i++)
        free(replay.records[i].frame);
    free(replay.records);
}

void replay_build(uint64_t number, struct spw_packet *const *packets, unsigned n)
{
    size_t index = number % replay.count;

    for (unsigned i = 0; i < n; i++) {
        const struct record *record = &replay.records[index];

        memcpy(spw_packet_append(packets[i], record->len), record->frame, record->len);
        if (++index == replay.count)
            index = 0;
    }
}

/* One loop follows another after the capture's mean gap. */
double replay_time_ns(uint64_t number)
{
    const uint64_t loop = number / replay.count;
    const double span = (double)replay.records[replay.count - 1].time_ns;
    const double gap = replay.count > 1 ? span / (double)(replay.count - 1) : 0;

    return (double)loop * (span + gap) + (double)replay.records[number % replay.count].time_ns;
}
