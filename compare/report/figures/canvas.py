"""A grid of panels with a legend for each row, and axes that can show any sign and size of risk."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from compare.report import style
from compare.report.numbers import duration, tick

WIDTH = 6.5  # Inches, like all lengths here: the text width of an article.
_LINE, _LETTER = 0.19, 0.06  # Of a legend.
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


def wrapped(label: object, width: int = 38, lines: int = 3) -> str:
    """Return a user's label as safe text in a few short lines."""
    parts = textwrap.wrap(str(label), width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    return "\n".join(map(style.text, parts))


def grid(title: str, rows: Sequence[Row]) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure with its empty, labelled panels. Call it from a function marked `style.styled`.

    Legends stand to the right of single panels, and below rows of several.
    """
    beside = all(len(row.titles) == 1 for row in rows)
    legends = [[wrapped(label) for label in row.legend] for row in rows]
    columns = [1 if beside else _columns(labels) for labels in legends]
    heights = []
    for row, labels, count in zip(rows, legends, columns, strict=True):
        tall = _LINE * math.ceil(sum(label.count("\n") + 1 for label in labels) / count)
        heights.append(0.75 + (max(row.height, tall) if beside else row.height + tall))
    figure = style.figure(WIDTH, sum(heights) + 0.25)
    figure.suptitle(wrapped(title, 90), x=0.01, ha="left")
    strips = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    panels = [
        list(strip.subplots(1, len(row.titles), squeeze=False)[0])
        for strip, row in zip(strips, rows, strict=True)
    ]
    for strip, axes, row, labels, count in zip(strips, panels, rows, legends, columns, strict=True):
        for ax, name in zip(axes, row.titles, strict=True):
            ax.set_title(wrapped(name, 75 // len(axes), 1), y=1, pad=6, color=style.MUTED)
            ax.set_xlabel(wrapped(row.xlabel, 90 // len(axes), 1))
        axes[0].set_ylabel(row.ylabel)
        if labels:
            handles = [Line2D([], [], **properties) for properties in row.legend.values()]
            place = "outside right upper" if beside else "outside lower center"
            strip.legend(handles, labels, loc=place, ncols=count, columnspacing=1.2)
    return figure, panels


def _columns(labels: list[str]) -> int:
    """Return how many of these labels fit side by side."""
    widths = [_LETTER * len(line) + 0.55 for label in labels for line in label.split("\n")]
    return max(1, len(labels) if sum(widths) < WIDTH else int(WIDTH / max(widths)))


def fit_axis(
    ax: Axes,
    direction: Direction,
    values: ArrayLike,
    errors: ArrayLike = 0.0,
    ticks: int = 7,
    linear: bool = False,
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
    if not linear and values.min() > 0 and values.max() > _WIDE_RANGE * values.min():
        low = max(low, values.min() / 2)
        set_scale("log")
        axis.set_major_locator(_log_ticks(low, high, ticks))
    elif (
        not linear
        and values.min() <= 0
        and sizes.size
        and sizes.max() > _WIDE_RANGE * np.quantile(sizes, 0.25)
    ):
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
    # The layout is not settled yet, and a legend or other panels will take some of the room.
    inches = 0.7 * ax.transData.transform([(place, 1) for place in places])[:, 0] / ax.figure.dpi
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
