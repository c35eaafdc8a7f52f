"""spinwire-l2fwd on simulated cards. The expected frames follow DPDK's l2fwd."""

import os
import signal

import pytest

import hosts
from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from programs import (
    BUILD,
    CARDS,
    CPUS,
    L2FWD,
    MMIO_MODES,
    ONE_WORKER,
    PCI,
    ROOT,
    TWO_WORKERS,
    drained,
    finished,
    nics,
    started,
    wait_until,
)

MACS = [f"02:00:00:00:77:0{port + 1}" for port in range(4)]


def rewritten(frames, port):
    macs = bytes([2, 0, 0, 0, 0, port]) + bytes.fromhex(MACS[port].replace(":", ""))
    return [macs + frame[12:] for frame in frames]


@pytest.fixture(scope="module", params=[1, 33, 70_000])
def capture(request, tmp_path_factory):
    """Frames for port 0's own address, which even an untrusted VF takes."""
    frames = random_frames(request.param)
    path = write_pcap(tmp_path_factory.mktemp("capture") / "a.pcap", frames)
    yield path, rewritten(frames, 1)
    path.unlink()


@pytest.mark.parametrize("mode", MMIO_MODES)
@pytest.mark.parametrize("card", CARDS)
def test_every_frame_is_forwarded_in_order(folder, capture, card, mode):
    path, expected = capture
    cards = nics(
        f"card={card},mac={MACS[0]},in={path}", f"card={card},mac={MACS[1]},out={folder}/b.pcap"
    )
    outcome = drained(
        folder, mode + cards, runtime=ONE_WORKER + ["-a", PCI[0], "-a", PCI[1]], own=["-p", 3, "-P"]
    )
    assert_same_frames(read_pcap(folder / "b.pcap"), expected)
    ports = outcome.stats["ports"]
    assert ports[0]["rx_packets"] == ports[1]["tx_packets"] == len(expected)
    assert ports[0]["rx_bytes"] == ports[1]["tx_bytes"] == sum(map(len, expected))
    assert outcome.drops(0) == outcome.drops(1) == {}


@pytest.mark.parametrize(
    "own, routes",
    [
        ([], {0: 1, 1: 0, 2: 3, 3: 2}),
        (["-p", "d", "-q", 2], {0: 2, 2: 0, 3: 3}),
        (["-p", "0x8"], {3: 3}),
        (["--portmap", "(0,2),(1,3)"], {0: 2, 2: 0, 1: 3, 3: 1}),
        (["--portmap", "(0,0)(west, 1)"], {0: 0, 3: 1, 1: 3}),
    ],
)
def test_ports_pair_off_as_in_dpdk(folder, own, routes):
    sent = [random_frames(5, seed=port) for port in range(4)]
    cards = [f"mac={MACS[port]},out={folder}/out{port}" for port in range(4)]
    for port in routes:
        cards[port] += f",in={write_pcap(folder / f'in{port}', sent[port])}"
    # Ports are numbered by address, whatever the order of the options.
    allowed = ["-a", PCI[3] + ",name=west", "-a", "7F:00.1", "-a", PCI[2], "-a", PCI[0]]
    outcome = drained(folder, nics(*cards), runtime=TWO_WORKERS + allowed, own=["-P", *own])
    for source, target in routes.items():
        assert read_pcap(folder / f"out{target}") == rewritten(sent[source], target)
    assert ("port 2 is in no pair" in outcome.stderr) == ("(0,0)(west, 1)" in own)


@pytest.mark.parametrize("card", ["cx6dx", "cx5"])
def test_without_promiscuous_mode_other_addresses_are_named_drops(folder, card):
    """On one card they miss the flow tables, and on the other the L2 table in front of those."""
    ours, all_hosts = random_frames(3), random_frames(4, b"\xff" * 6)
    others = random_frames(5, b"\x02\x01\x01\x01\x01\x01") + random_frames(6, b"\x01\x00\x5e\0\0\1")
    path = write_pcap(folder / "a", others + ours + all_hosts)
    cards = nics(f"card={card},mac={MACS[0]},in={path},out={folder}/b")
    outcome = drained(folder, cards, own=["--no-mac-updating"])
    assert read_pcap(folder / "b") == ours + all_hosts
    assert outcome.drops(0) == {"rx_filtered": len(others)}


@pytest.mark.parametrize("card", CARDS)
def test_bring_up_sets_the_port(folder, card):
    outcome = drained(folder, nics(f"card={card},gen=64,count=10"), own=["--mtu", 1400])
    port = outcome.report["nics"][0]["port"]
    assert port["vport_mtu"] == 1422 and not port["roce"] and not port["promisc_all"]
    if card == "vf":
        assert ", 00:00:00:00:00:00," not in outcome.stdout
    else:
        assert (port["mtu"], port["l2_entries"]) == (1422, 1)
        assert not port["pause_rx"] and not port["pause_tx"]
    speed = 25 if card == "cx4lx" else 100
    assert f"link up at {speed} Gb/s" in outcome.stdout


def test_rss_spreads_flows_over_queues_and_workers(folder):
    outcome = drained(
        folder,
        nics("gen=64,flows=1000,count=30000", f"out={folder}/b"),
        runtime=TWO_WORKERS,
        own=["-P", "--queues", 3],
    )
    assert outcome.report["nics"][1]["wire_out"] == 30000
    shares = outcome.report["nics"][0]["rq_packets"]
    assert len(shares) == 3 and min(shares) > 7000
    assert all(worker["busy_cycles"] for worker in outcome.stats["workers"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_under_load_ends_with_exact_sums(folder, number):
    cards = nics("gen=64,flows=9,pps=3000000", "gen=1518")
    with started(folder, cards, L2FWD, ONE_WORKER, ["-P", "-T", 1], ends_itself=True) as outcome:
        outcome.wait_for_output("After 1.")
        outcome.process.send_signal(number)
    assert "Final statistics" in outcome.stdout
    ports, wires = outcome.stats["ports"], outcome.report["nics"]
    for port in 0, 1:
        lost = [
            sum(n for name, n in ports[side]["drops"].items() if name.startswith(way))
            for side, way in ((port, "rx"), (1 - port, "tx"))
        ]
        assert wires[port]["wire_in"] == ports[port]["rx_packets"] + lost[0] > 0
        assert ports[port]["rx_packets"] == wires[1 - port]["wire_out"] + lost[1]
        assert ports[port]["tx_packets"] == wires[port]["wire_out"]


def test_the_owner_serves_the_card_at_its_interval(folder):
    def calls(interval):
        runtime = TWO_WORKERS + [
            "-a",
            PCI[0] + ",owner=1",
            "--service-interval",
            interval,
            "--duration",
            0.3,
        ]
        outcome = finished(folder, nics(""), L2FWD, runtime)
        return (
            outcome.stats["ports"][0]["counters"]["process_events_calls"],
            outcome.stats["seconds"],
        )

    count, seconds = calls(100_000)
    assert count <= seconds * 10 + 2 < calls(0)[0]


def test_it_works_on_one_cpu(folder):
    outcome = drained(
        folder, nics("gen=64,count=5000", ""), runtime=[], prefix=["taskset", "-c", CPUS[0]]
    )
    assert outcome.report["nics"][1]["wire_out"] == 5000


def test_hugepages_are_used_and_given_back(folder, hugepages):
    before = hugepages()
    with started(folder, nics("gen=64", ""), L2FWD, ["--require-huge"], ["-P"]) as outcome:
        outcome.wait_for_output("port 1")
        used = before - hugepages()
    assert outcome.stats["hugetlb"] and outcome.stats["memory_bytes"] == used << 21
    assert 0 < used <= 12 and hugepages() == before and not outcome.stderr


def test_without_hugepages_it_warns_once(folder, no_hugepages):
    outcome = drained(folder, nics("gen=64,count=1", ""))
    assert outcome.stderr.count("nr_hugepages") == 1 and not outcome.stats["hugetlb"]


@pytest.mark.parametrize("example", ["forward", "pipeline"])
def test_the_examples_forward(folder, example):
    frames = random_frames(3000)
    cards = nics(f"in={write_pcap(folder / 'a', frames)}", f"out={folder}/b")
    with started(folder, cards, BUILD / f"example-{example}", TWO_WORKERS):
        size = os.path.getsize(folder / "a")
        wait_until(lambda: (folder / "b").exists() and os.path.getsize(folder / "b") == size)
    assert_same_frames(read_pcap(folder / "b"), frames)


def test_the_readme_shows_the_example_as_it_is():
    source = (ROOT / "apps/examples/forward.c").read_text()
    assert "#include" + source.partition("#include")[2] in (ROOT / "README.md").read_text()


def test_ping_and_tcp_pass_between_two_hosts(folder, network):
    with started(
        folder,
        nics("tap=tap0", "tap=tap1"),
        L2FWD,
        ONE_WORKER,
        ["-P", "--no-mac-updating"],
        network.prefix,
    ) as outcome:
        outcome.wait_for_output("port 1")
        west, east = network.host(0), network.host(1)
        hosts.ping(west, 1)
        hosts.ping(east, 0, "-s", 4000)
        hosts.assert_transfer_works(west, east, 1)


def test_mtu_9000_forwards_a_9014_byte_frame_whole(folder):
    frames = [frame + bytes(size - 60) for frame, size in zip(random_frames(1) * 2, (9014, 9019))]
    cards = nics(f"in={write_pcap(folder / 'a', frames)}", f"mac={MACS[1]},out={folder}/b")
    outcome = drained(folder, cards, own=["-P", "--mtu", 9000])
    assert read_pcap(folder / "b") == rewritten(frames[:1], 1)
    assert outcome.drops(0) == {"rx_oversize": 1}
