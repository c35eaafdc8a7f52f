/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Transmit offloads in software. A driver stops at a packet that asks for more than its device
 * does, as if it were full, and ends its burst with offload_rest(). That calls it again with
 * finished frames, so other packets never come this way.
 *
 * If the driver fills up among the frames of one TSO packet, that packet counts as taken and is the
 * queue's `unfinished`. Until its last frame has gone, the queue takes no other.
 */
#ifndef CORE_PORT_OFFLOAD_H
#define CORE_PORT_OFFLOAD_H

#include <spinwire/stats.h>

#include "base/util.h"
#include "queue.h"

enum { SOFTWARE_MAX_TSO_LEN = 1 << 18 };

unsigned offload_burst(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n,
                       uint32_t max_len);

/*
 * For a driver's transmit() that has taken so many of n packets, and holds no lock. Returns what
 * that should. `max_len` is the longest frame that it sends.
 */
static inline unsigned offload_rest(struct spw_txq *queue, struct spw_packet *const *packets,
                                    unsigned n, unsigned taken, uint32_t max_len)
{
    if (likely(taken == n))
        return taken;
    return taken + offload_burst(queue, packets + taken, n - taken, max_len);
}

/* For the queue's user. Sends more of its unfinished packet, and returns whether any is left. */
bool offload_resume(struct spw_txq *queue);

static inline bool offload_is_behind(struct spw_txq *queue)
{
    return unlikely(atomic_load_explicit(&queue->unfinished, memory_order_relaxed)) &&
           offload_resume(queue);
}

/* The driver's reclaim(), for all that the queue holds. */
static inline bool txq_reclaim(struct spw_txq *queue)
{
    const bool is_sending = queue->reclaim && queue->reclaim(queue);

    return offload_is_behind(queue) || is_sending;
}

/* After a change of queue->burst: keeps bursts from overtaking an unfinished packet. Any thread. */
void offload_keep_order(struct spw_txq *queue);

/* For rings that nobody uses. The first gives the port's a last chance to send. */
void offloads_finish(struct port *port);
void offload_give_up(struct spw_txq *queue, enum spw_drop_reason reason);

#endif
