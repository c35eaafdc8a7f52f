/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files here share. All of it runs on a client's thread, with no lock held unless marked.
 */
#ifndef CORE_TELEMETRY_INTERNAL_H
#define CORE_TELEMETRY_INTERNAL_H

#include <jansson.h>

#include "report.h"
#include "request.h"
#include "sched/control.h"

struct client;

/* client.c */

struct client *client_create(int fd, int ending_fd);

/* Reads a request, whose words last until the client is freed with free(). */
int client_read(struct client *client, struct request *request);

/* These fail if the client has gone, or reads nothing for some seconds. The second takes `value`.
 */
int client_send(struct client *client, enum frame_type type, const void *data, size_t size);
int client_send_json(struct client *client, json_t *value);

/* From here on the client may stall for as long as the app runs. */
void client_be_patient(struct client *client);

/* Whether it has closed the connection, or the app is ending. */
bool client_has_gone(void *client);

/* Waits up to that long for the client to shut down its side, or for the app to end. */
bool client_is_done(struct client *client, int timeout_ms);

/* Each takes the words after its own name. It sends its answer, or fails with a message. */
typedef int answer_fn(struct client *client, int count, char **words);
answer_fn answer_stats, answer_health, answer_capture, answer_commands, answer_call;
answer_fn answer_flow_add, answer_flow_del, answer_flow_list, answer_port, answer_port_set;
answer_fn answer_attach, answer_detach;

/* answers.c */
int answer(struct client *client, struct request *request);

/* Answers with one list, to which the named port adds; with no name, each attached one. */
int answer_by_port(struct client *client, const char *name,
                   int (*describe)(unsigned port, json_t *list));

/* ports.c: NULL, with a message, unless the app is using that port. */
struct port *telemetry_open_port(const char *name);

/* reasons.c: which drops a capture is of. */

/* Takes names with commas between; NULL is "all". Returns the first that is unknown, or NULL. */
const char *reasons_choose(struct capture *capture, char *names);

/* Answers with an error that lists the known ones, and is too long for spw_error(). */
int reasons_refuse(struct client *client, const char *unknown);

/* Fails if no packet can ever come. The second gives a sentence for each port that hides some. */
int reasons_check_seen(const struct capture *capture);
json_t *reasons_describe_unseen(const struct capture *capture);

/* server.c. The last is 0 before the start. */
const char *telemetry_instance(void);
uint64_t telemetry_running_since_ns(void);

/* Ports that were attached after the report was begun are not in it. */
static inline size_t report_port_count(const json_t *report)
{
    return json_array_size(json_object_get(report, "ports"));
}

/* census.c: adds "pools" to the report, and "rx_queues" and "tx_queues" to its ports. */
int census_add(json_t *report);

/* flows.c: appends a port's rules, or only those that count. A closed port has none. */
int flows_describe(unsigned port, bool only_counted, json_t *list);

/* registry.c: what has been counted, with what the app's functions last gave. */
json_t *registry_describe_metrics(void);

#endif
