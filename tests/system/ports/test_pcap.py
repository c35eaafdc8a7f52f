"""net_pcap and net_null ports, with no simulator."""

import pytest
from scapy.utils import PcapNgWriter, RawPcapReader
from scapy.layers.l2 import Ether

from captures import NANOSECONDS, assert_same_frames, random_frames, read_pcap, write_pcap
from programs import L2FWD, assert_one_message, finished, run

FRAMES = random_frames(50)


def ports(source, target, keys="stop_at_eof=1"):
    return [
        "--no-pci",
        "--vdev",
        f"net_pcap0,rx_pcap={source},{keys}",
        "--vdev",
        f"net_pcap1,tx_pcap={target}",
    ]


def copy(folder, source, own=()):
    outcome = finished(
        folder, [], L2FWD, ports(source, folder / "out"), ["--no-mac-updating", *own]
    )
    return read_pcap(folder / "out"), outcome


def write_pcapng(path, frames):
    with PcapNgWriter(str(path)) as writer:
        for frame in frames:
            writer.write(Ether(frame[:12] + b"\x88\xb5" + frame[14:]))
    return path


def test_a_capture_larger_than_the_pool_is_streamed(folder):
    frames = random_frames(30_000)
    sent = copy(folder, write_pcap(folder / "in", frames), ["--queues", 2])[0]
    assert_same_frames(sorted(sent), sorted(frames))


@pytest.mark.parametrize(
    "form", [{"order": ">"}, {"magic": NANOSECONDS}, {"order": ">", "magic": NANOSECONDS}]
)
def test_every_form_of_pcap_reads_the_same(folder, form):
    copy(folder, write_pcap(folder / "in", FRAMES, **form))
    assert [frame for frame, _ in RawPcapReader(str(folder / "out"))] == FRAMES


def test_pcapng(folder):
    expected = [frame[:12] + b"\x88\xb5" + frame[14:] for frame in FRAMES]
    assert copy(folder, write_pcapng(folder / "in", FRAMES))[0] == expected


def test_empty_captures(folder):
    assert copy(folder, write_pcap(folder / "in", []))[0] == []
    (folder / "in").write_bytes(b"")
    assert copy(folder, folder / "in")[0] == []


def test_frames_that_do_not_fit_are_named_drops(folder):
    path = write_pcap(folder / "in", [bytes(1519), bytes(13), FRAMES[0], bytes(80)])
    path.write_bytes(path.read_bytes()[:-84] + (90).to_bytes(4, "little") + bytes(80))
    frames, outcome = copy(folder, path)
    assert frames == FRAMES[:1] and outcome.drops(0) == {"rx_oversize": 1, "rx_bad_frame": 2}
    assert "only the start of some frames" in outcome.stderr


def test_a_cut_capture_is_used_as_far_as_it_goes(folder):
    path = write_pcap(folder / "in", FRAMES)
    path.write_bytes(path.read_bytes()[:-10])
    done = run(L2FWD, ports(path, folder / "out", "infinite_rx=0"), "--", "--no-mac-updating")
    assert_one_message(done, f"record 50 of {path}")
    assert read_pcap(folder / "out") == FRAMES[:49]


def test_bad_files(folder):
    cooked = write_pcap(folder / "cooked", FRAMES, link_type=113)
    (folder / "text").write_text("These are not the packets you are looking for.\n")
    good = write_pcap(folder / "good", FRAMES)
    for source, target, expected in [
        (cooked, folder / "out", "link type LINUX_SLL (113)"),
        (folder / "text", folder / "out", "unknown file format"),
        (folder / "absent", folder / "out", "No such file"),
        (good, folder / "no/out", "cannot write tx_pcap"),
        (good, "/dev/full", "No space left"),
        (good, good, "would overwrite"),
    ]:
        assert_one_message(run(L2FWD, ports(source, target)), expected)
    assert read_pcap(good) == FRAMES


def test_infinite_rx_goes_round(folder):
    source = f"net_pcap0,rx_pcap={write_pcap(folder / 'in', FRAMES[:1])},infinite_rx=1"
    runtime = ["--no-pci", "--vdev", source, "--vdev", "net_null0,no-rx=1", "--duration", 0.3]
    source, sink = finished(folder, [], L2FWD, runtime).stats["ports"]
    assert source["rx_packets"] == sink["tx_packets"] > 1 and sink["rx_packets"] == 0


def test_null_ports_take_and_return_buffers(folder):
    runtime = ["--no-pci", "--vdev", "net_null0,size=100", "--vdev", "net_null1", "--duration", 0.3]
    first, second = finished(folder, [], L2FWD, runtime).stats["ports"]
    assert first["rx_bytes"] == second["tx_bytes"] == 100 * second["tx_packets"] > 0
    assert second["rx_bytes"] == first["tx_bytes"] == 64 * first["tx_packets"] > 0
