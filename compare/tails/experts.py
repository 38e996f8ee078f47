"""A rule for weighting experts, on many samples at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from compare.baselines.experts import RuleOnExperts
from compare.tails.atoms import Atoms

_NUMBERS = 4_000_000  # log probabilities that are held at once


@dataclass(frozen=True)
class Experts:
    """`table` has the log probability that each expert gives each outcome, (atoms, experts)."""

    atoms: Atoms
    rule: RuleOnExperts
    table: np.ndarray
    rng: np.random.Generator

    @classmethod
    def of(cls, atoms: Atoms, rule: RuleOnExperts, experts: Any, rng: np.random.Generator) -> "Experts":
        return cls(atoms, rule, np.stack([expert(atoms.X).log_prob(atoms.y) for expert in experts], -1), rng)

    def of_counts(self, counts: np.ndarray) -> np.ndarray:
        parts = self._parts(counts, 1000 if self.rule.averaged else 4 * len(self.table))
        return self._excess([self.rule.of_counts(self.table, part, self.rng) for part in parts])

    def of_samples(self, samples: np.ndarray) -> np.ndarray:
        if self.rule.ignores_order or self.rule.averaged:
            return self.of_counts(self.atoms.counts(samples))
        # Sums over experts are several times quicker with that axis first in memory.
        tables = (np.take(self.table.T, part, axis=1) for part in self._parts(samples, samples.shape[1]))
        return self._excess([self.rule.of_rows(np.moveaxis(table, 0, -1)) for table in tables])

    def _parts(self, items: np.ndarray, rows: int) -> list[np.ndarray]:
        return np.array_split(items, min(-(-len(items) * rows * self.table.shape[1] // _NUMBERS), len(items)))

    @np.errstate(divide="ignore")
    def _excess(self, weights: list[np.ndarray]) -> np.ndarray:
        return self.atoms.excess(np.log(np.concatenate(weights) @ np.exp(self.table.T)))
