/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcap_port.h"

#include <sys/stat.h>

#include "control.h"

extern const struct driver pcap_driver;

static int probe(struct port *port)
{
    struct settings *settings = port->settings = calloc(1, sizeof(*settings));

    if (!settings)
        return fail_no_memory();
    settings->rx_path = devargs_text(&port->args, "rx_pcap");
    settings->tx_path = devargs_text(&port->args, "tx_pcap");
    if (!settings->rx_path && !settings->tx_path)
        return fail(EINVAL, "%s has no file; give it rx_pcap=FILE, tx_pcap=FILE or both",
                    port->device);
    int err = devargs_bool(&port->args, "infinite_rx", &settings->infinite_rx);
    return err ? err : devargs_bool(&port->args, "stop_at_eof", &settings->stop_at_eof);
}

static bool same_file(const char *one, const char *other)
{
    struct stat a, b;

    return one && other && !stat(one, &a) && !stat(other, &b) && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Opening a file for writing empties it. */
static int check_output(const struct port *port)
{
    const char *path = ((const struct settings *)port->settings)->tx_path;

    for (unsigned id = 0; id < spw_port_count(); id++) {
        const struct port *other = port_get(id);
        const struct settings *theirs = other->settings;

        if (other->driver == &pcap_driver &&
            (same_file(path, theirs->rx_path) ||
             (other->state != PORT_CLOSED && same_file(path, theirs->tx_path))))
            return fail(EINVAL, "%s: tx_pcap=%s would overwrite a file of %s; give another",
                        port->device, path, other->device);
    }
    return 0;
}

static int open_port(struct port *port)
{
    const struct settings *settings = port->settings;
    struct capture_port *capture = port->state_of_driver = alloc_lines(sizeof(*capture));

    if (!capture)
        return fail_no_memory();
    capture->reader.settings = settings;
    capture->reader.model = port_packet_model(port);
    int err = check_output(port);
    if (!err)
        err = pcap_reader_open(&capture->reader);
    if (!err)
        err = pcap_writer_open(&capture->writer, settings->tx_path, port_max_frame(port));
    if (!err)
        err = port_alloc_queues(port, sizeof(struct spw_rxq), sizeof(struct spw_txq));
    for (uint32_t i = 0; !err && i < port->config.rx_queues; i++)
        port->rxqs[i]->receive = pcap_receive;
    for (uint32_t i = 0; !err && i < port->config.tx_queues; i++)
        port->txqs[i]->transmit = pcap_transmit;
    port_make_up_mac(port, "");
    return err;
}

static bool close_port(struct port *port)
{
    struct capture_port *capture = capture_of(port);

    if (capture) {
        pcap_reader_close(&capture->reader);
        pcap_writer_close(&capture->writer);
    }
    free(capture);
    return true;
}

/* Whether every port that has stop_at_eof is at its end. */
static bool all_ended(void)
{
    for (unsigned id = 0; id < spw_port_count(); id++) {
        const struct port *port = port_get(id);

        if (port->driver == &pcap_driver && port->state != PORT_CLOSED &&
            capture_of(port)->reader.settings->stop_at_eof &&
            capture_of(port)->reader.state == READING)
            return false;
    }
    return true;
}

static void tend(struct port *port)
{
    struct capture_port *capture = capture_of(port);
    const struct reader *reader = &capture->reader;

    if (reader->saw_partial && !capture->told_of_partial) {
        capture->told_of_partial = true;
        log_warning("%s holds only the start of some frames, which count as rx_bad_frame; capture "
                    "with tcpdump -s 0",
                    reader->settings->rx_path);
    }
    if (capture->writer.error) {
        error_set("cannot write %s: %s; make room for it, or give another file",
                  reader->settings->tx_path, strerror(capture->writer.error));
        port_fail(port);
    }
    if (reader->state == BROKEN || (reader->settings->stop_at_eof && all_ended()))
        control_stop_when_idle();
}

/* A broken capture is told of at the stop that it causes, once what was whole has been passed on.
 */
static void stop(struct port *port)
{
    const struct reader *reader = &capture_of(port)->reader;

    if (port->state == PORT_STARTED && spw_stopping())
        tend(port);
    if (reader->state == BROKEN) {
        error_set("%s", reader->trouble);
        port_fail(port);
    }
}

const struct driver pcap_driver = {
    .name = "pcap",
    .probe = probe,
    .open = open_port,
    .close = close_port,
    .stop = stop,
    .tend = tend,
};
