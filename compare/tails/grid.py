"""A mixture over θ for many samples at once, by quadrature, where θ has one or two coordinates.

This is the estimator's definition, so the error of its sampler is no part of the result. The nodes crowd
around the last posterior, and thin out as the hyperbolic sine does towards the farthest possible one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from compare.baselines.experts import RuleOnExperts, prefix_rule, subsets
from compare.tails.atoms import Atoms
from condmodel.fitting import newton
from condmodel.fitting.objective import Objective

MAX_COORDINATES = 2
_MAX_NODES = 40_000
_TOLERANCE = 0.003  # of each risk, and of their spread
_CACHED = 50_000  # numbers that are worked on at once


@dataclass(frozen=True)
class ThetaGrid:
    """Each node's log prior weight, and the log probability that it gives each outcome, (atoms, nodes)."""

    atoms: Atoms
    rule: RuleOnExperts
    prior: np.ndarray
    table: np.ndarray
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        atoms: Atoms,
        rule: RuleOnExperts,
        family: Any,
        n: int,
        tau: float,
        smoothing: float,
        step: float,
        rng: np.random.Generator,
    ) -> "ThetaGrid":
        typical = Objective(family, atoms.X, atoms.y, tau**-2, n * atoms.probs)
        centre = newton.fit(typical).theta
        curvatures, axes = np.linalg.eigh(typical.hessian(typical.predictor(centre)))
        scales = 4 / np.sqrt(curvatures)
        # No sample can put the posterior's mode where the prior costs more than all the loss at θ = 0.
        reach = tau * (6 + np.sqrt(2 * n * np.log(family.n_classes))) + np.linalg.norm(centre)
        ends = np.ceil(np.arcsinh(reach / scales) / step)
        u = step * np.stack(np.meshgrid(*(np.arange(-end, end + 1) for end in ends)), -1).reshape(
            -1, len(ends)
        )
        thetas = centre + (scales * np.sinh(u) @ axes.T).reshape(-1, *centre.shape)
        prior = log_softmax(np.log(np.cosh(u)).sum(axis=1) - (thetas**2).sum(axis=(1, 2)) / (2 * tau**2))
        table = family.log_prob(atoms.X @ thetas, atoms.y).T
        if smoothing:
            table = np.log((1 - smoothing) * np.exp(table) + smoothing / family.n_classes)
        return cls(atoms, rule, prior, np.ascontiguousarray(table), rng)

    def of_counts(self, counts: np.ndarray) -> np.ndarray:
        """The excess risk of the last posterior."""
        return self.atoms.excess(np.log(self._posterior(counts)))

    def of_samples(self, samples: np.ndarray) -> np.ndarray:
        if self.rule.name == "shifted":
            parts = np.array_split(samples, -(-len(samples) * len(self.prior) // _CACHED))
            return self.atoms.excess(np.log(np.concatenate([self._shifted(part) for part in parts])))
        if self.rule.ignores_order:
            return self.of_counts(self.atoms.counts(samples))
        sizes, shares = prefix_rule(self.rule.start, samples.shape[1])
        if self.rule.averaged:
            counts = subsets(self.atoms.counts(samples), np.repeat(sizes, 2), self.rng)
            shares = np.repeat(shares, 2) / 2
        else:
            counts = np.stack(
                [self.atoms.counts(rows) for rows in np.split(samples, sizes, 1)[:-1]], 1
            ).cumsum(1)
        return self.atoms.excess(np.log(shares @ self._posterior(counts)))

    def _posterior(self, counts: np.ndarray) -> np.ndarray:
        """The posterior predictive of each outcome, for counts (..., atoms)."""
        flat, probs, parts = counts.reshape(-1, counts.shape[-1]) * 1.0, np.exp(self.table.T), []
        for part in np.array_split(flat, -(-len(flat) * len(self.prior) // _CACHED)):
            logs = part @ self.table + self.prior
            weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -300))
            parts.append(weights @ probs / weights.sum(axis=1, keepdims=True))
        return np.concatenate(parts).reshape(counts.shape)

    def _shifted(self, samples: np.ndarray) -> np.ndarray:
        """The mean of q₀, …, qₙ at each outcome."""
        probs, each = np.exp(self.table), np.arange(len(samples))
        law, total = np.tile(np.exp(self.prior), (len(samples), 1)), np.zeros((len(samples), len(probs)))
        for t, outcomes in enumerate(samples.T):
            total += (predicted := law @ probs.T)
            factor = probs[outcomes]
            factor *= 0.5 / predicted[each, outcomes, None]
            factor += 0.5
            law *= factor
            if t % 100 == 0:  # subnormal numbers are slow
                np.maximum(law, 1e-200, out=law)
        return (total + law @ probs.T) / (samples.shape[1] + 1)


def fine_enough(
    atoms: Atoms,
    rule: RuleOnExperts,
    family: Any,
    tau: float,
    smoothing: float,
    samples: np.ndarray,
    rng: np.random.Generator,
) -> ThetaGrid | None:
    """The first grid that a finer one confirms on these samples."""
    n, step, last = samples.shape[1], 0.3, None
    while len((grid := ThetaGrid.of(atoms, rule, family, n, tau, smoothing, step, rng)).prior) <= _MAX_NODES:
        if rule.name == "shifted" and grid.prior[len(grid.prior) // 2] < -300:
            break  # its weights are not kept on the log scale, and the best ones would start at zero
        risks = replace(grid, rule=replace(rule, averaged=False)).of_samples(samples)
        scale = np.minimum(np.abs(risks) + 1 / n, 3 * np.median(np.abs(risks - np.median(risks))))
        if last is not None and (np.abs(risks - last[1]) <= _TOLERANCE * scale + 1e-12).all():
            return last[0]
        step, last = step / 1.5, (grid, risks)
    return None
