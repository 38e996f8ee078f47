"""Turn the cells of a frame into a matrix, learning from the training rows alone.

- Numbers and true/false, also as text such as "1.5", are numbers.
- Dates (also as ISO text), durations and times of day are days. Dates count from 1970, and a time with no
  zone is UTC.
- Categories, other text and codes such as "01234" get an indicator for each level. Beyond the 49 commonest,
  the rest count as one, "(rare)".
- A column with gaps (NaN, None, pd.NA, NaT, blank text) also gets a 0/1 column "NAME missing", since a gap
  may itself predict. A query with dates and no value at all is an error, if training had no gap.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.preprocessing import StandardScaler

from condmodel import limits
from condmodel.blocks import row_blocks
from condmodel.derived import pooled, stacked
from condmodel.errors import InputError
from condmodel.frames.gaps import Donors, patterns
from condmodel.pooling import Pool
from condmodel.validation import is_clean

if TYPE_CHECKING:
    from condmodel.frames.columns import Layout

MOST_INDICATORS = 50  # for one column of levels; its rarer levels share the last
UNSEEN = -1  # the code of a level that the layout lacks
_MOST_DONORS = 2_000
_BLOCK_CELLS = 2**23
_NEW = 2  # marks a level that training lacks, as 1 marks a missing cell


@dataclass(frozen=True)
class Completed:
    """Query rows, with the best guess for each unknown cell in `X`.

    If there are any, each row has some terms in `pool`, and a term is its row plus `moves[move[term]]`.
    """

    X: Any
    pool: Pool | None = None
    moves: Any = None
    move: Any = None

    def law(self, predict: Callable[..., Any], offset: np.ndarray | None = None) -> Any:
        """Each query's law, or list of laws, from `predict(X)` or `predict(X, offset=offset)`."""
        if (pool := self.pool) is None:
            return predict(self.X) if offset is None else predict(self.X, offset=offset)

        def on_block(block: slice) -> Any:
            rows = pool.owner[block]
            lines = self.X[rows] + self.moves[self.move[block]].toarray()
            return Completed(lines).law(predict, None if offset is None else offset[rows])

        blocks = row_blocks(len(pool.owner), self.X.shape[1], cells=_BLOCK_CELLS)
        laws = [on_block(block) for block in blocks]
        if isinstance(laws[0], list):
            return [pooled(stacked(part, blocks), pool) for part in zip(*laws, strict=True)]
        return pooled(stacked(laws, blocks), pool)


def _lines(slots: int) -> np.ndarray:
    """The indicators of each level in turn. Two levels share one."""
    return np.array([[0.0], [1.0]]) if slots == 1 else np.eye(slots)


@dataclass(frozen=True)
class _Indicators:
    """The indicators of one column's levels."""

    position: int  # of the column among the cells
    where: slice  # in the matrix
    table: np.ndarray  # their values for each code; NaN for a level that training lacks, and in the last line
    shown: list[str]  # the name of each level that has an indicator, or is the one without

    @classmethod
    def learn(cls, position: int, where: slice, names: list[str], counts: np.ndarray) -> "_Indicators":
        seen, slots = np.flatnonzero(counts), where.stop - where.start
        own = seen
        if len(seen) >= MOST_INDICATORS:
            own = np.sort(np.argsort(counts, kind="stable")[1 - MOST_INDICATORS :])
        lines = _lines(slots)
        table = np.full((len(names) + 1, slots), np.nan)
        table[seen], table[own] = lines[-1], lines[: len(own)]
        return cls(
            position, where, table, [names[code] for code in own] + ["(rare)"] * (len(own) < len(seen))
        )

    def of(self, cells: np.ndarray) -> np.ndarray:
        return self.table[np.nan_to_num(cells[:, self.position], nan=UNSEEN).astype(int)]

    @property
    def known(self) -> np.ndarray:
        """The indicators of each of `shown`."""
        return _lines(self.table.shape[1])[: len(self.shown)]


class Encoder:
    """Makes indicators of levels, and flags and guesses what is missing. Numbers stay as they are.

    With `scaled`, each column is then standardised, and one that is constant in training is zero.
    """

    def __init__(
        self,
        layout: "Layout",
        cells: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        scaled: bool = False,
    ) -> None:
        limits.check_shape(len(cells), layout.width)
        weights = np.ones(len(cells)) if weights is None else weights
        self.layout, self._indicators = layout, list[_Indicators]()
        start = int(layout.numbers.sum() + layout.gaps.sum())
        for (position, levels), slots in zip(layout.levels.items(), layout.slots, strict=True):
            known = cells[:, position] >= 0
            counts = np.bincount(cells[known, position].astype(int), weights[known], minlength=len(levels))
            where, start = slice(start, start + slots), start + slots
            self._indicators.append(_Indicators.learn(position, where, list(levels.values()), counts))
        columns = np.arange(len(layout.names))
        parts = columns[layout.numbers], columns[layout.gaps], np.repeat(list(layout.levels), layout.slots)
        self._source = np.concatenate(parts).astype(int)
        # The masks of the matrix's columns that are the user's numbers, and that are not flags.
        part = np.repeat(["number", "flag", "level"], list(map(len, parts)))
        self.numeric, self._values = part == "number", part != "flag"
        kept = np.arange(len(cells))
        if len(cells) > _MOST_DONORS:
            kept = np.random.default_rng(0).choice(len(cells), _MOST_DONORS, replace=False)
        self._kept = cells[kept], y[kept].astype(float), weights[kept]
        self._scaler = None
        if scaled:
            matrix = self.transform(cells)
            self._varies = (matrix != matrix[0]).any(axis=0)
            self._scaler = StandardScaler().fit(matrix, sample_weight=weights)

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """One line for each row, with the best guess for what is unknown. It may be `cells` itself."""
        matrix = self._expand(cells)
        return self._scaled(matrix if is_clean(matrix) else self._guessed(matrix))

    def check_not_blank(self, cells: np.ndarray) -> None:
        """New dates seldom lie among the training dates, so those alone are no guess at a missing one."""
        if "dates" in self.layout.kinds and self._values.all() and np.isnan(cells).all():
            raise InputError(
                "Every date in X is missing (NaT), and X has no other value from which to guess it."
            )

    def complete(self, cells: np.ndarray) -> Completed:
        """The rows, with several plausible completions of each that has unknown cells."""
        matrix = self._expand(cells)
        if is_clean(matrix) or not np.isnan(matrix).any():
            return Completed(self._scaled(matrix))
        marks = np.isnan(cells).astype(np.int8)
        for each in self._indicators:
            marks[np.isnan(matrix[:, each.where.start]) & (marks[:, each.position] == 0), each.position] = (
                _NEW
            )
        sizes, first = np.ones(len(cells), dtype=int), np.zeros(len(cells), dtype=int)
        moves, shares, count = [csr_array((1, matrix.shape[1]))], [np.ones(1)], 1
        for pattern, rows in patterns(marks):
            errors, weights = self._errors(pattern)
            moves.append(
                csr_array(errors if self._scaler is None else errors * self._varies / self._scaler.scale_)
            )
            shares.append(weights)
            sizes[rows], first[rows], count = len(weights), count, count + len(weights)
        move = np.repeat(first - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        pool = Pool(sizes, np.concatenate(shares)[move])
        return Completed(self._scaled(self._guessed(matrix)), pool, vstack(moves, format="csr"), move)

    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        names = [self.layout.names[source] for source in self._source]
        for column in np.flatnonzero(~self._values):
            names[column] += " missing"
        for each in self._indicators:
            for level, line in zip(each.shown, each.known, strict=True):
                if line.any():
                    names[each.where.start + line.argmax()] += f"={level}"
        return names

    def terms(self) -> list[str]:
        """The names of the slopes that `contrasts` gives."""
        return [name for name, _, _ in self._terms()]

    def contrasts(self, slopes: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix's slopes (..., width, K) and intercepts (..., K), as those of `terms`, in their units.

        Each level is measured from its column's first, whose effect goes into the intercept.
        """
        if self._scaler is not None:
            slopes = slopes * (self._varies / self._scaler.scale_)[:, None]
            intercept = intercept - self._scaler.mean_ @ slopes
        slopes = np.concatenate([slopes, np.zeros_like(slopes[..., :1, :])], axis=-2)
        own, base = np.array([term[1:] for term in self._terms()], dtype=int).reshape(-1, 2).T
        firsts = slopes[..., np.unique(base), :].sum(axis=-2)
        return slopes[..., own, :] - slopes[..., base, :], intercept + firsts

    def _terms(self) -> list[tuple[str, int, int]]:
        """Each term's name, its column of the matrix, and that of the level it is measured from, or −1."""
        names = self.names()
        terms = [
            (names[column], column, -1) for column in np.flatnonzero(self.numeric | ~self._values).tolist()
        ]
        for each in self._indicators:
            columns = [each.where.start + line.argmax() if line.any() else -1 for line in each.known]
            terms += [(names[column], column, columns[0]) for column in columns[1:]]
        return sorted(terms, key=lambda term: (self._source[term[1]], not self._values[term[1]]))

    def _expand(self, cells: np.ndarray) -> np.ndarray:
        """NaN stands for what is missing, and for a level that the training rows lack."""
        layout = self.layout
        if self.numeric.all():
            return cells
        flags = np.isnan(cells[:, layout.gaps])
        return np.hstack([cells[:, layout.numbers], flags, *(each.of(cells) for each in self._indicators)])

    @cached_property
    def _donors(self) -> Donors:
        cells, y, weights = self._kept
        return Donors(self._expand(cells)[:, self._values], y, weights, self._source[self._values])

    def _guessed(self, matrix: np.ndarray) -> np.ndarray:
        matrix, where = matrix.copy(), np.ix_(np.isnan(matrix).any(axis=1), self._values)
        matrix[where] = self._donors.guess(matrix[where])
        return matrix

    def _errors(self, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Plausible errors of the best guess at a row with these marks, and their weights."""
        unknown = np.flatnonzero(marks[self._donors.source])
        new = [each for each in self._indicators if marks[each.position] == _NEW and len(each.shown) > 1]
        errors, shares = self._donors.errors(unknown, {each.position: each.known for each in new})
        lines = np.zeros((len(errors), len(self._source)))
        lines[:, np.flatnonzero(self._values)[unknown]] = errors
        return lines, shares

    def _scaled(self, matrix: np.ndarray) -> np.ndarray:
        if self._scaler is None:
            return matrix
        return np.where(self._varies, (matrix - self._scaler.mean_) / self._scaler.scale_, 0)
