/* SPDX-License-Identifier: BSD-3-Clause */
/* The messages of vfio-user, as QEMU's docs/interop/vfio-user.rst defines them. */
#pragma once

#include <linux/vfio.h>
#include <stdbool.h>
#include <stdint.h>

enum request {
    REQUEST_VERSION = 1,
    REQUEST_DMA_MAP = 2,
    REQUEST_DMA_UNMAP = 3,
    REQUEST_DEVICE_INFO = 4,
    REQUEST_REGION_INFO = 5,
    REQUEST_IRQ_INFO = 7,
    REQUEST_SET_IRQS = 8,
    REQUEST_REGION_READ = 9,
    REQUEST_REGION_WRITE = 10,
    REQUEST_RESET = 13,
    REQUESTS
};

enum { MESSAGE_TYPE = 0xf, MESSAGE_REPLY = 1, MESSAGE_POSTED = 0x10, MESSAGE_FAILED = 0x20 };
enum { MESSAGE_FDS = 16, MESSAGE_DATA_BYTES = 4096 };

/* A request, which its handler turns into the reply. Numbers are in the host's byte order. */
struct message {
    struct message_header {
        uint16_t id, request;
        uint32_t size, flags, error;
    } header;
    union message_body {
        struct version {
            uint16_t major, minor;
            char json[MESSAGE_DATA_BYTES];
        } version;
        struct dma_map {
            uint32_t argsz, flags;
            uint64_t offset, iova, size;
        } map;
        struct dma_unmap {
            uint32_t argsz, flags;
            uint64_t iova, size;
        } unmap;
        struct device_info {
            uint32_t argsz, flags, regions, irqs;
        } device;
        struct vfio_region_info region;
        struct vfio_irq_info irq;
        struct irq_setting {
            uint32_t argsz, flags, index, start, count;
        } set;
        struct access {
            uint64_t offset;
            uint32_t region, count;
            uint8_t data[MESSAGE_DATA_BYTES];
        } access;
    } body;
    uint32_t body_bytes;
    unsigned fd_count;
    int fds[MESSAGE_FDS];
};

/* Returns 0; -ECONNRESET after a hang-up; -EPROTO if what came cannot be told apart as a request.
 */
int message_receive(int socket, struct message *message);
/* Replies with the body, or with `error` if that is a negative errno. False after a hang-up. */
bool message_reply(int socket, struct message *message, int error);
/* Due after every message_receive(), whatever that returned. */
void message_close_fds(struct message *message);
