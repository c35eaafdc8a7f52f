"""The parser and the checksums, against the frames that scapy builds."""

import json
import random
import socket
import struct

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import (ICMPv6EchoRequest, IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment,
                                IPv6ExtHdrHopByHop, IPv6ExtHdrRouting, IPv6ExtHdrSegmentRouting)
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether

from captures import write_pcap
from programs import HELPERS, check

L3_IPV6, L3_IPV4 = 1, 2
L4_TCP, L4_UDP, L4_FRAGMENT = 1, 2, 3
GOOD, BAD = 1, 2
ETH = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
V4, V6 = IP(src="10.1.2.3", dst="192.0.2.9"), IPv6(src="2001:db8::1", dst="2001:db8:f::2")
HOPS = ["2001:db8::a", "2001:db8::b"]
PORTS = {"sport": 1234, "dport": 80}


def parsed(folder, frames):
    write_pcap(folder / "frames", [bytes(frame) for frame in frames])
    found = list(map(json.loads, check(HELPERS / "parse", folder / "frames").splitlines()))
    assert len(found) == len(frames)
    return found


def tuple_of(ip, proto, ports=(0, 0)):
    family, l3 = (socket.AF_INET, L3_IPV4) if ip.version == 4 else (socket.AF_INET6, L3_IPV6)
    return struct.pack(">16s16sHHBB2x", socket.inet_pton(family, ip.src),
                       socket.inet_pton(family, ip.dst), *ports, proto, l3).hex()


def stacks():
    """Link, network and transport headers, and a payload."""
    chance = random.Random(1)
    links = [ETH, ETH / Dot1Q(vlan=5), ETH / Dot1AD(vlan=1) / Dot1Q(vlan=2)]
    with_options = IP(src=V4.src, dst=V4.dst, options=[IPOption_Router_Alert()])
    for network in [V4, with_options, V6, V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt(),
                    V6 / IPv6ExtHdrRouting(addresses=HOPS),
                    V6 / IPv6ExtHdrSegmentRouting(addresses=HOPS)]:
        for transport in [TCP(**PORTS), TCP(**PORTS, options=[("MSS", 1460)]), UDP(**PORTS),
                          ICMP() if network.version == 4 else ICMPv6EchoRequest()]:
            for size in [0, chance.randrange(1, 130), chance.randrange(130, 1400) | 1]:
                yield chance.choice(links), network, transport, chance.randbytes(size)
    yield ETH, V6, UDP(**PORTS), b"\xff" * 65000


def test_offsets_tuples_and_checksums_are_scapys(tmp_path):
    cases = list(stacks())
    frames = [bytes(link / network / transport / data) + bytes([7] * 3)
              for link, network, transport, data in cases]
    for (link, network, transport, _), frame, found in zip(cases, frames, parsed(tmp_path, frames)):
        l4, proto = {TCP: (L4_TCP, 6), UDP: (L4_UDP, 17), ICMP: (0, 1),
                     ICMPv6EchoRequest: (0, 58)}[type(transport)]
        start = len(link) + len(network)
        is_v4 = network.version == 4
        assert found == {
            "offsets": [len(link), start, start + (len(transport) if l4 else 0), len(frame) - 3],
            "l3": L3_IPV4 if is_v4 else L3_IPV6, "l4": l4, "type": 0x800 if is_v4 else 0x86dd,
            "whole": 1, "l3_ok": is_v4, "l4_check": GOOD, "mended": frame.hex(),
            "tuple": tuple_of(network, proto, PORTS.values() if l4 else (0, 0))}


def test_wrong_checksums_are_found_and_mended(tmp_path):
    to_zero = struct.pack(">H", UDP(bytes(V4 / UDP() / bytes(2))[20:]).chksum)
    right = [ETH / V4 / TCP() / b"odd", ETH / V6 / UDP() / b"even", ETH / V4 / UDP() / to_zero]
    wrong = [frame.copy() for frame in right]
    wrong[0][IP].chksum, wrong[0][TCP].chksum, wrong[1][UDP].chksum = 1, 2, 0
    wrong[2][UDP].chksum = 0
    found = parsed(tmp_path, wrong)
    assert [(one["l3_ok"], one["l4_check"]) for one in found] == [(0, BAD), (0, BAD), (1, GOOD)]
    assert [one["mended"] for one in found] == [bytes(frame).hex() for frame in right]
    assert found[2]["mended"][80:84] == "ffff"


def test_fragments_have_no_ports_and_arp_no_tuple(tmp_path):
    first, later, six, arp = parsed(tmp_path, [
        ETH / IP(src=V4.src, dst=V4.dst, flags="MF") / UDP(**PORTS),
        ETH / IP(src=V4.src, dst=V4.dst, frag=9, proto=17) / bytes(8),
        ETH / V6 / IPv6ExtHdrFragment(m=1) / TCP(**PORTS),
        ETH / ARP(hwsrc=ETH.src, psrc=V4.src, pdst=V4.dst)])
    assert first["tuple"] == later["tuple"] == tuple_of(V4, 17) and six["tuple"] == tuple_of(V6, 6)
    assert {(one["l4"], one["l4_check"]) for one in (first, later, six)} == {(L4_FRAGMENT, 0)}
    assert (arp["type"], arp["l3"], arp["tuple"]) == (0x806, 0, "00" * 40)


def test_a_frame_cut_anywhere_is_not_whole(tmp_path):
    frame = bytes(ETH / Dot1Q() / V6 / IPv6ExtHdrHopByHop() / TCP() / b"data")
    for size, found in enumerate(parsed(tmp_path, [frame[:n] for n in range(14, len(frame))]), 14):
        ends = [max([0] + [end for end in ends if end <= size])
                for ends in ([14, 18], [14, 18, 58, 66], [14, 18, 58, 66, 86])]
        assert (found["offsets"], found["whole"], found["l4_check"]) == ([*ends, size], 0, 0)
