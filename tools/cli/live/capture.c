/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire capture */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>
#if LIVE_FILTERS
#include <pcap/pcap.h>
#endif

#include <spinwire/packet.h>
#include <spinwire/port.h>

#include "pcapng.h"

static const char usage[] =
    "Usage: spinwire capture PORT [-c N] [-w FILE] [OPTION]... [FILTER]\n"
    "   or: spinwire capture [PORT] --drops [REASON [FILTER]] [OPTION]...\n"
    "Writes what a running app receives and sends on a port, as pcapng, until SIGINT,\n"
    "SIGTERM or SIGHUP.\n"
    "FILTER is as for tcpdump. To read along: spinwire capture 0 | tcpdump -nr -\n\n"
    "  --drops [REASON]    write what the host drops instead, with the reason as each\n"
    "                      packet's comment. Default: all. Commas go between several\n"
    "  -c N                stop after N packets\n"
    "  -w FILE             write there, and not to standard output\n"
    "  -Q in|out|inout     the direction. Default inout\n"
    "  -s BYTES            keep only so much of each packet. Default, or 0: 65535\n";

struct capture {
    const char *port;    /* NULL: all, which is only for drops */
    const char *reasons; /* NULL unless it is of drops */
    char **filter;       /* its words, up to a NULL */
    const char *path;    /* NULL or "-": standard output */
    uint64_t limit;
    unsigned directions, snap_len;
    struct records out;
    uint64_t written, lost;
    json_t *ports;                          /* as the app last named them, if it is of all */
    uint32_t interfaces[SPW_MAX_PORTS + 1]; /* each port's in the file, and then SPW_NO_PORT's */
};

static int connection;
static volatile sig_atomic_t ending;

/* The app then sends what it still has, and its totals. */
static void ask_for_end(int signal_number)
{
    const int saved = errno;

    (void)signal_number;
    ending = true;
    shutdown(connection, SHUT_WR);
    errno = saved;
}

/* Compiled here, so that the app needs only to check and run it. */
static const char *compile_filter(const struct capture *capture)
{
    if (!*capture->filter)
        return "";
#if LIVE_FILTERS
    static char hex[MAX_FILTER_LEN * 16 + 1];
    static pcap_t *pcap;
    struct bpf_program program;
    char *text = join_words(capture->filter);

    pcap = pcap_open_dead(DLT_EN10MB, MAX_SNAP_LEN);
    const bool compiled = pcap && !pcap_compile(pcap, &program, text, 1, PCAP_NETMASK_UNKNOWN);
    free(text);
    if (!compiled)
        die("the filter is bad: %s; see \"man pcap-filter\"%s",
            pcap ? pcap_geterr(pcap) : "out of memory",
            capture->reasons ? ", and keep to the order PORT --drops REASON FILTER" : "");
    if (program.bf_len > MAX_FILTER_LEN)
        die("the filter takes %u instructions; keep it within %d", program.bf_len, MAX_FILTER_LEN);
    for (unsigned i = 0; i < program.bf_len; i++) {
        const struct bpf_insn *step = &program.bf_insns[i];

        /* Linux puts what it knows of a packet at such offsets. */
        if (BPF_CLASS(step->code) == BPF_LD && BPF_MODE(step->code) == BPF_ABS &&
            step->k > INT32_MAX)
            die("the filter has inbound, outbound or ifindex, which need the kernel; use -Q");
        sprintf(hex + 16 * i, "%04x%02x%02x%08x", step->code, step->jt, step->jf, step->k);
    }
    pcap_freecode(&program);
    pcap_close(pcap);
    return hex;
#else
    die("this build has no filters; install libpcap-dev, and build again");
#endif
}

static unsigned take_direction(const char *word)
{
    static const char *const names[] = {
        [CAPTURE_IN] = "in", [CAPTURE_OUT] = "out", [CAPTURE_IN | CAPTURE_OUT] = "inout"};

    for (unsigned directions = CAPTURE_IN; directions <= (CAPTURE_IN | CAPTURE_OUT); directions++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): -Q always has a value. */
        if (!strcmp(word, names[directions]))
            return directions;
    die("-Q cannot be '%s'; give in, out or inout", word);
}

static void take_word(struct capture *capture, char *word, bool is_reason)
{
    char **end = capture->filter;

    while (*end)
        end++;
    if (is_reason)
        capture->reasons = word;
    else if (!capture->port && !capture->reasons)
        capture->port = word;
    else
        *end = word;
}

static void read_options(struct capture *capture, int argc, char **argv)
{
    static const struct option options[] = {{"drops", optional_argument, NULL, 'D'}, {0}};
    static const char all[] = "all";
    bool wants_reason = false;

    if (!(capture->filter = calloc((size_t)argc, sizeof(*capture->filter))))
        die("out of memory; free some");
    for (int option; (option = next_live_option(argc, argv, "-c:w:Q:s:", options, usage)) != -1;
         wants_reason = option == 'D' && capture->reasons == all) {
        if (option == PLAIN_WORD)
            take_word(capture, optarg, wants_reason);
        else if (option == 'D' && capture->reasons)
            die("--drops is given twice; give it once, with commas between the reasons");
        else if (option == 'D')
            capture->reasons = optarg ? optarg : all;
        else if (option == 'c')
            capture->limit = number_argument("-c", 1, INT64_MAX);
        else if (option == 'w')
            capture->path = optarg;
        else if (option == 'Q')
            capture->directions = take_direction(optarg);
        else
            capture->snap_len = (unsigned)number_argument("-s", 0, 262144);
    }
    while (optind < argc)
        take_word(capture, argv[optind++], false);
    if (!capture->snap_len || capture->snap_len > MAX_SNAP_LEN)
        capture->snap_len = MAX_SNAP_LEN;
    if (!capture->port && !capture->reasons)
        die("no port was given; \"spinwire port\" lists them");
    if (!capture->directions)
        capture->directions = CAPTURE_IN | CAPTURE_OUT;
    if (!capture->path && isatty(STDOUT_FILENO))
        die("pcapng is not for a terminal; give -w FILE, or add \"| tcpdump -nr -\"");
    if (file_claim(&capture->out.file, "-w", capture->path ? capture->path : "-", FILE_CAPTURE))
        die("%s", spw_error());
    capture->out.file->mode = 0600;
}

static void flush(struct capture *capture)
{
    const int code = records_flush(&capture->out);

    /* As when tcpdump -c has seen enough. */
    if (code == EPIPE)
        exit(EXIT_SUCCESS);
    if (code) {
        file_fail_to_write(capture->out.file, code);
        die("%s. It holds %" PRIu64 " whole packets", spw_error(), capture->out.frames);
    }
}

/* A port that is new, or has another name by now, gets an interface in the file. */
static void follow_ports(struct capture *capture, const json_t *news)
{
    const json_t *port;

    FOR_EACH_IN (port, news, "ports")
        if (port_index < SPW_MAX_PORTS &&
            !json_equal(port, json_array_get(capture->ports, port_index)))
            capture->interfaces[port_index] =
                pcapng_add_interface(&capture->out, text_in(port, "name"), capture->snap_len);
    json_decref(capture->ports);
    capture->ports = json_incref(json_object_get(news, "ports"));
}

/* Only once the app has agreed, so that a mistake leaves an old file as it was. */
static void begin_file(struct capture *capture, const struct frame *frame)
{
    if (file_begin(capture->out.file))
        die("%s", spw_error());
    json_t *greeting = json_loadb(frame->data, frame->size, 0, NULL);
    const bool is_of_one = has_count(greeting, "id");
    const json_t *sentence;

    pcapng_begin(&capture->out);
    follow_ports(capture, greeting);
    capture->interfaces[SPW_MAX_PORTS] = pcapng_add_interface(
        &capture->out, is_of_one ? text_in(greeting, "name") : "no port", capture->snap_len);
    if (is_of_one)
        fprintf(stderr, "Capturing %son port %lld\n", capture->reasons ? "drops " : "",
                count_in(greeting, "id"));
    else
        fputs("Capturing drops on all ports\n", stderr);
    FOR_EACH_IN (sentence, greeting, "unseen")
        fprintf(stderr, "Note: %s\n", json_string_value(sentence));
    json_decref(greeting);
    flush(capture);
}

static void write_packets(struct capture *capture, const struct frame *frame)
{
    for (size_t at = 0; at < frame->size && capture->written < capture->limit;) {
        const struct record *record = (const struct record *)(frame->data + at);

        if (frame->size - at < sizeof(*record) || record->kept > MAX_SNAP_LEN ||
            record->reason_len > MAX_REASON_LEN || frame->size - at < record_size(record))
            die("the app's packets make no sense; use the spinwire command of its version");
        pcapng_add(&capture->out,
                   capture->interfaces[record->port < SPW_MAX_PORTS ? record->port : SPW_MAX_PORTS],
                   record);
        capture->written++;
        capture->lost += record->lost_before;
        at += record_size(record);
    }
    flush(capture);
}

/* Returns false if the app did not say goodbye. The file is whole either way. */
static bool relay(struct capture *capture, struct frame *frame)
{
    while (capture->written < capture->limit) {
        if (!app_read(connection, frame, !ending))
            return false;
        if (frame->type == FRAME_PACKETS) {
            write_packets(capture, frame);
            continue;
        }
        json_t *news = json_loadb(frame->data, frame->size, 0, NULL);
        const bool is_last = !json_object_get(news, "ports");

        if (is_last)
            capture->lost = (uint64_t)count_in(news, "lost");
        else
            follow_ports(capture, news);
        json_decref(news);
        if (is_last)
            break;
    }
    return true;
}

/* A second SIGINT or SIGTERM ends it at once. A terminal that closes may send SIGHUP twice. */
static void take_signals(void)
{
    struct sigaction action = {.sa_handler = ask_for_end, .sa_flags = SA_RESTART}, hangup;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int capture_main(int argc, char **argv)
{
    static struct capture capture;
    static struct frame frame;
    char directions[12], snap_len[12];

    capture.limit = UINT64_MAX;
    read_options(&capture, argc, argv);
    snprintf(directions, sizeof(directions), "%u", capture.directions);
    snprintf(snap_len, sizeof(snap_len), "%u", capture.snap_len);
    connection = app_request(WORDS("capture", capture.port ? capture.port : "", directions,
                                   snap_len, compile_filter(&capture), capture.reasons));
    if (connection < 0 || !app_read(connection, &frame, false))
        die("%s", app_error);
    take_signals();
    begin_file(&capture, &frame);

    const bool whole = relay(&capture, &frame);
    close(connection);
    pcapng_end(&capture.out, capture.written, capture.lost);
    flush(&capture);
    fprintf(stderr, "%" PRIu64 " packets captured, %" PRIu64 " lost by the capture\n",
            capture.written, capture.lost);
    if (!whole)
        die("%s", app_error);
    return EXIT_SUCCESS;
}
