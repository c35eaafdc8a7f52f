/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Sending an app's own commands to a ConnectX's firmware (DevX), and reading the card's events.
 *
 * Lay out commands as the card's manual and Linux's `mlx5_ifc.h` do, with a uid of 0. The calls
 * work on any open ConnectX port. Closing the port destroys the objects and channels that are left,
 * and their handles must not be used again. After a card has been recovered, its old handles can
 * only be destroyed.
 *
 * **Shared errors.** Any call that reaches the card may give these:
 * - `-ENODEV`: The port does not exist or is not open.
 * - `-ENOTSUP`: The port is not a ConnectX's.
 * - `-EREMOTEIO`: The firmware refused. Its status and syndrome are in the output and the message.
 * - `-ETIMEDOUT`: The firmware did not answer.
 * - `-EAGAIN`: The card is being recovered.
 * - `-EIO`: The card has failed.
 * - `-ESTALE`: The handle is from before a recovery.
 */
#ifndef SPINWIRE_MLX5_H
#define SPINWIRE_MLX5_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * @struct spw_mlx5_object
 * An object that the app has made on a card.
 */
struct spw_mlx5_object;

/**
 * @struct spw_mlx5_channel
 * A queue of the events that the app has subscribed to.
 */
struct spw_mlx5_channel;

/**
 * Opens a port with no Ethernet queues, for this header and mkey.h. spw_port_close() closes it.
 * @param port The port's number.
 * @return 0, or a negative errno.
 * @retval -ENODEV There is no such port.
 * @retval -ENOTSUP The port is not a ConnectX's.
 * @retval -EBUSY The port is open already.
 * @retval -EIO The card has failed.
 * @not_workers
 */
int spw_mlx5_open(unsigned port);

/**
 * Gives the descriptor that becomes readable when the firmware has events for libmlx5. You may
 * poll it, but do not read it, because the library does that.
 * @param port The port's number.
 * @return The descriptor, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_events_fd(unsigned port);

/**
 * Sends a command that neither creates nor destroys an object, nor changes which objects one uses.
 * @param port The port's number.
 * @param in The command.
 * @param in_size Its length, at least 16 bytes.
 * @param out Receives the firmware's answer.
 * @param out_size The room in `out`, at least 16 bytes.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL A size is out of range, or the command needs another of these functions.
 * @retval -EBUSY The command would take traffic or events away from the port's own driver.
 * @not_workers
 */
int spw_mlx5_command(unsigned port, const void *in, size_t in_size, void *out, size_t out_size);

/**
 * Reads one of the card's registers.
 * @param port The port's number.
 * @param id The register's number.
 * @param data Holds the register with its index fields filled in, and receives the card's answer.
 * @param size Its length, which is a multiple of 4 bytes.
 * @return 0, -EINVAL for a wrong size, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_read_register(unsigned port, uint16_t id, void *data, size_t size);

/**
 * Writes one of the card's registers.
 * @param port The port's number.
 * @param id The register's number.
 * @param data Holds the register's index fields and new values, and receives the card's answer.
 * @param size Its length, which is a multiple of 4 bytes.
 * @return 0, -EINVAL for a wrong size, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_write_register(unsigned port, uint16_t id, void *data, size_t size);

/**
 * Sends a command that creates an object. That includes CREATE_EQ, which makes an event queue (EQ).
 * @param port The port's number.
 * @param object Receives the object.
 * @param in The command.
 * @param in_size Its length, at least 16 bytes.
 * @param out Receives the firmware's answer. It may be NULL, with an `out_size` of 0.
 * @param out_size The room in `out`, at least 16 bytes.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL A size is out of range, or the command creates no object.
 * @retval -EEXIST The app has made this flow entry, L2 table entry or VXLAN port already.
 * @retval -EBUSY The object would take traffic or events away from the port's own driver.
 * @not_workers
 */
int spw_mlx5_create(unsigned port, struct spw_mlx5_object **object, const void *in, size_t in_size,
                    void *out, size_t out_size);

/**
 * Registers memory with the card as a UMEM, which can hold rings and doorbell records.
 * @param port The port's number.
 * @param object Receives the object.
 * @param memory The memory, which must stay mapped for as long as the object lives.
 * @param size Its length in bytes.
 * @return 0, -EINVAL for a NULL address or a wrong size, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_create_umem(unsigned port, struct spw_mlx5_object **object, void *memory, size_t size);

/**
 * Makes a protection domain (PD). Unlike one from a raw ALLOC_PD command, it can have memory
 * registered in it by spw_mkey_register_in().
 * @param port The port's number.
 * @param object Receives the object.
 * @return 0, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_create_pd(unsigned port, struct spw_mlx5_object **object);

/**
 * Gives a page of doorbell registers (a UAR). Under VFIO, all such objects are the same uncached
 * page, which outlives them.
 * @param port The port's number.
 * @param object Receives the object.
 * @return 0, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_create_uar(unsigned port, struct spw_mlx5_object **object);

/**
 * Takes an MSI-X interrupt vector, for an EQ of the app's own.
 * @param port The port's number.
 * @param object Receives the object.
 * @return 0, -ENOSPC if the card has no vector left, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_create_vector(unsigned port, struct spw_mlx5_object **object);

/**
 * Sends a command that queries an object.
 * @param object The object.
 * @param in The command, which must name the object by its spw_mlx5_id().
 * @param in_size Its length, at least 16 bytes.
 * @param out Receives the firmware's answer.
 * @param out_size The room in `out`, at least 16 bytes.
 * @return 0, -EINVAL for a wrong size or a command for another object, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_query(struct spw_mlx5_object *object, const void *in, size_t in_size, void *out,
                   size_t out_size);

/**
 * Sends a command that modifies an object.
 * @param object The object.
 * @param in The command, which must name the object by its spw_mlx5_id().
 * @param in_size Its length, at least 16 bytes.
 * @param out Receives the firmware's answer.
 * @param out_size The room in `out`, at least 16 bytes.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL A size is out of range, or the command does not modify this object.
 * @retval -EBUSY The change would take traffic or events away from the port's own driver.
 * @not_workers
 */
int spw_mlx5_modify(struct spw_mlx5_object *object, const void *in, size_t in_size, void *out,
                    size_t out_size);

/**
 * Destroys an object. A dynamically connected target (DCT) is drained first.
 * @param object The object. NULL does nothing.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EBUSY Something still refers to the object. The message says what.
 * @retval -ETIMEDOUT A DCT does not drain.
 * @not_workers
 */
int spw_mlx5_destroy(struct spw_mlx5_object *object);

/**
 * Gives an object's id.
 * @param object The object.
 * @return The number by which commands refer to the object.
 * @threads Any thread.
 */
uint32_t spw_mlx5_id(const struct spw_mlx5_object *object);

/** What is known of an object. */
struct spw_mlx5_object_info {
    size_t size;        /**< The size of this struct, which the caller sets. */
    uint32_t id;        /**< The number by which commands refer to it. */
    int32_t fd;         /**< A vector's eventfd, or -1 for any other object. */
    void *address;      /**< Where a UMEM, a UAR page or an EQ's ring is. The ring starts empty. */
    const void *output; /**< The firmware's answer to the command that created it. */
    size_t output_size; /**< The length of that answer. */
};

/**
 * Describes an object.
 * @param object The object.
 * @param info Receives the description.
 * @return 0, or -EINVAL if the size of `info` is not set.
 * @threads Any thread.
 */
int spw_mlx5_object_info(const struct spw_mlx5_object *object, struct spw_mlx5_object_info *info);

/**
 * Finds the EQ that feeds a port's channels. A completion queue (CQ) must name this EQ if its
 * completions are to reach a channel.
 * @param port The port's number.
 * @return The EQ's number, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_channel_eq(unsigned port);

/** The options of spw_mlx5_channel_create(). */
struct spw_mlx5_channel_config {
    size_t size; /**< The size of this struct, which the caller sets. */
    /** Events have only their cookie, and those of one subscription merge until one is read. */
    bool omit_data;
    uint32_t capacity; /**< How many events may wait to be read. The default is 1024. */
};

/** One event from a channel. */
struct spw_mlx5_event {
    size_t size;     /**< The size of this struct, which the caller sets. */
    uint64_t cookie; /**< The cookie of its subscription. */
    uint8_t eqe[64]; /**< The EQ's entry as the card wrote it, or zeros under `omit_data`. */
};

/**
 * Makes a channel. The port's own thread passes events on to it within about 10 ms, unless another
 * call keeps the port busy.
 * @param port The port's number.
 * @param channel Receives the channel.
 * @param config The options, or NULL for the defaults.
 * @return 0, -EMFILE if no file descriptor is left, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_mlx5_channel_create(unsigned port, struct spw_mlx5_channel **channel,
                            const struct spw_mlx5_channel_config *config);

/**
 * Destroys a channel. A read that is waiting on it returns -EIO.
 * @param channel The channel. NULL does nothing.
 * @return 0, or -EDEADLK on a worker.
 * @not_workers
 */
int spw_mlx5_channel_destroy(struct spw_mlx5_channel *channel);

/**
 * Gives a channel's descriptor, for poll().
 * @param channel The channel.
 * @return A descriptor that is readable whenever spw_mlx5_channel_read() would not wait.
 * @threads Any thread.
 */
int spw_mlx5_channel_fd(const struct spw_mlx5_channel *channel);

/**
 * Subscribes a channel to all of the given events, or to none if it fails. Subscribing twice
 * gives each event twice. A subscription ends when its object is destroyed.
 * @param channel The channel.
 * @param object The object whose events are wanted, or NULL for the port's.
 * @param events The card's numbers for the types of event.
 * @param count How many there are.
 * @param cookie A value of the app's choice, which comes with each event.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL The list is empty, an event is wrong, or the object is another port's.
 * @retval -ENOSPC The port would pass on the completions of more than 400 CQs.
 * @not_workers
 */
int spw_mlx5_subscribe(struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                       const uint16_t *events, unsigned count, uint64_t cookie);

/**
 * Subscribes to one type of event, which then adds 1 to an eventfd and is not queued.
 * @param channel The channel that holds the subscription.
 * @param object The object whose event is wanted, or NULL for the port's.
 * @param event The card's number for the type of event.
 * @param fd The app's eventfd.
 * @return 0, or a negative errno, which may be one of spw_mlx5_subscribe().
 * @retval -EBADF The descriptor is not open.
 * @retval -EINVAL The descriptor is not an eventfd.
 * @not_workers
 */
int spw_mlx5_subscribe_fd(struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                          uint16_t event, int fd);

/**
 * Ends a channel's subscriptions to one type of event of one object. Queued events stay.
 * @param channel The channel.
 * @param object The object that was subscribed to, or NULL for the port.
 * @param event The card's number for the type of event.
 * @return 0, or -ENOENT if there is no such subscription.
 * @not_workers
 */
int spw_mlx5_unsubscribe(struct spw_mlx5_channel *channel, const struct spw_mlx5_object *object,
                         uint16_t event);

/**
 * Takes the oldest event from a channel.
 * @param channel The channel.
 * @param event Receives the event.
 * @param timeout_ms How long to wait for one. A negative value means until the app stops.
 * @return 0, or a negative errno.
 * @retval -EAGAIN No event came in time.
 * @retval -ECANCELED The app is stopping, and the timeout was negative.
 * @retval -EOVERFLOW Events were lost to a full channel. This comes once, before those that were
 *     kept.
 * @retval -EIO The channel was destroyed, or the card is dead and all its events have been read.
 * @retval -EDEADLK The caller is a worker, or is the control thread and gave a timeout.
 * @threads Any thread but a worker. On the control thread, the timeout must be 0.
 */
int spw_mlx5_channel_read(struct spw_mlx5_channel *channel, struct spw_mlx5_event *event,
                          int timeout_ms);

SPW_END_DECLS
#endif
