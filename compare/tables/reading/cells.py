"""Read a column as numbers, dates or text. What is ambiguous is an error, never a guess."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading import dates, levels, numbers, times
from compare.tables.reading.column import MULTIPLES, Column, Parsed, Style, checked, intruded
from compare.tables.reading.layout import UNCALCULATED, Grid
from compare.tables.reading.names import quoted
from compare.tables.reading.numbers import characters, mask, matches
from compare.tables.reading.options import Options
from condmodel.errors import InputError

_LIMIT = r"^(?:[<>]=?|[≤≥]) ?"


class _UndecidedMark(InputError):
    """A column such as 1.234, 5.678, which the file's other columns may settle."""


def parse_columns(
    grid: Grid, names: Collection[str], options: Options, styles: Mapping[str, Style]
) -> dict[str, Parsed]:
    """Read the named columns. Those in `styles` must be of that kind; the others' kinds are inferred."""
    parsed: dict[str, Parsed] = {}
    undecided: dict[str, _UndecidedMark] = {}
    for name in names:
        try:
            column = Column(name, grid, options, styles.get(name))
            parsed[name] = times.from_compact(column, _parse(column, options.decimal))
        except _UndecidedMark as doubt:
            undecided[name] = doubt
    marks = _decimal_marks(each.style for each in parsed.values()) or _decimal_marks(styles.values())
    for name, error in undecided.items():
        # With no other evidence a point is a decimal point, except among semicolons, which come from places
        # where 1.234 is a whole number.
        pointed = b"," not in characters(as_text(grid.columns[name])) and grid.separator != ";"
        known = marks or ({"."} if pointed else set())
        if len(known) != 1:
            raise InputError(str(error))
        parsed[name] = _parse(Column(name, grid, options, styles.get(name)), min(known))
    return {name: parsed[name] for name in names}


def _decimal_marks(styles: Iterable[Style]) -> set[str]:
    return {str(style.convention) for style in styles} & {".", ","}


def as_text(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.cast(cells, pa.large_string()))


def _parse(column: Column, decimal: str | None) -> Parsed:
    cells, kind = column.grid.columns[column.name], column.style.kind if column.style else None
    if pa.types.is_dictionary(cells.type):  # declared to be categories
        if kind in (None, "text"):
            return _text(column, cells)
        cells = _uncoded(column, cells).dictionary_decode()
    if kind in (None, "date") and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return checked(column, dates.days(cells.to_pandas()), Style("date", zone=dates.zone(cells)))
    if kind in (None, "number") and (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        return checked(column, numbers.floats(cells), Style("number", unit=""))
    if not pa.types.is_large_string(cells.type):
        cells = as_text(cells)
    text, numeric = characters(cells), kind in (None, "number")
    if numeric and b"n" not in text and b"N" not in text and (found := _plain(column, cells, decimal)):
        return found
    if UNCALCULATED.encode() in text and (pending := mask(pc.equal(cells, UNCALCULATED))).any():
        raise InputError(
            f"Column {column.name!r} holds formulas that were never calculated (row "
            f"{column.grid.lines[pending.argmax()]}). Open the workbook and save it again, or give --drop."
        )
    if kind == "text":
        return _text(column, cells)
    if kind is None and text.isascii() and not any(digit in text for digit in b"0123456789"):
        words = _text(column, cells)
        if not {level.lower() for level in words.style.levels or ()} <= set(levels.MISSING):
            return words
    values = levels.blanked(cells, column.options.missing)
    if numeric and (found := _plain(column, values, decimal)):
        return found
    values = as_text(values)
    found = times.as_serial(column, values) if kind == "number" else None
    if found is None and numeric:
        found = times.as_clock(column, values) or _number(column, values, decimal)
    if found is None and kind != "number":
        found = times.as_dates(column, values)
    return found or _text(column, cells)


def _is_code(column: Column, cells: pa.Array, text: bytes) -> bool:
    """Whole numbers such as 01234 are codes, and so are long ones that floats cannot tell apart."""
    if column.style is not None or not text.isdigit():
        return False
    if not (odd := matches(cells, r"^(0\d\d|\d{16})")).any():
        return False
    spelt = pc.unique(cells.filter(odd))
    return bool(matches(spelt, "^0").any()) or len(np.unique(numbers.floats(spelt))) < len(spelt)


def _plain(column: Column, cells: pa.Array, decimal: str | None) -> Parsed | None:
    """The quick way, for numbers with one kind of mark at most, which can only be the decimal one."""
    text, separator = characters(cells), column.grid.separator
    marks = [mark for mark in ".," if mark.encode() in text]
    if len(marks) > 1 or (values := numbers.plain(cells)) is None:
        return None
    if not marks:
        return None if _is_code(column, cells, text) else checked(column, values, Style("number", unit=""))
    mark = marks[0]
    is_stored = mark == "." and separator is None  # a workbook's numbers have no mark, to show or to overrule
    is_settled = decimal == mark or (decimal is None and mark == "." and separator == ",")
    if (decimal not in (None, mark) and not is_stored) or (not is_settled and numbers.like_groups(cells)):
        return None
    return checked(column, values, Style("number", None if is_stored else mark, ""))


def _number(column: Column, cells: pa.Array, decimal: str | None) -> Parsed | None:
    present, style = mask(cells.is_valid()), column.style
    if _is_code(column, cells, characters(cells.drop_null())):
        return None
    if style is None and matches(cells, r"^\(\d+\)$")[present].all():
        return None
    if style and matches(cells, f"(?i)^({'|'.join(levels.ANSWERS)})$")[present].all():
        truth = np.where(present, matches(cells, "(?i)^[ty]"), np.nan)
        if not style.span or set(style.span) <= {0, 1}:
            return checked(column, truth, Style("number", unit=""))
    written = numbers.signed(numbers.normalised(cells))
    cells, unit = numbers.without_unit(written)
    bare = mask(pc.equal(cells, written)) & ~matches(cells, r"^0([.,]0*)?$") & (unit in MULTIPLES)
    censored, below = matches(cells, _LIMIT + r"[-+.,]?\d"), matches(cells, "^[<≤]")
    cells = pc.replace_substring_regex(cells, _LIMIT, "") if censored.any() else cells
    readable = {mark: numbers.readable(cells, mark) & ~bare for mark in ".,"}
    mark = decimal or max(readable, key=lambda mark: readable[mark].sum())
    bad = present & ~readable[mark]
    if bad.any() and (readable["."] | readable[","])[present].all():
        raise column.doubt(
            bad,
            f", which is no number with the decimal mark {mark!r}. Write all numbers in one way, or give "
            "--decimal, or --text COLUMN for categories.",
        )
    if bad.any():
        if style or intruded(cells, readable[mark], bad):
            raise column.refuse(f"numbers in {unit}" if unit else "numbers", bad)
        if len(units := numbers.mixed_units(written)) > 1:
            problem = f", among numbers in {quoted(units)}. Write all in one unit, or give --text COLUMN."
            raise column.doubt(bad, problem)
        return None
    marked = matches(cells, "[.,]")
    if censored.any() and column.options.censored is None:
        measured = present & ~censored
        if not (style or marked[measured].any() or intruded(written, measured, censored)):
            return None  # bands such as 0, 1, 2, >2
        raise column.doubt(
            censored,
            ", a limit in place of a measurement. Give --censored limit to read it as the limit, --censored "
            "half for half of a lower limit, --missing VALUE, or --text COLUMN for categories.",
            "numbers, but also ",
        )
    if decimal is None and numbers.like_groups(cells):
        problem = (
            ", whose mark could start the decimals or separate thousands. Give --decimal . or --decimal ,"
        )
        raise _UndecidedMark(str(column.doubt(marked, problem)))
    values = numbers.convert(cells, mark) / np.where(below & (column.options.censored == "half"), 2, 1)
    parsed = checked(column, values, Style("number", mark if marked.any() else None, unit))
    remark = f"{censored.sum():,} beyond a limit, by --censored {column.options.censored}"
    return replace(parsed, remark=remark) if censored.any() else parsed


def _uncoded(column: Column, cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """The cells as text. Of a code and its label, new rows get the one that the training rows had."""
    style, texts = column.style or Style("text"), as_text(cells.dictionary)
    own = column.grid.labels.get(column.name, {}).items() if style.span or style.levels else ()
    if other := {label: code for code, label in own} | dict(style.labels):
        known, labels = set(style.levels or ()), dict(style.labels)
        spelt = (text if text in known else other.get(levels.code(text), text) for text in texts.to_pylist())
        texts = pa.array([text if text in known else labels.get(text, text) for text in spelt], texts.type)
    return pa.DictionaryArray.from_arrays(cells.indices, texts, ordered=cells.type.ordered)


def _text(column: Column, cells: pa.Array) -> Parsed:
    style = column.style or Style("text")
    coded = _uncoded(column, cells if pa.types.is_dictionary(cells.type) else pc.dictionary_encode(cells))
    values, exact, remark = levels.categories(
        coded, column.options.missing, style.convention == "exact", style.levels
    )
    labels = tuple(column.grid.labels.get(column.name, {}).items())
    style = Style("text", "exact" if exact else None, levels=tuple(values.categories), labels=labels)
    return Parsed(values, style, remark)
