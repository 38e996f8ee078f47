"""What a method stated against what happened, on held-out rows. Calibrated methods lie on the diagonal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from compare.tables.variance import two_way_se

_KEYS = ["scenario", "method", "n"]
_Point = tuple[float, float, float, int]


def calibration(heldout: pd.DataFrame, model: str, bins: int = 10) -> pd.DataFrame:
    """One curve for each scenario, method and n of `Results.heldout()`: stated, observed, se and count.

    "logistic": the mean probability of the second class in each of `bins` equally full bins, against its
    share. "softmax": the same for the most probable class. "gaussian": a level, against the share of
    responses that fell below the predicted quantile of that level.
    """
    curve = _quantile_curve if model == "gaussian" else _probability_curve
    points = [
        (*key, *point)
        for key, rows in heldout.dropna(subset="stated").groupby(_KEYS, sort=False)
        for point in curve(rows, int(key[2]), bins)
    ]
    return pd.DataFrame(points, columns=[*_KEYS, "stated", "observed", "se", "count"])


def _probability_curve(rows: pd.DataFrame, n: int, bins: int) -> Iterator[_Point]:
    stated, observed = rows["stated"].to_numpy(float), rows["observed"].to_numpy(float)
    split, row = rows["replicate"].to_numpy(), rows["row"].to_numpy()
    which = np.searchsorted(np.quantile(stated, np.arange(1, bins) / bins), stated)
    for inside in (which == index for index in np.unique(which)):
        se = two_way_se((observed - stated)[inside], split[inside], row[inside], n)
        yield stated[inside].mean(), observed[inside].mean(), se, int(inside.sum())


def _quantile_curve(rows: pd.DataFrame, n: int, bins: int) -> Iterator[_Point]:
    transformed, split, row = (rows[name].to_numpy() for name in ("stated", "replicate", "row"))
    for level in (0.025, *np.arange(1, bins) / bins, 0.975):
        below = transformed <= level
        yield level, below.mean(), two_way_se(below, split, row, n), len(below)
