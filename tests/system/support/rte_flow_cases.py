"""Rules in testpmd's words with scapy's frames for them, for DPDK's mlx5 driver and for ours."""

import re

from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.ipsec import ESP
from scapy.layers.l2 import GRE, Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

FACTS = {"length": r"length=(\d+)", "hash": r"RSS hash=(\w+)", "mark": r"matched ID=(\w+)",
         "timestamp": r"timestamp (\d+)", "vlan": r"VLAN tci=(\w+)"}
SOURCE, DESTINATION, OTHER = "02:00:00:00:00:0a", "02:00:00:00:00:0b", "02:00:00:00:00:0c"
PAYLOAD = bytes(range(64))


def eth(**fields):
    return Ether(**{"src": SOURCE, "dst": DESTINATION} | fields)


def ip4(**fields):
    return IP(**{"src": "198.18.0.1", "dst": "198.19.0.1"} | fields)


def ip6(**fields):
    return IPv6(**{"src": "2001:2::1", "dst": "2001:2::2"} | fields)


def udp(**fields):
    return UDP(**{"sport": 1024, "dport": 9} | fields)


def tcp(**fields):
    return TCP(**{"sport": 1024, "dport": 9, "flags": "A"} | fields)


def vxlan(vni=7):
    return eth() / ip4() / udp(dport=4789) / VXLAN(flags=8, vni=vni)


def gre(**fields):
    return eth() / ip4() / GRE(**fields)


def frame(headers):
    return bytes(headers / PAYLOAD)


PLAIN = frame(eth() / ip4() / udp())
NOT_IP = frame(eth(type=0x88b5))


def spelled(rule, verb="create"):
    """testpmd's command for "[ATTRIBUTES :] PATTERN => ACTIONS"."""
    attributes, pattern, actions = re.fullmatch("(?:(.*) : )?(.*) => (.*)", rule).groups()
    return (f"flow {verb} 0 {attributes or 'ingress'} pattern {pattern} / end "
            f"actions {actions} / end")


def add(testpmd, *rules):
    """Gives the rules' numbers."""
    answer = testpmd.command(*map(spelled, rules))
    numbers = re.findall(r"Flow rule #(\d+) created", answer)
    assert len(numbers) == len(rules), answer
    return numbers


def counts(testpmd, numbers):
    answer = testpmd.command(*(f"flow query 0 {number} count" for number in numbers))
    found = re.findall(r"hits: (\d+)\s+bytes: (\d+)", answer)
    return [(int(hits), int(size)) for hits, size in found]


def packets_in(log):
    """After `set verbose 1`, what the driver said of each packet.

    `number` is the end of the source address.
    """
    found, queue = [], None
    for line in log.splitlines():
        if burst := re.search(r"port \d+/queue (\d+): received", line):
            queue = int(burst[1])
        elif line.startswith("  src="):
            facts = {name: re.search(pattern, line) for name, pattern in FACTS.items()}
            found.append({name: fact and int(fact[1], 0) for name, fact in facts.items()})
            found[-1].update(queue=queue, number=int(line[18:23].replace(":", ""), 16),
                             type=re.search(r"hw ptype: (.*?) +-", line)[1])
        elif line.startswith("  ol_flags:"):
            found[-1]["flags"] = set(re.findall(r"RTE_MBUF_F_RX_(\w+)", line))
    return found


# A pattern, the headers of a frame that it matches, and those of frames that differ a little.
MATCHES = [
    (f"eth src is {OTHER}", eth(src=OTHER) / ip4(), eth(dst=OTHER) / ip4()),
    ("eth type is 0x0800", eth() / ip4(), eth() / Dot1Q(vlan=5) / ip4(), eth() / ip6()),
    ("eth / vlan tci is 0xb123", eth() / Dot1Q(vlan=0x123, prio=5, id=1) / ip4(),
     eth() / Dot1Q(vlan=0x123, prio=5) / ip4(), eth() / Dot1Q(vlan=0x123, prio=4, id=1) / ip4()),
    ("eth type is 0x88a8 / vlan vid is 100", eth() / Dot1AD(vlan=100) / Dot1Q(vlan=7) / ip4(),
     eth() / Dot1Q(vlan=100) / ip4(), eth() / Dot1AD(vlan=7) / Dot1Q(vlan=100) / ip4()),
    ("eth / ipv4 dst spec 198.19.1.0 dst prefix 24", eth() / ip4(dst="198.19.1.9"),
     eth() / ip4(src="198.19.1.9")),
    ("eth / ipv4 tos is 0xb9", eth() / ip4(tos=0xb9), eth() / ip4(tos=0xba), eth() / ip4(tos=0xbd)),
    ("eth / ipv4 ttl is 9", eth() / ip4(ttl=9), eth() / ip4(ttl=8)),
    ("eth / ipv4 fragment_offset spec 1 fragment_offset last 0x3fff fragment_offset mask 0x3fff",
     eth() / ip4(flags="MF") / udp(), eth() / ip4(flags="DF") / udp()),
    ("eth / ipv6 src is 2001:2::5", eth() / ip6(src="2001:2::5"), eth() / ip6(dst="2001:2::5")),
    ("eth / ipv6 tc is 0xb9 hop is 9", eth() / ip6(tc=0xb9, hlim=9), eth() / ip6(tc=0xb8, hlim=9),
     eth() / ip6(tc=0xb9)),
    ("eth / ipv6 flow is 0x12345", eth() / ip6(fl=0x12345), eth() / ip6(fl=0x12344)),
    ("eth / ipv4 / tcp dst is 80 flags spec 2 flags mask 0x12",
     eth() / ip4() / tcp(dport=80, flags="S"), eth() / ip4() / tcp(dport=80, flags="SA"),
     eth() / ip4() / udp(dport=80)),
    ("eth / ipv4 / udp / vxlan vni is 0x123456", vxlan(0x123456) / eth() / ip4(),
     vxlan(0x563412) / eth() / ip4()),
    (f"eth / ipv4 / udp / vxlan / eth src is {OTHER} / vlan vid is 5",
     vxlan() / eth(src=OTHER) / Dot1Q(vlan=5) / ip4(), vxlan() / eth() / Dot1Q(vlan=5) / ip4(),
     vxlan() / eth(src=OTHER) / Dot1Q(vlan=6) / ip4()),
    ("eth / ipv4 / udp / vxlan / eth / ipv4 src is 198.18.0.5 / udp dst is 7",
     vxlan() / eth() / ip4(src="198.18.0.5") / udp(dport=7), vxlan() / eth() / ip4() / udp(dport=7),
     eth() / ip4(src="198.18.0.5") / udp(dport=7)),
    ("eth / ipv4 / udp / vxlan / eth / ipv6 flow is 5 / tcp src is 7",
     vxlan() / eth() / ip6(fl=5) / tcp(sport=7), vxlan() / eth() / ip6(fl=4) / tcp(sport=7)),
    ("eth / ipv4 / gre protocol is 0x6558", gre(proto=0x6558) / eth() / ip4(), gre() / ip4()),
    ("eth / ipv4 / gre / gre_key value is 0x12345678", gre(key_present=1, key=0x12345678) / ip4(),
     gre(key_present=1, key=0x12345679) / ip4(), gre() / ip4()),
    ("eth / ipv4 / gre / ipv4 dst is 198.19.0.5", gre() / ip4(dst="198.19.0.5"), gre() / ip4()),
    ("eth / ipv4 / udp / mpls label is 0x12345",
     eth() / ip4() / udp(dport=6635) / MPLS(label=0x12345) / ip4(),
     eth() / ip4() / udp(dport=6635) / MPLS(label=0x12344) / ip4()),
    ("eth / ipv4 / gre / mpls label is 0x12345", gre(proto=0x8847) / MPLS(label=0x12345) / ip4(),
     gre(proto=0x8847) / MPLS(label=0x12344) / ip4()),
    ("eth / ipv4 / esp spi is 0x1234", eth() / ip4() / ESP(spi=0x1234),
     eth() / ip4() / ESP(spi=0x1235)),
]

# A pattern and actions, the headers of a frame, and what they become. scapy mends the checksums.
SETTINGS = [
    (f"eth => set_mac_src mac_addr {OTHER} / set_mac_dst mac_addr 02:01:02:03:04:05",
     eth() / ip4(), eth(src=OTHER, dst="02:01:02:03:04:05") / ip4()),
    ("eth / vlan => of_set_vlan_vid vlan_vid 0x321", eth() / Dot1Q(vlan=5, prio=3) / ip4(),
     eth() / Dot1Q(vlan=0x321, prio=3) / ip4()),
    ("eth / ipv4 => set_ipv4_src ipv4_addr 198.18.1.2 / set_ipv4_dst ipv4_addr 198.19.3.4",
     eth() / ip4() / tcp(), eth() / ip4(src="198.18.1.2", dst="198.19.3.4") / tcp()),
    ("eth / ipv6 => set_ipv6_src ipv6_addr 2001:2:0:1:2:3:4:5 / "
     "set_ipv6_dst ipv6_addr 2001:2:0:6:7:8:9:a", eth() / ip6() / udp(),
     eth() / ip6(src="2001:2:0:1:2:3:4:5", dst="2001:2:0:6:7:8:9:a") / udp()),
    ("eth / ipv4 => set_ttl ttl_value 9 / set_ipv4_dscp dscp_value 46",
     eth() / ip4(tos=1) / udp(), eth() / ip4(ttl=9, tos=46 << 2 | 1) / udp()),
    ("eth / ipv6 => set_ttl ttl_value 9 / set_ipv6_dscp dscp_value 46",
     eth() / ip6(tc=1, fl=0xfffff) / udp(),
     eth() / ip6(hlim=9, tc=46 << 2 | 1, fl=0xfffff) / udp()),
    ("eth / ipv4 / udp => set_tp_src port 258 / set_tp_dst port 772", eth() / ip4() / udp(),
     eth() / ip4() / udp(sport=258, dport=772)),
    ("eth / ipv6 / tcp => set_tp_src port 258 / set_tp_dst port 772", eth() / ip6() / tcp(),
     eth() / ip6() / tcp(sport=258, dport=772)),
]
