/* SPDX-License-Identifier: BSD-3-Clause */
#include "forward.h"

#include <string.h>

int path_init(struct path *path, unsigned from_port, unsigned to_port, unsigned queue)
{
    struct spw_port_info out = {.size = sizeof(out)};

    *path = (struct path){
        .from = spw_port_rxq(from_port, queue),
        .to = spw_port_txq(to_port, queue),
        .burst = DEFAULT_BURST,
        .update_macs = true,
        .macs = {0x02, 0, 0, 0, 0, (uint8_t)to_port},
    };
    if (!path->from || !path->to || spw_port_info(to_port, &out))
        return -1;
    memcpy(path->macs + SPW_MAC_LEN, out.mac, SPW_MAC_LEN);
    return 0;
}

unsigned forward(void *arg)
{
    const struct path *path = arg;
    struct spw_packet *packets[MAX_BURST];
    unsigned n = spw_rx_burst(path->from, packets, path->burst);

    if (!n)
        return 0;
    if (path->update_macs) {
        uint64_t first;
        uint32_t rest;

        memcpy(&first, path->macs, sizeof(first));
        memcpy(&rest, path->macs + sizeof(first), sizeof(rest));
#pragma GCC unroll 8
        for (size_t i = 0; i < n; i++) {
            uint8_t *frame = spw_packet_data(packets[i]);

            memcpy(frame, &first, sizeof(first));
            memcpy(frame + sizeof(first), &rest, sizeof(rest));
        }
    }
    spw_tx_burst_or_drop(path->to, packets, n);
    return n;
}
