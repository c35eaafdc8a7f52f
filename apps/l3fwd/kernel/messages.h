/* SPDX-License-Identifier: BSD-3-Clause */
/* What netlink's messages mean to the router. The caller holds `hops_lock`. */
#ifndef L3FWD_MESSAGES_H
#define L3FWD_MESSAGES_H

#include <libmnl/libmnl.h>

#include "../hops.h"

/* A twin, as Linux last showed it. */
struct twin_settings {
    uint64_t mac;
    uint32_t mtu;
    bool is_up;
};

extern struct twin_settings twin_settings[SPW_MAX_PORTS];

/* From the end of a reading until the news that came during it has all been taken. */
extern bool news_may_be_old;

/*
 * Takes a message of that reading of Linux's tables, or with 0 a piece of news. Returns false if
 * everything must be read afresh.
 */
bool take_message(const struct nlmsghdr *message, uint32_t reading);

/* Forgets the neighbours that were not found in this reading, or in a later one. */
void sweep_neighbours(uint32_t reading);

#endif
