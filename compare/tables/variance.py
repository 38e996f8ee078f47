"""The standard error of a held-out mean over random splits of one table."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_SWEEPS = 5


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
    value, position = np.asarray(values, dtype=float), np.asarray(rows)
    split, row = pd.factorize(np.asarray(splits))[0], pd.factorize(position)[0]
    per_split, per_row = np.bincount(split), np.bincount(row)
    count = len(per_split)
    if count < 2 or not np.isfinite(value).all():
        return np.nan
    centred = value - value.mean()
    split_sums, row_sums = np.bincount(split, centred), np.bincount(row, centred)
    by_split = split_sums @ split_sums / len(value) ** 2 * count / (count - 1)
    by_row = row_sums @ row_sums / len(value) ** 2
    two_way = max(by_split + by_row - centred @ centred / len(value) ** 2, by_split, by_row)

    split_effect = split_sums / per_split
    for _ in range(_SWEEPS):
        row_effect = (row_sums - np.bincount(row, split_effect[split])) / per_row
        held_out_effect = np.bincount(split, row_effect[row]) / per_split
        split_effect = split_sums / per_split - held_out_effect
    residual = centred - split_effect[split] - row_effect[row]
    noise = residual @ residual / max(len(value) - len(per_row) - count + 1, 1)
    share = n / max(position.max() + 1, n + per_split.max())
    training = share * max(split_effect.var(ddof=1) - noise * np.mean(1 / per_split), 0)
    reach = np.sqrt(training / (1 - share) * by_row)  # Cauchy-Schwarz
    covariance = np.clip(np.cov(split_effect, held_out_effect)[0, 1], -reach, reach)
    return float(np.sqrt(max(two_way + training - 2 * covariance, two_way / 2, by_split)))
