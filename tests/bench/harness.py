"""Finds the benchmarks in bench_*.py, runs them one at a time and prints the results.

A benchmark is a function that returns a Result, registered under its own name:

    @benchmark("packets/s")
    def my_work() -> Result:
        '''One line for --list.'''
        ours, peer = compile_ours("work.c"), compile_dpdk("work_dpdk.c")
        return interleave(lambda: figure(ours), lambda: figure(peer))

With no peer to run, use interleave(ours) or Result([count]). A benchmark checks that the work was
done right and raises BenchError if not. Speed alone never makes it fail.
"""

import argparse
import contextlib
import dataclasses
import fcntl
import importlib
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build"
LOCK = "/tmp/spinwire-bench.lock"
NATIVE = ("-O3", "-march=native")
OPTIONS = argparse.Namespace()


class BenchError(Exception):
    """A benchmark could not run, or its output was wrong."""


@dataclasses.dataclass(frozen=True)
class Result:
    """The samples of each side. Those at the same place were taken one after the other."""

    ours: Sequence[float]
    peer: Sequence[float] = ()
    peer_description: str = ""

    @property
    def ratio(self) -> float | None:
        """Ours over the peer's: the median of the pairs, which a change of pace hardly moves."""
        ratios = [ours / peer for ours, peer in zip(self.ours, self.peer) if peer]
        return statistics.median(ratios) if ratios else None


@dataclasses.dataclass(frozen=True)
class Benchmark:
    measure: Callable[[], Result]
    unit: str


BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(unit: str) -> Callable[[Callable[[], Result]], Callable[[], Result]]:
    """Registers a function as the benchmark of the same name."""

    def register(measure: Callable[[], Result]) -> Callable[[], Result]:
        if measure.__name__ in BENCHMARKS:
            raise ValueError(f"two benchmarks are named {measure.__name__}")
        BENCHMARKS[measure.__name__] = Benchmark(measure, unit)
        return measure

    return register


def run(*command: object, timeout: float = 120) -> str:
    """Returns what a command prints, if it succeeds."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(str(error)) from error
    if done.returncode:
        raise BenchError(f"{shlex.join(words)} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout


def figure(*command: object) -> float:
    """Runs a command whose output ends with its measurement."""
    output = run(*command)
    try:
        return float(output.split()[-1])
    except (IndexError, ValueError) as error:
        raise BenchError(f"{command[0]} printed no figure: {output!r}") from error


def _compile(source: str, flags: Sequence[str], suffix: str = "") -> Path:
    program = BUILD / "bench" / (Path(source).stem + suffix)
    program.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-std=gnu11", "-D_GNU_SOURCE", "-g", "-pthread", HERE / source, "-o", program, *flags)
    return program


def compile_ours(source: str, *flags: str, tree: Path = ROOT) -> Path:
    """Builds a file of this directory as an app would: public headers, shared library, -O2."""
    build = tree / "build"
    library = [f"-I{tree}/core/include", f"-L{build}", f"-Wl,-rpath,{build}", "-lspinwire"]
    return _compile(source, ["-O2", *flags, *library], "" if tree == ROOT else ".other")


def compile_dpdk(source: str, *flags: str) -> Path:
    """Builds a file of this directory against DPDK, optimized for this CPU."""
    dpdk = shlex.split(run("pkg-config", "--cflags", "--libs", "libdpdk"))
    return _compile(source, [*dpdk, *NATIVE, *flags])  # The last -march wins.


def interleave(
    ours: Callable[[], float], peer: Callable[[], float] | None = None, seconds: float = 10
) -> Result:
    """Samples the two in turn for about that long, and at least three times each."""
    our_samples: list[float] = []
    peer_samples: list[float] = []
    turns = [(ours, our_samples)] + ([(peer, peer_samples)] if peer else [])
    deadline = time.monotonic() + seconds
    while len(our_samples) < 3 or time.monotonic() < deadline:
        for measure, samples in turns:
            samples.append(measure())
        turns.reverse()  # Neither always goes first.
    return Result(our_samples, peer_samples)


@contextlib.contextmanager
def _machine_lock() -> Iterator[None]:
    # Linux refuses O_CREAT on another user's file in /tmp, so try without it first.
    try:
        descriptor = os.open(LOCK, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(LOCK, os.O_RDONLY | os.O_CREAT, 0o444)
    with os.fdopen(descriptor) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("bench: waiting for another benchmark to finish", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _quartiles(samples: Sequence[float]) -> list[float] | None:
    if len(samples) < 2:
        return None
    return statistics.quantiles(samples, n=4, method="inclusive")[::2]


def _summary(result: Result, unit: str) -> dict[str, object]:
    ours = statistics.median(result.ours)
    peer = statistics.median(result.peer) if result.peer else None
    return {
        "ours": ours,
        "peer": peer,
        "unit": unit,
        "ratio": result.ratio,
        "peer_description": result.peer_description,
        "runs": len(result.ours),
        "ours_quartiles": _quartiles(result.ours),
        "peer_quartiles": _quartiles(result.peer),
    }


def _cell(samples: Sequence[float]) -> str:
    """The median, then the range of the middle half of the samples."""
    if not samples:
        return "-"
    median = statistics.median(samples)
    scale, suffix = (1e6, " M") if median >= 1e6 else (1, "")
    text = f"{median / scale:.1f}{suffix}"
    if quartiles := _quartiles(samples):
        text += f" ({quartiles[0] / scale:.1f}-{quartiles[1] / scale:.1f})"
    return text


def _print_table(results: dict[str, Result]) -> None:
    rows = [["name", "ours (quartiles)", "peer (quartiles)", "ours/peer", "unit", "peer"]]
    for name, result in results.items():
        ratio = f"{result.ratio:.3f}" if result.ratio else "-"
        figures = [_cell(result.ours), _cell(result.peer), ratio]
        rows.append([name, *figures, BENCHMARKS[name].unit, result.peer_description])
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def _print_list(names: Sequence[str], as_json: bool) -> None:
    purposes = {name: (BENCHMARKS[name].measure.__doc__ or "").split("\n")[0] for name in names}
    if as_json:
        print(json.dumps(purposes, indent=2))
        return
    for name, purpose in purposes.items():
        print(name.ljust(max(map(len, names)) + 1), purpose)


def _measure(names: Sequence[str]) -> dict[str, Result]:
    """Leaves out those that fail, and says why."""
    results = {}
    for name in names:
        try:
            with _machine_lock(), contextlib.redirect_stdout(sys.stderr):
                print(f"bench: running {name}")
                results[name] = BENCHMARKS[name].measure()
        except BenchError as error:
            print(f"bench: {name} failed: {error}", file=sys.stderr)
    return results


def _parse_arguments(rate_rows: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench", description="Measures Spinwire beside its peers.", allow_abbrev=False
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    parser.add_argument("--list", action="store_true", help="name the benchmarks and run none")
    parser.add_argument(
        "--tables",
        action="store_true",
        help="run the rows of the README's and the manual's tables, or those named; rewrite them",
    )
    parser.add_argument(
        "--against",
        metavar="TREE",
        type=lambda path: Path(path).resolve(),
        help="in the driver's rows, let the peer be Spinwire as built in another source tree",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="what to run (default: all)")
    arguments = parser.parse_intermixed_args(namespace=OPTIONS)
    if arguments.tables and arguments.against:
        parser.error("--tables has its own peer; give it no --against")
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named '{name}'; choose from {', '.join(BENCHMARKS)}")
        if arguments.tables and name not in rate_rows:
            parser.error(f"--tables cannot write '{name}' alone; give no name, or any of "
                         + ", ".join(rate_rows))
    return arguments


def main() -> int:
    for path in sorted(HERE.glob("bench_*.py")):
        importlib.import_module(path.stem)
    tables, rates = map(importlib.import_module, ("mlx5_tables", "rate_tables"))
    arguments = _parse_arguments(rates.names())
    everything = tables.NAMES + rates.names() if arguments.tables else BENCHMARKS
    names = list(dict.fromkeys(arguments.names or everything))
    if arguments.list:
        _print_list(names, arguments.json)
        return 0
    results = _measure(names)
    if arguments.json:
        summaries = {name: _summary(results[name], BENCHMARKS[name].unit) for name in results}
        print(json.dumps(summaries, indent=2))
    else:
        _print_table(results)
    if arguments.tables:
        rates.write(results)
        if all(name in results for name in tables.NAMES):
            tables.write(results)
    return 0 if len(results) == len(names) else 1


if __name__ == "__main__":
    # The benchmarks import this file by name, and must register with this copy of it.
    sys.modules["harness"] = sys.modules[__name__]
    sys.exit(main())
