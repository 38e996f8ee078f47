"""The one trial that finds a method's whole distribution: summed over counts, or else sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from compare.methods.builtin import BuiltIn, Method, Prepared
from compare.methods.experts import rule_of
from compare.protocol import Setting
from compare.tails import importance
from compare.tails.atoms import Atoms, lattice
from condmodel.errors import FitError, InputError
from condmodel.prefixes import usual_smoothing

Tick = Callable[[bool], None]  # told when a step begins: is it one fit, to which a time limit applies?

MAX_STATES = 100_000  # vectors of counts, each of which is a fit
FEWEST_FITS = 300  # with fewer, no proposal can be fitted
_CHEAP_STATES = 5_000
_SAMPLES, _MOST_BATCHED, _MOST_FITS = 3_000, 200_000, 24_000


@dataclass(frozen=True)
class _Risks:
    """A method's excess risk on samples. If it ignores the order of their rows, on their counts too."""

    of_samples: importance.Risks
    of_counts: Callable[[np.ndarray], np.ndarray] | None
    count: int
    most: int


@dataclass(frozen=True)
class Tail:
    """Stands for `method` in a cell that measures its quantiles as far as the level 1 − `delta`.

    `replicates` are those of its ordinary cell, or 0 if they reach that level, and nothing need be sampled.
    """

    method: Method
    atoms: Atoms
    delta: float
    replicates: int

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def identity(self) -> Any:
        return self.method.identity

    def prepare(self, setting: Setting) -> Prepared:
        return self.method.prepare(setting)

    def measure(self, setting: Setting, rng: np.random.Generator, tick: Tick) -> dict[str, Any]:
        """The arrays to store: none if nothing can be added to the replicates."""
        start = importance.Proposal.random(self.atoms.probs, setting.n, self.delta, rng)
        risks = self._batched(setting, start, rng, tick) or self._one_by_one(setting, rng, tick)
        if risks.of_counts is not None:
            states = lattice(self.atoms.probs, setting.n, 1e-19, _CHEAP_STATES)
            states = states or lattice(self.atoms.probs, setting.n, 1e-7 * min(self.delta, 0.01), MAX_STATES)
            if states is not None:
                parts = np.array_split(states.counts, -(-len(states.counts) // _CHEAP_STATES))
                values = np.concatenate([risks.of_counts(part) for part in parts])
                return {"values": values, "weights": states.probs, "omitted": states.omitted}
        if not self.replicates or risks.count < FEWEST_FITS:
            return {}
        values, weights = importance.sample(risks.of_samples, start, self.delta, risks.count, risks.most, rng)
        return {"values": values, "weights": weights}

    def _one_by_one(self, setting: Setting, rng: np.random.Generator, tick: Tick) -> _Risks:
        atoms, make = self.atoms, self.prepare(setting).make

        def risk(rows: np.ndarray, **keywords: np.ndarray) -> float:
            estimator = make(int(rng.integers(2**31)))
            tick(True)
            try:
                estimator.fit(atoms.X[rows], atoms.y[rows], **keywords)
                excess = float(atoms.excess(estimator.predict_dist(atoms.X.copy()).log_prob(atoms.y)))
            except (FitError, InputError):
                return np.inf
            finally:
                tick(False)
            return np.inf if np.isnan(excess) else excess

        if not (isinstance(self.method, BuiltIn) and self.method.entry.ignores_order):
            return _Risks(lambda samples: np.array(list(map(risk, samples))), None, *[self.replicates] * 2)
        each, takes_weights = np.arange(len(atoms.y)), "sample_weight" in make(0).honours

        def of_counts(counts: np.ndarray) -> np.ndarray:
            if takes_weights:
                return np.array([risk(each, sample_weight=row) for row in counts])
            return np.array([risk(np.repeat(each, row)) for row in counts])

        return _Risks(lambda samples: of_counts(atoms.counts(samples)), of_counts, _SAMPLES, _MOST_FITS)

    def _batched(
        self, setting: Setting, start: importance.Proposal, rng: np.random.Generator, tick: Tick
    ) -> _Risks | None:
        """For a method that is a rule for weighting experts, or the nodes of a grid."""
        if not isinstance(self.method, BuiltIn) or not (
            rule := rule_of(self.method.entry, self.method.parameters)
        ):
            return None
        tick(False)
        if setting.experts:
            from compare.tails.experts import Experts

            batch: Any = Experts.of(self.atoms, rule, setting.experts, rng)
        elif (batch := self._grid(setting, rule, start, rng)) is None:
            return None

        def of_samples(samples: np.ndarray) -> np.ndarray:
            tick(False)
            return batch.of_samples(samples)

        return _Risks(of_samples, batch.of_counts if rule.ignores_order else None, _SAMPLES, _MOST_BATCHED)

    def _grid(self, setting: Setting, rule: Any, start: importance.Proposal, rng: np.random.Generator) -> Any:
        from compare.tails import grid

        prepared, size = self.prepare(setting), setting.d * setting.family.outputs
        if prepared.tau is None or size > grid.MAX_COORDINATES or rule.name in ("select", "star"):
            return None
        estimator = prepared.make(0)
        if estimator.fit_intercept or estimator.standardize:
            return None
        smoothing = getattr(estimator, "smoothing", 0.0)
        smoothing = usual_smoothing(setting.n, size) if smoothing == "auto" else smoothing
        checks = start.draw(int(np.clip(4e7 // setting.n, 4, 32)), rng)[0]
        return grid.fine_enough(self.atoms, rule, setting.family, prepared.tau, smoothing, checks, rng)
