/* SPDX-License-Identifier: BSD-3-Clause */
#include "text.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"

bool scan_number(const char **text, uint64_t max, uint64_t *value)
{
    const char *at = *text;

    for (*value = 0; isdigit((unsigned char)*at); at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value) || *value > max)
            return false;
    if (at == *text)
        return false;
    *text = at;
    return true;
}

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
    return scan_number(&text, max, value) && !*text && *value >= min;
}

bool parse_seconds(const char *text, uint64_t *nanoseconds)
{
    uint64_t whole = 0;

    if ((*text != '.' || !text[1]) && !scan_number(&text, UINT32_MAX, &whole))
        return false;
    *nanoseconds = whole * NS_PER_SECOND;
    if (*text == '.')
        for (uint64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*++text); unit /= 10)
            *nanoseconds += unit * (uint64_t)(*text - '0');
    return !*text;
}

void append_text(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list args;

    va_start(args, format);
    vsnprintf(buffer + used, size - used, format, args);
    va_end(args);
}

__attribute__((format(printf, 3, 0))) static bool read_first_line(char *line, size_t size,
                                                                  const char *format, va_list args)
{
    char path[PATH_MAX];

    vsnprintf(path, sizeof(path), format, args);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t len = read(fd, line, size - 1);
    close(fd);
    if (len < 0)
        return false;
    line[len] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return true;
}

bool read_line(char *line, size_t size, const char *path_format, ...)
{
    va_list args;

    va_start(args, path_format);
    bool found = read_first_line(line, size, path_format, args);
    va_end(args);
    return found;
}

bool read_integer(long *value, const char *path_format, ...)
{
    char line[32], *end;
    va_list args;

    va_start(args, path_format);
    bool found = read_first_line(line, sizeof(line), path_format, args);
    va_end(args);
    if (!found)
        return false;
    long number = strtol(line, &end, 0);
    if (end == line)
        return false;
    *value = number;
    return true;
}
