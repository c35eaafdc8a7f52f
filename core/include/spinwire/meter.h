/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Token buckets, and the two-rate three-colour meter of RFC 2698.
 *
 * A token is whatever the app counts, such as a byte or a packet. No fraction of a token is ever
 * rounded away, and no rate, size or pause causes an overflow.
 *
 * The rates are kept apart from a bucket or a meter, so that many can share them, and they may
 * change between calls. The time, `now`, comes from spw_cycles(), which you need to read only once
 * for a burst. A time that is earlier than the last one adds no tokens.
 */
#ifndef SPINWIRE_METER_H
#define SPINWIRE_METER_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/** How fast a bucket fills, and how much it holds. */
struct spw_rate {
    uint64_t per_second; /**< The tokens that are added each second. */
    uint64_t burst;      /**< The tokens in a full bucket. */
    /** The rate of `now`, such as 1e9 for nanoseconds, or 0 for spw_cycles(). */
    uint64_t clock_hz;
};

/** A token bucket. The app supplies its memory, and a zeroed bucket is full. */
struct spw_bucket {
    uint64_t time_;
    uint64_t spent_;
    uint64_t fraction_;
};

/** The two rates of a meter. */
struct spw_meter_rates {
    struct spw_rate committed; /**< The committed rate and burst size (CIR and CBS). */
    struct spw_rate peak;      /**< The peak rate and burst size (PIR and PBS). */
};

/** A three-colour meter. The app supplies its memory, and a zeroed meter's buckets are full. */
struct spw_meter {
    struct spw_bucket committed_, peak_;
};

/** A meter's verdict on a packet. */
enum spw_colour {
    SPW_GREEN,  /**< It is within the committed rate. */
    SPW_YELLOW, /**< It is over the committed rate, but within the peak rate. */
    SPW_RED     /**< It is over the peak rate. */
};

SPW_HOT_ void spw_bucket_fill_(struct spw_bucket *bucket, const struct spw_rate *rate,
                               uint64_t now);

/**
 * Brings a bucket up to date, and takes nothing from it.
 * @param bucket The bucket.
 * @param rate Its rate and size.
 * @param now The present time.
 * @return How many tokens it holds.
 * @threads One thread at a time for each bucket.
 */
static inline uint64_t spw_bucket_level(struct spw_bucket *bucket, const struct spw_rate *rate,
                                        uint64_t now)
{
    if (now > bucket->time_)
        spw_bucket_fill_(bucket, rate, now);
    return rate->burst > bucket->spent_ ? rate->burst - bucket->spent_ : 0;
}

/**
 * Takes a number of tokens from a bucket, or none if it holds too few.
 * @param bucket The bucket.
 * @param rate Its rate and size.
 * @param now The present time.
 * @param tokens How many to take.
 * @return True if it took them.
 * @threads One thread at a time for each bucket.
 */
static inline bool spw_bucket_take(struct spw_bucket *bucket, const struct spw_rate *rate,
                                   uint64_t now, uint64_t tokens)
{
    if (spw_bucket_level(bucket, rate, now) < tokens)
        return false;
    bucket->spent_ += tokens;
    return true;
}

/**
 * Takes as many tokens as a bucket holds, up to `n`. Use it to learn how much of a burst may pass.
 * @param bucket The bucket.
 * @param rate Its rate and size.
 * @param now The present time.
 * @param n The most to take.
 * @return How many it took.
 * @threads One thread at a time for each bucket.
 */
static inline unsigned spw_bucket_take_up_to(struct spw_bucket *bucket, const struct spw_rate *rate,
                                             uint64_t now, unsigned n)
{
    const uint64_t level = spw_bucket_level(bucket, rate, now);

    if (level < n)
        n = (unsigned)level;
    bucket->spent_ += n;
    return n;
}

/**
 * Gives a packet its colour, and takes its tokens.
 * @param meter The meter.
 * @param rates Its rates.
 * @param now The present time.
 * @param len The packet's bytes, which the RFC counts from the IP header on.
 * @param colour The colour that the packet came with, or SPW_GREEN for a colour-blind meter.
 * @return The packet's new colour.
 * @threads One thread at a time for each meter.
 */
static inline enum spw_colour spw_meter_mark(struct spw_meter *meter,
                                             const struct spw_meter_rates *rates, uint64_t now,
                                             uint32_t len, enum spw_colour colour)
{
    if (colour == SPW_RED || !spw_bucket_take(&meter->peak_, &rates->peak, now, len))
        return SPW_RED;
    if (colour == SPW_YELLOW || !spw_bucket_take(&meter->committed_, &rates->committed, now, len))
        return SPW_YELLOW;
    return SPW_GREEN;
}

SPW_END_DECLS
#endif
