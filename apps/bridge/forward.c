/* SPDX-License-Identifier: BSD-3-Clause */
#include "forward.h"

#include <string.h>

#include "mac_table.h"

_Atomic uint64_t switched_ports;

static enum spw_drop_reason bad_source, link_local, same_port, no_outlet;

int name_drops(void)
{
    return spw_drop_reason_add("bad_source", &bad_source) ||
           spw_drop_reason_add("link_local", &link_local) ||
           spw_drop_reason_add("same_port", &same_port) ||
           spw_drop_reason_add("no_outlet", &no_outlet);
}

static uint64_t drop(struct spw_packet *packet, unsigned from, enum spw_drop_reason reason)
{
    spw_drop(from, reason, &packet, 1);
    return 0;
}

/* Returns the ports that a frame goes to, as a mask. If there are none, it has been dropped. */
static uint64_t route(struct spw_packet *packet, unsigned from, uint64_t others)
{
    static const uint8_t reserved[] = {0x01, 0x80, 0xc2, 0x00, 0x00}, nobody[SPW_MAC_LEN];
    const uint8_t *destination = spw_packet_data(packet), *source = destination + SPW_MAC_LEN;

    if (source[0] & 1 || !memcmp(source, nobody, SPW_MAC_LEN))
        return drop(packet, from, bad_source);
    mac_table_learn(source, from);
    /* Pause, LACP and LLDP end at a bridge. Spanning tree passes, so that others can see loops. */
    if (!memcmp(destination, reserved, sizeof(reserved)) && destination[5] && destination[5] < 16)
        return drop(packet, from, link_local);
    int to = destination[0] & 1 ? -1 : mac_table_find(destination);
    const uint64_t ports = to < 0 ? others : others & UINT64_C(1) << to;

    return ports ? ports : drop(packet, from, to == (int)from ? same_port : no_outlet);
}

unsigned bridge(void *arg)
{
    struct input *input = arg;
    struct spw_packet *packets[BURST];
    unsigned n = spw_rx_burst(input->queue, packets, BURST);
    const uint64_t others = switched_ports & ~(UINT64_C(1) << input->port);
    uint64_t used = 0;

    for (unsigned i = 0; i < n; i++) {
        uint64_t ports = route(packets[i], input->port, others);

        if (ports & (ports - 1)) {
            unsigned copies = (unsigned)__builtin_popcountll(ports) - 1;

            spw_packet_share(packets[i], copies);
            input->copies += copies;
        }
        for (used |= ports; ports; ports &= ports - 1) {
            struct output *output = &input->outputs[__builtin_ctzll(ports)];

            output->packets[output->count++] = packets[i];
        }
    }
    for (; used; used &= used - 1) {
        struct output *output = &input->outputs[__builtin_ctzll(used)];

        spw_tx_burst_or_drop(output->queue, output->packets, output->count);
        output->count = 0;
    }
    return n;
}
