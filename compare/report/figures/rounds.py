"""Regret against the round."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from compare.report import style, views
from compare.report.figures.canvas import fit_axis
from compare.report.figures.curves import BOUND_KEY, MEDIAN_KEY, line, panel_title, pools
from compare.report.figures.panels import Row, grid
from compare.report.numbers import tick
from compare.report.sheet import Sheet

_MOST_POINTS = 400
_MOST_RATIO = 5


@style.styled
def against_round(rows: pd.DataFrame, curves: pd.DataFrame, sheet: Sheet) -> Figure:
    """Draw each method's longest sequence of one scenario. Bounds get a panel of their own."""
    longest = rows[rows["n"] == rows.groupby("method")["n"].transform("max")]
    layout, parts = [], []
    for name, pool, _ in pools(longest):
        part = curves.merge(pool[["scenario", "method", "n"]])
        legend = {
            method + ("" if n == pool["n"].max() else f" (n = {n:,})"): line(sheet.looks[method])
            for method, n in zip(pool["method"], pool["n"], strict=True)
        }
        legend |= {} if np.isfinite(pool["risk"]).all() else MEDIAN_KEY
        titles = [panel_title(pool["n"].max(), name)]
        if part["regret_bound"].notna().any():
            legend, titles = legend | BOUND_KEY, [*titles, "with the bounds"]
        layout.append(Row(titles, "Rows seen", "Regret (nats)", legend, 2.5))
        parts.append(part)
    figure, axes = grid(sheet, views.heading(rows), layout)
    for part, row in zip(parts, axes, strict=True):
        for with_bounds, ax in enumerate(row):
            _fill(ax, part[part["regret_bound"].notna()] if with_bounds else part, sheet, bool(with_bounds))
    return figure


def _fill(ax: Axes, curves: pd.DataFrame, sheet: Sheet, with_bounds: bool) -> None:
    shown, errors = [], []
    for k, (method, curve) in enumerate(curves.groupby("method", sort=False)):
        kept = np.unique(np.geomspace(1, len(curve), _MOST_POINTS).round().astype(int)) - 1
        t, mean, se, median, bound = (
            curve[["round", "regret", "regret_se", "regret_median", "regret_bound"]].to_numpy(float)[kept].T
        )
        look, has_mean = sheet.looks[str(method)], np.isfinite(mean[-1])
        hollow: dict[str, Any] = {} if has_mean else {"linestyle": "--", "mfc": "white"}
        height = mean if has_mean else median
        marked = np.searchsorted(t, t[-1] * (t[0] / t[-1]) ** (np.arange(4) / 4 + k % 5 / 20) - 1e-9)
        ax.plot(
            t, height, markevery=list(marked), markersize=4, label=style.text(method), **line(look), **hollow
        )
        ax.fill_between(t, height - 2 * se, height + 2 * se, color=look.colour, alpha=0.1, linewidth=0)
        if with_bounds:
            ax.plot(t, bound, ":", color=look.colour, linewidth=1.1)
        shown += [height, bound] if with_bounds else [height]
        errors += [2 * se, 0 * bound] if with_bounds else [2 * se]
    # Regret grows as log n, which a linear axis shows as a straight line, unless one curve dwarfs the rest.
    reaches = [np.abs(each[np.isfinite(each)]).max(initial=0) for each in shown]
    fit_axis(
        ax,
        "y",
        np.concatenate(shown),
        np.concatenate(errors),
        linear=max(reaches) <= _MOST_RATIO * np.median(reaches),
    )
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: tick(value)))
    ax.xaxis.set_minor_locator(NullLocator())
