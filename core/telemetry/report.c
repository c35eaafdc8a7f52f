/* SPDX-License-Identifier: BSD-3-Clause */
#include "report.h"

#include <jansson.h>

#include <spinwire/spinwire.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "host/memory.h"
#include "internal.h"
#include "port/port.h"

void set_count(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

void set_text(json_t *object, const char *key, const char *text)
{
    json_t *value = json_string(text);
    char *copy = value || !text ? NULL : strdup(text);

    for (char *at = copy; at && *at; at++)
        if (*at & 0x80)
            *at = '?';
    json_object_set_new(object, key, value ? value : json_string(copy ? copy : "?"));
    free(copy);
}

json_t *report_link(const struct port *port)
{
    const char *state = port->is_detached             ? "detached"
                        : port->state == PORT_CLOSED  ? "closed"
                        : atomic_load(&port->failed)  ? "failed"
                        : atomic_load(&port->link_up) ? "up"
                                                      : "down";

    return json_pack("{ss,sI}", "state", state, "speed_mbps",
                     (json_int_t)(port->state == PORT_CLOSED ? 0 : atomic_load(&port->speed_mbps)));
}

static json_t *describe_list(const struct spw_counter *counters, unsigned count)
{
    json_t *object = json_object();

    for (unsigned i = 0; i < count; i++)
        set_count(object, counters[i].name, counters[i].value);
    return object;
}

static json_t *describe_counters(const struct port *port)
{
    struct spw_counter counters[MAX_DEVICE_COUNTERS];

    return describe_list(counters, port_read_counters(port, counters));
}

static json_t *describe_drops(const struct port *port)
{
    struct spw_counter drops[ALL_DROP_REASONS];

    return describe_list(drops, port_read_drops(port, drops));
}

/* The part of the port's figures that is as old as the last refresh. */
static json_t *describe_cached(const struct device_counts *counts)
{
    json_t *cached = json_object(), *drops = json_object();

    for (unsigned reason = 0; spw_drop_name(reason); reason++)
        set_count(drops, spw_drop_name(reason), counts->stats.drops[reason]);
    json_object_set_new(cached, "seconds", json_real((double)counts->read_ns / NS_PER_SECOND));
    set_count(cached, "tx_packets", counts->stats.tx_packets);
    json_object_set_new(cached, "drops", drops);
    return cached;
}

static json_t *describe_port(struct port *source, bool is_live)
{
    struct spw_port_info info;
    struct spw_port_stats stats;
    json_t *port = json_object();

    pthread_mutex_lock(&source->view);
    port_read_info(source, &info);
    port_read_stats(source, &stats);
    set_count(port, "id", source->id);
    set_text(port, "name", info.name);
    set_text(port, "device", info.device);
    set_text(port, "driver", info.driver);
    json_object_set_new(port, "attached", json_boolean(!source->is_detached));
    json_object_set_new(port, "owner",
                        info.owner < 0 || source->is_detached ? json_null()
                                                              : json_integer(info.owner));
    set_count(port, "rx_packets", stats.rx_packets);
    set_count(port, "rx_bytes", stats.rx_bytes);
    set_count(port, "tx_packets", stats.tx_packets);
    set_count(port, "tx_bytes", stats.tx_bytes);
    json_object_set_new(port, "drops", describe_drops(source));
    set_count(port, "link_flaps", counter_read(&source->link_flaps));
    if (*source->failure) {
        set_text(port, "failure", source->failure);
        set_count(port, "syndrome", source->syndrome);
    }
    if (info.open) {
        set_text(port, "rx_path", info.rx_path);
        set_text(port, "tx_path", info.tx_path);
        report_features(port, source);
        json_object_set_new(port, "counters", describe_counters(source));
    }
    if (is_live && source->driver->add_drops && source->counts.read_ns)
        json_object_set_new(port, "cached", describe_cached(&source->counts));
    pthread_mutex_unlock(&source->view);
    return port;
}

static json_t *describe_worker(unsigned index)
{
    struct spw_worker_stats stats = {.size = sizeof(stats)};
    json_t *worker = json_object();

    spw_worker_stats(index, &stats);
    json_object_set_new(worker, "lcore",
                        stats.lcore == SPW_NO_LCORE ? json_null() : json_integer(stats.lcore));
    set_count(worker, "cpu", stats.cpu);
    set_count(worker, "busy_cycles", stats.busy_cycles);
    set_count(worker, "idle_cycles", stats.idle_cycles);
    set_count(worker, "sleeps", stats.sleeps);
    set_count(worker, "wakeups", stats.wakeups);
    return worker;
}

static json_t *describe_app(const char *instance, uint64_t run_ns, bool is_live)
{
    json_t *report = json_object(), *ports = json_array(), *workers = json_array();

    for (unsigned id = 0; id < spw_port_count(); id++)
        json_array_append_new(ports, describe_port(port_get(id), is_live));
    for (unsigned index = 0; index < spw_worker_count(); index++)
        json_array_append_new(workers, describe_worker(index));
    set_text(report, "instance", instance);
    json_object_set_new(report, "seconds", json_real((double)run_ns / (double)NS_PER_SECOND));
    set_count(report, "cycles_per_second", spw_cycles_per_second());
    set_count(report, "memory_bytes", memory_mapped());
    json_object_set_new(report, "hugetlb", json_boolean(memory_all_huge()));
    json_object_set_new(report, "ports", ports);
    json_object_set_new(report, "no_port", json_pack("{so}", "drops", describe_drops(NULL)));
    json_object_set_new(report, "workers", workers);
    return report;
}

json_t *report_begin(const char *instance, uint64_t run_ns)
{
    json_t *report = describe_app(instance, run_ns, false);

    json_object_set_new(report, "app", registry_describe_metrics());
    return report;
}

json_t *report_live(const char *instance, uint64_t run_ns)
{
    return describe_app(instance, run_ns, true);
}

int report_write(json_t *report, struct file *file, const struct lost_buffers *lost)
{
    if (lost) {
        set_count(report, "buffers_leaked", lost->leaked);
        set_count(report, "buffers_abandoned", lost->abandoned);
    }
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    const int err = text ? file_write_text(file, text) : fail_no_memory();

    free(text);
    json_decref(report);
    return err;
}
