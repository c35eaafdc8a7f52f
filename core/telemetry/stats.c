/* SPDX-License-Identifier: BSD-3-Clause */
/* "spinwire stats": what --stats-json has, and what only a running app can tell. */
#include <unistd.h>

#include "base/clock.h"
#include "internal.h"
#include "port/port.h"
#include "sched/watchdog.h"
#include "telemetry.h"

static void add_to_port(json_t *object, const struct port *port)
{
    json_t *capture = json_object();

    json_object_set_new(object, "link", report_link(port));
    set_count(capture, "packets", atomic_load(&port->captured));
    set_count(capture, "lost", atomic_load(&port->capture_lost));
    json_object_set_new(object, "capture", capture);
}

static int take_figures(json_t **result)
{
    const uint64_t since_ns = telemetry_running_since_ns();
    json_t *report = report_live(telemetry_instance(), since_ns ? now_ns() - since_ns : 0);

    set_count(report, "pid", (uint64_t)getpid());
    set_text(report, "program", program_invocation_short_name);
    set_text(report, "version", spw_version());
    for (unsigned id = 0; id < report_port_count(report); id++)
        add_to_port(json_array_get(json_object_get(report, "ports"), id), port_get(id));
    for (unsigned i = 0; i < spw_worker_count(); i++) {
        json_t *worker = json_array_get(json_object_get(report, "workers"), i);

        json_object_set_new(worker, "stalled", json_boolean(worker_is_stalled(worker_get(i))));
        json_object_set_new(worker, "parked", json_boolean(!worker_is_awake(worker_get(i))));
    }
    *result = report;
    return census_add(report);
}

int answer_stats(struct client *client, int count, char **words)
{
    json_t *report = NULL;
    int err = take_figures(&report);

    (void)words;
    for (unsigned id = 0; !err && !count && id < report_port_count(report); id++) {
        json_t *flows = json_array();

        err = flows_describe(id, true, flows);
        json_object_set_new(json_array_get(json_object_get(report, "ports"), id), "flows", flows);
    }
    if (err) {
        json_decref(report);
        return err;
    }
    registry_call_metrics();
    json_object_set_new(report, "app", registry_describe_metrics());
    return client_send_json(client, report);
}
