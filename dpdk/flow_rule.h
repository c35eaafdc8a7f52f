/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * From rte_flow's words to a rule of ours. Whatever is not carried over is refused. Calls that
 * return int give a negative errno when they fail, and have filled in the draft's error.
 */
#ifndef DPDK_FLOW_RULE_H
#define DPDK_FLOW_RULE_H

#include <ethdev_driver.h>
#include <rte_flow_driver.h>

#include <spinwire/spinwire.h>

struct draft {
    struct rte_eth_dev *dev;
    struct rte_flow_error *error;
    struct spw_flow_rule rule;
    /* The one match that has a range, if any. It takes a rule for each prefix that it covers. */
    struct spw_flow_item *ranged;
    uint32_t low, high;
};

/* The message lasts until this thread's next refusal. */
__attribute__((format(printf, 5, 6))) int flow_refuse(struct rte_flow_error *error, int code,
                                                      enum rte_flow_error_type type,
                                                      const void *cause, const char *format, ...);

int flow_read_pattern(struct draft *draft, const struct rte_flow_item *pattern);
int flow_read_actions(struct draft *draft, const struct rte_flow_action *actions);

/* The outer headers of a VXLAN_ENCAP action. */
int flow_read_tunnel(struct draft *draft, const struct rte_flow_item *definition);

/* Whether the pattern lets a numeric field have this value. */
bool flow_allows(const struct draft *draft, bool inner, enum spw_flow_field field, uint32_t number);

/* A field's value from so many bits in network order, which start at bit `first`. */
union spw_flow_value flow_value_at(enum spw_flow_field field, const void *bytes, unsigned first,
                                   unsigned bits);

/* For a field that is a number or an IPv4 address. */
void flow_set_number(enum spw_flow_field field, union spw_flow_value *value, uint32_t number);

#endif
