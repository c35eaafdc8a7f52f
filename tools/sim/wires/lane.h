/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue of frames in shared memory, from one writer to one reader. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { LANE_BYTES = 2 << 20, LANE_LONGEST_FRAME = 16384 };

struct lane_frame {
    uint64_t time;
    uint32_t length;
    alignas(16) uint8_t bytes[];
};

struct lane {
    alignas(64) _Atomic uint64_t written;
    alignas(64) _Atomic uint64_t read;
    /* A frame may run past LANE_BYTES, so that none is ever in two pieces. */
    alignas(64) uint8_t bytes[LANE_BYTES + sizeof(struct lane_frame) + LANE_LONGEST_FRAME];
};

uint64_t lane_used(const struct lane *lane);
/* Pads a short frame as its sender's MAC would, and cuts one that is over every MTU anyway. */
bool lane_put(struct lane *lane, const uint8_t *frame, uint32_t length, uint64_t time);
const struct lane_frame *lane_peek(const struct lane *lane);
void lane_pop(struct lane *lane);
/* Returns how many frames it threw away. */
uint64_t lane_discard(struct lane *lane);
