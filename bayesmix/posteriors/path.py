"""Arithmetic along the path of posteriors: which prefixes to visit, and the sequential log loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesmix.sampler.strata import REPEATS
from condmodel.blocks import row_blocks
from condmodel.predictive import Categorical

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def spaced_prefixes(first: int, n: int, count: int = 40) -> np.ndarray:
    """Every i from `first` to n if they are few, else about `count`, evenly spaced in log(i + 4)."""
    if n - first <= count:
        return np.arange(first, n + 1)
    return np.unique(np.geomspace(first + 4, n + 4, count).round().astype(int) - 4)


def bridge_prefixes(first: int, n: int, d: int) -> np.ndarray:
    """Prefixes whose neighbours overlap well: from i to j, the log likelihood has variance d(j − i)/i."""
    prefixes = [first]
    while prefixes[-1] < n:
        prefixes.append(min(n, prefixes[-1] + max(1, prefixes[-1] // max(8, 2 * d))))
    return np.array(prefixes)


def cumulative_loss(
    log_lik: Callable[[np.ndarray, slice], np.ndarray], z: np.ndarray, prefixes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minus the log evidence of each prefix, and its standard error, from draws (prefixes, draws, dim).

    With L the likelihood of the rows between neighbours i < j, the evidence grows by Eᵢ[√L] / Eⱼ[1/√L]:
    Meng and Wong's geometric bridge. Unlike Eᵢ[L], it has a finite variance and copes with a surprising row.
    """
    # For each prefix and each independent repeat of its chains: the log means towards each neighbour.
    forward, backward = np.zeros((2, len(prefixes), REPEATS))
    for k in range(len(prefixes) - 1):
        both = z[k : k + 2].reshape(-1, z.shape[2])
        blocks = row_blocks(prefixes[k + 1] - prefixes[k], len(both))
        spans = [slice(prefixes[k] + block.start, prefixes[k] + block.stop) for block in blocks]
        total = np.sum([log_lik(both, span).sum(axis=1) for span in spans], axis=0)
        halves = np.where(np.isnan(total), -np.inf, total).reshape(2, REPEATS, -1) / 2
        forward[k], backward[k + 1] = logsumexp(halves[0], axis=1), logsumexp(-halves[1], axis=1)
    ahead, behind = logsumexp(forward, axis=1), logsumexp(backward, axis=1)
    up, down = REPEATS * np.exp(forward - ahead[:, None]), REPEATS * np.exp(backward - behind[:, None])
    # A prefix passed enters by both of its means, and the prefix reached by its backward mean alone.
    passed = np.cumsum(np.var(up - down, axis=1, ddof=1))[:-1]
    variance = (passed + np.var(down, axis=1, ddof=1)[1:]) / REPEATS
    return np.append(0, np.cumsum(behind[1:] - ahead[:-1])), np.append(0, np.sqrt(variance))


def summarise_predictives(laws: list[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """One predictive for each prefix, as variables with their axes, and the labels of those axes."""
    if isinstance(laws[0], Categorical):
        probs = np.stack([law.probs for law in laws])
        coords = {"query": np.arange(probs.shape[1]), "label": laws[0].classes}
        return {"predictive_probability": (("query", "label"), probs)}, coords
    means = np.stack([law.mean for law in laws])
    levels = np.broadcast_to(LEVELS[:, None], (len(LEVELS), means.shape[1]))
    variables = {
        "predictive_mean": (("query",), means),
        "predictive_quantile": (("level", "query"), np.stack([law.icdf(levels) for law in laws])),
    }
    return variables, {"query": np.arange(means.shape[1]), "level": LEVELS}
