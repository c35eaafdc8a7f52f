/* SPDX-License-Identifier: BSD-3-Clause */
/* Receiving: the library fills packets in, and each is then copied to the mbuf that it lies in. */
#include "vector.h"

const uint32_t queue_packet_types[QUEUE_PACKET_TYPES + 1] = {RTE_PTYPE_L2_ETHER,
                                                             RTE_PTYPE_L3_IPV4_EXT_UNKNOWN,
                                                             RTE_PTYPE_L3_IPV6_EXT_UNKNOWN,
                                                             RTE_PTYPE_L4_TCP,
                                                             RTE_PTYPE_L4_UDP,
                                                             RTE_PTYPE_L4_FRAG,
                                                             RTE_PTYPE_L4_NONFRAG,
                                                             RTE_PTYPE_UNKNOWN};

static uint32_t type_of(const struct spw_packet *packet)
{
    static const uint32_t l4_types[] = {[SPW_L4_UNKNOWN] = RTE_PTYPE_L4_NONFRAG,
                                        [SPW_L4_TCP] = RTE_PTYPE_L4_TCP,
                                        [SPW_L4_UDP] = RTE_PTYPE_L4_UDP,
                                        [SPW_L4_FRAGMENT] = RTE_PTYPE_L4_FRAG};

    if (spw_packet_l3(packet) == SPW_L3_UNKNOWN)
        return RTE_PTYPE_L2_ETHER;
    return RTE_PTYPE_L2_ETHER | l4_types[spw_packet_l4(packet)] |
           (spw_packet_l3(packet) == SPW_L3_IPV4 ? RTE_PTYPE_L3_IPV4_EXT_UNKNOWN
                                                 : RTE_PTYPE_L3_IPV6_EXT_UNKNOWN);
}

/*
 * As with DPDK's own driver, a checksum is good or unknown. A card does not tell a wrong one from
 * one behind headers that it cannot parse, and apps drop what is called bad without looking.
 */
void rx_describe_classes(struct rx_class classes[SPW_RX_CLASSES], const struct rx_class *common,
                         bool hashes, bool checksums)
{
    for (unsigned i = 0; i < SPW_RX_CLASSES; i++) {
        struct spw_packet packet;
        uint64_t flags = 0;

        spw_rx_class_example(i, &packet);
        if (hashes && spw_packet_l3(&packet) != SPW_L3_UNKNOWN)
            flags |= RTE_MBUF_F_RX_RSS_HASH;
        if (checksums && spw_packet_l3_checksum(&packet) == SPW_CHECKSUM_GOOD)
            flags |= RTE_MBUF_F_RX_IP_CKSUM_GOOD;
        if (checksums && spw_packet_l4_checksum(&packet) == SPW_CHECKSUM_GOOD)
            flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
        if (spw_packet_vlan(&packet) >= 0)
            flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
        classes[i] = *common;
        classes[i].ol_flags = flags;
        classes[i].packet_type = type_of(&packet);
    }
}

static inline void describe(struct rte_mbuf *mbuf, const struct spw_packet *packet,
                            const struct rx_class *class)
{
    memcpy((uint8_t *)mbuf + offsetof(struct rte_mbuf, rearm_data), class, sizeof(*class));
    mbuf->data_off = (uint16_t)(class->data_off + (spw_packet_data(packet) - (uint8_t *)packet));
    mbuf->pkt_len = spw_packet_len(packet);
    mbuf->data_len = (uint16_t)spw_packet_len(packet);
    mbuf->hash.rss = spw_packet_hash(packet);
}

/* Adds what most packets lack: a mark, a stripped tag, and more segments. */
static inline void add_rest(const struct rx_queue *queue, struct rte_mbuf *first,
                            const struct spw_packet *packet)
{
    const uint32_t mark = spw_packet_mark(packet);

    if (mark)
        first->ol_flags |= RTE_MBUF_F_RX_FDIR;
    if (mark && mark != QUEUE_MARK_OF_FLAG) {
        first->ol_flags |= RTE_MBUF_F_RX_FDIR_ID;
        first->hash.fdir.hi = mark - 1;
    }
    if (spw_packet_vlan(packet) >= 0)
        first->vlan_tci = (uint16_t)spw_packet_vlan(packet);
    for (struct rte_mbuf *last = first; (packet = spw_packet_next(packet));) {
        last = last->next = mbuf_of(packet, queue->packet_offset);
        describe(last, packet, &queue->classes[0]);
        first->pkt_len += last->data_len;
        first->nb_segs++;
    }
}

static __rte_noinline uint16_t add_rest_to_all(const struct rx_queue *queue,
                                               struct rte_mbuf **mbufs, size_t n)
{
    for (size_t i = 0; i < n; i++)
        add_rest(queue, mbufs[i], (void *)((uint8_t *)mbufs[i] + queue->packet_offset));
    return (uint16_t)n;
}

static __rte_noinline uint16_t fill_in(const struct rx_queue *queue, struct rte_mbuf **mbufs,
                                       size_t n)
{
    for (size_t i = 0; i < n; i++) {
        const struct spw_packet *packet = (const struct spw_packet *)mbufs[i];

        mbufs[i] = mbuf_of(packet, queue->packet_offset);
        describe(mbufs[i], packet, &queue->classes[spw_packet_rx_class(packet)]);
        add_rest(queue, mbufs[i], packet);
    }
    return (uint16_t)n;
}

VECTOR static __rte_noinline uint16_t fill_in_quickly(const struct rx_queue *queue,
                                                      struct rte_mbuf **mbufs, size_t n)
{
    return vector_fill_in(queue, mbufs, n) ? add_rest_to_all(queue, mbufs, n) : (uint16_t)n;
}

/* The app's array first holds the packets. */
uint16_t queue_receive(void *arg, struct rte_mbuf **mbufs, uint16_t n)
{
    const struct rx_queue *queue = arg;

    spw_turn_begin();
    const unsigned count = spw_rx_burst(queue->ring, (struct spw_packet **)mbufs, n);

    spw_turn_end(count);
    if (unlikely(mbufs_lacked)) {
        __atomic_fetch_add(queue->lacked, mbufs_lacked, __ATOMIC_RELAXED);
        mbufs_lacked = 0;
    }
    if (!count)
        return 0;
    return queue->has_vectors ? fill_in_quickly(queue, mbufs, count) : fill_in(queue, mbufs, count);
}
