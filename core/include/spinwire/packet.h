/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A packet: one cache line of metadata, then its buffer. The thread that holds a packet may call
 * anything here. A packet is one segment unless the app chains it or asks a port for chains.
 */
#ifndef SPINWIRE_PACKET_H
#define SPINWIRE_PACKET_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_HEADROOM 128
#define SPW_NO_PORT 0xffff

/*
 * Use the accessors: the fields are visible only so that those can be inline.
 * Receiving or allocating writes the first half in one go. The second half counts only where a
 * flag says so, which is why chains and references cost nothing to other packets.
 */
struct spw_packet {
    uint8_t rx_checksums_;
    uint8_t rx_type_;
    uint16_t vlan_;
    uint32_t hash_;
    int64_t offset_; /* from this struct to the data */
    uint32_t len_;
    uint16_t pool_;
    uint16_t flags_;
    uint32_t mark_;
    uint16_t port_;
    uint16_t rx_flags_;

    uint64_t timestamp_;
    struct spw_packet *next_;
    uint16_t references_;
    uint16_t buffer_size_;
    uint16_t mss_;
    uint16_t tx_vlan_;
    uint64_t user_;
} __attribute__((aligned(64)));

enum {
    /* flags_, whose upper byte is the library's */
    SPW_CHAINED_ = 1 << 0,
    SPW_SHARED_ = 1 << 1,
    SPW_EXTERNAL_ = 1 << 2,
    SPW_INSERT_VLAN_ = 1 << 3,
    SPW_SEGMENT_TCP_ = 1 << 4,
    /* rx_flags_ */
    SPW_RX_CHECKED_ = 1 << 0,
    SPW_RX_TIMED_ = 1 << 1,
    /* rx_checksums_ and rx_type_ follow a ConnectX's completions, and are decoded when asked. */
    SPW_L3_OK_ = 1 << 1,
    SPW_L4_OK_ = 1 << 2,
    SPW_VLAN_STRIPPED_ = 1 << 0,
    SPW_FRAGMENT_ = 1 << 7,
};

/* The first segment's bytes, starting at the Ethernet header. There is no FCS. */
static inline uint8_t *spw_packet_data(const struct spw_packet *packet)
{
    return (uint8_t *)((uintptr_t)packet + (uintptr_t)packet->offset_);
}

static inline uint32_t spw_packet_len(const struct spw_packet *packet)
{
    return packet->len_;
}

/* The next segment, or NULL. */
static inline struct spw_packet *spw_packet_next(const struct spw_packet *packet)
{
    return packet->flags_ & SPW_CHAINED_ ? packet->next_ : NULL;
}

/* The length of all segments together. */
static inline uint32_t spw_packet_total_len(const struct spw_packet *packet)
{
    uint32_t len = packet->len_;

    while ((packet = spw_packet_next(packet)) != NULL)
        len += packet->len_;
    return len;
}

/* Free bytes before and after a segment's data. Data outside its own buffer has none. */
static inline uint32_t spw_packet_headroom(const struct spw_packet *packet)
{
    return packet->flags_ & SPW_EXTERNAL_ ? 0
                                          : (uint32_t)packet->offset_ - (uint32_t)sizeof(*packet);
}

static inline uint32_t spw_packet_tailroom(const struct spw_packet *packet)
{
    if (packet->flags_ & SPW_EXTERNAL_)
        return 0;
    return packet->buffer_size_ - spw_packet_headroom(packet) - packet->len_;
}

/* Whether the checked library may have poisoned a packet's tailroom for AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define SPW_MAY_POISON_ 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SPW_MAY_POISON_ 1
#endif
#endif
#if !defined(SPW_MAY_POISON_) && defined(SPW_CHECKED)
#define SPW_MAY_POISON_ SPW_CHECKED
#elif !defined(SPW_MAY_POISON_)
#define SPW_MAY_POISON_ 0
#endif

void spw_packet_unpoison_(const uint8_t *bytes, uint32_t len);

/*
 * Grow the packet at its front or end. They return the new bytes, or NULL if there is no room.
 * Append before you write: to fill in an unknown length, take all the tailroom and then trim.
 */
static inline uint8_t *spw_packet_prepend(struct spw_packet *packet, uint32_t len)
{
    if (len > spw_packet_headroom(packet))
        return NULL;
    packet->offset_ -= len;
    packet->len_ += len;
    return spw_packet_data(packet);
}

static inline uint8_t *spw_packet_append(struct spw_packet *packet, uint32_t len)
{
    while (packet->flags_ & SPW_CHAINED_)
        packet = packet->next_;
    if (len > spw_packet_tailroom(packet))
        return NULL;
    if (SPW_MAY_POISON_)
        spw_packet_unpoison_(spw_packet_data(packet) + packet->len_, len);
    packet->len_ += len;
    return spw_packet_data(packet) + packet->len_ - len;
}

/* Removes bytes from the front. Returns false, and does nothing, if the first segment is shorter.
 */
static inline bool spw_packet_trim_front(struct spw_packet *packet, uint32_t len)
{
    if (len > packet->len_)
        return false;
    packet->offset_ += len;
    packet->len_ -= len;
    return true;
}

/* Removes bytes from the end, freeing emptied segments. Returns false if the packet is shorter. */
bool spw_packet_trim_back(struct spw_packet *packet, uint32_t len);

/* Makes `tail` the end of `packet`, which then owns it. Neither may be shared: -EINVAL. */
int spw_packet_chain(struct spw_packet *packet, struct spw_packet *tail);

/* Copies up to len bytes from `offset` on, across segments, and returns how many. */
uint32_t spw_packet_read(const struct spw_packet *packet, uint32_t offset, void *to, uint32_t len);

/*
 * Adds n references, so that the packet can be sent or freed n more times, from any threads.
 * From then on nobody may change it. Returns -EOVERFLOW past 65535 references.
 */
int spw_packet_share(struct spw_packet *packet, unsigned n);

/* Eight bytes for the app. The library neither reads nor clears them. */
static inline uint64_t *spw_packet_user(struct spw_packet *packet)
{
    return &packet->user_;
}

/*
 * More of the same: the user_room bytes of the packet's pool, aligned to 64, or NULL if it has
 * none. A new packet's may hold anything.
 */
SPW_HOT_ void *spw_packet_user_room(struct spw_packet *packet);

/*
 * Work for the port to do as it sends. Every port does all of it, in software where its device
 * cannot. Data that is shared or attached is never changed. A packet that a burst leaves to its
 * caller is as it was, except that its checksums may have been set.
 */
enum {
    SPW_TX_VLAN = SPW_INSERT_VLAN_,
    SPW_TX_TSO = SPW_SEGMENT_TCP_,
    SPW_TX_INNER = 1 << 5,
    SPW_TX_L3_CHECKSUM = 1 << 6, /* of an IPv4 header */
    SPW_TX_L4_CHECKSUM = 1 << 7, /* TCP or UDP; the field may hold anything */
};

/* Asks for SPW_TX_L3_CHECKSUM, SPW_TX_L4_CHECKSUM or both. */
static inline void spw_packet_offload_checksums(struct spw_packet *packet, unsigned which)
{
    packet->flags_ |= (uint16_t)(which & (SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM));
}

/* Asks for an 802.1Q tag in front of any that the frame has. */
static inline void spw_packet_offload_vlan(struct spw_packet *packet, uint16_t tci)
{
    packet->tx_vlan_ = tci;
    packet->flags_ |= SPW_TX_VLAN;
}

/*
 * Asks for a TCP packet to be cut into frames of `mss` bytes of payload, each with its lengths and
 * checksums. Its headers may take up to 192 bytes. It counts as one packet. One that fits in a
 * frame gets only its checksums, so fill in its IP length, and a tunnel's lengths, as for any
 * other.
 */
static inline void spw_packet_offload_tso(struct spw_packet *packet, uint16_t mss)
{
    packet->mss_ = mss;
    packet->flags_ |= SPW_TX_TSO | SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM;
}

/*
 * Says that the checksums and TSO that it asks for are for the packet inside its tunnel: VXLAN,
 * GENEVE, GTP-U, GRE or IP in IP. SPW_TX_L3_CHECKSUM then covers both IPv4 headers. The tunnel's
 * own UDP checksum is set unless it is 0, and GRE's if there is one.
 */
static inline void spw_packet_offload_inner(struct spw_packet *packet)
{
    packet->flags_ |= SPW_TX_INNER;
}

/*
 * What follows describes the frame as it was received. What the port's rx_metadata leaves out is
 * either right or absent.
 */

/* The port that it came in on, or SPW_NO_PORT. */
static inline unsigned spw_packet_port(const struct spw_packet *packet)
{
    return packet->port_;
}

/* The RSS hash; 0 if there is none. */
static inline uint32_t spw_packet_hash(const struct spw_packet *packet)
{
    return packet->hash_;
}

/* The 24-bit mark that steering gave it; 0 if there is none. */
static inline uint32_t spw_packet_mark(const struct spw_packet *packet)
{
    return packet->mark_;
}

/* The TCI of the tag that the port stripped, or -1. */
static inline int spw_packet_vlan(const struct spw_packet *packet)
{
    return packet->rx_type_ & SPW_VLAN_STRIPPED_ ? packet->vlan_ : -1;
}

/* When it arrived, by the port's own clock, or 0. spw_port_time() makes wall time of it. */
static inline uint64_t spw_packet_timestamp(const struct spw_packet *packet)
{
    return packet->rx_flags_ & SPW_RX_TIMED_ ? packet->timestamp_ : 0;
}

enum spw_l3 { SPW_L3_UNKNOWN, SPW_L3_IPV6, SPW_L3_IPV4 };
enum spw_l4 { SPW_L4_UNKNOWN, SPW_L4_TCP, SPW_L4_UDP, SPW_L4_FRAGMENT };

/* For a tunnel that it knows, such as VXLAN, a card may give the inner types and checksum status.
 */
static inline enum spw_l3 spw_packet_l3(const struct spw_packet *packet)
{
    static const uint8_t types[4] = {SPW_L3_UNKNOWN, SPW_L3_IPV6, SPW_L3_IPV4, SPW_L3_UNKNOWN};

    return (enum spw_l3)types[(size_t)packet->rx_type_ >> 2 & 3];
}

static inline enum spw_l4 spw_packet_l4(const struct spw_packet *packet)
{
    /* A card tells TCP's acknowledgements apart. The second half is for SPW_FRAGMENT_. */
    static const uint8_t types[16] = {
        SPW_L4_UNKNOWN,  SPW_L4_TCP,      SPW_L4_UDP,      SPW_L4_TCP,
        SPW_L4_TCP,      SPW_L4_UNKNOWN,  SPW_L4_UNKNOWN,  SPW_L4_UNKNOWN,
        SPW_L4_FRAGMENT, SPW_L4_FRAGMENT, SPW_L4_FRAGMENT, SPW_L4_FRAGMENT,
        SPW_L4_FRAGMENT, SPW_L4_FRAGMENT, SPW_L4_FRAGMENT, SPW_L4_FRAGMENT};

    return (enum spw_l4)types[(size_t)packet->rx_type_ >> 4];
}

/* BAD means that the port did not find it good, as it may not behind unusual headers. */
enum spw_checksum { SPW_CHECKSUM_UNKNOWN, SPW_CHECKSUM_GOOD, SPW_CHECKSUM_BAD };

/* A column of the tables below, where 1 is GOOD and 2 is BAD. Mixed traffic would defeat branches.
 */
static inline unsigned spw_packet_checks_(const struct spw_packet *packet)
{
    return (packet->rx_flags_ & SPW_RX_CHECKED_) |
           (packet->rx_checksums_ & (SPW_L3_OK_ | SPW_L4_OK_));
}

/* The IPv4 header's checksum. */
static inline enum spw_checksum spw_packet_l3_checksum(const struct spw_packet *packet)
{
    static const uint8_t by_l3[3][8] = {{0}, {0}, {0, 2, 0, 1, 0, 2, 0, 1}};

    return (enum spw_checksum)by_l3[spw_packet_l3(packet)][spw_packet_checks_(packet)];
}

/* The TCP or UDP checksum. */
static inline enum spw_checksum spw_packet_l4_checksum(const struct spw_packet *packet)
{
    static const uint8_t by_l4[4][8] = {
        {0}, {0, 2, 0, 2, 0, 1, 0, 1}, {0, 2, 0, 2, 0, 1, 0, 1}, {0}};

    return (enum spw_checksum)by_l4[spw_packet_l4(packet)][spw_packet_checks_(packet)];
}

SPW_END_DECLS
#endif
