"""Pools and null ports, against DPDK's."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import (
    BUILD,
    BenchError,
    Result,
    benchmark,
    compile_dpdk,
    compile_ours,
    figure,
    interleave,
    run,
)

CPUS = sorted(os.sched_getaffinity(0))
NULL_PORTS = ["--no-pci", "--vdev", "net_null0", "--vdev", "net_null1"]


def dpdk_memory() -> list[str]:
    """With no hugepages reserved DPDK runs on small pages, which slows it: reserve 256 MiB."""
    free = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
    if free.exists() and int(free.read_text()) >= 128:
        return ["--in-memory"]
    return ["--no-huge", "-m", "256", "--no-shconf"]


@benchmark("packets/s")
def packet_alloc_free() -> Result:
    """One worker allocates 32 packets, ready to use, and frees them."""
    ours, peer = compile_ours("alloc_ours.c"), compile_dpdk("alloc_dpdk.c")
    common = ["-l", CPUS[-1], "--no-pci"]
    return interleave(lambda: figure(ours, *common), lambda: figure(peer, *common, *dpdk_memory()))


def our_l2fwd() -> float:
    with tempfile.NamedTemporaryFile() as file:
        run(
            BUILD / "spinwire-l2fwd",
            "-l",
            CPUS[-1],
            *NULL_PORTS,
            "--duration",
            1,
            "--stats-json",
            file.name,
            "--",
            "--burst",
            32,
        )
        stats = json.loads(Path(file.name).read_text())
    received, sent = (
        sum(port[key] for port in stats["ports"]) for key in ("rx_packets", "tx_packets")
    )
    if received != sent or stats["buffers_leaked"]:
        raise BenchError(f"l2fwd received {received} packets and sent {sent}")
    return float(sent / stats["seconds"])


def testpmd() -> float:
    """Its own rates for its second full second, from both ports."""
    command = [
        "stdbuf",
        "-oL",
        "dpdk-testpmd",
        "--lcores",
        f"0@{CPUS[0]},1@{CPUS[-1]}",
        *NULL_PORTS,
        "--no-telemetry",
        *dpdk_memory(),
        "--",
        "--forward-mode=mac",
        "--burst=32",
        "--total-num-mbufs=8191",
        "--stats-period=1",
    ]
    rates: list[int] = []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert process.stdout
        deadline = time.monotonic() + 60
        for line in process.stdout:
            rates += [int(rate) for rate in re.findall(r"Tx-pps:\s*(\d+)", line)]
            if len(rates) == 6 or time.monotonic() > deadline:
                break
        process.send_signal(signal.SIGINT)
        process.communicate()
    if len(rates) < 6 or not all(rates[4:]):
        raise BenchError("testpmd forwarded nothing; try it by hand: " + " ".join(command))
    return sum(rates[4:])


@benchmark("packets/s")
def null_l2fwd() -> Result:
    """spinwire-l2fwd against testpmd's mac mode: one core, two null ports, bursts of 32."""
    return interleave(our_l2fwd, testpmd, seconds=20)
