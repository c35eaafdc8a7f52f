/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire exporter */
#include "live.h"

static const char usage[] =
    "Usage: spinwire exporter [--listen ADDRESS:PORT] [OPTION]...\n"
    "Serves a running app's metrics at /metrics, until SIGINT or SIGTERM. It finds\n"
    "the app anew for each scrape, and gives spinwire_up 0 while there is none.\n\n"
    "  --listen ADDR:PORT  default 127.0.0.1:9855. Write IPv6 as [::1]:9855\n";

#if LIVE_EXPORTER
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>

enum { MAX_CONNECTIONS = 256, IDLE_TIMEOUT_S = 15 };

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, char *text)
{
    struct MHD_Response *response =
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE) : NULL;

    if (!response) {
        free(text);
        return MHD_NO;
    }
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static char *scrape(void)
{
    static bool told;
    json_t *stats = app_ask(WORDS("stats"));
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!stats && !told) {
        fputs("spinwire exporter: ", stderr);
        print_text(stderr, app_error);
        fputc('\n', stderr);
    }
    told = !stats;
    if (out) {
        print_metrics(out, stats);
        fclose(out);
    }
    json_decref(stats);
    return text;
}

/* One thread serves every connection, so the app never has more than one scrape to answer. */
static enum MHD_Result handle(void *unused, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    (void)unused, (void)version, (void)upload, (void)upload_size, (void)state;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, strdup("Use GET.\n"));
    if (strcmp(url, "/metrics") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, strdup("The metrics are at /metrics.\n"));
    return respond(connection, MHD_HTTP_OK, scrape());
}

static int listen_at(const char *where)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(where, ':'), *port = colon ? colon + 1 : "";
    const bool bracketed = colon && *where == '[' && colon[-1] == ']';
    struct addrinfo *found;
    char host[256];

    snprintf(host, sizeof(host), "%.*s", colon ? (int)(colon - where) - 2 * bracketed : 0,
             where + bracketed);
    if (!*host || !*port || port[strspn(port, "0123456789")] ||
        strtoul(port, NULL, 10) > UINT16_MAX || getaddrinfo(host, port, &hints, &found))
        die("--listen cannot be '%s'; give an address and a port, such as 0.0.0.0:9855", where);
    const int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const bool listening = fd >= 0 &&
                           !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
                           !bind(fd, found->ai_addr, found->ai_addrlen) && !listen(fd, SOMAXCONN);
    const int code = errno;
    freeaddrinfo(found);
    if (!listening)
        die("cannot listen at %s: %s; choose another with --listen", where, strerror(code));
    return fd;
}

static void announce(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    printf(address.ss_family == AF_INET6 ? "Serving http://[%s]:%s/metrics\n"
                                         : "Serving http://%s:%s/metrics\n",
           host, port);
    fflush(stdout);
}

static int serve(const char *where)
{
    const int fd = listen_at(where);
    sigset_t ending;
    int number;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    struct MHD_Daemon *server =
        MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, handle, NULL,
                         MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!server)
        die("cannot start the HTTP server; check the limits on threads and descriptors");
    announce(fd);
    sigwait(&ending, &number);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}
#else
static int serve(const char *where)
{
    (void)where;
    die("it was left out of this build; install libmicrohttpd-dev, and build again");
}
#endif

int exporter_main(int argc, char **argv)
{
    static const struct option options[] = {{"listen", required_argument, NULL, 'l'}, {0}};
    const char *where = "127.0.0.1:9855";

    while (next_live_option(argc, argv, "", options, usage) != -1)
        where = optarg;
    allow_arguments(argc, argv, 0);
    return serve(where);
}
