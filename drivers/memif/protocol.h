/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * memif 2.0, in the host's byte order. A client owns the memory, and tells a server of it in
 * messages on a SOCK_SEQPACKET socket:
 *     server: HELLO       ACK             ACK           ACK          CONNECTED
 *     client:       INIT      ADD_REGION...   ADD_RING...    CONNECT
 */
#ifndef MEMIF_PROTOCOL_H
#define MEMIF_PROTOCOL_H

#include <assert.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MEMIF_VERSION = 0x0200,
    MEMIF_COOKIE = 0x3e31f20,
    MEMIF_ETHERNET = 0,
    MEMIF_NAME_LEN = 32,
    MEMIF_SECRET_LEN = 24,
    MEMIF_MAX_REGIONS = 256,
    MEMIF_MAX_RINGS = 256, /* each way */
    MEMIF_MAX_LOG2_SLOTS = 14,
};

enum message_type {
    MESSAGE_ACK = 1,
    MESSAGE_HELLO,
    MESSAGE_INIT,
    MESSAGE_ADD_REGION,
    MESSAGE_ADD_RING,
    MESSAGE_CONNECT,
    MESSAGE_CONNECTED,
    MESSAGE_DISCONNECT,
};

/* As bit 0 of ADD_RING's flags has it. */
enum direction { TO_CLIENT, TO_SERVER };

#pragma pack(push, 1)
struct message {
    uint16_t type;
    union {
        uint8_t bytes[126];
        struct {
            char program[MEMIF_NAME_LEN];
            uint16_t min_version, max_version;
            uint16_t last_region;
            uint16_t last_ring[2]; /* by direction */
            uint8_t max_log2_slots;
        } hello;
        struct {
            uint16_t version;
            uint32_t id;
            uint8_t mode;
            char secret[MEMIF_SECRET_LEN];
            char program[MEMIF_NAME_LEN];
        } init;
        struct { /* with a file to map */
            uint16_t index;
            uint64_t size;
        } region;
        struct { /* with an eventfd */
            uint16_t flags;
            uint16_t index;
            uint16_t region;
            uint32_t offset;
            uint8_t log2_slots;
            uint16_t private_header_size;
        } ring;
        char interface[MEMIF_NAME_LEN]; /* CONNECT and CONNECTED */
        struct {
            uint32_t code;
            char reason[96];
        } disconnect;
    };
};
#pragma pack(pop)

enum { DESCRIPTOR_CONTINUES = 1, RING_NO_INTERRUPTS = 1 };

/* The peer may change one at any moment, so each word is read once and then checked. */
struct descriptor {
    volatile uint32_t flags_and_region; /* the region is the upper half */
    volatile uint32_t len;              /* of the data, or of an empty buffer */
    volatile uint32_t offset;
    volatile uint32_t metadata;
};

/*
 * The client moves the head: past frames for the server, or past empty buffers for itself. The
 * server moves the tail past those that it has read or filled. The flags are the receiver's.
 */
struct shared_ring {
    volatile uint32_t cookie;
    _Atomic uint16_t flags;
    _Atomic uint16_t head;
    uint8_t rest_of_first_line[56];
    _Atomic uint16_t tail;
    uint8_t rest_of_second_line[62];
    struct descriptor slots[];
};

static_assert(sizeof(struct message) == 128, "every message has one size");
static_assert(sizeof(struct descriptor) == 16 && offsetof(struct shared_ring, tail) == 64 &&
                  offsetof(struct shared_ring, slots) == 128,
              "the layout of a ring");

#endif
