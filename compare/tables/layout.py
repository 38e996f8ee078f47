"""Find the table among a sheet's or a text file's rows: its header, its data, and what is neither."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables import limits
from compare.tables.names import distinct, fold, name_key, quoted, tidy
from condmodel.errors import InputError

Row = tuple[int, list[str]]  # the line number, and the cells

HEAD_ROWS = 100
_BLOCK_CELLS = 10_000  # small enough to stay in the cache
_FOOT_ROWS = 10
_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?\s*")
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|totale?|mean|average|合計|合计|итого")


@dataclass(frozen=True)
class Grid:
    """Named columns of cells, as text or as the file's own types, and the line that each row came from."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    notes: tuple[str, ...] = ()
    place: str = "line"
    separator: str | None = None


def filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def nonblank(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _numbers(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if _NUMBER.fullmatch(cell))


def _header_position(head: Sequence[Row], expected: Collection[str]) -> int:
    """Titles and export details fill fewer cells than the table does."""
    counts = [filled(cells) for _, cells in head]
    most = max(counts)
    wide = [i for i, count in enumerate(counts) if 2 * count > most] if most > 2 else range(len(head))
    wanted = set(map(name_key, expected))

    def is_named(i: int) -> bool:
        return counts[i] >= min(most, 2) and not wanted.isdisjoint(map(name_key, head[i][1]))

    first = next(filter(is_named, wide[:20]), wide[0]) if wanted else wide[0]
    fuller = next((i for i in range(first + 1, len(head) - 1) if counts[i] > counts[first]), None)
    if fuller is None or (is_named(first) and not is_named(fuller)):
        return first
    return fuller if not _numbers(head[fuller][1]) and _numbers(head[fuller + 1][1]) else first


def _holds_units(body: Sequence[Row]) -> bool:
    """Whether the first row has no number at all, but a word above a column of numbers."""
    if len(body) < 4 or _numbers(body[0][1]):
        return False
    below = zip(body[0][1], *(cells for _, cells in body[1:4]), strict=False)
    pairs = [(unit.strip(), _numbers(cells) == 3) for unit, *cells in below]
    above_numbers = any(numeric and unit not in ("", "NA", "?", "N/A", "NaN") for unit, numeric in pairs)
    repeats_data = any(
        cell.strip() and cell == other
        for _, cells in body[1:]
        for cell, other in zip(body[0][1], cells, strict=False)
    )
    return above_numbers and not repeats_data


def _is_footer(row: Row, previous_line: int, width: int) -> bool:
    line, cells = row
    first = next(cell for cell in cells if cell.strip())
    if width < 2 or _NUMBER.fullmatch(first):
        return False
    apart = len(cells) < width or line > previous_line + 1 or (width > 2 and " " in first.strip())
    return filled(cells) == 1 and apart


def _is_total(row: Row, seen: Sequence[Row]) -> bool:
    position, first = next((i, cell) for i, cell in enumerate(row[1]) if cell.strip())
    if not _TOTAL.fullmatch(fold(first).rstrip(":")):
        return False
    return not any(first in cells[position : position + 1] for _, cells in seen if cells is not row[1])


def _without_footer(rows: Iterator[Row], head: Sequence[Row], width: int, footer: list[int]) -> Iterator[Row]:
    """Yield the rows but the notes and totals at the end, whose lines go to `footer`."""
    held: list[Row] = []
    while block := list(islice(rows, max(1, _BLOCK_CELLS // width))):
        held += block
        yield from held[:-_FOOT_ROWS]
        del held[:-_FOOT_ROWS]
    while len(held) > 1 and (_is_footer(held[-1], held[-2][0], width) or _is_total(held[-1], [*head, *held])):
        footer.insert(0, held.pop()[0])
    yield from held


def _fitted(row: Row, header: Sequence[str], place: str) -> list[str]:
    """The row's cells at the header's width. Only empty cells may be cut, and unnamed ones added."""
    line, cells = row
    if filled(cells[len(header) :]) or filled(header[len(cells) :]):
        raise InputError(
            f"{place.capitalize()} {line} has {len(cells)} fields, but the header has {len(header)}: "
            f"{quoted(cells, 4)}. Complete the row, put quotes around values that hold the separator, "
            "or give --separator or --header."
        )
    return (cells + [""] * len(header))[: len(header)]


def _has_row_names(header: Sequence[str], body: Sequence[Row]) -> bool:
    """R's write.table gives the column of row names no field in the header."""
    longer = len(header) > 1 and all(len(cells) == len(header) + 1 for _, cells in body)
    return (
        longer and any(cells[-1].strip() for _, cells in body) and len({c[0] for _, c in body}) == len(body)
    )


def _collect(rows: Iterator[Row], header: list[str], place: str, owner: str) -> tuple[pa.Array, np.ndarray]:
    """All cells in one array, row after row, without repeats of the header."""
    width = len(header)
    blocks, lines, count = [], [], 0
    while block := list(islice(rows, max(1, _BLOCK_CELLS // width))):
        block = [row for row in block if row[1] != header]
        count += len(block)
        limits.check_shape(count, width, owner)
        cells = (row[1] if len(row[1]) == width else _fitted(row, header, place) for row in block)
        blocks.append(pc.utf8_trim_whitespace(pa.array(list(chain.from_iterable(cells)), pa.large_string())))
        lines.append(np.array([line for line, _ in block], dtype=np.int64))
    if not count:
        raise InputError(f"{owner} has a header but no rows of data.")
    return pa.concat_arrays(blocks), np.concatenate(lines)


def arrange(
    rows: Iterable[Row], owner: str, place: str, header_line: int | None, expected: Collection[str]
) -> Grid:
    """Build the grid. A row that holds one of the `expected` names is preferred as the header."""
    rest = nonblank(row for row in rows if row[0] >= (header_line or 1))
    head = list(islice(rest, 1))
    if not head:
        raise InputError(f"{owner} is empty" + (f" from {place} {header_line} on." if header_line else "."))
    limits.check_shape(0, len(head[0][1]), owner)
    head += islice(rest, HEAD_ROWS)
    position = 0 if header_line else _header_position(head, expected)
    (line, header), body = head[position], head[position + 1 :]
    notes = [f"The header is {place} {line}; what stands above it is left out."] if position else []
    if _holds_units(body):
        notes.append(f"Left out {place} {body.pop(0)[0]}, which holds units or descriptions.")
    if _has_row_names(header, body):
        header = ["", *header]
    if place == "row":  # a sheet's rows end at their last value, so they have no width of their own
        header = header + [""] * (max(len(cells) for _, cells in head) - len(header))
    footer: list[int] = []
    data = _without_footer(chain(body, rest), body, len(header), footer)
    if place == "row":
        data = ((line, cells + [""] * (len(header) - len(cells))) for line, cells in data)
    cells, lines = _collect(data, header, place, owner)
    if footer:
        notes.append(f"Left out the totals or notes below the data ({place} {', '.join(map(str, footer))}).")
    starts = np.arange(len(lines)) * len(header)
    columns = [(tidy(name), cells.take(starts + j)) for j, name in enumerate(header)]
    columns = [(name, column) for name, column in columns if name or pc.any(pc.not_equal(column, "")).as_py()]
    names = distinct([name for name, _ in columns])
    return Grid(
        {name: column for name, (_, column) in zip(names, columns, strict=True)}, lines, tuple(notes), place
    )
