"""Fuzzes the reader of the telemetry socket's requests: briefly, or for a minute under --soak."""

import os
import struct
import subprocess

from test_fuzz import fuzzers  # noqa: F401

UDP_FILTER = ("002800000000000c" "0015000300000800" "00b100000000000e" "0048000000000010"
              "0002000000000003" "0034000000000007" "0005000000000000" "0016000000000000")
SEEDS = [["stats", "brief"], ["capture", "0", "3", "65535", UDP_FILTER],
         "port-set 0 speed 25G fec rs pause both autoneg off link up promiscuous on".split(),
         ["spinwire.1234.0123abcd.sock"]]


def test_fuzz_request(fuzzers, tmp_path):  # noqa: F811
    for number, words in enumerate(SEEDS):
        body = "".join(f"{word}\0" for word in words).encode()
        (tmp_path / f"seed-{number}").write_bytes(struct.pack("=4sI", b"SPW1", len(body)) + body)
    length = "-max_total_time=60" if os.environ.get("SPINWIRE_EXHAUSTIVE") else "-runs=30000"
    done = subprocess.run([fuzzers / "fuzz_request", "-seed=1", "-timeout=60", "-max_len=1024",
                           length, tmp_path], cwd=tmp_path, capture_output=True, text=True,
                          errors="replace", timeout=600)
    assert done.returncode == 0 and "DONE" in done.stderr, done.stderr[-4000:]
