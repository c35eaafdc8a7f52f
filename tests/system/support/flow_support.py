"""What the tests of flow rules share: the recorder, and libpcap's filter engine."""

import collections
import ctypes
import ctypes.util
import functools

from captures import read_pcap, write_pcap
from programs import BUILD, ONE_WORKER, PCI, SIM, assert_one_message, drained, finished, nics, run

RECORDER = BUILD / "tests" / "flow" / "recorder"
Packet = collections.namedtuple("Packet", "queue mark hash frame")
Rule = collections.namedtuple("Rule", "packets bytes text")


def rule_file(folder, rules):
    path = folder / "rules.txt"
    path.write_text("".join(f"{rule}\n" for rule in rules))
    return path


def pcap_ports(*keys):
    return ["--no-pci", "--no-huge",
            *(word for n, key in enumerate(keys) for word in ("--vdev", f"net_pcap{n},{key}"))]


def record(folder, rules, frames, nic="card=cx6dx", keys="", option=()):
    """Plays frames into port 0; nic may be "pcap". The outcome gains `packets` and `rules`."""
    capture = write_pcap(folder / "in.pcap", frames)
    flows = rule_file(folder, [f"0 {rule}" for rule in rules])
    if nic == "pcap":
        port = pcap_ports(f"rx_pcap={capture},stop_at_eof=1")
        outcome = finished(folder, [], RECORDER, [*ONE_WORKER, *port, "--flows", flows], option)
    else:
        outcome = drained(folder, nics(f"in={capture},{nic}"), RECORDER,
                          [*ONE_WORKER, "-a", PCI[0] + keys, "--flows", flows], option)
    lines = [line.split(" ", 1) for line in outcome.stdout.splitlines()]
    packets = [rest.split() for kind, rest in lines if kind == "packet"]
    outcome.packets = [Packet(*map(int, words[:3]), bytes.fromhex(words[3])) for words in packets]
    counts = [rest.split(" ", 2) for kind, rest in lines if kind == "rule"]
    outcome.rules = [Rule(int(packets), int(size), text) for packets, size, text in counts]
    return outcome


def forward(folder, card, rules, frames):
    """Plays frames into port 0, and returns the outcome and what leaves port 1."""
    capture = write_pcap(folder / "in.pcap", frames)
    cards = nics(f"card={card},in={capture}", f"card={card},out={folder}/out.pcap")
    runtime = [*ONE_WORKER, "--flows", rule_file(folder, rules)]
    if card == "pcap":
        runtime += pcap_ports(f"rx_pcap={capture},stop_at_eof=1", f"tx_pcap={folder}/out.pcap")
        outcome = finished(folder, [], BUILD / "example-forward", runtime)
    else:
        outcome = drained(folder, cards, BUILD / "example-forward", runtime, [])
    return outcome, read_pcap(folder / "out.pcap")


def refused(folder, card, rules, *expected):
    done = run(SIM, nics(f"card={card}", ""), "--", BUILD / "example-forward", ONE_WORKER,
               "--no-huge", "--log-level", "error", "--duration", "0.001",
               "--flows", rule_file(folder, rules))
    assert_one_message(done, *expected)


class Program(ctypes.Structure):
    _fields_ = [("length", ctypes.c_uint), ("instructions", ctypes.c_void_p)]


class Header(ctypes.Structure):
    _fields_ = [("time", ctypes.c_long * 2), ("captured", ctypes.c_uint), ("length", ctypes.c_uint)]


class Filter:
    """Asks libpcap which of some Ethernet frames an expression matches. A frame may be None."""

    pcap = ctypes.CDLL(ctypes.util.find_library("pcap"))

    def __init__(self, frames):
        self.frames = [(number, ctypes.byref(Header((0, 0), len(frame), len(frame))), frame)
                       for number, frame in enumerate(frames) if frame]

    def run(self, expression):
        program = ctypes.byref(Program())
        failed = self.pcap.pcap_compile_nopcap(65535, 1, program, expression.encode(), 0, 0)
        assert not failed, expression
        found = {number for number, header, frame in self.frames
                 if self.pcap.pcap_offline_filter(program, header, frame)}
        self.pcap.pcap_freecode(program)
        return found

    @functools.cache
    def matching(self, expression):
        """Rules see through a VLAN tag, and libpcap does only when it is told to."""
        return self.run(expression) | self.run(f"vlan and ({expression})")
