"""Turn a table's columns into a matrix, learning from the training rows alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

MOST_INDICATORS = 50  # for one text column; its rarer levels share the last


@dataclass(frozen=True)
class Layout:
    """Where each column goes: numbers, then a flag for each with missing cells, then indicators of levels.

    The matrix keeps one width over all splits, so that the mixture compiles once. That tells a method nothing
    about held-out rows, since a column that is constant in the training rows is zero in every row.
    """

    numbers: np.ndarray  # mask of the columns of numbers and dates
    gaps: np.ndarray  # mask, among those, of the ones with missing cells
    slots: tuple[int, ...]  # how many indicators each text column has

    @classmethod
    def of(cls, features: pd.DataFrame) -> "Layout":
        numbers = np.array([not isinstance(dtype, pd.CategoricalDtype) for dtype in features.dtypes])
        gaps = np.isnan(features.loc[:, numbers].to_numpy(float)).any(axis=0)
        levels = [column.nunique(dropna=False) for _, column in features.loc[:, ~numbers].items()]
        return cls(numbers, gaps, tuple(1 if count <= 2 else min(count, MOST_INDICATORS) for count in levels))

    @property
    def width(self) -> int:
        return int(self.numbers.sum() + self.gaps.sum() + sum(self.slots))

    def coded(self, features: pd.DataFrame) -> np.ndarray:
        """The cells as floats. A level is its position among the categories, and missing text is level −1."""
        cells = np.empty(features.shape)
        cells[:, self.numbers] = features.loc[:, self.numbers].to_numpy(float)
        for position in np.flatnonzero(~self.numbers):
            cells[:, position] = features.iloc[:, position].cat.codes
        return cells


class Encoder:
    """Fills a missing number with the median and flags it, makes indicators of levels, and standardises.

    A level that the training rows lack gets the mean of the indicators: it counts as an average level.
    """

    def __init__(self, layout: Layout, training: np.ndarray) -> None:
        self._layout = layout
        numbers, text = training[:, layout.numbers], training[:, ~layout.numbers]
        self._imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        self._levels = OneHotEncoder(
            handle_unknown="ignore", max_categories=MOST_INDICATORS, sparse_output=False
        )
        if layout.gaps.any():
            self._imputer.fit(numbers[:, layout.gaps])
        if layout.slots:
            self._levels.fit(text)
        expanded = self._expand(training)
        self._constant = (expanded == expanded[0]).all(axis=0)
        self._scaler = StandardScaler().fit(expanded)

    def transform(self, cells: np.ndarray) -> np.ndarray:
        matrix = self._scaler.transform(self._expand(cells), copy=False)
        matrix[np.isnan(matrix) | self._constant] = 0  # zero is the training mean
        return matrix

    def _expand(self, cells: np.ndarray) -> np.ndarray:
        """NaN stands for what the training rows say nothing about."""
        layout = self._layout
        numbers = cells[:, layout.numbers]
        flags = np.isnan(numbers[:, layout.gaps])
        if layout.gaps.any():
            numbers[:, layout.gaps] = self._imputer.transform(numbers[:, layout.gaps])
        return np.hstack(
            [numbers, flags, *(self._indicators(cells[:, ~layout.numbers]) if layout.slots else [])]
        )

    def _indicators(self, text: np.ndarray) -> list[np.ndarray]:
        seen = [min(len(levels), MOST_INDICATORS) for levels in self._levels.categories_]
        found = np.split(self._levels.transform(text), np.cumsum(seen)[:-1], axis=1)
        blocks = [np.zeros((len(text), slots)) for slots in self._layout.slots]
        for block, indicators in zip(blocks, found, strict=True):
            block[:, : indicators.shape[1]] = indicators[:, : block.shape[1]]
            block[~indicators.any(axis=1)] = np.nan
        return blocks
