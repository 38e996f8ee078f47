"""Find the table among a sheet's or a text file's rows: its header, its data, and what is neither."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading.levels import MISSING
from compare.tables.reading.names import distinct, name_key, quoted, tidy
from compare.tables.reading.numbers import mask
from compare.tables.reading.options import Options
from condmodel.errors import InputError

UNCALCULATED = "=?"  # stands for a formula whose result the workbook does not hold

_HEAD_ROWS, _FOOT_ROWS = 100, 10
_NUMBER = re.compile(r"\s*[-+−<>($€£]*[.,]?\d[-\d.,:/\sT]*([eE][-+]?\d+)?[%)Z]?\s*")  # or a date
_UNIT = re.compile(
    r"(?i)[\[({].*[\])}]|.*[%°/$€£²³µ].*|[kmcnu]?[gmls]|mol|mmhg|[kh]?pa|lbs?|in|ft|min|h|(year|month|week|day)s"
    r"|yrs?|eur|usd|gbp|units?|pp[mb]|bpm"
)
_NOTE = re.compile(r"(?i)(sources?|notes?): .*|```")
_REMARK = re.compile(r"[*#©(].*|.*: .*|(\S+ ){4}.*")


@dataclass(frozen=True)
class Request:
    """What the user said, the column names to look for, and whether the rows are new ones to predict."""

    options: Options
    expected: Collection[str]
    new: bool


@dataclass(frozen=True)
class RawRows:
    """All of a file's rows as columns of text, with the line and the number of fields of each."""

    columns: list[pa.Array]
    lines: np.ndarray
    fields: np.ndarray

    def row(self, row: int) -> list[str]:
        return [cells[row].as_py().strip() for cells in self.columns[: self.fields[row]]]

    def unlike(self, rows: np.ndarray, values: Sequence[str], start: int = 0) -> np.ndarray:
        """`rows` without those whose cells, from column `start` on, are `values` and then empty."""
        alike = rows
        for j, cells in enumerate(self.columns[start:]):
            if not len(alike):
                return rows
            picked = pc.utf8_trim_whitespace(cells.take(alike))
            alike = alike[mask(pc.equal(picked, values[j] if j < len(values) else ""))]
        return rows[~np.isin(rows, alike)]


@dataclass(frozen=True)
class Grid:
    """Named columns of cells, as text or as the file's own types, and the line that each row came from.

    `index` names the columns that were saved as a pandas index. `labels` has, for a column whose codes were
    replaced by their labels, the label of each code.
    """

    columns: dict[str, pa.Array]
    lines: np.ndarray
    notes: tuple[str, ...] = ()
    place: str = "line"
    separator: str | None = None
    index: tuple[str, ...] = ()
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def without(self, rows: Sequence[int], reason: str) -> "Grid":
        if not len(rows):
            return self
        kept = np.delete(np.arange(len(self.lines)), rows)
        note = f"Left out {self.place} {listed(self.lines[rows])}: {reason}."
        columns = {name: cells.take(kept) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept], notes=(*self.notes, note))


def listed(lines: np.ndarray) -> str:
    return ", ".join(map(str, lines[:8])) + (", …" if len(lines) > 8 else "")


def cell_text(value: Any) -> str:
    """A stored value as text that means the same: 1.234 becomes 1.2340, which no mark can turn into 1234."""
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    if not isinstance(value, float | np.floating):
        return text
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text.removesuffix(".0")


def filled(cells: Iterable[str]) -> int:
    return sum(map(bool, cells))


def _numbers(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells[:200] if _NUMBER.fullmatch(cell))


def _header_position(head: list[list[str]], expected: Collection[str]) -> int:
    """Titles and export details fill fewer cells than the table does."""
    counts = [filled(cells) for cells in head]
    start = next((i for i, cells in enumerate(head) if not cells[0].startswith("# ")), 0)
    start -= bool(start and _numbers(head[start]))  # NumPy writes the header as a comment
    most = max(counts[start:])
    wide = [i for i in range(start, len(head)) if 2 * counts[i] > most or most <= 2]
    wanted = set(map(name_key, expected))

    def is_named(i: int) -> bool:
        return counts[i] >= min(most, 2) and not wanted.isdisjoint(map(name_key, head[i]))

    first = next(filter(is_named, wide[:20]), wide[0]) if wanted else wide[0]
    fuller = next((i for i in range(first + 1, len(head) - 1) if counts[i] > counts[first]), None)
    if fuller is None or (is_named(first) and not is_named(fuller)):
        return first
    if any(map(_numbers, head[first + 1 : fuller + 1])) and counts[first] > 2:
        return first
    return fuller if not _numbers(head[fuller]) and _numbers(head[fuller + 1]) else first


def _subheaders(body: list[list[str]], request: Request) -> int:
    """How many rows below the header hold units, or a survey's questions and their codes."""
    for count, cells in enumerate(body[:3], 1):
        if all(cell.startswith('{"') for cell in cells if cell):
            return count
    marks = {*MISSING, *map(str.lower, request.options.missing)}
    count = next((i for i, cells in enumerate(body[:4]) if _numbers(cells)), 0)
    if not count:
        return 0
    data = list(zip(*body[count:], strict=False))
    numeric = [0 < _numbers(cells) == sum(c.lower() not in marks for c in cells) for cells in data]
    for position, cells in enumerate(body[:count]):
        if set(cells) == {"", "-"}:  # numbers that have no unit
            continue
        words = [(c, j) for j, c in enumerate(cells[: len(data)]) if c.lower() not in marks]
        above_numbers = [cell for cell, j in words if numeric[j]]
        plain = all(_UNIT.fullmatch(c) for c, _ in words) or len({c for c in above_numbers if " " in c}) > 1
        unsure = request.new or len(body) - count < 3
        if not above_numbers or any(c in data[j] for c, j in words) or (unsure and not plain):
            return position
    return count


def _footnotes(rows: RawRows, data: np.ndarray, width: int, new: bool) -> int:
    """How many of the last rows are remarks: one cell of text, which is not a value of its column."""
    last = data[-_FOOT_ROWS - 1 :]
    count = 0
    for row, above in zip(last[:0:-1], last[-2::-1], strict=True):
        cells = rows.row(row)
        text = max(cells, key=len)
        if width < 2 or filled(cells) > 1 or _NUMBER.fullmatch(text):
            break
        short, apart = len(cells) < width, int(row > above + 1)
        signs = short + apart + bool(_REMARK.fullmatch(text))
        likely = signs > 1 if new else signs or (width > 2 and " " in text)
        if not (likely or _NOTE.fullmatch(text)):
            break
        if not short and pc.sum(pc.equal(rows.columns[cells.index(text)], text)).as_py() > 1:
            break
        count += 1
    return count


def _check_widths(rows: RawRows, data: np.ndarray, header: list[str]) -> None:
    """Only empty cells may be cut, and unnamed ones added."""
    named = max((j for j, name in enumerate(header, 1) if name), default=0)
    bad = rows.fields[data] < named
    if len(rows.columns) > len(header):
        bad |= np.isin(data, rows.unlike(data, [], len(header)))
    for row in data[bad][:1]:
        raise InputError(
            f"Line {rows.lines[row]} has {rows.fields[row]} fields, but the header has {len(header)}: "
            f"{quoted(rows.row(row), 4)}. Complete the row, put quotes around values that "
            "hold the separator, or give --separator, --header or --skip."
        )


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R's write.table gives the column of row names no field in the header."""
    longer = len(header) > 1 and all(len(cells) == len(header) + 1 for cells in body)
    return longer and any(cells[-1] for cells in body) and len({cells[0] for cells in body}) == len(body)


def arrange(rows: RawRows, owner: str, place: str, request: Request) -> Grid:
    """Build the grid. A row that holds one of the expected names is preferred as the header."""
    options = request.options
    used = (rows.lines >= (options.header or 1)) & ~np.isin(rows.lines, options.skip)
    data = rows.unlike(np.flatnonzero(used), [])
    if not len(data):
        raise InputError(
            f"{owner} is empty" + (f" from {place} {options.header} on." if options.header else ".")
        )
    head = [rows.row(row) for row in data[: max(8, min(_HEAD_ROWS, 20_000 // len(rows.columns)))]]
    position = 0 if options.header else _header_position(head, request.expected)
    header, body = head[position], head[position + 1 :]
    notes = [f"The header is {place} {rows.lines[data[position]]}; what stands above it is left out."][
        :position
    ]
    data = rows.unlike(data[position + 1 :], header)
    above = _subheaders([cells for cells in body if cells != header], request)
    below = _footnotes(rows, data[above:], len(header), request.new)
    for left, what in (data[:above], "units or descriptions"), (data[len(data) - below :], "notes"):
        if len(left := left[~np.isin(rows.lines[left], options.include)]):
            notes.append(f"Left out {place} {listed(rows.lines[left])}: {what}. Overrule with --include.")
            data = data[~np.isin(data, left)]
    if not len(data):
        raise InputError(f"{owner} has a header but no rows of data.")
    if _has_row_names(header, body[above : len(data)]):
        header = ["", *header]
    _check_widths(rows, data, header)
    whole = data[-1] - data[0] + 1 == len(data)
    columns = [
        (tidy(name), cells.slice(data[0], len(data)) if whole else cells.take(data))
        for name, cells in zip(header, rows.columns, strict=False)
    ]
    columns = [
        (n, c) for n, c in columns if n or pc.any(pc.not_equal(pc.utf8_trim_whitespace(c), "")).as_py()
    ]
    names = distinct([name for name, _ in columns])
    return Grid(dict(zip(names, (c for _, c in columns), strict=True)), rows.lines[data], tuple(notes), place)
