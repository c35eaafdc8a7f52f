/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Changing shared data under traffic, by read-copy-update (RCU).
 *
 * A writer publishes a new copy of the data, and frees the old one once no reader can hold it.
 * Every worker is a reader, and takes no lock. A pointer that a poller or a timer has read stays
 * good until that function returns. In the app's own loop, it stays good until the next
 * spw_service(). Workers are readers in liburcu's QSBR flavour, so an app may also use liburcu's
 * structures with it.
 */
#ifndef SPINWIRE_RCU_H
#define SPINWIRE_RCU_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * Reads a published pointer, as in `table = spw_rcu_read(&current)`.
 * @param slot The address of the shared pointer.
 * @return The pointer.
 * @threads A worker, or another thread after spw_rcu_enter().
 */
#define spw_rcu_read(slot) __atomic_load_n((slot), __ATOMIC_ACQUIRE)

/**
 * Publishes an object to readers.
 * @param slot The address of the shared pointer.
 * @param object The new object, which must be filled in already.
 * @return The object that it replaces, which readers may still hold.
 * @threads Any thread.
 */
#define spw_rcu_publish(slot, object) __atomic_exchange_n((slot), (object), __ATOMIC_ACQ_REL)

/** Room for the library's use, which the app puts inside an object for spw_rcu_retire(). */
struct spw_rcu_head {
    void *opaque_[4];
};

/**
 * Has a background thread call `release(object)` once no reader can hold the object. At the latest,
 * that happens in spw_cleanup().
 * @param head The room inside the object.
 * @param release The function that frees the object.
 * @param object An object that is no longer published.
 * @threads Any thread. It never blocks.
 */
void spw_rcu_retire(struct spw_rcu_head *head, void (*release)(void *object), void *object);

/**
 * Waits until no reader can hold anything that was replaced before this call. If it fails, nothing
 * may be freed.
 * @return 0, or a negative errno.
 * @retval -EDEADLK The caller is a worker, or is between spw_rcu_enter() and spw_rcu_leave().
 * @retval -EIO The app is stopping, and has given up on a stuck worker.
 * @retval -EAGAIN A thread that it needs could not be made.
 * @threads Any thread that is not a reader.
 */
int spw_rcu_synchronize(void);

/**
 * Makes the calling thread a reader until spw_rcu_leave(). The calls may nest. They do nothing on a
 * worker, unless it is one only by spw_turn_begin().
 * @threads Any thread that the app has not registered with liburcu itself.
 */
void spw_rcu_enter(void);

/**
 * Ends what spw_rcu_enter() began. The thread must no longer use the pointers that it read.
 * @threads The thread that called spw_rcu_enter().
 */
void spw_rcu_leave(void);

SPW_END_DECLS
#endif
