/* SPDX-License-Identifier: BSD-3-Clause */
/* A C++ app: it succeeds once a packet has come from a null port. */
#include <iostream>

#include <spinwire/spinwire.h>

static unsigned receive(void *arg)
{
    spw_packet *packets[8];
    unsigned n = spw_rx_burst(spw_port_rxq(0, 0), packets, 8);

    spw_tx_burst_or_drop(spw_port_txq(0, 0), packets, n);
    *static_cast<unsigned *>(arg) += n;
    if (n)
        spw_stop();
    return n;
}

int main()
{
    char name[] = "app", no_pci[] = "--no-pci", no_huge[] = "--no-huge",
         vdev[] = "--vdev=net_null0";
    char *words[] = {name, no_pci, no_huge, vdev, nullptr}, **argv = words;
    int argc = 4;
    unsigned received = 0;
    bool failed = spw_init(&argc, &argv, nullptr) || spw_port_open(0, nullptr) ||
                  spw_poller_add(0, receive, &received) || spw_run();

    if (spw_cleanup() || failed)
        std::cerr << spw_error() << '\n';
    return failed || !received;
}
