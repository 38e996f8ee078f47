"""The mixture's density at each training row, had that row been left out.

Take a posterior of i random rows. With probability 1 − i/n it lacks row j, and is a posterior of i of the
other rows. Otherwise, reweighting its draws by 1/f(yⱼ | xⱼ) makes it one of i − 1 of them. So each size from
0 to n − 1 gets the weight 1/n, and the mean over i is the mixture of the other rows. In one fixed order the
same holds, once the posterior that ends with row j is dropped: without that row it repeats the one before.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from bayesmix.sampler.chains import sample_path
from bayesmix.sampler.target import Target
from condmodel.blocks import row_blocks

_DRAWS = 256  # of each posterior
_MOST_DOUBT = 0.05


def left_out(
    target: Target,
    log_lik: Callable[[np.ndarray, np.ndarray], np.ndarray],
    order: np.ndarray | None,
    low: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each row's log density under the mixture from prefix `low`, or NaN if reweighting cannot give it.

    `order` is None for the average over orders.
    """
    n = target.n
    log_sum, log_doubt, mass = np.full(n, -np.inf), np.full(n, -np.inf), np.zeros(n)
    for rows, i, weight, z in _posteriors(target, order, low, rng):
        for block in row_blocks(n, len(z)):
            index, places = rows[block], np.arange(n)[block]
            table = log_lik(z, index)
            table = np.where(np.isnan(table), -np.inf, table)
            inverse, seen = logsumexp(-table, axis=0), places < i
            terms = np.where(seen, np.log(len(z)) - inverse, logsumexp(table, axis=0) - np.log(len(z)))
            # The reweighted mean is too large by about one part in its effective number of draws.
            with np.errstate(invalid="ignore"):
                log_bias = np.where(seen, logsumexp(-2 * table, axis=0) - 2 * inverse, -np.inf)
            kept = (places != i - 1) | (order is None) | (i == low)
            index, terms = index[kept], terms[kept] + np.log(weight)
            log_sum[index] = np.logaddexp(log_sum[index], terms)
            log_doubt[index] = np.logaddexp(log_doubt[index], terms + log_bias[kept])
            mass[index] += weight
    return np.where(log_doubt - log_sum < np.log(_MOST_DOUBT), log_sum - np.log(mass), np.nan)


def _posteriors(
    target: Target, order: np.ndarray | None, low: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, int, float, np.ndarray]]:
    """An order, a prefix, its weight and its draws. Prefixes are stratified, and closer where i is small."""
    n, d = target.n, target.d
    if low == n:
        yield (
            np.arange(n),
            n,
            1.0,
            sample_path(target, np.arange(n), np.full(2, n), rng, 8 * _DRAWS).reshape(-1, target.dim),
        )
        return
    edges = np.linspace(np.sqrt(low + d), np.sqrt(n + 1 + d), int(np.clip(16 * d, 48, 256)) + 1) ** 2 - d
    if order is not None:  # whole prefixes to a stratum, so that few rows leave no error
        edges = np.unique(np.rint(edges))
    weights = np.diff(edges)
    prefixes = np.clip(edges[:-1] + weights * rng.random(len(weights)), low, n).astype(int)
    if order is not None:
        draws = sample_path(target, order, prefixes, rng, _DRAWS)
        yield from zip([order] * len(prefixes), prefixes, weights, draws, strict=True)
        return
    for i, weight in zip(prefixes, weights, strict=True):
        forward = rng.permutation(n)
        for rows in (forward, forward[::-1]):  # they share as few rows as they can
            z = sample_path(target, rows, np.full(2, i), rng, _DRAWS // 2)
            yield rows, i, weight, z.reshape(-1, target.dim)
