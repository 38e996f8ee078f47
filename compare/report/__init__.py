"""The report of a run: one offline page, with its figures and tables as files.

`compare.report.figures` gives the same figures as Matplotlib objects. Importing this package or
`compare.report.tables` does not load Matplotlib.
"""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.results.frames import Results

__all__ = ["write"]


def write(results: Results, folder: str | PathLike[str] | None = None, *, width: float | None = None) -> Path:
    """Write report.html, figures/, tables/ and trials.parquet, and return the path of the page.

    `folder` is by default that of the run. The run need not be finished. `width` is that of the figures,
    in inches: 6.5 by default, and about 3.25 for one of two columns.
    """
    from compare.report.document import write_document

    folder = results.folder if folder is None else folder
    if folder is None:
        raise InputError("These results are not kept in a folder. Name one: write(results, folder).")
    return write_document(results, Path(folder), width)
