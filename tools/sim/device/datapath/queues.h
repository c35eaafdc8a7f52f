/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion, receive and send queues. */
#pragma once

#include "device/port/port.h"

enum cqe_byte {
    CQE_TUNNEL = 0,
    CQE_WQE_ID = 2,
    CQE_HASH = 12,
    CQE_HASH_TYPE = 16,
    CQE_CHECKSUM = 20,
    CQE_CHECKS = 28,
    CQE_HEADER_TYPES = 29,
    CQE_VLAN = 30,
    CQE_USER_INDEX = 32,
    CQE_BYTE_COUNT = 44,
    CQE_TIMESTAMP = 48,
    CQE_SYNDROME = 55,
    CQE_QUEUE_OR_TAG = 56,
    CQE_WQE_COUNTER = 60,
    CQE_VALIDITY = 62,
    CQE_OP_OWN = 63,
    CQE_BYTES = 64,
};

#define BYTE_COUNT_FILLER 0x80000000u

enum cqe_opcode {
    CQE_SENT = 0x00,
    CQE_RECEIVED = 0x20,
    CQE_RECEIVED_IMMEDIATE = 0x30,
    CQE_SIGNATURE_ERROR = 0xc0,
    CQE_TX_ERROR = 0xd0,
    CQE_RX_ERROR = 0xe0
};

enum syndrome {
    SYNDROME_NONE = 0,
    SYNDROME_LENGTH = 1,
    SYNDROME_BAD_WQE = 2,
    SYNDROME_PROTECTION = 4,
    SYNDROME_FLUSHED = 5,
    SYNDROME_BAD_REQUEST = 0x12,
    SYNDROME_REMOTE_ACCESS = 0x13,
    SYNDROME_REMOTE_FAILED = 0x14,
    SYNDROME_NO_ANSWER = 0x15,
    SYNDROME_NO_RECEIVE = 0x16,
};

enum mini_format { MINI_HASH, MINI_CHECKSUM, MINI_FLOW_TAG, MINI_CHECKSUM_STRIDE, MINI_L3_L4 };
enum { LONGEST_RUN = 64 };

struct compression {
    bool enabled, enhanced;
    enum mini_format format;
    /* Completions of one RQ that may share a title, not yet written. */
    uint32_t rqn, held;
    uint8_t run[LONGEST_RUN][CQE_BYTES];
    /* The enhanced layout's title: the last plain CQE, if this RQ's packet made it. */
    uint32_t title_rqn;
    uint8_t title[CQE_BYTES];
};

struct cq {
    struct object object;
    struct area ring, record;
    struct object *uar, *eq, *ring_umem;
    unsigned log_size;
    uint32_t produced, consumed;
    bool ignores_overrun;
    uint32_t status;    /* not 0: dead */
    bool *holds_packet; /* by slot */
    uint32_t unread_in_tally;
    struct {
        bool armed, has_fired, record_in_use;
        uint32_t request, fired_sequence, first_record;
    } arm;
    struct {
        uint32_t period_us, count;
        bool from_cqe;
        uint64_t last_event, first_news; /* times; the second is 0 with nothing new */
    } moderation;
    uint8_t context[BYTES(cqc)];
    struct compression compression;
};

/* Writes a plain CQE, after any that are held back. */
void cq_complete(struct device *device, struct cq *cq, const uint8_t *cqe);
/* How many completions the driver has yet to release, if it is `limit` or more; else fewer. */
uint32_t cq_backlog(struct device *device, struct cq *cq, uint32_t limit);
/* Kills the CQ as an overrun does, after writing what it holds back. */
void cq_overrun(struct device *device, struct cq *cq);
/* Puts in the tally the packets whose completions the driver has not released. */
void cq_count_unread(struct device *device, struct cq *cq);
void cq_raise_event(struct device *device, struct cq *cq);
void cq_arm_doorbell(struct device *device, const struct object *uar, uint64_t value);
/* Raises the event of an armed CQ that has something new. */
void cq_notify(struct device *device, struct cq *cq);

/* For compression: room for `count` more entries, or the CQ's death; and the writing of them. */
bool cq_reserve(struct device *device, struct cq *cq, uint32_t count);
/* Notes what the completion `ahead` of the producer index stands for. */
void cq_note(struct cq *cq, uint32_t ahead, const uint8_t *cqe);
uint8_t *cq_slot(struct device *device, struct cq *cq, uint32_t index);
void cq_publish(struct device *device, struct cq *cq, const uint8_t *cqe, uint32_t count);

/* Completes a received packet or a filler, perhaps only at the next flush. */
void compression_add(struct device *device, struct cq *cq, uint32_t rqn, const uint8_t *cqe);
void compression_flush(struct device *device, struct cq *cq);

enum wq_state { WQ_RESET = 0, WQ_READY = 1, WQ_ERROR = 3 };
enum { BLOCK_BYTES = 64, LIST_END_KEY = 0x100, SPECIAL_LIST_END_KEY = 0x700 };

/* What RQs and SQs have in common. Indices count WQEs on an RQ and blocks on an SQ. */
struct wq {
    struct object object;
    struct area ring, record;
    struct object *pd;
    struct cq *cq;
    enum wq_state state;
    unsigned log_size, log_stride;
    uint32_t user_index;
    bool flushes, real_time;
    uint16_t posted, next;
    uint8_t context[BYTES(rqc)];
};

enum wq_type { WQ_LINKED, WQ_CYCLIC, WQ_LINKED_STRIDING, WQ_CYCLIC_STRIDING };

/* An RQ; or an RMP, which is a ring of receive WQEs that RQs and QPs share. */
struct rq {
    struct wq wq;
    struct rq *pool; /* that has the ring, and says how it is used: itself, or its RMP */
    struct q_counter *counter;
    bool strips_vlan, pads_end;
    bool linked;        /* each WQE names the next, instead of their going round the ring */
    uint16_t list_head; /* the place of WQE `next` in a linked RQ */
    uint32_t strides, stride_bytes, shift; /* all 0 unless it is a striding RQ */
    uint32_t next_stride;
    uint32_t first_segment; /* 1 if a WQE starts with room for a link */
    uint16_t limit;         /* an RMP with fewer WQEs than this raises an event, once */
    uint64_t *packets;      /* in the tally */
};

/* A buffer that was sent, and must stay as it is until its completion. */
struct lent_buffer {
    struct buffer buffer;
    uint32_t sum;
};

struct sq {
    struct wq wq;
    struct object *uar, *domain; /* no domain without a TIS, and then no packets */
    bool is_qp, needs_inline_l2, takes_umr, allows_swp, error_reported;
    /* Carries out a WQE, given as `size` contiguous bytes. */
    enum syndrome (*execute)(struct device *device, struct sq *sq, const uint8_t *wqe,
                             uint32_t size);
    uint16_t completed;
    uint16_t stale_producer; /* what the record held at RST to RDY, until the driver writes it */
    uint8_t *shadow;         /* the ring as it was read */
    struct lent_buffer *lent;
    uint32_t lent_count;
};

static inline uint64_t wq_offset(const struct wq *wq, uint32_t index)
{
    return (uint64_t)(index & ((1u << wq->log_size) - 1)) << wq->log_stride;
}

/* Takes a new producer index, unless it went back or is more than a ring beyond `oldest`. */
bool wq_take_if_valid(struct wq *wq, uint16_t posted, uint16_t oldest);
/* The same, but a bad one breaks the queue. */
bool wq_post(struct device *device, struct wq *wq, uint16_t posted, uint16_t oldest);

/* Parts of the commands that make an SQ or a QP. */
void wq_choose_timestamps(struct command *command, struct wq *wq, uint32_t format);
void sq_make_shadow(struct command *command, struct sq *sq);

/* Part of the commands that make an RQ or an RMP. */
void rq_make_ring(struct command *command, struct rq *pool, const uint8_t *shape);

/* rmp.c: taking WQEs from the ring of an RQ or an RMP. */
bool pool_has_wqe(struct device *device, struct rq *pool);
void pool_finish_wqe(struct device *device, struct rq *pool);

/* How completions name the current WQE; also its place, modulo the ring. */
static inline uint16_t pool_wqe_id(const struct rq *pool)
{
    return pool->linked ? pool->list_head : pool->wq.next;
}

/* The current WQE's data segments, and how many it has room for. */
static inline const uint8_t *pool_segment(struct device *device, struct rq *pool, uint32_t index)
{
    return area_at(device, &pool->wq.ring,
                   wq_offset(&pool->wq, pool_wqe_id(pool)) +
                       (pool->first_segment + index) * SEGMENT_BYTES);
}

static inline uint32_t pool_segments(const struct rq *pool)
{
    return (1u << pool->wq.log_stride) / SEGMENT_BYTES - pool->first_segment;
}

/* Completes the WQEs of an RQ in the error state. */
void rq_flush(struct device *device, struct rq *rq);

/* A store of `value` to a UAR's send doorbell. */
void sq_doorbell(struct device *device, const struct object *uar, const uint8_t *value);
/* Takes the work that the doorbell record shows. */
void sq_take_work(struct device *device, struct sq *sq);
/* Counts as dropped the frames that were rung, or on a failed card posted, and will not be sent. */
void sq_discard(struct device *device, struct sq *sq);
void sq_strand(struct device *device, struct sq *sq);
/* Objects to WQEs that were posted and never rung. */
void sq_check_rung(struct device *device, struct sq *sq);

/* Sends what a WQE describes, given as `size` contiguous bytes. */
enum syndrome wqe_execute(struct device *device, struct sq *sq, const uint8_t *wqe, uint32_t size);
/* How many frames it would put on the wire. */
uint32_t wqe_frames(const uint8_t *wqe, uint32_t size);
void sq_lend(struct device *device, struct sq *sq, const struct buffer *buffer,
             const uint8_t *bytes);
