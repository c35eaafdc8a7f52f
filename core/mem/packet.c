/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocating, freeing, chaining and sharing packets. */
#include "packet.h"

#include <assert.h>

#include "base/error.h"

static_assert(sizeof(struct spw_packet) == CACHE_LINE, "metadata is one cache line");
static_assert(offsetof(struct spw_packet, timestamp_) == sizeof(struct packet_head), "two halves");
static_assert(MAX_REGIONS << PACKET_REGION_SHIFT <= UINT16_MAX + 1, "flags can name any region");

unsigned spw_packet_alloc_bulk(struct spw_pool *pool, struct spw_packet **packets, unsigned n)
{
    if (unlikely(!packets_alloc_for_driver(pool, packets, n)))
        return 0;
    if (SPW_CHECKED)
        packets_poison_tailroom(packets, n);
    return n;
}

struct spw_packet *spw_packet_alloc(struct spw_pool *pool)
{
    struct spw_packet *packet = packet_alloc_for_driver(pool);

    if (SPW_CHECKED && packet)
        packets_poison_tailroom(&packet, 1);
    return packet;
}

static inline uintptr_t data_from(uintptr_t start, const struct spw_packet *packet)
{
    uintptr_t data = (uintptr_t)spw_packet_data(packet);

    __asm__("" : "+r"(data)); /* GCC would add the three terms in an order that takes longer. */
    return data - start;
}

/* How many packets from the first on have their data from this lender. */
static inline size_t count_loans(const struct spw_pool *pool, const struct spw_packet *lender,
                                 struct spw_packet *const *packets, size_t n)
{
    size_t count = 0;

    /* No offset is more than the bits of all eight together. */
    for (; count + 8 <= n; count += 8) {
        uintptr_t bits = 0;

#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++)
            bits |= data_from((uintptr_t)lender + PACKET_DATA_OFFSET, packets[count + i]);
        if (bits >= pool->data_room)
            break;
    }
    while (count < n && data_from((uintptr_t)lender + 1, packets[count]) < pool->stride)
        count++;
    return count;
}

/* Neighbours mostly have one lender, and then share one atomic step. */
static void return_loans(const struct spw_pool *pool, struct spw_packet *const *packets, size_t n)
{
    for (size_t same; n; packets += same, n -= same) {
        struct spw_packet *lender = pool_lender(pool, spw_packet_data(packets[0]));

        same = count_loans(pool, lender, packets, n);
        packet_return_loans(lender, (uint16_t)same);
    }
}

void packets_detach(struct spw_packet *const *packets, size_t n)
{
    const uint16_t region = packet_region(packets[0]);

    if (lending_pool(region)) {
        return_loans(pools[region], packets, n);
        return;
    }
    for (size_t i = 0; i < n; i++) {
        const struct attachment *attachment = packet_attachment(packets[i]);

        if (attachment->release)
            attachment->release(attachment->arg);
        atomic_fetch_sub(&regions[region]->attached, 1);
    }
}

void spw_packet_free(struct spw_packet *packet)
{
    for (struct spw_packet *next; packet; packet = next) {
        if (SPW_CHECKED)
            pool_check_packet(packet);
        if (packet->flags_ & SPW_SHARED_ && !packet_drop_references(packet, 1))
            return;
        if (packet->flags_ & SPW_EXTERNAL_)
            packets_detach(&packet, 1);
        next = spw_packet_next(packet);
        pool_put(pools[packet->pool_], &packet, 1);
    }
}

void spw_packet_free_bulk(struct spw_packet *const *packets, unsigned n)
{
    if (likely(!SPW_CHECKED && n && !(packets[0]->flags_ & (SPW_CHAINED_ | SPW_SHARED_)))) {
        uint32_t kind = packet_kind(packets[0]), differences = 0;

#pragma GCC unroll 8
        for (size_t i = 0; i < n; i++)
            differences |= packet_kind(packets[i]) ^ kind;
        if (likely(!differences)) {
            packets_free_alike(kind, packets, n);
            return;
        }
    }
    for (size_t i = 0; i < n; i++)
        spw_packet_free(packets[i]);
}

int spw_packet_share(struct spw_packet *packet, unsigned n)
{
    bool shared = packet->flags_ & SPW_SHARED_;
    uint16_t count = shared ? __atomic_load_n(&packet->references_, __ATOMIC_RELAXED) : 1;

    do {
        if (n > (unsigned)(UINT16_MAX - count))
            return fail_with_text(EOVERFLOW, "a packet has at most 65535 references; copy it");
    } while (shared &&
             !__atomic_compare_exchange_n(&packet->references_, &count, (uint16_t)(count + n), true,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    if (!shared && n) {
        packet_mark_shared(packet);
        packet->references_ = (uint16_t)(count + n);
    }
    return 0;
}

void *spw_packet_user_room(struct spw_packet *packet)
{
    const struct spw_pool *pool = pools[packet->pool_];

    return pool->user_room ? (uint8_t *)packet + pool->user_offset : NULL;
}

static struct spw_packet *last_segment(struct spw_packet *packet)
{
    while (packet->flags_ & SPW_CHAINED_)
        packet = packet->next_;
    return packet;
}

int spw_packet_chain(struct spw_packet *packet, struct spw_packet *tail)
{
    if ((packet->flags_ | tail->flags_) & SPW_SHARED_)
        return fail_with_text(EINVAL, "a shared packet cannot be chained; chain it first");
    packet = last_segment(packet);
    if (packet == last_segment(tail))
        return fail_with_text(EINVAL, "a packet cannot be chained to itself; pass another");
    packet->next_ = tail;
    packet->flags_ |= SPW_CHAINED_;
    return 0;
}

bool spw_packet_trim_back(struct spw_packet *packet, uint32_t len)
{
    uint32_t kept = spw_packet_total_len(packet);

    if (len > kept)
        return false;
    for (kept -= len; kept > packet->len_; packet = packet->next_)
        kept -= packet->len_;
    packet->len_ = kept;
    spw_packet_free(spw_packet_next(packet));
    packet->flags_ &= (uint16_t)~SPW_CHAINED_;
    if (SPW_CHECKED)
        packets_poison_tailroom(&packet, 1);
    return true;
}

uint32_t spw_packet_read(const struct spw_packet *packet, uint32_t offset, void *to, uint32_t len)
{
    uint32_t copied = 0;

    for (; packet && copied < len; packet = spw_packet_next(packet)) {
        uint32_t skipped = min_u32(offset, packet->len_);
        uint32_t part = min_u32(packet->len_ - skipped, len - copied);

        memcpy((uint8_t *)to + copied, spw_packet_data(packet) + skipped, part);
        offset -= skipped;
        copied += part;
    }
    return copied;
}
