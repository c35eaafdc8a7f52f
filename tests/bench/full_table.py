"""The Internet's prefixes, from the IPFire Project's location database (CC BY-SA 4.0).

They are read from Debian's libloc-database each time, and none is kept in this project.
"""

import array
import functools
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

DATABASE = Path("/usr/share/libloc-location/location.db")
NO_NETWORK = 0xFFFFFFFF
MAPPED_IPV4 = 0xFFFF  # The database keeps IPv4 under ::ffff:0:0/96.
SAMPLED_AT = (24, 96 + 12)  # A sample takes or leaves each IPv6 /24 and IPv4 /12 as a whole.


def _networks(one_in: int) -> Iterator[tuple[int, int, int]]:
    """The address, the length and the origin of each network of the database's binary tree."""
    data = DATABASE.read_bytes()
    if data[:8] != b"LOCDBXX\1":
        raise ValueError(f"{DATABASE} is not a location database of version 1")
    records, _, tree, tree_size = struct.unpack_from(">4I", data, 36)
    nodes = array.array("I", data[tree:][:tree_size])
    if sys.byteorder == "little":
        nodes.byteswap()
    stack = [(0, 0, 0)]
    while stack:
        node, bits, length = stack.pop()
        zero, one, record = nodes[node], nodes[node + 1], nodes[node + 2]
        if record != NO_NETWORK:
            country, system = struct.unpack_from(">H2xI", data, records + 12 * record)
            yield bits << 128 - length, length, system or country
        if length in SAMPLED_AT and bits % one_in:
            continue
        if one:
            stack.append((3 * one, 2 * bits + 1, length + 1))
        if zero:
            stack.append((3 * zero, 2 * bits, length + 1))


@functools.cache
def prefixes(one_in: int = 1) -> dict[int, list[tuple[str, int]]]:
    """For versions 4 and 6, each prefix and its origin, in the order of their addresses.

    The origin is the number of the autonomous system, or of the country where none announces it.
    With `one_in`, only about that share is read, along with every prefix that covers it.
    """
    found: dict[int, list[tuple[str, int]]] = {4: [], 6: []}
    for address, length, origin in _networks(one_in):
        packed = address.to_bytes(16, "big")
        if address >> 32 == MAPPED_IPV4 and length >= 96:
            found[4].append((f"{socket.inet_ntoa(packed[12:])}/{length - 96}", origin))
        else:
            found[6].append((f"{socket.inet_ntop(socket.AF_INET6, packed)}/{length}", origin))
    return found


def write_routes(path: Path, ports: int, versions: tuple[int, ...] = (4, 6)) -> int:
    """Writes `PREFIX PORT` lines, and returns how many. An origin's prefixes share a port."""
    lines = [
        f"{prefix} {(origin * 0x9E3779B1 >> 16) % ports}\n"
        for version in versions
        for prefix, origin in prefixes()[version]
    ]
    path.write_text("".join(lines))
    return len(lines)
