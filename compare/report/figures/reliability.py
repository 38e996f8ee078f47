"""Calibration plots: what each method stated against what happened on held-out rows."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from compare.report import style, views
from compare.report.figures.canvas import Row, grid
from compare.report.figures.curves import error_bars, line
from compare.report.style import Look

_DIAGONAL: dict[str, Any] = {"color": style.MUTED, "linewidth": 0.7, "linestyle": "--"}
_AXES = {
    "logistic": ("Stated probability of the second class", "Observed share"),
    "softmax": ("Stated probability of the top class", "Share correct"),
    "gaussian": ("Level of the quantile", "Share of responses below"),
}


def points(heldout: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the calibration curves of the scenario and methods in `rows`."""
    from compare.tables.calibration import calibration  # Only a table's report loads the table code.

    wanted = (heldout["scenario"] == rows["scenario"].iloc[0]) & heldout["method"].isin(rows["method"])
    return calibration(heldout[wanted], rows["model"].iloc[0])


@style.styled
def against_stated(
    rows: pd.DataFrame, curves: pd.DataFrame, looks: dict[str, Look], sizes: list[int]
) -> Figure:
    """Draw one table's calibration `curves`, a panel for each n."""
    legend = {method: line(looks[method]) for method in rows["method"].unique()} | {"calibrated": _DIAGONAL}
    xlabel, ylabel = _AXES[rows["model"].iloc[0]]
    height = 3.2 if len(sizes) == 1 else 2.35
    figure, [axes] = grid(
        views.heading(rows), [Row([f"n = {n:,}" for n in sizes], xlabel, ylabel, legend, height)]
    )
    for n, ax in zip(sizes, axes, strict=True):
        ax.plot([0, 1], [0, 1], **_DIAGONAL)
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
        for method, curve in curves[curves["n"] == n].groupby("method", sort=False):
            stated, observed, se = curve[["stated", "observed", "se"]].to_numpy(float).T
            ax.plot(
                stated, observed, linewidth=1, markersize=3.5, label=style.text(method), **line(looks[method])
            )
            error_bars(ax, stated, observed, se, looks[method].colour, alpha=0.5)
    return figure
