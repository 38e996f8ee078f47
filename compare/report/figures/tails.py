"""Quantiles of the excess risk: against n, against the level, and against cost."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from compare.report import style, views
from compare.report.figures import front
from compare.report.figures.canvas import fit_axis, tick_room, value_axis
from compare.report.figures.curves import line, panel_title
from compare.report.figures.panels import Row, grid
from compare.report.numbers import percent, tick
from compare.report.ranking import CELL
from compare.report.sheet import Sheet

_BOUND: dict[str, Any] = {"linestyle": ":", "linewidth": 1.1}
_SCALED = "n × excess risk (nats)"
_MOST_PANELS = 3


def joined(quantiles: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the supported quantiles of some rows of `measured`, each beside its row's other columns."""
    return rows.drop(columns="bound").merge(quantiles.dropna(subset="value"), on=CELL)


def at_level(rows: pd.DataFrame, level: float) -> pd.DataFrame:
    """Return `joined` rows of one level, with the quantile as their risk."""
    rows = rows[rows["level"] == level]
    return rows.assign(
        measure=f"{percent(level)} quantile",
        mean_status="finite",
        risk=rows["value"],
        **dict.fromkeys(["risk_se", "median", "kl_to_truth"], math.nan),
    )


def common_level(rows: pd.DataFrame) -> float:
    """Return the highest of the levels that the most cells support."""
    counts = rows["level"].value_counts()
    return float(counts.index[counts == counts.max()].max())


@style.styled
def against_n(rows: pd.DataFrame, sheet: Sheet) -> Figure:
    """Draw n times the quantiles of `joined` rows against n, a panel for some levels. A 1/n tail is flat."""

    def fill(ax: Axes, part: pd.DataFrame) -> None:
        places = value_axis(ax, rows["n"].tolist())
        _curves(ax, part.assign(x=part["n"].map(places)), sheet, markers=True)

    levels = np.unique(rows["level"])
    shown = levels[np.unique(np.linspace(0, len(levels) - 1, _MOST_PANELS).round().astype(int))]
    titles = {level: f"{percent(level)} quantile" for level in shown}
    return _draw(rows, sheet, "level", titles, ("Training rows, n", _SCALED), fill)


@style.styled
def against_level(rows: pd.DataFrame, sheet: Sheet, sizes: list[int]) -> Figure:
    """Draw n times the quantile of level 1 − δ against log(1/δ), a panel for each n."""

    def fill(ax: Axes, part: pd.DataFrame) -> None:
        top = round(-math.log10(1 - rows["level"].max()) + 0.45)
        decades = range(1, top + 1, math.ceil(max(top, 1) / tick_room(ax, 2.2)))
        _curves(ax, part.assign(x=-np.log1p(-part["level"])), sheet, markers=False)
        ax.set_xticks([k * math.log(10) for k in decades], [tick(10.0**-k) for k in decades])

    titles = {n: panel_title(n, "") for n in sizes}
    labels = "δ, on the scale of log(1/δ)", f"Quantile 1 − δ of {_SCALED}"
    return _draw(rows[rows["level"] >= 0.5], sheet, "n", titles, labels, fill)


@style.styled
def against_cost(rows: pd.DataFrame, sheet: Sheet, sizes: list[int], level: float) -> Figure:
    """Draw the quantile of one level against cost, with the Pareto front, a panel for each n."""

    return front.against_cost(at_level(rows, level), sheet, sizes)


def _pools(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Methods that learn σ play in a larger model, and get a row of panels to themselves."""
    for apart, pool in rows.groupby("apart"):
        yield ", σ learnt" if apart else ", σ fixed" if rows["apart"].any() else "", pool


def _draw(
    rows: pd.DataFrame,
    sheet: Sheet,
    column: str,
    titles: dict[Any, str],
    labels: tuple[str, str],
    fill: Callable[[Axes, pd.DataFrame], None],
) -> Figure:
    pools, layout = list(_pools(rows)), []
    for name, pool in pools:
        legend = {method: line(sheet.looks[method]) for method in pool["method"].unique()}
        if pool["bound"].notna().any():
            legend["bound"] = _BOUND | {"color": style.MUTED}
        layout.append(Row([title + name for title in titles.values()], *labels, legend))
    figure, axes = grid(sheet, views.heading(rows), layout)
    for (_, pool), row in zip(pools, axes, strict=True):
        for value, ax in zip(titles, row, strict=True):
            fill(ax, pool[pool[column] == value])
    return figure


def _curves(ax: Axes, rows: pd.DataFrame, sheet: Sheet, markers: bool) -> None:
    """Draw each method's values with their intervals. An infinite one is a sign at the top of the panel."""
    if rows.empty:
        ax.set(yticks=[])
        ax.text(0.5, 0.5, "too few replicates", ha="center", color=style.MUTED, transform=ax.transAxes)
        return
    columns = ["value", "lower", "upper", "bound"]
    rows = rows.assign(**rows[columns].mul(rows["n"], axis=0)).sort_values("x", kind="stable")
    fit_axis(ax, "y", rows[columns].to_numpy(float).ravel())
    scale, (low, top), infinite = ax.yaxis.get_transform(), ax.get_ylim(), 0
    room = 0.05 * rows.loc[np.isinf(rows["value"]), "method"].nunique()
    ax.set_ylim(low, scale.inverted().transform([scale.transform([low, top]) @ [-room, 1 + room]])[0])
    for method, part in rows.groupby("method", sort=False):
        look = sheet.looks[str(method)]
        x, value, lower, upper, bound = part[["x", *columns]].to_numpy(float).T
        shown = np.isfinite(value)
        ax.plot(
            x, value, label=style.text(method), markevery=1 if markers else (2, 3), zorder=3, **line(look)
        )
        ends = x[shown], lower[shown], np.minimum(upper[shown], top)
        if markers:
            ax.vlines(*ends, color=look.colour, linewidth=0.8)
        else:
            ax.fill_between(*ends, color=look.colour, alpha=0.2, linewidth=0)
        if np.isfinite(bound).any():
            ax.plot(x, bound, marker="_" if markers else "", color=look.colour, **_BOUND)
        edge = offset_copy(ax.get_xaxis_transform(), ax.get_figure(root=True), 0, -7 * infinite, "points")
        for place in x[~shown][: None if markers else 1]:
            ax.text(place, 1, "∞", color=look.colour, ha="center", va="center", transform=edge)
        ax.update_datalim(np.c_[x, np.full(len(x), top)], updatey=False)
        infinite += not shown.all()
