/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * A packet's data, its metadata, and the work that it asks of the port that sends it.
 *
 * A packet is one cache line of metadata, followed by its buffer. It has one segment, unless the
 * app chains several or asks a port for chains.
 *
 * Functions such as spw_packet_hash() and spw_packet_l3() describe the frame as it was received. If
 * the port's `rx_metadata` does not ask for an item, that item may be absent, but is never wrong.
 */
#ifndef SPINWIRE_PACKET_H
#define SPINWIRE_PACKET_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_HEADROOM 128   /**< The free bytes in front of a new packet's data. */
#define SPW_NO_PORT 0xffff /**< Stands for no port, as in a packet that the app allocated. */

/**
 * A packet, or one segment of a chain. Its fields are private, and are visible only so that the
 * functions that read them can be inline.
 *
 * Receiving or allocating writes only the first half of the struct. A field of the second half is
 * read only if a flag says so, which is why chains and references do not slow other packets.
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

/** @cond PRIVATE */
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
/** @endcond */

/**
 * Finds a segment's bytes. A frame starts at its Ethernet header, and has no FCS at its end.
 * @param packet The packet.
 * @return The first byte of this segment.
 * @threads The thread that holds the packet.
 */
static inline uint8_t *spw_packet_data(const struct spw_packet *packet)
{
    return (uint8_t *)((uintptr_t)packet + (uintptr_t)packet->offset_);
}

/**
 * Measures one segment.
 * @param packet The packet.
 * @return The bytes in this segment, without those that are chained to it.
 * @threads The thread that holds the packet.
 */
static inline uint32_t spw_packet_len(const struct spw_packet *packet)
{
    return packet->len_;
}

/**
 * Steps along a chain.
 * @param packet The packet.
 * @return The next segment, or NULL after the last.
 * @threads The thread that holds the packet.
 */
static inline struct spw_packet *spw_packet_next(const struct spw_packet *packet)
{
    return packet->flags_ & SPW_CHAINED_ ? packet->next_ : NULL;
}

/**
 * Measures a whole packet.
 * @param packet The packet.
 * @return The bytes in all of its segments together.
 * @threads The thread that holds the packet.
 */
static inline uint32_t spw_packet_total_len(const struct spw_packet *packet)
{
    uint32_t len = packet->len_;

    while ((packet = spw_packet_next(packet)) != NULL)
        len += packet->len_;
    return len;
}

/**
 * Measures the room in front of a segment's data.
 * @param packet The packet.
 * @return The free bytes, or 0 if the data lies outside the segment's own buffer.
 * @threads The thread that holds the packet.
 */
static inline uint32_t spw_packet_headroom(const struct spw_packet *packet)
{
    return packet->flags_ & SPW_EXTERNAL_ ? 0
                                          : (uint32_t)packet->offset_ - (uint32_t)sizeof(*packet);
}

/**
 * Measures the room behind a segment's data.
 * @param packet The packet.
 * @return The free bytes, or 0 if the data lies outside the segment's own buffer.
 * @threads The thread that holds the packet.
 */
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

/**
 * Grows a packet at its front.
 * @param packet The packet.
 * @param len How many bytes to add.
 * @return The new bytes, or NULL if there is too little headroom.
 * @threads The thread that holds the packet.
 */
static inline uint8_t *spw_packet_prepend(struct spw_packet *packet, uint32_t len)
{
    if (len > spw_packet_headroom(packet))
        return NULL;
    packet->offset_ -= len;
    packet->len_ += len;
    return spw_packet_data(packet);
}

/**
 * Grows a packet's last segment at its end. Append before you write. If you do not know the length
 * yet, append all the tailroom and trim the rest afterwards.
 * @param packet The packet.
 * @param len How many bytes to add.
 * @return The new bytes, or NULL if there is too little tailroom.
 * @threads The thread that holds the packet.
 */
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

/**
 * Removes bytes from the front of a packet.
 * @param packet The packet.
 * @param len How many bytes to remove.
 * @return False, with nothing changed, if the first segment is shorter than that.
 * @threads The thread that holds the packet.
 */
static inline bool spw_packet_trim_front(struct spw_packet *packet, uint32_t len)
{
    if (len > packet->len_)
        return false;
    packet->offset_ += len;
    packet->len_ -= len;
    return true;
}

/**
 * Removes bytes from the end of a packet, and frees any later segments that this empties.
 * @param packet The packet.
 * @param len How many bytes to remove.
 * @return False, with nothing changed, if the packet is shorter than that.
 * @threads The thread that holds the packet.
 */
bool spw_packet_trim_back(struct spw_packet *packet, uint32_t len);

/**
 * Joins one packet to the end of another.
 * @param packet The packet that comes first, and then owns `tail`.
 * @param tail The packet that follows it.
 * @return 0, or -EINVAL if either is shared or the two are of one chain already.
 * @threads The thread that holds both packets.
 */
int spw_packet_chain(struct spw_packet *packet, struct spw_packet *tail);

/**
 * Copies bytes out of a packet, across its segments.
 * @param packet The packet.
 * @param offset Where to start, from the packet's first byte.
 * @param to Receives the bytes.
 * @param len The most bytes to copy.
 * @return How many it copied, which is fewer than `len` if the packet ends first.
 * @threads The thread that holds the packet.
 */
uint32_t spw_packet_read(const struct spw_packet *packet, uint32_t offset, void *to, uint32_t len);

/**
 * Adds references to a packet, so that it can be sent or freed several times, from any threads.
 * From then on, nobody may change it.
 * @param packet The packet.
 * @param n How many more times it is to be sent or freed.
 * @return 0, or -EOVERFLOW if it would have more than 65535 references.
 * @threads The thread that holds the packet.
 */
int spw_packet_share(struct spw_packet *packet, unsigned n);

/**
 * Finds the eight bytes that each packet has for the app. The library never clears them.
 * @param packet The packet.
 * @return Their address.
 * @threads The thread that holds the packet.
 */
static inline uint64_t *spw_packet_user(struct spw_packet *packet)
{
    return &packet->user_;
}

/**
 * Finds the further bytes for the app that the pool's `user_room` gives each packet. In a new
 * packet they may hold anything.
 * @param packet The packet.
 * @return Their address, which is aligned to 64, or NULL if the pool has none.
 * @threads The thread that holds the packet.
 */
SPW_HOT_ void *spw_packet_user_room(struct spw_packet *packet);

/**
 * Offloads: the work that a packet can ask a port to do as it sends. Every port does all of it, in
 * software where its device cannot. Data that is shared or attached is never changed. A packet that
 * a burst does not take is unchanged, except that its checksums may have been set.
 */
enum {
    SPW_TX_VLAN = SPW_INSERT_VLAN_, /**< Adds a VLAN tag. */
    SPW_TX_TSO = SPW_SEGMENT_TCP_,  /**< Cuts a TCP packet into frames. */
    SPW_TX_INNER = 1 << 5,          /**< Works on the packet inside a tunnel. */
    SPW_TX_L3_CHECKSUM = 1 << 6,    /**< Sets the checksum of an IPv4 header. */
    SPW_TX_L4_CHECKSUM = 1 << 7,    /**< Sets the TCP or UDP checksum, whatever its field holds. */
};

/**
 * Asks the port to set a packet's checksums as it sends.
 * @param packet The packet.
 * @param which SPW_TX_L3_CHECKSUM, SPW_TX_L4_CHECKSUM or both.
 * @threads The thread that holds the packet.
 */
static inline void spw_packet_offload_checksums(struct spw_packet *packet, unsigned which)
{
    packet->flags_ |= (uint16_t)(which & (SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM));
}

/**
 * Asks the port to add an 802.1Q tag, in front of any that the frame has.
 * @param packet The packet.
 * @param tci The tag's priority, DEI bit and VLAN id, in the host's byte order.
 * @threads The thread that holds the packet.
 */
static inline void spw_packet_offload_vlan(struct spw_packet *packet, uint16_t tci)
{
    packet->tx_vlan_ = tci;
    packet->flags_ |= SPW_TX_VLAN;
}

/**
 * Asks the port to cut a TCP packet into frames, each with its own lengths and checksums (TSO). The
 * headers may take up to 192 bytes, and the whole counts as one packet. A packet that fits in one
 * frame gets only its checksums, so fill in its IP length and any tunnel's lengths as usual.
 * @param packet The packet.
 * @param mss The bytes of TCP payload in each frame.
 * @threads The thread that holds the packet.
 */
static inline void spw_packet_offload_tso(struct spw_packet *packet, uint16_t mss)
{
    packet->mss_ = mss;
    packet->flags_ |= SPW_TX_TSO | SPW_TX_L3_CHECKSUM | SPW_TX_L4_CHECKSUM;
}

/**
 * Says that the checksums and TSO that a packet asks for are for the packet inside its tunnel. The
 * tunnel may be VXLAN, GENEVE, GTP-U, GRE or IP in IP. SPW_TX_L3_CHECKSUM then covers both IPv4
 * headers. The tunnel's own UDP checksum is set unless it is 0, and so is GRE's if there is one.
 * @param packet The packet.
 * @threads The thread that holds the packet.
 */
static inline void spw_packet_offload_inner(struct spw_packet *packet)
{
    packet->flags_ |= SPW_TX_INNER;
}

/**
 * Tells where a packet came in.
 * @param packet The packet.
 * @return The port's number, or SPW_NO_PORT.
 * @threads The thread that holds the packet.
 */
static inline unsigned spw_packet_port(const struct spw_packet *packet)
{
    return packet->port_;
}

/**
 * Reads a received packet's RSS hash.
 * @param packet The packet.
 * @return The hash, or 0 if there is none.
 * @threads The thread that holds the packet.
 */
static inline uint32_t spw_packet_hash(const struct spw_packet *packet)
{
    return packet->hash_;
}

/**
 * Reads the mark that a flow rule gave a received packet.
 * @param packet The packet.
 * @return The 24-bit mark, or 0 if there is none.
 * @threads The thread that holds the packet.
 */
static inline uint32_t spw_packet_mark(const struct spw_packet *packet)
{
    return packet->mark_;
}

/**
 * Reads the VLAN tag that the port took off a received packet.
 * @param packet The packet.
 * @return The tag's priority, DEI bit and VLAN id, or -1 if no tag was taken off.
 * @threads The thread that holds the packet.
 */
static inline int spw_packet_vlan(const struct spw_packet *packet)
{
    return packet->rx_type_ & SPW_VLAN_STRIPPED_ ? packet->vlan_ : -1;
}

/**
 * Tells when a packet arrived. spw_port_time() turns the result into the time of day.
 * @param packet The packet.
 * @return The time by the port's own clock, or 0 if there is none.
 * @threads The thread that holds the packet.
 */
static inline uint64_t spw_packet_timestamp(const struct spw_packet *packet)
{
    return packet->rx_flags_ & SPW_RX_TIMED_ ? packet->timestamp_ : 0;
}

/** A packet's network protocol. */
enum spw_l3 {
    SPW_L3_UNKNOWN, /**< It is not IP, or is not known. */
    SPW_L3_IPV6,    /**< It is IPv6. */
    SPW_L3_IPV4     /**< It is IPv4. */
};

/** A packet's transport protocol. */
enum spw_l4 {
    SPW_L4_UNKNOWN, /**< It is none of these, or is not known. */
    SPW_L4_TCP,     /**< It is TCP. */
    SPW_L4_UDP,     /**< It is UDP. */
    SPW_L4_FRAGMENT /**< It is a fragment of an IP packet. */
};

/**
 * Reads a received packet's network protocol. For a tunnel that it knows, such as VXLAN, a card may
 * give the types and the checksum status of the packet inside.
 * @param packet The packet.
 * @return The protocol.
 * @threads The thread that holds the packet.
 */
static inline enum spw_l3 spw_packet_l3(const struct spw_packet *packet)
{
    static const uint8_t types[4] = {SPW_L3_UNKNOWN, SPW_L3_IPV6, SPW_L3_IPV4, SPW_L3_UNKNOWN};

    return (enum spw_l3)types[(size_t)packet->rx_type_ >> 2 & 3];
}

/**
 * Reads a received packet's transport protocol. See spw_packet_l3() about tunnels.
 * @param packet The packet.
 * @return The protocol.
 * @threads The thread that holds the packet.
 */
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

/** What is known of a checksum. */
enum spw_checksum {
    SPW_CHECKSUM_UNKNOWN, /**< There is none, or it was not checked. */
    SPW_CHECKSUM_GOOD,    /**< It is right. */
    /** It is wrong, or the port could not verify it because the packet's headers are unusual. */
    SPW_CHECKSUM_BAD
};

/* Picks a column of the tables below, where 1 is good and 2 is bad. Branches would be slower. */
static inline unsigned spw_packet_checks_(const struct spw_packet *packet)
{
    return (packet->rx_flags_ & SPW_RX_CHECKED_) |
           (packet->rx_checksums_ & (SPW_L3_OK_ | SPW_L4_OK_));
}

/**
 * Tells what the port found of a received IPv4 header's checksum.
 * @param packet The packet.
 * @return The status, which is unknown for anything but IPv4.
 * @threads The thread that holds the packet.
 */
static inline enum spw_checksum spw_packet_l3_checksum(const struct spw_packet *packet)
{
    static const uint8_t by_l3[3][8] = {{0}, {0}, {0, 2, 0, 1, 0, 2, 0, 1}};

    return (enum spw_checksum)by_l3[spw_packet_l3(packet)][spw_packet_checks_(packet)];
}

/**
 * Tells what the port found of a received TCP or UDP checksum.
 * @param packet The packet.
 * @return The status, which is unknown for fragments and for other protocols.
 * @threads The thread that holds the packet.
 */
static inline enum spw_checksum spw_packet_l4_checksum(const struct spw_packet *packet)
{
    static const uint8_t by_l4[4][8] = {
        {0}, {0, 2, 0, 2, 0, 1, 0, 1}, {0, 2, 0, 2, 0, 1, 0, 1}, {0}};

    return (enum spw_checksum)by_l4[spw_packet_l4(packet)][spw_packet_checks_(packet)];
}

SPW_END_DECLS
#endif
