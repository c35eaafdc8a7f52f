/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copies and clones. A clone is a copy of a packet's start, and then a segment that borrows from
 * each of the rest. To a driver that is a chain like any other.
 */
#include "packet.h"

#include "base/error.h"

/* Makes a new packet the last of *first's chain. If the pool is empty, frees that chain. */
static struct spw_packet *add_segment(struct spw_packet **first, struct spw_packet *last,
                                      struct spw_pool *pool)
{
    struct spw_packet *segment = spw_packet_alloc(pool);

    if (!segment) {
        spw_packet_free(*first);
        error_set_text("the pool has too few buffers for a copy or clone; free what the app has "
                       "done with, or make the pool larger");
    } else if (last) {
        last->next_ = segment;
        last->flags_ |= SPW_CHAINED_;
    } else {
        *first = segment;
    }
    return segment;
}

static void copy_metadata(struct spw_packet *to, const struct spw_packet *from)
{
    const struct spw_pool *to_pool = pools[to->pool_], *from_pool = pools[from->pool_];

    to->rx_checksums_ = from->rx_checksums_;
    to->rx_type_ = from->rx_type_;
    to->vlan_ = from->vlan_;
    to->hash_ = from->hash_;
    to->flags_ |= from->flags_ & PACKET_OFFLOADS;
    to->mark_ = from->mark_;
    to->port_ = from->port_;
    to->rx_flags_ = from->rx_flags_;
    to->timestamp_ = from->timestamp_;
    to->mss_ = from->mss_;
    to->tx_vlan_ = from->tx_vlan_;
    to->user_ = from->user_;
    if (to_pool->user_room)
        memcpy((uint8_t *)to + to_pool->user_offset, (const uint8_t *)from + from_pool->user_offset,
               min_u32(to_pool->user_room, from_pool->user_room));
}

/* Copies the first len bytes, which the packet must have. *last is the copy's last segment. */
static struct spw_packet *copy_start(const struct spw_packet *packet, struct spw_pool *pool,
                                     uint32_t len, struct spw_packet **last)
{
    struct spw_packet *copy = NULL;
    uint32_t done = 0;

    *last = NULL;
    do {
        if (!(*last = add_segment(&copy, *last, pool)))
            return NULL;
        (*last)->offset_ = PACKET_DATA_OFFSET; /* A foreign pool's headroom may be less. */
        const uint32_t part = min_u32(len - done, spw_packet_tailroom(*last));

        done += spw_packet_read(packet, done, spw_packet_append(*last, part), part);
    } while (done < len);
    copy_metadata(copy, packet);
    return copy;
}

struct spw_packet *spw_packet_copy(const struct spw_packet *packet, struct spw_pool *pool)
{
    if (SPW_CHECKED)
        pool_check_packet(packet);
    return copy_start(packet, pool ? pool : pools[packet->pool_], spw_packet_total_len(packet),
                      &(struct spw_packet *){NULL});
}

static void free_owner(void *segment)
{
    spw_packet_free(segment);
}

/*
 * Points a new packet at a shared segment's data. It takes a reference to the buffer that the data
 * is in; or, if that is the app's memory, to the segment, whose end releases it.
 */
static int borrow(struct spw_packet *borrower, struct spw_packet *segment, uint32_t skipped)
{
    const uint8_t *data = spw_packet_data(segment) + skipped;
    struct spw_region *region = regions[packet_region(segment)];
    const struct spw_pool *pool = lending_pool(region->id);
    const int err = spw_packet_share(pool ? pool_lender(pool, data) : segment, 1);

    if (err)
        return err;
    if (!pool) {
        atomic_fetch_add(&region->attached, 1);
        *packet_attachment(borrower) = (struct attachment){free_owner, segment};
    }
    packet_attach(borrower, data, region);
    borrower->len_ = segment->len_ - skipped;
    return 0;
}

struct spw_packet *spw_packet_clone(struct spw_packet *packet, struct spw_pool *pool,
                                    uint32_t own_len)
{
    if (SPW_CHECKED)
        pool_check_packet(packet);
    pool = pool ? pool : pools[packet->pool_];
    own_len = min_u32(own_len, spw_packet_total_len(packet));
    struct spw_packet *last, *clone = copy_start(packet, pool, own_len, &last);

    if (!clone)
        return NULL;
    packet_mark_shared(packet);
    for (struct spw_packet *segment = packet; segment; segment = spw_packet_next(segment)) {
        const uint32_t skipped = min_u32(own_len, segment->len_);

        own_len -= skipped;
        if (skipped == segment->len_)
            continue;
        if (!(last = add_segment(&clone, last, pool)))
            return NULL;
        if (borrow(last, segment, skipped)) {
            spw_packet_free(clone);
            return NULL;
        }
    }
    return clone;
}
