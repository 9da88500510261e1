"""The re-run times as bars."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.contenders import FLOOR, GPURIG, PEERS
from bench.timing import Runs

_COLOURS = {GPURIG: "#2e7d32", **dict.fromkeys(PEERS, "#78909c"), FLOOR: "#cfd8dc"}


def draw(columns: dict[int, dict[str, Runs]], file: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gpurig"})
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    for axes, (count, column) in zip(
        figure.subplots(1, len(columns), sharey=True), columns.items(), strict=True
    ):
        medians = [column[tool].median if tool in column else 0 for tool in _COLOURS]
        bars = axes.barh(list(_COLOURS), medians, color=list(_COLOURS.values()))
        axes.bar_label(bars, [f"{median:.1f} s" if median else "not run" for median in medians], padding=3)
        axes.set(title=f"Re-run, {count} host{'s' * (count > 1)}", xticks=[], xlim=(0, max(medians) * 1.3))
        axes.set_ylim(len(_COLOURS) - 0.4, -0.6)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})
