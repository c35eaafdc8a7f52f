/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of a device, for all the folders of the model. */
#pragma once

#include "device/base/eq.h"
#include "device/base/headers.h"
#include "device/base/keys.h"
#include "device/base/route.h"
#include "device/interface/device.h"

#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MILLISECONDS 1000000ull

enum { MASK_16 = 0xffff, MASK_24 = 0xffffff };

/* The initialisation segment */
enum {
    BAR_FIRMWARE = 0x00,
    BAR_COMMAND_QUEUE = 0x10,
    BAR_INTERFACE_STATE = 0x16,
    BAR_COMMAND_DOORBELL = 0x18,
    BAR_INITIALIZING = 0x1fc,
    BAR_HEALTH_FIRMWARE = 0x230,
    BAR_HEALTH_RESET = 0x238,
    BAR_HEALTH_SYNDROME = 0x23d,
    BAR_HEALTH_DETAIL = 0x23e,
    BAR_COMMAND_TIMEOUT = 0xff8,
    BAR_QUEUE_INIT_TIMEOUT = 0xffc,
    BAR_TIMER = 0x1000,
    BAR_HEALTH_COUNTER = 0x1010,
    BAR_REAL_TIME = 0x1040,
};

/* Limits that all the cards share. */
enum {
    COMMAND_SLOTS = 32,
    LOG_MAX_WQ_SIZE = 15,
    LOG_MAX_CQ_SIZE = 22,
    LOG_MAX_EQ_SIZE = 22,
    LOG_MAX_RQT_SIZE = 9,
    LOG_MAX_TABLE_SIZE = 16,
    MAX_SEND_WQE_BYTES = 1024,
    MAX_RECEIVE_WQE_BYTES = 512,
    LOG_MIN_STRIDE = 6,
    LOG_MAX_LSO = 18,
};

struct firmware {
    bool enabled, initialised, keeps_link_down;
    uint32_t issi;
    uint64_t *pages;
    uint32_t page_count;
    bool awaits_pages;
    uint64_t next_page_request;
    uint64_t boot_ends;
    bool is_working; /* on a command, until that time and that count of frames from the wire */
    uint64_t works_until, works_until_frame;
    uint64_t busy_until; /* commands wait for that, and the health counter too */
    /* It will refuse the next page command; ask for pages in the next command; is doing so. */
    bool refuses_pages, asks_in_command, holds_command;
};

enum list_type { LIST_UNICAST, LIST_MULTICAST, LIST_VLAN, LIST_TYPES };
enum { LOG_MAX_LIST = 7 };

struct address_list {
    uint32_t count;
    uint64_t entries[1 << LOG_MAX_LIST];
};

struct port {
    struct port_settings settings;
    uint64_t mac;
    bool trusted, shared;
    bool admin_up, uplink_down, vport_down, link;
    bool in_subnet;    /* InfiniBand's manager has found it */
    bool phy_loopback; /* what is sent comes back, and the cable is cut off */
    uint64_t link_due;
    /* As written to PTYS and PPLM, and as they were when the port was last raised. 0 is all. */
    struct phy_settings {
        uint32_t modes, fec[3];
        bool forced;
    } phy, trained;
    struct address_list lists[LIST_TYPES];
};

enum cast { UNICAST, MULTICAST, BROADCAST, CASTS };

struct traffic {
    uint64_t packets, octets;
};

enum { PRIORITIES = 8, SIZE_CLASSES = 10 };

/* One direction of the physical port. */
struct port_traffic {
    struct traffic all, priorities[PRIORITIES];
    uint64_t casts[CASTS], sizes[SIZE_CLASSES];
};

/* What the driver can read, as counts since the open. */
struct counters {
    struct port_traffic port_rx, port_tx;
    struct traffic vport_rx[CASTS], vport_tx[CASTS], roce_rx;
    uint64_t pause_frames;
    uint64_t dropped[DROPS];
    uint32_t cq_overruns, eq_overruns, link_downs;
};

struct faults {
    bool waiting[FAULTS]; /* for the next packet, completion or command */
    bool broke_queue;
    bool failed, stalled, dead, unplugged; /* each implies those before it */
    bool crashed;
    uint64_t reset_begins, reset_ends; /* of firmware, or 0 */
    uint64_t flap_ends, fail_command;
};

struct device {
    const struct card *card;
    struct card configured_card; /* what that points to */
    struct device_host host;
    struct device_wire wire;
    const struct device_watcher *watcher;
    struct tally *tally;
    struct delays delays;
    bool steady, runs_end_with_ring;
    uint64_t random, now, born;
    uint32_t commands_rung, commands_deferred;
    uint64_t eqs_made;
    bool arm_doorbell_seen;
    struct firmware firmware;
    struct faults faults;
    struct port port;
    struct counters counters;
    struct object_set objects[KINDS];
    LIST_HEAD(, region) regions;
    struct flow_table *roots[TABLE_TYPES];
    bool admits_traffic, had_level_0_root;
    unsigned copies_made; /* of the frame that is waiting for a buffer */
    struct route arriving, leaving;
    uint8_t gathered[(1 << LOG_MAX_LSO) + MAX_SEND_WQE_BYTES]; /* the packet being sent */
    uint8_t segment[MAX_MTU], untagged[MAX_MTU];
};

void violation(struct device *device, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
uint32_t random_below(struct device *device, uint32_t limit);
uint64_t timestamp(const struct device *device, bool real_time);

/* No command runs from here on, so nothing that is left can be destroyed. */
void fail_firmware(struct device *device);
void fault_fire(struct device *device, enum fault fault);

/* Whether the fault was waiting for a victim, which the caller then has to provide. */
static inline bool fault_strikes(struct device *device, enum fault fault)
{
    if (!device->faults.waiting[fault])
        return false;
    fault_fire(device, fault);
    return true;
}

static inline bool is_power_of_two(uint32_t value)
{
    return value && !(value & (value - 1));
}

static inline enum cast cast_of(uint64_t address)
{
    if (!(address >> 40 & 1))
        return UNICAST;
    return address == 0xffffffffffff ? BROADCAST : MULTICAST;
}

static inline void count_traffic(struct traffic *traffic, uint32_t octets)
{
    traffic->packets++;
    traffic->octets += octets;
}

static inline void count_drop(struct device *device, enum drop reason)
{
    device->counters.dropped[reason]++;
    device->tally->dropped[reason]++;
}

static inline void count_dma_read(struct device *device, uint32_t bytes)
{
    device->tally->dma_reads++;
    device->tally->dma_read_bytes += bytes;
}

static inline void count_dma_write(struct device *device, uint32_t bytes)
{
    device->tally->dma_writes++;
    device->tally->dma_write_bytes += bytes;
}
