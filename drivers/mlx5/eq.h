/* SPDX-License-Identifier: BSD-3-Clause */
/* An event queue of our own, with its interrupt. */
#ifndef MLX5_EQ_H
#define MLX5_EQ_H

#include "barrier.h"
#include "descriptors.h"

struct device;

enum { LOG_EQ_SIZE = 9, EQ_SIZE = 1 << LOG_EQ_SIZE };

struct eq {
    const struct eqe *entries;
    uint32_t index; /* of the next entry; it runs on freely */
    uint32_t number;
    int fd;
    volatile uint8_t *uar;
};

/* `events` has a bit for each type, 0 to 31. Completions need none: they follow their CQ. */
int mlx5_create_eq(struct device *device, uint32_t events, struct eq *eq);

/* Asks for an interrupt at the next entry, or at once if there is one. Returns the descriptor. */
int mlx5_arm_eq(const struct eq *eq);

/* The next entry, or NULL if the card has not written it. */
static inline const struct eqe *eq_peek(const struct eq *eq)
{
    const struct eqe *entry = &eq->entries[eq->index % EQ_SIZE];

    if ((load_from_card(&entry->owner) ^ eq->index >> LOG_EQ_SIZE) & 1)
        return NULL;
    order_loads_from_card();
    return entry;
}

/* Gives back the entries before `index`, at UAR_EQ_UPDATE or UAR_EQ_ARM. */
static inline void eq_release(const struct eq *eq, uint32_t doorbell)
{
    order_loads_from_card();
    store_to_card((volatile uint32_t *)(eq->uar + doorbell),
                  eq->number << 24 | (eq->index & 0xffffff));
}

#endif
