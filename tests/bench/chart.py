"""Draws the README's chart of cycles beside DPDK's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

# Text stays text, and the same figures give the same file.
SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "spinwire", "font.family": "sans-serif",
            "font.sans-serif": ["DejaVu Sans", "Verdana"]}
SIDES = (("Spinwire", "#2b6cc4", -0.2), ("DPDK", "#a0a0a0", 0.2))


def draw(path: Path, labels: Sequence[str],
         panels: Mapping[str, Sequence[Sequence[float]]]) -> None:
    """Each panel has, for each label, our cycles and DPDK's."""
    with matplotlib.rc_context(SETTINGS):
        figure = Figure(figsize=(8, 0.55 * len(labels) + 1.1), layout="constrained")
        for axes, title in zip(figure.subplots(1, len(panels), sharey=True), panels):
            for side, (name, colour, shift) in enumerate(SIDES):
                places = [row + shift for row in range(len(labels))]
                cycles = [pair[side] for pair in panels[title]]
                bars = axes.barh(places, cycles, 0.38, color=colour, label=name)
                axes.bar_label(bars, fmt="%.0f", padding=3)
            axes.set(title=title, xticks=[], yticks=range(len(labels)), yticklabels=labels,
                     ylim=(len(labels) - 0.5, -0.5))
            axes.margins(x=0.15)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.legend(loc="upper right", frameon=False)
        figure.suptitle("CPU cycles to forward a packet on the simulated card (fewer is better)")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
