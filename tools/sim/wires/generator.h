/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbered UDP frames with right checksums. */
#pragma once

#include "shared.h"

/*
 * Writes the `number`th frame into a buffer that is otherwise zero, and returns its length.
 * Flows take turns, and differ in source address and source port.
 */
uint32_t generate(const struct nic_config *config, uint64_t number, uint64_t destination,
                  uint8_t *frame);
