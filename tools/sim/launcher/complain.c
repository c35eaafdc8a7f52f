/* SPDX-License-Identifier: BSD-3-Clause */
#include "launcher/complain.h"

#include <stdarg.h>
#include <stdio.h>

bool complain(const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "spinwire-sim: %s\n", text);
    return false;
}
