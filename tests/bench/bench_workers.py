"""Workers in real time, with the simulated card on another core. None is a hardware figure."""

import functools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import BUILD, ROOT, BenchError, Result, benchmark, compile_ours, interleave, run

CPUS = sorted(os.sched_getaffinity(0))
SIM = [BUILD / "spinwire-sim", "--cpu", CPUS[0], "--nic"]
L2FWD = BUILD / "spinwire-l2fwd"


def forward(program: Path, seconds: float) -> tuple[str, Any]:
    """Gives the program's output and its statistics, from one card that reflects what it makes."""
    with tempfile.NamedTemporaryFile() as stats_file, tempfile.NamedTemporaryFile() as report_file:
        output = run(
            *SIM,
            "0000:7f:00.0,gen=64,flows=64",
            "--report",
            report_file.name,
            "--",
            program,
            "-l",
            CPUS[-1],
            "--duration",
            seconds,
            "--stats-json",
            stats_file.name,
        )
        stats, card = json.load(stats_file), json.load(report_file)["nics"][0]
    port = stats["ports"][0]
    if (
        card["wire_in"] != card["wire_out"] + sum(port["drops"].values())
        or not card["page_requests"]
    ):
        raise BenchError(f"packets are missing, or the firmware asked for no pages: {card}")
    return output, stats


@benchmark("packets/s")
def mlx5_l2fwd_rate() -> Result:
    """l2fwd with the model on another core. The model is what limits it."""

    def rate() -> float:
        stats = forward(L2FWD, 1)[1]
        return float(stats["ports"][0]["tx_packets"] / stats["seconds"])

    return interleave(rate, seconds=5)


@benchmark("millionths of a worker")
def mlx5_service_share() -> Result:
    """The share of a busy worker that goes to mlx5dv_vfio_process_events."""

    def share() -> float:
        stats = forward(L2FWD, 1)[1]
        cycles = stats["workers"][0]["busy_cycles"] + stats["workers"][0]["idle_cycles"]
        return float(1e6 * stats["ports"][0]["counters"]["process_events_cycles"] / cycles)

    return interleave(share, seconds=5)


@functools.cache
def gaps() -> list[list[float]]:
    program = compile_ours("gaps.c", f"{ROOT}/apps/l2fwd/forward.c")
    return [list(map(float, forward(program, 1)[0].split())) for _ in range(7)]


@benchmark("ns")
def mlx5_poll_gap_p999() -> Result:
    """The 99.9th percentile of gaps between polls, as counters are read and pages asked for."""
    return Result([percentile for percentile, _ in gaps()])


@benchmark("ns")
def mlx5_poll_gap_longest() -> Result:
    """The longest such gap in a second. It includes whatever else the host ran on that CPU."""
    return Result([longest for _, longest in gaps()])


def worker_cpu_ns(launcher: int) -> int:
    children = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()
    for task in Path(f"/proc/{children[0]}/task").iterdir():
        if (task / "comm").read_text().startswith("spw-worker"):
            return int((task / "schedstat").read_text().split()[0])
    raise BenchError("l2fwd has no worker")


@benchmark("millionths of a core")
def idle_sleep_share() -> Result:
    """The CPU time of a worker that owns an idle card, under --idle sleep."""
    command = [*SIM, "0000:7f:00.0", "--", L2FWD, "--no-huge", "--idle", "sleep", "--duration", 60]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:

        def share() -> float:
            used, start = worker_cpu_ns(process.pid), time.monotonic_ns()
            time.sleep(1)
            return 1e6 * (worker_cpu_ns(process.pid) - used) / (time.monotonic_ns() - start)

        try:
            if not process.stdout or not process.stdout.readline():
                raise BenchError("l2fwd did not start")
            return interleave(share, seconds=4)
        finally:
            process.terminate()
