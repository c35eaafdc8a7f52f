/* SPDX-License-Identifier: BSD-3-Clause */
/* What a port's device can do, and the settings of its physical link. */
#ifndef SPINWIRE_DEVICE_H
#define SPINWIRE_DEVICE_H

#include <spinwire/port.h>

SPW_BEGIN_DECLS

/* Each limit holds by itself. Together they may need more memory than there is. */
struct spw_port_caps {
    size_t size;
    uint8_t mac[SPW_MAC_LEN]; /* the port's address, or the one that it would get */
    bool strip_vlan;          /* whether these two fields of spw_port_config have any effect */
    bool rx_chains;
    uint32_t min_mtu, max_mtu;
    uint32_t max_rx_queues, max_tx_queues;
    uint32_t min_descriptors, max_descriptors;
    uint32_t tx_offloads; /* SPW_TX_ bits */
    uint32_t max_tso_len;
    uint32_t max_rss_table;
    bool timestamps; /* SPW_RX_TIMESTAMP */
    bool flow_rules;
    uint16_t reserved;
};

/*
 * The port need not be open. A closed card is then brought up just far enough to ask its firmware,
 * which takes about as long as opening it, and can fail for the same reasons. Not workers.
 */
int spw_port_caps(unsigned port, struct spw_port_caps *caps);

/* Zero, in each of these, means "not known" in a result, and "leave it" in a change. */
enum spw_autoneg { SPW_AUTONEG_OFF = 1, SPW_AUTONEG_ON };
enum spw_fec { SPW_FEC_AUTO = 1, SPW_FEC_OFF, SPW_FEC_BASER, SPW_FEC_RS, SPW_FEC_LLRS };
enum spw_pause {
    SPW_PAUSE_OFF = 1,
    SPW_PAUSE_RX, /* obey pause frames */
    SPW_PAUSE_TX, /* send them */
    SPW_PAUSE_BOTH,
};

#define SPW_MAX_SPEEDS 32
#define SPW_ANY_SPEED 0xffffffff

struct spw_phy {
    size_t size;
    uint32_t supported_mbps[SPW_MAX_SPEEDS]; /* rising, and then zeros */
    uint32_t allowed_mbps[SPW_MAX_SPEEDS];   /* spw_port_link() has the speed in use */
    enum spw_autoneg autoneg;
    enum spw_pause pause;
    enum spw_fec fec;
    enum spw_fec active_fec;
    uint32_t supported_fecs; /* 1 << mode, for each */
    uint32_t reserved;
};

struct spw_phy_change {
    size_t size;
    uint32_t speed_mbps;      /* the one to allow. SPW_ANY_SPEED also turns autonegotiation on */
    enum spw_autoneg autoneg; /* off needs a single speed */
    enum spw_fec fec;
    enum spw_pause pause;
};

/* For an open port. All is zero but for a card's. Not workers. */
int spw_port_phy(unsigned port, struct spw_phy *phy);

/*
 * For an open PF; other ports give -ENOTSUP. A change is checked whole before any of it is made. A
 * new speed, autonegotiation or FEC drops the link while it trains again. Not workers.
 */
int spw_port_set_phy(unsigned port, const struct spw_phy_change *change);

SPW_END_DECLS
#endif
