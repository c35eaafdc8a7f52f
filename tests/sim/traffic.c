/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's datapath, and the frames that the tests use. */
#include "client.h"

void set_segment(uint8_t *segment, uint32_t length, uint32_t key, const void *address)
{
    store32(segment, length);
    store32(segment + 4, key);
    store64(segment + 8, (uintptr_t)address);
}

uint8_t *rx_buffer(uint32_t index)
{
    return client.memory + index % RING * SLOT_BYTES;
}

uint8_t *tx_buffer(uint32_t index)
{
    return rx_buffer(index) + MEMORY_BYTES / 2;
}

/* With junk above the index, as DPDK leaves it. */
void write_record(struct queue *queue, unsigned dword, uint32_t value)
{
    uint32_t junk = queue == &client.rq || queue == &client.sq ? 0xabcd0000 : 0xab000000;

    __atomic_store_n((uint32_t *)queue->record + dword, htobe32(value | junk), __ATOMIC_RELEASE);
}

void post_buffers(unsigned count)
{
    for (struct queue *rq = &client.rq; count--; rq->index++)
        set_segment(rq->ring + rq->index % RING * 16, SLOT_BYTES, client.mr->lkey,
                    rx_buffer(rq->index));
    write_record(&client.rq, 0, client.rq.index);
}

uint8_t *cqe_at(const struct queue *cq, uint32_t index)
{
    return cq->ring + index % RING * 64;
}

bool has_cqe(const struct queue *cq)
{
    uint8_t op_own = __atomic_load_n(cqe_at(cq, cq->index) + 63, __ATOMIC_ACQUIRE);

    return op_own >> 4 != 15 && (op_own & 1) == (cq->index / RING & 1);
}

const uint8_t *next_cqe(struct queue *cq, unsigned opcode)
{
    static uint8_t cqe[64];

    WAIT_FOR(has_cqe(cq));
    memcpy(cqe, cqe_at(cq, cq->index), sizeof(cqe));
    write_record(cq, 0, ++cq->index);
    assert_int_equal(cqe[63] >> 4, opcode);
    return cqe;
}

static void grow(struct wqe *wqe, unsigned size)
{
    wqe->size = (size + 15) & ~15u;
    store32(wqe->bytes + 4, client.sq.id << 8 | wqe->size / 16);
}

struct wqe new_wqe(unsigned opcode, unsigned mode, const uint8_t *inlined, unsigned inline_bytes)
{
    struct wqe wqe = {.bytes[11] = (uint8_t)(mode << 2)};

    store32(wqe.bytes, (client.sq.index & 0xffff) << 8 | opcode);
    store16(wqe.bytes + 28, inline_bytes);
    if (inline_bytes)
        memcpy(wqe.bytes + 30, inlined, inline_bytes);
    grow(&wqe, opcode == NOP ? 16 : 30 + inline_bytes);
    return wqe;
}

void add_pointer(struct wqe *wqe, const uint8_t *bytes, uint32_t length)
{
    set_segment(wqe->bytes + wqe->size, length, client.mr->lkey, bytes);
    grow(wqe, wqe->size + 16);
}

void add_inline(struct wqe *wqe, const uint8_t *bytes, uint32_t length)
{
    store32(wqe->bytes + wqe->size, 0x80000000 | length);
    memcpy(wqe->bytes + wqe->size + 4, bytes, length);
    grow(wqe, wqe->size + 4 + length);
}

uint8_t *post_wqe(const struct wqe *wqe)
{
    struct queue *sq = &client.sq;
    uint8_t *start = sq->ring + sq->index % RING * 64;

    for (unsigned at = 0; at < wqe->size; at += 64)
        memcpy(sq->ring + sq->index++ % RING * 64, wqe->bytes + at, 64);
    return start;
}

void write_uar(unsigned offset, const uint8_t *value)
{
    uint64_t word;

    memcpy(&word, value, sizeof(word));
    atomic_thread_fence(memory_order_release);
    *(volatile uint64_t *)((uint8_t *)client.uar->base_addr + offset) = word;
}

void arm_cq(uint32_t sequence)
{
    uint8_t doorbell[8];

    store32(doorbell, sequence % 4 << 28 | client.rx_cq.index);
    store32(doorbell + 4, client.rx_cq.id);
    memcpy(client.rx_cq.record + 4, doorbell, 4);
    write_uar(0x20, doorbell);
}

/* Both doorbell addresses by turns, as Snabb and Caladan use them. */
void ring_sq(const uint8_t *last_wqe)
{
    write_record(&client.sq, 1, client.sq.index);
    write_uar(client.sq.index & 1 ? 0x800 : 0x900, last_wqe);
}

void send_wqe(const struct wqe *wqe)
{
    ring_sq(post_wqe(wqe));
}

void inject(const uint8_t *frame, uint32_t length)
{
    assert_true(lane_put(&client.nic->in, frame, length, 0));
}

const uint8_t *expect_frame(const uint8_t *frame, uint32_t length)
{
    const uint8_t *cqe = next_cqe(&client.rx_cq, RECEIVED);

    assert_int_equal(load32(cqe + 44), length);
    assert_memory_equal(rx_buffer(load16(cqe + 60)), frame, length);
    return cqe;
}

static uint32_t internet_checksum(uint32_t sum, const uint8_t *bytes, uint32_t length)
{
    for (uint32_t i = 0; i < length; i++)
        sum += i % 2 ? bytes[i] : bytes[i] * 256u;
    return 0xffff - (sum % 0xffff ? sum % 0xffff : 0xffff);
}

void fix_checksums(uint8_t *frame, uint32_t length)
{
    unsigned protocol = frame[IP_AT + 9];
    uint8_t *field = frame + L4_AT + (protocol == UDP ? 6 : 16);

    store16(frame + IP_AT + 10, 0);
    store16(frame + IP_AT + 10, internet_checksum(0, frame + IP_AT, 20));
    store16(field, 0);
    store16(field,
            internet_checksum(protocol + length - L4_AT, frame + L4_AT - 8, length - L4_AT + 8));
}

uint8_t *make_frame(uint8_t *frame, uint32_t length, unsigned protocol)
{
    for (uint32_t i = 0; i < length; i++)
        frame[i] = (uint8_t)(i * 7 + length);
    store48(frame, SOME_MAC);
    store16(frame + 12, 0x0800);
    store64(frame + IP_AT, (uint64_t)(0x45000000 | (length - IP_AT)) << 32);
    store16(frame + IP_AT + 8, 64 << 8 | protocol);
    store64(frame + IP_AT + 12, 0x420995bba18e6450);
    store32(frame + L4_AT, 2794 << 16 | 1766);
    if (protocol == UDP)
        store16(frame + L4_AT + 4, length - L4_AT);
    else
        store16(frame + L4_AT + 12, 0x5010);
    fix_checksums(frame, length);
    return frame;
}
