/* SPDX-License-Identifier: BSD-3-Clause */
/* The way from an app's burst call to a driver, and which worker has which queue. */
#include "pool.h"
#include "port.h"

unsigned spw_rx_burst(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    return queue->burst(queue, packets, n);
}

unsigned spw_tx_burst(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    return queue->burst(queue, packets, n);
}

unsigned spw_tx_burst_or_drop(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    unsigned taken = queue->burst(queue, packets, n);

    if (unlikely(taken < n))
        spw_drop(queue->port->id, SPW_DROP_TX_FULL, packets + taken, n - taken);
    return taken;
}

/* Returns true if the queue has just become this worker's. */
static bool claim(_Atomic(struct worker *) *owner, const struct port *port)
{
    struct worker *before = NULL;

    if (this_worker && atomic_compare_exchange_strong(owner, &before, this_worker))
        return true;
    before = atomic_load(owner);
    check_use(before == this_worker,
              "a queue of port %u belongs to worker %u, but another thread used it", port->id,
              before ? before->index : 0);
    return false;
}

/* A queue's first burst comes here, and in the checked build every one. */
static unsigned claim_and_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    if (claim(&queue->worker, queue->port)) {
        queue->next = this_worker->rxqs;
        this_worker->rxqs = queue;
        if (!SPW_CHECKED)
            queue->burst = queue->receive;
    }
    return queue->receive(queue, packets, n);
}

static unsigned claim_and_transmit(struct spw_txq *queue, struct spw_packet *const *packets,
                                   unsigned n)
{
    if (claim(&queue->worker, queue->port)) {
        queue->next = this_worker->txqs;
        this_worker->txqs = queue;
        if (!SPW_CHECKED)
            queue->burst = queue->transmit;
    }
    if (!SPW_CHECKED)
        return queue->transmit(queue, packets, n);
    for (unsigned i = 0; i < n; i++)
        pool_check_packet(packets[i]);
    return queue->transmit(queue, packets, n);
}

int port_alloc_queues(struct port *port, size_t rxq_size, size_t txq_size)
{
    port->rxqs = calloc(port->config.rx_queues, sizeof(*port->rxqs));
    port->txqs = calloc(port->config.tx_queues, sizeof(*port->txqs));
    if (!port->rxqs || !port->txqs)
        return fail_no_memory();
    for (uint32_t i = 0; i < port->config.rx_queues; i++) {
        if (!(port->rxqs[i] = alloc_lines(rxq_size)))
            return fail_no_memory();
        *port->rxqs[i] =
            (struct spw_rxq){.burst = claim_and_receive, .port = port, .pool = port->config.pool};
    }
    for (uint32_t i = 0; i < port->config.tx_queues; i++) {
        if (!(port->txqs[i] = alloc_lines(txq_size)))
            return fail_no_memory();
        *port->txqs[i] = (struct spw_txq){.burst = claim_and_transmit, .port = port};
    }
    return 0;
}

void queues_free(struct port *port)
{
    for (uint32_t i = 0; port->rxqs && i < port->config.rx_queues; i++)
        free(port->rxqs[i]);
    for (uint32_t i = 0; port->txqs && i < port->config.tx_queues; i++)
        free(port->txqs[i]);
    free(port->rxqs);
    free(port->txqs);
    port->rxqs = NULL;
    port->txqs = NULL;
}

struct spw_packet port_packet_model(const struct port *port)
{
    struct spw_packet model = port->config.pool->fresh;

    model.port_ = (uint16_t)port->id;
    return model;
}

static unsigned receive_nothing(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    (void)queue, (void)packets, (void)n;
    return 0;
}

static unsigned transmit_nothing(struct spw_txq *queue, struct spw_packet *const *packets,
                                 unsigned n)
{
    (void)queue, (void)packets, (void)n;
    return 0;
}

static int retire_on_worker(struct worker *worker, void *port)
{
    for (struct spw_rxq **link = &worker->rxqs, *queue; (queue = *link);) {
        if (queue->port == port)
            *link = queue->next;
        else
            link = &queue->next;
    }
    for (struct spw_txq **link = &worker->txqs, *queue; (queue = *link);) {
        if (queue->port == port)
            *link = queue->next;
        else
            link = &queue->next;
    }
    return 0;
}

void queues_retire(struct port *port)
{
    for (unsigned i = 0; i < spw_worker_count(); i++)
        worker_call(worker_get(i), retire_on_worker, port, __func__);
    for (uint32_t i = 0; i < port->config.rx_queues; i++) {
        port->rxqs[i]->burst = receive_nothing;
        atomic_store(&port->rxqs[i]->worker, NULL);
    }
    for (uint32_t i = 0; i < port->config.tx_queues; i++) {
        port->txqs[i]->burst = transmit_nothing;
        atomic_store(&port->txqs[i]->worker, NULL);
    }
}

void ports_count_held(const struct worker *worker, const struct spw_pool *pool,
                      struct spw_pool_stats *stats)
{
    for (unsigned id = 0; id < spw_port_count(); id++) {
        const struct port *port = port_get(id);

        for (uint32_t i = 0; port->state != PORT_CLOSED && i < port->config.rx_queues; i++)
            if (port->rxqs[i]->count_held && atomic_load(&port->rxqs[i]->worker) == worker)
                stats->in_rx += port->rxqs[i]->count_held(port->rxqs[i], pool);
        for (uint32_t i = 0; port->state != PORT_CLOSED && i < port->config.tx_queues; i++)
            if (port->txqs[i]->count_held && atomic_load(&port->txqs[i]->worker) == worker)
                stats->in_tx += port->txqs[i]->count_held(port->txqs[i], pool);
    }
}

static bool has_queue(const struct port *port, const char *kind, unsigned index, uint32_t count)
{
    if (index >= count)
        error_set("port %u has no %s queue %u, only %u numbered from 0; open it with more",
                  port->id, kind, index, count);
    return index < count;
}

struct spw_rxq *spw_port_rxq(unsigned id, unsigned index)
{
    const struct port *port = port_get_open(id);

    return port && has_queue(port, "receive", index, port->config.rx_queues) ? port->rxqs[index]
                                                                             : NULL;
}

struct spw_txq *spw_port_txq(unsigned id, unsigned index)
{
    const struct port *port = port_get_open(id);

    return port && has_queue(port, "transmit", index, port->config.tx_queues) ? port->txqs[index]
                                                                              : NULL;
}
