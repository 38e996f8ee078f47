"""Score a predictive law on held-out rows: its log loss, its calibration, and the Brier score or the CRPS."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

from condmodel.errors import InputError
from condmodel.predictive import Normal

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)
_FAINT = 1e-7  # below this, a difference of two cumulative probabilities has lost too many digits
_DRAWS = 64  # for each row's CRPS; their noise adds about 3% to the variance between rows


class RowScores(NamedTuple):
    """`logs` is log f(y|x) under each part of the law, (parts, rows). The rest is of the whole law."""

    logs: np.ndarray
    stated: np.ndarray
    observed: np.ndarray
    extra: dict[str, np.ndarray]


def of_classes(parts: Sequence[Any], y: np.ndarray, count: int, weights: np.ndarray | None) -> RowScores:
    """What is stated is the probability of the second of two classes, or of the likeliest of more."""
    if not getattr(parts[0], "discrete", True):
        raise InputError(
            "It predicts a density, which cannot be ranked against probabilities of classes. For a target "
            "that is a measurement, give --family gaussian."
        )
    each = np.arange(len(y))
    labels = np.broadcast_to(np.arange(count)[:, None], (count, len(y)))
    by_label = np.stack([part.log_prob(labels) for part in parts])
    probs = np.exp(by_label).mean(axis=0)
    claimed = np.ones_like(each) if count == 2 else probs.argmax(axis=0)
    brier = np.sum((probs - (labels == y)) ** 2, axis=0) / (2 if count == 2 else 1)
    extra = {"brier": brier, "auc": _auc(probs, y, np.ones(len(y)) if weights is None else weights)}
    return RowScores(by_label[:, y, each], probs[claimed, each], (y == claimed).astype(float), extra)


def _auc(probs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUC plus each row's influence on it (DeLong, DeLong and Clarke-Pearson 1988): their mean is it.

    With more than two classes it is the mean over those present, each against the rest. With one it is NaN.
    """
    present = np.unique(y)
    if len(present) < 2:
        return np.full(len(y), np.nan)
    values = []
    for label in present[1:] if len(probs) == 2 else present:
        rank, inside = np.unique(probs[label], return_inverse=True)[1], y == label
        cases, others = (
            np.bincount(rank, weights * among) / (weights @ among) for among in (inside, ~inside)
        )
        placement = np.where(
            inside, (others.cumsum() - others / 2)[rank], (1 - cases.cumsum() + cases / 2)[rank]
        )
        area, share = cases @ (others.cumsum() - others / 2), np.average(inside, weights=weights)
        values.append(area + (placement - area) / np.where(inside, share, 1 - share))
    return np.mean(values, axis=0)


def of_densities(parts: Sequence[Any], y: np.ndarray, rng: np.random.Generator) -> RowScores:
    """What is stated is the probability of y or less."""
    if getattr(parts[0], "discrete", False):
        raise InputError(
            "It predicts probabilities, which cannot be ranked against densities. For a target of counts, "
            "give --family poisson or negative-binomial."
        )
    stated = np.mean([part.cdf(y) for part in parts], axis=0)
    logs = np.stack([part.log_prob(y) for part in parts])
    crps = (
        _normal_crps(parts[0], y)
        if len(parts) == 1 and isinstance(parts[0], Normal)
        else _crps(_draws(parts, y, rng), y)
    )
    return RowScores(logs, stated, np.full(len(y), np.nan), {"crps": crps})


def of_whole_numbers(
    parts: Sequence[Any], y: np.ndarray, from_zero: bool, rng: np.random.Generator
) -> RowScores:
    """A density is rounded to whole numbers, and up to 0 if `from_zero`, so that it gives a probability.

    What is stated lies between P(Y < y) and P(Y ≤ y), uniformly at random. That is the
    randomised PIT (Czado, Gneiting and Held 2009), which is uniform under the true law.
    """
    if not hasattr(parts[0], "discrete"):
        raise InputError("Its law must say, by `discrete`, whether it gives a probability or a density.")
    uniform = rng.random(len(y))
    if parts[0].discrete:
        logs = np.stack([part.log_prob(y) for part in parts])
        upper = np.stack([part.cdf(y) for part in parts])
    else:
        upper = np.stack([part.cdf(y + 0.5) for part in parts])
        logs = np.stack([_rounded(part, y, top, from_zero) for part, top in zip(parts, upper, strict=True)])
    stated = np.clip(np.mean(upper - (1 - uniform) * np.exp(logs), axis=0), 0, 1)
    draws = np.maximum(np.round(_draws(parts, y, rng)), 0 if from_zero else -np.inf)
    return RowScores(logs, stated, np.full(len(y), np.nan), {"crps": _crps(draws, y)})


def _rounded(law: Any, y: np.ndarray, upper: np.ndarray, from_zero: bool) -> np.ndarray:
    """The log probability that a draw from the density rounds to y."""
    mass = upper - np.where(from_zero & (y == 0), 0, law.cdf(y - 0.5))
    if (mass > _FAINT).all():
        return np.log(mass)
    faint = logsumexp(law.log_prob(y + _NODES[:, None] / 2), b=_NODE_WEIGHTS[:, None] / 2, axis=0)
    return np.where(mass > _FAINT, np.log(np.maximum(mass, _FAINT)), faint)


def _normal_crps(law: Normal, y: np.ndarray) -> np.ndarray:
    z = (y - law.loc) / law.scale
    return law.scale * (z * (2 * ndtr(z) - 1) + (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi))


def _draws(parts: Sequence[Any], y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws for each row, equally from each part. They are NaN for a law that cannot be sampled."""
    if not hasattr(parts[0], "sample"):
        return np.full((_DRAWS, len(y)), np.nan)
    return np.concatenate([part.sample(rng, (-(-_DRAWS // len(parts)),)) for part in parts]).astype(float)


def _crps(draws: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The unbiased estimate of E|Y − y| − ½ E|Y − Y'|."""
    count = len(draws)
    with np.errstate(invalid="ignore"):
        spread = (2 * np.arange(count) - count + 1) @ np.sort(draws - y, axis=0) / (count * (count - 1))
        return np.abs(draws - y).mean(axis=0) - spread
