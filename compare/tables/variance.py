"""The standard error of a held-out mean over random splits of one table."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_SWEEPS = 10


def two_way_se(values: ArrayLike, splits: ArrayLike, rows: ArrayLike, n: int) -> float:
    """The standard error of the mean of `values`, as an estimate of the population's risk at n rows.

    The arrays have one entry for each held-out row of each split: a loss or a paired difference of losses,
    the split, and the row's position among the table's N. With value = mean + a(split) + b(row) + noise,

        variance = clustered by split + clustered by row − unclustered
                   + (n/N) Var a − 2 Cov(a, mean of b over the split's held-out rows).

    The first line is the usual two-way variance. The second is there because a row also trains: a(split) is
    a sum of its training rows' effects, and more splits do not average those away. It may lower the first
    by half at most. The result is NaN for a single split, or if a value is not finite.
    """
    value, split, row = np.asarray(values, dtype=float), np.asarray(splits), np.asarray(rows)
    (split_code, per_split), (row_code, per_row) = _groups(split), _groups(row)
    count = len(per_split)
    if count < 2 or not np.isfinite(value).all():
        return np.nan
    share = (value - value.mean()) / len(value)
    by_split = np.sum(np.bincount(split_code, share) ** 2) * count / (count - 1)
    by_row = np.sum(np.bincount(row_code, share) ** 2)
    two_way = max(by_split + by_row - share @ share, by_split, by_row)

    repeated = per_row[row_code] > 1  # only these rows tell a split's effect from their own
    variance, covariance = _split_effects(value[repeated], split[repeated], row[repeated])
    trained = n / max(row.max() + 1, n + per_split.max())
    reach = np.sqrt(trained / (1 - trained) * variance * by_row)  # Cauchy-Schwarz
    total = two_way + trained * variance - 2 * np.clip(covariance, -reach, reach)
    return float(np.sqrt(max(total, two_way / 2, by_split)))


def _groups(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes = pd.factorize(labels)[0]
    return codes, np.bincount(codes)


def _split_effects(value: np.ndarray, splits: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """Var a, net of its noise, and Cov(a, mean of b), by alternating least squares. Zeros if unidentified."""
    (split, per_split), (row, per_row) = _groups(splits), _groups(rows)
    freedom = len(value) - len(per_row) - len(per_split) + 1
    if len(per_split) < 2 or freedom < len(per_split):
        return 0.0, 0.0
    split_means, row_means = np.bincount(split, value) / per_split, np.bincount(row, value) / per_row
    split_effect = np.zeros(len(per_split))
    for _ in range(_SWEEPS):
        row_effect = row_means - np.bincount(row, split_effect[split]) / per_row
        held_out_effect = np.bincount(split, row_effect[row]) / per_split
        split_effect = split_means - held_out_effect
    residual = value - split_effect[split] - row_effect[row]
    noise = residual @ residual / freedom * np.mean(1 / np.bincount(split, 1 - 1 / per_row[row]))
    return max(split_effect.var(ddof=1) - noise, 0.0), np.cov(split_effect, held_out_effect)[0, 1]
