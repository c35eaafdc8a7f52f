/* SPDX-License-Identifier: BSD-3-Clause */
/* A series of nanosecond pcap files, each of which ends with a whole record whatever the disk does.
 */
#ifndef RECORDER_FILES_H
#define RECORDER_FILES_H

#include <limits.h>

#include <spinwire/spinwire.h>

enum { MAX_FRAME = 2048, BATCH = 256, MIN_FILE_SIZE = 4096 };

struct files {
    const char *prefix;
    uint64_t max_size; /* at least MIN_FILE_SIZE */
    char path[PATH_MAX];
    unsigned number;
    int fd; /* -1 between files */
    uint64_t size;
    int error; /* the errno of the last call that fell short */
};

/* Starts the next PREFIX-NNNNNN.pcap that does not exist. */
bool files_open(struct files *files);
bool files_close(struct files *files);

/*
 * Records up to BATCH packets, each with its time in spw_packet_user(), and returns how many of the
 * first are in the files.
 */
unsigned files_write(struct files *files, struct spw_packet *const *packets, unsigned n);

#endif
