/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening the ports and their twins, and giving each receive queue to a worker. */
#ifndef L3FWD_PORTS_H
#define L3FWD_PORTS_H

#include <net/if.h>

#include <spinwire/spinwire.h>

/* The TAP on which Linux sees a port. */
struct twin {
    unsigned port;      /* its own number as a port */
    unsigned interface; /* Linux's index; 0 if the port has no twin */
    char name[IFNAMSIZ];
    struct spw_rxq *from_kernel;
    struct spw_txq *to_wire;
};

extern struct twin twins[SPW_MAX_PORTS];

/* The ports that are routed between, which the twins are not. */
extern uint64_t routed_ports;

static inline bool is_routed(unsigned port)
{
    return routed_ports >> port & 1;
}

int ports_open(void);

/* After spw_cleanup(). */
void ports_free(void);

#endif
