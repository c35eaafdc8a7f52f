/* SPDX-License-Identifier: BSD-3-Clause */
/* What "spinwire call" and "spinwire stats" can ask of the router. */
#ifndef L3FWD_COMMANDS_H
#define L3FWD_COMMANDS_H

int commands_add(void);

/* Returns once none is running. */
void commands_remove(void);

#endif
