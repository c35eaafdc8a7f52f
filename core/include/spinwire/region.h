/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending from the app's own memory, without a copy. */
#ifndef SPINWIRE_REGION_H
#define SPINWIRE_REGION_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

struct spw_packet;
struct spw_region;

/*
 * Pins writable memory and gives it to every card, now and later. It must stay mapped until it is
 * unregistered, which is refused while a packet points into it. Not workers.
 */
int spw_region_register(struct spw_region **region, void *memory, size_t size);
int spw_region_unregister(struct spw_region *region);

/*
 * Makes `len` bytes of a region the data of a packet that has just been allocated. Whichever thread
 * frees the packet then calls release(arg), unless that is NULL; until then the bytes must not
 * change. Chain it behind a packet that holds the headers. Any thread.
 */
int spw_packet_attach(struct spw_packet *packet, struct spw_region *region, const void *data,
                      uint32_t len, void (*release)(void *arg), void *arg);

SPW_END_DECLS
#endif
