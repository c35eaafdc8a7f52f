"""rte_flow through Debian's dpdk-testpmd, with scapy's frames and libpcap's verdicts."""

import re
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import IPv6ExtHdrFragment
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from cable import Cable
from flow_support import Filter
from hosts import Network
from programs import PCI, SIM, TIMEOUT, check, nics
from rte_flow_cases import (DESTINATION, MATCHES, NOT_IP, OTHER, PLAIN, SETTINGS, add, counts, eth,
                            frame, ip4, ip6, packets_in, spelled, tcp, udp, vxlan)
from testpmd import console, eal_options, environment
from tunnels import wrapped

DNS = frame(eth() / ip4() / udp(dport=53))


class Echo:
    """A testpmd that sends each frame back, and says what it was told of it."""

    def __init__(self, command, cable):
        self.command, self.cable, self.packets = command, cable, []

    def forward(self, frames, returning=None):
        self.command("start")
        self.cable.send(frames)
        back = []
        while len(back) < (returning or len(frames)):
            more = self.cable.take(TIMEOUT)
            assert more, f"only {len(back)} frames came"
            back += more
        self.packets = packets_in(self.command("stop"))
        return back + self.cable.take()

    def fates(self):
        return sorted((packet["queue"], packet["mark"]) for packet in self.packets
                      if packet["mark"] is not None)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Network() as network, console(
            tmp_path_factory.mktemp("flow"), nics("tap=tap0,flex_profile=0"), eal=eal_options(1),
            own=["--port-topology=loop", "--rxq=4", "--txq=4", "--disable-link-check"],
            prefix=network.prefix) as command:
        command("set verbose 1")
        yield Echo(command, Cable(network.prefix, "tap0"))


@pytest.fixture
def echo(running):
    yield running
    running.command("stop", "flow flush 0", "flow isolate 0 0")
    assert "=>" not in running.command("flow dump 0 all")


def test_a_match_takes_its_frames_alone(echo):
    inside, other = ip4(dst="198.19.0.5") / tcp(), ip4() / tcp()
    tunnels = [(f"eth / ipv4 / {items} ipv4 dst is 198.19.0.5", wrapped(kind, inside),
                wrapped(kind, other))
               for kind, items in (("ip", ""), ("geneve", "udp / geneve vni is 7 / eth /"))]
    for pattern, hit, *misses in MATCHES + tunnels:
        add(echo, f"{pattern} => mark id 0xabcdef / queue index 3")
        echo.forward([*map(frame, misses), NOT_IP])
        assert echo.fates() == [], pattern
        assert echo.forward([frame(hit)]) == [frame(hit)], pattern
        assert echo.fates() == [(3, 0xabcdef)], pattern
        echo.command("flow flush 0")


@pytest.mark.core
def test_types_tags_and_ranges_mean_to_libpcap_what_they_mean_to_dpdk(echo):
    links = [eth(), eth() / Dot1Q(vlan=9), eth() / Dot1Q(vlan=21),
             eth() / Dot1Q(vlan=10) / Dot1Q(vlan=7), eth() / Dot1AD(vlan=20) / Dot1Q(vlan=7)]
    headers = [link / network / udp() for link in links for network in (ip4(), ip6())]
    headers += [eth() / ip4() / udp(dport=port) for port in (0, 999, 1000, 1024, 2000, 2001, 65535)]
    headers += [eth() / ip4(src=f"198.18.{end}") / ICMP() for end in ("0.2", "0.3", "1.4", "1.5")]
    headers += [eth() / ip4(flags="MF") / tcp(), eth() / ip4(frag=9) / tcp(),
                eth() / ip6() / IPv6ExtHdrFragment(m=1) / tcp()]
    for number, each in enumerate(headers):
        each.src = f"02:00:00:00:00:{number:02x}"
    frames = [frame(each) for each in headers]
    q = "ether[12:2] = 0x8100"
    for pattern, expression in {
        "eth / ipv6": "ip6 or (vlan and (ip6 or (vlan and ip6)))",
        "eth type is 0x0800": "ip",
        "eth has_vlan is 0 / ipv6": "ip6",
        "eth has_vlan is 1": q,
        "eth / vlan inner_type is 0x0800": f"{q} and vlan and ip",
        "eth / vlan has_more_vlan is 0": f"{q} and ether[16:2] != 0x8100",
        "eth type is 0x88a8 / vlan / vlan vid is 7": "ether[12:2] = 0x88a8 and vlan and vlan 7",
        "eth / vlan vid spec 10 vid last 21 vid mask 0xfff": f"{q} and ether[14:2] >= 10",
        "ipv4 / udp dst spec 1000 dst last 2000 dst mask 0xffff": "udp dst portrange 1000-2000",
        "ipv4 / udp dst spec 1000 dst last 2000 dst mask 0xff00": "udp dst portrange 768-2047",
        "ipv4 / udp dst spec 2001 dst last 0 dst mask 0xffff": "udp dst port 2001",
        "ipv4 / udp dst spec 10 dst last 65535 dst mask 0xffff": "udp dst portrange 10-65535",
        "ipv4 / udp src spec 1024 dst spec 1000": "udp src port 1024 and dst port 1000",
        "ipv4 src spec 198.18.0.3 src last 198.18.1.4 src prefix 32":
            "ip[12:4] >= 0xc6120003 and ip[12:4] <= 0xc6120104",
        "eth has_vlan is 0 / ipv4 fragment_offset spec 0 fragment_offset mask 0x3fff":
            "ip[6:2] & 0x3fff = 0",
        "ipv6 has_frag_ext is 1": "ip6[6] = 44",
    }.items():
        numbers = add(echo, f"{pattern} => count / mark id 0 / queue index 1")
        echo.forward(frames)
        expected = Filter(frames).run(expression)
        assert {each["number"] for each in echo.packets if each["mark"] == 0} == expected, pattern
        assert counts(echo, numbers) == [(len(expected), sum(len(frames[n]) for n in expected))]
        assert expected
        echo.command("flow flush 0")


def test_frames_are_changed(echo):
    tagged = eth() / Dot1Q(vlan=5, prio=3) / ip4()
    both_ways = SETTINGS + [("eth / ipv4 => dec_ttl", eth() / ip4(), eth() / ip4(ttl=63))]
    for rule, before, after in [
        *both_ways,
        *((f"egress : {rule}", *frames) for rule, *frames in both_ways),
        ("eth / vlan => of_pop_vlan", tagged, eth() / ip4()),
        ("egress : eth => of_push_vlan ethertype 0x8100 / of_set_vlan_vid vlan_vid 5 / "
         "of_set_vlan_pcp vlan_pcp 3", eth() / ip4(), tagged),
        ("eth / ipv4 / udp / vxlan / eth / ipv4 / tcp => vxlan_decap / set_tp_dst port 80",
         vxlan() / eth() / ip4() / tcp(), eth() / ip4() / tcp(dport=80)),
    ]:
        add(echo, rule)
        assert echo.forward([frame(before)]) == [frame(after)], rule
        echo.command("flow flush 0")


def test_vxlan_is_put_on(echo):
    headers = ("set vxlan-tos-ttl ip-version ipv4 vni 4660 udp-src {} udp-dst 4789 ip-tos 184 "
               "ip-ttl 9 ip-src 198.18.0.1 ip-dst 198.19.0.1 "
               f"eth-src {OTHER} eth-dst {DESTINATION}")
    assert "cannot write udp.src" in echo.command(
        headers.format(4), spelled("egress : eth => vxlan_encap"), headers.format(0))
    add(echo, "egress : eth => vxlan_encap")
    (sent,) = echo.forward([PLAIN])
    assert sent == bytes(eth(src=OTHER) / ip4(id=0, tos=184, ttl=9)
                         / udp(sport=Ether(sent).sport, dport=4789, chksum=0)
                         / VXLAN(flags=8, vni=4660) / PLAIN)


def test_priorities_passthru_and_destroy(echo):
    _, specific, _ = add(
        echo, "priority 9 ingress : eth / ipv4 / udp => mark id 1 / queue index 1",
        "priority 2 ingress : eth / ipv4 / udp dst is 53 => mark id 0xfffffd / queue index 2",
        "eth type is 0x88b5 => passthru / queue index 3")
    assert sorted(echo.forward([PLAIN, DNS, NOT_IP], 4)) == sorted([PLAIN, DNS, NOT_IP, NOT_IP])
    assert echo.fates() == [(1, 1), (2, 0xfffffd)]
    assert sorted(packet["queue"] for packet in echo.packets) == [0, 1, 2, 3]
    echo.command(f"flow destroy 0 rule {specific}")
    echo.forward([DNS])
    assert echo.fates() == [(1, 1)]


def test_rss_and_no_fate_spread_as_the_port_does(echo):
    def spread(rule):
        echo.command("flow flush 0")
        if rule:
            add(echo, rule)
        echo.forward([frame(eth(src=f"02:00:00:00:00:{n:02x}") / ip4(src=f"198.18.{n}.1") / udp())
                      for n in range(24)])
        return sorted((each["number"], each["hash"], each["queue"]) for each in echo.packets)

    usual = spread(None)
    assert {queue for *_, queue in usual} == {0, 1, 2, 3}
    assert spread("eth / ipv4 => flag") == usual
    assert all(each["flags"] & {"FDIR", "FDIR_ID"} == {"FDIR"} for each in echo.packets)
    assert spread("eth => mark id 7 / rss queues 0 1 2 3 end") == usual
    assert [each["mark"] for each in echo.packets] == [7] * len(usual)
    assert spread("eth / ipv4 => rss types ipv4 end queues 2 3 end") == [
        (number, value, 2 + value % 2) for number, value, _ in usual]


def test_isolation_outlasts_a_stop_during_which_rules_are_made(echo):
    add(echo, "eth / ipv4 / udp dst is 53 => queue index 1")
    echo.command("flow isolate 0 1")
    assert echo.forward([PLAIN, NOT_IP, DNS], 1) == [DNS]
    echo.command("flow flush 0", "port stop 0")
    add(echo, "eth type is 0x88b5 => mark id 2 / queue index 2")
    assert "no receive queue 4" in echo.command(spelled("eth => queue index 4"))
    echo.command("port start 0")
    assert echo.forward([PLAIN, DNS, NOT_IP], 1) == [NOT_IP] and echo.fates() == [(2, 2)]
    echo.command("flow isolate 0 0")
    assert echo.forward([PLAIN]) == [PLAIN]


def test_rules_and_their_counts_outlast_a_stop(folder):
    check("cc", Path(__file__).with_name("flow_keep.c"), "-o", folder / "keep",
          check("pkg-config", "--cflags", "--libs", "libdpdk").split())
    check(SIM, nics(f"peer={PCI[0]}"), "--", folder / "keep", eal_options(1),
          env=environment(folder))


def test_a_start_fails_for_a_rule_that_the_card_lacks_and_warns_of_one_that_lacks_a_queue(echo):
    echo.command("port stop 0")
    (number,) = add(echo, "eth / ipv4 / udp / gtp teid is 1 => drop")
    assert re.search("(?s)FLEX_PARSER.*Fail to start", echo.command("port start 0"))
    echo.command(f"flow destroy 0 rule {number}")
    add(echo, "eth => mark id 1 / queue index 3")
    assert "1 of its flow rules are not in force" in echo.command("port config all rxq 2",
                                                                  "port start 0")
    assert echo.forward([PLAIN]) == [PLAIN] and echo.fates() == []
    echo.command("port stop 0", "port config all rxq 4", "port start 0")


REFUSALS = {
    "group 1 ingress : eth => drop": "only group 0",
    "transfer : eth => drop": "no switch",
    "ingress egress : eth => drop": "one direction",
    "priority 65536 ingress : eth => drop": "0 to 65535",
    "eth / ipv4 / sctp => drop": "cannot match SCTP",
    "eth / ipv4 packet_id is 1 => drop": "byte 4 of IPV4",
    "eth / ipv6 has_frag_ext mask 1 => drop": "no spec",
    "eth / ipv4 fragment_offset is 8 => drop": "byte 6 of IPV4",
    "eth / ipv4 proto is 6 / udp => drop": "does not follow",
    "eth type is 0x0800 / vlan => drop": "no frame has vlan.id",
    "eth / ipv4 / udp / ipv4 => drop": "IPV4 cannot follow",
    "eth / vlan / vlan / vlan => drop": "at most two tags",
    "eth / mpls / mpls => drop": "one MPLS label",
    "eth / ipv4 / udp / gtp teid is 1 => drop": "FLEX_PARSER_PROFILE_ENABLE",
    "udp dst spec 9 dst last 8 dst mask 0xffff => drop": "runs backwards",
    "udp dst spec 1 dst last 9 dst mask 0xf => drop": "one range",
    "udp src spec 1 src last 8 dst spec 1 dst last 8 => drop": "one range",
    "ipv4 tos spec 1 tos last 9 tos mask 0xff => drop": "one range",
    "eth => jump group 1": "cannot do JUMP",
    "eth => queue index 1 / drop": "DROP repeats or overrides",
    "eth => queue index 4": "no receive queue 4",
    "eth => mark id 0xfffffe / queue index 0": "0 to 0xfffffd",
    "eth => passthru / mark id 1": "to one queue",
    "eth => rss queues 0 2 end": "consecutive",
    "eth => rss func simple_xor queues 0 1 end": "Toeplitz",
    "eth / ipv4 / udp => rss types ipv4-udp end queues 0 1 end": "port's RSS types",
    f"eth => rss key {'6d5a' * 20} queues 0 1 end": "port's RSS types",
    "eth / ipv6 => set_ipv4_dscp dscp_value 1": "one version of IP",
    "eth => set_tp_dst port 1": "set would meet frames",
    "eth / ipv4 / udp / vxlan => dec_ttl / vxlan_decap": "comes too late",
    "egress : eth => of_push_vlan ethertype 0x8100": "has no id",
    "egress : eth => of_push_vlan ethertype 0x88a8": "only 802.1Q",
    "eth / vlan => of_set_vlan_pcp vlan_pcp 1": "only a new tag",
    "udp dst spec 1 dst last 9 dst mask 0xffff => drop": "same priority and matches",
}


def test_the_rest_is_refused_with_a_cause_and_a_remedy(echo):
    add(echo, "udp dst spec 8 dst mask 0xfffe => queue index 1")
    for rule, words in REFUSALS.items():
        for verb in ("validate", "create"):
            answer = echo.command(spelled(rule, verb))
            assert re.search("Caught PMD error.*; ", answer) and words in answer, rule
    assert "validated" in echo.command(spelled("eth => drop", "validate"))
    assert re.findall(".*=>.*", echo.command("flow dump 0 all")) == [
        "ip.proto=17/0xff udp.dst=8/0xfffe => queue 1"]
