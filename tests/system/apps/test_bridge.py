"""spinwire-bridge."""

import os
import re
import struct

import hosts
from captures import random_frames, read_pcap, write_pcap
from programs import BUILD, ONE_WORKER, TWO_WORKERS, check, drained, finished, nics, started
from programs import wait_until

BRIDGE = BUILD / "spinwire-bridge"
A, B, C = (bytes([2, 0, 0, 0, 0, number]) for number in (10, 11, 12))
EVERYONE = b"\xff" * 6


def frame(destination, source):
    return destination + source + b"\x88\xb5" + bytes(46)


def table_counts(outcome):
    return [int(n) for n in re.findall(r"\d+", re.search(r"Addresses:.*", outcome.stdout)[0])]


def test_three_hosts_ping_and_learned_unicast_stays_private(folder, network):
    def received(host, tap):
        return int(check(host, "cat", f"/sys/class/net/{tap}/statistics/rx_packets"))

    cards = nics("tap=tap0", "tap=tap1,card=cx5", "tap=tap2,card=cx4lx")
    with started(folder, cards, BRIDGE, TWO_WORKERS, ["--queues", 2], network.prefix) as outcome:
        outcome.wait_for_output("port 2")
        all_hosts = [network.host(number) for number in range(3)]
        hosts.ping(all_hosts[0], 1)
        # The third has seen the ARP broadcast, and must see nothing of the transfer.
        wait_until(lambda: received(all_hosts[2], "tap2"))
        before = received(all_hosts[2], "tap2")
        hosts.assert_transfer_works(all_hosts[0], all_hosts[1], 1, 1 << 20)
        assert received(all_hosts[2], "tap2") == before
        for source, target in (0, 2), (1, 2), (2, 0), (2, 1), (1, 0):
            hosts.ping(all_hosts[source], target)
    assert table_counts(outcome) == [3, 3, 0, 0]


def test_flooding_shares_each_packet_between_cards_and_files(folder):
    frames = random_frames(20_000, EVERYONE)
    cards = nics(
        f"in={write_pcap(folder / 'in', frames)},out={folder}/0",
        f"out={folder}/1",
        f"card=cx4lx,out={folder}/2",
    )
    outcome = drained(
        folder,
        cards,
        BRIDGE,
        ONE_WORKER + ["--vdev", f"net_pcap0,tx_pcap={folder}/3"],
        ["--max-macs", 1000],
    )
    assert [read_pcap(folder / port) == frames for port in "0123"] == [False, True, True, True]
    assert table_counts(outcome) == [1000, 1000, 0, 19_000]


def test_what_a_bridge_must_not_forward(folder):
    lldp, stp = bytes.fromhex("0180c200000e"), bytes.fromhex("0180c2000000")
    kept = [frame(B, A), frame(stp, A)]
    dropped = [frame(A, B), frame(lldp, A), frame(C, EVERYONE), frame(C, bytes(6))]
    source = f"net_pcap0,rx_pcap={write_pcap(folder / 'in', kept + dropped)},stop_at_eof=1"
    runtime = ["--no-pci", "--vdev", source, "--vdev", f"net_pcap1,tx_pcap={folder}/out"]
    done = finished(folder, [], BRIDGE, runtime)
    assert done.drops(0) == {"same_port": 1, "link_local": 1, "bad_source": 2}
    assert "4  bad_source 2, link_local 1, same_port 1\n" in done.stdout
    assert read_pcap(folder / "out") == kept


def test_a_silent_address_is_forgotten_and_its_entry_used_again(folder):
    """B talks to A, which is on the same port: that is filtered only while A is known."""
    os.mkfifo(folder / "in")
    header = write_pcap(folder / "header", []).read_bytes()
    runtime = [
        "--no-pci",
        "--vdev",
        f"net_pcap0,rx_pcap={folder}/in,stop_at_eof=1",
        "--vdev",
        f"net_pcap1,tx_pcap={folder}/out",
    ]
    with started(
        folder, [], BRIDGE, runtime, ["--ageing", 1, "--max-macs", 2], ends_itself=True
    ) as outcome:
        with open(folder / "in", "wb", buffering=0) as pipe:

            def send(data):
                pipe.write((struct.pack("<4I", 0, 0, 60, 60) + data) * 64)

            def is_flooded(data):
                send(data)
                out = folder / "out"
                return data in read_pcap(out, growing=True)

            pipe.write(header)
            send(frame(EVERYONE, A))
            wait_until(lambda: is_flooded(frame(A, B)))
            for _ in range(1000):
                send(frame(B, C))
    known, learned, aged, _ = table_counts(outcome)
    # On a slow host B and C may fall silent for a second too.
    assert learned >= 3 and known == learned - aged <= 2 and outcome.drops(0)["same_port"] >= 64
