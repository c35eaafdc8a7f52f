/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame's way between the wire and the queues. */
#pragma once

#include "device/datapath/queues.h"

extern const struct command_type cq_commands[], wq_commands[], rmp_commands[], transport_commands[];

static inline unsigned log_min_striding_buffer(const struct card *card)
{
    return card->sixth_generation ? 12 : 14;
}

/* ingress.c */
void sniff_sent_frame(struct device *device, const uint8_t *frame, uint32_t length);
void receive_from_phy(struct device *device, const uint8_t *frame, uint32_t length);
bool loop_back(struct device *device, const struct sq *sq, const uint8_t *frame, uint32_t length);

/* egress.c: `frame` has room to be padded. */
enum { OFFLOAD_INNER_L3 = 0x10, OFFLOAD_INNER_L4 = 0x20, OFFLOAD_L3 = 0x40, OFFLOAD_L4 = 0x80 };
enum { OFFLOADS_INNER = OFFLOAD_INNER_L3 | OFFLOAD_INNER_L4 };

struct offloads {
    unsigned flags;
    uint32_t inner_l3, inner_type; /* the inner IP header, if the flags are for one; else 0 */
};

void egress_send(struct device *device, struct sq *sq, uint8_t *frame, uint32_t length,
                 const struct offloads *offloads);
/* `headers` are those of the packet that has TCP, and count from the frame's start. */
void egress_segment(struct device *device, struct sq *sq, const struct headers *headers,
                    uint32_t mss, const struct offloads *offloads);

/* swp.c: reads a WQE's Ethernet segment, for this frame. Returns what is wrong with it, or NULL. */
const char *offloads_read(struct offloads *offloads, const struct device *device,
                          const struct sq *sq, const uint8_t *segment, const uint8_t *frame,
                          uint32_t length);

/* transport.c */
struct tis {
    struct object object;
    struct object *domain;
};

/* Sets the packet's hash and its inner headers. */
struct rq *tir_choose_rq(struct packet *packet);
bool tir_takes_own_frame(const struct tir *tir, const struct object *domain, enum cast cast);

/* receive.c */
bool rq_must_wait(struct device *device, struct rq *rq, const struct packet *packet,
                  enum arrival how);
enum drop rq_deliver(struct device *device, struct rq *rq, const struct packet *packet);
