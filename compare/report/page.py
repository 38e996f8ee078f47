"""One HTML file of sections, sentences, figures and tables, which needs no network and runs no script.

Every string is shown as text: there is no way to pass markup.
"""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
class Image:
    """A PNG, as `style.save` returns it. `stem` is the relative path of its files, without a suffix."""

    png: bytes
    caption: str
    stem: str = ""

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    @property
    def size(self) -> list[int]:
        return [round(dots * _PIXELS_PER_DOT) for dots in PIL.Image.open(io.BytesIO(self.png)).size]


@dataclass(frozen=True)
class Listing:
    """A frame, less its index. `stem` is as for `Image`; the mask `strong` marks cells to set in bold."""

    frame: pd.DataFrame
    caption: str = ""
    stem: str = ""
    strong: np.ndarray | None = None


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Fold:
    """Blocks under a title that the reader opens and closes."""

    title: str
    blocks: Sequence["Block"]
    open: bool = False


Block = str | Bullets | Image | Listing | Code | Fold


@dataclass(frozen=True)
class Section:
    """A heading, listed in the page's contents, and its blocks. A plain string is a paragraph."""

    title: str
    blocks: Sequence[Block]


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
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    save_whole(path, html)
    return path
