"""The laws ρ₀, ρ₁, … of the shifted mixture as weighted particles, and the mean of those laws.

With p̃_θ = (1−μ)p_θ + μ/C and qₜ = ∫ p̃_θ dρₜ, a row multiplies ρₜ by (p̃_θ + qₜ)/(2qₜ). That is proportional
to p_θ + shift, where shift = ∫ p_θ dρₜ + 2μ/(C(1−μ)). Each of the independent repeats has its own qₜ.
"""

import math
from typing import Any

import numpy as np

from bayesmix.sampler.strata import REPEATS
from bayesmix.shifted.moves import move
from bayesmix.shifted.potential import ShiftedRows
from condmodel.families import Array

_LEAST_ESS = 0.6  # the share of the particles that their weights must be worth
_KEPT = 16  # draws kept for each particle, as the rows grow by a factor e


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An index that resamples `count` particles of each repeat by their `weights`, (repeats, particles)."""
    sums = weights.cumsum(axis=1)
    marks = (rng.random((len(sums), 1)) + np.arange(count)) / count * sums[:, -1:]
    chosen = [np.searchsorted(own[:-1], at) for own, at in zip(sums, marks, strict=True)]
    return np.arange(len(sums))[:, None], np.array(chosen)


class Cloud:
    """Particles `z`, (repeats, particles, dK), whose `weights` make them ρₜ after t = `seen` rows.

    Between two moves only the weights change, so the laws of that stage are one set of draws. A new
    cloud has seen all its rows. `smoothing` is one μ, or one for each row.
    """

    def __init__(self, rows: ShiftedRows, smoothing: Array, particles: int, rng: np.random.Generator) -> None:
        objective = rows.objective
        family: Any = objective.family
        self.rng, self.seen, self.step, self.least_acceptance = rng, 0, 0.8, 1.0
        self.floors = np.full(len(objective.y), 2 * smoothing / (family.n_classes * (1 - smoothing)))
        half = rng.standard_normal((REPEATS, (particles + 1) // 2, objective.Z.shape[1] * family.outputs))
        self.z = np.concatenate([half, -half], axis=1) / math.sqrt(objective.precision)
        self.weights = np.full(self.z.shape[:2], 1 / self.z.shape[1])
        self.shifts = np.empty((len(objective.y), REPEATS))
        self._summed = self.weights.copy()  # over the laws of this stage
        self._stages: list[tuple[np.ndarray, np.ndarray]] = []
        self._absorb(rows)

    def _absorb(self, rows: ShiftedRows) -> None:
        n, (_, particles, dim) = len(rows.objective.y), self.z.shape
        while self.seen < n:
            ahead = min(4 + self.seen // (2 * dim), 1 + 2**16 // particles)
            for likelihood in rows.part(slice(self.seen, self.seen + ahead)).likelihoods(self.z):
                mean = np.vecdot(self.weights, likelihood)[:, None]
                self.shifts[self.seen] = (shift := mean + self.floors[self.seen])[:, 0]
                self.weights = self.weights * ((likelihood + shift) / (mean + shift))
                self.seen += 1
                worn = np.vdot(self.weights, self.weights) * particles > REPEATS / _LEAST_ESS
                if worn:
                    self._renew(rows.part(slice(self.seen)))
                self._summed += self.weights
                if worn:
                    break

    def mean_law(self) -> tuple[np.ndarray, np.ndarray]:
        """Draws (repeats, draws, dK) of the mean of ρ₀, …, ρₜ, and weights that sum to 1 in each repeat."""
        z, weights = (np.hstack(each) for each in zip(*self._stages, (self.z, self._summed), strict=True))
        return z, weights / weights.sum(axis=1, keepdims=True)

    def _renew(self, rows: ShiftedRows) -> None:
        """End the stage, keeping few draws of a short one. Then resample the particles, and move them."""
        _, particles, dim = self.z.shape
        laws = float(self._summed[0].sum())
        count = math.ceil(particles * _KEPT * laws / (self.seen + dim))
        if count < particles:
            kept = self.z[systematic(self._summed, count, self.rng)]
            self._stages.append((kept, np.full((REPEATS, count), laws / count)))
        else:
            self._stages.append((self.z, self._summed))
        resampled = self.z[systematic(self.weights, particles, self.rng)]
        self.z, self.step, rate = move(rows, self.shifts[: self.seen], resampled, self.step, self.rng)
        self.least_acceptance = min(self.least_acceptance, rate)
        self.weights, self._summed = np.full_like(self.weights, 1 / particles), np.zeros_like(self.weights)
