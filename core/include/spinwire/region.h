/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Sending from the app's own memory, without a copy.
 */
#ifndef SPINWIRE_REGION_H
#define SPINWIRE_REGION_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_packet;

/**
 * @struct spw_region
 * A range of the app's memory that every card can read.
 */
struct spw_region;

/**
 * Pins some memory, and gives it to every card, including those that are opened later.
 * @param region Receives the region.
 * @param memory Writable memory, which must stay mapped until it is unregistered.
 * @param size Its length in bytes.
 * @return 0, or a negative errno.
 * @retval -EINVAL The address is NULL, or the size is 0.
 * @retval -ENOMEM Too little memory may be locked.
 * @retval -ENOSPC There are 256 pools and regions already.
 * @not_workers
 */
int spw_region_register(struct spw_region **region, void *memory, size_t size);

/**
 * Takes a region back from the cards.
 * @param region The region. NULL does nothing.
 * @return 0, or -EBUSY while a packet points into it.
 * @not_workers
 */
int spw_region_unregister(struct spw_region *region);

/**
 * Makes some bytes of a region the data of a packet. They must not change until the packet is
 * freed. To put headers in front of them, chain this packet behind one that holds the headers.
 * @param packet A packet that has just been allocated.
 * @param region The region that holds the bytes.
 * @param data The first byte.
 * @param len How many bytes there are.
 * @param release The thread that frees the packet calls this. It may be NULL.
 * @param arg It is passed to `release`.
 * @return 0, or a negative errno.
 * @retval -ERANGE The bytes are not all in the region.
 * @retval -EINVAL The packet has data already, or is chained or shared.
 * @threads The thread that holds the packet.
 */
int spw_packet_attach(struct spw_packet *packet, struct spw_region *region, const void *data,
                      uint32_t len, void (*release)(void *arg), void *arg);

SPW_END_DECLS
#endif
