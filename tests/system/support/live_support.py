"""Running an app, and the spinwire command beside it, with a socket directory of their own."""

import contextlib
import json
import os
import re
import shutil
import socket
import struct
import subprocess

import pytest

from captures import read_pcap
from programs import BUILD, ONE_WORKER, ROOT, TIMEOUT, check, run, started, wait_until, words

SPINWIRE, APP = BUILD / "spinwire", BUILD / "tests" / "live" / "live-app"
NULL_PORT = ["--no-pci", "--vdev", "net_null0,no-rx=1"]
REQUEST, JSON, ERROR = 0x31575053, 1, 3
PROMTOOL = shutil.which("promtool") or shutil.which("promtool", path=ROOT / "build-promtool")
ODD = 'a"b\\c\n\033[31m\x9b}é'


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def request(*parts):
    body = b"".join(part.encode() + b"\0" for part in parts)
    return struct.pack("=II", REQUEST, len(body)) + body


class Console:
    """The spinwire command, seeing only the apps that use this folder."""

    def __init__(self, folder):
        self.directory = folder / "run"
        self.setting = f"SPINWIRE_RUN_DIR={self.directory}"
        self.env = os.environ | {"SPINWIRE_RUN_DIR": str(self.directory), "LC_ALL": "C.UTF-8"}
        self.outcome = None
        self.options = []

    def run(self, *command):
        return run(SPINWIRE, *command, self.options, env=self.env)

    def check(self, *command):
        return check(SPINWIRE, *command, self.options, env=self.env)

    def json(self, *command):
        return json.loads(self.check(*command, "--json"))

    def port_stats(self, port=0):
        return self.json("stats")["ports"][port]

    def sockets(self):
        return sorted(self.directory.glob("*.sock"))

    def wait_until_ready(self, *choice):
        self.outcome.wait_for(lambda: self.run("health", *choice).returncode == 0)

    @contextlib.contextmanager
    def start(self, *command, **options):
        with subprocess.Popen(words(SPINWIRE, *command), env=self.env, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def connect(self):
        """By way of a descriptor, as the folder's path may be too long for an address."""
        (path,) = self.sockets()
        client, handle = socket.socket(socket.AF_UNIX), os.open(path, os.O_PATH)
        client.connect(f"/proc/self/fd/{handle}")
        client.settimeout(TIMEOUT)
        os.close(handle)
        return client

    def send(self, data):
        """The type and the contents of the first frame of the answer."""
        with self.connect() as client, client.makefile("rb") as answer:
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            kind, size = struct.unpack("=II", answer.read(8))
            return kind, answer.read(size).decode(errors="replace")


@contextlib.contextmanager
def attached(folder, sim=(), runtime=(), own=(), app=APP, ready=True, workers=ONE_WORKER, **more):
    console = Console(folder)
    with started(folder, list(sim), app, [*workers, *runtime], own, ["env", console.setting],
                 **more) as console.outcome:
        wait_until(lambda: console.sockets() or console.outcome.process.poll() is not None)
        if ready:
            console.wait_until_ready()
        yield console


@contextlib.contextmanager
def capturing(console, *arguments, **options):
    with console.start("capture", *arguments, stderr=subprocess.PIPE, **options) as process:
        assert process.stderr.readline().startswith(b"Capturing")
        yield process


def totals(process):
    """Packets captured and lost."""
    text = process.stderr.read().decode()
    assert process.wait(TIMEOUT) == 0, text
    return tuple(map(int, re.findall(r"\d+", text)))


def frames_in(path, *expression):
    """By libpcap's reader, and its filter."""
    with open(path, "rb") as source, open(path.with_suffix(".plain"), "wb") as plain:
        subprocess.run(["tcpdump", "-r", "-", "-w", "-", *expression], stdin=source, stdout=plain,
                       stderr=subprocess.DEVNULL, check=True, timeout=TIMEOUT)
    return read_pcap(path.with_suffix(".plain"))


@contextlib.contextmanager
def watching_drops(folder, count, *choice):
    """Gives a list, which at the end has the reason, the length and the bytes of so many drops."""
    seen, path = [], folder / "drops.pcapng"
    with capturing(Console(folder), "--drops", *choice, "-c", count, "-w", path) as process:
        yield seen
        assert process.wait(TIMEOUT) == 0
    blocks = path.read_bytes()
    while blocks:
        kind, size = struct.unpack_from("=II", blocks)
        if kind == 6:
            kept, length = struct.unpack_from("=II", blocks, 20)
            options = blocks[28 + (kept + 3) // 4 * 4:size]
            code, comment_len = struct.unpack_from("=HH", options)
            assert code == 1
            seen.append((options[4:4 + comment_len].decode(), length, blocks[28:28 + kept]))
        blocks = blocks[size:]
