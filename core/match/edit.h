/* SPDX-License-Identifier: BSD-3-Clause */
/* The changes that a rule makes to a frame, in software. */
#ifndef CORE_MATCH_EDIT_H
#define CORE_MATCH_EDIT_H

#include <spinwire/packet.h>

#include "rule/rule.h"

enum { MAX_WRAPPING = 74 };

/* Writes vxlan-encap's headers, with no lengths, checksum or source port, and returns their size.
 */
uint32_t make_wrapping(const struct spw_flow_rule *rule, uint8_t wrapping[MAX_WRAPPING]);

struct edit;

/* *edit is NULL if the rule changes nothing. Release it with free(). */
int edit_create(const struct spw_flow_rule *rule, struct edit **edit);

/* How much headroom it needs. */
uint32_t edit_growth(const struct edit *edit);

/*
 * The packet has that much headroom, its headers in its first segment, and no other user. A change
 * to a header that it lacks is left out.
 */
void edit_apply(const struct edit *edit, struct spw_packet *packet);

#endif
