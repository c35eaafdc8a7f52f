"""Tunnels' frames, built by scapy."""

from scapy.contrib.geneve import GENEVE, GeneveOptions
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer, GTP_UDPPort_ExtensionHeader
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, Ether
from scapy.layers.vxlan import VXLAN

ETH = Ether(src="02:00:00:00:00:aa", dst="02:00:00:00:00:bb")
OUTER4, OUTER6 = IP(src="192.0.2.1", dst="192.0.2.2"), IPv6(src="2001:db8::1", dst="2001:db8::2")


def udp(port):
    return UDP(sport=999, dport=port, chksum=0)


def type_of(inner):
    return 0x0800 if inner.version == 4 else 0x86dd


def gtp(**fields):
    return udp(2152) / GTP_U_Header(**{"gtp_type": 255, "teid": 7} | fields)


# Each gives what follows the outer IP header, for an inner IP packet.
WRAP = {
    "vxlan": lambda inner: udp(4789) / VXLAN(flags=8, vni=7) / ETH / inner,
    "gre": lambda inner: GRE(key_present=1, key=7, proto=type_of(inner)) / inner,
    "geneve": lambda inner: udp(6081) / GENEVE(vni=7, proto=0x6558) / ETH / inner,
    "geneve with options": lambda inner: udp(6081) / GENEVE(
        vni=7, proto=type_of(inner), optionlen=3,
        options=[GeneveOptions(length=2, data=bytes(8))]) / inner,
    "gtp": lambda inner: gtp() / inner,
    "gtp with a number": lambda inner: gtp(PN=1, npdu=3) / inner,
    "gtp with extensions": lambda inner: gtp(E=1, next_ex=0x40) / GTP_UDPPort_ExtensionHeader(
        length=1, next_ex=0x85) / GTPPDUSessionContainer(QFI=9) / inner,
    "ip": lambda inner: inner,
}

# What a card parses under each flex parser profile, by DPDK's guide to mlx5.
PROFILES = {0: ("vxlan", "gre", "geneve", "ip"), 1: ("vxlan", "gre", "geneve"),
            2: ("vxlan", "gre"), 3: ("vxlan", "gre", "gtp")}


def wrapped(kind, inner, outer=OUTER4):
    return ETH / outer / WRAP[kind](inner)
