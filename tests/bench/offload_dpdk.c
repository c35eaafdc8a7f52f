/* SPDX-License-Identifier: BSD-3-Clause */
/* offload_dpdk EAL-OPTIONS -- LENGTH. It knows where the headers are, and calls no port. */
#define ALLOW_EXPERIMENTAL_API 1
#include <rte_ethdev.h>
#include <rte_gso.h>
#include <rte_ip.h>
#include <rte_tcp.h>

#include "dpdk/eal.h"
#include "offload_work.h"

enum { MAX_FRAMES = 64 };

static struct rte_mempool *pool;
static struct rte_gso_ctx gso = {.gso_types = RTE_ETH_TX_OFFLOAD_TCP_TSO, .gso_size = MAX_FRAME};

/* A frame of rte_gso's is its headers, and then a piece of the packet that it was cut from. */
static inline void set_checksums(struct rte_mbuf *frame, bool is_cut)
{
    struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod_offset(frame, struct rte_ipv4_hdr *, 14);
    struct rte_tcp_hdr *tcp = (struct rte_tcp_hdr *)(ip + 1);

    ip->hdr_checksum = 0;
    ip->hdr_checksum = rte_ipv4_cksum(ip);
    tcp->cksum = 0;
    tcp->cksum =
        is_cut ? rte_ipv4_udptcp_cksum_mbuf(frame, ip, 34) : rte_ipv4_udptcp_cksum(ip, tcp);
}

static int cut(struct rte_mbuf **frames)
{
    struct rte_mbuf *packet = frames[0];

    packet->ol_flags = RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_IPV4;
    packet->l2_len = 14;
    packet->l3_len = packet->l4_len = 20;
    const int n = rte_gso_segment(packet, &gso, frames, MAX_FRAMES);

    rte_pktmbuf_free(packet);
    for (int i = 0; i < n; i++)
        set_checksums(frames[i], true);
    return n;
}

static bool send_burst(bool checked)
{
    const uint16_t len = (uint16_t)packet_len;
    struct rte_mbuf *frames[MAX_FRAMES];
    uint8_t room[MAX_FRAME];
    int n = (int)burst_size;

    if (rte_pktmbuf_alloc_bulk(pool, frames, burst_size))
        return false;
    for (int i = 0; i < n; i++)
        rte_pktmbuf_append(frames[i], len);
    for (int i = 0; len <= MAX_FRAME && i < n; i++)
        set_checksums(frames[i], false);
    if (len > MAX_FRAME && (n = cut(frames)) <= 0)
        return false;
    for (int i = 0; checked && i < n; i++)
        check_frame(rte_pktmbuf_read(frames[i], 0, frames[i]->pkt_len, room), frames[i]->pkt_len);
    rte_pktmbuf_free_bulk(frames, (unsigned)n);
    return true;
}

static void fill(struct rte_mempool *from, void *unused, void *buffer, unsigned index)
{
    (void)from, (void)unused, (void)index;
    write_packet(rte_pktmbuf_mtod((struct rte_mbuf *)buffer, uint8_t *));
}

int main(int argc, char **argv)
{
    choose_work(argv[argc - 1]);
    start_dpdk(argc, argv);
    pool =
        rte_pktmbuf_pool_create("packets", POOL_SIZE, 256, 0,
                                (uint16_t)(RTE_MAX(packet_len, 2048U) + RTE_PKTMBUF_HEADROOM), 0);
    gso.direct_pool = rte_pktmbuf_pool_create("headers", POOL_SIZE, 256, 0, 256, 0);
    gso.indirect_pool = rte_pktmbuf_pool_create("pieces", POOL_SIZE, 256, 0, 0, 0);
    if (!pool || !gso.direct_pool || !gso.indirect_pool)
        return 1;
    rte_mempool_obj_iter(pool, fill, NULL);
    return measure() || rte_mempool_in_use_count(pool) || rte_mempool_in_use_count(gso.direct_pool);
}
