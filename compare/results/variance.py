"""The standard error of a held-out mean over overlapping splits of one table.

The splits share rows, so their spread alone understates the error. The variance of a mean loss, or of a
paired gap, adds up these parts:

- Between held-out rows, or groups, since the table is a sample. With a time column, three to nine blocks of
  time count as independent.
- Between splits, since there are only so many.
- The training rows' effect on the fits, which more splits of the same table do not average away.
- A classifier's own share of the last two, again. On a few dozen cases a tuned classifier now and then fails
  badly, and one table's splits often miss that. Pairing does not cancel this part, which fades as (25/n)⁴
  beyond n = 25. With groups, that n is the geometric mean of the rows and the groups that train.

Each is widened by Student's t, so that two errors either side make a 95% interval with few groups or splits
too. The errors of all means and gaps come from one covariance matrix. With a single split, group or held-out
time there is no error to give.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

HeldOutRows: TypeAlias = Mapping[str, np.ndarray] | pd.DataFrame

_FEW_CASES = (
    25  # on so few, a tuned classifier now and then fails badly, and one table's splits often miss it
)


def shares(heldout: HeldOutRows) -> np.ndarray:
    """What each held-out row counts for in the mean over splits of each split's weighted mean."""
    split = _codes(heldout["replicate"])
    weights = np.asarray(heldout["weight"], float) if "weight" in heldout else np.ones(len(split))
    totals = np.bincount(split, weights)
    return weights / totals[split] / len(totals)


def standard_error(values: ArrayLike, heldout: HeldOutRows, n: int, less: ArrayLike | None = None) -> float:
    """The standard error of `shares(heldout) @ values`, as an estimate of the population's mean at n rows.

    `values` and the columns of `heldout` have an entry for each held-out row of each split. The columns are
    "replicate" and "row", and perhaps "weight", "group", "period" and "observed". With `less`, another
    method's values on the same rows, it is the error of their gap. With S splits, the share f of the table
    that trains, and value = mean + a(split) + b(row) + noise,

        variance = clustered by group (or row, and by period) + (1/S + f(1 − f)) · Var a.

    The term in f is there because a row also trains: a(split) is a sum of its training rows' effects, which
    more splits do not average away. Each term is widened by Student's t, so that two errors make a 95%
    interval with few groups or splits too. A classifier of few cases gets its own term in a once more, for
    failures that these splits missed, and pairing does not cancel that.

    So the errors of all methods and gaps come from one covariance matrix: sums of squares of linear functions
    of the values, plus a diagonal. The result is NaN for one split or group, or a value that is not finite.
    """
    methods = [np.asarray(each, dtype=float) for each in (values, less) if each is not None]
    if not len(methods[0]) or not np.isfinite(methods).all():
        return np.nan
    value = methods[0] if less is None else methods[0] - methods[1]
    of_rows, of_splits = _terms(value, heldout, n)
    if value.any() and "observed" in heldout and not np.isnan(heldout["observed"]).all():
        per_row = len(pd.unique(heldout.get("group", heldout["row"]))) / len(pd.unique(heldout["row"]))
        cases = n * np.sqrt(per_row)  # between the number of rows and that of groups
        own = of_splits if less is None else sum(_terms(each, heldout, n)[1] for each in methods)
        of_splits += min((_FEW_CASES / cases) ** 4, 1) * own
    return float(np.sqrt(of_rows + of_splits))


def _terms(value: np.ndarray, heldout: HeldOutRows, n: int) -> tuple[float, float]:
    """The parts of the variance that come from the held-out rows, and from the fits."""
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
    return variance, sampling + training


def _codes(labels: ArrayLike) -> np.ndarray:
    return pd.factorize(np.asarray(labels))[0]


def _clustered(centred: np.ndarray, share: np.ndarray, codes: np.ndarray) -> float:
    """The variance of a weighted mean of independent clusters. Unequal ones count as fewer equal ones."""
    if codes.max() == 0:
        return np.nan
    sizes = np.bincount(codes, share)
    return np.sum(np.bincount(codes, share * centred) ** 2 / (1 - sizes)) * _student(
        max(float(1 / (sizes @ sizes)), 2.0)
    )


def _student(count: float) -> float:
    """The factor on a variance from `count` values that turns a normal 95% interval into Student's."""
    return (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2
