/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A flow table: keys of one size, each with a value that the app reads and writes in place. A value
 * is aligned to 8 bytes, and stays where it is until its flow is removed. Keys are compared byte
 * for byte, so zero any padding.
 *
 * A table has no lock, and is for one thread at a time: give each worker its own. Once it is made,
 * no call allocates or blocks. `now` is in any unit that never falls, such as spw_cycles().
 */
#ifndef SPINWIRE_TABLE_H
#define SPINWIRE_TABLE_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_table;

struct spw_table_config {
    size_t size;
    uint32_t capacity;   /* it holds exactly this many flows, up to 2^28. Default 65,536 */
    uint32_t key_size;   /* up to 128 bytes. Default: that of struct spw_tuple */
    uint32_t value_size; /* up to 4096 bytes. Default 8 */
    uint32_t numa_node;  /* SPW_NODE(n). Default: the first worker's */
    uint64_t seed;       /* of the hash, for a test that must repeat. Default: a random secret */
};

/* Takes all of its memory at once, as a pool does. After spw_init(). Not workers. */
int spw_table_create(struct spw_table **table, const struct spw_table_config *config);

/* Before or after spw_cleanup(), which leaves tables alone. NULL does nothing. Not workers. */
void spw_table_destroy(struct spw_table *table);

/*
 * Looks up an array of n keys. values[i] becomes the address of a flow's value, or NULL if there is
 * no such flow. Those found count as used at `now`, unless that is 0. Returns how many were found.
 */
SPW_HOT_ unsigned spw_table_lookup(struct spw_table *table, const void *keys, unsigned n,
                                   uint64_t now, void **values);

/*
 * The same, but adds each flow that is missing, with a value of zeros. is_new[i] tells whether this
 * key added it, so a key that comes twice is new once; `is_new` may be NULL. values[i] is NULL only
 * if the flow is missing and the table is at its capacity. Returns how many keys have a value.
 */
SPW_HOT_ unsigned spw_table_insert(struct spw_table *table, const void *keys, unsigned n,
                                   uint64_t now, void **values, bool *is_new);

/* Removes the flows of an array of n keys, and returns how many there were. */
unsigned spw_table_remove(struct spw_table *table, const void *keys, unsigned n);

/*
 * Is shown a flow that has not been used for `idle`. Returns true to have it removed, or false to
 * keep it. It may use the table, but must not remove this flow itself.
 */
typedef bool spw_table_expire_fn(const void *key, void *value, uint64_t idle, void *arg);

/*
 * Goes on round the table from where the last call stopped, and calls fn for each flow that has not
 * been used for at least `timeout`; with no fn it removes them all. Returns how many it removed.
 * `steps` bounds the work: calls whose steps add up to the capacity have looked at every flow, and
 * no call looks at a flow twice. A timeout of 0 shows every flow.
 */
unsigned spw_table_expire(struct spw_table *table, uint64_t now, uint64_t timeout, unsigned steps,
                          spw_table_expire_fn *fn, void *arg);

/* How many flows it holds. Any thread. */
uint32_t spw_table_count(const struct spw_table *table);

SPW_END_DECLS
#endif
