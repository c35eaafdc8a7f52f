/* SPDX-License-Identifier: BSD-3-Clause */
/* The drivers of this build. */
#include "port/driver.h"

extern const struct driver mlx5_driver, null_driver, pcap_driver, ring_port_driver;

#if HAVE_TAP
extern const struct driver tap_driver;
#else
static const struct driver tap_driver = {.name = "tap", .missing = "linux-libc-dev"};
#endif

#if HAVE_AF_XDP
extern const struct driver af_xdp_driver;
#else
static const struct driver af_xdp_driver = {.name = "af_xdp", .missing = "libxdp-dev"};
#endif

#if HAVE_MEMIF
extern const struct driver memif_driver;
#else
static const struct driver memif_driver = {.name = "memif", .missing = "linux-libc-dev"};
#endif

const struct driver *const drivers[] = {
    &mlx5_driver,   &null_driver,  &pcap_driver,      &tap_driver,
    &af_xdp_driver, &memif_driver, &ring_port_driver, NULL};
