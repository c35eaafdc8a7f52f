"""Longest-prefix match against DPDK's, on the Internet's prefixes. routes_work.h has the work."""

import contextlib
import dataclasses
import functools
import os
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import dpdk_source
import full_table
from harness import BUILD, BenchError, Result, benchmark, compile_ours, interleave

NEXT_HOPS = 127
ALL = 1 << 21
MIB = 1 << 20


class Side:
    """A program that keeps a table, and what it said last."""

    def __init__(self, name: str, process: "subprocess.Popen[str]") -> None:
        self.name, self.process = name, process
        self.digest = self.lookup_bytes = self.bytes = 0

    def rate(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(request, file=self.process.stdin, flush=True)
        words = self.process.stdout.readline().split()
        if len(words) != 4:
            raise BenchError(f"{self.name} gave no answer to '{request}'")
        rate, self.digest, self.lookup_bytes, self.bytes = map(int, words)
        return rate

    def memory(self) -> str:
        return f"{self.lookup_bytes / MIB:.1f} MiB for lookups and {self.bytes / MIB:.1f} in all"


@functools.cache
def _routes_file(version: int) -> Path:
    if not full_table.DATABASE.exists():
        raise BenchError(f"{full_table.DATABASE} is missing; install libloc-database")
    path = BUILD / f"bench/routes{version}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    full_table.write_routes(path, NEXT_HOPS, (version,))
    return path


@contextlib.contextmanager
def _sides(version: int, peers: Sequence[str]) -> Iterator[list[Side]]:
    """Ours, and then the peers. All are on one CPU, and in transparent hugepages."""
    cpu = max(os.sched_getaffinity(0))
    ours = [compile_ours("routes_ours.c"), "-l", cpu, "--no-huge", "--log-level=warning", "--"]
    dpdk = [dpdk_source.library_program("routes_dpdk.c"), *dpdk_source.eal_options(cpu, 1024)]
    commands = {"Spinwire": ours}
    for peer in peers:
        commands[f"rte_{peer}{'6' * (version == 6)}"] = [*dpdk, "--log-level=error", "--", peer]
    with contextlib.ExitStack() as stack:
        sides = []
        for name, command in commands.items():
            words = ["taskset", "-c", *map(str, (cpu, *command, _routes_file(version)))]
            pipe = subprocess.PIPE
            process = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True)
            sides.append(Side(name, stack.enter_context(process)))
        yield sides


def _agree(*sides: Side) -> None:
    for side in sides[1:]:
        if side.digest != sides[0].digest:
            raise BenchError(f"the answers of {side.name} differ from those of {sides[0].name}")


def _load(sides: Sequence[Side]) -> None:
    for side in sides:
        side.rate(f"load {ALL} {ALL}")
    _agree(*sides)


def _race(ours: Side, peer: Side, request: str, peer_request: str, seconds: float) -> Result:
    """Compares the answers after each pair of samples."""
    taken = 0

    def sample(side: Side, words: str) -> Callable[[], float]:
        def take() -> float:
            nonlocal taken
            rate = side.rate(words)
            taken += 1
            if taken % 2 == 0:
                _agree(ours, peer)
            return rate

        return take

    return interleave(sample(ours, request), sample(peer, peer_request), seconds)


def _worst(results: dict[str, Result], remark: str) -> Result:
    """The result with the lowest ratio, described with all of them."""
    worst = min(results, key=lambda name: results[name].ratio or 0)
    ratios = ", ".join(f"{result.ratio:.2f}× {name}" for name, result in results.items())
    text = f"DPDK {dpdk_source.version()}. The worst of: {ratios}. {remark}"
    return dataclasses.replace(results[worst], peer_description=text)


def _lookups(version: int) -> Result:
    results = {}
    with _sides(version, ("fib", "lpm")) as sides:
        _load(sides)
        ours, fib, lpm = sides
        ways = [(fib, 0), (lpm, 0)] + [(lpm, 1)] * (version == 4)
        ways += [(fib, 1)] * dpdk_source.has_avx512()
        for kind in ("random", "drawn"):
            trials = [[side.rate(f"{kind} {way}") for side, way in ways] for _ in range(5)]
            rates = [statistics.median(rates) for rates in zip(*trials)]
            peer, way = ways[rates.index(max(rates))]
            result = _race(ours, peer, f"{kind} 0", f"{kind} {way}", 6)
            results[f"{('scalar', 'vector')[way]} {peer.name} on {kind} addresses"] = result
        return _worst(results, "; ".join(f"{s.name} has {s.memory()}" for s in sides))


@benchmark("lookups/s")
def routes_ipv4() -> Result:
    """Bursts of 64 in the full IPv4 table, against the faster of rte_fib and rte_lpm."""
    return _lookups(4)


@benchmark("lookups/s")
def routes_ipv6() -> Result:
    """Bursts of 64 in the full IPv6 table, against the faster of rte_fib6 and rte_lpm6."""
    return _lookups(6)


def _changes(batch: int) -> Result:
    results, memory, request = {}, {}, f"change {batch}"
    for version, peer in ((4, "fib"), (6, "fib"), (6, "lpm")):
        with _sides(version, (peer,)) as sides:
            _load(sides)
            results[sides[1].name] = _race(sides[0], sides[1], request, request, 5)
            memory[version] = f"IPv{version} has {sides[0].memory()}"
    return _worst(results, f"After the changes, our {'; '.join(memory.values())}")


@benchmark("changes/s")
def routes_update() -> Result:
    """One change a call in the full tables, against rte_fib, rte_fib6 and rte_lpm6."""
    return _changes(1)


@benchmark("changes/s")
def routes_update_burst() -> Result:
    """The same with 32 changes in each of our calls. DPDK's take only one."""
    return _changes(32)


@benchmark("routes/s")
def routes_load() -> Result:
    """Loading a million IPv4 routes in random order, one in each call, against rte_fib."""
    with _sides(4, ("fib",)) as (ours, peer):
        result = _race(ours, peer, "load 1000000 1", "load 1000000 1", 5)
        times = []
        for count in (100_000, 1_000_000):
            for batch, how in ((1, "one by one"), (ALL, "in one call")):
                rate = statistics.median(ours.rate(f"load {count} {batch}") for _ in range(3))
                times.append(f"{count:,} {how} in {count / rate:.3f} s, with {ours.memory()}")
    text = f"rte_fib of DPDK {dpdk_source.version()}. Spinwire loads {'; '.join(times)}"
    return dataclasses.replace(result, peer_description=text)
