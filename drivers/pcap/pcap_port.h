/* SPDX-License-Identifier: BSD-3-Clause */
/* net_pcap: receives from one capture file and sends to another. Its workers do make system calls.
 */
#ifndef PCAP_PORT_H
#define PCAP_PORT_H

#define LOG_COMPONENT "pcap"

#include <pcap/pcap.h>
#include <pthread.h>

#include "log.h"
#include "port.h"
#include "util.h"

struct settings {
    const char *rx_path; /* either may be NULL */
    const char *tx_path;
    bool infinite_rx;
    bool stop_at_eof;
};

enum reader_state { READING, ENDED, BROKEN };

/* The worker of queue 0 has this. The control thread reads `trouble` once the state is BROKEN. */
struct reader {
    const struct settings *settings;
    pcap_t *file;
    uint64_t records;
    struct spw_packet model;
    _Atomic enum reader_state state;
    atomic_bool saw_partial;
    char trouble[ERROR_MAX];
};

/* Every transmit queue writes to the one file. */
struct writer {
    pthread_mutex_t lock;
    pcap_dumper_t *file;
    uint8_t *frame; /* for gathering a chain */
    atomic_int error;
};

struct capture_port {
    struct reader reader;
    struct writer writer;
    bool told_of_partial;
};

static inline struct capture_port *capture_of(const struct port *port)
{
    return port->state_of_driver;
}

int pcap_reader_open(struct reader *reader);
void pcap_reader_close(struct reader *reader);
unsigned pcap_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n);

int pcap_writer_open(struct writer *writer, const char *path, uint32_t max_len);
void pcap_writer_close(struct writer *writer);
unsigned pcap_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n);

#endif
