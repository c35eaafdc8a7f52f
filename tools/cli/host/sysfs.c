/* SPDX-License-Identifier: BSD-3-Clause */
#include "sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#include "host.h"

#define FORMAT_PATH(path, format)                \
    char path[PATH_MAX];                         \
    va_list args;                                \
    va_start(args, format);                      \
    vsnprintf(path, sizeof(path), format, args); \
    va_end(args)

static int by_length_then_text(const void *a, const void *b)
{
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    int longer = (int)strlen(left) - (int)strlen(right);

    return longer ? longer : strcmp(left, right);
}

glob_t find_matches(const char *format, ...)
{
    glob_t matches = {0};

    FORMAT_PATH(pattern, format);
    if (!glob(pattern, GLOB_NOSORT, NULL, &matches))
        qsort(matches.gl_pathv, matches.gl_pathc, sizeof(char *), by_length_then_text);
    return matches;
}

const char *match_name(const glob_t *matches, size_t index)
{
    return strrchr(matches->gl_pathv[index], '/') + 1;
}

bool path_exists(const char *format, ...)
{
    FORMAT_PATH(path, format);
    return !access(path, F_OK);
}

int write_setting(bool dry_run, const char *value, const char *format, ...)
{
    char line[128];

    FORMAT_PATH(path, format);
    if (dry_run) {
        printf("would run: echo %s > %s\n", *value ? value : "''", path);
        return 0;
    }
    /* What was announced must be out before a write that may cut the terminal off. */
    fflush(stdout);
    snprintf(line, sizeof(line), "%s\n", value);
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    int err = fd < 0 || write(fd, line, strlen(line)) < 0 ? errno : 0;

    if (fd >= 0)
        close(fd);
    if (!err)
        return 0;
    return fail(err, "cannot write '%s' to %s: %s; %s", value, path, strerror(err),
                err == EACCES || err == EPERM ? "run this with sudo"
                : err == EROFS                ? "run this on the host, not in a container"
                                              : "the kernel's log may say why: sudo dmesg");
}
