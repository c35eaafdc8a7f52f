"""Frames for the tests of offloads, and what scapy says must become of them."""

import random

from scapy.contrib.gtp import GTP_U_Header
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, GRE, Dot1Q, Ether

ETHER = Ether(src="02:00:00:00:00:09", dst="ff:ff:ff:ff:ff:ff")
FOUR, SIX = IP(src="192.0.2.1", dst="192.0.2.2"), IPv6(src="2001:db8::1", dst="2001:db8::2")
DATA = random.Random(1).randbytes(8960)

# From Microsoft's "Verifying the RSS Hash Calculation": source, destination, their ports, and the
# hashes without and with the ports.
TOEPLITZ = [
    ("66.9.149.187", "161.142.100.80", 2794, 1766, 0x323E8FC2, 0x51CCC178),
    ("199.92.111.2", "65.69.140.83", 14230, 4739, 0xD718262A, 0xC626B0EA),
    ("24.19.198.95", "12.22.207.184", 12898, 38024, 0xD2D0A5DE, 0x5C2B394A),
    ("38.27.205.30", "209.142.163.6", 48228, 2217, 0x82989176, 0xAFC7327F),
    ("153.39.163.191", "202.188.127.2", 44251, 1303, 0x5D1809C5, 0x10E828A2),
    ("3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1", 2794, 1766, 0x2CC18CD5, 0x40207D3D),
    ("3ffe:501:8::260:97ff:fe40:efab", "ff02::1", 14230, 4739, 0x0F0C461C, 0xDDE51BBF),
    (
        "3ffe:1900:4545:3:200:f8ff:fe21:67cf",
        "fe80::200:f8ff:fe21:67cf",
        44251,
        38024,
        0x4B61E985,
        0x02D1FEEF,
    ),
]


def hash_cases():
    """Packets, and their hashes."""
    packets, expected = [], []
    for source, destination, sport, dport, addresses_only, with_ports in TOEPLITZ:
        ip = ETHER / (IPv6 if ":" in source else IP)(src=source, dst=destination)
        packets += [
            ip / TCP(sport=sport, dport=dport),
            ip / UDP(sport=sport, dport=dport),
            ip / b"?",
        ]
        expected += [with_ports, with_ports, addresses_only]
    return packets, expected


def type_cases():
    """What follows the Ethernet header, with its types and the status of its checksums."""
    bad_ip, fragment = FOUR.copy(), FOUR.copy()
    bad_ip.chksum, fragment.flags = 1, "MF"
    return [
        (FOUR / TCP(flags="S"), "ipv4 tcp good good"),
        (FOUR / TCP(flags="A"), "ipv4 tcp good good"),
        (FOUR / TCP(flags="A") / b"data", "ipv4 tcp good good"),
        (FOUR / TCP(chksum=1), "ipv4 tcp good bad"),
        (bad_ip / UDP(), "ipv4 udp bad good"),
        (Dot1Q(vlan=5) / SIX / UDP(), "ipv6 udp  good"),
        (SIX / TCP(chksum=1), "ipv6 tcp  bad"),
        (FOUR / ICMP(), "ipv4  good "),
        (fragment / UDP(), "ipv4 fragment good "),
        (ARP(hwsrc=ETHER.src, psrc="192.0.2.1"), "   "),
    ]


def segments(packet, mss):
    """The frames that TSO makes of a packet whose last two layers are TCP and its data."""
    data, frames = bytes(packet[TCP].payload), []
    for number, start in enumerate(range(0, len(data), mss)):
        frame = packet.copy()
        tcp = frame[TCP]
        tcp.payload.load = data[start:start + mss]
        tcp.seq = (tcp.seq + start) % 2**32
        tcp.flags &= ~(0x80 if number else 0) & ~(0x09 if start + mss < len(data) else 0)
        for layer in frame.iterpayloads():
            if isinstance(layer, IP):
                layer.id = (layer.id + number) % 2**16
            elif isinstance(layer, GRE) and layer.seqnum_present:
                layer.sequence_number += number
            elif isinstance(layer, GTP_U_Header) and layer.S:
                layer.seq += number
        frames.append(bytes(frame))
    return frames
