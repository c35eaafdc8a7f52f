/* SPDX-License-Identifier: BSD-3-Clause */
#include "serve/ram.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

int ram_find(struct ram *ram, int fd, uint64_t offset, uint64_t size, uint8_t **memory)
{
    struct ram_file *file = ram->files, *end = file + ram->count;
    struct stat status;

    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return -EINVAL;
    uint64_t file_size = (uint64_t)status.st_size;

    if (offset > file_size || size > file_size - offset)
        return -EINVAL;
    /* A file that has grown is mapped anew. */
    while (file < end && (file->device != status.st_dev || file->inode != status.st_ino ||
                          file->size < file_size))
        file++;
    if (file == end) {
        if (ram->count == RAM_FILES)
            return -ENOSPC;
        void *mapped = mmap(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

        if (mapped == MAP_FAILED)
            return -errno;
        *file = (struct ram_file){status.st_dev, status.st_ino, file_size, mapped};
        ram->count++;
    }
    *memory = file->memory + offset;
    return 0;
}

void ram_release(struct ram *ram)
{
    for (; ram->count; ram->count--)
        munmap(ram->files[ram->count - 1].memory, ram->files[ram->count - 1].size);
}
