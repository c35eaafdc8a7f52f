/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writing to a pipe or a socket, whose reader may be slow or absent. What it cannot take at once
 * waits in a backlog, which the port's thread passes on. A frame is sent once it is in the pipe.
 */
#include "pcap_port.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "mem/packet.h"
#include "port/offload.h"

/* Frames from a capture are held back at their source, so room is kept for all on their way. */
enum { BACKLOG_BYTES = 1 << 24, BACKLOG_RECORDS = 1 << 16, LIVE_BACKLOG_BYTES = 1 << 16 };
enum { MAX_WRITES = 64, NO_QUEUE = UINT32_MAX };

#define OPEN_AGAIN_NS (20 * NS_PER_MS)  /* nothing tells that a reader has come */
#define STUCK_NS (1500 * NS_PER_MS)     /* at a stop: for the reader to take anything */
#define LAST_CALL_NS (3500 * NS_PER_MS) /* and to take everything */

struct backlog {
    size_t start, end;     /* of the bytes */
    uint32_t first, count; /* of the records, which are a ring */
    uint32_t torn;         /* how much of the first is in the pipe */
    bool is_counted;       /* in pcap_ports.backed_up */
    struct waiting {
        uint32_t len, queue;
    } records[BACKLOG_RECORDS];
    uint8_t bytes[BACKLOG_BYTES];
};

static struct waiting *nth(struct backlog *backlog, uint32_t n)
{
    return &backlog->records[(backlog->first + n) % BACKLOG_RECORDS];
}

/* NULL if there is no room. */
static uint8_t *add(struct backlog *backlog, uint32_t len, uint32_t queue)
{
    const size_t held = backlog->end - backlog->start;

    if (backlog->count == BACKLOG_RECORDS ||
        held >= (pcap_ports.inputs ? BACKLOG_BYTES / 2 : LIVE_BACKLOG_BYTES))
        return NULL;
    if (backlog->start >= held || backlog->end + len > BACKLOG_BYTES) {
        memmove(backlog->bytes, backlog->bytes + backlog->start, held);
        backlog->start = 0;
        backlog->end = held;
    }
    *nth(backlog, backlog->count++) = (struct waiting){len, queue};
    backlog->end += len;
    return backlog->bytes + backlog->end - len;
}

/* A pipe with any room takes PIPE_BUF bytes whole, so records are torn only if they are longer. */
static size_t next_piece(struct backlog *backlog)
{
    size_t len = nth(backlog, 0)->len - backlog->torn;

    for (uint32_t i = 1; i < backlog->count && len + nth(backlog, i)->len <= PIPE_BUF; i++)
        len += nth(backlog, i)->len;
    return min_u64(len, PIPE_BUF);
}

static void note_written(struct port *port, struct backlog *backlog, size_t len)
{
    backlog->start += len;
    backlog->torn += (uint32_t)len;
    while (backlog->count && backlog->torn >= nth(backlog, 0)->len) {
        const struct waiting *record = nth(backlog, 0);

        if (record->queue != NO_QUEUE)
            counter_add(&port->txqs[record->queue]->packets, 1);
        backlog->torn -= record->len;
        backlog->first++;
        backlog->count--;
    }
}

void pcap_pipe_forget_queue(struct port *port, struct spw_txq *queue)
{
    struct writer *writer = &capture_of(port)->writer;

    pthread_mutex_lock(&writer->lock);
    for (uint32_t i = 0; writer->backlog && i < writer->backlog->count; i++)
        if (nth(writer->backlog, i)->queue == queue->use.index)
            nth(writer->backlog, i)->queue = 0;
    pthread_mutex_unlock(&writer->lock);
}

/* Returns whether it wrote any. Standard output's O_NONBLOCK is shared, so poll() is asked. */
static bool write_piece(struct port *port, struct writer *writer, size_t len)
{
    struct backlog *backlog = writer->backlog;
    const struct file *file = writer->records.file;
    struct pollfd room = {.fd = file->fd, .events = POLLOUT};

    if (!writer->has_begun || writer->error || poll(&room, 1, 0) != 1)
        return false;
    errno = EPIPE;
    const ssize_t written = room.revents & (POLLERR | POLLHUP)
                                ? -1
                                : write(file->fd, backlog->bytes + backlog->start, len);

    if (written > 0)
        note_written(port, backlog, (size_t)written);
    else if (errno != EAGAIN && errno != EINTR)
        pcap_note_failure(writer, file_fail_to_write(file, errno));
    return written > 0;
}

/* Returns how many frames there were. */
static uint32_t drop_all(struct port *port, struct backlog *backlog, enum spw_drop_reason reason)
{
    uint32_t frames = 0;

    for (size_t i = 0, end = backlog->start - backlog->torn; i < backlog->count; i++) {
        const struct waiting *record = nth(backlog, (uint32_t)i);
        const uint32_t len = record->len - PCAP_RECORD_HEADER;

        end += record->len;
        if (record->queue == NO_QUEUE)
            continue;
        frames++;
        if (!i && backlog->torn > PCAP_RECORD_HEADER) /* its start has gone into the pipe */
            port_count_drops(port, reason, 1);
        else
            port_note_dropped_frame(port, reason, backlog->bytes + (end - len), len, len);
    }
    backlog->start = backlog->end = backlog->count = backlog->torn = 0;
    return frames;
}

static void tell_inputs(struct backlog *backlog)
{
    if (backlog->is_counted != (backlog->count > 0))
        pcap_ports.backed_up += (backlog->is_counted = backlog->count) ? 1 : -1;
}

/* Under the writer's lock. Returns whether the pipe took anything. */
static bool flush(struct port *port, struct writer *writer)
{
    struct backlog *backlog = writer->backlog;
    unsigned writes = 0;

    while (backlog->count && writes < MAX_WRITES && write_piece(port, writer, next_piece(backlog)))
        writes++;
    if (writes == MAX_WRITES)
        port_wake(port);
    if (writer->error)
        drop_all(port, backlog, SPW_DROP_TX_ERROR);
    tell_inputs(backlog);
    return writes;
}

unsigned pcap_transmit_to_pipe(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    struct port *port = queue->port;
    struct writer *writer = &capture_of(port)->writer;
    unsigned taken;

    pthread_mutex_lock(&writer->lock);
    for (taken = 0; taken < n && !(packets[taken]->flags_ & PACKET_OFFLOADS); taken++) {
        const uint32_t len = spw_packet_total_len(packets[taken]);

        if (!pcap_check_packet(port, packets[taken], len))
            continue;
        uint8_t *record = add(writer->backlog, PCAP_RECORD_HEADER + len, queue->use.index);

        if (!record)
            break;
        spw_packet_read(packets[taken], 0, pcap_put_record_header(record, len, wall_ns(), false),
                        len);
        counter_add(&queue->bytes, len);
    }
    flush(port, writer);
    pthread_mutex_unlock(&writer->lock);
    spw_packet_free_bulk(packets, taken);
    return offload_rest(queue, packets, n, taken, port_max_frame(port));
}

int pcap_pipe_open(struct port *port)
{
    struct writer *writer = &capture_of(port)->writer;

    if (!(writer->backlog = calloc(1, sizeof(*writer->backlog))))
        return fail_no_memory();
    if ((port->tend_fd = writer->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail_no_descriptor();
    /* A port that is opened again goes on where it was. */
    if (!file_is_under_way(writer->records.file))
        pcap_put_file_header(add(writer->backlog, PCAP_FILE_HEADER, NO_QUEUE), false);
    pcap_pipe_tend(port);
    return writer->error ? fail(-writer->error, "%s", writer->trouble) : 0;
}

void pcap_pipe_close(struct writer *writer)
{
    if (!writer->backlog)
        return;
    pcap_ports.backed_up -= writer->backlog->is_counted;
    if (writer->epoll >= 0)
        close(writer->epoll);
    free(writer->backlog);
}

/* Without the epoll, the port's thread still comes by five times a second. */
static void connect_to_reader(struct port *port, struct writer *writer)
{
    struct file *file = writer->records.file;
    const int err = file_is_under_way(file) ? 0 : file_begin_without_waiting(file);

    if (err == -EAGAIN) {
        port_tend_within(port, OPEN_AGAIN_NS);
        return;
    }
    pcap_note_failure(writer, err);
    epoll_ctl(writer->epoll, EPOLL_CTL_ADD, file->fd,
              &(struct epoll_event){.events = EPOLLOUT | EPOLLET});
    writer->has_begun = true;
}

bool pcap_pipe_tend(struct port *port)
{
    struct writer *writer = &capture_of(port)->writer;

    pthread_mutex_lock(&writer->lock);
    epoll_wait(writer->epoll, &(struct epoll_event){0}, 1, 0);
    if (!writer->has_begun)
        connect_to_reader(port, writer);
    const bool progress = flush(port, writer);

    pthread_mutex_unlock(&writer->lock);
    return progress;
}

/* At the app's stop all pipes share the time, so that several that are stuck take no longer. */
static uint64_t when_the_stop_began(void)
{
    uint64_t first = 0;

    if (!spw_stopping())
        return now_ns();
    atomic_compare_exchange_strong(&pcap_ports.stop_ns, &first, now_ns());
    return pcap_ports.stop_ns;
}

static void wait_for_reader(struct port *port, struct writer *writer)
{
    const uint64_t began_ns = when_the_stop_began();

    for (uint64_t heard_ns = began_ns;;) {
        if (pcap_pipe_tend(port))
            heard_ns = now_ns();
        const uint64_t now = now_ns();
        const uint64_t until_ns = min_u64(heard_ns + STUCK_NS, began_ns + LAST_CALL_NS);

        if (!writer->backlog->count || !writer->has_begun || now >= until_ns)
            return;
        poll(&(struct pollfd){.fd = writer->records.file->fd, .events = POLLOUT}, 1,
             (int)((until_ns - now) / NS_PER_MS) + 1);
    }
}

/* A pipe cannot take half a record back, but it can be made larger for the other half. */
static void finish_record(struct port *port, struct writer *writer)
{
    struct backlog *backlog = writer->backlog;
    const int fd = writer->records.file->fd;

    if (backlog->torn)
        fcntl(fd, F_SETPIPE_SZ, fcntl(fd, F_GETPIPE_SZ) + (int)nth(backlog, 0)->len + PIPE_BUF);
    while (backlog->torn &&
           write_piece(port, writer, min_u32(nth(backlog, 0)->len - backlog->torn, PIPE_BUF))) {
    }
}

void pcap_pipe_finish(struct port *port)
{
    struct writer *writer = &capture_of(port)->writer;
    struct backlog *backlog = writer->backlog;

    wait_for_reader(port, writer);
    finish_record(port, writer);
    const bool is_stuck = backlog->count;
    const uint32_t lost = drop_all(port, backlog, SPW_DROP_TX_STOPPED);

    tell_inputs(backlog);
    port->tend_fd = -1;
    if (is_stuck && (lost || port->state == PORT_STARTED))
        log_warning("port %u: %s was stuck, as %s, and %u frames count as tx_stopped; keep a "
                    "reader running, or give a file",
                    port->id, writer->records.file->name,
                    writer->has_begun ? "its reader took no more" : "no reader opened it", lost);
}
