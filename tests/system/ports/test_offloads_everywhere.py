"""Every kind of port does the same offloads. scapy and Linux's TCP stack are the judges."""

import functools
import itertools
import json
import struct

import pytest
from scapy.contrib.geneve import GENEVE, GeneveOptions
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import ARP, GRE, Dot1AD, Dot1Q
from scapy.layers.vxlan import VXLAN

import hosts
from captures import assert_same_frames, write_pcap
from offload_cases import DATA, ETHER, FOUR, SIX, hash_cases, segments, type_cases
from programs import (BUILD, HELPERS, ONE_WORKER, PCI, SIM, is_left_out, needs_driver, nics, run,
                      started, words)

SKIPPED = 77
KINDS = ["mlx5", "mlx5 bare", "pcap", "ring", "tap", "af_xdp", "memif-server", "memif-client"]
VLAN, TSO, INNER, L3, L4 = (1 << bit for bit in range(3, 8))
SHAPES = range(5)  # plain, chained, shared, attached, and with no headroom
CLONED = 5
TCI, TAG = 0xA007, bytes.fromhex("8100a007")
WRONG = 0x5A5A

TUNNELS = [
    FOUR / UDP(dport=4789, chksum=0) / VXLAN(vni=5) / ETHER,
    SIX / UDP(dport=4789) / VXLAN(vni=5) / ETHER / Dot1Q(vlan=3),
    FOUR / UDP(dport=6081, chksum=0) / GENEVE(options=[GeneveOptions(data=b"abcd")]) / ETHER,
    FOUR / UDP(dport=6081) / GENEVE(),
    FOUR / UDP(dport=2152, chksum=0) / GTP_U_Header(teid=9, gtp_type=255),
    SIX / UDP(dport=2152) / GTP_U_Header(S=1, E=1, seq=7, next_ex=0x85, gtp_type=255)
    / GTPPDUSessionContainer(QFI=9),
    FOUR / GRE(key_present=1, key=8, proto=0x6558) / ETHER,
    FOUR / GRE(chksum_present=1, seqnum_present=1, sequence_number=70),
    FOUR,
    SIX,
]


def spoiled(packet, layers):
    """With wrong checksums in those layers, but for a tunnel's that is 0."""
    packet = packet.copy()
    for layer in packet.iterpayloads():
        if isinstance(layer, layers) and layer.chksum is None:
            layer.chksum = WRONG
    return bytes(packet)


def tagged(frames):
    return [frame[:12] + TAG + frame[12:] for frame in frames]


def checksum_cases():
    for ip in (FOUR, SIX, IP(src=FOUR.src, dst=FOUR.dst, options=IPOption_Router_Alert()),
               SIX / IPv6ExtHdrDestOpt(), Dot1Q(vlan=2) / FOUR):
        for layer, size in itertools.product((TCP(), UDP()), (0, 1, 101, 1400)):
            packet = ETHER / ip / layer / DATA[:size]
            padding = bytes(3 * (size == 1))
            yield spoiled(packet, (IP, TCP, UDP)) + padding, L3 | L4, 0, [bytes(packet) + padding]
    packet = ETHER / FOUR / UDP() / DATA[:50]
    wrong = spoiled(packet, (IP, UDP))
    yield wrong, L3, 0, [spoiled(packet, UDP)]
    yield wrong, L4, 0, [spoiled(packet, IP)]
    yield wrong, 0, 0, [wrong]
    yield wrong, VLAN, 0, tagged([wrong])
    yield wrong, VLAN | L3 | L4, 0, tagged([bytes(packet)])
    # Data that brings the sum to 0, which UDP writes as 0xffff.
    packet = ETHER / FOUR / UDP() / DATA[:20]
    packet /= bytes(packet / bytes(2))[40:42]
    assert bytes(packet)[40:42] == b"\xff\xff"
    yield spoiled(packet, UDP), L4, 0, [bytes(packet)]
    yield spoiled(packet, UDP), L3 | L4, 0, [bytes(packet)]
    for rest in (IP(src=FOUR.src, dst=FOUR.dst, len=99) / TCP(chksum=1) / DATA[:9],
                 FOUR / ICMP(chksum=1), SIX / ICMPv6EchoRequest(cksum=1),
                 IP(src=FOUR.src, dst=FOUR.dst, flags="MF") / UDP(chksum=1),
                 ARP(hwsrc=ETHER.src, psrc=FOUR.src)):
        yield spoiled(ETHER / rest, IP), L3 | L4, 0, [bytes(ETHER / rest)]


def tso_cases():
    tcp = TCP(seq=2**32 - 1500, flags="CFPA", options=[("Timestamp", (1, 2))])
    for ip in IP(src=FOUR.src, dst=FOUR.dst, id=65534), SIX:
        for size, mss in (999, 1000), (1000, 1000), (1001, 1000), (8900, 1427), (5, 2):
            packet = ETHER / ip / tcp / DATA[:size]
            wrong, frames = spoiled(packet, (IP, TCP)), segments(packet, mss)
            yield wrong, TSO, mss, frames
            yield wrong, TSO | VLAN, mss, tagged(frames)


def inner_cases():
    inner_ips = itertools.cycle([IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="::2", dst="::3")])
    for tunnel in TUNNELS:
        for layer in UDP(dport=9), TCP():
            packet = ETHER / tunnel / next(inner_ips) / layer / DATA[:101]
            yield spoiled(packet, (IP, TCP, UDP, GRE)[:3 + has_gre_sum(packet)]), \
                INNER | L3 | L4, 0, [bytes(packet)]
        for offloads in INNER | TSO, INNER | TSO | VLAN:
            packet = ETHER / tunnel / next(inner_ips) / TCP(flags="PA") / DATA[:2001]
            frames = segments(packet, 999)
            yield spoiled(packet, (IP, TCP, UDP)), offloads, 999, \
                tagged(frames) if offloads & VLAN else frames
        next(inner_ips)
    packet = ETHER / TUNNELS[0] / ARP(hwsrc=ETHER.src, psrc=FOUR.src)
    yield spoiled(packet, IP), INNER | L3 | L4, 0, [bytes(packet)]


def has_gre_sum(packet):
    return GRE in packet and packet[GRE].chksum_present


def invalid_cases():
    tcp = bytes(ETHER / FOUR / TCP() / DATA[:3000])
    yield tcp, TSO, 0, []
    yield tcp, TSO | INNER, 1000, []
    yield tcp[:100], L4 | INNER, 0, []
    yield tcp[:13], L3 | VLAN, 0, []
    yield tcp + bytes(7000), TSO, 9000, []
    yield tcp + bytes(7000), L4, 0, []
    yield bytes(ETHER / FOUR / UDP() / DATA[:3000]), TSO, 1000, []
    yield bytes(ETHER / TUNNELS[0] / FOUR / UDP() / DATA[:3000]), TSO | INNER, 1000, []


def jumbo_cases():
    packet = ETHER / FOUR / TCP() / DATA[:8900]
    yield spoiled(packet, (IP, TCP)), L3 | L4 | VLAN, 0, tagged([bytes(packet)])
    yield spoiled(packet, (IP, TCP)), TSO, 4001, segments(packet, 4001)


@functools.cache
def common_cases():
    """Each in every shape. The last has more frames than a queue has room."""
    cases = [*checksum_cases(), *tso_cases(), *invalid_cases(), *inner_cases()]
    long = ETHER / FOUR / TCP() / DATA[:7000]
    return [(*case, shape) for shape in SHAPES for case in cases] + [
        *((*case, CLONED) for case in tso_cases()),
        (bytes(long), TSO, 70, segments(long, 70), 0), (*cases[0], 0)]


@functools.cache
def arrivals():
    """Frames, each with what the app must see of it."""
    udp = FOUR / UDP() / DATA[:40]
    plain = bytes(ETHER / udp)
    cases = [(packet, {"hash": value}) for packet, value in zip(*hash_cases())]
    cases += [(ETHER / packet, {"status": status}) for packet, status in type_cases()]
    cases += [
        (ETHER / FOUR / UDP(chksum=0), {"status": "ipv4 udp good good"}),
        (ETHER / SIX / UDP(chksum=0), {"status": "ipv6 udp  bad"}),
        (plain[:-1], {"status": "ipv4 udp good bad"}),
        (ETHER / ARP(hwsrc=ETHER.src, psrc=FOUR.src), {"hash": 0}),
        (plain, {"vlan": -1, "received": plain.hex()}),
        (ETHER / Dot1Q(vlan=0) / udp, {"vlan": 0, "received": plain.hex()}),
        (ETHER / Dot1Q(vlan=5, prio=3) / udp,
         {"vlan": 0x6005, "received": plain.hex(), "status": "ipv4 udp good good"}),
        (ETHER / Dot1Q(vlan=5) / Dot1Q(vlan=6) / udp,
         {"vlan": 5, "received": bytes(ETHER / Dot1Q(vlan=6) / udp).hex()}),
        (ETHER / Dot1AD(vlan=5) / Dot1Q(vlan=6) / udp, {"vlan": -1}),
    ]
    return [(bytes(packet), expected) for packet, expected in cases]


def jumbo_arrivals():
    """They come in chains. The second has a wrong byte in its last segment."""
    frame = bytes(ETHER / Dot1Q(vlan=5) / FOUR / TCP() / DATA[:8901])
    return [(frame, {"status": "ipv4 tcp good good", "received": (frame[:12] + frame[16:]).hex()}),
            (frame[:-1] + bytes([frame[-1] ^ 1]), {"status": "ipv4 tcp good bad"})]


@pytest.mark.parametrize("kind", KINDS)
def test_a_port_receives_and_sends_as_a_card_does(folder, kind):
    if is_left_out(kind.split("-")[0]):
        pytest.skip(f"{kind} was left out of this build")
    is_card, report = kind.startswith("mlx5"), folder / "report.json"
    cases = common_cases() + [(*case, 0) for case in (jumbo_cases() if "bare" in kind else [])]
    arriving = arrivals() + (jumbo_arrivals() if "bare" in kind else [])
    write_pcap(folder / "in.pcap", [frame for frame, _ in arriving])
    (folder / "requests").write_bytes(b"".join(
        struct.pack("=6I", len(packet), offloads, mss, TCI, shape, len(frames)) + packet
        for packet, offloads, mss, frames, shape in cases))
    sim = words(SIM, "--report", report, nics(f"peer={PCI[1]}", ""), "--") if is_card else []
    done = run(sim, BUILD / "tests/ports/offloads", kind.split(), cwd=folder)
    if done.returncode == SKIPPED:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr
    *rows, totals = (json.loads(line) for line in done.stdout.splitlines() if line[0] == "{")

    received, sent = rows[:len(arriving)], rows[len(arriving):]
    for row, (_, expected) in zip(received, arriving):
        assert {key: row[key] for key in expected} == expected
    assert totals["rx"] == [len(received), sum(len(row["received"]) // 2 for row in received)]
    assert_same_frames([bytes.fromhex(row["sent"]) for row in sent],
                       [frame.ljust(60 * is_card, b"\0") for case in cases for frame in case[3]])
    valid = [case[0] for case in cases if case[3]]
    assert totals["tx"] == [len(valid), sum(map(len, valid))]
    assert totals["tx_invalid"] == totals["dropped"] == len(cases) - len(valid)

    # The bits of SPW_FEATURE_ up to INNER, which a card shares with software.
    assert totals["in_device"] & 0xFF == {"mlx5": 0xFF, "mlx5 bare": 0x27}.get(kind, 0)
    assert totals["in_software"] & 0x1FF == 0x1FF ^ totals["in_device"] & 0xFF
    assert not is_card or json.loads(report.read_text())["violations"] == []


@needs_driver("tap")
@pytest.mark.parametrize("how", ["checksums", "inner"])
def test_linux_accepts_what_a_tap_port_has_cut(folder, network, how):
    taps = ["--no-pci", "--vdev", "net_tap0,iface=tap0", "--vdev", "net_tap1,iface=tap1"]
    with started(folder, [], HELPERS / "relay", [*ONE_WORKER, *taps, "--idle", "sleep"],
                 [how, "tso=301"], network.prefix) as outcome:
        outcome.wait_for_output("started")
        west, east = network.host(0), network.host(1)
        for number, host in enumerate((west, east) if how == "inner" else ()):
            if run(host, "ip", "link", "add", "vx", "up", "type", "vxlan", "id", 5, "dstport", 4789,
                   "udpcsum", "remote", hosts.address(1 - number)).returncode:
                pytest.skip("this kernel has no VXLAN")
            hosts.check(host, "ip", "address", "add", f"{hosts.address(128 + number)}/25", "dev",
                        "vx")
        hosts.assert_transfer_works(west, east, 129 if how == "inner" else 1, 1 << 20)
        counters = json.loads(hosts.check(east, "nstat", "-aszj"))["kernel"]
    assert [counters[name] for name in ("TcpInCsumErrors", "UdpInCsumErrors", "IpInHdrErrors")] \
        == [0, 0, 0]
    port = outcome.stats["ports"][1]
    assert counters["IpInReceives"] > (1 << 20) / 301 > port["tx_packets"]
    assert port["in_device"] == [] and {"tso", "inner"} < set(port["in_software"])
