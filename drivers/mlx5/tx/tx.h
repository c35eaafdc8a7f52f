/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Transmitting. A burst writes WQEs into the SQ's 64-byte blocks and rings one doorbell. About
 * every 32 packets it asks for a completion, and later bursts free all that such a completion
 * covers.
 *
 * There are three ways to write WQEs, each falling back on the next: vector.c for a burst of like
 * packets, mpw.c for several packets in a WQE, and send.c for one of any kind.
 */
#ifndef MLX5_TX_TX_H
#define MLX5_TX_TX_H

#include "mlx5/queue/memory.h"

#include "mem/packet.h"
#include "net/headers.h"
#include "port/offload.h"

enum {
    PACKETS_PER_COMPLETION = 32,
    MAX_INLINE_LEN = 512,
    MAX_INLINE_HEADERS = 256,
    /* A WQE is written straight on past the ring's end, and that part is then moved to its start.
     */
    SQ_SPILL = MAX_WQE_SEGMENTS * SEGMENT_SIZE,
};

/* A packet's flags ask for checksums with the bits that a WQE does. */
enum { CHECKSUMS = SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM };
static_assert((int)SPW_TX_L3_CHECKSUM == MLX5_ETH_WQE_L3_CSUM &&
                  (int)SPW_TX_L4_CHECKSUM == MLX5_ETH_WQE_L4_CSUM,
              "checksums");

/* Flags that give a packet a WQE of its own. */
enum { NOT_FOR_MPW = SPW_CHAINED_ | SPW_TX_VLAN | SPW_TX_TSO };

/* A point in the queue's two rings. Both counts run on freely. */
struct tx_position {
    uint32_t block;
    uint32_t packet;
};

/*
 * The kind of packet that the queue expects: that of the vector path's last burst. Past the first
 * `mixed`, all unfreed packets are of this kind, so freeing need not look at them.
 */
struct alike {
    struct send_header header; /* all but its first eight bytes */
    uint64_t control;          /* and those, but for the index and the length */
    uint64_t least, most;      /* shapes: the kind, above the lengths that the vector path takes */
    const __be32 *key;         /* not a copy, as a later region may get the same id */
    uint32_t room;             /* so many surely fit; 0 whenever another path has moved the head */
    uint32_t mixed;
    uint32_t inline_lengths; /* how many of those lengths are copied */
    uint32_t max_body;       /* segments in a WQE, after its header */
    uint32_t blocks_each;    /* the most that a packet takes, with a WQE to itself */
};

/* The tunnels inside which the card does offloads. */
struct tx_tunnels {
    uint8_t parsed; /* a bit for each enum tunnel_kind that it finds itself */
    bool has_swp;   /* and any other, if it is told where the headers are */
};

struct txq {
    struct spw_txq base;
    struct tx_position head;      /* written */
    struct tx_position signalled; /* as far as a completion has been asked for */
    struct tx_position tail;      /* finished and freed */
    uint32_t size, mask;          /* of both rings */
    uint32_t max_packets;
    uint32_t number;
    _Atomic uint32_t failure;
    uint8_t *blocks;
    struct tx_position *ends; /* by a WQE's first block: where that WQE ends */
    volatile uint32_t *record;
    volatile uint64_t *doorbell;
    struct alike alike;
    struct cq cq;

    /* The scalar paths'. */
    struct send_header *last; /* the newest WQE */
    const __be32 *lkeys;
    uint32_t max_len;
    uint32_t max_tso_len;
    uint32_t inline_len;   /* packets up to this long go in a multi-packet WQE itself */
    uint32_t max_segments; /* in a WQE */
    uint16_t refused;      /* offloads that the card lacks, and SPW_TX_INNER, for a closer look */
    bool inserts_vlan;     /* without inline headers */
    struct tx_tunnels tunnels;
    enum prm_inline_mode inline_mode;

    uint32_t block_at_tick;
    struct queue_life life;
    /* While it is held back, `record` and `doorbell` point here, and the card hears of nothing. */
    struct {
        volatile uint32_t *true_record; /* NULL at other times */
        volatile uint64_t *true_doorbell;
        uint64_t doorbell;
        uint32_t record;
    } held;
    struct spw_packet *packets[];
};

static inline struct txq *txq_of(const struct device *device, uint32_t index)
{
    return (struct txq *)device->port->txqs[index];
}

/* With `packets`, and `ends` after it. */
size_t mlx5_txq_size(const struct device *device);
void mlx5_offer_offloads(const struct device *device, uint32_t *offloads, uint32_t *max_tso_len);

unsigned mlx5_transmit(struct spw_txq *base, struct spw_packet *const *packets, unsigned n);
unsigned mlx5_transmit_mpw(struct spw_txq *base, struct spw_packet *const *packets, unsigned n);

/* From vector.c: readies a queue whose limits are set, and returns its burst function. */
tx_burst_fn *mlx5_plan_vector(struct txq *queue);

/* What a WQE says of the packet inside a tunnel. */
struct inner_plan {
    struct spw_headers headers;
    struct swp_offsets swp; /* all 0 if the card finds them itself */
    uint8_t swp_flags, checksums;
};

/* From inner.c. The second is false unless the card can do the packet's inner offloads. */
struct tx_tunnels mlx5_tx_tunnels(const struct device *device);
bool mlx5_plan_inner(const struct txq *queue, const struct spw_packet *packet,
                     struct inner_plan *plan);

bool mlx5_can_offload(const struct spw_txq *base, const struct spw_packet *packet);

/*
 * Writes a WQE for one packet, or drops one that cannot be sent. Returns false if there is no room,
 * or if it is left to software.
 */
bool mlx5_write_send(struct txq *queue, struct spw_packet *packet);

/* Takes and drops a burst, for a queue that has stopped on an error. */
unsigned mlx5_drop_burst(const struct txq *queue, struct spw_packet *const *packets, unsigned n);

/* Frees and counts what the card has finished with. */
void mlx5_take_completions(struct txq *queue);

/*
 * The same for a burst, which looks only for completions that were asked for. The entry after
 * those was last used a lap ago, and reading it would cost a cache miss.
 */
void mlx5_take_awaited(struct txq *queue);

/* Ends a burst of n packets, and returns n: asks for a completion, rings, and takes earlier ones.
 */
unsigned mlx5_end_with_completions(struct txq *queue, struct send_header *last, unsigned n);

/* Frees every packet, and counts as lost those from the WQE at `block` on. */
void mlx5_lose_from(struct txq *queue, uint16_t block, enum spw_drop_reason reason);

/* From queue.c. The first two are for all of a port's queues. */
int mlx5_create_txqs(struct device *device);
int mlx5_stop_txqs(struct device *device);
uint32_t mlx5_tx_fill(const struct spw_txq *queue);

/* For one ring. One that is held back takes packets, and sends them only once it is let send. */
int mlx5_create_txq(struct device *device, struct txq *queue);
void mlx5_hold_back(struct txq *queue);
void mlx5_let_send(struct txq *queue);

/* Stops a paused queue, and counts what it had not sent. The card only reads its
 * buffers, so they are freed whatever has become of it. */
int mlx5_reset_txq(struct device *device, struct txq *queue, enum spw_drop_reason reason);

/* The same, and gives it a new CQ and SQ. The old objects stay, unused. */
int mlx5_renew_txq(struct device *device, struct txq *queue);

/* Asks for a completion of all that has been written, if none was asked for. */
void mlx5_flush(struct txq *queue);

static inline uint32_t tx_free_blocks(const struct txq *queue)
{
    return queue->size - (queue->head.block - queue->tail.block);
}

static inline uint32_t tx_free_packets(const struct txq *queue)
{
    return queue->max_packets - (queue->head.packet - queue->tail.packet);
}

static inline uint32_t blocks_for(uint32_t segments)
{
    return (segments + SEGMENTS_PER_BLOCK - 1) / SEGMENTS_PER_BLOCK;
}

/* In a multi-packet WQE: a length of four bytes, then the packet. */
static inline uint32_t inline_segments(uint32_t len)
{
    return (len + 4 + SEGMENT_SIZE - 1) / SEGMENT_SIZE;
}

static inline uint32_t tx_kind(const struct txq *queue)
{
    return (uint32_t)(queue->alike.least >> 32);
}

static inline bool tx_has_failed(const struct txq *queue)
{
    return atomic_load_explicit(&queue->failure, memory_order_relaxed);
}

/* Returns false if the queue has stopped on an error. */
static inline bool tx_begin_burst(struct txq *queue)
{
    mlx5_take_awaited(queue);
    return !tx_has_failed(queue);
}

/* The place of the WQE at the head. Whoever writes there has seen to it that there is room. */
static inline struct send_header *tx_next_wqe(const struct txq *queue)
{
    return (void *)(queue->blocks + (size_t)(queue->head.block & queue->mask) * BLOCK_SIZE);
}

static inline struct mlx5_wqe_data_seg *tx_body(struct send_header *wqe)
{
    return (struct mlx5_wqe_data_seg *)(wqe + 1);
}

/* A WQE's first eight bytes in host order, with an index and a length of 0. */
static inline uint64_t tx_control(const struct txq *queue, uint32_t opcode)
{
    return (uint64_t)opcode << 32 | queue->number << 8;
}

/* Returns the bytes that it wrote. */
static inline uint64_t tx_write_control(struct send_header *wqe, uint32_t block, uint64_t control)
{
    control = htobe64((uint64_t)(uint16_t)block << 40 | control);
    memcpy(wqe, &control, sizeof(control));
    return control;
}

/* Tells the card of the WQEs before `block`, given the first eight bytes of the newest. */
static inline void tx_ring(const struct txq *queue, uint32_t block, uint64_t first_bytes)
{
    order_stores_to_card();
    store_to_card(queue->record, block & 0xffff);
    order_stores_to_card();
    ring_card(queue->doorbell, first_bytes);
}

/* The same, for all that has been written. */
static inline void tx_ring_doorbell(const struct txq *queue, const struct send_header *last)
{
    uint64_t first_bytes;

    memcpy(&first_bytes, last, sizeof(first_bytes));
    tx_ring(queue, queue->head.block, first_bytes);
}

static inline void tx_ask_for_completion(struct txq *queue, struct send_header *last)
{
    last->completion = COMPLETE_ALWAYS;
    queue->signalled = queue->head;
}

static inline bool tx_completion_is_due(const struct txq *queue)
{
    return queue->head.packet - queue->signalled.packet >= PACKETS_PER_COMPLETION ||
           2 * (queue->head.block - queue->signalled.block) >= queue->size;
}

/* After a burst that has written WQEs. */
static inline void tx_end_burst(struct txq *queue, struct send_header *last)
{
    if (tx_completion_is_due(queue))
        tx_ask_for_completion(queue, last);
    tx_ring_doorbell(queue, last);
}

/* The rest is for the scalar paths. */

/* The bytes that may hold a packet's headers, in one piece. */
static inline const uint8_t *tx_first_bytes(const struct spw_packet *packet,
                                            uint8_t copy[MAX_INLINE_HEADERS], uint32_t *len)
{
    if (packet->flags_ & SPW_CHAINED_) {
        *len = spw_packet_read(packet, 0, copy, MAX_INLINE_HEADERS);
        return copy;
    }
    *len = min_u32(packet->len_, MAX_INLINE_HEADERS);
    return spw_packet_data(packet);
}

/* Writes the header of the WQE at the head, and moves the head past it. */
static inline void tx_post(struct txq *queue, struct send_header *wqe, uint32_t opcode,
                           uint8_t checksums, uint32_t segments, uint32_t packets)
{
    const struct tx_position head = queue->head;

    *wqe = (struct send_header){.completion = COMPLETE_ON_FIRST_ERROR, .checksums = checksums};
    tx_write_control(wqe, head.block, tx_control(queue, opcode) + segments);
    queue->ends[head.block & queue->mask] = queue->head =
        (struct tx_position){head.block + blocks_for(segments), head.packet + packets};
    queue->alike.room = 0;
}

/* Posts a WQE of packets of any kinds, and keeps them until its completion. */
static inline void tx_post_mixed(struct txq *queue, struct send_header *wqe, uint32_t opcode,
                                 uint32_t segments, struct spw_packet *const *packets, uint32_t n)
{
    const uint32_t first = queue->head.packet, mask = queue->mask;

    for (uint32_t i = 0; i < n; i++)
        queue->packets[(first + i) & mask] = packets[i];
    if (SPW_CHECKED)
        pool_check_sending(packets, n, true);
    tx_post(queue, wqe, opcode, (uint8_t)(packets[0]->flags_ & CHECKSUMS), segments, n);
    queue->alike.mixed = queue->head.packet - queue->tail.packet;
    queue->last = wqe;
}

/* Once a WQE is whole: moves what lies past the ring's end to its start. */
static inline void tx_wrap(const struct txq *queue, const struct send_header *wqe)
{
    const uint8_t segments = (uint8_t)be32toh(wqe->sqn_segments);
    const uint8_t *ring_end = queue->blocks + (size_t)queue->size * BLOCK_SIZE;
    const uint8_t *end = (const uint8_t *)wqe + (size_t)segments * SEGMENT_SIZE;

    if (unlikely(end > ring_end))
        memcpy(queue->blocks, ring_end, (size_t)(end - ring_end));
}

static inline struct mlx5_wqe_data_seg
tx_pointer(const struct txq *queue, const struct spw_packet *segment, uint32_t skipped)
{
    return (struct mlx5_wqe_data_seg){
        .byte_count = htobe32(segment->len_ - skipped),
        .lkey = queue->lkeys[packet_region(segment)],
        .addr = htobe64((uintptr_t)spw_packet_data(segment) + skipped),
    };
}

#endif
