/* SPDX-License-Identifier: BSD-3-Clause */
/* The readers' side of a table of routes. */
#ifndef CORE_TABLE_ROUTE_LOOKUP_H
#define CORE_TABLE_ROUTE_LOOKUP_H

#include "route_image.h"

enum { IPV4, IPV6, VERSIONS };

/* A version that has no routes may have no image. */
typedef void route_lookup(const struct route_image *image, const uint8_t *addresses,
                          uint32_t *values, size_t count);

/* The fastest that the CPU and --force-max-simd-bitwidth allow. */
route_lookup *route_lookup_for(unsigned version);

#endif
