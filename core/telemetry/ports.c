/* SPDX-License-Identifier: BSD-3-Clause */
/* "spinwire port". What a port cannot tell is left out. */
#include <sys/param.h>

#include "base/text.h"
#include "base/util.h"
#include "internal.h"
#include "port/port.h"
#include "rule/rule.h"

static json_t *list_speeds(const uint32_t speeds[32])
{
    json_t *list = json_array();

    for (size_t i = 0; i < 32 && speeds[i]; i++)
        json_array_append_new(list, json_integer(speeds[i]));
    return list;
}

static json_t *describe_fec(const struct port_phy *phy)
{
    json_t *supported = json_array();

    for (unsigned fec = 0; fec < FECS; fec++)
        if (phy->fecs >> fec & 1)
            json_array_append_new(supported, json_string(fec_names[fec]));
    return json_pack("{ss,ss*,so}", "setting", fec_names[phy->fec], "active",
                     phy->active_fec ? fec_names[phy->active_fec] : NULL, "supported", supported);
}

static void add_phy(json_t *object, const struct port_phy *phy)
{
    if (*phy->firmware)
        set_text(object, "firmware", phy->firmware);
    if (*phy->speeds) {
        json_object_set_new(object, "supported_speeds_mbps", list_speeds(phy->speeds));
        json_object_set_new(object, "allowed_speeds_mbps", list_speeds(phy->allowed_speeds));
    }
    if (phy->has_autoneg)
        json_object_set_new(object, "autoneg", json_boolean(phy->autoneg));
    if (phy->fecs)
        json_object_set_new(object, "fec", describe_fec(phy));
    if (phy->has_pause)
        set_text(object, "pause", pause_names[phy->pause]);
    if (phy->link_trouble)
        set_text(json_object_get(object, "link"), "trouble", phy->link_trouble);
    if (phy->has_module_events)
        json_object_set_new(object, "module",
                            json_pack("{ss*,ss*,sI,sI}", "state", phy->module_state, "last_error",
                                      phy->module_error, "errors", (json_int_t)phy->module_errors,
                                      "unplugs", (json_int_t)phy->module_unplugs));
}

/* In the words that set it. The table is cut to its shortest part that repeats. */
static json_t *describe_rss(const struct port *port)
{
    static const char *const names[] = {"src-ip", "dst-ip", "src-port", "dst-port"};
    const struct spw_rss *rss = &port->rss;
    json_t *fields = json_array(), *table = json_array(), *tunnels = json_array();
    char key[2 * SPW_RSS_KEY_LEN + 1] = "";
    uint32_t period = 1;

    for (size_t i = 0; i < SPW_RSS_KEY_LEN; i++)
        append_text(key, sizeof(key), "%02x", rss->key[i]);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (rss->fields >> i & 1)
            json_array_append_new(fields, json_string(names[i]));
    while (memcmp(rss->table, rss->table + period,
                  (rss->table_size - period) * sizeof(*rss->table)) != 0)
        period++;
    for (uint32_t i = 0; i < period; i++)
        json_array_append_new(table, json_integer(rss->table[i]));
    for (enum flow_tunnel tunnel = FLOW_VXLAN; tunnel < FLOW_TUNNELS; tunnel++)
        if (!(port->unparsed_tunnels >> tunnel & 1))
            json_array_append_new(tunnels, json_string(flow_tunnels[tunnel].name));
    return json_pack("{ss,so,so,sb,so}", "key", key, "fields", fields, "table", table, "inner",
                     rss->inner, "tunnels", tunnels);
}

static json_t *list_features(uint32_t features)
{
    static const char *const names[] = {"rules",      "rss",         "types",       "rx-checksum",
                                        "vlan-strip", "vlan-insert", "tx-checksum", "tso",
                                        "inner",      "queue-choice"};
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (features >> i & 1)
            json_array_append_new(list, json_string(names[i]));
    return list;
}

void report_features(json_t *object, const struct port *port)
{
    json_object_set_new(object, "in_device", list_features(features_in_device(port)));
    json_object_set_new(object, "in_software", list_features(features_in_software(port)));
}

static void add_settings(json_t *object, const struct port *port)
{
    const uint8_t *mac = port->mac;

    json_object_set_new(object, "mac",
                        json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
                                     mac[3], mac[4], mac[5]));
    set_count(object, "mtu", port->config.mtu);
    set_count(object, "rx_queues", port->config.rx_queues);
    set_count(object, "tx_queues", port->config.tx_queues);
    set_count(object, "rx_descriptors", port->config.rx_descriptors);
    set_count(object, "tx_descriptors", port->config.tx_descriptors);
    json_object_set_new(object, "promiscuous", json_boolean(port->filter.promiscuous));
    report_features(object, port);
    if (port->driver->set_rss)
        json_object_set_new(object, "rss", describe_rss(port));
}

static int add_what_needs_the_lock(json_t *object, struct port *port)
{
    struct port_phy phy;

    if (port->state == PORT_CLOSED || !port_has_queues(port))
        return 0;
    add_settings(object, port);
    const int err = port_read_phy(port, &phy);
    if (!err)
        add_phy(object, &phy);
    return err;
}

static int ask_port(json_t *object, struct port *port)
{
    if (!lock_try(&port->lock, PORT_PATIENCE_NS))
        return json_object_set_new(object, "busy", json_true()) ? fail_no_memory() : 0;
    const int err = add_what_needs_the_lock(object, port);

    lock_release(&port->lock);
    return err;
}

static int describe(unsigned id, json_t *list)
{
    struct port *port = port_get(id);
    json_t *object = json_object();

    pthread_mutex_lock(&port->view);
    set_count(object, "id", port->id);
    set_text(object, "name", port->name);
    set_text(object, "device", port->device);
    set_text(object, "driver", port->driver->name);
    json_object_set_new(object, "link", report_link(port));
    if (*port->failure)
        set_text(object, "failure", port->failure);
    pthread_mutex_unlock(&port->view);
    return json_array_append_new(list, object) ? fail_no_memory() : ask_port(object, port);
}

int answer_port(struct client *client, int count, char **words)
{
    return answer_by_port(client, count ? words[0] : NULL, describe);
}

static int change_link(unsigned id, const char *name, const struct port_change *change)
{
    PORT_LOCK_OR_RETURN(id);
    struct port *port = telemetry_open_port(name);

    return port ? port_change(port, change) : -ENODEV;
}

/* The parts that were not given stay as they are. A short table is repeated to fill the device's.
 */
static void complete_rss(const struct port *port, struct port_request *request)
{
    struct spw_rss *rss = &request->rss;
    const uint32_t given = rss->table_size;

    rss->size = sizeof(*rss);
    if (!request->has_rss_key) {
        memcpy(rss->key, port->rss.key, sizeof(rss->key));
        rss->symmetric = port->rss.symmetric;
    }
    if (!request->has_rss_fields)
        rss->fields = port->rss.fields;
    if (!request->has_rss_inner)
        rss->inner = port->rss.inner;
    if (!request->has_rss_table && !port_has_default_rss_table(port)) {
        memcpy(rss->table, port->rss.table, sizeof(rss->table));
        rss->table_size = port->rss.table_size;
    }
    for (; given && rss->table_size < port->rss_table_max; rss->table_size++)
        rss->table[rss->table_size] = rss->table[rss->table_size % given];
    request->in_place.rss = rss;
}

/* How the port was, as the change that would bring it back. */
struct undoing {
    struct spw_port_change change;
    struct spw_rss rss;
};

/* Transmit queues are only ever added, as the pollers of other ports may be sending on them. */
static int complete_change(unsigned id, const char *name, struct port_request *request,
                           struct undoing *undoing)
{
    PORT_LOCK_OR_RETURN(id);
    const struct port *port = telemetry_open_port(name);
    struct spw_port_change *change = &request->in_place;

    if (!port)
        return -ENODEV;
    const struct spw_port_config *now = &port->config;

    if (change->rx_queues && change->rx_queues != now->rx_queues && !port->on_change)
        return fail(ENOTSUP,
                    "the app would not follow a change of port %u's queues, as it has not called "
                    "spw_port_on_change(); restart it with the number that you want",
                    id);
    change->tx_queues = MAX(change->rx_queues, now->tx_queues);
    if (request->has_rss_key || request->has_rss_fields || request->has_rss_table ||
        request->has_rss_inner)
        complete_rss(port, request);
    *undoing = (struct undoing){{sizeof(*change), now->mtu, now->rx_queues, 0, now->rx_descriptors,
                                 now->tx_descriptors, .rss = change->rss ? &undoing->rss : NULL},
                                port->rss};
    memcpy(undoing->change.mac, port->mac, SPW_MAC_LEN);
    return 0;
}

static int change_port(const char *name, struct port_request *request)
{
    const int id = spw_port_find(name);
    struct undoing undoing;
    int err = 0;

    if (id < 0)
        return id;
    if (request->is_in_place && !(err = complete_change((unsigned)id, name, request, &undoing)))
        err = spw_port_change((unsigned)id, &request->in_place);
    if (!err && request->is_of_link && (err = change_link((unsigned)id, name, &request->of_link)) &&
        request->is_in_place)
        KEEPING_ERROR(spw_port_change((unsigned)id, &undoing.change));
    return err;
}

int answer_port_set(struct client *client, int count, char **words)
{
    struct port_request request;
    int err = request_port_change(&request, words + 1);

    (void)count;
    if (!err)
        err = change_port(words[0], &request);
    return err ? err : client_send_json(client, json_object());
}

struct port *telemetry_open_port(const char *name)
{
    const int id = spw_port_find(name);
    struct port *port = id < 0 ? NULL : port_get((unsigned)id);

    if (!port || port->state == PORT_OPEN || port->state == PORT_STARTED)
        return port;
    error_set("the app is not using port %d; \"spinwire port\" shows which are open", id);
    return NULL;
}
