/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Linux leaves a TCP or UDP checksum for the card to finish, with the sum of the pseudo-header in
 * its field. A veth has no card, and XDP is not told, so such a frame is known by that sum. A
 * finished checksum that happens to equal it comes out as it was.
 */
#include "af_xdp.h"

#include <spinwire/checksum.h>

#include "net/headers.h"

void finish_checksum(uint8_t *frame, const struct spw_headers *headers)
{
    const uint8_t *l4 = frame + headers->l4_offset;

    if (!headers->is_whole || (headers->l4 != SPW_L4_TCP && headers->l4 != SPW_L4_UDP))
        return;
    const uint16_t field = headers->l4 == SPW_L4_TCP ? ((const struct spw_tcp *)l4)->checksum
                                                     : ((const struct spw_udp *)l4)->checksum;

    if (field == pseudo_header_sum(frame, headers, headers->end - headers->l4_offset))
        spw_l4_set_checksum(frame, headers);
}
