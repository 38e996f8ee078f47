"""What a method stated against what happened, on held-out rows. Calibrated methods lie on the diagonal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from compare.results.variance import shares, standard_error

_KEYS = ["scenario", "method", "n"]
_Point = tuple[float, float, float, int]


def calibration(heldout: pd.DataFrame, model: str, bins: int = 10) -> pd.DataFrame:
    """One curve for each scenario, method and n of `Results.heldout()`: stated, observed, se and count.

    "logistic": the mean probability of the second class in each of `bins` equally full bins, against its
    share. "softmax": the same for the most probable class. Any other: a level, against the share of
    responses that fell below the predicted quantile of that level.
    """
    curve = _probability_curve if model in ("logistic", "softmax") else _quantile_curve
    points = [
        (*key, *point)
        for key, rows in heldout.dropna(subset="stated").groupby(_KEYS, sort=False)
        for point in curve(rows.dropna(axis="columns", how="all"), int(key[2]), bins)
    ]
    return pd.DataFrame(points, columns=[*_KEYS, "stated", "observed", "se", "count"])


def _probability_curve(rows: pd.DataFrame, n: int, bins: int) -> Iterator[_Point]:
    stated, observed = rows["stated"].to_numpy(float), rows["observed"].to_numpy(float)
    share = shares(rows)
    which = np.searchsorted(np.quantile(stated, np.arange(1, bins) / bins), stated)
    for inside in (which == index for index in np.unique(which)):
        weights = share * inside / (share @ inside)
        errors = observed - stated
        se = standard_error(inside * (errors - weights @ errors) / (share @ inside), rows, n)
        yield weights @ stated, weights @ observed, se, int(inside.sum())


def _quantile_curve(rows: pd.DataFrame, n: int, bins: int) -> Iterator[_Point]:
    share = shares(rows)
    for level in (0.025, *np.arange(1, bins) / bins, 0.975):
        below = rows["stated"].to_numpy() <= level
        yield level, share @ below, standard_error(below, rows, n), len(below)
