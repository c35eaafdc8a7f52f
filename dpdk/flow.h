/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * rte_flow, as the driver's control path sees it. Rules and counts outlast a stop, but
 * FLOW_RULE_KEEP is not advertised: a start would then have to fail for a rule whose queue has
 * gone, and Open vSwitch takes queues away before it destroys their rules.
 */
#ifndef DPDK_FLOW_H
#define DPDK_FLOW_H

#include <ethdev_driver.h>

/* For struct eth_dev_ops. */
int flows_get_ops(struct rte_eth_dev *dev, const struct rte_flow_ops **ops);

/*
 * Puts the device's rules in force on a port that is open and has not started. It gives a negative
 * errno if the card refuses one, and has logged why.
 */
int flows_start(struct rte_eth_dev *dev);

/* Before spw_port_close(), also after a start that failed. */
void flows_stop(struct rte_eth_dev *dev);

/* Forgets the rules of a device that has stopped for good. */
void flows_close(struct rte_eth_dev *dev);

#endif
