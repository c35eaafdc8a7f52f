/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands for RQs and SQs, and their states. */
#include "device/datapath/datapath.h"

#include <stdlib.h>

enum { TIMESTAMP_FIELD_FREE_RUNNING, TIMESTAMP_FIELD_DEFAULT, TIMESTAMP_FIELD_REAL_TIME };
enum { MODIFY_RQ_VSD = 1 << 1, RING_IN_RMP = 1 };

/* The code below reads these fields of both contexts through the RQ's layout. */
_Static_assert(BYTES(rqc) == BYTES(sqc) && OFFSET(rqc, wq) == OFFSET(sqc, wq) &&
                   OFFSET(rqc, state) == OFFSET(sqc, state) &&
                   OFFSET(rqc, cqn) == OFFSET(sqc, cqn) &&
                   OFFSET(rqc, ts_format) == OFFSET(sqc, ts_format),
               "RQ and SQ contexts agree");

static bool is_sq(const struct wq *wq)
{
    return wq->object.kind == KIND_SQ;
}

bool wq_take_if_valid(struct wq *wq, uint16_t posted, uint16_t oldest)
{
    uint16_t ahead = (uint16_t)(posted - oldest);

    if (ahead > 1u << wq->log_size || ahead < (uint16_t)(wq->posted - oldest))
        return false;
    wq->posted = posted;
    return true;
}

bool wq_post(struct device *device, struct wq *wq, uint16_t posted, uint16_t oldest)
{
    if (wq_take_if_valid(wq, posted, oldest))
        return true;
    if (wq->state == WQ_ERROR)
        return false;
    const bool is_rmp = wq->object.kind == KIND_RMP;
    const char *receiver = is_rmp ? "RMP" : "RQ";

    violation(device, "%s %#x: producer index %#x went back, or is more than a ring ahead of %#x",
              is_sq(wq) ? "SQ" : receiver, wq->object.id, posted, oldest);
    wq->state = WQ_ERROR;
    eq_tell_of(device, is_rmp ? EVENT_RMP_ERROR : EVENT_WQ_ERROR,
               is_sq(wq) ? QUEUE_IS_SQ : QUEUE_IS_RQ, wq->object.id);
    return false;
}

void wq_choose_timestamps(struct command *command, struct wq *wq, uint32_t format)
{
    enum timestamp_cap cap = command->device->card->timestamps;

    /* A card offers real time only when it is set to keep it, and that is then its default. */
    wq->real_time = cap != TIMESTAMP_FREE_RUNNING && format != TIMESTAMP_FIELD_FREE_RUNNING;
    REQUIRE(command,
            format == TIMESTAMP_FIELD_DEFAULT ||
                (format == TIMESTAMP_FIELD_FREE_RUNNING && cap != TIMESTAMP_REAL_TIME) ||
                (format == TIMESTAMP_FIELD_REAL_TIME && cap != TIMESTAMP_FREE_RUNNING),
            "the card does not offer ts_format %u", format);
}

static void place_wq(struct command *command, struct wq *wq, const uint8_t *shape)
{
    struct placement ring = {GET(wq, shape, wq_umem_valid),
                             GET(wq, shape, wq_umem_id),
                             GET64(wq, shape, wq_umem_offset),
                             1ull << (wq->log_size + wq->log_stride),
                             AT(wq, shape, pas),
                             GET(wq, shape, log_wq_pg_sz),
                             GET(wq, shape, page_offset)};
    struct placement record = {GET(wq, shape, dbr_umem_valid), GET(wq, shape, dbr_umem_id),
                               .offset = GET64(wq, shape, dbr_addr)};

    place_ring(command, &wq->object, ring, &wq->ring);
    place_record(command, &wq->object, record, &wq->record);
}

static void size_wq(struct command *command, struct wq *wq, const uint8_t *shape)
{
    wq->log_size = GET(wq, shape, log_wq_sz);
    wq->log_stride = GET(wq, shape, log_wq_stride);
    require_at_most(command, "log_wq_sz", wq->log_size, LOG_MAX_WQ_SIZE);
    /* An RQ that is only there to drop frames needs no PD. No key will match it. */
    if (wq->object.kind != KIND_RQ || GET(wq, shape, pd))
        wq->pd = object_use(command, &wq->object, KIND_PD, GET(wq, shape, pd));
}

static void *create_wq(struct command *command, size_t size)
{
    const uint8_t *context = AT(create_rq_in, command->in, ctx);
    struct wq *wq = object_create(command, size);

    if (!wq)
        return NULL;
    memcpy(wq->context, context, sizeof(wq->context));
    wq->user_index = GET(rqc, context, user_index);
    if (GET(rqc, context, state) != WQ_RESET)
        refuse(command, STATUS_BAD_STATE, "a queue must be created in state RST");
    wq_choose_timestamps(command, wq, GET(rqc, context, ts_format));
    wq->cq = object_use(command, &wq->object, KIND_CQ, GET(rqc, context, cqn));
    return wq;
}

static void set_up_strides(struct command *command, struct rq *rq, const uint8_t *shape)
{
    const struct card *card = command->device->card;
    /* The count is a signed 4-bit number, relative to 2^9. */
    unsigned log_count = (GET(wq, shape, log_wqe_num_of_strides) ^ 8) + 1;
    unsigned log_bytes = GET(wq, shape, log_wqe_stride_size) + LOG_MIN_STRIDE;

    REQUIRE(command, rq->wq.log_stride >= 5, "a striding WQE takes 32 bytes");
    REQUIRE(command, log_count >= (card->sixth_generation ? 3 : 9),
            "the card does not offer 2^%u strides to a WQE", log_count);
    REQUIRE(command, log_count + log_bytes >= log_min_striding_buffer(card),
            "a striding buffer of 2^%u bytes is too small", log_count + log_bytes);
    rq->strides = 1u << log_count;
    rq->stride_bytes = 1u << log_bytes;
    rq->shift = 2 * GET(wq, shape, two_byte_shift_en);
}

void rq_make_ring(struct command *command, struct rq *pool, const uint8_t *shape)
{
    const uint32_t type = GET(wq, shape, wq_type);
    const bool is_striding = type == WQ_CYCLIC_STRIDING || type == WQ_LINKED_STRIDING;

    size_wq(command, &pool->wq, shape);
    pool->pool = pool;
    pool->pads_end = GET(wq, shape, end_padding_mode);
    pool->linked = type == WQ_LINKED || type == WQ_LINKED_STRIDING;
    pool->first_segment = type != WQ_CYCLIC;
    require_at_most(command, "end_padding_mode", GET(wq, shape, end_padding_mode), 1);
    REQUIRE(command, pool->wq.log_stride >= 4 && 1 << pool->wq.log_stride <= MAX_RECEIVE_WQE_BYTES,
            "log_wq_stride %u is out of range", pool->wq.log_stride);
    if (is_striding)
        set_up_strides(command, pool, shape);
    else
        REQUIRE(command,
                type == WQ_CYCLIC || (type == WQ_LINKED && pool->wq.object.kind == KIND_RMP),
                "wq_type %u is neither cyclic nor striding", type);
    place_wq(command, &pool->wq, shape);
}

/* The RQ's own description of a ring is not read. */
static void join_rmp(struct command *command, struct rq *rq, const uint8_t *context)
{
    REQUIRE(command, command->device->card->sixth_generation,
            "mem_rq_type is set, but the card does not offer it");
    require_at_most(command, "mem_rq_type", GET(rqc, context, mem_rq_type), RING_IN_RMP);
    REQUIRE(command, !rq->wq.flushes, "an RQ cannot flush the WQEs of an RMP");
    rq->pool = object_use(command, &rq->wq.object, KIND_RMP, GET(rqc, context, rmpn));
}

static void create_rq(struct command *command)
{
    const uint8_t *context = AT(create_rq_in, command->in, ctx), *shape = AT(rqc, context, wq);
    uint32_t counter = GET(rqc, context, counter_set_id);
    struct rq *rq = create_wq(command, sizeof(*rq));

    if (!rq)
        return;
    rq->wq.flushes = GET(rqc, context, flush_in_error_en);
    rq->strips_vlan = !GET(rqc, context, vsd);
    if (counter)
        rq->counter = object_use(command, &rq->wq.object, KIND_Q_COUNTER, counter);
    REQUIRE_CLEAR(command, rqc, context, scatter_fcs);
    if (GET(rqc, context, mem_rq_type))
        join_rmp(command, rq, context);
    else
        rq_make_ring(command, rq, shape);
    if (command->status)
        return;
    struct device *device = command->device;
    uint32_t slot = (rq->wq.object.id - device->objects[KIND_RQ].first_id) % MAX_RQS;

    device->tally->rqs[slot].rqn = rq->wq.object.id;
    rq->packets = &device->tally->rqs[slot].packets;
}

static void release_sq(struct object *object)
{
    free(((struct sq *)object)->shadow);
    free(((struct sq *)object)->lent);
}

void sq_make_shadow(struct command *command, struct sq *sq)
{
    size_t ring_bytes = (size_t)BLOCK_BYTES << sq->wq.log_size;

    sq->wq.object.release = release_sq;
    /* With room for a WQE to run past the end in one piece. */
    sq->shadow = command_alloc(command, ring_bytes + MAX_SEND_WQE_BYTES);
    sq->lent = command_alloc(command, ring_bytes / SEGMENT_BYTES * sizeof(*sq->lent));
}

static void choose_inline_mode(struct command *command, struct sq *sq, uint32_t mode)
{
    const struct card *card = command->device->card;

    sq->needs_inline_l2 = card->needs_inline_l2;
    if (card->inline_cap != INLINE_CAP_VPORT)
        return;
    REQUIRE(command, mode >= card->needs_inline_l2, "min_wqe_inline_mode is below the vport's");
    require_at_most(command, "min_wqe_inline_mode", mode, 3);
    sq->needs_inline_l2 = mode;
}

static void create_sq(struct command *command)
{
    const uint8_t *context = AT(create_sq_in, command->in, ctx), *shape = AT(sqc, context, wq);
    uint32_t tises = GET(sqc, context, tis_lst_sz);
    struct sq *sq = create_wq(command, sizeof(*sq));

    if (!sq)
        return;
    struct object *object = &sq->wq.object;

    size_wq(command, &sq->wq, shape);
    sq->wq.flushes = GET(sqc, context, flush_in_error_en);
    sq->takes_umr = GET(sqc, context, reg_umr);
    REQUIRE(command, tises == 1 || (!tises && sq->takes_umr),
            "tis_lst_sz is not 1, nor 0 on an SQ with reg_umr");
    REQUIRE_CLEAR(command, wq, shape, end_padding_mode);
    REQUIRE(command, GET(wq, shape, wq_type) == WQ_CYCLIC, "wq_type is not cyclic");
    REQUIRE(command, 1 << sq->wq.log_stride == BLOCK_BYTES, "log_wq_stride is not 6");
    sq->allows_swp = GET(sqc, context, allow_swp);
    if (!command->device->card->rich_steering)
        REQUIRE_CLEAR(command, sqc, context, allow_swp);
    choose_inline_mode(command, sq, GET(sqc, context, min_wqe_inline_mode));
    sq->uar = object_use(command, object, KIND_UAR, GET(wq, shape, uar_page));
    struct tis *tis =
        tises ? object_use(command, object, KIND_TIS, GET(sqc, context, tis_num_0)) : NULL;
    place_wq(command, &sq->wq, shape);
    if (command->status)
        return;
    sq->execute = wqe_execute;
    sq->domain = tis ? tis->domain : NULL;
    sq_make_shadow(command, sq);
}

/* An RQ that takes its WQEs from an RMP has no record. */
static uint32_t read_producer(struct device *device, const struct wq *wq)
{
    return wq->record.region ? record_read(device, &wq->record, is_sq(wq)) & MASK_16 : 0;
}

static bool check_transition(struct command *command, const struct wq *wq, uint32_t from,
                             uint32_t to)
{
    bool legal = from == WQ_READY ? to == WQ_RESET || to == WQ_READY || to == WQ_ERROR
                                  : to == (from == WQ_RESET ? WQ_READY : WQ_RESET);

    if (from != wq->state)
        return refuse(command, STATUS_BAD_STATE, "queue %#x is in state %u, not %u", wq->object.id,
                      wq->state, from);
    if (!legal)
        return refuse(command, STATUS_BAD_STATE, "no queue goes from state %u to %u", from, to);
    /* An SQ's record is read only after a doorbell, so it may be stale. */
    if (from == WQ_RESET && !is_sq(wq) && read_producer(command->device, wq))
        return refuse(command, STATUS_BAD_STATE, "the doorbell record is not 0 at RST to RDY");
    return true;
}

static bool modify_wq(struct command *command, struct wq *wq, uint64_t modifiable)
{
    const uint8_t *in = command->in;
    uint32_t to = GET(rqc, AT(modify_rq_in, in, ctx), state);

    if (!REQUIRE(command, !(GET64(modify_rq_in, in, modify_bitmask) & ~modifiable),
                 "modify_bitmask names a field that the card cannot change") ||
        !check_transition(command, wq, GET(modify_rq_in, in, rq_state), to))
        return false;
    if (is_sq(wq) && to != WQ_READY)
        sq_check_rung(command->device, (struct sq *)wq);
    if (is_sq(wq) && to == WQ_RESET)
        sq_discard(command->device, (struct sq *)wq);
    wq->state = to;
    if (to == WQ_RESET)
        wq->posted = wq->next = 0;
    return true;
}

static void modify_rq(struct command *command)
{
    struct rq *rq = object_named(command);

    if (!rq || !modify_wq(command, &rq->wq, MODIFY_RQ_VSD))
        return;
    if (GET64(modify_rq_in, command->in, modify_bitmask) & MODIFY_RQ_VSD) {
        rq->strips_vlan = !GET(rqc, AT(modify_rq_in, command->in, ctx), vsd);
        SET(rqc, rq->wq.context, vsd, !rq->strips_vlan);
    }
    if (rq->wq.state == WQ_RESET) {
        rq->next_stride = rq->list_head = 0;
        rq->wq.cq->compression.title_rqn = 0;
    }
}

static void *named_wq(struct command *command)
{
    struct wq *wq = object_named(command);

    if (wq && is_sq(wq) && ((struct sq *)wq)->is_qp)
        refuse(command, STATUS_BAD_RESOURCE, "%#x is a QP, not an SQ", wq->object.id);
    return command->status ? NULL : wq;
}

static void modify_sq(struct command *command)
{
    struct sq *sq = named_wq(command);

    if (!sq || !modify_wq(command, &sq->wq, 0) ||
        GET(modify_rq_in, command->in, rq_state) != WQ_RESET)
        return;
    sq->completed = 0;
    sq->lent_count = 0;
    sq->error_reported = false;
    sq->stale_producer = (uint16_t)read_producer(command->device, &sq->wq);
}

static void destroy_sq(struct command *command)
{
    struct sq *sq = named_wq(command);

    if (!sq)
        return;
    sq_check_rung(command->device, sq);
    sq_discard(command->device, sq);
    object_destroy(command, &sq->wq.object);
}

static void query_wq(struct command *command)
{
    uint8_t *context = AT(query_rq_out, command->out, rq_context);
    struct wq *wq = named_wq(command);

    if (!wq)
        return;
    memcpy(context, wq->context, sizeof(wq->context));
    SET(rqc, context, state, wq->state);
    SET(wq, AT(rqc, context, wq), hw_counter, wq->next);
    SET(wq, AT(rqc, context, wq), sw_counter, read_producer(command->device, wq));
}

const struct command_type wq_commands[] = {
    {0x904, "CREATE_SQ", .run = create_sq, KIND_SQ, BYTES(create_sq_in)},
    {0x905, "MODIFY_SQ", .run = modify_sq, KIND_SQ, BYTES(modify_sq_in)},
    {0x906, "DESTROY_SQ", .run = destroy_sq, KIND_SQ},
    {0x907, "QUERY_SQ", .run = query_wq, KIND_SQ, .out_bytes = BYTES(query_rq_out)},
    {0x908, "CREATE_RQ", .run = create_rq, KIND_RQ, BYTES(create_rq_in)},
    {0x909, "MODIFY_RQ", .run = modify_rq, KIND_RQ, BYTES(modify_rq_in)},
    {0x90a, "DESTROY_RQ", .run = destroy_named_object, KIND_RQ},
    {0x90b, "QUERY_RQ", .run = query_wq, KIND_RQ, .out_bytes = BYTES(query_rq_out)},
    {0},
};
