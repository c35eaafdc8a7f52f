/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The work of lockstep_l3fwd.c, by the code of DPDK's own l3fwd with --lookup=fib. Its gateways
 * must be its outputs. Usage, under spinwire-sim --lock-step:
 * [AVX512=1] PROGRAM [EAL OPTIONS] -- KEYS WORK...
 */
#include <examples/l3fwd/l3fwd_fib.c>

#include "eal.h"
#include "fib.h"
#include "port.h"

/* What the example's main.c has. */
xmm_t val_eth[RTE_MAX_ETHPORTS];
uint32_t rx_burst_size, tx_burst_size;

static struct lcore_conf worker;

/* A turn of fib_main_loop(), with its outputs drained at the end and not by the clock. */
static void forward(void)
{
    struct rte_mbuf *packets[MAX_PKT_BURST];
    const uint16_t n = rte_eth_rx_burst(0, 0, packets, rx_burst_size);

    if (!n)
        return;
    fib_send_packets(n, packets, 0, &worker);
    for (uint16_t port = 0; port < OUTPUTS; port++) {
        if (worker.tx_mbufs[port].len)
            send_burst(&worker, worker.tx_mbufs[port].len, port);
        worker.tx_mbufs[port].len = 0;
    }
}

int main(int argc, char **argv)
{
    const struct rte_eth_conf config = {.rxmode.offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM,
                                        .txmode.offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE};
    const int taken = start_dpdk(argc, argv);

    if (argc - taken != 7)
        give_up("see the usage in l3fwd_example.c");
    const struct work *work = turns_begin(argv + taken + 2);

    rx_burst_size = tx_burst_size = work->burst;
    worker.ipv4_lookup_struct = make_fib(work->routing, OUTPUTS);
    const uint16_t card =
        port_start(argv[taken + 1], &config, (uint16_t)work->descriptors, OUTPUTS);

    /* The example's ports are the card's transmit queues. */
    for (uint16_t port = 0; port < OUTPUTS; port++) {
        rte_eth_fp_ops[port] = rte_eth_fp_ops[card];
        worker.tx_queue_id[port] = port;
        gateway_macs(port, (uint8_t *)&val_eth[port]);
    }
    while (card_turn())
        forward();
    return 0;
}
