"""Rows of labelled panels with their legends, arranged to fit a given width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from compare.report import style
from compare.report.sheet import WIDTH, Sheet, inches, wrapped

_LEGEND: dict[str, Any] = {"handlelength": 1.6, "handletextpad": 0.5, "columnspacing": 1.0}
_LEGEND_EMS = sum(_LEGEND.values())
_LEGEND_ROOM = 2.2


@dataclass(frozen=True)
class Row:
    """Panels with their titles, shared axis labels, and the legend as labels with Line2D properties.

    They run on to further lines if each would be narrower than `least`. `height` is a panel's at the full
    width. A row with `names` has those down its y axis, and is as high as they need.
    """

    titles: Sequence[str]
    xlabel: str
    ylabel: str
    legend: dict[str, dict[str, Any]] = field(default_factory=dict)
    height: float = 2.5
    least: float = 2.1
    names: Sequence[str] = ()


class _Strip:
    """A row, with its texts broken into lines and its height known."""

    def __init__(self, row: Row, sheet: Sheet, beside: bool) -> None:
        self.row, self.sheet, self.beside = row, sheet, beside
        small, count = sheet.small, len(row.titles)
        self.size = size = small + (not sheet.is_narrow)
        self.down = math.ceil(count / max(1, int(sheet.width / row.least)))
        self.across = math.ceil(count / self.down)
        self.keys = [
            sheet.label(key, _LEGEND_ROOM if beside else min(4, sheet.width - 0.6), 3, small)
            for key in row.legend
        ]
        self.names = [sheet.label(name, min(_LEGEND_ROOM, sheet.width / 2.6), 2, small) for name in row.names]
        aside = max(
            (inches(text, small) for text in [*self.keys[: beside * len(self.keys)], *self.names]), default=0
        )
        room = (sheet.width - aside - (0.55 if beside and self.keys else 0) - 0.25) / self.across - 0.45
        self.titles = [sheet.label(title, room, 2, size) for title in row.titles]
        self.xlabel = wrapped(row.xlabel, room, 2, size)
        panel = (
            row.height
            * math.sqrt(sheet.width / WIDTH)
            * (0.8 if self.across < count and sheet.is_narrow else 1)
        )
        if self.names:
            panel = (len(self.names) + 0.4) * (0.08 + _lines(self.names, small))
        self.ylabel = wrapped(row.ylabel, panel + 0.1, 2, size)
        self.columns = 1 if beside else _columns(self.keys, sheet)
        legend = max(
            sum(0.065 + _lines([key], small) for key in part) for part in _split(self.keys, self.columns)
        )
        panels = self.down * (panel + 0.36 + _lines(self.titles, size)) + 0.05 + _lines([self.xlabel], size)
        self.height = max(panels, legend + 0.3) if beside else panels + legend

    def draw(self, place: SubFigure) -> list[Axes]:
        cells = place.add_gridspec(self.down, self.across)
        axes = [place.add_subplot(cells[k]) for k in range(len(self.titles))]
        for k, (ax, title) in enumerate(zip(axes, self.titles, strict=True)):
            ax.set_title(title, y=1, pad=6, color=style.MUTED, size=self.size)
            ax.tick_params(labelsize=self.sheet.small)
            is_first, is_lowest = k % self.across == 0, k + self.across >= len(axes)
            ax.set_xlabel(self.xlabel if is_lowest else "", size=self.size)
            ax.set_ylabel(self.ylabel if is_first else "", size=self.size)
            if self.names:
                ax.set_yticks(*((range(len(self.names)), self.names) if is_first else ([], [])))
                ax.tick_params(axis="y", length=0)
        if self.keys:
            handles = [Line2D([], [], **properties) for properties in self.row.legend.values()]
            where: Any = "outside right upper" if self.beside else "outside lower center"
            place.legend(
                handles, self.keys, loc=where, ncols=self.columns, fontsize=self.sheet.small, **_LEGEND
            )
        return axes


def grid(sheet: Sheet, title: str, rows: Sequence[Row]) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure with its empty, labelled panels. Call it from a function marked `style.styled`.

    Legends stand to the right of single panels where there is room, and otherwise below.
    """
    beside = not sheet.is_narrow and all(len(row.titles) == 1 for row in rows)
    strips = [_Strip(row, sheet, beside) for row in rows]
    size, heights = strips[0].size + 1, [strip.height for strip in strips]
    title = sheet.label(title, 0.95 * sheet.width, 3, size)
    figure = style.figure(sheet.width, sum(heights) + 0.08 + _lines([title], size))
    figure.suptitle(title, x=0.01, ha="left", size=size)
    places = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    return figure, [strip.draw(place) for strip, place in zip(strips, places, strict=True)]


def _lines(texts: Sequence[str], size: float) -> float:
    """Return the height of the highest text."""
    return 1.1 * size / 72 * max(text.count("\n") + 1 for text in texts)


def _split(keys: list[str], columns: int) -> list[np.ndarray]:
    return np.array_split(np.array(keys, dtype=object), columns)


def _columns(keys: list[str], sheet: Sheet) -> int:
    """Return the fewest columns that give a legend its fewest lines."""
    handle = _LEGEND_EMS * sheet.small / 72
    for down in range(1, len(keys)):
        parts = _split(keys, math.ceil(len(keys) / down))
        if sum(handle + max(inches(key, sheet.small) for key in part) for part in parts) <= sheet.width - 0.1:
            return len(parts)
    return 1
