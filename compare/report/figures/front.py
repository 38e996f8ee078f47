"""Risk against time, with the Pareto front."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compare.report import style, views
from compare.report.costs import on_front
from compare.report.figures.canvas import fit_axis, time_axis
from compare.report.figures.curves import MEDIAN_KEY, axis_label, error_bars, line, panel_title, pools
from compare.report.figures.panels import Row, grid
from compare.report.sheet import Sheet

FRONT: dict[str, Any] = {"color": "#c4c4c4", "linewidth": 2.2, "solid_joinstyle": "miter"}


@style.styled
def against_cost(rows: pd.DataFrame, sheet: Sheet, sizes: list[int]) -> Figure:
    """Draw one scenario's risks against cost, a panel for each n. The values of a sweep are joined."""
    parts, layout = [], []
    for name, pool, _ in pools(rows):
        pool = pool[pool["n"].isin(sizes)] if pool["n"].isin(sizes).any() else pool
        titles = [panel_title(n, name) for n in sizes]
        layout.append(Row(titles, _time_label(pool), axis_label(pool), legend(pool, sheet), 2.1))
        parts.append(pool)
    figure, axes = grid(sheet, views.heading(rows), layout)
    for pool, row in zip(parts, axes, strict=True):
        for n, ax in zip(sizes, row, strict=True):
            fill(ax, pool[pool["n"] == n], sheet)
    return figure


def _time_label(rows: pd.DataFrame) -> str:
    return (
        "Time of a round" if "regret" in rows else f"Time to fit and answer {rows['queries'].max():,} queries"
    )


def legend(rows: pd.DataFrame, sheet: Sheet) -> dict[str, dict[str, Any]]:
    """Return the keys to the panels that `fill` draws of these rows."""
    keys = {
        row.method: line(sheet.looks[row.method]) | {"linestyle": "-" if row.method_sweep else ""}
        for row in rows.drop_duplicates("method").itertuples()
    }
    if (rows["risk"].isna() & np.isfinite(rows["median"])).any():
        keys |= {label: key | {"linestyle": ""} for label, key in MEDIAN_KEY.items()}
    return keys | {"Pareto front": FRONT}


def fill(ax: Axes, rows: pd.DataFrame, sheet: Sheet, ticks: int = 7) -> None:
    """Draw one setting. Bars are ± 2 standard errors, or from `lower` to `upper` if the rows have those."""
    rows = rows.assign(height=rows["risk"].fillna(rows["median"]))
    rows = rows[np.isfinite(rows["height"]) & (rows["cost_seconds"] > 0)]
    if rows.empty:
        ax.set(xticks=[], yticks=[])
        ax.text(0.5, 0.5, "no finite risk", ha="center", color=style.MUTED, transform=ax.transAxes)
        return
    cost, height, risk, se = rows[["cost_seconds", "height", "risk", "risk_se"]].to_numpy(float).T
    time_axis(ax, cost)
    colours = [sheet.looks[method].colour for method in rows["method"]]
    if "lower" in rows:
        fit_axis(ax, "y", rows[["height", "lower", "upper"]].to_numpy(float).ravel(), ticks=ticks)
        ax.vlines(cost, rows["lower"], np.minimum(rows["upper"], ax.get_ylim()[1]), colours, linewidth=0.8)
    else:
        fit_axis(ax, "y", height, 2 * se, ticks)
        error_bars(ax, cost, risk, se, colours)
    for _, front in rows[on_front(rows)].sort_values("cost_seconds").groupby("processor"):
        x, y = front["cost_seconds"].tolist(), front["risk"].tolist()
        ax.plot([*x, ax.get_xlim()[1]], [*y, y[-1]], drawstyle="steps-post", label="Pareto front", **FRONT)
    groups = rows["series"].to_numpy()
    for group in dict.fromkeys(groups):
        at = np.flatnonzero(groups == group)
        if len(at) > 1:
            ax.plot(cost[at], risk[at], color=sheet.looks[rows["method"].iloc[at[-1]]].colour, linewidth=0.9)
    for k, method in enumerate(rows["method"]):
        face = "white" if np.isnan(risk[k]) else colours[k]
        ax.plot(cost[k], height[k], label=style.text(method), zorder=3, mfc=face, **line(sheet.looks[method]))
