/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * l3fwd's poller, taking turns with the simulated card as turns.h says. Usage, under
 * spinwire-sim --lock-step: lockstep_l3fwd [RUNTIME OPTIONS] -- WORK...
 */
#include <stdlib.h>
#include <string.h>

#include "../../apps/l3fwd/forward.h"
#include "turns.h"

static void loop(void *input)
{
    while (card_turn() && spw_service(forward(input))) {
    }
    spw_stop();
}

static uint32_t add_gateway(uint8_t gateway)
{
    const struct hop_key key = {HOP_NEIGHBOUR, gateway % OUTPUTS, 4,
                                .address = {10, 0, 0, gateway}};
    const uint32_t hop = hop_get(&key, NULL);
    uint8_t macs[12];
    uint64_t source = 0;

    gateway_macs(gateway, macs);
    memcpy(&source, macs + SPW_MAC_LEN, SPW_MAC_LEN);
    router_ports[key.port].mac = source;
    router_ports[key.port].mtu = 1500;
    neighbour_set(hop, RESOLVED, macs);
    return value_of(hop);
}

static int add_routes(const struct routing *routing)
{
    struct spw_route *all = calloc(routing->route_count, sizeof(*all));
    uint32_t values[GATEWAYS];

    if (!all)
        give_up("out of memory");
    for (unsigned gateway = 0; gateway < GATEWAYS; gateway++)
        values[gateway] = add_gateway((uint8_t)gateway);
    for (uint32_t i = 0; i < routing->route_count; i++) {
        const struct prefix *prefix = &routing->prefixes[i];

        all[i] = (struct spw_route){
            .version = 4, .length = prefix->length, .value = values[prefix->gateway]};
        memcpy(all[i].address, prefix->address, sizeof(prefix->address));
    }
    const int err = spw_routes_change(routes, all, routing->route_count);

    free(all);
    return err;
}

static int run(const struct work *work)
{
    static _Alignas(64) struct spw_tx_buffer outputs;
    static struct input input;
    const struct spw_port_config config = {.size = sizeof(config),
                                           .promiscuous = true,
                                           .tx_queues = OUTPUTS,
                                           .rx_descriptors = work->descriptors,
                                           .tx_descriptors = work->descriptors};

    if (hops_create() || add_routes(work->routing) || exceptions_set_up(1) ||
        spw_port_open(0, &config))
        return -1;
    for (unsigned output = 0; output < OUTPUTS; output++)
        spw_tx_buffer_set_output(&outputs, output, spw_port_txq(0, output));
    input = (struct input){.queue = spw_port_rxq(0, 0), .outputs = &outputs, .burst = work->burst};
    return spw_worker_set_loop(0, loop, &input) || spw_run();
}

int main(int argc, char **argv)
{
    if (spw_init(&argc, &argv, NULL) || argc != 6)
        give_up("see the usage in lockstep_l3fwd.c. %s", spw_error());
    const bool failed = run(turns_begin(argv + 1));

    hops_destroy();
    if (spw_cleanup() || failed)
        give_up("%s", spw_error());
    return 0;
}
