/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sending. Each segment becomes a packet in one of three ways, by what it allows:
 *
 *   it is the driver's alone, and has headroom   a packet in that headroom
 *   it is shared, indirect or external           a packet of the library's that points to its data
 *   no card can reach it, or only one thread     a copy of the whole mbuf
 *   may free it
 *
 * None changes an mbuf's fields or data, so those that the queue does not take stay as they were.
 */
#include "vector.h"

enum { CHUNK = 128 };

/* A link header this long includes an outer IP header: it is how DPDK asks for inner offloads. */
enum { LEAST_TUNNEL_LEN = RTE_ETHER_HDR_LEN + sizeof(struct spw_ipv4) };

#define CHECKSUM_FLAGS (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_L4_MASK | RTE_MBUF_F_TX_TCP_SEG)
#define OFFLOAD_FLAGS (CHECKSUM_FLAGS | RTE_MBUF_F_TX_OUTER_IP_CKSUM | RTE_MBUF_F_TX_VLAN)
#define TUNNEL_FLAGS \
    (RTE_MBUF_F_TX_TUNNEL_MASK | RTE_MBUF_F_TX_OUTER_IPV4 | RTE_MBUF_F_TX_OUTER_IPV6)
#define BORROWED_FLAGS (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)

static inline void ask_for_offloads(struct spw_packet *packet, const struct rte_mbuf *mbuf)
{
    const uint64_t flags = mbuf->ol_flags, l4 = flags & RTE_MBUF_F_TX_L4_MASK;

    if (flags & (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_OUTER_IP_CKSUM))
        spw_packet_offload_checksums(packet, SPW_TX_L3_CHECKSUM);
    if (l4 == RTE_MBUF_F_TX_TCP_CKSUM || l4 == RTE_MBUF_F_TX_UDP_CKSUM)
        spw_packet_offload_checksums(packet, SPW_TX_L4_CHECKSUM);
    if (flags & RTE_MBUF_F_TX_TCP_SEG)
        spw_packet_offload_tso(packet, mbuf->tso_segsz);
    if (flags & CHECKSUM_FLAGS && (flags & TUNNEL_FLAGS || mbuf->l2_len >= LEAST_TUNNEL_LEN))
        spw_packet_offload_inner(packet);
    if (flags & RTE_MBUF_F_TX_VLAN)
        spw_packet_offload_vlan(packet, mbuf->vlan_tci);
}

static inline struct spw_packet *adopt(struct rte_mbuf *segment, size_t packet_offset,
                                       const struct spw_packet *blank)
{
    return spw_packet_adopt((uint8_t *)segment + packet_offset, blank,
                            rte_pktmbuf_mtod(segment, void *), segment->data_len);
}

static inline struct known_pool *pool_of(const struct tx_queue *queue, const struct rte_mbuf *mbuf)
{
    return queue->last->mempool == mbuf->pool ? queue->last : pool_know(mbuf->pool);
}

/* NULL if it must be copied. */
static struct spw_packet *wrap_segment(struct tx_queue *queue, struct rte_mbuf *segment,
                                       bool is_chained)
{
    struct known_pool *known = pool_of(queue, segment);

    if (!known->is_for_any_thread ||
        (RTE_MBUF_CLONED(segment) &&
         !pool_of(queue, rte_mbuf_from_indirect(segment))->is_for_any_thread))
        return NULL;
    if (!(segment->ol_flags & BORROWED_FLAGS) && rte_mbuf_refcnt_read(segment) == 1 &&
        known->pool && segment->data_off >= known->packet_end) {
        queue->last = known;
        if (is_chained && !atomic_load_explicit(&known->has_chains, memory_order_relaxed))
            known->has_chains = true;
        return adopt(segment, known->packet_offset, known->blank);
    }
    struct spw_pool *pointers = pool_of_pointers(queue->pools);
    struct spw_packet *packet = pointers ? spw_packet_alloc(pointers) : NULL;

    if (!packet || packet_attach_segment(packet, segment))
        return packet;
    spw_packet_free(packet);
    return NULL;
}

/* For any mbuf. NULL if it must be copied. */
static __rte_noinline struct spw_packet *wrap(struct tx_queue *queue, struct rte_mbuf *mbuf)
{
    const bool is_chained = mbuf->nb_segs > 1;
    struct spw_packet *first = wrap_segment(queue, mbuf, is_chained), *last = first;

    for (struct rte_mbuf *at = is_chained ? mbuf->next : NULL; first && at; at = at->next) {
        struct spw_packet *segment = wrap_segment(queue, at, true);

        if (!segment) {
            packets_forget(&first, 1);
            return NULL;
        }
        spw_packet_chain(last, segment);
        last = segment;
    }
    if (first)
        ask_for_offloads(first, mbuf);
    return first;
}

static inline bool is_usual_pool(const struct known_pool *known, const struct rte_mbuf *mbuf)
{
    return mbuf->pool == atomic_load_explicit(&known->mempool, memory_order_acquire) && known->pool;
}

/* Wraps mbufs for as long as they are single, the driver's alone, and of the last one's mempool. */
static inline size_t wrap_usual(const struct known_pool *known, struct rte_mbuf *const *mbufs,
                                struct spw_packet **packets, size_t n)
{
    if (unlikely(!is_usual_pool(known, mbufs[0])))
        return 0;
    const struct rte_mempool *const mempool = mbufs[0]->pool;
    const size_t packet_offset = known->packet_offset;
    const uint16_t packet_end = known->packet_end;
    const struct spw_packet blank = *known->blank;
    size_t i = 0;

    for (; i < n; i++) {
        struct rte_mbuf *mbuf = mbufs[i];
        const uint64_t flags = mbuf->ol_flags;

        if (unlikely(mbuf->pool != mempool || rte_mbuf_refcnt_read(mbuf) != 1 ||
                     mbuf->nb_segs != 1 || mbuf->data_off < packet_end))
            break;
        if (likely(!(flags & (BORROWED_FLAGS | OFFLOAD_FLAGS))))
            packets[i] = adopt(mbuf, packet_offset, &blank);
        else if (!(flags & BORROWED_FLAGS))
            ask_for_offloads(packets[i] = adopt(mbuf, packet_offset, &blank), mbuf);
        else
            break;
    }
    return i;
}

static inline unsigned hand_over(struct tx_queue *queue, struct spw_packet *const *packets,
                                 unsigned n)
{
    spw_turn_begin();
    const unsigned taken = spw_tx_burst(queue->ring, packets, n);

    spw_turn_end(taken);
    atomic_store_explicit(&queue->taken,
                          atomic_load_explicit(&queue->taken, memory_order_relaxed) + taken,
                          memory_order_relaxed);
    return taken;
}

/* NULL if the pool runs out. */
static struct spw_packet *copy_of(const struct rte_mbuf *mbuf, struct spw_pool *pool)
{
    struct spw_packet *first = NULL;

    for (uint32_t done = 0, len; !first || done < mbuf->pkt_len; done += len) {
        struct spw_packet *segment = spw_packet_alloc(pool);

        if (!segment) {
            spw_packet_free(first);
            return NULL;
        }
        len = RTE_MIN(mbuf->pkt_len - done, spw_packet_tailroom(segment));
        uint8_t *to = spw_packet_append(segment, len);
        const void *from = rte_pktmbuf_read(mbuf, done, len, to);

        if (from && from != to)
            memcpy(to, from, len);
        if (first)
            spw_packet_chain(first, segment);
        else
            first = segment;
    }
    ask_for_offloads(first, mbuf);
    return first;
}

/* Returns whether the queue took it. */
static bool send_copy(struct tx_queue *queue, struct rte_mbuf *mbuf)
{
    struct spw_packet *copy = copy_of(mbuf, queue->pools->for_copies);

    if (copy && hand_over(queue, &copy, 1)) {
        rte_pktmbuf_free(mbuf);
        return true;
    }
    spw_packet_free(copy);
    queue_tx_done_cleanup(queue, 0);
    return false;
}

/* Sends a burst of any mbufs, of which the first `made` have their packets. */
static __rte_noinline uint16_t send_any(struct tx_queue *queue, struct rte_mbuf **mbufs, size_t n,
                                        struct spw_packet *packets[CHUNK], size_t made)
{
    size_t done = 0;

    for (; done < n; made = 0) {
        const size_t wanted = RTE_MIN(n - done, (size_t)CHUNK);

        while (made < wanted) {
            made += wrap_usual(queue->last, mbufs + done + made, packets + made, wanted - made);
            if (made == wanted || !(packets[made] = wrap(queue, mbufs[done + made])))
                break;
            made++;
        }
        const unsigned taken = made ? hand_over(queue, packets, (unsigned)made) : 0;

        done += taken;
        if (taken < made) {
            packets_forget(packets + taken, (unsigned)made - taken);
            break;
        }
        if (made < wanted && !send_copy(queue, mbufs[done]))
            break;
        done += made < wanted;
    }
    return (uint16_t)done;
}

VECTOR static __rte_noinline uint16_t send_quickly(struct tx_queue *queue, struct rte_mbuf **mbufs,
                                                   size_t n)
{
    struct spw_packet *packets[CHUNK];
    const size_t made = vector_wrap(queue->last, mbufs, packets, RTE_MIN(n, (size_t)CHUNK),
                                    BORROWED_FLAGS | OFFLOAD_FLAGS);

    if (unlikely(made < n))
        return send_any(queue, mbufs, n, packets, made);
    return (uint16_t)hand_over(queue, packets, (unsigned)n);
}

static __rte_noinline uint16_t send_slowly(struct tx_queue *queue, struct rte_mbuf **mbufs,
                                           size_t n)
{
    struct spw_packet *packets[CHUNK];

    return send_any(queue, mbufs, n, packets, 0);
}

uint16_t queue_transmit(void *arg, struct rte_mbuf **mbufs, uint16_t n)
{
    struct tx_queue *queue = arg;

    if (likely(n && queue->has_vectors && is_usual_pool(queue->last, mbufs[0])))
        return send_quickly(queue, mbufs, n);
    return send_slowly(queue, mbufs, n);
}

/* A completion covers many packets, so it may free more than were asked for. */
int queue_tx_done_cleanup(void *arg, uint32_t most)
{
    const struct tx_queue *queue = arg;

    (void)most;
    if (!queue->ring)
        return 0;
    spw_turn_begin();
    const unsigned freed = spw_tx_reclaim(queue->ring);

    spw_turn_end(freed);
    return (int)freed;
}

uint64_t queue_tx_taken(const void *queue)
{
    return atomic_load_explicit(&((const struct tx_queue *)queue)->taken, memory_order_relaxed);
}
