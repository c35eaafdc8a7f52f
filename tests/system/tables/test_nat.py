"""The example NAT. Scapy builds what should come out, with checksums of its own."""

import contextlib
import os
import random
import struct
import time

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from accounts import assert_exact_sums
from captures import read_pcap, write_pcap
from programs import BUILD, CPUS, ONE_WORKER, assert_one_message, finished, nics, run, started

NAT, PUBLIC = BUILD / "example-nat", "203.0.113.7"
INSIDE, OUTSIDE = 0, 1
ETH = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
THREE_WORKERS = ["--lcores", ",".join(f"{n}@{CPUS[n % len(CPUS)]}" for n in range(3))]
CLIENT, SERVER = ("10.0.0.1", 5000), ("198.51.100.1", 53)


def frame(source, destination, kind=UDP, l2=ETH, options=(), payload=bytes(20), **l4):
    ip = IP(src=source[0], dst=destination[0], options=list(options))
    return bytes(l2 / ip / kind(sport=source[1], dport=destination[1], **l4) / payload)


def public_side(sent):
    return PUBLIC, Ether(sent).sport


class Wires:
    """Frames go in through named pipes, so that a test can answer what has come out."""

    def __init__(self, folder):
        self.inputs = [folder / f"in{side}" for side in (INSIDE, OUTSIDE)]
        self.outputs = [folder / f"out{side}" for side in (INSIDE, OUTSIDE)]
        self.pipes, self.seen, self.outcome = [], [0, 0], None
        for path in self.inputs:
            header = write_pcap(folder / "empty", []).read_bytes()
            os.mkfifo(path)
            self.pipes.append(open(path, "r+b", buffering=0))
            self.pipes[-1].write(header)

    def send(self, side, frames):
        self.pipes[side].write(
            b"".join(struct.pack("<4I", 0, 0, len(one), len(one)) + one for one in frames))

    def waiting(self, side):
        return read_pcap(self.outputs[side], growing=True)[self.seen[side]:]

    def take(self, side, count):
        self.outcome.wait_for(lambda: len(self.waiting(side)) >= count)
        frames = self.waiting(side)
        self.seen[side] += len(frames)
        return frames

    def through(self, side, frames, count=None):
        self.send(side, frames)
        return self.take(1 - side, count or len(frames))


@contextlib.contextmanager
def running(folder, workers, *arguments, port="card"):
    wires = Wires(folder)
    ends = list(zip(wires.inputs, wires.outputs))
    cards, runtime = [], [*workers, "--no-huge", "--idle", "sleep"]
    if port == "card":
        cards = nics(*(f"in={source},out={sink}" for source, sink in ends))
    else:
        runtime.append("--no-pci")
        for side, (source, sink) in enumerate(ends):
            runtime += ["--vdev", f"net_pcap{side},rx_pcap={source},tx_pcap={sink}"]
    with wires.pipes[0], wires.pipes[1]:
        with started(folder, cards, NAT, runtime, [PUBLIC, *arguments]) as wires.outcome:
            yield wires
    if cards:
        assert_exact_sums(wires.outcome)


def random_flows(count):
    """Many hosts use one port towards one server, so their public ports must differ."""
    chance = random.Random(1)
    return [
        ((f"10.1.{number}.9", chance.choice([5000, chance.randrange(65536)])),
         (f"198.51.100.{chance.randrange(2)}", 443),
         {"kind": chance.choice([TCP, UDP]),
          "l2": chance.choice([ETH, ETH, ETH / Dot1Q(vlan=5)]),
          "options": chance.choice([[], [], [IPOption_Router_Alert()]]),
          "payload": chance.randbytes(chance.randrange(20, 60))})
        for number in range(count)
    ]


@pytest.mark.parametrize("port", ["card", "pcap"])
def test_replies_come_back_to_the_worker_that_has_their_flow(folder, port):
    flows = random_flows(60)
    with running(folder, THREE_WORKERS, port=port) as wires:
        frames = [frame(client, server, **rest) for client, server, rest in flows]
        sent = wires.through(INSIDE, [one for one in frames for _ in range(2)])
        by_payload = {one[-20:]: public_side(one) for one in set(sent)}
        mapped = [(by_payload[rest["payload"][-20:]], server, rest) for _, server, rest in flows]
        expected = [frame(public, server, **rest) for public, server, rest in mapped]
        assert sorted(sent) == sorted(2 * expected)
        assert sorted(wires.through(INSIDE, frames)) == sorted(expected)
        assert min(public[1] for public in by_payload.values()) >= 1024

        replies = [frame(server, public, **rest) for public, server, rest in mapped]
        assert sorted(wires.through(OUTSIDE, replies)) == sorted(
            frame(server, client, **rest) for client, server, rest in flows)
    assert wires.outcome.drops(INSIDE) == wires.outcome.drops(OUTSIDE) == {}
    for nic in wires.outcome.report["nics"] if port == "card" else []:
        assert [packets > 5 for packets in nic["rq_packets"]] == [True] * 3


def test_odd_checksums_and_each_drop_by_name(folder):
    ip = IP(src=CLIENT[0], dst=SERVER[0])
    arp = bytes(ETH / ARP(hwsrc=ETH.src, psrc="192.0.2.1", pdst="192.0.2.2")).ljust(60, b"\0")
    untranslatable = [
        bytes(ETH / ip / ICMP()),
        bytes(ETH / IPv6(src="2001:db8::1", dst="2001:db8::2") / UDP()),
        bytes(ETH / IP(src=CLIENT[0], dst=SERVER[0], flags="MF") / UDP() / bytes(24)),
        frame(CLIENT, SERVER, payload=bytes(100))[:80],
    ]
    with running(folder, ONE_WORKER, 300, 1) as wires:
        public = public_side(*wires.through(INSIDE, [frame(CLIENT, SERVER)]))
        # With its own checksum as its payload, a datagram's sum comes to zero.
        zero = frame(public, SERVER)[40:42] + bytes(18)
        assert frame(public, SERVER, payload=zero)[40:42] == b"\xff\xff"
        for odd in ({"payload": zero}, {"chksum": 0}):
            assert wires.through(INSIDE, [frame(CLIENT, SERVER, **odd)]) == [
                frame(public, SERVER, **odd)]
        assert wires.through(INSIDE, [frame(CLIENT, SERVER)[:-1] + b"!"]) == [
            frame(public, SERVER)[:-1] + b"!"]

        assert wires.through(INSIDE, [*untranslatable, arp], 1) == [arp]
        assert wires.through(INSIDE, [frame(CLIENT, SERVER, TCP), frame(CLIENT, SERVER)], 1) == [
            frame(public, SERVER)]
        strangers = [frame((SERVER[0], 54), public), frame(SERVER, public, TCP),
                     frame(SERVER, CLIENT)]
        assert wires.through(OUTSIDE, [*strangers, frame(SERVER, public)], 1) == [
            frame(SERVER, CLIENT)]
    assert wires.outcome.drops(INSIDE) == {"untranslatable": 4, "table_full": 1}
    assert wires.outcome.drops(OUTSIDE) == {"no_mapping": 3}


def test_an_idle_flow_makes_room_and_loses_its_way_back(folder):
    other = ("198.51.100.2", 53)
    marker = bytes(ETH / ARP(hwsrc=ETH.src, psrc="192.0.2.1")).ljust(60, b"\0")
    with running(folder, ONE_WORKER, 1, 1) as wires:
        began = time.monotonic()
        public = public_side(*wires.through(INSIDE, [frame(CLIENT, SERVER)]))
        newcomer = frame(CLIENT, other)
        wires.outcome.wait_for(lambda: wires.waiting(OUTSIDE) or wires.send(INSIDE, [newcomer]))
        assert time.monotonic() - began > 0.99
        assert Ether(wires.take(OUTSIDE, 1)[0])[IP].dst == other[0]
        assert wires.through(OUTSIDE, [frame(SERVER, public), marker], 1) == [marker]
    assert wires.outcome.drops(OUTSIDE) == {"no_mapping": 1}


def test_every_port_is_used_once_towards_one_server(folder):
    first = frame(CLIENT, SERVER)
    frames = [first[:28] + struct.pack(">H", host) + first[30:] for host in range(65536)]
    ports = ["--vdev", f"net_pcap0,rx_pcap={write_pcap(folder / 'in', frames)},stop_at_eof=1",
             "--vdev", f"net_pcap1,tx_pcap={folder / 'out'}"]
    outcome = finished(folder, [], NAT, [*ONE_WORKER, "--no-huge", "--no-pci", *ports], [PUBLIC])
    used = [int.from_bytes(sent[34:36], "big") for sent in read_pcap(folder / "out")]
    assert sorted(used) == list(range(1024, 65536))
    assert outcome.drops(INSIDE) == {"no_free_port": 1024}


def test_several_workers_need_a_port_that_chooses_queues():
    ports = ["--no-huge", "--no-pci", "--vdev", "net_null0", "--vdev", "net_null1"]
    assert_one_message(run(NAT, THREE_WORKERS, ports, "--", PUBLIC), "port 1 cannot bring replies")


def test_bad_arguments():
    for arguments in ([], ["2001:db8::1"], [PUBLIC, "5m"], [PUBLIC, 1, 0], [PUBLIC, 1, 1, 1]):
        assert_one_message(run(NAT, ONE_WORKER, "--no-pci", "--", arguments), "IDLE_SECONDS")
