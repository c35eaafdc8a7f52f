/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's flow rules. Under its lock, except where marked. */
#ifndef CORE_PORT_RULES_H
#define CORE_PORT_RULES_H

#include "rule/rule.h"

struct port;

/* What a rule had matched when its driver last asked. It is written under the view too. */
struct flow_count {
    uint64_t packets, bytes;
};

/* What a driver that has rules gives the core. add() follows only a validate() that passed. */
struct flow_driver {
    int (*validate)(struct port *port, const struct flow_spec *spec);
    /* From then on the driver keeps *count fresh, if the rule counts. */
    int (*add)(struct port *port, const struct flow_spec *spec, struct flow_count *count,
               void **handle);
    int (*remove)(struct port *port, void *handle);
    /* Makes a rule's count exact; with NULL, every rule's. */
    int (*refresh)(struct port *port, void *handle);
    /* The handle of a rule that takes all this one's frames and does something else, or NULL. */
    void *(*hidden_by)(struct port *port, void *handle);
    /* Removes every rule and frees every handle, even if the device has failed. */
    void (*close)(struct port *port);
};

/* given_rules.c */

/* Reads one --flow or --flows once the ports exist, and keeps the rules for each opening. */
int flows_load(const char *argument, bool is_file);
void flows_unload(void);
void flows_warn_of_closed_ports(void);

/* Just after the driver's open(), and just before its close(). */
int flows_open(struct port *port);
void flows_close(struct port *port);

/* A stop ends flows_open() early, which is no failure. The port must then let no traffic in. */
bool flows_are_missing(const struct port *port);

/* rules.c */

/* For a validate() that finds a rule with the same priority and matches. */
int flows_fail_twice(const struct port *port, const struct spw_flow_rule *rule);

int flows_check_queues(const struct port *port, uint32_t queues); /* no rule needs more */
int flows_add(struct port *port, const struct flow_spec *spec, uint64_t *id);
const char *flows_hidden_by(struct port *port, uint64_t id); /* that rule's text, or NULL */
void flows_remove_all(struct port *port);

/* Takes the rules from a dead device, and gives them to its successor. Ids and counts go on. */
void flows_suspend(struct port *port);
int flows_restore(struct port *port);

struct flow_copy {
    uint64_t id;
    bool counts;
    struct flow_count count;
    char text[SPW_FLOW_TEXT_SIZE];
};

/* Needs no lock, and asks no device: copies the first rule whose id is at least `id`, if any. */
bool flows_copy(struct port *port, uint64_t id, struct flow_copy *copy);

#endif
