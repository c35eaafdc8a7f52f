"""A rule either works or is refused: tags, tunnels, fragments, masks, and what a card can see."""

import ctypes
import functools
import itertools

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment
from scapy.layers.ipsec import ESP
from scapy.layers.l2 import GRE, Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from flow_support import Filter, forward, record, refused
from programs import BUILD, is_sanitized
from tunnels import gtp

ETH = Ether(src="02:00:00:00:00:aa", dst="02:00:00:00:00:bb")
V4 = IP(src="192.0.2.1", dst="198.51.100.1")
V6 = IPv6(src="2001:db8::1", dst="2001:db8::2")
DATA = bytes(46)


def stack(layers):
    return functools.reduce(lambda lower, upper: lower / upper, layers)


# A piece is some of scapy's layers, and the matches that they meet.
def joined(*choices):
    return [(sum((layers for layers, _ in pieces), []), " ".join(words for _, words in pieces))
            for pieces in itertools.product(*choices)]


def inside(pieces):
    return [(layers, " ".join(f"inner.{word}" for word in words.split()))
            for layers, words in pieces]


LINK = joined([([ETH], f"eth.dst={ETH.dst}")], [
    ([Dot1Q(vlan=100), Dot1Q(vlan=7)], "vlan.id=100 vlan2.id=7"),
    ([Dot1AD(vlan=100), Dot1Q(vlan=7)], "vlan.tpid=0x88a8 vlan2.id=7")])
NETWORK = [([V4], "eth.type=0x0800 ipv4.src=192.0.2.1 ip.ttl=64"),
           ([V6], "eth.type=0x86dd ipv6.src=2001:db8::1 ip.ttl=64")]
PAYLOADS = [([TCP(dport=80)], "tcp.dst=80"), ([UDP(dport=2152)], "udp.dst=2152 ip.proto=17")]
FRAGMENTS = [(layers, f"{words} ip.fragment=1 ip.proto={number}") for number in (4, 17, 47)
             for layers, words in (
    ([IP(src=V4.src, dst=V4.dst, frag=9, proto=number)], NETWORK[0][1]),
    ([V6, IPv6ExtHdrFragment(offset=9, nh=number)], NETWORK[1][1]))]
LABEL = ([MPLS(label=16)], "mpls.label=16")


@functools.cache
def witnesses():
    """For two matches that one frame can meet, the layers of such a frame."""
    packets = joined(NETWORK, PAYLOADS) + FRAGMENTS
    frames = inside(joined(LINK, packets))
    tunnels = (joined([([UDP(dport=4789), VXLAN(flags=8, vni=5)], "ip.proto=17 vxlan.vni=5"),
                       ([GRE(proto=0x6558)], "ip.proto=47 gre.proto=0x6558")], frames)
               + joined([([GRE(proto=0x0800)], "ip.proto=47 gre.proto=0x0800")],
                        inside(piece for piece in packets if "ipv4" in piece[1]))
               + joined([([gtp()], "udp.dst=2152")], inside(packets))
               + joined([([], "ip.proto=4")],
                        inside(piece for piece in packets if "ipv4" in piece[1])))
    others = [([ESP(spi=9)], "esp.spi=9"), ([V4], "ip.proto=4")]
    carried = [([V4, UDP(dport=6635)], "ip.proto=17"), ([V4, GRE(proto=0x8847)], "ip.proto=47")]
    found = {}
    for layers, words in joined(LINK, packets + joined(NETWORK, tunnels + others) + [LABEL]):
        for pair in itertools.combinations(sorted(set(words.split())), 2):
            found.setdefault(pair, layers)
    for layers, protocol in carried:
        found[protocol, LABEL[1]] = [ETH, *layers, *LABEL[0]]
    # Naming the first tag's type changes what its id is looked for in.
    for prefix in ("", "inner."):
        tpid = f"{prefix}vlan.tpid=0x88a8"
        found[f"{prefix}vlan.id=100", tpid] = found[tpid, f"{prefix}vlan2.id=7"]
    return found


def is_ambiguous(pair):
    return pair[0].startswith("inner.vlan") and pair[1].startswith("vlan")


def is_parsed_by(card, pair):
    """The profile for GTP-U is tried only on the pairs that need it."""
    tunnel = pair[0].startswith("inner.") and pair[1]
    if "flex_profile=3" in card:
        return tunnel == "udp.dst=2152"
    return card == "pcap" or tunnel != "udp.dst=2152" and (tunnel, card) != ("ip.proto=4", "cx4lx")


@pytest.mark.skipif(is_sanitized(), reason="Python cannot load a sanitized library")
def test_two_matches_are_accepted_only_if_a_frame_can_meet_both():
    parse = ctypes.CDLL(BUILD / "libspinwire.so").spw_flow_parse
    rule = (ctypes.c_size_t * 512)(4096)
    pairs = itertools.combinations(sorted(set(itertools.chain(*witnesses()))), 2)
    accepted = {pair for pair in pairs if not parse(f"{' '.join(pair)} => drop".encode(), rule)}
    assert accepted == {pair for pair in witnesses() if not is_ambiguous(pair)}


@functools.cache
def witnessed_rules():
    """Each has a source address of its own, and so is the only one that can take its frame."""
    built, rules = {}, {}
    for number, (pair, layers) in enumerate(witnesses().items()):
        if id(layers) not in built:
            built[id(layers)] = bytes(stack([*layers, DATA]))
        frame, source = built[id(layers)], (0x020000000000 + number).to_bytes(6, "big")
        if not is_ambiguous(pair):
            rules[frame[:6] + source + frame[12:]] = source.hex(":"), pair
    return rules


@pytest.mark.parametrize("card, where, offered", [
    ("cx6dx", "0", ""), ("cx6dx", "1 egress", ""), ("cx5", "1 egress", ""), ("pcap", "0", ""),
    ("cx6dx,flex_profile=3", "0", ""),
    ("cx4lx", "0", ("eth", "vlan", "ip", "tcp", "udp", "vxlan", "gre", "inner")),
    ("cx4lx", "1 egress", ("eth", "vlan")), ("vf,trust=on", "1 egress", ("eth", "vlan", "mpls"))],
    ids=lambda value: value if isinstance(value, str) else "some")
def test_two_matches_that_are_accepted_find_their_frame(tmp_path, card, where, offered):
    cases = {frame: f"{where} eth.src={source} {' '.join(pair)} => drop"
             for frame, (source, pair) in witnessed_rules().items()
             if all(word.startswith(offered) for word in pair) and is_parsed_by(card, pair)}
    unmatched = bytes(ETH / V4 / UDP() / DATA)
    _, sent = forward(tmp_path, card, cases.values(), [*cases, unmatched])
    assert [cases.get(frame) for frame in sent] == [None] and len(cases) > 10


def marks(folder, matches, frames):
    rules = [f"priority {n} {match} => mark {n + 1}" for n, match in enumerate(matches)]
    card, software = ([packet.mark for packet in record(folder, rules, frames, nic).packets]
                      for nic in ("card=cx6dx", "pcap"))
    assert software == card
    return card


def test_tags_agree_with_libpcap(tmp_path):
    tags = [kind(vlan=vlan, prio=vlan % 8) for kind in (Dot1Q, Dot1AD) for vlan in (7, 100)]
    frames = [bytes(stack([ETH, *chosen, V4, UDP(), DATA]))
              for count in range(3) for chosen in itertools.product(tags, repeat=count)]
    q, ad = "ether[12:2] = 0x8100", "ether[12:2] = 0x88a8"
    matches = {
        "vlan.tpid=0x88a8 vlan.id=100 vlan2.id=7": f"{ad} and ether[16:2] = 0x8100 and vlan 100 "
                                                   "and vlan 7",
        "vlan.id=100 vlan2.tpid=0x88a8 vlan2.pcp=4": f"{q} and ether[16:2] = 0x88a8 and "
                                                     "ether[18] >> 5 = 4 and vlan 100",
        "vlan2.id=100 vlan2.dei=0": "ether[16:2] = 0x8100 and vlan and vlan 100",
        "vlan.id=7": f"{q} and vlan 7",
        "vlan.tpid=0": "not vlan",
        "vlan2.tpid=0": "not (vlan and vlan)",
        "vlan.tpid=0x88a8": ad,
    }
    found = [Filter(frames).run(expression) for expression in matches.values()]
    expected = [next((n + 1 for n, numbers in enumerate(found) if number in numbers), 0)
                for number in range(len(frames))]
    assert marks(tmp_path, matches, frames) == expected and set(expected) == set(range(8))


def test_a_fragment_does_not_pass_for_a_port_of_0(tmp_path):
    frames = [bytes(ETH / IP(src=V4.src, dst=V4.dst, frag=9, proto=number) / (b"\xff" * 46))
              for number in (6, 17, 47, 50)]
    frames += [bytes(ETH / V4 / header / DATA)
               for header in (TCP(flags=0), UDP(dport=53), GRE(proto=0), ESP(spi=0))]
    matches = ["tcp.flags=0", "udp.dst=0/6", "gre.proto=0", "esp.spi=0"]
    assert marks(tmp_path, matches, frames) == [0, 0, 0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize("card, rule, expected", [
    ("cx6dx", "udp.dst=8472 inner.tcp.dst=80", "only inside VXLAN"),
    ("cx6dx", "vlan.id=100 inner.vlan.id=7", "use vlan2.id"),
    ("cx6dx", "eth.type=0x88a8", "vlan.tpid=0x88a8"),
    ("cx6dx", "eth.type=0x8808", "MAC control frames"),
    ("cx6dx", "ipv4.dst=198.19.0.0/0.0.255.255", "write ipv4.dst=198.19.0.0/16"),
    ("cx4lx", "egress udp.dst=53", "cannot match udp.dst on egress frames"),
    ("cx4lx", "egress inner.eth.type=0x0806", "cannot match inner.eth.type on egress frames"),
    ("vf", "egress ipv4.dst=10.0.0.0/8", "only the Ethernet header")])
def test_a_rule_that_would_never_match_is_refused(tmp_path, card, rule, expected):
    refused(tmp_path, card, [f"0 {rule} => drop"], "rules.txt:1:", expected)
