/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What comes in on port 0 goes out on every other port, each time with that port's own address as
 * its source. Frames beyond a rate are dropped as "over_rate". The app's work is apart from its
 * main(), so that test_flood.c can link with it.
 */
#ifndef FLOOD_H
#define FLOOD_H

enum { FLOOD_FRAMES_PER_SECOND = 1000, FLOOD_BURST = 10 };

/* Opens the ports and adds the poller, between spw_init() and spw_start(). Returns 0 if it could.
 */
int flood_set_up(void);

#endif
