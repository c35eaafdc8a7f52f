/* SPDX-License-Identifier: BSD-3-Clause */
/* The drivers of this build. */
#include "driver.h"

extern const struct driver mlx5_driver, null_driver;

#if HAVE_PCAP
extern const struct driver pcap_driver;
#else
static const struct driver pcap_driver = {.name = "pcap", .missing = "libpcap-dev"};
#endif

const struct driver *const drivers[] = {&mlx5_driver, &null_driver, &pcap_driver, NULL};
