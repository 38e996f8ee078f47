"""Diagnostics of Markov chains. Each is written so that NaN fails."""

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

from bayesmix.sampler.batch import Chains

MIN_ACCEPTANCE = 0.25
# A chain is too short when the means of its halves hold more than this share of the variance: on average
# over the coordinates, or in any one of them.
_MEAN_SHARE, _MAX_SHARE = 0.55, 0.95


def sampler_fault(chains: Chains, divergent: float = 0.0) -> str | None:
    """What the sampler's statistics show to be wrong, in words, or None. A share may be `divergent`."""
    lp = chains.stats["lp"]
    if not (np.isfinite(chains.z).all() and (np.abs(lp) < 1e299).all()):
        return "the log posterior is not finite"
    still = (chains.z == chains.z[:, :1]).all(axis=(1, 2))
    stuck = still | ~(chains.stats["acceptance_rate"].mean(axis=1) > MIN_ACCEPTANCE)
    if stuck.any():
        return f"{stuck.sum()} of {len(stuck)} chains are stuck"
    divergences = int(chains.stats["diverging"].sum())
    if divergences > divergent * lp.size:
        return f"{divergences} of {lp.size} transitions diverged"
    return None


def half_chain_gaps(chains: Chains, prefix: np.ndarray) -> np.ndarray:
    """How far each half of each chain is from the mean of all draws of the same posterior.

    The unit is the standard deviation within halves, pooled over the chains. The result has shape
    (chains, 2, dim + 1), the last coordinate being the log posterior.
    """
    values = np.concatenate([chains.z, chains.stats["lp"][..., None]], axis=2)
    halves = values.reshape(len(values), 2, -1, values.shape[2])
    means = halves.mean(axis=2)
    same = prefix[:, None] == prefix
    centres = (same / same.sum(axis=1, keepdims=True)) @ means.mean(axis=1)
    within = (
        np.mean((halves - means[:, :, None]) ** 2, axis=(0, 1, 2)) * halves.shape[2] / (halves.shape[2] - 1)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return (means - centres[:, None]) / np.sqrt(within)


def mixing_fault(gaps: np.ndarray) -> str | None:
    """Whether short chains move too little, from their `half_chain_gaps`."""
    between = 2 * np.mean(gaps[..., :-1] ** 2, axis=(0, 1))
    with np.errstate(invalid="ignore"):
        share = between / (1 + between)
    if share.mean() < _MEAN_SHARE and share.max() < _MAX_SHARE:
        return None
    return f"the chains do not mix (R-hat {np.sqrt(1 + between.max()):.3g})"


def rhat_and_ess(z: np.ndarray) -> tuple[float, float]:
    """The largest split R-hat and the least bulk ESS of long chains, on normal scores of their ranks.

    R-hat also compares the chains' spreads (Vehtari et al., 2021). A constant chain gives NaN.
    """
    if (z == z[:, :1]).all(axis=1).any():
        return np.nan, np.nan
    half = z.shape[1] // 2
    split = np.concatenate([z[:, :half], z[:, -half:]])
    bulk, folded = _normal_scores(split), _normal_scores(np.abs(split - np.median(split, axis=(0, 1))))
    rhat = np.maximum(gelman_rubin(bulk), gelman_rubin(folded))
    ess = effective_sample_size(bulk)
    # Strongly antithetic draws can have a negative estimated autocorrelation time.
    return float(rhat.max()), float(np.where(ess < 0, np.inf, ess).min())


def _normal_scores(z: np.ndarray) -> np.ndarray:
    flat = z.reshape(-1, z.shape[2])
    scores = np.empty_like(flat)
    levels = (np.arange(len(flat)) + 5 / 8) / (len(flat) + 1 / 4)
    np.put_along_axis(scores, flat.argsort(axis=0), ndtri(levels)[:, None], axis=0)
    return scores.reshape(z.shape)
