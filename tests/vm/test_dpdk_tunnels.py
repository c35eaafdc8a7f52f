"""DPDK's rules for tunnels and ICMP, and its inner RSS, under three flex parser profiles.

DPDK 24.11 itself refuses patterns for IP in IPv4, so test_linux.py has that tunnel.
"""

import pytest
from scapy.layers.inet import ICMP, TCP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest

from offload_cases import TOEPLITZ
from rte_flow_cases import add, eth, frame, ip4, ip6, tcp, udp
from test_dpdk_flows import fates
from testpmd import booted
from tunnels import GENEVE, OUTER4, WRAP, gtp, wrapped

PROFILES = [0, 2, 3]
MICROSOFTS_KEY = "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa"
INNER, OTHER = ip4(dst="198.19.0.5") / tcp(), ip4() / tcp()

# By profile: a pattern, the headers of a frame that it matches, and those of one that differs.
MATCHES = {
    0: [("eth / ipv4 / udp / geneve vni is 0x123456",
         *(eth() / ip4() / udp(dport=6081) / GENEVE(vni=vni, proto=0x6558) / eth() / INNER
           for vni in (0x123456, 0x563412))),
        ("eth / ipv4 / udp / geneve vni is 7 / eth / ipv4 dst is 198.19.0.5",
         wrapped("geneve", INNER), wrapped("geneve", OTHER))],
    2: [("eth / ipv4 / icmp type is 3 code is 1",
         eth() / ip4() / ICMP(type=3, code=1), eth() / ip4() / ICMP(type=1, code=3)),
        ("eth / ipv6 / icmp6 type is 128",
         eth() / ip6() / ICMPv6EchoRequest(), eth() / ip6() / ICMPv6EchoReply())],
    3: [("eth / ipv4 / udp / gtp teid is 0x12345678",
         *(eth() / OUTER4 / gtp(teid=teid) / INNER for teid in (0x12345678, 0x78563412))),
        ("eth / ipv4 / udp / gtp teid is 7 / ipv4 dst is 198.19.0.5",
         wrapped("gtp with extensions", INNER), wrapped("gtp with extensions", OTHER))],
}
SPREAD = {0: ("geneve", "geneve / eth"), 2: ("vxlan", "vxlan / eth"), 3: ("gtp", "gtp")}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    cards = [f"card=cx6dx,flex_profile={profile}" for profile in PROFILES]
    with booted(tmp_path_factory.mktemp("tunnels"), *cards) as made:
        yield made


def check_matches(testpmd, rows):
    for pattern, hit, miss in rows:
        add(testpmd, f"{pattern} => mark id 5 / queue index 3")
        assert testpmd.forward([frame(miss)]) == [frame(miss)] and fates(testpmd) == [], pattern
        assert testpmd.forward([frame(hit)]) == [frame(hit)] and fates(testpmd) == [(3, 5)], pattern
        testpmd.command("flow flush 0")


def check_inner_hash(testpmd, kind, pattern):
    source, destination, sport, dport, _, expected = TOEPLITZ[0]
    add(testpmd, f"eth / ipv4 / udp / {pattern} / ipv4 / tcp => "
                 f"rss level 2 types ipv4-tcp end key {MICROSOFTS_KEY} queues 0 1 2 3 end")
    inner = ip4(src=source, dst=destination) / TCP(sport=sport, dport=dport)
    testpmd.forward([frame(eth() / ip4() / WRAP[kind](inner))])
    (packet,) = testpmd.packets()
    assert (packet["hash"], packet["queue"]) == (expected, expected % 4)
    assert "INNER_L4_TCP" in packet["type"]
    testpmd.command("flow flush 0")


def check_dec_ttl(testpmd):
    add(testpmd, "eth / ipv4 => dec_ttl / queue index 1", "eth / ipv6 => dec_ttl / queue index 1")
    assert testpmd.forward([frame(eth() / ip / udp()) for ip in (ip4(ttl=1), ip6(hlim=64))]) == [
        frame(eth() / ip / udp()) for ip in (ip4(ttl=0), ip6(hlim=63))]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_gives_dpdk_its_headers(machine, profile):
    with machine.testpmd(options="--rxq=4 --txq=4", card=PROFILES.index(profile)) as testpmd:
        testpmd.command("set verbose 1")
        check_matches(testpmd, MATCHES[profile])
        check_inner_hash(testpmd, *SPREAD[profile])
        check_dec_ttl(testpmd)
