"""Estimators whose model is a finite set of experts: each predicts with a weighted mean of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from aggregate.rules import ORDER_FREE, weights, weights_of_counts
from condmodel.predictive import Mixture, Predictive
from condmodel.prefixes import first_prefix, generator

_PREFIXES = 96
_SUBSETS = 8  # of each size, which stand for all the orders of the rows


def prefix_rule(start: float, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of the sizes ⌈start·n⌉, …, n, and the weights with which a smooth function of them is averaged."""
    every = np.arange(first_prefix(start, n), n + 1)
    sizes = np.unique(np.rint(np.linspace(every[0] ** 0.5, n**0.5, _PREFIXES) ** 2)).astype(int)
    place = np.interp(every, sizes, np.arange(len(sizes)))
    below, past = place.astype(int), place % 1
    shares = np.bincount(below, 1 - past, len(sizes) + 1) + np.bincount(below + 1, past, len(sizes) + 1)
    return sizes, shares[:-1] / len(every)


def subsets(counts: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The counts of a random subset of each size, (..., sizes, kinds), from those of samples (..., kinds)."""
    left = np.broadcast_to(sizes, (*counts.shape[:-1], len(sizes)))
    later = counts.sum(axis=-1, keepdims=True) - counts.cumsum(axis=-1)
    drawn = []
    for kind in range(counts.shape[-1]):
        drawn.append(rng.hypergeometric(counts[..., kind, None], later[..., kind, None], left))
        left = left - drawn[-1]
    return np.stack(drawn, axis=-1)


@dataclass(frozen=True)
class RuleOnExperts:
    """A rule of `aggregate.weights`. The progressive one may `start` late, and be `averaged` over orders."""

    name: str
    start: float = 0.0
    averaged: bool = False

    @property
    def ignores_order(self) -> bool:
        return self.name in ORDER_FREE

    def of_counts(self, table: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The weights for samples that hold each row of `table`, (rows, experts), `counts` times."""
        if not self.averaged:
            return weights_of_counts(table, counts, self.name)
        sizes, shares = (np.repeat(each, _SUBSETS) for each in prefix_rule(self.start, counts.sum(-1).max()))
        totals = np.tensordot(np.maximum(table, -1e200), subsets(counts, sizes, rng), (0, -1))
        return np.moveaxis(softmax(totals, axis=0) @ shares, 0, -1) / _SUBSETS

    def of_rows(self, log_probs: np.ndarray) -> np.ndarray:
        """The weights for rows in their order, (..., rows, experts)."""
        n, whole = log_probs.shape[-2], weights(log_probs, self.name)
        if not (dropped := first_prefix(self.start, n)):
            return whole
        early = weights(log_probs[..., : dropped - 1, :], self.name)
        return np.maximum((n + 1) * whole - dropped * early, 0) / (n + 1 - dropped)


@dataclass
class ExpertMixture:
    """`experts` are functions from rows to their predictive laws. `weights_` is what `rule` gives them."""

    experts: Sequence[Callable[[np.ndarray], Predictive]]
    rule: RuleOnExperts
    random_state: int | None = None

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        log_probs = np.stack([expert(X).log_prob(y) for expert in self.experts], axis=-1)
        if self.rule.averaged:
            table, counts = np.unique(log_probs, axis=0, return_counts=True)
            self.weights_ = self.rule.of_counts(table, counts, generator(self.random_state))
        else:
            self.weights_ = self.rule.of_rows(log_probs)
        return self

    def predict_dist(self, X: np.ndarray) -> Mixture:
        return Mixture([expert(X) for expert in self.experts], self.weights_)
