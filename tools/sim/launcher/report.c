/* SPDX-License-Identifier: BSD-3-Clause */
/* The JSON report. */
#include "launcher/launcher.h"

#include <jansson.h>
#include <sys/param.h>

enum { LAYOUT = JSON_INDENT(2) | JSON_REAL_PRECISION(6) };

static const char *const drop_names[DROPS] = {
    [DROP_LINK_DOWN] = "link_down",
    [DROP_TOO_LONG] = "too_long",
    [DROP_MAC_CONTROL] = "mac_control",
    [DROP_ADDRESS_FILTER] = "address_filter",
    [DROP_ROCE] = "roce",
    [DROP_NO_RULE] = "no_rule",
    [DROP_BY_RULE] = "by_rule",
    [DROP_RQ_NOT_READY] = "rq_not_ready",
    [DROP_OUT_OF_BUFFER] = "out_of_buffer",
    [DROP_WQE_TOO_SMALL] = "wqe_too_small",
    [DROP_RX_ERROR] = "rx_error",
    [DROP_CQ_OVERRUN] = "cq_overrun",
    [DROP_CARD_DEAD] = "card_dead",
    [DROP_TX_LINK_DOWN] = "tx_link_down",
    [DROP_TX_TOO_LONG] = "tx_too_long",
    [DROP_TX_NOT_INLINE] = "tx_not_inline",
    [DROP_TX_WIRE_FULL] = "tx_wire_full",
    [DROP_TX_BY_RULE] = "tx_by_rule",
    [DROP_TX_ERROR] = "tx_error",
    [DROP_TX_FLUSHED] = "tx_flushed",
    [DROP_TX_CARD_DEAD] = "tx_card_dead",
    [DROP_TX_TURNED_ROUND] = "tx_turned_round",
};

static const char *const wqe_names[WQE_KINDS] = {
    "nop", "send", "tso", "enhanced_mpw", "umr", "set_psv", "rc_send", "rdma_write", "rdma_read"};

static void put(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *child(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
    return value;
}

static void put_drops(json_t *dropped, const struct tally *tally, uint64_t missed)
{
    for (enum drop drop = DROP_NONE + 1; drop < DROPS; drop++)
        if (tally->dropped[drop])
            put(dropped, drop_names[drop], tally->dropped[drop]);
    if (missed)
        put(dropped, "card_closed", missed);
}

static json_t *describe_port(const struct port_settings *port)
{
    return json_pack("{si si sb sb sb sb sb sb si si si sb sb}", "mtu", port->mtu, "vport_mtu",
                     port->vport_mtu, "promisc_uc", port->promisc_uc, "promisc_mc",
                     port->promisc_mc, "promisc_all", port->promisc_all, "pause_tx", port->pause_tx,
                     "pause_rx", port->pause_rx, "roce", port->roce, "unicast_list",
                     port->unicast_list, "multicast_list", port->multicast_list, "l2_entries",
                     port->l2_entries, "loops_unicast", port->loops_unicast, "loops_multicast",
                     port->loops_multicast);
}

static void put_bus_traffic(json_t *entry, const struct tally *tally)
{
    const struct {
        const char *name;
        uint64_t count;
    } rows[] = {
        {"doorbells", tally->doorbells},
        {"dma_reads", tally->dma_reads},
        {"dma_writes", tally->dma_writes},
        {"dma_read_bytes", tally->dma_read_bytes},
        {"dma_write_bytes", tally->dma_write_bytes},
        {"dma_bytes", tally->dma_read_bytes + tally->dma_write_bytes},
    };
    uint64_t packets = tally->delivered + tally->wire_out;
    json_t *per_packet = json_object();

    for (unsigned i = 0; i < sizeof(rows) / sizeof(*rows); i++) {
        put(entry, rows[i].name, rows[i].count);
        child(per_packet, rows[i].name,
              json_real(packets ? (double)rows[i].count / (double)packets : 0));
    }
    child(entry, "per_packet", per_packet);
}

static void put_packets_by_feature(json_t *features, const struct tally *tally)
{
    static const char *const layouts[] = {"basic", "enhanced"};
    static const char *const formats[MINI_FORMATS] = {"hash", "checksum", "mark", "stride", "type"};

    for (unsigned layout = 0; layout < 2; layout++)
        for (unsigned format = 0; format < MINI_FORMATS; format++) {
            char name[32];

            snprintf(name, sizeof(name), "%s_%s", layouts[layout], formats[format]);
            put(features, name, tally->mini_cqes[layout][format]);
        }
    put(features, "rq_in_umem", tally->received_by_umem);
    put(features, "sq_in_umem", tally->sent_by_umem);
    put(features, "cyclic_striding", tally->cyclic_strided);
    put(features, "mpw_pointer", tally->mpw_packets[false]);
    put(features, "mpw_inline", tally->mpw_packets[true]);
    put(features, "inner_parsed", tally->inner_offloads[false]);
    put(features, "inner_swp", tally->inner_offloads[true]);
}

static void put_queue_work(json_t *entry, const struct tally *tally)
{
    json_t *wqes = child(entry, "wqes", json_object());
    json_t *rqs = child(entry, "rq_packets", json_array());

    for (enum wqe_kind kind = 0; kind < WQE_KINDS; kind++)
        put(wqes, wqe_names[kind], tally->wqes[kind]);
    for (unsigned i = 0; i < MAX_RQS; i++)
        if (tally->rqs[i].rqn)
            json_array_append_new(rqs, json_integer((json_int_t)tally->rqs[i].packets));
    put_packets_by_feature(child(entry, "features", json_object()), tally);
    put(entry, "inlined_packets", tally->inlined_packets);
    put(entry, "compressed_runs", tally->compressed_runs);
    put(entry, "compressed_cqes", tally->compressed_cqes);
    put(entry, "fillers", tally->fillers);
    put(entry, "completion_events", tally->completion_events);
}

static void put_counts(json_t *object, const struct named_count *counts)
{
    for (unsigned i = 0; i < TALLY_COMMANDS && counts[i].count; i++)
        put(object, counts[i].name, counts[i].count);
}

static void put_firmware_work(json_t *entry, const struct tally *tally)
{
    put_counts(child(entry, "commands", json_object()), tally->commands);
    put_counts(child(entry, "registers", json_object()), tally->registers);
    put(entry, "opens", tally->opens);
    put(entry, "starts", tally->starts);
    put(entry, "function_resets", tally->function_resets);
    put(entry, "firmware_resets", tally->firmware_resets);
    put(entry, "page_requests", tally->page_requests);
    child(entry, "port", tally->starts ? describe_port(&tally->at_start) : json_null());
    child(entry, "port_at_close",
          tally->at_close.mtu ? describe_port(&tally->at_close) : json_null());
    put(entry, "relaxed_keys", tally->relaxed_keys);
}

static json_t *describe_attempts(const struct attempts *attempts)
{
    return json_pack("{sb sI sI}", "fired", attempts->fired, "total", (json_int_t)attempts->total,
                     "until_start", (json_int_t)attempts->until_start);
}

static void put_faults(json_t *entry, const struct tally *tally)
{
    json_t *faults = child(entry, "faults", json_object());
    json_t *command = child(entry, "fail_command", describe_attempts(&tally->driver_commands));

    for (enum fault fault = 0; fault < FAULTS; fault++)
        if (tally->faults[fault])
            put(faults, fault_names[fault], tally->faults[fault]);
    child(command, "command",
          tally->driver_commands.fired ? json_string(tally->failed_command) : json_null());
    child(entry, "fail_map", describe_attempts(&tally->mappings));
    put(entry, "rx_unread", tally->rx_unread);
    put(entry, "objects_abandoned", tally->objects_abandoned);
}

static json_t *describe_nic(const struct nic *nic)
{
    const struct tally *tally = &nic->tally;
    uint64_t missed = nic->missed;
    json_t *entry =
        json_pack("{ss ss}", "pci", nic->config.pci, "card", cards[nic->config.card].name);

    put(entry, "wire_in", tally->wire_in + missed);
    put(entry, "wire_out", tally->wire_out);
    put_drops(child(entry, "dropped", json_object()), tally, missed);
    put(entry, "objects_leaked", tally->objects_leaked + tally->objects_live);
    put(entry, "delivered", tally->delivered);
    put(entry, "looped_back", tally->looped_back);
    put(entry, "copies", tally->copies);
    put_queue_work(entry, tally);
    put_bus_traffic(entry, tally);
    put_firmware_work(entry, tally);
    put_faults(entry, tally);
    child(entry, "unbound", json_boolean(nic->unbound));
    return entry;
}

static json_t *describe_run(const struct shared *shared)
{
    json_t *report = json_object();
    json_t *violations = child(report, "violations", json_array());

    for (unsigned i = 0; i < MIN(shared->violation_count, KEPT_VIOLATIONS); i++)
        json_array_append_new(violations, json_string(shared->violations[i]));
    put(report, "violation_count", shared->violation_count);
    json_t *nics = child(report, "nics", json_array());

    for (unsigned i = 0; i < shared->nic_count; i++)
        json_array_append_new(nics, describe_nic(&shared->nics[i]));
    return report;
}

void report_so_far(struct shared *shared, const char *path)
{
    json_t *report = describe_run(shared);
    char name[PATH_MAX];

    snprintf(name, sizeof(name), "%s.so-far", path);
    if (json_dump_file(report, name, LAYOUT))
        complain("cannot write %s: %m; give --report a file in a writable directory", name);
    json_decref(report);
}

bool report_write(struct shared *shared, struct file *file)
{
    for (struct nic *nic = shared->nics; nic < shared->nics + shared->nic_count; nic++)
        if (nic->config.source == SOURCE_CABLE)
            nic->missed += lane_discard(&nic->in);
    json_t *report = describe_run(shared);
    char *text = json_dumps(report, LAYOUT);
    bool written = text && !file_write_text(file, text);

    if (!written)
        complain("%s", text ? spw_error() : "out of memory for the report; free some");
    free(text);
    json_decref(report);
    return written;
}
