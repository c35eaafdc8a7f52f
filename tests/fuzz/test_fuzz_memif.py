"""Runs fuzz_memif from whole conversations in each role: briefly, or for a minute under --soak."""

import os
import struct
import subprocess

import pytest

from test_fuzz import fuzzers  # noqa: F401

SAY, WRITE, RECEIVE, SEND, SHRINK = range(5)
FILE, EVENTFD = 1, 2
COOKIE, SIZE = 0x3E31F20, 16000
HEAD, TAIL = 4, 64  # Words, of which the head is the upper half and the tail the lower.


def step(action, which=0, at=0, value=0):
    return struct.pack("<BBHI", action, which, at, value)


def say(kind, layout="", *fields, descriptor=0):
    data = struct.pack("<H" + layout, kind, *fields)
    return step(SAY, descriptor, len(data)) + data


def slots(ring, *descriptors):
    """Each is a word of flags and region, a length and an offset."""
    return b"".join(step(WRITE, 0, ring + 128 + 16 * number + 4 * index, word)
                    for number, words in enumerate(descriptors) for index, word in enumerate(words))


def conversations():
    frames = [(0, 64, 4096), (1, 100, 8192), (0, 30, 8292), (0, 64, SIZE - 64)]
    bursts = step(RECEIVE, 0, 32, 1) + step(SEND, 0, 2, 60) + step(SEND, 0, 3, 300)
    server = (b"\1" + say(3, "HIB", 0x200, 0, 0) + say(4, "HQ", 0, SIZE, descriptor=FILE)
              + b"".join(step(WRITE, 0, 1024 * way, COOKIE)
                         + say(5, "3HIB", way, 0, 0, 1024 * way, 2, descriptor=EVENTFD)
                         for way in (0, 1)) + say(6))
    heads = step(WRITE, 0, HEAD, 4 << 16 | 1) + step(WRITE, 0, 1024 + HEAD, 4 << 16)
    tail = step(WRITE, 0, TAIL, 3)
    client = b"\0" + say(2, "32s5HB", b"", 0x200, 0x200, 0, 0, 0, 4) + say(1) * 4 + say(7)
    for last in [frames[3], (0, 65, SIZE - 64), (1, 64, 0), (1 << 16, 64, 0), (0, 700, 0)]:
        lots = frames[:3] + [last]
        yield server + slots(0, (0, 64, 4096), last, (0, 200, 6000), (0, 200, 7000)) + slots(
            1024, *lots) + heads + bursts
        yield client + slots(0, (0, 64, 512), (1, 100, 700), last) + tail + bursts
    for size in (0, 4096):
        yield server + slots(0, *frames) + slots(1024, *frames) + heads + step(
            SHRINK, 0, size) + bursts
    yield server + say(8, "I", 0)


def test_fuzz_memif(fuzzers, tmp_path):  # noqa: F811
    if not (fuzzers / "fuzz_memif").exists():
        pytest.skip("net_memif was left out of this build")
    for number, seed in enumerate(conversations()):
        (tmp_path / f"seed-{number}").write_bytes(seed)
    length = "-max_total_time=60" if os.environ.get("SPINWIRE_EXHAUSTIVE") else "-runs=2500"
    done = subprocess.run([fuzzers / "fuzz_memif", "-seed=1", "-timeout=60", "-max_len=1024",
                           length, tmp_path], cwd=tmp_path, capture_output=True, text=True,
                          errors="replace", timeout=600)
    assert done.returncode == 0 and "DONE" in done.stderr, done.stderr[-4000:]
