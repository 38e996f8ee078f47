"""Read a column as dates or as times, in the way that its cells or the training rows settle."""

from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading import dates, numbers
from compare.tables.reading.column import CLOCK_UNIT, Column, Parsed, Style, checked, intruded
from compare.tables.reading.numbers import characters, mask, matches

_TWO_FIELDS = "h:mm"  # the convention of durations such as 50:30, which may as well be minutes


def as_clock(column: Column, cells: pa.Array) -> Parsed | None:
    """Times of day and durations. A few cells such as 1:10 and 1:20 are ratios."""
    if b":" not in characters(cells):
        return None
    values, present = dates.clock(cells), mask(cells.is_valid())
    good = ~np.isnan(values)
    if (present & ~good).any():
        if good.any() and (column.style or intruded(cells, good, present & ~good)):
            raise column.refuse("times", present & ~good)
        return None
    if not column.style and matches(cells, r"^\d:\d\d$")[present].all() and len(pc.unique(cells)) <= 10:
        return None
    two_fields = matches(cells, r"^\d+:\d\d$")
    if (values[two_fields] > 1).any() and (present & ~two_fields).any():
        raise column.doubt(two_fields, ", which could be hours or minutes. Write all as h:mm:ss.")
    if column.style and column.style.convention == _TWO_FIELDS and (longer := present & ~two_fields).any():
        problem = ", but in training had times such as 50:30, in hours or minutes. Write all as h:mm:ss."
        raise column.doubt(longer, problem)
    convention = _TWO_FIELDS if (values[two_fields] > 1).any() else None
    return checked(column, values, Style("number", convention, CLOCK_UNIT))


def _written(column: Column, cells: pa.Array) -> tuple[np.ndarray, Style] | None:
    present, shaped, style = mask(cells.is_valid()), dates.readable(cells), column.style
    if (present & ~shaped).any():
        if style or intruded(cells, shaped, present & ~shaped):
            raise column.refuse("dates", present & ~shaped)
        return None
    given, century = column.options.dates, column.options.century
    # Two digits settle a year that is near the training file's, or else from 1969 to this year.
    first, last = 1969.0, date.today().year + 1.0
    if column.span:
        low, high = dates.year(np.array(column.span))
        margin = min(10, (99 - (high - low)) / 2)
        first, last = (low - margin, high + margin) if margin > 0 else (first, first)
    start = century or int(first)
    readings = {
        order: dates.convert(cells, order, start) for order in ([given] if given else dates.orders(cells))
    }
    bad = {order: present & np.isnan(values) for order, (values, _) in readings.items()}
    possible = [order for order in readings if not bad[order].any()]
    if not possible:
        closest = min(bad.values(), key=np.sum)
        if style or given or 2 * closest.sum() < present.sum():
            raise column.refuse("dates", closest)
        return None
    order = style.convention if style and style.convention in possible else possible[0]
    values, short = readings[str(order)]
    differ = present & np.any([readings[other][0] != values for other in possible], axis=0)
    if differ.any() and not (style and style.convention == order):
        choices = " or ".join(f"--dates {order}" for order in possible)
        raise column.doubt(
            differ, f", which could be in more than one order. Give {choices}.", "dates such as "
        )
    if century is None and (late := short & (dates.year(values) > last)).any():
        problem = ", whose century is in doubt. Give --century YEAR, the first year that two digits can mean."
        raise column.doubt(late, problem)
    shown = order if matches(cells, r"^\d\d?[-/]\d").any() else None
    return values, Style("date", shown, zone=dates.zone(cells))


def as_dates(column: Column, cells: pa.Array) -> Parsed | None:
    """Numbers among dates, or in their place, are dates such as 20240131 or a spreadsheet's day numbers."""
    cells = dates.months_first(cells)
    numbered = matches(cells, r"^\d{5,8}([.,]\d+)?$")
    found = _written(column, pc.if_else(numbered, None, cells) if numbered.any() else cells)
    if found is None or (np.isnan(found[0]).all() and not column.style):
        return None
    values, style = found
    if numbered.any():
        counts = np.asarray(numbers.plain(cells, numbered))[numbered]
        span = column.span or (np.fmin.reduce(values), np.fmax.reduce(values))
        is_serial = dates.are_serial(counts, span)
        values[numbered] = counts - dates.EXCEL_1970 if is_serial else dates.compact(counts)
        if (bad := numbered & np.isnan(values)).any():
            raise column.refuse("dates", bad)
    return checked(column, values, style)


def from_compact(column: Column, parsed: Parsed) -> Parsed:
    """Numbers that are all dates such as 20240131 are dates: as numbers, they would leap at each new year."""
    span = parsed.style.span
    if column.style or parsed.style.unit != "" or not span or not 1900_00_00 < span[0] < span[1] < 2100_00_00:
        return parsed
    values = np.asarray(parsed.values)
    days = dates.compact(values)
    are_dates = np.array_equal(np.isnan(days), np.isnan(values)) and len(np.unique(days)) > 3
    return checked(column, days, Style("date")) if are_dates else parsed


def as_serial(column: Column, cells: pa.Array) -> Parsed | None:
    """New dates, where the training rows had a spreadsheet's numbers for them."""
    if not column.span or column.span[0] < 10_000 or not dates.readable(cells).any():
        return None
    span = (column.span[0] - dates.EXCEL_1970, column.span[1] - dates.EXCEL_1970)
    dated = as_dates(replace(column, style=Style("date", span=span)), cells)
    assert dated is not None  # cells that are not of a given style are refused
    days = np.asarray(dated.values)
    if not dates.are_serial(np.array(column.span), (np.nanmin(days), np.nanmax(days)), span[1] - span[0]):
        return None
    return checked(column, days + dates.EXCEL_1970, Style("number", unit=""))
