/* SPDX-License-Identifier: BSD-3-Clause */
#include "drops.h"

#include <assert.h>

#include "capture.h"
#include "port.h"
#include "sched/control.h"
#include "sched/worker.h"

static_assert(sizeof(drop_row) % CACHE_LINE == 0, "no two workers share a line");

static const char *const drop_names[] = {
    [SPW_DROP_RX_NO_BUFFER] = "rx_no_buffer",
    [SPW_DROP_RX_OVERSIZE] = "rx_oversize",
    [SPW_DROP_RX_FILTERED] = "rx_filtered",
    [SPW_DROP_RX_BAD_FRAME] = "rx_bad_frame",
    [SPW_DROP_RX_OVERFLOW] = "rx_overflow",
    [SPW_DROP_RX_ERROR] = "rx_error",
    [SPW_DROP_RX_STOPPED] = "rx_stopped",
    [SPW_DROP_TX_FULL] = "tx_full",
    [SPW_DROP_TX_INVALID] = "tx_invalid",
    [SPW_DROP_TX_LINK_DOWN] = "tx_link_down",
    [SPW_DROP_TX_ERROR] = "tx_error",
    [SPW_DROP_TX_STOPPED] = "tx_stopped",
    [SPW_DROP_RING_FULL] = "ring_full",
    [SPW_DROP_POOL_EMPTY] = "pool_empty",
    [SPW_DROP_APP] = "app",
    [SPW_DROP_RX_RULE] = "rx_rule",
    [SPW_DROP_TX_RULE] = "tx_rule",
    [SPW_DROP_RX_MAC_CONTROL] = "rx_mac_control",
};

/* A name is written before it is counted, so only those who add one need the lock. */
static char app_names[SPW_MAX_APP_DROP_REASONS][MAX_REASON_LEN + 1];
static atomic_uint app_name_count;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

static drop_row *portless_drops;

int drops_create(void)
{
    portless_drops = alloc_lines((spw_worker_count() + 1) * sizeof(*portless_drops));
    return portless_drops ? 0 : fail_no_memory();
}

void drops_destroy(void)
{
    free((void *)portless_drops);
    portless_drops = NULL;
    app_name_count = 0;
}

static inline bool is_reason(unsigned reason)
{
    return reason < ARRAY_SIZE(drop_names) || reason - SPW_MAX_DROP_REASONS < app_name_count;
}

const char *spw_drop_name(unsigned reason)
{
    if (!is_reason(reason))
        return NULL;
    return reason < SPW_MAX_DROP_REASONS ? drop_names[reason]
                                         : app_names[reason - SPW_MAX_DROP_REASONS];
}

unsigned drop_reason_after(unsigned reason)
{
    return reason + 1 == ARRAY_SIZE(drop_names) ? SPW_MAX_DROP_REASONS : reason + 1;
}

int drop_reason_find(const char *name)
{
    FOR_EACH_DROP_REASON (reason)
        if (!strcmp(spw_drop_name(reason), name))
            return (int)reason;
    return -1;
}

static int check_name(const char *name)
{
    const size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

    if (*name < 'a' || !len || name[len] || len > MAX_REASON_LEN)
        return fail(EINVAL,
                    "a drop reason cannot be named '%.64s'; give up to %d lower-case letters, "
                    "digits and underscores, with a letter first",
                    name, MAX_REASON_LEN);
    if (!strncmp(name, "rx_", 3) || !strncmp(name, "tx_", 3))
        return fail(EEXIST,
                    "drop reasons that start with %.3s are the library's; choose another name than "
                    "'%s'",
                    name, name);
    if (!strcmp(name, "all") || (unsigned)drop_reason_find(name) < SPW_MAX_DROP_REASONS)
        return fail(EEXIST, "'%s' is the library's name for drops; choose another", name);
    return 0;
}

int spw_drop_reason_add(const char *name, enum spw_drop_reason *reason)
{
    MAY_BLOCK_OR_RETURN();

    if (!name || !reason)
        return fail(EINVAL, "spw_drop_reason_add() was given NULL; pass a name, and a place for "
                            "the reason");
    const int err = check_name(name);
    if (err)
        return err;
    pthread_mutex_lock(&adding);
    int found = drop_reason_find(name);
    if (found < 0 && app_name_count < SPW_MAX_APP_DROP_REASONS) {
        memcpy(app_names[app_name_count], name, strlen(name) + 1);
        found = SPW_MAX_DROP_REASONS + (int)app_name_count++;
    }
    pthread_mutex_unlock(&adding);
    if (found < 0)
        return fail(ENOSPC,
                    "there is no room for the drop reason '%s', as the app has %d already; let "
                    "some drops share a reason",
                    name, SPW_MAX_APP_DROP_REASONS);
    *reason = (enum spw_drop_reason)found;
    return 0;
}

static void count_drops(drop_row *rows, enum spw_drop_reason reason, uint64_t n)
{
    if (this_worker)
        counter_add(&rows[this_worker->index][reason], n);
    else
        atomic_fetch_add(&rows[spw_worker_count()][reason], n);
}

void port_count_drops(struct port *port, enum spw_drop_reason reason, uint64_t n)
{
    count_drops(port->drops, reason, n);
}

static inline bool is_captured(void)
{
    return unlikely(atomic_load_explicit(&drop_captures, memory_order_relaxed));
}

/* `port` is NULL for SPW_NO_PORT. */
__attribute__((always_inline)) static inline void note_drops(struct port *port,
                                                             enum spw_drop_reason reason,
                                                             struct spw_packet *const *packets,
                                                             unsigned n)
{
    if (is_captured())
        capture_drops(port, reason, packets, n);
    count_drops(port ? port->drops : portless_drops, reason, n);
}

void port_note_drops(struct port *port, enum spw_drop_reason reason,
                     struct spw_packet *const *packets, unsigned n)
{
    note_drops(port, reason, packets, n);
}

void port_note_dropped_frame(struct port *port, enum spw_drop_reason reason, const void *data,
                             uint32_t at_hand, uint32_t len)
{
    if (is_captured())
        capture_dropped_frame(port, reason, data, at_hand, len);
    count_drops(port->drops, reason, 1);
}

void spw_drop(unsigned id, enum spw_drop_reason reason, struct spw_packet *const *packets,
              unsigned n)
{
    const bool is_port = id < spw_port_count();

    check_use((is_port || id == SPW_NO_PORT) && is_reason(reason),
              "spw_drop() was given port %u and reason %u", id, reason);
    if (!n)
        return;
    note_drops(is_port ? port_get(id) : NULL, is_reason(reason) ? reason : SPW_DROP_APP, packets,
               n);
    spw_packet_free_bulk(packets, n);
}

uint64_t host_drops(const struct port *port, unsigned reason)
{
    drop_row *rows = port ? port->drops : portless_drops;
    uint64_t sum = 0;

    for (unsigned row = 0; row <= spw_worker_count(); row++)
        sum += counter_read(&rows[row][reason]);
    return sum;
}
