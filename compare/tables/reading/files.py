"""Open a file or a data frame as a grid of cells."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from compare.tables.reading import limits
from compare.tables.reading.delimited import read_delimited
from compare.tables.reading.layout import Grid, Request, cell_text
from compare.tables.reading.names import Names, distinct, tidy
from compare.tables.reading.options import Options
from compare.tables.reading.summaries import without_summaries
from compare.tables.reading.workbooks import read_workbook
from condmodel.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PACKAGES = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_UNREAD = {".numbers", ".json", ".zip", ".rds", ".rda", ".rdata", ".feather"}
_DURATION = re.compile(r"[DM]?TIME|HHMM|MMSS|HOUR")
_NO_ANSWER = re.compile(r"(?i)refus|know|missing|applic|answer|respon|ascertain|^(n/?a|dk|niu)$")


def open_grid(source: Source, options: Options, expected: Collection[str] = (), new: bool = False) -> Grid:
    """Read the cells. The `expected` column names help to find the sheet and the header.

    In `new` rows, which are to be predicted, whatever could be a row of data is one.
    """
    request = Request(replace(options, skip=(), include=()) if new else options, expected, new)
    if isinstance(source, pd.DataFrame):
        wanted = [name for name in source.index.names if Names(list(expected)).matches(str(name))]
        grid = _frame(source, "The data frame", wanted)
        return grid if new else without_summaries(grid, request)
    return without_summaries(_file(Path(source), request), request)


def _file(path: Path, request: Request) -> Grid:
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    limits.check(path.stat().st_size, "bytes", path.name, "Keep a sample of the rows.")
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise InputError(f"{path.name}: {suffix} files are not read. Save the table as CSV, xlsx or Parquet.")
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in _PACKAGES:
        return _package(path, request.options)
    return read_workbook(path, request) if suffix in _WORKBOOKS else read_delimited(path, request)


def _frame(frame: pd.DataFrame, owner: str, index: Collection[Any] = ()) -> Grid:
    """The frame's columns, after the levels of its index that `index` names."""
    limits.check_shape(len(frame), len(frame.columns), owner)
    if not len(frame):
        raise InputError(f"{owner} has no rows of data.")
    levels = [name for name in index if name is not None and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name).to_series()) for name in levels), *frame.items()]
    names = distinct([tidy(str(name)) for name, _ in columns])
    cells = {name: _cells(column) for name, (_, column) in zip(names, columns, strict=True)}
    return Grid(cells, np.arange(1, len(frame) + 1), place="row", index=tuple(names[: len(levels)]))


def _cells(column: pd.Series) -> pa.Array:
    """Real numbers, dates and categories keep their type. All else is read from its text."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _cells(column.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return _cells(column.dt.to_timestamp())
    if isinstance(dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), _cells(dtype.categories.to_series())
        return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0, ordered=bool(dtype.ordered))
    if dtype.kind not in "biufM" and not isinstance(dtype, pd.StringDtype):
        column = column.astype(object).map(cell_text, na_action="ignore").astype("string")
    elif dtype.kind == "f" and dtype.itemsize < 8:  # 0.1 in any width is 0.1
        column = pd.Series(column.to_numpy(f"f{dtype.itemsize}", na_value=np.nan).astype(str).astype(float))
    cells = pa.array(column, from_pandas=True)
    if isinstance(column.dtype, pd.StringDtype):
        cells = cells.cast(pa.large_string())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _parquet(path: Path) -> Grid:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            limits.check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
            stream.seek(0)
            frame = pd.read_parquet(stream)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from error
    return _frame(frame, path.name, frame.index.names)


def _package(path: Path, options: Options) -> Grid:
    """A file of Stata, SPSS or SAS. What it declares to be missing is missing."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{_PACKAGES[path.suffix.lower()]}")
    try:
        about = read(path, metadataonly=True, encoding=options.encoding)[1]
        limits.check_shape(about.number_rows or 0, about.number_columns, path.name)
        frame, about = read(path, encoding=options.encoding)
        # The library makes these times of day, so that 36 hours would be 12.
        if spans := [
            name for name, form in about.original_variable_types.items() if _DURATION.match(form or "")
        ]:
            seconds = read(path, encoding=options.encoding, usecols=spans, disable_datetime_conversion=True)[
                0
            ]
            frame = frame.assign(**{name: pd.to_timedelta(seconds[name], unit="s") for name in spans})
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path.name} cannot be read ({error}). Save it again, or give --encoding."
        ) from error
    single = [name for name in frame.select_dtypes(float) if about.readstat_variable_types[name] == "float"]
    frame = frame.astype(dict.fromkeys(single, "f4"))
    labelled = {
        n: labels for n, labels in about.variable_value_labels.items() if not Names(options.number).matches(n)
    }
    for name, labels in labelled.items():
        frame[name] = _labelled(frame[name], labels, about.variable_measure.get(name) == "ordinal")
    codes = {
        n: {cell_text(code): tidy(label) for code, label in labels.items()} for n, labels in labelled.items()
    }
    return replace(_frame(frame, path.name), labels=codes)


def _labelled(codes: pd.Series, labels: dict[Any, str], ordered: bool) -> pd.Series:
    """Codes that all have labels are categories. Among other numbers, a label such as "Refused" is a word."""
    if set(codes.dropna()) - {""} <= set(labels):
        levels = list(
            dict.fromkeys(labels[code] for code in sorted(labels, key=lambda c: (type(c) is str, c)))
        )
        return codes.map(labels).astype(pd.CategoricalDtype(levels, ordered))
    words = codes.map({code: label for code, label in labels.items() if _NO_ANSWER.search(label)})
    return words.astype(object).fillna(codes) if words.notna().any() else codes
