"""Writes the mlx5 rows' results into the marked places of benchmarks.md and README.md."""

import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench_mlx5 import MODES, Mode
from harness import ROOT, Result

SUFFIXES = ("", "_cycles", "_cold_cycles")
NAMES = [mode.name + suffix for mode in MODES for suffix in SUFFIXES]
NAMES += ["mlx5_empty_poll", "mlx5_l2fwd_two_workers"]
BEGIN, END = "<!-- tools/bench --tables -->", "<!-- end of its tables -->"


def _lead(result: Result) -> float:
    assert result.ratio
    return 1 / result.ratio


def _pair(result: Result) -> str:
    return f"{statistics.median(result.ours):.1f} / {statistics.median(result.peer):.1f}"


def _cell(result: Result) -> str:
    return f"{_pair(result)} ({_lead(result):.1f}×)"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (head, *rows))
    return "\n".join([first, "|" + "---|" * len(head), *rest])


def _origin(results: Mapping[str, Result]) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    peer = results[NAMES[0]].peer_description.partition(" with ")[0]
    return f"These are from one run on the processor \"{processor}\", beside {peer}."


def _for_manual(results: Mapping[str, Result]) -> list[str]:
    empty, two = results["mlx5_empty_poll"], results["mlx5_l2fwd_two_workers"]
    modes = [
        [f"`{mode.name}`", mode.purpose, *(_cell(results[mode.name + s]) for s in SUFFIXES)]
        for mode in MODES
    ]
    others = [
        ["`mlx5_empty_poll`", "Instructions in a turn with one idle queue", _cell(empty)],
        [
            "`mlx5_l2fwd_two_workers`",
            "Warm cycles a packet with two workers, over those with one",
            f"{two.ratio:.2f}",
        ],
    ]
    return [
        _table(["Name", "Mode", "Instructions", "Warm cycles", "Cold cycles"], modes),
        _table(["Name", "Measures", "Result"], others),
    ]


def _for_readme(results: Mapping[str, Result]) -> list[str]:
    def row(label: str, mode: Mode) -> list[str]:
        return [label, *(_cell(results[mode.name + suffix]) for suffix in SUFFIXES[1:])]

    worst, *_, best = sorted(MODES, key=lambda mode: _lead(results[f"{mode.name}_cycles"]))
    rows = [
        row(MODES[0].purpose, MODES[0]),
        row(f"Our best mode. {best.purpose}", best),
        row(f"Our worst mode. {worst.purpose}", worst),
    ]
    head = ["l2fwd's cycles a packet, Spinwire / DPDK", "Warm caches", "Cold caches"]
    return [_table(head, rows)]


def write(results: Mapping[str, Result]) -> None:
    for name, tables in (("docs/reference/benchmarks.md", _for_manual), ("README.md", _for_readme)):
        before, rest = (ROOT / name).read_text().split(BEGIN)
        parts = [before + BEGIN, *tables(results), _origin(results), END + rest.split(END)[1]]
        (ROOT / name).write_text("\n\n".join(parts))
