/* SPDX-License-Identifier: BSD-3-Clause */
/* What only a ConnectX port has. */
#ifndef SPINWIRE_MLX5_H
#define SPINWIRE_MLX5_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/*
 * The descriptor that becomes readable when an open port's firmware has events for the host. It is
 * for poll() alone: the port's owner reads and serves it. Not workers.
 */
int spw_mlx5_events_fd(unsigned port);

SPW_END_DECLS
#endif
