/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

/* Prints one line on stderr. Returns false. */
bool complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
