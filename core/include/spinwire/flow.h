/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Flow rules, by which a port steers, marks, counts, changes or drops frames.
 *
 * `docs/reference/flows.md` describes what rules mean, and how to write them as text.
 */
#ifndef SPINWIRE_FLOW_H
#define SPINWIRE_FLOW_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

#define SPW_FLOW_MAX_RULES 65536   /**< The most rules on one port. */
#define SPW_FLOW_MAX_MATCHES 24    /**< The most fields that a rule can match. */
#define SPW_FLOW_MAX_SETTINGS 12   /**< The most fields in `set` or in `vxlan_encap`. */
#define SPW_FLOW_MAX_MARK 0xffffff /**< The largest mark. */
#define SPW_FLOW_TEXT_SIZE 4096    /**< Enough bytes for any rule's text and its NUL. */

/** The fields of a frame. In text, SPW_FLOW_IPV4_SRC is `ipv4.src`, and so on. */
enum spw_flow_field {
    SPW_FLOW_END,         /**< Ends a list that is not full. */
    SPW_FLOW_ETH_SRC,     /**< The source Ethernet address. */
    SPW_FLOW_ETH_DST,     /**< The destination Ethernet address. */
    SPW_FLOW_ETH_TYPE,    /**< The Ethernet type after any VLAN tags. */
    SPW_FLOW_VLAN_ID,     /**< The first VLAN tag's id. */
    SPW_FLOW_VLAN_PCP,    /**< The first tag's priority. */
    SPW_FLOW_VLAN_DEI,    /**< The first tag's drop-eligible bit. */
    SPW_FLOW_IPV4_SRC,    /**< The source IPv4 address. */
    SPW_FLOW_IPV4_DST,    /**< The destination IPv4 address. */
    SPW_FLOW_IPV6_SRC,    /**< The source IPv6 address. */
    SPW_FLOW_IPV6_DST,    /**< The destination IPv6 address. */
    SPW_FLOW_IPV6_LABEL,  /**< IPv6's flow label. */
    SPW_FLOW_IP_PROTO,    /**< The protocol that IPv4 or IPv6 carries. */
    SPW_FLOW_IP_DSCP,     /**< The DSCP bits of either IP version. */
    SPW_FLOW_IP_ECN,      /**< The ECN bits of either IP version. */
    SPW_FLOW_IP_TTL,      /**< IPv4's time to live, or IPv6's hop limit. */
    SPW_FLOW_IP_FRAGMENT, /**< It is 1 for a fragment of either IP version. */
    SPW_FLOW_TCP_SRC,     /**< The source TCP port. */
    SPW_FLOW_TCP_DST,     /**< The destination TCP port. */
    SPW_FLOW_TCP_FLAGS,   /**< TCP's flags. */
    SPW_FLOW_UDP_SRC,     /**< The source UDP port. */
    SPW_FLOW_UDP_DST,     /**< The destination UDP port. */
    SPW_FLOW_VXLAN_VNI,   /**< VXLAN's network identifier. */
    SPW_FLOW_GRE_PROTO,   /**< The Ethernet type that GRE carries. */
    SPW_FLOW_GRE_KEY,     /**< GRE's key. */
    SPW_FLOW_MPLS_LABEL,  /**< The first MPLS label. */
    SPW_FLOW_MPLS_TC,     /**< That label's traffic class. */
    SPW_FLOW_MPLS_BOS,    /**< That label's bottom-of-stack bit. */
    SPW_FLOW_MPLS_TTL,    /**< That label's time to live. */
    SPW_FLOW_ESP_SPI,     /**< The security parameter index of IPsec's ESP. */
    /**
     * The first tag's type: 0x8100, 0x88a8, or 0 for no tag. A rule that matches another field of
     * the tag means 0x8100 by default.
     */
    SPW_FLOW_VLAN_TPID,
    SPW_FLOW_VLAN2_ID,   /**< The id of the tag behind the first. */
    SPW_FLOW_VLAN2_PCP,  /**< That second tag's priority. */
    SPW_FLOW_VLAN2_DEI,  /**< That second tag's drop-eligible bit. */
    SPW_FLOW_VLAN2_TPID, /**< That second tag's type. */
    SPW_FLOW_GTP_TEID,   /**< GTP-U's tunnel endpoint identifier. */
    SPW_FLOW_GENEVE_VNI, /**< GENEVE's network identifier. */
    /**
     * The type of ICMPv6 if the rule matches IPv6 or protocol 58, and otherwise of ICMP in IPv4.
     */
    SPW_FLOW_ICMP_TYPE,
    SPW_FLOW_ICMP_CODE, /**< The code of the same message. */
};

/** The value or the mask of a field. */
union spw_flow_value {
    uint8_t address[16]; /**< An Ethernet or IP address in network byte order, from byte 0. */
    uint32_t number;     /**< Any other field, in the host's byte order. */
};

/** A field and its value. Only an item that is matched may be inner or masked. */
struct spw_flow_item {
    enum spw_flow_field field;        /**< Which field it is. */
    bool inner;                       /**< The field is in the packet inside a tunnel. */
    bool masked;                      /**< Only the bits of `mask` count. Otherwise all bits do. */
    union spw_flow_value value, mask; /**< The value, and the mask if there is one. */
};

/** Which frames a rule is for. */
enum spw_flow_type {
    SPW_FLOW_NORMAL,            /**< It takes the frames that it matches. */
    SPW_FLOW_MULTICAST_DEFAULT, /**< It takes the multicast frames that no normal rule took. */
    SPW_FLOW_ALL_DEFAULT,       /**< It takes whatever no other rule took. */
    SPW_FLOW_SNIFFER,           /**< It copies all that the port receives and sends. */
};

/** Where a frame goes once a rule has taken it. */
enum spw_flow_fate {
    SPW_FLOW_PASS,  /**< It skips the remaining rules, and goes where it would without any. */
    SPW_FLOW_QUEUE, /**< It goes to `queue`. */
    SPW_FLOW_RSS,   /**< RSS picks a queue from `queue` to `last_queue`. */
    SPW_FLOW_DROP,  /**< It is dropped. */
};

/**
 * A flow rule. The fields from `vxlan_decap` to `vxlan_encap` change the frame, in the order in
 * which they stand here.
 */
struct spw_flow_rule {
    size_t size;             /**< The size of this struct, which the caller sets. */
    enum spw_flow_type type; /**< Which frames it is for. */
    uint16_t priority; /**< Rules with lower numbers come first. Among equals, the oldest does. */
    bool egress;       /**< It is for the frames that the port sends. */
    bool dont_trap;    /**< The queue gets a copy, and the frame goes on to the remaining rules. */
    struct spw_flow_item match[SPW_FLOW_MAX_MATCHES]; /**< The fields that must all match. */
    enum spw_flow_fate fate;                          /**< Where the frame goes. */
    uint32_t queue;      /**< The receive queue, or the first one with SPW_FLOW_RSS. */
    uint32_t last_queue; /**< The last queue with SPW_FLOW_RSS. */
    uint32_t mark;       /**< The value for spw_packet_mark(), or 0 for none. */
    bool count;          /**< Counts the frames, for spw_flow_query(). */
    bool vxlan_decap;    /**< Takes off a VXLAN tunnel's headers. */
    bool vlan_pop;       /**< Takes off the first VLAN tag. */
    struct spw_flow_item set[SPW_FLOW_MAX_SETTINGS]; /**< The fields to overwrite. */
    bool vlan_push;                                  /**< Adds a VLAN tag. */
    uint8_t push_pcp;                                /**< That tag's priority. */
    uint16_t push_id;                                /**< That tag's VLAN id. */
    /** Puts the frame in a VXLAN tunnel, whose headers have these fields. */
    struct spw_flow_item vxlan_encap[SPW_FLOW_MAX_SETTINGS];
    /** Takes one from the TTL or hop limit, at the same step as `set`. A 0 becomes 255. */
    bool dec_ttl;
    bool rss_inner;      /**< With SPW_FLOW_RSS, spreads a tunnel's frames by the packet inside. */
    uint8_t reserved[6]; /**< This is reserved, and stays zero. */
};

/** What a rule has matched. */
struct spw_flow_counters {
    size_t size;      /**< The size of this struct, which the caller sets. */
    uint64_t packets; /**< The number of frames. */
    uint64_t bytes;   /**< Their bytes. */
};

/**
 * Reads a rule from text.
 * @param text One rule, without the port that a rule file puts in front.
 * @param rule Receives the rule. Set its size first.
 * @return 0, or a negative errno.
 * @retval -EINVAL The text is wrong, and the message gives the column. Or an argument is NULL.
 * @retval -ENOTSUP The rule asks for something that no port does.
 * @retval -E2BIG The text is too long, or the rule does not fit in the struct.
 * @threads Any thread.
 */
int spw_flow_parse(const char *text, struct spw_flow_rule *rule);

/**
 * Writes a rule as text that parses to the same rule.
 * @param rule The rule.
 * @param text Receives the text.
 * @param size The room in `text`. SPW_FLOW_TEXT_SIZE is always enough.
 * @return The length of the text, or a negative errno.
 * @retval -ENOSPC The text does not fit.
 * @retval -EINVAL The rule makes no sense.
 * @retval -ENOTSUP The rule asks for something that no port does.
 * @threads Any thread.
 */
int spw_flow_format(const struct spw_flow_rule *rule, char *text, size_t size);

/**
 * Checks a rule against a port, and changes nothing.
 * @param port The port's number.
 * @param rule The rule.
 * @return 0, or the error that spw_flow_add() would give. It cannot foresee that a card runs out of
 *     room.
 * @not_workers
 */
int spw_flow_validate(unsigned port, const struct spw_flow_rule *rule);

/**
 * Puts a rule in force, whole or not at all. It lasts until it is removed or the port closes.
 * @param port The port's number.
 * @param rule The rule.
 * @param id Receives the rule's id, which is above 0 and is never used again. It may be NULL.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -EINVAL The rule makes no sense, or names a queue that the port lacks.
 * @retval -ENOTSUP The port cannot carry out the rule.
 * @retval -EEXIST Another rule has the same priority and matches, or the same special type.
 * @retval -ENOSPC The port has no room for another rule.
 * @retval -EAGAIN The port is being recovered.
 * @retval -EIO The port has failed.
 * @not_workers
 */
int spw_flow_add(unsigned port, const struct spw_flow_rule *rule, uint64_t *id);

/**
 * Removes a rule.
 * @param port The port's number.
 * @param id The rule's id.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOENT The port has no such rule.
 * @retval -EAGAIN The port is being recovered.
 * @retval -EIO The port has failed.
 * @not_workers
 */
int spw_flow_remove(unsigned port, uint64_t id);

/**
 * Lists a port's rules, oldest first.
 * @param port The port's number.
 * @param ids Receives up to `n` ids.
 * @param n The room in `ids`.
 * @return How many rules there are, which may be more than `n`, or -ENODEV if the port is not open.
 * @not_workers
 */
int spw_flow_list(unsigned port, uint64_t *ids, unsigned n);

/**
 * Reads a rule back.
 * @param port The port's number.
 * @param id The rule's id.
 * @param rule Receives the rule. Set its size first.
 * @return 0, -ENODEV if the port is not open, or -ENOENT if it has no such rule.
 * @not_workers
 */
int spw_flow_get(unsigned port, uint64_t id, struct spw_flow_rule *rule);

/**
 * Reads what a rule has matched since it was added.
 * @param port The port's number.
 * @param id The rule's id.
 * @param counters Receives the counts.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOENT The port has no such rule.
 * @retval -EINVAL The rule does not count.
 * @retval -EIO The port has failed.
 * @not_workers
 */
int spw_flow_query(unsigned port, uint64_t id, struct spw_flow_counters *counters);

SPW_END_DECLS
#endif
