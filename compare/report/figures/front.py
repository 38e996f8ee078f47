"""Risk against time, with the Pareto front."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compare.report import style, views
from compare.report.costs import on_front
from compare.report.figures.canvas import Row, fit_axis, grid, time_axis, wrapped
from compare.report.figures.curves import MEDIAN_KEY, axis_label, line, pools
from compare.report.numbers import duration, tick
from compare.report.style import Look

_FRONT = {"color": "#c4c4c4", "linewidth": 2.2, "solid_joinstyle": "miter"}


@style.styled
def against_cost(rows: pd.DataFrame, looks: dict[str, Look], sizes: list[int]) -> Figure:
    """Draw one scenario's risks against cost, a panel for each n. The values of a sweep are joined."""
    groups = rows.drop_duplicates("method_group")
    group_looks = {row.method_group: looks[row.method] for row in groups.itertuples()}
    parts, layout = [], []
    for name, pool, _ in pools(rows):
        pool = pool[pool["n"].isin(sizes)] if pool["n"].isin(sizes).any() else pool
        legend = {
            row.method_group: line(group_looks[row.method_group]) | {"ls": "-" if row.method_sweep else ""}
            for row in pool.drop_duplicates("method_group").itertuples()
        }
        if (pool["risk"].isna() & np.isfinite(pool["median"])).any():
            legend |= {label: key | {"linestyle": ""} for label, key in MEDIAN_KEY.items()}
        titles = [", ".join(filter(None, [f"n = {n:,}", name])) for n in sizes]
        xlabel = f"Time to fit and predict {pool['queries'].max():,.0f}"
        layout.append(Row(titles, xlabel, axis_label(pool), legend | {"Pareto front": _FRONT}, 2.3))
        parts.append(pool)
    figure, axes = grid(views.heading(rows), layout)
    for pool, row in zip(parts, axes, strict=True):
        for n, ax in zip(sizes, row, strict=True):
            _fill(ax, pool[pool["n"] == n], group_looks, ticks=6 // len(sizes))
    return figure


def _fill(ax: Axes, rows: pd.DataFrame, looks: dict[str, Look], ticks: int) -> None:
    rows = rows.assign(height=rows["risk"].fillna(rows["median"]))
    rows = rows[np.isfinite(rows["height"]) & (rows["cost_seconds"] > 0)]
    if rows.empty:
        ax.set(xticks=[], yticks=[])
        ax.text(0.5, 0.5, "no finite risk", ha="center", color=style.MUTED, transform=ax.transAxes)
        return
    cost, height, risk, se = rows[["cost_seconds", "height", "risk", "risk_se"]].to_numpy(float).T
    time_axis(ax, cost, duration, ticks)
    fit_axis(ax, "y", height, 2 * se)
    for _, front in rows[on_front(rows)].sort_values("cost_seconds").groupby("processor"):
        x, y = front["cost_seconds"].tolist(), front["risk"].tolist()
        ax.plot([*x, ax.get_xlim()[1]], [*y, y[-1]], drawstyle="steps-post", label="Pareto front", **_FRONT)
    groups, swept = rows["method_group"].to_numpy(), rows["method_sweep"].tolist()
    for group in dict.fromkeys(groups):
        at, look = np.flatnonzero(groups == group), looks[group]
        ax.plot(cost[at], risk[at], linewidth=0.9, label=style.text(group), zorder=3, **line(look))
        bars = risk[at, None] + se[at, None] * [-2, 2, np.nan]
        ax.plot(np.repeat(cost[at], 3), bars.ravel(), color=look.colour, linewidth=0.8)
        if (medians := at[np.isnan(risk[at])]).size:
            ax.plot(cost[medians], height[medians], linestyle="", mfc="white", zorder=3, **line(look))
        for k, above in zip((at[0], at[-1]), (True, False), strict=True):
            if swept[k]:
                _name_point(ax, (cost[k], height[k]), swept[k], look, above)


def _name_point(ax: Axes, point: tuple[float, float], values: dict, look: Look, above: bool) -> None:
    """Write the swept values beside one end of a curve, towards the middle of the panel."""
    text = ", ".join(f"{key} {tick(v) if isinstance(v, float) else v}" for key, v in values.items())
    leftward = ax.transAxes.inverted().transform(ax.transData.transform(point))[0] > 0.6
    ax.annotate(
        wrapped(text, 24, 1),
        point,
        (-3 if leftward else 3, 3 if above else -3),
        textcoords="offset points",
        ha="right" if leftward else "left",
        va="bottom" if above else "top",
        size=6.5,
        color=look.colour,
    )
