/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding a burst's plain packets: those of IPv4 that pass all the checks. */
#ifndef L3FWD_SIFT_H
#define L3FWD_SIFT_H

#include "checks.h"

#define NOT_PLAIN UINT32_MAX

struct sifted {
    _Alignas(64) uint32_t lengths[MAX_BURST]; /* of each frame, or NOT_PLAIN */
    uint32_t destinations[MAX_BURST];
    uint32_t
        ttl_words[MAX_BURST]; /* the TTL, the protocol and the checksum, as they are to leave */
};

/* The array of packets must have room for MAX_BURST. */
void sift(struct spw_packet **packets, unsigned n, struct mac_filter filter, struct sifted *sifted);

#endif
