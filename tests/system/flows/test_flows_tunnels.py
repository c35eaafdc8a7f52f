"""Rules for tunnels and ICMP, under each profile of a card's flex parser."""

import functools

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrHopByHop, ICMPv6DestUnreach, ICMPv6EchoRequest

from captures import write_pcap
from flow_support import Filter, forward, record, refused
from programs import ONE_WORKER, SIM, drained, nics, run
from tunnels import ETH, GENEVE, OUTER4, OUTER6, PROFILES, WRAP, gtp, udp, wrapped

DATA = bytes(20)
INNER = {4: IP(src="10.0.0.1", dst="10.45.0.1"), 6: IPv6(src="fd00::1", dst="fd00::2")}
NAMES = {"vxlan": "udp.dst=4789", "gre": "ip.proto=47", "geneve": "geneve.vni=7",
         "gtp": "gtp.teid=7"}


@functools.cache
def traffic():
    """Each frame, with its kind of tunnel, and the version and TCP port of the packet inside."""
    return {bytes(wrapped(kind, INNER[version] / TCP(dport=port) / DATA, outer)):
            (kind.split()[0], version, port)
            for kind in WRAP for version, port, outer in
            [(4, 80, OUTER4), (6, 80, OUTER4), (4, 80, OUTER6), (6, 81, OUTER6)]}


def marks(outcome):
    return [packet.mark for packet in outcome.packets]


@pytest.mark.parametrize("profile", [0, 1, 3])
def test_a_rule_looks_inside_the_tunnel_that_it_names(tmp_path, profile):
    wanted = [(kind, version, 80) for kind in PROFILES[profile] for version in INNER]
    rules = [f"{NAMES.get(kind, 'ip.proto=4' if version == 4 else 'ip.proto=41')} "
             f"inner.ipv{version}.dst={INNER[version].dst} inner.tcp.dst=80 => mark {number + 1}"
             for number, (kind, version, _) in enumerate(wanted)]
    outcome = record(tmp_path, rules, list(traffic()), f"flex_profile={profile}")
    assert marks(outcome) == [wanted.index(what) + 1 if what in wanted else 0
                              for what in traffic().values()]


@pytest.mark.parametrize("nic, option", [("flex_profile=0", []), ("flex_profile=3", ["churn"]),
                                         ("card=cx4lx", [])])
def test_a_rule_that_names_none_looks_inside_vxlan_and_gre(tmp_path, nic, option):
    """The first three rules come to the same entry for VXLAN."""
    rules = ["udp.dst=4789 inner.tcp.dst=81 => count", "ip.proto=17 inner.tcp.dst=81 => count",
             "inner.tcp.dst=81 => count", "inner.tcp.dst=80 => count, mark 1"]
    outcome = record(tmp_path, rules, list(traffic()), nic, option=option)
    expected = [int(kind in ("vxlan", "gre") and port == 80)
                for kind, _, port in traffic().values()]
    counts = {rule.text: rule.packets for rule in outcome.rules}
    assert marks(outcome) == expected
    assert [counts[rule] for rule in rules] == ([0, 1, 1, 6] if option else [1, 0, 1, 6])


def test_a_card_with_no_other_tunnel_needs_one_entry_for_both(tmp_path):
    """Two entries for each rule would pass the limit on dont-trap pairs."""
    rules = [f"priority {number} dont-trap inner.tcp.dst={number + 1} => queue 0"
             for number in range(30)]
    assert len(record(tmp_path, rules, [], "card=cx4lx").rules) == 30


def test_a_rule_for_both_tunnels_is_hidden_only_if_both_are_taken(tmp_path):
    rules = ["udp.dst=4789 => drop", "inner.tcp.dst=80 => count",
             "inner.tcp.dst=80 inner.tcp.src=1 ip.proto=47 => mark 1"]
    assert (f"rules.txt:3:3: no frame reaches this rule, because '{rules[1]}'"
            in record(tmp_path, rules, []).stderr)


def icmp_frames():
    messages = [OUTER4 / ICMP(type=kind, code=code) for kind, code in
                [(8, 0), (0, 0), (3, 1), (3, 3), (128, 0)]]
    messages += [OUTER6 / ICMPv6EchoRequest(), OUTER6 / ICMPv6DestUnreach(code=3),
                 IP(src=OUTER4.src, dst=OUTER4.dst, proto=1, frag=9) / DATA,
                 OUTER4 / UDP(sport=0x0800, dport=0)]
    return [ETH / message / DATA for message in messages]


def id_frames():
    inner = INNER[4] / UDP()
    payloads = [gtp(teid=teid) / inner for teid in (0, 7, 0xfffffffe)]
    payloads += [gtp(gtp_type=1, teid=7) / inner]
    payloads += [udp(6081) / GENEVE(vni=vni, proto=0x0800) / inner for vni in (0, 7, 0xfffffe)]
    payloads += [udp(9) / bytes(gtp().payload) / inner]
    return [ETH / OUTER4 / payload for payload in payloads]


@pytest.mark.parametrize("profile, frames, matches", [
    (2, icmp_frames, {"icmp.type=8": "icmp[icmptype] = 8", "icmp.type=0": "icmp[icmptype] = 0",
                      "icmp.type=3 icmp.code=3": "icmp[icmptype] = 3 and icmp[icmpcode] = 3",
                      "ip.proto=58 icmp.type=128": "icmp6[icmp6type] = 128",
                      "eth.type=0x86dd icmp.code=3": "icmp6[icmp6code] = 3"}),
    (3, id_frames, {"gtp.teid=0": "udp dst port 2152 and udp[12:4] = 0",
                    "gtp.teid=7 inner.ip.proto=17": "udp dst port 2152 and udp[12:4] = 7 and "
                                                    "udp[9] = 255",
                    "gtp.teid=7": "udp dst port 2152 and udp[12:4] = 7",
                    "gtp.teid=0xff000000/8": "udp dst port 2152 and udp[12] = 255"}),
    (1, id_frames, {"geneve.vni=0": "geneve 0", "geneve.vni=7": "geneve 7",
                    "geneve.vni=16777214": "geneve 16777214"})], ids=["icmp", "gtp", "geneve"])
def test_fields_agree_with_libpcap(tmp_path, profile, frames, matches):
    frames = list(map(bytes, frames()))
    found = [Filter(frames).run(expression) for expression in matches.values()]
    expected = [next((n + 1 for n, numbers in enumerate(found) if number in numbers), 0)
                for number in range(len(frames))]
    rules = [f"{match} => mark {n + 1}" for n, match in enumerate(matches)]
    assert marks(record(tmp_path, rules, frames, f"flex_profile={profile}")) == expected
    assert set(expected) == set(range(len(matches) + 1))


@pytest.mark.parametrize("card, where", [("cx6dx", "0"), ("cx6dx", "1 egress"), ("pcap", "0")])
def test_dec_ttl_gives_scapys_frames(tmp_path, card, where):
    def frames(change):
        return [bytes(ETH / ip / UDP() / DATA) for ttl in (64, 1, 0) for ip in (
            IP(src=OUTER4.src, dst=OUTER4.dst, ttl=(ttl + change) % 256, tos=-4 * change),
            IPv6(src=OUTER6.src, dst=OUTER6.dst, hlim=(ttl + change) % 256) / IPv6ExtHdrHopByHop())]

    rules = [f"{where} eth.type=0x0800 => set ip.dscp=1, dec-ttl",
             f"{where} eth.type=0x86dd => dec-ttl"]
    assert forward(tmp_path, card, rules, frames(0))[1] == frames(-1)


@functools.cache
def flows(kind):
    """One tunnel, with inner flows that differ only in their ports."""
    return [bytes(wrapped(kind, INNER[4] / UDP(sport=1000 + 37 * n, dport=9))) for n in range(24)]


def test_a_rule_spreads_by_the_inner_packet_only_if_it_says_so(tmp_path):
    rules = ["gtp.teid=7 => rss 4-7 inner", "vxlan.vni=7 => rss 4-7"]
    packets = record(tmp_path, rules, flows("gtp") + flows("vxlan"), "flex_profile=3").packets
    assert {packet.queue for packet in packets if packet.frame in flows("gtp")} == {4, 5, 6, 7}
    assert len({packet.queue for packet in packets if packet.frame in flows("vxlan")}) == 1


@pytest.mark.parametrize("kind, keys, queues, message", [
    ("gtp", "flex_profile=3", 4, "inside VXLAN, GRE, GTP-U;"),
    ("ip", "card=cx5", 4, "inside VXLAN, GRE, GENEVE, IP-in-IP, IPv6-in-IP;"),
    ("gtp", "flex_profile=0", 1, "FLEX_PARSER_PROFILE_ENABLE=3 for GTP-U")])
def test_l2fwd_spreads_a_tunnel_that_its_card_parses(tmp_path, kind, keys, queues, message):
    capture = write_pcap(tmp_path / "in.pcap", flows(kind))
    outcome = drained(tmp_path, nics(f"{keys},in={capture}"), runtime=ONE_WORKER,
                      own=["-P", "--queues", 4, "--rss", "inner"])
    counts = outcome.report["nics"][0]["rq_packets"]
    assert (sum(counts), sum(map(bool, counts))) == (24, queues) and message in outcome.stderr


@pytest.mark.parametrize("card, rule, expected", [
    ("cx6dx", "gtp.teid=7 => drop", "GTP-U; on a ConnectX-5 or later, set "
                                    "FLEX_PARSER_PROFILE_ENABLE=3"),
    ("cx6dx", "udp.dst=2152 => rss 0-0 inner", "FLEX_PARSER_PROFILE_ENABLE=3"),
    ("cx6dx", "ip.proto=58 icmp.type=128 => drop", "FLEX_PARSER_PROFILE_ENABLE=2"),
    ("cx5,flex_profile=1", "ip.proto=41 inner.tcp.dst=80 => drop", "PROFILE_ENABLE=0 with"),
    ("cx6dx,flex_profile=3", "geneve.vni=7 => drop", "FLEX_PARSER_PROFILE_ENABLE=0 or 1"),
    ("cx4lx", "eth.type=0x0800 => dec-ttl", "cannot dec-ttl")])
def test_a_refusal_names_what_the_card_lacks(tmp_path, card, rule, expected):
    refused(tmp_path, card, [f"0 {rule}"], "rules.txt:1:", expected)


@pytest.mark.parametrize("keys, expected", [("flex_profile=5", "give 0, 1, 2, 3, 4 or 8"),
                                            ("card=cx4lx,flex_profile=3", "has no flex parser")])
def test_the_simulator_refuses_a_profile_that_no_such_card_has(keys, expected):
    done = run(SIM, nics(keys), "--", "true")
    assert done.returncode == 2 and expected in done.stderr
