/* SPDX-License-Identifier: BSD-3-Clause */
/* Generated UDP frames: their sizes and their flows, each in turn. */
#ifndef PKTGEN_FRAMES_H
#define PKTGEN_FRAMES_H

#include "options.h"

enum { HEADERS_LEN = 42 };

struct frames {
    uint8_t headers[HEADERS_LEN];
    unsigned size, imix_step;
    uint64_t flow;
    uint32_t values[FIELDS];
};

void frames_init(struct frames *frames, const uint8_t *source_mac, const uint8_t *destination_mac);

/* Has the next frame be the one with this number, of a series of this size or SIZE_IMIX. */
void frames_seek(struct frames *frames, unsigned size, uint64_t number);

/* Fills empty packets, all but their stamps. */
void frames_build(struct frames *frames, struct spw_packet *const *packets, unsigned n);

/* Of a size or SIZE_IMIX. */
double mean_size(unsigned size);
unsigned largest_size(unsigned size);

#endif
