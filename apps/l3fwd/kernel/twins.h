/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping each port and its twin alike. */
#ifndef L3FWD_TWINS_H
#define L3FWD_TWINS_H

/* Has Linux forward on the twins, or says how to. */
void twins_set_up(void);

/* The twin gets the port's carrier. A new address or MTU of either goes to the other. */
void twins_follow(void);

#endif
