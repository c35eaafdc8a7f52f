/* SPDX-License-Identifier: BSD-3-Clause */
/* What each worker does for ports between its turns: for the devices that it owns, and its queues.
 */
#include "offload.h"
#include "port.h"
#include "sched/watchdog.h"

/* A queue stays on the list when it goes elsewhere, until the worker next takes one. */
struct queue_list {
    struct queue_use **all;
    size_t count;
};

static struct duties {
    _Alignas(CACHE_LINE) _Atomic uint64_t owned; /* a bit for each port */
    struct queue_list queues[QUEUE_DIRECTIONS];
} * duties;

/* Every list has room for every queue, so that a burst need not allocate. Little is ever touched.
 */
static struct queue_use **list_room;

#define FOR_EACH_BIT(bit, word)         \
    for (uint64_t bit##s = (word), bit; \
         bit##s && ((bit) = (uint64_t)__builtin_ctzll(bit##s), true); bit##s &= bit##s - 1)

int duties_create(void)
{
    const size_t workers = spw_worker_count(), each = (size_t)SPW_MAX_PORTS * PORT_MAX_QUEUES;

    duties = alloc_lines((workers + 1) * sizeof(*duties));
    list_room = calloc(workers * QUEUE_DIRECTIONS * each + 1, sizeof(struct queue_use *));
    if (!duties || !list_room)
        return fail_no_memory();
    for (size_t i = 0; i < workers * QUEUE_DIRECTIONS; i++)
        duties[i / QUEUE_DIRECTIONS].queues[i % QUEUE_DIRECTIONS].all = list_room + i * each;
    return 0;
}

void duties_destroy(void)
{
    free(list_room);
    free(duties);
    list_room = NULL;
    duties = NULL;
}

void duties_add_queue(const struct worker *worker, struct queue_use *use,
                      enum direction_of_queue direction)
{
    struct queue_list *list = &duties[worker->index].queues[direction];
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++)
        if (list->all[i] != use && list->all[i]->worker == worker)
            list->all[kept++] = list->all[i];
    list->all[kept] = use;
    list->count = kept + 1;
}

/* Returns whose the queue is. */
static const struct worker *visit_if(const struct worker *whose, struct queue_use *use,
                                     enum direction_of_queue direction,
                                     const struct queue_visitor *visitor)
{
    const struct worker *found = use->worker;

    if (found != whose)
        return found;
    queue_hold(use);
    found = use->worker;
    if (found == whose && direction == QUEUE_RX)
        visitor->rx((struct spw_rxq *)use, visitor->arg);
    else if (found == whose)
        visitor->tx((struct spw_txq *)use, visitor->arg);
    queue_let_go(use);
    return found;
}

static void visit_own(const struct worker *worker, enum direction_of_queue direction,
                      const struct queue_visitor *visitor)
{
    const struct queue_list *list = &duties[worker->index].queues[direction];

    for (size_t i = 0; i < list->count; i++)
        visit_if(worker, list->all[i], direction, visitor);
}

static void visit_marked(struct port *port, const struct worker *mark,
                         const struct queue_visitor *visitor)
{
    for (uint32_t i = 0; visitor->rx && i < port->config.rx_queues; i++)
        visit_if(mark, &port->rxqs[i]->use, QUEUE_RX, visitor);
    for (uint32_t i = 0; visitor->tx && i < port->config.tx_queues; i++)
        visit_if(mark, &port->txqs[i]->use, QUEUE_TX, visitor);
}

/* Whether no worker can still be in a burst on a queue that it has lost. */
static bool has_been_passed(const struct port *port, const struct queue_use *use)
{
    return port->state == PORT_STOPPED || !use->last_user || queue_worker(use) ||
           worker_try_call(worker_get(use->last_user - 1), worker_pass, NULL);
}

/* Only a queue that is paused or closed needs the port's lock, which a slow command may hold. */
static bool visit_unowned(struct port *port, const struct queue_visitor *visitor)
{
    bool any_stopped = false, whole = true;
    struct queue_use *use;

    for (enum direction_of_queue direction = QUEUE_RX; direction < QUEUE_DIRECTIONS; direction++) {
        const bool is_wanted = direction == QUEUE_RX ? !!visitor->rx : !!visitor->tx;

        for (uint32_t i = 0;
             is_wanted && i < PORT_MAX_QUEUES && (use = port->handles.all[direction][i]); i++) {
            const struct worker *found = visit_if(&queue_is_free, use, direction, visitor);

            any_stopped |= found == &queue_is_paused || (found == &queue_is_closed && !i);
        }
    }
    if (!any_stopped || port->state == PORT_CLOSED)
        return true;
    if (!lock_try(&port->lock, PORT_PATIENCE_NS))
        return false;
    for (uint32_t i = 0; port->state != PORT_CLOSED && i < port->config.rx_queues; i++)
        whole &= has_been_passed(port, &port->rxqs[i]->use);
    for (uint32_t i = 0; port->state != PORT_CLOSED && i < port->config.tx_queues; i++)
        whole &= has_been_passed(port, &port->txqs[i]->use);
    if (whole && port->state != PORT_CLOSED) {
        visit_marked(port, &queue_is_paused, visitor);
        visit_marked(port, &queue_is_closed, visitor);
    }
    lock_release(&port->lock);
    return whole;
}

bool queues_visit(const struct worker *worker, const struct queue_visitor *visitor)
{
    bool whole = true;

    if (worker && visitor->rx)
        visit_own(worker, QUEUE_RX, visitor);
    if (worker && visitor->tx)
        visit_own(worker, QUEUE_TX, visitor);
    for (unsigned id = 0; !worker && id < spw_port_count(); id++)
        whole &= port_get(id)->state == PORT_CLOSED || visit_unowned(port_get(id), visitor);
    return whole;
}

void port_engage_owner(struct port *port)
{
    struct worker *owner = port->owner;

    if (!owner || !port->driver->service || port->condition != DEVICE_WELL)
        return;
    CPU_SET(owner->index, &port->servers);
    duties[owner->index].owned |= UINT64_C(1) << port->id;
    worker_rouse(owner);
}

void port_dismiss_owner(struct port *port)
{
    const struct worker *owner = port->owner;

    if (owner)
        duties[owner->index].owned &= ~(UINT64_C(1) << port->id);
}

bool port_needs_stand_in(const struct port *port)
{
    const struct worker *owner = port->owner;

    return !owner || !owner->running || owner->is_guest || worker_is_late(owner);
}

int spw_port_set_owner(unsigned id, unsigned index)
{
    PORT_LOCK_OR_RETURN(id);
    struct port *port = port_get(id);
    struct worker *before = port->owner, *worker = worker_get(index);

    if (!worker)
        return -EINVAL;
    port_dismiss_owner(port);
    if (before && worker_try_call(before, worker_pass, NULL))
        CPU_CLR(before->index, &port->servers);
    port->owner = worker;
    if (port_is_running(port))
        port_engage_owner(port);
    port_wake(port);
    return 0;
}

static void service(struct worker *worker)
{
    FOR_EACH_BIT(id, duties[worker->index].owned)
    {
        struct port *port = port_get((unsigned)id);

        port->driver->service(port);
    }
}

/* Returns whether packets are still on their way out. */
static inline bool reclaim_if(const struct worker *whose, struct queue_use *use)
{
    struct spw_txq *queue = (struct spw_txq *)use;

    if (use->worker != whose)
        return false;
    queue_hold(use);
    const bool is_sending = use->worker == whose && txq_reclaim(queue);

    queue_let_go(use);
    return is_sending;
}

static bool reclaim(struct worker *worker)
{
    const struct queue_list *list = &duties[worker->index].queues[QUEUE_TX];
    bool is_sending = false;

    for (size_t i = 0; i < list->count; i++)
        is_sending |= reclaim_if(worker, list->all[i]);
    return is_sending;
}

bool queues_reclaim_unowned(struct port *port)
{
    struct queue_use *use;
    bool is_sending = false;

    for (size_t i = 0; i < PORT_MAX_QUEUES && (use = port->handles.all[QUEUE_TX][i]); i++) {
        struct worker *worker = queue_worker(use);

        if (worker)
            guest_release_if_away(worker);
        is_sending |= reclaim_if(&queue_is_free, use);
    }
    return is_sending;
}

static void free_txq(struct spw_txq *queue, void *unused)
{
    (void)unused;
    queue->use.worker = &queue_is_free;
    port_wake(queue->port);
}

static void leave(struct worker *worker)
{
    visit_own(worker, QUEUE_TX, &(struct queue_visitor){.tx = free_txq});
}

static bool owns_devices(const struct worker *worker)
{
    return duties[worker->index].owned;
}

static void arm_queue(struct spw_rxq *queue, void *worker)
{
    const struct turnover *turnover = &queue->port->handles.turnovers[QUEUE_RX][queue->use.index];

    if (queue->arm && !turnover->is_off)
        sleeper_watch(worker, turnover->draining ? -1 : queue->arm(queue));
}

static void arm(struct worker *worker)
{
    visit_own(worker, QUEUE_RX, &(struct queue_visitor){.rx = arm_queue, .arg = worker});
    FOR_EACH_BIT(id, duties[worker->index].owned)
    {
        struct port *port = port_get((unsigned)id);
        int fds[PORT_WAKE_FDS];

        port->driver->arm(port, fds);
        for (size_t i = 0; i < PORT_WAKE_FDS; i++)
            sleeper_watch(worker, fds[i]);
    }
}

static void call_stand_ins(const struct worker *worker)
{
    FOR_EACH_BIT(id, duties[worker->index].owned)
    {
        port_wake(port_get((unsigned)id));
    }
}

/* The watchdog must not wait, so each port tells of its own. */
static void log_queues(void)
{
    for (unsigned id = 0; id < spw_port_count(); id++) {
        port_get(id)->owes_log = true;
        port_wake(port_get(id));
    }
}

const struct worker_hooks port_worker_hooks = {
    .service = service,
    .flush = tx_buffers_flush,
    .reclaim = reclaim,
    .owns_devices = owns_devices,
    .arm = arm,
    .leave = leave,
    .is_away = call_stand_ins,
    .log_queues = log_queues,
};
