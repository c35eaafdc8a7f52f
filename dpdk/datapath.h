/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How mbufs pass through the library. Each mempool is a foreign pool, whose packets lie at the
 * start of the mbufs' headroom:
 *
 *     | rte_mbuf | private area | spw_packet | rest of the headroom | data ...
 *
 * The packet means something only while the driver has the mbuf. rx.c fills the mbuf in from it,
 * and tx.c makes it anew. An mbuf whose headroom is not the driver's to write is sent by a packet
 * of the library's own, which points to its data.
 */
#ifndef DPDK_DATAPATH_H
#define DPDK_DATAPATH_H

#include <stdatomic.h>

#include "queue.h"

extern int queue_log_type;
#define QUEUE_LOG(level, format, ...) \
    rte_log(RTE_LOG_##level, (uint32_t)queue_log_type, "net_spinwire: " format "\n", ##__VA_ARGS__)

/* A mempool that the driver has met. The struct outlasts it, and may later be another's. */
struct known_pool {
    struct spw_packet model;        /* for data that starts at the mbuf's buffer */
    _Alignas(16) uint16_t usual[8]; /* the least data_off, then the refcnt and nb_segs, of one */
    _Atomic(struct rte_mempool *) mempool; /* NULL while the struct is free */
    struct spw_pool *pool;                 /* NULL if its mbufs cannot hold packets */
    const struct spw_packet *blank;
    uint32_t packet_offset; /* from the mbuf */
    uint16_t packet_end;    /* from its buffer, as data_off counts */
    atomic_bool has_chains; /* some that come back may still be linked */
    bool is_for_any_thread; /* a port's own refills a rebuilt queue, and empties an idle one */
    char obstacle[256];     /* why `pool` is NULL */
};

/* An mbuf from rearm_data on, for a class of received packets whose data starts at the packet. */
struct rx_class {
    _Alignas(32) uint16_t data_off;
    uint16_t refcnt, nb_segs, port;
    uint64_t ol_flags;
    uint32_t packet_type, zeros[3];
};

struct rx_queue {
    struct queue_settings settings;
    struct spw_rxq *ring;
    const struct rx_class *classes;
    uint64_t *lacked; /* the port's rx_nombuf */
    uint32_t packet_offset;
    bool has_vectors;
};

struct tx_queue {
    struct queue_settings settings;
    struct spw_txq *ring;
    struct known_pool *last; /* of the last mbuf; never NULL */
    _Atomic uint64_t taken;
    struct port_pools *pools;
    bool has_vectors;
};

/* What a port's transmit queues allocate from. */
struct port_pools {
    struct spw_pool *for_copies;
    _Atomic(struct spw_pool *) pointers; /* made when first needed */
    uint32_t pointer_count;
    bool has_tried;
};

static inline struct rte_mbuf *mbuf_of(const struct spw_packet *packet, size_t packet_offset)
{
    return (struct rte_mbuf *)((uintptr_t)packet - packet_offset);
}

/* From rx.c. */
void rx_describe_classes(struct rx_class classes[SPW_RX_CLASSES], const struct rx_class *common,
                         bool hashes, bool checksums);

/* From mempools.c. Those that make a pool block while they do. */

/* Matches no mempool. */
extern struct known_pool no_pool;

/* Gives no_pool if there are too many. */
struct known_pool *pool_know(struct rte_mempool *mempool);

/* NULL if it could not be made. */
struct spw_pool *pool_of_pointers(struct port_pools *pools);

/* Frees packets, and leaves their mbufs as they are. The flag is set meanwhile. */
void packets_forget(struct spw_packet *const *packets, unsigned n);
extern _Thread_local bool is_forgetting __attribute__((tls_model("initial-exec")));

/* How many mbufs this thread has asked for in vain, until it next receives. */
extern _Thread_local uint32_t mbufs_lacked __attribute__((tls_model("initial-exec")));

int mempools_follow(void);
void mempools_finish(void);

/*
 * From memory.c: points a new packet at a segment, and has it free that. False if no card can reach
 * its data. It blocks the first time that it meets some memory.
 */
bool packet_attach_segment(struct spw_packet *packet, struct rte_mbuf *segment);

/* For addresses that start in memory which DPDK knows: whether they leave it before the end. */
bool memory_has_gap(uintptr_t start, uintptr_t end);

/* Unregisters the memory that has gone, where no packet points into it any more. It blocks. */
void memory_sweep(void);

#endif
