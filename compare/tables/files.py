"""Open a CSV, TSV, xlsx or Parquet file, or a data frame, as a grid of cells."""

import csv
import io
import os
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from compare.tables import limits
from compare.tables.layout import HEAD_ROWS, Grid, Row, arrange, filled, nonblank
from compare.tables.names import Names, distinct, name_key, quoted, tidy
from compare.tables.options import Options
from condmodel.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

# Unicode, and the code pages in which Windows saves text. Of equally plausible ones the earlier wins.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949"]
_SEPARATORS = "\t;,|"  # on a tie the earlier wins, since a comma is the likeliest to be part of a value
_UNREAD = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".gz", ".zip", ".dta", ".sav", ".rds", ".feather"}


def open_grid(source: Source, options: Options, expected: Collection[str] = ()) -> Grid:
    """Read the cells. The `expected` column names help to find the sheet and the header."""
    if isinstance(source, pd.DataFrame):
        return _frame(source)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    limits.check(path.stat().st_size, "bytes", path.name, "Keep a sample of the rows.")
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise InputError(
            f"{path.name}: {suffix} files are not read. Save the table as CSV, TSV, xlsx or Parquet."
        )
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path, options, expected)
    return _text(path, options, expected)


def _frame(frame: pd.DataFrame) -> Grid:
    limits.check_shape(len(frame), len(frame.columns), "The data frame")
    names = distinct([tidy(str(name)) for name in frame.columns])
    return _typed(names, [_series(column) for _, column in frame.items()], len(frame), "The data frame")


def _series(column: pd.Series) -> pa.Array:
    """What is neither a real number, a time nor a category is read from its text."""
    is_typed = column.dtype.kind in "biufM" or isinstance(column.dtype, pd.CategoricalDtype)
    return pa.array(column if is_typed else column.astype("str"), from_pandas=True)


def _parquet(path: Path) -> Grid:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            limits.check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from error
    return _typed(
        distinct([tidy(name) for name in table.column_names]), table.columns, table.num_rows, path.name
    )


def _typed(names: list[str], columns: list[Any], rows: int, owner: str) -> Grid:
    if not rows:
        raise InputError(f"{owner} has no rows of data.")
    whole = [column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column for column in columns]
    return Grid(dict(zip(names, whole, strict=True)), np.arange(1, rows + 1), place="row")


def _workbook(path: Path, options: Options, expected: Collection[str]) -> Grid:
    import openpyxl

    with warnings.catch_warnings(), path.open("rb") as stream:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and other parts that hold no data
        try:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
            limits.check(unpacked, "bytes", f"{path.name}, unpacked,", "Save it as CSV or Parquet.")
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, options.sheet, expected)
            grid = arrange(_sheet_rows(sheet), f"Sheet {sheet.title!r}", "row", options.header, expected)
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(
                f"{path.name} cannot be read as an xlsx workbook ({error}). Save it again."
            ) from error
    notes = [f"Read the sheet {sheet.title!r}; --sheet picks another."] if len(book.worksheets) > 1 else []
    return replace(grid, notes=(*notes, *grid.notes))


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # the stated size is often wrong, in either direction
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield line, [_sheet_cell(value) for value in values]


def _sheet_cell(value: Any) -> str:
    """A stored 1.234 becomes 1.2340, which no decimal mark can turn into 1234."""
    text = "" if value is None else str(value)
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." and text[-3:].isdigit() else text


def _choose_sheet(sheets: list[Any], wanted: str | None, expected: Collection[str]) -> Any:
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        found = Names([tidy(title) for title in titles]).matches(wanted)
        if not found:
            raise InputError(f"--sheet: there is no sheet {wanted!r}. The sheets are {quoted(titles, 30)}.")
        return next(sheet for sheet in sheets if tidy(sheet.title) == found[0])
    names = set(map(name_key, expected))

    def promise(sheet: Any) -> tuple[int, bool]:
        rows = [cells for _, cells in islice(nonblank(_sheet_rows(sheet)), 20) if filled(cells) > 1]
        return max((len(names & set(map(name_key, cells))) for cells in rows[:-1]), default=0), len(rows) > 1

    scores = [promise(sheet) for sheet in sheets]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores)[1]:
        raise InputError(
            f"The sheets {quoted(s.title for s in best)} each hold a table. Choose one with --sheet."
        )
    return best[0]


def _encoding(data: bytes, name: str) -> str:
    # A table does not look like prose, so the library is told to reject nothing for looking odd.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(f"{name} is not text in a known encoding. Save it as UTF-8 CSV, or give --encoding.")
    chaos = {encoding: match.chaos for match in matches for encoding in match.could_be_from_charset}
    return min(chaos, key=lambda e: (not e.startswith("utf"), round(chaos[e], 1), _ENCODINGS.index(e)))


def _text_rows(data: bytes, encoding: str, separator: str, strict: bool = True) -> Iterator[Row]:
    stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    lines = (line.removeprefix("\ufeff") for line in stream)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"Line {line} cannot be split into fields ({error}). Close the quotation that opens there, "
                "write a quotation mark inside a value twice, or give --separator."
            ) from error


def _separator(data: bytes, encoding: str) -> str:
    """The separator under which most of the first rows have one and the same number of fields."""

    def agreement(separator: str) -> float:
        rows = islice(nonblank(_text_rows(data, encoding, separator, strict=False)), HEAD_ROWS)
        widths = Counter(len(cells) for _, cells in rows)
        return max((count for width, count in widths.items() if width > 1), default=0) / max(
            widths.total(), 1
        )

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0.2 else ","


def _check_size(path: Path) -> None:
    """Count line ends and separators, a block at a time, before the file is held in memory."""
    counts: Counter[str] = Counter()
    with path.open("rb") as stream:
        while block := stream.read(2**24):
            counts.update({mark: block.count(mark.encode()) for mark in "\n\r" + _SEPARATORS})
            rows, fields = max(counts["\n"], counts["\r"]), max(counts[mark] for mark in _SEPARATORS)
            limits.check(rows - 1, "rows", path.name, "Keep a sample of the rows.")
            limits.check(fields // (rows + 1), "columns", path.name, "Keep fewer columns.")
            limits.check(fields, "cells", path.name, "Keep a sample of the rows, or fewer columns.")


def _text(path: Path, options: Options, expected: Collection[str]) -> Grid:
    _check_size(path)
    data = path.read_bytes()
    encoding = options.encoding or _encoding(data, path.name)
    try:
        separator = options.separator or _separator(data, encoding)
        grid = arrange(_text_rows(data, encoding, separator), path.name, "line", options.header, expected)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path.name} cannot be read as {encoding} ({error}). Give another --encoding."
        ) from error
    guessed = options.encoding is None and not encoding.startswith("utf")
    notes = [f"Read as {encoding} text; if letters look wrong, give --encoding."] if guessed else []
    return replace(grid, notes=(*notes, *grid.notes), separator=separator)
