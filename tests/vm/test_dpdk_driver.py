"""The same testpmd commands, over DPDK's mlx5 driver and over ours, give the same frames."""

import pytest
from scapy.layers.l2 import Dot1Q, Ether

import traffic
from captures import assert_same_frames
from rte_flow_cases import eth, frame, ip4, ip6, tcp, udp
from testpmd import DRIVERS, booted

OWN, PEER = "02:00:00:00:77:01", "02:00:00:00:88:02"
FRAMES = traffic.frames()
JUMBO = [bytes(eth() / ip4() / udp() / (bytes(range(256)) * 36)[:length - 42])
         for length in (60, 1514, 2047, 2048, 2049, 4097, 8999, 9014)]
UNSUMMED = [frame(link / network / transport(chksum=1)) for link in (eth(), eth() / Dot1Q(vlan=5))
            for network in (ip4(chksum=1), ip6()) for transport in (udp, tcp)]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    card = f"card=cx6dx,mac={OWN}"
    with booted(tmp_path_factory.mktemp("both"), card, ours=card) as started:
        yield started


def over_both(machine, options, script):
    """Gives what the script returned, which must be the same lists for both drivers."""
    results = []
    for card in DRIVERS.values():
        with machine.testpmd(options=options, card=card) as testpmd:
            results.append(script(testpmd))
    theirs, ours = results
    for step in theirs:
        assert ours[step] == theirs[step], step
    return ours


def readdressed(frames):
    return [bytes.fromhex((PEER + OWN).replace(":", "")) + each[12:] for each in frames]


def summed(data):
    packet = Ether(data)
    for layer in packet.iterpayloads():
        if "chksum" in layer.fields:
            del layer.chksum
    return bytes(packet)


def test_the_forwarding_modes(machine):
    def script(testpmd):
        testpmd.command(f"set eth-peer 0 {PEER}")
        sent = {}
        for mode in ("io", "mac", "macswap"):
            testpmd.command(f"set fwd {mode}")
            sent[mode] = testpmd.forward(FRAMES)
        testpmd.command("port stop 0", *(f"csum set {each} hw 0" for each in ("ip", "udp", "tcp")),
                        "port start 0", "set fwd csum")
        return sent | {"csum": testpmd.forward(FRAMES + UNSUMMED)}

    sent = over_both(machine, "--enable-rx-cksum", script)
    assert_same_frames(sent["io"], FRAMES)
    assert_same_frames(sent["mac"], readdressed(FRAMES))
    assert_same_frames(sent["macswap"], [each[6:12] + each[:6] + each[12:] for each in FRAMES])
    assert_same_frames(sent["csum"], readdressed(map(summed, FRAMES + UNSUMMED)))


def test_jumbo_frames_in_chains(machine):
    sent = over_both(machine, "--max-pkt-len=9018 --enable-scatter --tx-offloads=0x8000",
                     lambda testpmd: {"io": testpmd.forward(JUMBO * 4)})
    assert_same_frames(sent["io"], JUMBO * 4)


def test_four_queues_get_the_same_frames_with_the_same_hashes(machine):
    def script(testpmd):
        # DPDK's driver heeds the new fields only when it next makes its rules.
        testpmd.command("port config all rss all", "set promisc 0 off", "set promisc 0 on",
                        "set verbose 1")
        back = sorted(testpmd.forward(FRAMES))
        packets = sorted(testpmd.packets(), key=lambda packet: packet["number"])
        return {"frames": back} | {
            fact: [packet[fact] for packet, sample in zip(packets, traffic.samples(), strict=True)
                   if sample.hashed or fact != "hash"]
            for fact in ("queue", "hash", "length", "type")}

    seen = over_both(machine, "--rxq=4 --txq=4", script)
    assert_same_frames(seen["frames"], FRAMES)
    assert set(seen["queue"]) == set(range(4))
