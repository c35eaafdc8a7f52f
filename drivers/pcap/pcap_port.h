/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_pcap: receives from one capture file and sends to another. Its workers do make system calls,
 * but none that waits for another program.
 */
#ifndef PCAP_PORT_H
#define PCAP_PORT_H

#define LOG_COMPONENT "pcap"

#include <pthread.h>

#include <spinwire/pcap.h>
#include <spinwire/runtime.h>

#include "base/log.h"
#include "base/util.h"
#include "file/records.h"
#include "port/port.h"
#include "port/rings.h"

struct settings {
    struct file *input, *output; /* either may be NULL */
    bool infinite_rx;
    bool stop_at_eof;
};

/* All that pcap ports know of each other. Each port counts itself in and out. */
extern struct pcap_ports {
    atomic_int inputs;
    atomic_int unproven;      /* inputs that have yet to show a good header */
    atomic_int unfinished;    /* inputs with stop_at_eof that are short of their end */
    atomic_int backed_up;     /* outputs with a backlog. No input is read while there is one */
    _Atomic uint64_t stop_ns; /* when the first pipe was told of the app's stop */
} pcap_ports;

enum reader_state { READING, ENDED, BROKEN };

/* One queue's worker at a time has this. The port's thread reads each message once its flag is set.
 */
struct reader {
    const struct settings *settings;
    struct spw_pcap *file;
    bool has_records;
    bool is_unproven, is_unfinished; /* as counted in pcap_ports */
    bool is_starved;                 /* its pipe had nothing more at the last try */
    atomic_int awaited_fd;           /* that pipe, or -1 */
    _Atomic enum reader_state state;
    atomic_bool spreads; /* over the queues; until then, queue 0 is the only one to be polled */
    _Atomic uint64_t first_poll_ns;
    atomic_bool is_finishing;
    atomic_bool is_done; /* it is not READING, and the app has come back for more */
    atomic_bool left_some_out;
    char why_left_out[ERROR_MAX], why_broken[ERROR_MAX];
};

/* Every transmit queue writes to the one file. */
struct writer {
    pthread_mutex_t lock;
    atomic_bool has_begun; /* so that the port's thread need not wait for the lock */
    atomic_int error;      /* negative, once `trouble` has its message */
    char trouble[ERROR_MAX];
    struct backlog *backlog; /* a pipe's, which needs only the file of `records` */
    int epoll;               /* a pipe's: the port's tend_fd */
    struct records records;
};

struct pcap_rxq {
    struct spw_rxq base;
    struct spw_packet model;
};

struct capture_port {
    struct reader reader;
    struct writer writer;
    bool told_of_left_out;
};

static inline struct capture_port *capture_of(const struct port *port)
{
    return port->state_of_driver;
}

/* reader.c */

int pcap_reader_open(struct reader *reader);
void pcap_reader_close(struct reader *reader);
unsigned pcap_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n);
int pcap_arm(struct spw_rxq *queue);

/* writer.c */

/* Keeps spw_error() for the port's thread, if this is the first failure. */
void pcap_note_failure(struct writer *writer, int err);

/* Whether the packet can be sent. If not, it has been counted. */
bool pcap_check_packet(struct port *port, const struct spw_packet *packet, uint32_t len);

/* Replaces the file by an empty capture, unless that is done or it is spared. Returns
 * writer->error. */
int pcap_writer_begin(struct writer *writer);
unsigned pcap_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n);

/* pipe.c */

int pcap_pipe_open(struct port *port);
void pcap_pipe_close(struct writer *writer);
unsigned pcap_transmit_to_pipe(struct spw_txq *queue, struct spw_packet *const *packets,
                               unsigned n);

/* Has the frames of a queue that goes counted on the first. */
void pcap_pipe_forget_queue(struct port *port, struct spw_txq *queue);

/* Passes on what the pipe has room for, and returns whether there was any. */
bool pcap_pipe_tend(struct port *port);

/* At the port's stop: gives the reader a little time, and drops the rest. */
void pcap_pipe_finish(struct port *port);

#endif
