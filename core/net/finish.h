/* SPDX-License-Identifier: BSD-3-Clause */
/* What a card does to a frame as it sends it: checksums, a VLAN tag, and cutting TCP. */
#ifndef CORE_NET_FINISH_H
#define CORE_NET_FINISH_H

#include <netinet/in.h>

#include "tunnel.h"

enum { ETH_ADDRESSES_LEN = 12, VLAN_TAG_LEN = 4, TSO_MAX_HEADERS = 192 };

static inline void write_u16(uint8_t *bytes, uint32_t value)
{
    __builtin_memcpy(bytes, &(uint16_t){htons((uint16_t)value)}, sizeof(uint16_t));
}

/*
 * Sets the checksums that these SPW_TX_ bits ask for, where the frame has them. Returns false, and
 * changes nothing, if they ask for inner ones and there is no tunnel.
 */
bool set_checksums(uint8_t *frame, uint32_t len, unsigned asked);

/* Both move the addresses, and so the frame's start, by VLAN_TAG_LEN. The second gives the TCI. */
void push_vlan_tag(uint8_t *frame, uint16_t tci);
uint16_t pop_vlan_tag(uint8_t *frame);

/* Copies up to `room` bytes of a packet, with the tag that it asks for, and returns how many. */
uint32_t read_with_tag(const struct spw_packet *packet, uint8_t *to, uint32_t room);

/* A packet that asks for TSO, and how far it has been cut. */
struct cutter {
    uint8_t start[TSO_MAX_HEADERS + 64]; /* of the packet, with its tag */
    struct spw_headers outer;
    struct tunnel tunnel; /* with no tunnel, `inner` is the same as `outer` */
    uint32_t header_len, payload_len, mss;
    struct cutter_place {
        uint32_t number; /* of the next frame */
        uint32_t offset; /* of its payload, from the start of `segment` */
        const struct spw_packet *segment;
    } place;
};

/* For a packet of at least an Ethernet header. It may turn out to be no TCP. */
void cutter_begin(struct cutter *cutter, const struct spw_packet *packet, uint32_t number);

/* The payload from the next frame on. */
static inline uint32_t cutter_left(const struct cutter *cutter)
{
    const uint32_t done = cutter->place.number * cutter->mss;

    return done < cutter->payload_len ? cutter->payload_len - done : 0;
}

static inline uint32_t cutter_next_len(const struct cutter *cutter)
{
    const uint32_t left = cutter_left(cutter);

    return cutter->header_len + (left < cutter->mss ? left : cutter->mss);
}

/* For a packet that is TCP: once, before any frame is written. */
void cutter_prepare(struct cutter *cutter);

/* Writes the next frame, of cutter_next_len() bytes. */
void cutter_write(struct cutter *cutter, uint8_t *frame);

#endif
