/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * What a port's device can do, and the settings of its physical link.
 */
#ifndef SPINWIRE_DEVICE_H
#define SPINWIRE_DEVICE_H

#include <spinwire/port.h>

SPW_BEGIN_DECLS

/** A port's limits. Using several to the full may need more memory than there is. */
struct spw_port_caps {
    size_t size;               /**< The size of this struct, which the caller sets. */
    uint8_t mac[SPW_MAC_LEN];  /**< The port's address, or the one that it would get. */
    bool strip_vlan;           /**< Whether spw_port_config's `strip_vlan` has any effect. */
    bool rx_chains;            /**< Whether spw_port_config's `rx_chains` has any effect. */
    uint32_t min_mtu, max_mtu; /**< The range of the MTU. */
    uint32_t max_rx_queues, max_tx_queues;     /**< The most queues in each direction. */
    uint32_t min_descriptors, max_descriptors; /**< The range of a queue's size. */
    uint32_t tx_offloads;                      /**< The SPW_TX_ bits that the port does. */
    uint32_t max_tso_len;                      /**< The longest packet that may ask for TSO. */
    uint32_t max_rss_table;                    /**< The most entries in its RSS table. */
    bool timestamps;                           /**< Whether it can give SPW_RX_TIMESTAMP. */
    bool flow_rules;                           /**< Whether it takes flow rules. */
    uint16_t reserved;                         /**< This is reserved, and stays zero. */
};

/**
 * Reads a port's limits. The port need not be open. A closed card is brought up just far enough to
 * ask its firmware, which takes about as long as opening it, and can fail for the same reasons.
 * @param port The port's number.
 * @param caps Receives the limits.
 * @return 0, or a negative errno.
 * @retval -ENODEV There is no such port.
 * @retval -EIO The device has failed.
 * @not_workers
 */
int spw_port_caps(unsigned port, struct spw_port_caps *caps);

/** Whether the two ends of a link negotiate its speed. */
enum spw_autoneg {
    SPW_AUTONEG_OFF = 1, /**< The speed is fixed. */
    SPW_AUTONEG_ON       /**< The speed is negotiated. */
};

/** The forward error correction (FEC) of a link. */
enum spw_fec {
    SPW_FEC_AUTO = 1, /**< The card chooses. */
    SPW_FEC_OFF,      /**< There is none. */
    SPW_FEC_BASER,    /**< BASE-R, which is also called Fire code. */
    SPW_FEC_RS,       /**< Reed-Solomon. */
    SPW_FEC_LLRS      /**< Low-latency Reed-Solomon. */
};

/** What a port does about pause frames. */
enum spw_pause {
    SPW_PAUSE_OFF = 1, /**< It neither obeys nor sends them. */
    SPW_PAUSE_RX,      /**< It obeys them. */
    SPW_PAUSE_TX,      /**< It sends them. */
    SPW_PAUSE_BOTH,    /**< It obeys and sends them. */
};

#define SPW_MAX_SPEEDS 32        /**< The length of spw_phy's lists of speeds. */
#define SPW_ANY_SPEED 0xffffffff /**< Allows every speed, and turns autonegotiation on. */

/** The settings of a physical link. Zero means that a setting is not known. */
struct spw_phy {
    size_t size; /**< The size of this struct, which the caller sets. */
    /** The speeds that the port has, in rising order and followed by zeros. */
    uint32_t supported_mbps[SPW_MAX_SPEEDS];
    /** Those that it may use. spw_port_link() gives the one in use. */
    uint32_t allowed_mbps[SPW_MAX_SPEEDS];
    enum spw_autoneg autoneg; /**< Whether the speed is negotiated. */
    enum spw_pause pause;     /**< What the port does about pause frames. */
    enum spw_fec fec;         /**< The FEC that was asked for. */
    enum spw_fec active_fec;  /**< The FEC in use. */
    uint32_t supported_fecs;  /**< The bit `1 << mode` for each FEC that the port has. */
    uint32_t reserved;        /**< This is reserved, and stays zero. */
};

/** New settings for a physical link. What is zero stays as it is. */
struct spw_phy_change {
    size_t size;              /**< The size of this struct, which the caller sets. */
    uint32_t speed_mbps;      /**< The one speed to allow, or SPW_ANY_SPEED. */
    enum spw_autoneg autoneg; /**< Whether to negotiate. Turning it off needs a single speed. */
    enum spw_fec fec;         /**< The FEC to ask for. */
    enum spw_pause pause;     /**< What to do about pause frames. */
};

/**
 * Reads the settings of a port's physical link. They are all zero unless the port is a card's, and
 * while that card has failed or is being recovered.
 * @param port The port's number.
 * @param phy Receives the settings.
 * @return 0, or -ENODEV if the port does not exist or is not open.
 * @not_workers
 */
int spw_port_phy(unsigned port, struct spw_phy *phy);

/**
 * Changes a physical link. The whole change is checked before any of it is made. A new speed,
 * autonegotiation or FEC takes the link down while it trains again.
 * @param port The port's number.
 * @param change The new settings.
 * @return 0, or a negative errno.
 * @retval -ENODEV The port does not exist or is not open.
 * @retval -ENOTSUP The port is not a card's physical function (PF), or has no queues.
 * @retval -EINVAL A setting is out of range.
 * @retval -EAGAIN The port is being recovered.
 * @retval -EIO The port has failed.
 * @not_workers
 */
int spw_port_set_phy(unsigned port, const struct spw_phy_change *change);

SPW_END_DECLS
#endif
