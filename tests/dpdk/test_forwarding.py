"""Debian's dpdk-testpmd forwards over the driver, and every byte is as scapy says."""

import collections
import random
import re

import pytest

from captures import assert_same_frames, read_pcap, write_pcap
from frames import MACS, forwarded, toeplitz, traffic
from programs import CARDS, nics
from testpmd import console, eal_options

MODES = ["io", "mac", "macswap", "csum"]
QUEUES = ["--rxq=4", "--txq=4"]
SHAPES = {
    "plain": (1514, []),
    "four queues": (1514, QUEUES),
    "jumbo buffers": (9014, ["--max-pkt-len=9018", "--mbuf-size=9344", "--total-num-mbufs=6000"]),
    "jumbo chains": (9014, [*QUEUES, "--max-pkt-len=9018", "--enable-scatter",
                            "--tx-offloads=0x8000"]),
}
OWN = ["--disable-device-start", "--txd=1024"]


def wired(folder, inputs, card="cx6dx"):
    """Each card plays its frames, and records what it sends."""
    return nics(*(f"card={card},mac={MACS[i]},in={write_pcap(folder / f'in{i}.pcap', frames)},"
                  f"out={folder}/out{i}.pcap" for i, frames in enumerate(inputs)))


def checksums_by_the_card(port):
    return [f"csum set {layer} hw {port}" for layer in ("ip", "udp", "tcp")]


@pytest.mark.core
def test_every_mode_with_four_queues_and_jumbo_frames(folder):
    """Each mode has a port of its own, which sends back what it receives."""
    longest, own = SHAPES["jumbo chains"]
    frames = traffic(100, longest)
    own = [*OWN, *own, "--port-topology=loop", "--rxd=256"]
    with console(folder, wired(folder, [frames] * 4), own, eal_options(4)) as testpmd:
        testpmd(*checksums_by_the_card(MODES.index("csum")), "port start all")
        for port, mode in enumerate(MODES):
            testpmd(f"set portlist {port}", f"set fwd {mode}", "start")
            testpmd.wait_for_count(port, "tx_good_packets", len(frames))
            testpmd("stop")
            assert all(testpmd.xstats(port)[f"rx_q{queue}_packets"] for queue in range(4))
    for port, mode in enumerate(MODES):
        assert_same_frames(sorted(read_pcap(folder / f"out{port}.pcap")),
                           sorted(forwarded(mode, frame, port) for frame in frames))


@pytest.mark.parametrize("mode, shape, card", [
    *((mode, shape, "cx6dx") for mode in MODES for shape in SHAPES),
    *(("csum", "jumbo chains", card) for card in CARDS[1:])])
def test_two_ports_forward_both_ways(folder, mode, shape, card):
    longest, own = SHAPES[shape]
    inputs = [traffic(150, longest, port, MACS[port]) for port in range(2)]
    order = sorted if QUEUES[0] in own else list
    with console(folder, wired(folder, inputs, card), [*OWN, *own]) as testpmd:
        testpmd(*checksums_by_the_card(0), *checksums_by_the_card(1), f"set fwd {mode}",
                "port start all", "start")
        for port in range(2):
            testpmd.wait_for_count(port, "tx_good_packets", len(inputs[1 - port]))
        testpmd("stop")
        counts = testpmd.xstats(0)
    assert (counts["rx_good_packets"], counts["rx_good_bytes"], counts["tx_good_bytes"]) == (
        len(inputs[0]), sum(map(len, inputs[0])), sum(map(len, inputs[1])))
    for port in range(2):
        assert_same_frames(order(read_pcap(folder / f"out{port}.pcap")),
                           order(forwarded(mode, frame, port) for frame in inputs[1 - port]))


@pytest.mark.parametrize("types", ["ip", "all", "none"])
def test_rss_follows_the_key_and_the_table(folder, types):
    chance, frames = random.Random(2), traffic(200, 100)
    key, table = chance.randbytes(40), [chance.randrange(4) for _ in range(512)]
    with console(folder, wired(folder, [frames]), [*OWN, *QUEUES], eal_options(1)) as testpmd:
        # A start that follows a change of configuration sets RSS back, so the first has no link.
        testpmd("set link-down port 0", "port start all",
                f"port config 0 rss-hash-key ipv4 {key.hex()}", f"port config all rss {types}")
        for first in range(0, 512, 8):
            testpmd("port config 0 rss reta "
                    + ",".join(f"({i},{table[i]})" for i in range(first, first + 8)))
        shown = testpmd("show port 0 rss reta 512 (0xff,0,0,0,0,0,0,0)", "show port 0 rss-hash key")
        testpmd("port stop all", "set link-up port 0", "port start all", "set fwd rxonly", "start")
        testpmd.wait_for_count(0, "rx_good_packets", len(frames))
        counts = testpmd.xstats(0)
    assert list(map(int, re.findall(r"queue=(\d+)", shown))) == table[:8]
    assert types == "none" or key.hex().upper() in shown
    expected = collections.Counter(
        0 if types == "none" else table[toeplitz(key, frame, types == "all") % 512]
        for frame in frames)
    assert [counts[f"rx_q{queue}_packets"] for queue in range(4)] == [expected[q] for q in range(4)]


@pytest.mark.core
def test_a_hundred_restarts_under_traffic_return_every_mbuf(folder):
    chance = random.Random(3)
    sim = nics("gen=200,flows=64,pps=20000")
    # The check would spin for 0.1 s after each stop.
    own = ["--total-num-mbufs=8192", "--disable-link-check"]
    with console(folder, sim, own, eal_options(1)) as testpmd:
        for turn in range(100):
            if turn % 10 == 0:
                testpmd("start")
                testpmd.wait_for_count(0, "tx_good_packets",
                                       testpmd.xstats(0)["tx_good_packets"] + 50)
                testpmd("stop")
            testpmd("port stop all")
            assert testpmd.free_mbufs() == (8192, 8192), turn
            queues = chance.randint(1, 4)
            shown = testpmd(f"port config all rxq {queues}", f"port config all txq {queues}",
                            f"port config all rxd {chance.choice([64, 200, 512])}",
                            f"port config mtu 0 {chance.choice([1000, 1500])}", "port start all")
            assert "fail" not in shown.lower(), shown
            assert testpmd.free_mbufs()[0] <= 8192 - 64 * queues
    assert testpmd.report["nics"][0]["starts"] == 101
