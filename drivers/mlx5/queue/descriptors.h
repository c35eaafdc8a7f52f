/* SPDX-License-Identifier: BSD-3-Clause */
/* What lies in the queues' rings. Fields of more than a byte are big-endian. */
#ifndef MLX5_QUEUE_DESCRIPTORS_H
#define MLX5_QUEUE_DESCRIPTORS_H

#include <assert.h>
#include <infiniband/mlx5dv.h>
#include <stddef.h>

enum { BLOCK_SIZE = 64, SEGMENT_SIZE = 16, SEGMENTS_PER_BLOCK = BLOCK_SIZE / SEGMENT_SIZE };

/* Offsets in a UAR page. */
enum { UAR_CQ_ARM = 0x20, UAR_SEND = 0x800 };

struct cqe {
    uint8_t unused0[2];
    __be16 wqe_id;
    uint8_t unused4[8];
    __be32 hash;
    uint8_t unused16[12];
    uint8_t checksums;
    uint8_t type;
    __be16 vlan;
    uint8_t unused32[12];
    __be32 byte_count;
    union {
        __be64 timestamp;
        struct {
            uint8_t unused48[6];
            uint8_t vendor_syndrome;
            uint8_t syndrome;
        };
    };
    __be32 mark; /* the low 24 bits */
    __be16 wqe_counter;
    uint8_t lap;
    uint8_t op_own; /* opcode:4, format:2, solicited:1, owner:1 */
};

#define SAME_PLACE(ours, theirs, their_field) \
    static_assert(offsetof(struct cqe, ours) == offsetof(struct theirs, their_field), #ours)
static_assert(sizeof(struct cqe) == sizeof(struct mlx5_cqe64), "a CQE's size");
SAME_PLACE(wqe_id, mlx5_cqe64, wqe_id);
SAME_PLACE(checksums, mlx5_cqe64, hds_ip_ext);
SAME_PLACE(type, mlx5_cqe64, l4_hdr_type_etc);
SAME_PLACE(vlan, mlx5_cqe64, vlan_info);
SAME_PLACE(byte_count, mlx5_cqe64, byte_cnt);
SAME_PLACE(timestamp, mlx5_cqe64, timestamp);
SAME_PLACE(mark, mlx5_cqe64, sop_drop_qpn);
SAME_PLACE(wqe_counter, mlx5_cqe64, wqe_counter);
SAME_PLACE(op_own, mlx5_cqe64, op_own);
SAME_PLACE(syndrome, mlx5_err_cqe, syndrome);

enum { MINI_SIZE = 8 };

/* An entry that the card has yet to write, on either lap. */
enum { CQE_UNWRITTEN = MLX5_CQE_INVALID << 4 | MLX5_CQE_OWNER_MASK };

/* Where the headers of a tunnel's frame start, for a card that cannot find them itself. */
struct swp_offsets {
    uint8_t outer_l4, outer_l3, inner_l4, inner_l3;
};

/* A send WQE's control and Ethernet segments. Pointers, or more inline bytes, come next. */
struct send_header {
    __be32 index_opcode; /* the block's index in 16 bits, then the opcode in 8 */
    __be32 sqn_segments; /* the SQ's number in 24 bits, then the WQE's length in segments */
    uint8_t unused8[3];
    uint8_t completion;
    uint8_t unused12[4];
    struct swp_offsets swp;
    uint8_t checksums;
    uint8_t swp_flags;
    __be16 mss;
    uint8_t unused24[4];
    __be16 inline_len;
    uint8_t inline_start[2];
} __attribute__((may_alias));

static_assert(offsetof(struct send_header, completion) ==
                  offsetof(struct mlx5_wqe_ctrl_seg, fm_ce_se),
              "the control segment");
static_assert(offsetof(struct send_header, checksums) ==
                      SEGMENT_SIZE + offsetof(struct mlx5_wqe_eth_seg, cs_flags) &&
                  offsetof(struct send_header, inline_start) ==
                      SEGMENT_SIZE + offsetof(struct mlx5_wqe_eth_seg, inline_hdr_start),
              "the Ethernet segment");

enum {
    HEADER_SEGMENTS = sizeof(struct send_header) / SEGMENT_SIZE,
    MAX_WQE_SEGMENTS = 60, /* the field holds 63, but Linux and DPDK stop here */
    OPCODE_ENHANCED_MPW = 0x29,
    COMPLETE_ON_FIRST_ERROR = 1 << 2,
    COMPLETE_ALWAYS = 2 << 2,
};

#endif
