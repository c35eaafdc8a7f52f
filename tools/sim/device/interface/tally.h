/* SPDX-License-Identifier: BSD-3-Clause */
/* What a card records for the report. It outlives the device, and adds up over every open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum drop {
    DROP_NONE,
    DROP_LINK_DOWN,
    DROP_TOO_LONG,
    DROP_MAC_CONTROL,
    DROP_ADDRESS_FILTER,
    DROP_ROCE,
    DROP_NO_RULE,
    DROP_BY_RULE,
    DROP_RQ_NOT_READY,
    DROP_OUT_OF_BUFFER,
    DROP_WQE_TOO_SMALL,
    DROP_RX_ERROR,
    DROP_CQ_OVERRUN,
    DROP_CARD_DEAD,
    DROP_TX_LINK_DOWN,
    DROP_TX_TOO_LONG,
    DROP_TX_NOT_INLINE,
    DROP_TX_WIRE_FULL,
    DROP_TX_BY_RULE,
    DROP_TX_ERROR,
    DROP_TX_FLUSHED,
    DROP_TX_CARD_DEAD,
    DROP_TX_TURNED_ROUND,
    DROPS
};

enum wqe_kind {
    WQE_NOP,
    WQE_SEND,
    WQE_TSO,
    WQE_ENHANCED_MPW,
    WQE_UMR,
    WQE_SET_PSV,
    WQE_RC_SEND,
    WQE_RDMA_WRITE,
    WQE_RDMA_READ,
    WQE_KINDS
};

enum fault {
    FAULT_LINK_FLAP,
    FAULT_RX_ERROR,
    FAULT_TX_ERROR,
    FAULT_CQ_OVERRUN,
    FAULT_FW_STALL,
    FAULT_FW_FATAL,
    FAULT_CMD_HANG,
    FAULT_UNPLUG,
    FAULT_FW_PAUSE,
    FAULT_PAGE_REFUSAL,
    FAULT_CMD_PAGE_REFUSAL,
    FAULT_RESET,
    FAULT_AER,
    FAULT_UNBIND,
    FAULTS
};

/* Commands or DMA mappings after the provider's own open, of which one may be made to fail. */
struct attempts {
    uint64_t total, until_start;
    bool fired;
};

/* Counts one more. `failing` counts from 1. */
static inline bool attempt_fails(struct attempts *attempts, uint64_t failing)
{
    bool fails = ++attempts->total == failing;

    attempts->fired |= fails;
    return fails;
}

enum { TALLY_COMMANDS = 128, MAX_RQS = 1024, MINI_FORMATS = 5 };

struct port_settings {
    uint32_t mtu, vport_mtu;
    uint32_t unicast_list, multicast_list, l2_entries;
    bool promisc_uc, promisc_mc, promisc_all;
    bool pause_tx, pause_rx, roce;
    bool loops_unicast, loops_multicast; /* the vport's local loopback */
};

struct named_count {
    char name[32];
    uint64_t count;
};

struct tally {
    uint64_t wire_in, wire_out, delivered, looped_back, copies;
    uint64_t dropped[DROPS];
    uint64_t objects_live, objects_leaked, objects_abandoned;
    uint64_t rx_unread, faults[FAULTS];
    struct attempts driver_commands, mappings;
    char failed_command[32];
    uint64_t opens, starts, page_requests;
    uint64_t function_resets, firmware_resets; /* that the driver asked for */
    uint64_t wqes[WQE_KINDS], inlined_packets;
    uint64_t compressed_runs, compressed_cqes, fillers, completion_events;
    uint64_t mini_cqes[2][MINI_FORMATS]; /* by whether the layout is the enhanced one */
    uint64_t mpw_packets[2];             /* by whether they were inline */
    uint64_t inner_offloads[2];          /* packets, by whether SWP found their headers */
    uint64_t received_by_umem, sent_by_umem, cyclic_strided;
    uint64_t doorbells, dma_reads, dma_writes, dma_read_bytes, dma_write_bytes;
    uint64_t relaxed_keys;
    /* The port as the rule that lets traffic in found it, and as the driver left it. */
    struct port_settings at_start, at_close;
    struct named_count commands[TALLY_COMMANDS], registers[TALLY_COMMANDS];
    struct {
        uint32_t rqn;
        uint64_t packets;
    } rqs[MAX_RQS];
};
