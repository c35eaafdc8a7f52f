/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Token buckets, and the two-rate three-colour meter of RFC 2698. A token is whatever the app
 * counts, such as a byte or a packet. No fraction of one is ever rounded away, and no rate, size
 * or pause overflows.
 *
 * The app supplies a bucket's or a meter's memory, and zeroed means full. Each is for one thread at
 * a time. Its rates are apart from it, so that many can share them, and may change between calls.
 * `now` is from spw_cycles(); read that once for a burst. A time before the last adds nothing.
 */
#ifndef SPINWIRE_METER_H
#define SPINWIRE_METER_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_rate {
    uint64_t per_second; /* tokens */
    uint64_t burst;      /* how many a full bucket holds */
    uint64_t clock_hz;   /* of `now`, if that is not from spw_cycles(): 1e9 for nanoseconds */
};

struct spw_bucket {
    uint64_t time_;
    uint64_t spent_;
    uint64_t fraction_;
};

struct spw_meter_rates {
    struct spw_rate committed; /* CIR and CBS */
    struct spw_rate peak;      /* PIR and PBS */
};

struct spw_meter {
    struct spw_bucket committed_, peak_;
};

enum spw_colour { SPW_GREEN, SPW_YELLOW, SPW_RED };

SPW_HOT_ void spw_bucket_fill_(struct spw_bucket *bucket, const struct spw_rate *rate,
                               uint64_t now);

/* How many tokens it holds. */
static inline uint64_t spw_bucket_level(struct spw_bucket *bucket, const struct spw_rate *rate,
                                        uint64_t now)
{
    if (now > bucket->time_)
        spw_bucket_fill_(bucket, rate, now);
    return rate->burst > bucket->spent_ ? rate->burst - bucket->spent_ : 0;
}

/* Takes all of the tokens, or else none and returns false. */
static inline bool spw_bucket_take(struct spw_bucket *bucket, const struct spw_rate *rate,
                                   uint64_t now, uint64_t tokens)
{
    if (spw_bucket_level(bucket, rate, now) < tokens)
        return false;
    bucket->spent_ += tokens;
    return true;
}

/* Takes as many of n tokens as there are, and returns how many: the packets of a burst to pass. */
static inline unsigned spw_bucket_take_up_to(struct spw_bucket *bucket, const struct spw_rate *rate,
                                             uint64_t now, unsigned n)
{
    const uint64_t level = spw_bucket_level(bucket, rate, now);

    if (level < n)
        n = (unsigned)level;
    bucket->spent_ += n;
    return n;
}

/*
 * The colour of a packet of `len` bytes, which the RFC counts from the IP header. `colour` is the
 * one that it came with; for a colour-blind meter, pass SPW_GREEN.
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
