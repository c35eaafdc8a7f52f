"""Transmit offloads in software, against the calls with which a DPDK app does the same."""

import dataclasses
import os

import dpdk_source
from harness import Result, benchmark, compile_ours, figure, interleave

CPU = max(os.sched_getaffinity(0))
PORTS = ["--no-pci", "--vdev", "net_null0", "--vdev", "net_ring0"]


def _compare(length: int) -> Result:
    ours, peer = compile_ours("offload_ours.c"), dpdk_source.library_program("offload_dpdk.c")
    result = interleave(
        lambda: figure(ours, "-l", CPU, *PORTS, "--", length),
        lambda: figure(peer, *dpdk_source.eal_options(CPU, 128), "--", length),
        seconds=4,
    )
    return dataclasses.replace(result, peer_description=f"DPDK {dpdk_source.version()}")


@benchmark("frames/s")
def soft_checksums_small() -> Result:
    """IPv4 and TCP checksums of 60-byte frames, against rte_ipv4_udptcp_cksum()."""
    return _compare(60)


@benchmark("frames/s")
def soft_checksums_large() -> Result:
    """The same for 1514-byte frames."""
    return _compare(1514)


@benchmark("frames/s")
def soft_tso() -> Result:
    """Cutting 64,240 bytes of TCP into 44 frames with checksums, against rte_gso_segment()."""
    return _compare(54 + 44 * 1460)
