/* SPDX-License-Identifier: BSD-3-Clause */
#include "wires/outside.h"

#include "launcher/complain.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum { SHORT_NAP_US = 100, LONG_NAP_US = 2000, TAP_POLL_MS = 10, SNAPSHOT_LENGTH = 65535 };

static bool open_capture(struct outside *outside)
{
    char reason[PCAP_ERRBUF_SIZE];
    FILE *file = fopen(outside->in_path, "rbe");

    if (!file)
        return complain("cannot read in=%s: %m; name a capture file", outside->in_path);
    outside->capture = pcap_fopen_offline(file, reason);
    if (!outside->capture) {
        fclose(file);
        return complain("cannot read in=%s: %s; give a pcap or pcapng file", outside->in_path,
                        reason);
    }
    int type = pcap_datalink(outside->capture);
    const char *name = pcap_datalink_val_to_name(type);

    return type == DLT_EN10MB ||
           complain("in=%s has link type %s (%d), not Ethernet; capture on an Ethernet interface",
                    outside->in_path, name ? name : "unknown", type);
}

static bool open_tap(struct outside *outside)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", outside->tap_name);
    outside->tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (outside->tap >= 0 && !ioctl(outside->tap, TUNSETIFF, &request))
        return true;
    return complain("cannot open tap=%s: %m; run as root, or name a free TAP interface made with "
                    "'ip tuntap add mode tap user USER'",
                    outside->tap_name);
}

bool outside_open_input(struct outside *outside)
{
    return (!outside->in_path || open_capture(outside)) &&
           (!outside->tap_name || open_tap(outside));
}

bool outside_open_output(struct outside *outside)
{
    if (!outside->out_path)
        return true;
    FILE *file = fopen(outside->out_path, "wbe");
    pcap_t *format = file ? pcap_open_dead(DLT_EN10MB, SNAPSHOT_LENGTH) : NULL;

    if (format) {
        outside->recording = pcap_dump_fopen(format, file);
        pcap_close(format);
    } else if (file) {
        fclose(file);
    }
    return outside->recording ||
           complain("cannot write out=%s: %m; name a file that you may write", outside->out_path);
}

static bool put_when_room(struct outside *outside, const uint8_t *frame, uint32_t length)
{
    for (unsigned nap = SHORT_NAP_US; !outside->stopping; nap = MIN(2 * nap, LONG_NAP_US)) {
        if (lane_put(&outside->nic->in, frame, length, 0))
            return true;
        usleep(nap);
    }
    return false;
}

static void *read_capture(void *argument)
{
    struct outside *outside = argument;
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    uint64_t record = 1;
    int result;

    while ((result = pcap_next_ex(outside->capture, &header, &frame)) == 1 &&
           put_when_room(outside, frame, header->caplen))
        record++;
    if (result == PCAP_ERROR)
        outside->failed = !complain("in=%s is cut short or damaged at record %" PRIu64
                                    " (%s); only the records before it are played",
                                    outside->in_path, record, pcap_geterr(outside->capture));
    outside->nic->capture_read = true;
    return NULL;
}

static void *read_tap(void *argument)
{
    struct outside *outside = argument;
    struct pollfd readable = {outside->tap, POLLIN, 0};
    uint8_t frame[LANE_LONGEST_FRAME];

    while (!outside->stopping) {
        ssize_t length = read(outside->tap, frame, sizeof(frame));

        if (length > 0)
            put_when_room(outside, frame, (uint32_t)length);
        else if (errno == EAGAIN)
            poll(&readable, 1, TAP_POLL_MS);
        else
            break; /* the interface is gone, as with its namespace */
    }
    return NULL;
}

static void write_frame(struct outside *outside, const struct lane_frame *frame, uint64_t epoch)
{
    if (outside->recording) {
        uint64_t microseconds = (epoch + frame->time) / 1000;
        struct pcap_pkthdr header = {
            {(time_t)(microseconds / 1000000), (suseconds_t)(microseconds % 1000000)},
            frame->length,
            frame->length,
        };

        pcap_dump((u_char *)outside->recording, &header, frame->bytes);
    }
    /* An interface that is down refuses the frame, as the far end of any wire may. */
    if (outside->tap_name)
        (void)!write(outside->tap, frame->bytes, frame->length);
}

static void flush_recording(struct outside *outside)
{
    if (outside->recording && !outside->failed &&
        (pcap_dump_flush(outside->recording) || ferror(pcap_dump_file(outside->recording))))
        outside->failed = !complain("cannot write out=%s: %m; make room, or name another file",
                                    outside->out_path);
}

static void *write_frames(void *argument)
{
    struct outside *outside = argument;
    struct lane *lane = &outside->nic->out;
    uint64_t epoch = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);

    for (unsigned nap = SHORT_NAP_US;; nap = MIN(nap + nap / 8, LONG_NAP_US)) {
        bool last = outside->stopping;

        for (const struct lane_frame *frame; (frame = lane_peek(lane)); nap = SHORT_NAP_US) {
            write_frame(outside, frame, epoch);
            lane_pop(lane);
        }
        flush_recording(outside);
        if (last)
            return NULL;
        usleep(nap);
    }
}

static bool start_thread(struct outside *outside, pthread_t *thread, void *(*run)(void *))
{
    errno = pthread_create(thread, NULL, run, outside);
    return !errno || complain("cannot start a thread: %m; raise 'ulimit -u'");
}

bool outside_start(struct outside *outside, struct nic *nic)
{
    outside->nic = nic;
    if (outside->in_path || outside->tap_name) {
        outside->has_reader =
            start_thread(outside, &outside->reader, outside->in_path ? read_capture : read_tap);
        if (!outside->has_reader)
            return false;
    }
    if (!nic->config.sends_to_launcher)
        return true;
    outside->has_writer = start_thread(outside, &outside->writer, write_frames);
    return outside->has_writer;
}

bool outside_finish(struct outside *outside)
{
    outside->stopping = true;
    if (outside->has_reader)
        pthread_join(outside->reader, NULL);
    if (outside->has_writer)
        pthread_join(outside->writer, NULL);
    if (outside->capture)
        pcap_close(outside->capture);
    if (outside->recording)
        pcap_dump_close(outside->recording);
    if (outside->tap > 0)
        close(outside->tap);
    return !outside->failed;
}
