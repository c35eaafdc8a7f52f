"""64-byte frames over memif, between two processes with a core each, in bursts of 32."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bench_packets import CPUS, dpdk_memory
from harness import BenchError, Result, benchmark, compile_ours, figure, interleave

SOCKET = f"spinwire-bench-{os.getpid()}"
LIMIT = 60  # Seconds, after which any process here ends by itself.


def port(role: str) -> list[str]:
    return ["--no-pci", "--vdev", f"net_memif0,role={role},socket={SOCKET}"]


@contextlib.contextmanager
def running(*command: object) -> Iterator[IO[str]]:
    words = [str(word) for word in command]
    try:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    except OSError as error:
        raise BenchError(str(error)) from error
    with process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.terminate()
            process.communicate()


def ours(program: Path, sender: str, receiver: str) -> float:
    with running(program, "-l", CPUS[0], *port(sender), "--duration", LIMIT, "--", "send"):
        return figure(
            program, "-l", CPUS[-1], *port(receiver), "--duration", LIMIT, "--", "receive"
        )


def testpmd_end(role: str, sending: bool) -> contextlib.AbstractContextManager[IO[str]]:
    cpu = CPUS[0] if sending else CPUS[-1]
    return running(
        *["timeout", "-k", 5, LIMIT, "stdbuf", "-oL", "dpdk-testpmd"],
        *["--lcores", f"0@{cpu},1@{cpu}", *port(role), "--no-telemetry", *dpdk_memory(), "--"],
        f"--forward-mode={'txonly' if sending else 'rxonly'}",
        *["--txpkts=64", "--burst=32", "--total-num-mbufs=8191", "--stats-period=1"],
    )


def testpmd(sender: str, receiver: str) -> float:
    """The receiver's own rate for its first full second. A client tries to connect only once."""
    with contextlib.ExitStack() as stack:
        outputs = {"server": stack.enter_context(testpmd_end("server", sender == "server"))}
        any("Port statistics" in line for line in outputs["server"])
        outputs["client"] = stack.enter_context(testpmd_end("client", sender == "client"))
        lines = (re.search(r"Rx-pps:\s*([1-9]\d*)", line) for line in outputs[receiver])
        rates = (float(found[1]) for found in lines if found)
        next(rates, None)
        rate = next(rates, None)
    if not rate:
        raise BenchError("no frames passed between two testpmds over memif")
    return rate


def compare(sender: str, receiver: str) -> Result:
    if len(CPUS) < 2:
        raise BenchError("it needs two CPUs")
    program = compile_ours("memif_ends.c")
    return interleave(
        lambda: ours(program, sender, receiver), lambda: testpmd(sender, receiver), seconds=20
    )


@benchmark("packets/s")
def memif() -> Result:
    """A client sends to a server: ours at both ends against testpmd's txonly and rxonly."""
    return compare("client", "server")


@benchmark("packets/s")
def memif_to_client() -> Result:
    """The same, with the server sending."""
    return compare("server", "client")
