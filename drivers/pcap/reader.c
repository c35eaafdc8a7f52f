/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcap_port.h"

#include <poll.h>

#include "mem/packet.h"
#include "net/headers.h"
#include "port/steer.h"
#include "sched/watchdog.h"

#define POLLERS_WAIT_NS (500 * NS_PER_MS)

/* For a pipe's header, so that a writer that fails at once fails the start. */
#define HEADER_WAIT_NS (500 * NS_PER_MS)

static void set_counted(bool *is_counted, atomic_int *count, bool wanted)
{
    if (*is_counted != wanted)
        *count += wanted ? 1 : -1;
    *is_counted = wanted;
}

static int read_header(struct reader *reader)
{
    const int err = reader_begin(reader->file);

    if (!err)
        set_counted(&reader->is_unproven, &pcap_ports.unproven, false);
    return err;
}

int pcap_reader_open(struct reader *reader)
{
    const uint64_t deadline_ns = now_ns() + HEADER_WAIT_NS;
    struct file *input = reader->settings->input;
    int err = input ? reader_open_claimed(&reader->file, input) : 0;

    reader->awaited_fd = -1;
    set_counted(&reader->is_unfinished, &pcap_ports.unfinished, reader->settings->stop_at_eof);
    if (!reader->file)
        return err;
    pcap_ports.inputs++;
    set_counted(&reader->is_unproven, &pcap_ports.unproven, true);
    for (uint64_t now; (err = read_header(reader)) == -EAGAIN && (now = now_ns()) < deadline_ns &&
                       !spw_stopping();) {
        struct pollfd fds[] = {{.fd = reader_fd(reader->file), .events = POLLIN},
                               {.fd = stop_fd, .events = POLLIN}};

        poll(fds, ARRAY_SIZE(fds), (int)((deadline_ns - now) / NS_PER_MS) + 1);
    }
    reader->is_starved = err == -EAGAIN;
    return reader->is_starved ? 0 : err;
}

void pcap_reader_close(struct reader *reader)
{
    set_counted(&reader->is_unproven, &pcap_ports.unproven, false);
    set_counted(&reader->is_unfinished, &pcap_ports.unfinished, false);
    pcap_ports.inputs -= reader->file != NULL;
    spw_pcap_close(reader->file);
}

static void give_up(struct reader *reader)
{
    snprintf(reader->why_broken, ERROR_MAX, "%s", spw_error());
    atomic_store(&reader->state, BROKEN);
}

/* A named pipe is opened before it is closed, so that its next writer always finds a reader. */
static void reach_end(struct reader *reader)
{
    struct spw_pcap *again;

    if (!reader->settings->infinite_rx || !reader->has_records) {
        atomic_store(&reader->state, ENDED);
    } else if (reader_open_claimed(&again, reader->settings->input)) {
        give_up(reader);
    } else {
        spw_pcap_close(reader->file);
        reader->file = again;
        reader->has_records = false;
    }
}

static void leave_out(struct port *port, struct reader *reader)
{
    port_count_drops(port, SPW_DROP_RX_BAD_FRAME, 1);
    if (!reader->left_some_out) {
        snprintf(reader->why_left_out, ERROR_MAX, "%s", spw_error());
        reader->left_some_out = true;
        port_wake(port);
    }
}

/* Returns whether the packet now holds a frame. */
static bool read_record(const struct pcap_rxq *queue, struct reader *reader,
                        struct spw_packet *packet)
{
    struct port *port = queue->base.port;
    struct spw_pcap_frame frame = {.size = sizeof(frame)};
    int result = reader->is_unproven ? read_header(reader) : 0;

    if (result >= 0)
        result = reader->file ? reader_next(reader->file, &frame) : 0;
    if ((reader->is_starved = result == -EAGAIN))
        return false;
    reader->has_records |= result != 0;
    if (result == -ENOMSG)
        leave_out(port, reader);
    else if (result < 0)
        give_up(reader);
    else if (!result)
        reach_end(reader);
    if (result <= 0)
        return false;
    if (frame.len > rxq_max_frame(&queue->base)) {
        port_note_dropped_frame(port, SPW_DROP_RX_OVERSIZE, frame.data, (uint32_t)frame.len,
                                (uint32_t)frame.len);
        return false;
    }
    packets_stamp(&packet, 1, &queue->model);
    packet->len_ = (uint32_t)frame.len;
    packet->rx_type_ = headers_rx_type(spw_parse(frame.data, packet->len_));
    memcpy(spw_packet_data(packet), frame.data, frame.len);
    return true;
}

/* The app has dealt with the last frames, and no output is backed up with them. */
static void finish(struct port *port, struct reader *reader)
{
    if (atomic_exchange(&reader->is_finishing, true))
        return;
    set_counted(&reader->is_unfinished, &pcap_ports.unfinished, false);
    reader->is_done = true;
    port_wake(port);
}

/* A buffer is in hand before each record is read, so an empty pool delays frames but loses none. */
static unsigned read_records(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    struct port *port = queue->port;
    struct reader *reader = &capture_of(port)->reader;
    unsigned count = 0;

    if (reader->is_done)
        return 0;
    reader->is_starved = false;
    for (unsigned tries = 0; tries < n && reader->state == READING && !reader->is_starved &&
                             pool_get(queue->pool, &packets[count], 1);
         tries++) {
        if (read_record((struct pcap_rxq *)queue, reader, packets[count]))
            count++;
        else
            pool_put(queue->pool, &packets[count], 1);
    }
    reader->awaited_fd = reader->is_starved ? reader_fd(reader->file) : -1;
    return count;
}

/*
 * An app that polls only queue 0, and asks for no rule or RSS, gets every frame there. The workers
 * of any other app may start a little apart, so none is read until they have had time to.
 */
static bool knows_its_queues(struct reader *reader, const struct spw_rxq *queue)
{
    const struct port *port = queue->port;

    if (likely(reader->spreads))
        return true;
    if (queue->use.index || port->steerer->is_asked || port_queue_count(port, QUEUE_RX) == 1) {
        reader->spreads = true;
        return true;
    }
    if (!reader->first_poll_ns)
        reader->first_poll_ns = now_ns();
    return now_ns() - reader->first_poll_ns >= POLLERS_WAIT_NS;
}

/* Nothing is received while an output is backed up, so a slow reader loses no frame either. */
unsigned pcap_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    struct port *port = queue->port;
    struct reader *reader = &capture_of(port)->reader;

    if (port->state != PORT_STARTED || !knows_its_queues(reader, queue) || pcap_ports.backed_up)
        return 0;
    const unsigned count = steer_spread(queue, packets, n, read_records, reader->spreads);

    if (!count && reader->state != READING && !reader->is_done && steer_is_drained(port))
        finish(port, reader);
    return count;
}

/* Only the stop concerns a port that has nothing more to read. */
int pcap_arm(struct spw_rxq *queue)
{
    const struct reader *reader = &capture_of(queue->port)->reader;

    if (pcap_ports.backed_up)
        return -1;
    if (reader->is_done || !reader->settings->input)
        return stop_fd;
    return queue->port->state == PORT_STARTED ? reader->awaited_fd : -1;
}
