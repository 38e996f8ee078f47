"""The files beside the page: each figure and table is saved as it becomes a block of the page."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.report import style, tables
from compare.report.labels import PLAIN, ShownLabels
from compare.report.page import Image, Listing


class Files:
    """Gives each figure and table in `folder` a name of its own that any file system and LaTeX accept."""

    def __init__(self, folder: Path, labels: ShownLabels = PLAIN) -> None:
        self.folder, self.labels = folder, labels
        self._taken: set[str] = set()

    def figure(self, name: str, drawing: Figure, caption: str) -> Image:
        """Save a figure as PNG and PDF."""
        stem = self._stem("figures", name)
        return Image(style.save(drawing, self.folder / stem), caption, stem)

    def table(
        self,
        name: str,
        frame: pd.DataFrame,
        caption: str = "",
        shown: pd.DataFrame | None = None,
        strong: np.ndarray | None = None,
    ) -> Listing:
        """Save `frame` as CSV, and its form for reading, `shown`, as Markdown and LaTeX."""
        stem = self._stem("tables", name)
        tables.save(frame, self.folder / stem, shown, strong, self.labels)
        return Listing(frame if shown is None else shown, caption, stem, strong)

    def _stem(self, subfolder: str, name: str) -> str:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        numbers_kept = plain.replace(".", "_").replace("=-", "=minus")
        base = f"{subfolder}/" + re.sub("[^a-z0-9_]+", "-", numbers_kept)[:80].strip("-")
        stem, copy = base, 1
        while stem in self._taken:
            copy += 1
            stem = f"{base}--{copy}"
        self._taken.add(stem)
        return stem
