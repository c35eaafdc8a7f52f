"""Rules in software, on a pcap port, against the simulated card and libpcap's filter engine."""

import collections
import functools
import random
import re

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from captures import read_pcap, write_pcap
from flow_support import Filter, pcap_ports, record
from flow_traffic import Frame, Match
from programs import EXHAUSTIVE, L2FWD, ROOT, TWO_WORKERS, finished
from tunnels import ETH, OUTER4, OUTER6, PROFILES, WRAP, type_of, wrapped

FRAMES, RULES = 150, 70
RARE = ["vlan.tpid=0x88a8 vlan.dei=1", "vlan2.id=5", "vlan2.tpid=0x88a8 vlan2.pcp=1", "mpls.tc=0",
        "mpls.bos=1 mpls.ttl=0", "eth.type=0x86dd ip.fragment=1", "udp.dst=0", "gre.key=0/0"]
UNNAMED = "udp dst port 4789 or ip proto 47"


class RichFrame(Frame):
    """It also has what a card parses only under some flex parser profile."""

    def __init__(self, chance, number, profile):
        self.profile, self.name = profile, None
        super().__init__(chance, number, rich=True)
        outer = Ether(self.bytes).getlayer(IP)
        if profile == 2 and outer and outer.proto == 1:
            self.note(False, "icmp.type=8", "icmp[0] = 8")
            self.note(False, "icmp.code=0", "icmp[1] = 0")

    def tunnel(self):
        kinds = [kind for kind in WRAP if kind.split()[0] in PROFILES[self.profile][2:]]
        if not kinds or self.chance.random() < 0.4:
            return super().tunnel()
        kind, packet = self.pick(*kinds), self.pick(self.ipv4, self.ipv6)(True)
        self.inner = bytes(12) + type_of(packet).to_bytes(2, "big") + bytes(packet)
        if kind == "ip":
            number = 4 if packet.version == 4 else 41
            self.name = Match(f"ip.proto={number}", f"ip proto {number} or ip6 proto {number}")
        elif kind.startswith("gtp"):
            self.name = Match("gtp.teid=7", "udp dst port 2152 and udp[12:4] = 7")
        else:
            self.name = Match("geneve.vni=7", "udp dst port 6081 and udp[12:4] >> 8 = 7")
        self.matches.append(self.name)
        return WRAP[kind](packet)


@functools.cache
def traffic(profile, seed):
    chance = random.Random(10 * seed + profile)
    frames = [RichFrame(chance, number, profile) for number in range(FRAMES)]
    return frames, Filter(f.bytes for f in frames), Filter(f.inner for f in frames)


def as_ipv6(chance, frame):
    """The same payload in IPv6, perhaps behind an extension header."""
    protocol, payload = 58 if frame[23] == 1 else frame[23], frame[34:]
    extension = chance.choice([None, None, 0, 44, 60])
    if extension is not None:
        protocol, payload = extension, bytes([protocol]) + bytes(7) + payload
    return (frame[:12] + b"\x86\xdd\x60\0\0\1" + len(payload).to_bytes(2, "big")
            + bytes([protocol, 64]) + frame[26:34] * 4 + payload)


def mangled(chance, frame):
    """With other outer headers, cut short, or with bits turned over. A card needs 60 bytes."""
    if frame[12:15] == b"\x08\x00\x45" and chance.random() < 0.3:
        frame = as_ipv6(chance, frame)
    more = min(chance.choice([0, 0, 0, 1, 2]), 2 - (frame[12] == 0x81))  # The model reads two tags.
    tags = chance.choices([b"\x81\0\0\5", b"\x88\xa8\x30\7"], k=more)
    frame = bytearray(frame[:12] + b"".join(tags) + frame[12:])
    frame = frame[:chance.choice([None, None, chance.randrange(60, 130)])]
    for _ in range(chance.randrange(4)):
        frame[chance.randrange(min(len(frame), 100))] ^= 1 << chance.randrange(8)
    return bytes(frame)


def changes(chance, text, is_clean):
    """Some of those that the matches allow."""
    decaps = "vxlan.vni" in text and chance.random() < 0.5
    side = "inner." * decaps
    has = [word.removeprefix(side) for word in text.split() if word.startswith(side)]

    def maybe(start, change):
        return [change] * (any(word.startswith(start) for word in has) and chance.random() < 0.5)

    pops = maybe("vlan.", "vlan-pop")
    fields = maybe("", "eth.src=02:aa:bb:cc:dd:ee") + maybe("vlan.", "vlan.id=77") * (not pops)
    fields += (maybe("ipv4.", "ipv4.dst=203.0.113.9") + maybe("ipv6.", "ipv6.src=fd00::99")
               + maybe("ipv", "ip.dscp=21") + maybe("tcp.dst", "tcp.src=7")
               + maybe("udp.dst", "udp.dst=9")) * is_clean
    return (["vxlan-decap"] * decaps + pops + ["set " + " ".join(fields)] * bool(fields)
            + (maybe("ipv", "dec-ttl") + maybe("", "vlan-push 9 pcp 2")) * is_clean)


Rule = collections.namedtuple("Rule", "priority copies text matches frames")


def random_rule(chance, judged, is_clean):
    frames, outer, inner = judged
    frame = chance.choice(frames)
    chosen = {frame.matches[-1], *chance.sample(frame.matches, chance.randint(0, 2))}
    looks_inside = any(match.inner for match in chosen)
    if looks_inside and frame.name:
        chosen.add(frame.name)
    found = set.intersection(*((inner if match.inner else outer).matching(match.expression)
                               for match in chosen))
    if looks_inside and not frame.name:
        found &= outer.matching(UNNAMED)
    matches = " ".join(sorted(match.text for match in chosen))
    priority, queue = chance.randrange(4) + 4 * (3 - min(len(chosen), 3)), chance.randint(1, 5)
    marks = [f"mark {chance.randint(1, 0xffffff)}"] * chance.randrange(2)
    edits = changes(chance, matches, is_clean) * chance.randrange(2)
    rss = f"rss {queue}-{queue + 2}" + " inner" * (looks_inside and "vxlan-decap" not in edits)
    copies = chance.random() < 0.15
    actions = marks + [f"queue {queue}"] if copies else chance.choice(
        [["drop"]] + [marks + edits + [fate] for fate in (f"queue {queue}", rss, rss, "pass")])
    text = f"priority {priority}{' dont-trap' * copies} {matches} => count, {', '.join(actions)}"
    return Rule(priority, copies, text, matches, found)


def random_rules(chance, judged, is_clean):
    """Of two that match the same frames at one priority, one might be refused as the other."""
    rules = [random_rule(chance, judged, is_clean) for _ in range(RULES)]
    return list({(rule.priority, frozenset(rule.frames)): rule for rule in rules}.values())


def by_queue(outcome):
    return sorted(outcome.packets, key=lambda packet: packet.queue)


def compare(folder, profile, rules, frames, option=()):
    """Returns the counts of the rules, once the card and the pcap port agree on everything."""
    outcomes = []
    for nic in (f"card=cx6dx,flex_profile={profile}", "pcap"):
        (folder / nic[:4]).mkdir(exist_ok=True)
        outcomes.append(record(folder / nic[:4], rules, frames, nic, option=option))
    card, software = outcomes
    assert software.rules == card.rules
    assert by_queue(software) == by_queue(card)
    assert software.drops(0) == card.drops(0) and set(card.drops(0)) == {"rx_rule"}
    for name in ("rx_packets", "rx_bytes"):
        assert software.stats["ports"][0][name] == card.stats["ports"][0][name]
    assert len({packet.queue for packet in card.packets}) > 5
    return card.rules


@pytest.mark.parametrize("seed", range(20 if EXHAUSTIVE else 1))
@pytest.mark.parametrize("profile", [0, 2, 3])
def test_random_rules_do_the_same_as_on_a_card_and_as_libpcap_says(tmp_path, profile, seed):
    chance, judged = random.Random(100 * seed + profile), traffic(profile, seed)
    frames = [frame.bytes for frame in judged[0]]
    rules = random_rules(chance, judged, is_clean=True)
    counts = compare(tmp_path, profile, [rule.text for rule in rules], frames)
    left = set(range(FRAMES))
    for rule, count in sorted(zip(rules, counts), key=lambda r: (r[0].priority, not r[0].copies)):
        taken = rule.frames & left
        assert count[:2] == (len(taken), sum(len(frames[n]) for n in taken)), rule.text
        left -= set() if rule.copies else taken
    assert sum(bool(count.packets) for count in counts) > 20

    # These push no third tag, and set no field, as a wrong checksum may become any other.
    rules = [rule.text for rule in random_rules(chance, judged, is_clean=False)]
    rules += ["sniffer => count, queue 7", "multicast-default => count, mark 5, queue 6"]
    rules += [f"dont-trap {match} => count, queue 0"
              for match in RARE + ["ip.proto=58 icmp.type=8"] * (profile == 2)]
    compare(tmp_path, profile, rules, [mangled(chance, frame) for frame in frames * 4], ["churn"])


@pytest.mark.parametrize("kind, idle", [("gtp", "spin"), ("ip", "sleep")])
def test_two_workers_share_a_capture_by_its_inner_flows_and_lose_nothing(tmp_path, kind, idle):
    inner = IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=0xabcd, dport=53) / bytes(20)
    model = bytes(wrapped(kind, inner))
    frames = [model[:-28] + (number % 64).to_bytes(2, "big") + model[-26:-4]
              + number.to_bytes(4, "big") for number in range(8000)]
    ports = pcap_ports(f"rx_pcap={write_pcap(tmp_path / 'in', frames)},stop_at_eof=1",
                       f"tx_pcap={tmp_path}/out")
    finished(tmp_path, [], L2FWD, [*TWO_WORKERS, "--idle", idle, *ports],
             ["--queues", 4, "--rss", "inner", "--no-mac-updating"])

    def flow(frame):
        return frame[-28:-26]

    # Through one queue, they would all have kept their order.
    sent = read_pcap(tmp_path / "out")
    assert sorted(sent, key=flow) == sorted(frames, key=flow) and sent != frames


def test_software_looks_inside_every_tunnel_at_once(tmp_path):
    inner = IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=1, dport=2) / bytes(20)
    frames = [bytes(wrapped(kind, inner, outer)) for kind in WRAP for outer in (OUTER4, OUTER6)]
    rules = [f"{name} inner.udp.dst=2 => mark 1, rss 0-0 inner"
             for name in ("", "geneve.vni=7", "gtp.teid=7", "ip.proto=4")]
    bare, *packets = record(tmp_path, rules, [bytes(ETH / inner), *frames], "pcap").packets
    assert [(packet.mark, packet.hash) for packet in packets] == [(1, bare.hash)] * len(frames)


def test_the_log_names_a_hidden_rule(tmp_path):
    rules = ["dont-trap => queue 1", "ip.proto=6 => drop", "tcp.dst=1 => drop",
             "tcp.dst=2 ipv4.src=10.0.0.0/8 => queue 2"]
    assert ("rules.txt:4:3: no frame reaches this rule, because 'ip.proto=6 => drop' takes"
            in record(tmp_path, rules, [], "pcap").stderr)


def test_the_rules_in_the_table_from_testpmd_are_taken(tmp_path):
    page = (ROOT / "docs/reference/flows.md").read_text()
    section = page.split("## From testpmd")[1].split("\n## ")[0]
    rules = re.findall(r"\| `([^`]*=>[^`]*)` \|$", section, re.M)
    assert len(record(tmp_path, rules, [], "pcap").rules) == len(rules) > 15
