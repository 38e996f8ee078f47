"""Axes that can show any sign and size of risk."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from compare.report import style
from compare.report.numbers import duration, tick
from compare.report.sheet import wrapped

_MARGIN = 0.06
_WIDE_RANGE = 12  # Values further apart than this factor get a logarithmic axis.

Direction = Literal["x", "y"]


def tick_room(ax: Axes, per_inch: float = 1.8) -> int:
    """Return how many ticks the x axis has room for."""
    return max(3, int(per_inch * ax.bbox.width / ax.figure.dpi))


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
        axis.set_major_locator(
            _log_ticks(low / (high / low) ** _MARGIN, high * (high / low) ** _MARGIN, ticks)
        )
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


def time_axis(ax: Axes, seconds: np.ndarray) -> None:
    """Make the x axis logarithmic over `seconds`, and wide enough that noise in the timings looks small."""
    middle = math.sqrt(seconds.min() * seconds.max())
    low, high = min(seconds.min(), middle / 2.5), max(seconds.max(), middle * 2.5)
    ax.set_xscale("log")
    _finish(ax, "x", low, high, duration, margin=0.09)
    ax.xaxis.set_major_locator(_log_ticks(*ax.get_xlim(), tick_room(ax)))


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
        tick(value) if numeric and math.isfinite(value) else wrapped(value, 0.85, 1, style.SMALL)
        for value in distinct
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


def _log_ticks(low: float, high: float, most: int) -> FixedLocator:
    """Return the finest round ticks that are few enough, but never fewer than two."""
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), min(math.log10(high) + 1, 308))
    chosen = powers[:0]
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = np.outer(powers, steps).ravel()
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) < 2 and len(chosen):
            return FixedLocator(chosen.tolist())
        if len(chosen := ticks) <= most:
            break
    return FixedLocator(chosen[:: max(1, math.ceil(len(chosen) / most))].tolist())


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
    margin: float = _MARGIN,
) -> None:
    axis = getattr(ax, f"{direction}axis")
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))
    start, end = axis.get_transform().transform([low, high])
    pad = margin * (end - start) or 0.2 * abs(start) or 1
    getattr(ax, f"set_{direction}lim")(axis.get_transform().inverted().transform([start - pad, end + pad]))
