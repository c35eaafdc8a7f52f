/* SPDX-License-Identifier: BSD-3-Clause */
/* Listing and writing the kernel's files. */
#ifndef CLI_HOST_SYSFS_H
#define CLI_HOST_SYSFS_H

#include <glob.h>
#include <stdbool.h>

/* The paths that match a pattern, with numbers in rising order. It is freed at the end of scope. */
#define MATCHES(name, ...) \
    __attribute__((cleanup(globfree))) glob_t name = find_matches(__VA_ARGS__)
glob_t find_matches(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The last part of a match's path. */
const char *match_name(const glob_t *matches, size_t index);

bool path_exists(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes a line to a file that exists. A dry run prints the command that would. */
int write_setting(bool dry_run, const char *value, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
