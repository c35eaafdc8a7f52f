/* SPDX-License-Identifier: BSD-3-Clause */
/* l3fwd's own options. */
#ifndef L3FWD_OPTIONS_H
#define L3FWD_OPTIONS_H

#include "app.h"

enum { MAX_QUEUES = 512, MAX_PLACES = 1024, MAX_FILES = 16 };

/* An entry of --config. */
struct place {
    unsigned port, queue, lcore;
};

struct route_source {
    const char *option, *path;
    unsigned version; /* of a file of DPDK's; 0 for --routes */
};

struct options {
    struct spw_port_config port; /* with rx_queues 0, unless --queues was given */
    unsigned burst;
    bool disable_rss;
    struct place places[MAX_PLACES];
    unsigned place_count;
    struct route_source files[MAX_FILES];
    unsigned file_count;
    uint64_t has_destination; /* a bit for each port */
    uint8_t destinations[SPW_MAX_PORTS][SPW_MAC_LEN];
    const char *twin_prefix; /* NULL without --kernel */
    unsigned kernel_rate, netlink_buffer_kib;
};

extern struct options options;
extern const char usage[];
extern const struct option long_options[];

int take_option(int option, const char *value);

/* Once the ports are known. */
int check_options(void);

#endif
