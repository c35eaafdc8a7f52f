/* SPDX-License-Identifier: BSD-3-Clause */
/* What sets one kind of card apart from another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum inline_cap { INLINE_CAP_L2, INLINE_CAP_VPORT, INLINE_CAP_NONE };
enum timestamp_cap { TIMESTAMP_FREE_RUNNING, TIMESTAMP_REAL_TIME, TIMESTAMP_BOTH };
/* Relaxed reads may be offered only because PCIe has them on. */
enum relaxed_cap { RELAXED_NONE, RELAXED_WITH_PCI, RELAXED_ALWAYS };

/* What a flex parser adds to VXLAN and GRE, which every card parses. */
enum { FLEX_GENEVE = 1, FLEX_IP_IN_IP = 2, FLEX_ICMP = 4, FLEX_GTP = 8 };

struct card {
    const char *name;
    uint16_t pci_device;
    uint16_t firmware[3];
    uint32_t init_pages;
    uint32_t clock_khz;
    enum timestamp_cap timestamps;
    enum inline_cap inline_cap;
    enum relaxed_cap relaxed_ordering;
    uint32_t command_seconds; /* that it asks a driver to wait, or 0 if it has no such word */
    bool embedded_cpu;        /* the function of a BlueField's own processors */
    bool needs_inline_l2;
    bool has_port_to_itself; /* so its L2 table filters nothing, unless the port is shared */
    bool virtual_function;
    bool infiniband;
    bool signatures;
    bool enhanced_mpw;
    bool vlan_insert;
    bool oversize_error_cqe; /* else a frame too large for its buffer is a counted drop */
    bool mini_cqe_stride_index;
    bool rich_steering; /* it matches MPLS and ESP, changes frames, and has a flex parser and SWP */
    bool sixth_generation;  /* enhanced CQE compression, short striding WQEs, extended PTYS... */
    uint32_t counter_bulks; /* a bit for each size that it allocates, from 128 up */
    uint32_t log_longest_counter_range;
    uint32_t longest_run;  /* of compressed CQEs */
    unsigned speed_bit;    /* in PTYS */
    uint32_t fast_modes;   /* its bits there for speeds above 100 Gb/s */
    uint32_t flex_profile; /* its firmware's setting, on a card with rich steering */
};

/* FLEX_ bits. Profiles 4 and 8 are for headers that are not modelled. */
static inline unsigned card_flex(const struct card *card)
{
    static const uint8_t by_profile[] = {FLEX_GENEVE | FLEX_IP_IN_IP, FLEX_GENEVE, FLEX_ICMP,
                                         FLEX_GTP};

    return card->rich_steering && card->flex_profile < sizeof(by_profile)
               ? by_profile[card->flex_profile]
               : 0;
}

/* The first is the default. */
enum { CARD_KINDS = 9 };
extern const struct card cards[CARD_KINDS];
