"""The spread of the risk over replicates."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from compare.report import style, views
from compare.report.figures.canvas import fit_axis, tick_room
from compare.report.figures.curves import axis_label, line, panel_title, pools
from compare.report.figures.panels import Row, grid
from compare.report.sheet import Sheet
from compare.report.style import Look
from compare.results.summary import quantiles

LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
_COLUMNS = {"excess risk": "excess_risk", "held-out log loss": "log_loss", "KL to the truth": "kl_to_truth"}


@style.styled
def over_replicates(rows: pd.DataFrame, trials: pd.DataFrame, sheet: Sheet, sizes: list[int]) -> Figure:
    """Draw the quantiles of one scenario's `trials`, a box for each method and a panel for each n."""
    parts = [(name, pool, list(pool["method"].unique())) for name, pool, _ in pools(rows)]
    layout = [
        Row([panel_title(n, name) for n in sizes], axis_label(pool), "", names=methods)
        for name, pool, methods in parts
    ]
    figure, axes = grid(sheet, views.heading(rows), layout)
    for (_, pool, methods), row in zip(parts, axes, strict=True):
        risks = trials[_COLUMNS[pool["measure"].iloc[0]]].mask(trials["failed"], np.inf)
        cells = dict(list(risks.groupby([trials["method"], trials["n"]])))
        for n, ax in zip(sizes, row, strict=True):
            boxes = np.array([_quantiles(cells.get((method, n))) for method in methods])
            _fill(ax, boxes, [sheet.looks[method] for method in methods])
    return figure


def _quantiles(risks: pd.Series | None) -> np.ndarray:
    return np.full(len(LEVELS), np.nan) if risks is None else quantiles(risks.to_numpy(float), LEVELS)


def _fill(ax: Axes, boxes: np.ndarray, looks: list[Look]) -> None:
    fit_axis(ax, "x", boxes.ravel(), ticks=tick_room(ax, 2))
    ax.set(ylim=(len(looks) - 0.3, -0.7), xlim=ax.get_xlim())
    edge = ax.get_xlim()[1]
    cut = np.minimum(boxes, edge)
    colours = [look.colour for look in looks]
    for low, high, width, alpha in ((0, 4, 1.0, 1.0), (1, 3, 7.0, 0.35)):
        segments = [[(q[low], k), (q[high], k)] for k, q in enumerate(cut)]
        ax.add_collection(
            LineCollection(segments, color=colours, linewidth=width, alpha=alpha), autolim=False
        )
    ax.scatter(boxes[:, 5], range(len(looks)), s=22, c=colours, marker="|", linewidths=1)
    for k, look in enumerate(looks):
        ax.plot(boxes[k, 2], k, zorder=3, **line(look))
        if np.isposinf(boxes[k, 5]):
            ax.text(edge, k, "∞", color=look.colour, va="center", size=10)
