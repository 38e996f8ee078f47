"""Read a column as numbers, dates or text. What is ambiguous is an error, never a guess."""

from collections.abc import Collection, Iterable, Mapping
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

    def __init__(self, message: str, mark: str) -> None:
        super().__init__(message)
        self.mark = mark


@dataclass(frozen=True)
class _Column:
    name: str
    grid: Grid
    options: Options

    def first(self, among: np.ndarray) -> str:
        """The first of these cells, and where it stands."""
        row = int(among.argmax())
        cell = self.grid.columns[self.name][row].as_py()
        return f"{quoted([cell])} ({self.grid.place} {self.grid.lines[row]})"

    def refuse(self, expected: str, bad: np.ndarray) -> InputError:
        more = f" and {bad.sum() - 1:,} more like it" if bad.sum() > 1 else ""
        return InputError(
            f"Column {self.name!r} holds {expected}, but also {self.first(bad)}{more}. Correct the cell, or "
            "give --missing VALUE if it marks a missing value, --text COLUMN for categories, "
            "or --drop COLUMN."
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
        except _UndecidedMark as doubt:
            undecided[name] = doubt
    marks = _decimal_marks(column.style for column in parsed.values()) or _decimal_marks(styles.values())
    for name, error in undecided.items():
        # With no other evidence a point is a decimal point, except among semicolons, which come from places
        # where 1.234 is a whole number.
        known = marks or ({"."} if error.mark == "." and grid.separator != ";" else set())
        if len(known) != 1:
            raise InputError(str(error))
        parsed[name] = _parse(_Column(name, grid, options), styles.get(name), min(known))
    return {name: parsed[name] for name in names}


def _decimal_marks(styles: Iterable[Style]) -> set[str]:
    return {style.convention for style in styles if style.kind == "number" and style.convention}


def as_text(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.cast(cells, pa.large_string()))


def _blanked(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    marked = pc.is_in(pc.utf8_lower(cells), pa.array([mark.strip().lower() for mark in marks], cells.type))
    return pc.if_else(marked, None, cells)


def _parse(column: _Column, style: Style | None, decimal: str | None) -> Parsed:
    cells, options = column.grid.columns[column.name], column.options
    if pa.types.is_dictionary(cells.type):  # declared to be categories
        cells, style = cells.dictionary_decode(), style or Style("text")
    kind = style.kind if style else None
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
    """Whether the unreadable cells are slips or marks among readable ones, and not levels of a category."""
    if good.sum() <= bad.sum():
        return False
    varied = pc.count_distinct(cells.filter(good)).as_py() > 10
    few_marks = pc.count_distinct(cells.filter(bad)).as_py() <= 5
    return bad.sum() <= max(1, 0.01 * good.sum()) or (varied and (few_marks or bad.sum() <= 0.1 * good.sum()))


def _number(column: _Column, cells: pa.Array, style: Style | None, decimal: str | None) -> Parsed | None:
    if style is None and _zero_padded(cells):
        return None
    if plain := _plain(column, cells, decimal):
        return _finite(column, plain)
    cells, unit = numbers.without_unit(numbers.normalised(cells))
    present = mask(cells.is_valid())
    readable = {mark: numbers.readable(cells, mark) for mark in ".,"}
    mark = decimal or max(readable, key=lambda mark: readable[mark].sum())
    bad = present & ~readable[mark]
    if bad.any() and (readable["."] | readable[","])[present].all():
        raise InputError(
            f"Column {column.name!r} holds {column.first(bad)}, which is no number with the decimal mark "
            f"{mark!r}. Write all numbers in one way, or give --decimal, or --text COLUMN for categories."
        )
    if bad.any():
        if style or _intruded(cells, readable[mark], bad):
            raise column.refuse("numbers", bad)
        return None
    if style and style.unit is not None and unit not in ("", style.unit):
        before = style.unit or "no unit"
        raise InputError(f"Column {column.name!r} is in {unit}, but had {before} in training. Convert it.")
    if decimal is None and numbers.like_groups(cells):
        raise _UndecidedMark(
            f"Column {column.name!r} holds {column.first(numbers.marked(cells))}, whose mark could start "
            "the decimals or separate thousands. Give --decimal . or --decimal ,",
            "," if numbers.contains(cells, ",") else ".",
        )
    convention = mark if numbers.marked(cells).any() else None
    return _finite(column, Parsed(numbers.convert(cells, mark), Style("number", convention, unit)))


def _zero_padded(cells: pa.Array) -> bool:
    """Whole numbers such as 01234 are codes."""
    if not pc.any(pc.starts_with(cells, "0")).as_py() or not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return False
    return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 2))).as_py())


def _plain(column: _Column, cells: pa.Array, decimal: str | None) -> Parsed | None:
    """The quick way, for numbers with one kind of mark at most, which can only be the decimal one."""
    values = numbers.plain(cells)
    if values is None:
        return None
    marks = [mark for mark in ".," if numbers.contains(cells, mark)]
    if not marks:
        return Parsed(values, Style("number", unit=""))
    mark, separator = marks[0], column.grid.separator
    is_stored = (
        mark == "." and separator is None
    )  # a workbook's or a frame's numbers have no mark to overrule
    is_settled = decimal == mark or (decimal is None and mark == "." and separator == ",")
    if len(marks) > 1 or (decimal not in (None, mark) and not is_stored):
        return None
    if not is_settled and numbers.like_groups(cells):
        return None
    return Parsed(values, Style("number", mark, ""))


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
            f"Column {column.name!r} holds dates such as {column.first(differ)}, which could start with "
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
