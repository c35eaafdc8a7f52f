"""spinwire-l3fwd's forwarding beside DPDK's, on the simulated card, with the Internet's routes."""

import bisect
import functools
import random
import socket
import statistics
import struct
from collections.abc import Iterator
from pathlib import Path

import dpdk_source
import full_table
import lockstep
from bench_mlx5 import DPDK_LAYOUTS, fastest
from harness import BUILD, Result, benchmark
from lockstep import Side, Work

GATEWAYS, DESTINATIONS = 16, 1 << 20  # The first is traffic.h's.
STARTS, ROUNDS = 3, 20
Route = tuple[int, int, int]  # The address, the length and the gateway.


@functools.cache
def routes() -> list[Route]:
    """In the order of their addresses, after a default route, so that every packet is forwarded."""
    found = [(0, 0, 0)]
    for prefix, origin in full_table.prefixes()[4]:
        address, length = prefix.split("/")
        gateway = (origin * 0x9E3779B1 >> 16) % GATEWAYS
        found.append((int.from_bytes(socket.inet_aton(address), "big"), int(length), gateway))
    return found


def covers(route: Route, address: int) -> bool:
    return (route[0] ^ address) >> 32 - route[1] == 0


def destinations(drawn: bool) -> Iterator[Route]:
    """Addresses that may be forwarded, each with the gateway of its longest prefix."""
    table, chance = routes(), random.Random(1)
    starts, parents = [route[0] for route in table], [0]

    def narrowest(index: int, address: int) -> int:
        while not covers(table[index], address):
            index = parents[index]
        return index

    for index, start in enumerate(starts[1:]):
        parents.append(narrowest(index, start))
    while True:
        start, length, _ = chance.choice(table) if drawn else table[0]
        address = start | chance.getrandbits(32) >> length
        if 0 < address >> 24 < 224 and address >> 24 != 127 and address >> 16 != 0xA9FE:
            yield address, 32, table[narrowest(bisect.bisect(starts, address) - 1, address)][2]


def write_routing(drawn: bool) -> Path:
    """A struct routing of traffic.h."""
    path = BUILD / f"bench/l3fwd-{'drawn' if drawn else 'random'}.routing"
    hosts = [host for _, host in zip(range(DESTINATIONS), destinations(drawn))]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        struct.pack("=II", len(routes()), len(hosts))
        + b"".join(struct.pack(">IBB", *prefix) for prefix in routes() + hosts)
    )
    return path


def best_peer(work: Work) -> Side:
    """It tries one setting after another, as each start takes seconds to fill rte_fib."""
    best = fastest([lockstep.dpdk(work, keys, "native") for keys in DPDK_LAYOUTS], cold=False)
    settings = [("PREFETCH=1", "prefetching frames")]
    settings += [("AVX512=1", "AVX-512 lookups")] * dpdk_source.has_avx512()
    for setting, words in settings:
        other = Side(["env", setting, *best.command], f"{best.description}, {words}")
        best = fastest([best, other], cold=False)
    return best


def rates(work: Work, addresses: str) -> Result:
    best = best_peer(work)
    ours, peer = lockstep.cycles([lockstep.ours(work, ""), best], False, STARTS, ROUNDS)
    result = Result(
        [1000 / cycles for cycles in ours],
        [1000 / cycles for cycles in peer],
        f"{best.description}, rte_fib, {addresses}",
    )
    print(
        f"{addresses}: {statistics.median(ours):.1f} cycles a packet against"
        f" {statistics.median(peer):.1f}, a ratio of {result.ratio:.2f}"
    )
    return result


@benchmark("packets/kilocycle")
def l3fwd() -> Result:
    """l3fwd with the full IPv4 table: the worse of random addresses and those of its prefixes."""
    results = [
        rates(Work("route", traffic=str(write_routing(drawn))), addresses)
        for drawn, addresses in ((False, "random addresses"), (True, "addresses of the prefixes"))
    ]
    return min(results, key=lambda result: result.ratio or 0)
