/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef TESTS_BENCH_DPDK_EAL_H
#define TESTS_BENCH_DPDK_EAL_H

/* rte_eal_init(), with memory in transparent hugepages, as Spinwire's is. It exits if it fails. */
int start_dpdk(int argc, char **argv);

#endif
