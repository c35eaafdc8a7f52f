"""Our ring against rte_ring. Both run the loops of ring_work.h, compiled with the same flags."""

from harness import NATIVE, Result, benchmark, compile_dpdk, compile_ours, figure, interleave


def compare(work: str, objects: int) -> Result:
    ours = compile_ours("ring_ours.c", *NATIVE)
    peer = compile_dpdk("ring_dpdk.c")
    return interleave(lambda: figure(ours, work, objects), lambda: figure(peer, work, objects))


@benchmark("objects/s")
def ring_spsc_single() -> Result:
    """Two cores, a single-producer, single-consumer ring, one pointer a call."""
    return compare("spsc_single", 1 << 20)


@benchmark("objects/s")
def ring_spsc_burst() -> Result:
    """Two cores, a single-producer, single-consumer ring, bursts of 32 pointers."""
    return compare("spsc_burst", 1 << 23)


@benchmark("objects/s")
def ring_mpmc_burst() -> Result:
    """Two cores, a multi-producer, multi-consumer ring, bursts of 32 pointers."""
    return compare("mpmc_burst", 1 << 23)
