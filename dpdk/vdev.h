/* SPDX-License-Identifier: BSD-3-Clause */
/* The one symbol that the driver exports, for loader.c. */
#ifndef DPDK_VDEV_H
#define DPDK_VDEV_H

#include <bus_vdev_driver.h>

extern __attribute__((visibility("default"))) struct rte_vdev_driver spinwire_vdev_driver;

#endif
