"""Our flow table against rte_hash. Both do the work of table_work.h."""

import functools
import itertools
import os

import dpdk_source
from harness import Result, benchmark, compile_ours, figure, interleave

CPU = max(os.sched_getaffinity(0))


def compare(work: str, key_size: int, peer_key_sizes: list[int]) -> Result:
    """The peer gets whichever of its settings does best in a trial."""
    ours, peer = compile_ours("table_ours.c"), dpdk_source.library_program("table_dpdk.c")
    pinned = ["taskset", "-c", CPU]

    def run_ours() -> float:
        return figure(*pinned, ours, "-l", CPU, "--no-huge", "--no-pci", "--", work, key_size, 64)

    def run_peer(settings: tuple[int, str, int, int]) -> float:
        entries, hasher, size, burst = settings
        runtime = dpdk_source.eal_options(CPU, 512)
        return figure(*pinned, peer, *runtime, "--", entries, hasher, work, size, burst)

    hashers, bursts = (["table"], [64]) if work == "insert" else (["table", "app"], [32, 64])
    choices = itertools.product([1 << 20, 1 << 21], hashers, peer_key_sizes, bursts)
    finalists = sorted(choices, key=run_peer)[-3:]
    best = max(finalists, key=lambda settings: max(run_peer(settings) for _ in range(2)))
    result = interleave(run_ours, functools.partial(run_peer, best))
    description = "DPDK {} with {} entries, CRC by the {}, keys of {} and bursts of {}"
    return Result(result.ours, result.peer, description.format(dpdk_source.version(), *best))


@benchmark("lookups/s")
def flow_table() -> Result:
    """Random lookups among a million IPv4 five-tuples, in bursts."""
    return compare("hits", 16, [13, 16])


@benchmark("lookups/s")
def flow_table_ipv6() -> Result:
    """The same with keys of 40 bytes, as struct spw_tuple has."""
    return compare("hits", 40, [40, 48])


@benchmark("lookups/s")
def flow_table_misses() -> Result:
    """IPv4 five-tuples, of which a random half is not in the table."""
    return compare("mixed", 16, [16])


@benchmark("flows/s")
def flow_table_insert() -> Result:
    """Filling an empty table with a million IPv4 five-tuples."""
    return compare("insert", 16, [16])
