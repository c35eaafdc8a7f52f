"""Changing a port while traffic runs."""

import collections
import contextlib
import json
import os
import random
import re

import pytest

from accounts import assert_exact_sums
from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from live_support import attached
from programs import (BUILD, CARDS, EXHAUSTIVE, HELPERS, L2FWD, PCI, TIMEOUT, TWO_WORKERS,
                      assert_one_message, finished, nics)

FLOWS = 16
# Each command takes as long as it takes a small ring to fill, and steering lags behind it.
PACED = f"gen=64,flows={FLOWS},pps=10000,command-frames=64,late=0.002"
SMALL = ["--no-huge", "--idle", "sleep"]


def number_of(frame):
    return int.from_bytes(frame[42:50], "big")


def change_at_random(folder, count, card="cx6dx", keys="", own=(), idle=SMALL, seed=1):
    cards = nics(f"card={card},{PACED},out={folder / 'out'}")
    runtime = [*idle, *TWO_WORKERS, "-a", PCI[0] + keys]
    return finished(folder, cards, HELPERS / "changes", runtime, [seed, count, *own])


def assert_none_lost_or_reordered(outcome):
    frames = read_pcap(outcome.folder / "out")
    assert sorted(map(number_of, frames)) == list(range(len(frames))) and frames
    by_queue_and_flow = collections.defaultdict(list)
    for frame in frames:
        by_queue_and_flow[frame[0], number_of(frame) % FLOWS].append(number_of(frame))
    assert all(numbers == sorted(numbers) for numbers in by_queue_and_flow.values())
    # The flow with a rule never changes its queue.
    assert [queue for queue, flow in by_queue_and_flow if flow == 1] == [0]
    assert set(outcome.drops(0)) <= {"rx_rule"}
    assert_exact_sums(outcome)
    return {queue // 2 for queue, _ in by_queue_and_flow}


@pytest.mark.long
@pytest.mark.parametrize("card", CARDS)
def test_200_random_changes_lose_no_frame(folder, card):
    outcome = change_at_random(folder, 200, card, seed=CARDS.index(card))
    *made, refused = map(int, outcome.stdout.split())
    assert min(made) >= 20 and sum(made) == 200 and not refused
    assert assert_none_lost_or_reordered(outcome) == {0, 1, 2, 3}


@pytest.mark.parametrize("keys, own, idle", [
    (",mprq_en=1", [], SMALL),
    ("", ["chains"], SMALL),
    (",txq_inline_mpw=128,rxq_cqe_comp_en=0", [], ["--no-huge"]),
], ids=["strides", "chains", "spinning"])
def test_changes_in_other_modes(folder, keys, own, idle):
    assert_none_lost_or_reordered(change_at_random(folder, 25, keys=keys, own=own, idle=idle))


def test_a_refused_command_loses_nothing(folder):
    """Whichever it is, the change is made whole or taken back."""
    counts = change_at_random(folder, 0, "cx6dx,fail-command=100000").report["nics"][0]
    first = counts["fail_command"]["until_start"] + 10
    numbers, tried = range(first, first + 60), 0
    for number in numbers if EXHAUSTIVE else random.Random(1).sample(numbers, 5):
        try:
            outcome = change_at_random(folder, 8, f"cx6dx,fail-command={number}", seed=5)
        except AssertionError:
            # Commands that read the link come in between, and the port cannot do without those.
            if not re.search("port 0 failed.*(0x5004|QUERY_VPORT_STATE)",
                             (folder / "stderr").read_text()):
                raise
            continue
        assert outcome.report["nics"][0]["fail_command"]["fired"]
        assert_none_lost_or_reordered(outcome)
        tried += 1
    assert tried >= 3


@contextlib.contextmanager
def patient(*arguments, **options):
    """On a busy host a change can take longer than the command waits by default."""
    with attached(*arguments, **options) as console:
        console.options = ["--timeout", TIMEOUT]
        yield console


def settings(console, port=0):
    return {key: value for key, value in console.json("port")[port].items() if key != "link"}


def wait_for_more(console, port, kind="rx_queues", queues=1):
    """Until each of that many queues has had another packet."""
    def counts():
        return [queue["packets"] for queue in console.port_stats(port)[kind]][:queues]
    before = counts()
    console.outcome.wait_for(lambda: all(now > then for now, then in zip(counts(), before)))


@pytest.fixture
def l2fwd(folder):
    cards = nics("gen=64,flows=64,pps=2000,command-frames=4,late=0.002",
                 f"out={folder / 'out'}")
    with patient(folder, cards, SMALL, ["-P"], L2FWD, workers=TWO_WORKERS) as console:
        yield console
        console.check("flow", "add", 0, "priority 0 => drop")
        console.check("port", 0, "--link", "down")
    assert_exact_sums(console.outcome)


def test_l2fwd_follows_the_command(folder, l2fwd):
    l2fwd.check("flow", "add", 0, "priority 1 udp.src=1025 => count, queue 0")
    l2fwd.check("port", 0, "--queues", 4, "--mtu", 9000, "--descriptors", 256)
    wait_for_more(l2fwd, 0, queues=4)
    wait_for_more(l2fwd, 1, "tx_queues", queues=4)
    l2fwd.check("port", 1, "--mac", "02:00:00:00:12:34")
    l2fwd.check("port", 0, "--queues", 2)
    wait_for_more(l2fwd, 0, queues=2)
    l2fwd.outcome.wait_for(
        lambda: bytes.fromhex("020000000001020000001234") in (folder / "out").read_bytes())

    now = settings(l2fwd)
    assert (now["mtu"], now["rx_queues"], now["tx_queues"]) == (9000, 2, 4) and now["promiscuous"]
    assert (now["rx_descriptors"], now["tx_descriptors"], now["rss"]["table"]) == (256, 512, [0, 1])
    assert "udp.src=1025" in l2fwd.check("flow", "list", 0)
    assert not any(any(l2fwd.port_stats(port)["drops"].values()) for port in (0, 1))


def test_each_part_of_rss_is_set_alone(l2fwd):
    key = bytes(range(1, 41))
    l2fwd.check("port", 0, "--queues", 3, "--rss-table", "2,1,2")
    l2fwd.check("port", 0, "--rss", "inner")
    l2fwd.check("port", 0, "--rss-key", key.hex(":"))
    l2fwd.check("port", 0, "--rss-fields", "src-ip,Ports")
    assert settings(l2fwd)["rss"] == {
        "key": key.hex(), "fields": ["src-ip", "src-port", "dst-port"], "table": [2, 1, 2],
        "inner": True, "tunnels": ["VXLAN", "GRE", "GENEVE", "IP-in-IP", "IPv6-in-IP"]}
    idle = l2fwd.port_stats()["rx_queues"][0]["packets"]
    before = l2fwd.port_stats()["rx_packets"]
    l2fwd.outcome.wait_for(lambda: l2fwd.port_stats()["rx_packets"] > before + 200)
    assert l2fwd.port_stats()["rx_queues"][0]["packets"] == idle

    assert_one_message(l2fwd.run("port", 0, "--queues", 2), "RSS table entry 0 is queue 2")
    l2fwd.check("port", 0, "--queues", 2, "--rss-table", "default", "--rss", "outer")
    assert settings(l2fwd)["rss"]["table"] == [0, 1] and not settings(l2fwd)["rss"]["inner"]


def test_a_change_that_cannot_be_made_leaves_all_as_it_was(l2fwd):
    l2fwd.check("port", 0, "--queues", 2)
    l2fwd.check("flow", "add", 0, "priority 1 udp.src=1030 => queue 1")
    before = settings(l2fwd)
    for change, words in [
        (["--queues", 1, "--mtu", 2000], "udp.src=1030"),
        (["--mtu", 20000, "--queues", 3], "for its MTU, not 20000"),
        (["--mtu", 10], "from 68"),
        (["--mtu", "0"], "above 0"),
        (["--descriptors", 1000], "power of two"),
        (["--mac", "01:00:5e:00:00:01"], "multicast"),
        (["--rss-key", "abcd"], "40 bytes"),
        (["--rss", "gtp"], "outer or inner"),
        (["--rss-fields", "vlan"], "src-ip"),
        (["--rss-table", "0,5"], "queue 5"),
        (["--rss-key", "symmetric", "--rss-fields", "src-ip"], "not symmetric"),
        (["--mtu", 2000, "--speed", "7G"], "7"),
    ]:
        assert_one_message(l2fwd.run("port", 0, *change), words)
        assert settings(l2fwd) == before
    wait_for_more(l2fwd, 0, queues=2)
    assert not any(l2fwd.port_stats()["drops"].values())


def test_an_app_that_does_not_follow_keeps_its_queues(folder):
    with patient(folder, nics("")) as console:
        assert_one_message(console.run("port", 0, "--queues", 2), "spw_port_on_change")
        console.check("port", 0, "--mtu", 4000)
        assert settings(console)["mtu"] == 4000


def test_a_capture_is_played_whole_through_changes(folder):
    """None of the frames is IP, so RSS keeps them on one queue, and in order."""
    frames = [frame[:12] + b"\x88\xb5" + frame[14:] for frame in random_frames(300)]
    os.mkfifo(folder / "in")
    whole = write_pcap(folder / "whole", frames).read_bytes()
    ports = [f"net_pcap0,rx_pcap={folder}/in", f"net_pcap1,tx_pcap={folder}/out"]
    runtime = [*SMALL, "--no-pci", "--vdev", ports[0], "--vdev", ports[1]]
    with open(os.open(folder / "in", os.O_RDWR), "wb", 0) as pipe:
        with patient(folder, (), runtime, ["--no-mac-updating"], L2FWD) as console:
            for piece, start in enumerate(range(0, len(whole), 30000)):
                pipe.write(whole[start:start + 30000])
                console.check("port", piece % 2, "--mtu", 1500 + 1000 * (piece % 3), "--queues",
                              1 + piece % 3)
            console.outcome.wait_for(lambda: console.port_stats(1)["tx_packets"] == len(frames))
    assert_same_frames(read_pcap(folder / "out"), frames)


def test_pktgen_listens_on_queues_that_are_added(folder):
    cards = nics(f"peer={PCI[0]}")
    own = ["-p", 1, "--pps", 500, "--flows", 64, "--format", "json"]
    with patient(folder, cards, ["--no-huge"], own, BUILD / "spinwire-pktgen") as console:
        console.check("port", 0, "--queues", 3)
        wait_for_more(console, 0, queues=3)
        console.check("port", 0, "--queues", 1)
        wait_for_more(console, 0)
    result = json.loads(console.outcome.stdout)
    assert result["sent"] == result["received"] > 0 and not console.outcome.drops(0)


def test_a_change_that_the_app_refuses_is_taken_back(folder):
    runtime = [*SMALL, "--no-pci", "--vdev", "net_null0,no-rx=1"]
    with patient(folder, (), runtime, app=L2FWD) as console:
        console.check("port", 0, "--queues", 3)
        before = settings(console)
        refused = console.run("port", 0, "--queues", 129, "--descriptors", 64, "--mtu", 600)
        assert_one_message(refused, "128 pollers")
        assert settings(console) == before and before["rx_queues"] == 3
        # The queues that go do not first get rings of the old length.
        assert sum(pool["packets"] for pool in console.json("stats")["pools"]) < 129 * 1024
