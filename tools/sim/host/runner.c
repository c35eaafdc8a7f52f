/* SPDX-License-Identifier: BSD-3-Clause */
/* The model's thread, which serves every card that this process has open, and its lock. */
#include "host/host.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BURST = 64 };
/* Idle, the thread spins, and then naps for a share of the time that it has been idle. */
enum { SPIN_NS = 30000, SHORTEST_NAP_NS = 30000, LONGEST_NAP_NS = 4000000, NAP_SHARE = 32 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint waiters;
static bool exiting;
static __thread bool locked_here __attribute__((tls_model("initial-exec")));

static pthread_mutex_t thread_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static atomic_bool running, napping;
static atomic_uint wakes;

/* ThreadSanitizer's, if it is there. DMA is no data race, though it looks like one. */
void AnnotateIgnoreWritesBegin(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));

void model_lock(void)
{
    if (pthread_mutex_trylock(&lock)) {
        waiters++;
        pthread_mutex_lock(&lock);
        waiters--;
    }
    locked_here = true;
    if (AnnotateIgnoreWritesBegin)
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

void model_unlock(void)
{
    if (AnnotateIgnoreWritesEnd)
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    locked_here = false;
    pthread_mutex_unlock(&lock);
}

bool model_is_locked_here(void)
{
    return locked_here;
}

static void reset_after_fork(void)
{
    lock = thread_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    waiters = 0;
    running = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_after_fork);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments make a declaration. */
#define FOR_EACH_CARD(card)                                                                    \
    for (struct open_card **at = open_cards, *card; at < open_cards + shared->nic_count; at++) \
        if ((card = *at))
/* NOLINTEND(bugprone-macro-parentheses) */

static void count(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_release);
}

static void update_phase(struct open_card *card)
{
    bool ready = device_is_dead(card->device) ||
                 (device_admits_traffic(card->device) && device_has_link(card->device));
    enum phase phase = nic_phase(card->nic);

    if (ready != (phase == PHASE_RUNNING))
        card->nic->holder = holder_of(nic_pid(card->nic), ready ? PHASE_RUNNING : PHASE_STOPPED);
}

static bool none_is_starting(void)
{
    for (unsigned i = 0; i < shared->nic_count; i++)
        if (nic_phase(&shared->nics[i]) == PHASE_STARTING)
            return false;
    return true;
}

static bool serve_cards(void)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bool worked = false;

    FOR_EACH_CARD(card)
    {
        card->wire.now = now;
        worked |= device_serve(card->device, now);
        update_phase(card);
    }
    FOR_EACH_CARD(card)
    {
        if (card->nic->config.fault_count)
            schedule_faults(card, now, none_is_starting());
    }
    return worked;
}

static bool transmit(struct open_card *card)
{
    bool sent = device_transmit(card->device);

    if (sent)
        count(&card->nic->busy_turns);
    return sent;
}

static unsigned feed_cards(unsigned most)
{
    struct feed feed = {
        .most = most, .others_ready = none_is_starting(), .lock_step = shared->settings.lock_step};
    unsigned fed = 0;

    FOR_EACH_CARD(card)
    {
        feed.sending |= device_has_tx_work(card->device);
    }
    FOR_EACH_CARD(card)
    {
        feed.started = nic_phase(card->nic) == PHASE_RUNNING;
        unsigned frames = wire_feed(&card->wire, card->device, &feed);

        if (frames)
            count(&card->nic->busy_turns);
        fed += frames;
    }
    return fed;
}

/* Tells the launcher what an idle turn found. */
static void publish_idleness(struct open_card *card)
{
    bool started = nic_phase(card->nic) == PHASE_RUNNING;

    if (device_has_tx_work(card->device) || (started && wire_has_frames(&card->wire)))
        count(&card->nic->busy_turns);
    card->nic->has_unread_rx = device_has_unread_rx(card->device);
    count(&card->nic->turns);
}

static bool take_turn(void)
{
    bool frames_move = !shared->settings.lock_step && !exiting, worked = serve_cards();

    FOR_EACH_CARD(card)
    {
        /* Nobody steps a port that is being stopped, yet its driver waits for the SQs. */
        if (frames_move || !device_admits_traffic(card->device))
            worked |= transmit(card);
    }
    if (frames_move)
        worked |= feed_cards(BURST) > 0;
    if (worked || !shared->settings.until_drained)
        return worked;
    FOR_EACH_CARD(card)
    {
        publish_idleness(card);
    }
    return false;
}

/*
 * A driver never closes a failed card, and the exit ends the thread wherever it is. So frames stop
 * here, between two turns, where the tally adds up. Commands go on, for later destructors.
 */
__attribute__((destructor)) static void settle_tally(void)
{
    if (!running || locked_here)
        return;
    model_lock();
    exiting = true;
    FOR_EACH_CARD(card)
    {
        device_count_stranded(card->device);
    }
    model_unlock();
}

EXPORT unsigned spinwire_sim_step(unsigned frames);

/* Stands in for the thread under --lock-step. Returns how many frames left the wires. */
unsigned spinwire_sim_step(unsigned frames)
{
    if (!shared)
        return 0;
    model_lock();
    serve_cards();
    FOR_EACH_CARD(card)
    {
        transmit(card);
    }
    unsigned fed = feed_cards(frames);

    model_unlock();
    return fed;
}

void model_wake(void)
{
    wakes++;
    if (napping)
        syscall(SYS_futex, &wakes, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* A nap, unlike a yield, gets the CPU back soon from a worker that spins on the same one. */
static void nap(uint64_t idle_ns, unsigned wakes_seen)
{
    struct timespec length = {0, (long)MIN(SHORTEST_NAP_NS + idle_ns / NAP_SHARE, LONGEST_NAP_NS)};

    napping = true;
    syscall(SYS_futex, &wakes, FUTEX_WAIT_PRIVATE, wakes_seen, &length, NULL, 0);
    napping = false;
}

static void *run(void *unused)
{
    uint64_t last_work = clock_ns(CLOCK_MONOTONIC);

    prctl(PR_SET_NAME, MODEL_THREAD_NAME);
    prctl(PR_SET_TIMERSLACK, 1000ul);
    sched_setaffinity(0, sizeof(shared->settings.cpus), &shared->settings.cpus);
    while (running) {
        unsigned wakes_seen = wakes;

        model_lock();
        bool worked = take_turn();
        model_unlock();
        uint64_t now = clock_ns(CLOCK_MONOTONIC);

        if (worked)
            last_work = now;
        /* A mutex is not fair: without the pause, this thread would take it again at once. */
        if (waiters || now - last_work > SPIN_NS)
            nap(now - last_work, wakes_seen);
    }
    return unused;
}

static void start_thread(void)
{
    sigset_t all, before;

    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    running = true;
    if (pthread_create(&thread, NULL, run, NULL))
        running = false;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool model_follow_cards(void)
{
    bool needed = false;

    pthread_mutex_lock(&thread_lock);
    model_lock();
    FOR_EACH_CARD(card)
    {
        needed = true;
    }
    model_unlock();
    if (needed && !running) {
        start_thread();
    } else if (!needed && running) {
        running = false;
        model_wake();
        pthread_join(thread, NULL);
    }
    bool follows = running == needed;

    pthread_mutex_unlock(&thread_lock);
    return follows;
}
