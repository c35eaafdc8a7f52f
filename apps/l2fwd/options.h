/* SPDX-License-Identifier: BSD-3-Clause */
/* l2fwd's own options, and the pairs of ports that follow from them. */
#ifndef L2FWD_OPTIONS_H
#define L2FWD_OPTIONS_H

#include "app.h"

struct options {
    unsigned ports_per_worker;
    unsigned queues;
    unsigned mtu;
    unsigned burst;
    bool promiscuous;
    bool inner_rss;
    bool update_macs;
    unsigned partner[SPW_MAX_PORTS]; /* where each port's packets go */
};

extern struct options options;
extern const char usage[];
extern const struct option long_options[];

int take_option(int option, const char *value);

/* Fills in the partner of every enabled port. */
int pair_ports(void);

#endif
