/* SPDX-License-Identifier: BSD-3-Clause */
#include "flood.h"

#include <string.h>

#include <spinwire/spinwire.h>

static const struct spw_rate rate = {.per_second = FLOOD_FRAMES_PER_SECOND, .burst = FLOOD_BURST};

static struct {
    struct spw_rxq *input;
    unsigned ports;
    uint8_t macs[SPW_MAX_PORTS][SPW_MAC_LEN];
    struct spw_tx_buffer outputs;
    struct spw_bucket bucket;
    enum spw_drop_reason over_rate;
} flood;

/* Each clone has the two addresses to itself, and shares the rest. */
static void send_clones(struct spw_packet *packet)
{
    for (unsigned port = 1; port < flood.ports; port++) {
        struct spw_packet *clone = spw_packet_clone(packet, NULL, 2 * SPW_MAC_LEN);

        if (!clone) {
            spw_drop(0, SPW_DROP_POOL_EMPTY, &packet, 1);
            return;
        }
        memcpy(spw_packet_data(clone) + SPW_MAC_LEN, flood.macs[port], SPW_MAC_LEN);
        spw_tx_buffer_add(&flood.outputs, port, clone);
    }
    spw_packet_free(packet);
}

static unsigned receive(void *unused)
{
    struct spw_packet *packets[32];
    const unsigned n = spw_rx_burst(flood.input, packets, 32);

    (void)unused;
    if (!n)
        return 0;
    const unsigned allowed = spw_bucket_take_up_to(&flood.bucket, &rate, spw_cycles(), n);

    for (unsigned i = 0; i < allowed; i++)
        send_clones(packets[i]);
    spw_drop(0, flood.over_rate, packets + allowed, n - allowed);
    return n;
}

int flood_set_up(void)
{
    const struct spw_port_config config = {.size = sizeof(config), .promiscuous = true};

    memset(&flood, 0, sizeof(flood));
    flood.ports = spw_port_count();
    if (spw_port_open(0, &config))
        return -1;
    flood.input = spw_port_rxq(0, 0);
    for (unsigned port = 1; port < flood.ports; port++) {
        struct spw_port_info info = {.size = sizeof(info)};

        if (spw_port_open(port, NULL) || spw_port_info(port, &info) ||
            spw_tx_buffer_set_output(&flood.outputs, port, spw_port_txq(port, 0)))
            return -1;
        memcpy(flood.macs[port], info.mac, SPW_MAC_LEN);
    }
    return spw_drop_reason_add("over_rate", &flood.over_rate) || spw_poller_add(0, receive, NULL);
}
