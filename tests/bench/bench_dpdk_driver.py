"""One DPDK forwarder over our DPDK driver and over DPDK's own mlx5, on the simulated card."""

import functools
from collections.abc import Sequence

import lockstep
from bench_mlx5 import DPDK_FEW, DPDK_LAYOUTS, ROUNDS, STARTS, Mode, fastest, register
from harness import BUILD, Result
from lockstep import Side, Work


def prefetching_or_not(side: Side, cold: bool) -> Side:
    prefetching = Side(["env", "PREFETCH=1", *side.command], f"{side.description}, prefetching")
    return fastest([side, prefetching], cold)


def cycles(work: Work, dpdk_keys: Sequence[str], cold: bool) -> Result:
    peer = fastest([lockstep.dpdk(work, keys, "native") for keys in dpdk_keys], cold)
    sides = [prefetching_or_not(s, cold) for s in (lockstep.our_dpdk_driver(work, "native"), peer)]
    ours, theirs = lockstep.cycles(sides, cold, STARTS, ROUNDS)
    return Result(ours, theirs, sides[1].description)


def instructions() -> Result:
    side = lockstep.our_dpdk_driver(Work(), "callgrind")
    ours = lockstep.instructions(side, BUILD / "bench/dpdk_driver.callgrind")
    peers = Mode("", "").candidates("callgrind")
    counts = [lockstep.instructions(p, BUILD / "bench/dpdk_driver.peer.callgrind") for p in peers]
    return Result([ours], [min(counts)], peers[counts.index(min(counts))].description)


CASES = {"dpdk_driver": "Instructions a packet in a DPDK program on our DPDK driver"}
register("dpdk_driver", f"{CASES['dpdk_driver']}.", "instructions/packet", instructions)
for name, purpose, work, keys, cold in (
    ("cycles", "warm cycles", Work(), DPDK_LAYOUTS, False),
    ("cold_cycles", "cold cycles", Work(), DPDK_LAYOUTS, True),
    ("metadata_cycles", "warm cycles, reading all metadata", Work("metadata"), DPDK_LAYOUTS, False),
    ("burst8_cycles", "warm cycles, with 8 frames waiting", Work(waiting=8), DPDK_FEW, False),
    ("burst1_cycles", "warm cycles, with 1 frame waiting", Work(waiting=1), DPDK_FEW, False),
):
    CASES[f"dpdk_driver_{name}"] = f"That program's {purpose}"
    register(
        f"dpdk_driver_{name}",
        f"A DPDK program on our DPDK driver: {purpose}.",
        "cycles/packet",
        functools.partial(cycles, work, keys, cold),
    )
