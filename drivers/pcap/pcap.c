/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcap_port.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "port/steer.h"
#include "sched/watchdog.h"

struct pcap_ports pcap_ports;

/* DPDK's keys for a live interface. */
static int refuse_interfaces(struct port *port)
{
    static const char *const keys[] = {"iface", "rx_iface", "rx_iface_in", "tx_iface"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *name = devargs_text(&port->args, keys[i]);

        if (name)
            return fail(ENOTSUP,
                        "%s: %s= is not supported, as a pcap port has only files; for an interface "
                        "use --vdev net_af_xdp0,iface=%s",
                        port->device, keys[i], name);
    }
    return 0;
}

/* Unlike a named pipe, it can get no second writer. */
static bool is_unnamed_pipe(const char *path)
{
    struct statfs system;

    return !statfs(path, &system) && system.f_type == PIPEFS_MAGIC;
}

/*
 * A client of the socket may have fewer rights than the app, and another directory. So it may not
 * have the app replace a file, touch a device, or use its own standard streams.
 */
static int claim(struct port *port, struct file **file, const char *key, const char *path,
                 enum file_use use)
{
    struct stat null;
    int err = port_check_path(port, key, path);

    if (err || (err = file_claim(file, key, path, use)) || port->asker != ASKER_CLIENT)
        return err;
    const struct stat *found = &(*file)->status;
    const bool is_null =
        S_ISCHR(found->st_mode) && !stat("/dev/null", &null) && found->st_rdev == null.st_rdev;
    const bool is_named_pipe = S_ISFIFO(found->st_mode) && !is_unnamed_pipe(path);

    if (is_null || (!(*file)->is_stream && (!found->st_mode || is_named_pipe)) ||
        (use == FILE_INPUT && S_ISREG(found->st_mode)))
        return 0;
    if (use == FILE_INPUT)
        return fail(EPERM, "%s: %s%s is no file or named pipe; give one", port->device, key, path);
    return fail(EPERM,
                "%s: %s%s exists, and \"spinwire attach\" overwrites nothing; give a new file, or "
                "a named pipe",
                port->device, key, path);
}

static int probe(struct port *port)
{
    struct settings *settings = port->settings = calloc(1, sizeof(*settings));
    const char *rx_path = devargs_text(&port->args, "rx_pcap");
    const char *tx_path = devargs_text(&port->args, "tx_pcap");
    int err = settings ? refuse_interfaces(port) : fail_no_memory();

    if (err || (err = devargs_bool(&port->args, "infinite_rx", &settings->infinite_rx)) ||
        (err = devargs_bool(&port->args, "stop_at_eof", &settings->stop_at_eof)))
        return err;
    if (!rx_path && !tx_path)
        return fail(EINVAL, "%s has no file; give it rx_pcap=FILE, tx_pcap=FILE or both",
                    port->device);
    if (rx_path && (err = claim(port, &settings->input, "rx_pcap=", rx_path, FILE_INPUT)))
        return err;
    if (rx_path && settings->infinite_rx &&
        (settings->input->is_stream || is_unnamed_pipe(rx_path)))
        return fail(EINVAL, "%s: infinite_rx=1 cannot read %s again; give a file", port->device,
                    settings->input->is_stream ? "standard input" : "a pipe");
    return tx_path ? claim(port, &settings->output, "tx_pcap=", tx_path, FILE_CAPTURE) : 0;
}

static void unprobe(struct port *port)
{
    const struct settings *settings = port->settings;

    file_release(settings->input);
    file_release(settings->output);
}

static int read_caps(struct port *port, struct spw_port_caps *caps)
{
    port_foretell_mac(port, "", caps->mac);
    return 0;
}

static int begin_output(struct port *port)
{
    struct writer *writer = &capture_of(port)->writer;
    const int err = writer->backlog ? writer->error : pcap_writer_begin(writer);

    return err ? fail(-err, "%s", writer->trouble) : 0;
}

static bool is_pipe(const struct file *file)
{
    return file && (S_ISFIFO(file->status.st_mode) || S_ISSOCK(file->status.st_mode));
}

static int plan(struct port *port, const struct spw_port_config *next, struct spw_pool **pool,
                size_t sizes[QUEUE_DIRECTIONS])
{
    (void)port, (void)next, (void)pool;
    sizes[QUEUE_RX] = sizeof(struct pcap_rxq);
    sizes[QUEUE_TX] = sizeof(struct spw_txq);
    return 0;
}

static int make_rxq(struct port *port, struct spw_rxq *ring, const struct spw_rxq *old)
{
    (void)port, (void)old;
    ring->receive = pcap_receive;
    ring->arm = pcap_arm;
    ((struct pcap_rxq *)ring)->model = rxq_packet_model(ring);
    return 0;
}

static int make_txq(struct port *port, struct spw_txq *ring, const struct spw_txq *old)
{
    const struct settings *settings = port->settings;

    /* What waits for the pipe is counted later, on the ring that it came by. */
    if (old && is_pipe(settings->output))
        return fail(ENOTSUP,
                    "%s writes to a pipe, so it keeps its MTU and descriptors; open it anew with "
                    "others",
                    port->device);
    ring->transmit = is_pipe(settings->output) ? pcap_transmit_to_pipe : pcap_transmit;
    return 0;
}

static const struct ring_driver rings = {
    .plan = plan,
    .make_rxq = make_rxq,
    .make_txq = make_txq,
    .destroy_txq = pcap_pipe_forget_queue,
};

static int open_port(struct port *port)
{
    const struct settings *settings = port->settings;
    struct capture_port *capture = port->state_of_driver = alloc_lines(sizeof(*capture));

    if (!capture)
        return fail_no_memory();
    capture->reader.settings = settings;
    capture->writer.records.file = settings->output;
    pthread_mutex_init(&capture->writer.lock, NULL);
    int err = pcap_reader_open(&capture->reader);
    if (!err)
        err = rings_open(port);
    /* A file is not touched until the port starts, nor an old one until all ports have. */
    if (!err && settings->output && file_is_special(settings->output))
        err = is_pipe(settings->output) ? pcap_pipe_open(port) : begin_output(port);
    pcap_ports.stop_ns = 0;
    port_make_up_mac(port, "");
    return err;
}

static bool close_port(struct port *port)
{
    struct capture_port *capture = capture_of(port);

    if (capture) {
        pcap_reader_close(&capture->reader);
        pcap_pipe_close(&capture->writer);
    }
    free(capture);
    return true;
}

/* An old capture is not emptied for the sake of an input that may yet turn out to be none. */
static void tend_writer(struct port *port, struct writer *writer)
{
    if (port->state == PORT_STARTED && !writer->has_begun && !writer->backlog &&
        !pcap_ports.unproven)
        pcap_writer_begin(writer);
    const int err = writer->error;

    if (!err)
        return;
    error_set("%s", writer->trouble);
    port_fail(port);
    /* As any program in a pipeline would. */
    if (err == -EPIPE && writer->records.file->is_stream)
        spw_stop();
}

static void tell_of_left_out(struct capture_port *capture)
{
    const struct reader *reader = &capture->reader;

    if (reader->left_some_out && !capture->told_of_left_out) {
        capture->told_of_left_out = true;
        log_warning("%s. Such frames count as rx_bad_frame", reader->why_left_out);
    }
}

static void tend(struct port *port)
{
    struct capture_port *capture = capture_of(port);
    const struct reader *reader = &capture->reader;

    if (capture->writer.backlog)
        pcap_pipe_tend(port);
    tend_writer(port, &capture->writer);
    tell_of_left_out(capture);
    if (!reader->is_done || pcap_ports.backed_up)
        return;
    /* The app was not started for the sake of a capture that was attached later. */
    if (reader->state == BROKEN && port->asker != ASKER_COMMAND_LINE) {
        error_set("%s", reader->why_broken);
        port_fail(port);
    }
    if ((reader->state == BROKEN && port->asker == ASKER_COMMAND_LINE) ||
        (reader->settings->stop_at_eof && !pcap_ports.unfinished))
        stop_when_idle();
}

/* A broken capture is told of at the stop that it causes, once what was whole has been passed on.
 */
static void stop(struct port *port)
{
    struct capture_port *capture = capture_of(port);
    const struct reader *reader = &capture->reader;

    if (capture->writer.backlog)
        pcap_pipe_finish(port);
    tend_writer(port, &capture->writer);
    tell_of_left_out(capture);
    if (reader->is_starved && port->state == PORT_STARTED && spw_stopping())
        log_warning("port %u: %s was still waiting for its writer at the stop; if more was to "
                    "come, check the program that writes it",
                    port->id, reader->settings->input->name);
    if (reader->state == BROKEN) {
        error_set("%s", reader->why_broken);
        port_fail(port);
    }
}

const struct driver pcap_driver = {
    .name = "pcap",
    .needs_no_thread = true,
    .unseen_drops = 1 << SPW_DROP_RX_BAD_FRAME,
    .has_one_source = true,
    .probe = probe,
    .unprobe = unprobe,
    .read_caps = read_caps,
    .open = open_port,
    .close = close_port,
    .start = begin_output,
    .stop = stop,
    .rings = &rings,
    .tend = tend,
    .set_rss = soft_set_rss,
    .flows = &soft_flows,
};
