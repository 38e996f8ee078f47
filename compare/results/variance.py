"""The standard error of a held-out mean over overlapping splits of one table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

HeldOutRows = Mapping[str, np.ndarray] | pd.DataFrame

# A tuned classifier on a few dozen cases now and then fails badly, and the splits of one table often miss it.
_FEW_CASES, _MOST_WIDENING = 30, 4


def shares(heldout: HeldOutRows) -> np.ndarray:
    """What each held-out row counts for in the mean over splits of each split's weighted mean."""
    split = _codes(heldout["replicate"])
    weights = np.asarray(heldout["weight"], float) if "weight" in heldout else np.ones(len(split))
    totals = np.bincount(split, weights)
    return weights / totals[split] / len(totals)


def standard_error(values: ArrayLike, heldout: HeldOutRows, n: int) -> float:
    """The standard error of `shares(heldout) @ values`, as an estimate of the population's mean at n rows.

    `values` and the columns of `heldout` have an entry for each held-out row of each split. The columns are
    "replicate" and "row", and perhaps "weight", "group", "period" and "observed". With S splits, the share
    f of the table that trains, and value = mean + a(split) + b(row) + noise,

        variance = clustered by group (or row, and by period) + h · (1/S + f(1 − f)) · Var a.

    The term in f is there because a row also trains: a(split) is a sum of its training rows' effects, which
    more splits do not average away. h is 1, but for classifiers of few cases. Each term is widened by
    Student's t, so that two errors make a 95% interval with few groups or splits too.

    The variance is a sum of squares of linear functions of `values`. So the errors of several methods and of
    their gaps come from one covariance matrix. It is NaN for one split or group, or an infinite value.
    """
    value = np.asarray(values, dtype=float)
    if not len(value) or not np.isfinite(value).all():
        return np.nan
    split, row, share = _codes(heldout["replicate"]), _codes(heldout["row"]), shares(heldout)
    group = _codes(heldout["group"]) if "group" in heldout else row
    centred = value - share @ value
    clusters = [_codes(heldout["period"])] if "period" in heldout else []
    clusters += [group] if "group" in heldout or not clusters else []
    variance = sum(_clustered(centred, share, codes) for codes in clusters)

    count = split.max() + 1
    views = np.bincount(row)[row]
    own = centred - np.bincount(row, centred)[row] / views
    # For the error of having few splits, every row speaks: its own effect is shrunk by what it has not shown.
    sampling = _clustered(own + centred / views - share @ (own + centred / views), share, split)
    # For the training rows' effects, only rows that are held out repeatedly tell a(split) from b(row).
    informative = np.bincount(split, share * (1 - 1 / views))
    effects = np.bincount(split, share * own) / np.maximum(informative, share.mean())
    trained = n / max(np.max(heldout["row"]) + 1, n + np.bincount(split).max())
    training = trained * (1 - trained) * np.mean(effects**2) * _student(count)

    is_classes = "observed" in heldout and not np.isnan(heldout["observed"]).all()
    cases = n * (group.max() + 1) / (row.max() + 1)
    widening = min(1 + (_FEW_CASES / cases) ** 2, _MOST_WIDENING) if is_classes else 1
    return float(np.sqrt(variance + widening * (sampling + training)))


def _codes(labels: ArrayLike) -> np.ndarray:
    return pd.factorize(np.asarray(labels))[0]


def _clustered(centred: np.ndarray, share: np.ndarray, codes: np.ndarray) -> float:
    """The variance of a weighted mean of independent clusters. Unequal ones count as fewer equal ones."""
    if codes.max() == 0:
        return np.nan
    sizes = np.bincount(codes, share)
    return np.sum(np.bincount(codes, share * centred) ** 2 / (1 - sizes)) * _student(
        max(1 / (sizes @ sizes), 2)
    )


def _student(count: float) -> float:
    """The factor on a variance from `count` values that turns a normal 95% interval into Student's."""
    return (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2
