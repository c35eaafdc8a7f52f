"""Runs each libFuzzer target from a few seeds: briefly, or for a minute under --soak."""

import gzip
import os
import random
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / os.environ.get("SPINWIRE_BUILD", "build")
STALE, FILL_WITH_MINIS, FREE_HELD = 1, 2, 4
RECEIVED, COMPRESSED, ERROR = 0x20, 0x0c, 0xe0


def step(advance, burst, op_own, byte_count, flags=0, mini=64, stride=0, syndrome=0):
    """A struct step of fuzz_completions.c."""
    return struct.pack(">4BIBHB2I", advance, burst, flags, op_own, byte_count, 0, stride, syndrome,
                       0, mini)


def completions(mode):
    """Sound plain entries and runs, then each kind of lie, in one of the queue's modes."""
    size = 1 << 16 | 64 if mode % 4 == 2 else 64
    plain = step(0x80 + 39, 64, RECEIVED, size, FREE_HELD)

    def run(count, length):
        if mode & 4:
            minis = step(1, 0, 0, 0, FILL_WITH_MINIS, length)
            return minis + step(0, 32, (count - 1) % 15 << 4 | COMPRESSED, length)
        return step(1, 0, RECEIVED | COMPRESSED, count) + step(0x80 + 15, 32, 0, 0,
                                                               FILL_WITH_MINIS, length)

    endings = [run(16, size), run(16, 0xffff), run(0, size), run(0xffffffff, size),
               step(1, 8, RECEIVED, 0x7fffffff), step(1, 8, RECEIVED, 1 << 16, stride=128),
               step(1, 8, ERROR, 0, syndrome=4) + step(0xff, 95, RECEIVED, size) * 2,
               step(0xff, 95, RECEIVED, 64 << 16 | 64)]
    return [bytes([mode]) + plain + ending for ending in endings]


def block(kind, layout, *fields):
    """A block of pcapng."""
    length = struct.pack("<I", struct.calcsize("<" + layout) + 12)
    return struct.pack("<I", kind) + length + struct.pack("<" + layout, *fields) + length


PCAP = struct.pack("<IHHiIII4I20x", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 0x24000001, 1, 2, 20, 20)
PCAPNG = b"".join([
    block(0x0a0d0d0a, "IHHq", 0x1a2b3c4d, 1, 0, -1), block(1, "HHI", 113, 0, 0),
    block(6, "5I16x", 0, 0, 0, 16, 16),
    block(1, "HHI HHI HHI HHQ I", 1, 0, 96, 9, 1, 0x8a, 13, 1, 4, 14, 8, 7, 0),
    block(6, "5I20x HHI I", 1, 1, 2, 20, 20, 2, 4, 0x80, 0), block(3, "I16x", 16),
    block(2, "HH4I20x", 1, 0, 1, 2, 20, 60), block(5, "3I", 0, 0, 0)])


def ipv4(protocol, payload):
    return struct.pack(">BxH5xB10x", 0x45, 20 + len(payload), protocol) + payload


def ipv6(protocol, payload):
    return struct.pack(">B3xHB33x", 0x60, len(payload), protocol) + payload


def udp(port, header):
    return ipv4(17, struct.pack(">2xHH2x", port, 0) + bytes.fromhex(header) + TCP_IN_IPV4)


TCP = struct.pack(">12xB7x", 0x50)
TCP_IN_IPV4 = ipv4(6, TCP)
FRAMES = [bytes(12) + bytes.fromhex(types) + packet for types, packet in [
    ("88a8 0001 8100 0002 0800", ipv4(1, bytes(200))), ("8847 00000000 00000100", TCP_IN_IPV4),
    ("86dd", ipv6(0, bytes.fromhex("2b00 000000000000 0602 0401") + bytes(20) + TCP)),
    ("86dd", ipv6(44, bytes([17]) + bytes(20))), ("0800", ipv4(41, ipv6(58, bytes(8)))),
    ("0800", ipv4(47, bytes.fromhex("b000 0800") + bytes(12) + TCP_IN_IPV4)),
    ("0800", udp(4789, "00" * 20 + "0800")), ("0800", udp(6081, "0100 0800" + "00" * 8)),
    ("0800", udp(2152, "34ff 0000 00000001 00000085 01000000"))]]

SEEDS = {
    "frame": FRAMES,
    "routes": [b'Title\nprefix,port\r\n"10.0.0.0/8";1 # why\r2001:db8::/32\xc2\xa063\n',
               b"\xef\xbb\xbfR198.18.0.1/24 0\nR1.2.3.4 9\n", "::/0\t2\r\n".encode("utf-16")],
    "capture": [PCAP, PCAPNG, PCAPNG * 2, gzip.compress(PCAP, mtime=0)],
    "options": [line.replace(" ", "\n").encode() for line in [
        "-l 0-3,8 --main-lcore 1 -a 7f:00.0,mprq_en=1 --vdev=net_null0 -- -p 3",
        "--lcores 0@10,(1-3)@5,4@(6,7) -m 2GiB --socket-mem 0,1024M --idle sleep",
        "-c 0xff0 -b 0000:3b:00.1 --duration 0.5 --link-wait 9 --service-interval 100 -n4",
        "--log-level pmd.net.*:debug --log-level=8 --flow 0 --flows file --proc-type=auto",
        "--no-pci --no-huge --require-huge --file-prefix a --stats-json b --version --help",
    ]],
    "devargs": [
        b"0000:7f:00.0,rxq_cqe_comp_en=9,mprq_en=1,txq_inline_mpw=128,rx_vec_en=0,self_loopback=1",
        b"net_pcap0,rx_pcap=in,tx_pcap=out,infinite_rx=1,stop_at_eof=0",
        b"net_null0,size=0x40,copy=1,no-rx=0,name=sink",
    ],
    "flow": [
        b"priority 1 ipv4.dst=10.0.0.0/8 udp.dst=53 => count, drop",
        b"dont-trap eth.src=02:00:00:00:00:01/ff:ff:ff:00:00:00 vlan.id=0x10 => queue 1",
        b"ipv6.src=2001:db8::/32 tcp.flags=0x02/0x12 => mark 7, rss 0-3",
        b"vxlan.vni=5 inner.ipv4.src=1.2.3.4 => vxlan-decap, queue 0",
        b"egress udp.dst=9 => set ipv4.dst=1.1.1.1, set ip.ttl=9, vlan-push 7",
        b"gre.key=1 mpls.label=3 esp.spi=4 => vlan-pop, pass",
        b"sniffer => queue 0",
        b"gtp.teid=7 inner.ipv6.dst=::1 inner.udp.dst=53 => rss 0-3 inner",
        b"geneve.vni=9 inner.vlan.id=1 => count",
        b"ip.proto=41 inner.tcp.dst=80 => drop",
        b"ip.proto=58 icmp.type=128 icmp.code=0 => set ip.dscp=1, dec-ttl",
    ],
    "completions": [seed for mode in range(24) for seed in completions(mode)],
}


@pytest.fixture(scope="module")
def fuzzers():
    if not shutil.which("clang"):
        pytest.skip("libFuzzer needs clang and libclang-rt-dev")
    if "fuzzers" not in (BUILD / "build.ninja").read_text():  # It was set up without clang.
        subprocess.run(["ninja", "-C", BUILD, "reconfigure"], capture_output=True, check=True)
    built = subprocess.run(["ninja", "-C", BUILD, "fuzzers"], capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return BUILD / "tests" / "fuzz"


@pytest.mark.parametrize("target, runs", [("options", 4000), ("devargs", 20000), ("flow", 20000),
                                          ("completions", 5000), ("capture", 10000),
                                          ("frame", 100000), ("routes", 10000)])
def test_fuzz(fuzzers, tmp_path, target, runs):
    for number, seed in enumerate(SEEDS[target]):
        (tmp_path / f"seed-{number}").write_bytes(seed)
    length = "-max_total_time=60" if os.environ.get("SPINWIRE_EXHAUSTIVE") else f"-runs={runs}"
    done = subprocess.run([fuzzers / f"fuzz_{target}", "-seed=1", "-timeout=60", "-max_len=1024",
                           length, tmp_path], cwd=tmp_path, capture_output=True, text=True,
                          errors="replace", timeout=600)
    assert done.returncode == 0 and "DONE" in done.stderr, done.stderr[-4000:]


def test_completions_in_the_library_as_it_is_built(tmp_path):
    """The seeds, and each with a few bytes changed. It needs no clang, so it runs on arm64."""
    chance, names = random.Random(1), []
    for seed in SEEDS["completions"]:
        for changes in range(8):
            data = bytearray(seed)
            for _ in range(changes):
                data[chance.randrange(1, len(data))] = chance.randrange(256)
            names.append(str(len(names)))
            (tmp_path / names[-1]).write_bytes(data)
    done = subprocess.run([BUILD / "tests/fuzz/replay_completions", *names], cwd=tmp_path,
                          capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, f"{len(names)} inputs\n"), done.stderr[-4000:]
