/* SPDX-License-Identifier: BSD-3-Clause */
/* Making the socket, and giving each client a thread. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <spinwire/runtime.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/util.h"
#include "internal.h"
#include "place.h"
#include "telemetry.h"

/* The other seats are for requests yet to be read, and for probes, which are over at once. */
enum { MAX_CLIENTS = 32, SEATS = 2 * MAX_CLIENTS, REAP_MS = 100 };

enum phase { READING, EVICTED, ANSWERING, DONE };

struct seat {
    bool taken;
    int fd;
    uint64_t since_ns;
    pthread_t thread;
    _Atomic enum phase phase;
};

static struct {
    bool serving;
    const char *instance;
    _Atomic uint64_t running_since_ns;
    int directory, listener, ending_fd;
    char name[SOCKET_NAME_SIZE];
    pthread_t thread;
    struct seat seats[SEATS];
    atomic_uint clients; /* with a request that may take long */
    struct event seat_left;
} server;

const char *telemetry_instance(void)
{
    return server.instance;
}

uint64_t telemetry_running_since_ns(void)
{
    return atomic_load(&server.running_since_ns);
}

void telemetry_note_running(void)
{
    atomic_store(&server.running_since_ns, now_ns());
}

/* A request is either carried out or turned away, whichever side comes first. */
static bool end_reading(struct seat *seat, enum phase next)
{
    enum phase reading = READING;

    return atomic_compare_exchange_strong(&seat->phase, &reading, next);
}

static int answer_if_there_is_room(struct client *client, struct request *request)
{
    if (!strcmp(request->words[0], "health"))
        return answer(client, request);
    unsigned clients = server.clients;

    do {
        if (clients == MAX_CLIENTS)
            return fail(EBUSY, "the app has too many clients; end some, and try again");
    } while (!atomic_compare_exchange_weak(&server.clients, &clients, clients + 1));
    work_for(client_has_gone, client);
    const int err = work_is_unwanted() ? -ECANCELED : answer(client, request);

    server.clients--;
    /* A client that is still there to read this has not given up, so it is the app that has. */
    if (err == -ECANCELED && work_is_unwanted())
        return fail(ECANCELED, "the app is ending; wait for the next");
    return err;
}

static void *serve_client(void *arg)
{
    struct seat *seat = arg;
    struct client *client = client_create(seat->fd, server.ending_fd);
    struct request request;

    if (client) {
        int err = client_read(client, &request);

        if (end_reading(seat, ANSWERING) && (err || answer_if_there_is_room(client, &request)))
            client_send(client, FRAME_ERROR, spw_error(), strlen(spw_error()));
    }
    free(client);
    atomic_store(&seat->phase, DONE);
    shutdown(seat->fd, SHUT_RDWR);
    event_raise(&server.seat_left);
    return NULL;
}

static void vacate(struct seat *seat)
{
    pthread_join(seat->thread, NULL);
    close(seat->fd);
    seat->taken = false;
}

/* Returns whether any client is left. */
static bool reap(void)
{
    bool any = false;

    for (struct seat *seat = server.seats; seat < server.seats + SEATS; seat++) {
        if (seat->taken && atomic_load(&seat->phase) == DONE)
            vacate(seat);
        any |= seat->taken;
    }
    return any;
}

/* One whose request waits unread is not silent: its thread has yet to run. */
static bool is_silent(const struct seat *seat)
{
    int unread = 0;

    ioctl(seat->fd, FIONREAD, &unread);
    return !unread && atomic_load(&seat->phase) == READING;
}

/* Clients that say nothing must not keep out a probe, so the oldest of them makes room. */
static struct seat *find_seat(void)
{
    struct seat *silent = NULL;

    reap();
    for (struct seat *seat = server.seats; seat < server.seats + SEATS; seat++) {
        if (!seat->taken)
            return seat;
        if ((!silent || seat->since_ns < silent->since_ns) && is_silent(seat))
            silent = seat;
    }
    if (!silent || !end_reading(silent, EVICTED))
        return NULL;
    shutdown(silent->fd, SHUT_RDWR);
    vacate(silent);
    return silent;
}

static bool is_owner(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
           (peer.uid == geteuid() || !peer.uid);
}

static void turn_away(int fd, const char *why)
{
    const struct frame_header header = {FRAME_ERROR, (uint32_t)strlen(why)};

    send(fd, &header, sizeof(header), MSG_NOSIGNAL);
    send(fd, why, header.size, MSG_NOSIGNAL);
    close(fd);
}

static void admit(int fd)
{
    if (!is_owner(fd)) {
        turn_away(fd, "the app is another user's; run this as that user");
        return;
    }
    struct seat *seat;

    while (!WAIT_UNTIL(&server.seat_left, (seat = find_seat()) != NULL,
                       now_ns() + REAP_MS * NS_PER_MS)) {
    }
    *seat = (struct seat){.fd = fd, .since_ns = now_ns()};
    seat->taken = !thread_start(&seat->thread, "spw-client", NULL, serve_client, seat);
    if (!seat->taken)
        turn_away(fd, spw_error());
}

static void *serve(void *unused)
{
    struct pollfd fds[] = {{.fd = server.ending_fd, .events = POLLIN},
                           {.fd = server.listener, .events = POLLIN}};

    (void)unused;
    while (poll(fds, ARRAY_SIZE(fds), reap() ? REAP_MS : -1) <= 0 || !fds[0].revents) {
        int fd = accept4(server.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0)
            admit(fd);
        else if (errno != EAGAIN)
            poll(fds, 1, REAP_MS); /* out of descriptors, with the listener still readable */
    }
    for (struct seat *seat = server.seats; seat < server.seats + SEATS; seat++)
        if (seat->taken)
            vacate(seat);
    return NULL;
}

/* Removes the sockets of apps that were killed. */
static void sweep(const char *path)
{
    DIR *listing = opendir(path);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char label[LABEL_SIZE];
        unsigned pid;

        if (place_read_name(entry->d_name, label, &pid) &&
            place_is_dead(path, server.directory, entry->d_name))
            unlinkat(server.directory, entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
}

/* The socket gets its name once it listens, or another app's sweep could take it for a dead one. */
static int listen_in(const char *path)
{
    char label[LABEL_SIZE], draft[SOCKET_NAME_SIZE];
    uint32_t chance;

    if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
        chance = (uint32_t)wall_ns();
    place_label(server.instance, label);
    snprintf(draft, sizeof(draft), ".%u.%08x", (unsigned)getpid(), chance);
    snprintf(server.name, sizeof(server.name), "%s.%u.%08x" SOCKET_SUFFIX, label,
             (unsigned)getpid(), chance);

    const struct sockaddr_un address = place_address(path, server.directory, draft);
    server.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (server.listener < 0)
        return -errno;
    if (!bind(server.listener, (const struct sockaddr *)&address, sizeof(address)) &&
        !fchmodat(server.directory, draft, 0600, 0) && !listen(server.listener, SOMAXCONN) &&
        !renameat(server.directory, draft, server.directory, server.name))
        return 0;
    int err = -errno;
    unlinkat(server.directory, draft, 0);
    close(server.listener);
    return err;
}

static int open_socket_in(const char *path)
{
    int err = mkdir(path, 0700) && errno != EEXIST ? -errno : 0;

    server.directory = place_open(path, false);
    if (server.directory >= 0) {
        sweep(path);
        err = listen_in(path);
        if (!err)
            return 0;
        close(server.directory);
    }
    err = err ? err : server.directory;
    if (err == -EMFILE)
        return fail_no_descriptor();
    return fail(-err, "%s: %s; set " PLACE_VARIABLE " to a directory that only this user can write",
                path, err == -EPERM ? "it is not this user's alone" : strerror(-err));
}

static void close_socket(void)
{
    unlinkat(server.directory, server.name, 0);
    close(server.listener);
    close(server.directory);
}

static int start_serving(void)
{
    char path[PATH_MAX];
    int err = -ENOENT;

    for (unsigned i = 0; err && place_path(i, path); i++)
        err = open_socket_in(path);
    if (err)
        return err;
    server.ending_fd = eventfd(0, EFD_CLOEXEC);
    err = server.ending_fd < 0 ? fail_no_descriptor()
                               : thread_start(&server.thread, "spw-telemetry", NULL, serve, NULL);
    if (err && server.ending_fd >= 0)
        close(server.ending_fd);
    if (err)
        close_socket();
    return err;
}

void telemetry_start(const char *instance)
{
    server.instance = instance;
    atomic_store(&server.running_since_ns, 0);
    json_object_seed(0); /* before there are two threads to race for it */
    server.serving = !start_serving();
    if (!server.serving)
        log_warning("the spinwire command will not find this app: %s", spw_error());
}

void telemetry_stop(void)
{
    if (server.serving) {
        eventfd_write(server.ending_fd, 1);
        pthread_join(server.thread, NULL);
        close(server.ending_fd);
        close_socket();
    }
    server.serving = false;
}
