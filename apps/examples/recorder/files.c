/* SPDX-License-Identifier: BSD-3-Clause */
/* libpcap's writer buffers through stdio, and so cannot say which records reached a full disk. */
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct {
    uint32_t magic;
    uint16_t major, minor;
    uint32_t unused[2], snapshot_len, link_type;
} file_header = {
    .magic = 0xa1b23c4d, .major = 2, .minor = 4, .snapshot_len = MAX_FRAME, .link_type = 1};

struct record_header {
    uint32_t seconds, nanoseconds, kept_len, len;
};

static bool note_error(struct files *files)
{
    files->error = errno;
    return false;
}

/* Returns how many bytes went in. */
static size_t append(struct files *files, const void *bytes, size_t len)
{
    size_t done = 0;

    while (done < len) {
        const ssize_t written = write(files->fd, (const uint8_t *)bytes + done, len - done);

        if (written < 0 && errno != EINTR) {
            note_error(files);
            break;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return done;
}

bool files_close(struct files *files)
{
    const int fd = files->fd;

    files->fd = -1;
    return fd < 0 || !close(fd) || note_error(files);
}

bool files_open(struct files *files)
{
    for (;; files->number++) {
        if (snprintf(files->path, PATH_MAX, "%s-%06u.pcap", files->prefix, files->number) >=
            PATH_MAX) {
            errno = ENAMETOOLONG;
            return note_error(files);
        }
        files->fd = open(files->path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
        if (files->fd >= 0)
            break;
        if (errno != EEXIST)
            return note_error(files);
    }
    files->size = append(files, &file_header, sizeof(file_header));
    if (files->size == sizeof(file_header)) {
        files->number++;
        return true;
    }
    unlink(files->path);
    files_close(files);
    return false;
}

static size_t record_len(const struct spw_packet *packet)
{
    const uint32_t len = spw_packet_total_len(packet);

    return sizeof(struct record_header) + (len < MAX_FRAME ? len : MAX_FRAME);
}

static size_t encode(uint8_t *to, struct spw_packet *packet)
{
    const uint64_t time = *spw_packet_user(packet);
    const struct record_header header = {
        .seconds = (uint32_t)(time / 1000000000),
        .nanoseconds = (uint32_t)(time % 1000000000),
        .kept_len = spw_packet_read(packet, 0, to + sizeof(header), MAX_FRAME),
        .len = spw_packet_total_len(packet)};

    memcpy(to, &header, sizeof(header));
    return sizeof(header) + header.kept_len;
}

/* Writes as many as this file has room for. After a short write it cuts off the broken record. */
static unsigned fill_file(struct files *files, struct spw_packet *const *packets, unsigned n)
{
    static uint8_t buffer[BATCH * (sizeof(struct record_header) + MAX_FRAME)];
    size_t len = 0;
    unsigned count = 0;

    while (count < n && files->size + len + record_len(packets[count]) <= files->max_size)
        len += encode(buffer + len, packets[count++]);
    const size_t written = append(files, buffer, len);

    while (count && len > written)
        len -= record_len(packets[--count]);
    files->size += len;
    /* If even that fails, nothing may follow the broken record. */
    if (len < written && ftruncate(files->fd, (off_t)files->size))
        files_close(files);
    return count;
}

unsigned files_write(struct files *files, struct spw_packet *const *packets, unsigned n)
{
    unsigned done = 0;

    files->error = 0;
    while (done < n && !files->error) {
        if (files->size + record_len(packets[done]) > files->max_size && !files_close(files))
            break;
        if (files->fd >= 0 || files_open(files))
            done += fill_file(files, packets + done, n - done);
    }
    return done;
}
