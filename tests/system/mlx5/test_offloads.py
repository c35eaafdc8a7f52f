"""What the card tells of packets, and does to them. scapy and Linux's TCP stack are the judges."""

import functools
import json
import random
import time

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, Dot1Q

import hosts
from captures import read_pcap, write_pcap
from offload_cases import DATA, ETHER, FOUR, SIX, TOEPLITZ, hash_cases, segments, type_cases
from programs import CARDS, HELPERS, ONE_WORKER, PCI, drained, nics, started
from tunnels import PROFILES, WRAP

RELAY = HELPERS / "relay"


def relay(folder, packets, *arguments, card="cx6dx", keys="rx_vec_en=1"):
    """Gives the metadata of what came in, the frames that went out, and the outcome."""
    path = write_pcap(folder / "in", [bytes(packet) for packet in packets])
    outcome = drained(
        folder,
        nics(f"card={card},in={path}", f"card={card},out={folder}/out"),
        RELAY,
        ONE_WORKER + ["-a", f"{PCI[0]},{keys}", "-a", f"{PCI[1]},{keys}"],
        ["print", *arguments],
    )
    return list(map(json.loads, outcome.stdout.splitlines())), read_pcap(folder / "out"), outcome


def padded(packets):
    return [bytes(packet).ljust(60, b"\0") for packet in packets]


@pytest.mark.parametrize("keys", ["rx_vec_en=1", "rx_vec_en=0", "rxq_cqe_comp_en=0", "mprq_en=1"])
def test_hashes_are_microsofts(folder, keys):
    packets, expected = hash_cases()
    seen = relay(folder, packets, keys=keys)[0]
    assert [row["hash"] for row in seen] == [row["software_hash"] for row in seen] == expected
    seen = relay(folder, packets, "fields=3", keys=keys)[0]
    assert [row["hash"] for row in seen] == [row[4] for row in TOEPLITZ for _ in range(3)]


@pytest.mark.parametrize("card, parsed", [("cx6dx", PROFILES[0]), ("cx4lx", PROFILES[2]),
                                          ("cx5,flex_profile=3", PROFILES[3])])
def test_inner_hashes_are_microsofts(folder, card, parsed):
    """The outer addresses are a vector's too, for the frames that are spread by them."""
    source, destination, *ports, outer_addresses_only, outer_with_ports = TOEPLITZ[1]
    packets, expected = [], []
    for kind, wrap in WRAP.items():
        for src, dst, sport, dport, addresses_only, with_ports in TOEPLITZ[0], TOEPLITZ[5]:
            ip = (IPv6 if ":" in src else IP)(src=src, dst=dst)
            for layer, inner_hash in [(TCP(sport=sport, dport=dport), with_ports),
                                      (bytes(20), addresses_only)]:
                if kind.startswith(parsed) or kind == "ip":
                    packets.append(ETHER / IP(src=source, dst=destination) / wrap(ip / layer))
                    expected.append(inner_hash if kind.startswith(parsed) else outer_addresses_only)
    packets.append(ETHER / IP(src=source, dst=destination) / UDP(sport=ports[0], dport=ports[1]))
    seen = relay(folder, packets, "rss-inner", card=card)[0]
    assert [row["hash"] for row in seen] == [*expected, outer_with_ports]
    assert [(row["l3"], row["l4"]) for row in seen[2:4]] == [("ipv6", "tcp"), ("ipv6", "")]


def test_both_directions_of_a_flow_meet_with_symmetric_rss(folder):
    chance, packets = random.Random(2), []
    for flow in range(1000):
        ip = [FOUR, SIX][flow % 2].copy()
        ip.src = f"10.{flow // 200}.{flow % 200}.7" if ip.version == 4 else f"2001:db8::{flow:x}:1"
        ports = chance.randrange(65536), chance.randrange(65536)
        back = type(ip)(src=ip.dst, dst=ip.src)
        # The length tells the flows apart.
        packets += [
            ETHER / ip / UDP(sport=ports[0], dport=ports[1]) / bytes(flow + 20 * (1 - flow % 2)),
            ETHER / back / UDP(sport=ports[1], dport=ports[0]) / bytes(flow + 20 * (1 - flow % 2)),
        ]
    flows = {}
    for row in relay(folder, packets, "symmetric", "queues=3")[0]:
        assert row["hash"] == row["software_hash"] and row["queue"] == row["hash"] % 512 % 3
        flows.setdefault(row["len"], []).append(row["queue"])
    assert len(flows) == 1000 and all(there == back for there, back in flows.values())
    assert {queues[0] for queues in flows.values()} == {0, 1, 2}


@pytest.mark.parametrize("keys", ["rx_vec_en=1", "rx_vec_en=0"])
def test_types_and_checksum_status(folder, keys):
    cases = type_cases()
    seen = relay(folder, [ETHER / packet for packet, _ in cases for _ in range(5)], keys=keys)[0]
    assert [
        " ".join(row[key] for key in ("l3", "l4", "l3_checksum", "l4_checksum")) for row in seen
    ] == [expected for _, expected in cases for _ in range(5)]
    assert {row["vlan"] for row in seen} == {-1}


@pytest.mark.parametrize("card", CARDS)
def test_vlan_tags_come_off_and_go_on(folder, card):
    inner = FOUR / UDP() / DATA[:40]
    tags = [Dot1Q(vlan=5, prio=3), Dot1Q(vlan=5, prio=3), Dot1Q(vlan=4094)]
    seen, out, _ = relay(
        folder,
        [ETHER / tag / inner for tag in tags] + [ETHER / inner],
        "strip",
        "vlan=0xa007",
        card=card,
    )
    assert [row["vlan"] for row in seen] == [0x6005, 0x6005, 4094, -1]
    assert out == [bytes(ETHER / Dot1Q(vlan=7, prio=5) / inner)] * 4


@pytest.mark.parametrize(
    "card, keys",
    [(card, "tx_vec_en=1") for card in CARDS]
    + [("cx6dx", "tx_vec_en=0"), ("cx6dx", "txq_inline_mpw=256")],
)
def test_offloaded_checksums_are_scapys(folder, card, keys):
    packets = [
        ETHER / ip / layer / DATA[:size]
        for ip in (FOUR, SIX)
        for layer in (TCP(), UDP())
        for size in (0, 1, 18, 101, 1400)
    ]
    packets.insert(7, ETHER / FOUR / ICMP())
    assert relay(folder, packets, "checksums", card=card, keys=keys)[1] == padded(packets)


@pytest.mark.parametrize("card, tag", [(card, None) for card in CARDS] + [("cx5", Dot1Q(vlan=9))])
def test_tso_segments_are_scapys(folder, card, tag):
    packets, expected = [], []
    for ip in FOUR, SIX:
        for size in 999, 1000, 1001, 8900:
            whole = ip / TCP(seq=7, flags="PA", options=[("Timestamp", (1, 2))]) / DATA[:size]
            packets.append(ETHER / whole)
            expected += segments(ETHER / tag / whole if tag else ETHER / whole, 1000)
    _, out, outcome = relay(
        folder,
        packets,
        "checksums",
        "tso=1000",
        "mtu=9000",
        "chains",
        *(["vlan=9"] if tag else []),
        card=card,
    )
    assert out == padded(expected)
    assert outcome.stats["ports"][1]["tx_packets"] == len(packets)


def tunnelled(wrap, versions, layer, **spoiled):
    outer, inner = (IP(src=FOUR.src, dst=FOUR.dst, **spoiled) if version == 4 else SIX
                    for version in versions)
    return ETHER / outer / wrap(inner / layer)


def with_udp_checksum(inner):
    packet = WRAP["vxlan"](inner)
    packet.chksum = None
    return packet


SOFTWARES = [with_udp_checksum, lambda inner: GRE(chksum_present=1) / inner]


@functools.cache
def inner_checksum_cases():
    return [(tunnelled(wrap, versions, layer(chksum=1) / DATA[:33], chksum=1),
             bytes(tunnelled(wrap, versions, layer() / DATA[:33])))
            for wrap in [*WRAP.values(), *SOFTWARES]
            for versions, layer in [((4, 4), UDP), ((4, 6), TCP), ((6, 4), TCP)]]


@functools.cache
def inner_tso_cases():
    packets = [tunnelled(wrap, versions, TCP(flags="PA") / DATA[:250])
               for wrap in [*WRAP.values(), *SOFTWARES] for versions in [(4, 6), (6, 4)]]
    return [(packet, *segments(packet, 100)) for packet in packets]


@pytest.mark.parametrize("card, options, parsed, swp", [
    ("cx6dx", [], 9, 15), ("cx5,flex_profile=3", ["vlan=9"], 6, 18), ("cx4lx", [], 6, 0),
    ("cx6dx", ["tso=100", "vlan=9"], 6, 4), ("vf,trust=on,flex_profile=2", ["tso=100"], 4, 6)])
def test_inner_offloads_are_scapys(folder, card, options, parsed, swp):
    """What the card cannot do, software does, and the frames are the same."""
    cases = inner_tso_cases() if "tso=100" in options else inner_checksum_cases()
    tag = bytes.fromhex("81000009") if "vlan=9" in options else b""
    _, out, outcome = relay(folder, [case[0] for case in cases], "tunnels", *options, card=card)
    assert out == [frame[:12] + tag + frame[12:] for case in cases for frame in case[1:]]
    features = outcome.report["nics"][1]["features"]
    assert (features["inner_parsed"], features["inner_swp"]) == (parsed, swp)


def test_linux_accepts_our_checksums_and_segments(folder, network):
    with started(
        folder,
        nics("tap=tap0", "tap=tap1"),
        RELAY,
        ONE_WORKER,
        ["checksums", "tso=300"],
        network.prefix,
    ) as outcome:
        outcome.wait_for_output("started")
        west, east = network.host(0), network.host(1)
        hosts.assert_transfer_works(west, east, 1, 2 << 20)
        counters = hosts.check(east, "nstat", "-asz", "TcpInCsumErrors", "IpInHdrErrors").split()
    assert [
        counters[counters.index(name) + 1] for name in ("TcpInCsumErrors", "IpInHdrErrors")
    ] == ["0"] * 2
    assert outcome.report["nics"][1]["wqes"]["tso"] > 1000


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("how", ["large buffers", "chains", "strides"])
def test_jumbo_frames_pass_whole_and_longer_ones_are_counted(folder, card, how):
    fitting = [
        bytes(ETHER) + DATA + bytes(40),
        bytes(ETHER) + DATA[:2034],
        bytes(ETHER) + DATA[:2035],
    ]
    assert len(fitting[0]) == 9014
    packets = [fitting[0], fitting[0] + bytes(5), *fitting[1:]]
    seen, out, outcome = relay(
        folder,
        packets,
        "mtu=9000",
        *(["chains"] if how == "chains" else []),
        card=card,
        keys=f"mprq_en={int(how == 'strides')}",
    )
    assert out == fitting
    assert seen[0]["first_len"] == (2048 if how == "chains" else 9014)
    # What its PF's port drops, a VF cannot see.
    assert outcome.drops(0) == ({} if card == "vf" else {"rx_oversize": 1})


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("keys", ["mprq_en=0", "mprq_en=1"])
def test_a_frame_over_a_small_mtu_is_counted_on_every_card(folder, card, keys):
    packets = [bytes(ETHER) + DATA[:size] for size in (1004, 1005, 46)]
    _, out, outcome = relay(folder, packets, "mtu=1000", card=card, keys=keys)
    assert out == [packets[0], packets[2]] and outcome.drops(0) == {"rx_oversize": 1}


@pytest.mark.parametrize("card", CARDS)
def test_timestamps_become_wall_time(folder, card):
    before = time.time_ns()
    seen, _, outcome = relay(folder, [ETHER / FOUR / UDP()] * 500, "time", card=card)
    times = [row["time"] for row in seen]
    assert before < min(times) < max(times) < time.time_ns()
    assert "compressed" not in outcome.stats["ports"][0]["rx_path"]
