/* SPDX-License-Identifier: BSD-3-Clause */
#include "serve/message.h"

#include <assert.h>
#include <errno.h>
#include <stdalign.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static_assert(offsetof(struct message, body) == 16, "the body follows the header on the wire");

/* False if there were more than a message may carry. */
static bool take_fds(struct message *message, struct msghdr *received)
{
    bool all = !(received->msg_flags & MSG_CTRUNC);

    for (struct cmsghdr *part = CMSG_FIRSTHDR(received); part; part = CMSG_NXTHDR(received, part))
        for (size_t at = 0; part->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < part->cmsg_len;
             at += sizeof(int)) {
            int fd;

            memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
            if (message->fd_count < MESSAGE_FDS) {
                message->fds[message->fd_count++] = fd;
            } else {
                close(fd);
                all = false;
            }
        }
    return all;
}

static int receive(int socket, struct message *message, void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(message->fds))];
        struct iovec rest = {(char *)to + done, size - done};
        struct msghdr received = {.msg_iov = &rest,
                                  .msg_iovlen = 1,
                                  .msg_control = control,
                                  .msg_controllen = sizeof(control)};
        ssize_t got = recvmsg(socket, &received, MSG_CMSG_CLOEXEC);

        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return -ECONNRESET;
        if (!take_fds(message, &received))
            return -EPROTO;
        done += (size_t)got;
    }
    return 0;
}

int message_receive(int socket, struct message *message)
{
    struct message_header *header = &message->header;

    message->fd_count = 0;
    int error = receive(socket, message, header, sizeof(*header));
    if (error)
        return error;
    if (header->size < sizeof(*header) || header->size > sizeof(*header) + sizeof(message->body) ||
        header->flags & MESSAGE_TYPE)
        return -EPROTO;
    message->body_bytes = header->size - (uint32_t)sizeof(*header);
    return receive(socket, message, &message->body, message->body_bytes);
}

bool message_reply(int socket, struct message *message, int error)
{
    struct message_header *header = &message->header;

    header->size = (uint32_t)sizeof(*header) + (error ? 0 : message->body_bytes);
    header->flags = MESSAGE_REPLY | (error ? MESSAGE_FAILED : 0);
    header->error = (uint32_t)-error;
    for (size_t done = 0; done < header->size;) {
        ssize_t sent = send(socket, (char *)message + done, header->size - done, MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            return false;
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

void message_close_fds(struct message *message)
{
    while (message->fd_count)
        close(message->fds[--message->fd_count]);
}
