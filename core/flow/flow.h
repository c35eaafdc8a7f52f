/* SPDX-License-Identifier: BSD-3-Clause */
/* Flow rules as the rest of the core and the drivers see them. Under the control lock. */
#ifndef CORE_FLOW_FLOW_H
#define CORE_FLOW_FLOW_H

#include <spinwire/flow.h>

struct options;
struct port;

enum { FLOW_FIELDS = SPW_FLOW_ESP_SPI + 1 };
enum { FLOW_VXLAN_PORT = 4789, FLOW_MPLS_PORT = 6635, FLOW_MPLS_TYPE = 0x8847 };

/* Loops over a list of items, up to its end. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared. */
#define FOR_EACH_ITEM(item, list)                   \
    for (const struct spw_flow_item *item = (list); \
         (item) < (list) + sizeof(list) / sizeof(*(item)) && (item)->field; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a rule asks of the outer or the inner headers, with all that its matches imply. */
struct flow_layer {
    union spw_flow_value values[FLOW_FIELDS], masks[FLOW_FIELDS];
    uint32_t ip_version; /* 0: any frame */
    bool tagged;
    bool has_gre_key;
};

/* A rule that has been found to make sense. */
struct flow_spec {
    struct spw_flow_rule rule;
    struct flow_layer outer, inner;
};

/* What a driver that has rules gives the core. add() follows only a validate() that passed. */
struct flow_driver {
    int (*validate)(struct port *port, const struct flow_spec *spec);
    int (*add)(struct port *port, const struct flow_spec *spec, void **handle);
    int (*remove)(struct port *port, void *handle);
    int (*query)(struct port *port, void *handle, struct spw_flow_counters *counters);
    /* Removes every rule and frees every handle, even if the device has failed. */
    void (*close)(struct port *port);
};

/* Such as "ipv4.src". */
const char *flow_field_name(enum spw_flow_field field);

/* Whether the layer allows only this value in a field that is a number. */
bool flow_layer_has(const struct flow_layer *layer, enum spw_flow_field field, uint32_t number);

/* NULL if the list lacks it. */
const union spw_flow_value *flow_setting(const struct spw_flow_item list[SPW_FLOW_MAX_SETTINGS],
                                         enum spw_flow_field field);

/* Reads --flow and --flows once the ports exist, and keeps the rules for each opening. */
int flows_load(const struct options *options);
void flows_unload(void);
void flows_warn_of_closed_ports(void);

/* Just after the driver's open(), and just before its close(). */
int flows_open(struct port *port);
void flows_close(struct port *port);

#endif
