/* SPDX-License-Identifier: BSD-3-Clause */
/* A port as the core and its driver see it. Under the port's lock, except where marked. */
#ifndef CORE_PORT_PORT_H
#define CORE_PORT_PORT_H

#include <spinwire/change.h>
#include <spinwire/packet.h>
#include <spinwire/pool.h>
#include <spinwire/rss.h>

#include "base/devargs.h"
#include "base/error.h"
#include "clock.h"
#include "driver.h"
#include "drops.h"
#include "mem/pool.h"
#include "software.h"

/* How long a port's lock may have been held before those who only look stop waiting for it. */
#define PORT_PATIENCE_NS (500 * NS_PER_MS)

enum {
    ETH_HEADER_LEN = 14,
    ETH_FRAME_OVERHEAD = 18, /* over the MTU: the header and one VLAN tag */
    MAX_ADDRESSES = 126,
    MAX_CAPTURES = 4,
    MAX_DESCRIPTORS = 32768,
    MAX_DEVICE_COUNTERS = 64,
};

enum port_state { PORT_CLOSED, PORT_OPEN, PORT_STARTED, PORT_STOPPED };

/* Of an open port's device. One that is lost is not coming back in this opening. */
enum device_condition { DEVICE_WELL, DEVICE_RECOVERING, DEVICE_LOST };

/* Which frames the port takes, beside its own and broadcasts. */
struct port_filter {
    bool promiscuous;
    bool all_multicast;
    unsigned address_count;
    uint8_t addresses[MAX_ADDRESSES][SPW_MAC_LEN];
};

/* Why a packet cannot be sent. */
enum invalid_cause {
    INVALID_SHORT,
    INVALID_LONG,
    INVALID_NO_TUNNEL,
    INVALID_SEGMENTS,
    INVALID_FOR_RING, /* longer than all the buffers of a peer's ring */
    INVALID_TSO_PROTOCOL,
    INVALID_TSO_MSS,
    INVALID_TSO_LONG,
    INVALID_TSO_HEADERS,
    INVALID_CAUSES
};

/* See capture.h. */
struct capture_slot {
    _Atomic(struct capture *) capture;
    atomic_uint visitors;
    struct event left;
    atomic_bool taken;
};

/* What the queues and the device counted in a port's earlier openings. */
struct earlier_counts {
    struct spw_port_stats stats;
    struct queue_counts rxqs[PORT_MAX_QUEUES], txqs[PORT_MAX_QUEUES];
    struct spw_counter device[MAX_DEVICE_COUNTERS]; /* the unused ones have no name */
    bool of_other_drivers; /* some of those are kept only for their device's return */
};

/* What the device had counted in this opening when the port's thread last asked it. */
struct device_counts {
    struct spw_port_stats stats; /* its drops, and tx_packets less those */
    struct spw_counter counters[MAX_DEVICE_COUNTERS];
    unsigned counter_count;
    uint64_t read_ns;
};

/* The port's thread, from its first opening until it is detached. */
struct tender {
    pthread_t thread;
    int wake_fd;
    atomic_bool started, woken, ending;
    atomic_uint wakers; /* threads that may be about to write to wake_fd */
    _Atomic uint64_t refreshes_asked, refreshes_done;
    uint64_t due_ns, refresh_ns;
};

/* Who wants a port attached or detached. */
enum asker { ASKER_COMMAND_LINE, ASKER_APP, ASKER_CLIENT /* of the socket */, ASKER_HOST };

/* The host's request for its device, on its way to the control thread. */
struct recall {
    struct notice notice;
    struct port *port;
    atomic_bool is_posted, is_wanted;
};

/* It lasts until spw_cleanup(), and stands for each device that has its number in turn. */
struct port {
    unsigned id;
    const struct driver *driver;
    const struct driver *usual_driver; /* while it is open without queues */
    struct devargs args;
    char device[64];
    const char *name;
    int numa_node;
    void *settings;                 /* the driver's */
    _Atomic(struct worker *) owner; /* NULL if there are no workers */
    cpu_set_t servers;              /* the workers that may be in the driver's service() */

    char *name_room;         /* where `name` is */
    enum asker asker;        /* of its attaching */
    atomic_bool is_detached; /* it changes under the set-up lock, its own and the view */
    bool is_being_told;      /* the control thread's: the app hears that it comes or goes */
    atomic_bool went_untold; /* it was detached from under an app that has no way to hear of it */
    struct recall recall;

    struct lock lock;
    struct tender tender;
    int tend_fd; /* the driver's, or -1 */
    atomic_bool owes_log;
    atomic_bool link_is_overdue; /* the start has warned of it, so its coming is news */
    bool is_stopping;

    /*
     * For those who must not wait for the lock. It is held only to copy. It covers the counts, the
     * failure, the link's callback, and the changes of state to and from PORT_CLOSED; what an
     * opening has settled, such as `config`, can therefore be read under it.
     */
    pthread_mutex_t view;

    _Atomic enum port_state state;
    struct spw_port_config config; /* with defaults filled in */
    bool has_own_pool;
    struct spw_pool *first_pool; /* its own of the opening, once a change has brought another */
    struct spw_pool *rx_pools[PORT_MAX_QUEUES]; /* NULL for a queue that has config.pool */
    bool has_chosen_mac;                        /* in a change, so it is not the device's own */
    uint32_t leaving_rxqs;   /* so many of the last receive queues are being taken away */
    atomic_bool is_changing; /* or detaching, which rules a change out */
    bool change_is_waiting;  /* for a recovery, which otherwise waits for it */
    _Atomic(spw_change_fn *) on_change; /* the control thread sets both */
    void *on_change_arg;
    struct port_filter filter;
    bool link_disabled;
    spw_link_fn *on_link;
    void *on_link_arg;
    atomic_uint tellings; /* odd while on_link is being called */
    void *state_of_driver;
    uint8_t mac[SPW_MAC_LEN];
    const char *rx_path, *tx_path;
    uint32_t tx_offloads, max_tso_len; /* the device's own */
    _Atomic uint32_t features;         /* the driver's, less what it finds that this device lacks */
    uint16_t asked_metadata;           /* rx_metadata as the app gave it */
    struct software software;
    bool link_is_fixed;     /* set_link() is worth a try at the start, but another decides */
    uint32_t rss_table_max; /* 0 if it has no RSS */
    struct spw_rss rss;     /* with defaults filled in */
    /* A bit for each enum flow_tunnel that its inner RSS cannot look inside. */
    unsigned unparsed_tunnels;
    struct flows *flows;
    struct steerer *steerer; /* if it is open, and its rules and RSS are in software */
    struct spw_rxq **rxqs;
    struct spw_txq **txqs;
    struct handles handles;

    /* Any thread. */
    atomic_bool link_up;
    _Atomic uint32_t speed_mbps;
    atomic_bool failed; /* in this opening */
    _Atomic uint32_t syndrome;
    _Atomic enum device_condition condition;
    _Atomic uint32_t recoveries;
    counter_t link_flaps;
    _Atomic uint64_t link_changed_ns;
    struct port_clock clock;
    drop_row *drops;
    _Atomic uint64_t first_invalid[INVALID_CAUSES];

    uint32_t invalid_logged; /* a bit for each cause */
    char failure[ERROR_MAX]; /* the first, of any opening; empty while all is well */
    char death[ERROR_MAX];   /* why it is being recovered */
    uint64_t died_ns;
    bool abandoned;          /* its device could not be closed, so cannot be opened again */
    uint64_t quiet_until_ns; /* port_report_fault()'s */

    /* Any thread. They outlast a closing. */
    atomic_uint capture_count;
    struct capture_slot captures[MAX_CAPTURES];
    _Atomic uint64_t captured, capture_lost;

    struct earlier_counts earlier;
    struct device_counts counts;
    uint64_t sent_by_gone_rings; /* in this opening */
    bool counts_failed;
};

/* Starts a public call on a port: refuses a worker, then holds its lock until the scope ends. */
#define PORT_LOCK_OR_RETURN(id)                             \
    MAY_BLOCK_OR_RETURN();                                  \
    struct lock *port_held_ HELD_TO_END = NULL;             \
    const int port_refusal_ = port_lock((id), &port_held_); \
    if (port_refusal_)                                      \
    return port_refusal_
int port_lock(unsigned id, struct lock **held);

static inline bool port_is_running(const struct port *port)
{
    return (port->state == PORT_OPEN || port->state == PORT_STARTED) && !port->is_stopping;
}

static inline bool port_is_recovering(const struct port *port)
{
    return port->condition == DEVICE_RECOVERING;
}

static inline bool port_has_queues(const struct port *port)
{
    return port->config.rx_queues;
}

/* Any thread. */
static inline uint32_t port_queue_count(const struct port *port, enum direction_of_queue direction)
{
    return __atomic_load_n(direction == QUEUE_RX ? &port->config.rx_queues
                                                 : &port->config.tx_queues,
                           __ATOMIC_ACQUIRE);
}

/* How many receive queues rules and RSS may name. */
static inline uint32_t port_lasting_rxqs(const struct port *port)
{
    return port->config.rx_queues - port->leaving_rxqs;
}

/* Any thread. */
static inline uint32_t port_max_frame(const struct port *port)
{
    return __atomic_load_n(&port->config.mtu, __ATOMIC_RELAXED) + ETH_FRAME_OVERHEAD;
}

/* For a ring with a buffer for each frame. Its pool may be older than the MTU. */
static inline uint32_t rxq_max_frame(const struct spw_rxq *ring)
{
    return min_u32(port_max_frame(ring->port), ring->pool->data_room);
}

/* Room for a whole receive queue, beside what is still waiting for its completion. */
static inline uint32_t port_usual_tx_descriptors(uint32_t rx_descriptors)
{
    return min_u32(2 * rx_descriptors, MAX_DESCRIPTORS);
}

/* How many buffers the longest frame takes. */
uint32_t port_rx_segments(const struct spw_port_config *config, uint32_t data_room);

static inline bool port_can_send(const struct port *port, uint32_t len)
{
    return len >= ETH_HEADER_LEN && len <= port_max_frame(port);
}

/* list.c. The list only grows, so any thread may walk it with no lock. */

/* Each is "DEVICE,key=value,...". */
struct device_list {
    const char *items[SPW_MAX_PORTS];
    unsigned count;
};

struct port_options {
    struct device_list allowed, blocked, vdevs;
    bool finds_cards;
};

int ports_create(const struct port_options *options);
void ports_destroy(void);

/* On the control thread, with no lock. The second does nothing, and is false, if it is open. */
int ports_add(const char *devargs, enum asker asker, struct port **port);
bool ports_remove(struct port *port);

/* Any thread. NULL, with a message, if there never was such a port; is none now; none is open. */
struct port *port_get(unsigned id);
struct port *port_get_attached(unsigned id);
struct port *port_get_open(unsigned id);

/* attach.c */

/* For a driver's probe(): refuses a relative path from a client, whose directory is unknown. */
int port_check_path(const struct port *port, const char *key, const char *path);

/* With no lock. The first returns the port's number. */
int port_attach(const char *devargs, enum asker asker);
int port_detach_named(const char *name, enum asker asker);
void ports_forget_listener(void);

/*
 * For a driver whose device the host wants back: has the control thread detach the port soon. It
 * waits for nothing, so any thread may call it under any lock, until the port's close() returns.
 */
void port_request_detach(struct port *port);

/* port.c */

/* Under the set-up lock alone: opens just the device, with `driver` standing in for the port's own
 * until it closes. */
int port_open_without_queues(struct port *port, const struct driver *driver);
void ports_close(void); /* with no lock */

/* Fails with -EIO if its device could not be closed, and so cannot be opened again. */
int port_check_not_abandoned(const struct port *port);

/* A locally administered address that is the same whenever this host opens this device.
 * `detail` tells it from other processes' devices of the same name. */
void port_make_up_mac(struct port *port, const char *detail);
void port_foretell_mac(const struct port *port, const char *detail, uint8_t mac[SPW_MAC_LEN]);

/* start.c. The first three take the locks that they need. */

/* Raises the links, waits that long for them, and lets traffic in. */
int ports_start(uint64_t link_wait_ns);

/* The first fails if one of its workers is lost; the second also if any port has ever failed. */
int port_stop(struct port *port);
int ports_stop(void);

int port_set_link(struct port *port, bool up);
int port_set_promiscuous(struct port *port, bool on);

/* tend.c */

int port_start_tending(struct port *port);
void port_end_tending(struct port *port); /* with no lock */

/* For drivers. The first is for any thread, workers too; the second for tend(). */
void port_wake(struct port *port);
void port_tend_within(struct port *port, uint64_t nanoseconds);

/* With no lock: has the port's thread read the device's counters, and waits unless it is held up.
 */
void port_await_refresh(struct port *port);

/* duties.c */

extern const struct worker_hooks port_worker_hooks;
int duties_create(void);
void duties_destroy(void);
void port_engage_owner(struct port *port);
void port_dismiss_owner(struct port *port);

/* Whether its owner is not turning, so that tend() must serve the device. */
bool port_needs_stand_in(const struct port *port);

/* mapping.c */

extern const struct device_hooks port_device_hooks;

/* An empty packet that this port has received. */
struct spw_packet rxq_packet_model(const struct spw_rxq *ring);

static inline struct spw_pool *port_rx_pool(const struct port *port, uint32_t queue)
{
    return port->rx_pools[queue] ? port->rx_pools[queue] : port->config.pool;
}

/* Writes off the buffers that a failed port's receive queues still hold after its stop. */
void port_abandon_buffers(struct port *port);
void port_abandon_ring(const struct spw_rxq *ring);

/*
 * failure.c: for drivers. Both take spw_error() as the reason, and log it with the recent
 * events and the queues' indices. The first is for a fault that the driver mends, and logs at most
 * once a second. The second marks the port as failed, and tells the app; it does nothing during
 * a recovery, which mends everything or fails the port itself.
 */
void port_report_fault(struct port *port);
void port_fail(struct port *port);

/* The same for a device's death, which is told even if the port has failed before. */
void port_lose_device(struct port *port);
void port_log_circumstances(const struct port *port);
void port_log_queues(const struct port *port);

/*
 * Any thread: counts one packet as tx_invalid, and leaves it the caller's. `found` is what the
 * packet has, and `limit` what it may have: bytes or segments.
 */
__attribute__((cold)) void port_count_invalid(struct port *port, const struct spw_packet *packet,
                                              enum invalid_cause cause, uint32_t found,
                                              uint32_t limit);

/* The same for a packet that is too short, or is longer than max_len. */
__attribute__((cold)) void port_count_unsendable(struct port *port, const struct spw_packet *packet,
                                                 uint32_t max_len);

/* Logs the first such packet of each cause. */
void port_log_invalid(struct port *port);

/*
 * recovery.c: for a driver that brings a dead device back, in the order of its calls. The port
 * keeps what was asked of it meanwhile, and its queues stay paused.
 */

/* Takes spw_error() as the cause of death. */
void port_begin_recovery(struct port *port);

/* Returns whether no worker can be in the driver's service() any more. */
bool port_recall_owner(struct port *port);

/* Keeps the device's counts, ends its rules, and empties the queues for its successor. */
int port_forget_device(struct port *port, size_t rxq_size, size_t txq_size);

/* The second takes spw_error() as the sentence that says why, and fails the port. */
void port_end_recovery(struct port *port);
void port_give_up_recovery(struct port *port);

/* Refuses a call that needs the device: with -EAGAIN while it is being recovered, or else -EIO. */
int port_check_device(const struct port *port);

/* link.c: for drivers. */
void port_set_link_state(struct port *port, bool up, uint32_t speed_mbps);
void port_tell_link(struct port *port);

/* config.c: fills in port->config, and finds or makes the pool. */
int port_configure(struct port *port, const struct spw_port_config *config);
int port_check_numbers(const struct port *port, struct spw_port_config *config);

/* Under the set-up lock alone: gives `next` a pool that can fill its rings beside the present ones.
 */
int port_provide_pool(const struct port *port, struct spw_port_config *next);

/* change.c: sets is_changing. It cannot wait its turn, as a change may wait for the caller. */
int port_begin_changing(struct port *port);

/* What config.c allows, and the driver says of itself. */
struct spw_port_caps port_widest_caps(const struct driver *driver);

/* rss.c: for a driver's open(), once it has set rss_table_max. Fills in port->rss. */
int port_default_rss(struct port *port);

/* What `given`, or if that is NULL the port's present RSS, comes to with that many queues. */
int port_next_rss(const struct port *port, const struct spw_rss *given, uint32_t queues,
                  struct spw_rss *rss);
bool port_has_rss(const struct port *port, const struct spw_rss *rss);
bool port_has_default_rss_table(const struct port *port);

/* stats.c */

/* Asks the device for its counts. If it refuses, the old ones stay, and the port does not fail. */
void port_refresh_counts(struct port *port);

/* Under the view. None of these asks the device. */
void port_read_stats(const struct port *port, struct spw_port_stats *stats); /* NULL: SPW_NO_PORT */
unsigned port_read_drops(const struct port *port, struct spw_counter list[ALL_DROP_REASONS]);
unsigned port_read_counters(const struct port *port, struct spw_counter list[MAX_DEVICE_COUNTERS]);
void port_read_info(const struct port *port, struct spw_port_info *info);

/* An open port's queue's counts, over all its openings. */
struct queue_counts rxq_counts(const struct port *port, uint32_t index);
struct queue_counts txq_counts(const struct port *port, uint32_t index);

/* Moves the counts of a port that is about to close into port->earlier. */
void port_keep_stats(struct port *port);
void port_keep_ring_counts(struct port *port, enum direction_of_queue direction,
                           const struct queue_use *ring); /* and of one ring that has gone */

#endif
