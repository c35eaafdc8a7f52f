/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcap_port.h"

#include "base/clock.h"
#include "mem/packet.h"
#include "port/offload.h"

void pcap_note_failure(struct writer *writer, int err)
{
    if (!err || writer->error)
        return;
    snprintf(writer->trouble, ERROR_MAX, "%s", spw_error());
    writer->error = err;
}

bool pcap_check_packet(struct port *port, const struct spw_packet *packet, uint32_t len)
{
    if (port_can_send(port, len))
        return true;
    port_count_unsendable(port, packet, port_max_frame(port));
    return false;
}

static void flush(struct writer *writer)
{
    if (records_flush(&writer->records) && !writer->error)
        pcap_note_failure(writer, file_fail_to_write(writer->records.file, writer->records.error));
}

/* A port that is opened again goes on where it was. */
static void begin(struct writer *writer)
{
    struct file *file = writer->records.file;

    if (writer->has_begun)
        return;
    const bool is_new = file && !file_is_under_way(file);
    const int err = is_new ? file_begin(file) : 0;

    if (err == -ECANCELED)
        return;
    pcap_note_failure(writer, err);
    if (is_new && !err) {
        records_begin_pcap(&writer->records);
        flush(writer);
    }
    writer->has_begun = true;
}

int pcap_writer_begin(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    begin(writer);
    pthread_mutex_unlock(&writer->lock);
    return writer->error;
}

/* They are the last of the burst's valid packets. A new MTU may have hidden some. */
static void note_unwritten(struct port *port, struct spw_packet *const *packets, unsigned n,
                           unsigned lost)
{
    unsigned first = n;

    for (unsigned found = 0; first && found < lost;)
        found += port_can_send(port, spw_packet_total_len(packets[--first]));
    for (unsigned i = first; i < n && lost; i++) {
        if (!port_can_send(port, spw_packet_total_len(packets[i])))
            continue;
        port_note_drops(port, SPW_DROP_TX_ERROR, &packets[i], 1);
        lost--;
    }
    port_count_drops(port, SPW_DROP_TX_ERROR, lost);
}

/* Each burst is flushed, so that the file is whole at any moment and a failure has its count. */
unsigned pcap_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    struct writer *writer = &capture_of(queue->port)->writer;
    struct records *records = &writer->records;
    unsigned taken, valid = 0;

    pthread_mutex_lock(&writer->lock);
    begin(writer);
    const uint64_t before = records->frames;
    for (taken = 0; taken < n && !(packets[taken]->flags_ & PACKET_OFFLOADS); taken++) {
        uint32_t len = spw_packet_total_len(packets[taken]);

        if (!pcap_check_packet(queue->port, packets[taken], len))
            continue;
        if (records->file && writer->has_begun && !writer->error)
            spw_packet_read(packets[taken], 0, records_add_pcap(records, len, wall_ns()), len);
        counter_add(&queue->bytes, len);
        valid++;
    }
    flush(writer);
    const uint64_t sent = records->file ? records->frames - before : valid;
    pthread_mutex_unlock(&writer->lock);

    counter_add(&queue->packets, sent);
    if (sent < valid)
        note_unwritten(queue->port, packets, taken, (unsigned)(valid - sent));
    spw_packet_free_bulk(packets, taken);
    return offload_rest(queue, packets, n, taken, port_max_frame(queue->port));
}
