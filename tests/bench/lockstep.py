"""Runs forwarders in lock-step with the simulated card, and takes their samples in turn."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dpdk_source
from harness import BUILD, HERE, ROOT, BenchError, compile_ours, run

SIM, CARD, MAC = BUILD / "spinwire-sim", "0000:7f:00.0", "02:00:00:00:77:01"
WORKER, MODEL = max(os.sched_getaffinity(0)), min(os.sched_getaffinity(0))
SHARED_SOURCES = (f"{HERE}/turns.c", f"{HERE}/traffic.c")
CALLGRIND = ("valgrind", "--tool=callgrind", "--fair-sched=yes", "--dump-instr=yes", "-q")
PATIENCE_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Work:
    """What both sides do; see turns.h."""

    app: str = "forward"
    waiting: int = 64
    burst: int = 64
    descriptors: int = 1024
    traffic: str = "small"


@dataclasses.dataclass(frozen=True)
class Side:
    """A forwarder's command line, and what it is in words."""

    command: Sequence[object]
    description: str


@functools.cache
def our_program(tree: Path, routes: bool) -> Path:
    if routes:
        app = [f"{tree}/apps/l3fwd/{name}.c" for name in ("exceptions", "forward", "hops", "sift")]
        return compile_ours("lockstep_l3fwd.c", *SHARED_SOURCES, *app, tree=tree)
    l2fwd = tree / "apps/l2fwd"
    return compile_ours(
        "lockstep_ours.c", *SHARED_SOURCES, f"{l2fwd}/forward.c", f"-I{l2fwd}", tree=tree
    )


def ours(work: Work, keys: str, tree: Path = ROOT, cpus: Sequence[int] = (WORKER,)) -> Side:
    """With the longest service interval, as the card's turns would make servicing seem frequent."""
    lcores = ",".join(f"{number}@{cpu}" for number, cpu in enumerate(cpus))
    options = ["--lcores", lcores, "-a", f"{CARD},{keys}", "--service-interval", 50_000]
    options += ["--stats-json", "stats"]
    program = our_program(tree, work.app == "route")
    command = [program, *options, "--", *dataclasses.astuple(work)]
    return Side(command, f"Spinwire in {tree}")


def dpdk(work: Work, keys: str, tuning: str, app: str = "forward") -> Side:
    options = dpdk_source.eal_options(WORKER, 512 if work.app == "route" else 128)
    command = [dpdk_source.program(tuning, app), *options, "--", keys, *dataclasses.astuple(work)]
    return Side(command, f"DPDK {dpdk_source.version()} with {keys}")


def our_dpdk_driver(work: Work, tuning: str) -> Side:
    options = dpdk_source.eal_options(WORKER, 128)
    program = dpdk_source.program_on_our_driver(tuning)
    return Side([program, *options, "--", CARD, *dataclasses.astuple(work)], "net_spinwire")


class Forwarder:
    """A running side. It sleeps between samples."""

    def __init__(self, process: "subprocess.Popen[bytes]", folder: Path):
        self.process, self.folder = process, folder

    def _failure(self) -> BenchError:
        return BenchError(f"{self.process.args!r}:\n{(self.folder / 'log').read_text()}")

    def sample(self, cold: bool = False) -> tuple[int, float]:
        """Returns the packets and their cycles."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(b"c" if cold else b"w")
        if not (answer := self.process.stdout.readline().split()):
            raise self._failure()
        return int(answer[0]), float(answer[1])

    def cycles(self, cold: bool) -> float:
        packets, cycles = self.sample(cold)
        return cycles / packets

    def finish(self) -> Any:
        """Returns the card's report, unless it saw a violation or the side lost a buffer."""
        self.process.communicate()
        stats = self.folder / "stats"
        if self.process.returncode:
            raise self._failure()
        if stats.exists() and json.loads(stats.read_text())["buffers_leaked"]:
            raise BenchError("buffers were leaked")
        return json.loads((self.folder / "report").read_text())["nics"][0]


@contextlib.contextmanager
def started(side: Side, *wrapper: str) -> Iterator[Forwarder]:
    command = [SIM, "--lock-step", "--cpu", MODEL, "--report", "report"]
    command += ["--nic", f"{CARD},mac={MAC}", "--", *wrapper, *side.command]
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
        with subprocess.Popen(
            [str(word) for word in command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
        ) as process:
            deadline = threading.Timer(PATIENCE_SECONDS, process.terminate)
            deadline.start()
            try:
                yield Forwarder(process, Path(folder))
            finally:
                deadline.cancel()


def _sum(counts: Sequence[str]) -> int:
    return sum(int(count.replace(",", "")) for count in counts)


def instructions(side: Side, profile: Path) -> float:
    """For each packet, less those that turn the count on and off. Leaves callgrind's profile."""
    options = ("--instr-atstart=no", "--collect-atstart=no", f"--callgrind-out-file={profile}")
    with started(side, *CALLGRIND, *options) as forwarder:
        packets, _ = forwarder.sample()
        forwarder.finish()
    costs = run("callgrind_annotate", "--auto=no", "--threshold=100", "--show-percs=no", profile)
    total = re.findall(r"^ *([\d,]+) +PROGRAM TOTALS", costs, re.M)
    switching = re.findall(r"^ *([\d,]+) +\S+:card_turn\b", costs, re.M)
    return (_sum(total) - _sum(switching)) / packets


def cycles(sides: Sequence[Side], cold: bool, starts: int, rounds: int) -> list[list[float]]:
    """Each side's cycles a packet, in samples of a few milliseconds that are taken in turn.

    A process keeps the pages that it was given, good or bad, so each side starts several times.
    None goes twice running, as its second sample would be the faster for it.
    """
    samples: list[list[float]] = [[] for _ in sides]
    for _ in range(starts):
        with contextlib.ExitStack() as stack:
            forwarders = [stack.enter_context(started(side)) for side in sides]
            for forwarder in forwarders:
                forwarder.sample(cold)
            for _ in range(rounds):
                for forwarder, figures in zip(forwarders, samples):
                    figures.append(forwarder.cycles(cold))
            for forwarder in forwarders:
                forwarder.finish()
    return samples
