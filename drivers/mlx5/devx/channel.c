/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Event channels, which the kernel gives its DevX users and VFIO does not. The port's thread fills
 * them, so no reader can hold up a worker. Subscriptions are under the port's lock; a channel's
 * queue has a lock of its own, so that a reader can wait.
 */
#include "devx.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <spinwire/runtime.h>

#include "base/wait.h"
#include "sched/control.h"

enum { DEFAULT_CAPACITY = 1024 };

/* Every armed CQ may have an event in the driver's EQ, where link and error events need room too.
 */
enum { MOST_CQS_WATCHED = 400 };
static_assert(MOST_CQS_WATCHED + 100 <= EQ_SIZE, "the EQ has room to spare");

struct subscription {
    struct subscription *next;
    const struct spw_mlx5_object *object;
    uint16_t event;
    int fd; /* our copy of the app's eventfd, or -1 */
    uint64_t cookie;
    uint64_t serial;
};

struct record {
    struct record *next;
    uint64_t serial; /* of its subscription */
    struct spw_mlx5_event event;
};

struct spw_mlx5_channel {
    struct spw_mlx5_channel *next;
    struct device *device;
    struct spw_mlx5_channel_config config;
    struct subscription *subscriptions;
    uint64_t serials;
    int fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct record *oldest, **end;
    uint32_t queued;
    uint64_t lost;
    unsigned readers;
    bool closing, card_died;
};

int spw_mlx5_channel_eq(unsigned port)
{
    PORT_LOCK_OR_RETURN(port);
    struct device *device;
    int err = mlx5_find_device(port, &device);

    return err ? err : (int)device->eq.number;
}

int spw_mlx5_channel_create(unsigned port, struct spw_mlx5_channel **result,
                            const struct spw_mlx5_channel_config *given)
{
    PORT_LOCK_OR_RETURN(port);
    struct spw_mlx5_channel_config config;
    struct device *device;
    int err = sized_in(&config, sizeof(config), given, "spw_mlx5_channel_config");

    if (err || (err = mlx5_find_device(port, &device)))
        return err;
    struct spw_mlx5_channel *channel = malloc(sizeof(*channel));
    if (!channel)
        return fail_no_memory();
    config.capacity = config.capacity ? config.capacity : DEFAULT_CAPACITY;
    *channel = (struct spw_mlx5_channel){.next = device->channels,
                                         .device = device,
                                         .config = config,
                                         .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER,
                                         .end = &channel->oldest};
    if (channel->fd < 0) {
        free(channel);
        return fail_no_descriptor();
    }
    device->channels = *result = channel;
    return 0;
}

int spw_mlx5_channel_fd(const struct spw_mlx5_channel *channel)
{
    return channel->fd;
}

/* Ends those that `matches`, or with NULL all of them. Returns how many. */
static unsigned end_subscriptions(struct spw_mlx5_channel *channel,
                                  bool (*matches)(const struct subscription *,
                                                  const struct subscription *),
                                  const struct subscription *like)
{
    unsigned count = 0;

    for (struct subscription **link = &channel->subscriptions, *one; (one = *link);) {
        if (matches && !matches(one, like)) {
            link = &one->next;
            continue;
        }
        *link = one->next;
        if (one->fd >= 0)
            close(one->fd);
        free(one);
        count++;
    }
    return count;
}

static bool same_object(const struct subscription *a, const struct subscription *b)
{
    return a->object == b->object;
}

static bool same_event(const struct subscription *a, const struct subscription *b)
{
    return a->object == b->object && a->event == b->event;
}

static bool made_since(const struct subscription *a, const struct subscription *b)
{
    return a->serial > b->serial;
}

void mlx5_end_subscriptions(const struct spw_mlx5_object *object)
{
    for (struct spw_mlx5_channel *channel = object->device->channels; channel;
         channel = channel->next)
        end_subscriptions(channel, same_object, &(struct subscription){.object = object});
}

/* Under the channel's lock. Readers with no timeout wait for `any_change`, which a stop raises too.
 */
static void wake_readers(struct spw_mlx5_channel *channel)
{
    pthread_cond_broadcast(&channel->changed);
    if (channel->readers)
        event_raise(&any_change);
}

static void destroy(struct spw_mlx5_channel **link)
{
    struct spw_mlx5_channel *channel = *link;

    *link = channel->next;
    end_subscriptions(channel, NULL, NULL);
    pthread_mutex_lock(&channel->lock);
    channel->closing = true;
    wake_readers(channel);
    while (channel->readers)
        pthread_cond_wait(&channel->changed, &channel->lock);
    pthread_mutex_unlock(&channel->lock);
    for (struct record *record; (record = channel->oldest); free(record))
        channel->oldest = record->next;
    close(channel->fd);
    free(channel);
}

int spw_mlx5_channel_destroy(struct spw_mlx5_channel *channel)
{
    if (!channel)
        return 0;
    PORT_LOCK_OR_RETURN(channel->device->port->id);
    for (struct spw_mlx5_channel **link = &channel->device->channels; *link;
         link = &(*link)->next) {
        if (*link == channel) {
            destroy(link);
            break;
        }
    }
    return 0;
}

void mlx5_destroy_channels(struct device *device)
{
    while (device->channels)
        destroy(&device->channels);
}

static int check_event(const struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                       uint16_t event)
{
    int err = mlx5_check_alive(channel->device);

    if (err || (object && (err = mlx5_check_alive(object->device))))
        return err;
    if (object && object->device != channel->device)
        return fail(EINVAL, "the object is another port's; make a channel on that port");
    if (!mlx5_has_event(channel->device, object, event))
        return fail(
            EINVAL, "%s%s has no event %#x on this card; docs/reference/devx.md lists the events",
            object ? "a " : "the port", object ? mlx5_kind_name(object->name.kind) : "", event);
    return 0;
}

static bool has_completions_watched(const struct spw_mlx5_object *cq)
{
    for (const struct spw_mlx5_channel *channel = cq->device->channels; channel;
         channel = channel->next)
        for (const struct subscription *one = channel->subscriptions; one; one = one->next)
            if (one->object == cq && one->event == EVENT_COMPLETION)
                return true;
    return false;
}

static int check_room_for_completions(const struct spw_mlx5_object *cq)
{
    unsigned others = 0;

    for (const struct spw_mlx5_object *one = cq->device->app_objects; one; one = one->older)
        others += one != cq && one->name.kind == KIND_CQ && has_completions_watched(one);
    if (others >= MOST_CQS_WATCHED)
        return fail(ENOSPC,
                    "the channels' EQ holds the completion events of only %d CQs; unsubscribe "
                    "some, or give the rest an EQ of their own",
                    MOST_CQS_WATCHED);
    return 0;
}

static int subscribe(struct spw_mlx5_channel *channel, struct subscription wanted)
{
    struct subscription **link = &channel->subscriptions;
    int err = check_event(channel, wanted.object, wanted.event);

    if (!err && wanted.object && wanted.event == EVENT_COMPLETION)
        err = check_room_for_completions(wanted.object);
    if (err)
        return err;
    while (*link)
        link = &(*link)->next;
    if (!(*link = malloc(sizeof(wanted))))
        return fail_no_memory();
    wanted.serial = ++channel->serials;
    **link = wanted;
    return 0;
}

int spw_mlx5_subscribe(struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                       const uint16_t *events, unsigned count, uint64_t cookie)
{
    PORT_LOCK_OR_RETURN(channel->device->port->id);
    const struct subscription before = {.serial = channel->serials};
    int err = count ? 0 : fail(EINVAL, "the list of events is empty; give at least one");

    for (unsigned i = 0; !err && i < count; i++)
        err = subscribe(channel,
                        (struct subscription){
                            .object = object, .event = events[i], .fd = -1, .cookie = cookie});
    if (err)
        end_subscriptions(channel, made_since, &before);
    return err;
}

/* A write to a pipe or a socket could block the port's thread. Without /proc, trust the app. */
static bool is_eventfd(int fd)
{
    char path[32], target[32] = "";

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof(target) - 1) < 0 ||
           !strcmp(target, "anon_inode:[eventfd]");
}

int spw_mlx5_subscribe_fd(struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                          uint16_t event, int fd)
{
    PORT_LOCK_OR_RETURN(channel->device->port->id);
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return fail(EBADF, "descriptor %d cannot be used: %s; pass an open eventfd", fd,
                    strerror(errno));
    int err = is_eventfd(copy)
                  ? subscribe(channel,
                              (struct subscription){.object = object, .event = event, .fd = copy})
                  : fail(EINVAL, "descriptor %d is no eventfd; make one with eventfd()", fd);
    if (err)
        close(copy);
    return err;
}

int spw_mlx5_unsubscribe(struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                         uint16_t event)
{
    PORT_LOCK_OR_RETURN(channel->device->port->id);

    if (!end_subscriptions(channel, same_event,
                           &(struct subscription){.object = object, .event = event}))
        return fail(ENOENT,
                    "the channel has no such subscription to event %#x; pass the same object",
                    event);
    return 0;
}

static bool is_queued(const struct spw_mlx5_channel *channel,
                      const struct subscription *subscription)
{
    const struct record *record = channel->oldest;

    while (record && record->serial != subscription->serial)
        record = record->next;
    return record;
}

/* With omit_data the queue is bounded by the number of subscriptions. */
static void enqueue(struct spw_mlx5_channel *channel, const struct subscription *subscription,
                    const struct eqe *event)
{
    const bool omit = channel->config.omit_data;

    if (omit && is_queued(channel, subscription))
        return;
    struct record *record =
        omit || channel->queued < channel->config.capacity ? calloc(1, sizeof(*record)) : NULL;
    if (record) {
        record->serial = subscription->serial;
        record->event.cookie = subscription->cookie;
        memcpy(record->event.eqe, event, omit ? 0 : sizeof(*event));
        *channel->end = record;
        channel->end = &record->next;
        channel->queued++;
    } else {
        channel->lost++;
    }
    eventfd_write(channel->fd, 1);
    wake_readers(channel);
}

void mlx5_tell_channels(struct device *device, const struct eqe *event)
{
    for (struct spw_mlx5_channel *channel = device->channels; channel; channel = channel->next) {
        pthread_mutex_lock(&channel->lock);
        for (const struct subscription *one = channel->subscriptions; one; one = one->next) {
            if (one->event != event->type || (one->object && !mlx5_is_about(event, one->object)))
                continue;
            if (one->fd >= 0)
                eventfd_write(one->fd, 1);
            else
                enqueue(channel, one, event);
        }
        pthread_mutex_unlock(&channel->lock);
    }
}

void mlx5_tend_channels(const struct device *device)
{
    for (struct spw_mlx5_channel *channel = device->channels; device->dead && channel;
         channel = channel->next) {
        pthread_mutex_lock(&channel->lock);
        if (!channel->card_died)
            eventfd_write(channel->fd, 1);
        channel->card_died = true;
        wake_readers(channel);
        pthread_mutex_unlock(&channel->lock);
    }
}

static bool has_news(const struct spw_mlx5_channel *channel)
{
    return channel->oldest || channel->lost || channel->closing || channel->card_died;
}

static void wait_for_event(struct spw_mlx5_channel *channel, int timeout_ms)
{
    const struct timespec deadline = to_timespec(now_ns() + (uint64_t)timeout_ms * NS_PER_MS);
    int expired = 0;

    channel->readers++;
    while (!has_news(channel) && !expired)
        expired =
            pthread_cond_clockwait(&channel->changed, &channel->lock, CLOCK_MONOTONIC, &deadline);
    channel->readers--;
}

/* Keeps the lock if the wait is over, so that no other reader takes the news meanwhile. */
static bool lock_if_woken(struct spw_mlx5_channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    if (has_news(channel) || spw_stopping())
        return true;
    pthread_mutex_unlock(&channel->lock);
    return false;
}

static int wait_until_stopped(struct spw_mlx5_channel *channel)
{
    channel->readers++;
    pthread_mutex_unlock(&channel->lock);
    WAIT_UNTIL(&any_change, lock_if_woken(channel), FOREVER);
    channel->readers--;
    return has_news(channel) ? 0 : fail(ECANCELED, "the app is stopping; stop reading the channel");
}

static int dequeue(struct spw_mlx5_channel *channel, struct spw_mlx5_event *event)
{
    struct record *record = channel->oldest;
    unsigned long long lost = channel->lost;

    if (channel->closing) {
        pthread_cond_broadcast(&channel->changed);
        return fail(EIO, "the channel was destroyed; stop reading it");
    }
    channel->lost = 0;
    if (lost)
        return fail(EOVERFLOW,
                    "%llu events found the channel full; read sooner, or raise its capacity", lost);
    if (!record && channel->card_died)
        return fail(EIO, "the card has failed, and has no more events; destroy the channel");
    if (!record)
        return fail_with_text(EAGAIN, "the channel has no event; read it again later");
    int err = sized_out(event, &record->event, sizeof(record->event), "spw_mlx5_event");
    if (err)
        return err;
    if (!(channel->oldest = record->next))
        channel->end = &channel->oldest;
    channel->queued--;
    free(record);
    return 0;
}

int spw_mlx5_channel_read(struct spw_mlx5_channel *channel, struct spw_mlx5_event *event,
                          int timeout_ms)
{
    int err = refuse_worker(__func__);
    eventfd_t count;

    if (err)
        return err;
    if (timeout_ms && is_control_thread())
        return fail(EDEADLK, "the control thread has the app's other callbacks to make, so it "
                             "cannot wait on a channel; give a timeout of 0");
    pthread_mutex_lock(&channel->lock);
    if (timeout_ms < 0)
        err = wait_until_stopped(channel);
    else
        wait_for_event(channel, timeout_ms);
    if (!err)
        err = dequeue(channel, event);
    if (!channel->oldest && !channel->card_died)
        eventfd_read(channel->fd, &count);
    pthread_mutex_unlock(&channel->lock);
    return err;
}
