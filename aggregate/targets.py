"""The forms of y that the experts predict."""

import numpy as np

from aggregate import process
from aggregate.columns import Training
from aggregate.covariance import Covariance
from aggregate.heaps import Resolution
from aggregate.posterior import Exact, LowRank, inverse_root
from aggregate.warps import Warp

_BENDS = np.array([0.5, 1, 2, 4, 8, 16, 32, 64, 128, 300, 1000, 3000])
_PILOT_STEPS = 8
_TAMING_PASSES = 6
_WILD = 3.5  # times the 80% quantile of the absolute residuals: 4.5 deviations of a normal law


def warps(training: Training, y: np.ndarray, resolution: Resolution) -> list[Warp]:
    """The likeliest warp under a pilot fit of the kernel expert, if that is bent, and the straight one.

    A bend is no sharper than the resolution at its edge, or a heap there would gain from its slope.
    """
    ends = resolution(np.array([y.min(), y.max()]))
    low, high = ends / np.ptp(y)
    bends = np.concatenate([[0], _BENDS[_BENDS * low <= 1], -_BENDS[_BENDS * high <= 1]])
    tried = Warp.standardising(y[:, None], bends, ends / 2)
    rows = training.some(np.ones(len(y), dtype=bool), process.SEARCH_ROWS)
    pilot, forms = training.part(rows), tried(y[rows, None]).T
    log_prior = -0.5 * (bends != 0) - 0.2 * np.log1p(np.abs(bends))
    base = log_prior + np.log(tried.slope(y[rows, None])).sum(axis=0)

    def best(covariance: Covariance) -> int:
        white = (
            forms @ inverse_root(Exact(covariance, pilot.views, pilot.groups).K, covariance.noise_variance).T
        )
        return int(np.argmax(base - len(rows) / 2 * np.log(np.vecdot(white, white))))

    prior = process.prior_of(process.RECIPES["kernel"], pilot, process.Numbers(forms))
    first = process.Numbers(forms[[best(prior.at(np.zeros(prior.dimension)))]])
    found = best(prior.at(process.search(prior, pilot, first, _PILOT_STEPS)))
    return [Warp.standardising(y, bends[at], ends / 2) for at in dict.fromkeys([found, 0])]


def tamed(training: Training, forms: np.ndarray) -> np.ndarray:
    """The forms, with the wildest residuals from a ridge fit pulled in, so that they do not drag a mean."""
    prior = process.prior_of(process.RECIPES["linear"], training, process.Numbers(forms))
    covariance, views = prior.at(np.zeros(prior.dimension)), training.views
    system = (
        LowRank(covariance, views, views) if prior.features < len(views) else Exact(covariance, views, None)
    )
    tame = forms
    for _ in range(_TAMING_PASSES):
        centre = tame.mean(axis=1, keepdims=True)
        mean = centre + system.solve(tame - centre, np.full(len(views), covariance.noise_variance))[1].mean
        reach = _WILD * np.quantile(np.abs(forms - mean), 0.8, axis=1, keepdims=True)
        tame, before = np.clip(forms, mean - reach, mean + reach), tame
        if np.array_equal(tame, before):
            break
    return tame
