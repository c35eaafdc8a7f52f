/* SPDX-License-Identifier: BSD-3-Clause */
/* The drivers of this build. */
#include "driver.h"

extern const struct driver mlx5_driver;

const struct driver *const drivers[] = {&mlx5_driver, NULL};
