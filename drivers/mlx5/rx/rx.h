/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receiving. The card puts each frame in the next buffer of the RQ, and describes it in the CQ. A
 * burst turns those descriptions into packets, gives the CQ's entries back, and posts fresh
 * buffers.
 *
 * What an RQ entry points to depends on the queue's mode. Scalar code is the reference, and takes
 * what is too unusual for the vector code:
 *
 *                               scalar      vector
 *   reading the CQ              cq.h        walk.h
 *   one buffer for each frame   rx.c        vector.c
 *   one buffer for many frames  strides.c   vector_strides.c
 *   a chain of buffers          chains.c
 */
#ifndef MLX5_RX_RX_H
#define MLX5_RX_RX_H

#include "mlx5/queue/memory.h"

#include "mem/packet.h"

/* Single buffers are posted in whole batches, which never cross the ring's end. */
enum { REFILL_BATCH = 32 };

/* What a compressed completion holds beside the length, as the CQ's context numbers it. */
enum mini_format { MINI_HASH = 0, MINI_MARK = 2, MINI_TYPE = 4 };

struct rxq;

/* How vector code makes a packet's first half. Each table has a byte for each of those 32. */
struct shuffles {
    _Alignas(32) int8_t from_plain[32]; /* a CQE from its checksums on, with the hash as word 1 */
    int8_t from_mini[32];
    int8_t from_title[32]; /* a mask of what a run's packets share */
};

struct rx_mode {
    const char *name;
    rx_burst_fn *receive;
    void (*refill)(struct rxq *queue);
    const struct shuffles *shuffles; /* by format / 2; NULL for scalar code */
};

extern const struct rx_mode mlx5_rx_single, mlx5_rx_chains, mlx5_rx_strides, mlx5_rx_vector_foreign;

/* By whether the CQ's layout is the enhanced one. */
extern const struct rx_mode mlx5_rx_vector[2], mlx5_rx_vector_strides[2];

/* A bit of the key rxq_cqe_comp_en. */
enum { COMPRESSION_ENHANCED = 8 };

/* Two entries of a striding RQ stay unposted: their places in the CQ may be in a run not yet read.
 */
enum { STRIDE_BUFFER_SIZE = 32768, STRIDE_BUFFERS_UNPOSTED = 2 };

/* How each of the port's queues receives. */
struct rx_plan {
    const struct rx_mode *mode;
    char name[48];
    uint32_t entries, cq_entries;
    uint32_t segments, log_wqe_size, list_end_key;
    bool compressed, enhanced;
    uint32_t format;
    bool strides;
    uint32_t log_stride_size;
    struct spw_pool *stride_pool;
};

/* What a port's receive queues share. */
struct receiver {
    struct rx_plan plan;
    uint32_t queue_counter; /* 0 if the card had none to spare */
    bool stopped;
    struct eq spare_eqs[PORT_MAX_QUEUES]; /* of rings that have gone; libmlx5 would leak them */
    uint32_t spare_eq_count;
};

/* A run of compressed completions that is being read. It starts at cq.index. */
struct run {
    uint32_t length, taken; /* both 0 between runs */
    /* What its packets have in common. In the enhanced layout, each plain CQE leaves it here. */
    struct spw_packet title;
};

/* With its spare, these are no more than a queue's share of the buffers that are not posted. */
enum { STRIDE_BUFFERS_AWAITED = 2 * STRIDE_BUFFERS_UNPOSTED + 3 };

struct strides {
    struct spw_pool *pool;    /* of the large buffers */
    struct spw_packet *spare; /* will replace the current one, which may therefore be lent out */
    uint32_t log_size;        /* of a stride */
    uint32_t per_buffer;
    uint32_t max_frame;
    uint32_t next;
    uint16_t lent;
    counter_t copied;
    struct spw_packet *awaited[STRIDE_BUFFERS_AWAITED]; /* lent out, with one reference kept */
};

struct rxq {
    struct spw_rxq base;
    struct cq cq;
    uint32_t size;
    uint32_t posted; /* both run on freely */
    uint32_t completed;
    uint32_t refill_at; /* refill when fewer are posted; 0 once the queue has stopped */
    struct mlx5_wqe_data_seg *wqes;
    volatile uint32_t *record;
    struct mlx5_wqe_data_seg wqe_model; /* all but the address */
    bool enhanced;                      /* the layout of compressed completions */
    enum mini_format format;
    uint32_t room; /* in an entry's buffers */
    struct run run;
    struct spw_packet model; /* what every packet from this queue has in common */
    struct shuffles shuffles;

    const struct rx_mode *mode;
    uint32_t segments;     /* buffers for each RQ entry */
    uint32_t log_wqe_size; /* in data segments */
    __be32 list_end_key;
    bool real_time; /* the timestamps' format */
    struct strides strides;
    struct eq eq; /* for waking its worker */
    uint32_t arm_sequence;
    uint32_t number;
    _Atomic uint32_t failure;
    counter_t dropped; /* frames that had a completion, but did not go to the app */
    struct queue_life life;
    struct object *rqt; /* of this queue alone; made when first needed */
    _Alignas(CACHE_LINE) struct spw_packet
        *buffers[]; /* by RQ entry; NULL where a chain has taken one */
};

static inline struct rxq *rxq_of(const struct device *device, uint32_t index)
{
    return (struct rxq *)device->port->rxqs[index];
}

/* From plan.c. */
int mlx5_plan_rx(struct device *device);
size_t mlx5_rxq_size(const struct device *device);

/* Under the set-up lock alone: makes a stride pool, if the port's cannot also fill rings of `next`.
 */
int mlx5_reserve_strides(const struct device *device, const struct spw_port_config *next,
                         struct spw_pool **pool);

/* From queue.c, for all of a port's queues. */
int mlx5_create_rxqs(struct device *device);
int mlx5_fill_rxqs(struct device *device);
int mlx5_stop_rxqs(struct device *device);
uint64_t mlx5_copied_packets(const struct device *device);

/* For one ring. The last keeps the EQ of one that has been destroyed for a later one. */
int mlx5_create_rxq(struct device *device, struct rxq *queue);
int mlx5_stop_rxq(struct device *device, struct rxq *queue);
void mlx5_spare_eq(struct device *device, const struct rxq *queue);

uint32_t mlx5_rqn(const struct device *device, uint32_t queue);
uint32_t mlx5_rx_fill(const struct spw_rxq *queue);

/* Fills in all of a queue that does not come from the card. */
void mlx5_plan_rxq(const struct device *device, struct rxq *queue);

/* Posts a new queue's buffers; takes them from one that the card no longer writes to. */
void mlx5_fill_rxq(struct rxq *queue);
void mlx5_empty_rxq(struct rxq *queue);

/* Stops a paused queue, and gives it a new CQ and RQ. The old objects stay, unused. */
int mlx5_renew_rxq(struct device *device, struct rxq *queue);

/* From rx.c. The first stops refilling, and asks for a rebuild. */
void mlx5_fail_rxq(struct rxq *queue, uint32_t reason);
void mlx5_count_rx_drop(struct rxq *queue, enum spw_drop_reason reason);

/* Counts an error completion, and stops the queue if the card has. */
void mlx5_count_rx_error(struct rxq *queue, const struct cqe *cqe);

/* Once there is a completion: takes up to n packets, one at a time, and adds up their bytes. */
unsigned mlx5_take_packets(struct rxq *queue, struct spw_packet **packets, unsigned n,
                           uint64_t *bytes);

/* From strides.c: counts a stopped queue's unread frames, even if the pool has no packet. */
void mlx5_drop_strides(struct rxq *queue);

/* Leaves a stopped queue with buffers that no packet refers to, and no spare. */
void mlx5_release_strides(struct rxq *queue);

/* How many entries the card may complete. More would hand out buffers that are not the queue's. */
static inline uint32_t rx_outstanding(const struct rxq *queue)
{
    return queue->posted - queue->completed;
}

/*
 * How many entries may be posted, unless the RQ is a striding one. Each needs a place in the CQ,
 * and a run's places are given back only at its end.
 */
static inline uint32_t rx_vacant(const struct rxq *queue)
{
    return queue->size - min_u32(rx_outstanding(queue) + queue->run.taken, queue->size);
}

static inline bool rx_needs_refill(const struct rxq *queue)
{
    return rx_outstanding(queue) < queue->refill_at;
}

/* Counts the packet as dropped if its completion claims more than its buffers hold. */
static inline bool rx_fits(struct rxq *queue, const struct spw_packet *packet)
{
    if (likely(packet->len_ <= queue->room))
        return true;
    mlx5_count_rx_drop(queue, SPW_DROP_RX_ERROR);
    return false;
}

static inline void rx_post(struct rxq *queue, uint32_t n)
{
    queue->posted += n;
    order_stores_to_card();
    store_to_card(queue->record, queue->posted & 0xffff);
}

/*
 * `post` puts n fresh buffers in `buffers` and in their WQEs, from `slot` on. If the pool is empty,
 * the next poll tries again, and meanwhile the card counts what it drops.
 */
static inline __attribute__((always_inline)) void
rx_refill_single(struct rxq *queue, void (*post)(struct rxq *queue, uint32_t slot,
                                                 struct spw_packet *const *fresh, uint32_t n))
{
    while (rx_needs_refill(queue)) {
        uint32_t slot = queue->posted & (queue->size - 1);
        uint32_t n = min_u32(rx_vacant(queue), queue->size - slot) / REFILL_BATCH * REFILL_BATCH;

        if (unlikely(!n))
            return;
        struct spw_packet *const *fresh = pool_take(queue->base.pool, &queue->buffers[slot], n);

        if (unlikely(!fresh)) {
            if (n == REFILL_BATCH ||
                !(fresh = pool_take(queue->base.pool, &queue->buffers[slot], REFILL_BATCH)))
                return;
            n = REFILL_BATCH;
        }
        post(queue, slot, fresh, n);
        rx_post(queue, n);
    }
}

/* After a burst that read anything. It comes before the refill, so the card cannot overrun the CQ.
 */
static inline void rx_end_burst(struct rxq *queue, unsigned count, uint64_t bytes)
{
    counter_add(&queue->base.packets, count);
    counter_add(&queue->base.bytes, bytes);
    cq_release(&queue->cq);
}

#endif
