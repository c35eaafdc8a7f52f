/* SPDX-License-Identifier: BSD-3-Clause */
/* The way from an app's burst call to a driver. */
#include <assert.h>

#include "base/lasting.h"
#include "capture.h"
#include "mem/pool.h"
#include "offload.h"
#include "port.h"
#include "rings.h"

#define RETAKE_NS (50 * NS_PER_MS)

struct worker queue_is_free, queue_is_paused, queue_is_closed;

static rx_burst_fn take_and_receive;
static tx_burst_fn take_and_transmit;

static inline bool is_ours(const struct queue_use *use)
{
    return !SPW_CHECKED &&
           (uintptr_t)atomic_load_explicit(&use->worker, memory_order_relaxed) == this_user;
}

#define burst_of(queue) atomic_load_explicit(&(queue)->burst, memory_order_relaxed)

unsigned spw_rx_burst(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    if (unlikely(!is_ours(&queue->use)))
        return take_and_receive(queue, packets, n);
    return burst_of(queue)(queue, packets, n);
}

static inline unsigned transmit(struct spw_txq *queue, struct spw_packet *const *packets,
                                unsigned n)
{
    if (unlikely(!is_ours(&queue->use)))
        return take_and_transmit(queue, packets, n);
    return burst_of(queue)(queue, packets, n);
}

unsigned spw_tx_burst(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    return transmit(queue, packets, n);
}

__attribute__((noinline)) static unsigned drop_rest(const struct spw_txq *queue,
                                                    struct spw_packet *const *packets, unsigned n,
                                                    unsigned taken)
{
    const struct port *port = __atomic_load_n(&queue->port, __ATOMIC_RELAXED);

    spw_drop(port ? port->id : SPW_NO_PORT, SPW_DROP_TX_FULL, packets + taken, n - taken);
    return taken;
}

unsigned spw_tx_burst_or_drop(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    unsigned taken = transmit(queue, packets, n);

    return likely(taken >= n) ? taken : drop_rest(queue, packets, n, taken);
}

static bool is_usable(const struct worker *mark)
{
    return mark && mark != &queue_is_paused && mark != &queue_is_closed;
}

struct worker *queue_worker(const struct queue_use *use)
{
    struct worker *worker = use->worker;

    return is_usable(worker) && worker != &queue_is_free ? worker : NULL;
}

/*
 * The ring that a handle leads to, and its port; NULL once that port is detached. The handle may
 * turn to zeros at any moment, and does so before another device's queues are listed.
 */
static struct queue_use *follow(const void *handle, enum direction_of_queue direction,
                                struct port **port)
{
    const struct spw_rxq *queue = handle;

    *port = __atomic_load_n(&queue->port, __ATOMIC_ACQUIRE);
    struct queue_use *use = *port ? (*port)->handles.all[direction][queue->use.index] : NULL;

    return __atomic_load_n(&queue->port, __ATOMIC_ACQUIRE) ? use : NULL;
}

struct burst {
    struct port *port;
    struct queue_use *first, *use; /* the queue's ring when it began, and once it was held */
    const struct worker *before;   /* whose it was; NULL if its port is detached */
};

/*
 * Makes the queue the caller's for a burst, if it is usable. A thread that is no worker has no
 * turns to wait for, so it holds the queue until the burst ends.
 */
static struct burst begin_burst(const void *handle, enum direction_of_queue direction)
{
    struct port *port;
    struct queue_use *const first = follow(handle, direction, &port), *use = first, *now;

    if (!first)
        return (struct burst){0};
    check_use(!atomic_exchange(&first->in_burst, true),
              "two threads used a queue of port %u at once", port->id);
    for (queue_hold(use); (now = follow(handle, direction, &(struct port *){NULL})) && now != use;
         queue_hold(use = now))
        queue_let_go(use);
    const struct worker *before = use->worker;

    if (is_usable(before) && before != this_worker) {
        use->worker = this_worker ? this_worker : &queue_is_free;
        if (this_worker) {
            duties_add_queue(this_worker, use, direction);
            this_worker->did_job = true;
        }
    }
    if (this_worker)
        queue_let_go(use);
    return (struct burst){port, first, use, before};
}

static void end_burst(const struct burst *burst)
{
    if (burst->use && !this_worker)
        queue_let_go(burst->use);
    if (burst->use && SPW_CHECKED)
        burst->first->in_burst = false;
}

/* A new user's first burst comes here, those of a paused queue, and in the checked build all. */
__attribute__((noinline)) static unsigned claim_and_receive(struct spw_rxq *handle,
                                                            struct spw_packet **packets, unsigned n)
{
    const struct burst burst = begin_burst(handle, QUEUE_RX);
    struct spw_rxq *queue = (struct spw_rxq *)burst.use;

    n = is_usable(burst.before) ? burst_of(queue)(queue, packets, n) : 0;
    end_burst(&burst);
    if (SPW_CHECKED)
        packets_poison_tailroom(packets, n);
    return n;
}

__attribute__((noinline)) static unsigned
claim_and_transmit(struct spw_txq *handle, struct spw_packet *const *packets, unsigned n)
{
    for (unsigned i = 0; SPW_CHECKED && i < n; i++)
        pool_check_packet(packets[i]);
    if (SPW_CHECKED)
        packets_unpoison_tailroom(packets, n);
    const struct burst burst = begin_burst(handle, QUEUE_TX);
    struct spw_txq *queue = (struct spw_txq *)burst.use;
    const unsigned taken = is_usable(burst.before) ? burst_of(queue)(queue, packets, n) : n;

    end_burst(&burst);
    if (SPW_CHECKED)
        packets_poison_tailroom(packets + taken, n - taken);
    if (!is_usable(burst.before))
        spw_drop(burst.port ? burst.port->id : SPW_NO_PORT,
                 burst.before == &queue_is_paused ? SPW_DROP_TX_ERROR : SPW_DROP_TX_STOPPED,
                 packets, n);
    return taken;
}

unsigned spw_tx_reclaim(struct spw_txq *handle)
{
    const struct burst burst = begin_burst(handle, QUEUE_TX);
    struct spw_txq *queue = (struct spw_txq *)burst.use;
    uint64_t freed = 0;

    if (is_usable(burst.before)) {
        const uint64_t before = counter_read(&queue->packets);

        txq_reclaim(queue);
        freed = counter_read(&queue->packets) - before;
    }
    end_burst(&burst);
    return (unsigned)freed;
}

/* A handle whose queue has another ring by now comes here on every burst. */
__attribute__((noinline)) static unsigned take_and_receive(struct spw_rxq *handle,
                                                           struct spw_packet **packets, unsigned n)
{
    struct spw_rxq *queue = (struct spw_rxq *)follow(handle, QUEUE_RX, &(struct port *){NULL});

    if (queue && is_ours(&queue->use))
        return burst_of(queue)(queue, packets, n);
    return claim_and_receive(handle, packets, n);
}

__attribute__((noinline)) static unsigned
take_and_transmit(struct spw_txq *handle, struct spw_packet *const *packets, unsigned n)
{
    struct spw_txq *queue = (struct spw_txq *)follow(handle, QUEUE_TX, &(struct port *){NULL});

    if (queue && is_ours(&queue->use))
        return burst_of(queue)(queue, packets, n);
    return claim_and_transmit(handle, packets, n);
}

/* Nothing reopens a queue that is closed but queues_open(). */
static void mark(struct queue_use *use, struct worker *how)
{
    queue_hold(use);
    const struct worker *worker = queue_worker(use);

    if (worker)
        use->last_user = worker->index + 1;
    if (use->worker != &queue_is_closed)
        use->worker = how;
    queue_let_go(use);
}

void queue_pause(struct queue_use *use)
{
    mark(use, &queue_is_paused);
}

bool queue_take(struct port *port, struct queue_use *use)
{
    queue_pause(use);
    if (!use->last_user || worker_try_call(worker_get(use->last_user - 1), worker_pass, NULL))
        return true;
    port_tend_within(port, RETAKE_NS);
    return false;
}

/* A worker that sleeps is not watching the queue, and takes it again when it next polls. */
void queue_resume(struct queue_use *use)
{
    const uint32_t last_user = use->last_user;

    use->last_user = 0;
    mark(use, &queue_is_free);
    if (last_user)
        spw_worker_wake(last_user - 1);
}

void queue_close(struct queue_use *use)
{
    mark(use, &queue_is_closed);
}

void queue_add(struct port *port, enum direction_of_queue direction, struct queue_use *ring)
{
    const struct queue_use *closed = port->handles.all[direction][ring->index];

    queue_list(port, direction, ring);
    if (direction == QUEUE_RX)
        port->rxqs[ring->index]->burst = rings_receive;
    else
        port->txqs[ring->index]->burst = software_transmit;
    ring->last_user = 0;
    ring->worker = &queue_is_free;
    port->handles.all[direction][ring->index] = ring;
    if (closed)
        queue_put_spare(port, closed);
}

/* Its worker may be in a burst on the old ring, and claims the new one at its next. */
void queue_hand_over(struct queue_use *old, struct queue_use *ring,
                     enum direction_of_queue direction, _Atomic(struct queue_use *) *draining)
{
    queue_hold(old);
    const struct worker *worker = queue_worker(old);

    if (worker)
        old->last_user = worker->index + 1;
    ring->last_user = old->last_user;
    *draining = old;
    ring->worker = &queue_is_free;
    queue_port(old)->handles.all[direction][old->index] = ring;
    old->worker = &queue_is_closed;
    queue_let_go(old);
    if (worker)
        spw_worker_wake(worker->index);
}

int queue_await_user(struct queue_use *use)
{
    queue_hold(use);
    struct worker *worker = queue_worker(use);

    if (!worker && use->last_user)
        worker = worker_get(use->last_user - 1);
    queue_let_go(use);
    return worker ? worker_call(worker, worker_pass, NULL, __func__) : 0;
}

struct looking {
    struct queue_use *use;
    enum direction_of_queue direction;
    queue_look_fn *look;
};

static int look_if_ours(struct worker *worker, void *arg)
{
    const struct looking *looking = arg;
    struct queue_use *use = looking->use;

    queue_hold(use);
    const struct worker *found = use->worker;
    const int answer = !is_usable(found) ? 0
                       : found == (worker ? worker : &queue_is_free)
                           ? looking->look(use, looking->direction)
                           : -EAGAIN;

    queue_let_go(use);
    return answer;
}

int queue_look(struct queue_use *use, enum direction_of_queue direction, queue_look_fn *look)
{
    struct looking looking = {use, direction, look};
    int answer;

    do {
        struct worker *worker = queue_worker(use);

        answer = worker ? worker_call(worker, look_if_ours, &looking, __func__)
                        : look_if_ours(NULL, &looking);
    } while (answer == -EAGAIN);
    return answer;
}

void queues_open(struct port *port)
{
    for (enum direction_of_queue direction = QUEUE_RX; direction < QUEUE_DIRECTIONS; direction++) {
        for (uint32_t i = 0; i < port_queue_count(port, direction); i++) {
            struct queue_use *use = port->handles.all[direction][i];

            use->last_user = 0;
            use->worker = &queue_is_free;
        }
    }
}

void queues_close(struct port *port, cpu_set_t *users)
{
    for (enum direction_of_queue direction = QUEUE_RX; direction < QUEUE_DIRECTIONS; direction++) {
        for (uint32_t i = 0; i < port_queue_count(port, direction); i++) {
            struct queue_use *use = port->handles.all[direction][i];

            queue_close(use);
            if (use->last_user)
                CPU_SET(use->last_user - 1, users);
        }
    }
}

static bool takes_longer_way(const struct port *port, enum direction_of_queue direction,
                             uint32_t index)
{
    const struct turnover *turnover = &port->handles.turnovers[direction][index];

    return turnover->old || turnover->is_off;
}

/* Each way leads through those after it. */
static rx_burst_fn *choose_receive(const struct port *port, uint32_t index)
{
    if (port->capture_count)
        return capture_receive;
    if (takes_longer_way(port, QUEUE_RX, index))
        return rings_receive;
    if (port->software.rx_work || port->software.rx_rules)
        return software_receive;
    return port->rxqs[index]->receive;
}

static tx_burst_fn *choose_transmit(const struct port *port, uint32_t index)
{
    if (port->capture_count)
        return capture_transmit;
    if (port->software.tx_rules)
        return software_transmit;
    if (takes_longer_way(port, QUEUE_TX, index))
        return rings_transmit;
    return port->txqs[index]->transmit;
}

void queues_choose_bursts(struct port *port)
{
    for (uint32_t i = 0; port->state != PORT_CLOSED && i < port->config.rx_queues; i++)
        port->rxqs[i]->burst = choose_receive(port, i);
    for (uint32_t i = 0; port->state != PORT_CLOSED && i < port->config.tx_queues; i++) {
        port->txqs[i]->burst = choose_transmit(port, i);
        offload_keep_order(port->txqs[i]);
    }
}

static uint64_t count_without(const counter_t *counted, const counter_t *surplus, counter_t *shown)
{
    const uint64_t all = *counted, count = all - *surplus;
    uint64_t before = *shown;

    while ((int64_t)(count - before) > 0)
        if (atomic_compare_exchange_weak(shown, &before, count))
            return count;
    return before;
}

struct queue_counts ring_counts(const struct queue_use *ring)
{
    struct spw_rxq *queue = (struct spw_rxq *)ring;
    struct surplus *surplus = &queue->surplus;

    static_assert(offsetof(struct spw_rxq, surplus) == offsetof(struct spw_txq, surplus),
                  "both kinds count alike");
    return (struct queue_counts){
        count_without(&queue->packets, &surplus->packets, &surplus->shown_packets),
        count_without(&queue->bytes, &surplus->bytes, &surplus->shown_bytes)};
}

struct made_queue {
    struct queue_use *ring;
    size_t size;
    enum direction_of_queue direction;
    bool is_spare;
};

static struct queue_use *make_queue(struct port *port, enum direction_of_queue direction,
                                    uint32_t index, size_t size)
{
    struct handles *handles = &port->handles;
    struct made_queue *made = reallocarray(handles->made, handles->made_count + 1, sizeof(*made));
    struct spw_rxq *queue = made ? lasting_alloc(size) : NULL;

    handles->made = made ? made : handles->made;
    if (!queue)
        return NULL;
    queue->use = (struct queue_use){.worker = &queue_is_closed, .index = (uint16_t)index};
    queue->port = port;
    made[handles->made_count++] = (struct made_queue){&queue->use, size, direction, false};
    return &queue->use;
}

/*
 * The oldest that will do is the likeliest to be the app's handle. A closed ring may be called at
 * any moment, which reads all that comes before `packets`.
 */
void *queue_take_spare(struct port *port, enum direction_of_queue direction, uint32_t index,
                       size_t size)
{
    const size_t kept = offsetof(struct spw_rxq, packets);
    struct queue_use *ring = NULL;

    static_assert(offsetof(struct spw_rxq, port) == offsetof(struct spw_txq, port) &&
                      offsetof(struct spw_rxq, packets) == offsetof(struct spw_txq, packets) &&
                      offsetof(struct spw_rxq, bytes) == offsetof(struct spw_txq, bytes),
                  "both kinds start alike");
    for (size_t i = 0; !ring && i < port->handles.made_count; i++) {
        struct made_queue *made = &port->handles.made[i];

        if (made->is_spare && made->direction == direction && made->ring->index == index &&
            made->size >= size) {
            made->is_spare = false;
            ring = made->ring;
            memset((uint8_t *)ring + kept, 0, size - kept);
        }
    }
    if (!ring)
        ring = make_queue(port, direction, index, size);
    if (ring && direction == QUEUE_RX)
        ((struct spw_rxq *)ring)->pool = port_rx_pool(port, index);
    return ring;
}

void queue_put_spare(struct port *port, const struct queue_use *ring)
{
    for (size_t i = 0; i < port->handles.made_count; i++)
        port->handles.made[i].is_spare |= port->handles.made[i].ring == ring;
}

void queue_list(struct port *port, enum direction_of_queue direction, struct queue_use *ring)
{
    if (direction == QUEUE_RX)
        port->rxqs[ring->index] = (struct spw_rxq *)ring;
    else
        port->txqs[ring->index] = (struct spw_txq *)ring;
}

/* A change that the port's stop cut short has left them. */
static void forget_old_rings(struct port *port, enum direction_of_queue direction)
{
    for (uint32_t i = 0; i < PORT_MAX_QUEUES; i++) {
        struct turnover *turnover = &port->handles.turnovers[direction][i];

        if (turnover->old)
            queue_put_spare(port, turnover->old);
        turnover->draining = turnover->old = NULL;
    }
}

static int renew_queues(struct port *port, enum direction_of_queue direction, size_t size)
{
    struct handles *handles = &port->handles;

    forget_old_rings(port, direction);
    for (uint32_t i = 0; i < port_queue_count(port, direction); i++) {
        queue_put_spare(port, handles->all[direction][i]);
        struct queue_use *ring = queue_take_spare(port, direction, i, size);

        if (!ring)
            return fail_no_memory();
        queue_list(port, direction, ring);
        handles->all[direction][i] = ring;
    }
    return 0;
}

int port_alloc_queues(struct port *port, size_t rxq_size, size_t txq_size)
{
    port->handles.openings++;
    if (!port->rxqs)
        port->rxqs = calloc(PORT_MAX_QUEUES, sizeof(*port->rxqs));
    if (!port->txqs)
        port->txqs = calloc(PORT_MAX_QUEUES, sizeof(*port->txqs));
    if (!port->rxqs || !port->txqs)
        return fail_no_memory();
    const int err = renew_queues(port, QUEUE_RX, rxq_size);

    return err ? err : renew_queues(port, QUEUE_TX, txq_size);
}

void queues_destroy(struct port *port)
{
    struct handles *handles = &port->handles;

    for (enum direction_of_queue direction = QUEUE_RX; direction < QUEUE_DIRECTIONS; direction++) {
        forget_old_rings(port, direction);
        for (uint32_t i = 0; i < PORT_MAX_QUEUES; i++)
            handles->all[direction][i] = NULL;
    }
    while (handles->made_count)
        lasting_retire(handles->made[--handles->made_count].ring);
    free(handles->made);
    handles->made = NULL;
}

static void *find_queue(unsigned id, enum direction_of_queue direction, unsigned index)
{
    static const struct spw_rxq gone;
    const struct port *port = port_get_open(id);
    void *queue = port && index < port_queue_count(port, direction)
                      ? port->handles.all[direction][index]
                      : NULL;

    if (queue)
        return queue;
    /* An app that never closes the port may look its queue up for each burst. */
    if (id < spw_port_count() && port_get(id)->went_untold)
        return (void *)&gone;
    if (port)
        error_set("port %u has no %s queue %u, only %u numbered from 0; open it with more", id,
                  direction == QUEUE_RX ? "receive" : "transmit", index,
                  port_queue_count(port, direction));
    return NULL;
}

struct spw_rxq *spw_port_rxq(unsigned id, unsigned index)
{
    return find_queue(id, QUEUE_RX, index);
}

struct spw_txq *spw_port_txq(unsigned id, unsigned index)
{
    return find_queue(id, QUEUE_TX, index);
}
