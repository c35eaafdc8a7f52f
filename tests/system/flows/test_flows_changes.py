"""Frames that rules have changed, against those that scapy builds."""

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from captures import assert_same_frames
from flow_support import forward, refused

A, B, C, D = (f"02:1{n}:2{n}:3{n}:4{n}:5{n}" for n in range(4))
DATA = bytes(range(41))
ETH = Ether(src=A, dst=B)
ENDS = f"vxlan-encap eth.src={C} eth.dst={D} vxlan.vni=11259375"


def v4(**fields):
    return IP(**{"src": "10.0.0.1", "dst": "10.0.0.2", "tos": 1} | fields)


def v6(**fields):
    return IPv6(**{"src": "2001:db8::1", "dst": "2001:db8::2", "tc": 1, "fl": 0xfffff} | fields)


def udp(port, **fields):
    return UDP(**{"sport": 999, "dport": port} | fields) / DATA


def tcp(port, source=999):
    return TCP(sport=source, dport=port) / DATA


def vxlan(vni, inner, **fields):
    return UDP(**{"sport": 999, "dport": 4789} | fields) / VXLAN(flags=8, vni=vni) / inner


# Each is a rule, a frame that it matches, and what that becomes.
EITHER_WAY = [
    (f"udp.dst=1 => set eth.src={C} eth.dst={D}",
     ETH / v4() / udp(1), Ether(src=C, dst=D) / v4() / udp(1)),
    ("eth.type=0x0800 tcp.dst=2 => set ipv4.src=192.0.2.9 ipv4.dst=198.51.100.200 ip.ttl=3 "
     "ip.dscp=46 tcp.src=65535 tcp.dst=80", ETH / v4() / tcp(2),
     ETH / v4(src="192.0.2.9", dst="198.51.100.200", ttl=3, tos=0xb9) / tcp(80, 65535)),
    ("eth.type=0x86dd udp.dst=3 => set ipv6.src=1:2:3:4:5:6:7:8 ipv6.dst=fd00::a:b ip.ttl=200 "
     "ip.dscp=63 udp.src=1 udp.dst=2000", ETH / v6() / udp(3),
     ETH / v6(src="1:2:3:4:5:6:7:8", dst="fd00::a:b", hlim=200, tc=0xfd) / udp(2000, sport=1)),
    ("udp.dst=4 => set udp.src=5",
     ETH / v4() / udp(4, chksum=0), ETH / v4() / udp(4, sport=5, chksum=0)),
    ("vlan.id=5 => set vlan.id=4094",
     ETH / Dot1Q(vlan=5, prio=3) / v4() / tcp(5), ETH / Dot1Q(vlan=4094, prio=3) / v4() / tcp(5)),
    ("udp.dst=6 => count", ETH / v4() / udp(6), ETH / v4() / udp(6)),
]
POP = [("vlan.id=7 => vlan-pop", ETH / Dot1Q(vlan=7) / v6() / tcp(7), ETH / v6() / tcp(7))]
PUSH = [("tcp.dst=8 => vlan-push 100 pcp 5",
         ETH / v4() / tcp(8), ETH / Dot1Q(vlan=100, prio=5) / v4() / tcp(8))]
DECAP = [
    ("vxlan.vni=1 => vxlan-decap",
     Ether(src=C, dst=D) / v6() / vxlan(1, ETH / v4() / tcp(9)), ETH / v4() / tcp(9)),
    ("vxlan.vni=2 inner.vlan.id=9 inner.eth.type=0x86dd => vxlan-decap, vlan-pop, set ip.ttl=1",
     Ether(src=C, dst=D) / Dot1Q(vlan=3) / v4() / vxlan(2, ETH / Dot1Q(vlan=9) / v6() / udp(9)),
     ETH / v6(hlim=1) / udp(9)),
]
ENCAP = [
    (f"udp.dst=10 => {ENDS} ipv4.src=192.0.2.1 ipv4.dst=192.0.2.2", ETH / v6() / udp(10),
     Ether(src=C, dst=D) / IP(src="192.0.2.1", dst="192.0.2.2", id=0)
     / vxlan(0xabcdef, ETH / v6() / udp(10), chksum=0)),
    (f"udp.dst=11 => {ENDS} ipv6.src=::1 ipv6.dst=::2 vlan.id=12 ip.ttl=9 ip.dscp=10 udp.dst=8472",
     ETH / v4() / udp(11),
     Ether(src=C, dst=D) / Dot1Q(vlan=12) / IPv6(src="::1", dst="::2", hlim=9, tc=40)
     / vxlan(0xabcdef, ETH / v4() / udp(11), chksum=0, dport=8472)),
]
ALL_AT_ONCE = [
    (f"udp.dst=12 => set udp.dst=13, vlan-push 2, {ENDS} ipv4.src=1.1.1.1 ipv4.dst=2.2.2.2 "
     "ip.dscp=1 ip.ttl=255", ETH / v4() / udp(12),
     Ether(src=C, dst=D) / IP(src="1.1.1.1", dst="2.2.2.2", id=0, tos=4, ttl=255)
     / vxlan(0xabcdef, ETH / Dot1Q(vlan=2) / v4() / udp(13), chksum=0)),
]


def with_source_port_of(actual, expected):
    """The card picks a tunnel's UDP source port."""
    expected = expected.copy()
    if VXLAN in expected:
        at = len(expected) - len(expected[UDP])
        expected[UDP].sport = int.from_bytes(actual[at:at + 2], "big")
    return bytes(expected)


@pytest.mark.parametrize("card, where, cases", [
    ("cx6dx", "0", EITHER_WAY + POP + PUSH + DECAP),
    ("cx6dx", "1 egress", EITHER_WAY + POP + PUSH + ENCAP + ALL_AT_ONCE),
    ("pcap", "0", EITHER_WAY + POP + PUSH + DECAP),
    ("pcap", "1 egress", EITHER_WAY + POP + PUSH + ENCAP + ALL_AT_ONCE),
    ("cx5", "0", EITHER_WAY + POP + DECAP),
    ("cx5", "1 egress", EITHER_WAY + PUSH + ENCAP)], ids=lambda value: str(value)[:8])
def test_changed_frames_equal_scapys(tmp_path, card, where, cases):
    rules, before, after = zip(*cases)
    _, sent = forward(tmp_path, card, [f"{where} {rule}" for rule in rules], map(bytes, before))
    assert len(sent) == len(after)
    assert_same_frames(sent, list(map(with_source_port_of, sent, after)))


@pytest.mark.parametrize("card", ["cx6dx", "pcap"])
def test_a_frame_that_a_tunnel_makes_too_long_is_counted(tmp_path, card):
    frame = bytes(ETH / v4() / udp(10)).ljust(1514, b"\0")
    outcome, sent = forward(tmp_path, card, [f"1 egress {ENCAP[0][0]}"], [frame])
    assert sent == [] and outcome.drops(1) == {"tx_error": 1}


def test_a_card_with_no_room_for_another_change_says_that_it_is_full(tmp_path):
    """The model has room for a quarter as many tunnels as sets, so they fill it sooner."""
    rules = [f"0 egress udp.dst={port} => {ENDS} ipv4.src=10.0.0.1 ipv4.dst=10.0.0.2"
             for port in range(1, 2 ** 12 + 2)]
    refused(tmp_path, "cx6dx", rules, "rules.txt:4097:3: ", "is full", "rule with vxlan-encap")
