"""Risk against time, with the Pareto front."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compare.report import style, views
from compare.report.costs import on_front
from compare.report.figures.canvas import Row, fit_axis, grid, time_axis
from compare.report.figures.curves import MEDIAN_KEY, axis_label, error_bars, line, panel_title, pools
from compare.report.style import Look

FRONT: dict[str, Any] = {"color": "#c4c4c4", "linewidth": 2.2, "solid_joinstyle": "miter"}


@style.styled
def against_cost(rows: pd.DataFrame, looks: dict[str, Look], sizes: list[int]) -> Figure:
    """Draw one scenario's risks against cost, a panel for each n. The values of a sweep are joined."""
    parts, layout = [], []
    for name, pool, _ in pools(rows):
        pool = pool[pool["n"].isin(sizes)] if pool["n"].isin(sizes).any() else pool
        legend = {
            row.method: line(looks[row.method]) | {"linestyle": "-" if row.method_sweep else ""}
            for row in pool.drop_duplicates("method").itertuples()
        }
        if (pool["risk"].isna() & np.isfinite(pool["median"])).any():
            legend |= {label: key | {"linestyle": ""} for label, key in MEDIAN_KEY.items()}
        titles = [panel_title(n, name) for n in sizes]
        xlabel = f"Time to fit and answer {pool['queries'].max():,} queries"
        xlabel = "Time of a round" if "regret" in pool else xlabel
        layout.append(Row(titles, xlabel, axis_label(pool), legend | {"Pareto front": FRONT}, 2.3))
        parts.append(pool)
    figure, axes = grid(views.heading(rows), layout)
    for pool, row in zip(parts, axes, strict=True):
        for n, ax in zip(sizes, row, strict=True):
            _fill(ax, pool[pool["n"] == n], looks, ticks=8 // len(sizes))
    return figure


def _fill(ax: Axes, rows: pd.DataFrame, looks: dict[str, Look], ticks: int) -> None:
    rows = rows.assign(height=rows["risk"].fillna(rows["median"]))
    rows = rows[np.isfinite(rows["height"]) & (rows["cost_seconds"] > 0)]
    if rows.empty:
        ax.set(xticks=[], yticks=[])
        ax.text(0.5, 0.5, "no finite risk", ha="center", color=style.MUTED, transform=ax.transAxes)
        return
    cost, height, risk, se = rows[["cost_seconds", "height", "risk", "risk_se"]].to_numpy(float).T
    time_axis(ax, cost, ticks)
    fit_axis(ax, "y", height, 2 * se)
    for _, front in rows[on_front(rows)].sort_values("cost_seconds").groupby("processor"):
        x, y = front["cost_seconds"].tolist(), front["risk"].tolist()
        ax.plot([*x, ax.get_xlim()[1]], [*y, y[-1]], drawstyle="steps-post", label="Pareto front", **FRONT)
    groups = rows["series"].to_numpy()
    for group in dict.fromkeys(groups):
        at = np.flatnonzero(groups == group)
        if len(at) > 1:
            ax.plot(cost[at], risk[at], color=looks[rows["method"].iloc[at[-1]]].colour, linewidth=0.9)
    for k, method in enumerate(rows["method"]):
        fill = "white" if np.isnan(risk[k]) else looks[method].colour
        ax.plot(cost[k], height[k], label=style.text(method), zorder=3, mfc=fill, **line(looks[method]))
    error_bars(ax, cost, risk, se, [looks[method].colour for method in rows["method"]])
