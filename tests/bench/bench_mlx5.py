"""The ConnectX driver's cost on the host, against the simulated card. None is a hardware figure."""

import contextlib
import dataclasses
import json
import os
import re
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, ROOT, BenchError, Result, benchmark, compile_ours, interleave, run

SIM, CARD = BUILD / "spinwire-sim", "0000:7f:00.0"
MAC = bytes.fromhex("020000007701")
WORKER = max(os.sched_getaffinity(0))
PACKETS, WARM_UP = 524_288, 16_384
PLAIN = "rxq_cqe_comp_en=0"


def frame(number: int, macs: bytes) -> bytes:
    """UDP, 64 bytes with its FCS."""
    ip = bytes.fromhex("4500002e00000000401166bd0a0000010a000002")
    return macs + b"\x08\x00" + ip + struct.pack(">4HQ10x", number % 1024, 9, 26, 0, number)


def records(count: int, macs: bytes) -> bytes:
    return b"".join(struct.pack("<4I", 0, 0, 60, 60) + frame(n, macs) for n in range(count))


def check_output(folder: Path, count: int) -> None:
    """Every frame in order, with l2fwd's addresses and nothing else changed; every buffer found."""
    sent, expected = bytearray((folder / "out").read_bytes()[24:]), records(
        count, b"\2\0\0\0\0\0" + MAC
    )
    if len(sent) == len(expected):
        for timestamp_byte in range(8):
            sent[timestamp_byte::76] = bytes(count)
    if sent != expected or json.loads((folder / "stats").read_text())["buffers_leaked"]:
        raise BenchError("the frames that came out are not those that went in")


@dataclasses.dataclass(frozen=True)
class LockStep:
    keys: str = ""
    burst: int = 64
    app: str = "forward"
    packets: int = PACKETS

    @contextlib.contextmanager
    def prepared(self) -> Iterator[Path]:
        compile_ours("lockstep.c", f"{ROOT}/apps/l2fwd/forward.c")
        with tempfile.TemporaryDirectory() as name:
            header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
            (Path(name) / "in").write_bytes(header + records(self.frames, MAC + b"\2\1\1\1\1\1"))
            yield Path(name)

    @property
    def frames(self) -> int:
        return 0 if self.app == "empty" else WARM_UP + self.packets

    def execute(self, folder: Path, *wrapper: str) -> str:
        # Time runs some fifty times too fast for a program under callgrind, and so would the
        # servicing, which has a benchmark of its own.
        output = run(
            SIM,
            "--lock-step",
            "--report",
            folder / "report",
            "--nic",
            f"{CARD},mac={MAC.hex(':')},in={folder}/in,out={folder}/out",
            "--",
            *wrapper,
            BUILD / "bench/lockstep",
            "-l",
            WORKER,
            "-a",
            f"{CARD},{self.keys}",
            "--stats-json",
            folder / "stats",
            "--duration",
            100,
            "--service-interval",
            50_000 if wrapper else 1000,
            "--",
            self.app,
            self.burst,
            WARM_UP // self.burst,
            self.packets // self.burst,
        )
        check_output(folder, self.frames)
        return output

    def instructions(self) -> Result:
        with self.prepared() as folder:
            profile = BUILD / "bench/lockstep.callgrind"
            self.execute(
                folder,
                "valgrind",
                "--tool=callgrind",
                "--collect-atstart=no",
                "--fair-sched=yes",
                f"--callgrind-out-file={profile}",
            )
        total = re.findall(r"^totals: (\d+)", profile.read_text(), re.M)
        return Result([int(total[0]) / self.packets])

    def cycles(self, folder: Path) -> float:
        return int(self.execute(folder).split()[-1]) / self.packets


@benchmark("instructions/packet")
def mlx5_l2fwd_plain() -> Result:
    """l2fwd in lock-step with the card, burst 64, plain CQEs."""
    return LockStep(PLAIN).instructions().against(138.1)


@benchmark("instructions/packet")
def mlx5_l2fwd() -> Result:
    """The same with compressed CQEs, as by default: one basic-layout run a burst."""
    return LockStep().instructions().against(105.5)


def variant(name: str, purpose: str, setting: LockStep, baseline: float | None = None) -> None:
    def measure() -> Result:
        result = setting.instructions()
        return result.against(baseline) if baseline else result

    measure.__name__, measure.__doc__ = name, purpose
    benchmark("instructions/poll" if setting.app == "empty" else "instructions/packet")(measure)


for name, purpose, setting, baseline in [
    ("burst32", "bursts of 32", LockStep(burst=32), 121.4),
    ("burst8", "bursts of 8", LockStep(burst=8), None),
    ("burst1", "one packet at a time", LockStep(burst=1), None),
    ("enhanced", "the enhanced layout of compressed CQEs", LockStep("rxq_cqe_comp_en=9"), None),
    ("mprq", "a striding RQ", LockStep("mprq_en=1"), None),
    ("inline", "packets inline in their WQEs", LockStep("txq_inline_mpw=128"), None),
    ("scalar", "plain CQEs and scalar receive", LockStep(PLAIN + ",rx_vec_en=0"), 273.0),
    ("metadata", "an app that reads all the metadata", LockStep(app="metadata"), None),
]:
    variant(
        f"mlx5_l2fwd_{name}",
        f"mlx5_l2fwd with {purpose}.",
        dataclasses.replace(setting, packets=PACKETS // 8),
        baseline,
    )
variant("mlx5_empty_poll", "A worker's turn with one idle queue.", LockStep(burst=1, app="empty"))


def compare_cycles(ours: LockStep, peer: LockStep) -> Result:
    with ours.prepared() as folder:
        return interleave(lambda: ours.cycles(folder), lambda: peer.cycles(folder), seconds=20)


@benchmark("cycles/packet")
def mlx5_l2fwd_cycles() -> Result:
    """mlx5_l2fwd in cycles of the TSC, with mlx5_l2fwd_plain as the peer."""
    return compare_cycles(LockStep(), LockStep(PLAIN))


@benchmark("cycles/packet")
def mlx5_l2fwd_plain_cycles() -> Result:
    """mlx5_l2fwd_plain in cycles of the TSC, with the same work in scalar code as the peer."""
    return compare_cycles(LockStep(PLAIN), LockStep(PLAIN + ",rx_vec_en=0,tx_vec_en=0"))


def bus_traffic(keys: str) -> dict[str, float]:
    """Doorbells, reads, writes and bytes for each forwarded packet, as the model counts them."""
    setting = LockStep(keys, packets=PACKETS // 8)
    with setting.prepared() as folder:
        setting.execute(folder)
        card = json.loads((folder / "report").read_text())["nics"][0]
    return {key: card[key] / setting.frames for key in card["per_packet"]}


@benchmark("bytes/packet")
def mlx5_bus_traffic() -> Result:
    """DMA bytes for each forwarded packet by default. Also prints the table of docs/tuning.md."""
    for keys in (PLAIN + ",txq_mpw_en=0", PLAIN, "txq_inline_mpw=128", ""):
        counts = bus_traffic(keys)
        print(f"{keys or 'default'}:", ", ".join(f"{key} {n:.3f}" for key, n in counts.items()))
    return Result([counts["dma_bytes"]])
