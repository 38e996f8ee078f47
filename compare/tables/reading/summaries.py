"""Find the rows that summarise others: totals, subtotals, means and the like, wherever they stand.

A label only raises the question. The row's numbers answer it.

A labelled row is left out if its numbers are that summary of the rows above it, of those below it, or of all.
In a table of at least 12 rows so are, whatever their labels, a row that is the sum of all others, a first or
last row that is their mean, and subtotals that divide the whole table.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading import numbers
from compare.tables.reading.layout import Grid, Request
from condmodel.errors import InputError

Statistic = Callable[[np.ndarray], float]

_SUM = r"(?:sub-? ?)?totals?|sum|summe|gesamt\w*|ergebnis|totale|totaal|suma|somme|合計|合计|总计|итого"
_MEAN = r"means?|averages?|avg|mittelwert|moyenne|promedio|平均"
# These are also names of states and people, so they count only beside a total or a mean, or at the foot.
_OTHERS: dict[str, list[Statistic]] = {
    r"s\.?d\.?|st(?:an)?d(?:ard)?\.? ?(?:dev\w*\.?)?|stdev": [lambda x: x.std(ddof=1), np.std],
    r"s\.?e\.?m?|st(?:an)?d(?:ard)?\.? ?err\w*": [lambda x: x.std(ddof=1) / np.sqrt(len(x))],
    r"var(?:iance)?": [lambda x: x.var(ddof=1), np.var],
    r"median|50%": [np.median],
    r"25%|75%|q[13]": [lambda x: np.quantile(x, 0.25), lambda x: np.quantile(x, 0.75)],
    r"min(?:imum)?|max(?:imum)?|range": [np.min, np.max, np.ptp],
    r"n|count": [len],
}
_STATISTICS: dict[str, list[Statistic]] = {_SUM: [np.sum, np.mean], _MEAN: [np.mean], **_OTHERS}
_LABEL = rf"(?i)^\s*(?:(?:.*\s)?(?:{_SUM}|{_MEAN})(?:\.?[\s:].*|\.)?|(?:{'|'.join(_OTHERS)}):?\s*)$"
_FEWEST_ROWS = 12  # below this, a row may well be the sum or mean of the others by chance
_LONGEST_BLOCK = 4_096  # of rows under one subtotal that has no label
_TRIED = 50  # rows with one word that are checked before it is taken for a level


class _Label(NamedTuple):
    text: str
    word: str  # a key of _STATISTICS
    rest: str  # "north" in "North Total"
    lone: bool = False  # a word that may well be a level, so that all of its row must agree


def without_summaries(grid: Grid, request: Request) -> Grid:
    grid = grid.without(np.flatnonzero(np.isin(grid.lines, request.options.skip)).tolist(), "--skip")
    if not len(grid.lines):
        raise InputError("--skip leaves no rows of data.")
    values, labels = _values(grid), _labels(grid)
    included = set(np.flatnonzero(np.isin(grid.lines, request.options.include)))
    labels = {row: label for row, label in labels.items() if row not in included}
    if not values.size:
        return grid
    found, doubtful = _judge(grid, values, labels, request.new)
    if len(found) + len(doubtful) < len(
        labels
    ):  # the other labels are levels, so their rows are summarised too
        foot = {row: label._replace(lone=True) for row, label in labels.items() if row == len(values) - 1}
        labels = foot | {row: labels[row] for row in found + doubtful}
        found, doubtful = _judge(grid, values, labels, request.new)
    if not request.new:
        for row in sorted(doubtful)[:1]:
            line = grid.lines[row]
            raise InputError(
                f"{grid.place.capitalize()} {line} is labelled {labels[row].text!r}, but its numbers are not "
                f"that summary of the other rows. Give --skip {line} to leave it out, or --include {line} "
                "if it is data."
            )
        for find in _subtotals, _totals, _means:
            rows = np.delete(np.arange(len(values)), found)
            if len(rows) >= _FEWEST_ROWS:
                found += [row for row in rows[find(values[rows] if found else values)] if row not in included]
    return grid.without(sorted(found), "totals or other summaries of the rows. Overrule with --include")


def _judge(
    grid: Grid, values: np.ndarray, labels: dict[int, _Label], new: bool
) -> tuple[list[int], list[int]]:
    """The labelled rows that are summaries, and those that look like summaries but do not add up."""
    data = np.delete(np.arange(len(values)), list(labels))
    alike = defaultdict(list)
    for row, label in labels.items():
        alike[label.word, label.rest == "" and label.text, label.lone].append(row)
    found: list[int] = []
    doubtful: list[int] = []
    for (word, _, _), rows in alike.items():
        if len(data) < (2 if not new else 5 if word == _SUM else _FEWEST_ROWS):
            continue
        tried = rows[:_TRIED]
        if 2 * sum(_summarises(values, row, labels[row], data) for row in tried) > len(tried):
            for row in rows:
                (found if _summarises(values, row, labels[row], data) else doubtful).append(row)
        else:
            doubtful += [row for row in tried if _stands_out(grid, row, labels[row], data, len(rows))]
    return found, doubtful


def _values(grid: Grid) -> np.ndarray:
    """Columns that hold numbers; of a large table, a few that are spread across it."""
    most = int(np.clip(200_000 // len(grid.lines), 4, 40))
    columns = list(grid.columns.values())
    columns = [c for c in columns[:: 1 + len(columns) // 100] if np.isfinite(numbers.rough(c[:20])).any()]
    picked = np.unique(np.linspace(0, len(columns) - 1, min(most, len(columns))).round().astype(int))
    return np.array([numbers.rough(columns[j]) for j in picked]).T


def _labels(grid: Grid) -> dict[int, _Label]:
    labels: dict[int, _Label] = {}
    for cells in grid.columns.values():
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        if not pa.types.is_large_string(cells.type) or not numbers.has_words(cells):
            continue
        texts = pc.unique(cells)
        texts = texts.filter(pc.match_substring_regex(texts, _LABEL))
        meanings = [_meaning(text.strip()) for text in texts.to_pylist()]
        which = pc.index_in(cells, texts).fill_null(-1).to_numpy() if meanings else np.zeros(0)
        rows = np.flatnonzero(which >= 0)
        if 2 * len(rows) > len(cells):
            continue
        main = np.array([meaning.word not in _OTHERS for meaning in meanings], bool)[which[rows].astype(int)]
        run = np.cumsum(np.diff(rows, prepend=-2) > 1)
        beside = np.isin(run, run[main])
        labels = {int(row): meanings[which[row]] for row in rows[beside]} | labels
        if len(rows) and rows[-1] == len(cells) - 1:
            foot = [row for row in rows[~beside & (run == run[-1])][-10:] if (which == which[row]).sum() == 1]
            labels = {int(row): meanings[which[row]]._replace(lone=True) for row in foot} | labels
    return dict(sorted(labels.items()))


def _meaning(text: str) -> _Label:
    for word in _STATISTICS:
        rest, count = re.subn(rf"(?:^|\s)(?:(?:grand|overall) )?(?:{word})\.?(?:[\s:]|$)", "", text.lower())
        if count:
            break
    return _Label(text, word, rest.strip(" :"))


def _summarises(values: np.ndarray, row: int, label: _Label, data: np.ndarray) -> bool:
    """Whether most of the row's numbers summarise the block above it, the block below it, or all rows."""
    at = int(np.searchsorted(data, row))
    # Within a block, a row's position in the table and its position among the data differ by one amount.
    shift = data - np.arange(len(data))
    blocks = [data[shift == shift[i]] for i in (at - 1, at) if 0 <= i < len(data)]
    stated = np.flatnonzero(np.isfinite(values[row]))
    # Among the data, a bare label may be a level: its row must agree in a way that few rows of data would.
    most_chance = 1 if label.rest or len(data) < 5 else 0.005 if 0 < at < len(data) else 0.15
    for block in (*blocks, data[:at], data):
        agree = [j for j in stated if _agrees(values[row, j], values[block, j], label)]
        needed = max(2, len(stated)) if label.lone else max(1, (len(stated) + (len(block) < 5)) / 2)
        if (
            len(agree) >= needed
            and np.prod([_chance(values[row, j], values[data, j]) for j in agree]) <= most_chance
        ):
            return True
    return False


def _chance(value: float, column: np.ndarray) -> float:
    """About how often a cell of the column would be this close to the value."""
    column = column[np.isfinite(column)]
    spread = np.ptp(column)
    if not column.min() - spread / 2 <= value <= column.max() + spread / 2:
        return 0.0
    return (np.count_nonzero(np.abs(column - value) <= spread / 100) + 1) / (len(column) + 1)


def _rounding(value: float) -> float:
    return 0.51 * 10.0 ** -next((d for d in range(9) if round(value, d) == value), 9)


def _agrees(value: float, column: np.ndarray, label: _Label) -> bool:
    """Whether the value is the statistic, up to a rounding that is fine enough to rule out chance."""
    column = column[np.isfinite(column)]
    if len(column) < 2 or np.ptp(column) == 0:
        return bool(
            label.word == _SUM and value and (label.rest or len(column) > 1) and value == column.sum()
        )
    rounding = _rounding(value)
    for statistic in _STATISTICS[label.word]:
        slack = min(rounding, 0.1 * column.std()) * (np.sqrt(len(column)) if statistic is np.sum else 1)
        if abs(statistic(column) - value) <= slack + 0.01 * column.std():
            return True
    return False


def _stands_out(grid: Grid, row: int, label: _Label, data: np.ndarray, uses: int) -> bool:
    """Whether the label is where a summary's would be: alone at the foot, or naming the group above it."""
    if label.lone or not label.rest:
        return uses == 1 and row > data[-1] and not label.lone
    above = (str(cells[row - 1].as_py()).strip().lower() for cells in grid.columns.values())
    return row > 0 and label.word == _SUM and label.rest in above


def _totals(values: np.ndarray) -> list[int]:
    """A row that is the sum of all others, and larger than each: in two columns, or in one at either end."""
    votes = []
    for column in values.T:
        column = np.where(np.isfinite(column), column, 0) / len(column)
        top = np.abs(column).argmax()
        if np.count_nonzero(column) > 5 and np.isclose(2 * column[top], column.sum(), rtol=5e-4, atol=0):
            # Where each value is twice the one before, as in a dilution series, the last is such a sum too.
            alone = top in (0, len(column) - 1) and np.sum(np.abs(column) > abs(column[top]) / 3) == 1
            votes += [top] * (1 + alone)
    counts = pd.Series(votes, dtype=int).value_counts()
    return list(counts.index[counts > 1])


def _means(values: np.ndarray) -> list[int]:
    """A first or last row whose numbers are all the means of the others, as hardly any row of data's are."""
    label, found = _Label("", _MEAN, ""), []
    for row, others in (0, values[1:]), (len(values) - 1, values[:-1]):
        stated = np.flatnonzero(np.isfinite(values[row]))
        if len(stated) > 1 and all(_agrees(values[row, j], others[:, j], label) for j in stated):
            fine = [j for j in stated if len(np.unique(others[:, j])) > 10]  # a design has a centre point
            chances = [min(_rounding(values[row, j]) / np.nanstd(others[:, j]), 0.1) + 0.01 for j in fine]
            found += [row] * int(np.prod(chances) <= 5e-4)
    return found


def _subtotals(values: np.ndarray) -> list[int]:
    """Rows that cut the whole table into blocks, each the sum of the block above it, or each below."""
    cells = np.where(np.isfinite(values), values, 0)
    for step in (1, -1):
        for start in (0, 1):  # a grand total may stand at either end
            ends = _block_ends(cells[::step][start:])
            if len(ends) > 1 and start + ends[-1] >= len(cells) - 2:
                return np.arange(len(cells))[::step][start:][ends].tolist()
    return []


def _block_ends(cells: np.ndarray) -> list[int]:
    """Each next row that is the sum of those since the last: in two columns, and half of those it fills."""
    ends: list[int] = []
    start, reach = 0, 64
    while True:
        block = cells[start : start + reach]
        with np.errstate(over="ignore", invalid="ignore"):
            agree = np.count_nonzero(np.abs(2 * block - block.cumsum(axis=0)) < 1e-4 * np.abs(block), axis=1)
        is_sum = (agree > 1) & (2 * agree >= np.count_nonzero(block, axis=1))
        is_sum[: 1 if ends else 2] = False
        if is_sum.any():
            ends.append(start + int(is_sum.argmax()))
            start, reach = ends[-1] + 1, 64
        elif reach < min(len(cells) - start, _LONGEST_BLOCK):
            reach *= 4
        else:
            return ends if len(cells) >= 3 * len(ends) else []  # a table of twins is not one of subtotals
