/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcap_port.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "headers.h"
#include "packet.h"

/* A file of no bytes is taken for a capture of no packets, and leaves reader->file NULL. */
int pcap_reader_open(struct reader *reader)
{
    const char *path = reader->settings->rx_path;
    char why[PCAP_ERRBUF_SIZE];
    struct stat status;

    reader->records = 0;
    if (!path || (!stat(path, &status) && S_ISREG(status.st_mode) && !status.st_size))
        return 0;
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return fail(ENOENT, "cannot open rx_pcap=%s: %s; give a capture file that can be read",
                    path, strerror(errno));
    reader->file = pcap_fopen_offline(stream, why);
    if (!reader->file) {
        fclose(stream);
        return fail(EINVAL, "cannot read rx_pcap=%s: %s; give an uncompressed pcap or pcapng file",
                    path, why);
    }
    int type = pcap_datalink(reader->file);
    const char *name = pcap_datalink_val_to_name(type);
    if (type != DLT_EN10MB)
        return fail(EINVAL,
                    "rx_pcap=%s has link type %s (%d), not Ethernet; capture on an Ethernet "
                    "interface, and not on \"any\"",
                    path, name ? name : "unknown", type);
    return 0;
}

void pcap_reader_close(struct reader *reader)
{
    if (reader->file)
        pcap_close(reader->file);
    reader->file = NULL;
}

static void give_up(struct reader *reader)
{
    snprintf(reader->trouble, sizeof(reader->trouble), "%s", spw_error());
    pcap_reader_close(reader);
    atomic_store(&reader->state, BROKEN);
}

static void reach_end(struct reader *reader)
{
    bool again = reader->settings->infinite_rx && reader->records;

    pcap_reader_close(reader);
    if (!again)
        atomic_store(&reader->state, ENDED);
    else if (pcap_reader_open(reader))
        give_up(reader);
}

/* Returns whether the packet now holds a frame. */
static bool read_record(struct port *port, struct reader *reader, struct spw_packet *packet)
{
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    int result = reader->file ? pcap_next_ex(reader->file, &header, &frame) : PCAP_ERROR_BREAK;

    if (result == PCAP_ERROR_BREAK) {
        reach_end(reader);
        return false;
    }
    reader->records++;
    if (result != 1) {
        error_set("record %" PRIu64 " of %s cannot be read: %s; those before it were used, so "
                  "capture again if you need the rest",
                  reader->records, reader->settings->rx_path, pcap_geterr(reader->file));
        give_up(reader);
        return false;
    }
    if (header->caplen < header->len)
        atomic_store_explicit(&reader->saw_partial, true, memory_order_relaxed);
    if (header->caplen < header->len || !port_can_send(port, header->caplen)) {
        bool whole = header->caplen >= header->len && header->caplen >= ETH_HEADER_LEN;

        port_count_drops(port, whole ? SPW_DROP_RX_OVERSIZE : SPW_DROP_RX_BAD_FRAME, 1);
        return false;
    }
    packets_stamp(&packet, 1, &reader->model);
    packet->len_ = header->caplen;
    packet->rx_type_ = headers_rx_type(parse_headers(frame, header->caplen));
    memcpy(spw_packet_data(packet), frame, header->caplen);
    return true;
}

/* A buffer is in hand before each record is read, so an empty pool delays but loses nothing. */
unsigned pcap_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    struct port *port = queue->port;
    struct reader *reader = &capture_of(port)->reader;
    unsigned count = 0;

    if (queue != port->rxqs[0] || port->state != PORT_STARTED)
        return 0;
    for (unsigned tries = 0;
         tries < n && reader->state == READING && pool_get(queue->pool, &packets[count], 1);
         tries++) {
        if (read_record(port, reader, packets[count]))
            counter_add(&queue->bytes, packets[count++]->len_);
        else
            pool_put(queue->pool, &packets[count], 1);
    }
    counter_add(&queue->packets, count);
    return count;
}
