/* SPDX-License-Identifier: BSD-3-Clause */
/* What "spinwire call" and "spinwire stats" can ask of the router. */
#ifndef L3FWD_COMMANDS_H
#define L3FWD_COMMANDS_H

#include <stdint.h>

int commands_add(void);

/* Returns once none is running. */
void commands_remove(void);

/* A metric's function, for an _Atomic int64_t. */
int64_t read_count(void *count);

#endif
