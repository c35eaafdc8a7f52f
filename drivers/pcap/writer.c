/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcap_port.h"

#include <time.h>

#include "packet.h"

enum { SNAPSHOT_LEN = 262144 };

int pcap_writer_open(struct writer *writer, const char *path, uint32_t max_len)
{
    pthread_mutex_init(&writer->lock, NULL);
    if (!path)
        return 0;
    writer->frame = malloc(max_len);
    pcap_t *format =
        pcap_open_dead_with_tstamp_precision(DLT_EN10MB, SNAPSHOT_LEN, PCAP_TSTAMP_PRECISION_NANO);
    if (!format)
        return fail_no_memory();
    writer->file = writer->frame ? pcap_dump_open(format, path) : NULL;
    int code = !writer->file || pcap_dump_flush(writer->file) ? errno : 0;
    pcap_close(format);
    if (code)
        return fail(code, "cannot write tx_pcap=%s: %s; give a file that can be written", path,
                    strerror(code));
    return 0;
}

void pcap_writer_close(struct writer *writer)
{
    if (writer->file)
        pcap_dump_close(writer->file);
    free(writer->frame);
}

static void write_record(struct writer *writer, const struct spw_packet *packet, uint32_t len)
{
    const uint8_t *frame = spw_packet_data(packet);
    struct timespec now;

    if (spw_packet_next(packet)) {
        spw_packet_read(packet, 0, writer->frame, len);
        frame = writer->frame;
    }
    clock_gettime(CLOCK_REALTIME, &now);
    /* In a nanosecond file, tv_usec holds nanoseconds. */
    const struct pcap_pkthdr header = {.ts = {now.tv_sec, now.tv_nsec}, .caplen = len, .len = len};
    pcap_dump((u_char *)writer->file, &header, frame);
}

/* Each burst is flushed, so that the file is whole at any moment and a failure has its count. */
unsigned pcap_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    struct writer *writer = &capture_of(queue->port)->writer;
    unsigned valid = 0;

    pthread_mutex_lock(&writer->lock);
    bool writing = writer->file && !writer->error;
    for (unsigned i = 0; i < n; i++) {
        uint32_t len = spw_packet_total_len(packets[i]);

        if (!port_can_send(queue->port, len) || packets[i]->flags_ & PACKET_OFFLOADS)
            continue;
        if (writing)
            write_record(writer, packets[i], len);
        counter_add(&queue->bytes, len);
        valid++;
    }
    if (writing && (pcap_dump_flush(writer->file) || ferror(pcap_dump_file(writer->file))))
        writer->error = errno ? errno : EIO;
    counter_add(&queue->packets, valid);
    txq_count_lost(queue, SPW_DROP_TX_ERROR, writer->error ? valid : 0);
    pthread_mutex_unlock(&writer->lock);

    port_count_drops(queue->port, SPW_DROP_TX_INVALID, n - valid);
    spw_packet_free_bulk(packets, n);
    return n;
}
