/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_af_xdp: queues of an interface that the kernel drives. The port's pool is the UMEM, in
 * unaligned mode, and a buffer's chunk is all of it but the metadata.
 */
#ifndef AF_XDP_AF_XDP_H
#define AF_XDP_AF_XDP_H

#define LOG_COMPONENT "af_xdp"

#include <pthread.h>
#include <unistd.h>

#include <xdp/xsk.h>

#include "../interface.h"
#include "log.h"
#include "pool.h"

enum {
    MIN_CHUNK = 2048,
    MAX_CHUNK = 4096,
    KERNEL_HEADROOM = 256, /* which it leaves at the start of a chunk */
    CHUNK_OFFSET = sizeof(struct spw_packet),
    DEFAULT_BUSY_BUDGET = 64,
};

struct settings {
    const char *name;
    uint32_t start_queue;
    uint32_t queue_count;
    uint32_t busy_budget;
    bool needs_busy_polling; /* the budget was asked for */
    bool force_copy;
    uint32_t mode; /* XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE, or 0 for the first that works */
};

/* Where a buffer is. The rings do not say which the kernel has, and it keeps some at the end. */
enum whereabouts { NOT_OURS, RECEIVING, SENDING, SET_ASIDE };

struct umem {
    struct xsk_umem *handle;
    struct spw_pool *pool;
    uint8_t *memory;
    uint32_t chunk_size;
    uint32_t set_aside;
    bool suits_zero_copy;
    uint8_t
        *ledger; /* a whereabouts for each MIN_CHUNK bytes, in which one buffer at most starts */
};

/* A socket, on one of the interface's queues. Different workers may have its two halves. */
struct channel {
    struct xsk_socket *socket;
    int fd;
    bool busy_polls;
    struct xdp_statistics drops; /* as last read */

    _Alignas(CACHE_LINE) struct xsk_ring_cons rx;
    struct xsk_ring_prod fill;
    uint32_t receiving;
    bool has_received;
    bool runs_driver; /* busy polling has an effect */

    _Alignas(CACHE_LINE) struct xsk_ring_prod tx;
    struct xsk_ring_cons completions;
    uint32_t sending;
    bool is_shared; /* by several transmit queues, which then take the lock */
    pthread_mutex_t lock;
};

struct xdp_rxq {
    struct spw_rxq base;
    struct spw_packet model;
    struct channel *channel;
};

struct xdp_txq {
    struct spw_txq base;
    struct channel *channel;
};

/* Descriptors, each -1 while it is not open. The kernel detaches the program when `link` closes. */
struct program {
    int map, code, link;
    bool is_generic;
};

struct xdp_port {
    struct interface interface;
    struct umem umem;
    struct program program;
    int filter_socket;
    bool zero_copy;
    uint32_t max_tx_len;
    struct channel channels[]; /* one for each receive queue */
};

static inline struct xdp_port *xdp_of(const struct port *port)
{
    return port->state_of_driver;
}

static inline uint64_t umem_offset(const struct umem *umem, const struct spw_packet *buffer)
{
    return (uint64_t)((const uint8_t *)buffer - umem->memory);
}

static inline void umem_note(const struct umem *umem, const struct spw_packet *buffer,
                             enum whereabouts where)
{
    umem->ledger[umem_offset(umem, buffer) / MIN_CHUNK] = (uint8_t)where;
}

static inline void close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* umem.c */

/* It may replace the port's own pool. */
int umem_open(struct port *port);

/* Once the sockets have closed. Gives every buffer back to the pool. */
void umem_close(struct port *port);

/* channel.c */

int channel_open(struct port *port, uint32_t index);

/* Not every driver can be busy-polled, and on older kernels only a first frame shows which. */
bool channel_runs_driver(const struct channel *channel);
void channel_read_drops(struct channel *channel);
void channel_close(struct channel *channel);

/* program.c */

/* Frames go on to the kernel's stack until their queue is redirected. */
int program_attach(struct port *port);
int program_redirect(struct port *port, uint32_t index);
void program_close(struct program *program);

/* filter.c */

int xdp_set_filter(struct port *port);

/* queues.c */

int xdp_make_queues(struct port *port);

/* At the stop: the first sends what it can, and each counts what is left in its rings. */
void xdp_flush(struct port *port);
void xdp_count_unread(struct port *port);

#endif
