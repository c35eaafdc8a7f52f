"""Writes rates into the tables of docs/reference/benchmarks.md that stand under the mark below.

A row of such a table starts with a benchmark's name. Its last three cells are our rate and the
peer's, in millions, and their ratio.
"""

import re
import statistics
from collections.abc import Mapping, Sequence

from harness import ROOT, Result

PAGE = ROOT / "docs/reference/benchmarks.md"
TABLE = re.compile(r"^<!-- tools/bench --tables writes these rates -->\n\n(?:\|.*\n)+", re.M)
ROW = re.compile(r"^(\| `(\w+)` \|.*?)(?:[^|\n]*\|){3}$", re.M)


def names() -> list[str]:
    return [name for table in TABLE.findall(PAGE.read_text()) for _, name in ROW.findall(table)]


def _cell(samples: Sequence[float]) -> str:
    """Three significant digits."""
    return f"{float(f'{statistics.median(samples) / 1e6:.3g}'):g}"


def write(results: Mapping[str, Result]) -> None:
    def rewrite(row: re.Match[str]) -> str:
        if not (result := results.get(row[2])):
            return row[0]
        return f"{row[1]} {_cell(result.ours)} | {_cell(result.peer)} | {result.ratio:.1f} |"

    PAGE.write_text(TABLE.sub(lambda table: ROW.sub(rewrite, table[0]), PAGE.read_text()))
