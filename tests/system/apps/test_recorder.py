"""The recorder's files, as capinfos reads them, and its drops add up to what was sent."""

import csv
import os
import re
import time

import pytest

from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from programs import (BUILD, ONE_WORKER, TWO_WORKERS, assert_one_message, check, drained, nics, run,
                      started)

RECORDER = BUILD / "example-recorder"
SLEEP = ["--idle", "sleep"]


def files_in(folder):
    return sorted(folder.glob("rec-*.pcap"))


def capinfos(folder):
    """It fails on a file that is damaged."""
    text = check("capinfos", "-T", "-m", "-M", "-t", "-c", "-s", "-a", "-e", "-S", files_in(folder))
    # Version 4.4 repeats the heading for each file.
    rows = [row for row in csv.DictReader(text.splitlines()) if row["File type"] != "File type"]
    assert {row["File type"] for row in rows} == {"nsecpcap"}
    return rows


def assert_accounted(folder, done, sent):
    recorded = sum(int(row["Number of packets"]) for row in capinfos(folder))
    dropped = sum(sum(port["drops"].values()) for port in done.stats["ports"])
    assert recorded + dropped == sent
    assert f"recorded {recorded}, dropped {dropped}\n" in done.stdout
    return recorded


def test_files_rotate_and_hold_every_frame_in_order(folder):
    frames = random_frames(2000)
    kept = folder / "rec-000001.pcap"
    kept.write_text("an earlier recording")
    before = time.time()
    done = drained(folder, nics(f"in={write_pcap(folder / 'in.pcap', frames)}"), RECORDER,
                   ONE_WORKER + SLEEP, [folder / "rec", "200k"])
    assert kept.read_text() == "an earlier recording"
    kept.unlink()

    assert assert_accounted(folder, done, 2000) == 2000
    assert_same_frames([frame for path in files_in(folder) for frame in read_pcap(path)], frames)
    *full, last = [path.stat().st_size for path in files_in(folder)]
    assert full and all(200_000 - 16 - 1514 < size <= 200_000 for size in full) and last <= 200_000
    for row in capinfos(folder):
        assert before - 1 < float(row["Start time"]) <= float(row["End time"]) < time.time() + 1


def test_several_workers_and_ports(folder):
    done = drained(folder, nics("gen=64,flows=64,count=9000", "card=cx5,gen=200,count=9000"),
                   RECORDER, TWO_WORKERS + SLEEP, [folder / "rec", "1M"])
    assert assert_accounted(folder, done, 18000) >= 8192


def test_a_limit_on_file_size(folder):
    capture = write_pcap(folder / "in.pcap", random_frames(500))
    port = ["--no-pci", "--vdev", f"net_pcap0,rx_pcap={capture},stop_at_eof=1"]
    with started(folder, [], RECORDER, ONE_WORKER + port, [folder / "rec"],
                 prefix=["prlimit", "--fsize=100000"], ends_itself=True, status=1) as done:
        pass
    assert 0 < assert_accounted(folder, done, 500) < 500
    assert re.search(r"cannot write .*rec-000000.pcap: File too large; .*counted", done.stderr)


@pytest.fixture
def small_disk(folder):
    """A tmpfs of 256 KiB, in a mount namespace that lasts as long as the shell that sees it."""
    disk = folder / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=256k tmpfs {disk}"
    unshare = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
    if run(unshare, "sh", "-c", mount).returncode:
        pytest.skip("mounting a tmpfs needs root or user namespaces")
    return disk, lambda script: unshare + ["sh", "-c", f"{mount} && {{ {script}; }}", "sh"]


# The disk fills up inside a record, or just as a file is to be started.
@pytest.mark.parametrize("file_size", ["100k", 4096])
def test_a_full_disk(folder, small_disk, file_size):
    disk, shell = small_disk
    prefix = shell(f'"$@"; status=$?; cp {disk}/* {folder}; exit $status')
    with started(folder, ["--until-drained", *nics("gen=1000,count=3000")], RECORDER,
                 ONE_WORKER + SLEEP, [disk / "rec", file_size], prefix, True, status=1) as done:
        pass
    assert 240 < assert_accounted(folder, done, 3000) < 260
    assert set(done.drops(0)) == {"disk_error"}
    assert done.stderr.count("No space left on device; packets are dropped and counted") == 1


def test_recording_goes_on_once_there_is_room(folder, small_disk):
    disk, shell = small_disk
    prefix = shell(f'head -c 240k /dev/zero >{disk}/filler; exec "$@"')
    with started(folder, nics("gen=1000,pps=200"), RECORDER, ONE_WORKER + SLEEP, [disk / "rec"],
                 prefix, status=1) as done:
        done.wait_for_message("No space left")
        seen = f"/proc/{done.process.pid}/root{disk}"
        recording = open(f"{seen}/rec-000000.pcap", "rb")
        os.unlink(f"{seen}/filler")
        done.wait_for_message("recording again")
    with recording:
        (folder / "rec-000000.pcap").write_bytes(recording.read())
    assert assert_accounted(folder, done, done.report["nics"][0]["wire_in"]) > 16


def test_a_disk_that_hangs_does_not_stall_the_worker(folder):
    gate = folder / "gate"
    gate.touch()
    prefix = ["env", f"LD_PRELOAD={BUILD}/tests/pktgen/libslow_disk.so", f"SLOW_DISK_GATE={gate}",
              "ASAN_OPTIONS=verify_asan_link_order=0"]
    # The source waits for the worker, and the stop for the source.
    with started(folder, ["--until-drained", *nics("gen=64,count=20000")], RECORDER,
                 ONE_WORKER + SLEEP, [folder / "rec"], prefix, ends_itself=True) as done:
        try:
            done.wait_for_message("waiting for the disk")
            assert files_in(folder)[0].stat().st_size == 24
        finally:
            gate.unlink()
    assert 8192 <= assert_accounted(folder, done, 20000) <= 8192 + 256
    assert set(done.drops(0)) == {"ring_full"}
    assert done.stderr.count("the disk is not keeping up") == 1


@pytest.mark.parametrize("own, message", [
    ([], "PREFIX [FILE_SIZE]"), (["rec", "4095"], "at least 4096"), (["rec", "1X"], "k, M or G"),
    (["absent/rec"], "No such file"),
])
def test_a_mistake_gets_one_message(folder, own, message):
    done = run(RECORDER, ONE_WORKER, "--no-pci", "--vdev", "net_null0,no-rx=1", "--", own,
               cwd=folder)
    assert_one_message(done, message)
    assert list(folder.iterdir()) == []
