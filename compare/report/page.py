"""One HTML file of sections, sentences, figures and tables, which needs no network and runs no script.

Every string is shown as text: there is no way to pass markup.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jinja2
import numpy as np
import pandas as pd
import PIL.Image

from compare.report.tables import cells
from condmodel.saving import save_whole

_PIXELS_PER_DOT = 0.6  # Images are shown smaller than they are drawn, to be sharp on dense screens.


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class Topics:
    """Sentences, each after its topic in bold."""

    items: Mapping[str, str]


@dataclass(frozen=True)
class Image:
    """A PNG, as `style.save` returns it. `stem` is the relative path of its files, without a suffix.

    A `narrow` PNG takes its place on a small screen.
    """

    png: bytes
    caption: str
    stem: str = ""
    narrow: bytes = b""


@dataclass(frozen=True)
class Listing:
    """A frame, less its index. `stem` is as for `Image`; the mask `strong` marks cells to set in bold.

    With `colours`, one for each cell or "", it is a grid of tinted cells.
    """

    frame: pd.DataFrame
    caption: str = ""
    stem: str = ""
    strong: np.ndarray | None = None
    colours: np.ndarray | None = None


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Fold:
    """Blocks under a title that the reader opens and closes."""

    title: str
    blocks: Sequence["Block"]
    open: bool = False


Block = str | Bullets | Topics | Image | Listing | Code | Fold


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A plain string is a paragraph.

    If the first section of a page is an "opening", the others are folded. Otherwise the page has contents.
    """

    title: str
    blocks: Sequence[Block]
    role: Literal["opening", ""] = ""


def write(path: Path, title: str, sections: Sequence[Section], subtitle: str = "") -> Path:
    """Write the page to `path`, leaving out the sections that have no blocks, and return `path`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("compare.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    html = environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        sections=[section for section in sections if section.blocks],
        kind=lambda block: type(block).__name__,
        cells=cells,
        source=lambda png: "data:image/png;base64," + base64.b64encode(png).decode(),
        size=lambda png: [round(dots * _PIXELS_PER_DOT) for dots in PIL.Image.open(io.BytesIO(png)).size],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    save_whole(path, html)
    return path
