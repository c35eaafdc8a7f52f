/* SPDX-License-Identifier: BSD-3-Clause */
/* Each port's own thread. It does the port's slow work, and waits for no other port. */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/manual.h"
#include "port.h"
#include "steer.h"

/* How old the figures that a scrape gets may be. */
#define REFRESH_NS (200 * NS_PER_MS)
#define RECLAIM_NS (10 * NS_PER_MS)

void port_wake(struct port *port)
{
    struct tender *tender = &port->tender;

    tender->wakers++;
    if (tender->started && !atomic_exchange(&tender->woken, true))
        eventfd_write(tender->wake_fd, 1);
    tender->wakers--;
}

void port_tend_within(struct port *port, uint64_t nanoseconds)
{
    port->tender.due_ns = min_u64(port->tender.due_ns, now_ns() + nanoseconds);
}

static void tend(struct port *port)
{
    struct tender *tender = &port->tender;
    const uint64_t asked = tender->refreshes_asked;
    void (*chores)(struct port *) =
        port->state == PORT_STOPPED ? port->driver->tend_stopped : port->driver->tend;

    if (chores)
        chores(port);
    if (asked != tender->refreshes_done || now_ns() >= tender->refresh_ns) {
        port_refresh_counts(port);
        steerer_tend(port);
        tender->refresh_ns = now_ns() + REFRESH_NS;
        if (atomic_exchange(&tender->refreshes_done, asked) != asked)
            event_raise(&any_change);
    }
    port_log_invalid(port);
    if (atomic_exchange(&port->owes_log, false))
        port_log_queues(port);
    tender->due_ns = min_u64(tender->due_ns, tender->refresh_ns);
}

static void *tend_until_the_end(void *arg)
{
    struct port *port = arg;
    struct tender *tender = &port->tender;

    for (;;) {
        struct pollfd fds[] = {{.fd = tender->wake_fd, .events = POLLIN},
                               {.fd = -1, .events = POLLIN}};
        eventfd_t ignored;

        atomic_exchange(&tender->woken, false);
        if (tender->ending)
            return NULL;
        /* Freeing a packet may call the app, so this comes before the lock. */
        const bool is_sending = queues_reclaim_unowned(port);

        lock_take(&port->lock);
        tender->due_ns = is_sending ? now_ns() + RECLAIM_NS : FOREVER;
        if (port->state != PORT_CLOSED) {
            tend(port);
            fds[1].fd = port->tend_fd;
        }
        const uint64_t due_ns = tender->due_ns, now = now_ns();
        const struct timespec left = to_timespec(due_ns > now ? due_ns - now : 0);

        lock_release(&port->lock);
        if (ppoll(fds, ARRAY_SIZE(fds), due_ns == FOREVER ? NULL : &left, NULL) > 0 &&
            fds[0].revents)
            eventfd_read(tender->wake_fd, &ignored);
    }
}

int port_start_tending(struct port *port)
{
    struct tender *tender = &port->tender;
    char name[16];

    tender->refresh_ns = 0;
    if (tender->started || is_manual())
        return 0;
    tender->ending = tender->woken = false;
    tender->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (tender->wake_fd < 0)
        return fail_no_descriptor();
    snprintf(name, sizeof(name), "spw-port-%u", port->id % SPW_MAX_PORTS);
    const int err = thread_start(&tender->thread, name, NULL, tend_until_the_end, port);

    if (err)
        close(tender->wake_fd);
    tender->started = !err;
    return err;
}

void port_end_tending(struct port *port)
{
    struct tender *tender = &port->tender;

    if (!tender->started)
        return;
    tender->ending = true;
    port_wake(port);
    pthread_join(tender->thread, NULL);
    tender->started = false;
    while (tender->wakers)
        sched_yield();
    close(tender->wake_fd);
}

static void tend_without_thread(struct port *port)
{
    queues_reclaim_unowned(port);
    lock_take(&port->lock);
    if (port->state != PORT_CLOSED)
        tend(port);
    lock_release(&port->lock);
}

/* A port that is held up, as by a command that hangs, is left with the figures that it has. */
void port_await_refresh(struct port *port)
{
    struct tender *tender = &port->tender;
    const uint64_t ticket = ++tender->refreshes_asked;

    if (is_manual())
        tend_without_thread(port);
    port_wake(port);
    while (lock_held_ns(&port->lock) < PORT_PATIENCE_NS &&
           !WAIT_UNTIL(&any_change, tender->refreshes_done >= ticket || port->state == PORT_CLOSED,
                       now_ns() + PORT_PATIENCE_NS / 4)) {
    }
}
