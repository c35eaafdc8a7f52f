"""Each transmit offload that the driver advertises, as dpdk-testpmd asks for it."""

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q

from captures import assert_same_frames, read_pcap, write_pcap
from frames import MACS
from offload_cases import DATA, segments
from programs import nics
from testpmd import console, eal_options
from tunnels import ETH, wrapped

MSS = 400
INSIDE = [network / TCP(sport=7, dport=9, flags="PA") / DATA[:1001]
          for network in (IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="fd00::1", dst="fd00::2"))]


def sent_back(folder, card, packets, commands, count):
    """testpmd's mode csum also gives each frame these addresses."""
    for packet in packets:
        packet.src, packet.dst = MACS[0], "02:00:00:00:00:00"
    sim = nics(f"card={card},mac={MACS[0]},out={folder}/out.pcap,"
               f"in={write_pcap(folder / 'in.pcap', list(map(bytes, packets)))}")
    with console(folder, sim, ["--disable-device-start"], eal_options(1)) as testpmd:
        testpmd(*commands, "port start 0", "start")
        testpmd.wait_for_count(0, "tx_packets_phy", count)
    return read_pcap(folder / "out.pcap")


@pytest.mark.parametrize("card", ["cx6dx", "cx4lx"])
def test_tso_with_and_without_a_tunnel(folder, card):
    packets = [ETH / inner for inner in INSIDE]
    packets += [wrapped(kind, inner) for kind in ("vxlan", "gre", "geneve") for inner in INSIDE]
    packets += [wrapped("ip", INSIDE[0])]  # testpmd sees no tunnel in IPv6 straight inside IP
    commands = [*(f"csum set {layer} hw 0" for layer in ("ip", "tcp", "outer-ip")),
                "csum parse-tunnel on 0", f"tso set {MSS} 0", f"tunnel_tso set {MSS} 0",
                "set fwd csum"]
    sent = sent_back(folder, card, packets, commands, 3 * len(packets))
    assert_same_frames(sent, [frame for packet in packets for frame in segments(packet, MSS)])


def test_a_tag_is_stripped_and_another_is_inserted(folder):
    def tagged(vlan):
        return [ETH / Dot1Q(vlan=vlan) / inner for inner in INSIDE]

    commands = ["vlan set strip on 0", "tx_vlan set 0 9", "set fwd mac"]
    sent = sent_back(folder, "cx6dx", tagged(5), commands, len(INSIDE))
    assert [frame[12:] for frame in sent] == [bytes(packet)[12:] for packet in tagged(9)]
