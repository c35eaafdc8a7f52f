/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A DPDK port, and the Spinwire port behind it. That one is attached from the probe to the close,
 * but open only while DPDK's is started. So each setting is kept here, and applied at every start.
 * Calls that return int give a negative errno when they fail, and have logged why.
 */
#ifndef DPDK_DEVICE_H
#define DPDK_DEVICE_H

#include <ethdev_driver.h>
#include <stdatomic.h>

#include <spinwire/spinwire.h>

enum {
    /* With the port's own address in the first place, they are the 126 more that a port holds. */
    UNICAST_PLACES = 64,
    MULTICAST_PLACES = 63,
    MAX_XSTATS = 256,
};

struct addresses {
    struct rte_ether_addr at[UNICAST_PLACES + MULTICAST_PLACES]; /* zero: a free place */
};

struct counts {
    struct spw_counter at[MAX_XSTATS];
    unsigned n;
};

struct device {
    struct rte_eth_dev *dev;
    atomic_uint port;    /* SPW_NO_PORT once it is gone and another device has that number */
    atomic_bool is_open; /* Spinwire's port */
    atomic_bool is_gone; /* the host, or "spinwire detach", has taken it */
    struct spw_port_caps caps;

    struct spw_rss rss;
    uint64_t rss_types; /* as DPDK names what is hashed; with 0, all goes to queue 0 */
    struct addresses addresses;
    bool rx_deferred[RTE_MAX_QUEUES_PER_PORT], tx_deferred[RTE_MAX_QUEUES_PER_PORT];

    bool is_link_disabled, has_chosen_speed;
    enum spw_pause pause;
    uint32_t speeds;    /* RTE_ETH_LINK_SPEED_ bits, known from the first start on */
    atomic_uint events; /* 1 << rte_eth_event_type, for each that the app is yet to hear */
    struct spw_link reported_link; /* the control thread's */

    uint64_t taken_by_old_queues[RTE_MAX_QUEUES_PER_PORT];
    struct rte_eth_stats stats_at_reset;
    struct counts card_counters, xstats_at_reset;
};

static inline struct device *device_of(const struct rte_eth_dev *dev)
{
    return dev->data->dev_private;
}

/* runtime.c: the embedded Spinwire, which runs while there is a device. */

void device_log(const char *name, uint32_t level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Logs a cause and a remedy, and gives -code. */
#define REFUSE(dev, code, ...) (device_log((dev)->data->name, RTE_LOG_ERR, __VA_ARGS__), -(code))

/* Passes on the result of a call to Spinwire, and logs its message if it failed. */
int logged(const struct rte_eth_dev *dev, int result);

int runtime_attach(struct device *device, const char *devargs);
void runtime_detach(struct device *device);

/* ops.c */

extern const struct eth_dev_ops device_ops;

/* link.c */

int link_check_speeds(const struct rte_eth_dev *dev);
int link_start(struct device *device);
void link_stop(struct device *device);
int link_update(struct rte_eth_dev *dev, int waits);
int link_raise(struct rte_eth_dev *dev);
int link_lower(struct rte_eth_dev *dev);
int link_get_pause(struct rte_eth_dev *dev, struct rte_eth_fc_conf *conf);
int link_set_pause(struct rte_eth_dev *dev, struct rte_eth_fc_conf *conf);

/* Has DPDK's interrupt thread call the app's callbacks, which may then even close the port. */
void events_post(struct device *device, enum rte_eth_event_type event);
void events_cancel(struct device *device);

/* filter.c */

int filter_start(struct device *device);
int filter_set_own(struct rte_eth_dev *dev, struct rte_ether_addr *address);
int filter_add(struct rte_eth_dev *dev, struct rte_ether_addr *address, uint32_t index,
               uint32_t pool);
void filter_remove(struct rte_eth_dev *dev, uint32_t index);
int filter_set_multicast(struct rte_eth_dev *dev, struct rte_ether_addr *list, uint32_t n);
int filter_promiscuous_on(struct rte_eth_dev *dev);
int filter_promiscuous_off(struct rte_eth_dev *dev);
int filter_all_multicast_on(struct rte_eth_dev *dev);
int filter_all_multicast_off(struct rte_eth_dev *dev);

/* rss.c */

#define RSS_ADDRESS_TYPES                                                        \
    (RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER | \
     RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_FRAG_IPV6 | RTE_ETH_RSS_NONFRAG_IPV6_OTHER | \
     RTE_ETH_RSS_IPV6_EX)
#define RSS_PORT_TYPES (RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP)
#define RSS_ONE_SIDE                                                               \
    (RTE_ETH_RSS_L3_SRC_ONLY | RTE_ETH_RSS_L3_DST_ONLY | RTE_ETH_RSS_L4_SRC_ONLY | \
     RTE_ETH_RSS_L4_DST_ONLY)

uint16_t rss_table_size(const struct device *device);
int rss_configure(struct rte_eth_dev *dev);
int rss_start(struct device *device);
int rss_set_hash(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf);
int rss_get_hash(struct rte_eth_dev *dev, struct rte_eth_rss_conf *conf);
int rss_set_table(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups, uint16_t size);
int rss_get_table(struct rte_eth_dev *dev, struct rte_eth_rss_reta_entry64 *groups, uint16_t size);

/* stats.c */

int stats_get(struct rte_eth_dev *dev, struct rte_eth_stats *stats);
int stats_reset(struct rte_eth_dev *dev);
int xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned n);
int xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned n);
int xstats_reset(struct rte_eth_dev *dev);

/* Only an open card can be asked for its own counters, so this is the last chance before a stop. */
void stats_read_card(struct device *device);

#endif
