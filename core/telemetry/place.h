/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where apps' sockets are. Each is LABEL.PID.RANDOM.sock in a directory that is its owner's alone,
 * so that no app ever needs a name that another has, or had when it was killed.
 */
#ifndef CORE_TELEMETRY_PLACE_H
#define CORE_TELEMETRY_PLACE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#define PLACE_VARIABLE "SPINWIRE_RUN_DIR"
#define SOCKET_SUFFIX ".sock"

enum { LABEL_SIZE = 41, SOCKET_NAME_SIZE = 72 };

/* The directories in the order that an app tries them; false past the last. */
bool place_path(unsigned index, char path[PATH_MAX]);

/* A descriptor, or a negative errno: -EPERM unless it is ours, or we are root and `any_owner`. */
int place_open(const char *path, bool any_owner);

/* A --file-prefix as it appears in a socket's name: itself, if it is short and plain. */
void place_label(const char *prefix, char label[LABEL_SIZE]);

/* False if the file's name is not a socket's. */
bool place_read_name(const char *name, char label[LABEL_SIZE], unsigned *pid);

/* `directory` is place_open()'s descriptor for `path`. */
struct sockaddr_un place_address(const char *path, int directory, const char *name);

/* Whether the socket's app has ended. One that is running notices nothing. */
bool place_is_dead(const char *path, int directory, const char *name);

/* A non-blocking socket, or a negative errno. */
int place_connect(const char *path, int directory, const char *name);

#endif
