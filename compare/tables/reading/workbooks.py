"""Read a workbook's sheet with calamine, and fill in what it leaves empty: merged and uncalculated cells."""

import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from compare.tables.reading import limits
from compare.tables.reading.layout import UNCALCULATED, Grid, RawRows, Request, arrange, cell_text, filled
from compare.tables.reading.names import Names, name_key, quoted, tidy
from condmodel.errors import InputError

Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell, as (row, column) from 0

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*))?')


def read_workbook(path: Path, request: Request) -> Grid:
    import python_calamine as calamine

    try:
        parts = {}
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts = {part.filename: part.file_size for part in archive.infolist()}
        limits.check(sum(parts.values()), "bytes", f"{path.name}, unpacked,", "Save it as CSV or Parquet.")
        is_ods = "content.xml" in parts
        with path.open("rb") as stream, calamine.load_workbook(stream) as book:
            titles = [s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
            load = partial(book.get_sheet_by_name, load_merged_cells=not is_ods)
            sheet = _choose_sheet(load, titles, request)
        limits.check_shape(sheet.total_height, sheet.total_width + 1, path.name)
        values = np.array(sheet.to_python(skip_empty_area=False) or [[""]], dtype=object)
        merges = list(_ods_merges(path, sheet.name)) if is_ods else sheet.merged_cell_ranges
        for row, column in _uncalculated(path, sheet.name) if "xl/workbook.xml" in parts else []:
            values = _reaching(values, row, column)
            values[row, column] = UNCALCULATED
    except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, OSError) as error:
        raise InputError(
            f"{path.name} cannot be read as an {path.suffix[1:].lower()} workbook ({error})."
        ) from error
    for merge in merges:
        _fill(values, merge)
    columns = [pa.array(map(cell_text, column), pa.large_string()) for column in values.T]
    rows = RawRows(columns, np.arange(1, len(values) + 1), np.full(len(values), len(columns)))
    grid = arrange(rows, f"Sheet {sheet.name!r}", "row", request)
    notes = [f"Read the sheet {sheet.name!r}; --sheet picks another."] if len(titles) > 1 else []
    return replace(grid, notes=(*notes, *grid.notes))


def _fill(values: np.ndarray, merge: Merge) -> None:
    """Text that is merged across columns is a title or a remark, and not a value of each."""
    (top, left), (bottom, right) = merge
    block = values[top : bottom + 1, left : right + 1]
    if block.size:
        # pandas overstates the span in ods files, so the next filled cell ends it.
        height = 1 + np.append(block[1:, 0] != "", True).argmax()
        block[:height, : 1 if isinstance(block[0, 0], str) else None] = block[0, 0]


def _reaching(values: np.ndarray, row: int, column: int) -> np.ndarray:
    lacking = np.maximum(np.array([row, column]) + 1 - values.shape, 0)
    return np.pad(values, [(0, count) for count in lacking], constant_values="") if lacking.any() else values


def _choose_sheet(load: Callable[[str], Any], titles: list[str], request: Request) -> Any:
    if (wanted := request.options.sheet) is not None:
        found = Names([tidy(title) for title in titles]).matches(wanted)
        if not found:
            raise InputError(f"--sheet: there is no sheet {wanted!r}. The sheets are {quoted(titles, 30)}.")
        return load(next(title for title in titles if tidy(title) == found[0]))
    names = set(map(name_key, request.expected))

    def promise(sheet: Any) -> tuple[int, bool]:
        rows = [cells for row in sheet.to_python(nrows=40) if filled(cells := list(map(cell_text, row))) > 1]
        return max((len(names & set(map(name_key, cells))) for cells in rows[:-1]), default=0), len(rows) > 1

    sheets = [load(title) for title in titles]
    scores = [promise(sheet) for sheet in sheets]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores)[1]:
        raise InputError(
            f"The sheets {quoted(s.name for s in best)} each hold a table. Choose one with --sheet."
        )
    return best[0]


def _uncalculated(path: Path, title: str) -> list[tuple[int, int]]:
    """The formulas that a program wrote with no result, or with 0 in place of every result."""
    with zipfile.ZipFile(path) as archive:
        book, links = archive.read("xl/workbook.xml"), archive.read("xl/_rels/workbook.xml.rels")
        entry = next(
            s for s in ElementTree.fromstring(book).iterfind(".//{*}sheet") if s.get("name") == title
        )
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        part = {each.get("Id"): each.attrib["Target"] for each in ElementTree.fromstring(links)}[link]
        formulas = _FORMULA.findall(archive.read(part[1:] if part.startswith("/") else f"xl/{part}"))
    pending = b"fullCalcOnLoad" in book and all(result in (b"", b"0") for *_, result in formulas)
    return [
        (int(row) - 1, sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1])) - 1)
        for letters, row, attributes, result in reversed(formulas)
        if pending or not (result or b't="str"' in attributes)
    ]


def _ods_merges(path: Path, title: str) -> Iterator[Merge]:
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    tables = ElementTree.fromstring(content).iter(f"{_ODS}table") if b"-spanned" in content else []
    top = 0
    for row in (r for t in tables if t.get(f"{_ODS}name") == title for r in t.iter(f"{_ODS}table-row")):
        left = 0
        for cell in row:
            down, across = (
                int(cell.get(f"{_ODS}number-{way}-spanned", 1)) or 1 for way in ("rows", "columns")
            )
            if down * across > 1:
                yield (top, left), (top + down - 1, left + across - 1)
            left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        top += int(row.get(f"{_ODS}number-rows-repeated", 1))
