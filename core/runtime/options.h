/* SPDX-License-Identifier: BSD-3-Clause */
/* The runtime's part of the command line. */
#ifndef CORE_RUNTIME_OPTIONS_H
#define CORE_RUNTIME_OPTIONS_H

#include <spinwire/runtime.h>

#include "host/lcores.h"
#include "host/memory.h"
#include "port/port.h"

enum { MAX_FLOW_OPTIONS = 1024 };

/* Strings point into argv, or the app's spw_config. */
struct options {
    struct lcores lcores; /* no ids: the default */
    const char *lcores_option;
    struct worker_options workers;
    struct port_options ports;
    struct flow_option {
        const char *argument;
        bool is_file;
    } flows[MAX_FLOW_OPTIONS];
    unsigned flow_count;
    bool no_pci;
    bool no_threads;
    bool probing, no_probing;
    bool telemetry, no_telemetry;
    struct memory_options memory;
    size_t socket_limit[MAX_NODES]; /* as it was given; `memory` includes it */
    const char *instance;
    const char *stats_json;
    uint64_t duration_ns; /* 0: until a signal */
    uint64_t link_wait_ns;
};

/* Returns the index of the first argument that is the app's, or a negative errno. */
int options_parse(struct options *options, const struct spw_config *config, int argc, char **argv);

#endif
