/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The files that hold a client's memory. Each is mapped once and whole, because a virtual IOMMU
 * hands out thousands of single pages from the same one.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum { RAM_FILES = 256 };

struct ram {
    unsigned count;
    struct ram_file {
        dev_t device;
        ino_t inode;
        uint64_t size;
        uint8_t *memory;
    } files[RAM_FILES];
};

/* Finds a part of a file, which stays until ram_release(). Returns 0 or a negative errno. */
int ram_find(struct ram *ram, int fd, uint64_t offset, uint64_t size, uint8_t **memory);
void ram_release(struct ram *ram);
