/* SPDX-License-Identifier: BSD-3-Clause */
/* By time t, exactly floor(t * per_second / clock_hz) tokens have come, however t was reached. */
#include <spinwire/meter.h>
#include <spinwire/worker.h>

#include "base/error.h"
#include "base/util.h"

void spw_bucket_fill_(struct spw_bucket *bucket, const struct spw_rate *rate, uint64_t now)
{
    const uint64_t hz = rate->clock_hz ? rate->clock_hz : spw_cycles_per_second();
    const __uint128_t parts =
        (__uint128_t)(now - bucket->time_) * rate->per_second + bucket->fraction_;

    check_use(hz, "a bucket was used with spw_cycles() before spw_init()");
    if (unlikely(!hz))
        return;
    /* The wide division is a slow call, which only a long pause needs. */
    const __uint128_t tokens = likely(!(parts >> 64)) ? (uint64_t)parts / hz : parts / hz;
    const uint64_t spent = min_u64(bucket->spent_, rate->burst);

    bucket->time_ = now;
    bucket->fraction_ = (uint64_t)parts - (uint64_t)tokens * hz;
    bucket->spent_ = tokens < spent ? spent - (uint64_t)tokens : 0;
}
