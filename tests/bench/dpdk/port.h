/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef BENCH_DPDK_PORT_H
#define BENCH_DPDK_PORT_H

#include <rte_ethdev.h>

/* Starts DPDK's mlx5 driver on the simulated card, with one receive queue. Returns the port. */
uint16_t port_start(const char *keys, const struct rte_eth_conf *config, uint16_t descriptors,
                    uint16_t outputs);

#endif
