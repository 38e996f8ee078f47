"""Calibration plots: what each method stated against what happened on held-out rows."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from compare.report import style, views
from compare.report.figures.curves import error_bars
from compare.report.figures.panels import Row, grid
from compare.report.sheet import Sheet

_DIAGONAL: dict[str, Any] = {"color": style.MUTED, "linewidth": 0.7, "linestyle": "--"}
_SMALLER: dict[str, Any] = {"mfc": "white", "alpha": 0.55}


def points(heldout: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the calibration curves of the scenario and methods in `rows`."""
    from compare.tables.calibration import calibration  # Only a table's report loads the table code.

    wanted = (heldout["scenario"] == rows["scenario"].iloc[0]) & heldout["method"].isin(rows["method"])
    return calibration(heldout[wanted], rows["model"].iloc[0])


def _axis_labels(labels: Sequence[str]) -> tuple[str, str]:
    if len(labels) == 2:
        return f"Stated P(y = {labels[1]})", "Observed share"
    return (
        ("Stated P(likeliest class)", "Share correct")
        if labels
        else ("Level of the quantile", "Share below it")
    )


@style.styled
def against_stated(
    rows: pd.DataFrame, curves: pd.DataFrame, sheet: Sheet, sizes: list[int], labels: Sequence[str]
) -> Figure:
    """Draw one table's calibration `curves`, a panel for each method. `labels` are the classes, if any."""
    methods, markers = list(rows["method"].unique()), dict(zip(sizes[::-1], cycle(style.MARKERS)))
    fills: dict[int, dict[str, Any]] = {
        n: {"marker": markers[n]} | ({} if n == sizes[-1] else _SMALLER) for n in sizes
    }
    legend = {f"n = {n:,}": {"color": style.MUTED} | fills[n] for n in sizes} | {"calibrated": _DIAGONAL}
    row = Row(methods, *_axis_labels(labels), legend, 1.3 if len(methods) > 2 else 2.4, least=1.6)
    figure, [axes] = grid(sheet, views.heading(rows), [row])
    for method, ax in zip(methods, axes, strict=True):
        ax.plot([0, 1], [0, 1], **_DIAGONAL)
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks([0, 0.5, 1], ["0", "0.5", "1"])
        for n in sizes:
            curve, colour = (
                curves[(curves["n"] == n) & (curves["method"] == method)],
                sheet.looks[method].colour,
            )
            stated, observed, se = curve[["stated", "observed", "se"]].to_numpy(float).T
            ax.plot(stated, observed, lw=1, ms=3.5, color=colour, label=style.text(method), **fills[n])
            error_bars(ax, stated, observed, se, colour, alpha=0.4)
    return figure
