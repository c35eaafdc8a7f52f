/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Includes every header but mlx5.h and mkey.h. Read base.h first, for the conventions.
 */
#ifndef SPINWIRE_H
#define SPINWIRE_H

#include <spinwire/acl.h>
#include <spinwire/attach.h>
#include <spinwire/base.h>
#include <spinwire/change.h>
#include <spinwire/checksum.h>
#include <spinwire/device.h>
#include <spinwire/flow.h>
#include <spinwire/foreign.h>
#include <spinwire/meter.h>
#include <spinwire/net.h>
#include <spinwire/packet.h>
#include <spinwire/pcap.h>
#include <spinwire/pool.h>
#include <spinwire/port.h>
#include <spinwire/rcu.h>
#include <spinwire/region.h>
#include <spinwire/ring.h>
#include <spinwire/routes.h>
#include <spinwire/rss.h>
#include <spinwire/runtime.h>
#include <spinwire/stats.h>
#include <spinwire/table.h>
#include <spinwire/telemetry.h>
#include <spinwire/testing.h>
#include <spinwire/timer.h>
#include <spinwire/tx_buffer.h>
#include <spinwire/worker.h>

#endif
