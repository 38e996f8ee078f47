"""A grid of panels with a legend for each row, and axes that can show any sign and size of risk.

Margins are worked out from the text, once. Matplotlib's layout engines would draw each figure twice.
"""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from compare.report import style
from compare.report.numbers import duration, tick

WIDTH = 6.5  # Inches, like all lengths here: the text width of an article.
LINE = 0.19
_LEFT, _RIGHT, _ABOVE, _BELOW, _BETWEEN = 0.8, 0.15, 0.26, 0.52, 0.68
_WIDE_RANGE = 12  # Values further apart than this factor get a logarithmic axis.

Direction = Literal["x", "y"]


@dataclass(frozen=True)
class Row:
    """One row of panels: their titles, axis labels, and the legend as labels with Line2D properties."""

    titles: Sequence[str]
    xlabel: str
    ylabel: str
    legend: dict[str, dict[str, Any]] = field(default_factory=dict)
    height: float = 2.5


@dataclass(frozen=True)
class _Legend:
    """A row's legend, with the width of one of its columns and its height."""

    labels: list[str]
    properties: list[dict[str, Any]]
    columns: int
    width: float
    height: float

    @classmethod
    def of(cls, row: Row, beside: bool) -> "_Legend":
        labels = [wrapped(label) for label in row.legend]
        if not labels:
            return cls([], [], 1, 0, 0)
        width = text_width(labels) + 0.55
        in_one_line = not beside and sum(text_width([label]) + 0.55 for label in labels) < WIDTH - _LEFT
        columns = len(labels) if in_one_line else 1 if beside else max(1, int((WIDTH - _LEFT) / width))
        lines = np.array_split([label.count("\n") + 1 for label in labels], columns)
        return cls(labels, list(row.legend.values()), columns, width, LINE * max(map(sum, lines)) + 0.1)

    def draw(self, figure: Figure, corner: tuple[float, float]) -> None:
        if self.labels:
            handles = [Line2D([], [], **properties) for properties in self.properties]
            place: dict[str, Any] = {
                "loc": "upper left",
                "bbox_to_anchor": corner,
                "borderaxespad": 0,
                "columnspacing": 1.2,
            }
            figure.legend(handles, self.labels, ncols=self.columns, **place)


def wrapped(label: object, width: int = 38, lines: int = 3) -> str:
    """Return a user's label as safe text in a few short lines."""
    parts = textwrap.wrap(str(label), width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    return "\n".join(map(style.text, parts))


def text_width(labels: Iterable[str]) -> float:
    """Return the width of the longest line of `labels` in the size of legends and ticks."""
    lines = sorted((line for label in labels for line in label.split("\n")), key=len)[-4:]
    font = FontProperties(size=style.SMALL)
    return max((text_to_path.get_text_width_height_descent(s, font, False)[0] for s in lines), default=0) / 72


def grid(title: str, rows: Sequence[Row], left: float = _LEFT) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure with its empty, labelled panels. Call it from a function marked `style.styled`.

    Legends stand to the right of single panels, and below rows of several.
    """
    beside = all(len(row.titles) == 1 for row in rows)
    legends = [_Legend.of(row, beside) for row in rows]
    room = WIDTH - left - _RIGHT - (max(legend.width for legend in legends) if beside else 0)
    pairs = list(zip(rows, legends, strict=True))
    heights = [max(row.height, legend.height * beside) for row, legend in pairs]
    unders = [_BELOW + (0 if beside or not legend.labels else legend.height + 0.05) for legend in legends]
    heading = wrapped(title, 90)
    header = 0.06 + LINE * (heading.count("\n") + 1)
    total = header + sum(heights) + sum(unders) + len(rows) * _ABOVE
    figure = style.figure(WIDTH, total, layout="none")
    figure.text(0.06 / WIDTH, 1 - 0.06 / total, heading, va="top", size=11)
    panels, top = [], total - header - _ABOVE
    for (row, legend), height, under in zip(pairs, heights, unders, strict=True):
        gap = _BETWEEN if row.ylabel else 0.3
        width = (room - gap * (len(row.titles) - 1)) / len(row.titles)
        boxes = [(left + k * (width + gap), top - height, width, height) for k in range(len(row.titles))]
        axes = [figure.add_axes((x / WIDTH, y / total, w / WIDTH, h / total)) for x, y, w, h in boxes]
        for ax, name in zip(axes, row.titles, strict=True):
            ax.set_title(wrapped(name, round(13 * (width + gap)), 1), y=1, pad=6, color=style.MUTED)
            ax.set_xlabel(wrapped(row.xlabel, 60, 1))
            # Fixed places for the labels spare Matplotlib measuring every tick at every drawing.
            ax.xaxis.set_label_coords(0.5, -0.27 / height)
            ax.yaxis.set_label_coords(-(_LEFT - 0.17) / width, 0.5)
        axes[0].set_ylabel(row.ylabel)
        x, y = (left + room + 0.1, top) if beside else (left, top - height - _BELOW)
        legend.draw(figure, (x / WIDTH, y / total))
        panels.append(axes)
        top -= height + under + _ABOVE
    return figure, panels


def fit_axis(
    ax: Axes, direction: Direction, values: ArrayLike, errors: ArrayLike = 0.0, ticks: int = 7
) -> None:
    """Choose the scale, limits and ticks on which all finite `values` show, negative ones included."""
    values, errors = np.broadcast_arrays(np.asarray(values, float), np.nan_to_num(np.asarray(errors, float)))
    values, errors = values[np.isfinite(values)], errors[np.isfinite(values)]
    axis = getattr(ax, f"{direction}axis")
    if not values.size:
        axis.set_ticks([])
        return
    low, high = (values - errors).min(), (values + errors).max()
    sizes = np.abs(values[values != 0])
    set_scale = getattr(ax, f"set_{direction}scale")
    if values.min() > 0 and values.max() > _WIDE_RANGE * values.min():
        low = max(low, values.min() / 2)
        set_scale("log")
        axis.set_major_locator(_log_ticks(low, high, ticks))
    elif values.min() <= 0 and sizes.size and sizes.max() > _WIDE_RANGE * np.quantile(sizes, 0.25):
        _symmetric_log(ax, direction, float(np.quantile(sizes, 0.25)), low, high, ticks)
    else:
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    _finish(ax, direction, low, high, tick)
    ax.grid(axis=direction)
    if low < 0 < high:
        (ax.axhline if direction == "y" else ax.axvline)(0, color=style.MUTED, linewidth=0.6, zorder=1)


def time_axis(ax: Axes, seconds: np.ndarray, ticks: int) -> None:
    """Make the x axis logarithmic over `seconds`, and wide enough that noise in the timings looks small."""
    middle = math.sqrt(seconds.min() * seconds.max())
    low, high = min(seconds.min(), middle / 2.5), max(seconds.max(), middle * 2.5)
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(_log_ticks(low, high, ticks))
    _finish(ax, "x", low, high, duration, margin=0.09)


def value_axis(ax: Axes, values: Sequence[Any]) -> dict[Any, float]:
    """Put a tick at each size or swept value on the x axis, and return where each value lies."""
    distinct = list(dict.fromkeys(values))
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in distinct)
    distinct = sorted(distinct) if numeric else distinct
    sizes = [abs(value) for value in distinct if value] if numeric else []
    wide = bool(sizes) and max(sizes) >= 8 * min(sizes)
    to_scale = numeric and math.isfinite(sum(distinct)) and (distinct[0] > 0 or not wide)
    places = [float(value if to_scale else k) for k, value in enumerate(distinct)]
    if to_scale and wide:
        ax.set_xscale("log")
    _finish(ax, "x", places[0], places[-1], tick)
    labels = [
        tick(value) if numeric and math.isfinite(value) else wrapped(value, 14, 1) for value in distinct
    ]
    inches = ax.transData.transform([(place, 1) for place in places])[:, 0] / ax.figure.dpi
    shown, end = {}, -math.inf
    for place, label, centre in zip(places, labels, inches, strict=True):
        half = 0.033 * len(label) + 0.02
        if centre - half >= end:
            shown[place], end = label, centre + half
    ax.set_xticks(list(shown), list(shown.values()))
    return dict(zip(distinct, places, strict=True))


def _log_ticks(low: float, high: float, ticks: int) -> LogLocator:
    decades = math.log10(high / low)
    steps = next((steps for steps in ((1, 2, 5), (1, 3)) if decades * len(steps) <= ticks), None)
    return LogLocator(subs=steps, numticks=99) if steps else LogLocator(numticks=ticks + 2)


def _symmetric_log(ax: Axes, direction: Direction, small: float, low: float, high: float, ticks: int) -> None:
    """Use an axis that is linear within a power of ten near `small`, and logarithmic on both sides of it."""
    first = math.floor(math.log10(small) + 0.3)
    decades = sum(max(0, math.log10(end) - first + 1) for end in (-low, high) if end > 0)
    stride = math.ceil(decades / ticks)
    powers = 10.0 ** np.arange(first, math.log10(max(-low, high)) + 1, stride)
    getattr(ax, f"set_{direction}scale")("symlog", linthresh=10.0**first, linscale=0.8 * stride)
    getattr(ax, f"{direction}axis").set_major_locator(FixedLocator([*-powers[::-1], 0, *powers]))


def _finish(
    ax: Axes,
    direction: Direction,
    low: float,
    high: float,
    label: Callable[[float], str],
    margin: float = 0.06,
) -> None:
    axis = getattr(ax, f"{direction}axis")
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))
    start, end = axis.get_transform().transform([low, high])
    pad = margin * (end - start) or 0.2 * abs(start) or 1
    getattr(ax, f"set_{direction}lim")(axis.get_transform().inverted().transform([start - pad, end + pad]))
