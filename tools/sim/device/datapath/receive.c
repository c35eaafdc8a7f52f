/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a packet into an RQ's buffers and describes it in a CQE. */
#include "device/datapath/datapath.h"

#include <inttypes.h>

/* A gentle source stays this few completions ahead, so that a forwarder's SQ can take them all. */
enum { GENTLE_BACKLOG = 256 };
enum { CACHE_LINE = 64 };
enum { CHECK_L2 = 1, CHECK_L3 = 2, CHECK_L4 = 4 };
enum { TYPE_VLAN_STRIPPED = 1, TYPE_IPV6 = 1 << 2, TYPE_IPV4 = 2 << 2, TYPE_FRAGMENT = 0x80 };
enum { TUNNELLED = 1, OUTER_IS_IPV6 = 2 };
enum { L4_NONE, L4_TCP_NO_ACK, L4_UDP, L4_TCP_EMPTY_ACK, L4_TCP_DATA_ACK };

/* In a segment's length: the card may write the bytes before the buffer in its first cache line. */
#define MAY_PAD_START 0x80000000u

static void fail_wqe(struct device *device, struct rq *rq, enum syndrome syndrome)
{
    uint8_t cqe[CQE_BYTES] = {[CQE_SYNDROME] = (uint8_t)syndrome, [CQE_OP_OWN] = CQE_RX_ERROR};

    if (rq->pool->strides)
        store16(cqe + CQE_WQE_ID, pool_wqe_id(rq->pool));
    store32(cqe + CQE_USER_INDEX, rq->wq.user_index);
    store32(cqe + CQE_QUEUE_OR_TAG, rq->wq.object.id);
    store16(cqe + CQE_WQE_COUNTER, rq->pool->strides ? rq->pool->wq.next : pool_wqe_id(rq->pool));
    cq_complete(device, rq->wq.cq, cqe);
    pool_finish_wqe(device, rq->pool);
}

void rq_flush(struct device *device, struct rq *rq)
{
    while (rq->wq.flushes && pool_has_wqe(device, rq->pool))
        fail_wqe(device, rq, SYNDROME_FLUSHED);
}

static enum drop break_rq(struct device *device, struct rq *rq, const struct buffer *buffer,
                          enum syndrome syndrome, const char *problem)
{
    violation(device, "RQ %#x, WQE %#x: %s (lkey %#x, %u bytes at %#" PRIx64 ")", rq->wq.object.id,
              rq->pool->wq.next, problem, buffer->key, buffer->length, buffer->address);
    rq->wq.state = WQ_ERROR;
    fail_wqe(device, rq, syndrome);
    return DROP_RX_ERROR;
}

static bool strips_tag(const struct rq *rq, const struct headers *headers)
{
    return rq->strips_vlan && load16(headers->frame + ETHERTYPE_AT) == ETHERTYPE_VLAN;
}

static uint32_t l4_type(const struct headers *headers)
{
    if (!headers->l4)
        return L4_NONE;
    if (headers->protocol == PROTOCOL_UDP)
        return L4_UDP;
    if (!(headers->frame[headers->l4 + TCP_FLAGS] & TCP_ACK))
        return L4_TCP_NO_ACK;
    return headers->ip_end > headers->payload ? L4_TCP_DATA_ACK : L4_TCP_EMPTY_ACK;
}

/* Where the TIR has opened a tunnel, the types and the checks are those of the packet inside. */
static void describe(const struct packet *packet, uint8_t *cqe)
{
    const struct headers *outer = &packet->headers;
    const struct headers *headers = packet->inner.ip_version ? &packet->inner : outer;
    const bool l3_ok = ip_checksum_ok(headers) && (headers == outer || ip_checksum_ok(outer));
    uint32_t l3_type = headers->ip_version == 4 ? TYPE_IPV4 : headers->ip_version ? TYPE_IPV6 : 0;

    if (headers != outer)
        cqe[CQE_TUNNEL] = TUNNELLED | (outer->ip_version == 6 ? OUTER_IS_IPV6 : 0);
    store32(cqe + CQE_HASH, packet->hash);
    cqe[CQE_HASH_TYPE] = packet->hash_type;
    cqe[CQE_CHECKS] =
        (uint8_t)(CHECK_L2 | (l3_ok ? CHECK_L3 : 0) | (l4_checksum_ok(headers) ? CHECK_L4 : 0));
    cqe[CQE_HEADER_TYPES] =
        (uint8_t)(l3_type | l4_type(headers) << 4 | (headers->fragment ? TYPE_FRAGMENT : 0));
    store32(cqe + CQE_QUEUE_OR_TAG, packet->flow_tag);
}

static void complete(struct device *device, struct rq *rq, uint8_t *cqe, uint32_t byte_count)
{
    if (rq->pool->strides)
        store16(cqe + CQE_WQE_ID, pool_wqe_id(rq->pool));
    store32(cqe + CQE_USER_INDEX, rq->wq.user_index);
    store32(cqe + CQE_BYTE_COUNT, byte_count);
    store64(cqe + CQE_TIMESTAMP, timestamp(device, rq->wq.real_time));
    store16(cqe + CQE_WQE_COUNTER,
            rq->pool->strides ? rq->pool->next_stride : pool_wqe_id(rq->pool));
    cqe[CQE_OP_OWN] = CQE_RECEIVED;
    compression_add(device, rq->wq.cq, rq->wq.object.id, cqe);
}

static struct buffer read_segment(struct device *device, struct rq *rq, uint32_t index)
{
    const uint8_t *segment = pool_segment(device, rq->pool, index);
    struct buffer buffer = segment ? segment_buffer(segment) : (struct buffer){0};

    buffer.length &= ~MAY_PAD_START;
    return buffer;
}

/* Fills the rest of the last cache line, as far as the buffer goes. */
static const char *pad_end(struct device *device, struct transfer *transfer,
                           const struct buffer *buffer, uint32_t end)
{
    static const uint8_t zeros[CACHE_LINE];
    uint32_t length = MIN((uint32_t) - (buffer->address + end) % CACHE_LINE, buffer->length - end);

    transfer->from = zeros;
    return length ? buffer_copy(device, transfer, buffer, end, length) : NULL;
}

static enum drop write_buffer(struct device *device, struct rq *rq, const struct buffer *buffer,
                              uint32_t offset, const uint8_t *bytes, uint32_t length)
{
    struct transfer transfer = {.pd = rq->pool->wq.pd, .from = bytes, .right = RIGHT_LOCAL_WRITE};
    const char *problem = buffer_copy(device, &transfer, buffer, offset, length);

    if (!problem && rq->pool->pads_end)
        problem = pad_end(device, &transfer, buffer, offset + length);
    if (problem)
        return break_rq(device, rq, buffer, SYNDROME_PROTECTION, problem);
    count_dma_write(device, length);
    return DROP_NONE;
}

static bool ends_list(const struct device *device, const struct buffer *buffer)
{
    return buffer->key == (device->card->sixth_generation ? SPECIAL_LIST_END_KEY : LIST_END_KEY);
}

static enum drop scatter(struct device *device, struct rq *rq, const uint8_t *bytes,
                         uint32_t length, uint8_t *cqe)
{
    struct buffer buffers[MAX_RECEIVE_WQE_BYTES / SEGMENT_BYTES];
    uint32_t segments = pool_segments(rq->pool), used = 0;
    uint64_t room = 0;

    for (; used < segments && room < length; used++) {
        buffers[used] = read_segment(device, rq, used);
        if (ends_list(device, &buffers[used]))
            break;
        if (!buffers[used].length)
            return break_rq(device, rq, &buffers[used], SYNDROME_BAD_WQE,
                            "a zero-length segment without the key that ends a list");
        room += buffers[used].length;
    }
    if (room < length) {
        if (device->card->oversize_error_cqe)
            fail_wqe(device, rq, SYNDROME_LENGTH);
        return DROP_WQE_TOO_SMALL;
    }
    count_dma_read(device, segments * SEGMENT_BYTES);
    for (uint32_t i = 0, done = 0; i < used; done += buffers[i++].length)
        if (write_buffer(device, rq, &buffers[i], 0, bytes + done,
                         MIN(length - done, buffers[i].length)))
            return DROP_RX_ERROR;
    complete(device, rq, cqe, length);
    pool_finish_wqe(device, rq->pool);
    return DROP_NONE;
}

static uint32_t strides_for(const struct rq *rq, uint32_t length)
{
    return (rq->pool->shift + length + rq->pool->stride_bytes - 1) / rq->pool->stride_bytes;
}

/* Uses up a striding WQE whose remaining strides are too few for the packet. */
static void fill_if_short(struct device *device, struct rq *rq, const struct packet *packet)
{
    const struct headers *headers = &packet->headers;
    uint32_t needed = strides_for(rq, headers->length - (strips_tag(rq, headers) ? VLAN_BYTES : 0));
    uint32_t left = rq->pool->strides - rq->pool->next_stride;

    if (needed <= left || needed > rq->pool->strides)
        return;
    uint8_t cqe[CQE_BYTES] = {0};

    describe(packet, cqe);
    complete(device, rq, cqe, BYTE_COUNT_FILLER | left << 16);
    pool_finish_wqe(device, rq->pool);
    device->tally->fillers++;
}

static enum drop stride(struct device *device, struct rq *rq, const uint8_t *bytes, uint32_t length,
                        uint8_t *cqe)
{
    struct buffer buffer = read_segment(device, rq, 0);
    uint32_t needed = strides_for(rq, length);

    if (needed > rq->pool->strides)
        return DROP_WQE_TOO_SMALL;
    if (buffer.length < rq->pool->strides * rq->pool->stride_bytes)
        return break_rq(device, rq, &buffer, SYNDROME_BAD_WQE,
                        "the segment does not cover all the strides");
    if (!rq->pool->next_stride)
        count_dma_read(device, 1u << rq->pool->wq.log_stride);
    if (write_buffer(device, rq, &buffer,
                     rq->pool->next_stride * rq->pool->stride_bytes + rq->pool->shift, bytes,
                     length))
        return DROP_RX_ERROR;
    complete(device, rq, cqe, needed << 16 | (rq->pool->shift + length));
    rq->pool->next_stride += needed;
    if (rq->pool->next_stride == rq->pool->strides)
        pool_finish_wqe(device, rq->pool);
    return DROP_NONE;
}

static bool is_ready(const struct rq *rq)
{
    return rq->wq.state == WQ_READY && rq->pool->wq.state == WQ_READY && !rq->wq.cq->status;
}

static bool has_buffer(struct device *device, struct rq *rq, const struct packet *packet)
{
    if (rq->pool->next_stride)
        fill_if_short(device, rq, packet);
    return pool_has_wqe(device, rq->pool);
}

bool rq_must_wait(struct device *device, struct rq *rq, const struct packet *packet,
                  enum arrival how)
{
    if (how == ARRIVE_NOW)
        return false;
    /* After a fault, the driver gets time to rebuild the queue. */
    if (!is_ready(rq))
        return device->faults.broke_queue;
    if (how == ARRIVE_GENTLY && cq_backlog(device, rq->wq.cq, GENTLE_BACKLOG) >= GENTLE_BACKLOG)
        return true;
    return !has_buffer(device, rq, packet);
}

/* Without cqe_checksum_full, the sum of an IP packet leaves out VLAN tags and trailing bytes. */
static uint32_t raw_checksum(const struct device *device, const struct headers *headers,
                             const uint8_t *delivered, uint32_t length)
{
    if (device->card->sixth_generation || !headers->ip_version)
        return checksum_add(0, delivered + ETHERNET_BYTES, length - ETHERNET_BYTES);
    return checksum_add(0, headers->frame + headers->l3,
                        MIN(headers->ip_end, headers->length) - headers->l3);
}

enum drop rq_deliver(struct device *device, struct rq *rq, const struct packet *packet)
{
    const uint8_t *bytes = packet->headers.frame;
    uint32_t length = packet->headers.length;
    uint8_t cqe[CQE_BYTES] = {0};

    if (!is_ready(rq))
        return DROP_RQ_NOT_READY;
    if (!has_buffer(device, rq, packet)) {
        if (rq->counter)
            rq->counter->out_of_buffer++;
        return DROP_OUT_OF_BUFFER;
    }
    if (fault_strikes(device, FAULT_RX_ERROR)) {
        rq->wq.state = WQ_ERROR;
        fail_wqe(device, rq, SYNDROME_PROTECTION);
        return DROP_RX_ERROR;
    }
    if (fault_strikes(device, FAULT_CQ_OVERRUN)) {
        cq_overrun(device, rq->wq.cq);
        return DROP_CQ_OVERRUN;
    }
    describe(packet, cqe);
    if (strips_tag(rq, &packet->headers)) {
        cqe[CQE_HEADER_TYPES] |= TYPE_VLAN_STRIPPED;
        memcpy(cqe + CQE_VLAN, bytes + ETHERNET_BYTES, 2);
        length -= VLAN_BYTES;
        memcpy(device->untagged, bytes, ETHERTYPE_AT);
        memcpy(device->untagged + ETHERTYPE_AT, bytes + ETHERTYPE_AT + VLAN_BYTES,
               length - ETHERTYPE_AT);
        bytes = device->untagged;
    }
    store16(cqe + CQE_CHECKSUM, raw_checksum(device, &packet->headers, bytes, length));
    enum drop drop = (rq->pool->strides ? stride : scatter)(device, rq, bytes, length, cqe);

    if (drop)
        return drop;
    if (rq->wq.cq->status)
        return DROP_RX_ERROR;
    device->tally->delivered++;
    device->tally->received_by_umem += GET(wq, AT(rqc, rq->pool->wq.context, wq), wq_umem_valid);
    device->tally->cyclic_strided += rq->pool->strides && !rq->pool->linked;
    ++*rq->packets;
    return DROP_NONE;
}

bool device_has_unread_rx(struct device *device)
{
    FOR_EACH(struct rq, rq, device, KIND_RQ)
    {
        if (is_ready(rq) && cq_backlog(device, rq->wq.cq, 1))
            return true;
    }
    return false;
}
