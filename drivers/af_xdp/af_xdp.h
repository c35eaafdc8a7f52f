/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_af_xdp: queues of an interface that the kernel drives. The port's pool is the UMEM, in
 * unaligned mode, and a buffer's chunk starts right after its metadata.
 */
#ifndef AF_XDP_AF_XDP_H
#define AF_XDP_AF_XDP_H

#define LOG_COMPONENT "af_xdp"

#include <pthread.h>
#include <unistd.h>

#include <xdp/xsk.h>

#include "base/log.h"
#include "common/interface.h"
#include "common/netlink.h"
#include "mem/pool.h"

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
    bool chose_queues; /* either of those two was given */
    bool untagged;     /* the app can do without VLAN tags */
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
    uint64_t starved;            /* how many of its rx_dropped found no buffer */

    _Alignas(CACHE_LINE) struct xsk_ring_cons rx;
    struct xsk_ring_prod fill;
    uint32_t receiving, depth; /* buffers that the kernel has, and should have */
    bool has_received;
    bool runs_driver; /* busy polling has an effect */

    _Alignas(CACHE_LINE) struct xsk_ring_prod tx;
    struct xsk_ring_cons completions;
    uint32_t sending;
    uint32_t refused; /* of those, by the device; they complete like the rest */
    bool is_shared;   /* by several transmit queues, which then take the lock */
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
    bool is_veth;
    uint32_t max_tx_len;
    uint32_t card_ring;      /* buffers in each of the card's receive rings; 0 if it does not say */
    struct kernel_link card; /* as last read; its index is 0 before that */
    uint64_t drops[SPW_MAX_DROP_REASONS]; /* the sockets' and the card's, since the start */
    struct channel channels[];            /* one for each receive queue */
};

static inline struct xdp_port *xdp_of(const struct port *port)
{
    return port->state_of_driver;
}

/* In zero-copy the card fills its own ring from the port's buffers, before any frame has come. */
static inline uint32_t receive_depth(const struct port *port, bool zero_copy)
{
    return port->config.rx_descriptors + (zero_copy ? xdp_of(port)->card_ring : 0);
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

/* card.c */

/* Notes what kind of interface it is, and checks that the port covers its queues. */
int card_inspect(struct port *port);
int card_read_caps(struct port *port, struct spw_port_caps *caps);

/* For a port that cannot put a stripped VLAN tag back, for the reason given. */
int card_check_keeps_tags(const struct port *port, const char *why);
uint32_t card_speed(const struct port *port);

/* checksum.c */

void finish_checksum(uint8_t *frame, const struct spw_headers *headers);

/* drops.c */

/* The card's losses are the port's from then on. */
void drops_begin(struct port *port);

/* The last reading must come before the sockets close. */
void drops_read(struct port *port);
int drops_add(struct port *port, struct spw_port_stats *stats);

/* umem.c */

/* It may replace the port's own pool. */
int umem_open(struct port *port);

/* Once the sockets have closed. Gives every buffer back to the pool. */
void umem_close(struct port *port);

/* channel.c */

int channel_open(struct port *port, uint32_t index);

/* Not every driver can be busy-polled, and on older kernels only a first frame shows which. */
bool channel_runs_driver(const struct channel *channel);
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
