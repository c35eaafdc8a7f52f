"""spinwire-l3fwd's forwarding beside DPDK's, on the simulated card, with the Internet's routes."""

import bisect
import functools
import itertools
import random
import socket
import statistics
import struct
from collections.abc import Iterator, Mapping

import dpdk_source
import full_table
import lockstep
from bench_mlx5 import DPDK_LAYOUTS, fastest
from harness import BUILD, Result, benchmark
from lockstep import Side, Work

GATEWAYS, OUTPUTS, DESTINATIONS = 16, 2, 1 << 20  # The first two are traffic.h's.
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


def is_usable(address: int) -> bool:
    """It may be forwarded, and not with a checksum of 0, which DPDK's example writes as 0xffff."""
    rest_of_header = 0x4500 + 46 + 0x3F11 + 0xC612 + 1  # traffic.c's, with its TTL lowered
    is_routable = 0 < address >> 24 < 224 and address >> 24 != 127 and address >> 16 != 0xA9FE
    return is_routable and (rest_of_header + address) % 0xFFFF != 0


def destinations(drawn: bool) -> Iterator[Route]:
    """Addresses, each with the gateway of its longest prefix."""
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
        if is_usable(address):
            yield address, 32, table[narrowest(bisect.bisect(starts, address) - 1, address)][2]


@functools.cache
def work(drawn: bool, gateways: int) -> Work:
    """Its file is a struct routing of traffic.h."""
    path = BUILD / f"bench/l3fwd-{'drawn' if drawn else 'random'}-{gateways}.routing"
    hosts = list(itertools.islice(destinations(drawn), DESTINATIONS))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        struct.pack("=II", len(routes()), len(hosts))
        + b"".join(
            struct.pack(">IBB", address, length, gateway % gateways)
            for address, length, gateway in routes() + hosts
        )
    )
    return Work("route", traffic=str(path))


def best_peer(app: str, its_work: Work, settings: Mapping[str, str]) -> Side:
    """It tries one setting after another, as each start takes seconds to fill rte_fib."""
    best = fastest([lockstep.dpdk(its_work, keys, "native", app) for keys in DPDK_LAYOUTS], False)
    vectors = {"AVX512=1": "AVX-512 lookups"} if dpdk_source.has_avx512() else {}
    for setting, words in {**vectors, **settings}.items():
        other = Side(["env", setting, *best.command], f"{best.description}, {words}")
        best = fastest([best, other], False)
    return best


def worse_case(app: str, gateways: int, settings: Mapping[str, str]) -> Result:
    """The peer has so many gateways. Ours always has them all."""
    results = []
    for drawn, addresses in ((False, "random addresses"), (True, "addresses of the prefixes")):
        best = best_peer(app, work(drawn, gateways), settings)
        sides = [lockstep.ours(work(drawn, GATEWAYS), ""), best]
        ours, peer = lockstep.cycles(sides, False, STARTS, ROUNDS)
        our_rates, peer_rates = ([1e9 / cycles for cycles in side] for side in (ours, peer))
        results.append(Result(our_rates, peer_rates, f"{best.description}, {addresses}"))
        print(
            f"{addresses}: {statistics.median(ours):.1f} cycles a packet against"
            f" {statistics.median(peer):.1f}, a ratio of {results[-1].ratio:.2f}"
        )
    return min(results, key=lambda result: result.ratio or 0)


@benchmark("packets/gigacycle")
def l3fwd() -> Result:
    """l3fwd with the full IPv4 table, beside a loop on DPDK that is written to be fast."""
    return worse_case("l3fwd", GATEWAYS, {"PREFETCH=1": "prefetching frames"})


@benchmark("packets/gigacycle")
def l3fwd_example() -> Result:
    """The same beside the code of DPDK's own l3fwd, which has one gateway for each output."""
    return worse_case("l3fwd_example", OUTPUTS, {})
