/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands that look inside a running app. */
#include "../commands.h"

#include "live.h"

const struct command live_commands[] = {
    {"top", top_main, "watch a running app's rates, drops, queues and workers"},
    {"stats", stats_main, "print its counters as text, JSON or Prometheus metrics"},
    {"exporter", exporter_main, "serve those metrics over HTTP"},
    {"capture", capture_main, "write a port's packets, or those dropped, as pcapng"},
    {"flow", flow_main, "add, delete or list flow rules"},
    {"port", port_main, "show or set a port's speed, FEC, pause and link"},
    {"attach", attach_main, "add a port to a running app"},
    {"detach", detach_main, "take a port away from it"},
    {"health", health_main, "tell whether an app is ready, or live"},
    {"call", call_main, "run one of an app's own commands"},
    {0},
};
