"""Writes the mlx5 rows' results into the marked places of benchmarks.md and README.md."""

import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench_dpdk_driver import CASES
from bench_mlx5 import MODES
from harness import ROOT, Result

SUFFIXES = ("", "_cycles", "_cold_cycles")
NAMES = [mode.name + suffix for mode in MODES for suffix in SUFFIXES]
NAMES += ["mlx5_empty_poll", "mlx5_l2fwd_two_workers"]
NAMES += CASES
CHART = "docs/images/cycles.svg"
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
    return f"The figures are from one run on the processor \"{processor}\", beside {peer}."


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
        *([f"`{name}`", purpose, _cell(results[name])] for name, purpose in CASES.items()),
    ]
    return [
        _table(["Name", "Mode", "Instructions", "Warm cycles", "Cold cycles"], modes),
        _table(["Name", "Measures", "Result"], others),
    ]


def _for_readme(results: Mapping[str, Result]) -> list[str]:
    """The chart has the best and the worst of our leads, so that it cannot flatter."""
    import chart  # Matplotlib is slow to load, and listing the benchmarks needs none of it.

    def medians(name: str) -> list[float]:
        return [statistics.median(results[name].ours), statistics.median(results[name].peer)]

    leads = {mode.name: _lead(results[f"{mode.name}_cycles"]) for mode in MODES}
    worst, *_, best = sorted(MODES, key=lambda mode: leads[mode.name])
    modes = [MODES[0], best, worst]
    labels = [f"{prefix}{mode.purpose}"
              for prefix, mode in zip(("", "Our widest lead:\n", "Our narrowest lead:\n"), modes)]
    chart.draw(ROOT / CHART, labels, {
        title: [medians(mode.name + suffix) for mode in modes]
        for title, suffix in zip(("Warm caches", "Cold caches"), SUFFIXES[1:])})
    return [
        f"![A chart of cycles for each packet, in Spinwire and in DPDK]({CHART})",
        f"With default settings and warm caches, DPDK takes {leads[MODES[0].name]:.1f} times"
        " Spinwire's cycles to forward a packet.",
    ]


def write(results: Mapping[str, Result]) -> None:
    for name, tables in (("docs/reference/benchmarks.md", _for_manual), ("README.md", _for_readme)):
        before, rest = (ROOT / name).read_text().split(BEGIN)
        parts = [before + BEGIN, *tables(results), _origin(results), END + rest.split(END)[1]]
        (ROOT / name).write_text("\n\n".join(parts))
