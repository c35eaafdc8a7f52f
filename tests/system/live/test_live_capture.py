"""spinwire capture, as tshark and tcpdump read it."""

import contextlib
import signal
import subprocess

from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from live_support import attached, capturing, frames_in, needs, totals
from programs import (L2FWD, TIMEOUT, TWO_WORKERS, assert_one_message, check, nics,
                      wait_until)

pytestmark = needs("tcpdump")


def play_past(folder, frames, mode, captures):
    """Attaches the captures before the first frame, and ends the app after the last."""
    sim = nics(f"in={write_pcap(folder / 'in.pcap', frames)},out={folder / 'out.pcap'}")
    with contextlib.ExitStack() as stack:
        with attached(folder, sim, own=["late", mode], ready=False) as console:
            wait_until(lambda: "module" in console.run("call").stdout)
            processes = [stack.enter_context(capturing(console, 0, "-w", folder / name, *arguments))
                         for name, arguments in captures.items()]
            if len(captures) == 4:
                assert_one_message(console.run("capture", 0), "4 captures already")
            console.check("call", "late", "off")
            wait_until(lambda: console.port_stats()["counters"]["tx_packets_phy"] == len(frames))
        assert [totals(process)[1] for process in processes] == [0] * len(captures)


def test_each_capture_gets_its_own_direction_filter_and_length(folder):
    frames, expression = random_frames(600), "greater 700 and not (arp or ether[20] % 3 = 1)"
    play_past(folder, frames, "", {"in": ["-Q", "in"], "some": ["-Q", "out", *expression.split()],
                                   "both": [], "short": ["-Q", "out", "-s", 61, "-c", 70]})
    assert_same_frames(frames_in(folder / "in"), frames)
    expected = frames_in(folder / "in.pcap", expression)
    assert 50 < len(expected) < 400
    assert_same_frames(frames_in(folder / "some"), expected)
    assert sorted(frames_in(folder / "both")) == sorted(frames * 2)
    assert_same_frames(frames_in(folder / "short"), [frame[:61] for frame in frames[:70]])
    assert_same_frames(read_pcap(folder / "out.pcap"), frames)


def test_chains_and_offloaded_tags_are_shown_as_on_the_wire(folder):
    frames = [frame[:12] + b"\x81\x00\x20\x05" * (number % 2) + b"\x88\xb5" + frame[14:] * 5
              for number, frame in enumerate(random_frames(40))]
    play_past(folder, frames, "tags", {"in": ["-Q", "in"], "out": ["-Q", "out", "vlan 77"]})
    assert_same_frames(frames_in(folder / "in"), frames)
    assert_same_frames(frames_in(folder / "out"), read_pcap(folder / "out.pcap"))


@needs("tshark")
def test_tshark_reads_a_capture_taken_under_load(folder):
    path = folder / "load.pcapng"
    with attached(folder, nics("gen=128,flows=8", "gen=64"), own=["-P"], app=L2FWD,
                  workers=TWO_WORKERS) as console:
        with capturing(console, 0, "-c", 3000, "-w", path, "udp port 9") as process:
            assert totals(process) == (3000, 0)
        with capturing(console, 1, "-Q", "out", stdout=subprocess.PIPE) as process:
            lines = check("tcpdump", "-c", 3, "-nr", "-", stdin=process.stdout).splitlines()
            process.stdout.close()
            assert process.wait(TIMEOUT) == 0
        assert len(lines) == 3 and all("198.19.0.1.9: UDP, length 82" in line for line in lines)
    fields = ["frame.packet_flags_direction", "frame.len", "udp.dstport", "frame.time_epoch"]
    rows = [line.split() for line in check("tshark", "-nr", path, "-T", "fields",
                                           [f"-e{field}" for field in fields]).splitlines()]
    assert len(rows) == 3000
    assert {tuple(row[:3]) for row in rows} <= {("0x00000001", "124", "9"),
                                                ("0x00000002", "60", "9")}
    assert all(abs(float(row[3]) - path.stat().st_mtime) < TIMEOUT for row in rows)


def test_a_stalled_or_killed_reader_loses_only_its_own_packets(folder):
    runtime = ["--no-pci", "--vdev", "net_null0,size=1500"]
    with attached(folder, runtime=runtime) as console:
        with capturing(console, 0, "-Q", "in", stdout=subprocess.PIPE) as process:
            wait_until(lambda: console.port_stats()["capture"]["lost"] > 0)
            before = console.port_stats()
            console.check("call", "ping")
            wait_until(lambda: console.port_stats()["tx_packets"] > before["tx_packets"])
            process.send_signal(signal.SIGINT)
            (folder / "late").write_bytes(process.stdout.read())
            captured, lost = totals(process)
        assert console.port_stats()["capture"] == {"packets": captured, "lost": lost}
        assert len(frames_in(folder / "late")) == captured

        with capturing(console, 0, stdout=subprocess.PIPE):
            wait_until(lambda: console.port_stats()["capture"]["lost"] > lost)

        def forwards_untapped():
            first, second = console.port_stats(), console.port_stats()
            return (first["capture"] == second["capture"]
                    and first["tx_packets"] < second["tx_packets"])

        wait_until(forwards_untapped)
        # One that is still stalled does not keep the app from ending.
        with capturing(console, 0, stdout=subprocess.PIPE):
            console.outcome.process.terminate()
            console.outcome.process.wait(TIMEOUT)
    assert console.outcome.drops(0) == {}


def test_a_capture_goes_on_across_a_rebuilt_queue(folder):
    def rebuilds():
        return console.port_stats()["counters"]["rx_queue_rebuilds"]

    faults = ",".join(f"fault=cq-overrun@{0.2 * 2 ** n}" for n in range(8))
    with attached(folder, nics(f"gen=64,pps=2000,{faults}")) as console:
        with capturing(console, 0, "-Q", "in", "-w", folder / "file"):
            first = rebuilds()
            wait_until(lambda: rebuilds() > first)
            before = console.port_stats()["capture"]["packets"]
            wait_until(lambda: console.port_stats()["capture"]["packets"] > before)


def test_a_mistake_leaves_an_old_file_alone(folder):
    path = folder / "old"
    path.write_text("kept")
    with attached(folder, nics("gen=64,pps=2000")) as console:
        for arguments, expected in [([7], "no port 7"), ([0, "udp prot 9"], "filter is bad"),
                                    ([0, "ip protochain 6"], "protochain"), ([], "no port"),
                                    ([0, "udp and inbound"], "use -Q"),
                                    ([0, "-c", 0], "-c"), ([0, "-Q", "up"], "inout")]:
            assert_one_message(console.run("capture", "-w", path, *arguments), expected)
        assert_one_message(console.run("capture", 0, "-w", folder / "no" / "file"), "cannot write")
        full = console.run("capture", 0, "-w", "/dev/full")
        assert full.returncode == 1 and "No space left" in full.stderr
    assert path.read_text() == "kept"
