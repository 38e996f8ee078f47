"""Decide whether a column holds numbers, dates or text, and read it so. Ambiguity is an error, never a guess."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables import dates, numbers
from compare.tables.layout import Grid
from compare.tables.names import fold, quoted, tidy
from compare.tables.numbers import mask
from compare.tables.options import Options
from condmodel.errors import InputError

Kind = Literal["number", "date", "text"]

_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"]
MISSING_IN_TEXT = ["", "?", "n/a", "nan", "<na>", "null", "\\n", *_ERRORS]
# These could be categories, so they mean "missing" only among numbers and dates.
MISSING = [
    *MISSING_IN_TEXT,
    "na",
    "n.a.",
    "nat",
    "none",
    "nil",
    "missing",
    "unknown",
    ".",
    "..",
    "-",
    "--",
    "–",
    "—",
]


@dataclass(frozen=True)
class Style:
    """How a column is written, so that new rows can be read in the same way.

    `convention` is a number's decimal mark, a date's order, or "exact" for text whose case matters.
    """

    kind: Kind
    convention: str | None = None
    unit: str | None = None  # "" for bare numbers; None where it is not known


@dataclass(frozen=True)
class Parsed:
    """Floats with NaN for missing (dates as days since 1970), or categories in order of first appearance."""

    values: np.ndarray | pd.Categorical
    style: Style
    remark: str = ""


class _UndecidedMark(InputError):
    """A column such as 1.234, 5.678, which the file's other columns may settle."""


@dataclass(frozen=True)
class _Column:
    name: str
    grid: Grid
    options: Options

    def at(self, row: int) -> str:
        cell = self.grid.columns[self.name][int(row)].as_py()
        return f"{quoted([cell])} ({self.grid.place} {self.grid.lines[row]})"

    def refuse(self, expected: str, bad: np.ndarray) -> InputError:
        more = f" and {bad.sum() - 1:,} more like it" if bad.sum() > 1 else ""
        return InputError(
            f"Column {self.name!r} holds {expected}, but also {self.at(int(bad.argmax()))}{more}. Correct the cell, "
            "or give --missing VALUE if it marks a missing value, --text COLUMN for categories, or --drop COLUMN."
        )


def parse_columns(
    grid: Grid, names: Collection[str], options: Options, styles: Mapping[str, Style]
) -> dict[str, Parsed]:
    """Read the named columns. Those in `styles` must be of that kind; the others' kinds are inferred."""
    parsed: dict[str, Parsed] = {}
    undecided: dict[str, _UndecidedMark] = {}
    for name in names:
        try:
            parsed[name] = _parse(_Column(name, grid, options), styles.get(name), options.decimal)
        except _UndecidedMark as error:
            undecided[name] = error
    marks = {column.style.convention for column in parsed.values() if column.style.kind == "number"} - {None}
    for name, error in undecided.items():
        known = marks or {styles[name].convention if name in styles else None} - {None}
        if len(known) != 1:
            raise InputError(str(error))
        parsed[name] = _parse(_Column(name, grid, options), styles.get(name), next(iter(known)))
    return {name: parsed[name] for name in names}


def as_text(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.cast(cells, pa.large_string()))


def _blanked(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    marked = pc.is_in(pc.utf8_lower(cells), pa.array([mark.strip().lower() for mark in marks], cells.type))
    return pc.if_else(marked, None, cells)


def _parse(column: _Column, style: Style | None, decimal: str | None) -> Parsed:
    cells, options = column.grid.columns[column.name], column.options
    kind = style.kind if style else None
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        raise InputError(
            f"Column {column.name!r} holds values of type {cells.type}. Leave it out with --drop."
        )
    if kind in (None, "date") and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return Parsed(dates.days(cells.to_pandas()), Style("date"))
    if kind in (None, "number") and (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        return _finite(column, Parsed(numbers.floats(cells), Style("number", unit="")))
    try:
        cells = as_text(cells)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {column.name!r} is not text or numbers. Leave it out with --drop."
        ) from error
    if style and kind == "text":
        return _text(cells, options, exact=style.convention == "exact")
    values = _blanked(cells, [*MISSING, *options.missing])
    found = _number(column, values, style, decimal) if kind != "date" else None
    if found is None and kind != "number":
        found = _date(column, values, style)
    return found or _text(cells, options, exact=False)


def _finite(column: _Column, parsed: Parsed) -> Parsed:
    """Blank the numbers that --missing names, however they are written, and refuse infinities."""
    values = np.asarray(parsed.values)
    if column.options.missing:
        marks = pd.to_numeric([mark.replace(",", ".") for mark in column.options.missing], errors="coerce")
        values = np.where(np.isin(values, marks), np.nan, values)
    if np.isinf(values).any():
        raise column.refuse("finite numbers", np.isinf(values))
    return replace(parsed, values=values)


def _intruded(cells: pa.Array, good: np.ndarray, bad: np.ndarray) -> bool:
    """Whether the unreadable cells are slips or marks among readable ones, rather than levels of a category."""
    if good.sum() <= bad.sum():
        return False
    varied = pc.count_distinct(cells.filter(good)).as_py() > 10
    few_marks = pc.count_distinct(cells.filter(bad)).as_py() <= 5
    return bad.sum() <= max(1, 0.01 * good.sum()) or (varied and (few_marks or bad.sum() <= 0.1 * good.sum()))


def _number(column: _Column, cells: pa.Array, style: Style | None, decimal: str | None) -> Parsed | None:
    if style is None and _zero_padded(cells):
        return None
    if decimal != "," and (plain := _plain(column, cells, decimal)):
        return _finite(column, plain)
    cells, unit = numbers.without_unit(numbers.normalised(cells))
    present = mask(cells.is_valid())
    readable = {mark: numbers.readable(cells, mark) for mark in ".,"}
    mark = decimal or max(readable, key=lambda mark: readable[mark].sum())
    bad = present & ~readable[mark]
    if (readable["."] | readable[","])[present].all() and bad.any():
        raise InputError(
            f"Column {column.name!r} holds {column.at(int(bad.argmax()))}, which is no number with the decimal "
            f"mark {mark!r}. Write all numbers in one way, or give --decimal, or --text COLUMN for categories."
        )
    if bad.any():
        if style or _intruded(cells, readable[mark], bad):
            raise column.refuse("numbers", bad)
        return None
    if style and style.unit is not None and unit not in ("", style.unit):
        raise InputError(
            f"Column {column.name!r} is in {unit}, but had {style.unit or 'no unit'} in training. Convert it."
        )
    either = bool((readable["."] == readable[","]).all())
    if either and decimal is None and numbers.like_groups(cells):
        raise _UndecidedMark(
            f"Column {column.name!r} holds {column.at(int(mask(pc.match_substring_regex(cells, '[.,]')).argmax()))}, "
            "whose mark could start the decimals or separate thousands. Give --decimal . or --decimal ,"
        )
    convention = decimal if either else mark
    remarks = [f"in {unit}" if unit else "", "decimal comma" if convention == "," else ""]
    parsed = Parsed(
        numbers.convert(cells, mark), Style("number", convention, unit), ", ".join(filter(None, remarks))
    )
    return _finite(column, parsed)


def _zero_padded(cells: pa.Array) -> bool:
    """Whole numbers such as 01234 are codes."""
    if not pc.any(pc.starts_with(cells, "0")).as_py() or not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return False
    return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 2))).as_py())


def _plain(column: _Column, cells: pa.Array, decimal: str | None) -> Parsed | None:
    """The quick way, for a column of numbers as a program writes them."""
    try:
        values = numbers.floats(cells)
    except pa.ArrowInvalid:
        return None
    if not pc.any(pc.match_substring(cells, ".")).as_py():
        return Parsed(values, Style("number", unit=""))
    # Semicolons come from places where 1.234 is a whole number.
    if decimal is None and column.grid.separator == ";" and numbers.like_groups(cells):
        return None
    return Parsed(values, Style("number", ".", ""))


def _date(column: _Column, cells: pa.Array, style: Style | None) -> Parsed | None:
    present, shaped = mask(cells.is_valid()), dates.readable(cells)
    if (present & ~shaped).any():
        if style or _intruded(cells, shaped, present & ~shaped):
            raise column.refuse("dates", present & ~shaped)
        return None
    given = column.options.dates or ("dmy" if dates.dotted(cells) else None)
    readings = {order: dates.convert(cells, order) for order in ([given] if given else ["dmy", "mdy"])}
    bad = {order: present & np.isnan(values) for order, values in readings.items()}
    possible = [order for order in readings if not bad[order].any()]
    if not possible:
        closest = min(bad.values(), key=np.sum)
        if style or 2 * closest.sum() < present.sum() or column.options.dates:
            raise column.refuse("dates", closest)
        return None
    if len(possible) == 1:
        return Parsed(readings[possible[0]], Style("date", possible[0]))
    differ = present & (readings["dmy"] != readings["mdy"])
    known = style.convention if style else None
    if differ.any() and known is None:
        raise InputError(
            f"Column {column.name!r} holds dates such as {column.at(int(differ.argmax()))}, which could start with "
            "the day or the month. Give --dates dmy or --dates mdy."
        )
    return Parsed(readings[known or "dmy"], Style("date", known))


def _text(cells: pa.Array, options: Options, exact: bool) -> Parsed:
    marks = ["", *options.missing] if exact else [*MISSING_IN_TEXT, *options.missing]
    encoded = pc.dictionary_encode(_blanked(cells, marks))
    spellings = [tidy(text) for text in encoded.dictionary.to_pylist()]
    indices = encoded.indices.fill_null(-1).to_numpy()
    keys = spellings if exact else [fold(text) for text in spellings]
    if len(set(keys)) == 1 < len(set(spellings)):  # AA, Aa, aa: case is all that tells the levels apart
        keys, exact = spellings, True
    level_of = pd.factorize(np.array(keys, dtype=object))[0]
    by_count = np.argsort(-np.bincount(indices[indices >= 0], minlength=len(keys)), kind="stable")
    commonest = by_count[np.unique(level_of[by_count], return_index=True)[1]]
    labels = [spellings[i] for i in commonest]
    merged = [i for i, text in enumerate(spellings) if text != labels[level_of[i]]]
    remark = f"{spellings[merged[0]]!r} read as {labels[level_of[merged[0]]]!r}" if merged else ""
    values = pd.Categorical.from_codes(np.append(level_of, -1)[indices], pd.Index(labels, dtype="str"))
    return Parsed(values, Style("text", "exact" if exact else None), remark)
