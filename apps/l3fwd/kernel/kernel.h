/* SPDX-License-Identifier: BSD-3-Clause */
/* Following Linux's routes and neighbours, for --kernel. */
#ifndef L3FWD_KERNEL_H
#define L3FWD_KERNEL_H

#ifdef HAVE_TAP
/* Reads them once, and starts a thread that follows them. It stops the app if it cannot go on. */
int kernel_open(void);

/* Ends that thread, if there is one, and passes its failure to app_fail(). */
void kernel_close(void);
#else
/* The library has refused to make the twins by then, and said why. */
#define kernel_open() (-1)
#define kernel_close() ((void)0)
#endif

#endif
