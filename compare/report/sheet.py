"""What the figures of one run share: their width, each method's look, and how a label is set in type."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.cbook import is_math_text
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from compare.report import style
from compare.report.labels import PLAIN, ShownLabels
from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.results.frames import Results

WIDTH = 6.5  # Inches, like all lengths here: the text width of an article.
COLUMN = 3.25
_NARROWEST, _WIDEST = 2.5, 20


@dataclass(frozen=True)
class Sheet:
    looks: dict[str, style.Look]
    labels: ShownLabels = PLAIN
    width: float = WIDTH

    @classmethod
    def of(cls, results: Results, measured: pd.DataFrame, width: float | None) -> Sheet:
        return cls(style.looks(measured), ShownLabels.of(results), checked_width(width))

    @property
    def is_narrow(self) -> bool:
        return self.width < 5

    @property
    def small(self) -> int:
        """The size of ticks and legends, in points."""
        return style.SMALL - self.is_narrow

    def label(self, label: object, room: float, lines: int, size: float) -> str:
        """Return a text that may hold labels, for Matplotlib, in at most so many `lines` of length `room`.

        Maths cannot be broken, so where it is too long the plain label stands in.
        """
        pieces = self.labels.pieces(str(label))
        if any(inches(f"${part}$", size) > room for part, is_maths in pieces if is_maths):
            pieces = PLAIN.pieces(str(label))
        return _broken(pieces, room, lines, size)


def checked_width(width: float | None) -> float:
    if width is None:
        return WIDTH
    if not isinstance(width, Real) or not _NARROWEST <= width <= _WIDEST:
        raise InputError(f"width is in inches, from {_NARROWEST} to {_WIDEST}, and cannot be {width!r}.")
    return float(width)


def wrapped(text: object, room: float, lines: int, size: float) -> str:
    """Like `Sheet.label`, for a text that holds no label."""
    return _broken([(str(text), False)], room, lines, size)


@lru_cache(maxsize=4096)
def inches(text: str, size: float) -> float:
    """Return the length of the longest line of a text. Call it from a function marked `style.styled`."""
    if "\n" in text:
        return max(inches(line, size) for line in text.split("\n"))
    is_maths = is_math_text(text)
    shown = text if is_maths else text.replace(r"\$", "$")
    points = text_to_path.get_text_width_height_descent(shown, FontProperties(size=size), is_maths)[0]
    return 1.03 * points / 72  # Hinting can widen it a little.


def _broken(pieces: list[tuple[str, bool]], room: float, most: int, size: float) -> str:
    lines = [""]
    for word in _words(pieces, room, size):
        if not lines[-1] or inches((lines[-1] + word).rstrip(), size) <= room:
            lines[-1] += word
        elif len(lines) == most:
            lines[-1] = lines[-1].rstrip() + "…"
            break
        else:
            lines.append(word)
    return "\n".join(line.strip() for line in lines)


def _words(pieces: list[tuple[str, bool]], room: float, size: float) -> list[str]:
    """Return what a line may not be broken within. A word longer than a line comes letter by letter."""
    words = []
    for part, is_maths in pieces:
        for word in [part] if is_maths else re.findall(r"\S+(?: = \S+)?\s*|\s+", part[:1000]):
            if is_maths:
                words.append(f"${word}$")
            elif inches(style.text(word).rstrip(), size) <= room:
                words.append(style.text(word))
            else:
                words += map(style.text, word)
    return words
