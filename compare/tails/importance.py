"""Importance sampling of the training samples on which a method does badly.

The rows fall in blocks that triple in length, since an early row weighs more in a mean over prefixes. A tilt
gives the outcomes other probabilities in each block. Samples come from a mixture of the law itself, of random
tilts, and of tilts fitted by EM to p(sample)/max(S, δ), where S is the chance of a still worse risk.
That spreads the samples evenly over log S, down to δ. The first two parts keep every weight below 5, and show
a kind of bad sample that the fit has missed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from compare.results.quantiles import Weighted

Risks = Callable[[np.ndarray], np.ndarray]  # from the outcomes of samples, (samples, n), to their risks

_PLAIN, _RANDOM = 0.2, 0.15  # the shares of the law itself and of the random tilts
_RANDOM_TILTS, _FITTED_TILTS, _PILOTS = 200, 8, 3
_ENOUGH = 150  # effective samples beyond the quantile, which give its probability to 8%
_CHUNK = 4_000_000  # rows drawn at once


@dataclass(frozen=True)
class Proposal:
    """A mixture of `tilts`, (tilts, blocks, atoms), in these `shares`. The first tilt is the law itself."""

    edges: np.ndarray
    tilts: np.ndarray
    shares: np.ndarray

    @classmethod
    def random(cls, probs: np.ndarray, n: int, tail: float, rng: np.random.Generator) -> "Proposal":
        """Each random tilt moves the first rows by some standard deviations, in Hellinger's geometry."""
        edges = np.unique([0, *np.ceil(n / 3.0 ** np.arange(np.log(n) / np.log(3) + 1)).astype(int)])
        shape = _RANDOM_TILTS, len(edges) - 1
        moved = np.maximum(shape[1] - rng.geometric(0.5, shape[0]), 0)[:, None] >= np.arange(shape[1])
        root, directions = np.sqrt(probs), rng.standard_normal((shape[0], 1, len(probs)))
        directions -= (directions @ root)[..., None] * root
        directions /= np.maximum(np.linalg.norm(directions, axis=-1, keepdims=True), 1e-300)
        steps = rng.uniform(1, max(1.5 - ndtri(tail), 2), shape[0]) / (2 * np.sqrt(moved @ np.diff(edges)))
        tilts = np.maximum(root + (steps[:, None] * moved)[..., None] * directions, root / 10) ** 2
        tilts = np.concatenate([np.broadcast_to(probs, (1, *tilts.shape[1:])), tilts])
        shares = np.r_[_PLAIN, np.full(shape[0], (1 - _PLAIN) / shape[0])]
        return cls(edges, tilts / tilts.sum(axis=-1, keepdims=True), shares)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Samples, (count, n), and the counts in their blocks, (count, blocks, atoms)."""
        ends = self.tilts[rng.choice(len(self.shares), count, p=self.shares)].cumsum(axis=-1)
        samples, reached = (
            np.zeros((count, self.edges[-1]), np.uint8),
            np.zeros((*ends.shape[:2], ends.shape[2] + 1)),
        )
        for block, (low, high) in enumerate(pairwise(self.edges)):
            uniform, reached[:, block, 0] = rng.random((count, high - low)), high - low
            for atom in range(ends.shape[2] - 1):
                samples[:, low:high] += (past := uniform >= ends[:, block, atom, None])
                reached[:, block, atom + 1] = np.count_nonzero(past, axis=1)
        return samples, -np.diff(reached)

    def weights(self, counts: np.ndarray) -> np.ndarray:
        """Each sample's probability under the law, over that under this proposal."""
        return np.exp(-logsumexp(_log_probs(counts, self.tilts / self.tilts[0]), b=self.shares, axis=1))

    def joined(self, tilts: np.ndarray, shares: np.ndarray) -> "Proposal":
        random = self.shares[1:] * _RANDOM / self.shares[1:].sum()
        joint = np.r_[_PLAIN, random, (1 - _PLAIN - _RANDOM) * shares]
        return Proposal(self.edges, np.concatenate([self.tilts, tilts]), joint)


def _log_probs(counts: np.ndarray, tilts: np.ndarray) -> np.ndarray:
    return counts.reshape(len(counts), -1) @ np.log(tilts).reshape(len(tilts), -1).T


def _fitted(
    counts: np.ndarray, target: np.ndarray, law: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The tilts and shares that fit samples of these weights. Two imagined samples of the law temper each."""
    target = target * target.sum() / (target @ target)
    typical = counts[0].sum(axis=-1, keepdims=True) * law
    size = int(np.clip(target.sum() / (2 * law[:, 1:].size + 1), 2, _FITTED_TILTS))
    totals = counts[rng.choice(len(counts), size, p=target / target.sum())] + typical
    shares = np.full(size, 1 / size)
    for _ in range(30):
        tilts = totals / totals.sum(axis=-1, keepdims=True)
        belonging = target[:, None] * softmax(_log_probs(counts, tilts) + np.log(shares), axis=1)
        totals = np.tensordot(belonging.T, counts, 1) + 2 * typical
        shares = (belonging.sum(axis=0) + 1) / (target.sum() + size)
    return totals / totals.sum(axis=-1, keepdims=True), shares


def _chunks(
    proposal: Proposal, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    size = int(np.clip(_CHUNK // proposal.edges[-1], 1, 1000))
    for start in range(0, count, size):
        yield proposal.draw(min(size, count - start), rng)


def _is_settled(found: Weighted, level: float) -> bool:
    """Whether the quantile has enough samples behind it, or fewer that agree to 1% of the risk's spread."""
    (value, lower, upper), count = found.quantile(level), found.error(level)[1]
    return count >= _ENOUGH or (
        count >= _ENOUGH / 4 and upper - lower <= 0.01 * (value - found.quantile(0.5).value)
    )


def sample(
    risks: Risks, start: Proposal, tail: float, count: int, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Independent risks and their weights: `count` of them, or up to `most` if the far `tail` needs more.

    The pilots, which take about as many fits again, only shape the proposal and are thrown away.
    """

    def drawn(proposal: Proposal, size: int) -> list[np.ndarray]:
        parts = [
            (risks(rows), proposal.weights(counts), counts) for rows, counts in _chunks(proposal, size, rng)
        ]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    proposal, pilots = start, []
    for _ in range(_PILOTS):
        pilots.append(drawn(proposal, count // _PILOTS))
        values, weights, counts = (np.concatenate(each) for each in zip(*pilots, strict=True))
        worst_first = np.argsort(-values)
        beyond = np.cumsum(weights[worst_first]) / weights.sum()
        target = weights[worst_first] / np.maximum(beyond, tail) * (beyond < 0.2)
        if target.any():
            proposal = start.joined(*_fitted(counts[worst_first], target, start.tilts[0], rng))
    values, weights, _ = drawn(proposal, count)
    while len(values) < most and not _is_settled(Weighted(values, weights), 1 - tail):
        more = drawn(proposal, min(len(values), most - len(values)))
        values, weights = np.r_[values, more[0]], np.r_[weights, more[1]]
    return values, weights
