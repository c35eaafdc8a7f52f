/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * A flow table, which maps keys of one size to values that the app reads and writes in place.
 *
 * A value is aligned to 8 bytes, and stays where it is until its flow is removed. Keys are compared
 * byte for byte, so zero any padding in them.
 *
 * A table has no lock, so give each worker its own. Once it is made, no call on it allocates or
 * blocks. The time, `now`, may come from any clock that never goes back, such as spw_cycles().
 */
#ifndef SPINWIRE_TABLE_H
#define SPINWIRE_TABLE_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * @struct spw_table
 * A flow table.
 */
struct spw_table;

/** The options of spw_table_create(). */
struct spw_table_config {
    size_t size;         /**< The size of this struct, which the caller sets. */
    uint32_t capacity;   /**< Exactly how many flows fit, up to 2^28. The default is 65,536. */
    uint32_t key_size;   /**< Up to 128 bytes. The default is the size of struct spw_tuple. */
    uint32_t value_size; /**< Up to 4096 bytes. The default is 8. */
    uint32_t numa_node;  /**< Its node, as SPW_NODE(n). The default is the first worker's. */
    /** The hash's seed, for a test that must repeat. The default is a random secret. */
    uint64_t seed;
};

/**
 * Makes an empty table, which takes all of its memory at once, as a pool does.
 * @param table Receives the table, or NULL after a failure.
 * @param config The options, or NULL for the defaults.
 * @return 0, or a negative errno.
 * @retval -EINVAL An option is out of range, or `table` is NULL.
 * @retval -ENOMEM There is too little memory.
 * @retval -ENOSYS The kernel gave no random bytes for the seed.
 * @not_workers
 */
int spw_table_create(struct spw_table **table, const struct spw_table_config *config);

/**
 * Frees a table. Call it before or after spw_cleanup(), which leaves tables alone.
 * @param table The table. NULL does nothing.
 * @threads Any thread but a worker, once no other uses the table.
 */
void spw_table_destroy(struct spw_table *table);

/**
 * Looks up flows, and notes that those it finds have been used.
 * @param table The table.
 * @param keys An array of keys.
 * @param n How many there are.
 * @param now The present time, or 0 to leave the flows' times of use as they are.
 * @param values Receives the address of each flow's value, or NULL where there is no such flow.
 * @return How many it found.
 * @threads One thread at a time for each table.
 */
SPW_HOT_ unsigned spw_table_lookup(struct spw_table *table, const void *keys, unsigned n,
                                   uint64_t now, void **values);

/**
 * Looks up flows as spw_table_lookup() does, and adds each missing one with a value of zeros.
 * @param table The table.
 * @param keys An array of keys.
 * @param n How many there are.
 * @param now The present time.
 * @param values Receives the address of each flow's value, or NULL if the flow is missing and the
 *     table is full.
 * @param is_new Receives whether each key added its flow, so a key that comes twice is new once. It
 *     may be NULL.
 * @return How many of the keys have a value.
 * @threads One thread at a time for each table.
 */
SPW_HOT_ unsigned spw_table_insert(struct spw_table *table, const void *keys, unsigned n,
                                   uint64_t now, void **values, bool *is_new);

/**
 * Removes flows.
 * @param table The table.
 * @param keys An array of keys.
 * @param n How many there are.
 * @return How many flows it found and removed.
 * @threads One thread at a time for each table.
 */
unsigned spw_table_remove(struct spw_table *table, const void *keys, unsigned n);

/**
 * Decides whether to remove an idle flow. It may use the table, but must not remove this flow.
 * @param key The flow's key.
 * @param value The flow's value.
 * @param idle The time since the flow was last used.
 * @param arg What was given to spw_table_expire().
 * @return True to have the flow removed, or false to keep it.
 * @threads The caller of spw_table_expire() calls it.
 */
typedef bool spw_table_expire_fn(const void *key, void *value, uint64_t idle, void *arg);

/**
 * Removes idle flows, a few at a time. Each call continues through the table from where the last
 * one stopped, and looks at no flow twice.
 * @param table The table.
 * @param now The present time.
 * @param timeout How long a flow must have been unused. With 0, every flow counts as idle.
 * @param steps A bound on the work. Calls whose steps add up to the capacity look at every flow.
 * @param fn It is asked about each idle flow. With NULL, all idle flows are removed.
 * @param arg It is passed to `fn`.
 * @return How many flows it removed.
 * @threads One thread at a time for each table.
 */
unsigned spw_table_expire(struct spw_table *table, uint64_t now, uint64_t timeout, unsigned steps,
                          spw_table_expire_fn *fn, void *arg);

/**
 * Counts a table's flows.
 * @param table The table.
 * @return How many it holds.
 * @threads Any thread.
 */
uint32_t spw_table_count(const struct spw_table *table);

SPW_END_DECLS
#endif
