/* SPDX-License-Identifier: BSD-3-Clause */
/* CQE compression: holds like completions back, then writes them as runs and plain CQEs. */
#include "device/datapath/datapath.h"

enum { MINI_BYTES = 8, BASIC_MINIS = 8, ENHANCED_MINIS = 7, FORMAT_COMPRESSED = 3 << 2 };

static bool same(const uint8_t *a, const uint8_t *b, enum cqe_byte field, size_t size)
{
    return !memcmp(a + field, b + field, size);
}

/* Hashes, raw checksums and timestamps never end a run: a format without them loses them. */
static bool can_share_title(enum mini_format format, const uint8_t *title, const uint8_t *cqe)
{
    bool filler = cqe[CQE_BYTE_COUNT] & 0x80;

    if (format == MINI_FLOW_TAG ? filler : !same(title, cqe, CQE_QUEUE_OR_TAG, 4))
        return false;
    if (format != MINI_L3_L4 && !same(title, cqe, CQE_HEADER_TYPES, 1))
        return false;
    return same(title, cqe, CQE_TUNNEL, 1) && same(title, cqe, CQE_WQE_ID, 2) &&
           same(title, cqe, CQE_HASH_TYPE, 1) && same(title, cqe, CQE_CHECKS, 1) &&
           same(title, cqe, CQE_VLAN, 2);
}

/* Leaves the bytes that the format does not use. */
static void write_mini(enum mini_format format, const uint8_t *cqe, uint8_t *mini)
{
    memcpy(mini + 4, cqe + CQE_BYTE_COUNT, 4);
    if (format != MINI_HASH && format != MINI_CHECKSUM)
        memcpy(mini + 2, cqe + CQE_WQE_COUNTER, 2);
    switch (format) {
    case MINI_HASH:
        memcpy(mini, cqe + CQE_HASH, 4);
        break;
    case MINI_CHECKSUM:
    case MINI_CHECKSUM_STRIDE:
        memcpy(mini, cqe + CQE_CHECKSUM, 2);
        break;
    case MINI_FLOW_TAG:
        memcpy(mini, cqe + CQE_QUEUE_OR_TAG + 2, 2);
        mini[4] = cqe[CQE_QUEUE_OR_TAG + 1];
        break;
    case MINI_L3_L4:
        mini[0] = cqe[CQE_HEADER_TYPES];
        break;
    }
}

/* As bad as stale bytes can be: by its owner bit, the slot is a packet on the next lap. */
static void fill_with_junk(struct device *device, const struct cq *cq, uint32_t index,
                           uint8_t *slot)
{
    uint32_t lap = index >> cq->log_size;

    memset(slot, (int)random_below(device, 256), CQE_VALIDITY);
    slot[CQE_VALIDITY] = (uint8_t)(lap - 1);
    slot[CQE_OP_OWN] = (uint8_t)(CQE_RECEIVED | (~lap & 1));
}

static bool begin_run(struct device *device, struct cq *cq, uint32_t count)
{
    if (!cq_reserve(device, cq, count))
        return false;
    for (uint32_t index = cq->produced + 1; index != cq->produced + count; index++) {
        uint8_t *slot = cq_slot(device, cq, index);

        if (slot)
            fill_with_junk(device, cq, index, slot);
    }
    device->tally->compressed_runs++;
    device->tally->compressed_cqes += count;
    device->tally->mini_cqes[cq->compression.enhanced][cq->compression.format] += count;
    return true;
}

static void write_basic_run(struct device *device, struct cq *cq, uint32_t first, uint32_t count)
{
    struct compression *compression = &cq->compression;
    uint8_t *title = compression->run[first];

    for (uint32_t done = 0; done < count; done += BASIC_MINIS) {
        uint8_t *slot = cq_slot(device, cq, cq->produced + (done ? done : 1));

        for (uint32_t i = 0; slot && i < MIN(count - done, BASIC_MINIS); i++)
            write_mini(compression->format, compression->run[first + done + i],
                       slot + i * MINI_BYTES);
        count_dma_write(device, CQE_BYTES);
    }
    store32(title + CQE_BYTE_COUNT, count);
    title[CQE_OP_OWN] |= FORMAT_COMPRESSED;
    cq_publish(device, cq, title, count);
}

static void write_enhanced_run(struct device *device, struct cq *cq, uint32_t first, uint32_t count)
{
    struct compression *compression = &cq->compression;
    uint8_t block[CQE_BYTES];

    fill_with_junk(device, cq, cq->produced, block);
    for (uint32_t i = 0; i < count; i++)
        write_mini(compression->format, compression->run[first + i], block + i * MINI_BYTES);
    block[CQE_OP_OWN] = (uint8_t)((count - 1) << 4 | FORMAT_COMPRESSED);
    cq_publish(device, cq, block, count);
}

static void write_plain(struct device *device, struct cq *cq, const uint8_t *cqe)
{
    if (cq_reserve(device, cq, 1))
        cq_publish(device, cq, cqe, 1);
    memcpy(cq->compression.title, cqe, CQE_BYTES);
    cq->compression.title_rqn = cq->compression.rqn;
}

/* How many of the held completions to compress next; 0 is one plain CQE. */
static uint32_t choose_run(struct device *device, const struct cq *cq, uint32_t first)
{
    const struct compression *compression = &cq->compression;
    const uint32_t size = 1u << cq->log_size;
    uint32_t count = compression->held - first;

    /* DPDK's vector code needs each lap to start afresh. Linux does not, and ours must not. */
    if (device->runs_end_with_ring) {
        if (compression->enhanced && !(cq->produced % size))
            return 0;
        count = MIN(count, size - cq->produced % size);
    }
    if (!device->steady && !random_below(device, 3))
        count = random_below(device, 2) ? 0 : 1 + random_below(device, count);
    if (!compression->enhanced)
        return count > 1 ? count : 0;
    if (compression->title_rqn != compression->rqn ||
        !can_share_title(compression->format, compression->title, compression->run[first]))
        return 0;
    return MIN(count, ENHANCED_MINIS);
}

void compression_flush(struct device *device, struct cq *cq)
{
    struct compression *compression = &cq->compression;

    for (uint32_t first = 0, count; first < compression->held; first += MAX(count, 1)) {
        count = choose_run(device, cq, first);
        for (uint32_t i = 0; i < MAX(count, 1) && !cq->status; i++)
            cq_note(cq, i, compression->run[first + i]);
        if (!count)
            write_plain(device, cq, compression->run[first]);
        else if (!begin_run(device, cq, count))
            break;
        else if (compression->enhanced)
            write_enhanced_run(device, cq, first, count);
        else
            write_basic_run(device, cq, first, count);
    }
    compression->held = 0;
}

void compression_add(struct device *device, struct cq *cq, uint32_t rqn, const uint8_t *cqe)
{
    struct compression *compression = &cq->compression;

    if (!compression->enabled) {
        cq_complete(device, cq, cqe);
        return;
    }
    if (compression->held == device->card->longest_run || compression->rqn != rqn ||
        !can_share_title(compression->format, compression->run[0], cqe))
        compression_flush(device, cq);
    compression->rqn = rqn;
    memcpy(compression->run[compression->held++], cqe, CQE_BYTES);
}
