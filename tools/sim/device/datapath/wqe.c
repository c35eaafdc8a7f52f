/* SPDX-License-Identifier: BSD-3-Clause */
/* What each kind of send WQE means. */
#include "device/datapath/datapath.h"

#include <inttypes.h>

enum {
    OPCODE_NOP = 0x00,
    OPCODE_SEND = 0x0a,
    OPCODE_TSO = 0x0e,
    OPCODE_UMR = 0x25,
    OPCODE_ENHANCED_MPW = 0x29
};

/* Offsets in a WQE that has an Ethernet segment. */
enum {
    WQE_OPMOD = 0,
    WQE_OPCODE = 3,
    WQE_ETHERNET = 16,
    WQE_MSS = 22,
    WQE_INLINE_LENGTH = 28,
    WQE_INLINE = 30,
    WQE_DATA = 32,
};

enum { INSERT_VLAN = 0x8000, INSERT_SERVICE_TAG = 1, MIN_INLINE_L2 = 18 };

#define SEGMENT_IS_INLINE 0x80000000u

/* A WQE being read into `device->gathered`. */
struct reader {
    struct device *device;
    struct sq *sq;
    const uint8_t *wqe;
    uint32_t size, at;
    uint32_t gathered;
    enum syndrome syndrome;
};

static uint32_t segment_end(uint32_t offset)
{
    return howmany(offset, SEGMENT_BYTES) * SEGMENT_BYTES;
}

static bool fail(struct reader *reader, enum syndrome syndrome, const char *problem)
{
    violation(reader->device, "SQ %#x, WQE %#x: %s", reader->sq->wq.object.id, reader->sq->wq.next,
              problem);
    reader->syndrome = syndrome;
    return false;
}

static bool malformed(struct reader *reader, const char *problem)
{
    return fail(reader, SYNDROME_BAD_WQE, problem);
}

static bool has_room(struct reader *reader, uint32_t length)
{
    return reader->gathered + length <= 1u << LOG_MAX_LSO ||
           fail(reader, SYNDROME_LENGTH, "the packet is longer than max_lso_cap allows");
}

static bool gather_inline(struct reader *reader, uint32_t from, uint32_t length)
{
    if (from + length > reader->size)
        return malformed(reader, "the inline data reaches beyond DS");
    if (!has_room(reader, length))
        return false;
    memcpy(reader->device->gathered + reader->gathered, reader->wqe + from, length);
    reader->gathered += length;
    reader->at = segment_end(from + length);
    return true;
}

static bool gather_pointer(struct reader *reader, const struct buffer *buffer)
{
    struct device *device = reader->device;
    uint8_t *to = device->gathered + reader->gathered;
    struct mkey *mkey;
    const char *problem = buffer_check(device, reader->sq->wq.pd, buffer, RIGHT_LOCAL_READ, &mkey);

    if (!problem && !has_room(reader, buffer->length))
        return false;
    if (!problem)
        problem = buffer_read(device, reader->sq->wq.pd, buffer, to, buffer->length);
    if (problem) {
        violation(device, "SQ %#x, WQE %#x: %s (lkey %#x, %u bytes at %#" PRIx64 ")",
                  reader->sq->wq.object.id, reader->sq->wq.next, problem, buffer->key,
                  buffer->length, buffer->address);
        reader->syndrome = SYNDROME_PROTECTION;
        return false;
    }
    sq_lend(device, reader->sq, buffer, to);
    count_dma_read(device, buffer->length);
    reader->gathered += buffer->length;
    reader->at += SEGMENT_BYTES;
    return true;
}

static bool gather_segment(struct reader *reader)
{
    struct buffer buffer = segment_buffer(reader->wqe + reader->at);
    uint32_t length = buffer.length & ~SEGMENT_IS_INLINE;

    if (!length)
        return malformed(reader, "a zero-length data segment");
    if (buffer.length & SEGMENT_IS_INLINE)
        return gather_inline(reader, reader->at + 4, length);
    return gather_pointer(reader, &buffer);
}

static bool has_ethernet_header(struct reader *reader)
{
    return reader->gathered >= ETHERNET_BYTES ||
           malformed(reader, "the packet is shorter than an Ethernet header");
}

/* The Ethernet segment's inline bytes, then every data segment. */
static bool gather_packet(struct reader *reader, uint32_t inlined)
{
    if (!gather_inline(reader, WQE_INLINE, inlined))
        return false;
    while (reader->at < reader->size)
        if (!gather_segment(reader))
            return false;
    return has_ethernet_header(reader);
}

static bool inlines_enough(struct reader *reader, uint32_t inlined)
{
    struct headers headers;

    if (!reader->sq->needs_inline_l2)
        return true;
    headers_parse(&headers, reader->device->gathered, reader->gathered);
    uint32_t needed = MIN(MAX(MIN_INLINE_L2, headers.l3), reader->gathered);

    if (inlined >= needed)
        return true;
    /* The card gives no sign: the packet vanishes. */
    violation(reader->device, "SQ %#x, WQE %#x: %u bytes are inline, but the card needs %u",
              reader->sq->wq.object.id, reader->sq->wq.next, inlined, needed);
    count_drop(reader->device, DROP_TX_NOT_INLINE);
    return false;
}

static void insert_vlan(struct reader *reader, uint32_t type)
{
    uint8_t *tag = reader->device->gathered + ETHERTYPE_AT;

    memmove(tag + VLAN_BYTES, tag, reader->gathered - ETHERTYPE_AT);
    store16(tag, type);
    memcpy(tag + 2, reader->wqe + WQE_INLINE, 2);
    reader->gathered += VLAN_BYTES;
}

static bool read_offloads(struct reader *reader, struct offloads *offloads)
{
    const char *problem =
        offloads_read(offloads, reader->device, reader->sq, reader->wqe + WQE_ETHERNET,
                      reader->device->gathered, reader->gathered);

    return !problem || malformed(reader, problem);
}

static void send_gathered(struct reader *reader)
{
    struct offloads offloads;

    if (!read_offloads(reader, &offloads))
        return;
    reader->device->tally->sent_by_umem +=
        GET(wq, AT(sqc, reader->sq->wq.context, wq), wq_umem_valid);
    egress_send(reader->device, reader->sq, reader->device->gathered, reader->gathered, &offloads);
}

static void run_send(struct reader *reader)
{
    uint32_t field = load16(reader->wqe + WQE_INLINE_LENGTH),
             inlined = field & INSERT_VLAN ? 0 : field;

    if (field & INSERT_VLAN &&
        (field > (INSERT_VLAN | INSERT_SERVICE_TAG) || !reader->device->card->vlan_insert)) {
        malformed(reader, "VLAN insertion needs wqe_vlan_insert and excludes inline headers");
        return;
    }
    if (!gather_packet(reader, inlined) || !inlines_enough(reader, inlined))
        return;
    reader->device->tally->inlined_packets += inlined == reader->gathered;
    if (field & INSERT_VLAN)
        insert_vlan(reader, field & INSERT_SERVICE_TAG ? ETHERTYPE_QINQ : ETHERTYPE_VLAN);
    send_gathered(reader);
}

static void run_tso(struct reader *reader)
{
    uint32_t inlined = load16(reader->wqe + WQE_INLINE_LENGTH), mss = load16(reader->wqe + WQE_MSS);
    struct offloads offloads;
    struct headers headers;

    if (!mss || !inlined || inlined & INSERT_VLAN) {
        malformed(reader, "TSO needs an MSS and inline headers");
        return;
    }
    if (!gather_packet(reader, inlined) || !read_offloads(reader, &offloads))
        return;
    headers_parse(&headers, reader->device->gathered, reader->gathered);
    unsigned needed = headers.ip_version == 4 ? OFFLOAD_L3 : 0;

    if (offloads.inner_l3) {
        headers_parse_from(&headers, headers.frame, headers.length, offloads.inner_l3,
                           offloads.inner_type);
        needed |= headers.ip_version == 4 ? OFFLOADS_INNER : OFFLOAD_INNER_L4;
    } else {
        needed |= OFFLOAD_L4;
    }
    if (headers.protocol != PROTOCOL_TCP || headers.payload != inlined)
        malformed(reader, "TSO needs exactly the headers up to the end of TCP inline");
    else if (needed & ~offloads.flags)
        malformed(reader, "TSO needs the checksum flags");
    else
        egress_segment(reader->device, reader->sq, &headers, mss, &offloads);
}

static void run_enhanced_mpw(struct reader *reader)
{
    if (!reader->device->card->enhanced_mpw)
        malformed(reader, "the card has no enhanced MPW");
    else if (reader->sq->needs_inline_l2)
        malformed(reader, "enhanced MPW on an SQ that needs inline headers");
    else if (load16(reader->wqe + WQE_INLINE_LENGTH))
        malformed(reader, "enhanced MPW with inline headers or VLAN insertion");
    else if (reader->size == WQE_DATA)
        malformed(reader, "enhanced MPW without a packet");
    for (reader->at = WQE_DATA; !reader->syndrome && reader->at < reader->size;) {
        const bool is_inline = reader->wqe[reader->at] >> 7;

        reader->device->tally->inlined_packets += is_inline;
        reader->device->tally->mpw_packets[is_inline]++;
        reader->gathered = 0;
        if (gather_segment(reader) && has_ethernet_header(reader))
            send_gathered(reader);
    }
}

static void run_packets(struct reader *reader, enum wqe_kind kind, void (*run)(struct reader *))
{
    reader->device->tally->wqes[kind]++;
    if (!reader->sq->domain)
        malformed(reader, "a packet on an SQ that has no TIS");
    else if (reader->size < WQE_DATA)
        malformed(reader, "DS leaves no room for the Ethernet segment");
    else if (reader->wqe[WQE_OPMOD])
        malformed(reader, "opmod is not 0");
    else
        run(reader);
}

static void run_umr(struct reader *reader)
{
    const char *problem = "a UMR on an SQ that was made without reg_umr";

    reader->device->tally->wqes[WQE_UMR]++;
    if (reader->sq->takes_umr)
        problem = umr_execute(reader->device, reader->sq->wq.pd, reader->wqe, reader->size);
    if (problem)
        malformed(reader, problem);
}

/* Adds up the data segments from `at` on. Returns how many there are. */
static uint32_t measure_segments(const uint8_t *wqe, uint32_t at, uint32_t size, uint64_t *bytes)
{
    uint32_t count = 0;

    for (; at < size; count++) {
        uint32_t field = load32(wqe + at), length = field & ~SEGMENT_IS_INLINE;

        *bytes += length;
        at += field & SEGMENT_IS_INLINE ? segment_end(4 + MIN(length, size)) : SEGMENT_BYTES;
    }
    return count;
}

uint32_t wqe_frames(const uint8_t *wqe, uint32_t size)
{
    uint32_t headers_end = WQE_INLINE + load16(wqe + WQE_INLINE_LENGTH);
    uint32_t mss = load16(wqe + WQE_MSS);
    uint64_t bytes = 0;

    switch (wqe[WQE_OPCODE]) {
    case OPCODE_SEND:
        return 1;
    case OPCODE_ENHANCED_MPW:
        return measure_segments(wqe, WQE_DATA, size, &bytes);
    case OPCODE_TSO:
        measure_segments(wqe, segment_end(headers_end), size, &bytes);
        return mss && bytes ? (uint32_t)howmany(bytes, mss) : 1;
    default:
        return 0;
    }
}

enum syndrome wqe_execute(struct device *device, struct sq *sq, const uint8_t *wqe, uint32_t size)
{
    struct reader reader = {.device = device, .sq = sq, .wqe = wqe, .size = size};

    switch (wqe[WQE_OPCODE]) {
    case OPCODE_NOP:
        device->tally->wqes[WQE_NOP]++;
        break;
    case OPCODE_SEND:
        run_packets(&reader, WQE_SEND, run_send);
        break;
    case OPCODE_TSO:
        run_packets(&reader, WQE_TSO, run_tso);
        break;
    case OPCODE_ENHANCED_MPW:
        run_packets(&reader, WQE_ENHANCED_MPW, run_enhanced_mpw);
        break;
    case OPCODE_UMR:
        run_umr(&reader);
        break;
    default:
        malformed(&reader, "unknown opcode");
    }
    return reader.syndrome;
}
