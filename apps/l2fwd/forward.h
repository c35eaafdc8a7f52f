/* SPDX-License-Identifier: BSD-3-Clause */
/* l2fwd's datapath. */
#ifndef L2FWD_FORWARD_H
#define L2FWD_FORWARD_H

#include <spinwire/spinwire.h>

enum { MAX_BURST = 256, DEFAULT_BURST = 64 };

/* From one receive queue to one transmit queue. */
struct path {
    struct spw_rxq *from;
    struct spw_txq *to;
    unsigned burst;
    bool update_macs;
    uint8_t macs[2 * SPW_MAC_LEN]; /* destination, then source */
};

/* Both ports must be open. */
int path_init(struct path *path, unsigned from_port, unsigned to_port, unsigned queue);

/* The poller; its argument is a path. */
unsigned forward(void *arg);

#endif
