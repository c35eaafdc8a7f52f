/* SPDX-License-Identifier: BSD-3-Clause */
/* Decodes the x86-64 instructions that compilers use for a store of 1 to 8 bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

struct store {
    uint8_t bytes[8];
    unsigned size, instruction_bytes;
};

/* Of the instruction that faulted. The address is not worked out: the fault gives it. */
bool store_decode(struct store *store, const ucontext_t *context);
