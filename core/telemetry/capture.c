/* SPDX-License-Identifier: BSD-3-Clause */
/* "spinwire capture": hooks a port or the drops, and passes on what the workers copy, oldest first.
 */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/text.h"
#include "internal.h"
#include "port/capture.h"
#include "port/port.h"
#include "sched/worker.h"

enum { LANE_SIZE = 4 << 20, BATCH_SIZE = 256 << 10, IDLE_MS = 2 };

/* A lane, room for a record to run past its end, and room for a frame. */
static size_t lane_memory(void)
{
    return LANE_SIZE + 2 * (size_t)MAX_RECORD_SIZE;
}

static void destroy(struct capture *capture)
{
    for (unsigned i = 0; i < capture->lane_count; i++)
        if (capture->lanes[i].bytes)
            munmap(capture->lanes[i].bytes, lane_memory());
    pthread_mutex_destroy(&capture->last_lane_lock);
    free(capture);
}

/* The workers' lanes are faulted in here, so that no worker has to. */
static int map_lanes(struct capture *capture)
{
    for (unsigned i = 0; i < capture->lane_count; i++) {
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (i < spw_worker_count() ? MAP_POPULATE : 0);
        uint8_t *bytes = mmap(NULL, lane_memory(), PROT_READ | PROT_WRITE, flags, -1, 0);

        if (bytes == MAP_FAILED)
            return fail_no_memory();
        capture->lanes[i].bytes = bytes;
        capture->lanes[i].frame = bytes + LANE_SIZE + MAX_RECORD_SIZE;
    }
    return 0;
}

static int configure(struct capture *capture, char **words)
{
    uint64_t directions, snap_len;

    if (!parse_number(words[1], CAPTURE_IN, CAPTURE_IN | CAPTURE_OUT, &directions) ||
        !parse_number(words[2], 1, MAX_SNAP_LEN, &snap_len))
        return fail(EINVAL, "the capture's options are garbled; use the spinwire command");
    if (*words[3] && !HAVE_PCAP)
        return fail(ENOTSUP, "the app's library was built without libpcap; capture with no filter");
    capture->directions = (uint32_t)directions;
    capture->snap_len = (uint32_t)snap_len;
    capture->lane_size = LANE_SIZE;
    int err = request_filter(&capture->filter, words[3]);
    return err ? err : map_lanes(capture);
}

struct session {
    struct client *client;
    struct capture *capture;
    json_t *names; /* of all ports, as the client knows them; NULL for a capture of one */
    uint8_t batch[BATCH_SIZE];
};

static json_t *name_port(struct port *port)
{
    json_t *object = json_object();

    set_count(object, "id", port->id);
    pthread_mutex_lock(&port->view);
    set_text(object, "name", port->name);
    pthread_mutex_unlock(&port->view);
    return object;
}

static json_t *name_ports(void)
{
    json_t *list = json_array();

    for (unsigned id = 0; id < spw_port_count(); id++)
        json_array_append_new(list, name_port(port_get(id)));
    return list;
}

/* Ports may be attached during a capture of them all. */
static int send_new_names(struct session *session)
{
    json_t *known = session->names;

    if (!known)
        return 0;
    session->names = name_ports();
    const bool is_same = json_equal(known, session->names);
    json_decref(known);
    return is_same ? 0
                   : client_send_json(session->client, json_pack("{sO}", "ports", session->names));
}

/* The lane whose next record is the oldest; NULL if all are empty. */
static struct lane *oldest_lane(struct capture *capture)
{
    struct lane *oldest = NULL;
    uint64_t oldest_ns = UINT64_MAX;

    for (struct lane *lane = capture->lanes; lane < capture->lanes + capture->lane_count; lane++) {
        const uint64_t tail = counter_read(&lane->tail);

        if (atomic_load_explicit(&lane->head, memory_order_acquire) != tail &&
            lane_record(capture, lane, tail)->wall_ns <= oldest_ns) {
            oldest = lane;
            oldest_ns = lane_record(capture, lane, tail)->wall_ns;
        }
    }
    return oldest;
}

/* Returns how many bytes it sent. */
static int send_batch(struct session *session)
{
    uint32_t used = 0;

    for (struct lane *lane; (lane = oldest_lane(session->capture));) {
        const uint64_t tail = counter_read(&lane->tail);
        const struct record *record = lane_record(session->capture, lane, tail);
        const uint32_t size = record_size(record);

        if (used + size > BATCH_SIZE)
            break;
        memcpy(session->batch + used, record, size);
        used += size;
        atomic_store_explicit(&lane->tail, tail + size, memory_order_release);
    }
    int err = used ? send_new_names(session) : 0;
    if (used && !err)
        err = client_send(session->client, FRAME_PACKETS, session->batch, used);
    return err ? err : (int)used;
}

static int stream(struct session *session)
{
    struct port *port = session->capture->port;
    json_t *greeting =
        port ? name_port(port) : json_pack("{sO}", "ports", session->names = name_ports());

    if (session->capture->of_drops)
        json_object_set_new(greeting, "unseen", reasons_describe_unseen(session->capture));
    client_be_patient(session->client);
    int sent = client_send_json(session->client, greeting);
    while (sent >= 0 && !(port && port->is_detached) &&
           !client_is_done(session->client, sent > BATCH_SIZE / 2 ? 0 : IDLE_MS))
        sent = send_batch(session);
    return sent < 0 ? sent : 0;
}

static int finish(struct session *session)
{
    uint64_t lost = 0;
    int sent;

    while ((sent = send_batch(session)) > 0) {
    }
    for (unsigned i = 0; i < session->capture->lane_count; i++)
        lost += counter_read(&session->capture->lanes[i].lost);
    return sent ? sent
                : client_send_json(session->client, json_pack("{sI}", "lost", (json_int_t)lost));
}

/* `reasons` is NULL unless it is of drops. */
static int run(struct session *session, const char *port, char *reasons)
{
    struct capture *capture = session->capture;
    int err = 0;

    /* As in "spinwire capture --drops wan". */
    if (reasons && !*port && strcmp(reasons, "all") != 0 && drop_reason_find(reasons) < 0 &&
        spw_port_find(reasons) >= 0) {
        port = reasons;
        reasons = NULL;
    }
    if ((*port || !capture->of_drops) && !(capture->port = telemetry_open_port(port)))
        return -ENODEV;
    const char *unknown = capture->of_drops ? reasons_choose(capture, reasons) : NULL;
    if (unknown)
        return reasons_refuse(session->client, unknown);
    if ((capture->of_drops && (err = reasons_check_seen(capture))) ||
        (err = capture_attach(capture)))
        return err;
    err = stream(session);
    capture_detach(capture);
    return err ? err : finish(session);
}

int answer_capture(struct client *client, int count, char **words)
{
    const unsigned lanes = spw_worker_count() + 1;
    struct capture *capture = alloc_lines(sizeof(*capture) + lanes * sizeof(struct lane));

    if (!capture)
        return fail_no_memory();
    capture->lane_count = lanes;
    capture->of_drops = count > 4;
    pthread_mutex_init(&capture->last_lane_lock, NULL);
    struct session *session = calloc(1, sizeof(*session));
    int err = session ? configure(capture, words) : fail_no_memory();
    if (session && !err) {
        session->client = client;
        session->capture = capture;
        err = run(session, words[0], words[4]);
        json_decref(session->names);
    }
    free(session);
    destroy(capture);
    return err;
}
